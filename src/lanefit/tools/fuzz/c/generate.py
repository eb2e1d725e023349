"""One C program for each seed."""

from collections.abc import Iterable

from lanefit.tools.fuzz.c import loops
from lanefit.tools.fuzz.c.draft import TYPES, Draft
from lanefit.tools.fuzz.c.vectors import Vectors

_PRELUDE = (
    TYPES
    + """\
#define ANY(bits) typedef u##bits any##bits __attribute__((may_alias, aligned(1)));
ANY(8) ANY(16) ANY(32) ANY(64)
extern const u8 table[256];
extern long long back[];
int _setjmp(void *) __attribute__((returns_twice));
void jump(int);
static inline int clamp(int x, int low, int high) { return x < low ? low : x > high ? high : x; }
struct program { void *function; int size_of_a, size_of_b, has_floats, may_overlap; };
"""
)


def _program(seed: int) -> tuple[str, str]:
    """The definitions, and the entry that tells `driver.c` how to call them."""
    d = Draft(seed)
    has_vectors = not d.has_floats and d.chance(0.5)
    blocks = [
        Vectors(d).block() if has_vectors and d.chance(0.8) else d.one_of(*loops.STATEMENTS)(d)
        for _ in range(d.one_of(1, 1, 1, 2, 3))
    ]
    o, a, b = (f"{d.types[name]} *{'restrict ' * d.is_restricted}{name}" for name in "oab")
    head = f"u64 {d.name}({o}, const {a}, const {b}, int n, int k) {{"
    lines = [*d.helpers, head, "  u64 r = 0;", *(f"  {{ {each} }}" for each in blocks)]
    may_overlap = not (d.is_restricted or d.has_floats) and d.types["o"] == d.types["a"]
    sizes = f"sizeof({d.types['a']}), sizeof({d.types['b']})"
    entry = f"{{ {d.name}, {sizes}, {d.has_floats:d}, {may_overlap:d} }}"
    return "\n".join([*lines, "  return r;", "}"]), entry


def source_for(seeds: Iterable[int]) -> str:
    definitions, entries = zip(*map(_program, seeds), strict=True)
    listed = f"const struct program programs[] = {{ {', '.join(entries)}, {{ 0 }} }};\n"
    return "\n".join([_PRELUDE, *definitions, listed])
