"""Inner loops, which the lanes of a wide step go round together.

What is the same in every lane is *uniform*, and stays a scalar: usually the inner counter, and what
it loads. If the lanes can leave at different times, the loop *diverges*: it goes on until the last
has left, and each lane keeps its results from its own last iteration.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from lanefit.analysis.evolution import ITERATION
from lanefit.ir import build, traits
from lanefit.ir.constants import zero
from lanefit.ir.types import i1
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.loops.toolkit import Junction
from lanefit.passes.widen import gathers
from lanefit.passes.widen.body import Body, is_safe_division
from lanefit.passes.widen.conditions import tests_in
from lanefit.passes.widen.entry import all_of
from lanefit.passes.widen.exits import alternatives
from lanefit.passes.widen.folds import folded_term
from lanefit.passes.widen.graph import ALWAYS, RESULT, TRUE, Nest, operands_first, sources

if TYPE_CHECKING:
    from lanefit.passes.widen.step import Step

# From here on, an inner loop that can be widened by itself has spread the cost of its last sum.
_MOST_TRIPS_OF_A_SUM = 32


def count_iterations(body: Body, nest: Nest) -> None:
    """Writes the inner counters in terms of one, so that addresses are polynomials in that."""
    evolution, index_type = body.evolution, body.evolution.index_type
    steps = {
        phi: evolution.of(following) - evolution.of(phi)
        for phi, (_, following) in nest.phis.items()
        if phi.type is index_type or phi.type.is_pointer
    }
    nest.trip = trip = build.phi(index_type)
    for phi, step in steps.items():
        if not (evolution.changing(step) or step.premises):
            start, _ = nest.phis.pop(phi)
            travel = trip * evolution.evaluate(step, index_type, evolution.atoms.__getitem__)
            assert isinstance(phi, Instruction)
            phi.replacement = build.offset(start, travel) if phi.type.is_pointer else start + travel
    nest.add_phi(trip, Number(index_type, 0), trip + 1)


def read_nests(body: Body) -> None:
    nests = body.flat.nests.values()
    for nest in nests:
        _cancel_outer_counter(body, nest)
        nest.members = {*nest.phis, *nest.pinned}
        _add_members(nest, _all_values(body, nest))
    _find_uniform_values(body)
    for nest in nests:
        nest.diverges = not body.is_uniform(nest.goes_on.resolved())
        for load in (each for each in nest.pinned if each.op == "load"):
            gathers.read_inner_load(body, load)
    indices = [each.index for each in body.tables.values()]
    for nest in nests:
        _add_members(nest, (*indices, *body.evolution.atoms))
        nest.is_steered_by_loads = _is_steered_by_loads(body, nest)
        nest.most_trips = _MOST_TRIPS_OF_A_SUM if _only_sums_a_row(body, nest) else 0


def _add_members(nest: Nest, roots: Iterable[Value]) -> None:
    for value in sources(roots):
        is_after = value is nest.node or (value.op == RESULT and value.operands[0] is nest.node)
        if not is_after and any(each.resolved() in nest.members for each in value.operands):
            nest.members.add(value)


def _all_values(body: Body, nest: Nest) -> Iterator[Value]:
    """Those from which all of an inner loop can be reached."""
    yield from nest.outputs()
    for inst in nest.pinned:
        yield from (inst, body.flat.guards.get(inst, ALWAYS).value)
        if inner := body.flat.nests.get(inst):
            yield from _all_values(body, inner)


def _cancel_outer_counter(body: Body, nest: Nest) -> None:
    """`for (j = i; j != i + size; j++)` ends at the same time in every lane."""
    evolution = body.evolution
    for test in list(sources([nest.goes_on])):
        if test.op == "icmp" and test.predicate in ("eq", "ne"):
            type_ = test.operands[0].type
            if type_ is not evolution.index_type and not type_.is_pointer:
                continue
            x, y = map(evolution.of, test.operands)
            gap = x - y
            is_counted = [evolution.atoms[n] for n in evolution.changing(gap)] == [nest.trip]
            if is_counted and ITERATION in x.atoms - gap.atoms and not gap.premises:
                left = evolution.evaluate(gap, evolution.index_type, evolution.atoms.__getitem__)
                assert isinstance(test, Instruction)
                test.replacement = build.compare(test.predicate, left, 0)


def _find_uniform_values(body: Body) -> None:
    """A phi is taken to be uniform until one of its values is found not to be."""
    nests, guards = body.flat.nests.values(), body.flat.guards
    phis = {phi: values for nest in nests for phi, values in nest.phis.items()}
    members = set[Value]().union(*(nest.members for nest in nests))
    ordered = list(sources(each for nest in nests for each in _all_values(body, nest)))
    while True:
        body.uniform = set(phis)
        for value in (each for each in ordered if each in members):
            assert isinstance(value, Instruction)
            is_plain = traits.is_pure(value) or value.op == "load"
            is_sure = guards.get(value, ALWAYS) is ALWAYS
            if is_plain and is_sure and all(body.is_uniform(x.resolved()) for x in value.operands):
                body.uniform.add(value)
        varying = [p for p in phis if not all(body.is_uniform(x.resolved()) for x in phis[p])]
        if not varying:
            return
        for phi in varying:
            del phis[phi]


def _is_steered_by_loads(body: Body, nest: Nest) -> bool:
    """Whether a stale value could keep it from ending, or make it or a later one trap."""
    nests = body.flat.nests.values()
    phis = {phi: values for each in nests for phi, values in each.phis.items()}
    steering = [x for each in nests for x in (each.goes_on, each.guard.value)]
    for inst in (x for each in nests for x in each.pinned):
        if inst.op == "load" or (traits.may_trap(inst) and not is_safe_division(inst)):
            steering += *inst.operands, body.flat.guards[inst].value

    def operands_of(value: Value) -> list[Value]:
        is_result = value.op == RESULT
        operands = value.operands[1:] if is_result else phis.get(value, value.operands)
        return [] if body.is_invariant(value) else [each.resolved() for each in operands]

    reached = operands_first((each.resolved() for each in steering), operands_of)
    return any(each.op == "load" and each in nest.members for each in reached)


def _only_sums_a_row(body: Body, nest: Nest) -> bool:
    """Whether the inner loop can be widened by itself, which is better if it is long."""
    if (
        body.flat.has_columns
        or nest.diverges
        or any(each in body.flat.nests for each in nest.pinned)
    ):
        return False
    sums = (each for each in nest.phis.items() if each[0] not in body.uniform)
    if not all(folded_term(body, phi, following.resolved()) for phi, (_, following) in sums):
        return False
    evolution = body.evolution
    trip, *_ = evolution.of(nest.trip).atoms
    loads = (each for each in nest.pinned if each in body.gathers)
    return all(body.gathers[each].factor_of(trip).number == body.size(each) for each in loads)


def run(nest: Nest, step: Step) -> None:
    """Writes the inner loop into a step, which then knows its results."""
    body, guard, active = step.body, nest.guard.value.resolved(), step.active
    results = list(nest.results.values())
    nothing: list[Value] = [zero(step.type(each.type)) for each in results]
    after = Junction("nest.done", nothing)
    if not body.is_uniform(guard) and (running := step.running(nest.node)):
        active = step.place(running)
    if nest.guard is not ALWAYS:
        entered = step.add_block("nest.entered")
        is_entered = step.scalar(guard) if body.is_uniform(guard) else None
        is_entered = is_entered or build.reduce("or", active or step.lanes(guard))
        step.place(build.branch(is_entered, entered, after.bring(step.block, nothing)))
        step.block = entered
    inner = step.within(active)
    ends = _go_round(nest, inner)
    gathers.check_after(nest, inner)
    inner.place(build.jump(after.bring(inner.block, ends)))
    step.blocks.append(after.block)
    step.block = after.block
    step.know(dict(zip(results, after.values, strict=True)))


def _go_round(nest: Nest, step: Step) -> list[Value]:
    """Returns the results, and leaves the step in the block after the loop."""
    body, phis = step.body, list(nest.phis)

    def held(side: int) -> list[Value]:
        return [
            (step.scalar if phi in body.uniform else step.lanes)(nest.phis[phi][side])
            for phi in phis
        ]

    divergence = _Divergence(nest, step) if nest.diverges else None
    state = [*held(0), *(divergence.start() if divergence else ())]
    loop = Junction("nest", state)
    step.place(build.jump(loop.bring(step.block, state)))
    step.blocks.append(loop.block)
    step.block, step.nest = loop.block, nest
    step.know(dict(zip(phis, loop.values, strict=False)))
    if divergence:
        divergence.enter(loop.values[len(phis) :])
    if nest.most_trips:
        step.leave_if(build.compare("eq", step.scalar(nest.trip), nest.most_trips))
    for doubt in nest.doubts:
        step.leave_if(build.reduce("or", build.freeze(step.among_active(step.lanes(doubt)))))
    state = held(1)
    if nest.stores:  # all that an iteration loads comes first
        needed = (each for store in nest.stores for each in body.inputs(store))
        for value in (nest.goes_on.resolved(), *nest.results, *needed):
            (step.scalar if body.is_uniform(value.resolved()) else step.lanes)(value)
        for store in nest.stores:
            step.lanes(store)
    goes_on = divergence.advance() if divergence else step.scalar(nest.goes_on)
    state += divergence.state if divergence else ()
    left = step.add_block("nest.left")
    step.place(build.branch(goes_on, loop.bring(step.block, state), left))
    step.block = left
    return divergence.results() if divergence else list(map(step.lanes, nest.results))


class _Divergence:
    """The state is the lanes that are still in the loop, and each result as it last was in them.

    Without mask registers, all of it is kept in lanes as wide as the loop's own, or each iteration
    would pack its masks.
    """

    def __init__(self, nest: Nest, step: Step) -> None:
        self._nest, self._step, body = nest, step, step.body
        compared = (x.operands[0] for x in tests_in([nest.goes_on]) if x.op in ("icmp", "fcmp"))
        widths = [each.type.bits for each in compared if not body.is_uniform(each.resolved())]
        self._bits = 1 if body.target.mask_registers else max(widths, default=1)
        self.state: list[Value] = []

    def _held(self, lanes: Value) -> Value:
        is_narrow = lanes.type.is_int and lanes.type.bits < self._bits
        return build.resize(lanes, self._bits, signed=True) if is_narrow else lanes

    @staticmethod
    def _as_mask(held: Value) -> Value:
        return held if held.type.bits == 1 else build.compare("slt", held, 0)

    def start(self) -> list[Value]:
        step = self._step
        unset = (self._held(zero(step.type(each.type))).type for each in self._nest.results)
        return [self._held(step.active or step.lanes(TRUE)), *map(zero, unset)]

    def enter(self, state: list[Value]) -> None:
        self.state, self._step.active = state, self._step.place(self._as_mask(state[0]))

    def advance(self) -> Value:
        """Returns whether any lane goes on."""
        step, (staying, *kept), steady = self._step, self.state, list[Value]()
        assert step.active
        for test, stops_if in alternatives(self._nest.goes_on.resolved(), False):
            is_uniform = step.body.is_uniform(test.resolved())
            passes = build.freeze(step.scalar(test) if is_uniform else step.lanes(test))
            passes = ~passes if stops_if else passes
            if is_uniform:
                steady.append(passes)
            else:
                staying &= self._held(passes)
        latest = [self._held(step.lanes(each)) for each in self._nest.results]
        kept = [build.select(step.active, *pair) for pair in zip(latest, kept, strict=True)]
        self.state = [step.place(each) for each in (staying, *kept)]
        return all_of([build.reduce("or", self._as_mask(staying)), *steady])

    def results(self) -> list[Value]:
        return [
            self._as_mask(held) if value.type is i1 else build.cast("trunc", held, value.type)
            for value, held in zip(self._nest.results, self.state[1:], strict=True)
        ]
