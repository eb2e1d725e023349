"""Adjusts the target to one function, by what kinds of work the function does."""

from functools import cache

from lanefit.analysis.flow import Flow
from lanefit.analysis.memory import accessed_value
from lanefit.ir import opcodes, traits
from lanefit.ir.function import Function
from lanefit.ir.types import Type, f32, i1, i8, i16, i32
from lanefit.ir.values import Instruction, Number
from lanefit.passes.layout.webs import vector_types
from lanefit.targets.hvx import floats
from lanefit.targets.hvx.record import left_to_llvm
from lanefit.targets.target import Target

_IN_SCALAR_REGISTERS = traits.INTEGER_EXTREMES | set(
    "load store phi ret add sub and or xor".split()
)


def _moves_lanes(inst: Instruction) -> bool:
    """Lanes that are packed, or split in two words, will be shuffled too."""
    if inst.op == "shufflevector":
        return len(set(inst.indices)) > 1
    return any(type_.element not in (i1, i8, i16, i32, f32) for type_ in vector_types(inst))


def _spoils_fusing(inst: Instruction, target: Target) -> bool:
    """A mask or a shuffle would lose its simple shape, which is worth more than idle lanes."""
    registers = target.registers_for(accessed_value(inst).type)
    if inst.op in (traits.MASKED_LOAD, traits.MASKED_STORE):
        return registers > 1 / 4
    return inst.op == "shufflevector" and _moves_lanes(inst) and registers > 1 / 2


@cache
def _variant(target: Target, float_elements: frozenset[Type], **changes: bool) -> Target:
    native, elements = {"fadd": float_elements}, target.elements | float_elements
    return target.extend(target.name, native=native, lacks=None, elements=elements, **changes)


def _has_a_scalar_form(inst: Instruction) -> bool:
    """LLVM 22 miscompiles others, such as a shift of halfwords by a register."""
    if any(type_.element is i1 for type_ in vector_types(inst)):
        return False
    if inst.op in opcodes.SHIFTS:
        return isinstance(inst.operands[1], Number)
    return inst.op in _IN_SCALAR_REGISTERS


def _is_better_in_scalar_registers(function: Function, instructions: list[Instruction]) -> bool:
    """Vectors that fit a pair of them gain from HVX only where a loop's iterations can be fused."""
    types = (type_ for inst in instructions for type_ in vector_types(inst))
    if any(type_.count * max(type_.bits, 8) > 64 for type_ in types):
        return False
    is_simple = all(_has_a_scalar_form(inst) for inst in instructions if vector_types(inst))
    is_carried = any(inst.op == "phi" and inst.type.count for inst in instructions)
    return is_simple and (is_carried or not Flow(function).loops)


def refine(function: Function, target: Target) -> Target:
    instructions = list(function.instructions())
    if _is_better_in_scalar_registers(function, instructions):
        return left_to_llvm(64)
    if "hvx" not in target.extensions:
        return target
    return _variant(
        target,
        floats.held_elements(instructions, target.extensions),
        masked_tails=any(map(_moves_lanes, instructions)),
        fuses_loops=not any(_spoils_fusing(inst, target) for inst in instructions),
    )
