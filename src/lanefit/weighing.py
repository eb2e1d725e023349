"""Chooses the form of a wide loop, and whether it beats what LLVM makes of the scalar one.

Each form is fitted and then priced, since no model of the plain IR foresees what fitting finds.
Where LLVM can vectorize the loop too, LLVM is asked, and both are priced as machine code.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from zlib import crc32

from lanefit.analysis import cost
from lanefit.analysis.flow import Flow, Loop
from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.ir.values import Block
from lanefit.ir.writer import write_function
from lanefit.llvm import client
from lanefit.llvm.trial import blocks_of
from lanefit.passes.widen import Loops, packs, pixels, prospects, sizing, skips, speculation, words
from lanefit.passes.widen.body import UNLIMITED, Body
from lanefit.passes.widen.gate import Savings
from lanefit.passes.widen.graph import DeclinedError
from lanefit.passes.widen.outline import HEADER, Outlined, loop_alone, scalar_copy
from lanefit.passes.widen.remarks import (
    Remark,
    describe,
    obstacle_in_attributes,
    obstacle_in_pragmas,
)
from lanefit.passes.widen.splice import Version
from lanefit.pipeline import fit_function
from lanefit.targets.target import Target

_LEAST_GAIN = 1.3  # over the scalar loop: about the error of the cost model
_LEAST_GAIN_WITH_GATHERS = 1.6  # their cost differs most from chip to chip
_COUNTING = 0.65  # cycles of a scalar iteration that LLVM's unrolling saves
_LEAST_LEAD = 1.13  # over LLVM's vector loop: about the error of the timings
# LLVM goes on to unroll a loop of a fixed length, or one that it has only packed scalars in.
_LEAST_LEAD_IF_UNROLLED = 1.5
_CLEAR_LEAD = 2.0  # beyond this, no other form is tried but a guess at coefficients
_HOPELESS = 0.9  # nor below this gain over the scalar loop
_LONG_ITERATION = 7  # cycles; a few of these in the scalar loop cost more than a narrow step
_AN_ARGUMENT = 1.2  # cycles of each entry to the steps, which mostly spread it over a register
_WAITING = 2  # lanes that diverge are taken to be idle for half of the time
_MOST_REMEMBERED = 128  # loops; the copies of one mostly lie close together
_VECTOR_HEADER = "vector.body"  # as LLVM's vectorizer names it
Rewrite = Callable[[Body], bool]  # returns whether it found anything to do

# The first is the usual form. Any other is only tried if its leading rewrite applies.
_FORMS: tuple[tuple[Rewrite | None, tuple[Rewrite, ...]], ...] = (
    (None, (pixels.weigh_pixels, packs.pack_scalars)),
    (speculation.guess_ranges, (packs.pack_scalars,)),
    (words.load_words, (speculation.guess_ranges,)),
    (words.store_words, (words.load_words, speculation.guess_ranges)),
    (packs.would_pack, (speculation.guess_ranges,)),
)


@dataclass(eq=False)
class _Fitted:
    """An outlined function that has been fitted, with the costs of a step."""

    function: Function
    cycles: list[float]  # by stage
    alone: str  # a module with only the first stage's loop, if that is one block

    @cached_property
    def _module(self) -> str:
        self.function.module.add(self.function)
        return str(self.function.module)

    def module_with(self, name: str) -> str:
        return self._module.replace(f"@{self.function.name}(", f"@{name}(")


_recent: dict[Hashable, _Fitted] = {}  # for the copies that inlining and templates make of a loop


@dataclass
class Candidate:
    version: Version
    outlined: Outlined
    fitted: _Fitted
    width: int
    cycles: float  # an iteration, by the cost model
    stages: dict[int, float]  # the cycles of an iteration, by the width of each stage
    listed: float = 0  # an iteration as machine code, by the target's timings; 0 if not known

    @property
    def price(self) -> float:
        return self.listed or self.cycles


def widen_loop(loops: Loops, loop: Loop, name: str, attributes: str, remark: Remark) -> str:
    """Makes the loop call a function of this name, and returns a module that defines it."""
    try:
        return _widen(loops, loop, name, attributes, remark)
    except DeclinedError:
        if loop in loops.covered:
            raise DeclinedError("it runs within the steps of its outer loop") from None
        raise


def _widen(loops: Loops, loop: Loop, name: str, attributes: str, remark: Remark) -> str:
    host = loops.function
    if obstacle := obstacle_in_attributes(host, loops.target) or obstacle_in_pragmas(host, loop):
        raise DeclinedError(obstacle)
    values = (
        each for block in loop.blocks for i in block.instructions for each in (i, *i.operands)
    )
    if any(each.type.count * each.type.bits > 64 for each in values):
        raise DeclinedError("it has vectors of its own, and is fitted with its function")
    scales = _Scales(loops, loop, name, attributes)
    best = scales.best()
    remark.wide_cost, remark.scalar_cost = best.cycles, scales.their_cycles(best)
    if not (scales.is_faster(best) or prospects.WIDENS_ALL):
        raise DeclinedError(
            "LLVM's vectorizer does it as well" if scales.rival else "it would not be faster"
        )
    region = best.outlined.call(host, loop.header.terminator)
    loops.accept(best.version, region, None if prospects.WIDENS_ALL else scales.savings(best))
    remark.width, remark.text = best.width, describe(best.version.body)
    return best.fitted.module_with(name)


class _Scales:
    """Weighs the forms of one loop. `attributes` say what machine they are for."""

    def __init__(self, loops: Loops, loop: Loop, name: str, attributes: str) -> None:
        self._loops, self._loop, self._name, self._attributes = loops, loop, name, attributes
        self._target, self._host = loops.target, loops.function
        self.scalar_cycles = cost.iteration_cost(
            loop, loops.flow, self._host.data_layout, self._target, rare=loops.detours(loop)
        )
        self.rival = 0.0  # what LLVM's vector loop costs as machine code; 0 if it is not asked
        self._their_width = 0  # the iterations of that loop's step

    def best(self) -> Candidate:
        body = self._loops.read(self._loop, may_restart=True)
        prospects.check_prospects(body, body.data())
        if prospects.WIDENS_ALL:  # so that tests meet every form
            forms = list(self._forms(body))
            body = forms[crc32(self._host.name.encode()) % len(forms)]
            body.may_skip = not self._target.is_coprocessor
            return self._fitted(body, serves_short_loops=True)
        if _LEAST_GAIN_WITH_GATHERS * prospects.gathering_cycles(body) > self.scalar_cycles:
            raise DeclinedError("it would not be faster")
        if self._target.timings and prospects.llvm_may_vectorize(body):
            self.rival = self._price_rival(body)
        best, fewest = None, 1 + speculation.has_coefficients(body)
        for tried, each in enumerate(self._forms(body), 1):
            is_long = self.scalar_cycles >= _LONG_ITERATION and self._loop not in self._loops.rows
            # Only a step of one block can be held against LLVM's as machine code.
            each.may_skip = not (self._target.is_coprocessor or self.rival)
            candidate = self._fitted(each, serves_short_loops=is_long or not self.rival)
            if best and candidate.cycles > _LEAST_LEAD * best.cycles:
                continue
            if alone := candidate.fitted.alone:
                triple = self._host.module.triple
                candidate.listed = _price(alone, HEADER, triple, self._target) / candidate.width
            # A guess can be wrong, so it must be worth giving up a clear lead for.
            lead = _LEAST_LEAD if best and self._leads_clearly(best) else 1
            if not best or lead * candidate.price < best.price:
                best = candidate
            if self.scalar_cycles < _HOPELESS * best.cycles:
                break
            if tried >= fewest and self._leads_clearly(best):
                break
        assert best
        return self._with_skips(best)

    def _with_skips(self, candidate: Candidate) -> Candidate:
        """LLVM's masked stores take as long when no lane is set, so a tie is worth taking."""
        body = candidate.version.body
        is_a_tie = 0 < candidate.listed <= _LEAST_LEAD * self.rival
        if not (is_a_tie and skips.has_slow_store(body)):
            return candidate
        body.may_skip = True
        return self._fitted(body, serves_short_loops=True)

    def _leads_clearly(self, candidate: Candidate) -> bool:
        if self.rival and candidate.listed:
            return self.rival > _CLEAR_LEAD * candidate.listed
        return self.scalar_cycles - _COUNTING > _CLEAR_LEAD * candidate.cycles

    def is_faster(self, candidate: Candidate) -> bool:
        body = candidate.version.body
        is_unrolled = body.is_short or not (self._their_width or body.carried)
        is_unrolled |= body.most_trips() < UNLIMITED and 0 < self._their_width < candidate.width
        lead = _LEAST_LEAD_IF_UNROLLED if is_unrolled else _LEAST_LEAD
        beats_rival = not (self.rival and candidate.listed) or self.rival > lead * candidate.listed
        gain = _LEAST_GAIN_WITH_GATHERS if body.gathers else _LEAST_GAIN
        return beats_rival and self.scalar_cycles - _COUNTING >= gain * candidate.cycles

    def their_cycles(self, candidate: Candidate) -> float:
        """Of an iteration as LLVM would compile it."""
        if self.rival and candidate.listed:
            return min(self.scalar_cycles, candidate.cycles * self.rival / candidate.listed)
        return self.scalar_cycles

    def savings(self, candidate: Candidate) -> Savings:
        """Below the width of its step, LLVM's narrow loop is taken to trail like its wide one."""
        theirs = self.their_cycles(candidate)
        lead = theirs / candidate.cycles
        by_width, longest = {}, float("inf")  # a stage serves the runs up to the next wider one
        for width, cycles in candidate.stages.items():
            is_below = longest <= self._their_width
            rival = min(lead * cycles, self.scalar_cycles) if is_below else theirs
            by_width[width], longest = rival - cycles, width
        return Savings(by_width, _AN_ARGUMENT * (1 + len(candidate.outlined.function.arguments)))

    def _forms(self, first: Body) -> Iterator[Body]:
        body: Body | None = first
        for needed, optional in _FORMS:
            body = body or self._loops.read(self._loop, may_restart=True)
            if not needed or needed(body):  # else it is as it was read, and serves the next form
                for rewrite in optional:
                    rewrite(body)
                yield body
                body = None

    def _module(self) -> tuple[Module, str]:
        """A new one for the same machine, and the end of a function's header in it."""
        own = self._host.module
        module = Module(
            f'\ntarget datalayout = "{own.data_layout_text}"\ntarget triple = "{own.triple}"\n'
        )
        return module, module.with_attribute_text("", f"alwaysinline nounwind {self._attributes}")

    def _fitted(self, body: Body, *, serves_short_loops: bool) -> Candidate:
        is_row = self._loop in self._loops.rows and not body.restarts
        plan = sizing.plan_for(
            body, body.data(), serves_short_loops=serves_short_loops, is_row=is_row
        )
        body.module, suffix = self._module()
        version = self._loops.version(body, plan)
        widths = [int(each) * body.flat.turns for each in plan.widths]
        outlined = Outlined(version.stages, body.module, self._name, suffix)
        fitted = self._fit(outlined.function, version.stages.headers)
        waiting = _WAITING if any(each.diverges for each in body.flat.nests.values()) else 1
        stages = {n: each * waiting / n for n, each in zip(widths, fitted.cycles, strict=True)}
        width = widths[0]
        return Candidate(version, outlined, fitted, width, stages[width], stages)

    @cached_property
    def _inner_trips(self) -> int:
        return cost.inner_trips(self._loop, self._loops.flow, self._host.data_layout)

    def _fit(self, function: Function, headers: list[Block]) -> _Fitted:
        trips = self._inner_trips
        step = _Step(headers, trips, is_listed=bool(self.rival))
        function.forget_names()
        key = self._target, bool(self.rival), trips, *function.module.parts, function.fingerprint()
        if not (fitted := _recent.get(key)):
            fit_function(function, self._target, step, skips={"fuse"})
            if len(_recent) >= _MOST_REMEMBERED:
                _recent.clear()
            fitted = _recent[key] = _Fitted(function, step.cycles, step.alone)
        return fitted

    def _price_rival(self, body: Body) -> float:
        module, suffix = self._module()
        function = scalar_copy(body, module, suffix)
        module.add(function)
        text = _vectorized(str(module), module.triple, self._target)
        if body.flat.is_unrolled and _VECTOR_HEADER in text:
            if packs.packs_into_bits(self._loops.read(self._loop, may_restart=True)):
                return 0
            raise DeclinedError("its inner loop is better widened by itself")
        self._their_width = _iterations_a_step(text, self._attributes)
        return _price_vectorized(text, module.triple, self._target, self._their_width)


@lru_cache(maxsize=_MOST_REMEMBERED)
def _vectorized(scalar: str, triple: str, target: Target) -> str:
    return client.vectorize_loop(scalar, triple, target.cpu, target.features)


def _price_vectorized(text: str, triple: str, target: Target, width: int) -> float:
    """An iteration of LLVM's vector loop, or 0 if it makes none."""
    if _VECTOR_HEADER in text:
        return width and _price(text, _VECTOR_HEADER, triple, target) / width
    return _price(text, HEADER, triple, target) if re.search(r"<\d+ x ", text) else 0


@lru_cache(maxsize=_MOST_REMEMBERED)
def _price(text: str, header: str, triple: str, target: Target) -> float:
    assert target.timings
    listing = client.annotated_assembly(text, triple, target.cpu, target.features)
    return target.timings.cost(_loop_in(listing.decode(errors="replace"), header))


def _iterations_a_step(text: str, attributes: str) -> int:
    """In LLVM's vector loop, or 0 if that is not known. Scalable vectors count at their least."""
    least = re.search(r"vscale_range\((\d+)", attributes)
    vscale = int(least[1]) if least else 1
    if step := re.search(r"%index\.next = add[a-z ]* i\d+ %index, (\S+)\n", text):
        if step[1].isdigit():
            return int(step[1])
        if scaled := re.search(rf"{re.escape(step[1])} = (shl|mul)[a-z ]* i\d+ \S+, (\d+)", text):
            return vscale * (1 << int(scaled[2]) if scaled[1] == "shl" else int(scaled[2]))
    asked = re.search(r"get\.vector\.length\.i\d+\(i\d+ \S+, i32 (\d+), i1 true", text)
    return vscale * int(asked[1]) if asked else 0


def _loop_in(listing: str, header: str) -> list[str]:
    """The instructions of the loop that starts with the block of this name in the IR."""
    blocks = re.split(r"(?m)^(?=\S+:|\S+ %bb\.\d+:)", listing)
    named = (re.match(rf"\.?L?(BB\d+_\d+):[^\n]* %{re.escape(header)}\n", each) for each in blocks)
    if not (start := next(filter(None, named), None)):
        return []
    members = (each for each in blocks if each is start.string or f"Header={start[1]} " in each)
    return [line for each in members for _, lines in blocks_of(each) for line in lines]


class _Step:
    """Observes the cost of each stage's step, once that is fitted and before it is unrolled."""

    def __init__(self, headers: list[Block], inner_trips: int, *, is_listed: bool) -> None:
        self._headers, self._inner_trips, self._is_listed = headers, inner_trips, is_listed
        self.cycles = [float("inf")] * len(headers)
        self.alone = ""

    def __call__(self, step: str, function: Function, target: Target) -> None:
        if step != "schedule":
            return
        flow = Flow(function)
        for loop in (each for each in flow.loops if each.header in self._headers):
            stage = self._headers.index(loop.header)
            self.cycles[stage] = cost.iteration_cost(
                loop, flow, function.data_layout, target, unknown_trips=self._inner_trips
            )
            if self._is_listed and not stage and len(loop.blocks) == 1:
                self.alone = _as_module(loop, flow, function)


def _as_module(loop: Loop, flow: Flow, whole: Function) -> str:
    """LLVM's time goes by the instructions that it selects, so it is spared the other stages."""
    entering, *others = (each for each in flow.predecessors[loop.header] if each not in loop)
    if others:
        return ""
    function = Function(whole.module, "steps", "define", suffix=whole.suffix)
    text = write_function(loop_alone(loop, entering, loop.header.phis()[1:], function))
    return "".join([*(each for each in whole.module.parts if isinstance(each, str)), text])
