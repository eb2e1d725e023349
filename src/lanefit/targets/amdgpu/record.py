"""AMDGPU. A "register" is four VGPRs of one work-item, the most that one access moves."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from lanefit.ir.types import half
from lanefit.targets.shuffles import ShuffleCosts
from lanefit.targets.target import ELEMENTS, GENERIC_OPERATIONS, RARELY_NATIVE, Target

TRIPLE = "amdgcn-amd-amdhsa"
ARCHITECTURES = ("amdgcn",)
ADDRESSABLE = 256  # VGPRs, and as many AGPRs
AGPR_ATTRIBUTE = "amdgpu-agpr-alloc"
_SIMDS = 4  # that share the waves of one work-group
_GFX9_SGPRS = {10: 80, 9: 88, 8: 100}  # what each of so many waves may have
SPECIAL_SGPRS = 6  # of those, vcc, the flat scratch base and the XNACK mask


@dataclass(frozen=True)
class Budget:
    vgprs: int
    agprs: int = 0


@dataclass(frozen=True)
class Chip:
    wave: int = 64
    file: int = 256  # the vector registers that the waves of a SIMD share
    granule: int = 4  # they are handed out in multiples of this
    most_waves: int = 10
    unified: bool = False  # AGPRs come out of the same file, and tuples start at even registers
    accumulators: bool = False  # AGPRs have a file of their own, as large as the VGPRs'
    scratch_instructions: bool = False  # otherwise scratch is a swizzled buffer
    shares_sgprs: bool = True  # on gfx9; later chips have SGPRs enough for every wave
    pads_user_sgprs: bool = False  # in wave32, to work around a fault in how they are loaded

    def registers_at(self, waves: int) -> int:
        """What each wave may have if so many are to share a SIMD."""
        share = self.file // waves // self.granule * self.granule
        return min(share, ADDRESSABLE * (1 + self.unified))

    def waves_with(self, registers: int) -> int:
        rounded = -(-max(registers, 1) // self.granule) * self.granule
        return max(1, min(self.most_waves, self.file // rounded))

    def sgprs_at(self, waves: int) -> int:
        """How many numbered SGPRs each of so many waves may have."""
        is_limited = self.shares_sgprs and waves in _GFX9_SGPRS
        return _GFX9_SGPRS[waves] - SPECIAL_SGPRS if is_limited else ADDRESSABLE

    def waves_with_sgprs(self, numbered: int) -> int:
        return next(n for n in range(self.most_waves, 0, -1) if numbered <= self.sgprs_at(n))

    def budget(self, attributes: Mapping[str, str]) -> Budget:
        """The registers that a function's attributes allow. Like LLVM, it ignores a request
        that contradicts the work-group's size or the number of waves.
        """
        group = (_numbers(attributes, "amdgpu-flat-work-group-size") or [1024])[-1]
        fewest = min(self.most_waves, max(1, -(-group // (self.wave * _SIMDS))))
        waves = _numbers(attributes, "amdgpu-waves-per-eu")
        if waves and fewest <= waves[0] <= self.most_waves:
            fewest = waves[0]
        total = self.registers_at(fewest)
        for asked in _numbers(attributes, "amdgpu-num-vgpr")[:1]:
            if 0 < asked * (1 + self.unified) <= total:
                total = asked * (1 + self.unified)
        if not self.unified:
            return Budget(total, total * self.accumulators)
        agprs = _numbers(attributes, AGPR_ATTRIBUTE)
        kept = min(total, ADDRESSABLE, -(-agprs[0] // 4) * 4) if agprs else total // 2
        vgprs = min(total - kept, ADDRESSABLE)
        return Budget(vgprs, min([total - vgprs, *(max(kept, each) for each in agprs[1:])]))


def _numbers(attributes: Mapping[str, str], name: str) -> list[int]:
    return [int(each) for each in attributes.get(name, "").split(",") if each.strip().isdecimal()]


_CDNA2 = Chip(file=512, granule=8, most_waves=8, unified=True)
_CDNA3 = replace(_CDNA2, scratch_instructions=True)
_RDNA2 = Chip(wave=32, file=1024, granule=16, most_waves=16, shares_sgprs=False)
_RDNA3 = replace(_RDNA2, file=1536, granule=24, scratch_instructions=True)
CHIPS = {
    "gfx908": Chip(accumulators=True),
    "gfx90a": _CDNA2,
    "gfx942": _CDNA3,
    "gfx950": _CDNA3,
    "gfx1030": _RDNA2,
    "gfx1100": replace(_RDNA3, pads_user_sgprs=True),
    "gfx1201": _RDNA3,
}


def chip_for(cpu: str, features: str) -> Chip:
    """A chip that is not listed is taken to have the smallest register file."""
    chip = CHIPS.get(cpu, Chip())
    if chip.wave == 32 and "+wavefrontsize64" in features.split(","):
        return replace(chip, wave=64, file=chip.file // 2, granule=chip.granule // 2)
    return chip


# Whole dwords only change their names; narrower lanes take a v_perm_b32 for each dword.
_MOVES = {32: 0.25, 8: 2.0}

_AMDGPU = Target(
    "amdgpu",
    triple=TRIPLE,
    family="amdgpu",
    smallest_register_bits=32,
    elements=ELEMENTS | {half},
    mask_registers=True,
    fuses_loops=False,
    extending_loads=False,
    native={op: elements | {half} for op, elements in GENERIC_OPERATIONS.items()},
    shuffles=ShuffleCosts(in_block=_MOVES, across_blocks=_MOVES, two_sources=_MOVES, blend=_MOVES),
).extend("amdgpu", lacks={op: ELEMENTS | {half} for op in RARELY_NATIVE})

TARGETS = tuple(
    replace(_AMDGPU, name=cpu, cpu=cpu, summary=summary)
    for cpu, summary in (
        ("gfx908", "AMD CDNA (MI100)"),
        ("gfx90a", "AMD CDNA 2 (MI200)"),
        ("gfx942", "AMD CDNA 3 (MI300)"),
        ("gfx950", "AMD CDNA 4 (MI350)"),
        ("gfx1030", "AMD RDNA 2"),
        ("gfx1100", "AMD RDNA 3"),
        ("gfx1201", "AMD RDNA 4"),
    )
)


def for_machine(triple: str, cpu: str, features: str) -> Target | None:
    return replace(_AMDGPU, name=cpu or _AMDGPU.name)
