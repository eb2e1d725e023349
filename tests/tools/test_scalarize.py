import re
from collections import Counter

import pytest
from running import CASES, lanefit_cli, run, tool
from shaped_kernels import assert_same, instructions, kernel, samples, together

import lanefit

# What opt cuts too. No constant lets either side fold anything.
COMMON = """
define <5 x i16> @integers(ptr %p, <5 x i16> %y, i1 %c) {
  %x = load <5 x i16>, ptr %p, align 16, !tbaa !0, !noundef !4
  %sum = add nsw <5 x i16> %x, %y
  %least = call <5 x i16> @llvm.abs(<5 x i16> %sum, i1 true)
  %chosen = select i1 %c, <5 x i16> %least, <5 x i16> %y
  store <5 x i16> %chosen, ptr %p, align 8, !tbaa !0
  ret <5 x i16> %chosen
}
define void @floats(ptr %p, i1 %c) {
entry:
  %x = load <3 x half>, ptr %p, align 4, !invariant.load !4
  br label %loop
loop:
  %state = phi <3 x half> [ %x, %entry ], [ %next, %loop ]
  %negative = fneg nnan <3 x half> %state
  %next = fdiv arcp <3 x half> %negative, %x, !fpmath !5
  br i1 %c, label %loop, label %done
done:
  %frozen = freeze <3 x half> %next
  call void @use(<3 x half> %frozen)
  ret void
}
define <2 x ptr> @addresses(ptr %p, <2 x i64> %i) {
  %q = getelementptr inbounds i32, ptr %p, <2 x i64> %i
  ret <2 x ptr> %q
}
declare void @use(<3 x half>)
!0 = !{!1, !1, i64 0}
!1 = !{!"short", !2}
!2 = !{!"root"}
!3 = !{i32 1}
!4 = !{}
!5 = !{float 2.5}
"""


def wider_than(bits, text):
    values = (value for inst in instructions(text) for value in (inst, *inst.operands))
    vectors = {vector for value in values for vector in value.type.vectors()}
    return {v for v in vectors if v.count == 1 or v.is_pointer or v.count * v.bits > bits}


def pieces(text):
    """Each computation's name, type, flags, alignment and kinds of metadata."""
    glue = ("extractelement", "insertelement", "shufflevector")
    return Counter(
        (
            "" if inst.op == "getelementptr" else inst.name,
            inst.op,
            str(inst.operands[0].type if inst.op == "store" else inst.type),
            inst.flags,
            inst.align,
            tuple(kind for kind, _ in inst.metadata),
        )
        for inst in instructions(text)
        if inst.op not in glue
    )


@pytest.mark.parametrize("load_store", [False, True])
@pytest.mark.parametrize("min_bits", [0, 16, 32, 64, 80])
def test_makes_the_pieces_that_opt_makes(min_bits, load_store):
    passes = f"-passes=scalarizer<min-bits={min_bits};{'' if load_store else 'no-'}load-store>"
    theirs = run(tool("opt-22"), "-S", passes, stdin=COMMON)
    assert pieces(lanefit.scalarize(COMMON, min_bits, load_store=load_store)) == pieces(theirs)


def test_pieces_of_a_load_know_their_alignment():
    loads = re.findall(
        r"= load (.*?), .* align (\d+)", lanefit.scalarize(COMMON, 32, load_store=True)
    )
    assert loads[:3] == [("<2 x i16>", "16"), ("<2 x i16>", "4"), ("i16", "8")]


def test_a_whole_vector_is_rebuilt_once_under_its_own_name():
    text = lanefit.scalarize(COMMON)
    rebuilt = re.findall(r"%(chosen\S*) = insertelement", text)
    assert rebuilt == ["chosen.upto0", "chosen.upto1", "chosen.upto2", "chosen.upto3", "chosen"]
    assert "%sum.upto0" not in text


def test_no_value_wider_than_a_piece_is_left_in_the_reported_case():
    original = (CASES / "scalarizer-leftover-vectors.ll").read_text()
    text = lanefit.scalarize(original, 32, load_store=True)
    assert not wider_than(32, text)
    assert_same(original, text)


@pytest.mark.parametrize(
    ("min_bits", "architecture"), [(0, "x86_64"), (32, "x86_64"), (48, "aarch64_be")]
)
def test_cuts_every_operation_and_keeps_its_meaning(min_bits, architecture):
    chosen = [each for each in samples(min_bits, chains=6) if "call" not in str(each[0])]
    original = together(kernel("cpu", *each) for each in chosen).replace("x86_64", architecture)
    text = lanefit.scalarize(original, min_bits, load_store=True)
    assert not wider_than(min_bits, text)
    assert_same(original, text)


def test_lanes_with_gaps_in_an_array_are_reached_by_bytes():
    original = """define void @f(ptr %p) {
      %x = load <3 x i24>, ptr %p, align 1
      %y = add <3 x i24> %x, <i24 1, i24 2, i24 3>
      store <3 x i24> %y, ptr %p, align 1
      ret void
    }"""
    text = lanefit.scalarize(original, load_store=True)
    assert not wider_than(0, text)
    assert_same(original, text)


def test_leaves_alone_what_it_must():
    text = lanefit.scalarize(
        """define i32 @f(ptr %p, <vscale x 4 x i32> %s, i32 %n) {
          %twice = add <vscale x 4 x i32> %s, %s
          store <vscale x 4 x i32> %twice, ptr %p
          %x = load volatile <4 x i32>, ptr %p
          %y = call <4 x i32> @llvm.no.such.thing(<4 x i32> %x)
          %lane = extractelement <4 x i32> %y, i32 %n
          %same = add i32 0, %lane
          ret i32 %same
        }
        declare <4 x i32> @llvm.no.such.thing(<4 x i32>)""",
        load_store=True,
        variable_insert_extract=False,
    )
    kept = ["add", "store", "ordered.load", "call", "extractelement", "add", "ret"]
    assert [inst.op for inst in instructions(text)] == kept


def test_a_value_from_an_unreachable_block_is_no_obstacle():
    original = """define <2 x i8> @f(<2 x i8> %x) {
    entry:
      br label %join
    nowhere:
      %itself = add <2 x i8> %itself, %x
      br label %join
    join:
      %r = phi <2 x i8> [ %x, %entry ], [ %itself, %nowhere ]
      ret <2 x i8> %r
    }"""
    assert_same(original, lanefit.scalarize(original))


def test_command_line(tmp_path):
    case = CASES / "scalarizer-leftover-vectors.ll"
    done = lanefit_cli("scalarize", case, "--min-bits", 32, "--load-store")
    assert done.stdout == lanefit.scalarize(case, 32, load_store=True)
    wrong = lanefit_cli("scalarize", case, "--min-bits", -1, "-o", tmp_path / "out.ll")
    assert (wrong.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "min-bits" in wrong.stderr
