"""Phis that fold a term in by an associative operation: reductions, scans and cursors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from lanefit.analysis.cost import lane_bits
from lanefit.analysis.memory import steps_of
from lanefit.analysis.ranges import signed_range
from lanefit.ir import build, portable, traits
from lanefit.ir.constants import number, signed_number
from lanefit.ir.types import Type, ceil_power_of_two, i1, i32, integer, is_power_of_two, ptr, vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.widen.body import UNLIMITED, Body
from lanefit.passes.widen.carried import Carried
from lanefit.passes.widen.conditions import tests_in
from lanefit.passes.widen.graph import DeclinedError, both, negation, sources

if TYPE_CHECKING:
    from lanefit.passes.widen.entry import Entry
    from lanefit.passes.widen.step import Step

REDUCTION_OF = {op: name for name, op in traits.REDUCTIONS.items()}
_ADDS = {"sub": "add", "getelementptr": "add", "fsub": "fadd", "llvm.fmuladd": "fadd"}
_FEWEST_ITERATIONS = 4096  # between two emptyings of narrow sums; fewer would show in the time


def combined(op: str, flags: tuple[str, ...], x: Value, y: Value) -> Value:
    return Instruction(op, x.type, [x, y], flags=flags)


def reduced(op: str, flags: tuple[str, ...], lanes: Value) -> Value:
    start = [traits.identity(op, lanes.type.element)] if op in ("fadd", "fmul") else []
    return Instruction(REDUCTION_OF[op], lanes.type.element, [*start, lanes], flags=flags)


class Fold(Carried):
    """`following = phi op term`. The kinds below are chosen once its uses are known."""

    def __init__(self, body: Body, phi: Value, op: str, term: Value) -> None:
        super().__init__(body, phi)
        self.op, self.term = op, term
        self.flags: tuple[str, ...] = ("reassoc",) if op in ("fadd", "fmul") else ()
        flag = _as_flag(term) if op == "add" and not phi.type.count else None
        self.moves, self.step = flag or (term, 0)

    def inputs(self) -> list[Value]:
        return [self.moves]

    def combine(self, x: Value, y: Value) -> Value:
        return combined(self.op, self.flags, x, y)


def read_fold(body: Body, phi: Value) -> Fold | None:
    found = folded_term(body, phi, body.flat.phis[phi][1].resolved())
    return found and Fold(body, phi, *found)


def folded_term(body: Body, phi: Value, following: Value) -> tuple[str, Value] | None:
    """The operation and the term, if `following` is the phi with a term folded in."""
    chain: dict[Value, Value | None] = {phi: None}  # what each link has added to the phi so far
    links = [phi]
    for value in sources([following]):
        if any(each.resolved() in links for each in value.operands):
            links.append(value)
    steps = [each for each in links[1:] if each.op != "select"]
    ops = {_ADDS.get(each.op, each.op) for each in steps}
    ops = {"add"} if ops == {"add", "or"} else ops
    if len(ops) != 1 or following not in links or (op := ops.pop()) not in REDUCTION_OF:
        return None
    if op in ("fadd", "fmul") and any({"reassoc", "fast"}.isdisjoint(s.flags) for s in steps):
        return None
    for link in links[1:]:
        if not (term := _term_after(body, link, op, chain)):
            return None
        chain[link] = term
    term = chain[following]
    return (op, term) if term else None


def _term_after(body: Body, link: Value, op: str, chain: dict[Value, Value | None]) -> Value | None:
    operands = [each.resolved() for each in link.operands]
    places = [n for n, each in enumerate(operands) if each in chain]
    if link.op == "select":
        if places != [1, 2] or op in traits.FLOAT_EXTREMES:
            return None
        chosen, otherwise = chain[operands[1]], chain[operands[2]]
        if chosen and otherwise:
            return build.select(operands[0], chosen, otherwise)
        condition = operands[0] if chosen else negation(operands[0])
        return (only := chosen or otherwise) and _where(condition, only, op)
    if len(places) != 1:
        return None
    before = chain[operands.pop(places[0])]
    term = operands[0]
    if link.op == "getelementptr":
        steps = steps_of(link, body.layout)
        if places != [0] or link.type is not ptr or not steps or len(steps) > 1:
            return None
        term = build.resize(term, body.evolution.index_type.bits, signed=True)
        term = term if steps[0][1] == 1 else term * steps[0][1]
    elif link.op == "llvm.fmuladd":
        if places != [2]:
            return None
        term = Instruction("fmul", link.type, operands, flags=link.flags)
    elif link.op in ("sub", "fsub"):
        if places != [0]:
            return None
        term = -term
    elif link.op != op and "disjoint" not in link.flags:
        return None
    return combined(op, link.flags if link.type.is_float else (), before, term) if before else term


def _where(condition: Value, term: Value, op: str) -> Value:
    """The select goes into the narrowest lanes."""
    if op == "add" and term.op in ("zext", "sext"):
        return build.cast(term.op, _where(condition, term.operands[0], op), term.type.element)
    if op == "add" and number(term) == 1 and term.type is not i1 and not term.type.count:
        return build.resize(condition, term.type.bits)
    return build.select(condition, term, traits.identity(op, term.type))


def _as_flag(term: Value) -> tuple[Value, int] | None:
    """The condition and the number, for a term that is either that number or zero."""
    if term.type is i1:
        return term, 1
    if term.op in ("zext", "sext") and (inner := _as_flag(term.operands[0])):
        is_bit = term.operands[0].type is i1
        return (inner[0], -1) if is_bit and term.op == "sext" else inner if inner[1] > 0 else None
    if term.op == "mul" and (factor := signed_number(term.operands[1])):
        inner = (
            (term.operands[0], 1) if number(term.operands[0]) == 1 else _as_flag(term.operands[0])
        )
        return (inner and inner[0].type is i1 and (inner[0], inner[1] * factor)) or None
    if term.op == "select" and 0 in map(number, term.operands[1:]):
        condition, chosen, otherwise = term.operands
        if number(otherwise) != 0:
            condition, chosen = negation(condition), otherwise
        if size := _constant(chosen):
            return condition, size
        if inner := _as_flag(chosen):
            return both(condition, inner[0]), inner[1]
    return None


def _constant(term: Value) -> int | None:
    if term.op == "mul":
        return (_constant(term.operands[0]) or 0) * (_constant(term.operands[1]) or 0)
    return _constant(term.operands[0]) if term.op == "sext" else signed_number(term)


class Reduction(Fold):
    """Only the result is used, so each lane keeps a part of it."""

    description = "a reduction"

    def __init__(self, fold: Fold) -> None:
        super().__init__(fold.body, fold.phi, fold.op, fold.term)
        self.is_idempotent = self.op in traits.IDEMPOTENT
        self._bits, self._largest = self.term.type.bits, 0
        if self.op == "add" and not self.phi.type.count and self._bits > 8:
            low, high = signed_range(self.term)
            largest = max(1, -low, high)
            if low >= 0 and high <= 3:
                if (bits := self._bits_of_a_count()) < self._bits:
                    self._bits, self._largest = bits, largest
            elif self._bits > 32 and largest * _FEWEST_ITERATIONS < 1 << 31:
                self._bits, self._largest = 32, largest
            self.term = build.resize(self.term, self._bits)

    def _bits_of_a_count(self) -> int:
        """A lone test is counted in its own lanes. Several are cheaper to combine as bytes."""
        if not self.step or len(tests_in([self.moves])) > 1:
            return 8
        loaded = (lane_bits(each.type) for each in sources([self.moves]) if each.op == "load")
        return min(32, max(loaded, default=8))

    def inputs(self) -> list[Value]:
        return [self._lanes_of_term()]

    def _lanes_of_term(self) -> Value:
        """A term that is itself such a reduction need not be finished in each iteration."""
        term = self.term.resolved()
        is_own = term.op == REDUCTION_OF[self.op] and self._bits != 8 and term.block is None
        is_bare = len(term.operands) == 1 or term.operands[:1] == [self._identity(0)]
        return term.operands[-1] if is_own and is_bare else term

    def _identity(self, count: int) -> Value:
        element = self.term.type.element
        return traits.identity(self.op, vector(count, element) if count else element)

    def most_iterations(self, width: int) -> int:
        if not self._largest:
            return UNLIMITED
        if self._bits < 32:
            return ((1 << self._bits) - 1) // self._largest * width
        return min(UNLIMITED - 1, ((1 << 31) - 1) // self._largest)

    def enter(self, scalar: Value, width: int) -> Value:
        count = max(1, self._lanes_of_term().type.count) * width
        if self.op in traits.FLOAT_EXTREMES:
            own = max(1, scalar.type.count)
            return build.shuffle(build.subvector(scalar, 0, own), (n % own for n in range(count)))
        return self._identity(count)

    def advance(self, step: Step) -> Value:
        return self.combine(step.states[self.phi], step.lanes(self._lanes_of_term()))

    def leave(self, scalar: Value, state: Value) -> Value:
        if count := scalar.type.count:
            while state.type.count % (2 * count) == 0:  # whole registers are folded first
                half = state.type.count // 2
                state = self.combine(*(build.subvector(state, n, half) for n in (0, half)))
            parts = [build.subvector(state, n, count) for n in range(0, state.type.count, count)]
            return build.tree(self.combine, [*parts, scalar])
        if not self._largest:
            return self.combine(scalar, reduced(self.op, self.flags, state))
        total = build.reduce("add", build.resize(state, 32))
        return scalar + build.resize(total, scalar.type.bits, signed=True)


class Scan(Fold):
    """The loop uses the running result. The state has it in every lane."""

    description = "a scan"

    def __init__(self, fold: Fold) -> None:
        super().__init__(fold.body, fold.phi, fold.op, fold.term)
        if self.phi.type.count or not self.phi.type.is_int:
            raise DeclinedError("it uses a running result that is no integer")

    def inputs(self) -> list[Value]:
        return [self.term]

    def _register(self, width: int) -> int:
        """The lanes that are scanned at once. A carry goes from each such run to the next."""
        if self.phi.type is i1 or not is_power_of_two(width):
            return width
        return min(
            width,
            max(1, self.body.target.register_bits // max(8, ceil_power_of_two(self.phi.type.bits))),
        )

    def enter(self, scalar: Value, width: int) -> Value:
        return scalar if scalar.type is i1 else build.splat(scalar, self._register(width))

    def leave(self, scalar: Value, state: Value) -> Value:
        return state if scalar.type is i1 else build.extract(state, 0)

    def _run(self, step: Step) -> tuple[Value, Value]:
        """The result after each iteration, and the next state."""
        state, size, parts = step.states[self.phi], self._register(step.width), []
        for start in range(0, step.width, size):
            within = scanned(build.subvector(step.lanes(self.term), start, size), self.op, step)
            is_spread = bool(state.type.count)
            parts.append(self.combine(within, state if is_spread else step.spread(state)))
            total = (
                build.shuffle(within, [size - 1] * size)
                if is_spread
                else build.extract(within, size - 1)
            )
            state = self.combine(state, total)
        return build.concat(*parts), state

    def advance(self, step: Step) -> Value:
        return step.once(self, lambda: self._run(step))[1]

    def lanes(self, step: Step, value: Value) -> Value:
        after, state = step.once(self, lambda: self._run(step))[0], step.states[self.phi]
        if value is not self.phi:
            return after
        if self.op in ("add", "xor"):
            return after.combine("sub" if self.op == "add" else "xor", step.lanes(self.term))
        before = state if state.type.count else step.spread(state)
        return build.permute([after, before], (step.width, *range(step.width - 1)))


def scanned(lanes: Value, op: str, step: Step) -> Value:
    """Each lane combined with all before it, in a logarithmic number of rounds."""
    count, neutral = lanes.type.count, traits.identity(op, lanes.type)
    if lanes.type.element is i1 and op in ("xor", "or") and 1 < count <= 64:
        word = build.bitcast(build.freeze(lanes), integer(count))
        shift = "lshr" if step.body.layout.big_endian else "shl"
        for level in range((count - 1).bit_length()):
            word = word.combine(op, word.combine(shift, 1 << level))
        return build.bitcast(word, lanes.type)
    for mask in scan_masks(lanes.type, step):
        lanes = lanes.combine(op, build.shuffle(lanes, mask, neutral))
    return lanes


def scan_masks(type_: Type, step: Step) -> Iterator[list[int]]:
    """For each round, the earlier lane that each is combined with, or one of a neutral vector."""
    target, count = step.body.target, type_.count
    block = (target.shuffles.block_bits or target.register_bits) // max(8, type_.bits)
    block = block if is_power_of_two(count) else count
    for distance in (1 << level for level in range((count - 1).bit_length())):
        # Within a block the lanes slide. Beyond, each upper half takes the lower half's total.
        earlier: Callable[[int, int], int] = (
            (lambda n, d: n - d if n % block >= d else count + n)
            if distance < block
            else (lambda n, d: n - n % d - 1 if n & d else count + n)
        )
        yield [earlier(n, distance) for n in range(count)]


class Cursor(Fold):
    """It moves by a constant under a test. Its scalar and its state count the moves."""

    description = "a cursor"

    def __init__(self, fold: Fold) -> None:
        super().__init__(fold.body, fold.phi, fold.op, fold.term)
        self.moves, self.step = fold.moves, fold.step
        if not self.step:
            raise DeclinedError("a pointer moves by a distance that depends on data")
        self._unit = self.step // max(1, self.moves.type.count)

    def initial(self, entry: Entry) -> Value:
        return Number(self.body.evolution.index_type, 0)

    def final(self, entry: Entry, scalar: Value, done: Value) -> Value:
        if self.phi.type.is_pointer:
            return build.offset(self.start, scalar * self._unit)
        return self.start + build.resize(scalar, self.phi.type.bits) * self._unit

    def advance(self, step: Step) -> Value:
        state, moves = step.states[self.phi], step.lanes(self.moves)
        count = build.portable(portable.COUNT_TRUE, i32, moves)
        return state + build.resize(count, state.type.bits)

    def lanes(self, step: Step, value: Value) -> Value:
        if self.phi.type.is_pointer or self.moves.type.count or step.width > 255:
            raise DeclinedError("it uses a moving pointer as data")
        moves = build.resize(step.lanes(self.moves), 8)
        before = build.resize(scanned(moves, "add", step) - moves, self.phi.type.bits)
        first = self.final(step.entry, step.states[self.phi], step.position)
        return build.splat(first, step.width) + before * self.step
