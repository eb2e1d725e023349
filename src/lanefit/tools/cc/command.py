"""A clang command line, taken apart just far enough to run it in stages."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# The options whose value may be the next word, which must then not be taken for an input.
_TAKES_A_VALUE = re.compile(
    r"-[ABDFGILTUbeluz]|-M[FJQT]|-X(?:analyzer|arch_\w+|assembler|clang|clangas|linker|preprocessor)"
    r"|-i(?:dirafter|framework|frameworkwithsysroot|macros|multilib|nclude|nclude-pch|prefix|quote"
    r"|sysroot|system|system-after|vfsoverlay|withprefix|withprefixbefore|withsysroot|nstall_name)"
    r"|-(?:arch|cxx-isystem|dependency-dot|dependency-file|dumpdir|mllvm|resource-dir|rpath|target"
    r"|stdlib\+\+-isystem|meabi|mthread-model|ccc-gcc-name|fdebug-compilation-dir|vfsoverlay"
    r"|ftrapv-handler|fmodules-user-build-path|fmodule-implementation-of|gen-cdb-fragment-path"
    r"|framework|weak_framework|filelist|force_load|undefined|bundle_loader|current_version"
    r"|compatibility_version|exported_symbols_list|unexported_symbols_list)"
    r"|--?serialize-diagnostics|--(?:config|param|sysroot|std|stdlib|rtlib|prefix|define-macro"
    r"|undefine-macro|include|imacros|include-directory|library-directory|for-linker|force-link)"
)
# Calls that make no code, and those whose output is not one module of IR.
_NOT_FOR_US = (
    r"-E|-MM?|-###|-fsyntax-only|-fdriver-only|-cc1\w*|-emit-ast|-rewrite-\S+|--?help\S*|--?print-\S+"
    r"|-dump(?:machine|version)|--(?:version|analyze|precompile|preprocess|(?:user-)?dependencies)"
    r"|--offload-arch=\S+|-fopenmp-targets=\S+|-fsycl|-ffat-lto-objects|-fsplit-lto-unit"
    r"|-fwhole-program-vtables|-fsanitize=(?:\S*,)?cfi\S*|-working-directory\S*"
    r"|--?save-temps\S*|-fembed-bitcode\S*"
)
_SOURCE_SUFFIXES = frozenset(
    ".c .i .cc .cp .cpp .cxx .c++ .C .CC .CPP .CXX .C++ .ii .m .mm".split()
)
_SOURCE_LANGUAGES = re.compile(r"(?:objective-)?c(?:\+\+)?(?:-cpp-output)?|cpp-output")
_SHORT_FORMS = {"--compile": "-c", "--assemble": "-S", "--output": "-o", "--language": "-x"}
_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\S)+""", re.DOTALL)
_QUOTING = re.compile(r"""\\(.)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'""", re.DOTALL)

Option = tuple[str, ...]  # with its value, if that is a word of its own


@dataclass(frozen=True, eq=False)
class Input:
    path: str
    language: str = ""  # as -x gave it

    @property
    def is_source(self) -> bool:
        if self.language:
            return bool(_SOURCE_LANGUAGES.fullmatch(self.language))
        return Path(self.path).suffix in _SOURCE_SUFFIXES

    @property
    def words(self) -> list[str]:
        return ["-x", self.language, self.path] if self.language else [self.path]


@dataclass
class Command:
    compiler: list[str]  # more than one word for `zig cc`
    items: list[Option | Input] = field(default_factory=list)  # in order, which a linker needs
    output: str = ""
    stage: str = ""  # -c or -S; empty if the call links

    @staticmethod
    def parse(words: Sequence[str]) -> Command:
        length = _compiler_length(words)
        command, language = Command(list(words[:length])), ""
        rest = _expanded(words[length:])
        for word in map(_shortened, rest):
            if word.startswith("-o") and not word.startswith(("-obj", "-offload", "-order_")):
                command.output = word[2:] or next(rest, "")
            elif word.startswith("-x"):
                language = (word[2:] or next(rest, "")).removeprefix("none")
            elif word in ("-c", "-S"):
                command.stage = "-S" if "-S" in (word, command.stage) else word
            elif _TAKES_A_VALUE.fullmatch(word):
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

    def named(self, pattern: str) -> list[str]:
        """The options that match, without their separate values."""
        names = (item[0] for item in self.items if isinstance(item, tuple))
        return [name for name in names if re.fullmatch(pattern, name)]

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
        is_universal = len(self.named("-arch")) > 1
        return bool(self.sources) and not (is_refused or is_universal or self.named(_NOT_FOR_US))

    @property
    def uses_lto(self) -> bool:
        return self.last(r"-flto(?:=.*)?|-fno-lto").startswith("-flto")

    def output_for(self, source: Input) -> str:
        """Where the compiler puts the code for a source, or the program that it goes into."""
        if self.output or not self.stage:
            return self.output or "a.out"
        if self.stage == "-S":
            suffix = ".ll" if self.named("-emit-llvm") else ".s"
        else:
            suffix = ".bc" if self.named("-emit-llvm") else ".o"
        return Path(source.path).stem + suffix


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


def _expanded(words: Sequence[str], within: tuple[str, ...] = ()) -> Iterator[str]:
    """With each `@file` replaced by its words. One that cannot be read is left to the compiler."""
    for word in words:
        if word.startswith("@") and word not in within and os.path.isfile(word[1:]):
            text = os.fsdecode(Path(word[1:]).read_bytes())
            yield from _expanded(list(map(_unquoted, _WORD.findall(text))), (*within, word))
        else:
            yield word


def _unquoted(word: str) -> str:
    """As in GNU response files, where a backslash escapes inside either kind of quotes."""
    return _QUOTING.sub(lambda m: m[1] or re.sub(r"(?s)\\(.)", r"\1", m[2] or m[3] or ""), word)
