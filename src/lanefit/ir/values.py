"""Values: constants, arguments, instructions and blocks.

Operators build *detached* instructions, which belong to no block until a rewriter places them.
A rule can therefore build freely and still decline without leaving anything behind.
"""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from lanefit.errors import BrokenIRError
from lanefit.ir.types import Type, bfloat, f32, f64, half, label

_PACKING: dict[Type, str] = {half: "<e", f32: "<f", f64: "<d"}


class Value:
    __slots__ = ("type",)
    type: Type

    # Blank on everything but instructions, so that patterns need no isinstance.
    op: str = ""
    operands: Sequence[Value] = ()
    flags: tuple[str, ...] = ()
    predicate: str = ""
    indices: tuple[int, ...] = ()
    block: Block | None = None
    replacement: Value | None = None

    def resolved(self) -> Value:
        """What stands for this value now, after all rewrites."""
        value = self
        while value.replacement is not None:
            value = value.replacement
        return value

    def matching(self, other: Value | float) -> Value:
        """`other` as a partner of this value. A number is splatted; a value must have its type."""
        if not isinstance(other, Value):
            return literal(self.type, other)
        if other.type is not self.type:
            raise BrokenIRError(f"operands must have one type, not {self.type} and {other.type}")
        return other

    def combine(self, op: str, other: Value | float) -> Instruction:
        """`self op other`, of this value's type."""
        return Instruction(op, self.type, [self, self.matching(other)])

    def __add__(self, other: Value | float) -> Value:
        return self.combine("fadd" if self.type.is_float else "add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self.combine("fsub" if self.type.is_float else "sub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self.combine("fmul" if self.type.is_float else "mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.combine("fdiv", other)

    def __and__(self, other: Value | int) -> Value:
        return self.combine("and", other)

    def __or__(self, other: Value | int) -> Value:
        return self.combine("or", other)

    def __xor__(self, other: Value | int) -> Value:
        return self.combine("xor", other)

    def __lshift__(self, other: Value | int) -> Value:
        return self.combine("shl", other)

    def __rshift__(self, other: Value | int) -> Value:
        """A logical shift; `build.ashr` is the arithmetic one."""
        return self.combine("lshr", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        if self.type.is_float:
            return Instruction("fneg", self.type, [self])
        return Number(self.type, 0) - self


class Constant(Value):
    """Equal constants are one object, so that they are hashed and compared without a call."""

    __slots__ = ("__weakref__",)


Kind = TypeVar("Kind", bound=Constant)
_CONSTANTS: WeakValueDictionary[object, Any] = WeakValueDictionary()


def _interned(kind: type[Kind], type_: Type, field: str, content: Hashable) -> Kind:
    key = kind, type_, content
    made: Kind | None = _CONSTANTS.get(key)
    if made is None:
        made = object.__new__(kind)
        made.type = type_
        setattr(made, field, content)
        made = _CONSTANTS.setdefault(key, made)
    assert made
    return made


class Number(Constant):
    """An integer, the bits of a float, or a vector with that number in every lane."""

    __slots__ = ("value",)
    value: int

    def __new__(cls, type_: Type, value: int) -> Number:
        return _number(type_, value)

    @property
    def signed(self) -> int:
        return self.value - (self.value >> self.type.bits - 1 << self.type.bits)


@lru_cache(maxsize=1 << 12)  # far quicker than the table of all constants
def _number(type_: Type, value: int) -> Number:
    return _interned(Number, type_, "value", int(value) & (1 << type_.bits) - 1)


def literal(type_: Type, value: float) -> Number:
    """The constant that has this value in every lane. On floats it is rounded to the type."""
    if not type_.is_float:
        if not isinstance(value, int):
            raise BrokenIRError(f"{value} is no value of {type_}")
        return Number(type_, value)
    if type_.element is bfloat:
        bits = literal(f32, value).value
        return Number(type_, bits + 0x7FFF + (bits >> 16 & 1) >> 16)
    if type_.element in _PACKING:
        return Number(type_, int.from_bytes(struct.pack(_PACKING[type_.element], value), "little"))
    if value:
        raise BrokenIRError(f"only zero can be written as a number of {type_}")
    return Number(type_, 0)


class Items(Constant):
    """A vector, array or struct, listed item by item."""

    __slots__ = ("items",)
    items: tuple[Constant, ...]

    def __new__(cls, type_: Type, items: Iterable[Constant]) -> Items:
        return _interned(Items, type_, "items", tuple(items))


class Symbol(Constant):
    """A constant known by its text: a global, an expression, `poison`, `zeroinitializer`."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, type_: Type, text: str) -> Symbol:
        return _symbol(type_, text)


@lru_cache(maxsize=1 << 10)
def _symbol(type_: Type, text: str) -> Symbol:
    return _interned(Symbol, type_, "text", text)


class Local(Value):
    """A value with a name inside a function. The writer makes names unique."""

    __slots__ = ("name",)
    name: str


class Argument(Local):
    __slots__ = ("attributes",)

    def __init__(self, type_: Type, name: str, attributes: str = "") -> None:
        self.type, self.name, self.attributes = type_, name, attributes


class Instruction(Local):
    """One operation.

    `op` is an opcode (`add`), an intrinsic without its type suffix (`llvm.smin`), or a portable
    operation (`lane.umulh`). Volatile and atomic accesses are `ordered.load` and `ordered.store`,
    so that no rule takes them for plain ones. A debug record is `#dbg`.

    The operation's definition says what its operands, `predicate` and `indices` are.
    """

    operands: list[Value]
    name = ""
    align = 0
    subject: Type | None = None  # what an alloca holds, or what a getelementptr steps over
    metadata: tuple[tuple[str, str], ...] = ()
    incoming: Sequence[Block] = ()  # of a phi: where each operand comes from
    callee: Value | None = None  # of a call that was read; an ordinary call's is also an operand
    argument_count = 0
    template: Sequence[str] | None = None  # the text around the operands, where it is kept as read
    described_by: Value | None = None  # what debug records show once this is gone
    private = False  # of an alloca: lanefit made it, so no pointer of the input can reach it
    bounds: tuple[int, int] | None = None  # the cache of analysis.ranges

    def __init__(
        self,
        op: str,
        type_: Type,
        operands: Iterable[Value] = (),
        *,
        flags: tuple[str, ...] = (),
        predicate: str = "",
        indices: tuple[int, ...] = (),
    ) -> None:
        self.op, self.type, self.operands = op, type_, list(operands)
        self.flags, self.predicate = flags, predicate
        self.indices = indices
        self.block = self.replacement = None

    def remade(self, type_: Type, operands: Iterable[Value]) -> Instruction:
        """A detached copy on other operands, with the flags and metadata that hold for pieces."""
        made = Instruction(
            self.op,
            type_,
            operands,
            flags=self.flags,
            predicate=self.predicate,
            indices=self.indices,
        )
        made.name, made.align, made.subject = self.name, self.align, self.subject
        if self.metadata:
            made.metadata = tuple(item for item in self.metadata if item[0] in PIECE_METADATA)
        return made

    def clone(self) -> Instruction:
        """An exact detached copy."""
        made = self.remade(self.type, self.operands)
        made.metadata, made.template, made.incoming = self.metadata, self.template, self.incoming
        made.callee, made.argument_count = self.callee, self.argument_count
        return made

    def value_from(self, source: Block) -> Value:
        """What a phi gets on the edge from this block."""
        return self.operands[self.incoming.index(source)]

    def add_incoming(self, value: Value, source: Block) -> None:
        """Gives a phi its value on a new edge. Other phis may share the old list of blocks."""
        self.operands.append(value)
        self.incoming = [*self.incoming, source]

    def key(self) -> Hashable:
        """Equal for two pure instructions that compute the same value."""
        fields = self.op, self.type, self.flags, self.predicate, self.indices, self.subject
        if not self.metadata:
            return (*fields, *self.operands)
        accuracy = [node for kind, node in self.metadata if kind == "fpmath"]
        return (*fields, *self.operands, *accuracy)

    def __repr__(self) -> str:
        return f"<{self.name or '_'} = {self.op} {self.type}>"


PIECE_METADATA = frozenset(
    {
        "dbg",
        "tbaa",
        "tbaa.struct",
        "fpmath",
        "invariant.load",
        "nontemporal",
        "riscv-nontemporal-domain",
        "nosanitize",
        "alias.scope",
        "noalias",
        "llvm.mem.parallel_loop_access",
        "llvm.access.group",
    }
)


ASIDE = "lanefit.aside"  # names a side of a branch that the cost model takes never to run


class Block(Local):
    __slots__ = ("instructions",)

    def __init__(self, name: str) -> None:
        self.type, self.name = label, name
        self.instructions: list[Instruction] = []

    @property
    def terminator(self) -> Instruction:
        return self.instructions[-1]

    def successors(self) -> list[Block]:
        return [value for value in self.terminator.operands if isinstance(value, Block)]

    def phis(self) -> list[Instruction]:
        count = next((n for n, inst in enumerate(self.instructions) if inst.op != "phi"), None)
        return self.instructions[:count]

    @property
    def repeats(self) -> bool:
        """Whether it is a loop by itself. Its phis tell, even while it is being rebuilt."""
        first = self.instructions[:1]
        return bool(first) and self in first[0].incoming

    def append(self, inst: Instruction) -> Instruction:
        inst.block = self
        self.instructions.append(inst)
        return inst

    def prepend(self, inst: Instruction) -> Instruction:
        inst.block = self
        self.instructions.insert(0, inst)
        return inst

    def take_over_from(self, old: Block) -> None:
        """Tells the successors' phis that this block now holds the terminator of `old`."""
        for successor in dict.fromkeys(self.successors()):
            for phi in successor.phis():
                phi.incoming = [self if source is old else source for source in phi.incoming]

    def __repr__(self) -> str:
        return f"<block {self.name}>"
