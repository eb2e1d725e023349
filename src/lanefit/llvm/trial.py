"""Leaves a function as it came if LLVM alone makes faster code of it.

No model of IR knows all the idioms of LLVM's back ends, so LLVM is asked: it compiles both forms,
and the target's timings price the two. Only like is compared with like. Where lanefit has changed
the control flow, as by widening or slicing a loop, the pass that did so has weighed the gain.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

from lanefit import parallel
from lanefit.errors import LanefitError
from lanefit.ir import opcodes, traits
from lanefit.ir.constants import is_undefined
from lanefit.ir.function import Function
from lanefit.ir.module import Definition, Module
from lanefit.ir.types import Type, bfloat, half
from lanefit.ir.values import Constant, Instruction
from lanefit.ir.writer import write_function
from lanefit.llvm import client
from lanefit.passes.normalize import unselectable
from lanefit.targets.target import Target
from lanefit.targets.timings import Timings

# LLVM's time grows faster than its input on long vectors, where it never wins anyway.
_MOST_LANES, _MOST_REGISTERS = 256, 600
_TRIPS = 16  # what a loop is taken to run
# Loops are tried before they are unrolled, and a near tie then goes to the fitted form.
_MARGIN_IF_UNROLLED = 0.97
_WORTH_FORKING = 200_000  # characters of fitted IR, which LLVM compiles in a quarter of a second
_MOVES = ("load", "store", "bitcast", "shufflevector", "insertvalue", "ret")
_ARITHMETIC = ("fadd", "fsub", "fmul", "fdiv")
_FUNCTION = re.compile(r"(?s)-- Begin function ([^\n]*)\n(.*?)-- End function")
_BLOCK = re.compile(r"(?m)^(?:\S+:|\S+ %bb\.\d+:)")
_INSTRUCTION = re.compile(r"(?m)^\t([a-z].*?)(?: +(?:#|//|;|@) .*)?$")


@dataclass
class Entrant:
    """The fitted form of a function, with loops that are not unrolled yet."""

    text: str
    is_unrolled: bool = False


@dataclass
class Witness:
    """Watches the steps, and keeps the fitted form that can be compared with the original."""

    next_observer: Callable[[str, Function, Target], None] | None = None
    entrant: Entrant | None = None
    _blocks: int = 0  # of the original once it is tidied; 0 if it cannot be tried
    _vectors: int = 0  # the instructions of the fitted form that make one

    def __call__(self, step: str, function: Function, target: Target) -> None:
        if self.next_observer:
            self.next_observer(step, function, target)
        if step == "read":
            self._blocks = _can_be_left(function, target)
        elif step == "normalize" and self._blocks:
            self._blocks = len(function.blocks)
        elif step == "select" and len(function.blocks) != self._blocks:
            self._blocks = 0
        elif step == "schedule" and self._blocks:
            self.entrant, self._vectors = Entrant(write_function(function)), _vector_count(function)
        elif step == "unroll" and self.entrant:
            self.entrant.is_unrolled = _vector_count(function) > self._vectors
            if not self.entrant.is_unrolled and " = phi " in self.entrant.text:
                self.entrant.text = write_function(function)


def _vector_count(function: Function) -> int:
    return sum(bool(inst.type.count) for inst in function.instructions())


def _can_be_left(function: Function, target: Target) -> bool:
    registers = 0.0
    for inst in function.instructions():
        types = [type_ for each in (inst, *inst.operands) for type_ in each.type.vectors()]
        if not types:
            continue
        if any(each.count > _MOST_LANES or not _is_ordinary(each, inst, target) for each in types):
            return False
        if _may_go_wrong(inst, target) or _is_sure_to_lose(inst, target):
            return False
        registers += max(1, *(target.registers_for(each) / target.register_group for each in types))
    is_priced = target.timings is not None and 0 < registers <= _MOST_REGISTERS
    return is_priced and not unselectable.is_needed_by(function, target)


def _is_ordinary(type_: Type, inst: Instruction, target: Target) -> bool:
    """LLVM errs on odd floats, on long odd integers, and on lanes that are packed in memory."""
    if type_.is_float and type_.bits == 16 and inst.op in _MOVES and target.holds(half):
        return True
    if type_.element is bfloat:  # it rounds ties wrongly, unless an instruction does that
        return target.holds(bfloat) and inst.op in _ARITHMETIC
    in_registers = inst.op != "bitcast" and inst.op not in traits.READS | traits.WRITES
    return target.holds(type_) or (type_.is_int and type_.bits < 32 and in_registers)


def _is_sure_to_lose(inst: Instruction, target: Target) -> bool:
    """LLVM divides lane by lane, so compiling its form would only cost time."""
    if inst.op not in opcodes.DIVISIONS or isinstance(inst.operands[1], Constant):
        return False
    return inst.type.count >= 8 and inst.type.bits <= 32 and not target.has(inst.op, inst.type)


def _may_go_wrong(inst: Instruction, target: Target) -> bool:
    """Or may not be what the user asked for, as with a vector library."""
    is_masked = any(each.op == traits.MASKED_LOAD for each in inst.operands)
    if is_masked and target.folds_masked_loads and inst.op not in traits.NEVER_A_SHUFFLE:
        return True
    if inst.op in ("extractelement", "insertelement"):  # LLVM can lose an index's bounds
        index = inst.operands[-1]
        return index.op == "extractelement" and index.operands[0].op in ("zext", "sext")
    if inst.op == traits.COMPRESS:  # split, it keeps the old lanes by the mask, not by the count
        return not is_undefined(inst.operands[2])
    if inst.op in traits.LIBRARY_MATH:
        return bool(target.vector_library)
    shortest = target.miscompiled.get(inst.op)
    return shortest is not None and any(
        each.type.element is shortest.element and each.type.count >= shortest.count
        for each in (inst, *inst.operands)
    )


@dataclass(frozen=True)
class Rivals:
    original: str
    fitted: Entrant
    target: Target


def restore_faster_originals(
    module: Module, rivals: Mapping[Definition, Rivals], target: Target
) -> None:
    if not rivals or module.takes_block_addresses:
        return
    tasks = [
        partial(_costs, module, rivals, {each: form(rivals[each]) for each in rivals}, target)
        for form in (attrgetter("original"), attrgetter("fitted.text"))
    ]
    is_long = sum(len(each.fitted.text) for each in rivals.values()) > _WORTH_FORKING
    try:
        theirs, ours = parallel.side_by_side(tasks) if is_long else [task() for task in tasks]
    except LanefitError:  # LLVM gives up on some of what lanefit can compile
        return
    for definition, rival in rivals.items():
        if (name := definition.name) in theirs and name in ours:
            margin = _MARGIN_IF_UNROLLED if rival.fitted.is_unrolled else 1
            if theirs[name] <= margin * ours[name]:
                definition.text = rival.original


def _costs(
    module: Module,
    rivals: Mapping[Definition, Rivals],
    bodies: Mapping[Definition, str],
    target: Target,
) -> dict[str, float]:
    listings = _listings(module, bodies, target)
    return {
        each.name: _cost(listing, rival.target.timings)
        for each, rival in rivals.items()
        if rival.target.timings and (listing := listings.get(each.name.strip('"')))
    }


def _listings(module: Module, bodies: Mapping[Definition, str], target: Target) -> dict[str, str]:
    """The assembly of each function, by name. Those not in question get an empty body."""
    text = "".join(
        bodies.get(part, f"{part.header}\n  unreachable\n}}")
        if isinstance(part, Definition)
        else part
        for part in module.parts
    )
    triple = module.triple or client.host()[0]
    assembly = client.annotated_assembly(text, triple, target.cpu, target.features)
    return dict(_FUNCTION.findall(assembly.decode(errors="replace")))


def blocks_of(listing: str) -> Iterator[tuple[int, list[str]]]:
    """Each block's depth of loops, which LLVM's comments give, and its instructions."""
    for block in _BLOCK.split(listing):
        depth = max(map(int, re.findall(r"Depth=(\d+)", block)), default=0)
        yield depth, _INSTRUCTION.findall(block)


def _cost(listing: str, timings: Timings) -> float:
    return sum(_TRIPS**depth * timings.cost(block) for depth, block in blocks_of(listing))
