"""The Scalarizer's cut rule, as a layout policy."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from lanefit.ir.types import Type
from lanefit.ir.values import Instruction, Value
from lanefit.passes.layout.exact import ExactPolicy
from lanefit.passes.layout.layout import Layout
from lanefit.passes.layout.webs import Layouts, vector_types
from lanefit.targets.target import Target


@dataclass(frozen=True)
class Cuts(ExactPolicy):
    """As many lanes a piece as `min_bits` has room for; the rest make a shorter last piece."""

    min_bits: int
    load_store: bool
    variable_insert_extract: bool

    @staticmethod
    @cache
    def of(min_bits: int, load_store: bool, variable_insert_extract: bool) -> Cuts:
        target = Target(
            "scalarizer", register_bits=max(8, min_bits), mask_registers=True, native={}
        )
        return Cuts(target, min_bits, load_store, variable_insert_extract)

    def longest_piece(self, lanes: int, bits: int) -> int:
        return max(1, min(lanes, self.min_bits // bits)) if bits else 1

    def holds(self, type_: Type) -> bool:
        """Pointers, which have no `bits`, always go one by one."""
        return self.lanes_per_piece(type_.bits) > 1

    def fits(self, type_: Type, bits: int) -> bool:
        return 1 < type_.count <= self.lanes_per_piece(type_.bits)

    def pieces_of(self, type_: Type) -> Layout:
        return self.plain(type_.count, type_.bits)

    def leaves_alone(self, inst: Instruction) -> bool:
        """Whether each of the instruction's vectors is one piece already."""
        inner = [type_ for each in inst.operands for type_ in each.type.vectors()]
        return all(self.fits(type_, type_.bits) for type_ in (*inner, *vector_types(inst)))


class CutLayouts(Layouts):
    """An operation is cut for its widest lanes. A mask alone is cut as lanes of one bit."""

    def mask_bits(self, mask: Value) -> int:
        return 1
