"""Distances between accesses, against a comparison of their bytes."""

from itertools import product

from lanefit.analysis.dependence import Span, distances, nearest

SPANS = [Span(start, start + size) for start in range(-7, 8) for size in (1, 2, 3, 8)]


def test_distances_are_those_at_which_bytes_are_shared():
    for first, second, stride in product(SPANS, SPANS[::3], (-8, -3, -1, 1, 2, 5, 16)):
        own = set(range(*first))
        meetings = [d for d in range(-25, 26) if own & {x + d * stride for x in range(*second)}]
        assert list(distances(first, second, stride)) == meetings, (first, second, stride)


def test_the_nearest_distance_is_the_least_that_counts():
    for start, stop, least in product(range(-3, 4), repeat=3):
        meetings = range(start, stop)
        assert nearest(meetings, least) == min((d for d in meetings if d >= least), default=None)
