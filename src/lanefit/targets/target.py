"""The record that describes a target."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from lanefit.ir import opcodes, portable, traits
from lanefit.ir.types import Type, f32, f64, i1, i8, i16, i32, i64, is_power_of_two
from lanefit.targets.shuffles import ShuffleCosts
from lanefit.targets.timings import Timings

INTEGERS = (i8, i16, i32, i64)
ELEMENTS = frozenset({i1, *INTEGERS, f32, f64})
Operations = Mapping[str, Iterable[Type]]

# Every operation of LLVM's own. A target starts from these and says which it lacks.
GENERIC_OPERATIONS: Mapping[str, frozenset[Type]] = {
    op: ELEMENTS
    for op in (*traits.GENERIC_LANEWISE, *traits.REDUCTIONS, *traits.READS, *traits.WRITES)
    if not op.startswith("lane.")
}

# What the first vector extensions of most CPUs lack.
RARELY_NATIVE: Operations = dict.fromkeys(
    opcodes.DIVISIONS | traits.LIBRARY_MATH | (traits.READS | traits.WRITES) - {"load", "store"},
    ELEMENTS,
)

SATURATING_CASTS: Operations = dict.fromkeys(("llvm.fptosi.sat", "llvm.fptoui.sat"), (f32, f64))


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    summary: str = ""

    # For LLVM's code generator. An empty triple keeps the module's.
    triple: str = ""
    cpu: str = ""
    features: str = ""
    family: str = ""  # which rules of `select` apply
    extensions: frozenset[str] = frozenset()  # the features that those rules ask about

    # Registers.
    register_bits: int = 128
    smallest_register_bits: int = 128  # of the shorter registers that it may also have
    registers: int = 16
    unit_bits: int = 0  # what its units take at once, if that is less than a register
    register_group: int = 1  # how many registers one instruction can take as one vector
    elements: frozenset[Type] = ELEMENTS  # pointers are always allowed
    mask_registers: bool = False  # masks are bits in registers of their own, not whole lanes

    # How instructions behave, where a result depends on it.
    dot_saturates: bool = False  # a pair of byte products is clamped to 16 signed bits
    strict_floats: bool = True  # LLVM keeps constrained operations apart from plain ones
    plain_nans: bool = True  # arithmetic adds no payload of its own to a NaN
    widens_scalars: bool = False  # an i24 must be computed in an i32 even outside a vector

    # What is cheap.
    extending_loads: bool = True  # part of a register can be loaded and widened in one step
    multiplies_halves: bool = False  # a long product is only quick from half a register of words
    gathers_by_scalars: bool = False  # scalar loads are no slower than any gather that it has
    stages_accesses: bool = False  # masked accesses that it lacks, or long ones, use the stack
    masked_tails: bool = False  # a masked access is the best way to a short vector of odd length
    packs_to_truncate: bool = False  # saturating packs are its cheapest way to narrower lanes
    shifts_words_apart: bool = False  # each i32 by its own amount, as cheaply as by one
    widest_saturating: int = 0  # the bits of the widest lanes that one instruction adds so
    splits_channels: bool = False  # short structures may get a register for each channel
    slow_masked_stores: bool = False  # it has them, but some of its chips take a dozen cycles
    slow_divider: bool = False  # dividing doubles costs more than a dozen other instructions

    # How loops are sized.
    fuses_loops: bool = True  # a loop over short vectors may be widened to fill its registers
    # LLVM 22's pipeliner can get an offset wrong where a loop loads and stores through one pointer.
    pipeliner_errs: bool = False
    folds_masked_loads: bool = False  # LLVM may fold one into a shuffle, which reads every lane
    most_fused_iterations: int = 0  # where filling a register takes more than most loops run
    longest_straight_code: int = 0  # instructions that are not worth a loop
    longest_unrolled_body: int = 48  # vector instructions, in a loop of a known length
    slice_registers: int = 4  # of one value, side by side in a slice
    spare_registers: int = 0  # kept free of the values that a loop carries
    spill_threshold: int = 0  # values that take no more registers are never sliced via the stack
    parallel_chains: int = 1  # independent operations in flight that its units need to stay busy

    # By operation, the elements on which it is best left to LLVM or to `select`. For a portable
    # operation with a kind the key is `op:kind`; the element is that of the first vector operand.
    native: Mapping[str, frozenset[Type]] = field(default_factory=lambda: GENERIC_OPERATIONS)
    lookup_lanes: Mapping[int, int] = field(default_factory=dict)  # table length, by lane width
    lookup_step: int = 16  # the bytes of table that one lookup instruction reads
    vector_library: str = ""  # where math functions of whole registers come from
    # With timings, a function may be left to LLVM, unless it has one of the operations that LLVM
    # gets wrong or never finishes. Each of those is listed with the shortest vector at risk.
    timings: Timings | None = None
    miscompiled: Mapping[str, Type] = field(default_factory=dict)
    shuffles: ShuffleCosts = field(default_factory=ShuffleCosts)

    @property
    def masks_are_bits(self) -> bool:
        """Whether a mask register and an integer are one instruction apart."""
        return self.mask_registers and self.has(portable.COUNT_TRUE, i1)

    @property
    def is_coprocessor(self) -> bool:
        """Whether scalar code must wait long for what the vector unit finds, as on HVX."""
        return self.register_bits > 512

    def has(self, op: str, type_: Type, kind: str = "") -> bool:
        return type_.element in self.native.get(f"{op}:{kind}" if kind else op, ())

    def holds(self, type_: Type) -> bool:
        """Whether vectors of this element exist."""
        return type_.is_pointer or type_.element in self.elements

    def container(self, bits: int) -> Type | None:
        """The narrowest integer element with at least this many bits."""
        return next((each for each in INTEGERS if each.bits >= bits and self.holds(each)), None)

    def registers_for(self, type_: Type) -> float:
        return type_.count * max(type_.bits or 64, 8) / self.register_bits

    def fits(self, type_: Type, lane_bits: int) -> bool:
        within = type_.count * max(lane_bits, 8) <= self.register_group * self.register_bits
        return self.holds(type_) and is_power_of_two(type_.count) and within

    def extend(
        self,
        name: str,
        *,
        native: Operations | None = None,
        lacks: Operations | None = None,
        **changes: Any,
    ) -> Target:
        """This target without the operations in `lacks`, and then with those in `native`."""
        table = dict(self.native)
        for op, elements in (lacks or {}).items():
            table[op] = table.get(op, frozenset()).difference(elements)
        for op, elements in (native or {}).items():
            table[op] = table.get(op, frozenset()).union(elements)
        return replace(self, name=name, native=table, **changes)


@dataclass(frozen=True, eq=False)
class RestrictedTarget(Target):
    """A target that takes only vectors of some lengths."""

    lane_counts: frozenset[int] = frozenset()  # a single lane is always a scalar
    pointer_vectors: bool = False

    def holds(self, type_: Type) -> bool:
        return self.pointer_vectors if type_.is_pointer else type_.element in self.elements

    def fits(self, type_: Type, lane_bits: int) -> bool:
        within_register = type_.count * max(lane_bits, 8) <= self.register_bits
        return self.holds(type_) and type_.count in self.lane_counts and within_register
