"""Does lane-wise work on the first lanes of a vector with plain accesses to their two ends.

11 lanes   0 1 2 3 4 5 6 7 | 3 4 5 6 7 8 9 10
"""

from collections.abc import Sequence

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.ir import build, edit, portable, traits
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.types import vector
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.fit import staging
from lanefit.passes.layout.webs import vector_types
from lanefit.passes.loops.toolkit import Users

Copies = dict[Value, Value]


def lanewise_work(
    region: Sequence[Instruction], mask: Value, users: Users
) -> list[Instruction] | None:
    """The region's stores and scalars with all that they need, if every live lane is treated alike
    and no vector leaves.
    """
    work, members = [], set(region)
    needed: set[Value] = {x for x in region if x.op in traits.WRITES or not x.type.holds_vector}
    if any(user not in members for x in members - needed for user in users.get(x, ())):
        return None
    for inst in reversed(region):
        if inst not in needed or inst is mask:
            continue
        operands = _plain_operands(inst) if inst.op in staging.MASKED else inst.operands
        outside = (x for x in operands if x.type.count and x not in members and x is not mask)
        if not (_is_alike(inst, mask) and all(map(_is_uniform, outside))):
            return None
        needed.update(operands)
        work.append(inst)
    return work[::-1]


def _is_uniform(value: Value) -> bool:
    return isinstance(value, Number) or value.op == portable.SPLAT


def _is_alike(inst: Instruction, mask: Value) -> bool:
    if inst.op in staging.MASKED:
        return staging.mask_of(inst) is mask
    if not vector_types(inst):
        return True
    is_plain = traits.is_lanewise(inst) and traits.is_pure(inst)
    return inst.type.count == mask.type.count and (is_plain or inst.op == portable.SPLAT)


def _plain_operands(access: Instruction) -> list[Value]:
    return access.operands[: 2 if access.op in traits.WRITES else 1]


def unmasked(access: Instruction) -> Instruction:
    """The access to all of its lanes."""
    plain = access.remade(access.type, _plain_operands(access))
    plain.op = "store" if access.op in traits.WRITES else "load"
    return build.aligned(plain, max(1, access.align))


def place_ends(
    work: Sequence[Instruction], mask: Value, lanes: int, length: Value, block: Block
) -> Copies:
    """For a length from `lanes` to twice that. With no lanes, only the scalars are computed."""
    copies, count = Copies(), 2 * lanes

    def operand(value: Value) -> Value:
        if value in copies or not value.type.count:
            return copies.get(value, value)
        if value.op == portable.SPLAT:
            return build.splat(operand(value.operands[0]), count)
        type_ = vector(count, value.type.element)
        return Number(type_, value.value if isinstance(value, Number) else value is mask)

    for inst in work:
        if not vector_types(inst):
            copies[inst] = copy = block.append(inst.clone())
            copy.operands = list(map(operand, inst.operands))
        elif lanes:
            type_ = vector(count, inst.type.element) if inst.type.count else inst.type
            copy = inst.remade(type_, map(operand, inst.operands))
            for step in _at_both_ends(copy, length) if inst.op in staging.MASKED else [copy]:
                copies[inst] = edit.place(step, block, inst)
    return copies


def _at_both_ends(access: Instruction, length: Value) -> list[Value]:
    whole, address = accessed_value(access), pointer_of(access)
    lanes, element = whole.type.count // 2, whole.type.element
    first, last = ends = [unmasked(access), unmasked(access)]
    last.operands[-1] = build.offset(address, length - lanes, element)
    last.align = alignment_at(first.align, element.bits // 8)
    if access.op in traits.WRITES:
        first.operands[0], last.operands[0] = build.halves(whole)
        return list(ends)
    first.type = last.type = vector(lanes, element)
    return [build.concat(first, last)]
