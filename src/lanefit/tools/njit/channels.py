"""Gives a function that loops over `image.shape[2]` versions for three and for four channels.

LLVM then unrolls that loop, and the one over pixels becomes the innermost, which can be widened.
"""

import re

from lanefit.analysis.flow import Flow, Loop
from lanefit.analysis.memory import accessed_value
from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.ir.values import Argument, Block, Number, Value
from lanefit.passes.loops import toolkit

_CHANNELS = (3, 4)
_THIRD_AXIS = r"arg\.\w+\.5\.2"  # Numba passes an array by its fields, and the sixth is the shape
_WIDEST_SAMPLE = 32  # bits; an array of doubles is seldom an image


def version_by_channels(module: Module) -> bool:
    """Returns whether any function has changed."""
    has_changed = False
    for definition in module.definitions():
        if re.search(_THIRD_AXIS, definition.header) and (
            count := _channel_count(function := definition.parse())
        ):
            _add_versions(function, count)
            definition.opened, has_changed = function, True
    return has_changed


def _channel_count(function: Function) -> Argument | None:
    """The length of a third axis, if that bounds the only loop within a loop."""
    loops = Flow(function).loops
    parents = [each.parent for each in loops]
    for loop in loops:
        if loop.parent and loop not in parents and parents.count(loop.parent) == 1:
            bounds = (x for source, _ in loop.exits() for x in _arguments(source.terminator))
            count = next((x for x in bounds if re.fullmatch(_THIRD_AXIS, x.name)), None)
            if count and _has_samples(loop):
                return count
    return None


def _arguments(value: Value) -> list[Argument]:
    if isinstance(value, Argument):
        return [value]
    is_passed_on = value.op in ("br", "icmp", "add", "llvm.smax", "llvm.umax")
    return [x for each in value.operands for x in _arguments(each)] if is_passed_on else []


def _has_samples(loop: Loop) -> bool:
    loads = (inst for block in loop.blocks for inst in block.instructions if inst.op == "load")
    return any(0 < accessed_value(each).type.bits <= _WIDEST_SAMPLE for each in loads)


def _add_versions(function: Function, count: Argument) -> None:
    general, entry = list(function.blocks), function.blocks[0]
    slots = [each for each in entry.instructions if each.op == "alloca"]
    entry.instructions = [each for each in entry.instructions if each.op != "alloca"]
    for channels in _CHANNELS:
        copies = toolkit.copy_blocks(general, exactly=True)
        version = [each for each in map(copies.get, general) if isinstance(each, Block)]
        known = Number(count.type, channels)
        for inst in (each for block in version for each in block.instructions):
            inst.operands = [known if each is count else each for each in inst.operands]
        test, is_known = Block("channels"), build.compare("eq", count, known)
        edit.place(build.branch(is_known, version[0], function.blocks[0]), test)
        function.blocks = [test, *version, *function.blocks]
    for slot in slots:
        function.blocks[0].prepend(slot)
