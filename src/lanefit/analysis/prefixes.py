"""Masks that enable the first lanes of a vector, as the tail of a loop has them."""

from dataclasses import dataclass

from lanefit.ir import build, portable
from lanefit.ir.constants import lane_numbers
from lanefit.ir.values import Number, Value


@dataclass(frozen=True)
class Prefix:
    """The lanes for which `base + first + lane` is below `limit`, or at most that if inclusive."""

    count: int
    base: Value
    first: int
    limit: Value
    inclusive: bool
    signed: bool

    def length(self) -> Value:
        """How many lanes are enabled, as a detached i32."""
        base, limit = (
            x if isinstance(x, Number) else build.freeze(x) for x in (self.base, self.limit)
        )
        distance = build.resize(limit - base, max(32, limit.type.bits))
        skipped = self.first - self.inclusive
        length = build.resize(build.umin(distance, self.count + skipped), 32) - skipped
        if skipped > 0:
            length = build.smax(length, 0)
        if base == Number(base.type, 0) and not self.signed:
            return length
        return build.select(build.compare("sge" if self.signed else "uge", limit, base), length, 0)


def prefix_of(mask: Value) -> Prefix | None:
    if mask.op != "icmp" or mask.predicate in ("eq", "ne") or mask.type.count < 2:
        return None
    lanes, limits = mask.operands[:: 1 if mask.predicate[1] == "l" else -1]
    if limits.op != portable.SPLAT or not limits.type.is_int:
        return None
    signed, limit = mask.predicate[0] == "s", limits.operands[0]
    base: Value = Number(limit.type, 0)
    cannot_wrap = (lanes.op == "or" and "disjoint" in lanes.flags) or (
        lanes.op == "add" and ("nsw" if signed else "nuw") in lanes.flags
    )
    if cannot_wrap and lanes.operands[0].op == portable.SPLAT:
        base, lanes = lanes.operands[0].operands[0], lanes.operands[1]
    places = lane_numbers(lanes)
    if not places or places != list(range(places[0], places[0] + len(places))):
        return None
    if places[-1] >> min(30, limit.type.bits - signed):
        return None
    return Prefix(len(places), base, places[0], limit, mask.predicate[2] == "e", signed)
