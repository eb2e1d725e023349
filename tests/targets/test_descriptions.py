import re

import pytest
from running import ROOT, lanefit_cli
from shaped_kernels import assert_same, instructions, kernel, samples, together

import lanefit
from lanefit.targets import registry
from lanefit.targets.target import GENERIC_OPERATIONS

EXAMPLE = ROOT / "examples" / "my-dsp.toml"
SMALLEST = 'version = 1\nregister-bits = 128\nelements = ["i16", "i32"]\n[native]\nadd = "all"\n'
DESCRIPTIONS = {
    "the example": EXAMPLE.read_text(),
    "only additions": SMALLEST,
    "floats, in threes and sixes": """version = 1
        register-bits = 256
        elements = ["i32", "float"]
        lane-counts = [3, 6]
        [native]
        llvm.trunc = ["float"]
    """
    + "".join(f'{op} = "all"\n' for op in "fadd fsub fmul fcmp select and or xor".split()),
}


def described(tmp_path, text):
    (tmp_path / "target.toml").write_text(text)
    return str(tmp_path / "target.toml")


@pytest.mark.parametrize("name", DESCRIPTIONS)
def test_only_listed_operations_and_shapes_are_left(name, tmp_path):
    path = described(tmp_path, DESCRIPTIONS[name])
    original = together(kernel("cpu", *each) for each in samples(name, chains=6))
    text, target = lanefit.legalize(original, path), registry.named(path)
    for inst in instructions(text):
        vectors = [v for value in (*inst.operands, inst) for v in value.type.vectors()]
        assert all(target.fits(vector, vector.bits) for vector in vectors), inst
        if vectors and inst.op in GENERIC_OPERATIONS:
            assert target.has(inst.op, vectors[-1 if inst.op == "select" else 0]), inst
    assert_same(original, text)


@pytest.mark.parametrize("element", ["i16", "i32"])
@pytest.mark.parametrize("op", ["ctpop", "ctlz", "cttz", "bswap", "bitreverse", "uadd.sat", "smax"])
def test_a_lacking_operation_is_expanded_on_vectors(op, element):
    original = kernel("cpu", op, element, 8)
    text = lanefit.legalize(original, str(EXAMPLE))
    assert "extractelement" not in text
    assert_same(original, text)


def test_a_byte_order_mark_and_crlf_are_read(tmp_path):
    path = tmp_path / "target.toml"
    path.write_bytes(b"\xef\xbb\xbf" + EXAMPLE.read_bytes().replace(b"\n", b"\r\n"))
    assert registry.named(str(path)).native == registry.named(str(EXAMPLE)).native


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "", "key 'version': it is missing"),
        ("version = 1", "version = 2", "key 'version': this lanefit reads version 1, not 2"),
        ("version = 1", "version = true", "key 'version': expected a whole number"),
        ("register-bits", "register_bits", "key 'register_bits': unknown key; did you mean"),
        ("128", "96", "key 'register-bits': expected a power of two"),
        ("128", "[]", "key 'register-bits': expected a list"),
        ("128", "32", "key 'elements': a register has no room for two lanes of i32"),
        ('"i32"', '"f32"', "key 'elements': 'f32' is not one of"),
        ("[native]", "lane-counts = [1]\n[native]", "key 'lane-counts': expected a whole number"),
        ("[native]", "lane-counts = [64]\n[native]", "key 'lane-counts': a register has room"),
        ("[native]", "cpu = 'a\"b'\n[native]", "key 'cpu'"),
        ("[native]", "triple = 'riscv46'\n[native]", "key 'triple': LLVM knows no architecture"),
        ("[native]", "cpu = 'nope'\n[native]", "key 'cpu': LLVM knows 'nope' for no architecture"),
        ("[native]", "triple = 'arm'\ncpu = 'znver4'\n[native]", "key 'cpu': unknown CPU 'znver4'"),
        ("[native]", "triple = 'arm'\nfeatures = '+avx'\n[native]", "key 'features': unknown"),
        ("[native]", "[native]\nfadd = ['i16']", "key 'native.fadd': its operands are floats"),
        ("[native]", "[native]\nllvm.sqrt = ['i16']", "key 'native.llvm.sqrt': its operands are"),
        ("add", "smin", "key 'native.smin': unknown operation; did you mean 'llvm.smin'?"),
        ('"all"', '["i8"]', "key 'native.add': 'i8' is not one of i1, i16, i32"),
        ("= 128", "128", "not valid TOML: Expected '=' after a key"),
    ],
)
def test_an_error_names_the_key(old, new, message, tmp_path):
    path = described(tmp_path, SMALLEST.replace(old, new))
    with pytest.raises(lanefit.LanefitError, match=re.escape(f"{path}: error: {message}")):
        registry.named(path)


def test_a_missing_file_is_a_wrong_call(tmp_path):
    done = lanefit_cli("legalize", "-", "--target", tmp_path / "none.toml", stdin="")
    assert done.returncode == 2
    assert done.stderr.endswith("none.toml: error: No such file or directory\n")
