"""With -flto the linker runs LLVM's optimizer over fitted code, which must come through whole."""

import re
from functools import partial
from itertools import count

from lanefit.analysis.flow import Flow
from lanefit.ir.module import Definition, Module
from lanefit.passes.loops import toolkit

_FINAL = ('!{!"llvm.loop.isvectorized", i32 1}', toolkit.NO_UNROLLING)
_PERMUTATION = re.compile(r"(?m)^  \S+ = .*@llvm\.x86\.[\w.]*(?:pshuf\.b|perm).*")
_CONSTANT = re.compile(r"(<\d+ x i\d+>) (<[^<>]*>|zeroinitializer|splat \([^()]*\))")
_OPERAND = r"(?P<type><(?P<lanes>\d+) x i(?P<bits>\d+)>) (?P<operand>%[^\s,]+)"
# The operation that makes an operand, and what stands before and after it in its use.
_FRAGILE = (
    ("shufflevector", "shufflevector", r"<\d+ x i32> zeroinitializer"),  # a factor of pmuludq
    ("shl", "icmp slt", "zeroinitializer"),  # the selector of blendv
)


def protect_step(step: str) -> str:
    module = Module(step)
    for definition in module.definitions():
        for loop in Flow(definition.open()).loops:
            latches = (block for block in loop.blocks if loop.header in block.successors())
            toolkit.set_options(module, (each.terminator for each in latches), *_FINAL)
        definition.close()
        protect_idioms(definition)
    return str(module)


def protect_idioms(definition: Definition) -> None:
    if definition.module.triple.startswith(("x86", "i386", "i686")):
        _hide_permutations(definition)
        _hide_operands(definition)


def _hide_operands(definition: Definition) -> None:
    """The optimizer would simplify these through their operands, into what the back end misses.

    An empty `asm` tells it nothing of a value, and costs no instruction.
    """
    numbers = count()

    def rewrite(made: set[str], use: re.Match[str]) -> str:
        type_, operand, hidden = use["type"], use["operand"], f"%lanefit.hidden.{next(numbers)}"
        if operand not in made or int(use["lanes"]) * int(use["bits"]) not in (128, 256, 512):
            return use[0]
        barrier = f'call {type_} asm "", "=v,0"({type_} {operand}) nounwind readnone willreturn'
        return f"  {hidden} = {barrier}\n{use['start']}{type_} {hidden}{use['end']}"

    for maker, start, end in _FRAGILE:
        made = set(re.findall(rf"(%\S+) = {maker} ", definition.text))
        pattern = rf"(?m)^(?P<start>  \S+ = {start} ){_OPERAND}(?P<end>, {end})"
        definition.text = re.sub(pattern, partial(rewrite, made), definition.text)


def _hide_permutations(definition: Definition) -> None:
    """The optimizer turns an x86 permutation with constant indices back into a `shufflevector`.

    lanefit chose the instruction since the back end does worse with that shuffle, or never ends.
    So the indices are loaded from a constant whose value LLVM may not assume.
    """
    module, numbers = definition.module, count()
    names: dict[str, str] = {}
    loads: list[str] = []

    def load(constant: re.Match[str]) -> str:
        if constant[0] not in names:
            name = names[constant[0]] = module.unused_name("lanefit.indices")
            module.declare(f"@{name} = private externally_initialized constant {constant[0]}")
        value = f"%lanefit.indices.{next(numbers)}"
        loads.append(f"  {value} = load {constant[1]}, ptr @{names[constant[0]]}\n")
        return f"{constant[1]} {value}"

    def rewrite(call: re.Match[str]) -> str:
        loads.clear()
        line = _CONSTANT.sub(load, call[0])
        return "".join(loads) + line

    definition.text = _PERMUTATION.sub(rewrite, definition.text)
