"""What the user asked of a loop, and what lanefit says became of it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import lru_cache
from math import inf

from lanefit.analysis.flow import Loop
from lanefit.ir import opcodes
from lanefit.ir.function import Function
from lanefit.ir.module import Module
from lanefit.ir.scanner import unquoted
from lanefit.ir.values import Instruction
from lanefit.passes.widen.body import Body
from lanefit.targets.target import Target

_FORBIDDING = {
    r"optsize|minsize|optnone": "the function is not optimized for speed",
    r"sanitize_\w+": "the function is sanitized",
    r'noimplicitfloat|"use-soft-float"="true"': "the function may not use vector registers",
    r"strictfp": "the function watches the floating-point environment",
    r"presplitcoroutine": "the function is a coroutine",
    r'"no-lanefit"': "the function is marked no-lanefit",
}
_PRAGMA = re.compile(
    r'!\{!"llvm\.loop\.(?:vectorize\.enable", i1 false|vectorize\.width"|isvectorized"'
    r'|interleave\.count"|disable_nonforced"|vectorize\.predicate|distribute\.enable", i1 true)'
)


@lru_cache(maxsize=1)
def _nodes(module: Module) -> dict[str, str]:
    return {match[1]: match[2] for match in module.lines(r"(!\d+) = (?:distinct )?(.*)")}


def _loop_properties(function: Function, loop: Loop) -> list[str]:
    jumps = (block.terminator for block in loop.blocks)
    names = [node for jump in jumps for kind, node in jump.metadata if kind == "llvm.loop"]
    nodes = _nodes(function.module) if names else {}
    return [
        nodes.get(each, "") for name in names for each in re.findall(r"!\d+", nodes.get(name, ""))
    ]


def obstacle_in_attributes(function: Function, target: Target) -> str:
    attributes = function.module.attribute_text(function.suffix)
    for pattern, reason in _FORBIDDING.items():
        if re.search(rf"(?<!\S)(?:{pattern})(?!\S)", attributes):
            return reason
    return "" if target.fuses_loops and target.elements else "the target has no vectors for it"


def obstacle_in_pragmas(function: Function, loop: Loop) -> str:
    is_directed = any(map(_PRAGMA.match, _loop_properties(function, loop)))
    return "a pragma says how to vectorize it, or LLVM has done so" if is_directed else ""


@dataclass
class Remark:
    function: str
    label: str  # of the loop's header
    file: str = ""
    path: str = ""  # the same, with its folder
    line: int = 0
    column: int = 0
    width: int = 0  # 0 if it was not widened
    text: str = ""  # what it is made of, or why it was not
    scalar_cost: float = 0  # estimated cycles an iteration
    wide_cost: float = 0

    @staticmethod
    def at(function: Function, loop: Loop) -> Remark:
        remark = Remark(unquoted(function.name), loop.header.name)
        instructions = (inst for block in loop.blocks[::-1] for inst in block.instructions[::-1])
        located = next(
            (node for i in instructions for kind, node in i.metadata if kind == "dbg"), ""
        )
        nodes = _nodes(function.module) if located else {}
        places = [
            each for each in _loop_properties(function, loop) if each.startswith("!DILocation")
        ]
        if node := places[0] if places else nodes.get(located, ""):
            remark.line, remark.column = (int(_field(node, key) or 0) for key in ("line", "column"))
            while node and not _field(node, "file"):
                node = nodes.get(_field(node, "scope"), "")
            file = nodes.get(_field(node, "file"), "")
            folder, remark.file = (unquoted(_field(file, key)) for key in ("directory", "filename"))
            remark.path = os.path.join(folder, remark.file)
        return remark

    def __str__(self) -> str:
        costs = f"about {self.wide_cost:.2g} cycles an iteration, from {self.scalar_cost:.2g}"
        if not self.width:
            is_priced = 0 < self.wide_cost < inf
            return f"loop not widened: {self.text}{f'; {costs}' if is_priced else ''}"
        parts = f" with {self.text}" if self.text else ""
        return f"loop widened to {self.width} iterations{parts}; {costs}"


def _field(node: str, name: str) -> str:
    match = re.search(rf'[( ]{name}: ("[^"]*"|[^,)]+)', node)
    return match[1] if match else ""


def describe(body: Body) -> str:
    parts = []
    for access in (each for each in body.data() if each in body.windows):
        assert isinstance(access, Instruction)
        window, kind = body.windows[access], access.op.rpartition(".")[2]
        if window.stream.cursor:
            parts.append("a compressing store" if kind == "store" else "an expanding load")
        elif window.stream.pitch:
            parts.append(f"a {kind} of rows")
        elif window.stream.stride < 0:
            parts.append(f"a reversed {kind}")
        elif any(window.stream.stride > body.size(each.inst) for each in window.stream.accesses):
            parts.append(f"a {kind} of stride {window.stream.stride}")
        elif window.guard:
            parts.append(f"a masked {kind}")
    parts += ["a lookup"] * bool(body.tables) + ["a gather"] * any(
        map(body.varying, body.gathers.values())
    )
    for nest in body.flat.nests.values():
        parts.append("an inner loop that diverges" if nest.diverges else "an inner loop")
    parts += ["stores down columns"] * bool(body.columns)
    parts += ["a division"] * any(each.op in opcodes.DIVISIONS for each in body.data())
    parts += [each.description for each in body.carried.values() if each.description]
    parts += ["a search for the next of the best"] * body.is_ranking
    parts += ["a detour" if body.flat.avoided else "an early exit"] * bool(body.exits)
    parts += ["borders"] * body.has_borders
    parts += ["a ring buffer"] * bool(body.rings)
    parts += ["a test for overlap"] * bool(body.checks or body.watched)
    return ", ".join(dict.fromkeys(parts))
