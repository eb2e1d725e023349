"""The steps that programs are made of. Each takes a draft and appends a few lines."""

from lanefit.tools.fuzz.steps import (
    arithmetic,
    control,
    idioms,
    memory,
    movement,
    predicated,
    streams,
)

STEPS = [
    step
    for group in (arithmetic, control, idioms, memory, movement, predicated, streams)
    for step in group.STEPS.all
]
