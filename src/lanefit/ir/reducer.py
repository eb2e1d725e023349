"""The steps into which a reduction is taken apart."""

from collections.abc import Sequence
from functools import reduce

from lanefit.ir import build, traits
from lanefit.ir.values import Instruction, Value


class Reducer:
    """Builds detached values with the operation and the flags of one reduction."""

    def __init__(self, reduction: Instruction) -> None:
        self._reduction = reduction
        self.op, self.is_ordered = traits.REDUCTIONS[reduction.op], traits.is_ordered(reduction)

    @property
    def start(self) -> list[Value]:
        """The value that it starts from, unless it has none or that changes nothing."""
        starts = self._reduction.operands[:-1]
        return [each for each in starts if each != traits.identity(self.op, each.type)]

    def combine(self, x: Value, y: Value) -> Value:
        return Instruction(self.op, x.type, [x, y], flags=self._reduction.flags)

    def total(self, terms: Sequence[Value]) -> Value:
        """Of terms of one type: as a tree, unless their order matters."""
        return reduce(self.combine, terms) if self.is_ordered else build.tree(self.combine, terms)

    def halved(self, x: Value) -> Value:
        """Half as many lanes with the same result, in any order. An odd lane is passed on."""
        shorter = self.combine(*build.halves(x))
        if x.type.count % 2:
            return build.concat(shorter, build.subvector(x, x.type.count - 1, 1))
        return shorter

    def to_scalar(self, piece: Value) -> Value:
        """The reduction of a piece alone, without the start."""
        if not piece.type.count:
            return piece
        reduction = self._reduction
        neutral = [traits.identity(self.op, each.type) for each in reduction.operands[:-1]]
        return reduction.remade(reduction.type, [*neutral, piece])
