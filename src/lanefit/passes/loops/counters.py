"""Makes loop counters as wide as addresses, so that no access pays for extending an index."""

from lanefit.analysis.flow import Flow, Loop
from lanefit.analysis.induction import counter_of
from lanefit.analysis.ranges import fits_in, limits, signed_range
from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.types import ptr
from lanefit.ir.values import Instruction, Number, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_LINEAR = {"add": int.__add__, "mul": int.__mul__, "shl": int.__lshift__}
_DEEPEST = 6


def widen_counters(function: Function) -> None:
    """A counter that cannot wrap becomes the truncation of a wide one, and `RULES` drop that."""
    bits = function.data_layout.index_type(ptr).bits
    for loop in Flow(function).loops:
        for phi in loop.header.phis():
            counter = (
                counter_of(phi, loop, function.data_layout) if 1 < phi.type.bits < bits else None
            )
            if not counter or not isinstance(following := counter.following, Instruction):
                continue
            if not (bounds := _bounds(counter.start, counter.step, following, loop)):
                continue
            entering = phi.incoming[phi.operands.index(counter.start)]
            if entering.terminator.op != "br" or not edit.can_split_phi(phi) or not following.block:
                continue
            start = edit.place_at(
                build.resize(counter.start, bits, signed=True), entering, -1, entering.terminator
            )
            wide = loop.header.prepend(build.phi(start.type))
            step = Instruction(
                "add", wide.type, [wide, Number(wide.type, counter.step)], flags=("nsw",)
            )
            wide.operands = [start if each is entering else step for each in phi.incoming]
            wide.name, wide.incoming = phi.name, phi.incoming
            wide.bounds = step.bounds = bounds
            place = following.block.instructions.index(following)
            following.replacement = edit.place_at(
                build.resize(step, phi.type.bits), following.block, place, following
            )
            phi.replacement = edit.place_at(
                build.resize(wide, phi.type.bits),
                loop.header,
                edit.first_free_position(loop.header),
                phi,
            )


def _bounds(start: Value, step: int, following: Instruction, loop: Loop) -> tuple[int, int] | None:
    """On the counter and its next value, if neither wraps."""
    least, greatest = limits(start.type.bits, signed=True)
    low, high = signed_range(start)
    latch = next(each for each in loop.blocks if loop.header in each.successors())
    test, *ways = latch.terminator.operands
    if test.op == "icmp" and latch.terminator.op == "br" and test.operands[0] is following:
        goes_on_below = test.predicate in ("ult", "slt") and ways[0] is loop.header is not ways[1]
        limit = test.operands[1]
        if (
            goes_on_below
            and step > 0
            and low >= 0
            and fits_in(limit, limit.type.bits - 1, signed=False)
        ):
            last = max(high, signed_range(limit)[1]) + step
            if last <= greatest:
                return low, last
    # A next value that wrapped is poison, and nobody may branch on it or use it as an address.
    is_tested = test.op == "icmp" and following in test.operands
    return (
        ((low, greatest) if step > 0 else (least, high))
        if "nsw" in following.flags and is_tested
        else None
    )


def _extended(x: Value, bits: int, depth: int = _DEEPEST) -> Value | None:
    """The sign extension of a value that is linear in a widened counter, computed in full width."""
    if x.op == "trunc":
        source = x.operands[0]
        is_counter = source.type.bits == bits and (source.op == "phi" or "nsw" in source.flags)
        return source if is_counter and fits_in(source, x.type.bits, signed=True) else None
    if not (depth and x.op in _LINEAR and isinstance(other := x.operands[1], Number)):
        return None
    if (x.op == "shl" and other.value >= x.type.bits) or not (
        wide := _extended(x.operands[0], bits, depth - 1)
    ):
        return None
    least, greatest = limits(x.type.bits, signed=True)
    ends = [_LINEAR[x.op](end, other.signed) for end in signed_range(x.operands[0])]
    if "nsw" in x.flags or (least <= min(ends) and max(ends) <= greatest):
        return Instruction(x.op, wide.type, [wide, Number(wide.type, other.signed)], flags=("nsw",))
    return None


@RULES.on("getelementptr")
def wide_index(inst: Instruction, context: Rewriter) -> Value | None:
    if inst.type is not ptr:
        return None
    bits = context.data_layout.index_type(ptr).bits
    operands = [
        (0 < each.type.bits < bits and _extended(each, bits)) or each for each in inst.operands
    ]
    return None if operands == inst.operands else inst.remade(inst.type, operands)


@RULES.on("sext", "zext")
def wide_value(inst: Instruction, context: Rewriter) -> Value | None:
    (x,) = inst.operands
    if inst.type.count or not inst.type.bits:
        return None
    as_signed = inst.op == "sext" or "nneg" in inst.flags or signed_range(x)[0] >= 0
    return _extended(x, inst.type.bits) if as_signed else None


@RULES.on("icmp")
def wide_test(inst: Instruction, context: Rewriter) -> Value | None:
    """Extending both sides by their signs keeps every order, the unsigned ones too."""
    x, y = inst.operands
    bits = context.data_layout.index_type(ptr).bits
    wide = _extended(x, bits, 0) if x.op == "trunc" and not x.type.count and x.type.bits else None
    return wide and build.compare(inst.predicate, wide, build.resize(y, bits, signed=True))
