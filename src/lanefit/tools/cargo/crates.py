"""Takes one crate from rustc's bitcode to machine code."""

import os
import sys
from functools import partial

from lanefit.errors import leaving_to_llvm
from lanefit.ir.module import Module
from lanefit.llvm import client
from lanefit.llvm.machine import Options
from lanefit.passes.widen.remarks import Remark
from lanefit.tools.cargo import REMARKS
from lanefit.tools.cc.fitting import Improvement
from lanefit.tools.cc.objects import generate_code
from lanefit.tools.demangling import demangle_remarks, demangled


def machine_code(bitcode: bytes, name: str) -> bytes:
    text = client.read(bitcode)[0]
    optimize = partial(client.optimize, triple=Module(text).triple, cpu="", features="")
    generate = partial(generate_code, function_sections=True, data_sections=True)
    with leaving_to_llvm(f"'{name}'"):
        improvement = Improvement(text, Options())
        improvement.widen(explains_all=bool(os.environ.get(REMARKS)))
        if os.environ.get(REMARKS):
            _print_remarks(improvement.widening.remarks)
        optimized = optimize(improvement.text)
        return generate(improvement.finish(optimized) or optimized)
    return generate(optimize(text))


def _print_remarks(remarks: list[Remark]) -> None:
    """They name the function, since the place of an iterator's loop is in the standard library."""
    demangle_remarks(remarks)
    plain = demangled(each.function for each in remarks)
    for line in dict.fromkeys(
        f"{plain.get(each.function, each.function)}: {each}" for each in remarks
    ):
        print(f"remark: {line}", file=sys.stderr)
