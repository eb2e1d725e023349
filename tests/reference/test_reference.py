"""The interpreter against values derived from the Language Reference."""

import numpy as np
import pytest

from lanefit.ir.module import Module
from lanefit.llvm import client
from lanefit.reference import Interpreter, Memory, OutOfSteps, UndefinedBehaviour, Unsupported, run
from lanefit.reference.slack import admits

POISON = None
NAN, INF = "0x7FF8000000000000", "0x7FF0000000000000"
LITTLE = 'target datalayout = "e-i64:64"\n'


def module(text, layout=LITTLE):
    return Module(client.read(layout + text)[0])


def evaluate(type_, body, layout=LITTLE, **options):
    """`body` is instructions separated by semicolons; the last one's value is the result."""
    *first, last = body.split("; ")
    lines = "\n".join([*first, f"%r = {last}", f"ret {type_} %r"])
    return run(module(f"define {type_} @f() {{\n{lines}\n}}", layout), "f", **options).value


def v(element, *lanes):
    return f"<{len(lanes)} x {element}> <{', '.join(f'{element} {lane}' for lane in lanes)}>"


def both(element, left, right):
    """The two operands of an instruction, which states their type once."""
    return f"{v(element, *left)}, {v(element, *right).partition('> ')[2]}"


def single(value):
    return int(np.float32(value).view(np.uint32))


MASK = v("i1", 1, 0, 1, 1)
BYTES = v("i8", 1, 2, 3, 4)
VALUES = [
    ("<2 x i8>", f"add nsw {both('i8', (127, -128), (1, 1))}", [POISON, 129]),
    ("<2 x i8>", f"sub nuw {both('i8', (1, 2), (2, 1))}", [POISON, 1]),
    ("<2 x i64>", f"mul nsw {both('i64', (1 << 62, 1 << 62), (2, -2))}", [POISON, 1 << 63]),
    ("i128", f"mul i128 {1 << 100}, {(1 << 28) + 3}", [3 << 100]),
    ("<2 x i8>", f"or disjoint {both('i8', (3, 1), (1, 2))}", [POISON, 3]),
    ("<3 x i8>", f"sdiv {both('i8', (-7, 7, -1), (2, -2, 3))}", [253, 253, 0]),
    ("<2 x i8>", f"srem {both('i8', (-7, 7), (2, -2))}", [255, 1]),
    ("<2 x i8>", f"udiv exact {both('i8', (7, 8), (2, 2))}", [POISON, 4]),
    ("<3 x i4>", f"ashr {both('i4', (-8, -8, 7), (3, 4, 1))}", [15, POISON, 3]),
    ("<2 x i8>", f"shl nsw {both('i8', (64, -64), (1, 1))}", [POISON, 128]),
    ("<2 x i1>", f"icmp samesign ult {both('i8', (-1, 1), (1, 2))}", [POISON, 1]),
    ("<2 x i8>", f"trunc nuw {v('i16', 256, 255)} to <2 x i8>", [POISON, 255]),
    ("i8", "call i8 @llvm.fshl(i8 255, i8 0, i8 15)", [128]),
    ("i8", "call i8 @llvm.fshr(i8 15, i8 15, i8 11)", [225]),
    ("i64", "call i64 @llvm.fshr(i64 1, i64 2, i64 64)", [2]),
    ("i4", "call i4 @llvm.sadd.sat(i4 -4, i4 -5)", [8]),
    ("i4", "call i4 @llvm.sshl.sat(i4 2, i4 2)", [7]),
    ("i4", "call i4 @llvm.smul.fix(i4 3, i4 2, i32 1)", [3]),
    ("i4", "call i4 @llvm.smul.fix.sat(i4 7, i4 4, i32 1)", [7]),
    ("i4", "call i4 @llvm.udiv.fix(i4 6, i4 4, i32 1)", [3]),
    ("i24", "call i24 @llvm.ctlz(i24 256, i1 false)", [15]),
    ("i8", "call i8 @llvm.cttz(i8 0, i1 true)", [POISON]),
    ("i48", "call i48 @llvm.bswap(i48 u0x010203040506)", [0x060504030201]),
    ("i2", "call i2 @llvm.scmp(i8 -1, i8 1)", [3]),
    ("i8", "select i1 true, i8 1, i8 poison", [1]),
    ("i8", f"extractelement {BYTES}, i32 4", [POISON]),
    ("<2 x i8>", f"shufflevector {BYTES}, {BYTES}, {v('i32', 7, 'poison')}", [4, POISON]),
    ("i16", f"bitcast {v('i4', 1, 2, 3, 5)} to i16", [0x5321]),
    ("<2 x i16>", f"bitcast {v('i8', 1, 2, 'poison', 4)} to <2 x i16>", [0x201, POISON]),
    ("<4 x i8>", f"call <4 x i8> @llvm.vector.splice.left({BYTES}, {BYTES}, i32 1)", [2, 3, 4, 1]),
    ("<4 x i1>", "call <4 x i1> @llvm.get.active.lane.mask(i8 254, i8 255)", [1, 0, 0, 0]),
    (
        "<4 x i8>",
        f"call <4 x i8> @llvm.experimental.vector.compress({BYTES}, {MASK}, {v('i8', 5, 6, 7, 8)})",
        [1, 3, 4, 8],
    ),
    (
        "<4 x i8>",
        f"call <4 x i8> @llvm.vp.udiv({BYTES}, {v('i8', 1, 0, 2, 0)}, {MASK}, i32 3)",
        [1, POISON, 1, POISON],
    ),
    (
        "<4 x i8>",
        f"call <4 x i8> @llvm.vp.merge({MASK}, {BYTES}, <4 x i8> zeroinitializer, i32 3)",
        [1, 0, 3, 0],
    ),
    ("i8", f"call i8 @llvm.vp.reduce.add(i8 10, {BYTES}, {MASK}, i32 3)", [14]),
    (  # columns (1, 2) and (3, 4), squared
        "<4 x i8>",
        f"call <4 x i8> @llvm.matrix.multiply({BYTES}, {BYTES}, i32 2, i32 2, i32 2)",
        [7, 10, 15, 22],
    ),
    (
        "<6 x i8>",
        f"call <6 x i8> @llvm.matrix.transpose({v('i8', 1, 2, 3, 4, 5, 6)}, i32 2, i32 3)",
        [1, 3, 5, 2, 4, 6],
    ),
    ("<3 x i8>", f"fptoui {v('float', -0.5, 255.5, 256.0)} to <3 x i8>", [0, 255, POISON]),
    ("<2 x i64>", f"call <2 x i64> @llvm.fptosi.sat({v('double', NAN, INF)})", [0, (1 << 63) - 1]),
    # Just above a tie: rounding to a double first would make it a tie, and round down.
    ("float", f"uitofp i64 {(1 << 63) + (1 << 39) + 1} to float", [0x5F000001]),
    ("bfloat", "fptrunc double 0x3FF0100000000001 to bfloat", [0x3F81]),
    ("bfloat", "fptrunc double 0x3FF0100000000000 to bfloat", [0x3F80]),
    ("half", "fptrunc float 65520.0 to half", [0x7C00]),
    ("half", 'call half @llvm.fptrunc.round(float 65520.0, metadata !"round.downward")', [0x7BFF]),
    (  # (1 + 2^-23)^2 - (1 + 2^-22) is 2^-46
        "float",
        "call float @llvm.fma(float 0x3FF0000020000000, float 0x3FF0000020000000,"
        " float 0xBFF0000040000000)",
        [single(2.0**-46)],
    ),
    ("float", "call float @llvm.round(float 0x3FDFFFFFE0000000)", [0]),
    ("float", "call float @llvm.minimum(float 0.0, float -0.0)", [1 << 31]),
    ("float", f"call float @llvm.maxnum(float {NAN}, float 2.0)", [single(2)]),
    ("float", f"fadd ninf float {INF}, 1.0", [POISON]),
    (  # in order, the 1 is lost
        "float",
        f"call float @llvm.vector.reduce.fadd(float 1.0, {v('float', 2.0**30, -(2.0**30))})",
        [0],
    ),
    ("i8", "%a = sitofp i8 7 to fp128; %b = fmul fp128 %a, %a; fptosi fp128 %b to i8", [49]),
    ("i8", "%p = alloca i8; load i8, ptr %p", [POISON]),
    (
        "float",
        "%b = call {float, float} @llvm.sincospi(float 3.0); extractvalue {float, float} %b, 1",
        [single(-1)],
    ),
    (
        "<4 x i1>",
        "%p = inttoptr i8 8 to ptr;"
        " call <4 x i1> @llvm.loop.dependence.war.mask(ptr null, ptr %p, i64 4)",
        [1, 1, 0, 0],
    ),
    ("i8", f"%p = alloca i16; store {v('i4', 1, 2, 3, 5)}, ptr %p; load i8, ptr %p", [0x21]),
]
UNDEFINED = [
    ("<2 x i8>", f"udiv {both('i8', (1, 1), (1, 0))}", "by zero"),
    ("i8", "srem i8 -128, -1", "overflows"),
    ("i8", "urem i8 1, poison", "divisor of urem is poison"),
    ("i16", "%p = alloca i8; load i16, ptr %p, align 1", "not in a stack slot"),
    ("i64", "%p = alloca i64, align 4; load i64, ptr %p, align 8", "alignment"),
    (
        "i8",
        "%p = alloca i8; %q = getelementptr inbounds i8, ptr %p, i8 2; load i8, ptr %q",
        "poison",
    ),
    ("i8", "load i8, ptr null", "outside"),
    ("i8", "call void @llvm.assume(i1 false); add i8 0, 0", "assumption"),
    ("<4 x i8>", f"call <4 x i8> @llvm.vp.add({BYTES}, {BYTES}, {MASK}, i32 5)", "vector length"),
]
# A float result, a value that the IR allows for it, and one that it does not.
FREEDOMS = [
    ("fdiv float 0.0, 0.0", 0xFFC00001, single(0)),
    (f"fneg float {NAN}", 0xFFC00000, 0xFFC00001),
    ("fmul nsz float 0.0, 2.0", 1 << 31, 1),
    ("fmul float 0.0, 2.0", 0, 1 << 31),
    ("call float @llvm.minnum(float 0.0, float -0.0)", 0, 1),
    ("call float @llvm.exp(float 1.0)", single(np.e) + 3, single(np.e) + 6),
    (
        "call float @llvm.fmuladd(float 0x3FF0000020000000, float 0x3FF0000020000000,"
        " float 0xBFF0000040000000)",
        single(0),
        single(2.0**-40),
    ),
    (
        f"call reassoc float @llvm.vector.reduce.fadd(float 1.0, {v('float', 4.0e7, -4.0e7)})",
        single(1),
        single(100),
    ),
    (  # every order gives the same sum of small integers
        f"call reassoc float @llvm.vector.reduce.fadd(float 1.0, {v('float', 2.0, 3.0)})",
        single(6),
        single(6) + 1,
    ),
]


@pytest.mark.parametrize(("type_", "body", "expected"), VALUES)
def test_value(type_, body, expected):
    assert evaluate(type_, body).numbers() == expected


@pytest.mark.parametrize(("type_", "body", "cause"), UNDEFINED)
def test_undefined_behaviour(type_, body, cause):
    with pytest.raises(UndefinedBehaviour, match=cause):
        evaluate(type_, body)


@pytest.mark.parametrize(("body", "allowed", "forbidden"), FREEDOMS)
def test_floats_have_the_freedom_of_the_ir_and_no_more(body, allowed, forbidden):
    result = evaluate("float", body)
    assert admits(result, np.array([allowed], np.uint64)).all()
    assert not admits(result, np.array([forbidden], np.uint64)).any()


def test_big_endian_bitcast_puts_the_first_lane_on_top():
    body = f"bitcast {v('i4', 1, 2, 3, 5)} to i16"
    assert evaluate("i16", body, 'target datalayout = "E"\n').numbers() == [0x1235]


def test_a_frozen_value_is_open_unless_the_run_is_concrete():
    body = "%x = freeze i8 poison; sub i8 %x, %x"
    assert evaluate("i8", body).numbers() == [POISON]
    assert evaluate("i8", body, concrete=True).numbers() == [0]


def test_masked_accesses_touch_only_their_lanes():
    copy = module(f"""define void @f(ptr %out, ptr %in) {{
      %x = call <4 x i8> @llvm.masked.expandload(ptr %in, {MASK}, <4 x i8> poison)
      call void @llvm.masked.store(<4 x i8> %x, ptr %out, {v("i1", 1, 1, 0, 1)})
      ret void
    }}""")
    out = np.zeros(4, np.uint8)
    written, read = run(copy, "f", out, np.array([7, 8, 9], np.uint8)).buffers
    assert out[[0, 2, 3]].tolist() == [7, 0, 9]
    assert written.written.tolist() == [True, True, False, True]
    assert written.poison.tolist() == [0, 255, 0, 0]
    assert read.read.all()


def test_globals_constant_expressions_calls_and_externals():
    program = module("""
      @table = addrspace(3) constant { i8, [3 x i32] } { i8 1, [3 x i32] [i32 5, i32 6, i32 7] }
      @callee = constant ptr @twice
      declare i32 @llvm.amdgcn.workitem.id.x()
      define internal i32 @twice(i32 %x) {
        %y = shl i32 %x, 1
        ret i32 %y
      }
      define i32 @f() {
        %id = call i32 @llvm.amdgcn.workitem.id.x()
        %p = getelementptr i32, ptr addrspace(3) getelementptr (i8, ptr addrspace(3) @table, i32 4), i32 %id
        %x = load i32, ptr addrspace(3) %p
        %g = load ptr, ptr @callee
        %r = call i32 %g(i32 %x)
        ret i32 %r
      }""")  # noqa: E501
    externals = {"llvm.amdgcn.workitem.id.x": lambda step: 2}
    assert run(program, "f", externals=externals).value.numbers() == [14]
    with pytest.raises(Unsupported, match="workitem"):
        run(program, "f")


def test_an_endless_loop_ends():
    endless = module("define void @f() {\n br label %again\nagain:\n br label %again\n}")
    with pytest.raises(OutOfSteps):
        Interpreter(endless).call("f", [], Memory(), steps=100)
