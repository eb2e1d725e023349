"""As much of MIR's text as the allocator must read and change."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

_FUNCTION = re.compile(r"^---\n(name:.*?)^\.\.\.$", re.MULTILINE | re.DOTALL)
_OPCODE = re.compile(r"(?:^| )([A-Z]\w*)")
_REGISTER = re.compile(
    r"((?:(?:implicit-def|implicit|undef|dead|killed|early-clobber|renamable|internal) )*)"
    r"(?:%(\d+)(?:\.(\w+))?(?::\w+)?|\$(\w+))(?:\([sp<][^)]*\))?"
)
_NUMBERED = re.compile(r"([sva]gpr)(\d+)")
_DEFINITION = re.compile(r'^  define ([^@]*)@("[^"]*"|[^(]*)(.*)(?s:.*?)^  }$', re.MULTILINE)


@dataclass(frozen=True)
class Mention:
    """A register among an instruction's operands."""

    start: int
    end: int
    flags: tuple[str, ...]
    is_result: bool
    virtual: int | None
    subregister: str
    physical: str

    @property
    def is_implicit(self) -> bool:
        return "implicit" in self.flags or "implicit-def" in self.flags

    @property
    def half(self) -> str:
        """`lo16` or `hi16` if it names half of a dword."""
        halves = re.findall("lo16|hi16", self.subregister or self.physical)
        return str(halves[0]) if len(halves) == 1 else ""


class Instruction:
    def __init__(self, line: str) -> None:
        # What follows the operands may hold the user's names, which are not to be searched.
        operands_end = re.search(r",? debug-location | :: |$", line)
        assert operands_end
        self.text, self.rest = line[: operands_end.start()], line[operands_end.start() :]
        searched = re.sub(r'"[^"]*"|@[\w.$]+|%stack\.[\w.$]+', lambda m: "_" * len(m[0]), self.text)
        opcode = _OPCODE.search(searched)
        self.opcode = opcode[1] if opcode else ""
        symbol = re.search(r', @("[^"]*"|[-\w.$]+)', self.text)
        self.symbol = _ir_name(symbol[1]) if symbol else ""  # the callee, in a direct call
        results_end = opcode.start() if opcode else 0
        self.mentions = [
            Mention(
                *match.span(),
                tuple(match[1].split()),
                match.start() < results_end or "implicit-def" in match[1],
                int(match[2]) if match[2] else None,
                match[3] or "",
                match[4] or "",
            )
            for match in _REGISTER.finditer(searched)
        ]

    def with_registers(self, name_of: Callable[[Mention], str]) -> str:
        """The line with each register for which there is a name replaced."""
        text = self.text
        for mention in reversed(self.mentions):
            if name := name_of(mention):
                stale = {"dead", "killed", "undef"} if mention.is_result else {"killed"}
                flags = [flag for flag in mention.flags if flag not in stale]
                text = text[: mention.start] + " ".join([*flags, name]) + text[mention.end :]
        return text + self.rest


@dataclass(eq=False)
class Block:
    heading: str
    successor_line: str = ""
    live_in: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    @property
    def number(self) -> int:
        return int(re.findall(r"\d+", self.heading)[0])

    @property
    def successors(self) -> list[int]:
        return [int(each) for each in re.findall(r"%bb\.(\d+)", self.successor_line)]

    def __str__(self) -> str:
        live_in = "liveins: " + ", ".join(self.live_in) if self.live_in else ""
        lines = [*filter(None, (self.successor_line, live_in)), "", *self.lines]
        return f"  {self.heading}\n" + "".join(f"    {line}\n" for line in lines) + "\n"


class Function:
    def __init__(self, text: str) -> None:
        self.header, _, self._body = text.partition("\nbody:")
        self.name = _unquoted(self.header.partition("\n")[0].removeprefix("name:").strip())
        self.is_kernel = self.setting("isEntryFunction") == "true"
        self.prefix = ""  # what precedes its name in the IR
        self.attributes: dict[str, str] = {}  # those that are strings in the IR

    @cached_property
    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        for line in filter(None, map(str.strip, self._body.splitlines()[1:])):
            if line.startswith("bb."):
                blocks.append(Block(line))
            elif line.startswith("successors:"):
                blocks[-1].successor_line = line
            elif line.startswith("liveins:"):
                blocks[-1].live_in = re.findall(r"\$\w+", line)
            else:
                blocks[-1].lines.append(line)
        return blocks

    def setting(self, name: str) -> str:
        match = re.search(rf"^ *{name}: *(.*)", self.header, re.MULTILINE)
        return match[1].strip("'") if match else ""

    def set(self, name: str, value: str) -> None:
        """Replaces a setting, with the list under it if it has one."""
        pattern = re.compile(rf"^( *){name}:.*(?:\n\1 .*)*", re.MULTILINE)
        self.header = pattern.sub(lambda match: f"{match[1]}{name}: {value}", self.header, count=1)

    def append(self, name: str, item: str) -> None:
        """Adds to one of the outermost lists."""
        pattern = re.compile(rf"^{name}:.*((?:\n .*)*)", re.MULTILINE)
        self.header = pattern.sub(lambda old: f"{name}:{old[1]}\n  - {item}", self.header, count=1)

    def register_classes(self) -> dict[int, str]:
        listed = re.findall(r"- \{ id: (\d+), class: (\w+)", self.header)
        return {int(number): name for number, name in listed}

    def __str__(self) -> str:
        return f"{self.header}\nbody: |\n" + "".join(map(str, self.blocks))


class Module:
    def __init__(self, text: str) -> None:
        self._text = text

    def functions(self) -> Iterator[Function]:
        """Callees come first, and so not in the order of the IR."""
        groups = dict(re.findall(r"^  attributes #(\d+) = (.*)", self._text, re.MULTILINE))
        definitions = {_ir_name(match[2]): match for match in _DEFINITION.finditer(self._text)}
        for function in map(Function, _FUNCTION.findall(self._text)):
            if definition := definitions.get(function.name):
                group = re.search(r" #(\d+)", re.sub(r'"[^"]*"', "", definition[3]))
                pairs = re.findall(r'"([^"]*)"(?:="([^"]*)")?', groups[group[1]] if group else "")
                function.prefix, function.attributes = definition[1], dict(pairs)
            yield function

    def with_functions(self, functions: Sequence[Function]) -> str:
        """The text, given every function in order.

        The IR's definitions take that order too. A resumed llc follows it, and can count a
        kernel's registers only after those of its callees.
        """
        documents, rank = iter(functions), {each.name: n for n, each in enumerate(functions)}
        found = _DEFINITION.finditer(self._text)
        definitions = iter(sorted(found, key=lambda match: rank.get(_ir_name(match[2]), -1)))
        text = _DEFINITION.sub(lambda _: next(definitions)[0], self._text)
        return _FUNCTION.sub(lambda _: f"---\n{next(documents)}...", text)


def _unquoted(scalar: str) -> str:
    """Of a YAML scalar."""
    if scalar.startswith("'"):
        return scalar[1:-1].replace("''", "'")
    return scalar[1:-1] if scalar.startswith('"') else scalar


def _ir_name(spelling: str) -> str:
    escaped = spelling.strip('"').encode()
    raw = re.sub(rb"\\([0-9A-F]{2})", lambda match: bytes.fromhex(match[1].decode()), escaped)
    return raw.decode(errors="replace")


def numbered(name: str) -> Iterator[tuple[str, int]]:
    """The file and the number of each register in a tuple such as `sgpr4_sgpr5`."""
    return ((file, int(number)) for file, number in _NUMBERED.findall(name))


def tuple_name(file: str, first: int, count: int = 1) -> str:
    return "$" + "_".join(f"{file}{number}" for number in range(first, first + count))
