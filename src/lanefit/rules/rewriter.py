"""Rules, and the rewriter that applies them. Most steps of the pipeline are a set of rules.

A rule takes an instruction and returns its replacement, or None to decline. What it builds is
offered to the rules in turn, so it must be closer to done than what it replaces. Rules for one
operation are tried in the order of their sets, and within a set in the order of the source.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, Self, TypeVar

from lanefit.analysis import consistency
from lanefit.analysis.dead_code import remove_dead_code
from lanefit.analysis.flow import reverse_post_order
from lanefit.errors import BrokenIRError
from lanefit.ir import build, edit, traits
from lanefit.ir.definitions import checked
from lanefit.ir.function import Function
from lanefit.ir.types import Type, ptr, void
from lanefit.ir.values import ASIDE, Block, Instruction, Symbol, Value
from lanefit.targets.target import Target

Rule = Callable[[Instruction, "Rewriter"], Value | None]
Entry = TypeVar("Entry")
Lowering = TypeVar("Lowering", bound=Callable[..., Value | None])
DONE = Symbol(void, "done")  # what a rule returns once it has emitted a void instruction's work
_TURNS_OF_A_LOOP = 10  # Python's stack holds about 300 rules, so each of a cycle has more turns


class ByOperation(Generic[Entry]):
    """Functions listed under the operations that they take. Sets add, the left one first."""

    def __init__(self) -> None:
        self.by_op: dict[str, list[Entry]] = {}

    def on(self, *ops: str) -> Callable[[Entry], Entry]:
        def register(entry: Entry) -> Entry:
            for op in ops:
                self.by_op.setdefault(op, []).append(entry)
            return entry

        return register

    def only(self, ops: Iterable[str]) -> Self:
        some = type(self)()
        some.by_op = {op: self.by_op[op] for op in ops if op in self.by_op}
        return some

    def __add__(self, other: Self) -> Self:
        both = type(self)()
        for op in (*self.by_op, *other.by_op):
            both.by_op[op] = [*self.by_op.get(op, ()), *other.by_op.get(op, ())]
        return both


class Rules(ByOperation[Rule]):
    def lowers(self, op: str, needs: Iterable[str] = ()) -> Callable[[Lowering], Lowering]:
        """Registers a function of `op`'s operands, for targets that lack `op` but have `needs`."""

        def register(lowering: Lowering) -> Lowering:
            def rule(inst: Instruction, context: Rewriter) -> Value | None:
                type_ = inst.operands[0].type
                if context.lacks(inst) and all(context.target.has(each, type_) for each in needs):
                    return lowering(*inst.operands)
                return None

            rule.__name__ = lowering.__name__
            self.on(op)(rule)
            return lowering

        return register


class Rewriter:
    """Rebuilds a function block by block. Equal pure instructions in a block become one."""

    def __init__(self, function: Function, target: Target, rules: Rules) -> None:
        self.function, self.target, self.data_layout = function, target, function.data_layout
        self._rules = rules.by_op
        self._users = function.users()
        self._known: dict[Hashable, Instruction] = {}
        self._added: dict[Block, list[Block]] = {}
        self.block = self._original = function.blocks[0]
        self.origin = self.block.terminator  # the instruction of the input being rewritten

    def run(self) -> None:
        try:
            self._rewrite_blocks()
        except RecursionError as error:
            if not (looping := _looping_rules(error)):
                raise
            raise BrokenIRError(f"these rules never finish with {self.origin}: {looping}") from None
        except BrokenIRError as error:
            if not (running := _running_rules(error)):
                raise
            raise BrokenIRError(f"rule '{running[-1]}': {error}") from error

    def _rewrite_blocks(self) -> None:
        for block in reverse_post_order(self.function):
            instructions, block.instructions = block.instructions, []
            self.block = self._original = block
            self.start_block()
            for self.origin in instructions:
                self.visit(self.origin)
            if self.block is not block:
                self.block.take_over_from(block)
        edit.insert_blocks(self.function, self._added)
        self.finish()
        remove_dead_code(self.function)

    def start_block(self) -> None:
        self._known = {}

    def finish(self) -> None:
        """Runs after the last block; for subclasses."""

    def visit(self, inst: Instruction) -> None:
        """Replaces an instruction by what a rule makes of it, or else appends it."""
        operands = inst.operands = inst.operands.copy()
        for each in operands:
            if each.replacement is not None:
                inst.operands = [each.resolved() for each in operands]
                break
        for rule in self._rules.get(inst.op, ()):
            if (result := rule(inst, self)) is not None:
                if result.type is not inst.type:
                    raise BrokenIRError(f"{inst} cannot be replaced by {result.type}")
                self.replace(inst, self.emit(result))
                return
        self.append(inst)

    def append(self, inst: Instruction) -> None:
        if consistency.ENABLED:
            checked(inst)
        if traits.is_pure(inst) and (known := self._known.setdefault(inst.key(), inst)) is not inst:
            self.replace(inst, known)
        else:
            self.block.append(inst)

    def replace(self, old: Instruction, new: Value) -> None:
        old.replacement = new
        self.inherit_users(new, old)

    def inherit_users(self, new: Value, old: Value) -> None:
        if users := self._users.get(old):
            self._users.setdefault(new, []).extend(users)

    def emit(self, value: Value) -> Value:
        """Places a detached value here, and returns what stands for it."""
        for inst in edit.detached_operations(value.resolved()):
            edit.inherit_location(inst, self.origin)
            self.visit(inst)
        return value.resolved()

    def emit_all(self, effects: Iterable[Value]) -> Value:
        for effect in effects:
            self.emit(effect)
        return DONE

    def users(self, value: Value) -> Sequence[Instruction]:
        """The users that a value had before this pass; none for one that a rule built."""
        return self._users.get(value, ())

    def is_shared(self, value: Value) -> bool:
        return len(self.users(value)) > 1

    def lacks(self, inst: Instruction) -> bool:
        """Whether the target has no instruction for this vector or portable operation."""
        vectors = (each.type for each in (*inst.operands, inst) if each.type.count)
        type_, is_portable = next(vectors, None), inst.op.startswith("lane.")
        if type_ is None:
            return is_portable
        return not self.target.has(inst.op, type_, inst.predicate if is_portable else "")

    def slot(self, type_: Type) -> Instruction:
        """A stack slot, aligned for the target's registers."""
        return self.function.stack_slot(type_, max(8, self.target.register_bits // 8))

    def branch(
        self,
        condition: Value,
        taken: Callable[[], Value],
        otherwise: Callable[[], Value] = lambda: DONE,
        *,
        rarely: bool = False,
    ) -> Value:
        """Runs one of two builders' code. Emit first whatever both use, or later code does."""
        arms, join = (Block(ASIDE if rarely else "then"), Block("else")), Block("join")
        jump = build.branch(condition, *arms)
        if rarely:
            weights = self.function.module.metadata_node('!{!"branch_weights", i32 1, i32 2000}')
            jump.metadata = (("prof", weights),)
        self.emit(jump)
        known, edges = self._known, []
        for block, builder in zip(arms, (taken, otherwise), strict=True):
            self._enter(block, {})
            edges.append((self.emit(builder()), self.block))
            self.emit(build.jump(join))
        self._enter(join, known)
        type_ = edges[0][0].type
        return DONE if type_ is void else join.append(build.phi(type_, *edges))

    def call_library(self, name: str, result: Type, *arguments: Value) -> Value:
        """Declares a function of the runtime, and calls it here."""
        parameters = ", ".join(each.type.text for each in arguments)
        self.function.module.declare(f"declare {result} @{name}({parameters})")
        return self.emit(Instruction("call", result, [Symbol(ptr, f"@{name}"), *arguments]))

    def repeat_until_zero(self, start: Value, step: Callable[[Value], Value]) -> None:
        """A loop that runs `step` at least once, on `start` and then on what it last returned."""
        body, after, known = Block("repeat"), Block("repeated"), self._known
        self.emit(build.jump(body))
        state = body.append(build.phi(start.type, (start, self.block)))
        self._enter(body, {})
        following = self.emit(step(state))
        state.add_incoming(following, self.block)
        self.emit(build.branch(build.compare("ne", following, 0), body, after))
        self._enter(after, known)

    def _enter(self, block: Block, known: dict[Hashable, Instruction]) -> None:
        self._added.setdefault(self._original, []).append(block)
        self.block, self._known = block, known


def _running_rules(error: Exception) -> list[str]:
    """The rules that were at work, outermost first. The stack has them, at no cost until then."""
    names, entry = [], error.__traceback__
    while entry:
        frame, entry = entry.tb_frame, entry.tb_next
        all_declined = entry and entry.tb_frame.f_code is Rewriter.append.__code__
        if (
            frame.f_code is Rewriter.visit.__code__
            and "rule" in frame.f_locals
            and not all_declined
        ):
            names.append(frame.f_locals["rule"].__name__)
    return names


def _looping_rules(error: RecursionError) -> str:
    turns = Counter(_running_rules(error))
    return ", ".join(name for name, count in turns.items() if count >= _TURNS_OF_A_LOOP)


def rewrite(function: Function, target: Target, rules: Rules) -> None:
    Rewriter(function, target, rules).run()
