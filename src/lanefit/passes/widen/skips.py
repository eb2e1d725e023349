"""Branches around guarded stores, for steps whose lanes all take one side.

Real data often does so for long, and the scalar loop then spends nothing on the other side. Random
data never does so for a whole step, so either way these branches are well predicted.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from lanefit.analysis import cost
from lanefit.ir import build, traits
from lanefit.ir.types import integer
from lanefit.ir.values import ASIDE, Block, Instruction, Value
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.graph import is_inside, operands_first

if TYPE_CHECKING:
    from lanefit.passes.widen.step import Step

_FEWEST_LANES = 16  # the branches on fewer would often be mispredicted
_WORTH_SKIPPING = 3  # cycles of a scalar iteration


def has_slow_store(body: Body) -> bool:
    return any(_is_slow(each, body) for each in body.stores)


def _is_slow(store: Instruction, body: Body) -> bool:
    window, target = body.windows.get(store), body.target
    if not (window and window.guard) or window.stream.cursor or not target.slow_masked_stores:
        return False
    is_dense = body.size(store) == abs(window.stream.stride)
    return is_dense and target.has(traits.MASKED_STORE, store.operands[0].type)


def guard_worth_testing(step: Step) -> Value | None:
    """The one that all stores have."""
    body = step.body
    guard = _only_guard(body) if body.may_skip and step.width >= _FEWEST_LANES else None
    is_dear = guard and (has_slow_store(body) or _work_under(guard, body) >= _WORTH_SKIPPING)
    return guard if is_dear else None


def if_any_passes(guard: Value, step: Step) -> AbstractContextManager[None]:
    step.known_any = mask = step.lanes(guard)
    return _unless(_has_none(mask, step), step)


def by_its_mask(store: Instruction, plain: Instruction, masked: Instruction, step: Step) -> Value:
    """A slow store is only masked if its lanes disagree."""
    if not (step.body.may_skip and step.width >= _FEWEST_LANES and _is_slow(store, step.body)):
        return masked
    *_, mask = map(step.place, masked.operands)
    has_all = build.compare("eq", _word_of(mask, step), -1)
    # A scalar loop that has no branch takes as long on any data, so it is held to the worst.
    is_priced = len(step.body.flat.loop.blocks) == 1
    with (
        nullcontext() if mask is step.known_any else _unless(_has_none(mask, step), step),
        _unless(has_all, step, plain, is_priced=is_priced),
    ):
        return step.place(masked)


def _only_guard(body: Body) -> Value | None:
    windows = [body.windows.get(each) for each in body.stores]
    guards = {each.guard if each and not each.always_stores else None for each in windows}
    guard = guards.pop() if len(guards) == 1 else None
    return guard if guard and not (guard.type.count or body.is_invariant(guard)) else None


def _work_under(guard: Value, body: Body) -> float:
    """The cycles of an iteration that only the stores need."""
    carried = (each for kind in body.carried.values() for each in kind.inputs())
    anyway = set(operands_first(map(Value.resolved, (guard, *carried)), body.inputs))
    needed = operands_first(list[Value](body.stores), body.inputs)
    own = (x for x in needed if isinstance(x, Instruction) and is_inside(x) and x not in anyway)
    return sum(cost.throughput(each, body.target) for each in own)


def _has_none(mask: Value, step: Step) -> Value:
    return build.compare("eq", _word_of(mask, step), 0)


def _word_of(mask: Value, step: Step) -> Value:
    word = build.bitcast(build.freeze(mask), integer(mask.type.count))
    return step.once((_word_of, mask), lambda: word)


@contextmanager
def _unless(
    condition: Value, step: Step, instead: Value | None = None, *, is_priced: bool = True
) -> Iterator[None]:
    """With `is_priced`, what may be skipped counts in full, and not as one side of a branch."""
    skipped = Block(ASIDE if is_priced else "skipped")
    usual, after = Block("usual"), Block("joined")
    step.place(build.branch(condition, skipped, usual))
    step.blocks += skipped, usual
    step.block = skipped
    for each in (*filter(None, [instead]), build.jump(after)):
        step.place(each)
    step.block = usual
    yield
    step.place(build.jump(after))
    step.blocks.append(after)
    step.block = after
