"""A module as LLVM prints it. Functions are parsed on demand; the rest stays text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import count

from lanefit.ir.constants import lanes_of
from lanefit.ir.data_layout import DataLayout
from lanefit.ir.function import Function
from lanefit.ir.parser import Parser
from lanefit.ir.scanner import NAME, Scanner
from lanefit.ir.types import StructType, Type, array, ptr
from lanefit.ir.values import Constant, Items, Symbol
from lanefit.ir.writer import write_constant, write_function

TABLE_PREFIX = "lanefit.table."
WIDE_PREFIX = "lanefit.wide."  # of the function that holds the wide steps of a loop
_BUILTIN_SETJMP = "@llvm.eh.sjlj.setjmp"
_BLOCK_ADDRESS = re.compile(rf"blockaddress\(@({NAME}), %({NAME})\)")
_FIXED_VECTOR = re.compile(r"<\d+ x ")
_NAMED = re.compile(rf"%({NAME})")
_GROUP = re.compile(r" #(\d+)")
_STRING_ATTRIBUTE = re.compile(r'"([^"]*)"(?:="([^"]*)")?')
_INTRINSIC = re.compile(r"@llvm\.[\w.]+")
_WIDE_DECLARATION = re.compile(
    r"\ndeclare (?=[^\n]*<\d+ x )[^\n@]*(@llvm\.[\w.]+)\([^\n]*", re.MULTILINE
)


class Definition:
    """A defined function's place in the module: text until it is opened."""

    def __init__(self, module: Module, text: str) -> None:
        self.module, self.text = module, text
        self.opened: Function | None = None

    @property
    def header(self) -> str:
        return self.text[: self.text.index("\n")]

    @property
    def name(self) -> str:
        """As written, with its quotes if it has any."""
        match = re.search(rf"@({NAME})\(", self.text)
        assert match
        return match[1]

    def mentions_vectors(self) -> bool:
        if _FIXED_VECTOR.search(self.text):
            return True
        holders = self.module.vector_holders
        return bool(holders) and not holders.isdisjoint(_NAMED.findall(self.text))

    def set_attributes(self, changes: Mapping[str, str | None]) -> None:
        """Sets string attributes of the function, or drops those given as None."""
        self.close()
        header = self.header
        signature = self.module.parse_function(header)
        suffix = self.module.with_attributes(signature.suffix, changes)
        start = len(header) - len(f"{signature.suffix} {{")
        self.text = f"{header[:start]}{suffix} {{{self.text[len(header) :]}"

    def parse(self) -> Function:
        """A copy of the function to look at; the module keeps the text."""
        return self.module.parse_function(self.text)

    def open(self) -> Function:
        """The function to edit; the module is written from it."""
        self.opened = self.opened or self.parse()
        return self.opened

    def close(self) -> None:
        """Turns the edited function back into text, which takes far less memory."""
        if self.opened:
            self.text, self.opened = write_function(self.opened), None


class Module:
    def __init__(self, text: str) -> None:
        self.parts: list[str | Definition] = []
        end = 0
        while (start := text.find("\ndefine ", end) + 1) > 0:
            self.parts.append(text[end:start])
            end = text.index("\n}", start) + 2
            self.parts.append(Definition(self, text[start:end]))
        self.parts.append(text[end:])
        self._outside = "".join(part for part in self.parts if isinstance(part, str))
        self._labels = set(_BLOCK_ADDRESS.findall(text))
        self.takes_block_addresses = bool(self._labels)
        self.triple = self._setting("triple")
        self.triple_was_stated = bool(self.triple)
        self.data_layout_text = self._setting("datalayout")
        self._structs: dict[str, StructType] = {}
        self._new_groups: dict[str, str] = {}
        self._tables: dict[tuple[Constant, bool], Symbol] = {}
        self._number_offset = 0

    def _setting(self, name: str) -> str:
        match = re.search(rf'\ntarget {name} = "(.*)"', self._outside)
        return match[1] if match else ""

    def lines(self, pattern: str) -> Iterator[re.Match[str]]:
        """The lines outside functions that match, as they were read."""
        return re.finditer(rf"\n{pattern}", self._outside)

    def flag(self, name: str) -> str:
        """The value of a module flag, without its type or quotes; empty if there is none."""
        pattern = rf'!\d+ = !{{i32 \d, !"{name}", (?:i\d+ |!")([^"}}]*)'
        return next((match[1] for match in self.lines(pattern)), "")

    @cached_property
    def data_layout(self) -> DataLayout:
        return DataLayout(self.data_layout_text)

    def definitions(self) -> list[Definition]:
        return [part for part in self.parts if isinstance(part, Definition)]

    def declarations(self) -> list[Function]:
        return [self.parse_function(match[1]) for match in self.lines("(declare .*)")]

    def parse_function(self, text: str) -> Function:
        function = Function(self)
        Parser(self.named_type).function(text, function)
        function.labelled = [b for b in function.blocks if (function.name, b.name) in self._labels]
        return function

    def add(self, function: Function) -> Definition:
        definition = Definition(self, write_function(function))
        self.global_names.add(f"@{function.name}")
        self.parts += ["\n", definition, "\n"]
        return definition

    def declare(self, line: str) -> None:
        """Adds a declaration or a global, unless the module has that name already."""
        name = re.search(f"@{NAME}", line)
        assert name
        if name[0] not in self.global_names:
            self.global_names.add(name[0])
            self.parts.append(f"\n{line}\n")

    def number_apart(self, copy: int) -> None:
        """Gives this one of several forked copies its own numbers for new nodes and groups."""
        self._number_offset = copy << 26

    def adopt(self, parts: Iterable[str]) -> None:
        """Adds the parts that a forked copy of the module added."""
        for part in parts:
            if part.startswith(("\n!", "\nattributes ")):
                self.parts.append(part)
            else:
                self.declare(part.strip("\n"))

    def constant_table(self, lanes: Constant, *, opaque: bool = False) -> Symbol:
        """A global array with the lanes of a constant vector, aligned for any register.

        LLVM is not told that an opaque one is constant, and so leaves its loads where they are.
        """
        if (key := (lanes, opaque)) not in self._tables:
            items = Items(array(lanes.type.count, lanes.type.element), lanes_of(lanes) or ())
            kind = "global" if opaque else "constant"
            initializer = f"{kind} {items.type} {write_constant(items)}"
            name = f"{TABLE_PREFIX}{_digest(initializer)}"  # the same whichever function asks first
            self.declare(f"@{name} = private unnamed_addr {initializer}, align 128")
            self._tables[key] = Symbol(ptr, f"@{name}")
        return self._tables[key]

    def unused_name(self, stem: str) -> str:
        numbered = (f"{stem}.{number}" for number in count(len(self.global_names)))
        return next(name for name in numbered if f"@{name}" not in self.global_names)

    @cached_property
    def global_names(self) -> set[str]:
        names = {match[1] for match in self.lines(rf"(?:declare [^@\n]*)?(@{NAME})")}
        headers = (re.search(f"@{NAME}", each.text) for each in self.definitions())
        return names | {match[0] for match in headers if match}

    def scanner(self, text: str) -> Scanner:
        return Scanner(text, self.named_type)

    @cached_property
    def _struct_bodies(self) -> dict[str, str]:
        return {match[1]: match[2] for match in self.lines(rf"%({NAME}) = type (.*)")}

    def named_type(self, name: str) -> Type:
        if name not in self._structs:
            body = self._struct_bodies[name]
            scanner = self.scanner("{}" if body == "opaque" else body)
            self._structs[name] = StructType(f"%{name}", scanner.struct_body)
        return self._structs[name]

    @cached_property
    def vector_holders(self) -> frozenset[str]:
        """The names of the structs that hold a fixed vector, however deep."""
        bodies = self._struct_bodies
        if not any(map(_FIXED_VECTOR.search, bodies.values())):
            return frozenset()
        return frozenset(name for name in bodies if self.named_type(name).holds_vector)

    @cached_property
    def _groups(self) -> dict[str, str]:
        return {match[1]: match[2] for match in self.lines(r"attributes #(\d+) = \{ (.*) \}")}

    def attribute_text(self, header: str) -> str:
        """The function attributes that a header, or the end of one, refers to."""
        group = _GROUP.search(_blank_strings(header))
        return self._groups[group[1]] if group else ""

    @cached_property
    def returning_twice(self) -> frozenset[str]:
        """The functions that return twice. It is empty only if no call is marked so either."""
        if "returns_twice" not in self._outside and _BUILTIN_SETJMP not in self._outside:
            return frozenset()
        declared = (match[1] for match in self.lines("(declare .*)"))
        headers = (*declared, *(each.header for each in self.definitions()))
        marked = (each for each in headers if "returns_twice" in self.attribute_text(each).split())
        return frozenset({_BUILTIN_SETJMP, *(f"@{Definition(self, each).name}" for each in marked)})

    def string_attributes(self, header: str) -> dict[str, str]:
        return dict(_STRING_ATTRIBUTE.findall(self.attribute_text(header)))

    def with_attributes(self, suffix: str, changes: Mapping[str, str | None]) -> str:
        """A header's suffix with string attributes set, or dropped where None."""
        old = self.attribute_text(suffix)
        kept = _STRING_ATTRIBUTE.sub(lambda match: "" if match[1] in changes else match[0], old)
        added = (f'"{key}"="{value}"' for key, value in changes.items() if value is not None)
        text = " ".join([kept, *added]).strip()
        return suffix if text == old else self.with_attribute_text(suffix, text)

    def with_attribute_text(self, suffix: str, text: str) -> str:
        reference = f" #{self._group_for(text)}" if text else ""
        blanked = _blank_strings(suffix)
        place = _GROUP.search(blanked) or re.search(
            r"(?= (?:section|partition|comdat|align|gc|prefix|prologue|personality)\b| !|$)",
            blanked,
        )
        assert place
        return suffix[: place.start()] + reference + suffix[place.end() :]

    def _group_for(self, text: str) -> str:
        if text not in self._new_groups:
            # LLVM numbers them from 0.
            group = self._new_groups[text] = str(len(self._groups) + self._number_offset)
            self._groups[group] = text
            self.parts.append(f"\nattributes #{group} = {{ {text} }}\n")
        return self._new_groups[text]

    def metadata_node(self, body: str) -> str:
        """Adds a node and returns its reference. `!self` in the body stands for the node."""
        self._last_node += 1
        node = f"!{self._last_node + self._number_offset}"
        self.parts.append(f"\n{node} = {body.replace('!self', node)}\n")
        return node

    @cached_property
    def _last_node(self) -> int:
        start = self._outside.rfind("\n!")
        last = re.compile(r"\n!(\d+)").match(self._outside, max(start, 0))
        return int(last[1]) if last else 0

    def __str__(self) -> str:
        for definition in self.definitions():
            definition.close()
        text = "".join(part if isinstance(part, str) else part.text for part in self.parts)
        mentions = Counter(_INTRINSIC.findall(text))
        return _WIDE_DECLARATION.sub(lambda line: line[0] if mentions[line[1]] > 1 else "", text)


def _digest(text: str) -> str:
    from hashlib import blake2b  # slow to import, and seldom needed

    return blake2b(text.encode(), digest_size=16).hexdigest()


def _blank_strings(text: str) -> str:
    return re.sub(r'"[^"]*"', lambda match: "_" * len(match[0]), text)
