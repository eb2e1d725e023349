"""Writes src/lanefit/intrinsics/data/ from the definitions in Debian's llvm-22-dev.

TableGen has already worked out each intrinsic's types as a list of codes, the very list that LLVM
matches calls against. This spells those lists in the words that `intrinsics.table` reads.
"""

import argparse
import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DATA = Path(__file__).parent.parent / "src" / "lanefit" / "intrinsics" / "data"
HEADER = (
    "# Written by scripts/generate_intrinsics.py from LLVM 22's Intrinsics.td"
    " (Apache-2.0 WITH LLVM-exception).\n"
)
FIXED = {
    "F16": "half",
    "BF16": "bfloat",
    "F32": "float",
    "F64": "double",
    "F128": "fp128",
    "PPCF128": "ppc_fp128",
    "PTR": "ptr",
    "EXTERNREF": "ptr addrspace(10)",
    "FUNCREF": "ptr addrspace(20)",
    "MMX": "<1 x i64>",
    "AMX": "x86_amx",
    "AARCH64_SVCOUNT": 'target("aarch64.svcount")',
    "TOKEN": "token",
    "METADATA": "metadata",
    "EMPTYSTRUCT": "{}",
    "VARARG": "...",
    "Done": "",
}
DERIVED = {
    "EXTEND_ARG": "extended {}",
    "TRUNC_ARG": "truncated {}",
    "VEC_ELEMENT": "element {}",
    "SUBDIVIDE2_ARG": "subdivided {} 2",
    "SUBDIVIDE4_ARG": "subdivided {} 4",
    "VEC_OF_BITCASTS_TO_INT": "integers {}",
}
SLOT_KINDS = {0: "any", 1: "int", 2: "float", 3: "vector", 4: "pointer", 7: "same"}
Records = dict[str, Any]


def spell(code: int, rest: Iterator[int], names: dict[int, str]) -> str:
    """The descriptor that starts with `code`. A slot comes packed: its number << 3 | its kind."""

    def inner() -> str:
        return spell(next(rest), rest, names)

    match name := names[code]:
        case "ARG":
            slot, kind = divmod(next(rest), 8)
            return f"{SLOT_KINDS[kind]} {slot}"
        case "SAME_VEC_WIDTH_ARG":
            slot, lane = next(rest) >> 3, inner()
            assert lane == f"element {slot}" or " " not in lane, "a lane from another slot"
            return f"shaped {slot} {lane}"
        case "ONE_NTH_ELTS_VEC_ARG":
            return f"part {next(rest)} {next(rest)}"
        case "VEC_OF_ANYPTRS_TO_ELT":
            return f"pointers {next(rest)} {next(rest)}"
        case "ANYPTR":
            return f"ptr addrspace({next(rest)})"
        case "SCALABLE_VEC":
            return f"<vscale x {inner()[1:]}"
        case "STRUCT":
            return ", ".join([inner() for _ in range(next(rest) + 2)])
    if re.fullmatch(r"I\d+", name):
        return name.lower()
    if re.fullmatch(r"V\d+", name):
        return f"<{name[1:]} x {inner()}>"
    return DERIVED[name].format(next(rest) >> 3) if name in DERIVED else FIXED[name]


def signature(intrinsic: Records, records: Records, names: dict[int, str]) -> str:
    codes = iter(records[intrinsic["TypeInfo"]["def"]]["TypeSig"])
    result, *parameters = [spell(code, codes, names) for code in codes] or [""]
    for listed in intrinsic["IntrProperties"]:
        if "ImmArg" in (each := records[listed["def"]])["!superclasses"]:
            place = each["ArgNo"] - 1  # 0 would be the result
            parameters[place] = f"immarg {parameters[place].removeprefix('immarg ')}"
    return f"{', '.join(parameters)} -> {result}".strip()


def tables(tblgen: str, include: str) -> dict[str, str]:
    """The text of each file, by its name."""
    command = [tblgen, "--dump-json", "-I", include, f"{include}/llvm/IR/Intrinsics.td"]
    records = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    instances = records["!instanceof"]
    names = {records[each]["Number"]: each.removeprefix("IIT_") for each in instances["IIT_Base"]}
    grouped: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for key in instances["Intrinsic"]:
        intrinsic = records[key]
        name = intrinsic["LLVMName"].removeprefix("llvm.") or key[4:].replace("_", ".")
        table = grouped[intrinsic["TargetPrefix"] or "generic"]
        table[signature(intrinsic, records, names)].append(name)
    return {
        f"{prefix}.txt": HEADER
        + "".join(f"{key} = {' '.join(sorted(table[key]))}\n" for key in sorted(table))
        for prefix, table in grouped.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tblgen", default="llvm-tblgen-22")
    parser.add_argument("--include", default="/usr/include/llvm-22")
    parser.add_argument("--output", type=Path, default=DATA)
    options = parser.parse_args()
    for name, text in tables(options.tblgen, options.include).items():
        (options.output / name).write_text(text, encoding="ascii")


if __name__ == "__main__":
    main()
