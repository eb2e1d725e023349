"""Writes src/lanefit/passes/expand/math/coefficients.py. It needs mpmath.

Each polynomial is the one of its length that makes the largest relative error of the whole
function least, found by Remez's exchange on a grid. Its coefficients are rounded one at a time,
lowest first, and the rest are fitted again to make up for each rounding.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby
from pathlib import Path

import mpmath as mp

OUTPUT = Path(__file__).parents[1] / "src/lanefit/passes/expand/math/coefficients.py"
PRECISION = {"f32": 24, "f64": 53}
GRID_POINTS = 200  # Chebyshev nodes, several to each swing of the error
MOST_EXCHANGES = 20  # most fits take five; the error that is recorded is measured afterwards
# How far the fused sine's peak is lowered, and the constant term that then lifts all of it, in
# halves of an epsilon. A search found these: the sine of pi / 2 rounds to 1, and none to more. A
# test tries every angle that could. The constant is not negative, so that sin(-0) keeps its sign.
PEAK_MARGIN = {"f32": mp.mpf("0.15"), "f64": mp.mpf("1.05")}
PEAK_LIFT = {"f32": mp.mpf(0), "f64": mp.mpf("0.375")}
ERF_REACH = {"f32": mp.mpf(4), "f64": mp.mpf("5.922")}  # from here on, erf rounds to 1
ERF_TERMS = {"f32": 10, "f64": 18}
mp.mp.prec = 256

# Gives the wanted value at a point, and the function's relative error for each unit that is missed.
Goal = Callable[[mp.mpf], tuple[mp.mpf, mp.mpf]]
Sample = tuple[mp.mpf, mp.mpf, mp.mpf]  # a point, and its goal


def rounded(value: mp.mpf, bits: int, rounding: str = "n") -> mp.mpf:
    return mp.fadd(value, 0, prec=bits, rounding=rounding)


def minimax(samples: list[Sample], powers: range) -> list[mp.mpf]:
    """The best coefficients of these powers."""
    count = len(powers)
    # Dividing by the lowest power leaves an ordinary polynomial, whose error alternates.
    samples = [(x, y / x ** powers[0], abs(w * x ** powers[0])) for x, y, w in samples]
    chosen = [samples[(2 * n + 1) * len(samples) // (2 * count + 2)] for n in range(count + 1)]
    for _ in range(MOST_EXCHANGES):
        rows = [
            [*(x**power for power in range(count)), (-1) ** n / weight]
            for n, (x, _, weight) in enumerate(chosen)
        ]
        *coefficients, level = mp.lu_solve(rows, [y for _, y, _ in chosen])
        errors = [(w * (y - mp.polyval(coefficients[::-1], x)), (x, y, w)) for x, y, w in samples]
        worst = max(abs(error) for error, _ in errors)
        if worst < 1.01 * abs(level):
            break
        large = (each for each in errors if abs(each[0]) > 0.999 * abs(level))
        runs = groupby(large, key=lambda each: each[0] > 0)
        peaks = [max(run, key=lambda each: abs(each[0])) for _, run in runs]
        while len(peaks) > count + 1:
            peaks.pop(0 if abs(peaks[0][0]) < abs(peaks[-1][0]) else -1)
        chosen = [sample for _, sample in peaks]
    return coefficients


def sampled(goal: Goal, low: mp.mpf, high: mp.mpf) -> list[Sample]:
    nodes = (mp.cospi(mp.mpf(2 * n + 1) / (2 * GRID_POINTS)) for n in range(GRID_POINTS))
    points = [(high + low) / 2 - node * (high - low) / 2 for node in nodes]
    return [(x, *goal(x)) for x in points]


def fit(goal: Goal, low: mp.mpf, high: mp.mpf, count: int, bits: int) -> tuple[list[mp.mpf], float]:
    """A polynomial with coefficients of `bits` bits, and its error."""
    samples, coefficients = sampled(goal, low, high), []
    for power in range(count):
        best = minimax(samples, range(power, count))
        coefficients.append(rounded(best[0], bits))
        samples = [(x, y - coefficients[-1] * x**power, w) for x, y, w in samples]
    return coefficients, float(max(abs(y * w) for _, y, w in samples))


def exponential(scale: mp.mpf) -> Goal:
    return lambda r: (mp.expm1(scale * r) / r, r / mp.exp(scale * r))


def logarithm(scale: mp.mpf) -> Goal:
    def goal(z: mp.mpf) -> tuple[mp.mpf, mp.mpf]:
        value = 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) / scale
        return value, 1 / value

    return goal


def logarithm_tail(z: mp.mpf) -> tuple[mp.mpf, mp.mpf]:
    s = mp.sqrt(z)
    return (3 * mp.atanh(s) / s - 3 - z) / z**2, z**2 / 3


def sine(z: mp.mpf) -> tuple[mp.mpf, mp.mpf]:
    ratio = mp.sinc(mp.sqrt(z))
    return (ratio - 1) / z, z / ratio


def lowered_sine(margin: mp.mpf) -> Goal:
    """The peak is held closely to 1 - margin."""

    def goal(z: mp.mpf) -> tuple[mp.mpf, mp.mpf]:
        ratio, height = mp.sinc(mp.sqrt(z)), z / (mp.pi / 2) ** 2
        return (ratio * (1 - height * margin) - 1) / z, z / ratio * (1 + 8 * height**32)

    return goal


def half_expm1(h: mp.mpf) -> tuple[mp.mpf, mp.mpf]:
    value = mp.expm1(2 * h) / 2
    return (value - h) / h**2, h**2 / value


def error_function(divisor: list[mp.mpf], less: int) -> Goal:
    """divisor(x^2) y / x - less, where erf(x) = y / sqrt(1 + y^2)."""

    def goal(z: mp.mpf) -> tuple[mp.mpf, mp.mpf]:
        x = mp.sqrt(z)
        y = mp.erf(x) / mp.sqrt(1 - mp.erf(x) ** 2)
        value = mp.polyval(divisor[::-1], z) * y / x
        return value - less, 1 / value / (1 + y * y)

    return goal


@cache
def erf_divisor() -> list[mp.mpf]:
    """The divisor of a good quotient, by Sanathanan and Koerner's reweighted least squares."""
    samples = sampled(error_function([1], 0), 0, ERF_REACH["f64"] ** 2)
    above, below, divisor = range(ERF_TERMS["f64"]), range(1, 5), [mp.mpf(1)]
    for _ in range(4):
        weighed = [(z, y, w / mp.polyval(divisor[::-1], z)) for z, y, w in samples]
        rows = [[w * z**n for n in above] + [-w * y * z**n for n in below] for z, y, w in weighed]
        with mp.workprec(600):
            solution = mp.lu_solve(rows, [w * y for _, y, w in weighed])
        divisor = [1, *solution[len(above) :]]
    # Just under 1, numbers round most finely; and above sqrt(pi) / 2, erf(-0) keeps its sign.
    return [rounded(each * mp.mpf(57) / 64, 53) for each in divisor]


def polynomials(element: str) -> Iterator[tuple[str, str, Goal, mp.mpf, mp.mpf, int]]:
    """Each has the fewest coefficients that keep its function within 3.5 ULP."""
    single, ln2 = element == "f32", mp.ln2
    half = mp.mpf("0.5001")  # the nearest integer is found with rounded arithmetic
    z = (3 - 2 * mp.sqrt(2)) ** 2 * 1.0001  # the largest square of (m - 1) / (m + 1)
    for name, base, scale in (
        ("EXP", "e", 1),
        ("EXP2", "2", ln2),
        ("POW_EXP", "e^(2/3)", 2 / mp.mpf(3)),
    ):
        if name != "POW_EXP" or not single:
            reach = half * ln2 / scale
            count = 5 if single else 10
            yield name, f"({base})^r = 1 + r P(r)", exponential(scale), -reach, reach, count
    for name, base, scale in (("LOG", "e", 1), ("LOG2", "2", ln2)):
        meaning = f"log_{base}(m) = s P(s^2), for s = (m - 1) / (m + 1)"
        yield name, meaning, logarithm(scale), 0, z, 4 if single else 8
    if not single:
        yield "SHORT_LOG2", "As LOG2, for the power of floats", logarithm(ln2), 0, z, 5
        meaning = "1.5 ln(m) = 3 s + s^3 + s^5 P(s^2), for s = (m - 1) / (m + 1)"
        yield "POW_LOG", meaning, logarithm_tail, 0, z, 7
    reach = mp.pi / 2 + (0.018 if single else 1e-6)
    yield "SIN", "sin(r) = r (1 + r^2 P(r^2))", sine, 0, reach**2, 4 if single else 8
    goal = lowered_sine(PEAK_MARGIN[element] / 2 ** PRECISION[element])
    meaning = "sin(r) = r + r P(r^2), which never passes 1 if its operations are fused"
    yield "FUSED_SIN", meaning, goal, 0, reach**2, 4 if single else 8
    reach = half * ln2 / 2
    yield "TANH", "(e^2h - 1) / 2 = h + h^2 P(h)", half_expm1, -reach, reach, 5 if single else 10
    meaning = "erf(x) = y / sqrt(Q(x^2)^2 + y^2), for y = x + x P(x^2). For floats, Q is 1"
    goal = error_function([1] if single else erf_divisor(), 1)
    yield "ERF", meaning, goal, 0, ERF_REACH[element] ** 2, ERF_TERMS[element]


def parts(value: mp.mpf, *widths: int) -> list[mp.mpf]:
    """Positive terms of so many bits, whose sum is nearly `value`."""
    terms: list[mp.mpf] = []
    for width in widths:
        terms.append(rounded(value - sum(terms), width, "d"))
    return terms


def constants() -> Iterator[tuple[str, str, dict[str, list[mp.mpf]]]]:
    yield "ERF_DIVISOR", "The Q of ERF", {"f64": erf_divisor()}
    # An exponent has 8 or 11 bits, so that its product with the first part is exact.
    ln2 = {"f32": parts(mp.ln2, 16, 24), "f64": parts(mp.ln2, 40, 53)}
    yield "LN2", "ln 2, as a sum whose first term can be multiplied by an exponent exactly", ln2
    whole = {element: parts(mp.pi, bits, bits, bits) for element, bits in PRECISION.items()}
    yield "PI", "Pi, as a sum of positive terms", whole
    short = {"f64": parts(mp.pi, 31, 22, 31, 53)}
    yield (
        "SHORT_PI",
        "Likewise, but all before the last can be multiplied by 22 bits exactly",
        short,
    )


def table(name: str, comments: list[str], rows: dict[str, list[mp.mpf]]) -> Iterator[str]:
    yield from ("", *(f"# {comment}." for comment in comments), f"{name}: Table = {{")
    for element, values in rows.items():
        yield from (f"    {element}: (", *(f"        {float(v)!r}," for v in values), "    ),")
    yield "}"


def lines() -> Iterator[str]:
    yield '"""Written by scripts/derive_math.py. Polynomials have their lowest power first."""'
    yield from ("", "from lanefit.ir.types import Type, f32, f64", "")
    yield "Table = dict[Type, tuple[float, ...]]"
    fitted: dict[tuple[str, str], dict[str, tuple[list[mp.mpf], float]]] = {}
    for element, bits in PRECISION.items():
        for name, meaning, *problem in polynomials(element):
            coefficients, error = fit(*problem, bits)
            if name == "FUSED_SIN":
                coefficients.insert(0, PEAK_LIFT[element] / 2**bits)
            fitted.setdefault((name, meaning), {})[element] = coefficients, error
    for (name, meaning), results in fitted.items():
        errors = " and ".join(f"2^{mp.nstr(mp.log(e, 2), 3)}" for _, e in results.values())
        rows = {element: values for element, (values, _) in results.items()}
        yield from table(name, [meaning, f"The relative error is {errors}"], rows)
    for name, meaning, rows in constants():
        yield from table(name, [meaning], rows)
    with mp.workprec(1300):
        digits = f"{int(mp.ldexp(1 / mp.pi, 1216)):0304x}"
    yield from ("", "# The first 1216 bits of 1 / pi after the point.", "INVERSE_PI_BITS = int(")
    *rows_of_digits, last = (f'    "{digits[n : n + 76]}"' for n in range(0, len(digits), 76))
    yield from (*rows_of_digits, f"{last},", "    16,", ")")
    yield f"PI_BITS = 0x{int(mp.nint(mp.ldexp(mp.pi, 62))):X}  # with 62 of them after the point"


if __name__ == "__main__":
    OUTPUT.write_text("\n".join(lines()) + "\n")
