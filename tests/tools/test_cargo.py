"""`lanefit cargo` on a program with a dependency, a generic function and a panic."""

import re
from pathlib import Path

import pytest
from running import lanefit_cli, require_host_runs, run, tool

PACKAGE = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
FILES = {
    "Cargo.toml": PACKAGE.format("program") + '[dependencies]\ntext = { path = "text" }\n',
    "text/Cargo.toml": PACKAGE.format("text"),
    "text/src/lib.rs": """
#[inline(never)]
pub fn hex(out: &mut [u8], input: &[u8]) {
    for (pair, &byte) in out.chunks_exact_mut(2).zip(input) {
        pair[0] = b"0123456789abcdef"[usize::from(byte >> 4)];
        pair[1] = b"0123456789abcdef"[usize::from(byte & 15)];
    }
}
#[inline(never)]
pub fn place<T: PartialEq + Copy>(items: &[T], wanted: T) -> usize {
    items.iter().position(|&item| item == wanted).unwrap()
}
""",
    "src/main.rs": """
fn main() {
    let length: u8 = std::env::args().nth(1).unwrap().parse().unwrap();
    let input: Vec<u8> = (0..length).collect();
    let mut out = vec![0; 2 * input.len()];
    text::hex(&mut out, &input);
    let missing = std::panic::catch_unwind(|| text::place(&input, 250)).is_err();
    println!("{} {} {missing}", String::from_utf8_lossy(&out), text::place(&input, 150));
}
#[test]
fn finds() { assert_eq!(text::place(&[5u8, 6, 7], 7), 2); }
""",
}


@pytest.fixture(autouse=True)
def crate(tmp_path, monkeypatch):
    tool("cargo")
    require_host_runs("avx2")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RUSTFLAGS", "-C target-cpu=x86-64-v3")
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_run_test_and_build_again():
    run("cargo", "build", "--release")  # what this leaves must not be taken for lanefit's
    done = lanefit_cli("cargo", "--remarks", "run", "--release", "--", "200")
    assert done.stdout == f"{bytes(range(200)).hex()} 150 true\n", done.stderr
    assert "remark: text::place: loop widened" in done.stderr
    code = run(tool("llvm-objdump-22"), "-d", "--demangle", "target/release/program")
    assert "vpshufb" in re.search(r"(?s)<text::hex::\w+>:\n.*?\n\n", code)[0]
    done = lanefit_cli("cargo", "--remarks", "test", "--release")
    assert "1 passed" in done.stdout
    assert "Compiling text" not in done.stderr
    assert "Compiling" not in lanefit_cli("cargo", "--remarks", "build", "--release").stderr


def test_an_error_is_cargos_own():
    Path("src/main.rs").write_text("fn main() { missing() }")
    done = lanefit_cli("cargo", "build")
    assert done.returncode == 101
    assert "cannot find function `missing`" in done.stderr


def test_a_static_library_links_into_a_c_program():
    Path("src/main.rs").unlink()
    Path("Cargo.toml").write_text(FILES["Cargo.toml"] + '[lib]\ncrate-type = ["staticlib"]\n')
    Path("src/lib.rs").write_text(
        '#[no_mangle] pub extern "C" fn place(items: &[u8; 200], wanted: u8) -> usize {'
        " text::place(items, wanted) }"
    )
    Path("main.c").write_text(
        "long place(const char *, char); char items[200] = {[150] = 7};"
        " int main(void) { return place(items, 7) != 150; }"
    )
    done = lanefit_cli("cargo", "--remarks", "build", "--release")
    assert "remark: text::place: loop widened" in done.stderr
    assert "warning" not in done.stderr
    run(tool("gcc"), "main.c", "target/release/libprogram.a")
    run("./a.out")
