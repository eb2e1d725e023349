"""Vector-predicated intrinsics, those that make or search masks, and matrices."""

from lanefit.ir.types import f32, i1, i8, i16, i32, i64, ptr, vector, void
from lanefit.tools.fuzz.draft import FLOATS, INTEGERS, Draft, Term, integers, number, size_of
from lanefit.tools.fuzz.steps.memory import aligned, lane_addresses
from lanefit.tools.fuzz.steps.table import Steps

STEPS = Steps()


def _predicate(d: Draft, lanes: int) -> tuple[Term, Term]:
    return d.mask(lanes), d.resize(d.index(lanes + 1), 32)


def _merged(d: Draft, result: Term, mask: Term, length: Term) -> Term:
    """With something defined in the lanes that are off."""
    return d.call("llvm.vp.merge", result.type, mask, result, d.operand(result.type), length)


@STEPS.step(1, 130)
def predicated_arithmetic(d: Draft) -> None:
    x = d.current((*INTEGERS, *FLOATS), defined=True)
    y, (mask, length) = d.value(x.type, defined=True), _predicate(d, x.type.count)
    if x.type.is_int and d.chance(0.4):
        name = f"llvm.vp.reduce.{d.word('add and or xor smin umax')}"
        d.keep(d.call(name, x.type.element, d.scalar(x.type.element), x, mask, length))
        return
    op = d.word("fadd fmul" if x.type.is_float else "add mul xor smax udiv urem")
    mask = d.binary("and", mask, d.compare("ne", y, 0)) if op in ("udiv", "urem") else mask
    result = d.call(f"llvm.vp.{op}", x.type, x, y, mask, length, any_nan=True)
    d.keep(_merged(d, result, mask, length))


@STEPS.step(0.8, 40)
def predicated_access(d: Draft) -> None:
    x, op = d.current((*INTEGERS, *FLOATS)), d.word("load store gather scatter")
    predicate, reads = _predicate(d, x.type.count), op in ("load", "gather")
    address = d.source(size_of(x.type)) if reads else d.parameter(ptr)
    address = aligned(address if op in ("load", "store") else lane_addresses(d, address, x.type))
    if reads:
        d.keep(_merged(d, d.call(f"llvm.vp.{op}", x.type, address, *predicate), *predicate))
    else:
        d.call(f"llvm.vp.{op}", void, x, address, *predicate)


@STEPS.step(0.5, 40)
def predicated_movement(d: Draft) -> None:
    x, kind = d.current((*INTEGERS, *FLOATS)), d.word("reverse select strided splice")
    mask, length = _predicate(d, x.type.count)
    if kind == "reverse":
        result = d.call("llvm.experimental.vp.reverse", x.type, x, mask, length)
    elif kind == "select":
        result = d.call("llvm.vp.select", x.type, d.mask(x.type.count), x, d.value(x.type), length)
    elif kind == "strided":
        address, stride = aligned(d.source(0)), d.binary("sub", d.index(24), 8)
        result = d.call("llvm.experimental.vp.strided.load", x.type, address, stride, mask, length)
    else:
        start, own = number(i32, d.one_of(0, -1)), d.binary("llvm.umax", length, 1)
        whole = number(i32, x.type.count)
        name = "llvm.experimental.vp.splice"
        result = d.call(name, x.type, x, d.value(x.type), start, mask, own, whole)
    d.keep(_merged(d, result, mask, length))


@STEPS.step(0.3, 40)
def matrix_access(d: Draft) -> None:
    x = d.current((*INTEGERS, f32))
    rows = d.one_of(*(n for n in range(1, 9) if x.type.count % n == 0))
    stride = d.binary("add", d.resize(d.index(3), 64), rows) if d.chance(0.5) else number(i64, rows)
    shape = stride, number(i1, 0), number(i32, rows), number(i32, x.type.count // rows)
    if d.chance(0.5):
        d.keep(d.call("llvm.matrix.column.major.load", x.type, aligned(d.source(0)), *shape))
    else:
        d.call("llvm.matrix.column.major.store", void, x, aligned(d.parameter(ptr)), *shape)


@STEPS.step(1, 300)
def mask_search(d: Draft) -> None:
    x, kind = d.current(), d.word("active first last match")
    count, mask = x.type.count, d.mask(x.type.count)
    if kind == "active":
        base = d.binary("lshr", d.scalar(d.one_of(i16, i32, i64)), 1)
        limit = d.binary("add", base, d.resize(d.index(count + 2), base.type.bits))
        d.keep(d.call("llvm.get.active.lane.mask", mask.type, base, d.binary("or", limit, 1)))
    elif kind == "first":
        d.keep(d.call("llvm.experimental.cttz.elts", d.one_of(i32, i64), mask, number(i1, 0)))
    elif kind == "last":
        name = "llvm.experimental.vector.extract.last.active"
        d.keep(d.call(name, x.type.element, x, mask, d.scalar(x.type.element)))
    elif x.type.element in (i8, i16):
        needles = integers(x.type.element, [0, d.bits_for(x.type), -1])
        d.keep(d.call("llvm.experimental.vector.match", mask.type, x, needles, mask))


@STEPS.step(0.5, 40)
def matrix_product(d: Draft) -> None:
    x = d.current(INTEGERS)
    inner = d.one_of(*(n for n in range(1, 6) if x.type.count % n == 0))
    rows, columns, element = x.type.count // inner, d.rng.randint(1, 3), x.type.element
    shape = (number(i32, each) for each in (rows, inner, columns))
    right = d.operand(vector(inner * columns, element))
    d.keep(d.call("llvm.matrix.multiply", vector(rows * columns, element), x, right, *shape))


@STEPS.step(0.5, 300)
def partial_reduction(d: Draft) -> None:
    """Which sum a lane joins is open, so only the total is looked at."""
    x = d.current(INTEGERS)
    ways = d.one_of(*(n for n in (1, 2, 3, 4) if x.type.count % n == 0))
    sums = d.operand(vector(x.type.count // ways, x.type.element))
    sums = d.call("llvm.vector.partial.reduce.add", sums.type, sums, x)
    d.keep(d.call("llvm.vector.reduce.add", x.type.element, sums))
