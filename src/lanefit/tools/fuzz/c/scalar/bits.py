"""Statements on single bits of memory."""

from lanefit.tools.fuzz.c.draft import Expression, of_type
from lanefit.tools.fuzz.c.scalar.loop import Loop
from lanefit.tools.fuzz.c.scalar.memory import store, use
from lanefit.tools.fuzz.c.scalar.program import size_of


def bits_apart(loop: Loop) -> str:
    """Each element of a row depends on one bit, or in a near miss on two."""
    d = loop.draft
    x, place = loop.load(), d.one_of("c", "(7 - c)")
    bit = d.one_of(
        f"{x} & 1 << {place} ? {d.one_of(255, -1, 1, 85)} : {d.one_of(0, 0, 9)}",
        f"({x} >> {place} & {d.one_of(1, 1, 1, 3)}) * {d.one_of(1, 255, -3)}",
        f"(s8)((u8){x} << {place}) >> {d.one_of(7, 7, 6)}",
    )
    return f"for (int c = 0; c < 8; c++) {loop.at('o', 'c', 8)} = {bit};"


def bit_of_a_set(loop: Loop) -> str:
    """In a near miss, it is another bit than the counter's own, or more than one."""
    d, array = loop.draft, "t" if loop.draft.has_floats else "b"
    bits = 8 * size_of(d.types[array])
    one, place = "1ull" if bits > 32 else "1u", d.one_of("i", "i", "i", "(i + k)", "(unsigned)i")
    place = f"(u8){loop.load()}" if d.chance(0.2) else place
    word = d.one_of(f"{array}[{place} / {bits}]", f"{array}[{place} >> {bits.bit_length() - 1}]")
    shift = d.one_of(*[f"({place} & {bits - 1})"] * 6, f"(~i & {bits - 1})", f"({place} & 7)")
    bit = d.one_of(
        f"!!({word} & {one} << {shift})", f"({word} >> {shift} & {d.one_of(1, 1, 1, 3)})"
    )
    chosen = of_type(f"(u8)({bit} ? {loop.load()} : 3)", "u8")
    return d.one_of(use(loop, d.one_of(chosen, Expression(bit, 2))), f"if ({bit}) {store(loop)}")


def change_of_a_set(loop: Loop) -> str:
    """One bit of the output is set, cleared or flipped. In a near miss, others change too."""
    d, test = loop.draft, loop.test()
    if d.has_floats:
        return store(loop)
    bits, place = 8 * size_of(d.types["o"]), d.one_of("i", "i", "i", "(i + k)", "(unsigned)i")
    word, long = f"o[{place} / {bits}]", "u64" if bits > 32 else "u32"
    shift = d.one_of(*[f"({place} & {bits - 1})"] * 6, f"(~i & {bits - 1})", f"({place} & 7)")
    # Behind a call, the reference escapes LLVM's wrong rotation for `~(1 << n)` on Hexagon.
    shifted = d.fresh("shifted")
    d.helpers.append(f"static inline {long} {shifted}({long} x, int n) {{ return x << n; }}")
    bit, flag = (f"{shifted}({x}, {shift})" for x in (d.one_of(1, 1, 1, 1, 3), f"!!({test})"))
    return d.one_of(
        f"if ({test}) {word} {d.one_of('|= ', '|= ', '^= ', '&= ~', '&= ', '|= ~', '= ')}{bit};",
        f"{word} {d.one_of('|=', '^=')} {flag};",
        f"{word} = {word} & ~{bit} | {flag};",
        f"if ({test}) {word} |= {bit}; else {word} &= ~{bit};",
        f"if (!({word} & {bit}) && ({test})) {word} |= {bit}, r++;",
    )


STATEMENTS = (bits_apart, bit_of_a_set, change_of_a_set)
