"""Edits of a function's control flow."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from lanefit.ir import build, opcodes
from lanefit.ir.function import Function
from lanefit.ir.values import Block, Constant, Instruction, Value


def detached_operations(root: Value) -> Iterator[Instruction]:
    """The detached instructions under `root`, operands first. Place each before the next."""
    stack = [root]
    while stack:
        inst = stack[-1]
        if not is_detached(inst):
            stack.pop()
        elif waiting := [
            current
            for each in reversed(inst.operands)
            if (each.block is None or each.replacement) and is_detached(current := each.resolved())
        ]:
            stack += waiting
        else:
            assert isinstance(inst, Instruction)
            yield inst


def is_detached(value: Value) -> bool:
    return value.block is None and value.replacement is None and isinstance(value, Instruction)


def place(value: Value, block: Block, location: Instruction | None = None) -> Value:
    """Appends a detached value to a block, at the source location of another instruction."""
    for inst in detached_operations(value):
        if location:
            inherit_location(inst, location)
        block.append(inst)
    return value


def inherit_location(inst: Instruction, origin: Instruction) -> None:
    if origin.metadata and not any(kind == "dbg" for kind, _ in inst.metadata):
        inst.metadata += tuple(item for item in origin.metadata if item[0] == "dbg")


def substitute(function: Function, values: Mapping[Value, Value]) -> None:
    """Every use of a key becomes one of its value."""
    for inst in function.instructions():
        inst.operands = [values.get(each, each) for each in inst.operands]


def gather_stack_slots(entry: Block) -> None:
    """A slot is static only in the entry block, and later steps may split that block."""

    def is_static(inst: Instruction) -> bool:
        sized = all(isinstance(operand, Constant) for operand in inst.operands)
        return inst.op == "alloca" and sized and not inst.flags

    entry.instructions.sort(key=lambda inst: not is_static(inst))


def insert_blocks(function: Function, additions: dict[Block, list[Block]]) -> None:
    """Adds new blocks to the function, each list after the block that is its key."""

    def with_additions(blocks: Iterable[Block]) -> Iterator[Block]:
        stack = list(blocks)[::-1]
        while stack:
            yield (block := stack.pop())
            stack += reversed(additions.get(block, ()))

    function.blocks = list(with_additions(function.blocks))


def split_edge(source: Block, destination: Block, name: str) -> Block:
    """A new block on the one edge between two blocks."""
    middle = Block(name)
    middle.append(build.jump(destination))
    redirect(source, destination, middle)
    middle.take_over_from(source)
    return middle


def redirect(source: Block, old: Block, new: Block) -> None:
    jump = source.terminator
    jump.operands = [new if operand is old else operand for operand in jump.operands]


def place_at(
    value: Value, block: Block, position: int, location: Instruction | None = None
) -> Value:
    """Inserts a detached value before the instruction at `position`."""
    rest = block.instructions[position:]
    del block.instructions[position:]
    place(value, block, location)
    block.instructions += rest
    return value


def place_after(function: Function, additions: dict[Value, list[Instruction]]) -> None:
    """Puts instructions, whose operands are placed, as soon as possible after their keys."""
    arriving: dict[Block, list[Instruction]] = {}
    for block in function.blocks:  # an invoke's result exists only beyond its edge
        if block.terminator in additions:
            arriving[block.successors()[0]] = additions.pop(block.terminator)
    for block in function.blocks:
        free, instructions = first_free_position(block), block.instructions
        block.instructions, waiting = [], arriving.get(block, [])
        for position, inst in enumerate(instructions):
            while waiting and position >= free:
                block.append(waiting.pop(0))
            block.append(inst)
            waiting += additions.get(inst, ())
    gather_stack_slots(function.blocks[0])


def first_free_position(block: Block) -> int:
    """The first place that may take an ordinary instruction: after the phis and any pad."""
    position = len(block.phis())
    return position + (block.instructions[position].op in opcodes.PADS)


def can_split_phi(phi: Instruction) -> bool:
    """A block that dispatches exceptions has no room for conversions."""
    assert phi.block
    return all(block.terminator.op != "catchswitch" for block in (phi.block, *phi.incoming))


def retype_phis(
    function: Function,
    wanted: Callable[[Value], bool],
    split: Callable[[Value], Sequence[Value]],
    join: Callable[[Value, Sequence[Value]], Value],
) -> None:
    """Replaces each wanted phi by phis of its parts; `join` rebuilds the old value from them."""
    for block in function.blocks:
        for old in [phi for phi in block.phis() if wanted(phi) and can_split_phi(phi)]:
            parts = {  # a switch may come here twice, and must bring the same value
                source: [place_at(part, source, -1, source.terminator) for part in split(value)]
                for value, source in zip(old.operands, old.incoming, strict=True)
            }
            columns = zip(*(parts[source] for source in old.incoming), strict=True)
            phis = [
                build.phi(each[0].type, *zip(each, old.incoming, strict=True)) for each in columns
            ]
            for phi in phis:
                phi.name, phi.block = old.name, block
            position = block.instructions.index(old)
            block.instructions[position : position + 1] = phis
            old.replacement = place_at(join(old, phis), block, first_free_position(block), old)
