"""LLVM selects well for long SVE registers, except where lanes move."""

from dataclasses import replace

from lanefit.ir import traits
from lanefit.ir.function import Function
from lanefit.ir.values import Instruction
from lanefit.passes.layout.webs import vector_types
from lanefit.passes.select.common import Selector
from lanefit.targets.neon import record as neon
from lanefit.targets.sve.record import INDEXED
from lanefit.targets.target import Target


def _moves_lanes(inst: Instruction) -> bool:
    if inst.op == "shufflevector":
        return len(set(inst.indices)) > 1
    return inst.op in ("extractelement", traits.COMPRESS_STORE, traits.EXPAND_LOAD)


def _refine(function: Function, target: Target) -> Target:
    """NEON has interleaving accesses and lookups, and cores with long registers have more units
    for short ones. So it serves wherever lanes move, and the loops that are still scalar.
    """
    instructions = list(function.instructions())
    types = [type_ for inst in instructions for type_ in vector_types(inst)]
    is_long = any(type_.count * type_.bits > 128 for type_ in types)
    if is_long and all(map(target.holds, types)) and not any(map(_moves_lanes, instructions)):
        return target
    short = neon.with_features(target.extensions).extend(target.name, native=INDEXED)
    return replace(short, cpu=target.cpu, features=target.features)


SELECTOR = Selector(refine=_refine)
