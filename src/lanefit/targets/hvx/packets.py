"""What limits how many instructions share a packet.

A packet has four slots. Its vector instructions share a permuter, a shifter and two multipliers;
simple ones take any of the four. It holds one vector load and one store, or one unaligned access.
"""

from collections import Counter
from collections.abc import Iterable

from lanefit.ir import traits
from lanefit.ir.values import Instruction, Number, Value

_PERMUTES = tuple("valign vlalign vror vdelta vrdelta vpack vlut vdeal pred_scalar".split())
_PERMUTES_AND_SHIFTS = ("vshuffvdd", "vdealvdd", "vunpack", "vlutvvb_oracc")
_SHIFTS = ("vasl", "vasr", "vlsr", "vround", "vrotr", "vcl0", "vpopcount", "vprefix")
_ONE_MULTIPLIER = tuple(
    "lvsplat vandqrt vandvrt vabsdiff vinsert vrmpy vdmpy vmpyihb vmpyiwb vmpyiwub vmpyieoh".split()
)
_CASTS = ("bitcast", "ptrtoint", "inttoptr", "freeze", "trunc")
_CAPACITY = {"slot": 4, "multiplier": 2, "memory": 2}


def is_free(inst: Value) -> bool:
    """Whether it only names a register, or an address that an access can form by itself."""
    is_offset = inst.op == "getelementptr" and isinstance(inst.operands[-1], Number)
    return (
        is_offset
        or inst.op in (*_CASTS, "#dbg", "phi")
        or inst.predicate in ("lo", "hi", "vcombine")
    )


def _needs(inst: Instruction, size: int) -> list[str]:
    name, is_pair = inst.predicate, inst.type.count == size // 2
    if inst.op in traits.READS or inst.op in traits.WRITES or name.startswith(("vL32", "vS32")):
        writes = inst.op in traits.WRITES or name.startswith("vS32")
        if not (inst.operands[0] if writes else inst).type.count:
            return ["memory"]
        if 0 < inst.align < size:
            return ["permuter", "memory", "memory", "load", "store"]
        return ["memory", "store" if writes else "load"]
    if name.startswith(_PERMUTES_AND_SHIFTS):
        return ["permuter", "shifter"]
    if name.startswith(_PERMUTES) or name in ("vshuffb", "vshuffh"):
        return ["permuter"]
    if name.startswith(_SHIFTS):
        return ["shifter"]
    if name.startswith(_ONE_MULTIPLIER) and not is_pair:
        return ["multiplier"]
    if name.startswith("vmp") or (is_pair and name.startswith(("vadd", "vsub", "vdmpy", "vtmpy"))):
        return ["multiplier", "multiplier"]
    return ["memory", "memory", "slot", "slot", "slot"] if name == "extractw" else []


def fewest_packets(instructions: Iterable[Instruction], size: int) -> float:
    """If nothing had to wait for a result. `size` is that of a register, in bytes."""
    uses = Counter(
        need for inst in instructions if not is_free(inst) for need in ("slot", *_needs(inst, size))
    )
    return max((count / _CAPACITY.get(need, 1) for need, count in uses.items()), default=0)
