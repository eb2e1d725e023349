"""The cost of the loops that LLVM vectorizes itself, by their assembly and the timings."""

import re
from collections.abc import Iterable, Iterator

from lanefit.analysis.flow import Flow, Loop
from lanefit.ir.module import Module
from lanefit.ir.values import Number
from lanefit.llvm import trial
from lanefit.llvm.machine import Machine, Options
from lanefit.optimizer import has_loops
from lanefit.passes.widen.remarks import Remark


def add_costs_under_llvm(remarks: Iterable[Remark], optimized: str) -> None:
    """`optimized` is the compiler's own result, with the names of its blocks kept."""
    costs = dict(_vector_loops(Module(optimized)))
    for remark in remarks:
        place = remark.function, remark.line, remark.column
        remark.llvm_cost = costs.get(place, remark.scalar_cost)


def _vector_loops(module: Module) -> Iterator[tuple[tuple[str, int, int], float]]:
    machine = Machine(Options())
    machine.retarget(module, has_loops)
    vectorized = {each: each.text for each in module.definitions() if "\nvector.body" in each.text}
    listings = trial.listings(module, vectorized, machine.target) if vectorized else {}
    for definition in vectorized:
        function, target = definition.parse(), machine.target_for(definition)
        listing = listings.get(definition.name.strip('"'), "")
        for loop in Flow(function).loops:
            name = loop.header.name
            if target and target.timings and name.startswith("vector.body"):
                code, iterations = _instructions(listing, name), _iterations(loop)
                if code and iterations:
                    at = Remark.at(function, loop)
                    yield (
                        (at.function, at.line, at.column),
                        target.timings.cycles(code) / iterations,
                    )


def _iterations(loop: Loop) -> int:
    """Of the source's loop in one trip, which is the step of the vectorizer's own counter."""
    for phi in loop.header.phis():
        for value in phi.operands if phi.name.startswith("index") else ():
            match value.op, value.operands:
                case "add", [counter, Number(value=step)] if counter is phi:
                    return step
    return 0


def _instructions(listing: str, header: str) -> list[str]:
    """LLVM's comments name each block after the IR's, and say which loop it is in."""
    if not (start := re.search(rf"(?m)^\.?L(\w+): .* %{re.escape(header)}$", listing)):
        return []
    blocks = re.split(r"(?m)^(?=\S+:|\S+ %bb\.\d+:)", listing)
    own = (each for each in blocks if each.startswith(start[0]) or f"Header={start[1]} " in each)
    return [line for _, lines in trial.blocks_of("".join(own)) for line in lines]
