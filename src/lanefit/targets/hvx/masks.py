"""Masks on pieces: compares, selects, logic, and the ways between predicates, lanes and bits.

Only intrinsics touch a predicate. LLVM's own casts, loads and stores of one are not to be trusted.
"""

from lanefit.ir import build, portable
from lanefit.ir.constants import is_all_ones, is_undefined, numbers, zero
from lanefit.ir.types import i1, i8, i32, integer
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.layout.layout import PADDING, scalars
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.hvx.unit import LETTERS, MASK, ONES, PREDICATE, PieceRules, Unit

WHOLE, HANDLERS, RULES = Rules(), Handlers(), PieceRules()
_FEWEST_BITS_IN_VECTORS = 24  # fewer are one or two scalar accesses


def _width_of(*masks: Value) -> int:
    return next((each.indices[0] for each in masks if each.op == MASK), 8)


def _width_near(mask: Value, context: Rewriter) -> int:
    """The width of the lanes that a mask will choose among."""
    for _ in range(4):
        if not (users := context.users(mask)):
            break
        mask = users[0]
        for each in (mask, *mask.operands):
            if each.type.count and each.type.bits >= 8:
                return min(32, 1 << (each.type.bits - 1).bit_length())
    return 8


def _weights(count: int, bits: int) -> Value:
    return numbers(integer(bits), (1 << lane % 8 for lane in range(count)))


def _from_bytes(data: Value, count: int, bits: int) -> Value:
    """Each lane gets the byte that holds its bit, and tests that bit."""
    spread = build.shuffle(data, (lane // 8 for lane in range(count) for _ in range(bits // 8)))
    weights = _weights(count, bits)
    return build.compare("eq", build.as_lanes(spread, integer(bits)) & weights, weights)


def _to_bytes(mask: Value, length: int) -> Value:
    """Lanes worth their bit are added up in words, and then two words make a byte."""
    count = mask.type.count
    weighted = build.resize(build.freeze(mask), 8, signed=True) & _weights(count, 8)
    words = build.as_lanes(weighted, i32)
    sums = build.as_lanes(
        build.portable(portable.OWN, words.type, words, Number(words.type, ONES), kind="vrmpyubv"),
        i8,
    )
    low, high = (
        build.shuffle(sums, (n if n < count else -1 for n in range(start, 8 * length, 8)))
        for start in (0, 4)
    )
    return low | high


def _is_bitmap(value: Value, context: Rewriter) -> bool:
    count, is_mask = value.type.count, value.type.element is i1 and context.target.holds(i1)
    return is_mask and count >= _FEWEST_BITS_IN_VECTORS and count % 8 == 0


@WHOLE.on("load")
def load_bitmap(inst: Instruction, context: Rewriter) -> Value | None:
    users = context.users(inst)
    if not _is_bitmap(inst, context) or all(
        user.op in ("bitcast", "extractelement") for user in users
    ):
        return None
    data = build.load_part(inst, build.as_lanes(inst, i8).type)
    return _from_bytes(data, inst.type.count, _width_near(inst, context))


@WHOLE.on("store")
def store_bitmap(inst: Instruction, context: Rewriter) -> Value | None:
    mask = inst.operands[0]
    if not _is_bitmap(mask, context) or mask.op in ("", "bitcast", "load"):
        return None
    return build.store_part(inst, _to_bytes(mask, mask.type.count // 8))


@RULES.selects("bitcast")
def cast_bits(inst: Instruction, unit: Unit) -> Value | None:
    (x,), count = inst.operands, max(inst.type.count, inst.operands[0].type.count)
    if i1 not in (x.type.element, inst.type.element):
        return None
    if x.type.count and inst.type.count:
        return build.bitcast(build.freeze(build.bitcast(x, integer(count))), inst.type)
    length = max(4, count // 8)
    if x.type.count:
        padded = x if count >= 8 else build.shuffle(x, (n % count for n in range(8)))
        bits = build.bitcast(_to_bytes(padded, length), integer(8 * length))
        return build.bitcast(build.resize(bits, count), inst.type)
    data = build.as_lanes(build.resize(build.as_integers(x), 8 * length), i8)
    return _from_bytes(data, count, min(_width_near(inst, unit.context), 8 * unit.size // count))


def _as_lanes(unit: Unit, mask: Value, bits: int) -> Value:
    """The register in which a mask's lanes have this width, and are all ones or zeros."""
    own = _width_of(mask) // 8
    lanes = unit.lanes(unit.vector("vandqrt", unit.predicate(mask, 8 * own), -1))
    starts = range(0, mask.type.count * own, own)
    return unit.register(
        build.shuffle(lanes, (start + n % own for start in starts for n in range(bits // 8)))
    )


@RULES.on(PREDICATE)
def predicate_of(inst: Instruction, context: Rewriter) -> Value | None:
    (mask,), (bits,), unit = inst.operands, inst.indices, Unit(context)
    if is_undefined(mask):
        return unit.constant_predicate([0])
    if (known := unit.predicate(mask, bits)).op != PREDICATE:
        return known
    if bits != _width_of(mask):
        return unit.test("vandvrt", _as_lanes(unit, mask, bits), -1)
    return mask if mask.type is inst.type else None


@RULES.selects("icmp")
def compare(inst: Instruction, unit: Unit) -> Value | None:
    """HVX tests only for equal and greater, so other relations swap or negate."""
    (x, y), bits, relation = inst.operands, inst.operands[0].type.bits, inst.predicate
    if bits not in LETTERS:
        return None
    if relation in ("eq", "ne"):
        name, negated = "veq", relation == "ne"
    else:
        name, negated = "vgtu" if relation[0] == "u" else "vgt", relation[2] == "e"
        if relation[1:] in ("lt", "ge"):
            x, y = y, x
    test = unit.test(name + LETTERS[bits], unit.register(x), unit.register(y))
    return unit.mask(unit.negated(test) if negated else test, inst.type.count, bits)


@RULES.selects("and", "or", "xor")
def logic(inst: Instruction, unit: Unit) -> Value | None:
    if inst.type.element is not i1:
        return None
    bits = _width_of(*inst.operands)
    x, y = (unit.predicate(each, bits) for each in inst.operands)
    if x.predicate == "pred_not":
        x, y = y, x
    if inst.op == "xor" and is_all_ones(inst.operands[1]):
        result = unit.negated(unit.predicate(inst.operands[0], bits))
    elif y.predicate == "pred_not" and inst.op != "xor":
        result = unit.test(f"pred_{inst.op}_n", x, *y.operands)
    else:
        result = unit.test(f"pred_{inst.op}", x, y)
    return unit.mask(result, inst.type.count, bits)


def _conditional_step(unit: Unit, where: Value, x: Value, y: Value, bits: int) -> Value | None:
    """A choice between a value, and that value plus or less another."""
    if where.predicate == "pred_not":
        where, x, y = where.operands[0], y, x
    for changed, base, suffix in ((x, y, "q"), (y, x, "nq")):
        name, operands = changed.predicate, list(changed.operands)
        if name == f"vadd{LETTERS.get(bits)}" and operands[1] is base:
            operands.reverse()
        if name in (f"vadd{LETTERS.get(bits)}", f"vsub{LETTERS.get(bits)}") and operands[0] is base:
            return unit.vector(name + suffix, where, *operands)
    return None


@RULES.selects("select")
def select(inst: Instruction, unit: Unit) -> Value | None:
    (condition, x, y), bits = inst.operands, inst.type.bits
    if inst.type.element is i1:
        if not condition.type.count:
            width = _width_of(x, y)
            flags = build.splat(build.resize(condition, width), inst.type.count)
            condition = build.compare("ne", flags, 0)
        if y == zero(y.type):
            return condition & x
        return condition | y if is_all_ones(x) else condition & x | y & ~condition
    chosen, otherwise = unit.register(x), unit.register(y)
    if condition.type.count and (
        step := _conditional_step(unit, unit.predicate(condition, bits), chosen, otherwise, bits)
    ):
        return unit.piece(step, inst.type)
    if condition.type.count:
        return unit.piece(
            unit.choose(unit.predicate(condition, bits), chosen, otherwise, bits), inst.type
        )
    if inst.type is unit.register_type:
        return None
    return unit.piece(build.select(condition, chosen, otherwise), inst.type)


@RULES.selects("zext", "sext", portable.ANY_EXTEND)
def extend(inst: Instruction, unit: Unit) -> Value | None:
    (mask,), bits = inst.operands, inst.type.bits
    if mask.type.element is not i1:
        return None
    if bits != _width_of(mask):
        lanes = unit.piece(_as_lanes(unit, mask, bits), inst.type)
        return lanes if inst.op == "sext" else lanes & 1
    return build.select(mask, Number(inst.type, -1 if inst.op == "sext" else 1), 0)


@RULES.selects("trunc")
def test_lowest_bit(inst: Instruction, unit: Unit) -> Value | None:
    return build.compare("eq", inst.operands[0] & 1, 1) if inst.type.element is i1 else None


@RULES.selects("shufflevector", "insertelement", "extractelement")
def move_as_lanes(inst: Instruction, unit: Unit) -> Value | None:
    if inst.type.element is not i1:
        return None
    longest = max(each.type.count for each in (inst, *inst.operands))
    bits = min(_width_of(*inst.operands), 8 * unit.size // longest, 32)
    lanes = len(inst.operands) - (inst.op != "shufflevector")
    operands = [
        build.resize(each, bits, signed=True) if n < lanes else each
        for n, each in enumerate(inst.operands)
    ]
    return build.compare("slt", inst.remade(inst.type.with_bits(bits), operands), 0)


def count_set(unit: Unit, *masks: Value) -> Value:
    bits = _width_of(*masks)
    predicates = []
    for mask in masks:
        predicate, length = unit.predicate(mask, bits), mask.type.count * bits // 8
        if length < unit.size:
            predicate = unit.test("pred_and", predicate, unit.test("pred_scalar2", length))
        predicates.append(predicate)
    return unit.count_bytes(*predicates) >> (bits // 8).bit_length() - 1


@HANDLERS.on(portable.COUNT_TRUE)
def count_in_pieces(inst: Instruction, fitter: Fitter) -> Result | None:
    (mask,) = inst.operands
    if not fitter.policy.holds(mask.type):
        flags = fitter.take(mask, scalars(mask.type.count))
        return build.tree(Value.__add__, [build.resize(each, 32) for each in flags])
    fitted = fitter.fitted(mask)
    layout = fitted.layout if fitted.layout and fitted.layout.bits else fitter.layouts.of(mask)
    if fitted.bits or any(len(group) < 2 for group in layout.groups):
        return None
    pieces = [
        piece & numbers(i1, (lane != PADDING for lane in group)) if PADDING in group else piece
        for group, piece in zip(layout.once.groups, fitter.take(mask, layout), strict=True)
    ]
    return inst.remade(i32, pieces)


@RULES.selects(portable.COUNT_TRUE)
def count(inst: Instruction, unit: Unit) -> Value:
    return count_set(unit, *inst.operands)


@RULES.selects(*(f"llvm.vector.reduce.{op}" for op in ("and", "or", "xor")))
def reduce(inst: Instruction, unit: Unit) -> Value | None:
    (mask,) = inst.operands
    if inst.type is not i1:
        return None
    total = count_set(unit, mask)
    if inst.op.endswith("xor"):
        return build.resize(total, 1)
    if inst.op.endswith("and"):
        return build.compare("eq", total, mask.type.count)
    return build.compare("ne", total, 0)
