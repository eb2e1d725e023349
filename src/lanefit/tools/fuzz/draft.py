"""A program being written: its lines so far, and the values that the next line may use."""

from __future__ import annotations

import random
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

from lanefit.ir.types import Type, bfloat, f32, f64, half, i1, i8, i16, i32, i64, ptr, vector, void
from lanefit.tools.fuzz.program import Line

Choice = TypeVar("Choice")
INTEGERS = (i8, i16, i32, i64)
FLOATS = (f32, f64, half, bfloat)
MOST_LANES = 4096
_MOST_POINTERS = 8
_REALS = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, -7.5, 128.0, 255.0, float("inf"))


@dataclass(frozen=True)
class Term:
    """An operand. The generator tracks what would make a program's result ambiguous."""

    type: Type
    text: str
    poison: bool = False  # some lane may be poison
    any_nan: bool = False  # some lane may be a NaN whose bits the IR leaves open

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def integers(element: Type, values: Sequence[int]) -> Term:
    lanes = ", ".join(str(number(element, value)) for value in values)
    return Term(vector(len(values), element), f"<{lanes}>")


def number(type_: Type, value: int) -> Term:
    """An integer or the bits of a float, in every lane."""
    text = str(value % (1 << type_.bits))
    if type_.is_float:
        text = f"bitcast (i{type_.bits} {text} to {type_.element})"
    return Term(type_, f"splat ({type_.element} {text})" if type_.count else text)


def float_bits(element: Type, value: float) -> int:
    if element is bfloat:
        return float_bits(f32, value) >> 16
    packing = {16: "<e", 32: "<f", 64: "<d"}[element.bits]
    return int.from_bytes(struct.pack(packing, value), "little")


def real(type_: Type, value: float) -> Term:
    return number(type_, float_bits(type_.element, value))


def size_of(type_: Type) -> int:
    return (max(1, type_.count) * type_.bits + 7) // 8


class Draft:
    def __init__(
        self, title: str, rng: random.Random, lanes: int, elements: Sequence[Type]
    ) -> None:
        self.title, self.rng, self.lanes, self.elements = title, rng, lanes, elements
        self.lines: list[Line] = []
        self.parameters: list[str] = []
        self.pool: list[Term] = []  # the vectors that dominate the next line, oldest first
        self.used: set[str] = set()
        self.block = "%block0"
        self.counters: list[Term] = []  # of the loops around the next line
        self.advance: Callable[[Term, int], Term] | None = (
            None  # a loop's own way to move addresses
        )
        self.step: Callable[[], None] = lambda: None  # writes one more random step
        self.allows_poison = rng.random() < 0.25
        self._noalias = rng.choice((0.0, 0.5, 1.0, 1.0))
        self._alignment = rng.choice((1, 1, 1, 1, 4, 16, 64))
        self._serial = count(1)
        self._pointers: dict[str, list[Term]] = {"in": [], "out": []}
        self._written = 0
        self.lines.append(Line("block0:"))

    # Chance.

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def one_of(self, *choices: Choice) -> Choice:
        return self.rng.choice(choices)

    def word(self, choices: str) -> str:
        return self.rng.choice(choices.split())

    def near(self, value: int) -> int:
        """Mostly the value that an idiom needs, and sometimes a near miss."""
        return value + self.one_of(-1, 1) if self.chance(0.12) else value

    def bits_for(self, element: Type) -> int:
        """A lane's value, often one at which arithmetic changes its ways."""
        if element.is_float:
            return float_bits(element, self.one_of(*_REALS))
        power = 1 << self.rng.randrange(element.bits)
        small, top = self.rng.randrange(-3, 12), 1 << element.bits - 1
        anything = self.rng.getrandbits(element.bits)
        return self.one_of(small, small, power, power - 1, -power, top, top - 1, anything, anything)

    def constant(self, type_: Type, draw: Callable[[], int] | None = None) -> Term:
        """A splat, a repeating pattern, a ramp or unrelated lanes."""
        lane = draw or (lambda: self.bits_for(type_.element))
        if not type_.count or self.chance(0.55):
            return number(type_, lane())
        if type_.is_int and not draw and self.chance(0.25):
            start, step = lane(), lane()
            return integers(type_.element, [start + n * step for n in range(type_.count)])
        pattern = [lane() for _ in range(self.one_of(2, 3, 4, type_.count, type_.count))]
        return integers(type_.element, [pattern[n % len(pattern)] for n in range(type_.count)])

    # Lines.

    def name(self, stem: str = "v") -> str:
        return f"%{stem}{next(self._serial)}"

    def emit(
        self, type_: Type, text: str, *operands: Term, poison: bool = False, any_nan: bool = False
    ) -> Term:
        """Appends an instruction, whose result inherits the doubts about its operands."""
        name = "" if type_ is void else self.name()
        self.lines.append(Line(text, name, type_))
        self.used.update(each.text for each in operands)
        any_nan = not type_.is_int and (any_nan or any(each.any_nan for each in operands))
        return Term(type_, name, poison or any(each.poison for each in operands), any_nan)

    def keep(self, *results: Term) -> None:
        """Offers vectors to later steps. What none of them uses is stored in the end."""
        for result in results:
            if result.type.count:
                self.pool.append(result)
            elif self.chance(0.3):
                self.pool.append(self.splat(result, self.lanes))
            else:
                self.output(result)

    def enter(self, block: str) -> None:
        self.block = block
        self.lines.append(Line(f"{block[1:]}:"))

    def binary(self, op: str, x: Term, y: Term | int, *, poison: bool = False) -> Term:
        other = number(x.type, y) if isinstance(y, int) else y
        if op.startswith("llvm."):
            return self.call(op, x.type, x, other, poison=poison, any_nan=True)
        return self.emit(x.type, f"{op} {x}, {other.text}", x, other, poison=poison, any_nan=True)

    def compare(self, predicate: str, x: Term, y: Term | int) -> Term:
        other = number(x.type, y) if isinstance(y, int) else y
        op = "fcmp" if x.type.is_float else "icmp"
        return self.emit(x.type.of(i1), f"{op} {predicate} {x}, {other.text}", x, other)

    def select(self, condition: Term, x: Term, y: Term) -> Term:
        return self.emit(x.type, f"select {condition}, {x}, {y}", condition, x, y)

    def call(
        self, name: str, type_: Type, *operands: Term, poison: bool = False, any_nan: bool = False
    ) -> Term:
        """`name` may begin with fast-math flags. LLVM's parser declares the intrinsic."""
        *flags, callee = name.split()
        text = " ".join(("call", *flags, f"{type_} @{callee}({', '.join(map(str, operands))})"))
        return self.emit(type_, text, *operands, poison=poison, any_nan=any_nan)

    def cast(self, op: str, x: Term, type_: Type, *, poison: bool = False) -> Term:
        if x.type is type_:
            return x
        rounds = op in ("fpext", "fptrunc")
        return self.emit(type_, f"{op} {x} to {type_}", x, poison=poison, any_nan=rounds)

    def resize(self, x: Term, bits: int, *, signed: bool = False) -> Term:
        op = "trunc" if bits < x.type.bits else "sext" if signed else "zext"
        return self.cast(op, x, x.type.with_bits(bits))

    def bitcast(self, x: Term, type_: Type) -> Term:
        return self.cast("bitcast", self.without_nans(x), type_)

    def without_nans(self, x: Term) -> Term:
        """The value with every bit settled."""
        if not x.any_nan:
            return x
        settled = self.select(self.compare("uno", x, x), real(x.type, 2.0), x)
        return Term(x.type, settled.text, x.poison)

    def shuffle(self, x: Term, mask: Iterable[int], y: Term | None = None) -> Term:
        indices, other = list(mask), y or Term(x.type, "poison")
        lanes = ", ".join(f"i32 {'poison' if n < 0 else n}" for n in indices)
        text = f"shufflevector {x}, {other}, <{len(indices)} x i32> <{lanes}>"
        type_ = vector(len(indices), x.type.element)
        return self.emit(type_, text, x, other, poison=min(indices) < 0)

    def extract(self, x: Term, index: Term | int) -> Term:
        lane = number(i32, index) if isinstance(index, int) else index
        return self.emit(x.type.element, f"extractelement {x}, {lane}", x, lane)

    def insert(self, x: Term, scalar: Term, index: Term | int) -> Term:
        lane = number(i32, index) if isinstance(index, int) else index
        return self.emit(x.type, f"insertelement {x}, {scalar}, {lane}", x, scalar, lane)

    def member(self, aggregate: Term, index: int) -> Term:
        type_ = aggregate.type.members()[index % len(aggregate.type.members())]
        return self.emit(type_, f"extractvalue {aggregate}, {index}", aggregate)

    def splat(self, scalar: Term, lanes: int) -> Term:
        first = self.insert(Term(vector(lanes, scalar.type), "poison"), scalar, 0)
        text = f"shufflevector {first}, {first.type} poison, <{lanes} x i32> zeroinitializer"
        return self.emit(first.type, text, first)

    # Memory.

    def parameter(self, type_: Type, attributes: str = "") -> Term:
        name = self.name("arg")
        self.parameters.append(" ".join(filter(None, (str(type_), attributes, name))))
        return Term(type_, name)

    def offset(self, pointer: Term, distance: Term | int, unit: Type = i8) -> Term:
        if distance == 0:
            return pointer
        steps = number(i32, distance) if isinstance(distance, int) else distance
        type_ = pointer.type if pointer.type.count else steps.type.of(ptr)
        return self.emit(type_, f"getelementptr {unit}, {pointer}, {steps}", pointer, steps)

    def moving(self, pointer: Term, size: int) -> Term:
        """In a loop, an address that mostly advances by `size` bytes a trip."""
        if self.advance:
            return self.advance(pointer, size)
        if not self.counters or self.chance(0.15):
            return pointer
        stride = self.one_of(size, size, size, size, 2 * size, size + 4, size // 2, -size)
        return self.offset(pointer, self.binary("mul nsw", self.counters[-1], stride))

    def source(self, size: int) -> Term:
        """An address that the program only reads, mostly in an object of its own."""
        known = self._pointers["in"]
        if len(known) >= _MOST_POINTERS or (known and self.chance(0.1)):
            return self.moving(self.offset(self.one_of(*known), self.one_of(0, 1, 4, size)), size)
        known.append(self.parameter(ptr, "noalias" if self.chance(self._noalias) else ""))
        return self.moving(known[-1], size)

    def sink(self, size: int) -> Term:
        """An address that the program only writes."""
        known = self._pointers["out"]
        if len(known) >= _MOST_POINTERS:
            self._written += size + 64
            return self.offset(known[-1], self._written + size)
        known.append(self.parameter(ptr, "noalias" if self.chance(self._noalias) else ""))
        self._written = size
        return self.moving(known[-1], size)

    def load(self, type_: Type, pointer: Term | None = None) -> Term:
        address = pointer or self.source(size_of(type_))
        return self.emit(type_, f"load {type_}, {address}, align {self._align(address)}", address)

    def store(self, x: Term, pointer: Term) -> None:
        self.emit(void, f"store {x}, {pointer}, align {self._align(pointer)}", x, pointer)

    def _align(self, pointer: Term) -> int:
        """Mostly none, so that an access can end right at a guard page."""
        return self._alignment if pointer.text.startswith("%arg") else 1

    def output(self, x: Term) -> None:
        if x.type.bits % 8 and (x.poison or not x.type.count or self.chance(0.4)):
            x = self.resize(x, (x.type.bits + 7) // 8 * 8, signed=self.chance(0.5))
        self.store(x, self.sink(size_of(x.type)))

    def output_unused(self, start: int = 0) -> None:
        for result in self.pool[start:]:
            if result.text not in self.used or self.chance(0.08):
                self.output(result)

    # Operands.

    def value(self, type_: Type, *, defined: bool = False) -> Term:
        """A value of this type, by preference a recent one. A `defined` one is never poison."""
        usable = [each for each in self.pool if not (defined and each.poison)]
        same = [each for each in usable if each.type is type_]
        if same and self.chance(0.5):
            return same[-1] if self.chance(0.5) else self.one_of(*same)
        alike = [each for each in usable if each.type.count == type_.count]
        if alike and self.chance(0.15):
            return self.convert(self.one_of(*alike), type_.element)
        if not type_.count:
            return self.scalar(type_)
        if self.chance(0.08):
            return self.splat(self.scalar(type_.element), type_.count)
        return self.mask(type_.count) if type_.element is i1 else self.load(type_)

    def operand(self, type_: Type) -> Term:
        if not self.chance(0.25):
            return self.value(type_)
        constant = self.constant(type_)
        if self.allows_poison and type_.count > 1 and self.chance(0.3):
            hole = self.rng.randrange(type_.count)
            return self.shuffle(constant, (-1 if n == hole else n for n in range(type_.count)))
        return constant

    def scalar(self, type_: Type) -> Term:
        if type_.bits % 8:
            return self.resize(self.load(type_.with_bits((type_.bits + 7) // 8 * 8)), type_.bits)
        return self.load(type_)

    def current(self, wanted: Sequence[Type] = (), *, defined: bool = False) -> Term:
        """The vector that a step works on: mostly the newest, converted if it has to be."""
        usable = [each for each in self.pool if not (defined and each.poison)]
        fitting = [each for each in self.elements if not wanted or each in wanted] or wanted
        if self.chance(0.015):
            return self.constant(vector(self.lanes, self.one_of(*fitting)))
        if not usable or self.chance(0.08):
            return self.value(vector(self.lanes, self.one_of(*fitting)), defined=defined)
        x = usable[-1] if self.chance(0.75) else self.one_of(*usable)
        if not wanted or x.type.element in wanted:
            return x
        return self.convert(x, self.one_of(*fitting))

    def current_integers(self, *, defined: bool = False) -> Term:
        own = [each for each in self.elements if each.is_int]
        newest = [each.type.element for each in self.pool[-1:] if each.type.is_int]
        return self.current((*(own or INTEGERS), *newest), defined=defined)

    def convert(self, x: Term, element: Type) -> Term:
        """Any conversion that is defined for all values."""
        type_, sign = x.type.of(element), self.word("s u")
        if x.type.is_int and element.is_int:
            return self.resize(x, element.bits, signed=sign == "s")
        if x.type.is_int:
            return self.cast(f"{sign}itofp", x, type_)
        if element.is_int:
            return self.call(f"llvm.fpto{sign}i.sat", type_, x)
        if x.type.bits == element.bits and x.type is not type_:
            x = self.cast("fpext", x, x.type.of(f32))
        return self.cast("fpext" if x.type.bits < element.bits else "fptrunc", x, type_)

    def index(self, limit: int, lanes: int = 0) -> Term:
        """A run-time number below `limit`, or a vector of them, that is not negative."""
        element = self.one_of(*(each for each in INTEGERS if limit < 1 << each.bits - 1))
        raw = self.value(vector(lanes, element) if lanes else element, defined=True)
        if self.chance(0.6):
            below = self.binary("and", raw, (1 << (limit - 1).bit_length()) - 1)
            return below if limit.bit_count() == 1 else self.binary("llvm.umin", below, limit - 1)
        return self.binary("urem", raw, limit)

    def _prefix(self, length: Term, lanes: int) -> Term:
        """`lane + first < length + first`, in lanes that may be too narrow for that."""
        element, first = self.one_of(*INTEGERS, i32), self.one_of(0, 0, 0, 3, 100, -2)
        limit = self.resize(self.binary("add", length, self.near(first)), element.bits)
        limit = self.scalar(element) if self.chance(0.1) else limit
        pair = integers(element, range(first, first + lanes)), self.splat(limit, lanes)
        order, sign = self.word("lt lt gt"), self.word("s u")
        return self.compare(sign + order, *(pair if order == "lt" else pair[::-1]))

    def mask(self, lanes: int) -> Term:
        """A mask without poison: scattered, a prefix, all alike, or constant."""
        type_, kind = vector(lanes, i1), self.rng.random()
        known = [each for each in self.pool if each.type is type_ and not each.poison]
        if known and self.chance(0.6):
            return self.one_of(*known)
        if kind < 0.2:
            limit = self.resize(self.index(lanes + 2), 32)
            return self._prefix(limit, lanes)
        if kind < 0.24:
            return self.splat(self.scalar(i1), lanes)
        if kind < 0.3:
            return self.emit(type_, f"freeze {self.constant(type_, lambda: self.one_of(0, 1, 1))}")
        if kind < 0.4:
            return self.bitcast(self.scalar(i1.with_bits(lanes)), type_)
        if kind < 0.48:
            return self.load(type_)
        element = self.one_of(*(each for each in (*self.elements, i8) if each is not i1))
        x = self.value(vector(lanes, element), defined=True)
        other = self.load(x.type) if self.chance(0.5) else number(x.type, 0)
        return self.compare(self.word("olt uge" if element.is_float else "slt sgt ne"), x, other)
