"""Where one x86 core differs from the others.

Cycles are reciprocal throughputs, as `llvm-mca -instruction-info` gives them for each CPU.
"""

from dataclasses import replace

from lanefit.ir import traits
from lanefit.targets.target import ELEMENTS, Target
from lanefit.targets.timings import CALL, STALL, Timings

_SHUFFLES = (
    r"v?(p?unpck|p?shuf|p?align|pack|perm|p?insr|insert|extract|pmov[sz]x|ps[lr]ldq"
    r"|movs[hl]dup|mov[hl][lh]ps)"
)
_PLAIN_LOAD = (
    r"v?(mov(dq|[au]p|[dq]\s|s[sd]\s|ddup)\w*|p?broadcast(s[sd]|[dq]|[if]128)\w*)\s*[^,%]*\("
)
_ALIGNED = "|".join(map(str, range(16, 1025, 16)))
_ODD_LOAD = (
    r"v(?!p?broadcast|pmov[sz]x|p?ins|p?gather)\w+\s(\$\d+, )?(%\w+, )?"
    rf"-?(?!({_ALIGNED})\()\d+\(%(?!rsp)"
)
_ACROSS_BLOCKS = r"v(pmov[sz]x|perm(?!il)|(insert|extract)[if]128)[^(]*%ymm[^(]*$"
_PERMUTED_LOAD = r"vperm(q|d|p[sd])\s.*\(.*%ymm"
# As on Skylake, which has one unit for shuffles.
TIMINGS = Timings(
    width=4,
    free=r"ret|vzeroupper",
    uses=(
        (r"call", CALL, 10),
        (r"i?div[bwlq]", "divide", 8),
        (r"v?(div|sqrt).*%[yz]mm", "divide", 7),
        (r"v?(div|sqrt)", "divide", 4),
        (r"v?p?(gather|scatter)", "load", 5),
        (rf"{_ODD_LOAD}.*%[yz]mm", STALL, 0.25),  # it is likely to cross a cache line
        (_PERMUTED_LOAD, STALL, 1),  # two cycles on Zen 3
        (_ACROSS_BLOCKS, STALL, 0.5),  # up to Zen 3, that takes twice as long as within one
        (r"bs[fr]", STALL, 3),  # microcoded up to Zen 4
        (r"vp?maskmov.*\)$", "store", 4),  # one cycle on Skylake, and twelve on Zen 3
        (r"lea", "load", 0),
        (r".*\)( \{.*)?$", "store", 1),
        (r".*\(.*\),", "load", 0.5),
        (_PLAIN_LOAD, "shuffle", 0),
        (r"v(insert[if]\w+\s.*\(|extract[if]\w+\s.*\))", "shuffle", 0),
        (r"v?(ph(add|sub)|h(add|sub)|pinsr.\s.*, %[er]\w+,)|vpmov[su]*[wdq][bwd]\s", "shuffle", 2),
        (r"vpblendvb", "shuffle", 2),  # two operations on Skylake, and three on Alder Lake
        (
            rf"{_SHUFFLES}|vp?broadcast|v?pblend(w|vb)|v?pextr|v?mov[dq]\s%[er]|v?pcmpgtq",
            "shuffle",
            1,
        ),
        (r"v?pmull[dq]", "multiply", 1.5),
        (r"v?(pmul|pmadd|psad|ps[lr][la]|cvt|mul[ps]|fn?m[as])", "multiply", 0.67),
        (r"v?mov(dq|[au]p)", "vector", 0),
        (_PLAIN_LOAD, "vector", 0),
        (r".*%[xyz]mm", "vector", 0.33),
    ),
)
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
    if cpu.startswith("znver") and cpu not in _HALF_WIDTH:
        target = replace(target, timings=TIMINGS.tuned(6, shuffle=0.5, vector=0.75, multiply=0.75))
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
