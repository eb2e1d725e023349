"""Plans that are kept for the next permutation of the same shape.

A loop's last step repeats its others, and a module has few kinds of pixel or record. So plans are
made for stand-ins, which have all that the planner asks of a source, and are copied from there.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

from lanefit.ir.edit import is_detached
from lanefit.ir.types import Type, void
from lanefit.ir.values import Argument, Block, Instruction, Value
from lanefit.passes.fit.lanes import Memory, Source, Window
from lanefit.passes.fit.shuffler import Shuffler

_NOWHERE = Instruction("anchor", void)


def stand_in(source: Source, number: int) -> Source:
    """The same one for all sources that are alike, and have this place in their permutations."""
    if isinstance(source, Memory):
        return _memory(number, source.element, tuple(source.spans))
    return _register(number, source.type, source.start if isinstance(source, Window) else None)


@lru_cache(maxsize=1 << 12)
def _memory(number: int, element: Type, spans: tuple[tuple[int, int], ...]) -> Memory:
    return Memory(element, 0, _NOWHERE, spans=list(spans))


@lru_cache(maxsize=1 << 12)
def _register(number: int, type_: Type, start: int | None) -> Value:
    if start is None:
        return Argument(type_, "")
    return Block("").append(Window(Memory(type_.element, 0, _NOWHERE), type_, start, None))


class Recipe:
    """The steps of a plan, operands first, each with its cost."""

    def __init__(self, plan: Sequence[Value], shuffler: Shuffler) -> None:
        self._results, self._steps = plan, dict[Instruction, float]()
        waiting = list(plan)
        while waiting:
            step = waiting[-1]
            if step in self._steps or not is_detached(step):
                waiting.pop()
            elif needed := [x for x in step.operands if is_detached(x) and x not in self._steps]:
                waiting += needed
            else:
                assert isinstance(step, Instruction)
                self._steps[step] = shuffler.own_cost(step)

    def follow(
        self, sources: Mapping[Source, Source], shuffler: Shuffler
    ) -> tuple[list[Value], list[Value]]:
        """The plan for the sources that the keys stand in for, and all of its steps."""
        made = {
            key: each
            for key, each in sources.items()
            if isinstance(key, Value) and isinstance(each, Value)
        }
        for step, cost in self._steps.items():
            if isinstance(step, Window):
                memory = sources[step.memory]
                assert isinstance(memory, Memory)
                made[step] = memory.window(step.type, step.start, *step.operands[:1])
            else:
                operands = [made.get(each, each) for each in step.operands]
                made[step] = shuffler.step(step.remade(step.type, operands), cost)
        return [made.get(each, each) for each in self._results], [made[x] for x in self._steps]
