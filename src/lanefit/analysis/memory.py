"""Addresses as sums, and which accesses can overlap."""

from __future__ import annotations

from dataclasses import dataclass

from lanefit.ir import traits
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.module import TABLE_PREFIX
from lanefit.ir.types import StructType, i8, void
from lanefit.ir.values import Argument, Instruction, Number, Symbol, Value

_SEARCH_LIMIT = 32  # steps back through an address, which keeps the analysis linear


@dataclass(frozen=True)
class Address:
    """`base + offset + sum(index * scale)`, each index sign-extended as getelementptr does."""

    base: Value
    terms: frozenset[tuple[Value, int]]
    offset: int

    def distance_to(self, other: Address) -> int | None:
        comparable = self.base == other.base and self.terms == other.terms
        return other.offset - self.offset if comparable else None


def address_of(pointer: Value, layout: DataLayout) -> Address:
    terms: dict[Value, int] = {}
    offset = 0
    for _ in range(_SEARCH_LIMIT):
        steps = steps_of(pointer, layout)
        if steps is None:
            break
        index_bits = layout.index_type(pointer.type).bits
        for index, scale in steps:
            variable, factor, constant = _linear(index, index_bits)
            offset += constant * scale
            if variable:
                terms[variable] = terms.get(variable, 0) + factor * scale
        pointer = pointer.operands[0]
    return Address(pointer, frozenset(terms.items()), offset)


def base_and_distance(pointer: Value) -> tuple[Value, int]:
    """A pointer without its last step, if that is a constant number of bytes."""
    if isinstance(pointer, Instruction) and pointer.op == "getelementptr" and pointer.subject is i8:
        base, step = pointer.operands[0], pointer.operands[-1]
        if isinstance(step, Number):
            return base, step.signed
    return pointer, 0


def steps_of(pointer: Value, layout: DataLayout) -> list[tuple[Value, int]] | None:
    """A scalar getelementptr's indices, each with the bytes that one step of it moves."""
    if not isinstance(pointer, Instruction) or pointer.op != "getelementptr":
        return None
    assert pointer.subject
    type_, indices = pointer.subject, pointer.operands[1:]
    if pointer.type.count or not pointer.type.is_pointer or "vscale" in type_.text:
        return None
    if any(index.type.bits > layout.index_type(pointer.type).bits for index in indices):
        return None
    steps = [(index, layout.size(type_)) for index in indices[:1]]
    for index in indices[1:]:
        if isinstance(type_, StructType):
            assert isinstance(index, Number)
            steps.append((Number(index.type, 1), layout.member_offset(type_, index.value)))
            type_ = type_.fields[index.value]
        else:
            type_ = type_.element if type_.count else type_.members()[0]
            steps.append((index, layout.size(type_)))
    return steps


def _linear(index: Value, index_bits: int) -> tuple[Value | None, int, int]:
    """An index as `variable * factor + constant`, looking through steps that cannot wrap."""
    factor, constant = 1, 0
    for _ in range(_SEARCH_LIMIT):
        if isinstance(index, Number):
            return None, 0, constant + factor * index.signed
        if index.op == "sext" or (index.op == "zext" and "nneg" in index.flags):
            index = index.operands[0]
            continue
        exact = index.type.bits == index_bits or "nsw" in index.flags
        other = index.operands[-1] if index.operands else None
        if not isinstance(other, Number):
            break
        if (index.op == "add" and exact) or (index.op == "or" and "disjoint" in index.flags):
            constant += factor * other.signed
        elif index.op == "mul" and exact:
            factor *= other.signed
        elif index.op == "shl" and exact and other.value < index.type.bits:
            factor <<= other.value
        else:
            break
        index = index.operands[0]
    return index, factor, constant


def objects_behind(pointer: Value) -> frozenset[Value]:
    """The values that a pointer may be derived from."""
    found, seen, work = set(), set(), [pointer]
    while work:
        if (value := work.pop()) in seen:
            continue
        seen.add(value)
        if len(seen) > _SEARCH_LIMIT:
            found.add(value)
        elif value.op in ("getelementptr", "lane.splat", "llvm.ptrmask"):
            work.append(value.operands[0])
        elif value.op in ("phi", "select"):
            work += value.operands[1:] if value.op == "select" else value.operands
        else:
            found.add(value)
    return frozenset(found)


def _distinct(one: Value, other: Value) -> bool:
    if one == other:
        return False
    for this, that in ((one, other), (other, one)):
        # What the search gave up on may still be derived from `this`.
        traced = that.op not in ("getelementptr", "phi", "select", "llvm.ptrmask")
        if isinstance(this, Instruction) and this.private and traced:
            return True
        if isinstance(this, Symbol) and this.text.startswith(f"@{TABLE_PREFIX}") and traced:
            return True  # nothing writes it, and nothing else points into it
        is_global = isinstance(that, Symbol) and that.text.startswith("@")
        if _is_own_object(this) and (
            isinstance(that, Argument) or is_global or that.op == "alloca"
        ):
            return True
    return False


def _is_own_object(value: Value) -> bool:
    if isinstance(value, Argument):
        return "noalias" in value.attributes.split() or "byval(" in value.attributes
    return value.op == "alloca"


@dataclass(frozen=True)
class Access:
    """What an instruction may touch. No objects means anything that the input can reach."""

    writes: bool
    objects: frozenset[Value] = frozenset()
    address: Address | None = None
    size: int = 0  # from the address on; 0 if unknown

    def overlaps(self, other: Access) -> bool:
        if not (self.objects and other.objects):
            known = self.objects or other.objects
            return not known or not all(getattr(each, "private", False) for each in known)
        if self.address and other.address and self.size and other.size:
            distance = self.address.distance_to(other.address)
            if distance is not None:
                return -other.size < distance < self.size
        return not all(_distinct(one, another) for one in self.objects for another in other.objects)

    def anywhere(self) -> Access:
        """The access at any place in its objects, as in another iteration of a loop."""
        return Access(self.writes, self.objects)

    def conflicts_with(self, other: Access) -> bool:
        return (self.writes or other.writes) and self.overlaps(other)


def pointer_of(inst: Instruction) -> Value:
    """The address operand of a read or write."""
    return inst.operands[1] if inst.op in traits.WRITES else inst.operands[0]


def accessed_value(inst: Instruction) -> Value:
    """What a read yields or a write stores."""
    return inst.operands[0] if inst.op in traits.WRITES else inst


def access_of(inst: Instruction, layout: DataLayout) -> Access | None:
    if not traits.touches_memory(inst):
        return None
    if inst.op.startswith("llvm.lifetime."):
        return Access(True, objects_behind(inst.operands[-1]))
    if inst.op not in traits.READS and inst.op not in traits.WRITES:
        pointers = [each for each in inst.operands if each.type.is_pointer]
        if inst.template is None and pointers and inst.op != "call":  # built by a rule
            return Access(inst.type is void, frozenset().union(*map(objects_behind, pointers)))
        return Access(True)
    pointer, writes = pointer_of(inst), inst.op in traits.WRITES
    if pointer.type.count or not pointer.type.is_pointer:
        return Access(writes, objects_behind(pointer))
    size = layout.store_size(accessed_value(inst).type)
    if "vscale" in accessed_value(inst).type.text:
        size = 0
    return Access(writes, objects_behind(pointer), address_of(pointer, layout), size)
