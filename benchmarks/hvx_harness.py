"""Links `kernel(out, a, b, blocks)` functions with a driver, runs them, and counts their packets.

It needs qemu-hexagon and the ziglang wheel.
"""

import json
import random
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np

import lanefit
from lanefit import reference
from lanefit.ir.module import Module
from lanefit.llvm import client
from lanefit.targets import registry

DRIVER = Path(__file__).with_name("hvx_driver.c")
HVX = registry.named("hvx")
ZIG = (sys.executable, "-m", "ziglang", "cc", "-target", "hexagon-linux-musl", "-mcpu=hexagonv66")
FILL = 0x5A  # of the output, before a kernel runs
AT_THE_END, ALIGNED = -1, 1024  # where a buffer lies between its guard pages


def by_lanefit(text):
    return lanefit.compile(text, target="hvx")


def by_llvm(text, optimize):
    """None if LLVM fails, or if its software pipeliner takes too long."""
    flags = "-O3", f"-mtriple={HVX.triple}", f"-mcpu={HVX.cpu}", f"-mattr={HVX.features}"
    commands = [("opt-22", *flags)] * optimize + [("llc-22", *flags, "-filetype=obj")]
    code = text.encode()
    try:
        for command in commands:
            code = subprocess.run(
                command, input=code, capture_output=True, check=True, timeout=5
            ).stdout
    except subprocess.SubprocessError:
        return None
    return code


def by_the_reference(text, workload, seeds):
    """The output for each seed's data."""
    module = Module(client.read(text, HVX.triple)[0])
    for seed in seeds:
        out, data = np.full(workload.sizes[0], FILL, np.uint8), workload.data(seed)
        a, b = np.split(np.frombuffer(data, np.uint8).copy(), [workload.sizes[1]])
        reference.run(module, "kernel", out, a, b, workload.blocks)
        yield out.tobytes()


def renamed(text, symbol):
    return text.replace("@kernel(", f"@{symbol}(")


class Program:
    """One executable with many kernels. `objects` maps each one's symbol to its object or None."""

    def __init__(self, path, objects, other_files=(), other_symbols=()):
        objects = {symbol: code for symbol, code in objects.items() if code}
        self.symbols = [*objects, *other_symbols]
        table = path.with_suffix(".c")
        table.write_text(
            "".join(f"void {symbol}();\n" for symbol in self.symbols)
            + f"void (*const kernels[])() = {{{', '.join([*self.symbols, '0'])}}};\n"
        )
        files = [path.with_name(f"{symbol}.o") for symbol in objects]
        for file, code in zip(files, objects.values(), strict=True):
            file.write_bytes(code)
        command = [*ZIG, "-O1", "-w", DRIVER, table, *files, *other_files, "-lm", "-o", path]
        subprocess.run(command, check=True)
        self.command = ["qemu-hexagon", "-cpu", "v67", path]

    def run(self, symbol, workload, place=ALIGNED, seed=0):
        """The packets and the output of one call; None if it faults or writes out of bounds."""
        if symbol not in self.symbols:
            return None
        arguments = self.symbols.index(symbol), place, workload.blocks, *workload.sizes
        done = subprocess.run(
            [*self.command, *map(str, arguments)],
            input=workload.data(seed),
            capture_output=True,
            check=False,
            timeout=60,
        )
        return (
            None if done.returncode else (struct.unpack_from("<I", done.stdout)[0], done.stdout[4:])
        )


class Workload:
    """The buffers that a kernel's first line describes."""

    def __init__(self, text, blocks=16):
        layout = json.loads(text.split("\n", 1)[0][1:])
        self.blocks = blocks
        buffers = [layout[name] for name in ("out", "a", "b")]
        self.sizes = [each["stride"] * (blocks - 1) + each["extent"] for each in buffers]

    def data(self, seed):
        """An odd seed draws bytes from the extremes."""
        rng, size = random.Random(seed), sum(self.sizes[1:])
        return (
            bytes(rng.choices((0, 0, 1, 127, 128, 255, 255), k=size))
            if seed % 2
            else rng.randbytes(size)
        )
