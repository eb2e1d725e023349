"""One program for each seed: statements amid branches and exits, in one loop or a few."""

from lanefit.tools.fuzz.c.scalar import bits, carried, memory, nested
from lanefit.tools.fuzz.c.scalar.loop import Loop, LoopDraft
from lanefit.tools.fuzz.c.scalar.program import Program


def _simple(loop: Loop) -> str:
    kinds = *memory.STATEMENTS, *bits.STATEMENTS, *carried.STATEMENTS, *nested.STATEMENTS
    return loop.draft.one_of(*kinds)(loop)


def _arm(loop: Loop) -> str:
    d = loop.draft
    return d.one_of(memory.store, memory.store, carried.total, _simple, _simple, _statement)(loop)


def _branch(loop: Loop) -> str:
    d, test = loop.draft, loop.test()
    if d.chance(0.15):
        return f"if ({test}) continue;"
    if d.chance(0.3):
        place = loop.at("o")
        return f"if ({test}) {place} = {loop.stored()}; else if ({loop.test()}) {place} = 1;"
    return f"if ({test}) {{ {_arm(loop)} }}" + (f" else {{ {_arm(loop)} }}" * d.chance(0.4))


def _switch(loop: Loop) -> str:
    d, place = loop.draft, loop.at("o")
    cases = [f"case {n}:" for n in d.rng.sample(range(8), d.one_of(2, 3, 5))]
    labels = [*cases, *["default:"] * d.chance(0.6)]
    d.rng.shuffle(labels)
    is_plain = d.chance(0.6)
    arms = (
        f"{label} {{ {f'{place} = {loop.value()};' if is_plain else _arm(loop)} }}"
        f" {d.one_of(*['break;'] * 5, '', 'continue;')}"
        for label in labels
    )
    return f"switch ((int)({loop.load()} & {d.one_of(7, 7, 255)})) {{ {' '.join(arms)} }}"


def _exit(loop: Loop) -> str:
    """On data, on a bound, or on what never changes. It may be all that makes the rest safe."""
    d = loop.draft
    leave = d.one_of("break;", "break;", "return r + i;", f"return {loop.value()};")
    x = loop.load()
    return d.one_of(
        *[f"if ({loop.rare_test()}) {leave}"] * 5,
        f"if ({x} != {loop.load('b')}) {leave}",
        f"if ({d.one_of('i', '2 * i + 1', 'n - i', '(u32)(i - k)')} >= 70 * k) {leave}",
        f"if (k == 2) {leave} {loop.at('o')} = t[0];",
        f"if ((u8){x} == 0) {leave} {loop.at('o')} = (u16){loop.load()} / (u32)(u8){x};",
        f"if ((u8){x} > 250) {leave} {loop.at('o')} = t[(u8){x}];",
    )


def _statement(loop: Loop) -> str:
    return loop.draft.one_of(*[_simple] * 11, _branch, _branch, _branch, _switch, _exit, _exit)(
        loop
    )


def _loop(d: LoopDraft) -> str:
    loop = Loop(d)
    text = loop.around(" ".join(_statement(loop) for _ in range(d.one_of(1, 1, 1, 2, 2, 3))))
    if not d.is_terminated and d.chance(0.2):
        return _in_rows(d, text)
    outer = d.one_of(*[""] * 10, "for (int row = 0; row < k; row++) ", "if (n & 1) ")
    return f"  {outer}{{\n{text}\n  }}"


def _in_rows(d: LoopDraft, row: str) -> str:
    """Each array has a pitch of its own, so rows that start apart may come to overlap."""
    pitches = "n + k", "n + k", "n + k", "n / 2", "k", "0", "-k", "-9 * k", "20 * k"
    moves = {array: d.one_of(*pitches) for array in "oab"[: d.one_of(2, 2, 3)]}
    d.stride += 5
    onward = ", ".join(f"{array} += {pitch}" for array, pitch in moves.items())
    back = " ".join(f"{array} -= (k + 1) * ({pitch});" for array, pitch in moves.items())
    head = d.one_of(
        "int row = 0; row <= k; row++",
        "u8 row = k + 1; row; row--",
        "long row = 0; row < 2 * k + 1; row += 2",
    )
    return f"  for ({head}, {onward}) {{\n{row}\n  }}\n  {back}"


def _through_fields(d: LoopDraft, body: str) -> str:
    """The arguments lie in a structure, which a store of bytes might change."""
    name, types = d.fresh("fields"), d.types
    fields = f"{types['o']} *o; const {types['a']} *a; const {types['b']} *b; int n, k;"
    head = f"u64 {name}(struct {name} *self, const {types['t']} *t)"
    d.helpers += [
        f"struct {name} {{ {fields} }};",
        *(f"#define {each} self->{each}" for each in "oabnk"),
        f"static __attribute__((noinline, used)) {head} {{\n  u64 r = 0;\n{body}\n  return r;\n}}",
        *(f"#undef {each}" for each in "oabnk"),
    ]
    return f"  r = {name}(&(struct {name}){{ o, a, b, n, k }}, t);"


def generate(seed: int) -> Program:
    d = LoopDraft(seed)
    body = "\n".join(_loop(d) for _ in range(d.one_of(*[1] * 8, 2, 3)))
    body = _through_fields(d, body) if d.chance(0.12) else body
    return Program(
        d.name,
        body,
        [d.types[array] for array in "oabt"],
        "\n".join(d.helpers),
        d.stride,
        d.is_restricted,
        d.has_special_floats,
        d.is_terminated,
    )
