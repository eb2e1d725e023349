"""Each bad input gets one clear line, quickly and in little memory. Unusual input is just read."""

import random
import resource
import subprocess
import sys

import numpy as np
import pytest
from running import tool

import lanefit
from lanefit import LanefitError
from lanefit.errors import UsageError
from lanefit.llvm import client, limits

DEPTH = 200_000


def kernel(lanes=24, element="i8"):
    vector = f"<{lanes} x {element}>"
    return f"""define void @f(ptr %p) {{
  %x = load {vector}, ptr %p, align 1
  %y = add {vector} %x, splat ({element} 3)
  store {vector} %y, ptr %p, align 1
  ret void
}}
"""


def nested_access(depth):
    nested = f"{'[1 x ' * depth}<24 x i8>{']' * depth}"
    body = f"%x = load {nested}, ptr %p\nstore {nested} %x, ptr %q\nret void"
    return f"define void @f(ptr %p, ptr %q) {{\n{body}\n}}"


def bitcode():
    return client.write(kernel(), bitcode=True)


BAD = {
    "syntax": (lambda: kernel().replace("add", "ad"), "3:8: error: expected instruction opcode"),
    "cut off": (lambda: kernel()[:63], "2:39: error: found end of file"),
    "junk": (lambda: random.Random(1).randbytes(5000), "error: a NUL byte"),
    "junk without NUL": (lambda: b"\x89PNG\r\n\x1a\n", "1:1: error: expected top-level entity"),
    "NUL": (lambda: f"{kernel()}\0@g = global i8 0", "7:1: error: a NUL byte"),
    "UTF-16": (lambda: kernel().encode("utf-16"), "neither bitcode nor IR text in UTF-8"),
    "cut bitcode": (lambda: bitcode()[:600], "error: the bitcode is damaged"),
    "damaged bitcode": (lambda: bitcode()[:40] + b"\xff" * 4000, "error: the bitcode is damaged"),
    "nested types": (lambda: nested_access(DEPTH), "2:646: error: the nesting is deeper than"),
    "nested a little less": (lambda: nested_access(3000), "2:646: error: the nesting is deeper"),
    "nested constants": (
        lambda: f"@g = global i8 {'add (i8 ' * DEPTH}1{', i8 1)' * DEPTH}",
        "error: the nesting is deeper",
    ),
    "nested names": (
        lambda: "%0 = type {}\n" + "".join(f"%{n + 1} = type {{%{n}}}\n" for n in range(DEPTH)),
        "129:1: error: the nesting is deeper",
    ),
    "lanes": (lambda: kernel(2_000_000_000), "2:13: error: <2000000000 x i8> is over the limit"),
    "bits": (lambda: kernel(4096, "i8000000"), "2:13: error: <4096 x i8000000> is over the limit"),
    "lanes in bitcode": (
        lambda: client.write("@g = external global <2000000000 x i8>", bitcode=True),
        "error: <2000000000 x i8> is over the limit",
    ),
    "array": (
        lambda: nested_access(1).replace("[1 x", "[200000000 x"),
        "2:11: error: this array of vectors, as one value, is over the limit",
    ),
    "triple": (lambda: 'target triple = "z80"', "error: LLVM has no code generator"),
}


def refused(directory, *arguments, status=1):
    """The one line that `lanefit compile` prints, under limits of memory and processor time."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    (directory / "out.o").write_text("as before")
    before = set(directory.iterdir())
    done = subprocess.run(
        [sys.executable, "-m", "lanefit", "compile", "-o", "out.o", *arguments],
        cwd=directory,
        capture_output=True,
        text=True,
        preexec_fn=limit,
        check=False,
    )
    assert (done.returncode, done.stdout) == (status, "")
    assert (directory / "out.o").read_text() == "as before"
    assert set(directory.iterdir()) == before
    (line,) = done.stderr.splitlines()
    assert len(line) < 400
    return line


@pytest.mark.parametrize(("make", "message"), BAD.values(), ids=BAD)
def test_bad_input_gets_one_message(tmp_path, make, message):
    data = make()
    (tmp_path / "in.ll").write_bytes(data.encode() if isinstance(data, str) else data)
    line = refused(tmp_path, "in.ll")
    assert line.startswith("in.ll:")
    assert message in line


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("missing.ll", 1, "missing.ll: error: No such file or directory"),
        (".", 1, ".: error: Is a directory"),
        ("in.ll -o missing/out.o", 1, "missing/out.o: error: cannot write: No such file"),
        ("in.ll -o .", 1, ".: error: cannot write: Is a directory"),
        ("in.ll -o /dev/full", 1, "/dev/full: error: cannot write: No space left"),
        ("in.ll --target avx3", 2, "lanefit: error: unknown target 'avx3'; the targets are"),
        ("in.ll --target avx2 --cpu zen", 2, "lanefit: error: unknown CPU 'zen' for x86_64"),
    ],
)
def test_a_bad_call_gets_one_message(tmp_path, arguments, status, message):
    (tmp_path / "in.ll").write_text(kernel())
    assert refused(tmp_path, *arguments.split(), status=status).startswith(message)


@pytest.mark.parametrize("target", [None, "native", "neon"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cpu": "nonesuch"}, "unknown CPU 'nonesuch'"),
        ({"features": "+aes,-nonesuch"}, "unknown feature '-nonesuch'"),
        ({"cpu": "help"}, "-mcpu=help` lists them"),
        ({"features": "aes"}, "the feature 'aes' needs a sign"),
    ],
)
def test_unknown_refinements_are_refused(target, options, message):
    with pytest.raises(UsageError, match=message):
        lanefit.legalize(kernel(), target, **options)


def test_an_unknown_cpu_is_refused_for_the_modules_own_triple():
    with pytest.raises(UsageError, match="unknown CPU 'znver4' for aarch64"):
        lanefit.legalize(f'target triple = "aarch64-linux-gnu"\n{kernel()}', cpu="znver4")


def test_a_function_may_name_a_cpu_that_llvm_does_not_know():
    source = kernel().replace("%p) {", '%p) "target-cpu"="from-the-future" {')
    assert "add <16 x i8>" in lanefit.legalize(source, "sse2")


def test_damage_to_any_byte_of_bitcode_is_survived():
    good, draw, refusals = bitcode(), random.Random(0), 0
    for _ in range(25):
        damaged = bytearray(good)
        damaged[draw.randrange(4, len(good))] ^= draw.randrange(1, 256)
        refusals += bool(lanefit.check(damaged))
    assert refusals > 5


@pytest.mark.parametrize("lanes", [65_536, 1_000_003, limits.MOST_LANES])
def test_vectors_up_to_the_limit_work(lanes):
    data = np.arange(lanes + 1).astype(np.uint8)
    expected = np.append(data[:-1] + np.uint8(3), data[-1])
    lanefit.jit(kernel(lanes)).f(data)
    assert np.array_equal(data, expected)


def test_nesting_up_to_the_limit_works():
    assert (
        lanefit.check(lanefit.legalize(nested_access(limits.MOST_NESTING - 2), "sse2"), "sse2")
        == []
    )


def test_limits_do_not_apply_to_comments_and_strings():
    text = f"<2000000000 x i8> {'(' * 1000}"
    source = f'; {text}\n@s = constant [{len(text)} x i8] c"{text}"\n'
    assert text in lanefit.legalize(source)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"\ufeff{text}",
        lambda text: f"{text}\0".encode(),
        lambda text: f"; caf\xe9\n{text}".encode("latin-1"),
        lambda text: text.replace("ptr", "<24 x i8>*"),
        lambda text: text.replace("\n", " "),
    ],
    ids=["CRLF", "BOM", "BOM in text", "C string", "Latin-1", "typed pointers", "one line"],
)
def test_other_spellings_give_the_same_output(change):
    assert lanefit.legalize(change(kernel()), "sse2") == lanefit.legalize(kernel(), "sse2")


def test_quoted_names_may_hold_anything():
    source = kernel().replace("@f", '@"größe; <3 x 名>"').replace("%x", '%"é, x"')
    data = np.zeros(24, np.uint8)
    lanefit.jit(source)["größe; <3 x 名>"](data)
    assert data.tolist() == [3] * 24
    assert "größe; <3 x 名>".encode() in lanefit.compile(source, "sse2", assembly=True)


def test_bytes_that_are_not_utf8_stay_as_they_are():
    source = b'@"\xe9" = global [2 x i8] c"\xe9\xff"'
    assert '@"\\E9" = global [2 x i8] c"\\E9\\FF"' in lanefit.legalize(source)
    assert b'"\xe9":' in lanefit.compile(source, "sse2", assembly=True)


def test_bitcode_from_an_older_llvm_is_read():
    typed = kernel().replace("ptr", "<24 x i8>*").replace("splat (i8 3)", "%x")
    old = subprocess.check_output([tool("llvm-as-14")], input=typed.encode())
    data = np.arange(24, dtype=np.uint8)
    lanefit.jit(old).f(data)
    assert data.tolist() == list(range(0, 48, 2))


NO_COMPILE_UNIT = """
!llvm.module.flags = !{!0}
!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = distinct !DISubprogram(name: "f")
"""


def test_invalid_debug_information_is_stripped():
    source = kernel().replace("%p) {", "%p) !dbg !1 {") + NO_COMPILE_UNIT
    output = lanefit.legalize(source, "sse2")
    assert "add <16 x i8>" in output
    assert "!dbg" not in output


def test_invalid_code_with_debug_information_is_an_error_in_its_place():
    source = kernel().replace("%p) {", "%p) !dbg !1 {").replace("%x, splat", "%y, splat")
    with pytest.raises(LanefitError, match="<ir>:3:3: error: Only PHI nodes"):
        lanefit.legalize(source + NO_COMPILE_UNIT)


def test_a_closed_standard_output_is_a_plain_error():
    command = "sh", "-c", '"$0" -m lanefit legalize - >&-', sys.executable
    done = subprocess.run(command, input="", capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "<stdout>: error: it is closed\n")
