"""Sums and reductions, however they are spelt, become the target's dot products."""

from itertools import product

import pytest
from lifting import lifted, operations, vectorized
from runnable import NEWER_NEON, require

import lanefit
from lanefit.ir import portable
from lanefit.passes.lift import lift_chains
from lanefit.passes.normalize import normalize
from lanefit.pipeline import read_module
from lanefit.targets import registry

# Each makes %term, in W-bit lanes, from the bytes %a and %b.
TERMS = {
    "bytes": "%term = zext v8 %a to vW",
    "signed_bytes": "%term = sext v8 %a to vW",
    "count": "%c = icmp eq v8 %a, #0\n%term = zext v1 %c to vW",
    "count_of_sums": "%s = add vW %x, %y\n%c = icmp sgt vW %s, #200\n%term = zext v1 %c to vW",
    "dot": "%s = sext v8 %b to vW\n%term = mul vW %x, %s",
    "distance": "%d = sub vW %x, %y\n%term = call vW @llvm.abs(vW %d, i1 true)",
    "squares": "%d = sub vW %x, %y\n%term = mul vW %d, %d",
    "chosen": "%c = icmp ult v8 %a, %b\n%term = select v1 %c, vW %x, vW #0",
    "mixed": "%m = mul vW %x, %y\n%n = mul vW %m, %m\n%r = add vW %n, #5\n%term = add vW %r, %x",
}


def loop(name, term, bits, lanes, partial=0):
    """With `partial`, the sums have so many lanes, as LLVM's vectorizer makes them."""
    sums = f"<{partial or lanes} x i{bits}>"
    update = f"add {sums} %sums, %term"
    if partial:
        update = f"call {sums} @llvm.vector.partial.reduce.add({sums} %sums, vW %term)"
    text = f"""
define i{bits} @{name}(ptr %p, ptr %q, i{bits} %start) {{
entry:
  %first = insertelement {sums} zeroinitializer, i{bits} %start, i32 0
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %loop]
  %sums = phi {sums} [%first, %entry], [%more.sums, %loop]
  %pi = getelementptr [{lanes} x i8], ptr %p, i32 %i
  %qi = getelementptr [{lanes} x i8], ptr %q, i32 %i
  %a = load v8, ptr %pi, align 1
  %b = load v8, ptr %qi, align 1
  %x = zext v8 %a to vW
  %y = zext v8 %b to vW
  {TERMS[term]}
  %more.sums = {update}
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, 9
  br i1 %more, label %loop, label %done
done:
  %total = call i{bits} @llvm.vector.reduce.add({sums} %more.sums)
  ret i{bits} %total
}}"""
    return vectorized(text.replace("vW", f"v{bits}"), lanes)


@pytest.mark.parametrize("target", ["avx2", "neon"])
@pytest.mark.parametrize("partial", [0, 4])
@pytest.mark.parametrize("bits", [32, 64])
def test_a_loop_carries_few_registers_of_sums(target, partial, bits):
    for term in TERMS:
        function = lifted(loop("f", term, bits, 64, partial), target)
        assert portable.ACCUMULATE in operations(function), term
        (sums,) = (inst for inst in function.instructions() if inst.op == "phi" and inst.type.count)
        assert registry.named(target).registers_for(sums.type) <= 2, term


def test_sums_that_are_also_stored_keep_their_lanes():
    ir = loop("f", "dot", 32, 64).replace("done:\n", "done:\nstore <64 x i32> %more.sums, ptr %p\n")
    assert portable.ACCUMULATE not in operations(lifted(ir))


def tree(name, op, element, lanes, by_halves, skipped=False):
    """A reduction of `lanes` to one. With `skipped`, one lane is taken twice and one never."""
    lines, count = [f"%v{lanes} = load <{lanes} x {element}>, ptr %p"], lanes
    while count > 1:
        half, whole = count // 2, f"<{count} x {element}>"
        masks = (
            (range(half), range(half, count))
            if by_halves
            else (range(0, count, 2), range(1, count, 2))
        )
        for side, mask in zip("lh", masks, strict=True):
            listed = ", ".join(f"i32 {0 if skipped and n == lanes - 1 else n}" for n in mask)
            sources = f"{whole} %v{count}, {whole} poison"
            lines.append(f"%{side}{half} = shufflevector {sources}, <{half} x i32> <{listed}>")
        lines.append(f"%v{half} = {op} <{half} x {element}> %l{half}, %h{half}")
        count = half
    lines.append(f"%r = extractelement <1 x {element}> %v1, i32 0\nret {element} %r")
    return f"define {element} @{name}(ptr %p) {{\n" + "\n".join(lines) + "\n}"


def reduced_lanes(ir):
    function = read_module(ir, "").definitions()[0].open()
    for step in (normalize, lift_chains):
        step(function, registry.named("avx2"))
    reductions = (inst for inst in function.instructions() if ".reduce." in inst.op)
    return max((inst.operands[-1].type.count for inst in reductions), default=0)


@pytest.mark.parametrize("by_halves", [False, True])
def test_a_tree_of_shuffles_is_a_reduction(by_halves):
    assert reduced_lanes(tree("f", "add", "i32", 32, by_halves)) == 32
    assert reduced_lanes(tree("f", "fadd reassoc", "float", 32, by_halves)) == 32
    assert reduced_lanes(tree("f", "fadd", "float", 32, by_halves)) == 0
    assert reduced_lanes(tree("f", "add", "i32", 32, by_halves, skipped=True)) == 16


@pytest.mark.parametrize("subject", ["sse2", "avx2", NEWER_NEON, "hvx"])
def test_totals_are_right(subject):
    require(subject)
    shapes = ((32, 17, 0), (64, 48, 0), (32, 64, 4), (64, 128, 2))
    functions = [
        loop(f"{term}{n}", term, *shape) for term, (n, shape) in product(TERMS, enumerate(shapes))
    ]
    functions += [
        tree(f"tree{n}", op, "i16", 16, *options)
        for n, (op, *options) in enumerate(product(("add", "xor"), (False, True), (False, True)))
    ]
    name, _, features = subject.partition(",")
    report = lanefit.verify("\n".join(functions), name, features=features, cases=3, witness=False)
    assert report.ok, report
