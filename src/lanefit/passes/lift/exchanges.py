"""Computes only the lanes that a shuffle keeps, in whatever order suits the operands.

A step of a sorting network or a transform pairs each lane with a partner, does two operations on
all lanes, and keeps half of each:

    x        a b c d        kept lanes only:   P  a c     min(P, Q)  a' c'
    partner  b a d c                           Q  b d     max(P, Q)  b' d'
    result   min max min max

The results stay in that order, and the next step's shuffles read them where they are.
"""

from lanefit.ir import opcodes, traits
from lanefit.ir.constants import item_of
from lanefit.ir.values import Instruction, Value
from lanefit.passes.normalize.shapes import Pick, picks_of, shuffle_of
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_BINARY = (
    (opcodes.BINARY - opcodes.DIVISIONS - {"frem"})
    | traits.INTEGER_EXTREMES
    | traits.FLOAT_EXTREMES
)
Lane = tuple[Value, int]


def _origins(value: Value, depth: int = 2) -> list[Pick]:
    """Each lane, followed back through shuffles."""
    if value.op != "shufflevector" or not depth:
        return [(value, lane) for lane in range(value.type.count)]
    inner = {source: _origins(source, depth - 1) for source in value.operands}
    return [pick and inner[pick[0]][pick[1]] for pick in picks_of(value)]


def _is_exchange(inst: Instruction, context: Rewriter) -> bool:
    """Two operations on the same two vectors, which are rearrangements of each other."""
    if len(inst.operands) != 2 or context.target.registers_for(inst.type) < 2:
        return False
    one, other = inst.operands
    if not all(each.op in _BINARY and len(context.users(each)) == 1 for each in (one, other)):
        return False
    same = one is not other and set(one.operands) == set(other.operands)
    return (
        same
        and any(each.op == "shufflevector" for each in one.operands)
        and context.target.holds(inst.type)
    )


@RULES.on("shufflevector")
def compute_kept_lanes(inst: Instruction, context: Rewriter) -> Value | None:
    if not _is_exchange(inst, context):
        return None
    picks = picks_of(inst)
    origins = {operand: _origins(operand) for operand in inst.operands[0].operands}
    bases = list(dict.fromkeys(pick[0] for lanes in origins.values() for pick in lanes if pick))
    if (
        len(bases) > 2
        or any(item_of(base, 0) for base in bases)
        or not all(map(all, origins.values()))
    ):
        return None
    moved: dict[Pick, Pick] = {}
    for source in inst.operands:
        assert isinstance(source, Instruction)
        kept = [pick[1] for pick in picks if pick and pick[0] is source]
        if not kept or 2 * len(set(kept)) > source.type.count:
            return None
        pairs = {lane: _pair(source, lane, origins, bases) for lane in kept}
        order = _in_cheap_order(list(dict.fromkeys(pairs.values())), bases, context)
        x, y = (shuffle_of(side, source) for side in zip(*order, strict=True))
        result, places = source.remade(x.type, [x, y]), {pair: n for n, pair in enumerate(order)}
        moved |= {(source, lane): (result, places[pair]) for lane, pair in pairs.items()}
    return shuffle_of([moved.get(pick) for pick in picks], inst)


def _pair(
    op: Instruction, lane: int, origins: dict[Value, list[Pick]], bases: list[Value]
) -> tuple[Lane, Lane]:
    """The two lanes that one lane is made from: the earlier one first, if the operation allows."""
    x, y = (origins[operand][lane] for operand in op.operands)
    assert x
    assert y
    commutes = op.op in traits.COMMUTATIVE | traits.FLOAT_EXTREMES
    return (y, x) if commutes and (bases.index(y[0]), y[1]) < (bases.index(x[0]), x[1]) else (x, y)


def _in_cheap_order(
    pairs: list[tuple[Lane, Lane]], bases: list[Value], context: Rewriter
) -> list[tuple[Lane, Lane]]:
    """Sorts pairs by their first lanes. Where two registers fill one, their blocks take turns."""
    target, bits = context.target, max(8, bases[0].type.bits)
    lanes = target.register_bits // bits
    block = target.shuffles.block_bits // bits or lanes

    def position(lane: Lane) -> int:
        return bases.index(lane[0]) * bases[0].type.count + lane[1]

    is_within_registers = all(position(x) // lanes == position(y) // lanes for x, y in pairs)
    # Joining the two results of the step before puts lanes in one register that have met already.
    are_alike = len(bases) == 2 and bases[0].type is bases[1].type
    size = bases[0].type.count // lanes if are_alike and bases[0].type.count % lanes == 0 else 0

    def rank(pair: tuple[Lane, Lane]) -> tuple[int, ...]:
        register, lane = divmod(min(map(position, pair)), lanes)
        if not is_within_registers:
            return register, lane
        side, group = divmod(register, size) if size else divmod(register, 2)[::-1]
        return group, lane // block, side, lane

    return sorted(pairs, key=rank)
