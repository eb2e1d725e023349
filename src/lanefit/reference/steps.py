"""An operation about to be done, and the table of what operations mean."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from lanefit.ir.data_layout import DataLayout
from lanefit.ir.types import Type
from lanefit.reference.faults import UndefinedBehaviour, Unsupported
from lanefit.reference.lanes import Array, Lanes
from lanefit.reference.memory import Memory

Meaning = Callable[..., Any]  # takes the step, then the operands
MEANINGS: dict[str, Meaning] = {}
FAMILIES: dict[str, Meaning] = {}  # by a prefix of the name
REWRITES = frozenset({"reassoc", "contract", "arcp", "afn"})  # flags that may change a number
_M = TypeVar("_M", bound=Meaning)


@dataclass(slots=True)
class State:
    layout: DataLayout
    concrete: bool
    memory: Memory


@dataclass(slots=True)
class Step:
    state: State
    op: str  # an opcode, or an intrinsic without `llvm.` and its type suffix
    type: Type
    flags: frozenset[str] = frozenset()
    predicate: str = ""
    indices: Any = ()  # an aggregate's path, or a shuffle's mask as an array
    align: int = 0
    subject: Type | None = None

    def do(self, op: str, type_: Type, *operands: Any) -> Any:
        """Another operation, with this one's flags."""
        return meaning(op)(replace(self, op=op, type=type_), *operands)

    def left_open(self, lanes: Lanes, where: Array) -> Lanes:
        """Marks the lanes in which the IR allows other values than these."""
        return lanes if self.state.concrete else lanes.spoiled(where)

    def defined(self, lanes: Lanes, role: str) -> Array:
        """The bits of an operand that must not be poison."""
        if lanes.poison is not None and np.count_nonzero(lanes.poison):
            raise UndefinedBehaviour(f"the {role} of {self.op} is poison")
        return lanes.bits

    def number(self, scalar: Lanes, role: str = "operand") -> int:
        return int(self.defined(scalar, role)[0])


def defines(names: str) -> Callable[[_M], _M]:
    """A name that ends in a dot stands for all that begin with it."""

    def register(function: _M) -> _M:
        for name in names.split():
            (FAMILIES if name.endswith(".") else MEANINGS)[name] = function
        return function

    return register


def meaning(op: str) -> Meaning:
    if op in MEANINGS:
        return MEANINGS[op]
    return next((each for prefix, each in FAMILIES.items() if op.startswith(prefix)), _unknown)


def _unknown(step: Step, *operands: Any) -> None:
    raise Unsupported(f"llvm.{step.op}" if "." in step.op else step.op)
