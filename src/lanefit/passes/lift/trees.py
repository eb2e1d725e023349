"""Finds reductions that are written as trees of shuffles, by halves or by even and odd lanes."""

from collections.abc import Sequence

from lanefit.ir import build, opcodes, portable, traits
from lanefit.ir.constants import number
from lanefit.ir.values import Instruction, Value
from lanefit.passes.normalize.shapes import picks_of
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()
_REDUCTION_OF = {op: name for name, op in traits.REDUCTIONS.items()}
_MOST_OPERANDS = 64  # of one level; a longer chain would be searched again from each of its links


@RULES.on("extractelement")
def lane_of_a_tree(inst: Instruction, context: Rewriter) -> Value | None:
    tree, lane = inst.operands[0], number(inst.operands[1])
    if tree.op not in _REDUCTION_OF or lane is None or lane >= tree.type.count:
        return None
    return None if context.is_shared(tree) else _Search(tree, context).reduction([lane])


@RULES.on(*_REDUCTION_OF)
def last_step_of_a_tree(inst: Instruction, context: Rewriter) -> Value | None:
    """The last step may be on scalars, or on vectors of one lane."""
    if inst.type.count > 1 or not any(map(_moves_lanes, inst.operands)):
        return None
    total = _Search(inst, context).reduction([0])
    return total and (build.from_scalars([total]) if inst.type.count else total)


@RULES.on(*traits.REDUCTIONS)
def tree_before_a_reduction(inst: Instruction, context: Rewriter) -> Value | None:
    *start, tree = inst.operands
    if tree.op != traits.REDUCTIONS[inst.op] or not tree.type.count:
        return None
    if traits.is_ordered(inst) or context.is_shared(tree):
        return None
    return _Search(tree, context, inst).reduction(list(range(tree.type.count)), start)


def _moves_lanes(value: Value) -> bool:
    if value.op == "extractelement":
        lane = number(value.operands[1])
        return lane is not None and lane < value.operands[0].type.count
    if value.op in (portable.SPLAT, portable.BUILD):
        return len(value.operands) == 1 and _moves_lanes(value.operands[0])
    return value.op == "shufflevector"


def _origins(value: Value, lanes: list[int]) -> list[tuple[Value, int] | None]:
    """Where some lanes of a value come from. A scalar has the one lane 0."""
    if not _moves_lanes(value):
        return [(value, lane) for lane in lanes]
    if value.op == "shufflevector":
        picks = picks_of(value)
        return [picks[lane] for lane in lanes]
    extract = value if value.op == "extractelement" else value.operands[0]
    return [(extract.operands[0], number(extract.operands[1]) or 0)] * len(lanes)


class _Search:
    """Goes up a tree a level at a time, and follows the lanes that reach its root."""

    def __init__(self, root: Value, context: Rewriter, *others: Value) -> None:
        self._root, self._context = root, context
        self._flags = set(opcodes.FAST_MATH)  # those that every step has
        for step in others:
            self._keep_flags_of(step)

    def reduction(self, lanes: list[int], start: Sequence[Value] = ()) -> Value | None:
        """The reduction of the highest vector whose lanes all reach the root exactly once."""
        found, value = None, self._root
        while value.op == self._root.op and (level := self._level_above(value, lanes)):
            value, lanes, uses = level
            if len(lanes) == value.type.count:
                found = self._reduced(value, start) or found
            if len(self._context.users(value)) > uses:
                break
        return found

    def _level_above(self, step: Value, lanes: list[int]) -> tuple[Value, list[int], int] | None:
        """The one vector that a step combines lanes of, those lanes, and how often it is used."""
        operands, work = list[Value](), [step]
        while work and len(operands) <= _MOST_OPERANDS:
            value = work.pop()
            if value is step or (value.op == step.op and not self._context.is_shared(value)):
                self._keep_flags_of(value)
                work += value.operands
            else:
                operands.append(value)
        if work or not any(map(_moves_lanes, operands)):
            return None
        picks = [pick for operand in operands for pick in _origins(operand, lanes)]
        sources = {pick and pick[0] for pick in picks}
        if len(sources) != 1 or len(set(picks)) != len(picks) or not (source := sources.pop()):
            return None
        return source, [pick[1] for pick in picks if pick], len(operands)

    def _keep_flags_of(self, step: Value) -> None:
        if "fast" not in step.flags:
            self._flags.intersection_update(step.flags)

    def _reduced(self, lanes: Value, start: Sequence[Value]) -> Value | None:
        op, element = self._root.op, lanes.type.element
        if op in ("fadd", "fmul"):
            if "reassoc" not in self._flags:
                return None
            start = start or [traits.identity(op, element)]
        flags = ("fast",) if "fast" in self._flags else tuple(sorted(self._flags))
        return Instruction(_REDUCTION_OF[op], element, [*start, lanes], flags=flags)
