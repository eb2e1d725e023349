"""Counted loops that stream short vectors through memory, in the many ways of writing one."""

from lanefit.ir.types import i1, i16, i32, i64, ptr, vector, void
from lanefit.tools.fuzz.draft import Draft, Term, number, size_of
from lanefit.tools.fuzz.program import Line
from lanefit.tools.fuzz.steps import arithmetic
from lanefit.tools.fuzz.steps.control import join, phi_text
from lanefit.tools.fuzz.steps.table import Steps

STEPS = Steps()
_MIRRORED = {"ne": "ne", "lt": "gt", "gt": "lt"}
_INVERSE = {"ne": "eq", "lt": "ge", "gt": "le"}


class _Stream:
    """A loop of one block, with a counter that runs up or down and addresses that follow it."""

    def __init__(self, d: Draft) -> None:
        self._draft, type_ = d, d.one_of(i16, i32, i32, i64, i64)
        self._step, self._moves_pointers = d.one_of(1, 1, 1, 2, 4, -1), d.chance(0.3)
        self._index_bits, self._sign_extends = max(type_.bits, d.one_of(32, 64)), d.chance(0.5)
        most = min(128, max(8, d.one_of(64, 256, 512) // d.lanes))
        trips = d.binary("add", d.resize(d.index(most), type_.bits), 1)
        trips = number(type_, d.rng.randint(1, most)) if d.chance(0.2) else trips
        span, low = d.binary("mul", trips, abs(self._step)), number(type_, d.one_of(0, 0, 5))
        ends = low, d.binary("add", span, low)
        start, self._bound = ends if self._step > 0 else ends[::-1]
        self.before, self.header, self.after = d.block, d.name("block"), d.name("block")
        self.counter = Term(type_, d.name())
        self._start, self._cycles = start, list[tuple[Term, Term, Term]]()

    def carry(self, phi: Term, start: Term, following: Term) -> None:
        self._cycles.append((phi, start, following))

    def advance(self, pointer: Term, size: int) -> Term:
        d = self._draft
        if d.chance(0.06):
            return pointer
        stride = size + d.one_of(-1, 1, size) if d.chance(0.04) else size
        by_counter = self._step > 0 and stride % self._step == 0 and not self._moves_pointers
        if by_counter or not pointer.text.startswith("%arg"):
            index = d.resize(self.counter, self._index_bits, signed=self._sign_extends)
            return d.offset(pointer, d.binary("mul nsw", index, stride // self._step))
        moving = Term(ptr, d.name())
        self.carry(moving, pointer, d.offset(moving, stride))
        return moving

    def _test(self, following: Term) -> str:
        d, labels = self._draft, [self.header, self.after]
        relation = d.one_of("ne", "lt" if self._step > 0 else "gt")
        pair = d.one_of(following, following, self.counter), self._bound
        if d.chance(0.2):
            relation, pair = _MIRRORED[relation], pair[::-1]
        if d.chance(0.4):
            relation, labels = _INVERSE[relation], labels[::-1]
        predicate = relation if relation in ("eq", "ne") else d.word("s u") + relation
        return f"br {d.compare(predicate, *pair)}, label {labels[0]}, label {labels[1]}"

    def close(self, label: Line) -> None:
        d = self._draft
        following = d.binary(d.one_of("add nsw", "add nsw", "add"), self.counter, self._step)
        self.carry(self.counter, self._start, following)
        d.emit(void, self._test(following))
        position = d.lines.index(label) + 1
        d.lines[position:position] = [
            Line(phi_text(phi.type, (start, self.before), (end, self.header)), phi.text, phi.type)
            for phi, start, end in self._cycles
        ]
        d.enter(self.after)


@STEPS.step(9, 70)
def stream(d: Draft) -> None:
    if d.counters or d.advance:
        arithmetic.integer_arithmetic(d)
        return
    loop, known = _Stream(d), len(d.pool)
    d.emit(void, f"br label {loop.header}")
    d.enter(loop.header)
    label, d.advance = d.lines[-1], loop.advance
    type_ = vector(d.lanes, d.one_of(*d.elements))
    address = d.moving(d.parameter(ptr, d.one_of("", "noalias")), size_of(type_))
    d.keep(d.load(type_, address))
    for _ in range(d.one_of(1, 1, 2, 3)):
        d.step()
    results, x = [], d.current(defined=True)
    if x.type.is_int and d.chance(0.15):
        d.keep(d.binary("xor", x, d.splat(d.resize(loop.counter, x.type.bits), x.type.count)))
    if x.type.is_int and x.type.element is not i1 and d.chance(0.35):
        term = d.call("llvm.vector.reduce.add", x.type.element, x) if d.chance(0.3) else x
        total = Term(term.type, d.name())
        results.append(d.binary(d.word("add add xor llvm.smax llvm.umin"), total, term))
        loop.carry(total, d.constant(term.type), results[0])
    elif size_of(x.type) == size_of(type_) and x.type.bits % 8 == 0 and d.chance(0.3):
        d.store(d.without_nans(x), address)
    results += [x] if d.chance(0.1) else []
    d.output_unused(known)
    del d.pool[known:]
    d.advance = None
    loop.close(label)
    results = [join(d, (each, loop.header)) for each in results] if d.chance(0.5) else results
    d.used.difference_update(each.text for each in results)
    d.keep(*results)
