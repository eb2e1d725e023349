"""What a kernel takes of the machine, read from the metadata in its assembly."""

from __future__ import annotations

import re
from dataclasses import dataclass

from lanefit.targets.amdgpu.record import Chip

_KERNEL = re.compile(r"^  - (\..*(?:\n    .*)*)", re.MULTILINE)
_SGPRS_AT_EIGHT_WAVES = 100  # on gfx9; later chips have SGPRs enough for every wave


@dataclass(frozen=True)
class Resources:
    vgprs: int  # with the AGPRs
    sgprs: int
    spills: int  # dwords that LLVM's allocator stores, counted in the code
    scratch: int  # bytes for each work-item
    occupancy: int  # the waves of a SIMD for which there are registers


def resources(assembly: str, chip: Chip) -> dict[str, Resources]:
    """By kernel."""
    found = {}
    for kernel in _KERNEL.findall(assembly.rpartition("\namdhsa.kernels:")[2]):
        fields = dict(re.findall(r"^(?:    )?\.(\w+): +(.*)", kernel, re.MULTILINE))
        vgprs, sgprs = int(fields["vgpr_count"]), int(fields["sgpr_count"])
        waves = chip.waves_with(vgprs)
        found[fields["name"].strip("'")] = Resources(
            vgprs,
            sgprs,
            int(fields["vgpr_spill_count"]) + int(fields["sgpr_spill_count"]),
            int(fields["private_segment_fixed_size"]),
            min(waves, 7) if chip.unified and sgprs > _SGPRS_AT_EIGHT_WAVES else waves,
        )
    return found
