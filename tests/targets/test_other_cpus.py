"""SVE, RISC-V V, 32-bit Arm, POWER, LoongArch and IBM Z: their registers and their operations."""

import re

import pytest
from runnable import require

import lanefit
from lanefit.targets import registry
from lanefit.tools.fuzz.campaign import Campaign
from lanefit.verifier import Status, verify


def kernel(body, attributes=""):
    return (
        f"define void @kernel(ptr noalias %out, ptr noalias %a, ptr noalias %b) {attributes} {{\n"
        f"{body}\n  ret void\n}}\n"
    )


def binary(op, type_, attributes="", divisor="or {type_} %y, splat (i{bits} 1)"):
    bits = type_.rpartition("i")[2][:-1]
    second = f"freeze {type_} %y" if "float" in type_ else divisor.format(type_=type_, bits=bits)
    body = f"""
  %x = load {type_}, ptr %a, align 4
  %y = load {type_}, ptr %b, align 4
  %z = {second}
  %r = {op} {type_} %x, %z
  store {type_} %r, ptr %out, align 4"""
    return kernel(body, attributes)


def planes(lanes):
    """The sum of three channels."""
    lines = [f"%x = load <{3 * lanes} x i8>, ptr %a, align 1"]
    for channel in range(3):
        mask = ", ".join(f"i32 {3 * n + channel}" for n in range(lanes))
        source = f"<{3 * lanes} x i8> %x, <{3 * lanes} x i8> poison"
        lines.append(f"%c{channel} = shufflevector {source}, <{lanes} x i32> <{mask}>")
    lines += [f"%s = add <{lanes} x i8> %c0, %c1", f"%t = xor <{lanes} x i8> %s, %c2"]
    return kernel("\n".join([*lines, f"store <{lanes} x i8> %t, ptr %out, align 1"]))


def assembly(ir, target=None, **options):
    return lanefit.compile(ir, target, assembly=True, **options).decode()


def assert_same(ir, target):
    require(target)
    verdicts = verify(ir, target, witness=False).verdicts
    assert [each.status for each in verdicts] == [Status.SAME], verdicts


@pytest.mark.parametrize(
    ("triple", "cpu", "features", "bits", "divides"),
    [
        ("aarch64-unknown-linux-gnu", "neoverse-v2", "", 128, True),
        ("thumbv7neon-unknown-linux-gnueabihf", "cortex-a9", "", 128, False),
        ("riscv64-unknown-linux-gnu", "spacemit-x60", "", 256, True),
        ("riscv32-unknown-linux-gnu", "", "+v,+zvl512b", 512, True),
        ("powerpc64le-unknown-linux-gnu", "pwr9", "", 128, False),
        ("powerpc64le-unknown-linux-gnu", "pwr10", "", 128, True),
        ("loongarch64-unknown-linux-gnu", "", "+lsx", 128, True),
        ("loongarch64-unknown-linux-gnu", "la464", "", 256, True),
        ("s390x-unknown-linux-gnu", "z14", "", 128, False),
    ],
)
def test_a_cpu_has_its_own_registers_and_operations(triple, cpu, features, bits, divides):
    target = registry.for_machine(triple, cpu, features)
    assert (target.register_bits, target.name.startswith("generic")) == (bits, False)
    ir = f'target triple = "{triple}"\n{binary("udiv", "<20 x i32>")}'
    fitted = lanefit.legalize(ir, cpu=cpu, features=features)
    assert bool(re.search(r"udiv <\d+ x i32>", fitted)) == divides
    assert "kernel" in assembly(ir, cpu=cpu, features=features)
    if target.family in ("", "loongarch"):  # its fitted IR is plain, so the reference can run it
        assert verify(ir, against=fitted).verdicts[0].status is Status.SAME


@pytest.mark.parametrize(("target", "instruction"), [("arm32", "vld3"), ("rvv", "vlseg3e8")])
def test_channels_are_split_by_the_load(target, instruction):
    assert instruction in assembly(planes(32), target)
    assert_same(planes(32), target)


def test_long_sve_registers_are_filled():
    ir = binary("sdiv", "<16 x i32>", "vscale_range(2,2)", "lshr {type_} %y, splat (i32 1)")
    assert lanefit.legalize(ir, "sve").count("sdiv <8 x i32>") == 2
    assert_same(binary("udiv", "<19 x i32>", "vscale_range(2,2)"), "sve")


def test_denormals_survive_on_32_bit_arm():
    body = """
  %i = load <8 x i32>, ptr %a, align 4
  %j = and <8 x i32> %i, splat (i32 4194303)
  %x = bitcast <8 x i32> %j to <8 x float>
  %r = fmul <8 x float> %x, splat (float 1.5)
  %less = fcmp olt <8 x float> %x, %r
  %chosen = select <8 x i1> %less, <8 x float> %r, <8 x float> splat (float 1.0)
  store <8 x float> %chosen, ptr %out, align 4"""
    assert_same(kernel(body), "arm32")


@pytest.mark.parametrize(
    ("op", "attributes"),
    [("fmul fast", ""), ("fmul", '"denormal-fp-math"="preserve-sign,preserve-sign"')],
)
def test_floats_stay_in_vectors_where_denormals_may_be_lost(op, attributes):
    assert assembly(binary(op, "<8 x float>", attributes), "arm32").count("vmul.f32\tq") == 2


@pytest.mark.parametrize("op", ["udiv", "srem"])
@pytest.mark.parametrize("type_", ["<64 x i8>", "<35 x i16>"])
def test_short_lanes_are_divided_by_estimates_on_32_bit_arm(op, type_):
    ir = binary(op, type_, divisor="or {type_} %y, splat (i{bits} 2)")
    assert "vrecpe" in assembly(ir, "arm32")
    assert_same(ir, "arm32")


@pytest.mark.parametrize("subject", ["sve", "rvv", "arm32"])
def test_generated_programs_keep_their_meaning(subject):
    require(subject)
    outcome = Campaign([subject]).check(range(6))
    assert not outcome.findings, "\n".join(map(str, outcome.findings))
    assert outcome.counts[subject, Status.SAME] >= 5


# xvshuf.b with one table for both of its sources.
XVSHUF = "\n".join(
    [
        "define internal <32 x i8> @xvshuf(<32 x i8> %table, <32 x i8> %same, <32 x i8> %at) {",
        "%r0 = freeze <32 x i8> poison",
        *(
            f"""%i{n} = extractelement <32 x i8> %at, i32 {n}
            %j{n} = or i8 %i{n}, {n & 16}
            %x{n} = extractelement <32 x i8> %table, i8 %j{n}
            %r{n + 1} = insertelement <32 x i8> %r{n}, i8 %x{n}, i32 {n}"""
            for n in range(32)
        ),
        "ret <32 x i8> %r32\n}",
    ]
)


def test_lasx_moves_no_lane_by_itself():
    """No emulator here has LASX, so the one instruction that lanefit names is written out."""
    ir = f'target triple = "loongarch64-unknown-linux-gnu"\n{planes(32)}'
    fitted = lanefit.legalize(ir, cpu="la464")
    assert "vpickve2gr" not in assembly(ir, cpu="la464")
    assert "xvshuf" in fitted
    plain = re.sub(r"declare .*xvshuf.*", "", fitted).replace(
        "llvm.loongarch.lasx.xvshuf.b", "xvshuf"
    )
    assert verify(ir, against=plain + XVSHUF, cases=2).verdicts[0].status is Status.SAME
