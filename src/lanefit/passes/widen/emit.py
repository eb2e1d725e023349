"""Writes the wide copy of a loop, and the tests that decide whether it runs.

    entering -> choose -> fused <-+     A value's lanes lie iteration by iteration:
                  |         |  \\__|     two iterations of <3 x T> are  a0 a1 a2 b0 b1 b2.
                  |      (last)       The last step may overlap the one before, as a tail does.
                  |         |
                  |       resume
                  v       /    \\
               original <'      '-> exit
"""

from __future__ import annotations

from functools import reduce

from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.ir import build, edit, portable, traits
from lanefit.ir.constants import number, numbers
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.types import Type, ptr, vector, void
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.normalize.shapes import picks_of
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.profit import Width


def emit_fused(body: Body, width: Width) -> list[Block]:
    return _Emitter(body, width).run()


def _combined(op: str, flags: tuple[str, ...], x: Value, y: Value) -> Value:
    return Instruction(op, x.type, [x, y], flags=flags)


class _Emitter:
    def __init__(self, body: Body, width: Width) -> None:
        self._body, self._loop, self._width = body, body.loop, width
        self._times = int(width.iterations)  # only asked for where it is whole
        self._index_type = body.loop.layout.index_type(ptr)
        self._choose, self._fused = Block("choose"), Block("fused")
        self._first = {phi: counter.start for phi, counter in body.loop.counters.items()}
        # One copy of the body: its values, and where it starts, in parts of an iteration.
        self._wide: dict[Value, Value] = {}
        self._position: Value = Number(self._index_type, 0)
        self._multiple = 1

    def run(self) -> list[Block]:
        loop, body, origin = self._loop, self._body, self._loop.block.terminator
        choose, fused, resume = self._choose, self._fused, Block("resume")
        step, parts = self._width.iterations.as_integer_ratio()
        edit.redirect(loop.entering, loop.block, choose)

        trips = build.umin(
            loop.least_trips(), (1 << self._index_type.bits - 1) // max(1 << 12, parts)
        )
        # What is read later comes from the original loop, so that must do the last iteration.
        usable = trips.combine("llvm.usub.sat", 1) if body.is_read_later else trips
        end = edit.place((usable * parts).combine("udiv", step) * step, choose, origin)
        tests = [self._are_apart(*pair, trips) for pair in body.checks]
        worthwhile = reduce(Value.__and__, tests, build.compare("ne", end, 0))
        edit.place(build.branch(worthwhile, fused, loop.block), choose, origin)

        position = fused.append(build.phi(self._index_type, (self._position, choose)))
        sums = {phi: self._start_sum(phi) for phi in body.sums}
        self._copy_body(position, step, fused)
        following = edit.place(position + step, fused, origin)
        updates = {sums[phi]: self._wide[update] for phi, update in body.sums.items()}
        for phi, value in {position: following, **updates}.items():
            phi.operands.append(value)
            phi.incoming = [choose, fused]
        blocks, done = [choose, fused, resume], end
        if self._width.may_repeat:  # one more step, which ends where the last iteration does
            blocks[2:2] = ragged, last = Block("ragged"), Block("last")
            edit.place(
                build.branch(build.compare("ne", end, usable * parts), last, resume), ragged, origin
            )
            self._copy_body(usable * parts - step, 1, last)
            edit.place(build.jump(resume), last, origin)
            done = usable
        edit.place(
            build.branch(build.compare("ne", following, end), fused, blocks[2]), fused, origin
        )

        choose.take_over_from(loop.entering)
        for phi in loop.block.phis():
            value = self._finish_sum(phi) if phi in sums else loop.counters[phi].after(done)
            phi.operands.append(edit.place(value, resume, origin))
            phi.incoming = [*phi.incoming, resume]
        edit.place(self._way_on(done, resume), resume, origin)
        return blocks

    def _copy_body(self, position: Value, multiple: int, block: Block) -> None:
        """`position` is known to be a multiple of `multiple`."""
        self._position, self._multiple = position, multiple
        for inst in self._body.data:
            self._wide[inst] = edit.place(self._widened(inst), block, inst)

    def _way_on(self, done: Value, resume: Block) -> Instruction:
        loop = self._loop
        if self._body.is_read_later:
            return build.jump(loop.block)
        for phi in loop.exit.phis():
            phi.operands.append(phi.operands[phi.incoming.index(loop.block)])
            phi.incoming = [*phi.incoming, resume]
        tested = loop.tested.after(done if loop.tests_next else done - 1)
        return build.branch(build.compare(loop.relation, tested, loop.bound), loop.block, loop.exit)

    def _at_first(self, value: Value) -> Value:
        """The value in the first iteration, computed before the loop."""
        if not isinstance(value, Instruction) or not self._loop.varies(value):
            return value
        if value not in self._first:
            copy = value.clone()
            copy.operands = list(map(self._at_first, value.operands))
            position = len(self._choose.instructions)
            position -= bool(position and self._choose.terminator.op == "br")
            self._first[value] = edit.place_at(copy, self._choose, position)
        return self._first[value]

    def _are_apart(self, write: Instruction, other: Instruction, trips: Value) -> Value:
        body, spans = self._body, []
        for access in (write, other):
            start = build.cast("ptrtoint", self._at_first(pointer_of(access)), self._index_type)
            spans.append(
                (
                    start,
                    start
                    + (trips * body.strides[access] if body.strides[access] else body.size(access)),
                )
            )
        (start, end), (other_start, other_end) = spans
        apart = build.compare("ule", end, other_start) | build.compare("ule", other_end, start)
        if not self._width.may_repeat and body.strides[write] == body.strides[other]:
            return apart | build.compare("eq", start, other_start)
        return apart

    def _type(self, type_: Type) -> Type:
        return type_ if type_ is void else vector(self._width.lanes(type_), type_.element)

    def _lanes(self, value: Value) -> Value:
        """The value in each of the iterations."""
        if value in self._wide:
            return self._wide[value]
        type_ = self._type(value.type)
        if counter := self._loop.counters.get(value):
            first = build.splat(counter.after(self._position), self._times)
            return first + numbers(value.type, (n * counter.step for n in range(self._times)))
        steady = self._at_first(value)
        if isinstance(steady, Number):
            return Number(type_, steady.value)
        if not steady.type.count or steady.op == portable.SPLAT:
            return build.splat(steady.operands[0] if steady.type.count else steady, type_.count)
        return build.shuffle(steady, (n % steady.type.count for n in range(type_.count)))

    def _start_sum(self, phi: Instruction) -> Instruction:
        op, type_ = self._body.sums[phi].op, self._type(phi.type)
        wide = self._fused.append(build.phi(type_, (traits.identity(op, type_), self._choose)))
        self._wide[phi] = wide
        return wide

    def _finish_sum(self, phi: Instruction) -> Value:
        update, count = self._body.sums[phi], phi.type.count
        wide, flags = self._wide[update], update.flags if phi.type.is_float else ()
        parts = (
            [build.subvector(wide, n, count) for n in range(0, wide.type.count, count)]
            if count
            else build.scalars_of(wide)
        )
        start = phi.operands[phi.incoming.index(self._choose)]
        return build.tree(lambda x, y: _combined(update.op, flags, x, y), [*parts, start])

    def _widened(self, inst: Instruction) -> Value:
        if inst in self._body.strides:
            return self._access(inst)
        if inst.op in traits.REDUCTIONS:
            return self._reduction(inst)
        if inst.op == portable.LOOKUP:
            return inst.remade(
                self._type(inst.type),
                [self._lanes(inst.operands[0]), self._at_first(inst.operands[1])],
            )
        if inst.op != "bitcast" and not traits.is_lanewise(inst):
            return self._movement(inst)
        operands = [
            self._at_first(each) if traits.stays_scalar(inst, n) else self._spread(each, inst)
            for n, each in enumerate(inst.operands)
        ]
        wide = inst.remade(self._type(inst.type), operands)
        if inst in self._body.sums.values() and not inst.type.is_float:
            wide.flags = ()  # a part of the sum may wrap where the whole did not
        return wide

    def _spread(self, operand: Value, user: Instruction) -> Value:
        """A select's one condition for all lanes becomes one for each."""
        if user.op == "select" and user.type.count and not operand.type.count:
            return (
                self._lanes(build.splat(self._at_first(operand), user.type.count))
                if not self._body.changes(operand)
                else self._repeated(operand, user.type.count)
            )
        return self._lanes(operand)

    def _repeated(self, scalar: Value, count: int) -> Value:
        return build.shuffle(self._lanes(scalar), (n // count for n in range(count * self._times)))

    def _access(self, inst: Instruction) -> Value:
        type_, writes = self._type(accessed_value(inst).type), inst.op in traits.WRITES
        size = self._body.size(inst) // self._width.iterations.denominator
        operands = list(map(self._lanes, self._body.lane_operands(inst)))
        operands.insert(
            writes, build.offset(self._at_first(pointer_of(inst)), self._position * size)
        )
        access = inst.remade(void if writes else type_, operands)
        access.align = alignment_at(inst.align, size * self._multiple)
        # Scopes may be declared anew in each iteration, so they say nothing across them.
        access.metadata = tuple(each for each in access.metadata if each[0] in ("dbg", "tbaa"))
        return access

    def _movement(self, inst: Instruction) -> Value:
        """Each iteration picks the same lanes of its own operands."""
        first, count = inst.operands[0], inst.type.count
        picks: list[tuple[Value, int] | None]
        if inst.op == "shufflevector":
            picks = picks_of(inst)
        elif inst.op == "extractelement":
            picks = [(first, number(inst.operands[1]) or 0)]
        elif inst.op == "insertelement":
            place = number(inst.operands[2])
            picks = [(inst.operands[1], 0) if n == place else (first, n) for n in range(count)]
        else:
            scalars = inst.operands if inst.op == portable.BUILD else [first] * count
            picks = [(each, 0) for each in scalars]
        sources = {pick[0]: 0 for pick in picks if pick}
        wide, total = list(map(self._lanes, sources)), 0
        for source, lanes in zip(sources, wide, strict=True):
            sources[source], total = total, total + lanes.type.count
        mask = (
            sources[pick[0]] + n * max(1, pick[0].type.count) + pick[1] if pick else -1
            for n in range(self._times)
            for pick in picks
        )
        return build.permute(wide, mask)

    def _reduction(self, inst: Instruction) -> Value:
        *start, lanes = map(self._lanes, inst.operands)
        count, ordered = inst.operands[-1].type.count, traits.is_ordered(inst)

        def combine(x: Value, y: Value) -> Value:
            return _combined(traits.REDUCTIONS[inst.op], inst.flags, x, y)

        while count % 2 == 0 and not ordered:
            lanes, count = combine(build.every(lanes, 2), build.every(lanes, 2, 1)), count // 2
        terms = [*start, *(build.every(lanes, count, n) for n in range(count))]
        return reduce(combine, terms) if ordered else build.tree(combine, terms)
