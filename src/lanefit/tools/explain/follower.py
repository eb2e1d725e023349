"""Follows one function through the pipeline.

Every step hands an instruction's debug location on to what replaces it. So each instruction is
given a location of its own, its *label*, and whatever bears that label later was made for it.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from lanefit.analysis.memory import accessed_value
from lanefit.ir import portable, traits
from lanefit.ir.definitions import OPERATIONS
from lanefit.ir.function import Function
from lanefit.ir.types import Type
from lanefit.ir.values import Constant, Instruction, Value
from lanefit.ir.writer import write_function
from lanefit.passes.layout.layout import Layout
from lanefit.passes.layout.webs import Layouts, vector_types
from lanefit.targets.registry import selector_for
from lanefit.targets.target import ELEMENTS, GENERIC_OPERATIONS, Target
from lanefit.tools.check.misfits import Misfits
from lanefit.tools.explain.report import FunctionReport, Kind, Note, Vector

Label = str
_IDIOMS = {name: op.title for name, op in OPERATIONS.items() if op.title}
_TARGET_INTRINSIC = re.compile(r"llvm\.(?:x86|aarch64|wasm|hexagon|amdgcn)\.(.*)")
_DEBUG_INFORMATION = re.compile(r"(?m)^ +#dbg.*\n|,? !dbg !\d+")


class Follower:
    def __init__(
        self, function: Function, name: str, target: Target, places: Mapping[Instruction, str]
    ) -> None:
        self._function, self._target = function, target
        self._policy = selector_for(target.family).policy(target)
        self.report = FunctionReport(name, target.name, self._text())
        self._places: dict[Label, str] = {}
        self._types: dict[Label, Type] = {}  # of the vector that each made, stored or took
        self._makers: set[Label] = set()  # those that made or stored it
        self._lanes: dict[Label, int] = {}  # the most that each works on, as of the last step
        self._idioms: dict[Label, str] = {}
        self._obstacles: dict[Label, tuple[str, str]] = {}  # an operation, and why it is awkward
        self._indexed: set[Label] = set()
        self._vectors: dict[Type, Vector] = {}
        self._locations: dict[Label, str] = {}  # the debug locations that labels stand in for
        for number, (inst, place) in enumerate(places.items()):
            self._label(inst, f"!{number}", place)
        self.report.vectors = list(self._vectors.values())

    def _label(self, inst: Instruction, label: Label, place: str) -> None:
        self._locations[label] = dict(inst.metadata).get("dbg", "")
        _locate(inst, label)
        self._places[label] = place
        for type_ in vector_types(inst):
            self._vectors.setdefault(type_, Vector(type_, place))
            self._types.setdefault(label, type_)
        if (made := accessed_value(inst).type).count:
            self._types[label] = made
            self._makers.add(label)

    def after(self, step: str) -> None:
        notice: dict[str, Callable[[], None]] = {
            "fuse": self._notice_fusing,
            "lift": self._notice_idioms,
            "homes": self._notice_homes,
            "slice": self._notice_slices,
            "finish": self._conclude,
            "frame": self._remove_labels,
        }
        if step in notice:
            notice[step]()
        if step in ("normalize", "lift chains", "expand", "homes", "slice"):
            self._lanes = {label: _lanes(inst) for label, inst in self._widest().items()}
            self._indexed = {label for label, inst in self._labelled() if _is_indexed(inst)}
        if step in ("normalize", "lift"):
            for label, inst in self._labelled():
                if reason := self._obstacle(inst):
                    self._obstacles[label] = inst.op, reason

    def _remove_labels(self) -> None:
        """LLVM may yet read the function."""
        for label, inst in self._labelled():
            _locate(inst, self._locations[label])

    def _text(self) -> str:
        return _DEBUG_INFORMATION.sub("", write_function(self._function))

    def _labelled(self) -> Iterator[tuple[Label, Instruction]]:
        for inst in self._function.instructions():
            if (label := dict(inst.metadata).get("dbg")) in self._places:
                assert label
                yield label, inst

    def _widest(self) -> dict[Label, Instruction]:
        widest: dict[Label, Instruction] = {}
        for label, inst in self._labelled():
            if _lanes(inst) > (_lanes(widest[label]) if label in widest else 0):
                widest[label] = inst
        return widest

    def _note(self, kind: Kind, label: Label, text: str) -> None:
        self.report.notes.append(Note(kind, self._places[label], text))

    def _resized(self) -> Iterator[tuple[Label, int, int]]:
        """For each block, a label whose lanes the last step changed: how many before and after."""
        blocks = set()
        for label, inst in self._widest().items():
            before, after = self._lanes.get(label), _lanes(inst)
            is_work = inst.op == "store" or traits.is_lanewise(inst) or inst.op in _IDIOMS
            if is_work and before and before != after and inst.block not in blocks:
                blocks.add(inst.block)
                yield label, before, after

    def _notice_fusing(self) -> None:
        for label, before, after in self._resized():
            if after > before:
                self._note(Kind.FUSED, label, f"{after // before} turns of the loop at once")

    def _notice_idioms(self) -> None:
        for label, inst in self._labelled():
            if inst.predicate == portable.DIFFERENCES:
                is_plain = isinstance(inst.operands[-1], Constant)
                self._idioms[label] = "sum of lanes" if is_plain else "sum of absolute differences"
            elif inst.op in _IDIOMS and vector_types(inst):
                self._idioms[label] = _IDIOMS[inst.op]

    def _notice_homes(self) -> None:
        still = {label for label, inst in self._labelled() if _is_indexed(inst)}
        moved = sorted(self._indexed - still - self._obstacles.keys(), key=_position, reverse=True)
        for type_, label in {self._types.get(label): label for label in moved}.items():
            self._note(Kind.STACK, label, f"{type_ or 'a vector'} is indexed at run time")

    def _notice_slices(self) -> None:
        for label, before, after in self._resized():
            if after < before:
                rest = f", then {before % after}" if before % after else ""
                text = f"{before} lanes as {before // after} slices of {after}{rest}"
                self._note(Kind.SLICED, label, text)
        for label, inst in self._labelled():
            is_guard = inst.op == "ptrtoint" and not inst.type.count
            if is_guard and label in self._types:
                self._note(Kind.CHECKED, label, "a store may overlap this load; noalias says not")
        self._notice_layouts()

    def _notice_layouts(self) -> None:
        """Each type is shown by its widest value, and by one of the same element if there is."""
        layouts, users = Layouts(self._function, self._policy), self._function.users()
        ranks: dict[Type, tuple[bool, int]] = {}
        for argument in self._function.arguments:
            if (vector := self._vectors.get(argument.type)) and argument in users:
                vector.cut, vector.layout = argument.type, layouts.of(argument)
        for label, inst in reversed(list(self._labelled())):
            value = accessed_value(inst)
            if not (value.type.count and label in self._makers):
                continue
            original = self._types[label]
            is_same = value.type.element is original.element
            rank = is_same, value.type.count if is_same else value.type.count == original.count
            if rank > ranks.get(original, (False, -1)):
                ranks[original], vector = rank, self._vectors[original]
                vector.cut = value.type
                vector.layout = self._layout_in_use(value, layouts, users)

    def _layout_in_use(
        self, value: Value, layouts: Layouts, users: Mapping[Value, list[Instruction]]
    ) -> Layout:
        """A load is read in whichever layout its user wants."""
        user = next(filter(traits.is_lanewise, users.get(value, ())), None)
        bits = self._function.data_layout.lane_bits(value.type)
        if value.op == "load" and user and bits >= 8 and self._policy.holds(value.type):
            return layouts.at(user, value.type.count, bits)
        return layouts.of(value)

    def _obstacle(self, inst: Instruction) -> str:
        types, target = vector_types(inst), self._target
        name = inst.op.removeprefix("llvm.")
        if not types or max(each.count for each in types) < 2:
            return ""
        if inst.op in traits.REDUCTIONS and traits.is_ordered(inst):
            return "the lanes must be taken in order; reassoc would allow any"
        if inst.op == portable.LOOKUP:
            table = inst.operands[1].type
            is_native = table.count <= target.lookup_lanes.get(table.bits, 0)
            return "" if is_native else f"{target.name} cannot look up in a {table}"
        if inst.op not in GENERIC_OPERATIONS:
            return ""
        if foreign := [each for each in types if not self._policy.holds(each)]:
            return f"{target.name} has no vectors of {foreign[0].element}"
        type_ = accessed_value(inst).type if traits.touches_memory(inst) else types[0]
        if type_.element in ELEMENTS and not target.has(inst.op, type_):
            return f"{target.name} has no vector {name} of {type_.element}"
        return ""

    def _conclude(self) -> None:
        made: dict[Label, list[Instruction]] = {}
        for label, inst in self._labelled():
            made.setdefault(label, []).append(inst)
        for label in sorted(made.keys() & {*self._idioms, *self._obstacles}, key=_position):
            selected = (_TARGET_INTRINSIC.match(inst.op) for inst in made[label])
            means = ", ".join(dict.fromkeys(match[1] for match in selected if match))
            op, reason = self._obstacles.get(label, ("", ""))
            what = self._idioms.get(label) or op.removeprefix("llvm.")
            what += f" of {self._types[label]}" if label in self._types else ""
            if reason and self._went_lane_by_lane(op, made[label], self._lanes.get(label, 2)):
                self._note(Kind.LANE_BY_LANE, label, f"{what}: {reason}")
            elif label in self._idioms:
                self._note(Kind.IDIOM, label, f"{what}, by {means}" if means else what)
            elif "no vectors" not in reason:
                self._note(Kind.REWRITTEN, label, f"{what}, by other vector operations")
        self._notice_whole_vectors()
        kinds = list(Kind)
        notes = dict.fromkeys(self.report.notes)
        self.report.notes = sorted(notes, key=lambda note: kinds.index(note.kind))
        self.report.after = self._text()

    def _notice_whole_vectors(self) -> None:
        misfits = Misfits(self._policy.target, self._function.data_layout)
        for type_, inst, excuse in misfits.of(self._function):
            if excuse and not (inst and traits.is_pure(inst)):
                place = self._places.get(dict(inst.metadata).get("dbg", "") if inst else "", "")
                self.report.notes.append(Note(Kind.WHOLE, place, f"{type_}, as {excuse}"))

    def _went_lane_by_lane(self, op: str, made: list[Instruction], lanes: int) -> bool:
        """Either here, or in LLVM once it meets an operation that the target lacks."""
        if any(inst.op == op and self._obstacle(inst) for inst in made):
            return True
        repeated = (traits.REDUCTIONS.get(op, op), "load", "store", "call")
        scalar = Counter(inst.op for inst in made if not vector_types(inst))
        if op == portable.LOOKUP:
            return scalar["load"] + sum(map(_is_indexed, made)) > 1
        return max(scalar[each] for each in repeated) >= max(2, lanes - 1)


def _locate(inst: Instruction, node: str) -> None:
    others = tuple(each for each in inst.metadata if each[0] != "dbg")
    inst.metadata = (*others, ("dbg", node)) if node else others


def _lanes(inst: Instruction) -> int:
    operands = inst.operands[:1] if inst.op == portable.LOOKUP else inst.operands
    return max(each.type.count for each in (inst, *operands))


def _position(label: Label) -> int:
    return int(label[1:])


def _is_indexed(inst: Instruction) -> bool:
    is_access = inst.op in ("extractelement", "insertelement")
    return is_access and not isinstance(inst.operands[-1], Constant)
