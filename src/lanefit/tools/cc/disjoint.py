"""LLVM writes `2 * i + 1` as an `or`. Before version 18 it had no flag to say that this adds."""

from lanefit.ir.module import Module
from lanefit.ir.values import Number, Value

_DEEPEST = 6  # as in LLVM's own analysis, which made the `or`


def mark_disjoint_ors(text: str) -> str:
    module = Module(text)
    for definition in module.definitions():
        if " = phi " in definition.text and " = or " in definition.text:
            for inst in definition.open().instructions():
                if inst.op == "or" and not inst.type.count:
                    first, second = (_possible_ones(each, _DEEPEST) for each in inst.operands)
                    inst.flags = inst.flags if first & second else ("disjoint",)
            definition.close()
    return str(module)


def _possible_ones(value: Value, depth: int) -> int:
    everything = (1 << value.type.bits) - 1
    if isinstance(value, Number):
        return value.value & everything
    if not depth:
        return everything

    def of(operand: Value) -> int:
        return _possible_ones(operand, depth - 1)

    match value.op, value.operands:
        case "zext" | "trunc", [x]:
            return of(x) & everything
        case "and", [x, y]:
            return of(x) & of(y)
        case ("or" | "xor", [x, y]) | ("select", [_, x, y]):
            return of(x) | of(y)
        case "shl", [x, Number(value=shift)] if shift < value.type.bits:
            return of(x) << shift & everything
        case "lshr", [x, Number(value=shift)]:
            return of(x) >> shift
        case "sext", [x]:
            return -_lowest(of(x)) & everything
        case "add" | "sub", [x, y]:
            return -_lowest(of(x) | of(y)) & everything
        case "mul", [x, y]:
            return -_lowest(of(x)) * _lowest(of(y)) & everything
        case "phi", operands:  # a counter keeps the low zeros that its start and its step share
            ones = 0
            for each in (each for each in operands if each.type.is_int):
                is_step = each.op == "add" and each.operands[0] is value
                ones |= of(each.operands[1] if is_step else each)
            return -_lowest(ones) & everything
    return everything


def _lowest(ones: int) -> int:
    return ones & -ones
