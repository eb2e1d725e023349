"""Decides when spilled values are stored: where they are evicted, or as soon as they are made."""

from collections import Counter
from collections.abc import Container

from lanefit.targets.amdgpu.regalloc.planning.liveness import Liveness, until_stable
from lanefit.targets.amdgpu.regalloc.planning.program import (
    Action,
    Dword,
    Plan,
    Segment,
    Step,
    register_of,
)


def place_stores(plan: Plan, liveness: Liveness, fixed: Container[Dword] = ()) -> Plan:
    """A copy with as few stores as will do. Those of the `fixed` values stay as they are."""
    plan = plan.copy()
    if any(plan.transfers()):
        _drop_repeated_stores(plan, liveness, fixed)
        early = {value for value in _cheaper_at_birth(plan, liveness) if value not in fixed}
        _store_at_birth(plan, liveness, early)
        _drop_repeated_stores(plan, liveness, fixed)
        for segment in liveness.order:
            _gather_stores(plan, segment, fixed)
    return plan


def _gather_stores(plan: Plan, segment: Segment, fixed: Container[Dword]) -> None:
    """A store joins an earlier one of the same tuple if its register is unchanged since then."""
    lists = plan.steps[segment]
    unchanged_from: dict[int, int] = {}
    last_store: dict[int, int] = {}
    for position, steps in enumerate(lists):
        for step in [step for step in steps if step.action is Action.STORE]:
            earlier = last_store.get(register_of(step.other), -1)
            if (
                unchanged_from.get(step.register, 0) <= earlier < position
                and step.other not in fixed
            ):
                steps.remove(step)
                lists[earlier].append(step)
            else:
                last_store[register_of(step.other)] = position
        changed = [step.register for step in steps if step.action is not Action.STORE]
        changed += [step.other for step in steps if step.action is Action.SWAP]
        for operation in segment.body[position : position + 1]:
            changed += [plan.registers[operation][value] for value in operation.written]
        unchanged_from.update(dict.fromkeys(changed, position + 1))
    for steps in lists:  # stores must precede the moves that overwrite their registers
        steps.sort(key=lambda step: (0, step.other) if step.action is Action.STORE else (1, 0))


def _cheaper_at_birth(plan: Plan, liveness: Liveness) -> set[Dword]:
    saving = Counter[Dword]()
    for segment, step in plan.transfers():
        saving[step.other] += liveness.weight(segment) * (step.action is Action.STORE)
    unreachable = set(liveness.program.arguments)  # no code can follow their birth
    for segment in liveness.order:
        unreachable.update(value for operation in segment.tail for value in operation.written)
        for value in (value for operation in segment.body for value in operation.written):
            saving[value] -= liveness.weight(segment)
    return {value for value, gain in saving.items() if gain > 0} - unreachable


def _store_at_birth(plan: Plan, liveness: Liveness, values: set[Dword]) -> None:
    for segment in liveness.order:
        for operation, following in zip(segment.body, plan.steps[segment][1:], strict=True):
            born = [value for value in operation.written if value in values]
            following[:0] = [Step(Action.STORE, plan.registers[operation][v], v) for v in born]


def _drop_repeated_stores(plan: Plan, liveness: Liveness, fixed: Container[Dword]) -> None:
    """A store is needed only if, on some path, the value has changed since the last one."""
    changed_at_end: dict[Segment, set[Dword]] = {}

    def walk(segment: Segment, *, dropping: bool = False) -> set[Dword]:
        changed = set(liveness.program.arguments if segment is liveness.order[0] else ())
        changed.update(*(changed_at_end.get(each, ()) for each in liveness.predecessors[segment]))
        groups = [*([operation] for operation in segment.body), segment.tail]
        for steps, operations in zip(plan.steps[segment], groups, strict=True):
            for step in [step for step in steps if step.action is Action.STORE]:
                if dropping and step.other not in changed and step.other not in fixed:
                    del steps[len(steps) - 1 - steps[::-1].index(step)]
                changed.discard(step.other)
            for operation in operations:
                changed.difference_update(operation.undefines)
                changed.update(operation.written)
        return changed

    until_stable(liveness.order, changed_at_end, walk)
    for segment in liveness.order:
        walk(segment, dropping=True)
