"""Compiles every generic intrinsic that takes or gives vectors, over all elements and at an odd and
a wide length, and lists the calls that lanefit refuses or leaves unfit.

python benchmarks/intrinsic_sweep.py avx2 neon --only 'constrained|frexp'
"""

import argparse
import re
import sys
from itertools import product

import lanefit
from lanefit.intrinsics import table
from lanefit.ir import types
from lanefit.ir.module import Module
from lanefit.ir.types import bfloat, f32, f64, half, i1, i8, i16, i32, i64, ptr, vector
from lanefit.llvm import client
from lanefit.llvm.machine import Machine, Options

LENGTHS = (7, 67)
INTEGERS, FLOATS = (i1, i8, i16, types.integer(24), i32, i64), (half, bfloat, f32, f64)
ELEMENTS = (*INTEGERS, *FLOATS, ptr)
# These belong to a protocol with other calls, or are meant for scalars whatever their types allow.
_LEFT_OUT = re.compile(
    r"coro\.|\.gc\.|callbr|deoptimize|patchpoint|loop\.(?:iter|decr)|register|annotation|vscale"
    r"|\.mem[cms]|\.fp(?:env|mode|16)|objectsize|alloc\.token|dynamic\.area|load\.relative"
    r"|vector\.length"
)
# `vector N` admits any element, where the operation itself does not.
_ON_FLOATS = re.compile(
    r"\.f[a-qt-z]|frem|fsub|sqrt|ceil|round|[ry]int|imum|num$|copysign|fpclass|floor"
)
_ON_ANYTHING = re.compile(
    r"load|store|gather|scatter|\.reverse|splice|interleave|insert|extract|compress|merge|select|matrix"
)
_SHORT_POINTERS = ("hvx", "wasm", "arm32")
_IMMEDIATES = {
    "llvm.matrix.transpose": lambda n: (n, 1),
    "llvm.matrix.multiply": lambda n: (n, 1, 1),
    "llvm.matrix.column.major.load": lambda n: (0, n, 1),
    "llvm.matrix.column.major.store": lambda n: (0, n, 1),
    "llvm.vector.insert": lambda n: (0,),
    "llvm.vector.extract": lambda n: (0,),
}


def _candidates(name, slot, lanes):
    """The types to try in one overloaded slot."""
    if slot.kind == "pointer":
        return [ptr]
    elements = {"int": INTEGERS, "float": FLOATS}.get(slot.kind, ELEMENTS)
    is_converting = re.search(r"to[fsuip]|[sz]ext|trunc|fpext", name)
    if slot.kind == "vector" and not (_ON_ANYTHING.search(name) or is_converting):
        elements = FLOATS if _ON_FLOATS.search(name) else INTEGERS
        elements = (ptr,) if re.search("histogram", name) else elements
    if name.startswith("llvm.vp.l") and "rint" in name:
        elements = FLOATS if slot.slot else (i32, i64)
    ways = re.search(r"interleave(\d)", name)
    counts = [lanes * int(ways[1])] if ways else [lanes, 1][: 1 + ("multiply" in name)]
    scalars = [i32, i64] if slot.kind == "int" else []
    return [*(vector(count, each) for count in counts for each in elements), *scalars]


def _metadata(name, count):
    if "cmp" in name:
        return ["slt" if "icmp" in name else "olt", "fpexcept.strict"][:count]
    if name.endswith("fptrunc.round"):
        return ["round.upward"]
    return ["round.dynamic", "fpexcept.strict"][-count:]


def _function(signature, function_type, lanes):
    name, lines, arguments = signature.name, [], []
    strings = iter(_metadata(name, function_type.parameters.count(types.metadata)))
    immediates = iter(_IMMEDIATES.get(name, lambda n: (1, 1))(lanes))
    for n, type_ in enumerate(function_type.parameters):
        if type_ is types.metadata:
            arguments.append(f'metadata !"{next(strings)}"')
        elif n in signature.immediates or (name == "llvm.vp.abs" and type_ is i1):
            arguments.append(f"{type_} {0.5 if type_.is_float else next(immediates)}")
        else:
            lines.append(f"%p{n} = getelementptr i8, ptr %in, i32 {n * 8192}")
            lines.append(f"%x{n} = load {type_}, ptr %p{n}, align 1")
            arguments.append(f"{type_} %x{n}")
    result, strict = function_type.result, " strictfp" * (".constrained." in name)
    call = f"call {result} @{signature.full_name(function_type)}({', '.join(arguments)}){strict}"
    stored = [f"%r = {call}", f"store {result} %r, ptr %out, align 1"]
    body = "\n  ".join([*lines, *([call] if result is types.void else stored), "ret void"])
    return f"(ptr noalias %out, ptr noalias %in){strict} {{\n  {body}\n}}\n"


def _is_valid(text):
    try:
        client.read(text)
    except lanefit.LanefitError:
        return False
    return True


def _is_meaningful(name, function_type):
    """LLVM's verifier lets vectors and scalars mix where the Language Reference does not."""
    result, parameters = function_type.result, function_type.parameters
    if "lane.mask" in name or "dependence" in name:
        return result.element is i1 and not parameters[0].count
    if "partial.reduce" in name:
        return result is parameters[1]
    if "fptrunc.round" in name:
        return result.bits < parameters[0].bits
    if "bswap" in name:
        return result.count and result.bits % 16 == 0
    if name == "llvm.powi":  # the exponent is a C int
        return parameters[1] is i32
    if "cttz.elts" in name:
        return not result.count
    if re.search("powi|histogram|strided|column", name):
        return not parameters[2 if "store" in name else 1].count
    if "frexp" in name:
        return all(each.count for each in result.members())
    if re.search(r"ldexp|to.i\.sat|l?lr[oi]|[su]cmp|[su]itofp|fpto[su]i|ptrmask", name):
        return all(
            each.count
            for each in (result, *parameters[: 1 + (".vp." not in name)])
            if each is not types.metadata
        )
    return any(each.holds_vector for each in (result, *parameters))


def calls(only="", lengths=LENGTHS):
    """For each valid call, its intrinsic's full name and a function that makes it."""
    for name in table.names(table.GENERIC):
        signature = table.lookup(name)
        if _LEFT_OUT.search(name) or signature.variadic or not re.search(only, name):
            continue
        for lanes in lengths:
            for overloads in product(*(_candidates(name, s, lanes) for s in signature.overloads)):
                try:
                    function_type = signature.function_type(overloads)
                except ValueError:
                    continue
                if overloads and _is_meaningful(name, function_type):
                    title = signature.full_name(function_type).removeprefix("llvm.")
                    text = f'define void @"{title}"{_function(signature, function_type, lanes)}'
                    if _is_valid(text):
                        yield title, text


def failures(functions, target):
    """Compiles many functions at once, and halves a batch that fails."""
    if target.startswith(_SHORT_POINTERS):  # a mask must be as wide as its pointer
        functions = [each for each in functions if "ptrmask" not in each[0]]
    text = "".join(text for _, text in functions)
    try:
        fitted = lanefit.legalize(text, target)
        if misfits := lanefit.check(fitted, target):
            raise lanefit.LanefitError(misfits[0].message)
        Machine(Options(target)).emit(fitted, Module(fitted).triple)
    except Exception as error:
        if len(functions) == 1:
            yield functions[0][0], str(error).partition("\n")[0][:160] or repr(error)
        else:
            yield from failures(functions[: len(functions) // 2], target)
            yield from failures(functions[len(functions) // 2 :], target)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("targets", nargs="+")
    parser.add_argument("--only", default="", help="a pattern for the intrinsics' names")
    parser.add_argument("--lengths", type=int, nargs="+", default=LENGTHS)
    args = parser.parse_args()
    functions, failed = list(calls(args.only, args.lengths)), 0
    for target in args.targets:
        for start in range(0, len(functions), 16):
            for title, message in failures(functions[start : start + 16], target):
                print(f"{target} {title}: {message}", flush=True)
                failed += 1
    print(f"{len(functions)} calls on each of {len(args.targets)} targets: {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
