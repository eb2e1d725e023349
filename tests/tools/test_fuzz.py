"""The quick batch of generated programs, and the inputs that once failed."""

import subprocess
import sys

import pytest
from runnable import CPUS, require
from running import ROOT, run, tool

import lanefit
from lanefit import reference
from lanefit.ir.module import Module
from lanefit.tools.fuzz import subjects
from lanefit.tools.fuzz.campaign import Campaign
from lanefit.tools.fuzz.generate import generate
from lanefit.tools.fuzz.subjects import INTERPRETED, Batch
from lanefit.verifier import Status

SUBJECTS = (*CPUS, *INTERPRETED, "hvx")
REGRESSIONS = sorted((ROOT / "tests" / "regressions").glob("*.ll"))


def fuzz_cli(*arguments):
    command = [sys.executable, "-m", "lanefit.tools.fuzz", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_generated_programs_keep_their_meaning(subject):
    """Each subject has seeds of its own, since most of the engine serves all of them."""
    require(subject)
    first, count = 100 * SUBJECTS.index(subject), 40 if subject in CPUS else 12
    outcome = Campaign([subject]).check(range(first, first + count))
    assert not outcome.findings, "\n".join(map(str, outcome.findings))
    assert outcome.counts[subject, Status.SAME] >= 0.9 * count


@pytest.mark.parametrize("subject", ["cc-x86", "cc-aarch64", "cc-hexagon"])
def test_generated_c_programs_keep_their_meaning(subject):
    tool("clang-22")
    require({"cc-x86": "sse2", "cc-aarch64": "neon", "cc-hexagon": "hvx"}[subject])
    outcome = Campaign([subject]).check(range(12))
    assert not outcome.findings, "\n".join(map(str, outcome.findings))
    assert outcome.counts[subject, Status.SAME] == 12


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_regression(path):
    """The first line of each names the subject that it failed on."""
    text = path.read_text()
    subject = text.partition(":")[0].removeprefix("; ")
    require(subject)
    (verdict,) = Batch({"kernel": text}, cases=24).check(subject)
    assert verdict.status is Status.SAME, verdict


def test_a_mask_over_an_undef_lane_is_kept():
    """The verifier counts undef as poison, so this takes one concrete run."""
    text = """define <2 x i32> @kernel(<2 x i32> %x) {
      %low = and <2 x i32> %x, splat (i32 15)
      %sum = add <2 x i32> %low, <i32 1, i32 undef>
      %byte = and <2 x i32> %sum, splat (i32 255)
      ret <2 x i32> %byte
    }"""
    fitted = Module(lanefit.legalize(text, "generic128"))
    first, second = reference.run(fitted, "kernel", [2, 2], concrete=True).value.numbers()
    assert first == 3
    assert second <= 255


def test_a_seed_gives_the_same_program_in_every_process():
    expected = "\n".join(str(generate(seed)) for seed in range(40))
    assert fuzz_cli("--print", "--seeds", "0:40").stdout == expected + "\n"


def test_a_wrong_compiler_is_caught_and_its_input_shrunk(monkeypatch):
    monkeypatch.setitem(subjects.INTERPRETED, "faulty", lambda ir: ir.replace("= xor ", "= or "))
    campaign = Campaign(["faulty"], cases=3)
    programs = {seed: generate(seed) for seed in range(200)}
    straight = {s: str(p) for s, p in programs.items() if " br " not in str(p) and len(p.lines) > 9}
    seed = min((s for s in straight if "= xor <" in straight[s]), key=lambda s: len(straight[s]))
    (finding,) = campaign.check(range(seed, seed + 1)).findings
    shrunk = campaign.shrunk(finding)
    assert shrunk.verdict.status is Status.DIFFERS
    assert "= xor " in str(shrunk.program)
    assert len(shrunk.program.lines) <= 5


def test_a_vector_that_does_not_fit_is_a_finding(monkeypatch):
    monkeypatch.setattr("lanefit.passes.fit.fit", lambda *_: None)
    text = """define void @kernel(ptr %a, ptr %b) {
      %x = load <3 x i32>, ptr %a
      store <3 x i32> %x, ptr %b
      ret void
    }"""
    (verdict,) = Batch({"kernel": text}, cases=1).check("generic128")
    assert verdict.status is Status.FAILED
    assert "<3 x i32> does not fit" in verdict.detail


def test_the_command_counts_results_and_refuses_a_wrong_call():
    done = fuzz_cli("generic128", "--seeds", "0:2", "--jobs", "2")
    assert (done.returncode, done.stdout) == (0, "generic128: 2 same\n")
    for arguments, cause in (
        (["sse9", "--seeds", "1"], "unknown target"),
        (["--seeds", "5:5"], "no seeds"),
    ):
        done = fuzz_cli(*arguments)
        assert done.returncode == 2
        assert cause in done.stderr
        assert "Traceback" not in done.stderr


@pytest.mark.parametrize("target", ["sse2", "avx512", "neon"])
def test_llvm_stress_programs_fit_and_compile(target):
    for seed in range(5):
        text = run(tool("llvm-stress-22"), f"-seed={seed + 10 * len(target)}")
        assert lanefit.check(lanefit.legalize(text, target), target) == []
        assert lanefit.compile(text, target).startswith(b"\x7fELF")
