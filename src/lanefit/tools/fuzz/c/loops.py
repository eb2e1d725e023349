"""Ordinary loops over scalars."""

from lanefit.tools.fuzz.c.draft import INTEGERS, Draft, Expression, of_type


def _index(d: Draft) -> str:
    if d.chance(0.7):
        return "i"
    stride = d.one_of(2, 3, 4)
    return d.one_of("i + 1", "i + k", "n - i", "i * k", f"{stride} * i + {d.rng.randrange(stride)}")


def _leaves(d: Draft) -> list[Expression]:
    loaded = [d.element(d.one_of("a", "a", "b"), _index(d)) for _ in range(d.one_of(1, 2, 2, 3))]
    return [*loaded, *loaded, *[Expression(d.one_of("i", "k", "n"), 9)] * d.chance(0.3)]


def _value(d: Draft, *more: Expression) -> str:
    if d.has_floats and d.chance(0.8):
        return d.real([f"{array}[{_index(d)}]" for array in "ab"])
    return str(d.integer([*_leaves(d), *more, *more], d.one_of(1, 2, 2, 3)))


def _for(d: Draft, body: str) -> str:
    count = d.one_of("n", "n", "n", "n", 16, 37, 64, 200)
    counter = d.one_of("int", "int", "long", "unsigned")
    head = d.one_of(
        *[f"for ({counter} j = 0; j < {count}; j++)"] * 5,
        f"for ({counter} j = k; j <= {count}; j += {d.one_of(1, 2)})",
        f"for (long j = {count} - 1; j >= 0; j--)",
    )
    return f"{head} {{ int i = j; {body} }}"


def mapping(d: Draft) -> str:
    guard = f"if ({d.test(_leaves(d))}) " * d.chance(0.25)
    place = _index(d)
    old = [d.element("o", place)] if d.chance(0.2) and not d.has_floats else []
    return _for(d, f"{guard}o[{place}] = {_value(d, *old)};")


def channels(d: Draft) -> str:
    count = d.one_of(2, 3, 4)
    pixel = [d.element("a", f"{count} * i + {c}") for c in range(count)]
    written = d.one_of(1, count, count, 4)
    stores = (f"o[{written} * i + {c}] = {d.integer(pixel, 2)};" for c in range(written))
    return _for(d, " ".join(stores))


def reduction(d: Draft) -> str:
    type_, value, test = d.one_of(*INTEGERS), d.integer(_leaves(d), 2), d.test(_leaves(d))
    update = d.one_of(
        f"s = (u{max(32, int(type_[1:]))})s + (u{max(32, int(type_[1:]))}){value};",
        f"s {d.one_of('^', '|', '&')}= {value};",
        f"{type_} x = {value}; if (x {d.one_of('<', '>')} s) s = x;",
        f"{type_} x = {value}; if (x {d.one_of('<', '>=')} s) s = x, at = i;",
        f"if ({test}) at = i;",
        f"at += {test};",
    )
    running = "o[i] = s;" * d.chance(0.2)
    return f"{type_} s = k; int at = -1; {_for(d, update + running)} r = r * 31 + s + at;"


def small_sum(d: Draft) -> str:
    if d.has_floats:
        return f"float s = 0; {_for(d, 's += a[i] * b[i];')} o[0] = s;"
    x, y = (f"({d.one_of('u8', 'u8', 's8')}){array}[i]" for array in "ab")
    term = d.one_of(x, f"{x} * {y}", f"__builtin_abs({x} - {y})", f"({x} - {y}) * ({x} - {y})")
    return f"int s = 0; {_for(d, f's += {term};')} r = r * 31 + s;"


def early_exit(d: Draft) -> str:
    found = f"({d.integer(_leaves(d), 1)} & {d.one_of(31, 127, 255)}) == 9"
    leave = d.one_of("{ r += i; break; }", "return r + i;", "continue;")
    statements = [f"if ({found}) {leave}", f"o[i] = {_value(d)};" * d.chance(0.6)]
    d.rng.shuffle(statements)
    return _for(d, " ".join(statements))


def compaction(d: Draft) -> str:
    body = f"if ({d.test(_leaves(d))}) o[kept++] = {_value(d)};"
    return f"int kept = 0; {_for(d, body)} r += kept;"


def recurrence(d: Draft) -> str:
    type_ = d.one_of(*INTEGERS)
    body = f"o[i] = {_value(d, of_type('last', type_))}; last = {d.element('a', 'i')};"
    return f"{type_} last = k; {_for(d, body)} r += last;"


def filtering(d: Draft) -> str:
    taps = d.one_of(3, 4, 5, 8, "k")
    inner = f"for (int t = 0; t < {taps}; t++) s += (s16){d.element('a', 'i + t')} * table[t];"
    return _for(d, f"int s = 128; {inner} o[i] = {d.one_of('s >> 8', 'clamp(s >> 8, 0, 255)')};")


def local_array(d: Draft) -> str:
    type_, size = d.one_of(*INTEGERS), d.one_of(4, 16, 64, 256)
    fill = f"for (int i = 0; i < {size}; i++) t[i] = {d.integer(_leaves(d), 2)};"
    place = f"t[{d.element('b', 'i')} & {size - 1}]"
    use = d.one_of(f"o[i] = {place};", f"{place} ^= i;", f"o[i] = t[i % {size}];")
    return f"{type_} t[{size}]; {fill} {_for(d, use)} r += t[n % {size}];"


def calling(d: Draft) -> str:
    name, kind = d.fresh("scalar"), d.one_of("", "", "__attribute__((noinline))")
    result = d.integer([Expression("x", 16), Expression("y", 8), Expression("k", 3)], 2)
    d.helpers.append(f"static {kind} u32 {name}(s16 x, u8 y, int k) {{ return {result}; }}")
    return _for(d, f"o[i] = {name}({d.element('a', 'i')}, {d.element('b', 'i')}, k);")


STATEMENTS = (
    *(mapping, mapping, mapping, channels, reduction, reduction, small_sum, early_exit),
    *(compaction, recurrence, filtering, local_array, calling),
)
