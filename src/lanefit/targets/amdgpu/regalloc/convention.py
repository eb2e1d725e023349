"""Which registers a call preserves, under the convention of OpenCL C and HIP functions."""

from lanefit.targets.amdgpu.record import ADDRESSABLE

SGPR, VGPR, AGPR = FILES = "sgpr", "vgpr", "agpr"
Register = tuple[str, int]

# The return address, and the stack, frame and base pointers. llc's frame lowering manages them.
LINKAGE = frozenset((SGPR, number) for number in range(30, 35))
# A tail call's target must outlive the epilogue, and s0 to s15 may carry hidden arguments.
TAIL_CALL_TARGETS = range(16, 30, 2)
MASKS = ("csr_amdgpu", "csr_amdgpu_gfx90ainsts")  # the names that a call has for this convention
_SGPRS = 106


def preserved(file: str, *, unified: bool) -> list[int]:
    """Stripes of eight alternate with those that a callee may overwrite."""
    if file == SGPR:
        return [n for n in range(30, _SGPRS) if n < 40 or n >= 96 or n // 8 % 2 == 0]
    if file == VGPR:
        return [n for n in range(40, ADDRESSABLE) if n // 8 % 2]
    return list(range(32, ADDRESSABLE)) if unified else []


def clobbered(file: str, *, unified: bool) -> frozenset[int]:
    every = range(_SGPRS if file == SGPR else ADDRESSABLE)
    return frozenset(every).difference(preserved(file, unified=unified))
