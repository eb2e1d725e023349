"""HVX code computes what the reference does, under qemu, and with the instructions it should."""

import random
import re
from importlib.util import find_spec

import hvx_programs
import pytest
from running import KERNELS, tool

import lanefit
from lanefit.targets import registry
from lanefit.targets.hvx import networks

# Short, exactly a predicate of each width, padded, and with a tail.
COUNTS = (128, 7, 100, 32, 64, 200, 3)
HAS_FLOATS = re.compile(r" x (half|bfloat|float|double)>")


def assert_right(ir, cases=4, **options):
    tool("qemu-hexagon")
    if not find_spec("ziglang"):
        pytest.skip("missing tool: ziglang")
    report = lanefit.verify(ir, "hvx", cases=cases, witness=False, **options)
    wrong = [str(each) for each in report.verdicts if each.status != "same"]
    assert report.verdicts
    assert not wrong, "\n".join(wrong)


def assembly(ir, target="hvx", **options):
    return lanefit.compile(ir, target=target, assembly=True, **options).decode()


@pytest.mark.parametrize("family", hvx_programs.FAMILIES)
def test_operations(family):
    widths = (8, 16, 32, 64)
    assert_right(
        "".join(
            hvx_programs.module(family, COUNTS[n:] + COUNTS[:n], bits)
            for n, bits in enumerate(widths)
        )
    )


def test_casts_between_integers_and_masks():
    bodies = [body for body in hvx_programs.masks(8) if "iN" in body or "load M" in body]
    shapes = [(count, bits) for count in (32, 64, 128) for bits in (8, 16, 32)]
    assert_right(
        "".join(
            hvx_programs.function(f"cast{n}x{count}i{bits}", body, count, bits)
            for n, body in enumerate(bodies)
            for count, bits in shapes
        )
    )


def test_funnel_shifts_of_one_lane_reduce_their_amount():
    assert_right(
        "".join(
            hvx_programs.function(f"funnel{n}i{bits}", body, 1, bits)
            for bits in (32, 64)
            for n, body in enumerate(hvx_programs.arithmetic(bits))
            if "fsh" in body
        )
    )


def test_without_hvx_all_is_scalar():
    ir = "".join(hvx_programs.module(family, (2, 5), 16) for family in hvx_programs.FAMILIES[:3])
    assert_right(ir, features="-hvx,-hvxv66,-hvx-length128b")


def test_kernels():
    """Their loops are pipelined, and the made-up trip counts take both ways through them."""
    texts = [path.read_text() for path in KERNELS]
    floats = [text for text in texts if HAS_FLOATS.search(text)]
    chosen = [text for text in texts if text not in floats] + sorted(floats, key=len)[:2]
    bodies = [re.sub(r"(?m)^declare .*", "", text) for text in chosen]
    assert_right(
        "".join(body.replace("@kernel(", f"@kernel{n}(") for n, body in enumerate(bodies)), 3
    )


def test_a_pipelined_loop_carries_values_and_hands_them_on():
    def loop(name, trips, attribute):
        return f"""
        define <32 x i32> @{name}(ptr {attribute} %out, ptr %in) {{
        entry:
          br label %loop
        loop:
          %i = phi i32 [ 0, %entry ], [ %next, %loop ]
          %sum = phi <32 x i32> [ zeroinitializer, %entry ], [ %total, %loop ]
          %before = phi <32 x i32> [ splat (i32 5), %entry ], [ %x, %loop ]
          %from = getelementptr <32 x i32>, ptr %in, i32 %i
          %x = load <32 x i32>, ptr %from, align 4
          %d = or <32 x i32> %before, splat (i32 1)
          %q = udiv <32 x i32> %x, %d
          %total = add <32 x i32> %sum, %q
          %to = getelementptr <32 x i32>, ptr %out, i32 %i
          store <32 x i32> %total, ptr %to, align 4
          %next = add i32 %i, 1
          %more = icmp ne i32 %next, {trips}
          br i1 %more, label %loop, label %done
        done:
          %result = xor <32 x i32> %sum, %x
          ret <32 x i32> %result
        }}"""

    assert "steady" in lanefit.legalize(loop("f", 9, "noalias"), target="hvx")
    shapes = [(trips, attribute) for trips in (1, 2, 3, 4, 9) for attribute in ("noalias", "")]
    assert_right("".join(loop(f"loop{n}", *shape) for n, shape in enumerate(shapes)))


def extreme_of(cells, bits):
    """A loop over the maximum of these cells, which are given as rows and lanes from the first."""
    type_, lines = f"<{1024 // bits} x i{bits}>", []
    for n, (row, lane) in enumerate(cells):
        lines += [
            f"%p{n} = getelementptr i8, ptr %here, i32 {512 * row + lane * bits // 8}",
            f"%x{n} = load {type_}, ptr %p{n}, align {1 if lane else 128}",
            f"%m{n + 1} = call {type_} @llvm.umax({type_} %x{n}, {type_} %{'m' if n else 'x'}{n})",
        ]
    body = "\n".join(lines)
    return f"""define void @f(ptr noalias %out, ptr noalias %a) {{
    entry:
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%next, %loop]
      %here = getelementptr {type_}, ptr %a, i32 %i
      {body}
      %there = getelementptr {type_}, ptr %out, i32 %i
      store {type_} %m{len(cells)}, ptr %there, align 128
      %next = add nuw nsw i32 %i, 1
      %more = icmp ult i32 %next, 3
      br i1 %more, label %loop, label %done
    done:
      ret void
    }}"""


@pytest.mark.parametrize("bits", [8, 16])
def test_a_rectangle_is_shifted_once_for_all_its_rows(bits):
    cells = [(row, lane) for row in range(3) for lane in range(3)]
    square, ragged = extreme_of(cells, bits), extreme_of(cells[:-1], bits)
    assert assembly(square).count("valign") < assembly(ragged).count("valign")
    assert_right(square + ragged.replace("@f", "@g"))


def test_tiny_vectors_stay_in_scalar_registers():
    def function(name, op, type_):
        return f"""define {type_} @{name}(ptr %p, {type_} %y) {{
            %x = load {type_}, ptr %p, align 1
            %r = {op} {type_} %x, %y
            store {type_} %r, ptr %p, align 1
            ret {type_} %r }}"""

    types = "<8 x i8>", "<4 x i8>", "<4 x i16>", "<2 x i16>", "<2 x i32>"
    ir = "".join(
        function(f"{op}{n}", op, each) for op in ("add", "xor") for n, each in enumerate(types)
    )
    assert "vmem" not in assembly(ir)
    assert_right(ir)


def test_a_short_access_stays_in_order_with_a_small_variable():
    assert_right("""
        @small = global [16 x i8] zeroinitializer
        define i8 @f(ptr %out, ptr %in, i8 %byte) {
          store i8 %byte, ptr getelementptr (i8, ptr @small, i32 3)
          %x = load <13 x i8>, ptr @small, align 1
          store <13 x i8> %x, ptr %out, align 1
          %y = load <13 x i8>, ptr %in, align 1
          store <13 x i8> %y, ptr @small, align 1
          %last = load i8, ptr getelementptr (i8, ptr @small, i32 5)
          ret i8 %last
        }""")


def _through(name, control, data):
    distances = [1 << n for n in range(len(data).bit_length() - 1)]
    for distance in distances if name == "vrdelta" else distances[::-1]:
        data = [data[n ^ distance & control[n]] for n in range(len(data))]
    return data


@pytest.mark.parametrize("size", [64, 128])
def test_networks_make_any_shuffle(size):
    rng = random.Random(size)
    for round_ in range(60):
        copies, places = round_ % 2, rng.sample(range(size), rng.randint(1, size))
        sources = rng.choices(range(size), k=size) if copies else rng.sample(range(size), size)
        moves, data = dict(zip(places, sources, strict=False)), list(range(size))
        passes = networks.passes(moves, size)
        for name, control in passes:
            data = _through(name, control, data)
        assert {place: data[place] for place in moves} == moves
        assert len(passes) <= (4 if copies else 2)


INSTRUCTIONS = {
    "wide-blur": ("vdmpy", "vmpa", r"vasr\(.*\):rnd:sat"),
    "wide-fir": (r"\+= vmpy", r"vasr\(.*\):rnd:sat"),
    "wide-dot-bytes": ("vrmpy",),
    "odd-block-difference": ("vabsdiff",),
    "dynamic-tone-curve": ("vlut32",),
    "shuffle-rgba-to-bgr": ("vr?delta",),
    "divide-words": ("vcl0",),
    "divide-days": ("vmpyo",),
    "dynamic-filter": ("prefixsum",),
}


@pytest.mark.parametrize("name", INSTRUCTIONS)
def test_instructions(name):
    code = assembly(next(path for path in KERNELS if path.stem == name))
    assert [each for each in INSTRUCTIONS[name] if not re.search(each, code)] == []
    assert "call" not in code
    if name.startswith("wide"):  # widened lanes stay dealt
        assert not re.search("vshuff|vdeal|vunpack|vpack", code)


@pytest.mark.parametrize("family", hvx_programs.FAMILIES)
def test_short_registers_compile(family):
    """qemu cannot run them."""
    ir = hvx_programs.module(family, (64, 7, 100, 16), 16)
    assert "128B" not in lanefit.legalize(ir, target="hvx64")
    assert lanefit.compile(ir, target="hvx64").startswith(b"\x7fELF")


@pytest.mark.parametrize(("element", "format_"), [("float", "qf32"), ("half", "qf16")])
def test_qfloat_needs_v68_and_flags(element, format_):
    """qemu cannot run it."""

    def code(flags, version):
        ir = f"""define void @f(ptr %out, ptr %a, ptr %b) {{
            %x = load <100 x {element}>, ptr %a, align 4
            %y = load <100 x {element}>, ptr %b, align 4
            %p = fmul {flags} <100 x {element}> %x, %y
            %s = fsub {flags} <100 x {element}> %p, %x
            %less = fcmp olt <100 x {element}> %s, %y
            %r = select <100 x i1> %less, <100 x {element}> %s, <100 x {element}> %x
            store <100 x {element}> %r, ptr %out, align 4
            ret void }}"""
        return assembly(ir, cpu=f"hexagonv{version}", features=f"+hvxv{version},+hvx-length128b")

    assert format_ in code("fast", 68)
    assert format_ not in code("", 68) + code("reassoc", 68) + code("fast", 66)


@pytest.mark.parametrize(
    ("cpu", "features", "family", "bits"),
    [
        ("hexagonv66", "+hvx,+hvx-length64b", "hvx", 512),
        ("hexagonv73", "+hvxv73,+hvx-length128b", "hvx", 1024),
        ("hexagonv62", "+hvxv62,+hvx-length128b", "", 1024),
        ("hexagonv68", "", "hvx", 64),
    ],
)
def test_targets_from_features(cpu, features, family, bits):
    target = registry.for_machine("hexagon-unknown-elf", cpu, features)
    assert (target.family, target.register_bits) == (family, bits)
