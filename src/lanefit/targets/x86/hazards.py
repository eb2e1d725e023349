"""Steps around code of LLVM's x86 back end that would trap."""

from lanefit.ir import build, edit, traits
from lanefit.ir.function import Function
from lanefit.ir.types import f32, i32, is_power_of_two, vector
from lanefit.ir.values import Block, Instruction, Value
from lanefit.passes.select.common import in_registers, opaque, vector_bits
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.target import Target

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


def fence_masked_loads(function: Function, target: Target) -> None:
    """LLVM 22 folds a masked load into any instruction with the same mask register.

    A shuffle then reads the lanes that are switched off, and faults on them.
    """
    loads = [each for each in function.instructions() if each.op == traits.MASKED_LOAD]
    if not (loads and target.folds_masked_loads):
        return
    users, fences = function.users(), dict[Value, list[Instruction]]()

    def may_shuffle(user: Instruction) -> bool:
        """A select may turn out to be nothing but its operand."""
        reached = users.get(user, ()) if user.op == "select" else [user]
        return any(each.op not in traits.NEVER_A_SHUFFLE for each in reached)

    for load in (each for each in loads if is_power_of_two(vector_bits(each))):
        if doubtful := [each for each in users.get(load, ()) if may_shuffle(each)]:
            fenced = in_registers(load.type, [load], 128, lambda _, x: opaque(x))
            edit.place(fenced, aside := Block("fence"), load)
            fences[load] = aside.instructions
            for user in doubtful:
                user.operands = [fenced if each is load else each for each in user.operands]
    edit.place_after(function, fences)
