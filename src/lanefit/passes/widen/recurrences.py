"""Phis that hold an earlier iteration's value, and those that must go one iteration at a time."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

from lanefit.analysis.evolution import ITERATION
from lanefit.analysis.memory import pointer_of
from lanefit.analysis.ranges import fits_in
from lanefit.ir import build, traits
from lanefit.ir.types import ptr
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.carried import Carried
from lanefit.passes.widen.graph import ALWAYS, DeclinedError, is_inside, sources

if TYPE_CHECKING:
    from lanefit.passes.widen.entry import Entry
    from lanefit.passes.widen.step import Step

_LONGEST_RECIPE = 32  # values; more cost more to compute again than to keep


class Unchanged(Carried):
    """Only a detour changes it, or a round brings it back, so the steps take it as an invariant."""

    is_idempotent, has_state = True, False

    def inputs(self) -> list[Value]:
        return []

    def final(self, entry: Entry, scalar: Value, done: Value) -> Value:
        return entry.first(self.start)


def find_unchanged(body: Body) -> None:
    for phi, (start, following) in body.flat.phis.items():
        if _is_read_again(body, start, following):
            body.requirements.append(build.compare("eq", start, following))
        elif not (following is phi or (isinstance(start, Number) and following == start)):
            continue
        assert isinstance(phi, Instruction)
        body.carried[phi], phi.replacement = Unchanged(body, phi), start


def _is_read_again(body: Body, start: Value, following: Value) -> bool:
    """A store of bytes might change where a `std::vector` begins, so a compiler reloads that."""
    if not (start.op == following.op == "load" and start.type is ptr):
        return False
    return body.flat.guards.get(following) is ALWAYS and not is_inside(following.operands[0])


class Previous(Carried):
    """The state is the last step's lanes, in which the first iteration finds its value."""

    description = "the previous value"

    def __init__(self, body: Body, phi: Value) -> None:
        super().__init__(body, phi)
        self._kept, self._extension = self.following.resolved(), ""
        if self._kept.op in ("zext", "sext"):
            self._kept, self._extension = self._kept.operands[0], self._kept.op
        elif phi.type.is_int:
            for bits, signed in product((16, 8), (True, False)):
                if bits < phi.type.bits and fits_in(self.following.resolved(), bits, signed=signed):
                    self._kept = build.resize(self.following, bits)
                    self._extension = "sext" if signed else "zext"
        if self._extension:
            narrow = self._extended(build.resize(self.start, self._kept.type.bits))
            body.requirements.append(build.compare("eq", narrow, self.start))

    def _extended(self, kept: Value) -> Value:
        return build.cast(self._extension, kept, self.phi.type)

    def inputs(self) -> list[Value]:
        return [self._kept]

    def enter(self, scalar: Value, width: int) -> Value:
        return build.splat(build.cast("trunc", scalar, self._kept.type), width)

    def leave(self, scalar: Value, state: Value) -> Value:
        return self._extended(build.extract(state, state.type.count - 1))

    def advance(self, step: Step) -> Value:
        return step.lanes(self._kept)

    def lanes(self, step: Step, value: Value) -> Value:
        spliced = range(step.width - 1, 2 * step.width - 1)
        return self._extended(build.shuffle(step.states[self.phi], spliced, self.advance(step)))


class Reloaded(Carried):
    """A compiler keeps `a[i + 1]` for the next iteration. A wide step does better to load again."""

    is_idempotent, has_state = True, False

    def __init__(self, body: Body, phi: Value, value: Value) -> None:
        super().__init__(body, phi)
        assert isinstance(phi, Instruction)
        phi.replacement = value
        self._recipe = [
            (each, [operand.resolved() for operand in each.operands])
            for each in sources([value])
            if isinstance(each, Instruction) and not body.is_invariant(each)
        ]
        loads = (each for each, _ in self._recipe if each.op == "load")
        self._addresses = {load: body.evolution.of(pointer_of(load)) for load in loads}

    def inputs(self) -> list[Value]:
        return []

    def final(self, entry: Entry, scalar: Value, done: Value) -> Value:
        made: dict[Value, Value] = {}
        for inst, operands in self._recipe:
            if address := self._addresses.get(inst):
                pointer = entry.at(address, operands[0].type, done)
                made[inst] = build.load(inst.type, pointer, inst.align)
            elif (
                all(each in made or self.body.is_invariant(each) for each in operands) and operands
            ):
                made[inst] = inst.remade(
                    inst.type, (made.get(x) or entry.first(x) for x in operands)
                )
        return made[self._recipe[-1][0]]


def reload(body: Body, phi: Value) -> Reloaded | None:
    loads: list[Instruction] = []
    start, following = body.flat.phis[phi]
    if _size_as_a_tree(body, following) > _LONGEST_RECIPE:
        return None
    value = _one_earlier(body, following.resolved(), start, loads)
    if not (value and loads):
        return None
    for load in loads:
        body.flat.events.insert(0, load)
        body.flat.guards[load] = ALWAYS
    return Reloaded(body, phi, value)


def _size_as_a_tree(body: Body, root: Value) -> int:
    """A value counts each time that it is used. The count stops soon after the limit."""
    waiting, size = [root], 0
    while waiting and size <= _LONGEST_RECIPE:
        value, size = waiting.pop().resolved(), size + 1
        if value.op != "load" and not body.is_invariant(value):
            waiting += value.operands
    return size


def _one_earlier(body: Body, value: Value, start: Value, loads: list[Instruction]) -> Value | None:
    """The value of the iteration before, if `start` is that expression before the first."""
    if body.is_invariant(value):
        return value if value == start else None
    if not isinstance(value, Instruction) or (value.op, value.type) != (start.op, start.type):
        return None
    if value.op == "load":
        return _load_before(body, value, start, loads)
    assert isinstance(start, Instruction)
    if (
        not traits.is_lanewise(value)
        or traits.may_trap(value)
        or value.predicate != start.predicate
    ):
        return None
    pairs = zip(value.operands, start.operands, strict=True)
    operands = [_one_earlier(body, x.resolved(), y, loads) for x, y in pairs]
    if None in operands or value.flags != start.flags:
        return None
    return value.remade(value.type, filter(None, operands))


def _load_before(
    body: Body, load: Instruction, start: Value, loads: list[Instruction]
) -> Value | None:
    evolution, flat, block = body.evolution, body.flat, start.block
    address = evolution.of(pointer_of(load))
    stride = evolution.step(address)
    if not stride or flat.guards.get(load, ALWAYS) is not ALWAYS or not block:
        return None
    if evolution.of(start.operands[0]) != address.without([ITERATION]) - stride:
        return None
    assert isinstance(start, Instruction)
    later = block.instructions[block.instructions.index(start) :]
    if block is not flat.entering or any(map(traits.may_write, later)):
        return None
    stores = (each for each in flat.events if isinstance(each, Instruction) and each.op == "store")
    if any((evolution.of(pointer_of(each)) - address).number is not None for each in stores):
        return None
    earlier = build.load(
        load.type, build.offset(pointer_of(load), -stride), min(load.align, start.align)
    )
    flat.originals[earlier] = flat.originals[load]
    loads.append(earlier)
    return earlier


class Serial(Carried):
    """Its cycle runs on scalars, an iteration at a time, while the rest of the loop is wide."""

    description = "a serial chain"

    def __init__(self, body: Body, phi: Value, phis: list[Value], cycle: list[Instruction]) -> None:
        super().__init__(body, phi)
        self._phis, self.cycle = phis, cycle

    def _operands(self) -> list[Value]:
        updates = (self.body.flat.phis[each][1] for each in self._phis)
        operands = (each for inst in self.cycle for each in inst.operands)
        return [each.resolved() for each in (*operands, *updates)]

    def inputs(self) -> list[Value]:
        own = {*self._phis, *self.cycle}
        return [each for each in dict.fromkeys(self._operands()) if each not in own]

    def _run(self, step: Step) -> list[dict[Value, Value]]:
        """The values of each iteration, and then the phis of the one after."""
        iterations = [{phi: step.states[phi] for phi in self._phis}]
        for lane in range(step.width):
            values = iterations[-1]
            for each in self.inputs():
                is_steady = self.body.is_invariant(each)
                values[each] = (
                    step.entry.first(each) if is_steady else build.extract(step.lanes(each), lane)
                )
            for inst in self.cycle:
                values[inst] = inst.remade(inst.type, (values[x.resolved()] for x in inst.operands))
            iterations.append({p: values[self.body.flat.phis[p][1].resolved()] for p in self._phis})
        return iterations

    def advance(self, step: Step) -> Value:
        return step.once(Serial, lambda: self._run(step))[-1][self.phi]

    def lanes(self, step: Step, value: Value) -> Value:
        iterations = step.once(Serial, lambda: self._run(step))[:-1]
        return build.from_scalars([each[value] for each in iterations])


def _add_zero_instead(body: Body, phi: Value) -> None:
    """This takes the select of a guarded sum off the chain. Adding -0 changes only a NaN."""
    start, following = body.flat.phis[phi]
    if (following := following.resolved()).op != "select":
        return
    test, *arms = (each.resolved() for each in following.operands)
    total = arms[arms[0] is phi]
    if phi not in arms or total.op != "fadd" or total.operands.count(phi) != 1:
        return
    term = total.operands[total.operands[0] is phi]
    terms = (traits.identity("fadd", phi.type) if each is phi else term for each in arms)
    body.flat.phis[phi] = start, phi + build.select(test, *terms)
    body.requirements.append(build.compare("ord", start, start))


def run_serially(body: Body, phis: list[Value]) -> None:
    for phi in (each for each in phis if not each.type.count):
        _add_zero_instead(body, phi)
    reached, cycle = set(phis), list[Instruction]()
    for value in sources(body.flat.phis[each][1] for each in phis):
        if is_inside(value) and any(each.resolved() in reached for each in value.operands):
            assert isinstance(value, Instruction)
            if not traits.is_pure(value) or traits.may_trap(value) or not value.type.bits:
                raise DeclinedError("each iteration needs the result of the one before")
            reached.add(value)
            cycle.append(value)
    if any(
        each.type.count or not each.type.bits
        for each in (*reached, *(x for i in cycle for x in i.operands))
    ):
        raise DeclinedError("each iteration needs the result of the one before")
    body.carried |= {phi: Serial(body, phi, phis, cycle) for phi in phis}
    body.carried |= dict.fromkeys(cycle, body.carried[phis[0]])
