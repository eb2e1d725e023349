"""The hooks by which one function gets lanefit's libraries, while all others keep Numba's."""

from __future__ import annotations

import copy
import warnings
from typing import Any

from numba.core import caching, compiler, errors, lowering, registry

from lanefit import __version__
from lanefit.tools.njit.library import Library

# What Numba calls the libraries that hold the body of a parallel loop, and that wrap it.
_PARALLEL = ("__numba_parfor_gufunc", "_GufuncWrapper", "parallelgufuncwrapper")


class Compiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        state, codegen = self.state, self.state.targetctx.codegen()
        state.library = library = Library(codegen, function.__qualname__)
        library.enable_object_caching()

        def create_library(name: str, **options: Any) -> Any:
            if not any(each in name for each in _PARALLEL):
                return codegen.create_library(name, **options)
            return Library(codegen, name)

        if state.flags.auto_parallel.enabled:
            own = copy.copy(codegen)
            own.create_library = create_library
            state.targetctx = state.targetctx.subtarget(_internal_codegen=own)
        return super().compile_extra(function)


class ExplainingCompiler(Compiler):
    """It adds line numbers, and nothing else of what `debug=True` does."""

    def compile_extra(self, function: Any) -> Any:
        self.state.flags.debuginfo = self.state.flags.dbg_directives_only = True
        self.state.targetctx = self.state.targetctx.subtarget(enable_debuginfo=True)
        from unittest import mock

        # Numba would read the source for its prologue's line, and fail on a byte order mark. It
        # does without, with a warning.
        with (
            mock.patch.object(lowering, "get_func_body_first_lineno", return_value=None),
            warnings.catch_warnings(action="ignore", category=errors.NumbaDebugInfoWarning),
        ):
            return super().compile_extra(function)


class _CacheFiles(caching.CompileResultCacheImpl):
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.lanefit-{__version__}"


class _Cache(caching.FunctionCache):
    _impl_class = _CacheFiles


class Dispatcher(registry.CPUDispatcher):
    def __init__(
        self,
        py_func: Any,
        locals: Any = None,  # noqa: A002 - Numba passes it by this name
        targetoptions: Any = None,
        pipeline_class: type[Compiler] = Compiler,
    ) -> None:
        super().__init__(py_func, locals, targetoptions, pipeline_class)

    def enable_caching(self) -> None:
        self._cache = _Cache(self.py_func)
