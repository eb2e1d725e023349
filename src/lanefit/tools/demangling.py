"""The names of C++ and Rust functions, as their sources spell them."""

import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence

from lanefit.passes.widen.remarks import Remark

_MANGLED = re.compile(r"_[ZR][\w.$]+")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")


def demangled(names: Iterable[str]) -> dict[str, str]:
    """Only those that are mangled, and none on a system without `c++filt`."""
    mangled = sorted(set(filter(_MANGLED.fullmatch, names)))
    if not (mangled and (program := shutil.which("c++filt"))):
        return {}
    command = [program, "--no-strip-underscore"]
    done = subprocess.run(
        command, input="\n".join(mangled), capture_output=True, text=True, check=False
    )
    return {
        name: _RUST_HASH.sub("", plain)
        for name, plain in zip(mangled, done.stdout.splitlines(), strict=False)
        if plain != name
    }


def demangle_remarks(remarks: Sequence[Remark]) -> None:
    """The reason for leaving a loop may name the function that it calls."""
    plain = demangled(name for each in remarks for name in _MANGLED.findall(each.text))
    for each in remarks:
        each.text = _MANGLED.sub(lambda name: plain.get(name[0], name[0]), each.text)
