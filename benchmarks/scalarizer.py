"""Verifies `lanefit scalarize`, and counts the instructions that it and opt's Scalarizer leave.

    python benchmarks/scalarizer.py DIRECTORY

DIRECTORY holds .ll files, such as llvm/test/Transforms/Scalarizer of an LLVM checkout.
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import lanefit
from lanefit.ir.module import Module

# What remains to take an argument apart, or to put a result together.
_GLUE = ("extractelement", "insertelement", "shufflevector", "extractvalue", "insertvalue")
_BOUNDARIES = ("call", "invoke", "ret", "ordered.load", "ordered.store", "#dbg")


def measure(text, min_bits):
    """For each function: its instructions, and whether any computes on too wide a vector."""
    module, functions = Module(text), {}
    for definition in module.definitions():
        function = definition.parse()
        instructions = [inst for inst in function.instructions() if inst.op != "#dbg"]
        too_wide = any(
            module.data_layout.bits(type_) > min_bits
            for inst in instructions
            if inst.op not in _GLUE + _BOUNDARIES
            for value in (inst, *inst.operands)
            for type_ in value.type.vectors()
        )
        functions[function.name] = len(instructions), too_wide
    return functions


def by_opt(path, min_bits):
    passes = f"-passes=scalarizer<load-store;min-bits={min_bits}>"
    return subprocess.check_output(["opt-22", "-S", passes, path], text=True)


def main(directory):
    for min_bits in (0, 16, 32):
        pairs, verdicts = [], Counter()
        for path in sorted(Path(directory).glob("*.ll")):
            text = lanefit.scalarize(path, min_bits, load_store=True)
            theirs, ours = measure(by_opt(path, min_bits), min_bits), measure(text, min_bits)
            pairs += [(theirs[name], ours[name]) for name in theirs]
            verdicts.update(each.status for each in lanefit.verify(path, against=text).verdicts)
        print(f"min-bits={min_bits}: {len(pairs)} functions")
        print("  behaviour:", ", ".join(f"{count} {status}" for status, count in verdicts.items()))
        for side, tool in enumerate(("opt", "lanefit")):
            wide = sum(pair[side][1] for pair in pairs)
            size = sum(pair[side][0] for pair in pairs if not pair[0][1])
            print(f"  {tool}: {wide} left wide; {size} instructions where opt leaves none wide")


if __name__ == "__main__":
    main(*sys.argv[1:])
