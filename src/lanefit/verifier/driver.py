"""The driver for code that runs on this machine or in wasmtime. programs.py describes its files.

It is a script that imports nothing of lanefit. It forks for each request, so that a crash costs
no new start of Python, and answers with the child's exit status.
"""

import contextlib
import ctypes
import mmap
import os
import pickle
import resource
import signal
import struct
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

_PAGE = 1 << 16
_LOW, _HIGH = 0x5000_0000, 0x7FFF_0000  # the addresses that segments may have
_FAILED = 99
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_size_t
_libc.mmap.argtypes = [*[ctypes.c_size_t] * 2, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.mprotect.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]

Loaded = tuple[Callable[[int, int, int], None], int]  # the entry point, and where address 0 is


def _native(llvm: Any, entry: str) -> Loaded:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    if _libc.mmap(_LOW, _HIGH - _LOW, 0, flags, -1, 0) != _LOW:
        raise OSError(ctypes.get_errno(), "the driver cannot map its memory")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in ("libm.so.6", "libmvec.so.1", "libsleef.so.3", "libgcc_s.so.1", "libatomic.so.1"):
        with contextlib.suppress(OSError):
            ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    engine = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=False)
    builder = llvm.JITLibraryBuilder().add_object_img(Path("code.o").read_bytes())
    library = builder.add_current_process().export_symbol(entry).link(engine, "code")
    signature = ctypes.CFUNCTYPE(None, ctypes.c_uint32, ctypes.c_size_t, ctypes.c_uint32)
    call: Any = signature(library[entry])
    call.owners = engine, library  # the code lives as long as they do
    return call, 0


def _wasm(wasmtime: Any, entry: str) -> Loaded:
    """A fault inside linear memory is a trap to wasmtime, so guard pages work there too."""
    config = wasmtime.Config()
    config.wasm_relaxed_simd = True
    store = wasmtime.Store(wasmtime.Engine(config))
    linker = wasmtime.Linker(store.engine)
    linker.define_wasi()
    store.set_wasi(wasmtime.WasiConfig())
    exports = linker.instantiate(store, wasmtime.Module.from_file(store.engine, "program")).exports(
        store
    )
    memory, function = exports["memory"], exports[entry]
    memory.grow(store, _HIGH // _PAGE - memory.size(store))
    base = ctypes.addressof(memory.data_ptr(store).contents)
    _libc.mprotect(base + _LOW, _HIGH - _LOW, 0)

    def call(*arguments: int) -> None:
        try:
            function(store, *arguments)
        except (wasmtime.Trap, wasmtime.WasmtimeError) as trap:
            os.write(2, f"trap: {str(trap).strip().rpartition('wasm trap: ')[2]}".encode())
            os._exit(1)

    return call, base


def _drive(call: Callable[[int, int, int], None], base: int) -> None:
    def protect(address: int, size: int, protection: int) -> None:
        start, end = address // _PAGE * _PAGE, -(-(address + size) // _PAGE) * _PAGE
        if _libc.mprotect(base + start, end - start, protection):
            raise OSError(ctypes.get_errno(), "the driver cannot protect its memory")

    with open("jobs", "rb") as jobs, open("replies", "wb") as replies:
        while header := jobs.read(16):
            function, repeats, seconds, count = struct.unpack("<4I", header)
            segments = []
            for _ in range(count):
                address, size, writable = segment = struct.unpack("<3I", jobs.read(12))
                segments.append(segment)
                protect(address, size, _READ_WRITE)
                ctypes.memmove(base + address, jobs.read(size), size)
                protect(address, size, _READ_WRITE if writable else mmap.PROT_READ)
            signal.setitimer(signal.ITIMER_PROF, seconds)
            signal.alarm(10 * seconds)  # code that waits takes no processor time
            start = time.perf_counter_ns()
            call(function, segments[0][0], repeats)
            replies.write(struct.pack("<Q", time.perf_counter_ns() - start))
            for address, size, writable in segments:
                replies.write(ctypes.string_at(base + address, size * writable))
                protect(address, size, 0)
            replies.flush()


def serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        kind, entry, folder = pickle.load(sys.stdin.buffer)
        library = import_module("wasmtime" if kind == "wasm" else "llvmlite.binding")
        if not (child := os.fork()):
            try:
                os.chdir(folder)
                errors = os.open("errors", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
                os.dup2(errors, 1)
                os.dup2(errors, 2)
                _drive(*(_wasm if kind == "wasm" else _native)(library, entry))
            except Exception as error:
                os.write(2, str(error).encode())
                os._exit(_FAILED)
            os._exit(0)
        pickle.dump(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
