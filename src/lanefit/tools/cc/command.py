"""A clang command line, taken apart just far enough to run it in stages."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

# The options whose value may be the next word, which must then not be taken for an input.
# These tables are sets, since compiling a long pattern would be a good part of the start-up.
_TAKES_A_VALUE = frozenset(
    """
    -A -B -D -F -G -I -L -T -U -b -e -l -u -z -MF -MJ -MQ -MT -Xanalyzer -Xassembler -Xclang
    -Xclangas -Xlinker -Xpreprocessor -idirafter -iframework -iframeworkwithsysroot -imacros
    -imultilib -include -include-pch -iprefix -iquote -isysroot -isystem -isystem-after -ivfsoverlay
    -iwithprefix -iwithprefixbefore -iwithsysroot -install_name -arch -cxx-isystem -dependency-dot
    -dependency-file -dumpdir -mllvm -resource-dir -rpath -target -stdlib++-isystem -meabi
    -mthread-model -ccc-gcc-name -fdebug-compilation-dir -vfsoverlay -ftrapv-handler
    -fmodules-user-build-path -fmodule-implementation-of -gen-cdb-fragment-path -framework
    -weak_framework -filelist -force_load -undefined -bundle_loader -current_version
    -compatibility_version -exported_symbols_list -unexported_symbols_list -serialize-diagnostics
    -working-directory --serialize-diagnostics --config --param --sysroot --std --stdlib --rtlib
    --prefix --define-macro --undefine-macro --include --imacros --include-directory
    --library-directory --for-linker --force-link
    """.split()
)
_MAKES_NO_CODE = frozenset(
    """
    -E -M -MM -### -fsyntax-only -fdriver-only -emit-ast -dumpmachine -dumpversion --version
    --analyze --precompile --preprocess --dependencies --user-dependencies
    """.split()
)
_ONLY_ASKS = ("-cc1", "-rewrite-", "-help", "--help", "-print-", "--print-")
# How the options begin under which a source is more than one module of IR, or cannot be staged.
_CANNOT_BE_STAGED = tuple(
    """
    --offload-arch= -fopenmp-targets= -fsycl -ffat-lto-objects -fsplit-lto-unit -fembed-bitcode
    -fwhole-program-vtables -working-directory -save-temps --save-temps -fmodule-output
    -fthinlto-index= -fthin-link-bitcode=
    """.split()
)
_OTHER_SOURCES = frozenset(
    ".cppm .ccm .cxxm .c++m .pcm .cu .hip .cl c++-module cuda hip cl".split()
)
_SOURCE_SUFFIXES = frozenset(
    ".c .i .cc .cp .cpp .cxx .c++ .C .CC .CPP .CXX .C++ .ii .m .mm".split()
)
_SOURCE_LANGUAGES = frozenset(
    """
    c c++ objective-c objective-c++ cpp-output c-cpp-output c++-cpp-output objective-c-cpp-output
    objective-c++-cpp-output
    """.split()
)
_INSTRUMENTS = tuple(
    """
    -fsanitize= -fsanitize-coverage= -fprofile-generate -fprofile-instr-generate -fprofile-arcs
    -fcs-profile-generate -coverage --coverage -fmemory-profile -fpass-plugin= -finstrument-function
    """.split()
)
_VECTORIZING = ("-fvectorize", "-ftree-vectorize", "-fno-vectorize", "-fno-tree-vectorize")
_ABOUT_LTO = ("-flto", "-fno-lto")
_SHORT_FORMS = {"--compile": "-c", "--assemble": "-S", "--output": "-o", "--language": "-x"}
_WORD = r"""(?s)(?:\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\S)+"""
_QUOTING = r"""(?s)\\(.)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'"""

Option = tuple[str, ...]  # with its value, if that is a word of its own


class Input:
    def __init__(self, path: str, language: str = "") -> None:
        self.path = path
        self.language = language  # as -x gave it
        self.stem, self.suffix = os.path.splitext(os.path.basename(path))

    @property
    def is_source(self) -> bool:
        if self.language:
            return self.language in _SOURCE_LANGUAGES
        return self.suffix in _SOURCE_SUFFIXES

    @property
    def words(self) -> list[str]:
        return ["-x", self.language, self.path] if self.language else [self.path]


class Command:
    def __init__(self, compiler: list[str], arguments: list[str]) -> None:
        self.compiler = compiler  # more than one word for `zig cc`
        self.arguments = arguments  # as they were given
        self.items: list[Option | Input] = []  # in order, which a linker needs
        self.output = ""
        self.stage = ""  # -c or -S; empty if the call links

    @staticmethod
    def parse(words: Sequence[str]) -> Command:
        length = _compiler_length(words)
        command, language = Command(list(words[:length]), list(words[length:])), ""
        rest = expanded(words[length:])
        for word in map(_shortened, rest):
            if word.startswith("-o") and not word.startswith(("-obj", "-offload", "-order_")):
                command.output = word[2:] or next(rest, "")
            elif word.startswith("-x"):
                language = (word[2:] or next(rest, "")).removeprefix("none")
            elif word in ("-c", "-S"):
                command.stage = "-S" if "-S" in (word, command.stage) else word
            elif word in _TAKES_A_VALUE or word.startswith("-Xarch_"):
                command.items.append((word, next(rest, "")))
            elif word.startswith("-") and word != "-":
                command.items.append((word,))
            else:
                command.items.append(Input(word, language))
        return command

    @property
    def inputs(self) -> list[Input]:
        return [item for item in self.items if isinstance(item, Input)]

    @property
    def sources(self) -> list[Input]:
        return [each for each in self.inputs if each.is_source]

    @property
    def names(self) -> list[str]:
        """The options, without their separate values."""
        return [item[0] for item in self.items if isinstance(item, tuple)]

    def named(self, pattern: str) -> list[str]:
        return [name for name in self.names if re.fullmatch(pattern, name)]

    def last(self, pattern: str) -> str:
        """Of options that override each other, the one that counts."""
        return "".join(self.named(pattern)[-1:])

    @property
    def is_zig(self) -> bool:
        return self.compiler[-1] in ("cc", "c++") and len(self.compiler) > 1

    def options(self, *, only: str = ".*", without: str = "") -> list[str]:
        """The words of the options whose names the two patterns select."""
        options = (item for item in self.items if isinstance(item, tuple))
        chosen = (each for each in options if re.fullmatch(f"(?s:{only})", each[0]))
        return [word for each in chosen if not re.fullmatch(without, each[0]) for word in each]

    @property
    def makes_code(self) -> bool:
        is_refused = self.stage and self.output and len(self.inputs) > 1
        only_asks = any(
            each in _MAKES_NO_CODE or each.startswith(_ONLY_ASKS) for each in self.names
        )
        return not (is_refused or only_asks)

    @property
    def is_for_msvc(self) -> bool:
        program = os.path.basename(self.compiler[-1]).lower()
        return (
            f"{program}.".startswith(("clang-cl.", "clang-cl-")) or "--driver-mode=cl" in self.names
        )

    @property
    def obstacle(self) -> str:
        """What keeps lanefit from the sources, if anything does."""
        for each in self.inputs:
            if (each.language or each.suffix) in _OTHER_SOURCES:
                return f"the language of '{each.path}'"
        if not self.sources:
            return ""
        if self.names.count("-arch") > 1:
            return "more than one -arch"
        for name in self.names:
            is_cfi = name.startswith("-fsanitize=") and ",cfi" in name.replace("=", ",")
            if is_cfi or name.startswith(_CANNOT_BE_STAGED):
                return name
        return ""

    @property
    def uses_lto(self) -> bool:
        return self._lto.startswith("-flto")

    @property
    def vectorizes_when_linking(self) -> bool:
        return self._lto == "-flto=thin" or (self.uses_lto and "-funified-lto" in self.names)

    @property
    def _lto(self) -> str:
        choices = (each for each in self.names[::-1] if each.partition("=")[0] in _ABOUT_LTO)
        return next(choices, "")

    @property
    def level(self) -> str:
        return next(
            (each for each in self.names[::-1] if each[:2] == "-O" and each[2:5] != "bjC"), ""
        )

    @property
    def widens(self) -> bool:
        names, level = self.names, self.level.removeprefix("-O")
        choice = next((each for each in names[::-1] if each in _VECTORIZING), "")
        is_off = choice.startswith("-fno-") or any(each.startswith(_INSTRUMENTS) for each in names)
        return (level == "fast" or (level.isdecimal() and int(level) >= 2)) and not is_off

    def asks_for_remarks(self, option: str) -> bool:
        """Whether the pattern of -Rpass or -Rpass-missed, one of POSIX, matches lanefit."""
        last = self.last(f"{option}(?:=.*)?|-Rno-{option[2:]}|-R(?:no-)?everything")
        if not last or last.startswith("-Rno-"):
            return False
        pattern = re.sub(r"\[:(?:alpha|alnum|lower|print|graph):\]", "a-z", last.partition("=")[2])
        pattern = re.sub(r"\[:\w+:\]", "0", pattern)  # the other classes have no letter of the name
        try:
            return bool(re.search(pattern, "lanefit"))
        except re.error:
            return "lanefit" in pattern

    @cached_property
    def lists_to_files(self) -> bool:
        """Whether it has -ir-dump-directory, of LLVM 18. Only its path is asked, to save a run."""
        program = self.compiler[0]
        folders = [""] if os.sep in program else os.get_exec_path()
        places = (os.path.join(each, program) for each in folders)
        path = os.path.realpath(next((each for each in places if os.access(each, os.X_OK)), ""))
        _, found, version = path.rpartition("/clang-")
        if path.endswith("/bin/clang"):
            _, found, version = path.removesuffix("/bin/clang").rpartition("/llvm-")
        return (
            len(self.compiler) == 1 and bool(found) and version.isdecimal() and int(version) >= 18
        )

    def output_for(self, source: Input) -> str:
        """Where the compiler puts the code for a source, or the program that it goes into."""
        if self.output or not self.stage:
            return self.output or "a.out"
        if self.stage == "-S":
            suffix = ".ll" if self.named("-emit-llvm") else ".s"
        else:
            suffix = ".bc" if self.named("-emit-llvm") else ".o"
        return source.stem + suffix


def _compiler_length(words: Sequence[str]) -> int:
    """`clang`, `ccache clang`, `zig cc` or `python -m ziglang c++`."""
    for position, word in enumerate(words[1:4], 1):
        before = os.path.basename(words[position - 1])
        if (word in ("cc", "c++") and "zig" in before) or before in ("ccache", "sccache"):
            return position + 1 + (words[position + 1 : position + 2] in (["cc"], ["c++"]))
    return 1


def _shortened(word: str) -> str:
    name, _, value = word.partition("=")
    return _SHORT_FORMS[name] + value if name in _SHORT_FORMS else word


def expanded(words: Sequence[str], within: tuple[str, ...] = ()) -> Iterator[str]:
    """With each `@file` replaced by its words. One that cannot be read is left to the compiler."""
    for word in words:
        if word.startswith("@") and word not in within and os.path.isfile(word[1:]):
            with open(word[1:], "rb") as file:
                text = os.fsdecode(file.read().removeprefix(b"\xef\xbb\xbf"))
            yield from expanded(list(map(_unquoted, re.findall(_WORD, text))), (*within, word))
        else:
            yield word


def _unquoted(word: str) -> str:
    """As in GNU response files, where a backslash escapes inside either kind of quotes."""
    return re.sub(_QUOTING, lambda m: m[1] or re.sub(r"(?s)\\(.)", r"\1", m[2] or m[3] or ""), word)
