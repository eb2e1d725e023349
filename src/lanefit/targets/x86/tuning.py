"""Where one x86 core differs from the others.

Cycles are reciprocal throughputs, as `llvm-mca -instruction-info` gives them for each CPU.
"""

from dataclasses import replace

from lanefit.ir import traits
from lanefit.targets.target import ELEMENTS, Target

_HALF_WIDTH = ("znver1", "bdver4")  # a 256-bit instruction runs as two halves
_SLOW_MASKED_STORES = ("bdver4", "btver2", "znver1", "znver2", "znver3")  # 12 cycles on Zen 3
_SLOW_WORD_PERMUTES = (  # vpermw and vpermt2w take two cycles
    "skylake-avx512",
    "cascadelake",
    "cooperlake",
    "icelake-client",
    "icelake-server",
    "tigerlake",
    "rocketlake",
)


def tuned(target: Target, cpu: str) -> Target:
    shuffles = target.shuffles
    if cpu in _SLOW_MASKED_STORES:
        target = target.extend(target.name, lacks={traits.MASKED_STORE: ELEMENTS})
    if cpu in _HALF_WIDTH and target.register_bits > 128:
        # vperm2i128 takes three cycles, where a shuffle within halves takes one.
        shuffles = replace(shuffles, two_sources={128: 3}, across_blocks={32: 1.5, 8: 5})
        return replace(target, shuffles=shuffles, unit_bits=128, shifts_words_apart=False)
    if cpu in _SLOW_WORD_PERMUTES and target.mask_registers:
        narrowest = min(shuffles.two_sources)
        return replace(target, shuffles=replace(shuffles, two_sources={32: 1.3, narrowest: 2}))
    if cpu == "znver4":  # it compresses into memory in microcode, which LLVM's model leaves out
        return target.extend(target.name, lacks={traits.COMPRESS_STORE: ELEMENTS})
    return target
