"""What an explanation says, whichever way it is shown."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum

from lanefit.ir.types import Type
from lanefit.passes.layout.layout import PADDING, Layout, piece_type


class Kind(Enum):
    FUSED = "fused"
    IDIOM = "idiom"
    REWRITTEN = "rewritten"
    SLICED = "sliced"
    CHECKED = "checked"
    STACK = "on the stack"
    WHOLE = "left whole"
    LANE_BY_LANE = "lane by lane"


@dataclass(frozen=True)
class Note:
    kind: Kind
    place: str
    text: str


@dataclass
class Vector:
    """A type of the input. Fusing, slicing or promotion may make it another, which is then cut."""

    type: Type
    place: str
    cut: Type | None = None  # None if no value of it is ever made
    layout: Layout | None = None

    @property
    def pieces(self) -> str:
        if not (self.cut and self.layout):
            return "never made: folded into other operations"
        groups = self.layout.groups
        counts = Counter(piece_type(self.cut.element, group) for group in groups)
        words = " + ".join(f"{count} * {type_}" for type_, count in counts.items())
        lanes = [lane for group in groups for lane in group]
        if padding := lanes.count(PADDING):
            words += f", {padding} padding"
        if repeated := len(lanes) - padding - self.cut.count:
            words += f", {repeated} overlapping"
        if self.cut.element is not self.type.element:
            return f"as {self.cut}: {words}"
        return words if self.cut is self.type else f"{self.cut} at a time: {words}"


@dataclass
class FunctionReport:
    name: str
    target: str
    before: str
    after: str = ""
    vectors: list[Vector] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    source_lines: dict[str, str] = field(default_factory=dict)  # by place
    demangled: str = ""

    @property
    def title(self) -> str:
        return self.demangled or f"@{self.name}"
