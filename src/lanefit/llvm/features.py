"""What a function's CPU and features become under a target that the user names.

A target brings its vector unit. What a function states about anything else stays: atomics,
reserved registers, hardening, the size of a wave.
"""

from __future__ import annotations

import re

from lanefit.errors import LanefitError
from lanefit.ir.module import Definition
from lanefit.llvm import client
from lanefit.targets import registry
from lanefit.targets.target import Target

# The extensions that a target switches on or off. One that is off takes all that need it along.
_VECTOR_EXTENSIONS = {
    "x86_64": (
        *"sse2 sse3 ssse3 sse4.1 sse4.2 sse4a avx avx2 f16c fma gfni avxvnni avxvnniint8".split(),
        *(f"avx512{name}" for name in "f bw dq vl cd vbmi vbmi2 vnni fp16 bf16 bitalg".split()),
        *"avx512vpopcntdq avx512ifma avxifma avxneconvert avxvnniint16 avx10.2".split(),
    ),
    "aarch64": tuple("neon sve sme dotprod i8mm fullfp16 bf16 rdm complxnum sha3".split()),
    "wasm32": ("simd128", "relaxed-simd", "fp16"),
}
# Where a target names a whole chip or level, its code must run there. So the old chip's
# instructions go, and only the features that say how to use any chip are kept.
_KEPT_ON_ANOTHER_CHIP = {
    "x86_64": r"\+(?:retpoline.*|lvi-.*|seses|harden-.*|cx16|tagged-globals|prefer-no-.*)|-x87",
    "hexagon": r".(?:long-calls|reserved-.*|noreturn-stack-elim)|-(?:packets|memops|nv[js]|duplex)",
    "amdgcn": r".(?:cumode|xnack|sramecc|tgsplit|precise-memory|unaligned-.*|trap-handler)",
}
_NO_REGISTERS = {"x86_64": "-sse", "aarch64": "-fp-armv8", "arm64": "-fp-armv8"}
_MACHINE_SPECIFIC = re.compile(
    r'.*(?:@llvm\.(?:x86|aarch64|arm|riscv|wasm|hexagon)\.| asm [a-z ]*"[^"]|<vscale x ).*'
)
_TOUCHES_VECTORS = re.compile(r"<(?:vscale|\d+) x |[xyz]mm\d|\.(?:avx|neon\.|sve\.|sme\.|sisd\.)")
_X86_LEVEL = re.compile(r"@llvm\.x86\.(sse2?|s?sse3|sse4[12]|avx2?)\.")
_NEEDS_SSE4A = re.compile(r"@llvm\.x86\.sse4a\.|extrq|insertq|movnts[sd]|!nontemporal")
_ACROSS_THE_WAVE = re.compile(
    r"@llvm\.amdgcn\.[\w.]*(?:lane|ballot|mbcnt|dpp|wave|permute|swizzle|wmma|[if]cmp)"
)


def joined(*features: str) -> str:
    return ",".join(filter(None, features))


def under_target(definition: Definition, own: Target, target: Target) -> tuple[str, str] | None:
    """The function's new CPU and features, or None if it cannot do without its own."""
    architecture = registry.architecture(own.triple)
    specific = _MACHINE_SPECIFIC.findall(definition.text)
    is_pinned = has_soft_floats(definition, own) or is_streaming(definition)
    if is_pinned or any(_needs_more(line, target) for line in specific):
        return None
    kept = _KEPT_ON_ANOTHER_CHIP.get(architecture)
    if kept and not specific:
        stated = (each for each in own.features.split(",") if re.fullmatch(kept, each))
        wave = _wave_size(definition, own, target) if architecture == "amdgcn" else ""
        return target.cpu, joined(*stated, wave, target.features)
    if architecture == "hexagon":  # HVX comes with the version of the CPU
        return None
    extensions = _VECTOR_EXTENSIONS.get(architecture, ())
    wanted = client.implied_features(own.triple, target.cpu, target.features, extensions)
    off = (f"-{name}" for name in extensions if name not in wanted)
    on = (f"+{name}" for name in extensions if name in wanted)
    cpu = own.cpu if specific else target.cpu or own.cpu
    return cpu, joined(own.features, *off, *on, target.features)


def without_sse4a(definition: Definition, own: Target) -> str:
    """Features that keep LLVM from shuffling with `extrq` and `insertq`, or nothing if it cannot.

    The two have no VEX form. Among AVX code, one made a step seven times as slow on a Zen 3.
    """
    if "avx" not in own.extensions or _NEEDS_SSE4A.search(definition.text):
        return ""
    has = client.implied_features(own.triple, own.cpu, own.features, ("sse4a", "fma4"))
    return joined(own.features, "-sse4a") if has == {"sse4a"} else ""  # FMA4 would go with it


def has_soft_floats(definition: Definition, own: Target) -> bool:
    """Such a function, as in a kernel, must leave the vector registers alone."""
    attributes = definition.module.string_attributes(definition.header)
    stated = own.features.split(",")
    # Every CPU of these architectures has the registers, so only a decision turns them off.
    is_off = _NO_REGISTERS.get(own.triple.partition("-")[0]) in stated
    return is_off or "+soft-float" in stated or attributes.get("use-soft-float") == "true"


def is_streaming(definition: Definition) -> bool:
    """Whether it may run in SME's streaming mode, which has few of NEON's instructions."""
    return '"aarch64_pstate_sm_' in definition.module.attribute_text(definition.header)


def _needs_more(line: str, target: Target) -> bool:
    """Whether an intrinsic or assembly may use a vector extension that the target lacks."""
    if level := _X86_LEVEL.search(line):
        name = level[1].replace("sse4", "sse4.")
        return not client.implied_features(target.triple, target.cpu, target.features, (name,))
    return bool(_TOUCHES_VECTORS.search(line))


def _wave_size(definition: Definition, own: Target, target: Target) -> str:
    """The feature that keeps the size of a wave. Chips before gfx10 have only waves of 64."""

    def has_wave32(cpu: str) -> bool:
        return bool(re.match(r"gfx1\d(?:\d\w|-)", cpu))

    stated = own.features.split(",")
    if "+wavefrontsize64" in stated or (own.cpu and not has_wave32(own.cpu)):
        return "+wavefrontsize64" * (has_wave32(target.cpu) and "wavefront" not in target.features)
    is_wave32 = has_wave32(own.cpu) or "+wavefrontsize32" in stated
    if is_wave32 and not has_wave32(target.cpu) and _ACROSS_THE_WAVE.search(definition.text):
        raise LanefitError(
            f"@{definition.name} works across a wave of 32 lanes, but {target.cpu} has waves of 64"
        )
    return ""
