"""Takes structs and arrays that hold vectors apart, so that each vector is a value of its own."""

from lanefit.ir import build, edit, traits
from lanefit.ir.constants import item_of
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.function import Function
from lanefit.ir.types import Type, member, member_count
from lanefit.ir.values import Instruction, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()


def is_aggregate_of_vectors(type_: Type) -> bool:
    return not type_.count and type_.holds_vector


def members_of(value: Value) -> list[Value]:
    return [build.extract_value(value, n) for n in range(member_count(value.type))]


def split_phis(function: Function) -> None:
    def wanted(phi: Value) -> bool:
        return is_aggregate_of_vectors(phi.type)

    while any(wanted(phi) and edit.can_split_phi(phi) for b in function.blocks for phi in b.phis()):
        edit.retype_phis(
            function, wanted, members_of, lambda old, parts: build.aggregate_of(old.type, parts)
        )


@RULES.on("extractvalue")
def read_through_inserts(inst: Instruction, context: Rewriter) -> Value | None:
    source, (index, *rest) = inst.operands[0], inst.indices
    if not is_aggregate_of_vectors(source.type):
        return None
    if rest:
        return build.extract_value(build.extract_value(source, index), *rest)
    while source.op == "insertvalue":
        if source.indices == (index,):
            return source.operands[1]
        source = source.operands[0]
    if source is inst.operands[0]:
        return item_of(source, index)
    return build.extract_value(source, index)


@RULES.on("insertvalue")
def insert_one_level(inst: Instruction, context: Rewriter) -> Value | None:
    (whole, item), (index, *rest) = inst.operands, inst.indices
    if not (rest and is_aggregate_of_vectors(inst.type)):
        return None
    inner = build.extract_value(whole, index)
    changed = Instruction("insertvalue", inner.type, [inner, item], indices=tuple(rest))
    return Instruction("insertvalue", inst.type, [whole, changed], indices=(index,))


@RULES.on("select", "freeze")
def member_by_member(inst: Instruction, context: Rewriter) -> Value | None:
    if not is_aggregate_of_vectors(inst.type):
        return None
    condition = inst.operands[: inst.op == "select"]
    columns = zip(*map(members_of, inst.operands[len(condition) :]), strict=True)
    parts = (Instruction(inst.op, each[0].type, [*condition, *each]) for each in columns)
    return build.aggregate_of(inst.type, parts)


@RULES.on("load", "store")
def access_members(inst: Instruction, context: Rewriter) -> Value | None:
    type_ = inst.operands[0].type if inst.op in traits.WRITES else inst.type
    if not is_aggregate_of_vectors(type_):
        return None
    accesses = []
    for index in range(member_count(type_)):
        address = build.offset(inst.operands[-1], build.word(0), type_)
        assert isinstance(address, Instruction)
        address.operands.append(build.word(index))
        align = alignment_at(inst.align, context.data_layout.member_offset(type_, index))
        if inst.op == "load":
            accesses.append(build.load(member(type_, index), address, align))
        else:
            accesses.append(
                build.store(build.extract_value(inst.operands[0], index), address, align)
            )
    return build.aggregate_of(type_, accesses) if inst.op == "load" else context.emit_all(accesses)
