"""Valid intrinsics on floats that LLVM's code generators give up on, in terms of others."""

import math

from lanefit.ir import build, opcodes, traits
from lanefit.ir.constants import real
from lanefit.ir.function import Function
from lanefit.ir.types import bfloat, f32, f64, half, i1, i32, metadata, struct
from lanefit.ir.values import Instruction, Number, Symbol, Value
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.target import Target

RULES = Rules()
_USUAL = (half, bfloat, f32, f64)
_DYNAMIC = Symbol(metadata, '!"round.dynamic"')
_STRICT_ARITHMETIC = (
    "fadd fsub fmul fdiv frem fma fmuladd sqrt pow powi ldexp sin cos tan asin acos atan atan2 sinh"
    " cosh tanh exp exp2 log log2 log10 rint nearbyint ceil floor round roundeven trunc maxnum"
    " minnum fcmp fcmps"
).split()
_STRICT_OTHERS = "maximum minimum fpext fptrunc fptosi fptoui sitofp uitofp".split()


class _DryRun(Rewriter):
    def emit(self, value: Value) -> Value:
        return value


def is_needed_by(function: Function, target: Target) -> bool:
    """Whether a rule applies. LLVM alone then gives up on the function, or gets it wrong."""
    calls = [inst for inst in function.instructions() if inst.op in RULES.by_op]
    if not calls:
        return False
    context = _DryRun(function, target, RULES)
    return any(rule(inst, context) for inst in calls for rule in RULES.by_op[inst.op])


def _strict(name: str) -> str:
    return traits.CONSTRAINED + name


@RULES.on(*map(_strict, (*_STRICT_ARITHMETIC, *_STRICT_OTHERS)))
def plainly_where_llvm_is_never_strict(inst: Instruction, context: Rewriter) -> Value | None:
    """Those back ends drop the constraints of the operations that they can select at all."""
    if context.target.strict_floats or not inst.type.count:
        return None
    name = inst.op.removeprefix(traits.CONSTRAINED)
    operands = [each for each in inst.operands if each.type is not metadata]
    if name.startswith("fcmp"):
        predicate = inst.operands[2]
        assert isinstance(predicate, Symbol)
        return build.compare(predicate.text.strip('!"'), *operands)
    is_opcode = name in opcodes.FLOAT_BINARY | opcodes.CASTS - {"trunc"}
    return Instruction(name if is_opcode else f"llvm.{name}", inst.type, operands)


@RULES.on("llvm.canonicalize")
def quieten_by_the_bits(inst: Instruction, context: Rewriter) -> Value | None:
    """Other back ends multiply by one, strictly."""
    (x,), element = inst.operands, inst.type.element
    if context.target.strict_floats or not x.type.count or element not in _USUAL:
        return None
    quiet_bit = real(element, math.nan).value ^ real(element, math.inf).value
    quiet = build.bitcast(build.as_integers(x) | quiet_bit, x.type)
    return build.select(build.compare("uno", x, x), quiet, x)


@RULES.on("llvm.ldexp", _strict("ldexp"))
def scale_by_a_word(inst: Instruction, context: Rewriter) -> Value | None:
    """The library takes an int. A larger exponent has the effect of the largest one."""
    x, exponent, *modes = inst.operands
    if not x.type.count or exponent.type.element is i32:
        return None
    if exponent.type.bits > 32:
        exponent = build.smax(build.smin(exponent, (1 << 31) - 1), -(1 << 31))
    return inst.remade(inst.type, [x, build.resize(exponent, 32, signed=True), *modes])


@RULES.on("llvm.frexp")
def split_off_a_word(inst: Instruction, context: Rewriter) -> Value | None:
    """The library writes an int."""
    fractions, exponents = inst.type.members()
    if not fractions.count or exponents.element is i32:
        return None
    both = inst.remade(struct(fractions, exponents.of(i32)), inst.operands)
    exponent = build.resize(build.extract_value(both, 1), exponents.bits, signed=True)
    return build.aggregate_of(inst.type, [build.extract_value(both, 0), exponent])


@RULES.on("llvm.lrint", "llvm.llrint", "llvm.lround", "llvm.llround")
def round_to_an_unusual_integer(inst: Instruction, context: Rewriter) -> Value | None:
    """A result out of range is unspecified, but no poison."""
    (x,), bits = inst.operands, inst.type.bits
    if not x.type.count or bits == 64 or (bits == 32 and ".ll" not in inst.op):
        return None
    whole = build.call("llvm.rint" if inst.op.endswith("rint") else "llvm.round", x.type, x)
    return build.freeze(build.cast("fptosi", whole, inst.type.element))


@RULES.on("llvm.arithmetic.fence")
def fence_in_float(inst: Instruction, context: Rewriter) -> Value | None:
    (x,), element = inst.operands, inst.type.element
    if not x.type.count or element not in (half, bfloat) or context.target.has("fadd", x.type):
        return None
    fenced = inst.remade(x.type.of(f32), [build.cast("fpext", x, f32)])
    return build.cast("fptrunc", fenced, element)


@RULES.on(_strict("maximum"), _strict("minimum"))
def compare_for_the_exception(inst: Instruction, context: Rewriter) -> Value | None:
    """Only a signalling NaN raises one, as it does in a quiet comparison."""
    x, y, exceptions = inst.operands
    if not x.type.count:
        return None
    unordered = Symbol(metadata, '!"uno"')
    context.emit(build.call(_strict("fcmp"), x.type.of(i1), x, y, unordered, exceptions))
    return build.call(inst.op.replace(traits.CONSTRAINED, "llvm."), x.type, x, y)


@RULES.on(*map(_strict, _STRICT_ARITHMETIC))
def strictly_in_a_wider_float(inst: Instruction, context: Rewriter) -> Value | None:
    """In any rounding mode, rounding to the wider float first does not change the result."""
    small, exceptions = inst.operands[0].type, inst.operands[-1]
    if not small.count or small.element not in (half, bfloat):
        return None
    name = inst.op.removeprefix(traits.CONSTRAINED)
    if f"llvm.{name}" not in traits.LIBRARY_MATH and context.target.has("fadd", small):
        return None
    wide = small.of(f64 if name in ("fma", "fmuladd", "ldexp") else f32)
    operands = [
        build.call(_strict("fpext"), wide, x, exceptions) if x.type is small else x
        for x in inst.operands
    ]
    if name.startswith("fcmp"):
        return inst.remade(inst.type, operands)
    result = inst.remade(wide, operands)
    if name in ("fma", "fmuladd") and small.element is bfloat:
        x, y, z, *modes = operands
        terms = _within_reach(build.call(_strict("fmul"), wide, x, y, *modes), z)
        result = build.call(_strict("fadd"), wide, *terms, *modes)
    rounding = inst.operands[-2] if inst.operands[-2].type is metadata else _DYNAMIC
    return build.call(_strict("fptrunc"), small, result, rounding, exceptions)


@RULES.on(_strict("fpext"))
def widen_bfloats_by_shifting(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM would call a function that few libraries have. A product signals a NaN, as this must."""
    x, exceptions = inst.operands
    if not x.type.count or x.type.element is not bfloat:
        return None
    floats = build.bitcast(build.resize(build.as_integers(x), 32) << 16, x.type.of(f32))
    if inst.type.element is not f32:
        return inst.remade(inst.type, [floats, exceptions])
    return build.call(_strict("fmul"), inst.type, floats, real(inst.type, 1), _DYNAMIC, exceptions)


@RULES.on(_strict("fptrunc"))
def round_to_bfloats_by_adding(inst: Instruction, context: Rewriter) -> Value | None:
    """Adding 2**45 times a double's leading bit rounds it to 8 bits, in the current mode."""
    x, *modes = inst.operands
    if not x.type.count or inst.type.element is not bfloat or x.type.element not in (f32, f64):
        return None
    doubles = x.type.of(f64)
    x = x if x.type is doubles else build.call(_strict("fpext"), doubles, x, modes[1])
    bits, infinity = build.as_integers(x), real(f64, math.inf).value
    sign, least, most = bits & 1 << 63, real(f64, 2.0**-126).value, real(f64, 2.0**128).value
    leading = build.smin(build.smax(bits & infinity, least), most)
    large = build.bitcast(leading + (45 << 52) | sign, doubles)
    total = build.call(_strict("fadd"), doubles, x, large, *modes)
    rounded = build.as_integers(build.call(_strict("fsub"), doubles, total, large, *modes))
    signed = build.bitcast(rounded & (1 << 63) - 1 | sign, doubles)
    floats = inst.remade(x.type.of(f32), [signed, *modes])
    return build.bitcast(build.resize(build.as_integers(floats) >> 16, 16), inst.type)


@RULES.on(_strict("fptosi"), _strict("fptoui"))
def convert_bfloats_as_floats(inst: Instruction, context: Rewriter) -> Value | None:
    x, exceptions = inst.operands
    if not x.type.count or x.type.element is not bfloat:
        return None
    floats = build.call(_strict("fpext"), x.type.of(f32), x, exceptions)
    return inst.remade(inst.type, [floats, exceptions])


@RULES.on(_strict("sitofp"), _strict("uitofp"))
def convert_to_bfloats_through_doubles(inst: Instruction, context: Rewriter) -> Value | None:
    """The bits that a double has no room for become one sticky bit, so that it is exact."""
    x, *modes = inst.operands
    if not x.type.count or inst.type.element is not bfloat or x.type.bits > 64:
        return None
    if x.type.bits > 53:
        size = build.absolute(x) if "sitofp" in inst.op else x
        sticky = (x | (x & 2047) + 2047) & ~2047
        x = build.select(build.compare("ult", size, 1 << 53), x, sticky)
    return build.call(
        _strict("fptrunc"), inst.type, inst.remade(x.type.of(f64), [x, *modes]), *modes
    )


def _within_reach(*terms: Value) -> list[Value]:
    """Two doubles of 16 bits each, whose sum is exact and rounds to a bfloat as theirs does.

    A term under 2**-30 of the other only breaks ties, so it is raised to that.
    """
    words = list(map(build.as_integers, terms))
    magnitudes = [each & (1 << 63) - 1 for each in words]
    larger = build.smax(*magnitudes)
    is_finite = build.compare("slt", larger, real(f64, math.inf).value)
    raised = []
    for word, magnitude in zip(words, magnitudes, strict=True):
        least = build.smax(magnitude, larger - (30 << 52)) | word & 1 << 63
        counts = is_finite & build.compare("ne", magnitude, 0)
        raised.append(build.bitcast(build.select(counts, least, word), terms[0].type))
    return raised


@RULES.on("llvm.fptrunc.round")
def round_to_nearest_and_step(inst: Instruction, context: Rewriter) -> Value | None:
    """The result is the nearest float, or its neighbour on the other side of the operand."""
    (x, mode), element = inst.operands, inst.type.element
    if not x.type.count or not {element, x.type.element} <= set(_USUAL):
        return None
    assert isinstance(mode, Symbol)
    direction = mode.text.strip('!"').removeprefix("round.")
    nearest = build.cast("fptrunc", x, element)
    if direction == "tonearest":
        return nearest

    def size_of(bits: Value) -> Value:
        return build.absolute(build.cast("fpext", build.bitcast(bits, inst.type), x.type.element))

    bits, size = build.as_integers(nearest), build.absolute(x)
    is_short, is_over = (build.compare(each, size_of(bits), size) for each in ("olt", "ogt"))
    if direction == "tonearestaway":
        is_tie = build.compare("oeq", size - size_of(bits), size_of(bits + 1) - size)
        return build.bitcast(build.select(is_short & is_tie, bits + 1, bits), inst.type)
    result = build.select(is_over, bits - 1, bits)
    if direction != "towardzero":
        outward = build.compare("sge" if direction == "upward" else "slt", bits, 0)
        result = build.select(outward, build.select(is_short, bits + 1, bits), result)
    return build.bitcast(result, inst.type)


@RULES.on("llvm.sincospi")
def reduce_by_quarter_turns(inst: Instruction, context: Rewriter) -> Value | None:
    """Few libraries have it. Taking whole quarter turns off its argument is exact."""
    (x,), element = inst.operands, inst.operands[0].type.element
    if not x.type.count or element not in _USUAL:
        return None
    wide = build.cast("fpext", x, f64)

    def constant(value: float) -> Number:
        return real(wide.type, value)

    def whole(value: Value) -> Value:
        return build.call("llvm.roundeven", wide.type, value)

    size = build.absolute(wide)
    half_turns = size - whole(size * constant(0.5)) * constant(2)
    quarters = whole(half_turns * constant(2))
    angle = (half_turns - quarters * constant(0.5)) * constant(math.pi)
    sin, cos = (build.call(name, wide.type, angle) for name in ("llvm.sin", "llvm.cos"))
    is_odd = build.compare("oeq", build.absolute(quarters), constant(1))
    is_opposite = build.compare("oeq", build.absolute(quarters), constant(2))
    # Adding zero makes a zero positive, as it must be before the sine takes the argument's sign.
    sine, cosine = (
        build.select(is_odd, turned * quarters, build.select(is_opposite, -own, own)) + constant(0)
        for own, turned in ((sin, cos), (cos, -sin))
    )
    sine = build.select(build.compare("slt", build.as_integers(wide), 0), -sine, sine)
    return build.aggregate_of(
        inst.type, (build.cast("fptrunc", y, element) for y in (sine, cosine))
    )
