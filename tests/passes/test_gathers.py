"""A gather from a small table of known size becomes a lookup."""

import pytest
from runnable import require

import lanefit
from lanefit.verifier import Status, verify

TABLES = f"""
@digits = internal constant [16 x i8] c"0123456789abcdef"
@longs = internal constant [4 x i64] [i64 -1, i64 81985529216486895, i64 7, i64 4294967296]
@levels = internal constant [8 x float] [{", ".join(f"float {n}.5" for n in range(8))}]
"""
GATHERS = {
    "digits": ("i8", "i8, ptr @digits", 15),
    "levels": ("float", "[8 x float], ptr @levels, i64 0", 7),
    "stated": ("i16", "i16, ptr %stated", 7),
    "longs": ("i64", "i64, ptr @longs", 3),
}


def gather(name, element, table, largest):
    type_ = f"<32 x {element}>"
    return f"""define void @f_{name}(ptr %out, ptr %a, ptr dereferenceable(16) %stated, ptr %any) {{
  %x = load <32 x i8>, ptr %a, align 1
  %on = icmp slt <32 x i8> %x, splat (i8 100)
  %low = and <32 x i8> %x, splat (i8 {largest})
  %wide = zext <32 x i8> %low to <32 x i64>
  %at = getelementptr inbounds {table}, <32 x i64> %wide
  %z = freeze {type_} zeroinitializer
  %y = call {type_} @llvm.masked.gather(<32 x ptr> align 1 %at, <32 x i1> %on, {type_} %z)
  store {type_} %y, ptr %out, align 1
  ret void
}}
"""


@pytest.mark.parametrize("target", ["sse4", "avx2", "avx512", "neon", "hvx"])
def test_small_tables_are_looked_up(target):
    require(target)
    names = [name for name in GATHERS if (target, name) != ("hvx", "levels")]
    ir = TABLES + "".join(gather(name, *GATHERS[name]) for name in names)
    fitted = lanefit.legalize(ir, target)
    assert "extractelement" not in fitted
    assert "@llvm.masked.gather" not in fitted.partition("\ndeclare")[0]
    verdicts = verify(ir, target, witness=False).verdicts
    assert {each.status for each in verdicts} == {Status.SAME}, verdicts


@pytest.mark.parametrize(("table", "largest"), [("i8, ptr %any", 15), ("i8, ptr %stated", 31)])
def test_a_table_of_unknown_size_is_read_only_where_it_is_indexed(table, largest):
    assert "pshuf" not in lanefit.legalize(gather("g", "i8", table, largest), "avx2")
