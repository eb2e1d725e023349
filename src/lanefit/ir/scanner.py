"""Reads types and constants from the text that LLVM prints, whose spacing is fixed."""

from __future__ import annotations

import re
from collections.abc import Callable

from lanefit.ir import types
from lanefit.ir.constants import vector_of, zero
from lanefit.ir.float_text import read_float
from lanefit.ir.types import ScalableType, Type
from lanefit.ir.values import Constant, Items, Number, Symbol

NAME = r'(?:[-\w$.]+|"[^"]*")'
_SCALAR = (
    r"(?:i\d+|half|bfloat|float|double|x86_fp80|fp128|ppc_fp128|void|label|metadata|token|x86_amx"
    r"|ptr(?: addrspace\(\d+\))?)(?![-\w$.])"
)
_PLAIN_TYPE = re.compile(rf"<(vscale x )?(\d+) x ({_SCALAR})>|{_SCALAR}")
_TYPE_START = re.compile(rf"[<\[{{%]|target\(|{_SCALAR}")
_NAME = re.compile(NAME)
_WORD = re.compile(r'[-+\w$.@!]*(?:"[^"]*"(?:="[^"]*")?)?')
_BRACKET = re.compile(r'[()]|"[^"]*"')
_INTEGER_LIST = re.compile(r"<(?:i\d+ (?:-?\d+|poison)(?:, |(?=>)))+>")
_VALUE_START = re.compile(
    r'[-%@!<\[{\d]|c"|(?:true|false|null|none|undef|poison|zeroinitializer|splat|asm|blockaddress'
    r"|dso_local_equivalent|no_cfi|ptrauth|getelementptr|bitcast|ptrtoint|ptrtoaddr|inttoptr|trunc"
    r"|addrspacecast|add|sub|mul|xor|extractelement|insertelement|shufflevector)\b"
)
_ASSEMBLY = re.compile(r'asm [a-z ]*"[^"]*", "[^"]*"')
_EXPRESSION_HEAD = re.compile(r"(?: [a-z]+(?:\(-?\d+, -?\d+\))?)*? (?=\()")
_plain_types: dict[str, Type] = {}


class Scanner:
    def __init__(self, text: str, named_type: Callable[[str], Type]) -> None:
        self.text, self.at, self._named_type = text, 0, named_type

    def accept(self, literal: str) -> bool:
        found = self.text.startswith(literal, self.at)
        if found:
            self.at += len(literal)
        return found

    def expect(self, literal: str) -> None:
        if not self.accept(literal):
            raise ValueError(f"expected {literal!r} at {self.text[self.at : self.at + 60]!r}")

    def take(self, pattern: re.Pattern[str]) -> str:
        """What the pattern matches here, or nothing."""
        if not (match := pattern.match(self.text, self.at)):
            return ""
        self.at = match.end()
        return match[0]

    def name(self) -> str:
        return self.take(_NAME)

    def word(self) -> str:
        """A keyword, number, global or string, with the parentheses attached to it."""
        start = self.at
        self.take(_WORD)
        if self.text.startswith("(", self.at):
            self.skip_parentheses()
        return self.text[start : self.at]

    def skip_parentheses(self) -> None:
        depth = 0
        for match in _BRACKET.finditer(self.text, self.at):
            depth += (match[0] == "(") - (match[0] == ")")
            if not depth:
                self.at = match.end()
                return

    def at_type(self) -> bool:
        return bool(_TYPE_START.match(self.text, self.at))

    def words_before_type(self) -> tuple[str, ...]:
        words = []
        while not self.at_type():
            words.append(self.word())
            self.expect(" ")
        return tuple(words)

    def attributes_before_value(self) -> str:
        """Parameter attributes, each followed by a space."""
        start = self.at
        while not _VALUE_START.match(self.text, self.at):
            self.accept("align ")
            self.word()
            self.expect(" ")
        return self.text[start : self.at]

    def type(self) -> Type:
        if match := _PLAIN_TYPE.match(self.text, self.at):
            self.at = match.end()
            return _plain_types.get(match[0]) or _plain_type(match[0])
        if self.accept("%"):
            return self._named_type(self.name())
        if self.accept("["):
            return types.array(*self._sequence("]"))
        if self.text.startswith(("{", "<{"), self.at):
            fields, packed = self.struct_body()
            return types.struct(*fields, packed=packed)
        if self.accept("<"):
            return types.vector(*self._sequence(">"))
        return types.opaque(self.word())

    def _sequence(self, closer: str) -> tuple[int, Type]:
        length = int(self.word())
        self.expect(" x ")
        item = self.type()
        self.expect(closer)
        return length, item

    def struct_body(self) -> tuple[tuple[Type, ...], bool]:
        packed, fields = self.accept("<"), []
        self.expect("{")
        while not (self.accept(" }") or self.accept("}")):
            self.accept(",")
            self.expect(" ")
            fields.append(self.type())
        if packed:
            self.expect(">")
        return tuple(fields), packed

    def typed_constant(self) -> Constant:
        type_ = self.type()
        self.expect(" ")
        return self.constant(type_)

    def constant(self, type_: Type) -> Constant:
        start = self.at
        if self.text[start] in "<[{":
            return self._items(type_)
        if self.take(_ASSEMBLY):
            return Symbol(type_, self.text[start : self.at])
        word = self.word()
        if word[0] in "-0123456789":
            return Number(type_, read_float(word, type_) if type_.is_float else int(word))
        if word in ("true", "false"):
            return Number(type_, word == "true")
        if word == "zeroinitializer":
            return zero(type_)
        if word == "splat" and not isinstance(type_, ScalableType):
            self.expect(" (")
            lane = self.typed_constant()
            self.expect(")")
            if isinstance(lane, Number):
                return Number(type_, lane.value)
            return vector_of([lane] * type_.count)
        if word in ("dso_local_equivalent", "no_cfi"):
            self.expect(" @")
            self.name()
        elif word.isalpha() and word not in _WHOLE_WORDS and self.take(_EXPRESSION_HEAD):
            self.skip_parentheses()
        return Symbol(type_, self.text[start : self.at])

    def integer_list(self) -> list[int | None] | None:
        """The lanes of `<i32 1, i32 poison>`, read in one step: masks can be very long."""
        if not (text := self.take(_INTEGER_LIST)):
            return None
        words = text[1:-1].replace(",", "").split(" ")[1::2]
        return [None if word == "poison" else int(word) for word in words]

    def _items(self, type_: Type) -> Constant:
        if lanes := self.integer_list():
            element = type_.element
            unknown = Symbol(element, "poison")
            return vector_of([unknown if n is None else Number(element, n) for n in lanes])
        opener = self.take(_OPENER)
        items = []
        while self.at_type():
            items.append(self.typed_constant())
            self.accept(", ")
        self.expect(opener[::-1].translate(_CLOSERS))
        return vector_of(items) if type_.count else Items(type_, items)


_WHOLE_WORDS = frozenset({"null", "none", "undef", "poison"})
_OPENER = re.compile(r"<\{ ?|\{ ?|<|\[")
_CLOSERS = str.maketrans("<{[", ">}]")


def _plain_type(text: str) -> Type:
    match = _PLAIN_TYPE.match(text)
    assert match
    type_: Type
    if match[2]:
        shape = types.scalable if match[1] else types.vector
        type_ = shape(int(match[2]), _plain_type(match[3]))
    elif text[0] == "i":
        type_ = types.integer(int(text[1:]))
    elif text.startswith("ptr"):
        type_ = types.pointer(int(text[len("ptr addrspace(") : -1] or 0))
    else:
        type_ = types.FLOATS.get(text) or types.opaque(text)
    _plain_types[text] = type_
    return type_


def parse_type(text: str) -> Type:
    """A type that mentions no named struct."""
    return Scanner(text, lambda name: types.opaque(f"%{name}")).type()


def unquoted(name: str) -> str:
    """A name as it is outside the IR, without quotes and escapes."""
    return unescaped(name.strip('"')).decode(errors="replace")


def unescaped(text: str) -> bytes:
    return re.sub(
        rb"\\(\\|[\da-fA-F]{2})",
        lambda m: b"\\" if m[1] == b"\\" else bytes([int(m[1], 16)]),
        text.encode(),
    )
