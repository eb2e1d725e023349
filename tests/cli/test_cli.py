import os
import subprocess
import sys

import pytest
from running import KERNELS, lanefit_cli

import lanefit
from lanefit import api, cli

SOURCE = """define void @f(ptr %p) {
  %x = load <24 x float>, ptr %p
  %y = fadd <24 x float> %x, %x
  store <24 x float> %y, ptr %p
  ret void
}
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in this process, in a directory that holds k.ll."""
    (tmp_path / "k.ll").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    return lambda command: cli.main(command.split())


def test_standard_input_goes_to_standard_output():
    done = lanefit_cli("legalize", "-", "--target", "avx2", stdin=SOURCE)
    assert (done.returncode, done.stdout, done.stderr) == (0, lanefit.legalize(SOURCE, "avx2"), "")


def test_an_error_in_standard_input_is_placed():
    done = lanefit_cli("legalize", "-", stdin="\n  nonsense")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "<stdin>:2:3: error: expected top-level entity\n"


@pytest.mark.parametrize(
    ("command", "start"),
    [
        ("legalize k.ll --target avx2 -o out.ll", b"; ModuleID"),
        ("legalize k.ll --target avx2 -o out.bc", b"BC\xc0\xde"),
        ("compile k.ll --target avx2 -o out.o", b"\x7fELF"),
        ("compile k.ll --target wasm -o out.o", b"\0asm"),
        ("compile k.ll --target avx2 -o out.s", b"\t."),
    ],
)
def test_the_suffix_chooses_the_format(run, tmp_path, command, start):
    assert run(command) == 0
    assert (tmp_path / command.split()[-1]).read_bytes().startswith(start)


def test_bitcode_that_was_written_is_read_again(run, capfd):
    assert run("legalize k.ll --target avx2 -o out.bc") == run("compile out.bc -o -") == 0
    assert capfd.readouterr().out.count("vaddps") == 3


@pytest.mark.parametrize("features", ["--features -avx2,-avx", "--features=-avx"])
def test_a_feature_can_be_turned_off(run, capfd, features):
    assert run(f"legalize k.ll --target avx2 {features}") == 0
    assert capfd.readouterr().out.count("fadd <4 x float>") == 6


@pytest.mark.parametrize("command", ["", "fit k.ll", "compile k.ll", "legalize k.ll --fast"])
def test_a_wrong_call_exits_with_2(run, capfd, command):
    with pytest.raises(SystemExit, match="2"):
        run(command)
    assert "usage: lanefit" in capfd.readouterr().err


def test_targets_are_listed(run, capfd):
    assert run("targets") == 0
    names = [line.split()[0] for line in capfd.readouterr().out.splitlines()]
    assert {"native", "sse2", "avx512", "neon", "wasm", "generic256"} <= set(names)


def test_output_replaces_a_file_whole_through_a_link_and_keeps_its_mode(run, tmp_path):
    real = tmp_path / "real.ll"
    real.write_text("old")
    real.chmod(0o640)
    (tmp_path / "link.ll").symlink_to(real)
    with real.open() as reader:
        assert run("legalize k.ll -o link.ll") == 0
        assert reader.read() == "old"
    assert real.read_text() == lanefit.legalize(SOURCE)
    assert real.stat().st_mode & 0o777 == 0o640
    assert sorted(each.name for each in tmp_path.iterdir()) == ["k.ll", "link.ll", "real.ll"]


def test_the_input_may_be_the_output(run, tmp_path):
    assert run("legalize k.ll -o k.ll") == 0
    assert (tmp_path / "k.ll").read_text() == lanefit.legalize(SOURCE)


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        (KeyError("x"), 1, "lanefit: error: internal error at cli/test_cli.py:"),
        (MemoryError(), 1, "lanefit: error: out of memory"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_an_exception_is_at_most_one_line(run, capfd, monkeypatch, fault, status, message):
    def fail(*_, **__):
        raise fault

    monkeypatch.setattr(api, "build_module", fail)
    assert run("legalize k.ll -o out.ll") == status
    printed = capfd.readouterr().err
    assert printed.startswith(message)
    assert printed.count("\n") == bool(message)
    assert not os.path.exists("out.ll")


def test_a_closed_pipe_is_left_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "lanefit", "legalize", "-"]
    done = subprocess.run(
        command, input=SOURCE.encode(), stdout=writer, stderr=subprocess.PIPE, check=False
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_build_may_have_closed_the_standard_streams(tmp_path):
    (tmp_path / "k.ll").write_text(SOURCE)
    command = [sys.executable, "-m", "lanefit", "legalize", "k.ll", "-o", "out.ll"]
    subprocess.run(command, cwd=tmp_path, preexec_fn=lambda: os.closerange(0, 3), check=True)
    assert (tmp_path / "out.ll").read_text() == lanefit.legalize(SOURCE)


def test_compiling_imports_nothing_heavy(tmp_path):
    (tmp_path / "k.ll").write_text(SOURCE)
    program = (
        "import sys; from lanefit.cli import main\n"
        "assert main(['compile', 'k.ll', '-o', 'k.o']) == 0; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert not {"numpy", "llvmlite", "lanefit.tools.check.diagnosis"} & set(loaded.split())


def test_output_is_the_same_bytes_on_every_run():
    """Neither the hash seed nor what the process compiled before may matter."""
    program = (
        "import hashlib, sys, pathlib, lanefit\n"
        "for name in sys.argv[1:]:\n"
        "    text = lanefit.legalize(pathlib.Path(name), 'avx2')\n"
        "    print(name, hashlib.sha256(text.encode()).hexdigest())"
    )
    runs = [
        subprocess.check_output(
            [sys.executable, "-c", program, *paths], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed, paths in (("1", KERNELS[::2]), ("2", KERNELS[::2][::-1]))
    ]
    assert runs[0].splitlines() == runs[1].splitlines()[::-1]


def test_a_name_is_printed_in_any_encoding(tmp_path):
    (tmp_path / "k.ll").write_bytes(
        'define <3 x i8> @"名"(<3 x i8> %x) { ret <3 x i8> %x }'.encode()
    )
    command = [sys.executable, "-m", "lanefit", "verify", tmp_path / "k.ll"]
    printed = subprocess.check_output(command, env={**os.environ, "PYTHONIOENCODING": "cp1252"})
    assert printed.startswith(rb"@\u540d: same")
