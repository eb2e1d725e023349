"""Ways to read wanted lanes from memory, so that a load does part of a shuffle's work."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from lanefit.ir import build
from lanefit.ir.constants import numbers, poison
from lanefit.ir.types import ceil_power_of_two, floor_power_of_two, i1, struct, vector
from lanefit.ir.values import Value
from lanefit.passes.fit.lanes import Lane, Memory, Want, Window, sources_of
from lanefit.passes.fit.shuffler import Shuffler

Cover = Callable[[Memory, int], Window]  # the window to read a position through


def exact_load(shuffler: Shuffler, want: Want) -> Value | None:
    """The one load that gives these lanes in these places, if there is one."""
    place, first = next(((n, lane) for n, lane in enumerate(want) if lane), (0, None))
    if not first or not isinstance(memory := first[0], Memory):
        return None
    start = first[1] - place
    if any(lane and lane != (memory, start + n) for n, lane in enumerate(want)):
        return None
    (low, high), type_ = memory.span_around(first[1]), vector(len(want), memory.element)
    if low <= start and start + len(want) <= high:
        return memory.window(type_, start)
    real = [lane is not None for lane in want]
    if shuffler.policy.masks_short_access(sum(real), type_) and not place:
        return memory.window(type_, start, numbers(i1, real))
    return None


def _dealt(shuffler: Shuffler, want: Want) -> Value | None:
    """Every second, third or fourth lane, from a load that deals lanes among registers."""
    first, second = want[:2]
    if not (first and second and isinstance(memory := first[0], Memory)):
        return None
    ways, (low, high) = second[1] - first[1], memory.span_around(first[1])
    if any(lane and lane != (memory, first[1] + n * ways) for n, lane in enumerate(want)):
        return None
    # A butterfly network does better on powers of two, and one zip on registers of two lanes.
    if ways == 6 and len(want) > 2 and shuffler.dealt_lanes(3) and not shuffler.dealt_lanes(6):
        return _dealt_twice(shuffler, memory, first[1], ways // 2, len(want))
    if 1 < shuffler.dealt_lanes(ways) < len(want):
        middle = len(want) // 2
        halves = [_dealt(shuffler, half) for half in (want[:middle], want[middle:])]
        lanes = tuple((half, n) for half in halves if half for n in range(middle))
        return shuffler.shuffle(lanes) if all(halves) else None
    if not shuffler.can_deal(len(want), ways):
        return None
    # The access starts with a group of lanes if it can, and else ends where the memory does.
    start = min(first[1] - (first[1] - low) % ways, high - ways * len(want))
    if start < max(low, first[1] - ways + 1):
        return None
    registers = struct(*[vector(len(want), memory.element)] * ways)
    return shuffler.step(build.extract_value(memory.window(registers, start), first[1] - start), 0)


def _dealt_twice(
    shuffler: Shuffler, memory: Memory, first: int, ways: int, count: int
) -> Value | None:
    """Every sixth lane is every other one of every third."""
    skipped = (first - memory.span_around(first)[0]) // ways % 2
    positions = range(first - skipped * ways, first + (2 * count - skipped) * ways, ways)
    if positions[-1] >= memory.span_around(first)[1]:
        return None
    lanes = tuple((memory, position) for position in positions)
    low, high = _dealt(shuffler, lanes[:count]), _dealt(shuffler, lanes[count:])
    if not (low and high):
        return None
    both = [(half, n) for half in (low, high) for n in range(count)]
    return shuffler.shuffle(tuple(both[skipped::2]))


def ways_to_read(shuffler: Shuffler, want: Want) -> Iterator[Value]:
    if dealt := _dealt(shuffler, want):
        yield dealt
    if masked := _through_masked_window(shuffler, want):
        yield shuffler.from_registers(masked)
    middle = len(want) // 2
    halves = [exact_load(shuffler, half) for half in (want[:middle], want[middle:]) if middle > 1]
    if halves and all(half and half.op == "load" for half in halves) and len(want) == 2 * middle:
        yield shuffler.shuffle(tuple((half, n) for half in halves if half for n in range(middle)))
    yield shuffler.from_registers(_through_tight_windows(want, shuffler.register_lanes))
    yield on_grid(shuffler, want)
    if shuffler.block_lanes < len(want) < shuffler.register_lanes and not shuffler.permutes_freely:
        yield on_grid(shuffler, want, len(want))
    if in_place := _in_place(want):
        yield shuffler.from_registers(in_place)
    if 0 < shuffler.block_lanes < len(want):
        yield _block_by_block(shuffler, want)
    yield _lane_by_lane(shuffler, want)


def _through_masked_window(shuffler: Shuffler, want: Want) -> Want | None:
    """Through the one masked load that takes all that was read, if a register holds it."""
    memory, *others = (each for each in sources_of(want) if isinstance(each, Memory))
    spans = {memory.span_around(lane[1]) for lane in want if lane and lane[0] is memory}
    if others or len(spans) > 1 or shuffler.policy.target.register_group == 1:
        return None
    ((low, high),) = spans
    size = ceil_power_of_two(high - low)
    if not 1 < size <= shuffler.register_lanes:
        return None
    whole = exact_load(
        shuffler, tuple((memory, n) if n < high else None for n in range(low, low + size))
    )
    return _covered(want, lambda *_: whole) if isinstance(whole, Window) else None


def _window(memory: Memory, position: int, start: int, lanes: int) -> Window:
    """A window that holds `position`, as near to the asked start and size as was read."""
    low, high = memory.span_around(position)
    size = min(lanes, floor_power_of_two(high - low))
    start = max(low, position - size + 1, min(start, high - size))
    return memory.window(vector(size, memory.element) if size > 1 else memory.element, start)


def _register_lane(window: Window, position: int) -> Lane:
    return window, position - window.start


def _covered(want: Want, cover: Cover) -> Want:
    return tuple(
        _register_lane(cover(lane[0], lane[1]), lane[1])
        if lane and isinstance(lane[0], Memory)
        else lane
        for lane in want
    )


def grid_cell(memory: Memory, position: int, lanes: int) -> int:
    """The start of the register that would hold a position, if memory were loaded in order."""
    low, high = memory.span_around(position)
    return position - (position - low) % min(lanes, floor_power_of_two(high - low))


def on_grid(shuffler: Shuffler, want: Want, lanes: int = 0) -> Value:
    """Through the same few loads for every want."""
    lanes = lanes or shuffler.register_lanes
    return shuffler.from_registers(
        _covered(want, lambda memory, at: _window(memory, at, grid_cell(memory, at, lanes), lanes))
    )


def _through_tight_windows(want: Want, lanes: int) -> Want:
    """Through as few and as small windows as possible."""
    windows: dict[tuple[Memory, int], Window] = {}
    for memory in sources_of(want):
        if not isinstance(memory, Memory):
            continue
        positions = sorted({lane[1] for lane in want if lane and lane[0] is memory})
        for n, position in enumerate(positions):
            if (memory, position) not in windows:
                near = [each for each in positions[n : n + lanes] if each < position + lanes]
                size = ceil_power_of_two(near[-1] - position + 1)
                window = _window(
                    memory,
                    position,
                    position,
                    max(size, min(lanes, len(want) // 2)) if size > 1 else 1,
                )
                for each in range(position, window.start + max(1, window.type.count)):
                    windows[memory, each] = window
    return _covered(want, lambda memory, position: windows[memory, position])


def _in_place(want: Want) -> Want | None:
    """Through a few windows in which the lanes lie where they are wanted, so blends suffice."""
    lanes, windows = list(want), set()
    for place, lane in enumerate(want):
        if lane and isinstance(memory := lane[0], Memory):
            window = _window(memory, lane[1], lane[1] - place, len(want))
            lanes[place] = _register_lane(window, lane[1])
            windows.add(window)
            if len(windows) > 3:
                return None
    return tuple(lanes)


def _block_by_block(shuffler: Shuffler, want: Want) -> Value:
    """Loads each block's lanes into that block, so that no shuffle crosses blocks."""
    size, lanes = shuffler.block_lanes, list(want)
    blocks = [_through_tight_windows(want[n : n + size], size) for n in range(0, len(want), size)]
    windows = [[each for each in sources_of(block) if isinstance(each, Value)] for block in blocks]
    if any(window.type.count > size for each in windows for window in each):
        return on_grid(shuffler, want)  # some lanes are in registers already

    def joined(parts: list[Value | None]) -> Value:
        if len(parts) == 1:
            return parts[0] or poison(vector(size, shuffler.element))
        halves = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
        length = size * len(parts) // 2
        return shuffler.shuffle(
            tuple(
                (half, n) if n < max(1, half.type.count) else None
                for half in halves
                for n in range(length)
            )
        )

    for layer in range(max(map(len, windows))):
        parts = [each[layer] if layer < len(each) else None for each in windows]
        register = joined(parts)
        for n in range(len(want)):
            if (lane := blocks[n // size][n % size]) and lane[0] == parts[n // size]:
                lanes[n] = register, n - n % size + lane[1]
    return shuffler.in_blocks(tuple(lanes))


def with_blocks_in_place(shuffler: Shuffler, wants: Sequence[Want]) -> list[Want] | None:
    """The wants, from registers into whose blocks the loads put just what those blocks need.

    Splitting four channels then takes a network within blocks, and no move across them.
    """
    size, length = shuffler.block_lanes, len(wants[0])
    lanes = [lane for want in wants for lane in want]
    memory = lanes[0] and lanes[0][0]
    if (
        length != 2 * size
        or shuffler.costs.join_load > 1
        or len(wants) < 3
        or not isinstance(memory, Memory)
    ):
        return None
    if len(lanes) != length * len(wants) or any(not x or x[0] is not memory for x in lanes):
        return None
    positions = [lane[1] for lane in lanes if lane]
    cells = [grid_cell(memory, position, size) for position in positions]
    low, high = (
        sorted({cell for n, cell in enumerate(cells) if n % length // size == side})
        for side in (0, 1)
    )
    if len(low) != len(high) or any(memory.span_around(n)[1] < n + size for n in low + high):
        return None
    registers: dict[tuple[int, int], Value] = {}
    for pair in zip(low, high, strict=True):
        halves = [memory.window(vector(size, memory.element), cell) for cell in pair]
        register = shuffler.shuffle(tuple((half, n) for half in halves for n in range(size)))
        registers |= dict.fromkeys(enumerate(pair), register)
    moved = [
        (registers[n % length // size, cell], n % length // size * size + position - cell)
        for n, (position, cell) in enumerate(zip(positions, cells, strict=True))
    ]
    return [tuple(moved[n : n + length]) for n in range(0, len(moved), length)]


def _lane_by_lane(shuffler: Shuffler, want: Want) -> Value:
    in_memory = {n: lane for n, lane in enumerate(want) if lane and isinstance(lane[0], Memory)}
    result = shuffler.from_registers(
        tuple(None if n in in_memory else lane for n, lane in enumerate(want))
    )
    for place, (memory, position) in in_memory.items():
        assert isinstance(memory, Memory)
        scalar = memory.window(memory.element, position)
        result = shuffler.step(build.insert(result, scalar, place), shuffler.costs.insert)
    return result
