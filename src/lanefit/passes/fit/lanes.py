"""Where the lanes of a value are: in pieces, in scalars, or still in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from lanefit.ir import build, portable, traits
from lanefit.ir.constants import poison
from lanefit.ir.data_layout import alignment_at
from lanefit.ir.edit import is_detached
from lanefit.ir.types import Type
from lanefit.ir.values import Instruction, Value
from lanefit.passes.layout.layout import Group, Layout


@dataclass(eq=False)
class Memory:
    """What some loads read from one array, with no write between them.

    Any window of it can be loaded instead, at the place of the last of those loads. Positions
    count lanes.
    """

    element: Type
    lane_bytes: int
    anchor: Instruction
    _loads: list[tuple[int, int, Instruction]] = field(default_factory=list)
    spans: list[tuple[int, int]] = field(default_factory=list)
    _windows: dict[tuple[Type, int, Value | None], Window] = field(default_factory=dict)

    def add(self, start: int, count: int, load: Instruction, anchor: Instruction) -> None:
        end = start + count
        self._loads.append((start, end, load))
        self.anchor = anchor
        touching = [span for span in self.spans if span[0] <= end and start <= span[1]]
        self.spans = [span for span in self.spans if span not in touching]
        starts, ends = zip(*touching, (start, end), strict=True)
        self.spans.append((min(starts), max(ends)))

    @property
    def loads(self) -> list[Instruction]:
        return [load for _, _, load in self._loads]

    @property
    def is_loaded(self) -> bool:
        """Whether any window of it is in the function."""
        return not all(map(is_detached, self._windows.values()))

    def span_around(self, position: int) -> tuple[int, int]:
        """The longest stretch that was read and holds this position."""
        if len(self.spans) == 1:
            return self.spans[0]
        return next(span for span in self.spans if span[0] <= position < span[1])

    def window(self, type_: Type, start: int, mask: Value | None = None) -> Window:
        if (key := (type_, start, mask)) not in self._windows:
            self._windows[key] = Window(self, *key)
        return self._windows[key]

    def instructions_for(self, window: Window) -> list[Instruction]:
        """Completes a window that is used: its address, if it needs one, and then itself."""
        is_integer = window.type.is_int and window.type.element is not self.element  # covers bytes
        lanes = sum(each.count for each in window.type.vectors()) or 1
        end = window.start + (window.type.bits // 8 if is_integer else lanes)
        holding = [entry for entry in self._loads if entry[0] <= window.start < entry[1]]
        start, stop, load = max(holding, key=lambda entry: entry[1])
        distance = (window.start - start) * self.lane_bytes
        address = build.offset(load.operands[0], distance)
        window.operands.insert(0, address)
        window.align = alignment_at(load.align, distance)
        piece = load.remade(window.type, ())
        window.name = piece.name
        window.metadata = tuple(each for each in piece.metadata if end <= stop or each[0] == "dbg")
        return [address, window] if isinstance(address, Instruction) and distance else [window]


class Window(Instruction):
    """A load from a `Memory`, which gets its address once it turns out to be needed."""

    def __init__(self, memory: Memory, type_: Type, start: int, mask: Value | None) -> None:
        op, operands = (traits.MASKED_LOAD, [mask, poison(type_)]) if mask else ("load", [])
        super().__init__(portable.LOAD_DEALT if type_.members() else op, type_, operands)
        self.memory, self.start = memory, start


Source = Value | Memory
Lane = tuple[Source, int] | None  # a lane of a piece, a scalar or memory; None is poison
Want = tuple[Lane, ...]  # the lanes that one piece is to hold
BitField = Callable[[int, int], Value]  # (first bit, width) -> an integer of that width


@dataclass(eq=False)
class Fitted:
    """A vector value after fitting. It has pieces, or a lane map, or both."""

    type: Type
    layout: Layout | None = None
    pieces: Sequence[Value] = ()
    lane_map: Sequence[Lane] | None = None
    other_map: Sequence[Lane] | None = None
    whole: Value | None = None  # where it came in one piece, across an ABI
    # A mask may instead be kept as integer lanes of all ones or zeros, or as bits.
    carrier: Fitted | None = None
    bits: BitField | None = None

    @property
    def lanes(self) -> Sequence[Lane]:
        if self.lane_map is None:
            assert self.layout
            self.lane_map = self._lanes_at(self.layout.places)
        return self.lane_map

    @property
    def last_copies(self) -> Sequence[Lane] | None:
        """Where pieces overlap, the map that has each lane in the last piece that holds it."""
        if self.other_map is None and self.layout and self.layout.once is not self.layout:
            groups = enumerate(self.layout.groups)
            self.other_map = self._lanes_at(
                {n: (piece, at) for piece, g in groups for at, n in enumerate(g)}
            )
        return self.other_map

    def _lanes_at(self, places: Mapping[int, tuple[int, int]]) -> list[Lane]:
        found = map(places.get, range(self.type.count))
        return [place and (self.pieces[place[0]], place[1]) for place in found]

    def wants(self, groups: Iterable[Group], padding: Lane = None) -> list[Want]:
        # PADDING indexes the last entry.
        maps = [[*lanes, padding] for lanes in (self.lanes, self.last_copies) if lanes]
        choices = ([tuple(lanes[n] for n in group) for lanes in maps] for group in groups)
        return [min(each, key=_untidiness) if len(each) > 1 else each[0] for each in choices]


def _untidiness(want: Want) -> tuple[int, int, bool]:
    lanes = [lane for lane in want if lane]
    breaks = sum(a[0] != b[0] or b[1] - a[1] not in (1, 2) for a, b in pairwise(lanes))
    return len(sources_of(want)), breaks, bool(lanes and lanes[0][1] % len(want))


def sources_of(want: Iterable[Lane]) -> list[Source]:
    return list(dict(filter(None, want)))
