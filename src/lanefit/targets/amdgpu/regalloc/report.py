"""What kernels and functions take of the machine, read from their assembly."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from lanefit.targets.amdgpu.record import SPECIAL_SGPRS, Chip

_KERNEL = re.compile(r"^  - (\..*(?:\n    .*)*)", re.MULTILINE)
_FUNCTION = re.compile(r"; -- Begin function (.*)")
_OWN_COUNT = re.compile(r"^\s*\.set .*\.(\w+), (?:max\()?(\d+)", re.MULTILINE)
_BLOCK_OR_ACCESS = re.compile(
    r"^(?:\.LBB|; %bb\.).*(?:\n +;.*)*|^\t(?:scratch|buffer)_(?:load|store)_(\w+)", re.MULTILINE
)
_INSTRUCTION = re.compile(r"^\t(?!s_nop|s_wait|s_delay|s_clause)[a-z]", re.MULTILINE)
_ALLOCATED = re.compile(
    r"next_free|accum_offset|reserve_|inst_pref|[._](?:[sva]gpr(?:_spill)?_count:)"
    r"|private_segment_(?:fixed|wavefront)|enable_private"
)
_TRIPS = (2, 16)  # of a loop: few and many, since the real number is not known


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
        found[fields["name"].strip("'")] = Resources(
            vgprs,
            sgprs,
            int(fields["vgpr_spill_count"]) + int(fields["sgpr_spill_count"]),
            int(fields["private_segment_fixed_size"]),
            min(chip.waves_with(vgprs), chip.waves_with_sgprs(sgprs - SPECIAL_SGPRS)),
        )
    return found


@dataclass(frozen=True)
class Cost:
    """Of a function's own code, without its callees."""

    vgprs: int
    occupancy: int
    frame: int  # bytes of scratch
    traffic: tuple[int, ...]  # dwords to and from scratch, for each number of trips
    length: int | None = None  # its instructions; None if it has a loop, where they say little

    def loss_against(self, other: Cost) -> str:
        """Nothing if it is no worse by any measure."""
        if self.occupancy < other.occupancy:
            return f"an occupancy of {self.occupancy}, not {other.occupancy}"
        if self.frame > other.frame:
            return f"{self.frame} bytes of scratch, not {other.frame}"
        if any(ours > theirs for ours, theirs in zip(self.traffic, other.traffic, strict=True)):
            return "more scratch traffic"
        return ""


def costs(assembly: str, chips: Mapping[str, Chip]) -> dict[str, Cost]:
    """By function. The assembly needs LLVM's comments, which tell how deep each block lies."""
    _, *parts = _FUNCTION.split(assembly)
    functions = zip(parts[::2], parts[1::2], strict=True)
    return {name: _cost(code, chips[name]) for name, code in functions if name in chips}


def _cost(code: str, chip: Chip) -> Cost:
    counts = {name: int(count) for name, count in reversed(_OWN_COUNT.findall(code))}
    vgprs, agprs = counts.get("num_vgpr", 0), counts.get("num_agpr", 0)
    vectors = -(-vgprs // 4) * 4 + agprs if chip.unified else max(vgprs, agprs)
    waves = min(chip.waves_with(vectors), chip.waves_with_sgprs(counts.get("numbered_sgpr", 0)))
    depth, by_depth = 0, Counter[int]()
    for match in _BLOCK_OR_ACCESS.finditer(code):
        if match[1] is None:
            own = re.search(r"(?:in Loop: .*|Loop Header: )Depth=(\d+)", match[0])
            depth = int(own[1]) if own else 0
        elif wide := re.fullmatch(r"dwordx(\d)|b(64|96|128)", match[1]):
            by_depth[depth] += int(wide[1] or int(wide[2]) // 32)
        else:
            by_depth[depth] += 1
    traffic = (sum(count * trips**n for n, count in by_depth.items()) for trips in _TRIPS)
    length = None if "Loop Header" in code else len(_INSTRUCTION.findall(code))
    return Cost(vgprs, waves, counts.get("private_seg_size", 0), tuple(traffic), length)


def interface(assembly: str) -> list[str]:
    """The lines of the kernels' descriptors and metadata that no allocation may change."""
    code, _, metadata = assembly.rpartition("\namdhsa.kernels:")
    lines = [*re.findall(r"\.amdhsa_.*", code), *metadata.splitlines()]
    return sorted(line for line in lines if not _ALLOCATED.search(line))
