"""Controls for vdelta and vrdelta, the two butterfly networks of HVX.

Each stage has a distance, a power of two. A byte whose control has that bit takes the byte at
`place ^ distance`. vdelta goes from the longest distance to the shortest, vrdelta the other way.
One pass makes a few shuffles; one of each, a Beneš network, makes every permutation.
"""

from collections.abc import Sequence

Moves = dict[int, int]  # for each wanted place, the place that it is read from
Pass = tuple[str, tuple[int, ...]]  # an instruction and its control bytes
_OPPOSITE = {"vdelta": "vrdelta", "vrdelta": "vdelta"}


def _distances(name: str, size: int) -> Sequence[int]:
    rising = [1 << n for n in range(size.bit_length() - 1)]
    return rising if name == "vrdelta" else rising[::-1]


def one_pass(moves: Moves, size: int) -> Pass | None:
    """A byte has one path through a network. It is free unless another byte meets it there."""
    for name in _OPPOSITE:
        control, settled = [0] * size, 0
        for distance in _distances(name, size):
            settled |= distance
            arrivals: Moves = {}
            for place, source in moves.items():
                here = place & settled | source & ~settled
                if arrivals.setdefault(here, source) != source:
                    break
                control[here] |= (place ^ source) & distance
            else:
                continue
            break
        else:
            return name, tuple(control)
    return None


def _sides(moves: Moves, distance: int) -> Moves | None:
    """Which half of the inner network each place is reached through, as 0 or `distance`.

    Two bytes that share a switch, on the way in or on the way out, must take different halves.
    """
    readers: dict[int, list[int]] = {}
    for place, source in moves.items():
        readers.setdefault(source, []).append(place)
    sides: Moves = {}
    for start in moves:
        work = [] if start in sides else [(start, start & distance)]
        while work:
            place, side = work.pop()
            if place in sides:
                if sides[place] != side:
                    return None
                continue
            sides[place], source = side, moves[place]
            work += ((other, side ^ distance) for other in readers.get(source ^ distance, ()))
            if moves.get(place ^ distance, source) != source:
                work.append((place ^ distance, side ^ distance))
    return sides


def _two_passes(moves: Moves, size: int, name: str) -> list[Pass] | None:
    """Settles the outermost pair of stages, which leaves the same problem between them."""
    first, last = [0] * size, [0] * size
    for distance in _distances(name, size):
        if (sides := _sides(moves, distance)) is None:
            return None
        inner: Moves = {}
        for place, source in moves.items():
            entry = inner[place & ~distance | sides[place]] = source & ~distance | sides[place]
            first[entry] |= entry ^ source
            last[place] |= place & distance ^ sides[place]
        moves = inner
    return [(name, tuple(first)), (_OPPOSITE[name], tuple(last))]


def passes(moves: Moves, size: int) -> list[Pass]:
    """A permutation takes at most two passes, and four where bytes are also copied."""
    if all(place == source for place, source in moves.items()):
        return []
    if single := one_pass(moves, size):
        return [single]
    for name in _OPPOSITE:
        if double := _two_passes(moves, size, name):
            return double
    # Packing bytes to the front takes one pass, and so does copying them without reordering.
    ranks = {source: n for n, source in enumerate(sorted(set(moves.values())))}
    order = sorted(moves, key=moves.__getitem__)
    packed = {rank: source for source, rank in ranks.items()}
    copied = {n: ranks[moves[place]] for n, place in enumerate(order)}
    placed = {place: n for n, place in enumerate(order)}
    return [each for stage in (packed, copied, placed) for each in passes(stage, size)]
