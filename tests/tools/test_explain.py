"""`lanefit explain` says what the pipeline did."""

import re
from html.parser import HTMLParser

import pytest
from running import ROOT, lanefit_cli, run, tool

from lanefit import api
from lanefit.llvm.machine import Options
from lanefit.source import Source
from lanefit.tools.explain import explain
from lanefit.tools.explain.page import write_page
from lanefit.tools.explain.report import Kind
from lanefit.tools.explain.table import write_table


def kernel(body, arguments="ptr noalias %out, ptr noalias %a, ptr noalias %b"):
    """The body's first line is line 2."""
    return f"define void @f({arguments}) {{\n{body.strip()}\nret void\n}}\n"


def binary(op, type_):
    return kernel(f"""
        %x = load {type_}, ptr %a
        %y = load {type_}, ptr %b
        %z = {op} {type_} %x, %y
        store {type_} %z, ptr %out""")


def report(ir, target="avx2"):
    (only,) = explain(Source.of(ir), Options(target))
    return only


def notes(ir, kind, target="avx2"):
    return [(each.place, each.text) for each in report(ir, target).notes if each.kind is kind]


@pytest.mark.parametrize(
    ("type_", "pieces"),
    [
        ("<24 x i32>", "3 * <8 x i32>"),
        ("<11 x i32>", "1 * <8 x i32> + 1 * <4 x i32>, 1 overlapping"),
        ("<6 x i32>", "1 * <8 x i32>, 2 padding"),
        ("<3 x i128>", "3 * i128"),
    ],
)
def test_pieces(type_, pieces):
    (vector,) = report(binary("add", type_)).vectors
    assert (vector.place, str(vector.type), vector.pieces) == ("<ir>:2", type_, pieces)


def test_slices_account_for_every_lane():
    ((_, text),) = notes(binary("fmul", "<4099 x float>"), Kind.SLICED)
    lanes, slices, each, rest = map(int, re.findall(r"\d+", text))
    assert lanes == slices * each + rest == 4099
    loop = api.legalize(binary("fmul", "<4099 x float>"), "avx2")
    assert re.search(rf"icmp \w+ i64 \S+, {slices}\n", loop)


def test_a_check_for_overlap():
    ir = binary("add", "<4096 x i32>")
    assert not notes(ir, Kind.CHECKED)
    assert [place for place, _ in notes(ir.replace("noalias", ""), Kind.CHECKED)] == [
        "<ir>:2",
        "<ir>:3",
    ]


def test_an_idiom_names_its_instructions():
    ((_, text),) = notes(ROOT / "examples" / "rgb_to_gray.ll", Kind.IDIOM)
    assert text == "weighted sum of <64 x i16>, by avx2.pmadd.ub.sw"


@pytest.mark.parametrize(
    ("op", "type_", "reason"),
    [
        ("frem", "<9 x float>", "avx2 has no vector frem of float"),
        ("mul", "<3 x i128>", "avx2 has no vectors of i128"),
    ],
)
def test_lane_by_lane(op, type_, reason):
    assert ("<ir>:4", f"{op} of {type_}: {reason}") in notes(binary(op, type_), Kind.LANE_BY_LANE)


def test_an_ordered_sum_goes_lane_by_lane():
    ir = kernel("""
        %x = load <24 x float>, ptr %a
        %sum = call float @llvm.vector.reduce.fadd(float 0.0, <24 x float> %x)
        store float %sum, ptr %out""")
    ((place, text),) = notes(ir, Kind.LANE_BY_LANE)
    assert place == "<ir>:3"
    assert "in order" in text
    assert not notes(ir.replace("call", "call reassoc"), Kind.LANE_BY_LANE)


def test_what_is_rewritten_is_not_lane_by_lane():
    assert [each.kind for each in report(binary("udiv", "<40 x i16>")).notes] == [Kind.REWRITTEN]


def test_lines_of_the_source(tmp_path):
    (tmp_path / "k.c").write_text(
        "typedef float v __attribute__((ext_vector_type(20)));\n"
        "static v wave(v x) {\n  return __builtin_elementwise_sin(x);\n}\n"
        "v f(v x) { return wave(x + 1); }\n"
    )
    run(tool("clang-22"), "-g", "-O1", "-c", "-emit-llvm", "k.c", cwd=tmp_path)
    table = lanefit_cli("explain", tmp_path / "k.bc", "--target", "avx2").stdout
    assert table.startswith("@f, for avx2\n")
    assert re.search(r"k\.c:3 +lane by lane +sin of <20 x float>", table)


@pytest.mark.parametrize("target", ["sse2", "avx512", "neon", "wasm", "hvx", "gfx942", "opencl"])
def test_explaining_does_not_change_the_code(target):
    ir = ROOT / "examples" / "buckets.ll"

    def vectors(text):
        return re.findall(r"= (\w+)[^<\n]*(<\d+ x \w+>)", text)

    assert vectors(report(ir, target).after) == vectors(api.legalize(ir, target))


def test_names_stay_text():
    name = "<script>alert(1)</script>"
    ir = binary("add", "<11 x i8>").replace("@f", f'@"{name}\\1B"').replace("%z", f'%"{name}"')
    reports = explain(Source(name, ir.encode()), Options("avx2"))
    tags, text = set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), text.append
    parser.feed(write_page(name, reports))
    assert not tags & {"script", "link", "img"}
    assert "".join(text).count(name) >= 6
    assert f"@{name}\\x1b, for avx2" in write_table(reports)


def test_the_command_writes_a_page(tmp_path):
    arguments = ["explain", "-", "--target", "avx2", "-o", tmp_path / "x.html"]
    done = lanefit_cli(*arguments, stdin=binary("add", "<6 x i32>"))
    page = (tmp_path / "x.html").read_text()
    assert (done.returncode, done.stdout) == (0, "")
    assert page.count('<i class="padding">') == 2
    assert "%z = add &lt;6 x i32&gt; %x, %y" in page


def test_a_module_without_vectors():
    assert (
        lanefit_cli("explain", "-", stdin=kernel("")).stdout == "No function has a fixed vector.\n"
    )


def test_a_source_with_its_flags(tmp_path):
    (tmp_path / "k.cpp").write_text(
        "namespace image {\n"
        "void green(char *__restrict out, const char *rgb, long n) {\n"
        "  for (long i = 0; i < n; i++) out[i] = (rgb[STEP * i] + rgb[STEP * i + 1]) >> 1;\n"
        "}\n"
        "typedef short Row __attribute__((ext_vector_type(20)));\n"
        "void twice(Row *row) { *row += *row; }\n"
        "}\n"
    )
    flags = "--compiler", tool("clang-22"), "-D", "STEP=3", "-MD", "--", "-march=x86-64-v3"
    text = lanefit_cli("explain", "k.cpp", *flags, cwd=tmp_path).stdout
    assert "image::green(char*, char const*, long)\n  k.cpp:3: for (long i = 0;" in text
    ours, theirs = re.search(r"about (\S+) cycles an iteration, from (\S+)", text).groups()
    assert float(ours) < float(theirs) < 2  # LLVM's vector loop, not the scalar one
    assert re.search(r"image::twice\(.*\), for avx2\n  k.cpp:6: void twice", text)
    assert [each.name for each in tmp_path.iterdir()] == ["k.cpp"]


def test_flags_are_only_for_a_source():
    assert lanefit_cli("explain", ROOT / "examples" / "buckets.ll", "-O2").returncode == 2


@pytest.mark.parametrize("flags", [[], ["-g"]])
def test_optimized_ir_may_have_both_widened_loops_and_vectors(flags, tmp_path):
    (tmp_path / "k.c").write_text("""
        int find(const char *text) { int i = 0; while (text[i] && text[i] != 9) i++; return i; }
        void twice(int *p, int n) { for (int i = 0; i < n; i++) p[i] *= 2; }""")
    early = ["-O2", "-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", *flags]
    run(tool("clang-22"), *early, tmp_path / "k.c", "-o", tmp_path / "k.ll")
    remarks = []
    reports = explain(Source.of(tmp_path / "k.ll"), Options("avx2", optimize=True), remarks)
    assert [each.name for each in reports] == ["twice"]
    assert [each.function for each in remarks if each.width] == ["find"]
