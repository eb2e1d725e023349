"""A policy that neither pads nor overlaps, for targets to which a spare lane is real work."""

from functools import lru_cache

from lanefit.passes.layout.layout import Group, Layout, Order, Policy, scalars
from lanefit.targets.target import RestrictedTarget


class ExactPolicy(Policy):
    """Each piece is the longest permitted one that the remaining lanes fill.

    13 lanes of OpenCL   0 1 2 3 4 5 6 7 | 8 9 10 11 | 12
    """

    def longest_piece(self, lanes: int, bits: int) -> int:
        assert isinstance(self.target, RestrictedTarget)
        most = min(lanes, self.target.register_bits // max(bits, 8))
        return max((count for count in self.target.lane_counts if count <= most), default=1)

    def permits(self, lanes: int, bits: int) -> bool:
        return self.longest_piece(lanes, bits) == lanes

    def lanes_per_piece(self, bits: int) -> int:
        return self.longest_piece(self.target.register_bits, bits)

    def exact_runs(self, start: int, count: int, bits: int) -> list[Group]:
        runs, end = [], start + count
        while start < end:
            runs.append(tuple(range(start, start + self.longest_piece(end - start, bits))))
            start += len(runs[-1])
        return runs

    def plain(self, count: int, bits: int) -> Layout:  # type: ignore[override]
        return _exact_layout(self, count, bits)

    def widened(self, count: int, narrow_bits: int, bits: int, order: Order, run: int) -> Layout:  # type: ignore[override]
        return self.plain(count, bits)


@lru_cache(maxsize=1024)
def _exact_layout(policy: ExactPolicy, count: int, bits: int) -> Layout:
    if policy.longest_piece(count, bits) == 1:
        return scalars(count)
    return Layout(tuple(policy.exact_runs(0, count, bits)), bits)
