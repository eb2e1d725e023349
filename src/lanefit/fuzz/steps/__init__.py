"""The steps that programs are made of. Each takes a draft and appends a few lines."""

from lanefit.fuzz.steps import arithmetic, control, idioms, memory, movement, predicated

STEPS = [
    step
    for group in (arithmetic, control, idioms, memory, movement, predicated)
    for step in group.STEPS.all
]
