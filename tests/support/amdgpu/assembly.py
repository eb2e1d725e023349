"""Reads a kernel, and the functions beside it, from the assembly text that LLVM prints."""

import re
from dataclasses import dataclass, field
from functools import cache, cached_property

_SPECIAL = {"vcc": (106, 2), "vcc_lo": (106, 1), "vcc_hi": (107, 1), "m0": (124, 1)}
_SPECIAL |= {"exec": (126, 2), "exec_lo": (126, 1), "exec_hi": (127, 1)}
_SPECIAL |= {"flat_scratch_lo": (104, 1), "flat_scratch_hi": (105, 1)}
_SPECIAL |= {f"ttmp{n}": (108 + n, 1) for n in range(16)}
CODE = 1 << 32  # the address of the first instruction; each takes four bytes
PRIVATE_APERTURE = 1 << 60  # flat addresses from here on are in scratch
_REGISTER = re.compile(r"([sva])(?:(\d+)(?:\.([lh]))?|\[(\d+):(\d+)\])")
_MODIFIER = re.compile(r"\s(\w+):(\[[^\]]*\]|[-\w]+)|\s(offen|clamp|glc|slc|dlc|sc0|sc1|nt)\b")
# They time and set up the hardware, which the emulator does not model.
_IGNORED = ("s_nop", "s_delay_alu", "s_clause", "s_set_inst_prefetch", "s_inst_prefetch")
_IGNORED += ("s_sendmsg", "s_barrier_signal", "s_setreg_b32 hwreg(HW_REG_FLAT_SCR")
_NEWER_NAMES = {"and_not1": "andn2", "or_not1": "orn2", "_nc_": "_", "_dual_": "_"}
_NEWER_NAMES |= {"add_co_ci": "addc_co", "sub_co_ci": "subb_co", "subrev_co_ci": "subbrev_co"}
_NEWER_NAMES |= {"_num_": "_", "mad_co_": "mad_", "s_ctz_": "s_ff1_", "barrier_wait": "barrier"}
_NEWER_NAMES |= {"v_s_": "s_", "_2addr_stride64": "2st64", "_2addr": "2"}


class EmulationError(Exception):
    pass


@dataclass(frozen=True)
class Operand:
    kind: str  # s, v or a for a register; else int, float, label, off or null
    value: object = 0
    count: int = 1
    half: str = ""
    negated: bool = False
    extended: bool = False
    absolute: bool = False

    @cached_property
    def registers(self):
        numbers = range(self.value, self.value + self.count) if self.kind in "sva" else ()
        return frozenset((self.kind, number) for number in numbers)


@dataclass
class Instruction:
    name: str
    operands: list
    modifiers: dict
    text: str
    partner: "Instruction | None" = None  # the other half of a dual instruction

    @cached_property
    def registers(self):
        own = frozenset().union(*(each.registers for each in self.operands))
        return own | self.partner.registers if self.partner else own


@dataclass
class Program:
    instructions: list = field(default_factory=list)
    labels: dict = field(default_factory=dict)
    descriptor: dict = field(default_factory=dict)
    entry: int = 0
    cpu: str = ""
    wave: int = 64


@cache
def _operand(text):
    if text in _SPECIAL:
        return Operand("s", *_SPECIAL[text])
    if text == "src_private_base":
        return Operand("int", PRIVATE_APERTURE)
    if text in ("off", "null"):
        return Operand(text)
    if re.fullmatch(r"-?(0x[0-9a-f]+|\d+)", text):
        return Operand("int", int(text, 0))
    if re.fullmatch(r"-?\d+\.\d+", text):
        return Operand("float", float(text))
    if text.startswith((".L", "gpr_idx(")) or "@" in text:
        return Operand("label", text)
    extended, negated = text.startswith("sext("), text.startswith("-")
    if not (match := _REGISTER.fullmatch(text[5:-1] if extended else text[negated:].strip("|"))):
        raise EmulationError(f"unknown operand: {text}")
    kind, single, half, first, last = match.groups()
    count = 1 if single else int(last) - int(first) + 1
    return Operand(kind, int(single or first), count, half or "", negated, extended, "|" in text)


def _instruction(text):
    if text.startswith("s_wait"):
        return Instruction(text.split()[0], [], {}, text)
    first, _, second = text.partition(" :: ")
    modifiers = {key or flag: value for key, value, flag in _MODIFIER.findall(first)}
    name, _, rest = _MODIFIER.sub("", first).partition(" ")
    name = re.sub("_(e32|e64|sdwa|dpp|e64_dpp)$", "", name)
    for newer, older in _NEWER_NAMES.items():
        name = name.replace(newer, older)
    name = name.replace("_co_", "_") if name.startswith("s_") else name
    operands = [_operand(each.strip()) for each in rest.split(",") if each.strip()]
    return Instruction(name, operands, modifiers, text, _instruction(second) if second else None)


def read_program(text, kernel="k"):
    program = Program(cpu=re.search(r"amdgcn_target .*--(gfx\w+)", text)[1])
    code, _, metadata = text.partition(".amdgpu_metadata")
    for line in code.splitlines():
        words = line.partition(";")[0].strip()
        if words.endswith(":"):
            program.labels[words[:-1]] = len(program.instructions)
        elif words and not words.startswith((".", *_IGNORED)):
            program.instructions.append(_instruction(words))
    _link(program)
    program.entry = program.labels[kernel]
    # Where the descriptor has an expression, the metadata has its value.
    (own,) = (each for each in metadata.split("\n  - ") if f" {kernel}.kd\n" in each)
    counts = {name: int(value) for name, value in re.findall(r"\.(\w+): +(\d+)\n", own)}
    counts |= {"next_free_vgpr": counts["vgpr_count"], "next_free_sgpr": counts["sgpr_count"]}
    descriptor = code.partition(f".amdhsa_kernel {kernel}\n")[2].partition(".end_amdhsa_kernel")[0]
    settings = re.findall(r"\.amdhsa_(\w+) (\d+)\n", descriptor)
    program.descriptor = counts | {name: int(value) for name, value in settings}
    program.wave = 32 if program.descriptor.get("wavefront_size32") else 64
    return program


def _link(program):
    """A function's address is added, in two halves, to that of the last s_getpc."""
    base = 0
    for position, inst in enumerate(program.instructions):
        base = position + 1 if inst.name == "s_getpc_b64" else base
        if match := re.search(r"(\w+)@rel32@(lo|hi)", inst.text):
            distance = 4 * (program.labels[match[1]] - base)
            inst.operands[-1] = Operand("int", distance >> 32 * (match[2] == "hi"))
