"""SPIR-V, for OpenCL kernels and Vulkan shaders. It has lane counts, but no registers."""

from lanefit.ir import traits
from lanefit.ir.types import half
from lanefit.targets.target import ELEMENTS, GENERIC_OPERATIONS, RestrictedTarget, Target

_VERSIONS = [f"1.{minor}" for minor in range(7)]
ARCHITECTURES = (
    *("spirv64", "spirv32", "spirv", "spir64", "spir"),
    *(stem + version for stem in ("spirv", "spirv32v", "spirv64v") for version in _VERSIONS),
)

_ELEMENTS = ELEMENTS | {half}


def _intrinsics(names: str) -> frozenset[str]:
    return frozenset(f"llvm.{name}" for name in names.split())


# What SPIR-V lacks, what LLVM 22 cannot select for it, and what it selects with another meaning.
_LACKING = (
    traits.REDUCTIONS.keys()
    | traits.OVERFLOWING
    | (traits.READS | traits.WRITES) - {"load", "store"}
    | _intrinsics(
        "bswap bitreverse fshl fshr sshl.sat ushl.sat fptosi.sat fptoui.sat lround llround lrint"
        " llrint minimum maximum minimumnum maximumnum canonicalize exp10 powi sincos"
        " ldexp frexp modf"
    )
)
_LACKING_IN_SHADERS = traits.SATURATING | _intrinsics("ctlz cttz copysign round rint nearbyint")


def _target(name: str, summary: str, triple: str, *lane_counts: int) -> Target:
    return RestrictedTarget(
        name,
        summary,
        triple,
        family="spirv",
        register_bits=64 * max(lane_counts),
        elements=_ELEMENTS,
        mask_registers=True,
        # A driver unrolls loops as it sees fit, but keeps indexed arrays in slow memory.
        longest_straight_code=256,
        spill_threshold=256,
        native={op: _ELEMENTS for op in GENERIC_OPERATIONS if op not in _LACKING},
        lane_counts=frozenset(lane_counts),
    )


OPENCL = _target("opencl", "SPIR-V kernels for OpenCL", "spirv64-unknown-unknown", 2, 3, 4, 8, 16)
VULKAN = _target(
    "vulkan", "SPIR-V shaders for Vulkan", "spirv1.6-unknown-vulkan1.3-compute", 2, 3, 4
).extend(
    "vulkan",
    lacks={
        **dict.fromkeys(_LACKING_IN_SHADERS, _ELEMENTS),
        "llvm.ctpop": (each for each in _ELEMENTS if each.bits != 32),
    },
)
TARGETS = (OPENCL, VULKAN)


def is_for_shaders(triple: str) -> bool:
    """An architecture without a pointer width has logical addressing, as only shaders do."""
    return "vulkan" in triple or triple.startswith(("spirv-", "spirv1.")) or triple == "spirv"


def for_machine(triple: str, cpu: str, features: str) -> Target | None:
    return VULKAN if is_for_shaders(triple) else OPENCL
