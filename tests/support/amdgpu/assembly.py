"""Reads a kernel from the assembly text that LLVM prints."""

import re
from dataclasses import dataclass, field
from functools import cache

_SPECIAL = {"vcc": (106, 2), "vcc_lo": (106, 1), "vcc_hi": (107, 1), "m0": (124, 1)}
_SPECIAL |= {"exec": (126, 2), "exec_lo": (126, 1), "exec_hi": (127, 1)}
_REGISTER = re.compile(r"([sva])(?:(\d+)(?:\.([lh]))?|\[(\d+):(\d+)\])")
_MODIFIER = re.compile(r"\s(\w+):(\[[^\]]*\]|[-\w]+)|\s(offen|clamp|glc|slc|dlc|sc0|sc1|nt)\b")
# They order and time the hardware, which the emulator does not model.
_TIMING = ("s_wait", "s_nop", "s_delay_alu", "s_clause", "s_set_inst_prefetch", "s_sendmsg")
_NEWER_NAMES = {"and_not1": "andn2", "or_not1": "orn2", "_nc_": "_", "_dual_": "_"}
_NEWER_NAMES |= {"add_co_ci": "addc_co", "sub_co_ci": "subb_co", "subrev_co_ci": "subbrev_co"}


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


@dataclass
class Instruction:
    name: str
    operands: list
    modifiers: dict
    text: str
    partner: "Instruction | None" = None  # the other half of a dual instruction


@dataclass
class Program:
    instructions: list = field(default_factory=list)
    labels: dict = field(default_factory=dict)
    descriptor: dict = field(default_factory=dict)
    cpu: str = ""
    wave: int = 64


@cache
def _operand(text):
    if text in _SPECIAL:
        return Operand("s", *_SPECIAL[text])
    if text in ("off", "null"):
        return Operand(text)
    if re.fullmatch(r"-?(0x[0-9a-f]+|\d+)", text):
        return Operand("int", int(text, 0))
    if re.fullmatch(r"-?\d+\.\d+", text):
        return Operand("float", float(text))
    if text.startswith((".L", "gpr_idx(")):
        return Operand("label", text)
    extended, negated = text.startswith("sext("), text.startswith("-")
    if not (match := _REGISTER.fullmatch(text[5:-1] if extended else text[negated:])):
        raise EmulationError(f"unknown operand: {text}")
    kind, single, half, first, last = match.groups()
    count = 1 if single else int(last) - int(first) + 1
    return Operand(kind, int(single or first), count, half or "", negated, extended)


def _instruction(text):
    first, _, second = text.partition(" :: ")
    modifiers = {key or flag: value for key, value, flag in _MODIFIER.findall(first)}
    name, _, rest = _MODIFIER.sub("", first).partition(" ")
    name = re.sub("_(e32|e64|sdwa)$", "", name)
    for newer, older in _NEWER_NAMES.items():
        name = name.replace(newer, older)
    operands = [_operand(each.strip()) for each in rest.split(",") if each.strip()]
    return Instruction(name, operands, modifiers, text, _instruction(second) if second else None)


def read_program(text, kernel="k"):
    program = Program(cpu=re.search(r"amdgcn_target .*--(gfx\w+)", text)[1])
    code, _, rest = text.partition(f"\n{kernel}:")[2].partition(".amdhsa_kernel")
    for line in code.splitlines():
        words = line.partition(";")[0].strip()
        if words.endswith(":"):
            program.labels[words[:-1]] = len(program.instructions)
        elif words and not words.startswith((".", *_TIMING)):
            program.instructions.append(_instruction(words))
    settings = re.findall(r"\.amdhsa_(\w+) (\d+)\n", rest.partition(".end_amdhsa_kernel")[0])
    program.descriptor = {name: int(value) for name, value in settings}
    program.wave = 32 if program.descriptor.get("wavefront_size32") else 64
    return program
