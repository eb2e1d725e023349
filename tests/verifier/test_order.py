"""`verify` sees what leaves no trace in the final memory, and what only long loops show."""

import re

import pytest

import lanefit
from lanefit import api

STEPS = {
    "write": "store i32 %v, ptr %data",
    "read": "%seen = load i32, ptr %data\nstore i32 %seen, ptr %out",
    "release": "store atomic i32 1, ptr %flag release, align 4",
    "relaxed": "store atomic i32 1, ptr %flag monotonic, align 4",
    "sequential": "store atomic i32 1, ptr %flag seq_cst, align 4",
    "local": 'store atomic i32 1, ptr %flag syncscope("singlethread") release, align 4',
    "plain": "store i32 1, ptr %flag",
    "acquire": "load atomic i32, ptr %flag acquire, align 4",
    "peek": "%seen = load i32, ptr %data",
    "report": "store i32 %seen, ptr %out",
    "fence": "fence release",
    "increase": "atomicrmw add ptr %flag, i32 1 monotonic",
    "plain_increase": "%a = load i32, ptr %flag\n%b = add i32 %a, 1\nstore i32 %b, ptr %flag",
    "send": "store volatile i32 %v, ptr %data",
    "send_one": "store volatile i32 1, ptr %data",
    "send_zero": "store volatile i32 0, ptr %data",
    "send_zero_halves": "store volatile i16 0, ptr %data\n"
    "%high = getelementptr i8, ptr %data, i32 2\nstore volatile i16 0, ptr %high",
    "poll": "load volatile i32, ptr %flag",
    "clear": "call void @llvm.memset(ptr %data, i8 0, i32 4, i1 true)",
    "plain_clear": "call void @llvm.memset(ptr %data, i8 0, i32 4, i1 false)",
}


def function(steps):
    body = "\n".join(STEPS[each] for each in steps.split())
    parameters = "ptr noalias %data, ptr noalias %flag, ptr noalias %out, i32 %v"
    return f"define void @f({parameters}) {{\n{body}\nret void\n}}"


@pytest.mark.parametrize(
    ("original", "other", "words"),
    [
        ("send send_zero", "send_zero", "expected the bytes"),
        ("send_one send_one", "send_one", "it lacks the volatile store of 4 bytes at %data"),
        ("send", "write", "it lacks the volatile store"),
        ("send", "send send", "and the input does not"),
        ("poll send", "send poll", "in place of the volatile load of 4 bytes at %flag"),
        ("poll", "", "it lacks the volatile load"),
        ("clear", "plain_clear", "it lacks the volatile store"),
        ("write release", "write plain", "it lacks the release store"),
        ("write release", "write relaxed", "monotonic store .* in place of the release store"),
        ("write release", "write local", "in the scope singlethread"),
        ("write release", "release write", "the store to %data moves after the release store"),
        ("read release", "release read", "the load of %data moves after"),
        ("acquire peek report", "peek acquire report", "load of %data moves before the acquire"),
        ("acquire write", "write acquire", "store to %data moves before"),
        ("write fence relaxed", "write relaxed", "in place of the release fence"),
        ("write fence relaxed", "fence write relaxed", "moves after the release fence"),
        ("increase", "plain_increase", "it lacks the monotonic update"),
    ],
)
def test_a_lost_or_moved_access_differs(original, other, words):
    (finding,) = lanefit.verify(function(original), against=function(other), cases=3).findings
    assert re.search(words, finding.detail), finding


@pytest.mark.parametrize(
    ("original", "other"),
    [
        ("release write", "write release"),
        ("write acquire", "acquire write"),
        ("peek report relaxed", "relaxed peek report"),
        ("write release", "write sequential"),
        ("write local", "write release"),
        ("write poll", "poll write"),
        ("send_zero", "send_zero_halves"),
        ("write write release", "write release"),
        ("peek acquire write", "acquire write"),
    ],
)
def test_what_the_memory_model_allows_is_the_same(original, other):
    report = lanefit.verify(function(original), against=function(other), cases=3)
    assert report.ok, report


COUNTED = """define i32 @f(ptr %p, i32 %stride, i64 %n) {{
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %sum = phi i32 [0, %entry], [%more, %loop]
  %place = and i64 %i, {mask}
  %at = getelementptr i32, ptr %p, i64 %place
  %x = load i32, ptr %at
  %more = add i32 %sum, %x
  %next = add i64 %i, 16
  %again = icmp slt i64 %next, %n
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}}"""
RANGED = """define i32 @f(ptr %start, ptr %end) {{
entry:
  br label %loop
loop:
  %p = phi ptr [%start, %entry], [%next, %loop]
  %count = phi i32 [0, %entry], [%more, %loop]
  %kept = and i32 %count, {mask}
  %more = add i32 %kept, 16
  %next = getelementptr i8, ptr %p, i64 128
  %again = icmp ult ptr %next, %end
  br i1 %again, label %loop, label %done
done:
  ret i32 %more
}}"""


@pytest.mark.parametrize("loop", [COUNTED, RANGED], ids=["counted", "ranged"])
def test_a_loop_that_goes_wrong_after_1024_trips_differs(loop):
    assert lanefit.verify(loop.format(mask=-1), against=loop.format(mask=16 * 1024 - 1)).findings


def test_the_order_is_checked_in_the_fitted_ir_of_a_compiled_function(monkeypatch):
    report = lanefit.verify(function("write release"), cases=2, witness=False)
    assert report.ok
    assert "checked in the fitted IR" in report.verdicts[0].notes[0]
    right = api.build_module
    monkeypatch.setattr(
        api,
        "build_module",
        lambda *given, **more: right(*given, **more).replace(" release,", " monotonic,"),
    )
    assert lanefit.verify(function("write release"), cases=2, witness=False).findings
