"""The types that each operation takes and gives."""

from lanefit.ir.values import Instruction


def type_fault(inst: Instruction) -> str:
    """What is wrong with an instruction's types; nothing if they are right."""
    if inst.op == "phi" and any(each.type is not inst.type for each in inst.operands):
        return "has operands of another type"
    return ""
