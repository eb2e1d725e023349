"""What operations do, as far as moving, cutting and dropping them goes."""

from lanefit.ir import opcodes, operations, portable
from lanefit.ir.constants import real
from lanefit.ir.definitions import OPERATIONS, Trait
from lanefit.ir.types import Type, bfloat, f32, f64, half
from lanefit.ir.values import Instruction, Number, Value


def _intrinsics(names: str) -> frozenset[str]:
    return frozenset(f"llvm.{name}" for name in names.split())


def having(trait: Trait) -> frozenset[str]:
    return frozenset(name for name, op in OPERATIONS.items() if trait in op.traits)


LIBRARY_MATH, ROUNDINGS = operations.LIBRARY_MATH, operations.ROUNDINGS
OVERFLOWING, FIXED_POINT = operations.OVERFLOWING, operations.FIXED_POINT
FLOAT_EXTREMES, REDUCTIONS = operations.FLOAT_EXTREMES, operations.REDUCTIONS
VECTOR_LIBRARY_MATH = _intrinsics("exp log sin cos pow tanh")
INTEGER_EXTREMES = _intrinsics("smin smax umin umax")
SATURATING = _intrinsics("sadd.sat uadd.sat ssub.sat usub.sat")
CONSTRAINED = "llvm.experimental.constrained."

MASKED_LOAD, MASKED_STORE = operations.MASKED_LOAD, operations.MASKED_STORE
GATHER, SCATTER = operations.GATHER, operations.SCATTER
EXPAND_LOAD, COMPRESS_STORE = operations.EXPAND_LOAD, operations.COMPRESS_STORE
COMPRESS, ROOMY = operations.COMPRESS, operations.ROOMY

_LANEWISE = having(Trait.LANEWISE)
_PURE = _LANEWISE | having(Trait.PURE)
GENERIC_LANEWISE = _LANEWISE - portable.LANEWISE
IDEMPOTENT, MODULAR = having(Trait.IDEMPOTENT), having(Trait.MODULAR)
READS, WRITES, RESIZING = having(Trait.READS), having(Trait.WRITES), having(Trait.RESIZES)
SWAPPABLE = having(Trait.COMMUTATIVE)
COMMUTATIVE = SWAPPABLE.intersection(REDUCTIONS.values())  # these are also associative
# The operations whose result's lanes are copies of lanes of their operands.
MOVING = frozenset(
    name for name, op in OPERATIONS.items() if any(role.is_moved for role in op.operands.values())
)
# No code generator makes a shuffle of these, as it may of a shift, a mask or a change of width.
NEVER_A_SHUFFLE = WRITES | frozenset("add sub icmp fadd fsub fmul fdiv fcmp ret".split())
_REMOVABLE = _PURE | READS | {"phi"}
_NOTES = _intrinsics("assume experimental.noalias.scope.decl donothing") | {"#dbg"}


def is_lanewise(inst: Instruction) -> bool:
    """Whether lane n of the result depends on lane n of the vector operands alone."""
    if inst.op == "bitcast":
        return inst.type.count == inst.operands[0].type.count
    return inst.op in _LANEWISE or inst.op.startswith(CONSTRAINED)


def stays_scalar(inst: Instruction, position: int) -> bool:
    """Whether an operand of a lane-wise intrinsic is one value for all lanes, even on vectors."""
    op = OPERATIONS.get(inst.op)
    return op is not None and op.roles(position + 1)[position].stays_scalar


def moved_positions(inst: Value) -> list[int]:
    """Which operands of one of `MOVING` hold the lanes that it moves."""
    roles = OPERATIONS[inst.op].roles(len(inst.operands))
    return [position for position, role in enumerate(roles) if role.is_moved]


def is_pure(inst: Instruction) -> bool:
    """Whether the result depends on the operands alone, and nothing else happens but traps."""
    if inst.op in _PURE:
        return True
    # What is left are portable operations and the target intrinsics that rules select.
    if inst.template is not None or "." not in inst.op or inst.op.startswith(CONSTRAINED):
        return False
    return not any(operand.type.is_pointer for operand in inst.operands)


def may_trap(inst: Instruction) -> bool:
    """Whether some operand values make a lane-wise operation trap or raise an exception."""
    return inst.op in opcodes.DIVISIONS or "div.fix" in inst.op or inst.op.startswith(CONSTRAINED)


def is_removable(inst: Instruction) -> bool:
    return inst.op in _REMOVABLE or inst.private or is_pure(inst)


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
