"""Finds the entries and calls that would pass vectors differently under other features."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from lanefit.ir import opcodes
from lanefit.ir.function import Function
from lanefit.ir.module import Definition, Module
from lanefit.ir.scanner import NAME
from lanefit.ir.types import Type, f32, f64, i1, i8, i16, i32, i64
from lanefit.ir.values import Instruction, Symbol
from lanefit.llvm import client
from lanefit.llvm.thunks import Changes
from lanefit.targets import registry
from lanefit.targets.target import Target

WIDTH_LIMIT = "min-legal-vector-width"  # clang's; below 512 it can turn the zmm registers off
_PASSING_FEATURES = ("sse2", "avx", "avx512f", "avx512bw", "avx512fp16")
_CALL = re.compile(r"\b(?:call|invoke|callbr) (?![^@\n]*@llvm\.).*")
_NEEDS_ITS_FRAME = re.compile(
    r"musttail call|\bswifterror\b|\binalloca\b|\bpreallocated\b| gc \""
    r"|@llvm\.(?:returnaddress|addressofreturnaddress|frameaddress|localescape|coro\.)"
)
_GLOBAL = re.compile(rf"@({NAME})(\(?)")


@dataclass
class Crossings:
    """Where one function passes vectors that a change of its features would move."""

    function: Function
    changes: Changes
    entry: bool
    calls: list[Instruction]

    def can_be_rerouted(self, definition: Definition) -> bool:
        """A thunk cannot pass on variable arguments, operand bundles or a function's own frame."""
        function = self.function
        if _NEEDS_ITS_FRAME.search(definition.text):
            return False
        if self.entry and (function.variadic or function.module.takes_block_addresses):
            return False
        extra_operands = {"call": 1, "invoke": 3}
        return all(
            len(call.operands) - call.argument_count == extra_operands.get(call.op)
            for call in self.calls
        )

    def without(self, closed: frozenset[str]) -> Crossings:
        """What is left if the functions of these names may change how they are called."""
        calls = [call for call in self.calls if _callee_name(call) not in closed]
        entry = self.entry and self.function.name not in closed
        return Crossings(self.function, self.changes, entry, calls)


def _callee_name(call: Instruction) -> str:
    return call.callee.text[1:] if isinstance(call.callee, Symbol) else ""


def _is_limited(definition: Definition) -> bool:
    limit = definition.module.string_attributes(definition.header).get(WIDTH_LIMIT, "")
    return limit.isdigit() and int(limit) < 512


def within_limit(definition: Definition, own: Target) -> Target:
    """The target for a function that keeps all its attributes."""
    if own.register_bits < 512 or not _is_limited(definition):
        return own
    return registry.for_machine(own.triple, own.cpu, f"{own.features},-avx512f".lstrip(","))


def crossings(definition: Definition, old: Target, new: Target) -> Crossings | None:
    passing = "\n".join([definition.header, *_CALL.findall(definition.text)])
    if not Definition(definition.module, passing).mentions_vectors():
        return None
    if not (changes := _changes(definition, old, new)):
        return None
    function = definition.parse()
    entry = any(map(changes, (function.result, *(each.type for each in function.arguments))))
    calls = [
        inst
        for inst in function.instructions()
        if inst.op in opcodes.CALLS and any(changes(each.type) for each in (inst, *inst.operands))
    ]
    return Crossings(function, changes, entry, calls) if entry or calls else None


def _changes(definition: Definition, old: Target, new: Target) -> Changes | None:
    if registry.architecture(old.triple) != "x86_64":
        return None
    before, after = (
        client.implied_features(old.triple, each.cpu, each.features, _PASSING_FEATURES)
        for each in (old, new)
    )
    if before == after and not ("avx512f" in before and _is_limited(definition)):
        return None
    unchanged_bits = 256 if "avx" in before & after else 128 if "sse2" in before & after else 0
    lane_bits = definition.module.data_layout.lane_bits

    def moves(type_: Type) -> bool:
        usual = type_.is_pointer or type_.element in (i8, i16, i32, i64, f32, f64)
        settled = usual or (before == after and type_.element is not i1 and type_.bits == 16)
        return not settled or type_.count * lane_bits(type_) > unchanged_bits

    return lambda type_: any(map(moves, type_.vectors()))


def closed_functions(module: Module, new_targets: Mapping[Definition, Target]) -> frozenset[str]:
    """Functions that nothing can call but those that change to the same features as they do."""
    escaping = {match[1] for line in module.lines("[@!].*") for match in _GLOBAL.finditer(line[0])}
    targets: dict[str, set[Target | None]] = {}
    local = set()
    for definition in module.definitions():
        mentions = _GLOBAL.findall(definition.text)
        if re.match(r"define (?:internal|private) ", definition.text):
            local.add(mentions[0][0])
        for name, is_called in mentions:
            targets.setdefault(name, set()).add(new_targets.get(definition))
            if not is_called:
                escaping.add(name)
    return frozenset(
        name for name in local - escaping if len(targets[name]) == 1 and None not in targets[name]
    )
