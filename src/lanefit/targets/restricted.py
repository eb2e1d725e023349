"""The record of a target that takes only vectors of some lengths."""

from dataclasses import dataclass

from lanefit.ir.types import Type
from lanefit.targets.target import Target


@dataclass(frozen=True, eq=False)
class RestrictedTarget(Target):
    lane_counts: frozenset[int] = frozenset()  # a single lane is always a scalar
    pointer_vectors: bool = False

    def holds(self, type_: Type) -> bool:
        return self.pointer_vectors if type_.is_pointer else type_.element in self.elements

    def fits(self, type_: Type, lane_bits: int) -> bool:
        within_register = type_.count * max(lane_bits, 8) <= self.register_bits
        return self.holds(type_) and type_.count in self.lane_counts and within_register
