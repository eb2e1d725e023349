"""Links object code into this process."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import threading
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from lanefit.errors import LanefitError
from lanefit.llvm import client, elf

_library_names = (f"lanefit{number}" for number in itertools.count())
_lock = threading.Lock()


@cache
def _engine() -> Any:
    import llvmlite.binding as llvm  # only here does the caller's process need it

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in ("libm.so.6", "libgcc_s.so.1"):  # for the helpers that LLVM's code calls
        open_library(name)
    return llvm.create_lljit_compiler(use_jit_link=True)


def open_library(name: str) -> None:
    """If that fails, the functions that code needs of it are reported as missing."""
    with contextlib.suppress(OSError):
        ctypes.CDLL(name, ctypes.RTLD_GLOBAL)


def link(code: bytes, exports: Iterable[str], imports: Mapping[str, int]) -> Any:
    """Gives the addresses by name. The code is unloaded when that object is discarded."""
    import llvmlite.binding as llvm

    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name in exports:
        builder.export_symbol(name)
    with _lock:
        engine, process, missing = _engine(), ctypes.CDLL(None), []
        for name, is_weak in elf.undefined_symbols(code):
            if name in imports:
                builder.import_symbol(name, imports[name])
            elif not (is_weak or hasattr(process, name)):
                missing.append(name)
        if missing:
            raise LanefitError(
                f"the code calls {', '.join(sorted(missing))}, which this process does not have;"
                " `symbols` can give addresses"
            )
        try:
            return builder.link(engine, next(_library_names))
        except RuntimeError as error:
            raise LanefitError(f"the code cannot be loaded: {error}") from None


def link_glue(text: str, exports: Iterable[str], imports: Mapping[str, int]) -> Any:
    """Likewise for scalar IR of lanefit's own, which gains little from a higher level."""
    return link(client.emit(text, client.host()[0], "", "", level=1), exports, imports)
