"""AMDGPU."""

from lanefit.targets.target import Target

ARCHITECTURES = ("amdgcn",)
TARGETS: tuple[Target, ...] = ()


def for_machine(triple: str, cpu: str, features: str) -> Target | None:
    return None
