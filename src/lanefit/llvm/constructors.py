"""Static constructors and destructors.

llvmlite lists them in `.ctors` and `.dtors`, which a program linked by lld never runs. So the
lists are turned into ordinary globals in `.init_array` and `.fini_array` before it sees them.
"""

import re
from collections.abc import Iterator

from lanefit.ir.module import Module
from lanefit.ir.scanner import NAME
from lanefit.ir.types import ptr
from lanefit.ir.values import Items, Number, Symbol

_LISTS = {"ctors": ".init_array", "dtors": ".fini_array"}
_DEFAULT_PRIORITY = 65535
_NOT_ELF = re.compile(r"apple|darwin|macos|windows|mingw|cygwin|aix|wasm|spirv|amdgcn")


def listed(module: Module, kind: str) -> Iterator[tuple[int, str, str]]:
    """The priority, the function and the global that it initializes, or `null`, of each entry."""
    for line in module.lines(rf"@llvm\.global_{kind} = appending [^\[]*(.*)"):
        entries = module.scanner(line[1]).typed_constant()
        for entry in entries.items if isinstance(entries, Items) else ():
            match entry:
                case Items(items=(Number(value=priority), Symbol(text=function), Symbol(text=key))):
                    if function != "null":
                        yield priority, function, key


def without_lists(text: str) -> str:
    return re.sub(r"\n@llvm\.global_[cd]tors = .*", "", text)


def in_init_arrays(text: str, triple: str) -> str:
    if "\n@llvm.global_" not in text or _NOT_ELF.search(triple):
        return text
    module, added = Module(text), list[str]()
    comdats = {
        line[1]: line[2] or f"${line[1][1:]}"
        for line in module.lines(rf"(@{NAME}) = .*, comdat(?:\((\${NAME})\))?")
    }
    for kind, section in _LISTS.items():
        for priority, function, key in listed(module, kind):
            name = section if priority == _DEFAULT_PRIORITY else f"{section}.{priority}"
            # An inline variable is initialized once, by the copy that the linker keeps.
            group = f", comdat({comdats[key]})" if key in comdats else ""
            align = module.data_layout.alignment(ptr)
            added.append(
                f'@lanefit.{kind}.{len(added)} = private global ptr {function}, section "{name}"'
                f"{group}, align {align}\n"
            )
    return without_lists(text) + "\n" + "".join(added)
