"""What operations do, as far as moving, cutting and dropping them goes."""

from lanefit.ir import opcodes, portable
from lanefit.ir.constants import real
from lanefit.ir.types import Type, bfloat, f32, f64, half
from lanefit.ir.values import Instruction, Number, Value


def _intrinsics(names: str) -> frozenset[str]:
    return frozenset(f"llvm.{name}" for name in names.split())


# Functions that LLVM computes by calling the C library, a lane at a time.
LIBRARY_MATH = _intrinsics(
    "sin cos tan asin acos atan atan2 sinh cosh tanh pow powi exp exp2 exp10 log log2 log10"
    " ldexp frexp sincos sincospi modf"
) | {"frem"}
VECTOR_LIBRARY_MATH = _intrinsics("exp log sin cos pow tanh")
ROUNDINGS = _intrinsics("floor ceil trunc rint nearbyint round roundeven")
FLOAT_EXTREMES = _intrinsics("minnum maxnum minimum maximum minimumnum maximumnum")
INTEGER_EXTREMES = _intrinsics("smin smax umin umax")
SATURATING = _intrinsics("sadd.sat uadd.sat ssub.sat usub.sat")
OVERFLOWING = frozenset(
    f"llvm.{sign}{op}.with.overflow" for sign in "su" for op in ("add", "sub", "mul")
)
FIXED_POINT = frozenset(
    f"llvm.{sign}{op}.fix{sat}" for sign in "su" for op in ("mul", "div") for sat in ("", ".sat")
)
GENERIC_LANEWISE = (
    opcodes.BINARY
    | opcodes.UNARY
    | opcodes.COMPARES
    | opcodes.CASTS
    | {"select", "getelementptr"}
    | LIBRARY_MATH
    | ROUNDINGS
    | FLOAT_EXTREMES
    | INTEGER_EXTREMES
    | SATURATING
    | OVERFLOWING
    | FIXED_POINT
    | _intrinsics(
        "abs scmp ucmp bswap bitreverse ctpop ctlz cttz fshl fshr clmul sshl.sat ushl.sat"
        " fma fmuladd sqrt fabs copysign canonicalize arithmetic.fence is.fpclass fptrunc.round"
        " lround llround lrint llrint fptosi.sat fptoui.sat ptrmask ssa.copy"
        " expect expect.with.probability"
    )
)
_LANEWISE = GENERIC_LANEWISE | portable.LANEWISE
CONSTRAINED = "llvm.experimental.constrained."

# Each reduction, and the lane-wise operation that it repeats.
REDUCTIONS = {
    f"llvm.vector.reduce.{name}": op
    for name, op in {
        **{name: name for name in ("add", "mul", "and", "or", "xor", "fadd", "fmul")},
        **{name: f"llvm.{name}" for name in ("smin", "smax", "umin", "umax")},
        "fmin": "llvm.minnum",
        "fmax": "llvm.maxnum",
        "fminimum": "llvm.minimum",
        "fmaximum": "llvm.maximum",
    }.items()
}
IDEMPOTENT = INTEGER_EXTREMES | FLOAT_EXTREMES | {"and", "or"}
COMMUTATIVE = INTEGER_EXTREMES | {"add", "mul", "and", "or", "xor", "fadd", "fmul"}

MASKED_LOAD, MASKED_STORE = "llvm.masked.load", "llvm.masked.store"
GATHER, SCATTER = "llvm.masked.gather", "llvm.masked.scatter"
EXPAND_LOAD, COMPRESS_STORE = "llvm.masked.expandload", "llvm.masked.compressstore"
COMPRESS = "llvm.experimental.vector.compress"
# A read has its address first. A write has its value first, then its address.
READS = frozenset(
    {
        "load",
        MASKED_LOAD,
        GATHER,
        EXPAND_LOAD,
        portable.LOAD_IF,
        portable.PREFIX_LOAD,
        portable.LOAD_DEALT,
    }
)
WRITES = frozenset(
    {
        "store",
        MASKED_STORE,
        SCATTER,
        COMPRESS_STORE,
        portable.STORE_IF,
        portable.PREFIX_STORE,
        portable.STORE_DEALT,
    }
)

_PURE = (
    _LANEWISE
    | REDUCTIONS.keys()
    | {"extractelement", "insertelement", "shufflevector", "extractvalue", "insertvalue", COMPRESS}
)
_FIRST_SCALAR_OPERAND = {
    **dict.fromkeys(_intrinsics("abs ctlz cttz powi is.fpclass fptrunc.round"), 1),
    **dict.fromkeys(FIXED_POINT | {"llvm.expect.with.probability"}, 2),
}
_NOTES = _intrinsics("assume experimental.noalias.scope.decl donothing") | {"#dbg"}


def is_lanewise(inst: Instruction) -> bool:
    """Whether lane n of the result depends on lane n of the vector operands alone."""
    if inst.op == "bitcast":
        return inst.type.count == inst.operands[0].type.count
    return inst.op in _LANEWISE or inst.op.startswith(CONSTRAINED)


def stays_scalar(inst: Instruction, position: int) -> bool:
    """Whether an operand of a lane-wise intrinsic is one value for all lanes, even on vectors."""
    first_scalar = _FIRST_SCALAR_OPERAND.get(inst.op)
    return first_scalar is not None and position >= first_scalar


def is_pure(inst: Instruction) -> bool:
    """Whether the result depends on the operands alone, and nothing else happens but traps."""
    if inst.op in _PURE:
        return True
    # What is left are portable operations and the target intrinsics that rules select.
    if inst.template is not None or "." not in inst.op or inst.op.startswith(CONSTRAINED):
        return False
    accesses = inst.op not in (portable.SPLAT, portable.BUILD, portable.LOOKUP)
    return not (accesses and any(operand.type.is_pointer for operand in inst.operands))


def may_trap(inst: Instruction) -> bool:
    """Whether some operand values make a lane-wise operation trap or raise an exception."""
    return inst.op in opcodes.DIVISIONS or "div.fix" in inst.op or inst.op.startswith(CONSTRAINED)


def is_removable(inst: Instruction) -> bool:
    return is_pure(inst) or inst.op in READS or inst.op == "phi" or inst.private


def touches_memory(inst: Instruction) -> bool:
    """Whether it reads, writes, or may not return."""
    return not (is_pure(inst) or inst.op in _NOTES or inst.op in ("phi", "br", "switch", "alloca"))


def may_write(inst: Instruction) -> bool:
    return inst.op not in READS and touches_memory(inst)


def is_ordered(reduction: Instruction) -> bool:
    """Whether a reduction must take its lanes from first to last."""
    reassociates = "reassoc" in reduction.flags or "fast" in reduction.flags
    return REDUCTIONS[reduction.op] in ("fadd", "fmul") and not reassociates


def identity(op: str, type_: Type) -> Value:
    """The value that changes nothing under `op`, which must not be a float extreme."""
    sign = 1 << type_.bits - 1
    if op == "fadd":
        return Number(type_, sign)
    if op == "fmul":
        usual = type_.element in (half, bfloat, f32, f64)
        return real(type_, 1.0) if usual else Instruction("uitofp", type_, [_one(type_)])
    values = {"mul": 1, "and": -1, "llvm.umin": -1, "llvm.smin": sign - 1, "llvm.smax": sign}
    return Number(type_, values.get(op, 0))


def _one(type_: Type) -> Value:
    return Number(type_.with_bits(8), 1)
