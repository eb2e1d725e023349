import pickle

import llvmlite.binding
import llvmlite.ir
import pytest

import lanefit
from lanefit import LanefitError


def built_with_llvmlite():
    module = llvmlite.ir.Module()
    vector = llvmlite.ir.VectorType(llvmlite.ir.FloatType(), 24)
    signature = llvmlite.ir.FunctionType(llvmlite.ir.VoidType(), [vector.as_pointer()])
    function = llvmlite.ir.Function(module, signature, "f")
    builder = llvmlite.ir.IRBuilder(function.append_basic_block())
    value = builder.load(function.args[0])
    builder.store(builder.fadd(value, value), function.args[0])
    builder.ret_void()
    return module


def bitcode():
    return llvmlite.binding.parse_assembly(str(built_with_llvmlite())).as_bitcode()


def written(path, data):
    path.write_bytes(data)
    return path


KINDS = {
    "text": lambda _: str(built_with_llvmlite()),
    "bytes": lambda _: str(built_with_llvmlite()).encode(),
    "bitcode": lambda _: bitcode(),
    "bytearray": lambda _: bytearray(bitcode()),
    "text file": lambda folder: written(folder / "k.ll", str(built_with_llvmlite()).encode()),
    "bitcode file": lambda folder: written(folder / "k", bitcode()),
    "llvmlite.ir": lambda _: built_with_llvmlite(),
    "llvmlite.binding": lambda _: llvmlite.binding.parse_assembly(str(built_with_llvmlite())),
}


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_every_kind_of_input_is_taken(tmp_path, make):
    ir = make(tmp_path)
    assert lanefit.legalize(ir, "avx2").count("fadd <8 x float>") == 3
    assert lanefit.compile(ir, "avx2", assembly=True).count(b"vaddps") == 3
    assert lanefit.scalarize(ir).count("fadd float") == 24
    assert lanefit.check(ir) == []
    assert len(lanefit.check(ir, "avx2")) == 3


@pytest.mark.parametrize("ir", [None, 3, ["text"]])
def test_anything_else_is_refused(ir):
    with pytest.raises(LanefitError, match="IR is text, bytes, a path or an llvmlite module"):
        lanefit.legalize(ir)


def test_a_files_name_given_as_text_is_pointed_out():
    with pytest.raises(LanefitError, match=r"pass pathlib.Path\('kernels/k.ll'\)"):
        lanefit.legalize("kernels/k.ll")


def test_an_error_names_the_file_and_can_cross_processes(tmp_path):
    with pytest.raises(LanefitError) as raised:
        lanefit.compile(written(tmp_path / "k.ll", b"\n nonsense"))
    (diagnostic,) = pickle.loads(pickle.dumps(raised.value)).diagnostics
    assert str(diagnostic) == f"{tmp_path}/k.ll:2:2: error: expected top-level entity"


def test_all_public_names_resolve():
    assert all(callable(getattr(lanefit, name)) for name in lanefit.__all__)
    assert set(lanefit.__all__) <= set(dir(lanefit))
    assert not hasattr(lanefit, "nothing")
