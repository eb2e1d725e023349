"""Runs one wave of an AMDGPU kernel, with NumPy arrays for the lanes.

It models exec masks, AGPRs, LDS, scratch and swizzled buffers, and fails on an instruction, a
modifier or an address that it does not know. Registers and scratch start as noise. It does not
model time, so it cannot miss a wait or a hazard's nop.
"""

import re
import struct
from collections import Counter

import numpy as np

from amdgpu import operations
from amdgpu.assembly import EmulationError, Operand
from amdgpu.operations import COMPARISONS, U64, signed

_VCC, _M0, _EXEC = 106, 124, 126
_MOST_STEPS = 2_000_000
_USER_SGPRS = {"private_segment_buffer": 4, "dispatch_ptr": 2, "queue_ptr": 2}
_SWIZZLED = (1 << 31, 0xFFFFFFFF, 0x00E00000)  # the rest of the runtime's scratch descriptor
_WAVE_OFFSET = 0x4000  # of this wave's scratch from the descriptor's base
_FIELDS = {"DWORD": (0, 32), "WORD_0": (0, 16), "WORD_1": (16, 16)}
_FIELDS |= {f"BYTE_{n}": (8 * n, 8) for n in range(4)}
_SIZES = {"byte": 1, "ubyte": 1, "u8": 1, "b8": 1, "short": 2, "ushort": 2, "u16": 2, "b16": 2}
_SIZES |= {"dword": 4, "dwordx2": 8, "dwordx3": 12, "dwordx4": 16, "dwordx8": 32, "dwordx16": 64}
_SIZES |= {f"b{8 * size}": size for size in (4, 8, 12, 16, 32, 64)}
_KNOWN_MODIFIERS = {"offset", "offen", "op_sel", "op_sel_hi", "neg_lo", "neg_hi", "dst_sel"}
_KNOWN_MODIFIERS |= {"dst_unused", "src0_sel", "src1_sel", "glc", "slc", "dlc", "sc0", "sc1", "nt"}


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


class Wave:
    def __init__(self, program, memory, arguments, work_items):
        self.program, self.memory, self.size = program, memory, program.wave
        self.scratch_bytes = 0  # loaded and stored, for each lane
        self.executed = Counter()
        settings, noise = program.descriptor, np.random.default_rng(0)
        vgprs = settings.get("accum_offset", settings["next_free_vgpr"])
        counts = {"v": max(vgprs, 1), "a": max(settings["next_free_vgpr"] - vgprs, 0)}
        self.files = {
            kind: noise.integers(1 << 32, size=(count, self.size), dtype=U64)
            for kind, count in counts.items()
        }
        self.s, self.scc = noise.integers(1 << 32, size=128).tolist(), False
        self.lanes = np.arange(self.size, dtype=U64)
        self._private = settings["private_segment_fixed_size"]
        padded = _WAVE_OFFSET + -(-self._private // 4) * 4 * self.size
        self._scratch = memory.add(noise.integers(256, size=padded, dtype=np.uint8)) + _WAVE_OFFSET
        local = noise.integers(256, size=settings["group_segment_fixed_size"], dtype=np.uint8)
        self._local = memory.add(local)
        self._indexed = ()  # the operands that s_set_gpr_idx_on has made relative
        self._launch(arguments.ljust(settings["kernarg_size"] + 64, b"\0"), work_items)

    def _launch(self, arguments, work_items):
        settings = self.program.descriptor
        if settings.get("user_sgpr_private_segment_buffer"):
            base = self._scratch - _WAVE_OFFSET
            self.s[:4] = base & 0xFFFFFFFF, base >> 32 | _SWIZZLED[0], *_SWIZZLED[1:]
        first = sum(n * settings.get(f"user_sgpr_{name}", 0) for name, n in _USER_SGPRS.items())
        self.set_scalar(Operand("s", first, 2), self.memory.add(np.frombuffer(arguments, np.uint8)))
        system = [0 for axis in "xyz" if settings[f"system_sgpr_workgroup_id_{axis}"]]
        system += [_WAVE_OFFSET] * settings.get("system_sgpr_private_segment_wavefront_offset", 0)
        self.s[settings["user_sgpr_count"] : settings["user_sgpr_count"] + len(system)] = system
        self.files["v"][0] = self.lanes + work_items.start
        self.set_scalar(Operand("s", _EXEC, 2), (1 << len(work_items)) - 1)

    def run(self):
        position, instructions = 0, self.program.instructions
        with np.errstate(all="ignore"):
            for _ in range(_MOST_STEPS):
                inst = instructions[position]
                if inst.name == "s_endpgm":
                    return self
                self.executed[inst.name] += 1
                try:
                    label = self._step(inst)
                except (KeyError, IndexError, EmulationError) as error:
                    raise EmulationError(f"cannot run `{inst.text}`: {error}") from error
                position = self.program.labels[label] if label else position + 1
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
            declared = first >= _VCC or first + count <= self.program.descriptor["next_free_sgpr"]
            if not declared or first % (4 if count > 2 else count):
                raise EmulationError("an SGPR is misaligned or beyond those declared")
        elif kind in self.files:
            misaligned = count > 1 and first % 2 and self.program.cpu.startswith("gfx9")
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
        return value ^ U64(operand.negated << bits - 1)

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
        if name == "branch" or name.startswith("cbranch"):
            return operands[0].value if self._taken(name.removeprefix("cbranch_")) else None
        if name.startswith("load_"):
            address = sum(self.scalar(each, 64) for each in operands[1:]) + _offset(inst)
            size = _SIZES[name.removeprefix("load_")]
            data, places = self.memory.locate(np.arange(size) + signed(address, 64))
            self.set_scalar(operands[0], int.from_bytes(data[places].tobytes(), "little"))
        elif name == "set_gpr_idx_on":
            self.s[_M0], self._indexed = self.scalar(operands[0]) & 0xFF, operands[1].value
        elif name == "set_gpr_idx_off":
            self._indexed = ()
        elif name != "barrier":  # the wave is alone in its group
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
            if bits == 16 and not operand.half and _flags(inst, "op_sel", 0)[n]:
                start = 16
            if bits < 64:
                value = value >> start & (1 << width) - 1
                value = signed(value, width).astype(U64) if operand.extended else value
            values.append(value & U64((1 << bits) - 1))
        return values

    def _plain(self, name, inst):
        result, *sources = inst.operands
        bits = int(re.search(r"(16|64)$|$", name)[1] or 32)
        if name.startswith("cndmask"):
            chosen = self.scalar(sources[2], 64) if sources[2:] else self.mask(_VCC)
            value = np.where(self.lanes_of(chosen), *self._sources(inst, sources[:2], bits)[::-1])
        else:
            operands = self._sources(inst, sources + [result] * name.startswith("fmac"), bits)
            value = operations.VECTOR[name](*operands).astype(U64)
        if bits == 16 and not result.half and not name.startswith("pack"):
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
        values = {"u": values, "i": [signed(each, bits) for each in values]}[type_[0]]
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
        if unit == "buffer" and verb in ("gl0", "gl1", "inv", "wbl2", "wbinvl1"):  # caches
            return
        stores = {"load": False, "read": False, "store": True, "write": True}[verb]
        (size,) = (_SIZES[word] for word in words if word not in ("d16", "hi"))
        operands = list(inst.operands)
        register = operands.pop(stores and unit != "buffer")
        addresses = self._addresses(unit, inst, operands, size)
        if not self.active.any():
            return
        data, places = self.memory.locate(addresses)
        rows = self.files[register.kind][register.value : register.value + register.count]
        raw = np.ascontiguousarray(rows[:, self.active].T.astype("<u4")).view(np.uint8)
        start = 2 * ("hi" in words)
        if stores:
            data[places] = raw[:, start : start + size]
        else:
            raw[:, start : start + (2 if "d16" in words else max(size, 4))] = 0
            raw[:, start : start + size] = data[places]
            rows[:, self.active] = raw.view("<u4").T

    def _addresses(self, unit, inst, operands, size):
        """Of each byte of each active lane."""
        offset = _offset(inst)
        lowest, highest = {"buffer": (0, 4095), "ds": (0, 65535)}.get(unit, (-4096, 4095))
        if not lowest <= offset <= highest:
            raise EmulationError("the offset does not fit the instruction")
        start = self.read(operands[0]).astype(np.int64)[self.active, None] + offset
        places = start + np.arange(size)
        if unit == "ds":
            return places + self._local
        if unit == "global":
            return places + self.scalar(operands[1], 64)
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
