"""Makes the wide steps of a loop a function of their own.

That function is fitted and priced before the loop is given up for it. LLVM then optimizes the rest
of the module around a call, and the call is inlined last, so no pass of LLVM undoes the fitting.
"""

from __future__ import annotations

from collections.abc import Collection

from lanefit.analysis.flow import Loop
from lanefit.analysis.induction import fixed_trips
from lanefit.analysis.ranges import limits, signed_range
from lanefit.ir import build, edit, opcodes, traits
from lanefit.ir.function import Function
from lanefit.ir.module import TABLE_PREFIX, Module
from lanefit.ir.types import ArrayType, StructType, Type, array, ptr, struct, void
from lanefit.ir.values import Argument, Block, Constant, Instruction, Items, Symbol, Value
from lanefit.passes.loops import toolkit
from lanefit.passes.widen.body import Body
from lanefit.passes.widen.emit import Stages
from lanefit.passes.widen.splice import Region

HEADER = "priced.loop"
_EFFECTS = "nocallback nounwind willreturn memory(argmem: readwrite)"
_DEEPEST = 6  # instructions that are computed again for the sake of a value's range
_TELLING = opcodes.INTEGER_BINARY - opcodes.DIVISIONS | traits.INTEGER_EXTREMES
_TELLING |= {"zext", "sext", "trunc", "select"}


class _Enclosure:
    """A function made of some blocks. Its arguments are the values that they take from outside."""

    def __init__(
        self, blocks: list[Block], function: Function, *, shows_vectors: bool = False
    ) -> None:
        """With `shows_vectors`, LLVM still sees that an invariant is a splat or an extension."""
        self._shows_vectors = shows_vectors
        self.function, self._blocks, self._start = function, set(blocks), Block("start")
        self._inside: dict[Value, Value] = {}
        self._passed: list[Value] = []
        for inst in (each for block in blocks for each in block.instructions):
            inst.operands = list(map(self._within, inst.operands))
        self._start.append(build.jump(blocks[0]))
        function.blocks = [self._start, *blocks]

    def _within(self, value: Value, depth: int = _DEEPEST) -> Value:
        if value.block in self._blocks or isinstance(value, Block) or not _is_foreign(value):
            return value
        if value not in self._inside:
            is_telling = value.op in _TELLING and _has_a_range(value)
            if depth and (is_telling or (self._shows_vectors and _is_pure_vector(value))):
                assert isinstance(value, Instruction)
                copy = value.remade(
                    value.type, (self._within(x, depth - 1) for x in value.operands)
                )
                copy.flags, copy.metadata = (), ()
                self._inside[value] = self._start.append(copy)
            else:
                self._inside[value] = argument = Argument(value.type, "given")
                self.function.arguments.append(argument)
                self._passed.append(value)
        return self._inside[value]


def loop_alone(
    loop: Loop, entering: Block, results: Collection[Value], function: Function
) -> Function:
    """Fills a function with a copy of the loop, to see what LLVM makes of it. It is never run.

    `results` are the phis whose last values are used.
    """
    start, last, end = Block("before"), Block("last"), Block("after")
    copies = toolkit.copy_blocks(loop.blocks)
    blocks = [each for each in map(copies.get, loop.blocks) if isinstance(each, Block)]
    for inst in (each for block in blocks for each in block.instructions):
        inst.metadata = ()
        if inst.subject and "%" in inst.subject.text:  # the other module has no named structs
            inst.subject = _spelled_out(inst.subject)
        inst.operands = [
            end if isinstance(x, Block) and x not in blocks else x for x in inst.operands
        ]
    is_fixed = bool(fixed_trips(loop, function.data_layout))
    for phi, own in zip(blocks[0].phis(), loop.header.phis(), strict=True):
        position = phi.incoming.index(entering)
        phi.incoming = [start if each is entering else each for each in phi.incoming]
        if own in results:
            edit.place(build.store(phi.operands[1 - position], Argument(ptr, "result"), 1), last)
        if is_fixed or own in results:  # from an unknown start, it stays a loop
            phi.operands[position] = Argument(phi.type, "start")
    edit.redirect(blocks[-1], end, last)
    start.append(build.jump(blocks[0]))
    for block in (last, end):
        block.append(Instruction("ret", void))
    _Enclosure([start, *blocks, last, end], function, shows_vectors=True)
    function.forget_names()
    for block in function.blocks:
        block.name = HEADER if block is blocks[0] else ""
    return function


def scalar_copy(body: Body, module: Module, suffix: str) -> Function:
    flat, function = body.flat, Function(module, "scalar", "define", suffix=suffix)
    pairs = zip(flat.loop.header.phis(), flat.own_phis, strict=True)
    results = [phi for phi, own in pairs if own not in body.evolution.counters]
    loop_alone(flat.loop, flat.entering, results, function)
    if any(each.pitch for each in body.streams):  # LLVM's vector loop is only for a pitch of 1
        jumps = (each.terminator for each in function.blocks if len(each.successors()) > 1)
        toolkit.set_options(module, jumps, toolkit.NO_VECTORIZING)
    for argument in function.arguments:
        argument.attributes = "noalias" * (argument.type is ptr and not body.checks)
    return function


class Outlined(_Enclosure):
    def __init__(self, stages: Stages, module: Module, name: str, suffix: str) -> None:
        self._stages, results = stages, [stages.done, *stages.scalars]
        function = Function(
            module, name, "define", struct(*(each.type for each in results)), suffix=suffix
        )
        returned = Instruction("ret", void, [build.aggregate_of(function.result, results)])
        edit.place(returned, stages.blocks[-1])
        for inst in (each for block in stages.blocks for each in block.instructions):
            inst.metadata = tuple(item for item in inst.metadata if item[0] == "prof")
        super().__init__(stages.blocks, function)

    def _hands_on_pointers(self) -> bool:
        loop = self._stages.loop
        instructions = [inst for block in loop.blocks for inst in block.instructions]
        stored = (each.operands[0] for each in instructions if each.op == "store")
        return any(each.op.startswith("ptrto") for each in instructions) or any(
            "ptr" in each.type.text for each in (*stored, *self._stages.scalars)
        )

    def call(self, host: Function, origin: Instruction) -> Region:
        name, result = f"@{self.function.name}", self.function.result
        # A table whose address escapes may alias any store, in other functions too.
        kept = "" if self._hands_on_pointers() else " captures(none)"
        parameters = ", ".join(x.type.text + kept * x.type.is_pointer for x in self._passed)
        host.module.declare(f"declare {result} {name}({parameters}) {_EFFECTS}")
        block, call = Block("wide"), Instruction("call", result, [Symbol(ptr, name), *self._passed])
        count = 1 + len(self._stages.scalars)
        done, *scalars = (
            edit.place(build.extract_value(call, n), block, origin) for n in range(count)
        )
        return Region([block], done, scalars)


def _spelled_out(type_: Type) -> Type:
    if isinstance(type_, StructType):
        return struct(*map(_spelled_out, type_.fields), packed=type_.packed)
    return array(type_.length, _spelled_out(type_.item)) if isinstance(type_, ArrayType) else type_


def _is_foreign(value: Value) -> bool:
    """A global is passed too, since LLVM may change one whose uses it believes it knows."""
    if isinstance(value, Items):
        return any(map(_is_foreign, value.items))
    if isinstance(value, Symbol):
        return "@" in value.text and not value.text.startswith(f"@{TABLE_PREFIX}")
    return not isinstance(value, Constant)


def _is_pure_vector(value: Value) -> bool:
    return isinstance(value, Instruction) and bool(value.type.count) and traits.is_pure(value)


def _has_a_range(value: Value) -> bool:
    is_integer = value.type.is_int and not value.type.count
    return is_integer and signed_range(value) != limits(value.type.bits, signed=True)
