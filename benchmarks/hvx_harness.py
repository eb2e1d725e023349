"""Links `kernel(out, a, b, blocks)` functions with a driver, runs them, and counts their packets.

Hexagon programs need qemu-hexagon and the ziglang wheel; the host's need a C compiler.
"""

import json
import random
import struct
import subprocess
import sys
from pathlib import Path

import lanefit
from lanefit.llvm import client
from lanefit.targets import registry

DRIVER = Path(__file__).with_name("hvx_driver.c")
HVX = registry.named("hvx")
ZIG = (sys.executable, "-m", "ziglang", "cc", "-target", "hexagon-linux-musl", "-mcpu=hexagonv66")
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
                command, input=code, capture_output=True, check=True, timeout=10
            ).stdout
    except subprocess.SubprocessError:
        return None
    return code


def for_the_host(text):
    """Unoptimized, as the oracle."""
    triple = client.host()[0]
    return client.emit(client.read(text, triple)[0], triple, "", "", level=0)


def renamed(text, symbol):
    return text.replace("@kernel(", f"@{symbol}(")


class Program:
    """One executable with many kernels. `objects` maps each one's symbol to its object or None."""

    def __init__(self, path, objects, *, hexagon=True, extra=()):
        self.symbols = [symbol for symbol, code in objects.items() if code]
        table = path.with_suffix(".c")
        table.write_text(
            "".join(f"void {symbol}();\n" for symbol in self.symbols)
            + f"void (*const kernels[])() = {{{', '.join([*self.symbols, '0'])}}};\n"
        )
        files = [path.with_name(f"{symbol}.o") for symbol in self.symbols]
        for file, symbol in zip(files, self.symbols, strict=True):
            file.write_bytes(objects[symbol])
        compiler = ZIG if hexagon else ("cc",)
        command = [*compiler, "-O1", "-w", DRIVER, table, *files, *extra, "-lm", "-o", path]
        subprocess.run(command, check=True)
        self.command = [*(("qemu-hexagon", "-cpu", "v67") if hexagon else ()), path]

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
