"""Lane-wise operations and reductions."""

from lanefit.ir.types import Type, f32, f64, i1, i8, i32, i64, integer, ptr, struct
from lanefit.tools.fuzz.draft import FLOATS, INTEGERS, Draft, Term, number, real
from lanefit.tools.fuzz.steps.table import Steps

STEPS = Steps()
INTEGER_PREDICATES = "eq ne ult ule ugt uge slt sle sgt sge"
FLOAT_PREDICATES = "oeq one olt ole ogt oge ord ueq une ult ule ugt uge uno"


@STEPS.step(8)
def integer_arithmetic(d: Draft) -> None:
    x, op = d.current_integers(), d.word("add add sub mul and or xor")
    pair = d.one_of(tuple, tuple, reversed)((x, d.operand(x.type)))
    flagged = d.allows_poison and op in ("add", "sub", "mul") and d.chance(0.4)
    d.keep(d.binary(f"{op} {d.word('nsw nuw')}" if flagged else op, *pair, poison=flagged))


def shift_amount(d: Draft, type_: Type) -> Term:
    if d.chance(0.55):
        return d.constant(type_, lambda: d.rng.randrange(type_.bits))
    uniform = d.chance(0.4)
    raw = d.value(type_.element if uniform else type_)
    amount = d.binary("and", raw, (1 << type_.bits.bit_length() - 1) - 1)
    return d.splat(amount, type_.count) if uniform else amount


@STEPS.step(4)
def shift(d: Draft) -> None:
    x, op = d.current_integers(), d.word("shl lshr ashr")
    if d.allows_poison and d.chance(0.3):
        amount = d.binary("and", d.value(x.type), 2 * x.type.bits - 1)
        d.keep(d.binary(op, x, amount, poison=True))
    else:
        d.keep(d.binary(op, x, shift_amount(d, x.type)))


@STEPS.step(4)
def extreme_or_saturating(d: Draft) -> None:
    x, op = d.current_integers(), d.word("smin smax umin umax sadd.sat uadd.sat ssub.sat usub.sat")
    d.keep(d.binary(f"llvm.{op}", x, d.operand(x.type)))


@STEPS.step(3, 300)
def bit_intrinsic(d: Draft) -> None:
    x, op = d.current_integers(), d.word("abs abs ctlz cttz ctpop bitreverse bswap fshl fshr")
    if op in ("abs", "ctlz", "cttz"):
        strict = d.allows_poison and d.chance(0.3)
        d.keep(d.call(f"llvm.{op}", x.type, x, number(i1, strict), poison=strict))
    elif op.startswith("fsh"):
        low = x if d.chance(0.4) else d.operand(x.type)
        d.keep(d.call(f"llvm.{op}", x.type, x, low, d.operand(x.type)))
    elif op != "bswap" or x.type.bits % 16 == 0:
        d.keep(d.call(f"llvm.{op}", x.type, x))


@STEPS.step(2, 70)
def rarer_intrinsic(d: Draft) -> None:
    x, sign = d.current_integers(), d.word("s u")
    y, kind = d.operand(x.type), d.word("overflow overflow cmp fix shl")
    if kind == "overflow":
        name = f"llvm.{sign}{d.word('add sub mul')}.with.overflow"
        pair = d.call(name, struct(x.type, x.type.of(i1)), x, y)
        d.keep(*(d.member(pair, n) for n in d.one_of((0, 1), (1, 0), (1,))))
    elif kind == "cmp":
        d.keep(d.call(f"llvm.{sign}cmp", x.type.with_bits(d.one_of(2, 8, 16, 32)), x, y))
    elif kind == "shl":
        d.keep(d.binary(f"llvm.{sign}shl.sat", x, shift_amount(d, x.type)))
    elif x.type.bits > 1:  # the direction of rounding is open, so nothing is left to round
        scale = d.rng.randrange(x.type.bits - 1)
        whole = d.binary("shl", y, scale)
        d.keep(d.call(f"llvm.{sign}mul.fix.sat", x.type, x, whole, number(i32, scale)))


def _replaced(d: Draft, x: Term, unwanted: int, other: int) -> Term:
    return d.select(d.compare("eq", x, unwanted), number(x.type, other), x)


@STEPS.step(5, 300)
def division(d: Draft) -> None:
    x, op = d.current_integers(defined=True), d.word("udiv sdiv urem srem")
    type_, kind = x.type, d.word("constant constant power uniform varying varying")
    if type_.bits == 1:
        d.keep(d.binary(f"u{op[1:]}", x, 1))
        return
    if d.chance(0.3):
        x = d.binary(d.word("lshr ashr"), x, d.rng.randrange(type_.bits))
    if op[0] == "s":
        x = d.binary("llvm.smax", x, (1 << type_.bits - 1) + 1) if d.chance(0.3) else x
    avoided = (0, (1 << type_.bits) - 1) if op[0] == "s" else (0,)
    if kind in ("constant", "power"):

        def divisor() -> int:
            value = 1 << d.rng.randrange(type_.bits) if kind == "power" else d.bits_for(type_)
            return 1 if value % (1 << type_.bits) in avoided else value

        d.keep(d.binary(op, x, d.constant(type_, divisor)))
        return
    y = d.value(type_.element if kind == "uniform" else type_, defined=True)
    if d.chance(0.5):
        y = d.binary(d.word("lshr ashr"), y, d.rng.randrange(type_.bits))
    for each in avoided:
        y = _replaced(d, y, each, 1)
    d.keep(d.binary(op, x, d.splat(y, type_.count) if kind == "uniform" else y))


@STEPS.step(4)
def comparison(d: Draft) -> None:
    x = d.current()
    predicate = d.word(FLOAT_PREDICATES if x.type.is_float else INTEGER_PREDICATES)
    d.keep(d.compare(predicate, x, d.operand(x.type)))


@STEPS.step(2)
def mask_logic(d: Draft) -> None:
    lanes = d.current().type.count
    x, y, op = d.mask(lanes), d.mask(lanes), d.word("and or xor select")
    d.keep(d.select(x, y, d.constant(x.type)) if op == "select" else d.binary(op, x, y))


@STEPS.step(5)
def selection(d: Draft) -> None:
    x = d.current()
    condition = d.scalar(i1) if d.chance(0.12) else d.operand(x.type.of(i1))
    d.keep(d.select(condition, x, d.operand(x.type)))


@STEPS.step(0.7)
def freeze(d: Draft) -> None:
    x = d.current(defined=True)
    d.keep(d.emit(x.type, f"freeze {x}", x))


@STEPS.step(7)
def conversion(d: Draft) -> None:
    d.keep(d.convert(d.current(), d.one_of(*d.elements, *d.elements, *INTEGERS, f32)))


@STEPS.step(2, 600)
def float_to_integer(d: Draft) -> None:
    """Out of range it is poison, so the floats are mostly made from integers."""
    element, sign = d.one_of(*INTEGERS, *(e for e in d.elements if e.is_int)), d.word("s u")
    x = d.current(FLOATS)
    if d.chance(0.6):
        whole = d.value(x.type.of(element))
        x = d.binary("fmul", d.cast(f"{sign}itofp", whole, x.type), real(x.type, 0.75))
    d.keep(d.cast(f"fpto{sign}i", x, x.type.of(element), poison=True))


@STEPS.step(5)
def float_arithmetic(d: Draft) -> None:
    x = d.current(FLOATS)
    d.keep(d.binary(d.word("fadd fadd fsub fmul fmul fdiv"), x, d.operand(x.type)))


def _quiet(d: Draft, x: Term) -> Term:
    """Without the signalling NaNs and negative zeros on which minnum has a choice."""
    return d.binary("fadd", x, real(x.type, 0.0))


def _small_whole_numbers(d: Draft, type_: Type, largest: int) -> Term:
    """Floats on which no order of operations rounds."""
    raw = d.value(type_.of(d.one_of(i8, i32)))
    return d.cast("uitofp", d.binary("and", raw, largest), type_)


@STEPS.step(3, 130)
def float_intrinsic(d: Draft) -> None:
    x, kind = d.current(FLOATS), d.word("sign sign round round extreme extreme fma class")
    if kind == "sign":
        op = d.word("fneg fabs copysign")
        sign = [d.without_nans(d.operand(x.type))] if op == "copysign" else []
        is_call = op != "fneg"
        d.keep(
            d.call(f"llvm.{op}", x.type, x, *sign) if is_call else d.emit(x.type, f"fneg {x}", x)
        )
    elif kind == "round":
        op = d.word("sqrt sqrt floor ceil trunc rint nearbyint round roundeven")
        d.keep(d.call(f"llvm.{op}", x.type, x, any_nan=True))
    elif kind == "extreme":
        op, y = d.word("minnum maxnum minimum maximum minimumnum maximumnum"), d.operand(x.type)
        pair = (_quiet(d, x), _quiet(d, y)) if op.endswith("num") else (x, y)
        d.keep(d.binary(f"llvm.{op}", *pair))
    elif kind == "class":
        classes = d.rng.getrandbits(8) << 2 | d.one_of(0, 3)
        d.keep(d.call("llvm.is.fpclass", x.type.of(i1), x, number(i32, classes)))
    elif d.chance(0.5):
        d.keep(d.call("llvm.fma", x.type, x, d.operand(x.type), d.operand(x.type), any_nan=True))
    else:
        factors = (_small_whole_numbers(d, x.type, 7) for _ in range(2))
        d.keep(d.call("llvm.fmuladd", x.type, *factors, x, any_nan=True))


@STEPS.step(0.3, 20)
def float_remainder(d: Draft) -> None:
    x = d.current(FLOATS)
    d.keep(d.binary("frem", x, d.operand(x.type)))


@STEPS.step(0.3, 20)
def library_function(d: Draft) -> None:
    """Libraries differ in the last places, so the result goes straight to memory."""
    x, op = d.current((f32, f64)), d.word("sin exp log2 ldexp")
    exponent = [d.binary("ashr", d.value(x.type.of(i32)), 24)] if op == "ldexp" else []
    d.output(d.call(f"llvm.{op}", x.type, x, *exponent, any_nan=True))


@STEPS.step(4)
def integer_reduction(d: Draft) -> None:
    x, op = d.current_integers(), d.word("add add add mul and or xor smin smax umin umax")
    x = d.binary("or", x, 1) if op == "mul" and x.type.bits > 1 else x
    d.keep(d.call(f"llvm.vector.reduce.{op}", x.type.element, x))


@STEPS.step(2.5, 600)
def float_reduction(d: Draft) -> None:
    x, op = d.current(FLOATS), d.word("fadd fadd fmul fmin fmax fminimum fmaximum")
    name, element = f"llvm.vector.reduce.{op}", x.type.element
    if op not in ("fadd", "fmul"):
        if d.chance(0.5):
            flags = d.word("nnan ninf fast")
            lanes = d.binary("fsub", _small_whole_numbers(d, x.type, 126), real(x.type, 63.0))
            d.keep(d.call(f"{flags} {name}", element, lanes))
        else:
            d.keep(d.call(name, element, _quiet(d, x), any_nan=True))
    elif op == "fadd" and (element in (f32, f64) or x.type.count < 80) and d.chance(0.6):
        lanes = _small_whole_numbers(d, x.type, 63 if element in (f32, f64) else 3)
        d.keep(d.call(f"reassoc {name}", element, real(element, d.one_of(-0.0, 5.0)), lanes))
    elif op == "fmul" and d.chance(0.6):
        signs = d.select(d.mask(x.type.count), real(x.type, -1.0), real(x.type, 1.0))
        d.keep(d.call(f"reassoc {name}", element, real(element, 3.0), signs))
    else:
        d.keep(d.call(name, element, d.operand(element), x, any_nan=True))


@STEPS.step(1, 300)
def pointer_lanes(d: Draft) -> None:
    """The pointers are small numbers, which come out the same at any pointer width."""
    x = d.current((i32,))

    def pointers(words: Term) -> Term:
        return d.cast("inttoptr", d.binary("lshr", words, 2), words.type.of(ptr))

    first, second = pointers(x), pointers(d.value(x.type))
    steps = d.binary("and", d.value(x.type.of(d.one_of(i8, i32, i64, integer(24)))), 63)
    first = d.offset(first, d.one_of(steps, number(i32, 3)), d.one_of(i8, i32))
    if d.chance(0.5):
        mask = [d.rng.randrange(2 * x.type.count) for _ in range(x.type.count)]
        first = d.shuffle(first, mask, second)
    chosen = d.select(d.compare(d.word("ult eq uge"), first, second), first, second)
    if d.chance(0.3):
        chosen = d.insert(chosen, d.extract(second, d.index(x.type.count)), d.index(x.type.count))
    d.keep(d.cast("ptrtoint", chosen, x.type.of(d.one_of(*INTEGERS))))
