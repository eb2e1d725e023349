"""Joins scalars that an iteration computes alike into short vectors, before it is widened.

Three channels that get the same arithmetic then stay interleaved as they lie in memory, and the
32 products of an unrolled block are one product again. A *column* is the scalars that would be
the lanes of one vector. Its cost is the bytes that must be shuffled to have it.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

from lanefit.analysis.ranges import fits_in
from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.constants import is_poison, lane_numbers, lanes_of, number, poison, vector_of
from lanefit.ir.types import i1, integer, vector
from lanefit.ir.values import Constant, Instruction, Number, Value
from lanefit.passes.widen.body import Body, Table, is_safe_division
from lanefit.passes.widen.folds import REDUCTION_OF, combined, reduced
from lanefit.passes.widen.graph import ALWAYS, operands_first
from lanefit.passes.widen.spellings import is_respelt, respell_bit_tests

Column = tuple[Value, ...]
_FEWEST_TERMS = 8  # fewer are summed faster as separate vectors
_BLOCK = 16  # terms, from which on a sum that fills a register is done by itself
_JOINED = ("mul", "add", "sub", "zext", "sext")
_DEEPEST = 40
_ASSOCIATIVE = frozenset({"add", "or", "xor", "and", "fadd", *traits.INTEGER_EXTREMES})
_NEUTRAL = {
    "add": 0,
    "sub": 0,
    "or": 0,
    "xor": 0,
    "shl": 0,
    "lshr": 0,
    "ashr": 0,
    "mul": 1,
    "and": -1,
}


class _Pack(NamedTuple):
    value: Value
    cost: float


class _Form(NamedTuple):
    """An operation, with the spellings that only depend on its constants undone."""

    op: str
    predicate: str
    operands: list[Value]


def would_pack(body: Body) -> bool:
    """Whether leaving a store's scalars apart makes a form of its own."""
    columns = (s.operands[0].operands for s in body.stores if s.operands[0].op == portable.BUILD)
    short = (tuple(x.resolved() for x in each) for each in columns if len(each) < _FEWEST_TERMS)
    return any(_Packer(body).pack(each).value.op != portable.BUILD for each in short)


def packs_into_bits(body: Body) -> bool:
    """Whether tests become the bits of a word, for which LLVM's vectorizer takes a lane each."""
    pack_scalars(body)
    return any(x.op == "bitcast" and x.operands[0].type.element is i1 for x in body.data())


def pack_scalars(body: Body) -> bool:
    respell_bit_tests(body.data())
    data = body.data()
    packer, users = _Packer(body), dict[Value, list[Value]]()
    for inst in data:
        for operand in body.inputs(inst):
            users.setdefault(operand, []).append(inst)
    for inst in data:
        if inst.op in _ASSOCIATIVE and not inst.type.count and inst not in body.carried:
            is_inner = len(own := users.get(inst, [])) == 1 and _op(own[0]) == _op(inst)
            if not is_inner and (total := packer.total(inst, users)):
                inst.replacement = total
    for store in body.stores:
        if (whole := store.operands[0]).op == portable.BUILD:
            column = tuple(each.resolved() for each in whole.operands)
            pack = packer.pack(column)
            is_free_apart = len(column) <= body.target.shuffles.interleaved_accesses
            if not (is_free_apart and pack.cost):
                store.operands[0] = pack.value
    return True


def _op(inst: Value) -> str:
    return "add" if inst.op == "or" and "disjoint" in inst.flags else inst.op


class _Packer:
    def __init__(self, body: Body) -> None:
        self._body = body
        self._packs: dict[Column, _Pack] = {}
        self._shapes: dict[Value, int] = {}  # equal for expressions that differ only in leaves
        self._numbers: dict[Hashable, int] = {}
        self._heights: dict[Value, int] = {}
        self._reads: dict[Value, tuple[Value, ...]] = {}  # the first few lanes of windows under it

    def _is_leaf(self, value: Value) -> bool:
        body = self._body
        if (
            body.is_invariant(value)
            or value in body.carried
            or value in body.remainders
            or value.type.count
        ):
            return True
        assert isinstance(value, Instruction)
        if value in body.tables:
            return False
        is_guarded = body.flat.guards.get(value, ALWAYS) is not ALWAYS or bool(body.exits)
        may_trap = traits.may_trap(value) and not is_safe_division(value) and is_guarded
        return (
            may_trap or not traits.is_lanewise(value) or any(x.type.count for x in value.operands)
        )

    def _form(self, value: Value) -> _Form:
        if table := self._body.tables.get(value):
            is_certain = self._body.flat.guards[value] is ALWAYS
            place = f"{table.stream.origin.terms} {table.count} {table.stride} {is_certain}"
            return _Form(portable.LOOKUP, place, [table.index.resolved()])
        operands = [each.resolved() for each in value.operands]
        if value.op == "zext" and operands[0].type is i1:
            return _Form("select", "", [operands[0], Number(value.type, 1), Number(value.type, 0)])
        if value.op in traits.COMMUTATIVE or value.op == "llvm.fmuladd":
            operands[:2] = sorted(operands[:2], key=lambda x: (-self._heights[x], self._shapes[x]))
        return _Form(_op(value), value.predicate, operands)

    def _shape(self, root: Value) -> int:
        def missing(value: Value) -> list[Value]:
            return [] if value in self._shapes or self._is_leaf(value) else self._inputs(value)

        for value in operands_first([root], missing):
            if value in self._shapes:
                continue
            key: Hashable
            if self._body.is_invariant(value):
                key, height, reads = ("invariant", value.type), 0, list[Value]()
            elif self._is_leaf(value):
                is_lane = value.op == "extractelement"
                source = value.operands[0].resolved() if is_lane else value
                key = source.type if is_lane and source in self._body.gathers else source
                height, reads = 1, [value] * is_lane
            else:
                op, predicate, operands = self._form(value)
                for constant in (each for each in operands if each not in self._shapes):
                    self._shape(constant)
                key = op, predicate, value.type, *(self._shapes[each] for each in operands)
                height = 1 + max(self._heights[each] for each in operands)
                if is_respelt(value):  # whatever its number is made of
                    key, height = ("bit", operands[0].type), 1
                reads = [each for operand in operands for each in self._reads[operand]]
            self._shapes[value] = self._numbers.setdefault(key, len(self._numbers))
            self._heights[value], self._reads[value] = height, tuple(dict.fromkeys(reads))[:8]
        return self._shapes[root]

    def _inputs(self, value: Value) -> list[Value]:
        table = self._body.tables.get(value)
        return [each.resolved() for each in ([table.index] if table else value.operands)]

    def total(self, root: Instruction, users: dict[Value, list[Value]]) -> Value | None:
        """A long sum, with the terms that are alike as one reduction."""
        op, flags = _op(root), ("reassoc",) if root.type.is_float else ()
        parts, vectors = list[Value](), dict[int, list[Value]]()
        for group in self._alike(self._terms(root, users)):
            # Terms that read no row are cheapest with a vector of iterations for each.
            is_long = len(group) >= _FEWEST_TERMS and any(map(self._reads.get, group))
            packed = self.pack(tuple(sorted(group, key=self._places))).value if is_long else None
            if packed and root.type is i1:
                packed = _as_lanes(op, packed)
            if packed and not self._body.is_invariant(packed):
                vectors.setdefault(len(group), []).append(packed)
            else:
                parts += group
        if not vectors:
            return None
        for alike in vectors.values():
            if root.type is i1:
                parts += (build.compare("slt", reduced(op, flags, each), 0) for each in alike)
            else:
                parts.append(self._reduction(op, flags, alike))
        return build.tree(partial(combined, op, flags), parts)

    def _terms(self, root: Instruction, users: dict[Value, list[Value]]) -> list[Value]:
        op, terms, stack = _op(root), list[Value](), [root.resolved()]
        while stack:
            value = stack.pop()
            is_free = not root.type.is_float or not {"reassoc", "fast"}.isdisjoint(value.flags)
            is_same = _op(value) == op or value.op == op
            is_own = value is root or (
                len(users.get(value, ())) == 1 and value not in self._body.carried
            )
            if is_same and is_free and is_own and not self._body.is_invariant(value):
                stack += [each.resolved() for each in value.operands]
            else:
                terms.append(value)
        return terms

    def _alike(self, terms: list[Value]) -> list[list[Value]]:
        groups: dict[int, list[Value]] = {}
        for term in terms:
            groups.setdefault(self._shape(term), []).append(term)
        for group in [each for each in groups.values() if len(each) >= _FEWEST_TERMS - 1]:
            # The first of `x[k] << k` has lost its shift, and is given a neutral one when packed.
            shifted = group[0].operands[0].resolved() if group[0].op == "shl" else None
            if shifted and len(groups.get(shape := self._shape(shifted), ())) == 1:
                group.extend(groups.pop(shape))
        return list(groups.values())

    def _reduction(self, op: str, flags: tuple[str, ...], alike: list[Value]) -> Value:
        """Of vectors of one length. The sum of a block is noted as one that is done by itself."""
        body, combine = self._body, partial(combined, op, flags)
        lanes = self._joined(alike) if op == "add" else build.tree(combine, alike)
        total = self._as_bits(op, lanes) or reduced(op, flags, lanes)
        is_block = total.op == REDUCTION_OF["add"] and self._is_a_block(lanes)
        of_the_step = {*body.carried, *body.watched, *body.flat.nests}
        is_apart = is_block and not body.restarts and body.period == 1
        if is_apart and of_the_step.isdisjoint(operands_first([lanes], body.inputs)):
            body.apart.add(total)
        return total

    def _is_a_block(self, terms: Value) -> bool:
        """Whether what they load fills a register; for a dot product, half of one will do."""
        inputs = list(operands_first([terms], self._body.inputs))
        bits = min((each.type.bits or 64 for each in inputs if each.op == "load"), default=8)
        is_a_count = terms.op in ("zext", "sext") and terms.operands[0].type.element is i1
        if bits >= terms.type.bits or is_a_count:
            return False
        bits *= 2 if any(each.op == "mul" for each in inputs) else 1
        return terms.type.count >= max(_BLOCK, self._body.target.register_bits // bits)

    def _places(self, term: Value) -> list[int]:
        """The lanes that it reads, those of records last."""
        reads = sorted(
            self._reads[term], key=lambda x: x.operands[0].resolved() in self._body.gathers
        )
        return [number(each.operands[1]) or 0 for each in reads]

    def _joined(self, parts: list[Value], depth: int = _DEEPEST) -> Value:
        """The vectors end to end. As far as they are alike, that is one longer computation."""
        first = parts[0]
        if len(parts) == 1:
            return first
        if all(isinstance(each, Constant) for each in parts):
            return vector_of([lane for each in parts for lane in lanes_of(each) or ()])
        is_alike = all(
            (each.op, each.predicate, *(x.type for x in each.operands))
            == (first.op, first.predicate, *(x.type for x in first.operands))
            for each in parts
        )
        if not (depth and is_alike and first.op in _JOINED):
            for bits, signed in product((8, 16), (False, True)):  # so that a dot product sees them
                if bits < first.type.bits and all(fits_in(x, bits, signed=signed) for x in parts):
                    narrow = build.concat(*(build.resize(each, bits) for each in parts))
                    return build.resize(narrow, first.type.bits, signed=signed)
            return build.concat(*parts)
        columns = zip(*(each.operands for each in parts), strict=True)
        operands = [self._joined(list(each), depth - 1) for each in columns]
        return Instruction(
            first.op, vector(first.type.count * len(parts), first.type.element), operands
        )

    def _as_bits(self, op: str, lanes: Value) -> Value | None:
        """A sum of powers of two, each under its own test, is the bits of a mask."""
        count = lanes.type.count
        if op not in ("add", "or") or count not in (8, 16, 32, 64):
            return None
        if lanes.op == "select" and number(lanes.operands[2]) == 0:
            mask, places = lanes.operands[0], list(lane_numbers(lanes.operands[1]) or ())
        elif lanes.op == "shl" and fits_in(flags := lanes.operands[0], 1, signed=False):
            is_choice = flags.op == "select" and [*map(number, flags.operands[1:])] == [1, 0]
            mask = flags.operands[0] if is_choice else build.compare("ne", flags, 0)
            amounts = lane_numbers(lanes.operands[1]) or ()
            places = [1 << n for n in amounts if n < lanes.type.bits]
        else:
            return None
        powers = [1 << n for n in range(count)]
        if sorted(places) != powers:
            return None
        order = map(places.index, powers[:: -1 if self._body.layout.big_endian else 1])
        return build.resize(
            build.bitcast(build.shuffle(mask, order), integer(count)), lanes.type.bits
        )

    def pack(self, column: Column, depth: int = _DEEPEST) -> _Pack:
        if column not in self._packs:
            for each in column:
                self._shape(each)
            self._packs[column] = self._best(column, depth)
        return self._packs[column]

    def _best(self, column: Column, depth: int) -> _Pack:
        real = [each for each in column if not is_poison(each)]
        count, size = len(column), max(1, column[0].type.bits // 8)
        is_uniform = len(set(real)) == 1
        if all(isinstance(each, Constant) for each in column) and not is_uniform:
            return _Pack(vector_of([each for each in column if isinstance(each, Constant)]), 0)
        whole = build.splat(real[0], count) if is_uniform else build.from_scalars(column)
        if all(map(self._body.is_invariant, real)):
            return _Pack(whole, 0)
        if all(each.op == "extractelement" for each in real):
            return self._lanes(column)
        reads = {lane for each in real for lane in self._reads[each]}
        apart = count * size + sum(lane.type.bits / 8 for lane in reads)
        options = [_Pack(whole, apart * (4 if len(set(real)) >= _FEWEST_TERMS else 1))]
        if depth and (together := self._together(column, depth - 1)):
            options.insert(0, together)
        if (
            depth
            and count >= _FEWEST_TERMS
            and 1 < len(distinct := tuple(dict.fromkeys(column))) <= count // 2
        ):
            shared = self.pack(distinct, depth - 1)
            repeated = build.shuffle(shared.value, map(distinct.index, column))
            options.insert(0, _Pack(repeated, shared.cost + count * size / 4))
        if depth and (padded := self._around_constants(column, depth - 1)):
            options.append(padded)
        elif depth and count >= _FEWEST_TERMS and (grouped := self._grouped(column, depth - 1)):
            options.append(grouped)
        return min(options, key=lambda option: option.cost)

    def _lanes(self, column: Column) -> _Pack:
        starts, total = dict[Value, int](), 0
        for source in (each.operands[0].resolved() for each in column if each.op):
            if source not in starts:
                starts[source], total = total, total + source.type.count
        mask = [
            starts[x.operands[0].resolved()] + (number(x.operands[1]) or 0) if x.op else -1
            for x in column
        ]
        is_run = (
            len(starts) == 1 and len({lane - n for n, lane in enumerate(mask) if lane >= 0}) == 1
        )
        if is_run and total == len(mask) and max(lane - n for n, lane in enumerate(mask)) == 0:
            return _Pack(next(iter(starts)), 0)
        size = len(column) * column[0].type.bits / 8
        return _Pack(build.permute(list(starts), mask), 0 if is_run and size >= 16 else size / 2)

    def _around_constants(self, column: Column, depth: int) -> _Pack | None:
        """A few constant lanes, such as an opaque alpha, are computed in vain and then set."""
        count, nothing = len(column), poison(column[0].type)
        fixed = [each if isinstance(each, Number) else nothing for each in column]
        if not 0 < 4 * (count - fixed.count(nothing)) <= count:
            return None
        pack = self.pack(tuple(nothing if isinstance(x, Number) else x for x in column), depth)
        mask = (n if each is nothing else count + n for n, each in enumerate(fixed))
        return _Pack(build.shuffle(pack.value, mask, vector_of(fixed)), pack.cost + count / 8)

    def _grouped(self, column: Column, depth: int) -> _Pack | None:
        """Each kind of lane is computed as a vector of its own."""
        groups: dict[int, list[int]] = {}
        for lane, value in enumerate(column):
            groups.setdefault(self._shapes[value], []).append(lane)
        if len(groups) == 1 or 4 * len(groups) > len(column):
            return None
        parts = (tuple(column[n] for n in lanes) for lanes in groups.values())
        packs = [
            self.pack(each, depth) if each[1:] else _Pack(build.from_scalars(each), 1)
            for each in parts
        ]
        order = [lane for lanes in groups.values() for lane in lanes]
        moved = 0 if order == sorted(order) else len(column) * column[0].type.bits / 8
        whole = build.permute([each.value for each in packs], map(order.index, range(len(column))))
        return _Pack(whole, moved + sum(each.cost for each in packs))

    def _together(self, column: Column, depth: int) -> _Pack | None:
        """One operation for all lanes. A lane that lacks it gets a neutral operand."""
        model = max(column, key=self._heights.__getitem__)
        if self._is_leaf(model):
            return None
        assert isinstance(model, Instruction)
        forms = [None if self._is_leaf(each) else self._form(each) for each in column]
        wanted = self._form(model)
        if {"shl", "mul"} <= {form.op for form in forms if form} and wanted.op in ("shl", "mul"):
            forms, wanted = [form and _as_product(form) for form in forms], _as_product(wanted)
        rows, flags, padding = [], set(model.flags), 0.0
        for value, form in zip(column, forms, strict=True):
            if form and _is_alike(form, wanted):
                rows.append(form.operands)
                flags &= set(value.flags) if value.op == wanted.op else set()
            elif is_poison(value) and not (traits.may_trap(model) or model in self._body.tables):
                rows.append([poison(each.type) for each in wanted.operands])
            elif wanted.op in _NEUTRAL and isinstance(wanted.operands[1], Number):
                rows.append([value, Number(value.type, _NEUTRAL[wanted.op])])
                flags, padding = set(), padding + 0.25
            else:
                return None
        operands, cost = list[Value](), padding
        if len(column) >= _FEWEST_TERMS:  # what is done for several lanes alike is wasted
            real = [each for each in column if not is_poison(each)]
            cost += max(0, len(real) - 4 * len(set(real))) * model.type.bits / 32
        for position, operand in enumerate(zip(*rows, strict=True)):
            if model.op == wanted.op and traits.stays_scalar(model, position):
                is_flag = operand[0].type is i1  # where it makes zero poison, false is always right
                if not (is_flag or len(set(operand)) == 1):
                    return None
                operands.append(operand[0] if len(set(operand)) == 1 else Number(i1, 0))
                continue
            pack = self.pack(operand, depth)
            operands.append(pack.value)
            cost += pack.cost
        if wanted.op in opcodes.DIVISIONS and not isinstance(operands[1], Number):
            cost += len(column) * model.type.bits / 8  # apart, they may share a reciprocal
        type_ = vector(len(column), model.type)
        if table := self._body.tables.get(model):
            lookup = model.remade(type_, model.operands)
            self._body.tables[lookup] = Table(
                table.stream, table.count, table.stride, operands[0], table.is_readable
            )
            self._body.flat.guards[lookup] = self._body.flat.guards[model]
            return _Pack(lookup, cost)
        kept = tuple(flag for flag in model.flags if flag in flags)
        return _Pack(
            Instruction(wanted.op, type_, operands, flags=kept, predicate=wanted.predicate), cost
        )


def _as_lanes(op: str, mask: Value) -> Value | None:
    """Tests are combined as bytes, to which they would be narrowed anyway."""
    return build.resize(mask, 8, signed=True) if op in ("and", "or", "xor") else None


def _as_product(form: _Form) -> _Form:
    x, amount = form.operands[0], number(form.operands[-1])
    if form.op != "shl" or amount is None or amount >= x.type.bits:
        return form
    return _Form("mul", "", [x, Number(x.type, 1 << amount)])


def _is_alike(form: _Form, other: _Form) -> bool:
    types: Sequence[object] = [each.type for each in form.operands]
    return form[:2] == other[:2] and types == [each.type for each in other.operands]
