"""What the rules for AArch64 build with."""

from lanefit.ir import build
from lanefit.ir.types import Type
from lanefit.ir.values import Value


def call(name: str, type_: Type, *operands: Value) -> Value:
    return build.call(f"llvm.aarch64.neon.{name}", type_, *operands)
