"""A gather from a small table is a lookup, if all of the table is known to be readable."""

import re

from lanefit.analysis.memory import address_of
from lanefit.analysis.ranges import signed_range
from lanefit.ir import build, portable, traits
from lanefit.ir.constants import is_undefined, number
from lanefit.ir.types import Type, vector
from lanefit.ir.values import Argument, Instruction, Symbol, Value
from lanefit.ir.variables import global_variable
from lanefit.passes.expand.lookups import is_done_in_registers, lookup
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_MOST_ENTRIES = 256


@RULES.on(traits.GATHER)
def gather_as_lookup(inst: Instruction, context: Rewriter) -> Value | None:
    addresses, mask, otherwise = inst.operands
    element = inst.type.element
    if inst.type.count < 4 or element.bits not in (8, 16, 32, 64):
        return None
    if not (indexing := _indexing(addresses, element, context)):
        return None
    base, indices = indexing
    readable, is_to_the_end = _readable_bytes(base, context)
    entries, (low, high) = 8 * readable // element.bits, signed_range(indices)
    # An enabled lane cannot index past the end of the object.
    if (low < 0 and not _starts_an_object(base)) or (high >= entries and not is_to_the_end):
        return None
    if not 1 < (entries := min(entries, high + 1)) <= _MOST_ENTRIES:
        return None
    narrow = indices.operands[0] if indices.op == "zext" else indices
    found = lookup(narrow, build.load(vector(entries, element), base, 1))
    if not is_done_in_registers(found, context):
        return None
    return (
        found if is_undefined(otherwise) and number(mask) else build.select(mask, found, otherwise)
    )


def _indexing(addresses: Value, element: Type, context: Rewriter) -> tuple[Value, Value] | None:
    """The one base of these addresses, and the index of each among the elements there."""
    if not isinstance(addresses, Instruction) or addresses.op != "getelementptr":
        return None
    (base, *leading, indices), step = addresses.operands, addresses.subject
    base = base.operands[0] if base.op == portable.SPLAT else base
    if base.type.count or not indices.type.count or any(number(each) != 0 for each in leading):
        return None
    for _ in leading:
        step = step and next(iter(step.members()), None)
    layout = context.data_layout
    if not step or layout.size(step) != element.bits // 8:
        return None
    # A step that may wrap could come back to the table from any index.
    cannot_wrap = "inbounds" in addresses.flags or max(map(abs, signed_range(indices))) < 1 << 24
    return (base, indices) if cannot_wrap else None


def _starts_an_object(pointer: Value) -> bool:
    return isinstance(pointer, Symbol) and pointer.text.startswith("@")


def _readable_bytes(pointer: Value, context: Rewriter) -> tuple[int, bool]:
    """How many bytes may be read from a pointer on, and whether its object ends there."""
    address = address_of(pointer, context.data_layout)
    base, size, is_whole = address.base, 0, False
    if isinstance(base, Symbol) and (found := global_variable(context.function.module, base.text)):
        size, is_whole = found.size, True
    elif isinstance(base, Argument):
        stated = re.search(r"dereferenceable\((\d+)\)", base.attributes)
        size = int(stated[1]) if stated else 0
    return (0 if address.terms or address.offset < 0 else size - address.offset), is_whole
