"""Which of the fuzzer's subjects this machine can check."""

import pytest
from running import require_host_runs, tool

from lanefit.tools.fuzz.subjects import INTERPRETED

NEWER_NEON = "neon,+dotprod,+i8mm,+fullfp16"
CPUS = ("sse2", "sse4", "avx2", "avx512", "native", "neon", NEWER_NEON, "wasm")
_EMULATORS = {
    "neon": "qemu-aarch64",
    "sve": "qemu-aarch64",
    "arm32": "qemu-arm",
    "rvv": "qemu-riscv64",
    "hvx": "qemu-hexagon",
}


def require(subject):
    name = subject.partition(",")[0]
    if name in _EMULATORS:
        tool(_EMULATORS[name])
        pytest.importorskip("ziglang", reason="missing tool: ziglang")
    elif name == "wasm":
        for package in ("ziglang", "wasmtime"):
            pytest.importorskip(package, reason=f"missing tool: {package}")
    elif name not in INTERPRETED:
        require_host_runs(name)
