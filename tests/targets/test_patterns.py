"""Shapes of code for which a target has a shorter way, and near misses that must not take it."""

import re

import pytest
from lifting import vectorized
from runnable import require

import lanefit


def in_a_loop(name, body, size=4096):
    """The body runs three times, on %a, %b and %out so many bytes apart."""
    addresses = "\n".join(
        f"%{each} = getelementptr [{size} x i8], ptr %{each}s, i64 %i" for each in ("out", "a", "b")
    )
    return f"""
define void @{name}(ptr noalias %outs, ptr noalias %as, ptr noalias %bs) {{
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  {addresses}
  {body}
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, 3
  br i1 %more, label %loop, label %done
done:
  ret void
}}"""


def listed(numbers, element="i32"):
    return f"<{', '.join(f'{element} {n}' for n in numbers)}>"


def shuffled(x, y, type_, mask):
    mask = list(mask)
    return f"shufflevector {type_} {x}, {type_} {y}, <{len(mask)} x i32> {listed(mask)}"


def structures(channels, count, bits, *, strays=False):
    """A cross product in each structure. With `strays`, one lane comes from the next."""
    lanes = channels * count
    type_ = f"<{lanes} x i{bits}>"
    turned = [n - n % channels + (n + 1) % channels for n in range(lanes)]
    other = [channels, *turned[1:]] if strays else turned
    body = f"""%x = load vW, ptr %a, align 1
      %y = load vW, ptr %b, align 1
      %x1 = {shuffled("%x", "poison", type_, turned)}
      %y1 = {shuffled("%y", "poison", type_, other)}
      %p = mul vW %x, %y1
      %q = mul vW %y, %x1
      %d = sub vW %p, %q
      %d1 = {shuffled("%d", "poison", type_, turned)}
      %wide = sext vW %d1 to v64
      %shifted = lshr v64 %wide, #3
      %back = trunc v64 %shifted to vW
      %less = icmp ult vW %back, %x
      %chosen = select v1 %less, vW %d, vW %back
      %r = {shuffled("%chosen", "%p", type_, (n + lanes * (n % channels == 0) for n in turned))}
      store vW %r, ptr %out, align 1"""
    return vectorized(body.replace("vW", f"v{bits}"), lanes)


def first_match(lanes, bits, absent):
    body = f"""%x = load vW, ptr %a, align 1
      %low = and vW %x, #127
      %found = icmp eq vW %low, #5
      %places = select v1 %found, vW {listed(range(lanes), f"i{bits}")}, vW splat (i{bits} {absent})
      %r = call i{bits} @llvm.vector.reduce.umin(vW %places)
      store i{bits} %r, ptr %out, align 1"""
    return vectorized(body.replace("vW", f"v{bits}"), lanes)


def total(lanes, term):
    body = f"""%x8 = load v8, ptr %a, align 1
      %y8 = load v8, ptr %b, align 1
      %x = zext v8 %x8 to v32
      {term}
      %r = call i32 @llvm.vector.reduce.add(v32 %term)
      store i32 %r, ptr %out, align 1"""
    return vectorized(body, lanes)


def lanewise(lanes, bits, lines):
    body = f"""%x = load vW, ptr %a, align 1
      %y = load vW, ptr %b, align 1
      {lines}
      store vW %r, ptr %out, align 1"""
    return vectorized(body.replace("vW", f"v{bits}"), lanes)


def rotation(bits, op, amount, low="%x"):
    return lanewise(256 // bits, bits, f"%r = call vW @llvm.{op}(vW %x, vW {low}, vW #{amount})")


def bit_test(predicate, bit, against, otherwise):
    lines = f"""%t = and vW %x, #{bit}
      %c = icmp {predicate} vW %t, #{against}
      %r = select v1 %c, vW %y, vW {otherwise}"""
    return lanewise(21, 16, lines)


def to_floats(extension):
    body = f"""%x = load v8, ptr %a, align 1
      %w = {extension} v8 %x to v32
      %r = sitofp v32 %w to <32 x float>
      store <32 x float> %r, ptr %out, align 1"""
    return vectorized(body, 32)


def weighted(extension, weight):
    body = f"""%x = load v8, ptr %a, align 1
      %w = {extension} v8 %x to v16
      %r = mul v16 %w, #{weight}
      store v16 %r, ptr %out, align 1"""
    return vectorized(body, 32)


def transpose(rows, columns, bits=8):
    mask = (row * columns + column for column in range(columns) for row in range(rows))
    type_ = f"<{rows * columns} x i{bits}>"
    return f"""%x = load {type_}, ptr %a, align 1
      %r = {shuffled("%x", "poison", type_, mask)}
      store {type_} %r, ptr %out, align 1"""


DISTANCE = """%y = zext v8 %y8 to v32
  %d = sub v32 %x, %y
  %term = call v32 @llvm.abs(v32 %d, i1 true)"""
MIXED_SIGNS = "%y = sext v8 %y8 to v32\n%term = mul v32 %x, %y"
NARROW_PRODUCT = """%x16 = zext v8 %x8 to v16
  %y16 = sext v8 %y8 to v16
  %p = mul v16 %x16, %y16
  %term = sext v16 %p to v32"""
WRAPPING_PRODUCT = NARROW_PRODUCT.replace("sext v8", "zext v8")
CLEAR_BITS = "%t = and v8 %x8, %y8\n%c = icmp eq v8 %t, #0\n%term = zext v1 %c to v32"


def bitmap(lanes, bits):
    body = f"""%x = load v{bits}, ptr %a, align 1
      %y = load v{bits}, ptr %b, align 1
      %c = icmp slt v{bits} %x, %y
      %r = bitcast v1 %c to i{lanes}
      %whole = zext i{lanes} %r to i128
      store i128 %whole, ptr %out, align 1"""
    return vectorized(body, lanes)


def bitmap_as_bytes(lanes):
    body = f"""%x = load v8, ptr %a, align 1
      %c = icmp slt v8 %x, #7
      %bytes = bitcast v1 %c to <{lanes // 8} x i8>
      %r = add <{lanes // 8} x i8> %bytes, splat (i8 1)
      store <{lanes // 8} x i8> %r, ptr %out, align 1"""
    return vectorized(body, lanes)


def scan(lanes, bits, op, filler=0):
    """Steps of doubling distance. Only the operation's identity as the filler makes a scan."""
    lines, last, distance = [], "%x", 1
    while distance < lanes:
        moved = [lanes] * distance + list(range(lanes - distance))
        fill = f"splat (i{bits} {filler})"
        lines.append(f"%m{distance} = {shuffled(last, fill, f'<{lanes} x i{bits}>', moved)}")
        lines.append(f"%s{distance} = {op} vW {last}, %m{distance}")
        last, distance = f"%s{distance}", 2 * distance
    return lanewise(
        lanes, bits, "\n".join([*lines, f"%r = add vW {last}, %y"]).replace("vW", f"v{bits}")
    )


def swapped_lanes(destination):
    """The vector is changed at places known only at run time, with a load of `%b` between."""
    body = f"""%x = load v32, ptr %a, align 1
      %j = load i8, ptr %b
      %first = and i8 %j, 63
      %old = extractelement v32 %x, i8 %first
      %y = insertelement v32 %x, i32 7, i8 %first
      %q = getelementptr i8, ptr %b, i64 9
      %k = load i8, ptr %q
      %second = urem i8 %k, 64
      %r = insertelement v32 %y, i32 %old, i8 %second
      store v32 %r, ptr {destination}, align 1"""
    return vectorized(body, 64)


def by_signs(source, bits):
    body = f"""%x = load v{source}, ptr %a, align 1
      %y = load v{bits}, ptr %b, align 1
      %c = icmp slt v{source} %x, #0
      %r = select v1 %c, v{bits} %y, v{bits} #1
      store v{bits} %r, ptr %out, align 1"""
    return vectorized(body, 35)


def high_bytes(op, distance):
    body = f"""%x = load v32, ptr %a, align 1
      %s = {op} v32 %x, #{distance}
      %r = trunc v32 %s to v24
      store v24 %r, ptr %out, align 1"""
    return vectorized(body, 32)


def neighbours(lanes, distances):
    """A sum of unaligned loads of one array."""
    lines = ["%s0 = load v16, ptr %b, align 1"]
    for n, distance in enumerate(distances):
        lines += [
            f"%p{n} = getelementptr i8, ptr %a, i64 {distance}",
            f"%x{n} = load v16, ptr %p{n}, align 1",
            f"%t{n} = mul v16 %s{n}, #3",
            f"%s{n + 1} = add v16 %t{n}, %x{n}",
        ]
    return vectorized("\n".join([*lines, f"store v16 %s{n + 1}, ptr %out, align 1"]), lanes)


def less_its_least(destination):
    """Each piece is needed twice, with a store between that may or may not change it."""
    body = f"""%x = load v32, ptr %a, align 1
      %least = call i32 @llvm.vector.reduce.umin(v32 %x)
      store i32 %least, ptr {destination}, align 1
      %one = insertelement v32 poison, i32 %least, i32 0
      %all = shufflevector v32 %one, v32 poison, v32 zeroinitializer
      %r = sub v32 %x, %all
      store v32 %r, ptr %out, align 1"""
    return vectorized(body, 72)


def hadamard(lanes, bits):
    """Each step pairs a lane with the one whose number differs in one bit."""
    type_, lines, last = f"<{lanes} x i{bits}>", [], "%x"
    for step in (1 << n for n in range(lanes.bit_length() - 1)):
        kept = (n + lanes * bool(n & step) for n in range(lanes))
        lines += [
            f"%p{step} = {shuffled(last, last, type_, (n ^ step for n in range(lanes)))}",
            f"%s{step} = add vW {last}, %p{step}",
            f"%d{step} = sub vW %p{step}, {last}",
            f"%h{step} = {shuffled(f'%s{step}', f'%d{step}', type_, kept)}",
        ]
        last = f"%h{step}"
    return lanewise(lanes, bits, "\n".join([*lines, f"%r = add vW {last}, %y"]))


QUOTIENTS = lanewise(6, 64, "%r = sdiv vW %x, #86400")
SET_BITS = lanewise(
    100,
    32,
    """%n = call vW @llvm.ctpop(vW %x)
    %sum = call i32 @llvm.vector.reduce.add(vW %n)
    %r = insertelement vW %y, i32 %sum, i32 0""",
)

BITMAPS = [bitmap(*each) for each in ((4, 32), (8, 8), (48, 16), (71, 8))]
PORTABLE = [
    *(structures(*shape) for shape in ((3, 4, 32), (3, 16, 8), (2, 8, 16), (4, 8, 32))),
    structures(3, 8, 32, strays=True),
    *(first_match(*shape) for shape in ((128, 16, -1), (123, 32, 123), (130, 16, 100))),
    QUOTIENTS,
    *(total(64, term) for term in (NARROW_PRODUCT, WRAPPING_PRODUCT)),
    bitmap_as_bytes(512),
    transpose(13, 15, 16),
    transpose(16, 27),
    transpose(13, 15, 16).replace("%out", "%a"),
    *(scan(*each) for each in ((83, 16, "add"), (64, 32, "and", -1), (64, 32, "add", 1))),
    *map(swapped_lanes, ("%out", "%a", "%b")),
    *(by_signs(*each) for each in ((32, 8), (8, 32), (64, 16))),
    *(high_bytes(*each) for each in (("lshr", 8), ("ashr", 8), ("ashr", 16))),
    lanewise(40, 24, "%r = call vW @llvm.sadd.sat(vW %x, vW %y)"),
    lanewise(40, 12, "%r = call vW @llvm.uadd.sat(vW %x, vW %y)"),
    *map(less_its_least, ("%a", "%b")),
    neighbours(64, (2, 4, 6, 262)),
    SET_BITS,
    structures(3, 16, 32),
    *(hadamard(*each) for each in ((64, 16), (32, 32), (128, 8))),
]
ARM = [
    *(total(lanes, term) for lanes in (17, 81, 100) for term in (DISTANCE, MIXED_SIGNS)),
    total(70, "%term = add v32 %x, #0"),
    total(70, CLEAR_BITS),
]
ROTATIONS = [
    *(rotation(*each) for each in ((32, "fshl", 8), (32, "fshr", 8), (64, "fshl", 88))),
    *(rotation(*each) for each in ((32, "fshl", 7), (8, "fshr", 3, "%y"), (32, "fshl", 24, "%y"))),
]
REVERSAL = lanewise(24, 16, f"%r = {shuffled('%x', '%y', '<24 x i16>', reversed(range(24)))}")
TO_BFLOATS = """%x = load <21 x float>, ptr %a, align 1
  %r = fptrunc <21 x float> %x to <21 x bfloat>
  store <21 x bfloat> %r, ptr %out, align 1"""
BY_BYTES = vectorized(
    """%x = load v8, ptr %a, align 1
    %y = load v64, ptr %b, align 1
    %c = icmp slt v8 %x, #3
    %r = select v1 %c, v64 %y, v64 #9
    store v64 %r, ptr %out, align 1""",
    18,
)
NEON = [
    BY_BYTES,
    BY_BYTES.replace("i8", "i32").replace("i64", "i8"),
    REVERSAL,
    TO_BFLOATS,
    *(bit_test(*each) for each in (("eq", 4, 4, "%x"), ("ne", 4, 4, "#0"), ("eq", 6, 6, "%x"))),
    *(bit_test(*each) for each in (("eq", 6, 0, "#0"), ("ne", 6, 0, "%x"))),
    *map(to_floats, ("sext", "zext")),
    *(weighted(*each) for each in (("zext", 150), ("sext", -77), ("sext", 150), ("zext", -3))),
]
BODIES = {
    "sse4": PORTABLE,
    "avx2": PORTABLE,
    "neon": PORTABLE + ARM + ROTATIONS + NEON,
    "neon,+dotprod": ARM,
    "arm32": PORTABLE[:2] + ARM + BITMAPS,
    "wasm": [*BITMAPS, bitmap(6, 64), REVERSAL],
    "rvv": [*ROTATIONS, transpose(16, 20), transpose(32, 16)],
}


@pytest.mark.parametrize("subject", BODIES)
def test_each_gives_the_right_result(subject):
    require(subject)
    name, _, features = subject.partition(",")
    ir = "\n".join(in_a_loop(f"f{n}", body, 512) for n, body in enumerate(BODIES[subject]))
    report = lanefit.verify(ir, name, features=features, cases=3, witness=False)
    assert {each.status.name for each in report.verdicts} == {"SAME"}, report


@pytest.mark.parametrize(
    ("target", "body", "present", "absent"),
    [
        ("neon", structures(3, 4, 32), "st3", "tbl|ext"),
        ("neon", total(96, DISTANCE), r"uadalp\sv\d+.8h", "udot"),
        ("neon", total(96, MIXED_SIGNS), "smull", "ushll"),
        ("neon", total(64, CLEAR_BITS), "cmtst", "cmeq"),
        ("neon", rotation(32, "fshl", 8), "tbl", "shl"),
        ("neon", bit_test("eq", 4, 4, "%x"), "cmtst", "cmeq"),
        ("neon,apple-m1", to_floats("sext"), r"scvtf.*#24", "sshll"),
        ("neon,apple-m1", REVERSAL, "tbl", "rev64"),
        ("neon", transpose(14, 14, 16), "zip|uzp", "ld1"),
        ("neon", swapped_lanes("%out"), "ldp", r"sub\ssp"),
        ("neon", SET_BITS, "cnt", r"uaddlp\sv\d+.4s.*\n.*uaddlp"),
        ("sse4", less_its_least("%b"), "pminud", r"movdqa\s.*rsp"),
        ("sse4", by_signs(32, 8), "packssdw", "pcmpgtd"),
        ("neon", QUOTIENTS, r"stp\sx", "fmov"),
        ("sse4", first_match(200, 16, -1), "packsswb", "pmaxuw"),
        ("avx2", total(64, NARROW_PRODUCT), "pmadd", "vpmullw"),
        ("avx512", bitmap_as_bytes(512), "kmovq", "vpinsrb"),
        ("wasm", lanewise(64, 8, "%r = add vW %x, %y"), r"v128.load\s+48", r"i32.const\s+48"),
        ("wasm", bitmap(48, 16), "bitmask", r"i\d+x\d+.extract_lane"),
        ("arm32", bitmap(32, 32), "vpadd", r"vmov\.u8"),
        ("rvv", rotation(32, "fshl", 7), "vmacc", "vor"),
        ("rvv", transpose(32, 16), "vlse8", "vrgather"),
    ],
    ids=lambda each: each if len(each) < 20 else "",
)
def test_the_shorter_way_is_taken(target, body, present, absent):
    name, _, cpu = target.partition(",")
    assembly = lanefit.compile(in_a_loop("f", body), name, cpu=cpu, assembly=True).decode()
    assert re.search(present, assembly), assembly
    assert not re.search(rf"\t({absent})", assembly), assembly
