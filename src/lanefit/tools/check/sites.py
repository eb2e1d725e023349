"""Reads the declarations and calls of `llvm.*` functions from IR as the user wrote it.

LLVM's parser stops at the first bad one, so these cannot come from its print. Anything here that
does not parse is passed over: LLVM will name the syntax error.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from lanefit.intrinsics.mangling import FunctionType
from lanefit.ir import types
from lanefit.ir.scanner import NAME, parse_type, unquoted
from lanefit.ir.types import StructType, Type
from lanefit.tools.check.locator import Locator

_CALLEE = re.compile(r'@(llvm\.[-\w$.]*|"llvm\.[^"]*")')
_KEYWORD = re.compile(r"(?<![-\w$.%@!])(?:declare|call|invoke|callbr)(?![-\w$.:])")
_TYPE_DEFINITION = re.compile(rf"%({NAME})\s*=\s*type\b")
_TOKEN = re.compile(r'\s*([%@!#]?(?:[-+\w$.]+|"[^"]*")|\S)')
_SIMPLE = re.compile(rf"i\d+|{'|'.join(types.FLOATS)}|void|label|metadata|token|x86_amx")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


class Argument(NamedTuple):
    type: Type
    offset: int
    value: str  # its last word, which is all of a name or a number


class Site(NamedTuple):
    name: str
    spelling: str  # of the name, with any quotes
    type: FunctionType
    arguments: list[Argument]
    offset: int
    is_call: bool


def find_sites(locator: Locator) -> Iterator[Site]:
    keywords = list(_KEYWORD.finditer(locator.code))
    named = _NamedTypes(locator)
    for callee in _CALLEE.finditer(locator.text):
        place = bisect_right(keywords, callee.start(), key=re.Match.start)
        if place and locator.code[callee.start()] == "@":  # else in a comment or a string
            try:
                yield _Reader(locator, keywords[place - 1].end(), named).site(
                    callee, is_call=keywords[place - 1][0] != "declare"
                )
            except (ValueError, RecursionError):
                continue


class _NamedTypes:
    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        self._read: dict[str, Type] = {}

    @cached_property
    def _bodies(self) -> dict[str, int]:
        found = _TYPE_DEFINITION.finditer(self._locator.code)
        return {self._locator.name_at(each, 1): each.end() for each in found}

    def get(self, spelling: str) -> Type:
        if (name := unquoted(spelling[1:])) not in self._bodies:
            raise ValueError(f"{spelling} is not defined")
        if name not in self._read:
            body: Type = types.struct()  # until it is read: a typed pointer may lead back here
            self._read[name] = StructType(spelling, lambda: (body.members(), body.text[0] == "<"))
            reader = _Reader(self._locator, self._bodies[name], self)
            body = body if reader.accept("opaque") else reader.type()
            if not isinstance(body, StructType):  # only another name for that type
                self._read[name] = body
        return self._read[name]


class _Reader:
    """Unlike `ir.scanner`, it takes any spacing, comments and typed pointers."""

    def __init__(self, locator: Locator, at: int, named: _NamedTypes) -> None:
        self._locator, self._named = locator, named
        self.token, self.offset, self._end = "", at, at
        self.next()

    def next(self) -> str:
        taken, match = self.token, _TOKEN.match(self._locator.code, self._end)
        if not (match or taken):
            raise ValueError("the text ends")
        self.offset, self._end = match.span(1) if match else (self._end, self._end)
        self.token = self._locator.text[self.offset : self._end]
        return taken

    def accept(self, token: str) -> bool:
        return self.token == token and bool(self.next())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise ValueError(f"expected {token}")

    def skip(self) -> str:
        """One token, or all that a pair of brackets holds."""
        token = self.next()
        if closer := _CLOSERS.get(token):
            while not self.accept(closer):
                self.skip()
        return token

    def site(self, callee: re.Match[str], *, is_call: bool) -> Site:
        while not self._at_type():
            self.skip()
        stated = self.type()
        if self.offset != callee.start():
            raise ValueError("the name is not the callee")
        self.next()
        arguments, variadic = self._arguments()
        if not isinstance(stated, FunctionType):
            stated = FunctionType(stated, (each.type for each in arguments), variadic)
        return Site(unquoted(callee[1]), callee[0], stated, arguments, callee.start(), is_call)

    def _arguments(self) -> tuple[list[Argument], bool]:
        self.expect("(")
        arguments, variadic = [], False
        while not self.accept(")"):
            self.accept(",")
            if variadic := self.accept("..."):
                continue
            offset, type_, value = self.offset, self.type(), ""
            while self.token not in (",", ")"):
                value = self.skip()
            arguments.append(Argument(type_, offset, value))
        return arguments, variadic

    def _at_type(self) -> bool:
        starts = self.token in ("<", "[", "{", "ptr", "target") or self.token.startswith("%")
        return starts or bool(_SIMPLE.fullmatch(self.token))

    def type(self) -> Type:
        type_ = self._plain_type()
        while self.token in ("*", "addrspace", "("):
            if self.token == "(":
                arguments, variadic = self._arguments()
                type_ = FunctionType(type_, (each.type for each in arguments), variadic)
            else:
                type_ = self._pointer()
                self.expect("*")
        return type_

    def _plain_type(self) -> Type:
        if not self._at_type():
            raise ValueError("expected a type")
        match token := self.next():
            case "ptr":
                return self._pointer()
            case "{":
                return self._struct(packed=False)
            case "<" if self.accept("{"):
                return self._struct(packed=True)
            case "<" if self.accept("vscale"):
                self.expect("x")
                return types.scalable(*self._sequence(">"))
            case "<":
                return types.vector(*self._sequence(">"))
            case "[":
                return types.array(*self._sequence("]"))
            case "target":
                self.expect("(")
                words = [self.next()]
                while self.accept(","):
                    words.append(self.type().text if self._at_type() else self.next())
                self.expect(")")
                return types.opaque(f"target({', '.join(words)})")
        return self._named.get(token) if token[0] == "%" else parse_type(token)

    def _pointer(self) -> Type:
        if not self.accept("addrspace"):
            return types.ptr
        self.expect("(")
        space = int(self.next())
        self.expect(")")
        return types.pointer(space)

    def _sequence(self, closer: str) -> tuple[int, Type]:
        count = int(self.next())
        self.expect("x")
        item = self.type()
        self.expect(closer)
        return count, item

    def _struct(self, *, packed: bool) -> Type:
        fields = []
        while not self.accept("}"):
            self.accept(",")
            fields.append(self.type())
        if packed:
            self.expect(">")
        return types.struct(*fields, packed=packed)
