"""Counts the instructions that `lanefit scalarize` and opt's Scalarizer leave.

    python benchmarks/scalarizer.py DIRECTORY

DIRECTORY holds .ll files, such as llvm/test/Transforms/Scalarizer of an LLVM checkout.
"""

import subprocess
import sys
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
    print("min-bits  functions  left wide (opt, lanefit)  instructions elsewhere (opt, lanefit)")
    for min_bits in (0, 16, 32):
        pairs = []
        for path in sorted(Path(directory).glob("*.ll")):
            theirs = measure(by_opt(path, min_bits), min_bits)
            ours = measure(lanefit.scalarize(path, min_bits, load_store=True), min_bits)
            pairs += [(theirs[name], ours[name]) for name in theirs]
        wide = [sum(pair[side][1] for pair in pairs) for side in (0, 1)]
        sizes = [sum(pair[side][0] for pair in pairs if not pair[0][1]) for side in (0, 1)]
        print(f"{min_bits:8}  {len(pairs):9}  {wide[0]:14} {wide[1]:9}  {sizes[0]:27} {sizes[1]:9}")


if __name__ == "__main__":
    main(*sys.argv[1:])
