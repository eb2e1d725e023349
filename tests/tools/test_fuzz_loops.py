"""The quick batch of generated scalar loops, and the faults that their driver must see."""

from loop_programs import program, results_of

from lanefit.tools.fuzz.c.scalar.generate import generate
from lanefit.verifier import Status

# What a program does, what its optimized build does instead, and what the driver then says.
PLANTED = {
    "blend": (
        "EACH if (a[i] & 1) o[i] = 1;",
        "int first = n, last = 0; EACH if (a[i] & 1) first = i < first ? i : first, last = i;"
        " for (int i = first; i <= last && i < n; i++)"
        " { volatile u8 *p = o + i; u8 old = *p; *p = a[i] & 1 ? 1 : old; }",
        "of o is written",
    ),
    "read_ahead": ("EACH r += a[i];", "EACH r += a[i], *(volatile u8 *)&a[i + 1];", "a fault"),
    "read_behind": ("r = *a;", "r = *a, *(volatile u8 *)&a[-1];", "a fault at byte -1 of a"),
    "write_to_input": ("r = *a;", "r = *a, *(volatile u8 *)a = r;", "a fault at byte 0 of a"),
    "overlap": ("o[0] = 1, r = a[0];", "r = a[0], o[0] = 1;", "a 0 bytes from o"),
}


def test_planted_faults_are_seen():
    text = "#ifdef __OPTIMIZE__\n{1}\n#else\n{0}\n#endif"
    found = results_of(
        [
            program(name, text.format(*each), is_restricted=name != "overlap")
            for name, each in PLANTED.items()
        ]
    )
    for name, (*_, words) in PLANTED.items():
        assert found[name].verdict.status is Status.DIFFERS, name
        assert words in found[name].verdict.detail


def test_generated_loops_keep_their_meaning():
    results = results_of(list(map(generate, range(40)))).values()
    assert [each for each in results if each.verdict.status is not Status.SAME] == []
    assert sum(each.widened for each in results) >= 20
