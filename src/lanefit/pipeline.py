"""The way from a module's text to text whose vectors all fit."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache

from lanefit import parallel
from lanefit.analysis import consistency
from lanefit.errors import BrokenIRError, UsageError, leaving_to_llvm
from lanefit.ir.function import Function
from lanefit.ir.module import Definition, Module
from lanefit.ir.writer import list_function, write_function
from lanefit.llvm import client, hexagon, trial
from lanefit.llvm.machine import Machine
from lanefit.llvm.stack import secure_frame
from lanefit.passes import expand, fit
from lanefit.passes.fit.tails import version_tails
from lanefit.passes.layout.frame import share_slots
from lanefit.passes.layout.homes import give_homes
from lanefit.passes.layout.layout import Policy
from lanefit.passes.lift import lift, lift_chains
from lanefit.passes.loops import counters
from lanefit.passes.loops.hoist import hoist_invariants
from lanefit.passes.loops.rotation import rotate_loops
from lanefit.passes.loops.unroll import count_loops_down, tighten_loops
from lanefit.passes.normalize import algebra, folding, normalize
from lanefit.passes.normalize.blocks import tidy_blocks
from lanefit.passes.normalize.operands import order_operands
from lanefit.passes.normalize.signatures import split_internal_signatures
from lanefit.passes.schedule import schedule
from lanefit.passes.select import common, partial
from lanefit.passes.slice import slice_function
from lanefit.rules.rewriter import Rules, rewrite
from lanefit.targets.registry import selector_for
from lanefit.targets.target import Target

Observer = Callable[[str, Function, Target], None]  # is told the name of each step after it


def _fuse(function: Function, target: Target) -> None:
    """The widener is a sixth of the start-up, and only loops need it."""
    if target.fuses_loops and any(block.phis() for block in function.blocks):
        from lanefit.passes.widen import fuse_iterations

        fuse_iterations(function, target)


def _expand(function: Function, target: Target) -> None:
    expand.expand(function, target, selector_for(target.family).whole)


def _lower(function: Function, target: Target) -> None:
    selector_for(target.family).lower(function, target)


def _give_homes(function: Function, target: Target) -> None:
    give_homes(function, selector_for(target.family).policy(target))


def _inline_math(function: Function, target: Target) -> None:
    expand.inline_math(function, target, selector_for(target.family).whole)


def _fit(function: Function, target: Target) -> None:
    selector = selector_for(target.family)
    fit.fit(function, selector.policy(target), selector.handlers + fit.HANDLERS)


def _select(function: Function, target: Target) -> None:
    rewrite(function, target, _selection(target.family))


@cache
def _selection(family: str) -> Rules:
    own = selector_for(family).pieces
    return algebra.RULES + own + common.RULES + partial.RULES + expand.PORTABLE


def _finish(function: Function, target: Target) -> None:
    selector_for(target.family).finish(function, target)


STEPS: list[tuple[str, Callable[[Function, Target], None]]] = [
    ("rotate", rotate_loops),
    ("normalize", normalize),
    ("lift chains", lift_chains),
    ("fuse", _fuse),
    ("promote", expand.promote),
    ("lift", lift),
    ("expand", _expand),
    ("lower", _lower),
    ("tails", version_tails),
    ("homes", _give_homes),
    ("slice", slice_function),
    ("math", _inline_math),
    ("fit", _fit),
    ("select", _select),
    ("hoist", hoist_invariants),
    ("schedule", schedule),
    ("unroll", tighten_loops),
    ("share", share_slots),  # before a target's last look at which accesses may meet
    ("finish", _finish),
    ("frame", secure_frame),
]


def fit_function(
    function: Function, target: Target, observe: Observer | None = None, skips: Collection[str] = ()
) -> None:
    """Runs the steps. An observer also sees the function as it came, as the step `read`."""
    target = selector_for(target.family).refine(function, target)
    skips = {*skips, *selector_for(target.family).skips}
    if observe:
        observe("read", function, target)
    for name, step in STEPS:
        if name not in skips:
            try:
                step(function, target)
                if consistency.ENABLED:
                    consistency.check_function(function)
            except BrokenIRError as error:
                raise BrokenIRError(f"step '{name}' of @{function.name}: {error}") from error
        if observe:
            observe(name, function, target)


def printer(after: str) -> Observer | None:
    """An observer that lists each function on standard error after one step, or after `all`."""
    names = ["read", *(name for name, _ in STEPS)]
    if not after:
        return None
    if after not in (*names, "all"):
        raise UsageError(f"unknown step '{after}'; the steps are {', '.join(names)} or all")

    def print_function(step: str, function: Function, target: Target) -> None:
        if after in (step, "all"):
            print(f"; after {step}\n{list_function(function)}\n", file=sys.stderr)

    return print_function


def fit_module(
    module: Module,
    machine: Machine,
    observe: Observer | None = None,
    *,
    must_fit: bool = True,
    is_fitted: Callable[[Definition], bool] = Definition.mentions_vectors,
    forgives: bool = False,
) -> str:
    """Functions without vectors stay text; the others are parsed one at a time.

    Unless all must fit, a function stays as it came if LLVM does better with it so. With
    `forgives`, so does one on which lanefit fails.
    """
    with collector_paused():
        module = _promote_stack_slots(module, is_fitted)
        machine.retarget(module, is_fitted)
        split_internal_signatures(module, lambda each: _policy_for(machine.target_for(each)))
        module = selector_for(machine.target.family).prepare(module, machine.target)
        targets = {
            definition: target
            for definition in module.definitions()
            if is_fitted(definition) and (target := machine.target_for(definition))
        }

        originals = {definition: definition.text for definition in targets}

        def fit_one(definition: Definition) -> trial.Entrant | None:
            witness = trial.Witness(observe)
            fit_function(definition.open(), targets[definition], observe if must_fit else witness)
            definition.close()
            gc.collect(0)
            return witness.entrant

        def fit_or_leave(definition: Definition) -> trial.Entrant | None:
            with leaving_to_llvm(f"@{definition.name}"):
                return fit_one(definition)
            definition.text, definition.opened = originals[definition], None
            return None

        work = fit_or_leave if forgives else fit_one
        forms = map(work, targets) if observe else parallel.for_each(list(targets), work)
        rivals = {
            definition: trial.Rivals(
                _with_plain_counters(module, originals[definition], targets[definition]),
                fitted,
                targets[definition],
            )
            for definition, fitted in zip(targets, forms, strict=True)
            if fitted
        }
        trial.restore_faster_originals(module, rivals, machine.target)
        for definition, rival in rivals.items():
            if definition.text is rival.original and rival.fitted.is_unrolled:
                tighten_loops(definition.open(), rival.target)
                definition.close()
        return hexagon.kept_exact(str(module))


def _with_plain_counters(module: Module, text: str, target: Target) -> str:
    """LLVM's code generator would keep a narrow counter, and extend it in each iteration."""
    if " = phi " not in text or not target.fuses_loops:
        return text
    function = module.parse_function(text)
    tidy_blocks(function)
    order_operands(function)
    counters.widen_counters(function)
    rewrite(function, target, folding.RULES.only(["sext"]) + counters.RULES)
    count_loops_down(function)
    return write_function(function)


def _policy_for(target: Target | None) -> Policy | None:
    return selector_for(target.family).policy(target) if target else None


def read_module(source: bytes | str, triple: str) -> Module:
    """For IR that lanefit wrote. A user's comes through `checker.read`, for its messages."""
    text, stated = client.read(source, triple)
    module = Module(text)
    module.triple_was_stated = stated
    return module


def _promote_stack_slots(module: Module, is_fitted: Callable[[Definition], bool]) -> Module:
    """Has LLVM's SROA bring vectors out of stack slots."""
    on_stack = [
        position
        for position, definition in enumerate(module.definitions())
        if " = alloca " in definition.text and is_fitted(definition)
    ]
    if not on_stack:
        return module
    promoted = Module(client.promote_stack_slots(str(module), on_stack))
    promoted.triple_was_stated = module.triple_was_stated
    return promoted


@contextmanager
def collector_paused() -> Iterator[None]:
    """A function's instructions are all alive until it is done, so scanning them finds nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
