"""The values of constants, and the places and contents of globals."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from lanefit.ir import types
from lanefit.ir.module import Module
from lanefit.ir.scanner import NAME
from lanefit.ir.types import Type
from lanefit.ir.values import Constant, Items, Number, Symbol, Value
from lanefit.reference.faults import Unsupported
from lanefit.reference.lanes import Datum, Lanes, all_poison, joined, splat, storage
from lanefit.reference.memory import FILLED, FIRST_GLOBAL, FIRST_LOCAL, Region, barely_aligned
from lanefit.reference.steps import State, Step, meaning
from lanefit.reference.transfer import is_aggregate, store
from lanefit.reference.vectors import arbitrary

_VARIABLE = rf"(@{NAME}) = ((?:[\w()]+ )*?)(global|constant|alias) (.*)"
_GAP = 1 << 16


@dataclass(frozen=True)
class Variable:
    type: Type
    pointer: Type
    align: int
    constant: bool
    public: bool
    initializer: Constant | None

    @property
    def is_blank(self) -> bool:
        if isinstance(self.initializer, Symbol):
            return self.initializer.text in ("zeroinitializer", "undef")
        return self.initializer == Number(self.type, 0)

    @property
    def is_input(self) -> bool:
        """Whether it is for other modules to set: it is only declared, or public and blank."""
        return not self.initializer or (self.is_blank and self.public and not self.constant)


@lru_cache(maxsize=64)
def _string(text: str) -> bytes:
    """The bytes of `c"..."`."""
    return re.sub(
        rb"\\(\\|..)",
        lambda escape: b"\\" if escape[1] == b"\\" else bytes([int(escape[1], 16)]),
        text[2:-1].encode(),
    )


class Constants:
    """A global gets its address when first named, and its contents anew in each memory."""

    def __init__(self, module: Module, state: State) -> None:
        self._module, self._state = module, state
        self._addresses: dict[str, int] = {}
        self._end = FIRST_GLOBAL
        self._variables: dict[str, Variable] = {}
        self._values: dict[Value, Any] = {}

    @cached_property
    def _lines(self) -> dict[str, re.Match[str]]:
        return {match[1]: match for match in self._module.lines(_VARIABLE)}

    def is_fixed(self, constant: Value) -> bool:
        """Whether the value names no global, so that evaluating it once is enough."""
        if isinstance(constant, Items):
            return all(map(self.is_fixed, constant.items))
        text = constant.text if isinstance(constant, Symbol) else ""
        return "@" not in text or text.startswith('c"')

    def value(self, constant: Value) -> Any:
        if constant in self._values:
            return self._values[constant]
        value = self._evaluate(constant)
        if self.is_fixed(constant):
            self._values[constant] = value
        return value

    def _evaluate(self, constant: Value) -> Datum | str:
        type_ = constant.type
        if isinstance(constant, Number):
            return splat(type_, constant.value)
        if isinstance(constant, Items):
            if not type_.count:
                return tuple(map(self.value, constant.items))
            numbers = [item.value for item in constant.items if isinstance(item, Number)]
            if len(numbers) == type_.count:
                return Lanes(type_, np.array(numbers, storage(type_.bits)))
            return joined(type_, list(map(self.value, constant.items)))
        assert isinstance(constant, Symbol)
        text = constant.text
        if type_ is types.metadata:
            return text
        if text in ("poison", "undef", "null", "zeroinitializer"):
            return self._uniform(type_, text)
        if text.startswith(("@", "dso_local_equivalent", "no_cfi")):
            return self._global(type_, text[text.index("@") :])
        return self._expression(type_, text)

    def _uniform(self, type_: Type, text: str) -> Datum:
        if is_aggregate(type_):
            if isinstance(type_, types.ArrayType):
                return (self._uniform(type_.item, text),) * type_.length
            return tuple(self._uniform(each, text) for each in type_.members())
        if text == "undef" and self._state.concrete:
            return arbitrary(type_)
        return all_poison(type_) if text in ("poison", "undef") else splat(type_, 0)

    def _expression(self, type_: Type, text: str) -> Datum:
        if text.startswith('c"'):
            return tuple(splat(types.i8, code) for code in _string(text))
        head = re.match(r"(\w+)((?: [a-z]+)*)(?: inrange\(.*?\))? \(", text)
        if not head or head[1] in ("shufflevector", "splat", "ptrauth"):
            raise Unsupported("inline assembly" if text.startswith("asm") else f"{text[:40]}")
        scanner = self._module.scanner(text[head.end() :])
        step = Step(self._state, head[1], type_, frozenset(head[2].split()))
        if step.op == "getelementptr":
            step.subject = scanner.type()
            scanner.expect(", ")
        operands = [self.value(scanner.typed_constant())]
        while scanner.accept(", "):
            operands.append(self.value(scanner.typed_constant()))
        result: Datum = meaning(step.op)(step, *operands)
        return result

    def variable(self, name: str) -> Variable:
        if name not in self._variables:
            _, words, kind, rest = self._lines[name].groups()
            scanner = self._module.scanner(rest)
            type_, declared = scanner.type(), re.search("external |extern_weak", words)
            initializer = scanner.constant(type_) if not declared and scanner.accept(" ") else None
            space = re.search(r"addrspace\((\d+)\)", words)
            align = re.search(r", align (\d+)", rest[scanner.at :])
            self._variables[name] = Variable(
                type_,
                types.pointer(int(space[1]) if space else 0),
                int(align[1]) if align else self._state.layout.alignment(type_),
                kind == "constant",
                not re.search("internal|private", words),
                initializer,
            )
        return self._variables[name]

    def _address(self, name: str, size: int = 0, align: int = 16) -> int:
        if name not in self._addresses:
            address = barely_aligned(self._end + _GAP, align)
            if address + size > FIRST_LOCAL:
                raise Unsupported(f"a global as large as {name}")
            self._addresses[name], self._end = address, address + size
        return self._addresses[name]

    def function_at(self, address: int) -> str | None:
        return next((name for name, each in self._addresses.items() if each == address), None)

    def _global(self, type_: Type, name: str) -> Datum:
        if name not in self._lines:  # a function
            return splat(type_, self._address(name))
        if self._lines[name][3] == "alias":
            scanner = self._module.scanner(self._lines[name][4])
            scanner.type()
            scanner.expect(", ")
            aliasee = scanner.typed_constant() if scanner.at_type() else scanner.constant(type_)
            pointer: Datum = self.value(aliasee)
            return pointer
        memory = self._state.memory
        if name not in memory.globals:
            self._create(name, self.variable(name))
        return splat(type_, memory.globals[name].address)

    def _create(self, name: str, variable: Variable) -> None:
        memory, size = self._state.memory, self._state.layout.size(variable.type)
        address = self._address(name, size, variable.align)
        region = memory.globals[name] = memory.insert(
            Region(name, address, address, address + size)
        )
        region.reach(address, address + size)
        if variable.is_input and memory.set_global:
            memory.set_global(region)
        elif variable.initializer is None:
            raise Unsupported(f"{name}, which the module does not define")
        else:
            if not variable.is_blank:
                mattered = memory.addresses_matter
                store(self._state, address, *self._contents(variable.initializer))
                memory.addresses_matter = mattered
            region.initial[:], region.use[:] = region.data, FILLED
        region.constant = variable.constant

    def _contents(self, initializer: Constant) -> tuple[Type, Datum]:
        """A table of plain numbers is stored in one step, as a vector."""
        if isinstance(initializer, Symbol) and initializer.text.startswith('c"'):
            codes = np.frombuffer(_string(initializer.text), np.uint8).astype(np.uint64)
            string = Lanes(types.vector(len(codes), types.i8), codes)
            return string.type, string
        value, type_ = self.value(initializer), initializer.type
        item = type_.item if isinstance(type_, types.ArrayType) and value else types.void
        if item.count or not item.bits or self._state.layout.size(item) * 8 != item.bits:
            return type_, value
        table = types.vector(len(value), item)
        return table, joined(table, value)
