"""The speed record: a count for each kernel and target that does not depend on the host.

    python benchmarks/record.py            # fails if a count has grown by over 5%
    python benchmarks/record.py --renew    # writes benchmarks/record.json

The count is of instructions executed under qemu (packets on hvx), or of wasmtime's fuel. qemu has
no AVX-512, so that code is stepped through on the host, and its counts are kept if it cannot be.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean

from kernel_files import RESPELLINGS, c_loops, vector_kernels

import lanefit
from lanefit.targets import registry

RECORD = Path(__file__).with_suffix(".json")
TOLERANCE = 1.05
_BYTES, _MOST_BLOCKS, _MOST_ITERATIONS = 8192, 64, 600
_X86 = "-target x86_64-linux-musl", "qemu-x86_64 -cpu max"
_EMULATED = {
    "sse4": _X86,
    "avx2": _X86,
    "neon": ("-target aarch64-linux-musl", "qemu-aarch64"),
    "hvx": ("-target hexagon-linux-musl -mcpu=hexagonv66", "qemu-hexagon -cpu v67"),
}
# The targets on which the C loops are counted too.
_CLANG_FLAGS = {
    "avx2": "--target=x86_64-linux-gnu -march=x86-64-v3",
    "neon": "--target=aarch64-linux-gnu",
    "hvx": "--target=hexagon-unknown-linux-musl -mv66 -mhvx -mhvx-length=128b -G0",
}
TARGETS = ("sse4", "avx2", "avx512", "neon", "wasm", "hvx")
# With the trap flag set, the processor raises a signal after each instruction.
_STEPPER = r"""
#include <signal.h>
#include <stdio.h>
static volatile long steps;
static void step(int signal) { steps++; }
void mark(void) {
  __asm__ volatile("pushfq; andq $~256, (%rsp); popfq");
  printf("%ld\n", steps);
  steps = 0;
  signal(SIGTRAP, step);
  __asm__ volatile("pushfq; orq $256, (%rsp); popfq");
}
"""


def _blocks(kernel):
    return min(_MOST_ITERATIONS if kernel.is_c else _MOST_BLOCKS, kernel.blocks_within(_BYTES))


def _driver(kernels):
    """C in which `run_N` calls kernel N on its inputs, and `main` calls `mark` around each."""
    lines = ["static volatile int marks;", "__attribute__((weak)) void mark(void) { marks++; }"]
    for n, kernel in enumerate(kernels):
        for name in kernel.buffers:
            data = kernel.data(name, _blocks(kernel))
            text = "".join(f"\\x{byte:x}" for byte in data)
            # A loop that reads ahead stops at the end of each page, so its place would count.
            lines.append(f'static _Alignas(4096) char {name}_{n}[] = "{text}";')
        lines += [
            f"void kernel_{n}(void *, void *, void *, long);",
            f"void run_{n}(void) {{ kernel_{n}(out_{n}, a_{n}, b_{n}, {_blocks(kernel)}); }}",
        ]
    calls = "".join(f"run_{n}(); mark(); " for n in range(len(kernels)))
    return "\n".join([*lines, f"int main(void) {{ mark(); {calls}}}"])


def _as_ir(kernel, target):
    flags = (
        "-O3 -w -ffreestanding -fbuiltin -ffp-contract=off -Xclang -disable-llvm-passes -emit-llvm"
    )
    command = ["clang-22", *flags.split(), *_CLANG_FLAGS[target].split(), "-S", "-xc", "-", "-o-"]
    return subprocess.check_output(command, input=kernel.text, text=True)


def _link(kernels, target, folder, flags):
    (folder / "driver.c").write_text(_driver(kernels))
    for n, kernel in enumerate(kernels):
        text = _as_ir(kernel, target) if kernel.is_c else kernel.text
        text = text.replace("@kernel(", f"@kernel_{n}(")
        (folder / f"{n}.o").write_bytes(lanefit.compile(text, target, optimize=kernel.is_c))
    inputs = ["driver.c", *(f"{n}.o" for n in range(len(kernels)))]
    zig = [sys.executable, "-m", "ziglang", "cc", "-O1"]
    subprocess.run([*zig, *flags, *inputs, "-lm", "-o", "program"], cwd=folder, check=True)
    return folder / "program"


def _traced(kernels, target, folder):
    """With one instruction in each translated block, qemu logs a line for each that runs."""
    linking, emulator = (each.split() for each in _EMULATED[target])
    program = _link(kernels, target, folder, [*linking, "-g"])
    usage = subprocess.run([emulator[0], "-h"], capture_output=True, check=False).stdout
    single = "-one-insn-per-tb" if b"one-insn-per-tb" in usage else "-singlestep"
    trace = folder / "trace"
    subprocess.run([*emulator, single, "-d", "exec,nochain", "-D", trace, program], check=True)
    stretches = re.split(rb"(?:Trace [^\]]*\] mark\n)+", trace.read_bytes())
    return [stretch.count(b"Trace") for stretch in stretches[1:-1]]


def _fuel(kernels, folder):
    import wasmtime

    exports = [f"-Wl,--export=run_{n}" for n in range(len(kernels))]
    flags = ["-target", "wasm32-wasi", "-mexec-model=reactor", *exports]
    config = wasmtime.Config()
    config.consume_fuel = True
    store = wasmtime.Store(engine := wasmtime.Engine(config))
    linker = wasmtime.Linker(engine)
    linker.define_wasi()
    module = wasmtime.Module.from_file(engine, _link(kernels, "wasm", folder, flags))
    store.set_fuel(1 << 40)
    functions, counts = linker.instantiate(store, module).exports(store), []
    for n in range(len(kernels)):
        before = store.get_fuel()
        functions[f"run_{n}"](store)
        counts.append(before - store.get_fuel())
    return counts


def _stepped(kernels, target, folder):
    (folder / "steps.c").write_text(_STEPPER)
    program = _link(kernels, target, folder, [*_X86[0].split(), "steps.c"])
    return list(map(int, subprocess.check_output([program]).split()))[1:]


def can_count(target):
    return target != "avx512" or not registry.why_host_cannot_run(registry.named(target))


def counts(target, only="", apart=False):
    """By kernel. Each is also respelt in all three ways at once, or with `apart` in each."""
    ways = {"respelt": RESPELLINGS.values()}
    if apart:
        ways = {name: [respell] for name, respell in RESPELLINGS.items()}

    def is_wanted(kernel):
        return re.search(only, kernel.name) and not (target == "hvx" and kernel.has_floats)

    kernels = [
        spelling
        for kernel in filter(is_wanted, vector_kernels())
        for spelling in (kernel, *(kernel.respelt(*way) for way in ways.items()))
    ]
    if target in _CLANG_FLAGS:
        kernels += filter(is_wanted, [*c_loops("tuned_loops"), *c_loops("loop_kinds")])
    with tempfile.TemporaryDirectory() as folder:
        if target in _EMULATED:
            found = _traced(kernels, target, Path(folder))
        elif target == "wasm":
            found = _fuel(kernels, Path(folder))
        else:
            found = _stepped(kernels, target, Path(folder))
    return {kernel.name: count for kernel, count in zip(kernels, found, strict=True)}


def regressions(recorded, measured):
    """A line for each count that has grown too much, or that the record lacks."""
    return [
        f"{name}: {recorded.get(name, 'no count')} -> {count}"
        for name, count in measured.items()
        if count > recorded.get(name, 0) * TOLERANCE
    ]


def _report(target, recorded, measured):
    ratios = {name: count / recorded[name] for name, count in measured.items() if name in recorded}
    print(f"{target}: {geometric_mean(ratios.values() or [1]):.3f} of the record")
    for name, ratio in ratios.items():
        if abs(ratio - 1) > 0.01:
            print(f"  {name:36}{recorded[name]:8} ->{measured[name]:8}{ratio:7.2f}")
    for name, count in measured.items():
        plain = measured[name.partition(" ")[0]]
        if max(count, plain) > TOLERANCE * min(count, plain):
            print(f"  {name} costs {count / plain:.2f} of its plain spelling")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("targets", nargs="*", default=TARGETS)
    parser.add_argument("--only", default="", help="a pattern for the kernels' names")
    parser.add_argument("--renew", action="store_true")
    parser.add_argument("--apart", action="store_true", help="try each respelling on its own")
    args = parser.parse_args()
    record = json.loads(RECORD.read_text())
    with ProcessPoolExecutor() as pool:
        targets = filter(can_count, args.targets)
        jobs = {each: pool.submit(counts, each, args.only, args.apart) for each in targets}
    grown = False
    for target, job in jobs.items():
        recorded, measured = record.setdefault(target, {}), job.result()
        _report(target, recorded, measured)
        grown |= bool(regressions(recorded, measured))
        record[target] = recorded | measured if args.only else measured
    if args.renew:
        RECORD.write_text(json.dumps(record, indent=1) + "\n")
    return grown and not (args.renew or args.apart)


if __name__ == "__main__":
    sys.exit(main())
