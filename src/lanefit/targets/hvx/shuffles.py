"""The instructions that shuffle the bytes of one or two HVX registers, and what they cost.

The planner prices a shuffle by the very plan that `select` later emits.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

from lanefit.targets.hvx import networks
from lanefit.targets.shuffles import Butterfly, Mask, ShuffleCosts, matches

# A packet has one slot for moves across lanes, and four for work inside words.
_ACROSS, _INSIDE, _HALF_OF_A_PAIR = 1.0, 0.5, 0.6
NETWORK, BLEND = "network", "blend"


@dataclass(frozen=True, eq=False)
class Step:
    """An instruction on sources, which are other steps or the shuffle's operands 0 and 1."""

    name: str
    sources: tuple[Step | int, ...]  # the low register first
    price: float
    control: int | None = None  # a scalar operand
    side: int | None = None  # which half of a result that is a pair
    mask: Mask = ()  # of a NETWORK; of a BLEND, the source of each byte

    @cached_property
    def cost(self) -> float:
        return self.price + sum(map(cost_of, self.sources))


Plan = Step | int


def cost_of(plan: Plan) -> float:
    return plan.cost if isinstance(plan, Step) else 0


def in_bytes(mask: Sequence[int], lanes: int, lane_bytes: int, size: int) -> Mask:
    """A mask over two vectors of `lanes` lanes as one over two registers of `size` bytes."""
    starts = (n // lanes * size + n % lanes * lane_bytes if n >= 0 else -1 for n in mask)
    places = [start + n if start >= 0 else -1 for start in starts for n in range(lane_bytes)]
    return (*places, *[-1] * (size - len(places)))


@cache
def _fixed_shuffles(size: int) -> list[tuple[Mask, Step]]:
    """Every instruction that needs no vector of controls, with the mask that it stands for."""
    found: list[tuple[Mask, Step]] = []

    def add(name: str, units: Sequence[int], unit: int, price: float, arity: int = 2) -> None:
        mask = tuple(each * unit + n for each in units for n in range(unit))
        found.append((mask, Step(name, (0, 1)[:arity], price)))

    for unit, letter, shuffle in ((1, "b", "vshuff"), (2, "h", "vshuf")):
        count = size // unit
        for odd, parity in enumerate("eo"):
            alternate = [n % 2 * count + n - n % 2 + odd for n in range(count)]
            add(f"{shuffle}{parity}{letter}", alternate, unit, _INSIDE)
            add(f"vpack{parity}{letter}", range(odd, 2 * count, 2), unit, _ACROSS)
        add(f"vdeal{letter}", [*range(0, count, 2), *range(1, count, 2)], unit, _ACROSS, 1)
        add(
            f"vshuff{letter}", [n // 2 + n % 2 * count // 2 for n in range(count)], unit, _ACROSS, 1
        )
    quarters = [start + n for start in (0, 2, size, size + 2) for n in range(0, size, 4)]
    add("vdealb4w", quarters, 1, _ACROSS)

    # Each bit of the control exchanges that bit of a byte's place with the choice of register.
    distances = [1 << n for n in range(size.bit_length() - 1)]
    for name, order in (("vshuffvdd", distances), ("vdealvdd", distances[::-1])):
        pairs = {0: tuple(range(2 * size))}
        for distance in order:
            both = size | distance
            swap = [n ^ both if (n & both).bit_count() == 1 else n for n in range(2 * size)]
            for control, pair in list(pairs.items()):
                pairs[control | distance] = tuple(map(pair.__getitem__, swap))
        found += (
            (pair[side * size :][:size], Step(name, (0, 1), _HALF_OF_A_PAIR, control, side))
            for control, pair in pairs.items()
            for side in (0, 1)
            if control
        )
    return sorted(found, key=lambda entry: entry[1].price)


@cache
def _candidates(size: int, place: int, source: int, modulus: int) -> list[tuple[Mask, Step]]:
    return [entry for entry in _fixed_shuffles(size) if entry[0][place] % modulus == source]


def _fixed(mask: Mask, sources: tuple[Plan, Plan]) -> Step | None:
    """A two-register instruction serves one register too, given it twice."""
    size = len(mask)
    modulus = size if sources[0] is sources[1] else 2 * size
    wanted = [(place, source) for place, source in enumerate(mask) if source >= 0]
    for pattern, step in _candidates(size, *wanted[len(wanted) // 3], modulus):
        if all(pattern[place] % modulus == source for place, source in wanted):
            chosen = sources[: len(step.sources)]
            # With nothing to share its other half with, a pair is a whole instruction.
            price = _ACROSS + 0.1 if step.side is not None and modulus == size else step.price
            return Step(step.name, chosen, price, step.control, step.side)
    return None


def _rotated(source: Plan, distance: int) -> Plan:
    return Step("vror", (source,), _ACROSS, distance) if distance else source


def _of_one(mask: Mask, source: Plan) -> Plan:
    size = len(mask)
    moves = {place: each for place, each in enumerate(mask) if each >= 0}
    distances = {(each - place) % size for place, each in moves.items()}
    if len(distances) <= 1:
        return _rotated(source, max(distances, default=0))
    fixed = _fixed(mask, (source, source))
    if fixed and fixed.price <= _ACROSS:
        return fixed
    if networks.one_pass(moves, size):
        return Step(NETWORK, (source,), _ACROSS, mask=mask)
    if fixed:
        return fixed
    if len(set(moves.values())) == len(moves):
        return Step(NETWORK, (source,), 2 * _ACROSS, mask=mask)
    least = min(moves.values())
    if least and networks.one_pass({n: each - least for n, each in moves.items()}, size):
        lowered = tuple(each - least if each >= 0 else -1 for each in mask)
        return Step(NETWORK, (_rotated(source, least),), _ACROSS, mask=lowered)
    return Step(NETWORK, (source,), len(networks.passes(moves, size)) * _ACROSS, mask=mask)


def _blend(low: Plan, high: Plan, sides: Sequence[int]) -> Step:
    return Step(BLEND, (low, high), _INSIDE, mask=tuple(sides))


def _of_two(mask: Mask) -> Iterator[Plan]:
    """The likeliest to be one instruction come first."""
    size = len(mask)
    sides = [each // size for each in mask]
    local = tuple(each % size if each >= 0 else -1 for each in mask)
    if matches(local, range(size)):
        yield _blend(0, 1, sides)
    orders = [(mask, (0, 1)), (tuple(each ^ size if each >= 0 else -1 for each in mask), (1, 0))]
    for own, sources in orders:
        if fixed := _fixed(own, sources):
            yield fixed
    for own, sources in orders:  # the bytes lie within one window of the two registers
        wanted = [(place, each) for place, each in enumerate(own) if each >= 0]
        first, last = min(each for _, each in wanted), max(each for _, each in wanted)
        for start in dict.fromkeys((wanted[0][1] - wanted[0][0], first)):
            if 0 < start <= first and last < start + size:
                window = Step("valignb", sources, _ACROSS, start)
                yield _of_one(tuple(each - start if each >= 0 else -1 for each in own), window)
    read = set(mask) - {-1}
    if not any(each ^ size in read for each in read):  # no place is read in both registers
        chosen = [0 if n in read else 1 if n + size in read else -1 for n in range(size)]
        yield _of_one(local, _blend(0, 1, chosen))
    low, high = (
        _of_one(
            tuple(each if own == side else -1 for each, own in zip(local, sides, strict=True)), side
        )
        for side in (0, 1)
    )
    yield _blend(low, high, sides)


@lru_cache(maxsize=1 << 12)
def plan_shuffle(mask: Mask) -> Plan:
    """The mask has an entry for each byte of a register, and indexes two registers."""
    size = len(mask)
    sides = {each // size for each in mask} - {-1}
    if len(sides) < 2:
        side = max(sides, default=0)
        return _of_one(tuple(each % size if each >= 0 else -1 for each in mask), side)
    plans = []
    for plan in _of_two(mask):
        if cost_of(plan) <= _ACROSS:
            return plan
        plans.append(plan)
    return min(plans, key=cost_of)


@dataclass(frozen=True, eq=False)
class HvxShuffleCosts(ShuffleCosts):
    size: int = 128  # of a register, in bytes

    @staticmethod
    def for_registers(size: int) -> HvxShuffleCosts:
        units = [8 << n for n in range(size.bit_length() - 1)]
        kinds = ("zip", "unzip", "transpose")
        steps = tuple(Butterfly(kind, bits) for kind in kinds for bits in units)  # type: ignore[arg-type]
        return HvxShuffleCosts(size=size, butterflies=steps, load=_ACROSS, insert=2 * _ACROSS)

    @lru_cache(maxsize=1 << 14)  # noqa: B019 - there are two, and they live for ever
    def of(self, mask: Mask, bits: int) -> float:
        lane_bytes = max(1, min(bits // 8, self.size // len(mask)))
        return cost_of(plan_shuffle(in_bytes(mask, len(mask), lane_bytes, self.size)))
