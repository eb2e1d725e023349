"""A value that one iteration hands to the next, other than a counter."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanefit.ir.values import Value
from lanefit.passes.widen.body import UNLIMITED, Body
from lanefit.passes.widen.graph import DeclinedError

if TYPE_CHECKING:
    from lanefit.passes.widen.entry import Entry
    from lanefit.passes.widen.step import Step


class Carried:
    """Between runs of wide steps it is a *scalar*, and within a run it is a *state*.

    Both are the phi's own value, unless a kind says otherwise.
    """

    description = ""  # for `explain`
    is_idempotent = False  # doing some iterations twice changes nothing
    has_state = True
    may_give_up = False  # its `advance` may have a doubt
    has_lanes = True  # the rest of the loop may use it
    step = 0  # of a cursor: what it moves by, in the iterations in which it moves

    def __init__(self, body: Body, phi: Value) -> None:
        self.body, self.phi = body, phi
        self.start, self.following = body.flat.phis[phi]

    def inputs(self) -> list[Value]:
        raise NotImplementedError

    def most_iterations(self, width: int) -> int:
        """In one run of steps, before the state must be emptied into the scalar."""
        return UNLIMITED

    def initial(self, entry: Entry) -> Value:
        return entry.first(self.start)

    def final(self, entry: Entry, scalar: Value, done: Value) -> Value:
        """The phi's value after `done` iterations."""
        return scalar

    def enter(self, scalar: Value, width: int) -> Value:
        return scalar

    def leave(self, scalar: Value, state: Value) -> Value:
        return state

    def advance(self, step: Step) -> Value:
        """The state after a step."""
        raise NotImplementedError

    def lanes(self, step: Step, value: Value) -> Value:
        """In each iteration of a step: the phi, or another value that is listed as this one."""
        raise DeclinedError("it uses a running result")
