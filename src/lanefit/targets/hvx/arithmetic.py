"""Lane-wise integer operations on pieces, except for sums and low products."""

from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.constants import is_all_ones, number
from lanefit.ir.types import i1, i8, i16
from lanefit.ir.values import Instruction, Number, Value
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.hvx.unit import LETTERS, ONES, PIECE, PieceRules, Unit, repeated, splatted
from lanefit.targets.hvx.widths import dealt, merged

RULES, FUNNELS = PieceRules(), Rules()
LOW_PRODUCT = "low product"  # a kind of OWN: a `mul` of words whose high half is wanted too

# One instruction's name, around the letter of the lane width, and the widths that it exists for.
_DIRECT = {
    "llvm.smin": ("vmin{}", "bhw"),
    "llvm.smax": ("vmax{}", "bhw"),
    "llvm.umin": ("vminu{}", "bh"),
    "llvm.umax": ("vmaxu{}", "bh"),
    "llvm.sadd.sat": ("vadd{}sat", "bhw"),
    "llvm.ssub.sat": ("vsub{}sat", "bhw"),
    "llvm.uadd.sat": ("vaddu{}sat", "bhw"),
    "llvm.usub.sat": ("vsubu{}sat", "bhw"),
    "llvm.abs": ("vabs{}", "bhw"),
    "llvm.ctlz": ("vcl0{}", "hw"),
    "llvm.ctpop": ("vpopcount{}", "h"),
    portable.AVERAGE: ("vavgu{}rnd", "bhw"),
    portable.SIGNED_AVERAGE: ("vavg{}rnd", "bhw"),
    portable.HALVING_ADD: ("vavgu{}", "bhw"),
    portable.SIGNED_HALVING_ADD: ("vavg{}", "bhw"),
    portable.HALVING_SUBTRACT: ("vnavg{}", "bhw"),
    portable.SIGNED_DIFFERENCE: ("vabsdiff{}", "hw"),
    portable.ABSOLUTE_DIFFERENCE: ("vabsdiffu{}", "bh"),
}
_SHIFTS = {"shl": "vasl", "lshr": "vlsr", "ashr": "vasr"}


@RULES.selects(*_DIRECT)
def one_instruction(inst: Instruction, unit: Unit) -> Value | None:
    (name, letters), letter = _DIRECT[inst.op], LETTERS.get(inst.type.bits)
    if not letter or letter not in letters:
        return None
    return unit.apply(name.format(letter), inst.type, *(x for x in inst.operands if x.type.count))


@RULES.on(portable.OWN)
def own_instruction(inst: Instruction, context: Rewriter) -> Value:
    unit = Unit(context)
    if not inst.type.count:
        pair = [build.subvector(each, 0, 2) for each in inst.operands]
        return build.extract(inst.remade(pair[0].type, pair), 0)
    if inst.predicate == LOW_PRODUCT:
        return unit.piece(unit.half(_whole_product(unit, inst), 0), inst.type)
    return unit.apply(inst.predicate, inst.type, *inst.operands)


@RULES.selects("and", "or", "xor")
def bitwise(inst: Instruction, unit: Unit) -> Value | None:
    if inst.type.element is i1:
        return None
    if inst.op == "xor" and is_all_ones(inst.operands[1]):
        return unit.apply("vnot", inst.type, inst.operands[0])
    return unit.apply(f"v{inst.op}", inst.type, *inst.operands)


@RULES.selects("freeze")
def freeze(inst: Instruction, unit: Unit) -> Value | None:
    """An instruction leaves some bits in its register, and always the same ones."""
    (x,) = inst.operands
    return x if x.op.startswith((PIECE[:4], "llvm.hexagon.")) else None


def by_comparing(extreme: Instruction) -> Value:
    (x, y), sign = extreme.operands, extreme.op[len("llvm.")]
    is_greater = build.compare(f"{sign}gt", x, y)
    return build.select(is_greater, *((x, y) if extreme.op.endswith("max") else (y, x)))


@RULES.selects(*traits.INTEGER_EXTREMES)
def other_extreme(inst: Instruction, unit: Unit) -> Value:
    return by_comparing(inst)


@RULES.selects(*opcodes.SHIFTS)
def shift(inst: Instruction, unit: Unit) -> Value | None:
    (x, amounts), bits = inst.operands, inst.type.bits
    if bits not in LETTERS:
        return None
    amount, name = splatted(unit.register(amounts), bits), _SHIFTS[inst.op] + LETTERS[bits]
    if inst.op == "shl" and number(amounts) == 1:
        return unit.apply(f"vadd{LETTERS[bits]}", inst.type, x, x)
    if amount and (bits > 8 or inst.op == "lshr"):
        return unit.piece(unit.vector(name, unit.register(x), amount), inst.type)
    if bits > 8:
        return unit.apply(f"{name}v", inst.type, x, amounts)
    if amount and inst.op == "shl":
        shifted = unit.piece(unit.vector("vaslh", unit.register(x), amount), inst.type)
        return shifted & unit.piece(unit.splat(_folded(0xFF, "shl", amount), 8), inst.type)
    if amount:  # flipping the shifted sign bit and taking it away again extends it
        sign = unit.piece(unit.splat(_folded(0x80, "lshr", amount), 8), inst.type)
        return (x >> amounts ^ sign) - sign
    return None


def _folded(value: int, op: str, amount: Value) -> Value | int:
    if isinstance(amount, Number):
        return value << (amount.value & 7) if op == "shl" else value >> (amount.value & 7)
    return build.word(value).combine(op, amount & 7)


@RULES.selects(*opcodes.SHIFTS, "llvm.ctlz", "llvm.ctpop")
def bytes_as_halfwords(inst: Instruction, unit: Unit) -> Value | None:
    if inst.type.bits != 8:
        return None
    pairs = [
        dealt(unit, unit.register(each), 8, signed=inst.op == "ashr") if each.type.count else each
        for each in inst.operands
    ]
    halves = []
    for side in (0, 1):
        operands = [unit.lanes(unit.half(x, side), i16) if x.type.count else x for x in pairs]
        halves.append(unit.register(Instruction(inst.op, unit.full(i16), operands)))
    result = unit.piece(merged(unit, halves[0], halves[1], 8), inst.type)
    return result - 8 if inst.op == "llvm.ctlz" else result


@RULES.selects("llvm.ctpop")
def count_bits_of_words(inst: Instruction, unit: Unit) -> Value | None:
    if inst.type.bits != 32:
        return None
    halves = unit.vector("vpopcounth", unit.register(inst.operands[0]))
    return unit.piece(unit.vector("vdmpyhb", halves, ONES), inst.type)


@RULES.selects("llvm.cttz")
def count_ones_below(inst: Instruction, unit: Unit) -> Value:
    x = inst.operands[0]
    return build.call("llvm.ctpop", inst.type, ~x & x - 1)


def _with_bytes_moved(x: Value, order: list[int]) -> Value:
    starts = range(0, x.type.count * len(order), len(order))
    moved = build.shuffle(build.as_lanes(x, i8), (start + n for start in starts for n in order))
    return build.bitcast(moved, x.type)


@RULES.selects("llvm.bswap", "llvm.bitreverse")
def reverse(inst: Instruction, unit: Unit) -> Value:
    result = _with_bytes_moved(inst.operands[0], list(reversed(range(inst.type.bits // 8))))
    if inst.op == "llvm.bswap":
        return result
    words = unit.register(result)
    for distance, low in ((4, 0x0F), (2, 0x33), (1, 0x55)):
        kept = repeated(low, 8)
        words = words >> distance & kept | (words & kept) << distance
    return unit.piece(words, inst.type)


@RULES.selects("llvm.fshl", "llvm.fshr")
def funnel_shift(inst: Instruction, unit: Unit) -> Value | None:
    """Rotations by whole bytes go to the permuter, which leaves the one shifter to the others."""
    if inst.type.bits != 32:
        return None
    (high, low, amount), left = inst.operands, inst.op == "llvm.fshl"
    if (known := number(amount)) is not None:
        right = (-known if left else known) % 32
        if not right:
            return high if left else low
        if high != low:
            return (high << 32 - right) + (low >> right)
        if right % 8 == 0:
            return _with_bytes_moved(low, [(n + right // 8) % 4 for n in range(4)])
    if high == low:
        return unit.apply("vrotr", inst.type, low, -amount if left else amount)
    return _by_two_shifts(inst)


def _by_two_shifts(funnel: Instruction) -> Value:
    """Of an `or`, LLVM 22 would make a scalar funnel shift, and forget to reduce the amount."""
    (high, low, amount), last = funnel.operands, funnel.type.bits - 1
    amount &= last
    if funnel.op == "llvm.fshl":
        return high << amount ^ low >> 1 >> (amount ^ last)
    return high << 1 << (amount ^ last) ^ low >> amount


@FUNNELS.on("llvm.fshl", "llvm.fshr")
def other_funnel_shift(inst: Instruction, context: Rewriter) -> Value | None:
    """Takes apart the funnel shifts of i64 lanes, and of lanes that end up as scalars."""
    is_vector = inst.type.count > 1 and context.target.holds(inst.type)
    if inst.type.bits not in (32, 64) or (is_vector and inst.type.bits == 32):
        return None
    if (known := number(inst.operands[2])) is None:
        return _by_two_shifts(inst)
    (high, low, _), bits = inst.operands, inst.type.bits
    right = (-known if inst.op == "llvm.fshl" else known) % bits
    if not right:
        return high if inst.op == "llvm.fshl" else low
    return high << bits - right | low >> right


def _whole_product(unit: Unit, inst: Instruction) -> Value:
    """The low and high words of signed products."""
    x, y = map(unit.register, inst.operands)
    return unit.pair("vmpyowh_64_acc", unit.pair("vmpyewuh_64", x, y), x, y)


@RULES.selects(portable.SATURATED_MULH)
def fractional_product(inst: Instruction, unit: Unit) -> Value:
    return unit.apply("vmpyhvsrs", inst.type, *inst.operands)


@RULES.selects(portable.UMULH, portable.SMULH)
def high_product(inst: Instruction, unit: Unit) -> Value | None:
    signed = inst.op == portable.SMULH
    if inst.type.bits == 16:
        products = unit.pair("vmpyhv" if signed else "vmpyuhv", *map(unit.register, inst.operands))
        even, odd = unit.half(products, 0), unit.half(products, 1)
        return unit.piece(merged(unit, even, odd, 16, high=True), inst.type)
    if inst.type.bits == 32 and signed:
        return unit.piece(unit.half(_whole_product(unit, inst), 1), inst.type)
    return None


@RULES.selects(portable.ACCUMULATE)
def accumulate(inst: Instruction, unit: Unit) -> Value:
    (sums, x, y), kind = map(unit.register, inst.operands), inst.predicate
    bits = inst.operands[1].type.bits
    if kind == portable.DIFFERENCES:
        if y.predicate != "vd0":
            x = unit.vector(f"vabsdiffu{LETTERS[bits]}", x, y)
        y, kind = unit.splat(1, bits), "uu"
    weight = splatted(y, bits)
    if bits == 8 and kind != "ss" and isinstance(weight, Number):
        name = "vrmpyub_acc" if kind == "uu" else "vrmpybus_acc"
        total = unit.vector(name, sums, x, repeated(weight.value, 8))
    elif bits == 8:
        name = {"uu": "vrmpyubv", "us": "vrmpybusv", "ss": "vrmpybv"}[kind]
        total = _onto(unit, name, sums, x, y)
    elif kind == "ss" and isinstance(weight, Number) and weight.value < 128:
        total = unit.vector("vdmpyhb_acc", sums, x, repeated(weight.value, 8))
    else:  # vdmpy would saturate
        name = {"uu": "vmpyuhv", "us": "vmpyhus", "ss": "vmpyhv"}[kind]
        products = unit.pair(name, y, x)
        both = unit.vector("vaddw", unit.half(products, 0), unit.half(products, 1))
        total = both if sums.predicate == "vd0" else unit.vector("vaddw", sums, both)
    return unit.piece(total, inst.type)


def _onto(unit: Unit, name: str, sums: Value, *factors: Value) -> Value:
    if sums.predicate == "vd0":
        return unit.vector(name, *factors)
    return unit.vector(f"{name}_acc", sums, *factors)
