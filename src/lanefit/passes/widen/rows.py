"""Takes the tests of a wide inner loop out of the loop around it.

The rows of a block of pixels may be 4 long or 4,000, and a test for each would cost as much as a
short row. So all rows are tested at once. If they are too short or a test fails, a plain copy of
both loops runs, which is the very code that LLVM makes by itself.

    count -> test -> outer loop, with the wide steps
      |       |
      '-------'----> plain copy
"""

from __future__ import annotations

from collections.abc import Iterator

from lanefit.analysis.evolution import ITERATION, Evolution, Polynomial, constant, is_short
from lanefit.analysis.flow import Flow, Loop
from lanefit.analysis.ranges import limits
from lanefit.ir import build, edit, traits
from lanefit.ir.function import Function
from lanefit.ir.values import Block, Instruction, Value
from lanefit.passes.loops import toolkit
from lanefit.passes.widen.body import can_hoist
from lanefit.passes.widen.entry import Entry, all_of
from lanefit.passes.widen.flatten import obstacle
from lanefit.passes.widen.graph import TRUE
from lanefit.passes.widen.unrolling import size

_MOST_AROUND = 120  # instructions of the outer loop's own; more would hide a row's tests


def can_be_copied(outer: Loop, inner: Loop, function: Function) -> bool:
    """Whether the loop around a row is short, has one way in, and one way out at its end."""
    if not outer.header.phis() or size(outer) - size(inner) > _MOST_AROUND:
        return False
    exits, entering = outer.exits(), toolkit.edges_into(outer, from_inside=False)
    latches = toolkit.edges_into(outer, from_inside=True)
    return (
        len(entering) == len(exits) == 1
        and [exits[0][0]] == latches
        and latches[0] not in inner
        and entering[0].terminator.op == latches[0].terminator.op == "br"
        and toolkit.can_merge_edges(exits[0][1], latches)
        and not any(obstacle(each, function.module) for each in _own_code(outer, inner))
    )


def _own_code(outer: Loop, inner: Loop) -> Iterator[Instruction]:
    return (inst for block in outer.blocks if block not in inner for inst in block.instructions)


class _Addresses(Evolution):
    """The tests take pointers as numbers."""

    def of(self, value: Value, *depth: int) -> Polynomial:
        is_number = value.op == "ptrtoint" and value.type is self.index_type
        return super().of(value.operands[0] if is_number else value, *depth)


class Rows:
    """The tests of a row that can be made for all rows. Nothing changes before `fork`."""

    def __init__(self, entry: Entry, may_go: Value, *, hoists_loads: bool) -> None:
        self._entry, self._inner = entry, entry.body.flat.loop
        assert self._inner.parent
        self._outer, self.hoists_loads = self._inner.parent, hoists_loads
        self._steady: dict[Value, bool] = {}
        for inst in (*entry.count.instructions, *entry.choose.instructions):
            is_movable = can_hoist(inst) or (hoists_loads and inst.op == "load")
            self._steady[inst] = is_movable and all(map(self._is_steady, inst.operands))
        (self._source,), (self._latch,) = (
            toolkit.edges_into(self._outer, from_inside=each) for each in (False, True)
        )
        phis: dict[Value, tuple[Value, Value]] = {
            phi: (phi.value_from(self._source), phi.value_from(self._latch))
            for phi in self._outer.header.phis()
        }
        self._evolution = _Addresses(entry.body.layout, phis, self._is_steady)
        self._evolution.find_counters()
        test, taken, _ = self._latch.terminator.operands
        self._count = self._evolution.last_value(ITERATION, test, holds=taken is self._outer.header)
        self._tests = {each: self._in_all_rows(each) for each in _conjuncts(may_go)}
        self.left = [each for each, hoisted in self._tests.items() if not hoisted]
        self.are_alike = all(map(self._is_steady, entry.count.instructions))

    def _is_steady(self, value: Value) -> bool:
        if value in self._steady or not isinstance(value, Instruction):
            return self._steady.get(value, True)
        if value.block is None:  # an extension that stands for an atom
            return all(map(self._is_steady, value.operands))
        return not self._outer.defines(value)

    def _at(self, polynomial: Polynomial, row: Value | None = None) -> Value:
        evolution = self._evolution
        return evolution.evaluate(
            polynomial if row else polynomial.without([ITERATION]),
            evolution.index_type,
            lambda atom: row if row and atom == ITERATION else evolution.atoms[atom],
        )

    def _is_linear(self, polynomial: Polynomial) -> bool:
        is_curved = ITERATION in polynomial.factor_of(ITERATION).atoms
        return not (is_curved or self._evolution.changing(polynomial))

    def _in_all_rows(self, test: Value) -> Value | None:
        """A test ahead of the outer loop that implies this one in each row."""
        if self._is_steady(test):
            return test
        if test.op == "freeze":
            return self._in_all_rows(test.operands[0])
        if test.op in ("and", "or"):
            one, other = map(self._in_all_rows, test.operands)
            return one.combine(test.op, other) if one and other else None
        evolution = self._evolution
        is_wide = test.op == "icmp" and test.operands[0].type.bits in (0, evolution.index_type.bits)
        if not is_wide or test.predicate == "ne":
            return None
        x, y = map(evolution.of, test.operands)
        parts = [(test.predicate, x, y)]
        least, greatest = limits(evolution.index_type.bits, signed=True)
        for premise in sorted(x.premises | y.premises):
            parts.append(("sge", premise.value, constant(max(premise.low, least))))
            parts.append(("sle", premise.value, constant(min(premise.high, greatest))))
        tests = [self._at_both_ends(*each) for each in parts]
        return all_of([each for each in tests if each]) if all(tests) else None

    def _at_both_ends(self, predicate: str, x: Polynomial, y: Polynomial) -> Value | None:
        """Two lines that do not wrap keep their order between two places where they have it."""
        if not (self._is_linear(x) and self._is_linear(y)):
            return None
        firsts, pitches = [self._at(x), self._at(y)], [each.factor_of(ITERATION) for each in (x, y)]
        tests = [build.compare(predicate, *firsts)]
        if not any(each.terms for each in pitches):
            return tests[0]
        if predicate == "eq":
            return tests[0] & build.compare("eq", *map(self._at, pitches))
        if not self._count:
            return None
        (last_row, is_counted), lasts = self._count, list(firsts)
        for side in (n for n in (0, 1) if pitches[n].terms):
            pitch = self._at(pitches[side])
            lasts[side] += (travel := pitch * last_row)
            has_risen = build.compare(f"{predicate[0]}ge", lasts[side], firsts[side])
            tests += (
                is_short(pitch),
                build.compare("eq", has_risen, build.compare("sge", travel, 0)),
            )
        return all_of([*tests, build.compare(predicate, *lasts), is_counted])

    def fork(self, enough: Value, also: Value) -> list[Block]:
        """Moves ahead all that is the same in each row. Returns the new blocks.

        `enough` is tested first, and `also` with the tests of the rows.
        """
        entry, outer, origin = self._entry, self._outer, self._inner.header.terminator
        count, test = Block("count"), Block("test")
        skip = edit.split_edge(self._source, outer.header, "plain")
        plain = toolkit.copy_loop(outer)
        edit.redirect(skip, outer.header, plain[0])
        edit.redirect(self._source, skip, count)
        for phi in outer.header.phis():
            phi.incoming = [test if each is skip else each for each in phi.incoming]
        if may_repeat := self._in_all_rows(entry.may_repeat):
            self._steady[entry.may_repeat] = may_repeat is entry.may_repeat
        for old, new in ((entry.count, count), (entry.choose, test)):
            for inst in filter(self._is_steady, old.instructions):
                new.append(inst)
            old.instructions = [each for each in old.instructions if each.block is old]
        if may_repeat and may_repeat is not entry.may_repeat:
            assert isinstance(entry.may_repeat, Instruction)
            entry.may_repeat.operands = [edit.place(may_repeat, test, origin)]
        passed = build.freeze(all_of([*filter(None, self._tests.values()), also]))
        edit.place(build.branch(enough, test, skip), count, origin)
        edit.place(build.branch(passed, outer.header, skip), test, origin)
        return [count, test, skip, *plain]


def reads_ahead_safely(entry: Entry, flow: Flow) -> bool:
    """Whether the first row does the invariant loads, and only tested stores could change them."""
    body, inner = entry.body, entry.body.flat.loop
    assert inner.parent
    (latch,) = toolkit.edges_into(inner.parent, from_inside=True)
    return (
        flow.dominates(inner.header, latch)
        and not any(map(traits.may_write, _own_code(inner.parent, inner)))
        and not any(each.writes and not each.stride for each in body.streams)
    )


def _conjuncts(test: Value) -> Iterator[Value]:
    waiting = [test]
    while waiting:
        if (test := waiting.pop()).op in ("and", "freeze"):
            waiting += test.operands
        elif test != TRUE:
            yield test
