"""What the rules for AArch64 build with."""

from lanefit.ir import build
from lanefit.ir.types import Type, f32
from lanefit.ir.values import Value


def call(name: str, type_: Type, *operands: Value) -> Value:
    return build.call(f"llvm.aarch64.neon.{name}", type_, *operands)


def opaque(x: Value) -> Value:
    """The same register, at no cost. LLVM folds nothing across the fence."""
    floats = build.as_lanes(build.freeze(x), f32)
    return build.bitcast(build.call("llvm.arithmetic.fence", floats.type, floats), x.type)
