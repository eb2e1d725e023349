"""Writes LLVM 22's text in the words of an earlier version, so that its clang can read it.

The module came from that clang. So only two things must be taken back: what LLVM 22 upgraded
as it read, and what lanefit added. A promise that has no older spelling is dropped, which is safe.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import count

from lanefit.errors import LanefitError

Rewrite = Callable[[re.Match[str]], str]
_STRING = re.compile(r'"[^"\n]*"')
_LAYOUT = r'\ntarget datalayout = "[^"]*"'
_VECTOR = r"<(\d+) x ([^<>]+)>"
_DECLARED = re.compile(r"(?m)^declare [^@\n]*@(llvm\.[\w.]+)\(.*\)")
_ALIGNMENT = re.compile(r" align (\d+)\b")


def with_own_layout(text: str, listing: bytes) -> str:
    """LLVM changes an old data layout as it reads, such as in the alignment of i128."""
    own = re.search(_LAYOUT.encode(), listing)
    return re.sub(_LAYOUT, own[0].decode(), text, count=1) if own else text


def rewrite_for(version: int, text: str, listing: bytes) -> str:
    """`text` is as LLVM prints it."""
    strings: list[str] = []

    def hide(string: re.Match[str]) -> str:
        strings.append(string[0])
        return f'"{len(strings) - 1}"'

    text = _STRING.sub(hide, with_own_layout(text, listing))
    if version < 19:
        text = _with_debug_intrinsics(text)
        text = re.sub(r"(?ms)^define .*?^}", _with_lanes_frozen_before_their_signs, text)
    if version < 17:
        text = _without_local_imports(text)
    if version < 20 and b'\ntarget triple = "x86' in listing:
        text = re.sub(_use_of(r"llvm\.experimental\.vector\.compress\."), _as_x86_compress, text)
    for since, pattern, replacement in _SPELLINGS:
        if version < since:
            text = re.sub(pattern, replacement, text)
    text = _with_words_for_dot_products(text)
    return _STRING.sub(lambda number: strings[int(number[0][1:-1])], text)


def probe_of_new_intrinsics(text: str, listing: bytes) -> str:
    """A module that declares, with no attributes, the intrinsics that the source did not have."""
    lines = (each for each in _DECLARED.finditer(text) if f"@{each[1]}(".encode() not in listing)
    return "".join(f"{line[0]}\n" for line in lines)


def check_intrinsics(probe: str) -> None:
    """LLVM gives attributes to those that it knows. It would call any other as a plain function."""
    if unknown := re.search(r"(?m)^declare [^@\n]*@(llvm\.[\w.]+)\(.*\)$", probe):
        raise LanefitError(f"this clang does not know {unknown[1]}")


def _arguments(text: str) -> list[str]:
    def pieces() -> Iterator[str]:
        depth = start = 0
        for mark in re.finditer(r"[][(){}<>,]", text):
            depth += (mark[0] in "([{<") - (mark[0] in ")]}>")
            if mark[0] == "," and not depth:
                yield text[start : mark.start()].strip()
                start = mark.end()
        yield text[start:].strip()

    return list(pieces())


def _use_of(name: str) -> str:
    """Matches a call or the declaration: what is before the arguments, and those."""
    return rf"(?m)^((?:declare|  )[^@\n]*@{name}[\w.]*\()(.*)\)(?=(?: #\d+)?(?:, !.*)?$)"


def _with_alignment_operand(pointer: int) -> Rewrite:
    def rewrite(use: re.Match[str]) -> str:
        arguments = _arguments(use[2])
        stated = _ALIGNMENT.search(arguments[pointer])
        arguments[pointer] = _ALIGNMENT.sub("", arguments[pointer])
        alignment = "immarg" if use[1].startswith("declare") else stated[1] if stated else "1"
        arguments.insert(pointer + 1, f"i32 {alignment}")
        return f"{use[1]}{', '.join(arguments)})"

    return rewrite


def _with_size_operand(use: re.Match[str]) -> str:
    return f"{use[1]}i64 {'immarg' if use[1].startswith('declare') else '-1'}, {use[2]})"


def _with_typed_splats(line: re.Match[str]) -> str:
    """The second operand of an operator, or a value of a phi, has its type earlier in the line."""

    def rewrite(splat: re.Match[str]) -> str:
        count = re.findall(_VECTOR, line[0][: splat.start()])[-1][0]
        return f"<{', '.join([splat[1]] * int(count))}>"

    return re.sub(r"\bsplat \(([^()]*)\)", rewrite, line[0])


def _as_memory_attributes(effects: re.Match[str]) -> str:
    kinds = {"none": "readnone", "read": "readonly", "write": "writeonly", "readwrite": ""}
    place, _, kind = effects[1].rpartition(": ")
    places = {"": "", "argmem": "argmemonly", "inaccessiblemem": "inaccessiblememonly"}
    return f" {places[place]} {kinds[kind]}" if place in places else ""


def _without_place(place: str) -> Rewrite:
    """An older LLVM counts it as other memory, which is where the upgrade took it from."""

    def rewrite(effects: re.Match[str]) -> str:
        kept = [each for each in effects[1].split(", ") if not each.startswith(place)]
        return f" memory({', '.join(kept)})" if kept else ""

    return rewrite


def _as_x86_compress(use: re.Match[str]) -> str:
    lanes, mask, rest = _arguments(use[2])
    start = use[1].replace("experimental.vector.compress", "x86.avx512.mask.compress")
    return f"{start}{lanes}, {rest}, {mask})"


_FLAGS = r"(?: (?:fast|nnan|ninf|nsz|arcp|contract|afn|reassoc))+"
_SPELLINGS: list[tuple[int, str, str | Rewrite]] = [  # each with the version that brought it
    (22, r" nocreateundeforpoison\b", ""),
    (22, _use_of(r"llvm\.masked\.(?:load|gather)\."), _with_alignment_operand(0)),
    (22, _use_of(r"llvm\.masked\.(?:store|scatter)\."), _with_alignment_operand(1)),
    (22, _use_of(r"llvm\.lifetime\."), _with_size_operand),
    (22, r" memory\(([^()]*)\)", _without_place("target_mem")),
    (21, r" memory\(([^()]*)\)", _without_place("errnomem")),
    (21, r"(@llvm\.thread\.pointer)\.p0", r"\1"),
    (21, r" captures\(none\)", " nocapture"),
    (21, r" captures\([^()]*\)", ""),
    (20, r"\bicmp samesign\b", "icmp"),
    (20, rf"( = fp(?:trunc|ext)){_FLAGS}", r"\1"),
    (19, r"\b(getelementptr(?: inbounds)?)(?: nusw)?(?: nuw)?(?: inrange\([^()]*\))?", r"\1"),
    (19, r"( = trunc)(?: nuw)?(?: nsw)?", r"\1"),
    (19, r" = uitofp nneg\b", " = uitofp"),
    (19, r" range\(i\d+ [^()]*\)", ""),
    (19, r"@llvm\.(vector\.(?:reverse|splice|(?:de)?interleave2))", r"@llvm.experimental.\1"),
    (19, r"(@llvm\.(?:eh\.typeid\.for|va_start|va_end|va_copy))\.p0", r"\1"),
    (18, r"(@llvm\.stack(?:save|restore))\.p0", r"\1"),
    (18, r"(?m)^.*\bsplat \(.*", _with_typed_splats),
    (18, r" = or disjoint\b", " = or"),
    (18, r" = zext nneg\b", " = zext"),
    (16, r" memory\(([^()]*)\)", _as_memory_attributes),
]


def _with_debug_intrinsics(text: str) -> str:
    declarations = {}

    def rewrite(record: re.Match[str]) -> str:
        *operands, place = _arguments(record[2])
        callee = f"void @llvm.dbg.{record[1]}"
        declarations[callee] = f"\ndeclare {callee}({', '.join(['metadata'] * len(operands))})\n"
        return (
            f"  call {callee}({', '.join(f'metadata {each}' for each in operands)}), !dbg {place}"
        )

    text = re.sub(r"(?m)^ +#dbg_(\w+)\((.*)\)$", rewrite, text)
    return text + "".join(declarations.values())


def _with_lanes_frozen_before_their_signs(function: re.Match[str]) -> str:
    """An older back end does not see through a frozen mask to the lanes whose signs it holds."""
    tests = re.findall(r"(%\S+) = icmp slt (<[^<>]+>) (%\S+), zeroinitializer", function[0])
    signs, numbers = {mask: (type_, lanes) for mask, type_, lanes in tests}, count()

    def rewrite(freeze: re.Match[str]) -> str:
        if freeze[2] not in signs:
            return freeze[0]
        (type_, lanes), frozen = signs[freeze[2]], f"%lanefit.frozen.{next(numbers)}"
        test = f"icmp slt {type_} {frozen}, zeroinitializer"
        return f"{frozen} = freeze {type_} {lanes}\n  {freeze[1]} = {test}"

    return re.sub(r"(%\S+) = freeze <\d+ x i1> (%[^\s,]+)", rewrite, function[0])


def _without_local_imports(text: str) -> str:
    """LLVM 22 moves a function's `using` declarations to where an older one finds them invalid."""
    imports = set(re.findall(r"(?m)^(!\d+) = (?:distinct )?!DIImportedEntity\(", text))
    lists = set(re.findall(r"retainedNodes: (!\d+)", text))

    def rewrite(node: re.Match[str]) -> str:
        kept = (each for each in node[2].split(", ") if each not in imports)
        return f"{node[1]} = !{{{', '.join(kept)}}}" if node[1] in lists else node[0]

    return re.sub(r"(?m)^(!\d+) = !\{(.*)\}$", rewrite, text) if imports else text


def _with_words_for_dot_products(text: str) -> str:
    """Before LLVM 22, the factors of x86's dot products had the type of their sum."""
    casts = 0

    def rewrite(use: re.Match[str]) -> str:
        nonlocal casts
        total, *factors = _arguments(use[2])
        words = total[: total.index(">") + 1]
        if use[1].startswith("declare"):
            return f"{use[1]}{words}, {words}, {words})"
        lines = ""
        for position, factor in enumerate(factors):
            casts += 1
            lines += f"  %lanefit.words.{casts} = bitcast {factor} to {words}\n"
            factors[position] = f"{words} %lanefit.words.{casts}"
        return f"{lines}{use[1]}{', '.join([total, *factors])})"

    return re.sub(_use_of(r"llvm\.x86\.avx\w+\.vpdp[bw]"), rewrite, text)
