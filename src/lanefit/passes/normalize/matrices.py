"""Matrix intrinsics as shuffles and lane-wise arithmetic. Matrices are column-major."""

from functools import reduce

from lanefit.ir import build
from lanefit.ir.constants import number
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.types import vector, void
from lanefit.ir.values import Instruction, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()


def _dimensions(operands: list[Value]) -> list[int]:
    return [number(operand) or 0 for operand in operands]


@RULES.on("llvm.matrix.transpose")
def transpose(inst: Instruction, context: Rewriter) -> Value:
    rows, columns = _dimensions(inst.operands[1:])
    mask = (column * rows + row for row in range(rows) for column in range(columns))
    return build.shuffle(inst.operands[0], mask)


@RULES.on("llvm.matrix.multiply")
def multiply(inst: Instruction, context: Rewriter) -> Value:
    """Each result column is the sum of the left columns, each scaled by a lane on the right."""
    left, right = inst.operands[:2]
    rows, inner, columns = _dimensions(inst.operands[2:])
    is_float = inst.type.is_float

    def add_term(total: Value | None, term: tuple[Value, Value]) -> Value:
        type_ = term[0].type
        if total and is_float and not {"contract", "fast"}.isdisjoint(inst.flags):
            return Instruction("llvm.fmuladd", type_, [*term, total], flags=inst.flags)
        product = Instruction("fmul" if is_float else "mul", type_, term, flags=inst.flags)
        if total is None:
            return product
        return Instruction("fadd" if is_float else "add", type_, [total, product], flags=inst.flags)

    def column(index: int) -> Value:
        terms = [
            (
                build.subvector(left, k * rows, rows),
                build.splat(build.extract(right, index * inner + k), rows),
            )
            for k in range(inner)
        ]
        return reduce(add_term, terms[1:], add_term(None, terms[0]))

    return build.concat(*map(column, range(columns)))


@RULES.on("llvm.matrix.column.major.load", "llvm.matrix.column.major.store")
def access_columns(inst: Instruction, context: Rewriter) -> Value:
    *stored, pointer, stride, volatile, _, _ = inst.operands
    rows, columns = _dimensions(inst.operands[-2:])
    layout, element = context.data_layout, (stored or [inst])[0].type.element
    stride = build.resize(stride, layout.index_type(pointer.type).bits)
    accesses = []
    for index in range(columns):
        address = build.offset(pointer, stride * index, element)
        known = index * (number(stride) or 1) * layout.size(element)
        align = alignment_at(inst.align or layout.alignment(element), known)
        if stored:
            access = build.store(build.subvector(stored[0], index * rows, rows), address, align)
        else:
            access = build.load(vector(rows, element), address, align)
        accesses.append(_made_volatile(access) if number(volatile) else access)
    return context.emit_all(accesses) if inst.type is void else build.concat(*accesses)


def _made_volatile(access: Instruction) -> Instruction:
    type_, pointer = (
        (access.operands[0] if access.type is void else access).type,
        access.operands[-1],
    )
    head = [f"store volatile {type_} ", ""] if access.type is void else [f"load volatile {type_}"]
    access.template = [*head[:-1], f"{head[-1]}, {pointer.type} ", f", align {access.align}"]
    access.op = f"ordered.{access.op}"
    return access
