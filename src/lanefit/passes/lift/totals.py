"""Sums that are added up in wide lanes, often round a loop, and only then reduced.

If nothing but the total is ever seen, it does not matter which lane a term lands in. The sums and
their phis then become the few registers that the target's dot products accumulate into.
"""

from collections.abc import Sequence

from lanefit.analysis.groups import Partition
from lanefit.analysis.ranges import fits_in, signed_range
from lanefit.ir import build, edit
from lanefit.ir.constants import lane_numbers, numbers, zero
from lanefit.ir.function import Function
from lanefit.ir.types import Type, i32, i64, vector
from lanefit.ir.values import Instruction, Value
from lanefit.passes.expand.arithmetic import Products
from lanefit.passes.lift.dots import has_small_total, products_in, word_products_in_pairs
from lanefit.passes.normalize.shapes import picks_of
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.target import Target

Sums = dict[Instruction, list[Value]]  # each phi or root of a tree of adds, with its terms
_TOTAL = "llvm.vector.reduce.add"
_LEAST_PRODUCT = -32768 * 32767  # of two signed words
_MOST_FOLDED_REGISTERS = 64  # a longer term is better left to the loop that slicing makes of it


def totals_of_sums(function: Function) -> list[Instruction]:
    return [
        inst
        for inst in function.instructions()
        if inst.op == _TOTAL and inst.type in (i32, i64) and _is_sum(inst.operands[0])
    ]


def accumulate_totals(function: Function, target: Target) -> None:
    _Accumulator(function, target, totals_of_sums(function)).run()


def _is_sum(value: Value) -> bool:
    if not isinstance(value, Instruction) or not value.type.count:
        return False
    return value.op == "add" or (value.op == "phi" and _has_plain_edges(value))


def _has_plain_edges(phi: Instruction) -> bool:
    return all(block.terminator.op == "br" for block in phi.incoming)


class _Accumulator(Rewriter):
    """Builds each new sum where the old one is, which is then dead."""

    def __init__(self, function: Function, target: Target, totals: list[Instruction]) -> None:
        super().__init__(function, target, Rules())
        self._totals = set(totals)
        self._sums = self._find_sums(totals)
        self._products: dict[Value, Products | None] = {}
        self._types: dict[Value, Type] = {}  # of the sums that change
        self._new: dict[Value, Value] = {}
        groups = Partition()
        for root, terms in self._sums.items():
            for term in filter(self._sums.__contains__, terms):
                groups.join(root, term)
        for group in groups.groups(list(self._sums)).values():
            terms = [term for root in group for term in self._sums[root] if term not in self._sums]
            if type_ := self._choose_type([term for term in terms if not lane_numbers(term)]):
                self._types |= dict.fromkeys(group, type_)

    def _find_sums(self, totals: list[Instruction]) -> Sums:
        """The sums behind the totals. One that anything else reads is a mere term."""
        sums: Sums = {}
        owners: dict[Value, Value] = {total: total for total in totals}
        work = [total.operands[0] for total in totals]
        while work:
            root = work.pop()
            if isinstance(root, Instruction) and _is_sum(root) and root not in sums:
                sums[root], parts = self._terms_of(root)
                owners |= dict.fromkeys(parts, root)
                work += sums[root]
        work = [root for root in sums if any(user not in owners for user in self.users(root))]
        while work:
            root = work.pop()
            work += sums.pop(root, ()) if isinstance(root, Instruction) else ()
        return sums

    def _terms_of(self, root: Instruction) -> tuple[list[Value], list[Value]]:
        """A sum's terms, and its own instructions. Shuffles that share out a vector add it all."""
        if root.op == "phi":
            return list(root.operands), [root]
        terms, parts, work = list[Value](), list[Value](), list[Value]([root])
        shuffles: dict[Value, list[Value]] = {}
        while work:
            value = work.pop()
            is_private = not self.is_shared(value) and value.block is root.block
            if value is root or (value.op == "add" and is_private):
                parts.append(value)
                work += reversed(value.operands)
            elif value.op == "shufflevector" and is_private:
                shuffles.setdefault(value.operands[0], []).append(value)
            else:
                terms.append(value)
        for source, picking in shuffles.items():
            picks = [pick for shuffle in picking for pick in picks_of(shuffle)]
            lanes = sorted(pick[1] if pick and pick[0] is source else -1 for pick in picks)
            if lanes == list(range(source.type.count)):
                terms.append(source)
                parts += picking
            else:
                terms += picking
        return terms, parts

    def _choose_type(self, terms: list[Value]) -> Type | None:
        """The type of the new sums, if they are any gain."""
        if not terms or not self.target.holds(terms[0].type):
            return None
        for term in terms:
            is_exact = term.type.element is i32 or has_small_total(term)
            self._products[term] = products_in(term, self.target) if is_exact else None
        plain = [term for term in terms if not self._products[term]]
        if any(self.target.registers_for(term.type) > _MOST_FOLDED_REGISTERS for term in plain):
            return None
        element, words = terms[0].type.element, self.target.register_bits // 32
        counts = [
            each.sums_type(self.target).count for term in terms if (each := self._products[term])
        ]
        if counts and element is i32:
            return vector(max(counts), i32)
        if counts:  # the words are extended in each iteration, so one register of them is enough
            return vector(max(2, min(max(counts), words) // 2), i64)
        # Otherwise the parts of a narrow term can at least be added before they are extended.
        lanes = 2 * self.target.register_bits // element.bits
        gains = (
            term.type.count > lanes
            and (fits_in(term, element.bits // 2 - 1, signed=True) or self._halved(term))
            for term in terms
        )
        return vector(lanes, element) if all(gains) else None

    def run(self) -> None:
        if self._types:
            super().run()

    def visit(self, inst: Instruction) -> None:
        if inst in self._totals:
            inst.operands[0] = self._new.get(inst.operands[0], inst.operands[0])
        elif (type_ := self._types.get(inst)) and inst.op == "phi":
            self._new[inst] = self.block.append(inst.remade(type_, ()))
        elif type_:
            self._new[inst] = self.emit(self._sum_of(self._sums[inst], type_))
        super().visit(inst)

    def finish(self) -> None:
        for old, new in self._new.items():
            if isinstance(old, Instruction) and isinstance(new, Instruction) and old.op == "phi":
                values = {
                    block: edit.place_at(self._sum_of([term], new.type), block, -1, old)
                    for block, term in zip(old.incoming, self._sums[old], strict=True)
                }
                new.incoming = old.incoming
                new.operands = [values[block] for block in old.incoming]

    def _sum_of(self, terms: Sequence[Value], type_: Type) -> Value:
        plain = [self._plain(term, type_) for term in terms if not self._products.get(term)]
        total = build.tree(Value.__add__, plain) if plain else zero(type_)
        for term in terms:
            if (products := self._products.get(term)) and type_.element is i32:
                total = products.added_to(total)
            elif products:
                words = products.added_to(zero(vector(2 * type_.count, i32)))
                total += _pairs_as_i64(words, signed=signed_range(term)[0] < 0)
        return total

    def _halved(self, term: Value) -> Value | None:
        """Fewer lanes with the same total, for a term of 64 bits that is computed in 32."""
        if term.type.element is not i64 or term.type.count % 2:
            return None
        if words := word_products_in_pairs(term, self.target):
            bias = -2 * _LEAST_PRODUCT if signed_range(term)[0] < 0 else 0
            return _pairs_as_i64(words + bias, signed=False) - 2 * bias
        if term.op == "zext" and term.operands[0].type.element is i32:
            return _pairs_as_i64(term.operands[0], signed=False)
        return None

    def _plain(self, term: Value, type_: Type) -> Value:
        if term in self._new:
            return self._new[term]
        if constants := lane_numbers(term):
            return numbers(type_.element, [sum(constants), *[0] * (type_.count - 1)])
        lanes, term = type_.count, self._halved(term) or term
        padded = build.zero_padded(term, term.type.count + -term.type.count % lanes)
        parts = [build.subvector(padded, n, lanes) for n in range(0, padded.type.count, lanes)]
        return build.tree(Value.__add__, parts)


def _pairs_as_i64(words: Value, *, signed: bool) -> Value:
    """Half as many lanes with the same total. Signed words must not overflow in pairs."""
    if signed:
        low, high = build.halves(words)
        return build.resize(low + high, 64, signed=True)
    both = build.as_lanes(words, i64)
    return (both & 0xFFFFFFFF) + (both >> 32)
