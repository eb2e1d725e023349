"""`lanefit.njit` gives what `numba.njit` gives, and widens the loops that people write."""

import os
import pickle
import runpy
import subprocess
import sys

import numpy as np
import pytest

import lanefit

numba = pytest.importorskip("numba", reason="missing tool: numba")
RANDOM = np.random.default_rng(0)


def raw(*shape, low=0):
    return RANDOM.integers(low, 256, shape, np.uint8)


def gray(out, image):
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            out[y, x] = (77 * image[y, x, 0] + 150 * image[y, x, 1] + 29 * image[y, x, 2]) >> 8


def ratio(out, a, b):
    for i in range(len(out)):
        out[i] = a[i] // b[i]


def remainders(out, values, size):
    for i, value in enumerate(values):
        out[i] = value % size


def distance(a, b):
    total = 0
    for x, y in zip(a, b):  # noqa: B905 - Numba has no strict
        total += abs(np.int64(x) - y)
    return total


def keep_above(out, values, limit):
    kept = 0
    for value in values:
        if value > limit:
            out[kept] = value
            kept += 1
    return kept


def differences(out, a):
    for i in range(len(a)):
        out[i] = a[i] - a[i - 1]


def expression(a, b):
    return (a // 3 + b) >> 1


def parallel_lookup(out, values, table):
    for i in numba.prange(len(values)):
        out[i] = table[values[i]]


def outcome(function, arguments):
    copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    try:
        returned = function(*copies)
    except (ZeroDivisionError, IndexError) as error:
        returned = repr(error)
    return [np.asarray(each).tolist() for each in (returned, *copies)]


def is_widened(function):
    remarks = (each for result in function.overloads.values() for each in result.library.remarks)
    return any(each.width for each in remarks)


def with_a_zero(place):
    divisors = raw(9000, low=1)
    divisors[place] = 0
    return raw(9000), raw(9000), divisors


CASES = {
    "channels": (gray, {}, [(raw(3, 77), raw(3, 77, channels)) for channels in (3, 4)]),
    "division": (ratio, {}, [with_a_zero(place) for place in (0, 100, 8999)]),
    "bounds": (
        ratio,
        {"boundscheck": True},
        [(raw(500), raw(n), raw(500, low=1)) for n in (333, 500)],
    ),
    "enumerate": (remainders, {"nogil": True}, [(raw(301), raw(301), np.uint8(n)) for n in (7, 0)]),
    "zip": (distance, {}, [(raw(n), raw(1000)) for n in (0, 13, 999, 70_000)]),
    "compress": (keep_above, {}, [(raw(400), raw(400), np.uint8(n)) for n in (0, 99, 255)]),
    "expression": (expression, {}, [(raw(200), raw(200))]),
    "parallel": (parallel_lookup, {"parallel": True}, [(raw(5000), raw(5000), raw(256) // 2)]),
}


@pytest.mark.parametrize("name", CASES)
def test_results_and_exceptions_are_numbas(name):
    function, options, calls = CASES[name]
    ours, theirs = lanefit.njit(**options)(function), numba.njit(**options)(function)
    for arguments in calls:
        assert outcome(ours, arguments) == outcome(theirs, arguments)
    assert name == "parallel" or is_widened(ours)
    assert not hasattr(next(iter(theirs.overloads.values())).library, "remarks")


def test_a_negative_index_still_wraps():
    arguments = raw(300), raw(300)
    assert outcome(lanefit.njit(differences), arguments) == outcome(
        numba.njit(differences), arguments
    )


def test_signatures_calls_and_pickles():
    inner = lanefit.njit("int64(uint8[::1], uint8[::1])")(distance)
    a, b = raw(500), raw(500)
    expected = np.abs(a.astype(int) - b).sum()
    with pytest.raises(TypeError, match="No matching definition"):
        inner(a, b.astype(float))
    for decorator in (lanefit.njit, numba.njit):
        assert decorator(lambda x, y: inner(x, y) + 1)(a, b) == expected + 1
    assert pickle.loads(pickle.dumps(inner))(a, b) == expected


def test_the_cache_keeps_numbas_code_apart(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "import sys, numba, lanefit, numpy as np\n"
        "def total(a):\n    return sum([x // 3 for x in a])\n"
        "for decorator in (numba.njit, lanefit.njit):\n"
        "    f = decorator(cache=True)(total)\n"
        "    print(f(np.arange(99, dtype=np.uint8)), sum(f.stats.cache_hits.values()))\n"
    )
    command, environment = [sys.executable, "kernel.py"], {**os.environ, "NUMBA_CACHE_DIR": ""}
    runs = [subprocess.check_output(command, cwd=tmp_path, env=environment) for _ in range(2)]
    assert [each.split() for each in runs] == [[b"1584", hits] * 2 for hits in (b"0", b"1")]
    assert len(list(tmp_path.glob(f"__pycache__/*lanefit-{lanefit.__version__}.nbi"))) == 1


def test_explain_takes_a_source_with_a_byte_order_mark(tmp_path):
    source = "def größe(out, a):\r\n  for i in range(len(out)):\r\n    out[i] = a[3 * i] // 7\r\n"
    (tmp_path / "marked.py").write_bytes(source.encode("utf-8-sig"))
    function = lanefit.njit(runpy.run_path(str(tmp_path / "marked.py"))["größe"])
    report = str(lanefit.explain(function, np.zeros(9, "u1"), np.zeros(27, "u1")))
    assert "marked.py:2: for i in range(len(out)):" in report


def test_explain_gives_python_lines():
    @lanefit.njit
    def count(counts, values):
        total = 0
        for value in values:
            total += value < 10
        for value in values:
            counts[value] += 1
        return total

    with pytest.raises(lanefit.LanefitError, match="call count first"):
        lanefit.explain(count)
    report = lanefit.explain(count, np.zeros(256, int), raw(9))
    first = count.py_func.__code__.co_firstlineno
    (remarks,) = report.functions.values()
    assert [(each.line - first, bool(each.width)) for each in remarks] == [(3, True), (5, False)]
    assert "for value in values:" in repr(report)
    assert "the address of a store depends on data" in report._repr_html_()


def test_without_numba_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    with pytest.raises(lanefit.LanefitError, match=r'pip install "\.\[numba\]"'):
        lanefit.njit(distance)


def brighter(image):
    out = np.empty_like(image)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            for c in range(image.shape[2]):
                out[y, x, c] = min(255, image[y, x, c] * 3 // 2 + c)
    return out


def test_a_loop_over_all_channels_has_versions_for_three_and_four():
    widened = lanefit.njit(brighter)
    for channels in range(6):
        image = raw(3, 100, channels)
        assert (widened(image) == brighter(image.astype(int))).all()
    report = str(lanefit.explain(widened))
    assert "a load of stride 3" in report
    assert "a load of stride 4" in report
