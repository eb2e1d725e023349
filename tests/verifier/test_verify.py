"""`lanefit verify` passes right code, and finds each kind of wrong code."""

import shutil
from functools import cache

import pytest
from runnable import require
from running import KERNELS, lanefit_cli, require_host_runs, tool
from shaped_kernels import SCALE

import lanefit
from lanefit.llvm import client
from lanefit.targets import registry
from lanefit.verifier import Status, Suite, runners

RUNNERS = ["native", "neon", "wasm"]
LOAD, STORE = "%x = load <5 x float>, ptr %from, align 4", "store <5 x float> %z, ptr %to, align 4"
# A line of SCALE, what replaces it, and what the report then says.
FAULTS = {
    "a wrong lane": ("splat (float 3.0)", f"<{'float 3.0, ' * 4}float 2.0>", "lane 4 of"),
    "a lost sign of zero": ("zeroinitializer", "splat (float -0.0)", "expected 0 (0x00000000)"),
    "a read past the end": (
        LOAD,
        f"{LOAD}\n%past = getelementptr i8, ptr %from, i32 20\nload volatile i8, ptr %past",
        "may not|traps|reads %in+",
    ),
    "a read before the start": (
        LOAD,
        f"{LOAD}\n%before = getelementptr i8, ptr %from, i32 -1\nload volatile i8, ptr %before",
        "may not|traps|reads %in-1",
    ),
    "a store of what was there": (
        STORE,
        f"%old = load i8, ptr %from\nstore volatile i8 %old, ptr %from\n{STORE}",
        "may not|traps|stores to %in",
    ),
    "no care for overlap": (
        LOAD,
        f"store volatile i8 0, ptr %to\n{LOAD}",
        "%in = %out|%out = %in",
    ),
}


def says(verdict, words):
    return any(each in str(verdict) for each in words.split("|"))


@cache
def kernels():
    """All the kernels as one module, so that each target links once."""
    texts = [path.read_text().replace("@kernel", f'@"{path.stem}"') for path in KERNELS]
    lines = "\n".join(texts).split("\n")
    declarations = dict.fromkeys(line for line in lines if line.startswith("declare"))
    bodies = (line for line in lines if line not in declarations)
    return Suite("\n".join([*bodies, *declarations]), cases=5)


@pytest.mark.parametrize("target", ["sse2", "sse4", "avx2", "avx512", *RUNNERS])
def test_every_kernel_verifies(target):
    require(target)
    report = kernels().run(target, witness=False)
    assert len(report.having(Status.SAME)) == len(KERNELS), report


@pytest.mark.parametrize("target", RUNNERS)
def test_faults_in_compiled_code_are_found(target):
    require(target)
    names = [f"@f{n}(" for n in range(len(FAULTS) + 1)]

    def build(text):
        for name, (old, new, _) in zip(names, FAULTS.values(), strict=False):
            before, _, rest = text.partition(f"define void {name}")
            old = old.replace("3.0", "3.000000e+00")  # noqa: PLW2901 - as LLVM prints it
            text = f"{before}define void {name}{rest.replace(old, new, 1)}"
        return lanefit.compile(text, target)

    suite = Suite("".join(SCALE.replace("@f(", name) for name in names))
    *planted, intact = suite.run(target, build=build).verdicts
    assert intact.status is Status.SAME
    for verdict, (_, _, words) in zip(planted, FAULTS.values(), strict=True):
        assert verdict.status is Status.DIFFERS
        assert says(verdict, words), verdict
        assert verdict.notes == ["plain LLVM's build agrees with the reference"]


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_in_other_ir_are_found(fault):
    old, new, words = FAULTS[fault]
    (verdict,) = lanefit.verify(SCALE, against=SCALE.replace(old, new)).findings
    assert says(verdict, words), verdict


def test_a_function_that_observes_addresses_still_meets_a_guard_page():
    text = SCALE.replace("ret void", "%address = ptrtoint ptr %in to i64\nret void")
    old, new, words = FAULTS["a read past the end"]
    report = Suite(text).run(build=lambda text: lanefit.compile(text.replace(old, new)))
    assert says(report.findings[0], words)


def test_inputs_reach_switch_cases_and_the_loops_over_pointer_ranges():
    (verdict,) = lanefit.verify("""
      define <6 x i16> @f(ptr %begin, ptr %end, i32 %kind) {
      entry:
        switch i32 %kind, label %done [ i32 12345, label %loop ]
      loop:
        %p = phi ptr [ %begin, %entry ], [ %next, %loop ]
        %x = load <6 x i16>, ptr %p, align 2
        %next = getelementptr inbounds i8, ptr %p, i64 12
        %more = icmp ult ptr %next, %end
        br i1 %more, label %loop, label %done
      done:
        %r = phi <6 x i16> [ zeroinitializer, %entry ], [ %x, %loop ]
        ret <6 x i16> %r
      }""").verdicts
    assert (verdict.status, verdict.notes) == (Status.SAME, [])


def function(body, signature="<4 x i8> @f(<4 x i8> %x)"):
    return f"define {signature} {{\n{body}\nret {signature.partition(' @')[0]} %r\n}}\n"


def test_poison_may_go_but_not_come():
    plain, flagged = function("%r = add <4 x i8> %x, %x"), function("%r = add nsw <4 x i8> %x, %x")
    assert lanefit.verify(flagged, against=plain).ok
    assert "got poison" in str(lanefit.verify(plain, against=flagged))


@pytest.mark.parametrize("target", ["sse2", "native"])
def test_math_with_two_results_keeps_the_denormals_of_small_floats(target):
    require(target)
    calls = [
        (f"{{ {t}, {second} }}", f"{name}({t} %x)", t)
        for t in ("<20 x half>", "<20 x bfloat>")
        for name, second in (("modf", t), ("frexp", "<20 x i32>"))
    ] + [("<20 x bfloat>", "canonicalize(<20 x bfloat> %x)", "<20 x bfloat>")]
    text = "".join(
        function(f"%r = call {result} @llvm.{call}", f"{result} @f{n}({t} %x)")
        for n, (result, call, t) in enumerate(calls)
    )
    report = lanefit.verify(text, target, witness=False)
    assert len(report.having(Status.SAME)) == len(calls), report


def test_a_sum_is_reordered_only_with_reassoc():
    def total(flags, source):
        reverse = "%y = call <40 x float> @llvm.vector.reverse(<40 x float> %x)"
        reduce = f"call {flags} float @llvm.vector.reduce.fadd(float 0.0, <40 x float> {source})"
        return function(f"{reverse}\n%r = {reduce}", "float @f(<40 x float> %x)")

    assert lanefit.verify(total("reassoc", "%x"), against=total("", "%y")).ok
    assert lanefit.verify(total("", "%x"), against=total("", "%y")).findings
    short = total("", "%y").replace("float 0.0", "float 0.25")
    assert lanefit.verify(total("reassoc", "%x"), against=short).findings


def test_other_ir_with_target_intrinsics_is_compiled():
    require_host_runs("sse2")
    signature = "<8 x i16> @f(<8 x i16> %x, <8 x i16> %y)"
    portable = function(
        """%a = zext <8 x i16> %x to <8 x i32>
        %b = zext <8 x i16> %y to <8 x i32>
        %p = mul <8 x i32> %a, %b
        %h = lshr <8 x i32> %p, splat (i32 16)
        %r = trunc <8 x i32> %h to <8 x i16>""",
        signature,
    )
    selected = "%r = call <8 x i16> @llvm.x86.sse2.{}.w(<8 x i16> %x, <8 x i16> %y)"
    assert lanefit.verify(portable, against=function(selected.format("pmulhu"), signature)).ok
    assert lanefit.verify(portable, against=function(selected.format("pmulh"), signature)).findings


@pytest.mark.parametrize("target", RUNNERS)
def test_globals_structs_and_pointers_in_memory(target):
    require(target)
    text = """
      @scale = external global <3 x i32>
      @total = internal global <3 x i32> <i32 1, i32 2, i32 3>
      declare void @elsewhere()
      define { ptr, <3 x i32> } @main(ptr %list, i8 signext %k) {
        %second = getelementptr { i8, ptr }, ptr %list, i32 0, i32 1
        %p = load ptr, ptr %second, align 4
        %x = load <3 x i32>, ptr %p, align 4
        %s = load <3 x i32>, ptr @scale
        %t = load <3 x i32>, ptr @total
        %y = mul <3 x i32> %x, %s
        %z = add <3 x i32> %y, %t
        store <3 x i32> %z, ptr @total
        %a = insertvalue { ptr, <3 x i32> } poison, ptr %p, 0
        %b = insertvalue { ptr, <3 x i32> } %a, <3 x i32> %t, 1
        %rare = icmp eq i8 %k, 77
        br i1 %rare, label %call, label %done
      call:
        call void @elsewhere()
        br label %done
      done:
        ret { ptr, <3 x i32> } %b
      }"""
    suite = Suite(text, cases=6)
    (verdict,) = suite.run(target, witness=False).verdicts
    assert (verdict.status, verdict.notes) == (Status.SAME, ["no input reached %call"]), verdict
    assert "@total" in str(suite.against(text.replace("= add", "= sub")).findings[0])


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("%r = udiv <4 x i8> %x, zeroinitializer", "udiv by zero"),
        ("%r = shl <4 x i8> %x, splat (i8 9)", "nothing that is defined"),
        ("%r = call <4 x i8> @g()", "@g, which the module does not define"),
    ],
)
def test_what_cannot_be_exercised_does_not_pass(body, reason):
    report = lanefit.verify("declare <4 x i8> @g()\n" + function(body))
    assert not report.ok
    assert report.verdicts[0].status is Status.NOT_EXERCISED
    assert reason in report.verdicts[0].detail


def test_a_store_in_a_read_only_function_is_undefined():
    report = lanefit.verify(SCALE.replace("i32 %n) {", "i32 %n) memory(read) {"))
    assert "it stores, although it is marked memory(read)" in report.verdicts[0].detail


def test_a_function_that_does_not_compile_fails_alone():
    def build(text):
        assert "@bad" not in text
        return lanefit.compile(text)

    good = function("%r = add <4 x i8> %x, %x")
    report = Suite(good + good.replace("@f", "@bad"), cases=2).run(build=build)
    assert [each.status for each in report.verdicts] == [Status.SAME, Status.FAILED]


def test_code_that_qemu_would_run_wrongly_is_only_interpreted():
    features = '"target-cpu"="hexagonv66" "target-features"="+hvxv66,+hvx-length64b"'
    text = function("%r = add <64 x i8> %x, %x", "<64 x i8> @f(<64 x i8> %x)")
    report = lanefit.verify('target triple = "hexagon"\n' + text.replace("{", features + " {"))
    assert not report.findings
    assert "in the interpreter only" in report.subject


def test_a_missing_emulator_is_named(monkeypatch):
    require_host_runs("sse2")
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(lanefit.LanefitError, match="needs qemu-aarch64: install qemu-user"):
        lanefit.verify(SCALE, "neon")


def test_command_line(tmp_path):
    (tmp_path / "a.ll").write_text(SCALE)
    (tmp_path / "b.ll").write_text(SCALE.replace("3.0", "2.0"))
    same = lanefit_cli("verify", "a.ll", cwd=tmp_path)
    assert (same.returncode, same.stdout.splitlines()[0]) == (0, "@f: same on 24 inputs")
    wrong = lanefit_cli("verify", "a.ll", "--against", "b.ll", cwd=tmp_path)
    assert wrong.returncode == 1
    for words in ("@f: DIFFERS: lane 0 of the <5 x float> at %out: expected", "%n = ", "at %in: "):
        assert words in wrong.stdout
    unknown = lanefit_cli("verify", "a.ll", "--function", "g", cwd=tmp_path)
    assert unknown.returncode == 2
    assert "no function is named 'g'" in unknown.stderr


def test_a_32_bit_module_runs_as_32_bit_code():
    tool("qemu-i386")
    runner = runners.runner_for(registry.named("sse2"), "i686-unknown-linux-gnu")
    assert (runner.triple, runner.place) == ("i686-unknown-linux-gnu", "under qemu-i386")


XOP = function(
    "%r = call <4 x float> @llvm.x86.xop.vfrcz.ps(<4 x float> %x)", "<4 x float> @f(<4 x float> %x)"
)


@pytest.mark.parametrize("attributes", ["", '"target-features"="+xop"'])
def test_other_ir_that_this_cpu_cannot_run_is_not_exercised(attributes):
    require_host_runs("sse2")
    if "+xop" in client.host()[2]:
        pytest.skip("this CPU has XOP")
    original = function("%r = fneg <4 x float> %x", "<4 x float> @f(<4 x float> %x)")
    report = lanefit.verify(original, against=XOP.replace("{", attributes + " {"), cases=2)
    assert (report.ok, report.verdicts[0].status) == (False, Status.NOT_EXERCISED), report


def test_an_unknown_intrinsic_is_not_exercised_even_where_no_input_reaches_it():
    text = """declare void @llvm.nope()
    define i8 @f(i8 %x) {
      br i1 false, label %never, label %done
    never:
      call void @llvm.nope()
      br label %done
    done:
      ret i8 %x
    }"""
    (verdict,) = lanefit.verify(text, cases=2).verdicts
    assert verdict.status is Status.NOT_EXERCISED
    assert "unknown intrinsic llvm.nope" in verdict.detail


def test_other_ir_with_an_unknown_intrinsic_fails():
    other = "declare <4 x i8> @llvm.nope(<4 x i8>)\n" + function(
        "%r = call <4 x i8> @llvm.nope(<4 x i8> %x)"
    )
    (finding,) = lanefit.verify(function("%r = add <4 x i8> %x, %x"), against=other).findings
    assert "calls the unknown intrinsic llvm.nope" in finding.detail


def test_a_target_that_this_cpu_lacks_is_not_exercised(monkeypatch):
    require_host_runs("sse2")
    monkeypatch.setattr(registry, "why_host_cannot_run", lambda target: "this machine lacks it")
    report = lanefit.verify(SCALE, "avx512")
    assert not report.ok
    assert str(report).endswith("avx512, not run: 0 same, 1 not exercised")


def test_a_witness_that_never_ends_is_stopped(monkeypatch):
    require("neon")
    monkeypatch.setattr("lanefit.verifier.suite.WITNESS_SECONDS", 1)
    ir = """define i32 @f(ptr %p) {
      %bytes = load <7 x i8>, ptr %p, align 1
      %mask = trunc <7 x i8> %bytes to <7 x i1>
      %r = call i32 @llvm.experimental.cttz.elts(<7 x i1> %mask, i1 false)
      ret i32 %r
    }"""
    (verdict,) = lanefit.verify(ir, "neon", cases=2).verdicts
    assert verdict.status is Status.SAME
    assert "LLVM did not finish" in verdict.notes[0]
