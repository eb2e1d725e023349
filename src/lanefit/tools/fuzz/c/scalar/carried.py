"""Statements by which one iteration hands a value to the next."""

from itertools import pairwise

from lanefit.tools.fuzz.c.draft import of_type
from lanefit.tools.fuzz.c.scalar.loop import Loop

_MIRROR = str.maketrans("<>", "><")


def _seen(loop: Loop, name: str, type_: str, update: str, probability: float) -> str:
    """The running value may be stored, before or after its update, or used by what follows."""
    d = loop.draft
    if not d.chance(probability):
        return update
    if d.chance(0.3):
        loop.values.append(of_type(name, type_))
        return update
    store = f"{loop.at('o')} = {d.one_of(name, loop.value(of_type(name, type_)))};"
    return " ".join([update, store][:: d.one_of(1, -1)])


def _unsigned(type_: str) -> str:
    return "u64" if type_.endswith("64") else "u32"


def total(loop: Loop, probability_seen: float = 0.05) -> str:
    d, type_ = loop.draft, loop.narrow_type()
    s, wide = loop.variable(type_, d.one_of(0, 0, "k", -1)), _unsigned(type_)
    x, y = (f"({d.one_of('u8', 's8', 's16')}){loop.load()}" for _ in "xy")
    term = d.one_of(loop.value(), x, f"{x} * {y}", f"__builtin_abs({x} - {y})", f"({x} & 3)")
    update = d.one_of(
        *[f"{s} = ({wide}){s} {d.one_of(*'+++-*')} ({wide})({term});"] * 4,
        f"{s} {d.one_of('^', '|', '&')}= {term};",
        f"if ({loop.test()}) {s} = ({wide}){s} + {d.one_of(1, 1, 3, -1, 200)};",
        f"{s} = ({wide}){s} + !!({loop.test()});",
        f"if ({loop.test()}) {s} = ({wide}){s} + ({term}); else {s} = ({wide}){s} - 1;",
        f"if (({type_})({term}) {d.one_of('<', '>')} {s}) {s} = {term};",
        f"if ({loop.test()}) {s} = !{s};",
        f"{s} = ({wide})({term}) - {s};",
        f"{s} = ({wide})({s} & {d.one_of(255, 65535)}) {d.one_of(*'+-^')} ({wide})({term});",
        f"if ({s} < 100) {s} = ({wide}){s} + ({term});",
    )
    return _seen(loop, s, type_, update, probability_seen)


def scan(loop: Loop) -> str:
    return total(loop, 1)


def float_total(loop: Loop) -> str:
    """Its order must be kept."""
    d = loop.draft
    if not d.has_floats or d.has_special_floats:
        x, y = (f"({d.one_of('u8', 's16', 's32')}){loop.load()}" for _ in "xy")
        total = loop.variable("double", d.one_of(0, "k", "-0.0", "k / 3.0", "1e16"))
        guard = f"if ({loop.test()})" * d.chance(0.3)
        return f"{guard} {total} += {d.one_of(x, f'(double){x} * {y}', f'(float){x} * {y}')};"
    return f"{loop.variable(d.types['a'], 0)} += {loop.stored()};"


def extreme(loop: Loop) -> str:
    """Perhaps with its place or a companion, under a test, or twice for the same candidate."""
    d = loop.draft
    if d.has_floats:
        type_, x = d.types["a"], loop.at("a")
        x = d.one_of(x, x, f"__builtin_fabs{'f' * (type_ == 'float')}({x})")
        first = d.one_of("0", "-0.0", "a[0]", "b[0]", "-1000", "1000")
    else:
        type_ = d.one_of(d.types["a"], loop.narrow_type())
        x, first = str(d.one_of(loop.load("a"), loop.value())), d.one_of("0", "k", "-1", "a[0]")
    relation, updates = d.one_of("<", ">", "<=", ">="), []
    is_seen = d.chance(0.3) and (not d.has_floats or d.types["o"] == type_)
    for _ in range(d.one_of(1, 1, 2)):
        best = loop.variable(type_, first)
        wins = d.one_of(*[f"x {relation} {best}"] * 3, f"!(x {relation} {best})")
        if d.chance(0.35):
            wins = " && ".join([f"({loop.test()})", wins][:: d.one_of(1, 1, -1)])
        kept = [f"{best} = {d.one_of(*['x'] * 9, 'x / 2' if not d.has_floats else '-x')};"]
        if d.chance(0.4):
            place = loop.variable(d.one_of("int", "int", "s64", "u8"), -1)
            kept.append(f"{place} = {d.one_of('i', 'i', 'i', '3 * i + k', loop.value())};")
        updates.append(f"if ({wins}) {{ {' '.join(kept)} }}")
        relation = relation.translate(_MIRROR) if d.chance(0.7) else relation
        first = d.one_of(first, first, "0")
    lines = [d.one_of(" ", " else ").join(updates), *[f"{loop.at('o')} = {best};"] * is_seen]
    return f"{{ {type_} x = {x}; {' '.join(lines[:: d.one_of(1, -1)])} }}"


def ranking(loop: Loop) -> str:
    """The best few, perhaps with a place or a count of ties. In a near miss one of them decays."""
    d = loop.draft
    type_ = d.types["a"] if d.has_floats else d.one_of(d.types["a"], loop.narrow_type())
    x = loop.at("a") if d.has_floats else str(d.one_of(loop.load("a"), loop.value()))
    first, relation = d.one_of("0", "k", "-1", "a[0]"), d.one_of("<", ">", "<=", ">=")
    ranks, arms = [loop.variable(type_, first) for _ in range(d.one_of(1, 2, 2, 3))], []
    for n, best in enumerate(ranks):
        moves = [f"{low} = {high};" for high, low in pairwise(ranks[n:])][::-1]
        arms.append([f"x {relation} {best}", *moves, f"{best} = x;"])
    if len(ranks) == 1 or d.chance(0.2):
        arms[0].append(f"{(ties := loop.variable('u32', 0))} = 1;")
        arms.append([f"x == {ranks[0]}", f"{ties}++;"])
    if d.chance(0.3):
        arms[0].append(f"{loop.variable('int', -1)} = i;")
    if d.chance(0.15):
        arms.append([loop.rare_test(), f"{ranks[-1]} = {first};"])
    update = " else ".join(f"if ({test}) {{ {' '.join(work)} }}" for test, *work in arms)
    update = f"if ({loop.test()}) {{ {update} }}" if d.chance(0.25) else update
    is_seen = d.chance(0.2) and (not d.has_floats or d.types["o"] == type_)
    store = f"{loop.at('o')} = {ranks[-1]};" * is_seen
    return f"{{ {type_} x = {x}; {update} {store} }}"


def place_of_extreme(loop: Loop) -> str:
    """Only the place is kept, and the best value is loaded again from it."""
    d = loop.draft
    place = loop.variable(d.one_of("int", "int", "s64", "u32", "u8"), d.one_of(0, 0, "k"))
    candidate = d.one_of(*["a[i]"] * 5, "a[i + 1]", "b[i]")
    wins = f"{candidate} {d.one_of('<', '>', '<=', '>=')} a[{place}]"
    return f"if ({wins}) {place} = {d.one_of(*['i'] * 5, 'i + 1')};"


def total_in_memory(loop: Loop) -> str:
    d = loop.draft
    place, guard = d.one_of("o[0]", "o[k]", "o[-1]"), d.one_of("", "", f"if ({loop.test()})")
    if d.chance(0.2):
        x = loop.at("a")
        return f"if ({x} {d.one_of('<', '>', '>=')} {place}) {place} = {x};"
    if d.chance(0.2) and not d.has_floats:
        place = f"o[{loop.load()} & {d.one_of(1, 3, 7, 15)}]"
    return f"{guard} {place} {d.one_of('+=', '+=', '=')} {loop.stored()};"


def last_value(loop: Loop) -> str:
    d = loop.draft
    type_ = loop.narrow_type()
    name, value = loop.variable(type_, -1), d.one_of("i", "k", loop.value())
    guard = d.one_of("", f"if ({loop.test()})", f"if ({loop.rare_test()})", f"if ({name} == -1)")
    return _seen(loop, name, type_, f"{guard} {name} = {value};", 0.4)


def hashing(loop: Loop) -> str:
    d, x = loop.draft, loop.value()
    type_ = d.one_of("u32", "u32", "u64", "u16", "u8")
    h = loop.variable(type_, d.one_of(0, 5381, "k"))
    wide = f"({_unsigned(type_)}){h}"
    update = d.one_of(
        f"{h} = {wide} * {d.one_of(31, 33, 2, 65599, -3)} + {x};",
        f"{h} = ({wide} << 5) - {h} + {x};",
        f"{h} = ({wide} + {x}) * 16777619;",
        f"{h} = ({wide} ^ {x}) * 16777619;",
        f"{h} = ({wide} >> 1) + {x};",
        f"{h} = {wide} * {d.one_of(5, 69069)} + {d.one_of(1, 'k')};",
        f"{h} += {x}; {loop.variable(type_, 0)} += {h};",
    )
    return _seen(loop, h, type_, update, 0.2)


def previous(loop: Loop) -> str:
    """It may start from the element before the first, as a compiler's own does."""
    d = loop.draft
    type_ = d.one_of(loop.narrow_type(), "u32" if d.has_floats else d.types["a"])
    is_plain = d.chance(0.4) and not d.has_floats
    first, value = ("a[-1]", "a[i]") if is_plain else (d.one_of("k", "-k", "0", "-1"), loop.value())
    names = [loop.variable(type_, first, is_result=d.chance(0.5)) for _ in range(d.one_of(1, 1, 2))]
    moves = (f"{to} = {x};" for to, x in zip(names, [*names[1:], "x"], strict=True))
    use = f"{loop.at('o')} = {loop.value(*(of_type(each, type_) for each in (*names, 'x')))};"
    return f"{{ {type_} x = {value}; {use} {' '.join(moves)} }}"


def counter(loop: Loop) -> str:
    """A second induction variable, which may wrap, and may be an index if it is a byte."""
    d = loop.draft
    type_ = d.one_of("u8", "s8", "u16", "u32", "u32", "u64")
    name = loop.variable(type_, d.one_of("k", "250", "0x7fffffa0 + k", "0xffffff90 + k"))
    step = d.one_of("1", "1", "-1", "3", "k", "0x12345679")
    mask = d.one_of("", "", "", " & 63", " & 0x7fffffff", " & 0xffffffff")
    update = f"{name} = (({_unsigned(type_)}){name} + {step}){mask};"
    if type_.endswith("8") and d.chance(0.5):
        return f"{loop.at('o')} = {loop.integer_of('b', f'b[{name}]')}; {update}"
    return _seen(loop, name, type_, update, 0.8)


def flag(loop: Loop) -> str:
    d = loop.draft
    name = loop.variable(d.one_of("_Bool", "int", "u8"), d.one_of(0, 1, "k - 1"))
    changes = ("0", "1", f"!{name}", f"{name} ^ 1", f"{name} && ({loop.test()})")
    arms = (f"if ({loop.test()}) {name} = {x};" for x in d.rng.sample(changes, d.one_of(1, 2)))
    return _seen(loop, name, "u8", " else ".join(arms), 0.8)


def follower(loop: Loop) -> str:
    """The index of the iteration before, which may start out of step."""
    d = loop.draft
    name = loop.variable(d.one_of("int", "long", "short"), d.one_of(-1, 0, "n - 1"))
    return f"{loop.at('o')} = {loop.value(loop.integer_of('a', f'a[{name}]'))}; {name} = i;"


def _hidden_fields(loop: Loop, fields: str, first: str) -> str:
    """A pointer to a structure, which for all that the compiler knows is in the output."""
    name = loop.draft.fresh("fields")
    loop.before.append(f"struct {{ {fields} }} {name}_ = {{ {first} }}, *{name} = &{name}_;")
    loop.before.append(f'__asm__ volatile("" : "+r"({name}));')
    return name


def state_in_memory(loop: Loop) -> str:
    """In a field, or in the output itself, where other stores may meet it."""
    d, type_ = loop.draft, loop.narrow_type()
    state = f"{_hidden_fields(loop, f'{type_} state;', 'k')}->state"
    loop.after.append(f"r = r * 31 + {state};")
    if not d.has_floats and d.chance(0.3):
        state, type_ = d.one_of("o[k]", "o[-20]", "o[70]"), d.types["o"]
    wide, x = f"({_unsigned(type_)}){state}", loop.value()
    following = d.one_of(f"{wide} + {x}", f"{wide} * 69069 + 1", f"{wide} + 3", x, f"{wide} ^ {x}")
    update = f"{f'if ({loop.test()})' * d.chance(0.25)} {state} = {following};"
    return _seen(loop, state, type_, update, 0.8)


def append(loop: Loop) -> str:
    """The end is a field. It may be held against a capacity, which a call moves."""
    d, type_ = loop.draft, loop.draft.types["o"]
    index = d.one_of("int", "long", "u32")
    fields = _hidden_fields(loop, f"{type_} *next, *all; {index} size, room;", "o, o, 0, 9 * k")
    size, room = d.one_of(f"{fields}->size", f"({fields}->next - o)"), f"{fields}->room"
    place = f"*{fields}->next++" if "next" in size else f"{fields}->all[{size}++]"
    grow = f'{{ {room} += {room} + 1; r += i; __asm__ volatile("" ::: "memory"); }}'
    check = d.one_of("", f"if ({size} == {room}) {grow}", f"if ({size} >= 30 * {room}) break;")
    pushes = " ".join(f"{check} {place} = {loop.stored()};" for _ in range(d.one_of(1, 1, 2)))
    loop.after.append(f"r = r * 31 + {size} + {room};")
    return f"if ({loop.test()}) {{ {pushes} }}" if d.chance(0.15) else pushes


def bounded_sum(loop: Loop) -> str:
    """It starts again, stops at a limit or is reduced, and its peak may be kept."""
    d, type_ = loop.draft, loop.draft.one_of("s32", "s32", "s64", "u32", "u64", "u8")
    total, peak = (loop.variable(type_, d.one_of(0, 0, "k", "-k", "n")) for _ in range(2))
    term = d.one_of(1, *(f"({each}){loop.load()}" for each in ("s8", "u8", "s16", "u16")))
    limit = d.one_of(0, 0, 200, 65535, "k", f"(s16){loop.load()}")
    update = d.one_of(
        f"{total} = {loop.test()} ? {limit} : {total} + {term};",
        f"if ({loop.rare_test()}) {total} = 0; else {total} -= {term};",
        f"{total} += {term}; if ({total} < {limit}) {total} = {limit};",
        f"{total} += {term}; if ({total} > {limit}) {total} = {limit};",
        f"{total} = ({total} + {term}) % {d.one_of(7, 255, 65521, 1000000007)};",
    )
    kept = f"if ({total} {d.one_of('>', '>', '<')} {peak}) {peak} = {total};"
    use = d.one_of("", kept, kept, f"{loop.at('o')} = (s16){total};")
    return d.one_of(f"{update} {use}", f"{update} {use}", f"{use} {update}")


STATEMENTS = (
    *(bounded_sum, bounded_sum),
    *(total, total, total, scan, scan, float_total, extreme, extreme, last_value, hashing),
    *(previous, previous, counter, flag, follower, place_of_extreme, ranking),
    *(total_in_memory, total_in_memory, state_in_memory, state_in_memory, append, append),
)
