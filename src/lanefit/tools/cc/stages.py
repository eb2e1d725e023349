"""The runs of the compiler that one source takes. IR goes between them through pipes, so nothing
but the finished output is ever written.
"""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from lanefit.tools.cc import compiler
from lanefit.tools.cc.command import Command, Input
from lanefit.tools.cc.records import keeping_records, record_file

ABOUT_THE_SOURCE = "-M.*|-Wp,.*|--?serialize-diagnostics|--write(?:-user)?-dependencies"
_QUIET = "-Qunused-arguments"  # each stage is also given the options of the others
NO_OPTIMIZER = (_QUIET, "-Xclang", "-disable-llvm-passes")  # it would undo the fitting
# What -emit-llvm means, said past the driver: under -MD, zig cc takes it to mean no output.
_EMIT_IR = ("-fintegrated-as", "-Xclang", "-emit-llvm-bc", "-Xclang", "-emit-llvm-uselists")
_ABOUT_LTO = "-flto.*|-f(?:no-)?unified-lto|--?target.*|-arch|-m.*"
# This pass runs once, on the whole module, after inlining and just before the vectorizer.
_LIST_EARLY_IR = ("-mllvm", "-print-before=rpo-function-attrs")
_EARLY_IR = re.compile(
    rb"(?s)(?:; )?\*\*\* IR Dump Before ReversePostOrder[^\n]*\n(.*\n!\d+ = [^\n]*\n)"
)
# The optimizer has been through the module, so it only repeats what the vectorizer needs.
_ONLY_THE_LATE_PASSES = (
    "-mllvm",
    "-opt-disable=inline,ipsccp,called-value-propagation,argpromotion,callsite-splitting,gvn"
    ",jump-threading,correlated-propagation,constraint-elimination,reassociate,dse,memcpyopt"
    ",simple-loop-unswitch,loop-idiom,loop-unroll-full,aggressive-instcombine,libcalls-shrinkwrap",
)
_ONLY_ONCE = rf"{ABOUT_THE_SOURCE}|-R.*|-W.*|-fprofile.*|-f.*optimization-record.*|-ftime-.*"
_COVERAGE = "--?coverage|-ftest-coverage|-fprofile-arcs"
_INSTRUMENTS = (
    r"-fsanitize(?:-coverage)?=.*|-f(?:cs-)?profile(?:-instr)?-generate.*|-fprofile-arcs|--?coverage"
    r"|-fmemory-profile.*|-fpass-plugin=.*|-finstrument-function.*"
)


class Stages:
    def __init__(self, command: Command, source: Input) -> None:
        self.command, self.source = command, source
        self._output = command.output_for(source)
        self._untouched = b""

    @property
    def widens(self) -> bool:
        command = self.command
        level = command.last(r"-O\w*")
        is_off = command.last("-f(?:no-)?(?:tree-)?vectorize").startswith("-fno-")
        is_for_speed = re.fullmatch("-O(?:[2-9]|fast)", level) or (not level and command.is_zig)
        return bool(is_for_speed) and not (is_off or command.named(_INSTRUMENTS))

    def improved(self, settings: Mapping[str, str]) -> bytes:
        """Bitcode, ready for code generation. The engine is only imported if it has work."""
        self._untouched, early = self._optimized()
        bitcode = self._untouched
        has_loops = self.widens and b" = phi " in early
        if early and not has_loops and not re.search(rb"<\d+ x ", early):
            return bitcode
        from lanefit.llvm import client

        client.start()
        from lanefit.tools.cc.fitting import improve

        return improve(self, bitcode, early, settings)

    def _optimized(self) -> tuple[bytes, bytes]:
        """The compiler's own result, and as text what it had before it vectorized, if it did."""
        command = self.command
        options = ["-fcolor-diagnostics"] * (sys.stderr is not None and sys.stderr.isatty())
        options += [*command.options(), *_LIST_EARLY_IR]
        if not command.uses_lto:
            options += _EMIT_IR if command.named("-MM?D|-Wp,-M.*") else ["-emit-llvm"]
        options += self._side_files()
        early = b""

        def without_listing(messages: bytes) -> bytes:
            nonlocal early
            if not (match := _EARLY_IR.search(messages)):
                return messages
            early = match[1]
            return messages[: match.start()] + messages[match.end() :]

        return self._output_of([*options, "-c", *self.source.words], sift=without_listing), early

    def _output_of(
        self,
        arguments: list[str],
        given: bytes | None = None,
        sift: Callable[[bytes], bytes] | None = None,
    ) -> bytes:
        run = partial(compiler.run, self.command.compiler, given=given, sift=sift)
        if not self.command.is_zig:
            return run([*arguments, "-o", "-"], captures=True)
        with tempfile.TemporaryDirectory(prefix="lanefit-") as folder:  # zig writes only to files
            output = Path(folder, "output.o")
            run([*arguments, "-o", os.fspath(output)])
            return output.read_bytes()

    def _side_files(self) -> list[str]:
        """Options that name the files beside an output as the compiler would have."""
        command = self.command
        options = [] if command.stage else [_QUIET]
        if records := record_file(command, self.source):
            options += [f"-foptimization-record-file={records}"]
        if command.named("-MM?D"):
            stem = os.path.splitext(command.output)[0] or Path(self.source.path).stem
            options += [] if command.named("-MF.*") else ["-MF", f"{stem}.d"]
            options += [] if command.named("-M[QT].*") else ["-MQ", command.output or f"{stem}.o"]
        stem = os.path.abspath(os.path.splitext(self._output)[0])
        if not command.stage:
            if command.named(f"{_COVERAGE}|-gsplit-.*") and not command.named("-dumpdir"):
                options += ["-dumpdir", f"{command.output or 'a'}-"]
            return options
        if command.named("--?coverage|-ftest-coverage"):
            options += ["-Xclang", f"-coverage-notes-file={stem}.gcno"]
        if command.named(_COVERAGE) and not command.named("-fprofile-dir=.*"):
            options += ["-Xclang", f"-coverage-data-file={stem}.gcda"]
        return options

    def vectorize(self, bitcode: bytes) -> bytes:
        """The rest of the compiler's optimizer, on IR from before its vectorizer."""
        options = [*self.command.options(without=_ONLY_ONCE), _QUIET, "-w", *_ONLY_THE_LATE_PASSES]
        with self._reading(bitcode) as (words, given):
            return self._output_of([*options, *_EMIT_IR, "-c", *words], given)

    def generate_code(self, bitcode: bytes) -> None:
        command, output = self.command, self._output
        if not command.uses_lto:
            options = [*command.options(without=ABOUT_THE_SOURCE), *NO_OPTIMIZER]
        elif bitcode is self._untouched and command.stage == "-c" and _is_plain_file(output):
            _write_whole(output, bitcode)
            return
        else:  # only the pass that writes the summary is needed
            options = [*command.options(only=_ABOUT_LTO), _QUIET, "-O0"]
        with keeping_records(command, [self.source]), self._reading(bitcode) as (words, given):
            compiler.run(
                command.compiler, [*options, command.stage, *words, "-o", output], given=given
            )

    @contextmanager
    def _reading(self, bitcode: bytes) -> Iterator[tuple[list[str], bytes | None]]:
        """The words that name bitcode as the input, and what goes to standard input."""
        if not self.command.is_zig:
            yield ["-x", "ir", "-"], bitcode
            return
        with tempfile.TemporaryDirectory(prefix="lanefit-") as folder:  # zig goes by the suffix
            file = Path(folder, f"{Path(self.source.path).stem}.bc")
            file.write_bytes(bitcode)
            yield [os.fspath(file)], None


def _is_plain_file(name: str) -> bool:
    is_special = os.path.islink(name) or (os.path.exists(name) and not os.path.isfile(name))
    return name != "-" and not is_special


def _write_whole(name: str, data: bytes) -> None:
    partial_file = Path(f"{name}.{os.getpid()}.tmp")
    try:
        partial_file.write_bytes(data)
        partial_file.replace(name)
    finally:
        partial_file.unlink(missing_ok=True)
