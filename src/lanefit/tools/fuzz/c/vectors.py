"""Statements on clang's vectors, amid the control flow that C has."""

from lanefit.tools.fuzz.c.draft import Draft

_LANES = (2, 3, 4, 5, 6, 7, 8, 11, 12, 16, 16, 24, 32, 32, 45, 64, 64, 96, 128, 200, 256, 600)
_MOST_FOR_SLOW_OPERATIONS = 64  # clang's own build does them a lane at a time


class Vectors:
    """Works on the variables `x` and `y`, of one unsigned vector type."""

    def __init__(self, draft: Draft) -> None:
        self._draft = d = draft
        self._lanes, self._bits = d.one_of(*_LANES), d.one_of(8, 8, 16, 32, 32, 64)
        self._size = self._lanes * self._bits // 8
        self._type = self._declared(f"u{self._bits}")

    def _declared(self, element: str) -> str:
        name = self._draft.fresh("V")
        shape = f"__attribute__((ext_vector_type({self._lanes})))"
        self._draft.helpers.append(f"typedef {element} {name} {shape};")
        return name

    def block(self) -> str:
        d = self._draft
        body = " ".join(self._statement() for _ in range(d.one_of(1, 2, 2, 3)))
        start = f"{self._type} x, y; {self._load('x', 'a')} {self._load('y', 'b')}"
        return f"{start} {body} {self._store('x')} r = r * 31 + __builtin_reduce_xor(y);"

    def _place(self, array: str, step: str = "") -> str:
        offset = f"{step} * {self._size}" if step else self._draft.one_of("0", "0", "8", "8 * k")
        return f"(char *){array} + {offset}"

    def _load(self, variable: str, array: str, step: str = "") -> str:
        lane = f"((const any{self._bits} *)({self._place(array, step)}))[l]"
        if self._lanes <= 8 and self._draft.chance(0.5):
            return f"for (int l = 0; l < {self._lanes}; l++) {variable}[l] = {lane};"
        return f"__builtin_memcpy(&{variable}, {self._place(array, step)}, {self._size});"

    def _store(self, variable: str, step: str = "") -> str:
        return f"__builtin_memcpy({self._place('o', step)}, &{variable}, {self._size});"

    def _lane(self) -> str:
        return f"(u32)({self._draft.one_of('n', 'n + k', 'k * 5', 'y[0]')}) % {self._lanes}"

    def _value(self, depth: int = 2) -> str:
        d, type_ = self._draft, self._type
        if not depth:
            return d.one_of(
                "x", "x", "y", "y", f"(({type_})(u{self._bits}){d.one_of(3, 100, 'n')})"
            )
        x, y = self._value(depth - 1), self._value(d.rng.randrange(depth))
        builtin = d.one_of("min", "max", "add_sat", "sub_sat")
        choices = [*(f"({x} {op} {y})" for op in "+-*^&"), f"({x} >> {d.one_of(1, 3, 7)})"]
        choices += [f"__builtin_elementwise_{builtin}({x}, {y})"]
        if self._lanes <= _MOST_FOR_SLOW_OPERATIONS:
            choices += [f"({x} {d.one_of('/', '%')} ({y} | 1))", f"({x} << ({y} & 7))"]
            choices += [f"(({type_})({x} < {y}) & {y})", "shuffle", "convert"]
        chosen = d.one_of(*choices)
        if chosen == "shuffle":
            step, start = d.one_of(1, 2, 3, -1), d.rng.randrange(self._lanes)
            mask = ", ".join(
                str((start + n * step) % (2 * self._lanes)) for n in range(self._lanes)
            )
            return f"__builtin_shufflevector({x}, {y}, {mask})"
        if chosen == "convert":
            other = self._declared(d.one_of("u8", "u16", "u32", "u64"))
            product = " * ".join(f"__builtin_convertvector({each}, {other})" for each in (x, y))
            return f"__builtin_convertvector({product} >> 7, {type_})"
        return chosen

    def _statement(self) -> str:
        kinds = (self._assignment, self._assignment, self._indexing, self._loop, self._branch)
        rarer = (self._local_array, self._call, self._long_jump, self._computed_goto)
        return f"{{ {self._draft.one_of(*kinds, *rarer)()} }}"

    def _assignment(self) -> str:
        return f"{self._draft.one_of('x', 'x', 'y')} = {self._value()};"

    def _indexing(self) -> str:
        return f"x[{self._lane()}] += y[{self._lane()}]; r += x[{self._lane()}];"

    def _loop(self) -> str:
        d = self._draft
        work = d.one_of(self._assignment, self._assignment, self._indexing)()
        store = self._store("x", "t") * d.chance(0.4)
        return (
            f"for (int t = 0; t < k + n % 3; t++) {{ {self._load('y', 'a', 't')} {work} {store} }}"
        )

    def _branch(self) -> str:
        return f"if (n & 1) {{ {self._assignment()} }} else {{ {self._indexing()} }}"

    def _local_array(self) -> str:
        rows = ", ".join(self._value(1) for _ in range(3))
        pick = self._draft.one_of("n % 3", "1")
        return f"{self._type} t[3] = {{ {rows} }}; t[k % 3] += y; x = t[{pick}]; y ^= t[2];"

    def _call(self) -> str:
        d, type_ = self._draft, self._type
        name, linkage = d.fresh("vector"), d.one_of("static", "")
        head = f"{linkage} __attribute__((noinline)) {type_} {name}({type_} x, {type_} y, int n)"
        d.helpers.append(f"{head} {{ return {self._value()}; }}")
        return f"x = {name}({self._value(1)}, y, n);"

    def _long_jump(self) -> str:
        """Only variables that do not change after setjmp are read after the jump."""
        changed = f"{self._type} trial = x; trial[{self._lane()}] = 99; trial += {self._value(1)};"
        first_time = f"{{ {changed} jump(trial[{self._lane()}]); }}"
        return f"x[{self._lane()}] = 7; if (!_setjmp(back)) {first_time} r += x[{self._lane()}];"

    def _computed_goto(self) -> str:
        names = ("rest", "slice", "done")  # lanefit has blocks of these names too
        work = (self._assignment(), self._indexing())
        go = "goto *labels[code % 3]"
        steps = (
            f"{name}: {each} code /= 3; {go};" for name, each in zip(names, work, strict=False)
        )
        table = ", ".join(f"&&{name}" for name in names)
        return (
            f"__label__ {', '.join(names)}; static void *const labels[] = {{ {table} }};"
            f" int code = 162 + n % 81; {go}; {' '.join(steps)} done:;"
        )
