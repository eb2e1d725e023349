"""How vectors are cut for HVX, where a short access costs more than a whole register."""

from collections.abc import Sequence
from functools import lru_cache

from lanefit.ir import portable
from lanefit.ir.types import Type, ceil_power_of_two
from lanefit.ir.values import Instruction
from lanefit.passes.layout.layout import PADDING, Layout, Policy

_WIDENING_FOR_FREE = ("mul", "add", "sub", "shl")


class HvxPolicy(Policy):
    def holds(self, type_: Type) -> bool:
        """Addresses are of use only in scalar registers."""
        return not type_.is_pointer and super().holds(type_)

    def fits(self, type_: Type, bits: int) -> bool:
        return super().fits(type_, bits) and type_.count <= self.lanes_per_piece(bits)

    def masks_short_access(self, count: int, piece: Type) -> bool:
        return True

    @lru_cache(maxsize=1024)  # noqa: B019 - policies are few and small
    def padded(self, count: int, bits: int) -> Layout:
        """Lanes in order and each once, in whole registers if there is more than one."""
        size = min(self.lanes_per_piece(bits), ceil_power_of_two(count))
        lanes = [*range(count), *[PADDING] * (-count % size)]
        return Layout(tuple(tuple(lanes[n : n + size]) for n in range(0, count, size)), bits)

    @lru_cache(maxsize=1024)  # noqa: B019
    def in_memory(self, count: int, bits: int) -> Layout:
        """The last register ends where the vector does, so that one plain access reaches it."""
        padded = self.padded(count, bits)
        *full, tail = padded.groups
        if not full or PADDING not in tail:
            return padded
        return Layout((*full, tuple(range(count - len(tail), count))), bits)

    @lru_cache(maxsize=1024)  # noqa: B019
    def natural(self, count: int, bits: int) -> Layout:
        """An overlapping tail saves two moves, but makes every shuffle of it irregular."""
        return (self.padded if self.target.masked_tails else self.in_memory)(count, bits)

    def deals(
        self, web: Sequence[Instruction], resizing: Sequence[Instruction], crossings: int
    ) -> bool:
        """Natural order costs a permutation for each change of width. Dealt order costs one
        wherever wide lanes enter or leave the web.
        """
        fuses = any(
            (inst.op in _WIDENING_FOR_FREE and any(each in resizing for each in inst.operands))
            or (inst.op == portable.NARROW and inst.indices)
            for inst in web
        )
        return len(resizing) + fuses > crossings
