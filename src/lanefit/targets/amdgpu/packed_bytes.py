"""Keeps bytes four to a VGPR. LLVM would give each a register of its own."""

from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.types import Type, i8, i16, i32, vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.normalize import algebra
from lanefit.rules.rewriter import Rewriter, Rules, rewrite
from lanefit.targets.target import Target

RULES = Rules()
_TOP_BITS, _OTHER_BITS = 0x80808080, 0x7F7F7F7F


def pack_bytes(function: Function, target: Target) -> None:
    edit.retype_phis(
        function,
        lambda phi: bool(_dword_type(phi.type)),
        lambda value: [_dwords(value)],
        lambda old, parts: build.bitcast(parts[0], old.type),
    )
    rewrite(function, target, RULES + algebra.RULES)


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


@RULES.on("add", "sub", "and", "or", "xor")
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


@RULES.on("shl", "lshr")
def shift_dwords_and_mask(inst: Instruction, context: Rewriter) -> Value | None:
    x, amount = inst.operands
    if not _dword_type(inst.type) or not isinstance(amount, Number) or amount.value > 7:
        return None
    kept = 0xFF << amount.value & 0xFF if inst.op == "shl" else 0xFF >> amount.value
    return build.bitcast(_dwords(x).combine(inst.op, amount.value) & kept * 0x01010101, inst.type)


@RULES.on("mul")
def multiply_in_halfwords(inst: Instruction, context: Rewriter) -> Value | None:
    """Two v_pk_mul_lo_u16 for a dword: one for the even bytes, one for the odd."""
    if not _dword_type(inst.type):
        return None
    x, y = (build.as_lanes(_dwords(each), i16) for each in inst.operands)
    return build.bitcast(x * y & 0xFF | (x >> 8) * (y & 0xFF00), inst.type)
