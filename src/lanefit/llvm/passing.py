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
_CALLEE = re.compile(rf"([@%])({NAME})\(")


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


def _passing_lines(definition: Definition) -> list[str]:
    """The header and the calls, as far as they pass vectors."""
    if not definition.mentions_vectors():
        return []
    lines = definition.header, *_CALL.findall(definition.text)
    return [line for line in lines if Definition(definition.module, line).mentions_vectors()]


def borrowed_conventions(owns: Mapping[Definition, Target | None]) -> dict[Definition, Target]:
    """A function that states no machine passes vectors as those do that it exchanges them with."""
    if all(owns.values()) or not any(owns.values()):
        return {}
    lines = {each: passing for each in owns if (passing := _passing_lines(each))}
    by_name = {each.name: each for each in lines}
    neighbours: dict[Definition, list[Definition]] = {each: [] for each in lines}
    indirect = []
    for caller, passing in lines.items():
        for callee in filter(None, map(_CALLEE.search, passing)):
            if callee[1] == "%":
                indirect.append(caller)
            elif other := by_name.get(callee[2]):
                neighbours[caller].append(other)
                neighbours[other].append(caller)
    if indirect:  # they may reach any function that takes vectors
        for other in (*indirect, *(each for each in lines if lines[each][0] == each.header)):
            neighbours[indirect[0]].append(other)
            neighbours[other].append(indirect[0])
    reached = [(each, own) for each in lines if (own := owns[each])]
    borrowed: dict[Definition, Target] = {}
    for definition, own in reached:  # the list grows as the search spreads
        for other in neighbours[definition]:
            if not owns[other] and other not in borrowed:
                borrowed[other] = own
                reached.append((other, own))
    return borrowed


def crossings(definition: Definition, old: Target, new: Target) -> Crossings | None:
    if not (_passing_lines(definition) and (changes := _changes(definition, old, new))):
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
    architecture = registry.architecture(old.triple)
    if architecture == "amdgcn":  # every chip passes dwords
        return None
    if architecture != "x86_64":  # all vectors move if their registers come, go or change size
        units = (registry.for_machine(old.triple, each.cpu, each.features) for each in (old, new))
        is_same = len({(bool(unit.family), unit.register_bits) for unit in units}) == 1
        return None if is_same else lambda type_: type_.holds_vector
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
