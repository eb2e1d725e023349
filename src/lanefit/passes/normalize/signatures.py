"""Passes vectors that do not fit as their pieces, wherever no ABI says otherwise.

That is so for a function with local linkage that is only ever called, and only by functions that
are fitted as it is. Both sides join and cut with shuffles, which fitting then cancels.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from lanefit.ir import build, edit, opcodes
from lanefit.ir.function import Function
from lanefit.ir.module import Definition, Module
from lanefit.ir.pieces import join, suffixed
from lanefit.ir.scanner import NAME
from lanefit.ir.types import Type, i16, member, member_count, struct
from lanefit.ir.values import Argument, Instruction, Symbol, Value
from lanefit.targets.target import Target

_MOST_PIECES = 255  # SPIR-V allows no more parameters, and more are no gain elsewhere
_GLOBAL_NAME = re.compile(f"@{NAME}")
_LOCAL_WITH_VECTORS = re.compile(r"define (?:internal|private) .*(?:<\d+ x |%)")
_RESULT_WORDS = re.compile(
    r" (?:noundef|inreg|align \d+|(?:range|nofpclass)\([^)]*\)|"
    + "|".join(sorted(opcodes.FAST_MATH))
    + r")(?= |$)"
)


class Cut(Protocol):
    """A layout policy."""

    @property
    def target(self) -> Target: ...

    def piece_lengths(self, type_: Type, lane_bits: int) -> list[int]: ...


@dataclass(frozen=True)
class _Passing:
    cut: Cut
    module: Module

    def changes(self, type_: Type) -> bool:
        lane_bits, fits = self.module.data_layout.lane_bits, self.cut.target.fits
        return any(not fits(vector, lane_bits(vector)) for vector in type_.vectors())

    def _carrier(self, type_: Type) -> Type:
        """The element that lanes travel in, if the target lacks their own."""
        target = self.cut.target
        if target.holds(type_) or type_.is_pointer or (type_.is_float and type_.bits != i16.bits):
            return type_.element
        container = target.container(type_.bits)
        return container if container and (type_.is_int or container is i16) else type_.element

    def _lengths(self, carried: Type) -> list[int]:
        return self.cut.piece_lengths(carried, self.module.data_layout.lane_bits(carried))

    def take_apart(self, value: Value) -> Iterator[Value]:
        type_ = value.type
        if not self.changes(type_):
            yield value
        elif not type_.count:
            for index in range(member_count(type_)):
                yield from self.take_apart(build.extract_value(value, index))
        else:
            op, start = "zext" if type_.is_int else "bitcast", 0
            value = build.cast(op, value, self._carrier(type_))
            for length in self._lengths(value.type):
                yield (
                    build.subvector(value, start, length)
                    if length > 1
                    else build.extract(value, start)
                )
                start += length

    def piece_types(self, type_: Type) -> list[Type]:
        return [piece.type for piece in self.take_apart(Argument(type_, ""))]

    def put_together(self, type_: Type, pieces: Iterator[Value], like: Value) -> Value:
        if not self.changes(type_):
            return next(pieces)
        if not type_.count:
            members = (member(type_, index) for index in range(member_count(type_)))
            return build.aggregate_of(type_, [self.put_together(t, pieces, like) for t in members])
        carried = type_.of(self._carrier(type_))
        joined = join(carried, [next(pieces) for _ in self._lengths(carried)], like)
        return build.cast("trunc" if type_.is_int else "bitcast", joined, type_.element)

    def result_type(self, type_: Type) -> Type:
        types = self.piece_types(type_)
        return types[0] if len(types) == 1 else struct(*types)


def split_internal_signatures(module: Module, cut_for: Callable[[Definition], Cut | None]) -> None:
    """`cut_for` gives None for a function that is not fitted."""
    candidates: dict[str, tuple[Function, _Passing]] = {}
    for definition in module.definitions():
        if _LOCAL_WITH_VECTORS.match(definition.header) and (cut := cut_for(definition)):
            header, passing = module.parse_function(definition.header), _Passing(cut, module)
            if _may_change(header, definition, passing):
                candidates[f"@{header.name}"] = header, passing
    if not candidates:
        return
    mentions = Counter(_GLOBAL_NAME.findall(str(module)))
    involved = [
        each
        for each in module.definitions()
        if not candidates.keys().isdisjoint(_GLOBAL_NAME.findall(each.text))
    ]
    for definition in involved:
        for call in definition.open().instructions():
            if (name := _callee_name(call)) in candidates:
                header, passing = candidates[name]
                mentions[name] -= (
                    _is_plain_call(call, header) and cut_for(definition) == passing.cut
                )
    chosen = {name: each[1] for name, each in candidates.items() if mentions[name] == 1}
    for definition in involved:
        function = definition.open()
        _rewrite_calls(function, chosen)
        if own := chosen.get(f"@{function.name}"):
            _rewrite_signature(function, own)
        definition.close()


def _may_change(header: Function, definition: Definition, passing: _Passing) -> bool:
    types = [header.result, *(argument.type for argument in header.arguments)]
    if header.variadic or not any(map(passing.changes, types)) or "musttail " in definition.text:
        return False
    if re.search(r"\b(naked|allocsize)\b", definition.module.attribute_text(header.suffix)):
        return False
    result, *arguments = (len(passing.piece_types(type_)) for type_ in types)
    return max(result, sum(arguments)) <= _MOST_PIECES


def _callee_name(inst: Instruction) -> str:
    return (
        inst.callee.text
        if inst.op in ("call", "invoke") and isinstance(inst.callee, Symbol)
        else ""
    )


def _is_plain_call(call: Instruction, callee: Function) -> bool:
    """With opaque pointers, a call may state another signature than its callee's."""
    assert call.template
    passed = [each.type for each in call.operands[1 : 1 + call.argument_count]]
    agrees = call.type is callee.result and passed == [each.type for each in callee.arguments]
    head = call.template[0]
    return agrees and head.endswith(f"{call.type} ") and not head.startswith("musttail")


def _rewrite_signature(function: Function, passing: _Passing) -> None:
    entry, arguments, stand_ins = function.blocks[0], [], dict[Value, Value]()
    for old in function.arguments:
        old.attributes = " ".join(word for word in old.attributes.split(" ") if word != "returned")
        if not passing.changes(old.type):
            arguments.append(old)
            continue
        types = passing.piece_types(old.type)
        pieces = [Argument(type_, suffixed(old, f".i{n}")) for n, type_ in enumerate(types)]
        stand_ins[old] = edit.place_at(passing.put_together(old.type, iter(pieces), old), entry, 0)
        arguments += pieces
    function.arguments = arguments
    edit.substitute(function, stand_ins)
    if not passing.changes(function.result):
        return
    function.result = passing.result_type(function.result)
    function.prefix = _RESULT_WORDS.sub("", function.prefix)
    for block in function.blocks:
        if (old_return := block.terminator).op == "ret":
            parts = list(passing.take_apart(old_return.operands[0]))
            result = parts[0] if len(parts) == 1 else build.aggregate_of(function.result, parts)
            old_return.operands = [edit.place_at(result, block, -1, old_return)]
            old_return.template = None


def _rewrite_calls(function: Function, chosen: dict[str, _Passing]) -> None:
    stand_ins: dict[Value, Value] = {}
    for call in [inst for inst in function.instructions() if _callee_name(inst) in chosen]:
        passing, old_type = chosen[_callee_name(call)], call.type
        _pass_pieces(call, passing)
        if not passing.changes(old_type):
            continue
        new, block = call.clone(), call.block
        assert block
        assert call.template
        new.type, new.block = passing.result_type(old_type), block
        head = _RESULT_WORDS.sub("", call.template[0].removesuffix(f" {old_type} "))
        new.template = [f"{head} {new.type} ", *call.template[1:]]
        new.metadata = tuple(each for each in call.metadata if each[0] not in ("range", "fpmath"))
        position = block.instructions.index(call)
        block.instructions[position] = new
        if call.op == "invoke":  # its result exists only beyond its edge
            arrival = edit.split_edge(block, block.successors()[0], "returned")
            edit.insert_blocks(function, {block: [arrival]})
            block, position = arrival, -1
        count = len(passing.piece_types(old_type))
        pieces = [new] if count == 1 else [build.extract_value(new, n) for n in range(count)]
        whole = passing.put_together(old_type, iter(pieces), call)
        stand_ins[call] = edit.place_at(whole, block, position + 1, call)
    edit.substitute(function, stand_ins)


def _pass_pieces(call: Instruction, passing: _Passing) -> None:
    """The text before an argument is a separator, its type and its attributes."""
    block, template, end = call.block, call.template, 1 + call.argument_count
    assert block
    assert template
    arguments: list[tuple[str, Value]] = []
    for text, value in zip(template[1:end], call.operands[1:end], strict=True):
        if not passing.changes(value.type):
            arguments.append((text.lstrip("(, ").replace(" returned ", " "), value))
            continue
        for piece in passing.take_apart(value):
            edit.place_at(piece, block, block.instructions.index(call), call)
            arguments.append((f"{piece.type} ", piece))
    texts: Sequence[str] = [f"{', ' if n else '('}{text}" for n, (text, _) in enumerate(arguments)]
    call.template = [template[0], *texts, *template[end:]]
    call.operands[1:end] = [value for _, value in arguments]
    call.argument_count = len(arguments)
