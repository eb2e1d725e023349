"""Control flow and calls. A block is prepared when first entered, and then only looked up."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lanefit.ir import opcodes
from lanefit.ir.function import Function
from lanefit.ir.module import Definition, Module
from lanefit.ir.scanner import NAME, unquoted
from lanefit.ir.types import Type, member, void
from lanefit.ir.values import Block, Constant, Instruction, Number, Value
from lanefit.reference.accesses import copy_bytes
from lanefit.reference.constants import Constants
from lanefit.reference.events import recording
from lanefit.reference.faults import OutOfSteps, UndefinedBehaviour, Unsupported
from lanefit.reference.formats import encode
from lanefit.reference.lanes import Datum, Lanes, splat, wrapped
from lanefit.reference.memory import Memory, Region
from lanefit.reference.promises import Promises
from lanefit.reference.slack import flagged
from lanefit.reference.steps import MEANINGS, Meaning, State, Step, meaning
from lanefit.reference.transfer import is_aggregate

MAX_DEPTH = 64
LANES_A_STEP = 512  # about what NumPy gets through in the time that starting it takes
_C_MATH = re.compile(
    r"(sqrt|a?sinh?|a?cosh?|a?tanh?|atan2|exp2?|log(?:2|10)?|pow|fabs|floor|ceil|fma|copysign)f?"
    r"|(memcpy|memmove|memset)"
)


class _Prepared(NamedTuple):
    phis: list[tuple[Instruction, Step]]
    globals: list[Value]  # the constants that must be found anew in each memory
    body: list[tuple[Instruction, Meaning, Step, Sequence[Value]]]
    constants: dict[Value, Any]
    steps: int


class Interpreter:
    def __init__(
        self,
        module: Module,
        *,
        concrete: bool = False,
        externals: Mapping[str, Meaning] | None = None,
    ) -> None:
        """`externals` gives meanings to undefined functions and to intrinsics, without suffix."""
        self.module, self._externals = module, externals or {}
        self.state = State(module.data_layout, concrete, Memory())
        self.constants = Constants(module, self.state)
        self.entered: set[str] = set()  # the functions and the blocks that the last call ran
        self.visited: dict[Block, int] = {}  # how often
        self.steps_left = 0
        self._functions: dict[str, Function] = {}
        self._blocks: dict[Block, _Prepared] = {}
        self._promises: dict[str, Promises | None] = {}
        self._depth = 0

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        """By name, without the @ and any quotes."""
        named = ((re.search(f"@({NAME})\\(", d.text), d) for d in self.module.definitions())
        return {unquoted(match[1]): definition for match, definition in named if match}

    def function(self, name: str) -> Function:
        if name not in self._functions:
            if name not in self.definitions:
                raise Unsupported(f"@{name}, which the module does not define")
            self._functions[name] = self.definitions[name].parse()
        return self._functions[name]

    def call(
        self, name: str, arguments: Sequence[Any], memory: Memory, *, steps: int = 10_000_000
    ) -> Datum | None:
        """Raises a `Fault` if there is no result within that many instructions."""
        parameters = self.function(name).arguments
        self.state.memory, self.steps_left, self._depth = memory, steps, 0
        self.entered, self.visited = set(), {}
        with np.errstate(all="ignore"):
            values = [self.datum(p.type, x) for p, x in zip(parameters, arguments, strict=True)]
            result = self._enter(name, values)
        if memory.events:
            memory.end_interval()
        return result

    def datum(self, type_: Type, x: Any) -> Datum:
        """Python's numbers, sequences and tuples as a value of that type."""
        if isinstance(x, Lanes):
            return Lanes(type_, x.bits, x.poison, x.slack)
        if is_aggregate(type_):
            return tuple(self.datum(member(type_, n), each) for n, each in enumerate(x))
        lanes = np.broadcast_to(np.array(x, float if type_.is_float else object), type_.count or 1)
        if type_.is_float:
            return Lanes(type_, encode(type_.element, lanes))
        numbers = np.array([int(lane) for lane in lanes], object)
        return Lanes(type_, wrapped(numbers, self.state.layout.lane_bits(type_)))

    def _promised(self, attributes: str, x: Any) -> Any:
        if attributes not in self._promises:
            self._promises[attributes] = Promises.of(attributes)
        promises = self._promises[attributes]
        return promises.kept(self.state, x) if promises else x

    def _enter(self, name: str, arguments: Sequence[Any]) -> Datum | None:
        function, memory = self.function(name), self.state.memory
        if self._depth == MAX_DEPTH:
            raise OutOfSteps(f"calls nest more than {MAX_DEPTH} deep")
        self.entered.add(name)
        self._depth += 1
        stack = len(memory.locals)
        values: dict[Value, Any] = {}
        for parameter, x in zip(function.arguments, arguments, strict=False):
            values[parameter] = self._promised(parameter.attributes, x)
            if "byval(" in parameter.attributes:
                values[parameter] = self._private_copy(parameter.attributes, x)
        result = self._execute(function, values)
        memory.pop_to(stack)
        self._depth -= 1
        return None if result is None else self._promised(function.prefix, result)

    def _private_copy(self, attributes: str, pointer: Lanes) -> Lanes:
        type_ = self.module.scanner(attributes.partition("byval(")[2]).type()
        size = self.state.layout.size(type_)
        copy = self.state.memory.push(size, 256)
        copy_bytes(self.state, copy.address, int(pointer.bits[0]), size)
        return splat(pointer.type, copy.address)

    def _execute(self, function: Function, values: dict[Value, Any]) -> Any:
        block = previous = function.blocks[0]
        look_up = values.__getitem__
        while True:
            phis, globals_, body, constants, steps = self._blocks.get(block) or self._prepare(block)
            self.visited[block] = self.visited.get(block, 0) + 1
            self.steps_left -= steps
            if self.steps_left < 0:
                raise OutOfSteps("it runs for too long")
            values.update(constants)
            for constant in globals_:
                values[constant] = self.constants.value(constant)
            if phis:
                chosen = [values[phi.operands[phi.incoming.index(previous)]] for phi, _ in phis]
                for (phi, step), x in zip(phis, chosen, strict=True):
                    values[phi] = flagged(step, x) if step.flags and isinstance(x, Lanes) else x
            for inst, action, step, operands in body:
                values[inst] = action(step, *map(look_up, operands))
            last = block.terminator
            if last.op == "ret":
                return values[last.operands[0]] if last.operands else None
            previous, block = block, self._successor(last, values)

    def _successor(self, last: Instruction, values: dict[Value, Any]) -> Any:
        operands = last.operands
        if last.op == "invoke":
            return operands[-2]  # nothing that the interpreter can call unwinds
        if last.op == "unreachable":
            raise UndefinedBehaviour("it reaches unreachable")
        if last.op not in ("br", "switch"):
            raise Unsupported(last.op)
        if len(operands) == 1:
            return operands[0]
        condition: Lanes = values[operands[0]]
        if condition.poison is not None and condition.poison[0]:
            raise UndefinedBehaviour("a branch depends on poison")
        number = int(condition.bits[0])
        if last.op == "br":
            return operands[1 if number else 2]
        cases = zip(operands[2::2], operands[3::2], strict=True)
        matches = (to for case, to in cases if isinstance(case, Number) and case.value == number)
        return next(matches, operands[1])

    def _prepare(self, block: Block) -> _Prepared:
        steps = sum(1 + inst.type.count // LANES_A_STEP for inst in block.instructions)
        prepared = _Prepared([], [], [], {}, steps)
        for inst in block.instructions:
            if inst.op == "#dbg":
                continue
            operands = inst.operands
            if inst.op == "phi":
                prepared.phis.append((inst, self._step(inst)))
            elif inst.op in opcodes.CALLS:
                operands = operands[: inst.argument_count + 1]
                prepared.body.append(
                    (inst, self._checked(inst, self._call), self._step(inst), operands)
                )
            elif inst.op not in opcodes.TERMINATORS:
                prepared.body.append((inst, self._meaning(inst), self._step(inst), operands))
            for operand in operands:
                if not isinstance(operand, Constant):
                    continue
                if self.constants.is_fixed(operand):
                    prepared.constants[operand] = self.constants.value(operand)
                else:
                    prepared.globals.append(operand)
        self._blocks[block] = prepared
        return prepared

    def _step(self, inst: Instruction) -> Step:
        if "vscale" in inst.type.text:
            raise Unsupported("scalable vectors")
        flags = opcodes.FAST_MATH if "fast" in inst.flags else frozenset(inst.flags)
        op = inst.op.removeprefix("llvm.")
        step = Step(self.state, op, inst.type, flags, inst.predicate, inst.indices, inst.align)
        step.subject = inst.operands[0].type if op in ("store", "ordered.store") else inst.subject
        if op == "shufflevector":
            step.indices = np.array(inst.indices)
        elif op in ("atomicrmw", "cmpxchg") and inst.template:
            step.predicate = inst.template[0].replace("volatile ", "").split()[1]
            step.align = int(inst.template[-1].rpartition("align ")[2])
        return step

    def _meaning(self, inst: Instruction) -> Meaning:
        if inst.op in self._externals:
            return partial(self._external, self._externals[inst.op])
        return self._checked(inst, recording(inst, meaning(inst.op.removeprefix("llvm."))))

    def _checked(self, inst: Instruction, action: Meaning) -> Meaning:
        """The action, followed by what the instruction's metadata promises of its result."""
        attributes = ""
        for kind, node in inst.metadata:
            if kind in ("range", "align"):
                numbers = re.findall(r"i\d+ (-?\d+)", self._nodes[node])
                pairs = zip(numbers[::2], numbers[1::2], strict=False)
                attributes += "".join(f" range(i0 {low}, {high})" for low, high in pairs)
                attributes += f" align {numbers[0]}" * (kind == "align")
            elif kind in ("noundef", "nonnull"):
                attributes += f" {kind}"
        if inst.callee and inst.template and inst.type is not void:
            attributes += inst.template[0].partition("@")[0]
        if not Promises.of(attributes):
            return action
        return lambda *operands: self._promised(attributes, action(*operands))

    @cached_property
    def _nodes(self) -> dict[str, str]:
        return {match[1]: match[2] for match in self.module.lines(r"(!\d+) = (!\{i\d.*)")}

    def _external(self, action: Callable[..., Any], step: Step, *operands: Any) -> Datum | None:
        result = action(step, *operands)
        return None if step.type is void else self.datum(step.type, result)

    def _call(self, step: Step, callee: Lanes, *arguments: Any) -> Any:
        symbol = self.constants.function_at(step.number(callee, "callee"))
        if symbol is None:
            raise UndefinedBehaviour("it calls a pointer that is no function")
        name = unquoted(symbol[1:])
        if name in self.definitions:
            function = self.function(name)
            kinds = zip(function.arguments, arguments, strict=False)
            mismatched = any(isinstance(x, Lanes) and x.type is not p.type for p, x in kinds)
            if (
                mismatched
                or len(arguments) < len(function.arguments)
                or function.result is not step.type
            ):
                raise UndefinedBehaviour(f"a call does not match the signature of {symbol}")
            result = self._enter(name, arguments)
            return flagged(step, result) if isinstance(result, Lanes) else result
        if name in self._externals:
            return self._external(self._externals[name], step, *arguments)
        known = _C_MATH.fullmatch(name)
        if known and (op := known[1] or known[2]) in MEANINGS and not step.type.count:
            return step.do(op, step.type, *arguments)
        raise Unsupported(f"{symbol}, which the module does not define")


@dataclass(frozen=True)
class Outcome:
    value: Any  # `Lanes`, a tuple for an aggregate, or None
    buffers: list[Region]  # one for each array that was passed, in order


def run(
    module: Module,
    name: str,
    *arguments: Any,
    concrete: bool = False,
    externals: Mapping[str, Meaning] | None = None,
) -> Outcome:
    """Calls a function. A NumPy array passed for a pointer is a buffer, updated in place."""
    interpreter, memory = Interpreter(module, concrete=concrete, externals=externals), Memory()
    values, arrays = list(arguments), []
    for place, parameter in enumerate(interpreter.function(name).arguments):
        x = arguments[place]
        if parameter.type.is_pointer and not parameter.type.count and isinstance(x, np.ndarray):
            values[place] = memory.add(x, f"%{parameter.name}").address
            arrays.append(x)
    value = interpreter.call(name, values, memory)
    for array, region in zip(arrays, memory.buffers, strict=True):
        if region.written.any():
            array[...] = region.data.view(array.dtype).reshape(array.shape)
    return Outcome(value, memory.buffers)
