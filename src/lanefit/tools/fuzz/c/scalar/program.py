"""A C function in the form that `driver.c` calls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from lanefit.tools.fuzz.c.draft import FLOATS, TYPES

_PRELUDE = f"""{TYPES}\
extern const u8 table[256];
static inline int clamp(int x, int low, int high) {{ return x < low ? low : x > high ? high : x; }}
static inline u64 bits_of(double x) {{ union {{ double x; u64 n; }} u = {{ x }}; return u.n; }}
#ifdef __OPTIMIZE__
#define COPY __builtin_memcpy
#define FILL __builtin_memset
#define DIFFER(x, y, size) (__builtin_memcmp(x, y, size) != 0)
#else /* the reference's accesses must be seen */
#define COPY(to, from, size) for (int c = 0; c < size; c++) ((u8 *)(to))[c] = ((u8 *)(from))[c]
#define FILL(to, byte, size) for (int c = 0; c < size; c++) ((u8 *)(to))[c] = byte
#define DIFFER(x, y, size) ({{ int d = 0; \\
  for (int c = 0; c < size; c++) d |= ((u8 *)(x))[c] != ((u8 *)(y))[c]; d; }})
#endif
struct program {{ void *function; int sizes[4], kind, overlaps, longest, is_terminated; }};
"""
_MOST_BYTES = 120_000  # of an array, within what the driver has
_LONGEST = 20_000  # iterations; sums in bytes overflow within 64 * 255


def size_of(type_: str) -> int:
    return {"float": 4, "double": 8}.get(type_) or int(type_[1:]) // 8


@dataclass(frozen=True)
class Program:
    """The body of `u64 name(O *o, const A *a, const B *b, const T *t, int n, int k)`.

    `k` is from 1 to 4. What it computes goes to `o`, or into its result `r`.
    """

    name: str
    body: str
    types: Sequence[str] = ("u8",) * 4
    helpers: str = ""
    stride: int = 4  # the most elements that it passes over for each of `n`
    is_restricted: bool = False
    has_special_floats: bool = False  # NaNs, infinities and both zeros are among its inputs
    is_terminated: bool = False  # a[n] is zero

    def __str__(self) -> str:
        qualifier = "restrict " * self.is_restricted
        arrays = (f"{t} *{qualifier}{name}" for t, name in zip(self.types, "oabt", strict=True))
        head = f"static u64 {self.name}({', const '.join(arrays)}, int n, int k) {{"
        lines = self.helpers, head, "  u64 r = 0;", self.body, "  return r;", "}"
        return "\n".join([f'#line 1 "{self.name}"', *filter(None, lines)])

    def _may_overlap(self, type_: str) -> bool:
        """With the output, by C's rules of aliasing."""
        out = self.types[0]
        if self.is_restricted or self.is_terminated or not set(FLOATS).isdisjoint(self.types):
            return False
        return size_of(out) == size_of(type_) or 1 in (size_of(out), size_of(type_))

    @property
    def entry(self) -> str:
        sizes = list(map(size_of, self.types))
        kind = 2 if self.has_special_floats else int(self.types[1] in FLOATS)
        overlaps = sum(self._may_overlap(self.types[n]) << n for n in (1, 2, 3))
        longest = min(_LONGEST, _MOST_BYTES // (self.stride * max(sizes[:3])) - 8)
        fields = f"{kind}, {overlaps}, {longest}, {self.is_terminated:d}"
        return f"{{ {self.name}, {{ {', '.join(map(str, sizes))} }}, {fields} }}"


def source_of(programs: Sequence[Program]) -> str:
    entries = ", ".join(each.entry for each in programs)
    listed = f"const struct program programs[] = {{ {entries}, {{ 0 }} }};\n"
    return "\n".join([_PRELUDE, *map(str, programs), listed])
