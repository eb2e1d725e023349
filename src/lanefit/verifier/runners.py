"""Where a program runs: on this machine, under qemu-user or in wasmtime."""

from __future__ import annotations

import atexit
import importlib.util
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from lanefit.errors import LanefitError
from lanefit.llvm import client
from lanefit.targets import registry
from lanefit.targets.target import Target
from lanefit.verifier.harness import ENTRY
from lanefit.verifier.programs import LinkError, Runner

_LINK_SECONDS = 900  # the first link builds a C library, which can take minutes
_HERE = Path(__file__).parent


class HostLacksError(LanefitError):
    """The target is this machine's architecture, with extensions that its CPU does not have."""


class _Server:
    """The process that forks a driver for each run on this machine."""

    def __init__(self) -> None:
        self.owner = os.getpid()
        self.process = subprocess.Popen(
            [sys.executable, "-P", str(_HERE / "driver.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the caller to handle
        )
        atexit.register(self.stop)

    def stop(self) -> None:
        if self.owner == os.getpid() and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()


_server: _Server | None = None
_lock = threading.Lock()


def _forked(kind: str, folder: Path) -> tuple[int, str]:
    global _server
    with _lock:
        if not _server or _server.owner != os.getpid() or _server.process.poll() is not None:
            _server = _Server()
        requests, answers = _server.process.stdin, _server.process.stdout
        assert requests
        assert answers
        try:
            pickle.dump((kind, ENTRY, str(folder)), requests)
            requests.flush()
            status: int = pickle.load(answers)
        except BaseException:  # an interrupted server would answer the wrong request
            _server.stop()
            raise
    return status, (folder / "errors").read_text(errors="replace")


class Host(Runner):
    place = "on this machine"

    def __init__(self) -> None:
        self.triple = client.host()[0]

    def start(self, folder: Path) -> tuple[int, str]:
        return _forked("native", folder)


def _need_module(name: str, purpose: str) -> None:
    if not importlib.util.find_spec(name):
        raise LanefitError(f"{purpose} needs the {name} package: pip install {name}")


def _link_with_zig(folder: Path, *arguments: str) -> None:
    command = [sys.executable, "-m", "ziglang", "cc", "-O1", "-s", *arguments, "code.o", "-lm"]
    command += ["-o", "program"]
    try:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, check=False, timeout=_LINK_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise LinkError(f"zig did not finish within {_LINK_SECONDS} seconds") from None
    if done.returncode:
        errors = done.stderr.decode(errors="replace").splitlines()
        raise LinkError(next((line for line in errors if "error" in line), "the linker failed"))


class Wasmtime(Runner):
    triple, place = "wasm32-unknown-unknown", "in wasmtime"

    def __init__(self) -> None:
        _need_module("wasmtime", "running WebAssembly")
        _need_module("ziglang", "linking WebAssembly")

    def link(self, folder: Path) -> None:
        exports = f"-Wl,--export={ENTRY}"
        _link_with_zig(folder, "-target", "wasm32-wasi", "-mexec-model=reactor", exports)

    def start(self, folder: Path) -> tuple[int, str]:
        return _forked("wasm", folder)


class Qemu(Runner):
    def __init__(self, triple: str, emulator: str, linking: str, unit: str) -> None:
        self.triple, self.unit = triple, unit
        self._command, self._linking = emulator.split(), linking.split()
        self.place = f"under {self._command[0]}"
        purpose = f"code for {registry.architecture(triple)}"
        if not shutil.which(self._command[0]):
            raise LanefitError(f"running {purpose} needs {self._command[0]}: install qemu-user")
        _need_module("ziglang", f"linking {purpose}")

    def link(self, folder: Path) -> None:
        _link_with_zig(folder, *self._linking, str(_HERE / "driver.c"))

    def start(self, folder: Path) -> tuple[int, str]:
        command = [*self._command, "./program"]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        return done.returncode, done.stderr.decode(errors="replace")

    def trace(self, folder: Path) -> int:
        """With one instruction in each translated block, qemu logs a line for each that runs."""
        usage = subprocess.run([self._command[0], "-h"], capture_output=True, check=False).stdout
        single = "-one-insn-per-tb" if b"one-insn-per-tb" in usage else "-singlestep"
        command = [*self._command, single, "-d", "exec,nochain", "./program"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE) as process:
            assert process.stderr
            return sum(line.startswith(b"Trace") for line in process.stderr)


def runner_for(target: Target, triple: str, stated: Sequence[str] = ()) -> Runner | None:
    """None if nothing runs the code; an error if a tool for it is missing.

    `stated` are the CPUs, features and ranges of `vscale` that the module's functions name.
    """
    is_32_bit_x86 = re.match(r"i[3-6]86", triple)  # which shares its targets with x86-64
    triple = target.triple or triple or client.host()[0]
    architecture = registry.architecture(triple)
    if is_32_bit_x86:
        linking = "-target x86-linux-musl"
        return Qemu("i686-unknown-linux-gnu", "qemu-i386 -cpu max", linking, "instructions")
    if registry.same_architecture(triple, client.host()[0]):
        if reason := registry.why_host_cannot_run(target):
            raise HostLacksError(reason)
        return Host()
    if triple.startswith("wasm32"):
        return Wasmtime()
    machines = ",".join([target.cpu, target.features, *stated])
    vscale = max(map(int, re.findall(r"vscale_range\((\d+)", machines)), default=1)
    if architecture == "aarch64":
        emulator = f"qemu-aarch64 -cpu max,sve-default-vector-length={16 * vscale}"
        linking = "-target aarch64-linux-musl"
        return Qemu("aarch64-unknown-linux-gnu", emulator, linking, "instructions")
    if architecture == "arm":
        linking = "-target arm-linux-musleabihf -mcpu=cortex_a15"
        return Qemu("armv7a-unknown-linux-gnueabihf", "qemu-arm -cpu max", linking, "instructions")
    if triple.startswith("riscv64"):
        lengths = map(int, re.findall(r"\+zvl(\d+)b", machines))
        bits = max(target.register_bits, 64 * vscale, *lengths)
        emulator = f"qemu-riscv64 -cpu rv64,v=true,vlen={bits},vext_spec=v1.0"
        linking = "-target riscv64-linux-musl"
        return Qemu("riscv64-unknown-linux-gnu", emulator, linking, "instructions")
    # qemu has neither HVX's 64-byte mode nor the instructions after v67, and may ignore them.
    too_new = re.search(r"length64b|v(?:6[89]|[7-9]\d)", machines)
    if architecture == "hexagon" and not too_new:
        linking = "-target hexagon-linux-musl -mcpu=hexagonv66"
        return Qemu("hexagon-unknown-linux-musl", "qemu-hexagon -cpu v67", linking, "packets")
    return None
