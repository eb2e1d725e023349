"""Runs a work-group of an AMDGPU kernel, with NumPy arrays for the lanes of each wave.

It models exec masks, AGPRs, LDS, barriers, calls, scratch and swizzled buffers, and fails on an
instruction, a modifier or an address that it does not know, and on a load that is not waited for.
Registers and scratch start as noise. It does not model the hazards that need nops.
"""

import re
import struct
from collections import Counter

import numpy as np

from amdgpu import matrices, operations
from amdgpu.assembly import CODE, PRIVATE_APERTURE, EmulationError, Operand
from amdgpu.operations import COMPARISONS, U64, real, signed
from amdgpu.waits import Waits

_FLAT_SCRATCH, _VCC, _TTMP, _M0, _EXEC = 104, 106, 108, 124, 126
_DYNAMIC_STACK = 1024  # bytes for each work-item, where the kernel cannot tell what it needs
_MOST_STEPS = 2_000_000
_USER_SGPRS = {"private_segment_buffer": 4, "dispatch_ptr": 2, "queue_ptr": 2}
_USER_SGPRS |= {"kernarg_segment_ptr": 2}
_SWIZZLED = (1 << 31, 0xFFFFFFFF, 0x00E00000)  # the rest of the runtime's scratch descriptor
_WAVE_OFFSET = 0x4000  # of this wave's scratch from the descriptor's base
_FIELDS = {"DWORD": (0, 32), "WORD_0": (0, 16), "WORD_1": (16, 16)}
_FIELDS |= {f"BYTE_{n}": (8 * n, 8) for n in range(4)}
_SIZES = {"byte": 1, "ubyte": 1, "u8": 1, "b8": 1, "short": 2, "ushort": 2, "u16": 2, "b16": 2}
_SIZES |= {"dword": 4, "dwordx2": 8, "dwordx3": 12, "dwordx4": 16, "dwordx8": 32, "dwordx16": 64}
_SIZES |= {f"b{8 * size}": size for size in (4, 8, 12, 16, 32, 64)}
_KNOWN_MODIFIERS = {"offset", "offen", "op_sel", "op_sel_hi", "neg_lo", "neg_hi", "dst_sel"}
_KNOWN_MODIFIERS |= {"dst_unused", "src0_sel", "src1_sel", "glc", "slc", "dlc", "sc0", "sc1", "nt"}
_KNOWN_MODIFIERS |= {"offset0", "offset1", "scope", "th", "row_shr", "row_mask", "bank_mask"}
_KNOWN_MODIFIERS |= {"bound_ctrl", "bitop3"}
_OFFSET_BITS = {"gfx1030": 12, "gfx1201": 24}  # signed, of global and scratch accesses; else 13


class Memory:
    """Buffers that lie far apart, so that a stray address hits none."""

    def __init__(self):
        self._buffers = {}

    def add(self, data):
        base = (len(self._buffers) + 1) << 36
        self._buffers[base] = data
        return base

    def locate(self, addresses):
        """The buffer that holds all these bytes, and their places in it."""
        base = int(addresses.flat[0]) >> 36 << 36
        data, places = self._buffers.get(base, ()), addresses.astype(np.int64) - base
        if places.min() < 0 or places.max() >= len(data):
            raise EmulationError(f"access outside every buffer, near {int(addresses.max()):#x}")
        return data, places


def run_group(program, memory, arguments, work_items):
    """The waves, once they have ended. They take turns, each up to its next barrier."""
    size = program.descriptor["group_segment_fixed_size"]
    local = memory.add(np.random.default_rng(0).integers(256, size=size, dtype=np.uint8))
    waves = [
        Wave(program, memory, arguments, range(first, min(first + program.wave, work_items)), local)
        for first in range(0, work_items, program.wave)
    ]
    running = waves
    while running:
        running = [wave for wave in running if wave.run_to_barrier()]
    return waves


class Wave:
    def __init__(self, program, memory, arguments, work_items, local):
        self.program, self.memory, self.size = program, memory, program.wave
        self.scratch_bytes = 0  # loaded and stored, for each lane
        self.executed = Counter()
        settings, noise = program.descriptor, np.random.default_rng(0)
        vgprs = settings.get("accum_offset", settings["next_free_vgpr"])
        counts = {"v": max(vgprs, 1), "a": settings.get("agpr_count", 0)}
        self._position, self._waits, self._local = program.entry, Waits(program.cpu), local
        self.files = {
            kind: noise.integers(1 << 32, size=(count, self.size), dtype=U64)
            for kind, count in counts.items()
        }
        self.s, self.scc = noise.integers(1 << 32, size=128).tolist(), False
        self.lanes = np.arange(self.size, dtype=U64)
        self._private = settings["private_segment_fixed_size"]
        self._private += _DYNAMIC_STACK * settings.get("uses_dynamic_stack", 0)
        padded = _WAVE_OFFSET + -(-self._private // 4) * 4 * self.size
        self._scratch = memory.add(noise.integers(256, size=padded, dtype=np.uint8)) + _WAVE_OFFSET
        self._indexed = ()  # the operands that s_set_gpr_idx_on has made relative
        self._launch(arguments.ljust(settings["kernarg_size"] + 64, b"\0"), work_items)

    def _launch(self, arguments, work_items):
        settings = self.program.descriptor
        if settings.get("user_sgpr_private_segment_buffer"):
            base = self._scratch - _WAVE_OFFSET
            self.s[:4] = base & 0xFFFFFFFF, base >> 32 | _SWIZZLED[0], *_SWIZZLED[1:]
        first = sum(n * settings.get(f"user_sgpr_{name}", 0) for name, n in _USER_SGPRS.items()) - 2
        self.set_scalar(Operand("s", first, 2), self.memory.add(np.frombuffer(arguments, np.uint8)))
        system = [0 for axis in "xyz" if settings[f"system_sgpr_workgroup_id_{axis}"]]
        if self.program.cpu.startswith("gfx12"):
            system, self.s[_TTMP + 7], self.s[_TTMP + 9] = [], 0, 0
        if self.program.cpu in ("gfx908", "gfx1030"):  # the others pack all three IDs in v0
            self.files["v"][1 : 1 + settings["system_vgpr_workitem_id"]] = 0
        system += [_WAVE_OFFSET] * settings.get("system_sgpr_private_segment_wavefront_offset", 0)
        self.s[settings["user_sgpr_count"] : settings["user_sgpr_count"] + len(system)] = system
        self.files["v"][0] = self.lanes + work_items.start
        self.set_scalar(Operand("s", _EXEC, 2), (1 << len(work_items)) - 1)

    def run_to_barrier(self):
        """False if the wave has ended instead."""
        with np.errstate(all="ignore"):
            for _ in range(_MOST_STEPS):
                inst = self.program.instructions[self._position]
                if inst.name == "s_endpgm":
                    return False
                self.executed[inst.name] += 1
                self._position += 1
                try:
                    target = self._step(inst)
                except (KeyError, IndexError, EmulationError) as error:
                    raise EmulationError(f"cannot run `{inst.text}`: {error}") from error
                self._position = self._position if target is None else target
                if inst.name == "s_barrier":
                    return True
        raise EmulationError("the kernel does not end")

    def _step(self, inst):
        if unknown := inst.modifiers.keys() - _KNOWN_MODIFIERS:
            raise EmulationError(f"unknown modifiers {sorted(unknown)}")
        for operand in inst.operands:
            self._check_register(operand)
        unit, _, name = inst.name.partition("_")
        if unit == "s":
            return self._scalar(name, inst)
        if unit != "v":
            return self._access(unit, name, inst)
        self._waits.check(inst)
        # The halves of a dual instruction both read before either writes.
        writes = self._vector(name, inst)
        if inst.partner:
            writes += self._vector(inst.partner.name[2:], inst.partner)
        for operand, value in writes:
            self.write(operand, value)
        return None

    def _check_register(self, operand):
        kind, first, count = operand.kind, operand.value, operand.count
        if kind == "s":
            declared = (
                first >= _FLAT_SCRATCH or first + count <= self.program.descriptor["next_free_sgpr"]
            )
            if not declared or first % (4 if count > 2 else count):
                raise EmulationError("an SGPR is misaligned or beyond those declared")
        elif kind in self.files:
            misaligned = count > 1 and first % 2 and re.match("gfx9(?!08)", self.program.cpu)
            if misaligned or first + count > len(self.files[kind]):
                raise EmulationError("a vector register is misaligned or beyond those declared")

    # Registers

    def scalar(self, operand, bits=32):
        if operand.kind == "s":
            words = self.s[operand.value : operand.value + operand.count]
            return sum(word << 32 * n for n, word in enumerate(words))
        if operand.kind == "float":
            code = {16: "<e", 32: "<f", 64: "<d"}[bits]
            return int.from_bytes(struct.pack(code, operand.value), "little")
        return {"int": operand.value, "null": 0, "off": 0}[operand.kind] & (1 << bits) - 1

    def set_scalar(self, operand, value):
        if operand.kind == "null":
            return
        for n in range(operand.count):
            self.s[operand.value + n] = int(value) >> 32 * n & 0xFFFFFFFF
        if operand.value >= _EXEC:
            self.active = self.lanes_of(self.mask(_EXEC))

    def mask(self, register):
        return self.scalar(Operand("s", register, self.size // 32))

    def lanes_of(self, mask):
        return (U64(mask) >> self.lanes & 1).astype(bool)

    def read(self, operand, bits=32):
        if operand.kind in self.files:
            file = self.files[operand.kind]
            value = file[operand.value] >> 16 * (operand.half == "h")
            if operand.count == 2:
                value = value | file[operand.value + 1] << 32
        else:
            value = np.full(self.size, self.scalar(operand, bits), U64)
        value = value & ~U64(1 << bits - 1) if operand.absolute else value
        return value ^ U64(operand.negated << bits - 1)

    def rows(self, operand, count):
        """The registers of a tuple, or so many copies of a constant."""
        if operand.kind in self.files:
            return self.files[operand.kind][operand.value : operand.value + operand.count]
        return np.tile(self.read(operand), (count, 1))

    def write(self, operand, value):
        """Only in the active lanes. Booleans make a mask, with zeros for the others."""
        if operand.kind not in self.files:
            self.set_scalar(operand, np.sum((value & self.active).astype(U64) << self.lanes))
            return
        file, value = self.files[operand.kind], value.astype(U64)
        if operand.half:
            shift = 16 * (operand.half == "h")
            value = file[operand.value] & U64(0xFFFF0000 >> shift) | (value & 0xFFFF) << shift
        for n in range(operand.count):
            np.copyto(file[operand.value + n], value >> 32 * n & 0xFFFFFFFF, where=self.active)

    # The scalar unit

    def _scalar(self, name, inst):
        operands = inst.operands
        if name.startswith("load_"):
            self._waits.issue(inst, operands[0])
        else:
            self._waits.check(inst)
        if name == "branch" or name.startswith("cbranch"):
            is_taken = self._taken(name.removeprefix("cbranch_"))
            return self.program.labels[operands[0].value] if is_taken else None
        if name in ("getpc_b64", "setpc_b64", "swappc_b64"):
            target = (self.scalar(operands[-1]) - CODE) // 4
            if name != "setpc_b64":
                self.set_scalar(operands[0], CODE + 4 * self._position)
            return None if name == "getpc_b64" else target
        if name.startswith("wait"):
            self._waits.wait(inst)
        elif name.startswith("load_"):
            address = sum(self.scalar(each, 64) for each in operands[1:]) + _offset(inst)
            size = _SIZES[name.removeprefix("load_")]
            data, places = self.memory.locate(np.arange(size) + signed(address, 64))
            self.set_scalar(operands[0], int.from_bytes(data[places].tobytes(), "little"))
        elif name == "set_gpr_idx_on":
            self.s[_M0], self._indexed = self.scalar(operands[0]) & 0xFF, operands[1].value
        elif name == "set_gpr_idx_off":
            self._indexed = ()
        elif "f32" in name:
            values = (self.read(each) for each in operands[1:] + operands[:1] * ("fmac" in name))
            self.set_scalar(operands[0], operations.VECTOR[name](*values)[0])
        elif name != "barrier":
            self._scalar_arithmetic(name, operands)
        return None

    def _taken(self, condition):
        tests = {"scc1": self.scc, "vccnz": self.mask(_VCC), "execnz": self.mask(_EXEC)}
        tests |= {"scc0": not self.scc, "vccz": not tests["vccnz"], "execz": not tests["execnz"]}
        return condition == "branch" or tests[condition]

    def _scalar_arithmetic(self, name, operands):
        stem, *_, type_ = name.split("_")
        bits = 64 if type_.endswith("64") else 32
        values = [self.scalar(each, bits) for each in operands]
        if stem in ("cmp", "cmpk"):
            if type_[0] == "i":
                values = signed(values[0]), signed(values[1], 16 if stem == "cmpk" else 32)
            self.scc = COMPARISONS[name.split("_")[1]](*values)
        elif stem in ("bitcmp0", "bitcmp1"):
            self.scc = values[0] >> (values[1] & bits - 1) & 1 == int(stem[-1])
        elif stem in ("bitset0", "bitset1"):
            bit = 1 << (values[1] & bits - 1)
            self.set_scalar(operands[0], values[0] & ~bit | bit * int(stem[-1]))
        elif "saveexec" in name:
            old = self.mask(_EXEC)
            new = operations.SCALAR_LOGIC[stem](bits, values[1], old)
            self.set_scalar(Operand("s", _EXEC, bits // 32), new)
            self.set_scalar(operands[0], old)
            self.scc = bool(self.mask(_EXEC))
        elif stem in operations.SCALAR_LOGIC and name != "bfe_i32":
            result = operations.SCALAR_LOGIC[stem](bits, *values[1:]) & (1 << bits) - 1
            self.set_scalar(operands[0], result)
            self.scc = bool(result)
        else:
            sources = values if stem in ("addk", "mulk") else values[1:]
            result, self.scc = operations.SCALAR[name](*sources, self.scc)
            self.set_scalar(operands[0], result)

    # The vector unit. Its methods return what is to be written where.

    def _vector(self, name, inst):
        result, *sources = inst.operands
        if name in ("readlane_b32", "readfirstlane_b32"):
            lane = self.scalar(sources[1]) % self.size if sources[1:] else self.active.argmax()
            self.set_scalar(result, self.read(sources[0])[lane])
            return []
        if name == "writelane_b32":  # whatever exec is
            value, lane = map(self.scalar, sources)
            self.files["v"][result.value, lane % self.size] = value
            return []
        if name.startswith(("mfma", "wmma")):
            operands = (self.rows(each, result.count) for each in sources)
            self.rows(result, 0)[:] = matrices.multiply(name, *operands)
            return []
        if name == "div_scale_f64":  # no operand of these tests needs scaling
            return [(result, self._sources(inst, sources[1:], 64)[0]), (sources[0], ~self.active)]
        if name == "swap_b32":
            return [(result, self.read(sources[0])), (sources[0], self.read(result))]
        if name in ("movrels_b32", "movreld_b32") or self._indexed:
            return self._relative_move(name, result, sources[0])
        if name.startswith("cmp"):
            return self._compare(name, inst)
        if name.startswith("pk_"):
            return [(result, self._packed(name[3:], inst))]
        if name in operations.WITH_CARRY:
            carries = [self.lanes_of(self.scalar(each, 64)).astype(U64) for each in sources[3:]]
            total = operations.WITH_CARRY[name](*self._sources(inst, sources[1:3], 32), *carries)
            return [(result, total), (sources[0], total >> 32 != 0)]
        if name == "mad_u64_u32":
            total = self.read(sources[1]) * self.read(sources[2]) + self.read(sources[3], 64)
            return [(result, total), (sources[0], total < self.read(sources[3], 64))]
        return [(result, self._plain(name, inst))]

    def _relative_move(self, name, result, source):
        if name not in ("movrels_b32", "movreld_b32", "mov_b32"):
            raise EmulationError("only moves may be indexed")
        if name == "movrels_b32" or "SRC0" in self._indexed:
            source = Operand("v", source.value + self.s[_M0])
        if name == "movreld_b32" or "DST" in self._indexed:
            result = Operand("v", result.value + self.s[_M0])
        return [(result, self.read(source))]

    def _sources(self, inst, operands, bits):
        values = []
        for n, operand in enumerate(operands):
            start, width = _FIELDS[inst.modifiers.get(f"src{n}_sel", "DWORD")]
            value = self.read(operand, bits)
            if inst.name.endswith("f64") and operand.kind == "int" and operand.value > 64:
                value <<= 32 * (n == 0 or "ldexp" not in inst.name)  # a literal is the high half
            if n == 0 and "row_shr" in inst.modifiers:
                value = self._shifted(inst, value)
            if bits == 16 and not operand.half and _flags(inst, "op_sel", 0)[n]:
                start = 16
            if bits < 64:
                value = value >> start & (1 << width) - 1
                value = signed(value, width).astype(U64) if operand.extended else value
            values.append(value & U64((1 << bits) - 1))
        return values

    def _shifted(self, inst, value):
        """DPP, within rows of 16 lanes. A source that is off or beyond the row gives 0."""
        masks = [inst.modifiers[name] for name in ("row_mask", "bank_mask")]
        if masks != ["0xf", "0xf"] or "bound_ctrl" not in inst.modifiers:
            raise EmulationError("DPP that leaves some lanes as they are")
        distance = int(inst.modifiers["row_shr"])
        is_valid = (self.lanes % 16 >= distance) & np.roll(self.active, distance)
        return np.roll(value, distance) * is_valid

    def _plain(self, name, inst):
        result, *sources = inst.operands
        bits = int(re.search(r"(16|64)$|$", name)[1] or 32)
        if name.startswith("cndmask"):
            chosen = self.scalar(sources[2], 64) if sources[2:] else self.mask(_VCC)
            value = np.where(self.lanes_of(chosen), *self._sources(inst, sources[:2], bits)[::-1])
        elif name.startswith("bitop3"):
            table = int(inst.modifiers.get("bitop3", "0"), 0)
            value = operations.by_truth_table(table, *self._sources(inst, sources, bits))
        else:
            operands = self._sources(
                inst, sources + [result] * name.startswith(("fmac", "mac")), bits
            )
            value = operations.VECTOR[name](*operands).astype(U64)
        is_short = (bits == 16 and not name.startswith("pack")) or name.startswith("cvt_f16")
        if is_short and not result.half:
            value = self._in_halfword(name, inst, value & 0xFFFF)
        if "dst_sel" not in inst.modifiers:
            return value
        start, width = _FIELDS[inst.modifiers["dst_sel"]]
        field = U64((1 << width) - 1 << start)
        others = {"UNUSED_PAD": 0, "UNUSED_PRESERVE": self.read(result) & ~field}
        return value << start & field | others[inst.modifiers["dst_unused"]]

    def _in_halfword(self, name, inst, value):
        """gfx9's older 16-bit instructions clear the upper half; all others keep it."""
        old = self.read(inst.operands[0])
        if _flags(inst, "op_sel", 0)[len(inst.operands) - 1]:
            return old & 0xFFFF | value << 16
        clears = self.program.cpu.startswith("gfx9") and name != "mad_u16"
        return value if clears else old & 0xFFFF0000 | value

    def _compare(self, name, inst):
        stem, relation, type_ = name.split("_")
        bits = int(type_[1:])
        values = self._sources(inst, inst.operands[-2:], bits)
        meaning = {"u": lambda x, _: x, "i": signed, "f": real}[type_[0]]
        values = [meaning(each, bits) for each in values]
        results = inst.operands[:-2] + [Operand("s", _EXEC, self.size // 32)] * (stem == "cmpx")
        return [(result, COMPARISONS[relation](*values)) for result in results]

    def _packed(self, name, inst):
        bits = int(name[-2:])
        wholes = [self.read(each, 32 if each.count == 1 else 64) for each in inst.operands[1:]]
        if bits == 16 and any(each.kind == "float" for each in inst.operands):
            raise EmulationError("a float constant in a packed 16-bit operand")

        def halves(picks, negations):
            return [
                whole >> bits * pick & (1 << bits) - 1 ^ U64(negated << bits - 1)
                for whole, pick, negated in zip(wholes, picks, negations, strict=False)
            ]

        lows = halves(_flags(inst, "op_sel", 0), _flags(inst, "neg_lo", 0))
        highs = halves(_flags(inst, "op_sel_hi", 1), _flags(inst, "neg_hi", 0))
        low, high = (
            lows if name == "mov_b32" else (operations.VECTOR[name](*x) for x in (lows, highs))
        )
        return low.astype(U64) & (1 << bits) - 1 | high.astype(U64) << bits

    # Memory

    def _access(self, unit, name, inst):
        verb, *words = name.split("_")
        if verb in ("gl0", "gl1", "inv", "wb", "wbl2", "wbinvl1"):  # caches
            self._waits.issue(inst)
        elif verb in ("atomic", "add"):
            self._atomic(unit, name, inst)
        elif verb == "bpermute":
            result, address, source = inst.operands
            self._waits.issue(inst, result)
            lanes = (self.read(address) + _offset(inst)) // 4 % self.size
            self.write(result, (self.read(source) * self.active)[lanes])
        else:
            self._transfer(unit, verb, words, inst)

    def _transfer(self, unit, verb, words, inst):
        stem, is_pair, stride = verb.partition("2")
        stores = {"load": False, "read": False, "store": True, "write": True}[stem]
        (size,) = (_SIZES[word] for word in words if word not in ("d16", "hi"))
        operands = list(inst.operands)
        register = operands.pop(stores and unit != "buffer")
        self._waits.issue(inst, None if stores else register)
        addresses = self._addresses(unit, inst, operands, size)
        rows = self.rows(register, 0)
        if is_pair:
            step = size * (64 if stride else 1)
            offsets = (int(inst.modifiers.get(f"offset{n}", "0")) for n in (0, 1))
            addresses, size = np.hstack([addresses + each * step for each in offsets]), 2 * size
            rows = np.vstack([rows, self.rows(operands[1], 0)]) if stores else rows
        if not self.active.any():
            return
        data, places = self.memory.locate(addresses)
        raw = np.ascontiguousarray(rows[:, self.active].T.astype("<u4")).view(np.uint8)
        start = 2 * ("hi" in words)
        if stores:
            data[places] = raw[:, start : start + size]
        else:
            raw[:, start : start + (2 if "d16" in words else max(size, 4))] = 0
            raw[:, start : start + size] = data[places]
            rows[:, self.active] = raw.view("<u4").T

    def _atomic(self, unit, name, inst):
        """On dwords, lane after lane."""
        operands = list(inst.operands)
        result = operands.pop(0) if len(operands) == 4 else None
        self._waits.issue(inst, result)
        given, olds = self.rows(operands.pop(1), 0), np.zeros(self.size, U64)
        update = operations.ATOMIC[name.removeprefix("atomic_")]
        addresses = self._addresses(unit, inst, operands, 4)
        for lane, own in zip(np.flatnonzero(self.active), addresses, strict=True):
            data, places = self.memory.locate(own)
            olds[lane] = data[places].view("<u4")[0]
            data[places] = update(olds[lane, None], *given[:, lane, None]).astype("<u4").view("u1")
        if result:
            self.write(result, olds)

    def _addresses(self, unit, inst, operands, size):
        """Of each byte of each active lane."""
        offset, reach = _offset(inst), 1 << _OFFSET_BITS.get(self.program.cpu, 13) - 1
        lowest, highest = {"buffer": (0, 4095), "ds": (0, 65535)}.get(unit, (-reach, reach - 1))
        if not lowest <= offset <= highest:
            raise EmulationError("the offset does not fit the instruction")
        start = self.read(operands[0]).astype(np.int64)[self.active, None] + offset
        places = start + np.arange(size)
        if unit == "ds":
            return (places & 0xFFFFFFFF) + self._local
        if unit == "global":
            return places + self.scalar(operands[1], 64)
        if unit == "flat":
            is_private = (places >= PRIVATE_APERTURE).any()
            return (
                self._swizzled(self._scratch, places - PRIVATE_APERTURE) if is_private else places
            )
        if unit == "scratch":
            return self._swizzled(self._scratch, places + self.scalar(operands[1]) & 0xFFFFFFFF)
        descriptor = {"buffer": self.s[operands[1].value :]}[unit]
        if (descriptor[1] & 0xFFFF0000, *descriptor[2:4]) != _SWIZZLED or size > 4:
            raise EmulationError("not a dword of the scratch buffer")
        base = descriptor[0] + ((descriptor[1] & 0xFFFF) << 32) + self.scalar(operands[2])
        return self._swizzled(base, places & 0xFFFFFFFF)

    def _swizzled(self, base, places):
        """The lanes take turns, a dword each."""
        self.scratch_bytes += places.shape[1]
        lanes = self.lanes[self.active, None].astype(np.int64)
        addresses = base + (places // 4 * self.size + lanes) * 4 + places % 4
        if addresses.size and addresses.min() < self._scratch:
            raise EmulationError("access to another wave's scratch")
        return addresses


def _offset(inst):
    return int(inst.modifiers.get("offset", "0"), 0)


def _flags(inst, name, default):
    listed = inst.modifiers.get(name, "")
    return [int(each) for each in re.findall(r"\d", listed)] + [default] * 4
