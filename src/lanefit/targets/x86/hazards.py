"""Steps around code of LLVM's x86 back end that would trap."""

from lanefit.ir import build
from lanefit.ir.types import f32, i32, vector
from lanefit.ir.values import Instruction, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()


@RULES.on("llvm.lrint", "fptosi")
def round_without_folding_a_load(inst: Instruction, context: Rewriter) -> Value | None:
    """LLVM 22 folds even an unaligned load into `cvtps2dq`, which only AVX permits."""
    (x,) = inst.operands
    if inst.op == "fptosi":
        if x.op not in ("llvm.rint", "llvm.nearbyint"):
            return None
        x = x.operands[0]
    is_words = (x.type, inst.type) == (vector(4, f32), vector(4, i32))
    if not is_words or "avx" in context.target.extensions:
        return None
    return build.call("llvm.x86.sse2.cvtps2dq", inst.type, x)


@RULES.on("fdiv")
def divide_a_pair_twice(inst: Instruction, context: Rewriter) -> Value | None:
    """An integer division must raise no exception, but LLVM 22 would divide by the register's other
    two lanes as well. The fence keeps it from undoing the repeat.
    """
    x, y = inst.operands
    if inst.type is not vector(2, f32) or y.op not in ("sitofp", "uitofp"):
        return None
    x, y = (build.shuffle(each, (0, 1, 0, 1)) for each in (x, y))
    quotients = inst.remade(x.type, [x, build.call("llvm.arithmetic.fence", y.type, y)])
    return build.subvector(quotients, 0, 2)
