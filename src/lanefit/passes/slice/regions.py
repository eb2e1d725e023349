"""Finds runs of loops and branches that a slice can pass through without leaving its registers."""

from collections.abc import Callable
from heapq import heappop, heappush

from lanefit.analysis.flow import Flow, Loop
from lanefit.ir import build, edit
from lanefit.ir.function import Function
from lanefit.ir.values import Block

_MOST_BLOCKS = 128  # keeps the search linear in the size of the function


def isolate_forks_and_joins(function: Function) -> None:
    """Gives conditional branches and phis blocks of their own, where a region can start or end."""
    additions: dict[Block, list[Block]] = {}
    for block in function.blocks:
        if edit.first_free_position(block) > len(block.phis()):  # a pad must stay with its phis
            continue
        last = len(block.instructions) - 1
        is_fork = block.terminator.op == "br" and len(block.successors()) > 1
        cuts = {len(block.phis()), last * is_fork} - {0}
        for cut in sorted(cuts, reverse=True):
            rest = Block(block.name)
            for inst in block.instructions[cut:]:
                rest.append(inst)
            del block.instructions[cut:]
            block.append(build.jump(rest))
            rest.take_over_from(block)
            additions.setdefault(block, []).insert(0, rest)
    edit.insert_blocks(function, additions)


def regions_from(start: Block, flow: Flow, admits: Callable[[Block], bool]) -> list[Loop]:
    """The sets of admitted blocks with one edge in, to `start`, and one out. The largest is first.

    They have the form of a loop, but need not repeat.
    """
    found: list[Loop] = []
    members: dict[Block, None] = {}
    entries = exits = 0
    waiting = [flow.position[start]]
    while waiting and len(members) < _MOST_BLOCKS:
        block = flow.order[heappop(waiting)]
        if block in members or block.terminator.op != "br" or not admits(block):
            continue
        sources, targets = flow.predecessors[block], block.successors()
        entries += sum(each not in members for each in sources)
        exits -= sum(each in members for each in sources)
        members[block] = None
        entries -= sum(each in members for each in targets)
        exits += sum(each not in members for each in targets)
        if entries == exits == 1:
            found.append(Loop(start, list(members)))
        for position in map(flow.position.__getitem__, targets):
            if position > flow.position[block]:
                heappush(waiting, position)
    return found[::-1]
