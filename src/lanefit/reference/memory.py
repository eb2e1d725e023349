"""Memory: regions of bytes that remember what is poison, and what was read and written.

Every address is below 2**31, so it fits the pointers of any target.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lanefit.ir.data_layout import align_up
from lanefit.ir.types import Type
from lanefit.reference.faults import UndefinedBehaviour
from lanefit.reference.lanes import Array

FIRST_GLOBAL, FIRST_LOCAL, FIRST_BUFFER, END = 0x1000_0000, 0x3000_0000, 0x5000_0000, 0x7F00_0000
BUFFER_SPAN, BUFFER_LEAD = 1 << 23, 1 << 20  # a buffer's addresses; those before its first byte
_GAP = 1 << 12
FILLED, READ, WRITTEN = 1, 2, 4
_RECENT = 2  # READ and WRITTEN, shifted by this much, are the uses since the last event

Filler = Callable[[Type, int], Array]  # makes up that many bytes for a first access of a type


def barely_aligned(start: int, align: int) -> int:
    """An address that has this alignment and no more, so that a claim of more is found out."""
    return align_up(start, 2 * align) + align


class Region:
    """An allocation. Its arrays hold the bytes from `start` on, and grow to what is accessed."""

    def __init__(self, name: str, address: int, low: int, high: int) -> None:
        self.name, self.address = name, address  # where the pointer to it points
        self.low, self.high = low, high  # the addresses that belong to it
        self.start = address
        self.data = np.zeros(0, np.uint8)
        self.initial = np.zeros(0, np.uint8)  # what the filler gave
        self.poison = np.zeros(0, np.uint8)  # a bit for each bit of the data
        self.use = np.zeros(0, np.uint8)
        # For bytes of a lane that is not known exactly: which byte of what type, and the slack.
        self.tags: Array | None = None
        self.slack: Array | None = None
        self.fill: Filler | None = None
        self.constant = False
        self.alignment = 1  # the greatest that an access has relied on
        self.first_type: Type | None = None
        self.stores: list[tuple[int, Type]] = []  # the address and type of each plain store
        self.promised: list[int] = []  # the ends of ranges that attributes call dereferenceable

    @property
    def read(self) -> Array:
        return np.asarray(self.use & READ != 0)

    @property
    def written(self) -> Array:
        return np.asarray(self.use & WRITTEN != 0)

    def hold(self, data: Array) -> Region:
        self.reach(self.address, self.address + len(data))
        self.data[:], self.initial[:], self.use[:] = data, data, FILLED
        return self

    def reach(self, start: int, end: int) -> None:
        """Grows the arrays to cover these addresses, by at least their size so far."""
        size = len(self.data)
        if not size:
            self.start = start
        before, after = max(0, self.start - start), max(0, end - self.start - size)
        if not (before or after):
            return
        before = before and min(max(before, size), self.start - self.low)
        after = after and min(max(after, size), self.high - self.start - size)
        for name in ("data", "initial", "poison", "use", "tags", "slack"):
            if (old := getattr(self, name)) is not None:
                new = np.zeros(before + size + after, old.dtype)
                new[before : before + size] = old
                setattr(self, name, new)
        self.start -= before

    def note(self, places: slice | Array, use: int, type_: Type) -> None:
        """Records an access, after making up the bytes that it is the first to read."""
        self.first_type = self.first_type or type_
        before = self.use[places]
        if use != WRITTEN and self.fill and np.count_nonzero(before) < len(before):
            fresh, made = before == 0, self.fill(type_, len(before))
            self.data[places] = np.where(fresh, made, self.data[places])
            self.initial[places] = np.where(fresh, self.data[places], self.initial[places])
            before = before | fresh * np.uint8(FILLED)
        if use == WRITTEN and self.constant:
            raise UndefinedBehaviour(f"a store to the constant {self.name}")
        self.use[places] = before | (use | use << _RECENT)


@dataclass(frozen=True, eq=False)
class Event:
    """A volatile or atomic access, or a fence."""

    kind: str  # load, store, update or fence
    is_volatile: bool
    ordering: str = ""
    scope: str = ""
    region: str = ""
    offset: int = 0
    data: Array = field(default_factory=lambda: np.zeros(0, np.uint8))  # the bytes afterwards
    unknown: Array = field(default_factory=lambda: np.zeros(0, np.uint8))  # a mask of their bits


class Interval(NamedTuple):
    """The plain accesses of one kind to one region, between two events."""

    events_before: int
    region: str
    use: int
    offsets: list[int]


class Memory:
    def __init__(self) -> None:
        self.buffers: list[Region] = []
        self.globals: dict[str, Region] = {}
        self.locals: list[Region] = []
        # Gives contents to a variable that other modules may have set, instead of its initializer.
        self.set_global: Callable[[Region], None] | None = None
        self.addresses_matter = False  # whether moving the buffers could change the results
        self.events: list[Event] = []
        self.intervals: list[Interval] = []
        self._lows: list[int] = []
        self._regions: list[Region] = []

    def insert(self, region: Region) -> Region:
        place = bisect_right(self._lows, region.low)
        self._lows.insert(place, region.low)
        self._regions.insert(place, region)
        return region

    def end_interval(self, *, is_plain: bool = True) -> None:
        """Lists the accesses since the last such call, unless they were an event's own."""
        for region in (*self.buffers, *self.globals.values()):
            for use in (READ, WRITTEN) if is_plain else ():
                if len(places := np.flatnonzero(region.use & use << _RECENT)):
                    offsets = (places + (region.start - region.address)).tolist()
                    self.intervals.append(Interval(len(self.events), region.name, use, offsets))
            region.use &= FILLED | READ | WRITTEN

    def _next_buffer(self, size: int) -> int:
        end = self.buffers[-1].high if self.buffers else FIRST_BUFFER
        address = align_up(end, BUFFER_SPAN) + BUFFER_LEAD
        if address + size > END:
            raise UndefinedBehaviour("it needs more buffers than there is room for")
        return address

    def add(self, contents: Array | bytes, name: str = "a buffer") -> Region:
        """A buffer with a copy of these contents."""
        data = np.frombuffer(
            contents if isinstance(contents, bytes) else contents.tobytes(), np.uint8
        )
        address = self._next_buffer(len(data))
        self.buffers.append(self.insert(Region(name, address, address, address + len(data))))
        return self.buffers[-1].hold(data)

    def add_unbounded(self, fill: Filler, name: str, shift: int = 0) -> Region:
        """A buffer that is as large as the program takes it to be, within a few megabytes."""
        address = self._next_buffer(BUFFER_SPAN) + shift
        low = address - BUFFER_LEAD // 2
        self.buffers.append(
            self.insert(Region(name, address, low, low + BUFFER_SPAN - BUFFER_LEAD))
        )
        self.buffers[-1].fill = fill
        return self.buffers[-1]

    def push(self, size: int, align: int) -> Region:
        """A stack slot."""
        end = self.locals[-1].high if self.locals else FIRST_LOCAL
        address = barely_aligned(end + _GAP, align)
        if size > BUFFER_SPAN or address + size > FIRST_BUFFER:
            raise UndefinedBehaviour("the stack overflows")
        self.locals.append(self.insert(Region("a stack slot", address, address, address + size)))
        return self.locals[-1].hold(np.full(size, 0xA5, np.uint8))

    def pop_to(self, depth: int) -> None:
        while len(self.locals) > depth:
            place = bisect_right(self._lows, self.locals.pop().low) - 1
            del self._lows[place], self._regions[place]

    def find(self, address: int) -> Region | None:
        """The region that an address is in, or just past."""
        place = bisect_right(self._lows, address)
        region = self._regions[place - 1] if place else None
        return region if region and address <= region.high else None

    def places(self, addresses: Array) -> Array:
        """A number for the region that each address is in or just past; 0 for none."""
        if len(addresses) == 1:
            region = self.find(int(addresses[0]))
            return np.array([region.low if region else 0], np.uint64)
        lows = np.array([0, *self._lows], np.uint64)
        highs = np.array([0, *(region.high for region in self._regions)], np.uint64)
        place = np.searchsorted(lows, addresses, side="right") - 1
        return np.where(addresses <= highs[place], lows[place], 0)

    def expose(self, addresses: Array) -> Array:
        """Notes that addresses became data. Says which would be others on a real machine."""
        self.addresses_matter = True
        return np.asarray((addresses >= FIRST_GLOBAL) & (addresses < FIRST_BUFFER))

    def locate(self, address: int, size: int, align: int) -> tuple[Region, int]:
        """The region of an access, and the place of its first byte in the region's arrays."""
        region = self.find(address)
        if region is None:
            raise UndefinedBehaviour("an access outside every allocation")
        if address + size > region.high:
            offset = address - region.address
            raise UndefinedBehaviour(f"{size} bytes at offset {offset} are not in {region.name}")
        if align > 1:
            if address % align:
                raise UndefinedBehaviour(f"an access to {region.name} lacks its alignment {align}")
            region.alignment = max(region.alignment, align)
        if not region.start <= address <= region.start + len(region.data) - size:
            region.reach(address, address + size)
        return region, address - region.start
