"""LLVM types. All but named structs are interned, so `is` compares them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, cached_property


class Type:
    """Any type. Used directly for those without structure: void, label, token, metadata."""

    count = 0  # lanes of a fixed vector; 0 for everything else
    bits = 0  # of an integer or float, or of one such lane
    is_int = is_float = is_pointer = False  # of the type, or of a fixed vector's lanes

    def __init__(self, text: str) -> None:
        self.text = text
        self.element: Type = self

    def __repr__(self) -> str:
        return self.text

    def of(self, element: Type) -> Type:
        """The same shape with another element: a scalar stays a scalar."""
        return vector(self.count, element) if self.count else element

    def with_bits(self, bits: int) -> Type:
        """The same shape with integer lanes of that width."""
        return self.of(integer(bits))

    def members(self) -> tuple[Type, ...]:
        """The types directly inside an aggregate, an array's item once."""
        return ()

    def vectors(self) -> Iterator[Type]:
        """Every fixed vector type that this one is or holds."""
        if self.count:
            yield self
        for member in self.members():
            yield from member.vectors()

    @cached_property
    def holds_vector(self) -> bool:
        return bool(self.count) or any(member.holds_vector for member in self.members())


class IntType(Type):
    is_int = True

    def __init__(self, bits: int) -> None:
        super().__init__(f"i{bits}")
        self.bits = bits


class FloatType(Type):
    is_float = True

    def __init__(self, name: str, bits: int, precision: int) -> None:
        super().__init__(name)
        self.bits = bits
        self.precision = precision  # significand bits, the implicit one included


class PointerType(Type):
    is_pointer = True

    def __init__(self, space: int) -> None:
        super().__init__(f"ptr addrspace({space})" if space else "ptr")
        self.space = space


class VectorType(Type):
    def __init__(self, count: int, element: Type) -> None:
        super().__init__(f"<{count} x {element}>")
        self.count, self.element, self.bits = count, element, element.bits
        self.is_int, self.is_float = element.is_int, element.is_float
        self.is_pointer = element.is_pointer


class ScalableType(Type):
    """`<vscale x N x T>`. Its `count` is 0, so every step passes it through."""

    def __init__(self, minimum: int, item: Type) -> None:
        super().__init__(f"<vscale x {minimum} x {item}>")
        self.minimum, self.item = minimum, item

    def of(self, element: Type) -> Type:
        return scalable(self.minimum, element)


class ArrayType(Type):
    def __init__(self, length: int, item: Type) -> None:
        super().__init__(f"[{length} x {item}]")
        self.length, self.item = length, item

    def members(self) -> tuple[Type, ...]:
        return (self.item,)


class StructType(Type):
    """A literal struct, or a named one whose body is read when it is first needed."""

    def __init__(self, text: str, body: Callable[[], tuple[tuple[Type, ...], bool]]) -> None:
        super().__init__(text)
        self._body = cache(body)

    @property
    def fields(self) -> tuple[Type, ...]:
        return self._body()[0]

    @property
    def packed(self) -> bool:
        return self._body()[1]

    def members(self) -> tuple[Type, ...]:
        return self.fields


integer: Callable[[int], IntType] = cache(IntType)
pointer: Callable[[int], PointerType] = cache(PointerType)
vector: Callable[[int, Type], VectorType] = cache(VectorType)
scalable: Callable[[int, Type], ScalableType] = cache(ScalableType)
array: Callable[[int, Type], ArrayType] = cache(ArrayType)
opaque: Callable[[str], Type] = cache(Type)


def struct(*fields: Type, packed: bool = False) -> StructType:
    return _literal_struct(fields, packed)


@cache
def _literal_struct(fields: tuple[Type, ...], packed: bool) -> StructType:
    text = "{ " + ", ".join(field.text for field in fields) + " }" if fields else "{}"
    return StructType(f"<{text}>" if packed else text, lambda: (fields, packed))


def member(aggregate: Type, *indices: int) -> Type:
    """The type that `extractvalue` with these indices yields."""
    for index in indices:
        aggregate = aggregate.members()[index if isinstance(aggregate, StructType) else 0]
    return aggregate


def member_count(aggregate: Type) -> int:
    return aggregate.length if isinstance(aggregate, ArrayType) else len(aggregate.members())


def precision(type_: Type) -> int:
    """The significand bits of a float type, or of a vector's float lanes."""
    assert isinstance(type_.element, FloatType)
    return type_.element.precision


def ceil_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def floor_power_of_two(number: int) -> int:
    return 1 << number.bit_length() - 1


def is_power_of_two(number: int) -> bool:
    return number.bit_count() == 1


i1, i8, i16, i32, i64 = (integer(bits) for bits in (1, 8, 16, 32, 64))
half = FloatType("half", 16, 11)
bfloat = FloatType("bfloat", 16, 8)
f32 = FloatType("float", 32, 24)
f64 = FloatType("double", 64, 53)
FLOATS = {
    float_.text: float_
    for float_ in (
        half,
        bfloat,
        f32,
        f64,
        FloatType("x86_fp80", 80, 64),
        FloatType("fp128", 128, 113),
        FloatType("ppc_fp128", 128, 106),
    )
}
ptr = pointer(0)
void, label, token, metadata = (opaque(name) for name in ("void", "label", "token", "metadata"))
