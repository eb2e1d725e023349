"""Reads a target from a TOML file. docs/targets.md describes the format."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

from lanefit.errors import LanefitError, UsageError
from lanefit.intrinsics.table import lookup
from lanefit.ir import opcodes, traits
from lanefit.ir.types import Type, f32, f64, half, i1, is_power_of_two
from lanefit.llvm import client
from lanefit.targets.target import GENERIC_OPERATIONS, INTEGERS, RestrictedTarget, Target

VERSION = 1
_TEXTS = ("name", "summary", "triple", "cpu", "features")
_KEYS = ("version", *_TEXTS, "register-bits", "registers", "elements", "lane-counts", "native")
_ELEMENTS: dict[str, Type] = {each.text: each for each in (*INTEGERS, half, f32, f64)}
_ALWAYS_NATIVE = ("load", "store", "bitcast", "freeze")
_ARCHITECTURES = (
    "i686 aarch64 arm riscv64 riscv32 hexagon powerpc64 mips64 s390x loongarch64 wasm32 amdgcn"
    " nvptx64 sparc ve avr msp430 bpf lanai xcore"
).split()
_WIDEST_REGISTER = 1 << 16


def load(path: str) -> Target:
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: error: {error.strerror}") from None
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"{path}: error: not valid TOML: {error}") from None
    return _Description(path, table).target()


class _Description:
    def __init__(self, path: str, table: dict[str, Any]) -> None:
        self._path, self._table = path, table

    def target(self) -> Target:
        if (version := self._number("version", self._required("version"))) != VERSION:
            self._fail("version", f"this lanefit reads version {VERSION}, not {version}")
        for key in self._table:
            if key not in _KEYS:
                self._fail(key, f"unknown key{_hint(key, _KEYS)}")
        widths = self._register_widths()
        elements = self._elements("elements", self._required("elements"), _ELEMENTS)
        if too_wide := sorted(each.text for each in elements if 2 * each.bits > max(widths)):
            self._fail("elements", f"a register has no room for two lanes of {too_wide[0]}")
        most_lanes = max(widths) // 8
        padded_counts = frozenset(1 << n for n in range(1, most_lanes.bit_length()))
        counts = self._lane_counts(most_lanes) or padded_counts
        # Padding can make any power of two, so it serves only if all of them are permitted.
        pads = counts == padded_counts
        name, summary, triple, cpu, features = map(self._text, _TEXTS)
        self._check_machine(triple, cpu, features)
        return RestrictedTarget(
            name or Path(self._path).stem,
            summary,
            triple,
            cpu,
            features,
            family="described" if pads else "restricted",
            register_bits=max(widths),
            smallest_register_bits=min(widths),
            registers=self._number("registers", self._table.get("registers", 16), least=4),
            elements=elements | {i1},
            mask_registers=True,
            fuses_loops=pads,
            native=self._native(elements | {i1}),
            lane_counts=counts,
        )

    def _check_machine(self, triple: str, cpu: str, features: str) -> None:
        """Without a triple, a name need only be known for some architecture."""
        if triple and not client.knows_architecture(triple):
            self._fail("triple", f"LLVM knows no architecture '{triple.partition('-')[0]}'")
        for key, machine in (("cpu", (cpu, "")), ("features", ("", features))):
            triples = [triple] if triple else _ARCHITECTURES
            if any(machine) and all(_why_unknown(each, *machine) for each in triples):
                anywhere = f"LLVM knows '{cpu if key == 'cpu' else features}' for no architecture"
                self._fail(key, _why_unknown(triple, *machine) if triple else anywhere)

    def _fail(self, key: str, problem: str) -> NoReturn:
        raise UsageError(f"{self._path}: error: key '{key}': {problem}")

    def _required(self, key: str) -> Any:
        if key not in self._table:
            self._fail(key, "it is missing")
        return self._table[key]

    def _text(self, key: str) -> str:
        text = self._table.get(key, "")
        if not isinstance(text, str):
            self._fail(key, f"expected a string, found {text!r}")
        if key not in ("name", "summary") and not re.fullmatch(r"[-+.,\w]*", text, re.ASCII):
            self._fail(key, f"{text!r} has characters that no {key} of LLVM's has")
        return text

    def _number(self, key: str, value: object, least: int = 1) -> int:
        if not isinstance(value, int) or isinstance(value, bool) or value < least:
            self._fail(key, f"expected a whole number, {least} or more, found {value!r}")
        return value

    def _list(self, key: str, value: object) -> list[Any]:
        if not isinstance(value, list) or not value:
            self._fail(key, f"expected a list that is not empty, found {value!r}")
        return value

    def _register_widths(self) -> list[int]:
        key = "register-bits"
        value = self._required(key)
        listed = self._list(key, value) if isinstance(value, list) else [value]
        widths = [self._number(key, each, least=16) for each in listed]
        for width in widths:
            if not is_power_of_two(width) or width > _WIDEST_REGISTER:
                self._fail(key, f"expected a power of two up to {_WIDEST_REGISTER}, found {width}")
        return widths

    def _lane_counts(self, most: int) -> frozenset[int]:
        key = "lane-counts"
        listed = self._list(key, self._table[key]) if key in self._table else ()
        counts = frozenset(self._number(key, each, least=2) for each in listed)
        if max(counts, default=0) > most:
            self._fail(key, f"a register has room for {most} lanes at most, not {max(counts)}")
        return counts

    def _elements(self, key: str, names: object, known: dict[str, Type]) -> frozenset[Type]:
        listed = self._list(key, names)
        for name in listed:
            if not isinstance(name, str) or name not in known:
                self._fail(key, f"{name!r} is not one of {', '.join(known)}")
        return frozenset(known[name] for name in listed)

    def _native(self, elements: frozenset[Type]) -> dict[str, frozenset[Type]]:
        table = self._required("native")
        if not isinstance(table, dict):
            self._fail("native", f"expected a table of operations, found {table!r}")
        known = {each.text: each for each in (i1, *_ELEMENTS.values()) if each in elements}
        native = {}
        for op, names in _flattened(table):
            key = f"native.{op}"
            if op not in GENERIC_OPERATIONS:
                self._fail(key, f"unknown operation{_hint(op, GENERIC_OPERATIONS)}")
            native[op] = elements if names == "all" else self._elements(key, names, known)
            if names != "all" and (kind := _kind_of_operands(op)):
                for element in sorted(native[op], key=str):
                    if element.is_float != (kind == "floats"):
                        self._fail(key, f"its operands are {kind}, and {element} is not")
        return native | dict.fromkeys(_ALWAYS_NATIVE, elements)


def _why_unknown(triple: str, cpu: str, features: str) -> str:
    try:
        client.check_machine(triple, cpu, features)
    except UsageError as error:
        return str(error)
    except LanefitError:  # without a code generator, LLVM has no list to look in
        pass
    return ""


def _kind_of_operands(op: str) -> str:
    """Nothing for an operation that takes lanes of either kind."""
    op = traits.REDUCTIONS.get(op, op)
    if signature := lookup(op):
        first = signature.parameters[0]
        slot = first if first.source is None else signature.overloads[first.source]
        return {"float": "floats", "int": "integers"}.get(getattr(slot, "kind", ""), "")
    if op in opcodes.FLOAT_BINARY or op in ("fneg", "fcmp") or op.startswith("fp"):
        return "floats"
    on_integers = ("icmp", "trunc", "zext", "sext", "uitofp", "sitofp")
    return "integers" if op in opcodes.INTEGER_BINARY or op in on_integers else ""


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `llvm.smin = ...` as a table in a table."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _hint(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    near = [f"llvm.{name}"] if f"llvm.{name}" in names else get_close_matches(name, names, 1)
    return f"; did you mean '{near[0]}'?" if near else ""
