"""Float operations in terms of more common ones."""

from lanefit.ir import build
from lanefit.ir.build import absolute, as_integers, compare, select
from lanefit.ir.constants import real, signed_number
from lanefit.ir.types import Type, f32, f64, half, precision
from lanefit.ir.values import Instruction, Number, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
TO_INTEGERS = ("llvm.lround", "llvm.llround", "llvm.lrint", "llvm.llrint")


def _is_ours(inst: Instruction, context: Rewriter, *needs: str) -> bool:
    type_, target = inst.operands[0].type, context.target
    usual = type_.element in (half, f32, f64) and target.holds(type_)
    return usual and context.lacks(inst) and all(target.has(op, type_) for op in needs)


def _has_logic(type_: Type, context: Rewriter) -> bool:
    integers, target = type_.with_bits(type_.bits), context.target
    return target.holds(integers) and all(target.has(op, integers) for op in ("and", "or", "xor"))


def _call(name: str, *operands: Value) -> Value:
    return build.call(f"llvm.{name}", operands[0].type, *operands)


@RULES.on("fneg", "llvm.fabs", "llvm.copysign")
def edit_sign_bit(inst: Instruction, context: Rewriter) -> Value | None:
    if not (_is_ours(inst, context) and _has_logic(inst.type, context)):
        return None
    (x, *source), sign = map(as_integers, inst.operands), 1 << inst.type.bits - 1
    result = x ^ sign if inst.op == "fneg" else x & sign - 1
    return build.bitcast(result | source[0] & sign if source else result, inst.type)


@RULES.on("llvm.fmuladd")
def multiply_then_add(inst: Instruction, context: Rewriter) -> Value | None:
    x, y, z = inst.operands
    if not _is_ours(inst, context):
        return None
    return _call("fma", x, y, z) if context.target.has("llvm.fma", x.type) else x * y + z


@RULES.on("llvm.minnum", "llvm.maxnum")
def extreme_with_either_zero(inst: Instruction, context: Rewriter) -> Value | None:
    if not _is_ours(inst, context, "fcmp", "select"):
        return None
    x, y = inst.operands
    result = select(compare("olt", *((y, x) if inst.op == "llvm.minnum" else (x, y))), y, x)
    has_no_nan = not {"nnan", "fast"}.isdisjoint(inst.flags)
    return result if has_no_nan else select(compare("oeq", x, x), result, y)


@RULES.on(*(f"llvm.{end}{kind}" for end in ("min", "max") for kind in ("imum", "imumnum")))
def extreme_by_comparing(inst: Instruction, context: Rewriter) -> Value | None:
    """Equal operands differ at most in the sign of a zero, which logic on their bits settles."""
    if not (_is_ours(inst, context, "fcmp", "select") and _has_logic(inst.type, context)):
        return None
    (x, y), least = inst.operands, inst.op.startswith("llvm.min")
    tie = as_integers(x).combine("or" if least else "and", as_integers(y))
    result = select(compare("olt" if least else "ogt", x, y), x, y)
    result = select(compare("oeq", x, y), build.bitcast(tie, x.type), result)
    if inst.op.endswith("num"):  # a NaN counts only if both are
        result = select(compare("oeq", y, y), result, x)
        return select(compare("oeq", result, result), result, x + y)
    return select(compare("ord", x, y), result, x + y)


@RULES.on("llvm.rint", "llvm.nearbyint")
def round_as_by_default(inst: Instruction, context: Rewriter) -> Value | None:
    return _call("roundeven", *inst.operands) if _is_ours(inst, context, "llvm.roundeven") else None


@RULES.on("llvm.round")
def round_half_away(inst: Instruction, context: Rewriter) -> Value | None:
    """The fraction that truncation drops is exact; adding a half first would round."""
    if not _is_ours(inst, context, "llvm.trunc", "fcmp", "select", "fadd", "fsub"):
        return None
    (x,) = inst.operands
    whole = _call("trunc", x)
    is_far = compare("oge", absolute(x - whole), real(x.type, 0.5))
    return select(is_far, whole + _call("copysign", real(x.type, 1.0), x), whole)


@RULES.on(*TO_INTEGERS)
def round_then_convert(inst: Instruction, context: Rewriter) -> Value | None:
    """Out of range these give some value, never poison."""
    if not _is_ours(inst, context, "fptosi"):
        return None
    rounded = _call("round" if inst.op.endswith("round") else "rint", *inst.operands)
    return build.freeze(build.cast("fptosi", rounded, inst.type.element))


@RULES.on("llvm.canonicalize")
def times_one(inst: Instruction, context: Rewriter) -> Value | None:
    return inst.operands[0] * real(inst.type, 1.0) if _is_ours(inst, context, "fmul") else None


@RULES.on("llvm.sincos")
def sine_and_cosine(inst: Instruction, context: Rewriter) -> Value | None:
    if not _is_ours(inst, context, "llvm.sin", "llvm.cos"):
        return None
    return build.aggregate_of(inst.type, (_call(name, *inst.operands) for name in ("sin", "cos")))


@RULES.on("llvm.exp10")
def power_of_ten(inst: Instruction, context: Rewriter) -> Value | None:
    if not _is_ours(inst, context, "llvm.pow"):
        return None
    return _call("pow", real(inst.type, 10.0), *inst.operands)


@RULES.on("llvm.powi")
def square_and_multiply(inst: Instruction, context: Rewriter) -> Value | None:
    square, exponent = inst.operands[0], signed_number(inst.operands[1])
    if exponent is None or not _is_ours(inst, context, "fmul"):
        return None
    one, factors = real(inst.type, 1.0), []
    for bit in range(exponent.bit_length()):
        factors += [square] * (abs(exponent) >> bit & 1)
        square *= square
    power = build.tree(Value.__mul__, factors or [one])
    return one / power if exponent < 0 else power


@RULES.on("llvm.modf")
def fraction_and_whole(inst: Instruction, context: Rewriter) -> Value | None:
    """Comparing first keeps an infinity from giving a NaN."""
    if not _is_ours(inst, context, "llvm.trunc", "fcmp", "select", "fsub"):
        return None
    (x,) = inst.operands
    whole = _call("trunc", x)
    fraction = select(compare("oeq", x, whole), real(x.type, 0.0), x - whole)
    return build.aggregate_of(inst.type, [_call("copysign", fraction, x), whole])


def _bias(type_: Type) -> int:
    return (1 << type_.bits - precision(type_) - 1) - 1


def _reads_exponents(inst: Instruction, context: Rewriter) -> bool:
    return _is_ours(inst, context, "fmul", "select") and _has_logic(inst.operands[0].type, context)


@RULES.on("llvm.ldexp")
def scale_in_steps(inst: Instruction, context: Rewriter) -> Value | None:
    """Three powers of two span every exponent that matters. Steps down stop a significand's width
    above the denormals, so that only the last product can round.
    """
    if not _reads_exponents(inst, context):
        return None
    x, n = inst.operands
    if x.type.element is half:  # its range is too narrow for that
        return build.cast("fptrunc", _call("ldexp", build.cast("fpext", x, f32), n), half)
    bias, digits = _bias(x.type), precision(x.type)
    down = 1 - bias + digits
    n = build.resize(n, max(32, n.type.bits), signed=True)
    n = build.smax(build.smin(n, 3 * bias), 2 * down + 1 - bias)
    n = build.resize(n, x.type.bits, signed=True)

    def power(exponent: Value) -> Value:
        return build.bitcast(exponent + bias << digits - 1, x.type)

    for _ in range(2):
        if_small = select(compare("slt", n, 1 - bias), Number(n.type, down), 0)
        step = select(compare("sgt", n, bias), Number(n.type, bias), if_small)
        x, n = x * power(step), n - step
    return x * power(n)


@RULES.on("llvm.frexp")
def split_off_exponent(inst: Instruction, context: Rewriter) -> Value | None:
    """A denormal is first scaled into the normal range. Zeros, infinities and NaNs stay."""
    if not _reads_exponents(inst, context):
        return None
    (x,) = inst.operands
    bias, digits = _bias(x.type), precision(x.type)
    field = 2 * bias + 1 << digits - 1
    is_small = compare("eq", as_integers(x) & field, 0)
    bits = as_integers(select(is_small, x * real(x.type, 2.0**digits), x))
    is_usual = compare("ne", bits & field, 0) & compare("ne", bits & field, field)
    fraction = build.bitcast(bits & ~field | bias - 1 << digits - 1, x.type)
    excess = select(is_small, Number(bits.type, bias - 1 + digits), bias - 1)
    exponent = select(is_usual, ((bits & field) >> digits - 1) - excess, 0)
    exponent = build.resize(exponent, inst.type.members()[1].bits, signed=True)
    return build.aggregate_of(inst.type, [select(is_usual, fraction, x), exponent])
