"""How fast AArch64 cores are. Cycles are reciprocal throughputs on Neoverse V2, by llvm-mca."""

from dataclasses import replace

from lanefit.targets.target import Target
from lanefit.targets.timings import CALL, Timings

_IN_VECTORS = r".*\b[vzqdshb]\d+\b"
TIMINGS = Timings(
    width=6,
    free=r"ret",
    uses=(
        (r"blr?\s", CALL, 10),
        (r"[su]div", "divide", 12),
        (r"f(div|sqrt)", "divide", 5),
        (r"ld[34]\s", "load", 1.3),
        (r"ld2\s|ldp\sq", "load", 0.67),
        (r"ld", "load", 0.33),
        (r"st[34]\s", "store", 3),
        (r"st2\s|stp\sq", "store", 1),
        (r"st", "store", 0.5),
        # Moves between the two kinds of register.
        (r"(f?mov|dup|[su]mov|[su]cvtf)\s([vdsh]\d.*\b[wx]\d|[wx]\d+, [vdsh]\d)", "cross", 1),
        (r"tb[lx]\s.*\{[^}]*,[^}]*,", "half", 1.3),
        (rf"(tb[lx]|[su]?q?r?d?m(ul|l[as])|fcvt|[su]cvtf|frint){_IN_VECTORS}", "half", 0.5),
        (
            rf"([su]?q?r?sh[lr]|[su]r?sra|[su]qxt|[suf]?(addl?|m..)v|[su]adalp){_IN_VECTORS}",
            "shift",
            0.5,
        ),
        (r"ld[34]\s|st[234]\s", "vector", 1),
        (r"ld[rpu]", "vector", 0),
        (_IN_VECTORS, "vector", 0.25),
    ),
)
_TWO_UNITS = ("neoverse-n", "cortex-a5", "cortex-a7", "ampere", "tsv")


def tuned(target: Target, cpu: str) -> Target:
    if cpu.startswith(_TWO_UNITS):  # a lookup in three or four registers takes two cycles
        timings = TIMINGS.tuned(4, vector=2, half=1.5, shift=2, load=1.5)
        return replace(target, timings=timings, shuffles=replace(target.shuffles, table=3))
    if cpu.startswith("apple"):  # any of the four units shifts, multiplies and looks up
        return replace(target, timings=TIMINGS.tuned(8, half=0.5, shift=0.5, store=0.7, cross=0.5))
    return target
