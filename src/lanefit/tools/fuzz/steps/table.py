"""How steps are listed."""

from collections.abc import Callable
from dataclasses import dataclass

from lanefit.tools.fuzz.draft import MOST_LANES, Draft

Writer = Callable[[Draft], None]


@dataclass(frozen=True)
class Step:
    write: Writer
    weight: float
    widest: int  # past so many lanes it compiles slowly, and is seldom chosen


class Steps:
    def __init__(self) -> None:
        self.all: list[Step] = []

    def step(self, weight: float, widest: int = MOST_LANES) -> Callable[[Writer], Writer]:
        def register(write: Writer) -> Writer:
            self.all.append(Step(write, weight, widest))
            return write

        return register
