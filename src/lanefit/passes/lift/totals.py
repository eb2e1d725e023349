"""Sums of products that are added up in wide lanes, often round a loop, and only then reduced.

If nothing but the total is ever seen, it does not matter which lane a product lands in. The sums
and their phis then become the few registers that the target's dot products accumulate into.
"""

from lanefit.analysis.dead_code import remove_dead_code
from lanefit.ir import edit
from lanefit.ir.constants import number, zero
from lanefit.ir.function import Function
from lanefit.ir.types import i32
from lanefit.ir.values import Instruction, Value
from lanefit.passes.lift.dots import accumulation
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.target import Target

_TOTAL = "llvm.vector.reduce.add"
_LINKS = ("add", "phi")


def accumulate_totals(function: Function, target: Target) -> None:
    totals = [
        inst
        for inst in function.instructions()
        if inst.op == _TOTAL and inst.type is i32 and inst.operands[0].op in _LINKS
    ]
    if not totals:
        return
    context, seen = Rewriter(function, target, Rules()), set[Value]()
    for total in totals:
        if total.operands[0] not in seen and total.operands[0].type.count >= 4:
            links = _links_under(total.operands[0], context)
            seen.update(links)
            if all(user.op in (*_LINKS, _TOTAL) for link in links for user in context.users(link)):
                _accumulate(links, context)
    remove_dead_code(function)


def _links_under(root: Value, context: Rewriter) -> list[Instruction]:
    """The adds and phis that are connected with `root`."""
    found: dict[Instruction, None] = {}
    work = [root]
    while work:
        link = work.pop()
        if isinstance(link, Instruction) and link.op in _LINKS and link not in found:
            found[link] = None
            work += [*link.operands, *context.users(link)]
    return list(found)


def _accumulate(links: list[Instruction], context: Rewriter) -> None:
    terms = [each for link in links for each in link.operands if each.op not in _LINKS]
    sums: dict[Value, Value] = {}
    for term in dict.fromkeys(each for each in terms if number(each) != 0):
        if not (term.block and (total := accumulation(term, context))):
            return
        sums[term] = total.operands[0]
    types = {each.type for each in sums.values()}
    if len(types) != 1:
        return
    (type_,) = types
    for term, partial in sums.items():
        assert term.block
        assert isinstance(term, Instruction)
        edit.place_at(partial, term.block, term.block.instructions.index(term) + 1, term)
    retyped = {link: link.clone() for link in links}
    sums.update(retyped.items())
    for link, new in retyped.items():
        new.type, new.flags, new.block = type_, (), link.block
        new.operands = [sums.get(each) or zero(type_) for each in link.operands]
        for user in context.users(link):
            if user.op == _TOTAL:
                user.operands[0] = new
    for block in dict.fromkeys(link.block for link in links if link.block):
        block.instructions = [retyped.get(inst, inst) for inst in block.instructions]
