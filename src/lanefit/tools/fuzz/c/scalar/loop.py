"""One loop being written: its counter, how it walks each array, and what surrounds it."""

from __future__ import annotations

from lanefit.tools.fuzz.c.draft import FLOATS, INTEGERS, Draft, Expression, of_type

_STRIDES: tuple[int | str, ...] = (*[1] * 10, 2, 2, 3, 3, 4, 6, -1, -1, -2, -3, 12, "k", "k")
_FAR_OFFSETS = (-1, 1, 1, 2, 3, -2, 8, -17, 33, 64)


class LoopDraft(Draft):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.types["t"] = self.one_of("u8", "u8", "u8", "s16", "u32")
        self.has_special_floats = self.has_floats and self.chance(0.5)
        self.is_terminated = False
        self.stride = 4


class Loop:
    """Its statements see the index `i`, which stays between 0 and `count`."""

    def __init__(self, draft: LoopDraft) -> None:
        self.draft = d = draft
        self.count = str(d.one_of(*["n"] * 12, 16, 37, 64, 200))
        self.before: list[str] = []
        self.after: list[str] = []
        self.values: list[Expression] = []  # of variables that later statements may use
        self.strides: dict[str, int | str] = {array: d.one_of(*_STRIDES) for array in "oab"}
        if d.chance(0.3):
            self.strides["o"] = self.strides["a"]
        self._by_pointer = d.chance(0.3)
        self._pointers: dict[tuple[str, int | str], str] = {}

    def variable(self, type_: str, first: object, *, is_result: bool = True) -> str:
        name = f"v{len(self.before)}"
        self.before.append(f"{type_} {name} = {first};")
        if is_result:
            self.after.append(f"r = r * 31 + {f'bits_of({name})' if type_ in FLOATS else name};")
        return name

    def at(self, array: str, offset: int | str | None = None, stride: int | None = None) -> str:
        """An element that this iteration has to do with."""
        d = self.draft
        step = stride or (self.strides[array] if d.chance(0.95) else d.one_of(*_STRIDES))
        size = abs(step) if isinstance(step, int) else 1
        d.stride = max(d.stride, size)
        if offset is None:
            offset = d.rng.randrange(size) if d.chance(0.85) else d.one_of(*_FAR_OFFSETS)
        start = f"{size} * {self.count}" if str(step)[0] == "-" else "0"
        if not self._by_pointer:
            return f"{array}[{start} + {step} * i + {offset}]".replace("[0 + ", "[")
        if (array, step) not in self._pointers:
            type_ = f"{'const ' * (array != 'o')}{d.types[array]} *"
            self._pointers[array, step] = self.variable(
                type_, f"{array} + {start}", is_result=False
            )
        return f"{self._pointers[array, step]}[{offset}]"

    def integer_of(self, array: str, element: str) -> Expression:
        d = self.draft
        if d.has_special_floats:
            return Expression(f"({element} {d.one_of('<', '>=', '==', '!=')} 0)", 1)
        if d.has_floats:
            return Expression(f"(int)({element} * 3)", 12)
        return of_type(element, d.types[array])

    def load(self, array: str = "") -> Expression:
        array = array or self.draft.one_of("a", "a", "b")
        return self.integer_of(array, self.at(array))

    def leaves(self) -> list[Expression]:
        d = self.draft
        loaded = [self.load() for _ in range(d.one_of(1, 1, 2, 2, 3))]
        steady = (Expression("(int)i", 16), Expression("k", 3), self.integer_of("b", "b[1]"))
        return [*loaded, *loaded, *self.values, *[d.one_of(*steady)] * d.chance(0.3)]

    def value(self, *more: Expression) -> Expression:
        return self.draft.integer([*self.leaves(), *more, *more], self.draft.one_of(0, 1, 1, 2, 2))

    def stored(self, *more: Expression) -> str:
        """A value for the output. A NaN is only moved, since arithmetic may change its bits."""
        d = self.draft
        if d.has_floats and not more and d.chance(0.8):
            loaded = [self.at("a"), self.at("b")]
            return d.one_of(*loaded) if d.has_special_floats else d.real(loaded, d.one_of(1, 2))
        return str(self.value(*more))

    def test(self) -> str:
        d, x = self.draft, self.draft.one_of(self.load(), self.load(), *self.values)
        simple = d.one_of(f"{x} & 1", f"{x} > 3", f"(s8){x} < 0", f"{x} != 0", f"{x} == 2")
        return d.one_of(
            *[simple] * 5,
            d.test(self.leaves()),
            f"({simple}) {d.one_of('&&', '||')} {self.load()} > 2",
            d.one_of("i & 1", "i < n / 2", "i >= 70", "k > 1", "i % 3 == 0"),
        )

    def rare_test(self) -> str:
        d, x = self.draft, self.draft.one_of(self.load(), self.value(), *self.values)
        return d.one_of(f"(u8){x} == 9", f"({x} & 127) == 40", f"{x} == 0", f"(u8){x} - 90u < 3")

    def narrow_type(self) -> str:
        return self.draft.one_of(*INTEGERS, "u32", "u32", "s32")

    def around(self, body: str) -> str:
        d, count = self.draft, self.count
        type_ = d.one_of("int", "int", "long", "s64", "short", "unsigned long")
        moves = "".join(f", {name} += {step}" for (_, step), name in self._pointers.items())
        # An unsigned index would wrap below an array's start, so `i` is a signed copy.
        index = "long" if "long" in type_ else "int"
        up = f"j++{moves}) {{ {index} i = j;"
        head = d.one_of(
            *[f"for (j = 0; j < {count}; {up}"] * 8,
            f"for (j = 0; j != {count}; {up}",
            f"for (long end = {count}; (long)j {d.one_of('<', '<=')} end; end -= 2, {up}",
            f"for (j = k; j <= {count}; {up}",
            f"for (j = 0; j < {count} && j < 90 * k; {up}",
            f"for (j = 0; j < {count} - ({self.integer_of('b', 'b[0]')} & 1 && n > 0); {up}",
            f"for (j = 0; j < {count}; j += {d.one_of(2, 3, 'k')}{moves}) {{ {index} i = j;",
            f"for (j = {count}; j > 0; j--{moves}) {{ {index} i = j - 1;",
            f"for (j = {count}; j--; (void)0{moves}) {{ {index} i = {count} - 1 - j;",
            f"for (long at = 0, on = 1; on; on = at < {count}, at += on, {up}",
            f"for (long left = 3 * {count} - k; left > 0; left -= left < 3 ? left : 3, {up}",
            f"for (u8 *p = (u8 *)a, *end = p + {count}; end - p > k - 1; p++, {up}",
            f"for (u32 w = -9 * k; w != {count} - 9u * k; w++{moves}) {{ int i = w + 9 * k;",
        )
        if d.types["a"] not in FLOATS and count == "n" and d.chance(0.04):
            d.is_terminated, head = True, f"for (j = 0; a[j]; {up}"
        after = [*self.after, *["r = r * 31 + (int)j;"] * d.chance(0.3)]
        lines = [f"{type_} j = 0;", *self.before], [head], [f"  {body}"], ["}", *after]
        return "\n".join(f"    {' '.join(line)}" for line in lines)
