"""The interpreter against plain LLVM's unoptimized code, an operation to a function."""

import pytest

from lanefit.llvm import client
from lanefit.verifier import Status, Suite

INTEGER_INTRINSICS = {
    1: "ctpop bitreverse",
    2: "smin smax umin umax sadd.sat uadd.sat ssub.sat usub.sat sshl.sat ushl.sat",
    3: "fshl fshr",
}
FLOAT_INTRINSICS = {
    1: "sqrt fabs floor ceil trunc round roundeven rint sin exp log2 tanh",
    2: "copysign minnum maxnum minimum maximum minimumnum maximumnum pow",
    3: "fma fmuladd",
}
COMPARISONS = "oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno"


def call(result, name, *operands):
    return result, f"call {result} @llvm.{name}({', '.join(operands)})"


def intrinsics(t, table):
    operands = f"{t} %x", f"{t} %y", f"{t} %z"
    return [call(t, name, *operands[:n]) for n, names in table.items() for name in names.split()]


def integer_operations(element):
    t, mask, bits = f"<3 x {element}>", "<3 x i1>", int(element[1:])
    x, y = f"{t} %x", f"{t} %y"
    binary = "add sub mul udiv sdiv urem srem shl lshr ashr and or xor".split()
    flagged = ["add nsw", "sub nuw", "mul nsw", "shl nuw", "ashr exact"]
    yield from ((t, f"{op} {x}, %y") for op in binary + flagged)
    yield from ((mask, f"icmp {op} {x}, %y") for op in "eq ne ult ule sgt sge".split())
    yield from intrinsics(t, INTEGER_INTRINSICS)
    yield from (call(t, name, x, "i1 false") for name in ("abs", "ctlz", "cttz"))
    yield from (call(f"{{ {t}, {mask} }}", f"{op}.with.overflow", x, y) for op in ("sadd", "umul"))
    yield from (call(t, f"{op}.fix.sat", x, y, "i32 2") for op in ("smul", "umul"))
    yield from (call(element, f"vector.reduce.{op}", x) for op in "add mul xor smin umax".split())
    yield f"i{3 * bits}", f"bitcast {x} to i{3 * bits}"
    yield "<3 x i200>", f"sext {x} to <3 x i200>"
    for real in ("<3 x float>", "<3 x double>"):
        yield from ((real, f"{op} {x} to {real}") for op in ("sitofp", "uitofp"))


def float_operations(element):
    t = f"<3 x {element}>"
    x = f"{t} %x"
    yield from ((t, f"{op} {x}, %y") for op in ("fadd", "fsub", "fmul", "fdiv"))
    yield from (("<3 x i1>", f"fcmp {op} {x}, %y") for op in COMPARISONS.split())
    for whole in ("<3 x i8>", "<3 x i64>"):
        yield from ((whole, f"{op} {x} to {whole}") for op in ("fptosi", "fptoui"))
    if element == "fp128":
        yield "<3 x float>", f"fptrunc {x} to <3 x float>"
        return
    yield from intrinsics(t, FLOAT_INTRINSICS)
    yield t, f"frem {x}, %y"
    yield from (call("<3 x i32>", f"{op}.sat", x) for op in ("fptosi", "fptoui"))
    yield from (call("<3 x i1>", "is.fpclass", x, f"i32 {mask}") for mask in (1, 100, 408))
    yield from (call(element, f"vector.reduce.{op}", x) for op in ("fmax", "fminimum"))
    yield call(element, "vector.reduce.fadd", f"{element} -0.0", x)
    if element != "half":  # with AVX-512, LLVM 22 takes the exponent's bits for a float
        yield call(t, "ldexp", x, "<3 x i32> <i32 -140, i32 3, i32 1000>")


def unoptimized(text):
    return client.emit(client.read(text, client.host()[0])[0], *client.host(), level=0)


@pytest.mark.parametrize("element", "i5 i8 i32 i64 i128 half float double fp128".split())
def test_operations(element):
    operations = list((integer_operations if element[0] == "i" else float_operations)(element))
    t = f"<3 x {element}>"
    text = "".join(
        f"define {result} @f{n}({t} %x, {t} %y, {t} %z) {{\n%r = {body}\nret {result} %r\n}}\n"
        for n, (result, body) in enumerate(operations)
    )
    report = Suite(text, cases=12).run(build=unoptimized, witness=False)
    pairs = zip(operations, report.verdicts, strict=True)
    assert not [f"{body}: {each}" for (_, body), each in pairs if each.status is not Status.SAME]
