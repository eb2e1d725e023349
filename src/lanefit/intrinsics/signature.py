"""An intrinsic's signature, both ways: from overloaded types to a function type, and back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lanefit.intrinsics.descriptors import Descriptor, Overload
from lanefit.intrinsics.mangling import FunctionType, mangled_name
from lanefit.ir import types
from lanefit.ir.types import StructType, Type


class Mismatch(NamedTuple):
    message: str
    argument: int | None = None  # counted from 0; None for the result, or for the whole list


class SignatureError(ValueError):
    def __init__(self, mismatches: Sequence[Mismatch]) -> None:
        super().__init__("; ".join(each.message for each in mismatches))
        self.mismatches = mismatches


class _Position(NamedTuple):
    name: str
    descriptor: Descriptor
    found: Type
    argument: int | None = None


class Signature(NamedTuple):
    name: str  # without a type suffix
    results: tuple[Descriptor, ...]  # none is void; several are a literal struct
    parameters: tuple[Descriptor, ...]
    variadic: bool
    immediates: frozenset[int]  # the parameters that take only constants

    @property
    def overloads(self) -> list[Overload]:
        """The descriptors that bind slots, in the order of the slots."""
        return [each for each in (*self.results, *self.parameters) if isinstance(each, Overload)]

    def function_type(self, overloads: Sequence[Type] = ()) -> FunctionType:
        """Raises ValueError if the types do not suit the slots."""
        if len(overloads) != len(self.overloads):
            raise ValueError(f"{self.name} has {len(self.overloads)} overloaded types")
        slots, derived = dict(enumerate(overloads)), []
        for descriptor in (*self.results, *self.parameters):
            type_ = descriptor.type(slots)
            if not (type_ and descriptor.admits(type_, slots)):
                wanted = descriptor.expectation(slots, f"overloaded type {descriptor.source}")
                raise ValueError(f"{self.name} needs {wanted}")
            derived.append(type_)
        results, parameters = derived[: len(self.results)], derived[len(self.results) :]
        result = types.struct(*results) if results[1:] else results[0] if results else types.void
        return FunctionType(result, parameters, self.variadic)

    def match(self, function: FunctionType) -> list[Type]:
        """The overloaded types. Raises SignatureError with everything that is wrong."""
        positions = self._positions(function)
        # Slots are bound first, since a descriptor may refer to one that comes after it.
        binders = [each for each in positions if isinstance(each.descriptor, Overload)]
        slots = {slot: binder.found for slot, binder in enumerate(binders)}
        wrong = [each for each in positions if not each.descriptor.admits(each.found, slots)]
        mismatches = []
        for name, descriptor, found, argument in wrong:
            origin = None if descriptor.source is None else binders[descriptor.source]
            if origin not in wrong:  # else this only follows from that
                wanted = descriptor.expectation(slots, origin.name if origin else "")
                message = f"{name} of {self.name} is {found}, expected {wanted}"
                mismatches.append(Mismatch(message, argument))
        if mismatches:
            raise SignatureError(mismatches)
        return list(slots.values())

    def full_name(self, function: FunctionType) -> str:
        """The name that a function of this type must have."""
        return mangled_name(self.name, self.match(function))

    def _positions(self, function: FunctionType) -> list[_Position]:
        if problem := self._wrong_result(function.result) or self._wrong_list(function):
            raise SignatureError([Mismatch(problem)])
        results = [_Position("the result", each, function.result) for each in self.results]
        if results[1:]:
            members = enumerate(zip(self.results, function.result.members(), strict=True), 1)
            results = [_Position(f"member {n} of the result", *pair) for n, pair in members]
        arguments = enumerate(zip(self.parameters, function.parameters, strict=True))
        return results + [_Position(f"argument {n + 1}", *pair, n) for n, pair in arguments]

    def _wrong_result(self, found: Type) -> str:
        count = len(self.results)
        literal = isinstance(found, StructType) and found.text.startswith("{")
        if count == 1 or (
            literal and len(found.members()) == count if count else found is types.void
        ):
            return ""
        wanted = f"a literal struct of {count} members" if count else "void"
        return f"the result of {self.name} is {found}, expected {wanted}"

    def _wrong_list(self, function: FunctionType) -> str:
        count = len(self.parameters)
        if (len(function.parameters), function.variadic) == (count, self.variadic):
            return ""
        wanted = f"{count} argument{'s' * (count != 1)}{' and then ...' * self.variadic}"
        found = f"{len(function.parameters)}{' and then ...' * function.variadic}"
        return f"{self.name} takes {wanted}, but {function} has {found}"
