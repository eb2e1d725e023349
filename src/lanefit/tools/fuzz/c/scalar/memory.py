"""Statements that are about where a loop reads and writes."""

from lanefit.tools.fuzz.c.draft import Expression, of_type
from lanefit.tools.fuzz.c.scalar.loop import Loop
from lanefit.tools.fuzz.c.scalar.program import size_of


def store(loop: Loop) -> str:
    return f"{loop.at('o')} = {loop.stored()};"


def update(loop: Loop) -> str:
    """It reads the output: in place, or where another iteration writes."""
    d = loop.draft
    if d.has_floats:
        return store(loop)
    place = loop.at("o", 0)
    old = d.one_of(place, place, loop.at("o", str(d.one_of(-1, 1, -4, 5, -16, -40, 64, "k"))))
    if d.chance(0.3):
        return f"o[i] = (u32)o[i - 1] {d.one_of(*'+^')} {loop.value()};"
    return f"{place} = {loop.value(loop.integer_of('o', old))};"


def channels(loop: Loop) -> str:
    """Some get the same arithmetic, and one may be left out."""
    d = loop.draft
    count = d.one_of(2, 3, 3, 4, 4, 6)
    written = d.one_of(count, count, count, 2, 4, -count)
    own = [loop.integer_of("a", loop.at("a", "@", count))]
    pixel = [loop.integer_of("a", loop.at("a", c, count)) for c in range(count)]
    alike, skipped = d.integer([*own, *own, pixel[-1]], 2), d.rng.randrange(3 * count)
    values = (
        str(alike if d.chance(0.7) else d.integer(pixel, 1)).replace("@", str(c % count))
        for c in range(abs(written))
    )
    stores = [f"{loop.at('o', c, written)} = {x};" for c, x in enumerate(values) if c != skipped]
    return " ".join(stores[:: d.one_of(1, 1, -1)])


def block(loop: Loop) -> str:
    """A short inner loop, which the compiler or the widener unrolls."""
    d = loop.draft
    size = d.one_of(3, 4, 5, 8, 8, 12, 16, 16, 24, 32)
    x = loop.integer_of("a", loop.at("a", "c", d.one_of(size, size, 1, 2)))
    y = loop.integer_of("b", d.one_of("b[c]", loop.at("b", "c", size)))
    term = d.one_of(d.integer([x, y, Expression("c", 5)], 2), f"(s8){x} * (s8){y}")
    each = '_Pragma("nounroll") ' * d.chance(0.3) + f"for (int c = 0; c < {size}; c++)"
    if d.chance(0.2):
        record = f"t[{d.one_of(size, 1)} * ({loop.load()} & {d.one_of(7, 255)}) + c]"
        sign = f"({loop.load()} >> c % 8 & 1 ? -1 : 1)"
        term = d.one_of(record, f"(u8){record} * {sign}", f"(u8){record} * (s8){x} * {sign}")
    if d.chance(0.3):
        return f"{each} {loop.at('o', 'c', size)} = {term};"
    narrow = d.one_of("u8", "s8", "s16", "s32")
    fold = d.one_of(
        *[f"s += {term};"] * 3,
        f"s ^= {term};",
        f"s |= (u32)({x} > {y}) << c;",
        f"s += {x} > 2 ? 1u << c : 0;",
        f"s |= ((u32){x} & {d.one_of(1, 1, 3)}) << {d.one_of('c', f'({size - 1} - c)')};",
        f"s = s << 1 | ({x} & 1);",
        f"if ((u32){term} > s) s = {term};",
        f"s += {d.one_of(x, f'{x} > {y}', f'-({x} == 2)')};",
        f"s {d.one_of('|=', '^=', '&=')} {x} != {d.one_of(y, 0, 255)};",
        f"if (({narrow}){x} {d.one_of('<', '>')} ({narrow})s) s = ({narrow}){x};",
    )
    use = f"{loop.at('o')} = s;" if d.chance(0.6) else f"{loop.variable('u32', 0)} += s;"
    return f"{{ u32 s = {d.one_of(0, 0, 128)}; {each} {fold} {use} }}"


def row_of_a_block(loop: Loop) -> str:
    """Its pitch is only known at run time. Rows may run upward, overlap, or lie side by side."""
    d = loop.draft
    size = d.one_of(4, 6, 8, 8, 16)
    d.stride = max(d.stride, 4 * size + 4)
    usual = d.one_of(f"({size} + k)", f"{size} * k")

    def at(array: str, offset: str = "c") -> str:
        pitch = d.one_of(*[usual] * 6, "k", f"({size} - 2 + k)", str(size))
        row = f"({loop.count} - i)" if d.chance(0.15) else "i"
        return f"{array}[{pitch} * {row} + {offset}]"

    x, y = (loop.integer_of(each, at(each)) for each in "ab")
    other = loop.integer_of("a", at("a", d.one_of("c + 1", f"c + {usual}", f"{size - 1} - c")))
    old = loop.integer_of("o", at("o", d.one_of("c", f"c + {size}", f"c + {usual}")))
    term = d.integer([x, x, y, other, *[old] * (not d.has_floats)], d.one_of(1, 2))
    statement = d.one_of(
        *[f"{at('o')} = {term};"] * 4,
        f"if (c != 2) {at('o')} = {term};",
        f"if ({x} & 1) {at('o')} = {term};",
        f"{{ {at('o')} = {x}; {at('o', f'c + {size}')} = {term}; }}",
        f"r += (u16){term};",
    )
    return f"for (int c = 0; c < {size}; c++) {statement}"


def copy(loop: Loop) -> str:
    """Bytes are moved, or taken as a wider number."""
    d = loop.draft
    if d.has_floats:
        return store(loop)
    type_, size = d.one_of(("u16", 2), ("u32", 3), ("u32", 4), ("u64", 6), ("u64", 8))
    source, place = (loop.at(x, 0, -(-size // size_of(d.types[x])) + d.chance(0.3)) for x in "ao")
    change = f"w = {loop.value(of_type('w', type_))};" * d.chance(0.6)
    return f"{{ {type_} w = 0; COPY(&w, &{source}, {size}); {change} COPY(&{place}, &w, {size}); }}"


def pixel_in_two_ways(loop: Loop) -> str:
    """One side writes channels. The other copies or fills bytes, which may end within one."""
    d = loop.draft
    count, size = d.one_of(2, 3, 4, 4), size_of(d.types["o"])
    parts = " ".join(f"{loop.at('o', c, count)} = {loop.stored()};" for c in range(count))
    length, place = count * size - d.one_of(0, 0, 0, 1), loop.at("o", 0, count)
    source = loop.at("a", 0, -(-length // size_of(d.types["a"])))
    whole = f"FILL(&{place}, {d.one_of(0, 0, 0, 63)}, {length});"
    if not d.has_floats and d.chance(0.5):
        whole = f"u8 w[{length}]; COPY(w, &{source}, {length}); COPY(&{place}, w, {length});"
    first, second = d.one_of((whole, parts), (parts, whole))
    between = d.one_of("else", "else", f"else if ({loop.test()})", "")
    return f"if ({loop.test()}) {{ {first} }} {between} {{ {second} }}"


def chosen_place(loop: Loop) -> str:
    """A pointer is chosen first, and then read or written."""
    d = loop.draft
    array = d.one_of("a", "a", "o")
    alike = [x for x in ("ab" if array == "a" else "o") if d.types[x] == d.types[array]]
    chosen = f"&{loop.at(array)}"
    for _ in range(d.one_of(1, 1, 2)):
        other = loop.at(d.one_of(*alike)) if d.chance(0.8) else f"{d.one_of(*alike)}[k]"
        chosen = f"({loop.test()} ? &{other} : {chosen})"
    if array == "o":
        return f"{{ {d.types['o']} *p = {chosen}; *p = {loop.stored()}; }}"
    return use(loop, loop.integer_of("a", f"{chosen}[{d.one_of(0, 0, 1)}]"))


def place_in_a_row(loop: Loop) -> str:
    """Data picks one of a few neighbours, or the counter swaps them."""
    d = loop.draft
    count = d.one_of(2, 3, 4, 4)
    x = loop.load()
    index = d.one_of(f"(u8){x} % {count}", f"({loop.test()} ? {count - 1} : 0)", f"({x} & 1) - 1")
    array = d.one_of("a", "o")
    place = loop.at(array, index, d.one_of(count, count, 1))
    if d.chance(0.3):
        place = f"{array}[{d.one_of('i', 'i', '2 * i', '(i + 1)')} ^ {d.one_of(1, 2, 3, 7)}]"
    if array == "a":
        return use(loop, loop.integer_of("a", place))
    cleared = "".join(f"{loop.at('o', c, count)} = 0; " for c in range(count * d.chance(0.5)))
    return f"{cleared}{place} = {loop.stored()};"


def local_array(loop: Loop) -> str:
    """In a near miss, data picks the element to write, or the array outlives the iteration."""
    d, type_ = loop.draft, loop.narrow_type()
    count, name = d.one_of(2, 3, 4, 4, 9), loop.draft.fresh("local")
    elements = ", ".join(str(loop.value()) for _ in range(count))
    lines = [f"{type_} {name}[{count}] = {{ {elements} }};"]
    if d.chance(0.15):
        loop.before.append(f"{type_} {name}[{count}] = {{ k }};")
        lines = []
    if d.chance(0.5) or not lines:
        place = d.one_of(0, 1, 1, f"(u8){loop.load()} % {count}")
        lines.append(f"if ({loop.test()}) {name}[{place}] = {loop.value()};")
    element = f"{name}[(u8){d.one_of(loop.load(), loop.value(), 'k')} % {count}]"
    return f"{{ {' '.join(lines)} {use(loop, of_type(element, type_))} }}"


def same_bytes(loop: Loop) -> str:
    d = loop.draft
    size = d.one_of(2, 3, 4, 4, 8, 9)
    one, other = (loop.at(x, 0, d.one_of(1, -(-size // size_of(d.types[x])))) for x in "ab")
    differ = f"DIFFER(&{one}, {d.one_of(f'&{other}', 'b', 'table')}, {size})"
    return use(loop, Expression(d.one_of(differ, f"({loop.test()} && !{differ})"), 1))


def checked(loop: Loop) -> str:
    d, type_ = loop.draft, loop.narrow_type()
    x, y = (f"({type_}){each}" for each in (loop.value(), loop.load()))
    overflows = f"__builtin_{d.one_of('add', 'sub', 'mul')}_overflow({x}, {y}, &w)"
    check = f"if ({overflows}) {d.one_of('w = 7', 'w = ~w', 'break')};"
    return f"{{ {type_} w; {check} {use(loop, of_type('w', type_))} }}"


def long_product(loop: Loop) -> str:
    d = loop.draft
    word, long = d.one_of(("s32", "s64"), ("u32", "u64"))
    x, y = (f"({long})({word})((u32){loop.load()} * 0x9e3779b9u)" for _ in range(2))
    product = f"({x} * {d.one_of(y, y, f'({long})({word})(k * 123456789)', 40503)})"
    scaled = f"(u32)({product} + {d.one_of(0, 1 << 30)} >> {d.one_of(16, 31, 32, 40)})"
    return use(loop, d.one_of(of_type(scaled, "u32"), of_type(f"(u64){product}", "u64")))


def lookup(loop: Loop) -> str:
    """In a constant or in the caller's table. Only a test may keep the index within it."""
    d = loop.draft
    table, type_, count = "t", d.types["t"], d.one_of(4, 16, 16, 32, 64, 256, 256, 1024)
    if d.chance(0.5):
        table, type_ = d.fresh("table"), d.one_of("u8", "u8", "s8", "u16", "s32", "u64")
        entries = ", ".join(str(d.rng.getrandbits(8 * size_of(type_) - 1)) for _ in range(count))
        d.helpers.append(f"static const {type_} {table}[] = {{ {entries} }};")
    x = d.one_of(loop.load(), loop.load(), loop.value())
    entry = d.one_of(
        *[f"{table}[{x} & {count - 1}]"] * 3,
        f"{table}[(u32){x} % {count - 1}]",
        f"{table}[2 * ({x} & {count // 2 - 1}) + {d.one_of(0, 1)}]",
        f"({table} + {count // 2})[(s8){x} % {count // 2}]",
        f"((u32){x} < {count} ? {table}[(u32){x}] : ({type_})7)",
        f"({loop.test()} ? {table}[{x} & {count - 1}] : ({type_})0)",
        f"{table}[{table}[{x} & {count - 1}] & {count - 1}]",
    )
    return use(loop, of_type(entry, type_))


def guarded_load(loop: Loop) -> str:
    d = loop.draft
    x, y = loop.load("b"), loop.load("b")
    chosen = d.one_of(x, x, f"({x} > 2 ? {y} : 1)", loop.integer_of("b", "b[k]"), "*t")
    other = d.one_of("0", "k", loop.load())
    return use(loop, of_type(f"(u32)({loop.test()} ? {chosen} : {other})", "u32"))


def division(loop: Loop) -> str:
    """The test is all that keeps it from a trap."""
    d, type_ = loop.draft, loop.narrow_type()
    x, y = f"({type_}){loop.load()}", f"({type_}){d.one_of(loop.load(), loop.load(), '(k - 2)')}"
    is_safe = d.one_of(f"{y} > 0", f"{y} != 0 && {y} != -1")
    return use(loop, of_type(f"({type_})({is_safe} ? {x} {d.one_of('/', '%')} {y} : 0)", type_))


def compress(loop: Loop) -> str:
    d, test, value = loop.draft, loop.test(), loop.stored()
    if d.chance(0.3):
        end = loop.variable(f"{d.types['o']} *", "o", is_result=False)
        loop.after.append(f"r = r * 31 + ({end} - o);")
        return f"if ({test}) *{end}++ = {value};"
    type_ = d.one_of("int", "int", "long", "u32", "u64", "u8", "s8", "short")
    kept = loop.variable(type_, d.one_of(0, 0, "k", 100))
    return d.one_of(
        *[f"if ({test}) o[{kept}++] = {value};"] * 3,
        f"o[{kept}] = {value}; {kept} += !!({test});",
        f"if ({test}) o[++{kept}] = {value};",
        f"if ({test}) o[{kept}] = {value}; if ({loop.test()}) {kept}++;",
        f"if ({test}) o[{kept}++] = {value}, o[{kept}++] = 1;",
        f"if ({test}) o[{kept}++] = i;",
        f"if ({test}) o[{kept}++] = o[i + {d.one_of(0, 0, 1, -1, 101)}];",
        f"if ({test}) o[{kept}++] = 92; o[{kept}++] = {value};",
        f"if ({test}) o[{kept}++] = 1; else if ({loop.test()}) o[{kept}++] = 5, o[{kept}++] = i;",
        f"if ({test}) o[{kept} + 1] = {value}, o[{kept}] = 2, {kept} += {d.one_of(2, 2, 1, 3)};",
    )


def partition(loop: Loop) -> str:
    d = loop.draft
    low, high = (loop.variable(f"{d.types['o']} *", x, is_result=False) for x in ("o", "o + n"))
    loop.after.append(f"r = r * 31 + ({low} - o) * 7 + ({high} - o);")
    value = loop.stored()
    return f"if ({loop.test()}) *{low}++ = {value}; else *{high}++ = {value};"


def border(loop: Loop) -> str:
    """A neighbour that is clamped, wrapped or skipped at the ends of its array."""
    d, n = loop.draft, loop.count
    reach = d.one_of(1, 1, 2, 5, 9, "k")
    index = d.one_of(
        f"i < {reach} ? 0 : i - {reach}",
        f"i + {reach} < {n} ? i + {reach} : {n} - 1",
        f"clamp(i {d.one_of(*'+-')} {reach}, 0, {n} - 1)",
        f"i == 0 ? {n} - 1 : i - 1",
        f"i - (i > 0) + (i < {n} - 1)",
        f"(i + {reach}) % ({n} + 1)",
        f"(i + {n}) % ({n} + 1)",
    )
    x, at = loop.integer_of("a", f"a[{index}]"), f"i {d.one_of(*'+-')} {reach}"
    inside = d.one_of(f"{at} >= 0 && {at} < {n}", f"(u32)({at}) < {n}", f"i > 0 && i != {n} - 1")
    skipped = of_type(f"(u32)({inside} ? {loop.integer_of('b', f'b[{at}]')} : 3)", "u32")
    return use(loop, d.one_of(x, x, skipped, d.integer([x, skipped], 1)))


def expand(loop: Loop) -> str:
    taken = loop.variable(loop.draft.one_of("int", "long", "u32", "s8"), 0)
    element = loop.integer_of("b", f"b[{taken}++]")
    return f"{loop.at('o')} = {loop.test()} ? {element} : 0;"


def periodic(loop: Loop) -> str:
    """Several iterations share an element, or take a few in turn."""
    d = loop.draft
    period, i = d.one_of(2, 2, 4, 8, 8, 3, 16), d.one_of("i", "i", "(u32)i", "(i + k)", "(i - 4)")
    shared = loop.integer_of("b", f"b[{d.one_of(1, 1, 2)} * ({i} / {period})]")
    in_turn = loop.integer_of("b", f"b[{i} % {period}]")
    bit = Expression(f"(int)({shared} >> ({i} & {period - 1}) & 1)", 1)
    if d.chance(0.3):
        return _in_rounds(loop, period)
    return use(loop, d.one_of(shared, bit, bit, in_turn, Expression(f"(int)({i} % {period})", 5)))


def _in_rounds(loop: Loop, period: int) -> str:
    """Several iterations share an element of the output, or go round a key of any length."""
    d, test = loop.draft, loop.test()
    length = d.one_of(period, "(3 * k)", "(k + (n & 31))")
    turn, bits = (loop.variable(d.one_of("int", "long", "u32"), 0) for _ in range(2))
    onward = d.one_of(
        f"if (++{turn} == {length}) {turn} = 0;", f"{turn} = ({turn} + 1) % {length};"
    )
    keyed = [
        f"{use(loop, of_type(f't[{turn}]', d.types['t']))} {onward}",
        use(loop, of_type(f"t[i % {length}]", d.types["t"])),
    ]
    packed = [
        f"if ({test}) o[i / {period}] |= 1 << i % {period};",
        f"o[i / {period}] += {loop.load()};",
        f"o[i] = (u32)b[i * {d.one_of(3, 5, 12)} / 8] >> (i * 5 & 7);",
        f"if (i % {period}) o[i] = {loop.load()}; else o[i] = b[i];",
        f"{bits} = {bits} << 1 | !!({test});"
        f" if (++{turn} == {period}) o[i] = {bits}, {bits} = {turn} = 0;",
    ]
    return d.one_of(*keyed, *packed * (not d.has_floats))


def fixed_point(loop: Loop) -> str:
    """Its coefficients are known only at run time, and are small on some inputs."""
    d = loop.draft

    def coefficient() -> str:
        given = f"({d.one_of('s8', 'u8', 's16')})t[{d.rng.randrange(4)}]"
        value = d.one_of(given, given, "40 * k", "n - 100", f"{given} * k % 33000")
        return loop.variable("int", value, is_result=False)

    terms = [
        d.one_of(f"{x} * {coefficient()}", f"{x} * {coefficient()}", coefficient(), x)
        for x in (f"({d.one_of('u8', 'u8', 's8')}){loop.load()}" for _ in range(3))
    ]
    high = f"(int)((u32)(u16){loop.load()} * (u32){coefficient()} >> 16)"
    total = f" {d.one_of('+', '-')} ".join(d.rng.sample([*terms, high], d.one_of(2, 2, 3)))
    shifted = f"(({total}) >> {d.one_of(0, 6, 8, 'k', '(n & 31)')})"
    low, top = d.one_of((0, 255), (0, 255), (-128, 127), (0, 1023), (-32768, 32767))
    return use(loop, of_type(d.one_of(shifted, f"clamp({shifted}, {low}, {top})"), "s32"))


def use(loop: Loop, value: Expression) -> str:
    d = loop.draft
    if d.chance(0.25):
        return f"{loop.variable('u64', 0)} += {value};"
    if d.chance(0.15):
        return f"if ((u8){value} == 77) break;"
    return f"{loop.at('o')} = {value if d.chance(0.6) else loop.value(value)};"


def ring(loop: Loop) -> str:
    """An index goes round a buffer, alone or at some distance behind another."""
    d = loop.draft
    size = d.one_of(101, 128, 128, 300, 512, "100 + k", "128 << k % 2", "3 + 60 * k")
    at = loop.variable(d.one_of("int", "u32", "u64", "u16"), d.one_of(0, "40 * k", "n % 100"))
    wrapped = d.one_of(f"% ({size})", f"& (({size}) - 1)")
    free = loop.variable("u32", d.one_of("n", "-30 * k"))
    index, onward = d.one_of(
        (at, f"{at} = ({at} + {d.one_of(1, 1, 2)}) {wrapped};"),
        (at, f"if (++{at} >= ({size})) {at} = {d.one_of(0, 0, 'k')};"),
        (at, f"if ({at}++ == ({size})) {at} = 0;"),
        (f"({at} + i) {wrapped}", ""),
        (f"(i - 20 * k) {wrapped}", ""),
        (f"{free} {wrapped}", f"{free}++;"),
    )
    earlier = loop.integer_of("o", f"o[(({index}) + {d.one_of(1, 7, 90)}u) {wrapped}]")
    access = d.one_of(
        f"o[{index}] = {loop.stored()};",
        f"if ({loop.test()}) o[{index}] = {loop.stored()};",
        f"o[{index}] = {loop.stored() if d.has_floats else loop.value(earlier)};",
        use(loop, loop.integer_of("a", f"a[{index}]")),
    )
    return d.one_of(f"{access} {onward}", f"{onward} {access}")


def long_period(loop: Loop) -> str:
    """A block shares one element, or a table of a fixed length repeats."""
    d = loop.draft
    i, size = d.one_of("i", "i", "(u32)i", "(i + 32 * k)"), d.one_of(16, 32, 64, 128)
    index = d.one_of(f"{i} / {size}", f"{i} / {size}", f"{i} % {d.one_of(13, 20, 48, 99)}")
    shared = loop.integer_of("b", f"b[{index}]")
    return use(
        loop, d.integer([shared, shared, loop.load(), Expression(f"(int)({i} % {size})", 8)], 2)
    )


def among_letters(loop: Loop) -> str:
    d = loop.draft
    letters = d.one_of(r'"aeiou"', r'"\1\2\377\\\"\2"', r'"+-*/()[] \t\n0123456789"')
    found = f"__builtin_strchr({letters}, (u8){loop.load()})"
    return use(loop, Expression(f"({found} {d.one_of('==', '!=')} 0)", 1))


STATEMENTS = (
    *(store, store, store, update, update, channels, channels),
    *(block, row_of_a_block, block, copy, lookup, lookup),
    *(guarded_load, guarded_load, division, compress, compress, expand, row_of_a_block),
    *(periodic, periodic, fixed_point, fixed_point, partition, border, border),
    *(pixel_in_two_ways, chosen_place, chosen_place, same_bytes, checked),
    *(place_in_a_row, place_in_a_row, local_array, long_product, ring, ring, among_letters),
    long_period,
)
