"""The definitions of those of LLVM's operations that lanefit looks into."""

from lanefit.ir import opcodes
from lanefit.ir.definitions import (
    ADDRESS,
    ANY,
    CONDITION,
    ELEMENTS,
    INDEX,
    LANES,
    LIKE_FIRST,
    MASK,
    NARROWER,
    SAME,
    SCALAR,
    WIDER,
    Operation,
    Role,
    Trait,
    arithmetic,
    define,
    register,
)
from lanefit.ir.formulas import S, T, X, Y, maximum, minimum, saturate

_LANEWISE = Trait.LANEWISE
_COMMUTING = _LANEWISE | Trait.COMMUTATIVE


def _define_each(names: str, traits: Trait, /, **operands: Role) -> frozenset[str]:
    return frozenset(register(Operation(name, traits, operands)) for name in names.split())


def _intrinsics(names: str, traits: Trait = _LANEWISE, /, **operands: Role) -> frozenset[str]:
    return _define_each(" ".join(f"llvm.{name}" for name in names.split()), traits, **operands)


# Instructions.
_define_each("add mul xor", _COMMUTING | Trait.MODULAR, x=SAME, y=SAME)
_define_each("and or", _COMMUTING | Trait.MODULAR | Trait.IDEMPOTENT, x=SAME, y=SAME)
define("sub", _LANEWISE | Trait.MODULAR, x=SAME, y=SAME)
_define_each("shl lshr ashr", _LANEWISE, x=SAME, amount=SAME)
_define_each("udiv sdiv urem srem fdiv frem", _LANEWISE, dividend=SAME, divisor=SAME)
_define_each("fadd fmul", _COMMUTING, x=SAME, y=SAME)
define("fsub", _LANEWISE, x=SAME, y=SAME)
define("fneg", _LANEWISE, x=SAME)
define("icmp", _LANEWISE, kinds=opcodes.INTEGER_PREDICATES, x=LANES, y=LIKE_FIRST)
define("fcmp", _LANEWISE, kinds=opcodes.FLOAT_PREDICATES, x=LANES, y=LIKE_FIRST)
define("trunc", _LANEWISE | Trait.RESIZES, x=WIDER)
_define_each("zext sext", _LANEWISE | Trait.RESIZES, x=NARROWER)
_define_each("fptrunc fpext fptoui fptosi uitofp sitofp", _LANEWISE, x=LANES)
_define_each("ptrtoint ptrtoaddr inttoptr addrspacecast", _LANEWISE, x=LANES)
define("bitcast", _LANEWISE, x=ANY)  # lane-wise only where it keeps the number of lanes
define("getelementptr", _LANEWISE, repeats=True, base_and_indices=ANY)
define("freeze", _LANEWISE, x=SAME.moved)
define("select", _LANEWISE, condition=CONDITION, chosen=SAME.moved, otherwise=SAME.moved)
define("phi", repeats=True, incoming=SAME)
define("extractelement", Trait.PURE, vector=ELEMENTS.moved, index=INDEX)
define("insertelement", Trait.PURE, vector=SAME.moved, scalar=ELEMENTS.moved, index=INDEX)
define(
    "shufflevector",
    Trait.PURE,
    repeats=True,
    indices="for each lane, its place in the joined sources; -1 for poison",
    sources=ELEMENTS.moved,
)
define("extractvalue", Trait.PURE, indices="the member's path", aggregate=ANY)
define("insertvalue", Trait.PURE, indices="the member's path", aggregate=SAME, member=ANY)
define("load", Trait.READS, address=ADDRESS)
define("store", Trait.WRITES, value=ANY, address=ADDRESS)

# Intrinsics on integers.
UMIN = arithmetic("llvm.umin", minimum(X, Y), traits=Trait.IDEMPOTENT)
UMAX = arithmetic("llvm.umax", maximum(X, Y), traits=Trait.IDEMPOTENT)
SMIN = arithmetic("llvm.smin", minimum(S, T), traits=Trait.IDEMPOTENT)
SMAX = arithmetic("llvm.smax", maximum(S, T), traits=Trait.IDEMPOTENT)
UADD_SAT = arithmetic("llvm.uadd.sat", saturate(X + Y, signed=False))
USUB_SAT = arithmetic("llvm.usub.sat", saturate(X - Y, signed=False))
SADD_SAT = arithmetic("llvm.sadd.sat", saturate(S + T, signed=True))
SSUB_SAT = arithmetic("llvm.ssub.sat", saturate(S - T, signed=True))
_intrinsics("abs ctlz cttz", x=SAME, edge_is_poison=SCALAR)
_intrinsics("bswap bitreverse ctpop", x=SAME)
_intrinsics("fshl fshr", high=SAME, low=SAME, amount=SAME)
_intrinsics("sshl.sat ushl.sat", x=SAME, amount=SAME)
_intrinsics("clmul", x=SAME, y=SAME)
_intrinsics("scmp ucmp", x=LANES, y=LIKE_FIRST)
OVERFLOWING = _intrinsics(
    " ".join(f"{sign}{op}.with.overflow" for sign in "su" for op in ("add", "sub", "mul")),
    x=ANY,
    y=LIKE_FIRST,
)
FIXED_POINT = _intrinsics(
    " ".join(f"{op}.fix {op}.fix.sat" for op in ("smul", "umul", "sdiv", "udiv")),
    x=SAME,
    y=SAME,
    scale=SCALAR,
)

# Intrinsics on floats. LLVM computes the first group by calling the C library, a lane at a time.
LIBRARY_MATH = frozenset({"frem"}).union(
    _intrinsics("sin cos tan asin acos atan sinh cosh tanh exp exp2 exp10 log log2 log10", x=SAME),
    _intrinsics("atan2 pow", x=SAME, y=SAME),
    _intrinsics("powi", x=SAME, exponent=SCALAR),
    _intrinsics("ldexp", x=SAME, exponent=ANY),
    _intrinsics("frexp sincos sincospi modf", x=ANY),
)
ROUNDINGS = _intrinsics("floor ceil trunc rint nearbyint round roundeven", x=SAME)
FLOAT_EXTREMES = _intrinsics(
    "minnum maxnum minimum maximum minimumnum maximumnum",
    _LANEWISE | Trait.IDEMPOTENT,
    x=SAME,
    y=SAME,
)
_intrinsics("fma fmuladd", x=SAME, y=SAME, addend=SAME)
_intrinsics("sqrt fabs canonicalize arithmetic.fence", x=SAME)
_intrinsics("copysign", magnitude=SAME, sign=SAME)
_intrinsics("is.fpclass", x=LANES, classes=SCALAR)
_intrinsics("fptrunc.round", x=LANES, mode=SCALAR)
_intrinsics("lround llround lrint llrint fptosi.sat fptoui.sat", x=LANES)

# Other intrinsics.
_intrinsics("ptrmask", address=SAME, bits=LANES)
_intrinsics("ssa.copy", x=SAME)
_intrinsics("expect", x=SAME, expected=SAME)
_intrinsics("expect.with.probability", x=SAME, expected=SAME, probability=SCALAR)
COMPRESS = define(
    "llvm.experimental.vector.compress", Trait.PURE, x=SAME.moved, mask=MASK, rest=SAME.moved
)
MASKED_LOAD, GATHER, EXPAND_LOAD = (
    define(f"llvm.masked.{name}", Trait.READS, address=ADDRESS, mask=MASK, otherwise=SAME)
    for name in ("load", "gather", "expandload")
)
ROOMY = "roomy"  # of a compressing store: it may spoil a register's worth of memory past its end
MASKED_STORE, SCATTER, COMPRESS_STORE = (
    define(f"llvm.masked.{name}", Trait.WRITES, kinds=kinds, value=ANY, address=ADDRESS, mask=MASK)
    for name, kinds in (("store", ("",)), ("scatter", ("",)), ("compressstore", ("", ROOMY)))
)


def _reduction(name: str, **start: Role) -> str:
    operands = {**start, "lanes": ELEMENTS}
    return register(Operation(f"llvm.vector.reduce.{name}", Trait.PURE, operands))


# Each reduction, and the lane-wise operation that it repeats.
REDUCTIONS: dict[str, str] = {
    **{_reduction(name): name for name in ("add", "mul", "and", "or", "xor")},
    **{_reduction(name, start=SAME): name for name in ("fadd", "fmul")},
    **{_reduction(name): f"llvm.{name}" for name in ("smin", "smax", "umin", "umax")},
    _reduction("fmin"): "llvm.minnum",
    _reduction("fmax"): "llvm.maxnum",
    _reduction("fminimum"): "llvm.minimum",
    _reduction("fmaximum"): "llvm.maximum",
}
