"""Fits an operation whose lanes are independent by repeating it on each piece."""

from collections.abc import Sequence

from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.types import StructType, Type, struct
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.fit.fitter import LANEWISE, Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted
from lanefit.passes.layout.layout import Group, Layout, piece_type, scalars

HANDLERS = Handlers()


def _result_type(whole: Type, group: Group) -> Type:
    if isinstance(whole, StructType):
        return struct(*(piece_type(member.element, group) for member in whole.fields))
    return piece_type(whole.element, group)


def on_pieces(inst: Instruction, fitter: Fitter, layout: Layout) -> list[Value]:
    columns: list[Sequence[Value]] = [
        fitter.take(each, layout) if each.type.count else [each] * len(layout.groups)
        for each in inst.operands
    ]
    return [
        fitter.emit(inst.remade(_result_type(inst.type, group), operands))
        for group, *operands in zip(layout.groups, *columns, strict=True)
    ]


def _is_scalar_work(inst: Instruction, fitter: Fitter) -> bool:
    """What the target would do a lane at a time anyway must not be done for padding too."""
    # LLVM 22's expansions of these fail on some vectors.
    is_carryless = inst.op == "llvm.clmul" and inst.type.bits in (8, 64)
    is_generic_frexp = inst.op == "llvm.frexp" and not fitter.target.family
    is_strict_power = inst.op in (f"{traits.CONSTRAINED}ldexp", f"{traits.CONSTRAINED}powi")
    if is_carryless or is_generic_frexp or is_strict_power or "div.fix" in inst.op:
        return True
    return (inst.op in traits.LIBRARY_MATH or inst.op in opcodes.DIVISIONS) and fitter.lacks(inst)


def _may_trap_on_padding(inst: Instruction) -> bool:
    divisor = inst.operands[-1]
    is_safe = isinstance(divisor, Number) and divisor.signed not in (0, -1)
    return traits.may_trap(inst) and not (inst.op in opcodes.DIVISIONS and is_safe)


@HANDLERS.on("freeze")
def freeze(inst: Instruction, fitter: Fitter) -> Result | None:
    """Two copies of one lane could freeze to different values, so only the first counts."""
    if not inst.type.count:
        return None
    layout = fitter.layouts.of(inst)
    return Fitted(inst.type, layout.once, on_pieces(inst, fitter, layout))


@HANDLERS.on(LANEWISE)
def piece_by_piece(inst: Instruction, fitter: Fitter) -> Result | None:
    is_struct = isinstance(inst.type, StructType)
    if not (inst.type.count or (is_struct and inst.operands[0].type.count)):
        return None
    layout = fitter.layouts.of(inst)
    if layout.bits and _is_scalar_work(inst, fitter):
        layout = scalars(inst.operands[0].type.count)
    pieces = on_pieces(inst, fitter, layout.filled if _may_trap_on_padding(inst) else layout)
    if not is_struct:
        return Fitted(inst.type, layout, pieces)
    return [
        Fitted(member, layout, [fitter.emit(build.extract_value(piece, n)) for piece in pieces])
        for n, member in enumerate(inst.type.members())
    ]


@HANDLERS.on("extractvalue")
def member(inst: Instruction, fitter: Fitter) -> Result | None:
    members = fitter.members.get(inst.operands[0])
    return members[inst.indices[0]] if members else None


@HANDLERS.on(portable.LOOKUP)
def lookup(inst: Instruction, fitter: Fitter) -> Result:
    """Each piece of indices reads the whole table, which is in full registers."""
    indices, table = inst.operands
    layout, lanes = fitter.layouts.of(inst), fitter.policy.lanes_per_piece(table.type.bits)
    count = table.type.count
    # A short table repeats, which serves instructions that look up within blocks.
    groups = [tuple(n % count for n in range(s, s + lanes)) for s in range(0, count, lanes)]
    registers = fitter.take(table, Layout(tuple(groups), table.type.bits))
    pieces = [
        Instruction(inst.op, each.type.of(table.type.element), [each, *registers], indices=(count,))
        for each in fitter.take(indices, layout)
    ]
    return Fitted(inst.type, layout, list(map(fitter.emit, pieces)))
