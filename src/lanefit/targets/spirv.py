"""SPIR-V."""

from lanefit.targets.target import Target

ARCHITECTURES = ("spirv64", "spirv32", "spirv")
TARGETS: tuple[Target, ...] = ()


def for_machine(triple: str, cpu: str, features: str) -> Target | None:
    return None
