"""What the copies of an unrolled loop keep."""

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
