"""The runs of the compiler that one source takes. IR goes between them through pipes, so an output
is whole or absent.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from lanefit.errors import LanefitError, leaving_to_llvm, warn
from lanefit.tools.cc import compiler, listing, side_files
from lanefit.tools.cc.command import Command, Input
from lanefit.tools.cc.engine import load_engine, names_a_machine
from lanefit.tools.cc.shortcut import PlainRun, has_many_loops, is_plain_file

ABOUT_THE_SOURCE = (
    "-M.*|-Wp,.*|--?serialize-diagnostics|--write(?:-user)?-dependencies|-ftime-trace.*"
    "|--?save-stats.*|-gen-cdb-.*"
)
_QUIET = "-Qunused-arguments"  # each stage is also given the options of the others
NO_OPTIMIZER = (_QUIET, "-Xclang", "-disable-llvm-passes")  # it would undo the fitting
# What -emit-llvm means, said past the driver: under -MD, zig cc takes it to mean no output.
_EMIT_IR = ("-fintegrated-as", "-Xclang", "-emit-llvm-bc", "-Xclang", "-emit-llvm-uselists")
_ABOUT_LTO = "-flto.*|-f(?:no-)?unified-lto|--?target.*|-arch|-m.*"
# The optimizer has been through the module, so it only repeats what the vectorizer needs.
_ONLY_THE_LATE_PASSES = (
    "-mllvm",
    "-opt-disable=inline,ipsccp,called-value-propagation,argpromotion,callsite-splitting,gvn"
    ",jump-threading,correlated-propagation,constraint-elimination,reassociate,dse,memcpyopt"
    ",simple-loop-unswitch,loop-idiom,loop-unroll-full,aggressive-instcombine,libcalls-shrinkwrap"
    ",early-cse,speculative-execution,loop-instsimplify,loop-simplifycfg,indvars,mldst-motion,sccp"
    ",bdce,adce,globalopt,deadargelim,function-attrs",
)
_ONLY_ONCE = (
    rf"{ABOUT_THE_SOURCE}|-R.*|-W.*|-fprofile.*|-f.*optimization-record.*|-ftime-.*|-fstack-usage"
    "|-gsplit-dwarf.*|-ftest-coverage"
)
# Clang 14 has typed pointers, and cannot be trusted with lanefit's opaque ones. lanefit's own LLVM
# finishes its work, and knows nothing of these options.
_TYPED_POINTERS = 14
_ONLY_FOR_CLANG = (
    r"-emit-llvm|-gsplit-dwarf.*|-fstack-usage|-fstack-size-section|-femulated-tls|-Wa,.*|-masm=.*"
    r"|-fno-integrated-as|-fbasic-block-sections=.*|-mllvm|-fxray-instrument|-fsjlj-exceptions"
    r"|-fwasm-exceptions|-mfloat-abi=.*|-mcmodel=tiny|-fropi|-frwpi|-mtls-size=.*"
)


class Stages:
    def __init__(self, command: Command, source: Input, settings: Mapping[str, str]) -> None:
        self.command, self.source, self.settings = command, source, settings
        self._output = command.output_for(source)
        self.version = 0  # of the compiler's LLVM
        self.early = b""  # the listing; there is none if the compiler's passes are turned off
        self.untouched = (
            b""  # the bitcode that the compiler would generate code from, if it got so far
        )

    @property
    def is_current(self) -> bool:
        return self.version == listing.VERSIONS[-1]

    @property
    def reads_our_ir(self) -> bool:
        return self.version > _TYPED_POINTERS

    @property
    def _work_arounds(self) -> list[str]:
        """A Hexagon packet that loads what it has just stored can give the old value under qemu."""
        is_needed = b'\ntarget triple = "hexagon' in self.early and not self.command.uses_lto
        return ["-mllvm", "-slot1-store-slot0-load=0"] * is_needed

    def compile(self) -> None:
        self.optimize()
        with leaving_to_llvm(f"'{self.source.path}'"):
            if improved := self._improved():
                self._generate_improved_code(improved)
                return
        self._generate_own_output()

    def overtake(self, plain: PlainRun) -> bool:
        """Like `compile`, with a paused run for the first stage. Returns whether it succeeded."""
        self.early, self.version = plain.listing, listing.stated_version(plain.listing)
        improved = ""
        with leaving_to_llvm(f"'{self.source.path}'"):
            improved = self._improved()
        if not improved:
            return plain.keep()
        plain.end()
        self._list_dependencies()
        with leaving_to_llvm(f"'{self.source.path}'"):
            self._generate_improved_code(improved)
            return True
        self._generate_own_output()
        return True

    def _list_dependencies(self) -> None:
        """The compiler writes them down last, so a run that was cut short has not."""
        command = self.command
        if command.named("-MM?D"):
            options = [*command.options(), *side_files.naming_options(command, self.source)]
            only_those = [_QUIET, "-w", "-E", "-Xclang", "-Eonly", "-o", os.devnull]
            compiler.run(command.compiler, [*options, *only_those, *self.source.words])

    def _generate_own_output(self) -> None:
        """What the compiler makes of the source without lanefit."""
        if not self.untouched:
            compiler.run(self.command.compiler, self.command.arguments)
        elif self.command.uses_lto and self.command.stage == "-c" and is_plain_file(self._output):
            _write_whole(self._output, self.untouched)
        else:
            self._generate_code(self.untouched)

    def prepare_for_linking(self, folder: Path) -> list[str]:
        """The words that stand for the source. Files that the compiler names after its input, such
        as a .dwo, keep their names.
        """
        self.optimize()
        suffix, content, options = ".bc", self.untouched, []
        with leaving_to_llvm(f"'{self.source.path}'"):
            if (improved := self._improved()) and self.reads_our_ir:
                content = self._for_the_compiler(improved)
                content = content if self.is_current else self.as_bitcode(content)
                options = self._work_arounds
            elif improved:
                suffix, content = ".o", self._own_code(improved)
        file = folder / f"{self.source.stem}{suffix}"
        file.write_bytes(content)
        return [*options, os.fspath(file)]

    def optimize(self) -> None:
        """The first stage, which is also the one that has the front end's messages."""
        with tempfile.TemporaryDirectory(prefix="lanefit-") as folder:
            self._optimize(Path(folder))

    def _optimize(self, folder: Path) -> None:
        command, messages = self.command, bytearray()
        added = [*listing.colours(), *listing.options_for(command)]
        if command.lists_to_files and not command.named("-[fg]record-.*"):
            added += listing.options_for_files(os.fspath(folder))
        if not command.uses_lto:
            added += _EMIT_IR if command.named("-MM?D|-Wp,-M.*|-MJ.*") else ["-emit-llvm"]
        if command.is_zig:  # a result from its cache would come without the listing
            added += [f"-U__lanefit_{os.urandom(8).hex()}"]
        if not command.stage:
            added += [_QUIET, *self._linking_options()]
        options = [*added, *command.options(), "-c", *self.source.words]
        is_named = command.stage and command.named(side_files.NAMED_AFTER_THE_OUTPUT)
        try:
            if is_named and is_plain_file(self._output):
                self.untouched = self._taken_from(self._output, options, messages=messages)
            else:
                options += side_files.naming_options(command, self.source)
                is_needed = command.widens and has_many_loops(self.source)
                meanwhile = load_engine if is_needed else None
                self.untouched = self._output_of(options, messages=messages, meanwhile=meanwhile)
        finally:
            self.early, said = listing.split(bytes(messages))
            for file in folder.iterdir():
                self.early = listing.split(file.read_bytes())[0]
            self.version = compiler.version_of(command.compiler, self.early)
            listing.show(said)
        side_files.restore_database_entry(command, added)

    def _linking_options(self) -> list[str]:
        options = side_files.linking_options(self.command)
        return options if options and compiler.version_of(self.command.compiler) >= 17 else []

    def _improved(self) -> str:
        """Nothing if there is nothing to gain. The engine is only imported if it has work."""
        command, is_moved = self.command, names_a_machine(self.settings)
        if self.early and not (is_moved or listing.shows_work(command, self.early)):
            return ""
        obstacle = "-flto" if command.uses_lto else command.last(_ONLY_FOR_CLANG)
        if obstacle and not self.reads_our_ir:
            warn(
                f"'{self.source.path}' is not widened or fitted: {obstacle} needs clang 15 or later"
            )
            return ""
        load_engine()
        from lanefit.tools.cc.fitting import improve

        return improve(self)

    def as_bitcode(self, ir: bytes) -> bytes:
        """Has the compiler read text of its own version."""
        return self._from_ir(ir, [*self.command.options(only="--?target.*|-arch"), *NO_OPTIMIZER])

    def vectorize(self, text: str) -> bytes:
        """The rest of the compiler's optimizer, on IR from before its vectorizer."""
        options = [*self.command.options(without=_ONLY_ONCE), _QUIET]
        options += _ONLY_THE_LATE_PASSES if self.is_current else ()
        return self._from_ir(self._for_the_compiler(text, is_final=False), options)

    def _from_ir(self, ir: bytes, options: list[str]) -> bytes:
        with self._reading(ir) as (words, given), _expecting_success() as messages:
            return self._output_of([*options, "-w", "-emit-llvm", "-c", *words], given, messages)

    def _for_the_compiler(self, text: str, *, is_final: bool = True) -> bytes:
        from lanefit.llvm import client
        from lanefit.tools.cc import older

        if self.is_current:
            return client.write(text, bitcode=True)
        text = older.rewrite_for(self.version, client.write(text).decode(), self.early)
        if is_final and (probe := older.probe_of_new_intrinsics(text, self.early)):
            options = [*NO_OPTIMIZER, "-w", "-S", "-emit-llvm", "-x", "ir", "-"]
            with _expecting_success() as messages:
                older.check_intrinsics(self._output_of(options, probe.encode(), messages).decode())
        return text.encode()

    def _own_code(self, text: str) -> bytes:
        from lanefit.tools.cc.objects import generate_code

        def is_on(name: str) -> bool:
            return self.command.last(f"-f(?:no-)?{name}-sections") == f"-f{name}-sections"

        return generate_code(
            text,
            function_sections=is_on("function"),
            data_sections=is_on("data"),
            assembly=self.command.stage == "-S",
        )

    def _generate_improved_code(self, text: str) -> None:
        if not self.reads_our_ir:
            _write_whole(self._output, self._own_code(text))
            return
        ir, messages = self._for_the_compiler(text), bytearray()
        try:
            self._generate_code(ir, messages, self._work_arounds)
        except compiler.FailedError:
            # The fault may be the source's, as in inline assembly. Then this fails and says so.
            self._generate_own_output()
            raise _refusal(messages) from None
        listing.show(messages)

    def _generate_code(
        self, ir: bytes, messages: bytearray | None = None, added: Sequence[str] = ()
    ) -> None:
        command = self.command
        if command.uses_lto:  # only the pass that writes the summary is needed
            options = [*command.options(only=_ABOUT_LTO), _QUIET, "-O0"]
        else:
            options = [
                *listing.colours(),
                *command.options(without=ABOUT_THE_SOURCE),
                *NO_OPTIMIZER,
            ]
        options += ["-fno-crash-diagnostics"] * (messages is not None)
        with (
            side_files.keeping_records(command, [self.source]),
            self._reading(ir) as (words, given),
        ):
            arguments = [*options, *added, command.stage, *words, "-o", self._output]
            compiler.run(command.compiler, arguments, given=given, messages=messages)
        side_files.restore_stack_usage(command, self.source)

    def _output_of(
        self,
        arguments: list[str],
        given: bytes | None = None,
        messages: bytearray | None = None,
        meanwhile: Callable[[], None] | None = None,
    ) -> bytes:
        if not self.command.is_zig:
            run = partial(compiler.run, given=given, messages=messages, meanwhile=meanwhile)
            return run(self.command.compiler, [*arguments, "-o", "-"], captures=True)
        with tempfile.TemporaryDirectory(prefix="lanefit-") as folder:  # zig writes only to files
            return self._taken_from(os.path.join(folder, "output.o"), arguments, given, messages)

    def _taken_from(
        self,
        output: str,
        arguments: list[str],
        given: bytes | None = None,
        messages: bytearray | None = None,
    ) -> bytes:
        words = [*arguments, "-o", output]
        try:
            compiler.run(self.command.compiler, words, given=given, messages=messages)
            return Path(output).read_bytes()
        finally:
            Path(output).unlink(missing_ok=True)

    @contextmanager
    def _reading(self, ir: bytes) -> Iterator[tuple[list[str], bytes | None]]:
        """The words that name IR as the input, and what goes to standard input."""
        if not self.command.is_zig:
            yield ["-x", "ir", "-"], ir
            return
        with tempfile.TemporaryDirectory(prefix="lanefit-") as folder:  # zig goes by the suffix
            file = Path(folder, f"{self.source.stem}.bc")
            file.write_bytes(ir)
            yield [os.fspath(file)], None


@contextmanager
def _expecting_success() -> Iterator[bytearray]:
    """For a run on IR that lanefit wrote, whose failure is no fault of the user's."""
    messages = bytearray()
    try:
        yield messages
    except compiler.FailedError:
        raise _refusal(messages) from None


def _refusal(messages: bytearray) -> LanefitError:
    said = messages.decode(errors="replace").strip()
    if "Stack dump:" in said and "error in backend" not in said:
        return LanefitError("the compiler crashes on lanefit's IR")
    return LanefitError(f"the compiler refuses lanefit's IR: {' '.join(said.splitlines()[:2])}")


def _write_whole(name: str, data: bytes) -> None:
    if not is_plain_file(name):
        with open(os.dup(1) if name == "-" else name, "wb") as stream:
            stream.write(data)
        return
    partial_file = Path(f"{name}.{os.getpid()}.tmp")
    try:
        partial_file.write_bytes(data)
        partial_file.replace(name)
    finally:
        partial_file.unlink(missing_ok=True)
