"""Sorts a loop's instructions by how they change from one iteration to the next."""

from __future__ import annotations

from dataclasses import dataclass, field

from lanefit.analysis.induction import CountedLoop
from lanefit.analysis.memory import access_of, accessed_value, address_of, pointer_of
from lanefit.ir import portable, traits
from lanefit.ir.constants import number
from lanefit.ir.types import i1
from lanefit.ir.values import Instruction, Value

_ACCESSES = ("load", "store", traits.MASKED_LOAD, traits.MASKED_STORE)
_MOVES = ("shufflevector", "extractelement", "insertelement", portable.SPLAT, portable.BUILD)
_LONGEST_BODY, _MOST_CHECKS = 200, 8


@dataclass
class Body:
    loop: CountedLoop
    steady: set[Value] = field(default_factory=set)  # the same in every iteration
    data: list[Instruction] = field(default_factory=list)  # what each iteration does to its lanes
    strides: dict[Instruction, int] = field(default_factory=dict)  # of every access
    checks: list[tuple[Instruction, Instruction]] = field(default_factory=list)  # may overlap
    sums: dict[Instruction, Instruction] = field(default_factory=dict)  # phis, and their updates
    in_place: bool = False  # a store overwrites what its iteration reads
    is_read_later: bool = False

    def size(self, access: Instruction) -> int:
        return self.loop.layout.store_size(accessed_value(access).type)

    def changes(self, value: Value) -> bool:
        return self.loop.varies(value) and value not in self.steady

    def lane_operands(self, inst: Instruction) -> list[Value]:
        """All but an access's address."""
        if inst not in self.strides:
            return inst.operands
        return [each for n, each in enumerate(inst.operands) if n != (inst.op in traits.WRITES)]


def read_body(loop: CountedLoop, users: dict[Value, list[Instruction]]) -> Body | None:
    """None unless the iterations are independent, or can be tested for that."""
    body = Body(loop)
    instructions = [inst for inst in loop.block.instructions[:-1] if inst.op not in ("#dbg", "phi")]
    if len(instructions) > _LONGEST_BODY or not any(inst.type.count for inst in instructions):
        return None
    for inst in instructions:
        if inst.op in _ACCESSES:
            if (stride := loop.stride(pointer_of(inst), body.steady)) is None:
                return None
            body.strides[inst] = stride
        elif not traits.is_pure(inst):
            return None
        if inst.op not in traits.WRITES and not any(map(body.changes, inst.operands)):
            body.steady.add(inst)
    for phi in loop.others:
        if not (update := _sum_update(phi, loop, users)):
            return None
        body.sums[phi] = update
    body.is_read_later = any(
        user.block is not loop.block or (user.op == "phi" and inst.op == "phi")
        for inst in loop.block.instructions
        for user in users.get(inst, ())
    )
    needed: set[Value] = {*body.sums.values(), *(i for i in body.strides if i.op in traits.WRITES)}
    for inst in reversed(instructions):
        if inst in needed and inst not in body.steady:
            body.data.insert(0, inst)
            needed.update(body.lane_operands(inst))
    can_widen = body.data and all(_can_widen(inst, body) for inst in body.data)
    return body if can_widen and _find_overlaps(body) else None


def _sum_update(
    phi: Instruction, loop: CountedLoop, users: dict[Value, list[Instruction]]
) -> Instruction | None:
    """`phi op x` for an `op` whose order is free, if the loop does nothing else with either."""
    update = phi.operands[phi.incoming.index(loop.block)]
    if not isinstance(update, Instruction) or update.op not in traits.COMMUTATIVE:
        return None
    if phi.type.is_float and {"reassoc", "fast"}.isdisjoint(update.flags):
        return None
    inside = [user for user in users[update] if user.block is loop.block]
    return update if users.get(phi) == [update] and inside == [phi] else None


def _can_widen(inst: Instruction, body: Body) -> bool:
    values = [*body.lane_operands(inst), *([] if inst.op in traits.WRITES else [inst])]
    if not all(0 < each.type.bits <= 64 for each in values):
        return False
    scalars = (each.type.bits for each in values if not each.type.count)
    has_mask = any(each.type.element is i1 for each in values)
    if any(bits not in (1, 8, 16, 32, 64) for bits in scalars) or (
        inst.op == "bitcast" and has_mask
    ):
        return False
    if inst in body.strides:
        type_ = accessed_value(inst).type
        is_whole_bytes = max(1, type_.count) * type_.bits % 8 == 0
        return is_whole_bytes and body.strides[inst] == body.size(inst)
    if inst.op in ("extractelement", "insertelement"):
        index = number(inst.operands[-1])
        return index is not None and index < inst.operands[0].type.count
    if inst.op in traits.REDUCTIONS:
        return inst.type is not i1
    if inst.op == portable.LOOKUP:
        return not body.changes(inst.operands[1])
    if inst.op == "bitcast" or inst.op in _MOVES:
        return True
    kept = (each for n, each in enumerate(inst.operands) if traits.stays_scalar(inst, n))
    return traits.is_lanewise(inst) and not any(map(body.changes, kept))


def _find_overlaps(body: Body) -> bool:
    layout, accesses = (
        body.loop.layout,
        [each for each in body.strides if each in body.steady or each in body.data],
    )
    for n, write in enumerate(accesses):
        for m, other in enumerate(accesses):
            if write.op not in traits.WRITES or (other.op in traits.WRITES and m <= n):
                continue
            first, second = access_of(write, layout), access_of(other, layout)
            assert first
            assert second
            if not first.anywhere().overlaps(second.anywhere()):
                continue
            distance = address_of(pointer_of(write), layout).distance_to(
                address_of(pointer_of(other), layout)
            )
            if other in body.steady and m > n:  # it may be an address that was only just stored
                return False
            if distance == 0 and body.strides[write] == body.strides[other]:
                body.in_place = True
            elif pointer_of(write).type is pointer_of(other).type:
                body.checks.append((write, other))
            else:
                return False
    return len(body.checks) <= _MOST_CHECKS
