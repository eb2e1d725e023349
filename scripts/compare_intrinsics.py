"""Compares lanefit's signatures with LLVM's verifier, on every intrinsic.

Each gets a valid instance, and one with a type changed. Both are shown to `lanefit.check` and to
the verifier. Of the verifier's complaints only those about the signature count: it also has rules
about values, attributes and callers, which a bare call often breaks.
"""

import argparse
import itertools
import random
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator

from lanefit.intrinsics import table
from lanefit.intrinsics.mangling import FunctionType, mangled_name
from lanefit.intrinsics.signature import Signature
from lanefit.ir import types
from lanefit.ir.scanner import parse_type
from lanefit.ir.types import Type
from lanefit.llvm import client
from lanefit.tools.check.calls import find_faults
from lanefit.tools.check.locator import Locator
from lanefit.tools.check.sites import find_sites

CANDIDATES = [
    parse_type(text)
    for text in (
        "i32;i64;float;double;ptr;ptr addrspace(3);<8 x i16>;<4 x i64>;<4 x float>;<4 x ptr>;"
        "<8 x ptr addrspace(1)>;<840 x i32>;<vscale x 4 x i32>;<vscale x 2 x double>"
    ).split(";")
]
ABOUT_SIGNATURES = re.compile(
    "Intrinsic has incorrect|Intrinsic has too few|not defined with variable|name not mangled"
)
AGREED = ("both accept", "both refuse", "lanefit refuses, LLVM aborts")
# The verifier's own rules narrow these slots further, and it aborts on some that break them.
NARROWED = {
    r"llvm\.vector\.(partial\.)?reduce\.f": "<4 x float>",
    r"llvm\.vector\.(partial\.)?reduce\.|llvm\.matrix\.": "<8 x i16>",
}


def valid_instance(signature: Signature, draw: random.Random) -> tuple[str, FunctionType]:
    """An immediate is a scalar, since the verifier takes nothing else for a constant."""
    immediates = [signature.parameters[n] for n in signature.immediates]
    first = [parse_type(text) for name, text in NARROWED.items() if re.match(name, signature.name)]
    choices = [
        [
            type_
            for type_ in first + draw.sample(CANDIDATES, len(CANDIDATES))
            if (slot.source is not None or slot.admits(type_, {}))
            and not (slot in immediates and type_.text.startswith("<"))
        ]
        for slot in signature.overloads
    ]
    for overloads in itertools.product(*choices):
        try:
            return mangled_name(signature.name, overloads), signature.function_type(overloads)
        except ValueError:
            continue
    raise AssertionError(f"no instance of {signature.name}")


def with_one_change(function: FunctionType, draw: random.Random) -> FunctionType:
    """A change at a slot that nothing else depends on leaves a valid instance."""
    listed = [function.result, *function.parameters]
    place = draw.randrange(len(listed))
    members = list(listed[place].members()) or [listed[place]]
    member = draw.randrange(len(members))
    members[member] = draw.choice([each for each in CANDIDATES if each is not members[member]])
    listed[place] = types.struct(*members) if members[1:] else members[0]
    return FunctionType(listed[0], listed[1:], function.variadic)


def module_calling(name: str, function: FunctionType) -> str:
    def operand(n: int, type_: Type) -> str:
        if type_.is_int and not type_.count:
            return "0"
        return {"metadata": "!{}", "token": "none", "x86_amx": f"%tile{n}"}.get(
            type_.text, "poison"
        )

    parameters = list(enumerate(function.parameters))
    tiles = "".join(
        f"%tile{n} = bitcast <256 x i32> poison to x86_amx\n"
        for n, type_ in parameters
        if type_.text == "x86_amx"
    )
    arguments = ", ".join(f"{type_} {operand(n, type_)}" for n, type_ in parameters)
    return (
        f"{function.declaration(f'@{name}')}\n"
        f"define void @f() {{\n{tiles}call {function} @{name}({arguments})\nret void\n}}\n"
    )


def outcome(text: str) -> str:
    refused = any(find_faults(list(find_sites(Locator("", text)))))
    try:
        client.read(text)
        complaint = ""
    except client.VerifierError as error:
        complaint = str(error)
    except client.StoppedError as error:
        return AGREED[2] if refused else f"lanefit accepts; {error}"
    if refused == bool(ABOUT_SIGNATURES.search(complaint)):
        return AGREED[refused]
    return f"lanefit {'refuses' if refused else 'accepts'}; LLVM: {complaint[:100]!r}"


def compare(names: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """For each intrinsic and kind of instance: the kind, the outcome and the declaration."""
    for name in names:
        signature, draw = table.lookup(name), random.Random(name)
        assert signature
        mangled, valid = valid_instance(signature, draw)
        for kind, function in ("valid", valid), ("changed", with_one_change(valid, draw)):
            yield (
                kind,
                outcome(module_calling(mangled, function)),
                function.declaration(f"@{mangled}"),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take each Nth intrinsic")
    names = list(table.names())[:: parser.parse_args().every]
    counts = Counter[tuple[str, str]]()
    for n, (kind, result, declaration) in enumerate(compare(names)):
        counts[kind, result if result in AGREED else "other"] += 1
        if result not in AGREED:
            print(f"{kind}: {declaration}\n    {result}", flush=True)
        if sys.stderr.isatty():
            print(f"{n // 2} of {len(names)}", end="\r", file=sys.stderr)
    for (kind, result), count in sorted(counts.items()):
        print(f"{kind:8} {result:30} {count:6}")


if __name__ == "__main__":
    main()
