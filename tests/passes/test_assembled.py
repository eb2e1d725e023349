"""Lanes that are put together from loaded bytes, and other idioms of interleaved data."""

import random

import pytest
from runnable import require

import lanefit
from lanefit.verifier import Status, verify

LANES = 32


def channel(name, phase, stride):
    mask = ", ".join(f"i32 {stride * n + phase}" for n in range(LANES))
    source = f"<{stride * LANES} x i8>"
    return f"%{name} = shufflevector {source} %x, {source} poison, <{LANES} x i32> <{mask}>"


def assembling(name, bits, stride, fields, ending=""):
    """Each field is a byte's place in its group, a mask for it, and how far it moves up."""
    type_, lines, total = f"<{LANES} x i{bits}>", [], "zeroinitializer"
    for n, (phase, mask, shift) in enumerate(fields):
        op = f"shl {type_} %m{n}, splat (i{bits} {shift})"
        lines += [
            channel(f"c{n}", phase, stride),
            f"%w{n} = zext <{LANES} x i8> %c{n} to {type_}",
            f"%m{n} = and {type_} %w{n}, splat (i{bits} {mask})",
            f"%s{n} = " + (op if shift >= 0 else op.replace("shl", "lshr").replace(" -", " ")),
            f"%t{n} = {('or', 'add', 'xor')[n % 3]} {type_} %s{n}, {total}",
        ]
        total = f"%t{n}"
    if ending:
        lines += [f"%e = {ending.format(f'{type_} {total}', f'i{bits}')}"]
        lines += [f"%r = trunc {type_} %e to <{LANES} x i8>"]
        type_, total = f"<{LANES} x i8>", "%r"
    body = "\n".join(lines)
    return f"""define void @{name}(ptr noalias %out, ptr %a) {{
  %x = load <{stride * LANES} x i8>, ptr %a, align 1
  {body}
  store {type_} {total}, ptr %out, align 1
  ret void
}}
"""


def random_assembling(seed):
    rng = random.Random(seed)
    bits, stride, offset = rng.choice([16, 32, 64]), rng.choice([2, 3, 5]), rng.choice([0, 0, 4, 3])
    places = rng.sample(range(bits // 8), 2) if seed % 4 else [1, 1]  # overlapping ones too
    fields = [
        (rng.randrange(stride), rng.choice([255, 255, 15, 0xF3]), 8 * place - offset)
        for place in places
    ]
    endings = ["", "", "lshr {0}, splat ({1} 5)", "udiv {0}, splat ({1} 255)"]
    return assembling(f"f{seed}", bits, stride, fields, rng.choice(endings))


@pytest.mark.parametrize("target", ["sse4", "avx2", "neon"])
def test_assembled_lanes_keep_their_meaning(target):
    require(target)
    ir = "".join(map(random_assembling, range(30)))
    verdicts = verify(ir, target, cases=4, witness=False).verdicts
    assert {each.status for each in verdicts} == {Status.SAME}, verdicts


@pytest.mark.parametrize(("target", "registers"), [("sse4", 8), ("neon", 8)])
def test_samples_of_three_bytes_take_one_shuffle_a_register(target, registers):
    ir = assembling("f", 32, 3, [(0, 255, 8), (1, 255, 16), (2, 255, 24)])
    code = lanefit.compile(ir, target, assembly=True).decode()
    assert code.count("pshufb") + code.count("tbl") == registers
    assert "por" not in code
    assert "orr" not in code


def test_a_field_across_two_bytes_needs_no_wider_lanes():
    ir = assembling("f", 32, 3, [(0, 255, 8), (1, 255, 0)], "lshr {0}, splat ({1} 4)")
    fitted = lanefit.legalize(ir, "neon")
    assert "x i32> %" not in fitted
    assert "x i16>" not in fitted
