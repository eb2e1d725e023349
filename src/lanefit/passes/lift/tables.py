"""Replaces a computation on lanes of a few bits by a table of all its results.

Weights of four bits, converted and scaled, can only be sixteen floats. Those are computed once,
and each register of weights then takes one lookup.
"""

from lanefit.ir import build, portable, traits
from lanefit.ir.types import vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_MOST_INDEX_BITS, _LONGEST_CHAIN = 5, 12
_LEAST_REUSE = 4  # lanes for each entry of the table


def _varying(inst: Value) -> list[Value]:
    return [
        each
        for each in dict.fromkeys(inst.operands)
        if each.type.count and not isinstance(each, Number) and each.op != portable.SPLAT
    ]


def _is_link(inst: Value) -> bool:
    if not isinstance(inst, Instruction) or not inst.type.count or inst.op == "freeze":
        return False
    is_plain = traits.is_lanewise(inst) and traits.is_pure(inst) and not traits.may_trap(inst)
    return is_plain and len(_varying(inst)) == 1


@RULES.on(*traits.GENERIC_LANEWISE)
def tabulate(inst: Instruction, context: Rewriter) -> Value | None:
    users, target = context.users(inst), context.target
    if not _is_link(inst) or not users or (len(users) == 1 and _is_link(users[0])):
        return None
    chain, (source,) = [inst], _varying(inst)
    while source.type.bits > _MOST_INDEX_BITS and len(chain) < _LONGEST_CHAIN:
        if not (isinstance(source, Instruction) and _is_link(source)) or context.is_shared(source):
            return None
        chain.append(source)
        (source,) = _varying(source)
    entries, bits = 1 << source.type.bits, inst.type.bits
    if not 1 < source.type.bits <= _MOST_INDEX_BITS or inst.type.count < _LEAST_REUSE * entries:
        return None
    one_step = entries <= target.lookup_lanes.get(bits, 0) and entries * bits <= (
        target.lookup_step * 8 if bits == 8 else target.register_bits
    )
    if not one_step or len(chain) < (1 if bits == 8 and inst.op != "zext" else 2):
        return None
    table = build.lane_indices(entries, source.type.element)
    for link in reversed(chain):
        operands = [_for_table(each, table) for each in link.operands]
        table = link.remade(vector(entries, link.type.element), operands)
    return build.portable(portable.LOOKUP, inst.type, build.resize(source, bits), table)


def _for_table(operand: Value, previous: Value) -> Value:
    if isinstance(operand, Number) and operand.type.count:
        return Number(previous.type.of(operand.type.element), operand.value)
    if operand.op == portable.SPLAT:
        return build.splat(operand.operands[0], previous.type.count)
    return previous if operand.type.count else operand
