"""What a function does with a pointer that it is given, on any path."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from lanefit.analysis.memory import address_of
from lanefit.ir import traits
from lanefit.ir.constants import number
from lanefit.ir.function import Function
from lanefit.ir.types import Type
from lanefit.ir.values import Constant, Instruction, Value

# The definition that a call reaches, if the module has it.
Callees = Callable[[Instruction], Function | None]
Users = Mapping[Value, Sequence[Instruction]]
READS = traits.READS | {"ordered.load"}
WRITES = traits.WRITES | {"ordered.store"}
COPIES = ("llvm.memcpy", "llvm.memcpy.inline", "llvm.memmove", "llvm.memset", "llvm.memset.inline")
_DERIVING = ("getelementptr", "phi", "select", "freeze", "insertelement", "shufflevector")
_HARMLESS = ("icmp", "llvm.assume", "llvm.prefetch")
_DEEPEST_CALL = 16  # past which a pointer counts as lost


@dataclass
class Use:
    elements: set[Type] = field(default_factory=set)  # that the memory is computed with
    may_write: bool = False
    end: int | None = 0  # no access goes past this offset; None if that is not known

    def reach(self, end: int | None) -> None:
        self.end = None if end is None or self.end is None else max(end, self.end)


class Uses:
    def __init__(self, callees: Callees) -> None:
        self._callees = callees
        self._users: dict[Function, Users] = {}
        self._known: dict[tuple[Function, int], Use] = {}

    def of(self, function: Function, place: int, depth: int = 0) -> Use:
        if (function, place) not in self._known:
            self._known[function, place] = Use(may_write=True, end=None)  # for a recursive call
            self._known[function, place] = self._follow(function, place, depth)
        return self._known[function, place]

    def _follow(self, function: Function, place: int, depth: int) -> Use:
        if function not in self._users:
            self._users[function] = function.users()
        parameter, users, use = function.arguments[place], self._users[function], Use()
        layout = function.data_layout
        for pointer, inst in _final_users(parameter, users):
            address = address_of(pointer, layout)
            positions = [n for n, operand in enumerate(inst.operands) if operand is pointer]
            size: int | None = None
            if inst.op in READS | WRITES and positions == [inst.op in WRITES]:
                value = inst.operands[0] if inst.op in WRITES else inst
                use.elements.update(_elements_shown(inst, users))
                use.may_write |= inst.op in WRITES
                size = None if "vscale" in value.type.text else layout.store_size(value.type)
            elif inst.op in COPIES:
                use.may_write |= 0 in positions
                size = number(inst.operands[2])
            elif (callee := self._callees(inst)) and depth < _DEEPEST_CALL and len(positions) == 1:
                inner = self.of(callee, positions[0] - 1, depth + 1)
                use.elements |= inner.elements
                use.may_write |= inner.may_write
                size = inner.end
            else:
                use.may_write = True
            is_fixed = address.base is parameter and not address.terms
            use.reach(address.offset + size if is_fixed and size is not None else None)
        use.may_write &= not re.search(r"\bread(only|none)\b", parameter.attributes)
        return use


def _final_users(parameter: Value, users: Users) -> Iterator[tuple[Value, Instruction]]:
    """Each pointer that derives from the parameter, with each instruction that consumes it."""
    seen, work = {parameter}, [parameter]
    while work:
        pointer = work.pop()
        for inst in users.get(pointer, ()):
            if inst.op not in (*_DERIVING, *_HARMLESS):
                yield pointer, inst
            elif inst.op in _DERIVING and inst not in seen:
                seen.add(inst)
                work.append(inst)


def _elements_shown(access: Instruction, users: Users) -> Iterator[Type]:
    """The elements that an access says its memory holds.

    Compilers copy, clear and combine any memory as integers, and keep C's __m128i as two words.
    So integers count only if something is computed with them, and a bitcast shows both its types.
    """
    if access.op in WRITES:
        value = access.operands[0]
        if value.op == "bitcast":
            yield from (value.type.element, value.operands[0].type.element)
        elif value.type.is_float or not _only_moves_bits(value):
            yield value.type.element
        return
    for user in users.get(access, ()):
        if user.op == "bitcast":
            yield from (access.type.element, user.type.element)
        elif access.type.is_float or not _only_moves_bits(user):
            yield access.type.element


def _only_moves_bits(value: Value) -> bool:
    if isinstance(value, Constant):
        return not value.type.count or number(value) == 0
    if value.op in ("and", "or", "xor"):
        return not any(isinstance(each, Constant) for each in value.operands)
    return value.op in ("load", "store")
