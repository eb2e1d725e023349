"""SPIR-V: exact pieces, and no other vector anywhere, not even in the type of a variable."""

from dataclasses import replace

from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.targets.restricted import selector as restricted
from lanefit.targets.spirv import access_chains, operations, pointers, storage, volatile
from lanefit.targets.spirv.record import is_for_shaders
from lanefit.targets.spirv.structure import structure
from lanefit.targets.target import Target


def _prepare(module: Module, target: Target) -> Module:
    if is_for_shaders(module.triple):
        module = pointers.inline_pointer_users(module)
    storage.retype_module(module, target)
    for definition in module.definitions():
        if not definition.mentions_vectors():  # it may still reach into a global that held some
            _finish(definition.open(), target)
            definition.close()
    return module


def _finish(function: Function, target: Target) -> None:
    operations.lower(function, target)
    storage.retype_slots(function, target)
    if is_for_shaders(function.module.triple):
        access_chains.follow_declared_types(function, target)
        operations.lower(function, target)  # for the fields that were cut out of words
        structure(function)
    storage.retype_addresses(function, target)


# A driver compiles the module again, and then knows the registers. Stack slots that lanefit
# would add for run-time indices are slow on a GPU.
SELECTOR = replace(
    restricted.SELECTOR,
    whole=operations.RULES + restricted.SELECTOR.whole,
    handlers=volatile.HANDLERS + restricted.SELECTOR.handlers,
    skips=frozenset({"lift chains", "fuse", "lift", "homes", "hoist", "schedule", "unroll"}),
    prepare=_prepare,
    finish=_finish,
)
