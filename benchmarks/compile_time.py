"""Measures how long lanefit takes, beside llvmlite, llc and opt, and how that grows.

    python benchmarks/compile_time.py [--only growth builds modules start] [--cpu-time]

Each figure is the least of several runs. A ratio over its limit makes the exit code 1.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
KERNELS = sorted((ROOT / "benchmarks" / "kernels").glob("*.ll"))
SMALL = ROOT / "benchmarks" / "kernels" / "odd-running-mean.ll"
LANEFIT = [sys.executable, "-m", "lanefit"]
LLC = ["llc-22", "-O3", "-mcpu=native", "-relocation-model=pic", "-filetype=obj"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # of the largest process


class Row(NamedTuple):
    what: str
    ours: float
    peer: float
    limit: float
    unit: str = "s"


class Bench:
    def __init__(self, folder: Path, runs: int, *, cpu_time: bool) -> None:
        self.folder, self.runs, self.cpu_time = folder, runs, cpu_time

    def cost(self, *command: object) -> Cost:
        costs: list[Cost] = []
        while len(costs) < self.runs and sum(each.seconds for each in costs) < 5:
            start = time.perf_counter()
            process = subprocess.Popen(list(map(str, command)))
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = status
            if status:
                sys.exit(f"{command} failed")
            used = usage.ru_utime + usage.ru_stime if self.cpu_time else time.perf_counter() - start
            costs.append(Cost(used, usage.ru_maxrss / 1024))
        return min(costs)

    def on(self, text: str, *command: object) -> Cost:
        (self.folder / "in.ll").write_text(text)
        return self.cost(*command, self.folder / "in.ll", "-o", self.folder / "out")


def function(name: str, body: str) -> str:
    return (
        f"define void @{name}(ptr noalias %out, ptr noalias %a, ptr noalias %b, i32 %n) {{\n"
        f"entry:\n{body}ret void\n}}\n"
    )


def kernels(count: int) -> str:
    """The benchmark kernels, over and over under new names."""
    lines = [
        line.replace("@kernel(", f"@kernel{n}(")
        for n in range(count)
        for line in KERNELS[n % len(KERNELS)].read_text().splitlines()
    ]
    declarations = dict.fromkeys(line for line in lines if line.startswith("declare "))
    return "\n".join([*(line for line in lines if line not in declarations), *declarations])


def chain(length: int, lanes: int = 24, name: str = "f") -> str:
    """One block that loads, multiplies and adds, and now and then stores."""
    type_ = f"<{lanes} x float>"
    body = f"%x0 = load {type_}, ptr %a, align 4\n"
    for n in range(length // 4):
        body += (
            f"%p{n} = getelementptr float, ptr %b, i64 {n * lanes}\n"
            f"%y{n} = load {type_}, ptr %p{n}, align 4\n"
            f"%z{n} = fmul {type_} %x{n}, %y{n}\n"
            f"%x{n + 1} = fadd {type_} %z{n}, %y{n}\n"
        )
        if n % 8 == 7 or n + 1 == length // 4:
            body += f"%q{n} = getelementptr float, ptr %out, i64 {n // 8 * lanes}\n"
            body += f"store {type_} %x{n + 1}, ptr %q{n}, align 4\n"
    return function(name, body)


def diamonds(blocks: int) -> str:
    """A vector that goes through one if after another."""
    type_ = "<24 x i32>"
    body = f"%x0 = load {type_}, ptr %a, align 4\nbr label %test0\ntest0:\n"
    for n in range(blocks // 2):
        body += (
            f"%p{n} = getelementptr i32, ptr %b, i64 {n}\n%k{n} = load i32, ptr %p{n}\n"
            f"%c{n} = icmp ult i32 %k{n}, %n\nbr i1 %c{n}, label %then{n}, label %test{n + 1}\n"
            f"then{n}:\n%y{n} = load {type_}, ptr %p{n}, align 4\n"
            f"%z{n} = add {type_} %x{n}, %y{n}\nbr label %test{n + 1}\ntest{n + 1}:\n"
            f"%x{n + 1} = phi {type_} [ %x{n}, %test{n} ], [ %z{n}, %then{n} ]\n"
        )
    return function("f", f"{body}store {type_} %x{blocks // 2}, ptr %out, align 4\n")


def quantize(lanes: int) -> str:
    bytes_, floats = f"<{lanes} x i8>", f"<{lanes} x float>"
    return function(
        "f",
        f"%x = load {bytes_}, ptr %a, align 1\n%y = load {floats}, ptr %b, align 4\n"
        f"%f = uitofp {bytes_} %x to {floats}\n%z = fmul {floats} %f, %y\n"
        f"%q = fptosi {floats} %z to {bytes_}\nstore {bytes_} %q, ptr %out, align 1\n",
    )


def reversal(lanes: int) -> str:
    """It has no period, so it cannot be sliced."""
    type_, mask = f"<{lanes} x i16>", ", ".join(f"i32 {n}" for n in reversed(range(lanes)))
    return function(
        "f",
        f"%x = load {type_}, ptr %a, align 2\n"
        f"%y = shufflevector {type_} %x, {type_} poison, <{lanes} x i32> <{mask}>\n"
        f"store {type_} %y, ptr %out, align 2\n",
    )


def loops(count: int, lanes: int = 4) -> str:
    """One loop after another, each of which carries a sum."""
    type_, body = f"<{lanes} x i32>", "br label %after0\nafter0:\n"
    for n in range(count):
        body += (
            f"br label %loop{n}\nloop{n}:\n"
            f"%i{n} = phi i32 [ 0, %after{n} ], [ %j{n}, %loop{n} ]\n"
            f"%s{n} = phi {type_} [ zeroinitializer, %after{n} ], [ %t{n}, %loop{n} ]\n"
            f"%p{n} = getelementptr inbounds {type_}, ptr %a, i32 %i{n}\n"
            f"%x{n} = load {type_}, ptr %p{n}, align 4\n%t{n} = add {type_} %s{n}, %x{n}\n"
            f"%j{n} = add nsw i32 %i{n}, 1\n%c{n} = icmp slt i32 %j{n}, %n\n"
            f"br i1 %c{n}, label %loop{n}, label %after{n + 1}\nafter{n + 1}:\n"
            f"%q{n} = getelementptr inbounds {type_}, ptr %out, i32 {n}\n"
            f"store {type_} %t{n}, ptr %q{n}, align 4\n"
        )
    return function("f", body)


def aliasing_groups(count: int) -> str:
    """Wide loads and stores in one block, any of which may overlap any other."""
    type_ = "<256 x i32>"
    body = "".join(
        f"%p{n} = getelementptr {type_}, ptr %a, i64 {n}\n"
        f"%q{n} = getelementptr {type_}, ptr %out, i64 {n}\n"
        f"%x{n} = load {type_}, ptr %p{n}, align 4\n%y{n} = mul {type_} %x{n}, %x{n}\n"
        f"store {type_} %y{n}, ptr %q{n}, align 4\n"
        for n in range(count)
    )
    return function("f", body).replace("noalias ", "")


def c_loops(count: int, *, in_one_function: bool = False) -> str:
    """Loops that all gain, and that differ in their constants."""
    bodies = [
        f"for (long i = 0; i < n; i++) out[i + {n} * n] = ({n % 90 + 3} * in[3 * i]"
        " + 150 * in[3 * i + 1] + 11 * in[3 * i + 2]) >> 8;"
        for n in range(count)
    ]
    header = "(unsigned char *restrict out, const unsigned char *in, long n)"
    bodies = ["\n".join(bodies)] if in_one_function else bodies
    return "".join(f"void f{n}{header} {{ {body} }}\n" for n, body in enumerate(bodies))


def mostly_scalar(size: int) -> str:
    body = "%x0 = load i32, ptr %a, align 4\n" + "".join(
        f"  %x{n + 1} = {('add', 'mul', 'xor')[n % 3]} i32 %x{n}, %n\n" for n in range(100)
    )
    body += "store i32 %x100, ptr %out, align 4\n"
    return "".join(function(f"scalar{n}", body) for n in range(size // len(body))) + kernels(5)


def least_seconds(work: Callable[[], object]) -> float:
    """The first call, which imports and starts things, is not counted."""
    times = []
    for _ in range(20):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def llvmlite_jit(text: str) -> Callable[[], object]:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()

    def jit() -> int:
        machine = llvm.Target.from_default_triple().create_target_machine(cpu, features, opt=3)
        module = llvm.parse_assembly(text)
        module.verify()
        with llvm.create_mcjit_compiler(module, machine) as engine:
            return engine.get_function_address("kernel")

    return jit


def start(bench: Bench) -> Iterator[Row]:
    import lanefit

    text, python = SMALL.read_text(), [sys.executable, "-c"]
    importing = bench.cost(*python, "import llvmlite.binding").seconds
    for name in ("legalize", "compile"):
        what = f"`{name}` of a small file; importing llvmlite"
        yield Row(what, bench.on(text, *LANEFIT, name).seconds, importing, 3)
    script = "import lanefit, sys; lanefit.compile(sys.argv[1])"
    what = "`lanefit.compile` of it in a new process; importing llvmlite"
    yield Row(what, bench.cost(*python, script, text).seconds, importing, 3)
    ours, theirs = least_seconds(lambda: lanefit.jit(text)), least_seconds(llvmlite_jit(text))
    yield Row("A later `lanefit.jit` of it; llvmlite's JIT", ours, theirs, 3)


def modules(bench: Bench) -> Iterator[Row]:
    import lanefit

    ours, theirs = (bench.on(kernels(400), *each) for each in ([*LANEFIT, "compile"], LLC))
    yield Row("`compile` of 400 kernels; `llc -O3`", ours.seconds, theirs.seconds, 1)
    for what, text in (
        ("a polynomial of 4,096 lanes", chain(16, 4096)),
        ("a conversion of 4,096 lanes", quantize(4096)),
        ("a conversion of 32,768 lanes", quantize(32768)),
    ):
        ours, theirs = bench.on(text, *LANEFIT, "compile"), bench.on(text, *LLC)
        yield Row(f"`compile` of {what}; `llc -O3`", ours.seconds, theirs.seconds, 0.5)
        seconds = least_seconds(partial(lanefit.compile, text))
        yield Row("A later `lanefit.compile` of it; `llc -O3`", seconds, theirs.seconds, 0.5)
    text = mostly_scalar(10_000_000)
    ours, theirs = bench.on(text, *LANEFIT, "legalize"), bench.on(text, "opt-22", "-S")
    yield Row("`legalize` of 10 MB with few vectors; `opt -S`", ours.seconds, theirs.seconds, 3)


GROWING: dict[str, tuple[Callable[[int], str], int]] = {
    "functions": (lambda count: "".join(chain(16, 20 + n % 9, f"f{n}") for n in range(count)), 200),
    "blocks": (diamonds, 400),
    "instructions in one block": (chain, 1000),
    "lanes": (quantize, 6500),
    "lanes of a reversal": (reversal, 3000),
    "small loops": (loops, 100),
    "sliced loops": (partial(loops, lanes=1024), 20),
    "groups that may alias": (aliasing_groups, 60),
}


def growth(bench: Bench) -> Iterator[Row]:
    for what, (make, size) in GROWING.items():
        for command in ("legalize", "compile"):
            small, large = (bench.on(make(n), *LANEFIT, command) for n in (size, 10 * size))
            name = f"`{command}` of {10 * size:,} {what}; of {size:,}"
            yield Row(name, large.seconds, small.seconds, 13)
        yield Row("Their memory", large.megabytes, small.megabytes, 13, "MB")


def builds(bench: Bench) -> Iterator[Row]:
    source = bench.folder / "in.c"
    clang = ["clang-22", "-O3", "-march=native", "-c", source, "-o", bench.folder / "out.o"]
    launcher = [Path(sys.executable).with_name("lanefit"), "cc"]

    def cost(text: str, *before: object) -> Cost:
        source.write_text(text)
        return bench.cost(*before, *clang)

    plain = "int next(int x) { return x + 1; }"
    added = cost(plain, *launcher).seconds - cost(plain).seconds
    what = "What `cc` adds to a source without loops; starting Python"
    yield Row(what, added, bench.cost(sys.executable, "-c", "pass").seconds, 3)
    ours, theirs = cost(c_loops(30), *launcher), cost(c_loops(30))
    yield Row("`cc` of 30 loops that gain; clang", ours.seconds, theirs.seconds, 3)
    for where, is_one in (("many functions", False), ("one function", True)):
        small, large = (cost(c_loops(n, in_one_function=is_one), *launcher) for n in (20, 200))
        yield Row(f"`cc` of 200 loops in {where}; of 20", large.seconds, small.seconds, 13)
        yield Row("Their memory", large.megabytes, small.megabytes, 13, "MB")


def main() -> int:
    # A child's peak memory starts at its parent's, so nothing large is loaded before `growth`.
    parts = {each.__name__: each for each in (growth, builds, modules, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--cpu-time", action="store_true", help="of all a command's processes")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed lanefit has its bytecode
    print("| Measured; compared with | Measured | Compared | Ratio | Limit |\n" + "|---" * 5 + "|")
    misses = 0
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.runs, cpu_time=options.cpu_time)
        for row in (row for name in options.only for row in parts[name](bench)):
            figures = " | ".join(f"{each:.3g} {row.unit}" for each in (row.ours, row.peer))
            print(
                f"| {row.what} | {figures} | {row.ours / row.peer:.2f} | {row.limit} |", flush=True
            )
            misses += row.ours > row.limit * row.peer
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
