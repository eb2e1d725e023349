"""What the copies of an unrolled or padded loop keep."""

import pytest
from runnable import require

import lanefit

STREAMING = """
define void @powers(ptr %out, <8 x i32> %x) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %power = phi <8 x i32> [ %x, %entry ], [ %higher, %loop ]
  %higher = mul <8 x i32> %power, %x
  %place = getelementptr <8 x i32>, ptr %out, i64 %i
  store <8 x i32> %higher, ptr %place, align 32, !nontemporal !0
  %next = add nuw i64 %i, 1
  %more = icmp ne i64 %next, 64
  br i1 %more, label %loop, label %end
end:
  ret void
}
!0 = !{i32 1}
"""


def test_every_copy_of_a_nontemporal_store_is_nontemporal():
    stores = [line for line in lanefit.legalize(STREAMING, "avx2").splitlines() if "store " in line]
    assert len(stores) > 1
    assert all("!nontemporal" in each for each in stores)


def recurrence(name, lanes, trips, apart="noalias", destination="%out"):
    """Each vector depends on the one before, so iterations cannot be fused."""
    type_ = f"<{lanes} x i16>"
    return f"""
define {type_} @{name}(ptr {apart} %out, ptr {apart} %a, i8 %n) {{
entry:
  %few = and i8 %n, 7
  %some = zext i8 %few to i64
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %sum = phi {type_} [ zeroinitializer, %entry ], [ %new, %loop ]
  %p = getelementptr inbounds [{lanes} x i16], ptr %a, i64 %i
  %q = getelementptr inbounds [{lanes} x i16], ptr {destination}, i64 %i
  %x = load {type_}, ptr %p, align 2
  %half = ashr {type_} %sum, splat (i16 1)
  %new = add {type_} %half, %x
  store {type_} %new, ptr %q, align 2
  %next = add nuw nsw i64 %i, 1
  %more = icmp ult i64 %next, {trips}
  br i1 %more, label %loop, label %done
done:
  ret {type_} %new
}}"""


@pytest.mark.parametrize("target", ["sse4", "neon"])
def test_loops_of_any_length_keep_their_results(target):
    require(target)
    shapes = [(lanes, trips) for lanes in (3, 7, 8) for trips in (1, 2, 31, 37, 101, "%some")]
    ir = "".join(recurrence(f"f{n}", *shape) for n, shape in enumerate(shapes))
    ir += recurrence("in_place", 7, 9, destination="%a") + recurrence("overlapping", 7, 9, "")
    report = lanefit.verify(ir, target, cases=8, witness=False)
    assert {each.status.name for each in report.verdicts} == {"SAME"}, report


@pytest.mark.parametrize(("apart", "is_padded"), [("noalias", True), ("", False)])
def test_a_store_is_padded_only_if_nothing_sees_it(apart, is_padded):
    fitted = lanefit.legalize(recurrence("f", 7, "%some", apart), "neon")
    assert "load <8 x i16>" in fitted
    assert ("store <8 x i16>" in fitted) == is_padded
