"""A volatile access to an unfit vector has no form in SPIR-V but one for each piece."""

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.ir.values import Instruction
from lanefit.passes.fit.exact import access_each_piece
from lanefit.passes.fit.fitter import Fitter, Handlers, Result

HANDLERS = Handlers()


def as_plain(inst: Instruction) -> Instruction | None:
    """A detached copy of a volatile access that is not volatile; None for any other."""
    words = inst.template[0].split() if inst.op.startswith("ordered.") and inst.template else []
    if words[1:2] != ["volatile"]:
        return None
    plain = inst.remade(inst.type, inst.operands)
    plain.op = words[0]
    return plain


def make_volatile(access: Instruction) -> Instruction:
    type_, pointer = accessed_value(access).type, pointer_of(access).type
    head = [f"load volatile {type_}, {pointer} "]
    if access.op == "store":
        head = [f"store volatile {type_} ", f", {pointer} "]
    access.op, access.template = f"ordered.{access.op}", [*head, f", align {access.align}"]
    return access


@HANDLERS.on("ordered.load", "ordered.store")
def access_each_piece_once(inst: Instruction, fitter: Fitter) -> Result | None:
    plain, start = as_plain(inst), len(fitter.block.instructions)
    result = plain and access_each_piece(plain, fitter)
    for piece in fitter.block.instructions[start:]:
        if plain and piece.op == plain.op:
            make_volatile(piece)
    return result
