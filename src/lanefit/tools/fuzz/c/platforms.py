"""The machines that C programs are built for, and how a program runs on each."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from lanefit.llvm import client

CLANG = "clang-22"
_ZIG = (sys.executable, "-m", "ziglang", "cc")
_SECONDS_TO_BUILD, _SECONDS_TO_RUN = 900, 60
# All that compilers use of their own accord and some x86 hosts lack.
_X86_EXTENSIONS = tuple(
    "sse4.2 sse4a avx avx2 bmi2 gfni avxvnni avx512bw avx512vnni avx512vbmi2 avx512fp16".split()
)


@dataclass(frozen=True)
class Platform:
    flags: str  # with a place for the CPU
    cpus: str
    linker: Sequence[str] = (CLANG,)
    emulator: Sequence[str] = ()

    def cpu_flags(self, turn: int) -> list[str]:
        cpus = [each for each in self.cpus.split() if self.emulator or _runs_here(each)]
        return self.flags.format(cpus[turn % len(cpus)]).split()


@cache
def _runs_here(cpu: str) -> bool:
    own = client.implied_features(*client.host(), _X86_EXTENSIONS)
    return client.implied_features(client.host()[0], cpu, "", _X86_EXTENSIONS) <= own


PLATFORMS = {
    "x86": Platform(
        "-march={}",
        "haswell x86-64 skylake-avx512 nehalem znver3 icelake-server sandybridge znver4 alderlake"
        " x86-64-v4 core2 sapphirerapids",
    ),
    "aarch64": Platform(
        "--target=aarch64-linux-musl -mcpu={}",
        "neoverse-n1 apple-m1 cortex-a53 neoverse-v2 cortex-a72 cortex-a78 neoverse-v1 cortex-x2",
        (*_ZIG, "-target", "aarch64-linux-musl"),
        ("qemu-aarch64", "-cpu", "max"),
    ),
    "hexagon": Platform(
        "--target=hexagon-unknown-linux-musl -mhvx -mhvx-length=128b -G0 -mcpu={}",
        "hexagonv66 hexagonv67",
        (*_ZIG, "-target", "hexagon-linux-musl", "-mcpu=hexagonv66"),
        ("qemu-hexagon", "-cpu", "v67"),
    ),
}
# Only for programs whose reference runs beside them, since its results differ from the host's.
OTHER_PLATFORMS = {
    "arm32": Platform(
        "--target=armv7a-linux-musleabihf -mcpu={}",
        "cortex-a15",
        (*_ZIG, "-target", "arm-linux-musleabihf", "-mcpu=cortex_a15"),
        ("qemu-arm", "-cpu", "cortex-a15"),
    ),
    "big-endian": Platform(
        "--target=powerpc64-linux-musl -mcpu={}",
        "pwr8 pwr9",
        (*_ZIG, "-target", "powerpc64-linux-musl", "-mcpu=pwr8"),
        ("qemu-ppc64", "-cpu", "power9"),
    ),
}


class Finished(NamedTuple):
    output: str
    messages: str
    fault: str  # what went wrong, if anything did


def run(
    command: Sequence[str],
    folder: str,
    environment: Mapping[str, str] | None = None,
    seconds: int = _SECONDS_TO_BUILD,
) -> Finished:
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, timeout=seconds, check=False
        )
    except subprocess.TimeoutExpired as error:
        return Finished((error.stdout or b"").decode(), "", f"no end in {seconds} seconds")
    messages = done.stderr.decode(errors="replace")
    complaints = (line for line in messages.splitlines() if line and ": remark: " not in line)
    fault = next(complaints, f"status {done.returncode}")[:300] if done.returncode else ""
    return Finished(done.stdout.decode(), messages, fault)


def run_each(platform: Platform, folder: str, count: int) -> list[str]:
    """The line that `batch` prints for each program. It is started again after one that ends it."""
    lines: list[str] = []
    while len(lines) < count:
        command = [*platform.emulator, "./batch", str(len(lines))]
        output, _, fault = run(command, folder, seconds=_SECONDS_TO_RUN)
        lines += [*output.splitlines(), *[f"it stops ({fault})"] * bool(fault)]
    return lines
