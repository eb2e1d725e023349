"""Keeps a frame from overrunning its stack: a large one is probed, a very large one allocated."""

from __future__ import annotations

import re

from lanefit.errors import LanefitError
from lanefit.ir import build, edit, opcodes
from lanefit.ir.function import Function
from lanefit.ir.module import WIDE_PREFIX
from lanefit.ir.types import i8, ptr, void
from lanefit.ir.values import Block, Instruction, Number, Symbol, Value
from lanefit.passes.layout.frame import PAGE, own_slots, slot_size
from lanefit.targets.target import Target

MOST_ON_THE_STACK = 64 << 10  # half of the smallest usual stack, that of a thread under musl
MOST_WITHOUT_A_HEAP = 4 << 20  # half of a main thread's usual stack
_HAS_GUARD_PAGES = re.compile(r"linux|apple|bsd|solaris|fuchsia|aix")  # Windows always probes
_HAS_A_HEAP = re.compile(rf"{_HAS_GUARD_PAGES.pattern}|windows|wasi|emscripten")
_LLVM_PROBES = re.compile(r"x86_64|amd64|i\d86|aarch64|arm64|riscv|powerpc|ppc|s390x|loongarch")
_UNTRUE_WITH_A_HEAP = re.compile(r"\b(?:memory\([^)]*\)|nofree|speculatable)(?: |$)")


def secure_frame(function: Function, target: Target) -> None:
    module, slots = function.module, own_slots(function)
    size = sum(slot_size(function, slot) for slot in slots)
    if size > MOST_ON_THE_STACK and not (obstacle := _why_no_heap(function)):
        slots = _move_to_the_heap(function, slots)
        size = sum(slot_size(function, slot) for slot in slots)
    elif size > MOST_WITHOUT_A_HEAP:
        raise LanefitError(
            f"@{function.name} needs {size:,} bytes of stack for its vectors, over the limit of"
            f" {MOST_WITHOUT_A_HEAP >> 20} MiB, and cannot use the heap because {obstacle}"
        )
    if not _HAS_GUARD_PAGES.search(module.triple):
        return
    if not _LLVM_PROBES.match(module.triple):
        if size > PAGE:
            _read_each_page(function, slots)
    elif "probe-stack" not in module.string_attributes(function.suffix):
        # LLVM probes only a frame that needs it, and any piece may end up spilled. But the steps
        # of a loop keep few alive, and would pass the probes on to all of their caller's frame.
        is_inlined = function.name.startswith(WIDE_PREFIX)
        pieces = 0 if is_inlined else sum(bool(x.type.count) for x in function.instructions())
        if size + pieces * target.register_bits // 8 > PAGE:
            function.suffix = module.with_attributes(function.suffix, {"probe-stack": "inline-asm"})


def _why_no_heap(function: Function) -> str:
    module = function.module
    attributes = module.attribute_text(function.suffix)
    if not _HAS_A_HEAP.search(module.triple) or '"no-builtins"' in attributes:
        return "its system may have no malloc"
    calls = [inst for inst in function.instructions() if inst.op in opcodes.CALLS and inst.template]
    must_be_last = any("musttail " in "".join(call.template or ()) for call in calls)
    returns = {"nounwind", "willreturn"} <= set(attributes.split())
    if "presplitcoroutine" in attributes or must_be_last or (calls and not returns):
        return "it may be left without a return, which would leak the memory"
    return ""


def _move_to_the_heap(function: Function, slots: list[Instruction]) -> list[Instruction]:
    """The largest slots get one block, which each return frees. Returns the others."""
    module, entry = function.module, function.blocks[0]
    staying = sorted(slots, key=lambda slot: slot_size(function, slot))
    left = sum(slot_size(function, slot) for slot in slots)
    align, offsets, end = max(slot.align for slot in slots), dict[Value, int](), 0
    while left > MOST_ON_THE_STACK:
        size = slot_size(function, slot := staying.pop())
        offsets[slot], end, left = end, end + size + -size % align, left - size

    word = function.data_layout.index_type(ptr)
    module.declare(f"declare ptr @malloc({word})")
    module.declare("declare void @free(ptr)")
    memory = Instruction("call", ptr, [Symbol(ptr, "@malloc"), Number(word, end + align)])
    base = build.offset(memory, -build.cast("ptrtoint", memory, word) & align - 1)
    body, failed = Block("allocated"), Block("exhausted")
    edit.gather_stack_slots(entry)
    first = next(n for n, inst in enumerate(entry.instructions) if not _stays_in_the_entry(inst))
    rest = entry.instructions[first:]
    entry.instructions = [inst for inst in entry.instructions[:first] if inst not in offsets]
    edit.place(build.branch(build.compare("eq", memory, Symbol(ptr, "null")), failed, body), entry)
    edit.place(build.call("llvm.trap", void), failed)
    failed.append(Instruction("unreachable", void))
    places = {slot: edit.place(build.offset(base, at), body) for slot, at in offsets.items()}
    for inst in rest:
        body.append(inst)
    body.take_over_from(entry)
    edit.insert_blocks(function, {entry: [failed, body]})
    edit.substitute(function, places)
    for block in function.blocks:
        if block.terminator.op == "ret":
            release = Instruction("call", void, [Symbol(ptr, "@free"), memory])
            edit.place_at(release, block, -1, block.terminator)
    attributes = _UNTRUE_WITH_A_HEAP.sub("", module.attribute_text(function.suffix))
    function.suffix = module.with_attribute_text(function.suffix, attributes.strip())
    return staying


def _stays_in_the_entry(inst: Instruction) -> bool:
    return inst.op == "alloca" and not any(each.block for each in inst.operands)


def _read_each_page(function: Function, slots: list[Instruction]) -> None:
    """These reads come before any write, and one of them meets the guard page if the slots do."""
    entry = function.blocks[0]
    edit.gather_stack_slots(entry)
    position = next(n for n, inst in enumerate(entry.instructions) if not _stays_in_the_entry(inst))
    for slot in slots:
        for at in range(0, slot_size(function, slot), PAGE):
            probe = Instruction("ordered.load", i8, [build.offset(slot, at)])
            probe.template = (f"load volatile i8, {slot.type} ", ", align 1")
            edit.place_at(probe, entry, position)
