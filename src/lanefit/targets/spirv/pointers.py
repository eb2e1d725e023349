"""A shader cannot pass, keep or carry a pointer: each must lead back to a variable."""

from __future__ import annotations

import re
from math import gcd

from lanefit.ir import build, edit
from lanefit.ir.constants import number
from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.ir.types import StructType, Type, array, i8, i32, member
from lanefit.ir.values import Instruction, Number, Symbol, Value
from lanefit.llvm import client
from lanefit.targets.spirv.storage import Storage, as_instruction, byte_steps, global_types
from lanefit.targets.target import Target

_BUFFER = re.compile(r'target\("spirv\.VulkanBuffer", ')


def inline_pointer_users(module: Module) -> Module:
    """Only a whole variable can be passed by pointer, and its type would be lost on the way."""
    marked = False
    for definition in module.definitions():
        header = definition.header
        function = module.parse_function(header)
        types = [function.result, *(argument.type for argument in function.arguments)]
        if function.prefix.split()[1:2] in (["internal"], ["private"]) and any(
            each.is_pointer for each in types
        ):
            kept = re.sub(r"\b(noinline|optnone)\b", "", module.attribute_text(function.suffix))
            suffix = module.with_attribute_text(function.suffix, f"alwaysinline {kept}")
            start = len(header) - len(f"{function.suffix} {{")
            definition.text = f"{header[:start]}{suffix} {{{definition.text[len(header) :]}"
            marked = True
    return Module(client.inline_marked(str(module))) if marked else module


class Variables:
    """Globals, stack slots and the items of buffers."""

    def __init__(self, module: Module, target: Target) -> None:
        self._module = module
        self._globals = global_types(module, Storage(target, module.data_layout))

    def declared_type(self, pointer: Value) -> Type | None:
        if isinstance(pointer, Symbol):
            return self._globals.get(pointer.text)
        if isinstance(pointer, Instruction) and pointer.op == "alloca":
            return pointer.subject
        if pointer.op.startswith("llvm.spv.resource.getpointer"):
            handle, index = pointer.operands[:2]
            if head := _BUFFER.match(handle.type.text):
                content = self._module.scanner(handle.type.text[head.end() :]).type()
                return member(content, number(index) or 0) if content.members() else None
        return None

    def unwound(self, pointer: Value) -> tuple[Value, list[tuple[Value, int]]]:
        """Where a chain of getelementptrs starts, and its indices with their steps in bytes."""
        steps: list[tuple[Value, int]] = []
        while True:
            pointer = as_instruction(pointer.resolved(), self._module)
            if (more := byte_steps(pointer, self._module.data_layout)) is None:
                return pointer, steps
            steps += ((index.resolved(), scale) for index, scale in more)
            pointer = pointer.operands[0]

    def drift(self, pointer: Value) -> int | None:
        """The bytes that constant steps add to an address whose run-time indices all come with
        the structs that they are in. None for any other address.
        """
        total = 0
        while True:
            pointer = as_instruction(pointer.resolved(), self._module)
            if (steps := byte_steps(pointer, self._module.data_layout)) is None:
                return total
            assert isinstance(pointer, Instruction)
            if not (pointer.subject and holds_struct(pointer.subject)):
                for index, scale in steps:
                    if not isinstance(index, Number):
                        return None
                    total += index.signed * scale
            pointer = pointer.operands[0]

    def behind(self, pointer: Value, *, through: tuple[str, ...] = ("select",)) -> dict[Value, int]:
        """The variables and choices that a pointer comes from; nothing if anything else is there.

        With each is a number of bytes that divides every step from it.
        """
        found: dict[Value, int] = {}
        work = [pointer]
        while work:
            base, steps = self.unwound(work.pop())
            if base not in found and base.op in through:
                work += base.operands[1:] if base.op == "select" else base.operands
            elif base not in found and not self.declared_type(base):
                return {}
            moves = (scale * (x.signed if isinstance(x, Number) else 1) for x, scale in steps)
            found[base] = gcd(found.get(base, 0), *moves)
        return found


def holds_struct(type_: Type) -> bool:
    return isinstance(type_, StructType) or any(map(holds_struct, type_.members()))


def count_pointer_phis(function: Function, variables: Variables) -> None:
    """A phi of pointers into variables becomes two of integers: which variable, and how far in."""
    for phi in [phi for block in function.blocks for phi in block.phis() if phi.type.is_pointer]:
        web = {} if phi.replacement else variables.behind(phi, through=("select", "phi"))
        roots = [each for each in web if variables.declared_type(each)]
        if roots and all(root.op in ("", "alloca") for root in roots):
            _count(web, roots, variables)


def _count(web: dict[Value, int], roots: list[Value], variables: Variables) -> None:
    unit = gcd(*web.values()) or 1
    phis = [each for each in web if isinstance(each, Instruction) and each.op == "phi"]
    counters: dict[Value, list[Instruction]] = {
        phi: [build.phi(i32), build.phi(i32)] for phi in phis
    }

    def position(pointer: Value) -> tuple[Value, Value]:
        base, steps = variables.unwound(pointer)
        which: Value
        distance: Value
        if base in counters:
            which, distance = counters[base]
        elif base.op == "select":
            condition, *arms = base.operands
            pairs = zip(*map(position, arms), strict=True)
            which, distance = (build.select(condition, x, y) for x, y in pairs)
        else:
            which, distance = build.word(roots.index(base)), build.word(0)
        for index, scale in steps:
            if isinstance(index, Number):
                distance += index.signed * scale // unit
            else:
                distance += build.resize(index, 32, signed=True) * (scale // unit)
        return which, distance

    for phi in phis:
        assert phi.block
        for counter in counters[phi]:
            counter.block, counter.incoming = phi.block, phi.incoming
            phi.block.instructions.insert(0, counter)
    for phi in phis:
        arriving = {
            source: [edit.place_at(each, source, -1) for each in position(value)]
            for value, source in zip(phi.operands, phi.incoming, strict=True)
        }
        for n, counter in enumerate(counters[phi]):
            counter.operands = [arriving[source][n] for source in phi.incoming]
    for phi in phis:
        assert phi.block
        (which, distance), chosen = counters[phi], roots[0]
        for n, root in enumerate(roots[1:], 1):
            chosen = build.select(build.compare("eq", which, n), root, chosen)
        pointer = build.offset(chosen, distance, array(unit, i8)) if any(web.values()) else chosen
        phi.replacement = edit.place_at(pointer, phi.block, edit.first_free_position(phi.block))
