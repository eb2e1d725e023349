"""AMDGPU: a register budget for each kernel, bytes packed in dwords, and an order that lasts."""

from dataclasses import replace
from functools import cache

from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.types import Type, i8, i16, i32, vector, void
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.normalize import algebra
from lanefit.rewrite import Rewriter, Rules, rewrite
from lanefit.select.common import Selector
from lanefit.targets.amdgpu import AGPR_ATTRIBUTE, Budget, chip_for
from lanefit.targets.target import Target

BYTES = Rules()
_TOP_BITS, _OTHER_BITS = 0x80808080, 0x7F7F7F7F
_MOST_PIECES = 32  # registers beyond these would cost more occupancy than they save work


def _budget(function: Function, target: Target) -> Budget:
    attributes = function.module.string_attributes(function.suffix)
    return chip_for(target.cpu, target.features).budget(attributes)


def _with_budget(function: Function, target: Target) -> Target:
    _give_up_agprs(function, target)
    return _with_registers(target, max(4, min(_MOST_PIECES, _budget(function, target).vgprs // 4)))


@cache
def _with_registers(target: Target, pieces: int) -> Target:
    """A quarter is left for addresses and temporaries."""
    side_by_side = max(1, min(4, pieces // 8))
    spare = max(2, pieces // 4)
    return replace(target, registers=pieces, spare_registers=spare, slice_registers=side_by_side)


def _give_up_agprs(function: Function, target: Target) -> None:
    """LLVM keeps half of a unified file for AGPRs unless it is told that a kernel needs none.

    `amdgpu-num-vgpr` counts that half alone, so a kernel that states it stays as it is.
    """
    module = function.module
    stated = module.string_attributes(function.suffix).keys() & {AGPR_ATTRIBUTE, "amdgpu-num-vgpr"}
    is_kernel = "amdgpu_kernel" in function.prefix
    if stated or not is_kernel or not chip_for(target.cpu, target.features).unified:
        return
    if not any(map(_may_need_agprs, function.instructions())):
        function.suffix = module.with_attributes(function.suffix, {AGPR_ATTRIBUTE: "0"})


def _may_need_agprs(inst: Instruction) -> bool:
    is_call = inst.op in ("call", "invoke", "callbr")
    return is_call or "mfma" in inst.op or "_register" in inst.op


def _dword_type(type_: Type) -> Type | None:
    """The dwords that a piece of bytes fills."""
    if type_.element is not i8 or type_.count not in (4, 8, 16):
        return None
    return vector(type_.count // 4, i32) if type_.count > 4 else i32


def _dwords(x: Value) -> Value:
    """Frozen, since one poison byte would otherwise spoil its neighbours."""
    dwords = _dword_type(x.type)
    assert dwords
    if x.op == "bitcast" and x.operands[0].type is dwords:
        return x.operands[0]
    return build.bitcast(build.freeze(x), dwords)


@BYTES.on("add", "sub", "and", "or", "xor")
def four_bytes_at_once(inst: Instruction, context: Rewriter) -> Value | None:
    """Seven bits of each byte cannot carry out of it, and the eighth is an exclusive or."""
    if not _dword_type(inst.type):
        return None
    x, y = map(_dwords, inst.operands)
    if inst.op == "add":
        result = (x & _OTHER_BITS) + (y & _OTHER_BITS) ^ (x ^ y) & _TOP_BITS
    elif inst.op == "sub":
        result = (x | _TOP_BITS) - (y & _OTHER_BITS) ^ (x ^ ~y) & _TOP_BITS
    else:
        result = x.combine(inst.op, y)
    return build.bitcast(result, inst.type)


@BYTES.on("shl", "lshr")
def shift_dwords_and_mask(inst: Instruction, context: Rewriter) -> Value | None:
    x, amount = inst.operands
    if not _dword_type(inst.type) or not isinstance(amount, Number) or amount.value > 7:
        return None
    kept = 0xFF << amount.value & 0xFF if inst.op == "shl" else 0xFF >> amount.value
    return build.bitcast(_dwords(x).combine(inst.op, amount.value) & kept * 0x01010101, inst.type)


@BYTES.on("mul")
def multiply_in_halfwords(inst: Instruction, context: Rewriter) -> Value | None:
    """Two v_pk_mul_lo_u16 for a dword: one for the even bytes, one for the odd."""
    if not _dword_type(inst.type):
        return None
    x, y = (build.as_lanes(_dwords(each), i16) for each in inst.operands)
    return build.bitcast(x * y & 0xFF | (x >> 8) * (y & 0xFF00), inst.type)


def _carry_bytes_in_dwords(function: Function) -> None:
    """LLVM gives each byte of a phi a VGPR of its own."""
    edit.retype_phis(
        function,
        lambda phi: bool(_dword_type(phi.type)),
        lambda value: [_dwords(value)],
        lambda old, parts: build.bitcast(parts[0], old.type),
    )


def _keep_order(block: Block, target: Target) -> None:
    """Puts scheduling barriers in a block that loads more than the registers hold.

    LLVM's scheduler would otherwise lift the loads above the work that frees their registers.
    """
    sizes = [target.registers_for(i.type) * (i.op == "load") for i in block.instructions]
    if sum(sizes) <= target.registers // 2:
        return
    instructions, block.instructions = block.instructions, []
    in_flight = 0.0
    for inst, size in zip(instructions, sizes, strict=True):
        if size and in_flight >= max(1, target.spare_registers // 2):
            edit.place(build.call("llvm.amdgcn.sched.barrier", void, build.word(0)), block, inst)
            in_flight = 0
        in_flight += size
        block.append(inst)


def _finish(function: Function, target: Target) -> None:
    _carry_bytes_in_dwords(function)
    rewrite(function, target, BYTES + algebra.RULES)
    for block in function.blocks:
        _keep_order(block, target)


SELECTOR = Selector(refine=_with_budget, finish=_finish)
