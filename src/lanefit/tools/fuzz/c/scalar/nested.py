"""Statements that hold a loop or a call of their own."""

from lanefit.tools.fuzz.c.draft import Expression, of_type
from lanefit.tools.fuzz.c.scalar.loop import Loop
from lanefit.tools.fuzz.c.scalar.memory import use


def _inner_load(loop: Loop, counter: str) -> Expression:
    """Along the row, across it, the same for all iterations, or from the output."""
    d = loop.draft
    array, element = d.one_of(
        *[("a", loop.at("a", counter, d.one_of(1, 1, 1, 2, -1, 12)))] * 3,
        *[("b", f"b[{counter}]")] * 2,
        ("a", f"a[i + 7 * k * {counter}]"),
        ("b", f"b[k * i + {counter}]"),
        ("b", f"b[s & {d.one_of(7, 255)}]"),
        ("a", f"a[i + {counter}]") if d.has_floats else ("o", loop.at("o", f"{counter} - 9")),
    )
    return loop.integer_of(array, element)


def _update(loop: Loop, counter: str) -> str:
    d, own = loop.draft, of_type("s", "u32")
    x, y = _inner_load(loop, counter), _inner_load(loop, counter)
    term = d.integer([x, y, Expression(f"(int){counter}", 8), loop.load()], d.one_of(0, 1, 2))
    return d.one_of(
        *[f"s += {term};"] * 3,
        f"s = s * 3 ^ (u32){term};",
        f"s = {d.integer([own, own, x], 2)};",
        f"if ((u32){term} > s) s = {term};",
        f"if ({x} & 1) s += {y};",
        f"if ({loop.test()}) s += {x};",
        f"if ((u8){x}) s += (s & 0xffff) / (u8){x};",
        f"if ((u8){x} > 200) break; s += {y};",
        f"if ((u8){x} == 3) continue; s ^= {y};",
        f"s += table[(s ^ {x}) & 255];",
        f"s += {x}; {loop.at('o', 0)} = s & 127;",
        f"s += {x}; if (s & 2) {loop.at('o', 0)} = {counter};",
    )


def _head(loop: Loop, counter: str) -> str:
    d = loop.draft
    limit = d.one_of("k", "3 * k", "(n & 15)", "20 * k - 20", "(i & 7)", f"({loop.load()} & 15)")
    type_ = d.one_of("int", "int", "long")
    return f"for ({type_} {counter} = {d.one_of(0, 0, 0, 1)}; {counter} < {limit}; {counter}++)"


def inner_loop(loop: Loop) -> str:
    """Its length is known only at run time, and may differ between iterations."""
    d = loop.draft
    body = _update(loop, "c")
    if d.chance(0.25):
        body = f"{body * d.chance(0.5)} {_head(loop, 'e')} {{ {_update(loop, 'e')} }}"
    nest = d.one_of(
        *[f"{_head(loop, 'c')} {{ {body} }}"] * 6,
        f"for (long p = i; p < i + 2 * k; p++) {{ long c = p - i; {body} }}",
        f"for (u32 c = 0, w = (u16){loop.load()}; w; w /= {d.one_of(2, 10)}, c++) s += w & 7;",
        f"for (u8 x = {loop.load()}, y = s; y;) {{ u8 rest = x % y; s = x = y; y = rest; }}",
    )
    first = d.one_of("0", "k", loop.load())
    return f"{{ u32 s = {first}; {nest} {use(loop, of_type('s', 'u32'))} }}"


def detour(loop: Loop) -> str:
    """The call may be rare, may change what the loop reads, and may skip the rest of it."""
    d, name = loop.draft, loop.draft.fresh("note")
    change = "" if d.has_floats else d.one_of("", "", "o[x & 63] = x;")
    head = f"static __attribute__((noinline)) u64 {name}({d.types['o']} *o, u64 r, int x)"
    d.helpers.append(f'{head} {{ __asm__ volatile(""); {change} return r * 3 + x; }}')
    call = f"r = {name}(o, r, {d.one_of('i', loop.load())});"
    after = d.one_of("", "", "continue;", f"{loop.at('o')} = 1;", "if (r & 64) break;")
    test = d.one_of(*[loop.rare_test()] * 4, loop.test(), "k == 3", "i == 90")
    return f"if ({test}) {{ {call} {after} }}"


def library_call(loop: Loop) -> str:
    """Some arguments make it set `errno`. Those that have no defined result are avoided."""
    d, suffix = loop.draft, loop.draft.one_of("f", "")
    x = f"({'float' if suffix else 'double'})(s16){loop.load()}"
    root = f"__builtin_sqrt{suffix}({x} + {d.one_of(0, 100, 32768)})"
    rounding = f"__builtin_{d.one_of('lrint', 'lround', 'llrint')}{suffix}"
    rounded = f"(u32){rounding}({x} * {d.one_of('0.25f', '0.3f', '40000')})"
    return use(loop, of_type(d.one_of(f"(u32)({root} > 9.5f)", rounded), "u32"))


def down_a_column(loop: Loop) -> str:
    """Rows may be shorter than a step, and a column may read its neighbour or itself."""
    d = loop.draft
    d.stride = max(d.stride, 16)
    pitch = d.one_of(*[f"({loop.count} + k)"] * 4, f"(n + {loop.count})", "k", "9 * k", "70")

    def at(array: str, row: str = "c") -> str:
        return f"{array}[{pitch} * ({row}) + i + {d.one_of(*[0] * 12, 1, -1)}]"

    def inner() -> str:
        x = loop.integer_of("a", at("a", d.one_of("c", "c", "c + 1")))
        reads = [x, x, of_type("s", "u32"), loop.integer_of("b", d.one_of("b[c]", at("b")))]
        own = loop.integer_of("o", at("o", d.one_of("c", "c - 1", "c + 1", "c + k - 2")))
        term = d.integer([*reads, *[own, own] * (not d.has_floats)], d.one_of(1, 2))
        statement = d.one_of(
            *[f"s += {term}; {at('o')} = s & 127;"] * 3,
            f"{at('o')} = {term};",
            f"if ({x} & 1) {at('o')} = {term};",
            f"{at('o')} = s & 63; s += {term};",
            f"if ((u8){x} > 230) break; {at('o')} = {term};",
            f"s += {term};",
        )
        head = d.one_of(
            "long c = 1; c < k + 2; c++", "int c = 1; c <= k; c++", "long c = k; c; c--"
        )
        return f"for ({head}) {{ {statement} }}"

    first, last = (f"{at('o', row)} = s & 127;" * d.chance(0.3) for row in ("0", "k"))
    guard = f"if ({loop.test()}) " * d.chance(0.2)
    loops = guard + " ".join(inner() for _ in range(d.one_of(1, 1, 2)))
    return f"{{ u32 s = {loop.load()}; {first} {loops} {last} }}"


STATEMENTS = (down_a_column, down_a_column, *[inner_loop] * 5, detour, detour, library_call)
