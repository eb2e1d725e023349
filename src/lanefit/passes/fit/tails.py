"""Gives the code under a mask of the first lanes two versions: for all lanes, and for fewer.

A loop that folds its tail into its body then runs on plain accesses until its last step. In that
step, lane-wise work is done on the two `ends` of the live lanes. For other work, long vectors pass
through the stack, so that it costs one step and a copy of the live lanes.
"""

from collections.abc import Iterator
from functools import cache

from lanefit.analysis.dead_code import remove_dead_code
from lanefit.analysis.memory import accessed_value, pointer_of
from lanefit.analysis.prefixes import Prefix, prefix_of
from lanefit.ir import build, edit, traits
from lanefit.ir.function import Function
from lanefit.ir.types import floor_power_of_two, integer, void
from lanefit.ir.values import Block, Instruction, Number, Value
from lanefit.passes.fit import ends, staging
from lanefit.passes.layout.webs import vector_types
from lanefit.passes.loops.toolkit import Users
from lanefit.passes.normalize import BASICS
from lanefit.rules.rewriter import rewrite
from lanefit.targets.target import Target

_MOST_REGISTERS_IN_PLACE = 2  # from there on, a test for each register costs more than the copy
_MOST_MASKED_REGISTERS = 12  # likewise for masked accesses, which cost no mispredicted branch
_LONGEST_BY_ENDS = 640  # instructions; each doubling of the length takes a copy of the work


def version_tails(function: Function, target: Target) -> None:
    additions, find_users = dict[Block, list[Block]](), cache(function.users)
    for block in function.blocks if target.stages_accesses else ():
        masks = (
            staging.mask_of(inst)
            for inst in block.instructions
            if inst.op in staging.MASKED and staging.can_be_staged(inst, function, target)
        )
        if mask := next(filter(prefix_of, masks), None):
            additions[block] = _Tail(function, target, mask, find_users()).split(block)
    if additions:
        edit.insert_blocks(function, additions)
        edit.gather_stack_slots(function.blocks[0])
        remove_dead_code(function)
        rewrite(function, target, BASICS)


def _can_be_copied(inst: Instruction) -> bool:
    is_access = inst.op in traits.READS or inst.op in traits.WRITES
    return is_access or traits.is_pure(inst) or inst.op == "#dbg"


class _Tail:
    def __init__(self, function: Function, target: Target, mask: Value, users: Users) -> None:
        prefix = prefix_of(mask)
        assert prefix
        self._function, self._target, self._mask = function, target, mask
        self._prefix: Prefix = prefix
        self._length, self._users = prefix.length(), users

    def _is_masked(self, inst: Instruction) -> bool:
        return (
            inst.op in staging.MASKED
            and staging.mask_of(inst) is self._mask
            and staging.can_be_staged(inst, self._function, self._target)
        )

    def _extent(self, instructions: list[Instruction]) -> tuple[int, int]:
        """The stretch around the first access that can be copied, once the length is known."""
        start = end = next(n for n, inst in enumerate(instructions) if self._is_masked(inst))
        inputs = self._prefix.base, self._prefix.limit
        while start and _can_be_copied(last := instructions[start - 1]) and last not in inputs:
            start -= 1
        while _can_be_copied(instructions[end]):
            end += 1
        while not vector_types(instructions[end - 1]):
            end -= 1
        return start, end

    def split(self, block: Block) -> list[Block]:
        start, end = self._extent(block.instructions)
        stretch, rest = block.instructions[start:end], block.instructions[end:]
        del block.instructions[start:]
        region: dict[Instruction, None] = {}
        for inst in stretch:
            is_apart = not vector_types(inst) and region.keys().isdisjoint(inst.operands)
            if inst.op == "#dbg":
                rest.insert(-1, inst)
            elif is_apart and traits.is_pure(inst):  # such as an induction variable's step
                block.append(inst)
            else:
                region[inst] = None
        whole, part, join = Block("whole"), Block("tail"), Block("joined")
        is_whole = build.compare("eq", self._length, self._prefix.count)
        edit.place(build.branch(is_whole, whole, part), block, stretch[-1])
        blocks, arms = [whole, part], {whole: self._copy(list(region), whole, is_whole=True)}
        work = ends.lanewise_work(list(region), self._mask, self._users)
        if work and self._pays_by_ends(work):
            arms |= self._by_ends(work, blocks)
        else:
            arms[part] = self._copy(list(region), part, is_whole=False)
        for arm in arms:
            arm.append(build.jump(join))
        for inst in region:
            if inst.type is not void and all(inst in copies for copies in arms.values()):
                edges = ((copies[inst], arm) for arm, copies in arms.items())
                inst.replacement = join.append(build.phi(inst.type, *edges))
        for inst in rest:
            join.append(inst)
        join.take_over_from(block)
        return [*blocks, join]

    def _pays_by_ends(self, work: list[Instruction]) -> bool:
        accesses, target = [inst for inst in work if inst.op in staging.MASKED], self._target
        types = [accessed_value(each).type for each in accesses]
        if not (accesses and all(map(self._is_masked, accesses))):
            return False
        registers = max(map(target.registers_for, types))
        is_native = all(map(target.has, (each.op for each in accesses), types))
        if self._function.is_optimized_for_size or (is_native and not self._is_long(accesses[0])):
            return False
        size = len(work) * (2 * registers + self._prefix.count.bit_length())
        return registers <= target.registers and size <= _LONGEST_BY_ENDS

    def _by_ends(self, work: list[Instruction], blocks: list[Block]) -> dict[Block, ends.Copies]:
        """Continues the last of the blocks, and adds to them. Returns those that do the work."""
        arms, lanes = {}, floor_power_of_two(self._prefix.count - 1)
        while lanes:
            test, enough, fewer = blocks[-1], Block("ends"), Block("fewer")
            is_enough = build.compare("uge", self._length, lanes)
            edit.place(build.branch(is_enough, enough, fewer), test, work[0])
            arms[enough] = ends.place_ends(work, self._mask, lanes, self._length, enough)
            blocks += enough, fewer
            lanes //= 2
        return arms | {blocks[-1]: ends.place_ends(work, self._mask, 0, self._length, blocks[-1])}

    def _copy(self, region: list[Instruction], arm: Block, *, is_whole: bool) -> dict[Value, Value]:
        copies: dict[Value, Value] = {}
        for inst in region:
            copy = inst.clone()
            copy.operands = [
                self._mask_for(inst, is_whole=is_whole)
                if each is self._mask
                else copies.get(each, each)
                for each in inst.operands
            ]
            steps: list[Value] = [copy]
            if self._is_masked(inst):
                steps = [ends.unmasked(copy)] if is_whole else list(self._partial(copy))
            for step in steps:
                copies[inst] = edit.place(step, arm, inst)
        return copies

    def _mask_for(self, user: Instruction, *, is_whole: bool) -> Value:
        """A compare in lanes as wide as its user's, which then needs no packing."""
        count = self._prefix.count
        if is_whole:
            return Number(self._mask.type, 1)
        bits = accessed_value(user).type.bits
        element = integer(bits if bits in (8, 16, 32, 64) and count < 1 << bits - 1 else 32)
        limits = build.splat(build.resize(self._length, element.bits), count)
        return build.compare("slt", build.lane_indices(count, element), limits)

    def _partial(self, access: Instruction) -> Iterator[Value]:
        type_, address = accessed_value(access).type, pointer_of(access)
        if not self._is_long(access):
            yield access
            return
        slot = self._function.stack_slot(build.array_for(type_), self._target.register_bits // 8)
        if access.type is void:
            yield build.store(access.operands[0], slot, slot.align)
            yield staging.copy_lanes(slot, address, self._length, type_)
        else:
            yield staging.copy_lanes(address, slot, self._length, type_)
            yield staging.with_other_lanes(
                build.load(type_, slot, slot.align), *access.operands[1:]
            )

    def _is_long(self, access: Instruction) -> bool:
        type_ = accessed_value(access).type
        is_native = self._target.has(access.op, type_)
        most = _MOST_MASKED_REGISTERS if is_native else _MOST_REGISTERS_IN_PLACE
        return self._target.registers_for(type_) > most
