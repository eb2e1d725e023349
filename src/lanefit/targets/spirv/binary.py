"""Edits to the binary that LLVM writes, where its back end offers no way to ask for them."""

from __future__ import annotations

from array import array
from collections.abc import Collection
from itertools import chain
from typing import NamedTuple

_HEADER_WORDS = 5
_ENTRY_POINT, _EXECUTION_MODE, _CAPABILITY, _TYPE_VOID, _TYPE_INT = 15, 16, 17, 19, 21
_TYPE_FORWARD_POINTER, _CONSTANT, _CONSTANT_NULL, _DECORATE = 39, 43, 46, 71
_FLOAT_ARITHMETIC = (129, 131, 133, 136)  # OpFAdd, OpFSub, OpFMul and OpFDiv
_TYPE_POINTER, _FUNCTION = 32, 54
_NAME = 5
# OpCopyMemorySized, the two OpPtrAccessChains, and conversions of pointers to and from anything.
_ON_ADDRESSES = (64, 67, 70, 117, 120, 121, 122, 123)
_ON_ANY_TYPE = (61, 124, 169, 245)  # OpLoad, OpBitcast, OpSelect and OpPhi
_NO_CONTRACTION = 42
_PRESERVE_MODE, _PRESERVE_CAPABILITY = 4461, 4466  # SignedZeroInfNanPreserve
_FLOAT_CONTROLS_VERSION = 0x10400  # before 1.4 they are an extension


class _Instruction(NamedTuple):
    opcode: int
    operands: tuple[int, ...]


class Binary:
    def __init__(self, code: bytes) -> None:
        words, at = array("I", code), _HEADER_WORDS
        self._header, self._instructions = words[:at], list[_Instruction]()
        while at < len(words):
            length, opcode = divmod(words[at], 1 << 16)
            self._instructions.append(_Instruction(opcode, tuple(words[at + 1 : at + length])))
            at += length

    def __bytes__(self) -> bytes:
        encoded = ((1 + len(rest) << 16 | opcode, *rest) for opcode, rest in self._instructions)
        return array("I", chain(self._header, *encoded)).tobytes()

    def _operands(self, *opcodes: int) -> list[tuple[int, ...]]:
        return [each.operands for each in self._instructions if each.opcode in opcodes]

    def function_with_addresses(self) -> str | None:
        """The name of one that treats a pointer as a number, which a shader cannot."""
        pointers, function = {operands[0] for operands in self._operands(_TYPE_POINTER)}, 0
        for opcode, operands in self._instructions:
            function = operands[1] if opcode == _FUNCTION else function
            if opcode in _ON_ADDRESSES or (opcode in _ON_ANY_TYPE and operands[0] in pointers):
                names = (each[1:] for each in self._operands(_NAME) if each[0] == function)
                return array("I", next(names, ())).tobytes().rstrip(b"\0").decode(errors="replace")
        return None

    def spell_out_zeros(self) -> None:
        """LLVM writes an integer 0 as OpConstantNull, but a struct's index must be a constant."""
        words = {type_ for type_, bits, _ in self._operands(_TYPE_INT) if bits == 32}
        for n, (opcode, operands) in enumerate(self._instructions):
            if opcode == _CONSTANT_NULL and operands[0] in words:
                self._instructions[n] = _Instruction(_CONSTANT, (*operands, 0))

    def preserve_special_floats(self, widths: Collection[int]) -> None:
        """Otherwise a shader's driver may assume that there are no NaNs, infinities or -0."""
        entries = [operands[1] for operands in self._operands(_ENTRY_POINT)]
        if not (widths and entries and self._header[1] >= _FLOAT_CONTROLS_VERSION):
            return
        last = max(n for n, each in enumerate(self._instructions) if each.opcode == _ENTRY_POINT)
        self._instructions[last + 1 : last + 1] = [
            _Instruction(_EXECUTION_MODE, (entry, _PRESERVE_MODE, bits))
            for entry in entries
            for bits in sorted(widths)
        ]
        self._instructions.insert(0, _Instruction(_CAPABILITY, (_PRESERVE_CAPABILITY,)))

    def forbid_contraction(self) -> None:
        """Otherwise a shader's driver may fuse and reassociate. Decorations precede the types."""
        types = range(_TYPE_VOID, _TYPE_FORWARD_POINTER + 1)
        first = next(n for n, each in enumerate(self._instructions) if each.opcode in types)
        self._instructions[first:first] = [
            _Instruction(_DECORATE, (operands[1], _NO_CONTRACTION))
            for operands in self._operands(*_FLOAT_ARITHMETIC)
        ]
