"""A shader has no pointer casts: an access names a member of a variable, and has its type.

Each address is traced back to its variable, as a sum of bytes, and the access is made again there.
"""

from __future__ import annotations

from functools import partial

from lanefit.analysis.memory import pointer_of
from lanefit.errors import LanefitError
from lanefit.ir import build
from lanefit.ir.build import resize
from lanefit.ir.constants import number
from lanefit.ir.function import Function
from lanefit.ir.types import (
    array,
    i8,
    i32,
)
from lanefit.ir.values import Instruction, Items, Number, Value
from lanefit.passes.expand.arithmetic import COMPOSITES
from lanefit.passes.normalize import algebra
from lanefit.passes.select import scalarizing
from lanefit.rules.rewriter import Rewriter
from lanefit.targets.spirv import volatile
from lanefit.targets.spirv.places import Paths, Place, Terms
from lanefit.targets.spirv.pointers import Variables, count_pointer_phis
from lanefit.targets.spirv.recasting import Recaster
from lanefit.targets.target import Target

_RULES = (
    algebra.RULES + scalarizing.RULES.only(["extractelement"]) + COMPOSITES.only(["extractvalue"])
)
_BLOCK_MOVES = ("llvm.memcpy", "llvm.memmove", "llvm.memset")
_LONGEST_MOVE = 4096  # bytes
_ATOMIC = ("ordered.load", "ordered.store", "atomicrmw", "cmpxchg")


class _Chains(Rewriter):
    def __init__(self, function: Function, target: Target, variables: Variables) -> None:
        super().__init__(function, target, _RULES)
        self._variables, self._paths = variables, Paths(self)
        self._recaster = Recaster(self, self._paths)

    def visit(self, inst: Instruction) -> None:
        inst.operands = [each.resolved() for each in inst.operands]
        access = volatile.as_plain(inst) or inst
        if inst.block and access.op in ("load", "store") and self._is_traced(pointer_of(access)):
            self.replace(inst, self._follow(access))
        elif inst.op in _BLOCK_MOVES and (words := self._moved_words(inst)):
            self.replace(inst, self._follow(build.store(words, inst.operands[0], 1)))
        elif inst.op in _ATOMIC and inst.block and (readdressed := self._readdressed(inst)):
            self.replace(inst, readdressed)
        else:
            super().visit(inst)

    def _is_traced(self, pointer: Value) -> bool:
        return bool(self._variables.behind(pointer))

    def _follow(self, access: Instruction) -> Value:
        return self.emit(self._through(access, pointer_of(access), (), 0))

    def _moved_words(self, call: Instruction) -> Value | None:
        """What a short memcpy, memmove or memset of constants stores."""
        destination, source, length, is_volatile = call.operands
        size = number(length) or 0
        if not (0 < size <= _LONGEST_MOVE and self._is_traced(destination)) or number(is_volatile):
            return None
        words = array(size, i8) if size % 4 else array(size // 4, i32)
        if isinstance(source, Number):
            return Items(words, [Number(words.item, source.value * 0x01010101)] * words.length)
        if source.type.is_pointer and self._is_traced(source):
            return self._follow(build.load(words, source, 1))
        return None

    def _readdressed(self, atomic: Instruction) -> Value | None:
        """An atomic access cannot be cut, so only a member of its own type will do."""
        position = int(atomic.op == "ordered.store")
        type_ = atomic.type if atomic.op == "ordered.load" else atomic.operands[1 - position].type
        pointer = atomic.operands[position]
        base, terms, offset = self._traced(pointer, (), 0)
        if not (declared := self._variables.declared_type(base)):
            return None

        def access(found: Place) -> Value:
            if found.type is not type_ or found.terms or found.offset:
                raise LanefitError(
                    f"in @{self.function.name}, a shader cannot reach an atomic {type_}"
                    f" at this place in {declared}"
                )
            copy = atomic.clone()
            copy.operands[position] = found.address()
            return self.emit(copy)

        drift = self._variables.drift(pointer)
        place = Place(base, declared, (), declared, terms, offset, drift)
        return self._paths.in_any_member(place, type_, access, is_exact=True)

    def _traced(self, pointer: Value, terms: Terms, offset: int) -> tuple[Value, Terms, int]:
        base, steps = self._variables.unwound(pointer)
        for index, scale in steps:
            if isinstance(index, Number):
                offset += index.signed * scale
            elif scale:
                terms += ((self.emit(resize(index, 32, signed=True)), scale),)
        return base, terms, offset

    def _through(self, inst: Instruction, pointer: Value, terms: Terms, offset: int) -> Value:
        """The access, at a distance from a pointer. A choice of pointers becomes a branch."""
        drift = None if terms or offset else self._variables.drift(pointer)
        base, terms, offset = self._traced(pointer, terms, offset)
        if declared := self._variables.declared_type(base):
            place = Place(base, declared, (), declared, terms, offset, drift)
            return self._recaster.access(inst, self._paths.aligned(place, inst.align))
        condition, *arms = base.operands
        taken, otherwise = (partial(self._through, inst, arm, terms, offset) for arm in arms)
        return self.branch(condition, taken, otherwise)


def follow_declared_types(function: Function, target: Target) -> None:
    variables = Variables(function.module, target)
    count_pointer_phis(function, variables)
    _Chains(function, target, variables).run()
