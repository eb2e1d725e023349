"""LLVM selects for LASX, but goes lane by lane where the halves of a shuffle are not alike."""

from lanefit.ir import build
from lanefit.ir.constants import numbers
from lanefit.ir.types import i8, i64
from lanefit.ir.values import Instruction, Value
from lanefit.passes.select.common import Selector, vector_bits
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.shuffles import matches

RULES = Rules()


@RULES.on("shufflevector")
def by_byte_shuffles(inst: Instruction, context: Rewriter) -> Value | None:
    """xvshuf.b stays within halves, so lanes that cross come from a copy with swapped halves."""
    mask, size, half = inst.indices, inst.type.bits // 8, inst.type.count // 2
    is_whole = inst.type is inst.operands[0].type and vector_bits(inst) == 256
    if not is_whole or size not in (1, 2, 4) or len(set(mask) - {-1}) <= 1:
        return None
    stays = all(n < 0 or n // half % 2 == at // half for at, n in enumerate(mask))
    if stays and matches(mask[half:], [n + half for n in mask[:half]]):
        return None
    picks = [n * size + byte if n >= 0 else -1 for n in mask for byte in range(size)]
    origins = [(n // 32, n // 16 % 2 != at // 16) if n >= 0 else None for at, n in enumerate(picks)]
    places, parts = numbers(i8, (n % 16 for n in picks)), []
    for origin in (needed := sorted(set(filter(None, origins)))):
        operand, crosses = origin
        table = build.as_lanes(build.freeze(inst.operands[operand]), i64)
        table = build.as_lanes(build.shuffle(table, (2, 3, 0, 1)) if crosses else table, i8)
        part = build.call("llvm.loongarch.lasx.xvshuf.b", table.type, table, table, places)
        own = numbers(i8, (-(each == origin) for each in origins))
        parts.append(part & own if len(needed) > 1 else part)
    return build.bitcast(build.tree(Value.__or__, parts), inst.type)


SELECTOR = Selector(pieces=RULES)
