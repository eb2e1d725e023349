"""One program for each seed."""

import random

from lanefit.ir.types import Type, f32, i1, i8, i16, i32, integer
from lanefit.tools.fuzz.draft import FLOATS, INTEGERS, MOST_LANES, Draft
from lanefit.tools.fuzz.program import Program
from lanefit.tools.fuzz.steps import STEPS

_USUAL = (*INTEGERS, *FLOATS, i8, i8, i16, i32, i32, f32)
_ODD = tuple(map(integer, (1, 1, 1, 2, 3, 4, 4, 4, 7, 12, 17, 24, 24, 33, 48, 61, 65, 128, 128)))
# The longest vectors of each class of programs, and how common the class is.
_WIDTHS = {8: 26, 20: 24, 70: 28, 300: 15, 1100: 5.5, MOST_LANES: 1.5}
_MOST_STEPS = 10  # those inside loops and branches included


def _lanes(rng: random.Random) -> int:
    (longest,) = rng.choices(list(_WIDTHS), list(_WIDTHS.values()))
    lanes = rng.randint(max((n + 1 for n in _WIDTHS if n < longest), default=1), longest)
    power = 1 << lanes.bit_length() - 1
    rounder = rng.choice((lanes, lanes, power, power, power + 1, power * 3 // 2, 2 * power - 1))
    return MOST_LANES if lanes > 3500 else min(rounder, MOST_LANES)


def _element(rng: random.Random, lanes: int) -> Type:
    element = rng.choice(_ODD) if rng.random() < 0.2 else rng.choice(_USUAL)
    is_slow = element not in (*_USUAL, i1) and lanes > (20 if element.bits > 64 else 130)
    return rng.choice(_USUAL) if is_slow and (lanes > 600 or rng.random() < 0.9) else element


def generate(seed: int, widest: int = MOST_LANES) -> Program:
    """A program is about a few elements and a few kinds of step, so that they meet often.

    `widest` limits the width that the seed chooses.
    """
    rng = random.Random(seed)
    own_lanes = _lanes(rng)
    elements = [_element(rng, own_lanes) for _ in range(rng.choice((1, 1, 2, 3)))]
    favourites = rng.choices(STEPS, [step.weight for step in STEPS], k=rng.choice((2, 4, 20)))
    draft, budget = (
        Draft(f"seed{seed}", rng, min(own_lanes, widest), elements),
        iter(range(_MOST_STEPS)),
    )
    patience = 4 if rng.random() < 0.03 else 1

    def step() -> None:
        widest = max([draft.lanes, *(each.type.count for each in draft.pool)])
        affordable = [each for each in favourites if widest <= patience * each.widest]
        affordable = affordable or [each for each in STEPS if each.widest == MOST_LANES]
        if next(budget, None) is not None:
            rng.choice(affordable).write(draft)

    draft.step = step
    for _ in range(rng.choice((1, 2, 2, 3, 3, 4, 5))):
        step()
    draft.output_unused()
    if not any(line.text.startswith(("store", "call void")) for line in draft.lines):
        draft.output(draft.current())
    return Program(draft.title, tuple(draft.parameters), ()).with_lines(draft.lines)
