"""The edits of control flow that loop transformations are made of."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from lanefit.analysis.flow import Loop
from lanefit.ir import build, edit, opcodes
from lanefit.ir.module import Module
from lanefit.ir.values import Block, Instruction, Value

NOTES = ("#dbg", "llvm.assume", "llvm.experimental.noalias.scope.decl", "llvm.donothing")
NO_UNROLLING = '!{!"llvm.loop.unroll.disable"}'
NO_VECTORIZING = '!{!"llvm.loop.isvectorized", i32 1}'
NO_PIPELINING = '!{!"llvm.loop.pipeline.disable", i1 true}'
_KEPT_BY_COPIES = ("dbg", "tbaa", "nontemporal")
Users = dict[Value, list[Instruction]]


class Junction:
    """A new block to which several edges bring values of the same types."""

    def __init__(self, name: str, like: Iterable[Value]) -> None:
        self.block = Block(name)
        self.values: list[Value] = [self.block.append(build.phi(each.type)) for each in like]

    def bring(self, source: Block, values: Iterable[Value]) -> Block:
        """Call this before `source` gets its branch here."""
        add_edge(self.block, source, (edit.place(value, source) for value in values))
        return self.block


def add_edge(block: Block, source: Block, values: Iterable[Value]) -> None:
    """Gives each phi of the block its value on a new edge."""
    for phi, value in zip(block.phis(), values, strict=True):
        phi.add_incoming(value, source)


def values_from(block: Block, source: Block) -> list[Value]:
    """What the phis of a block get on one edge."""
    return [phi.value_from(source) for phi in block.phis()]


def can_merge_edges(block: Block, sources: Iterable[Block]) -> bool:
    is_pad = block.instructions[len(block.phis())].op in opcodes.PADS
    return not is_pad and all(each.terminator.op in ("br", "switch", "invoke") for each in sources)


def merge_edges(block: Block, sources: Sequence[Block], name: str) -> Block:
    """A new block through which these edges, one for each listing of a source, come to `block`."""
    middle = Block(name)
    for phi in block.phis():
        values = [phi.value_from(source) for source in sources]
        merged = values[0]
        if values.count(merged) < len(values):
            merged = middle.append(build.phi(phi.type, *zip(values, sources, strict=True)))
        kept = [
            edge for edge in zip(phi.operands, phi.incoming, strict=True) if edge[1] not in sources
        ]
        phi.operands = [*(value for value, _ in kept), merged]
        phi.incoming = [*(source for _, source in kept), middle]
    edit.place(build.jump(block), middle, block.terminator)
    for source in sources:
        edit.redirect(source, block, middle)
    return middle


def preheader(loop: Loop, entering: Block, additions: dict[Block, list[Block]]) -> Block:
    """A block that runs just when the loop is entered. A new one is noted in `additions`."""
    if len(entering.successors()) == 1:
        return entering
    block = edit.split_edge(entering, loop.header, "before")
    additions.setdefault(entering, []).append(block)
    outer = loop.parent
    while outer:
        outer.add(block, loop.header)
        outer = outer.parent
    return block


def set_options(module: Module, back_edges: Iterable[Instruction], *options: str) -> None:
    """Replaces what LLVM is told about one loop. Each option is the text of a metadata node."""
    nodes = ", ".join(map(module.metadata_node, options))
    identity = module.metadata_node(f"distinct !{{!self, {nodes}}}")
    for jump in back_edges:
        others = (each for each in jump.metadata if each[0] != "llvm.loop")
        jump.metadata = (*others, ("llvm.loop", identity))


def edges_into(loop: Loop, *, from_inside: bool) -> list[Block]:
    """The sources of the header's back edges, or of its others. The header must have a phi."""
    return [each for each in loop.header.phis()[0].incoming if (each in loop) == from_inside]


def copy_instructions(
    instructions: Iterable[Instruction], given: Mapping[Value, Value], block: Block
) -> dict[Value, Value]:
    """Appends one more iteration's copy of straight code. Returns `given` and the copies."""
    copies = dict(given)
    for inst in instructions:
        copies[inst] = copy = block.append(inst.clone())
        copy.operands = [copies.get(each, each) for each in inst.operands]
        # Alias scopes may be declared anew in each iteration, so they say nothing across them.
        copy.metadata = tuple(item for item in inst.metadata if item[0] in _KEPT_BY_COPIES)
    return copies


def copy_blocks(blocks: Sequence[Block], *, exactly: bool = False) -> dict[Value, Value]:
    """Copies of blocks and their instructions, by default without what only notes something."""
    made = {block: Block(block.name) for block in blocks}
    copies = dict[Value, Value](made.items())
    for block, new in made.items():
        for inst in (each for each in block.instructions if exactly or each.op not in NOTES):
            is_cloned = exactly or inst is block.terminator
            copy = inst.clone() if is_cloned else inst.remade(inst.type, inst.operands)
            copy.incoming = [made.get(each, each) for each in inst.incoming]
            copies[inst] = new.append(copy)
    for inst in (each for block in made.values() for each in block.instructions):
        inst.operands = [copies.get(each, each) for each in inst.operands]
    return copies


def copy_loop(loop: Loop) -> list[Block]:
    """A second loop with the same exits. Only phis on those may use the values of the first."""
    copies = copy_blocks(loop.blocks, exactly=True)
    made = {block: cast(Block, copies[block]) for block in loop.blocks}
    for inside, beyond in dict.fromkeys(loop.exits()):
        for phi in beyond.phis():
            for value, source in list(zip(phi.operands, phi.incoming, strict=True)):
                if source is inside:
                    phi.add_incoming(copies.get(value, value), made[inside])
    return list(made.values())


def outside_uses(loop: Loop, users: Users) -> dict[Instruction, list[Instruction]]:
    """Each value of the loop that is used after it, other than by a phi on an exit edge."""
    found: dict[Instruction, list[Instruction]] = {}
    for inst in (each for block in loop.blocks for each in block.instructions):
        for user in dict.fromkeys(users.get(inst, ())):
            if user.block not in loop and not all(each in loop for each in use_blocks(user, inst)):
                found.setdefault(inst, []).append(user)
    return found


def use_blocks(user: Instruction, value: Value) -> list[Block]:
    """Where a value must be available for a user: a phi needs it at the end of a predecessor."""
    assert user.block
    if user.op != "phi":
        return [user.block] * (value in user.operands)
    return [
        source for each, source in zip(user.operands, user.incoming, strict=True) if each is value
    ]


def close_loop(
    loop: Loop, exit_block: Block, uses: Mapping[Instruction, list[Instruction]]
) -> None:
    """Makes these uses go through phis of a block whose one predecessor is the loop's exit."""
    (source,) = (each for each in loop.blocks if exit_block in each.successors())
    for value, users in uses.items():
        phi = exit_block.prepend(build.phi(value.type, (value, source)))
        phi.name = value.name
        for user in users:
            sources = user.incoming or [exit_block] * len(user.operands)
            edges = zip(user.operands, sources, strict=True)
            user.operands = [phi if x is value and block not in loop else x for x, block in edges]
