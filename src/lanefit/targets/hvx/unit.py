"""Builds HVX instructions, and carries pieces in and out of the registers that they work on.

The intrinsics know three types: a register of words, a pair, and a predicate with a bit for each
byte. A piece lies in the first bytes of a register, whatever the rest holds. A mask lies in a
predicate, where each lane spans as many bits as the lanes that were compared have bytes. Four
operations say so; they cancel between two rules, and `boundary` spells out those that remain.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from lanefit.ir import build
from lanefit.ir.constants import is_undefined, lane_numbers, numbers
from lanefit.ir.types import Type, i1, i8, i32, integer, is_power_of_two, vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.layout.webs import vector_types
from lanefit.rules.rewriter import Rewriter, Rules

PIECE, REGISTER = "hvx.piece", "hvx.register"
MASK, PREDICATE = "hvx.mask", "hvx.predicate"  # `indices` holds the width of the lanes
LETTERS = {8: "b", 16: "h", 32: "w"}
ONES = 0x01010101
Operand = Value | int


class Unit:
    """An instruction keeps its name in `predicate`, for patterns to read."""

    def __init__(self, context: Rewriter) -> None:
        self.context, self.size = context, context.target.register_bits // 8
        self.register_type = vector(self.size // 4, i32)
        self.predicate_type = vector(self.size, i1)

    def is_piece(self, type_: Type) -> bool:
        held = bool(type_.bits) and self.context.target.holds(type_)
        within = type_.count * max(type_.bits, 8) <= 8 * self.size
        return held and within and type_.count > 1 and is_power_of_two(type_.count)

    def full(self, element: Type) -> Type:
        return vector(8 * self.size // element.bits, element)

    # Instructions, by what they give.

    def call(self, name: str, type_: Type, *operands: Operand) -> Instruction:
        op = f"llvm.hexagon.V6.{name.replace('_', '.')}{'.128B' * (self.size == 128)}"
        values = [build.word(each) if isinstance(each, int) else each for each in operands]
        return Instruction(op, type_, values, predicate=name)

    def vector(self, name: str, *operands: Operand) -> Value:
        return self.call(name, self.register_type, *operands)

    def pair(self, name: str, *operands: Operand) -> Value:
        return self.call(name, vector(self.size // 2, i32), *operands)

    def test(self, name: str, *operands: Operand) -> Value:
        return self.call(name, self.predicate_type, *operands)

    def half(self, pair: Value, side: int) -> Value:
        return self.vector(("lo", "hi")[side], pair)

    def negated(self, predicate: Value) -> Value:
        if predicate.predicate == "pred_not":
            return predicate.operands[0]
        return self.test("pred_not", predicate)

    def window(self, low: Value, high: Value, start: Operand) -> Value:
        """A register's worth of the bytes of two. The short distances need no scalar register."""
        if isinstance(start, int) and start < 8:
            return self.vector("valignbi", high, low, start)
        if isinstance(start, int) and self.size - start < 8:
            return self.vector("vlalignbi", high, low, self.size - start)
        return self.vector("valignb", high, low, start)

    def choose(self, predicate: Value, chosen: Value, otherwise: Value, bits: int = 8) -> Value:
        """Where one side is zero, `indices` tells sums which lanes they may add under it."""
        if predicate.predicate == "pred_not":
            predicate, chosen, otherwise = predicate.operands[0], otherwise, chosen
        for name, kept, dropped in (
            ("vandvqv", chosen, otherwise),
            ("vandvnqv", otherwise, chosen),
        ):
            if dropped.predicate == "vd0":
                gated = self.call(name, self.register_type, predicate, kept)
                gated.indices = (bits,)
                return gated
        return self.vector("vmux", predicate, chosen, otherwise)

    def count_bytes(self, *predicates: Value) -> Value:
        """How many bits are set: the last of their running sums."""
        sums = [self.vector("vprefixqw", each) for each in predicates]
        total = build.tree(lambda x, y: self.vector("vaddw", x, y), sums)
        return self.call("extractw", i32, total, self.size - 4)

    # Constants. A byte of None is free.

    def splat(self, scalar: Operand, bits: int) -> Value:
        if isinstance(scalar, Number):
            scalar = scalar.value
        if isinstance(scalar, int):
            word = repeated(scalar, bits)
            if not word:
                return self.vector("vd0")
            # The shortest period has the shortest immediate.
            bits = next(n for n in LETTERS if repeated(word, n) == word)
            scalar = build.word(Number(integer(bits), word).signed)
        return self.vector(f"lvsplat{LETTERS[bits]}", build.resize(scalar, 32))

    def constant(self, data: Sequence[int | None]) -> Value:
        columns = [set(data[n::4]) - {None} for n in range(4)]
        if all(len(column) <= 1 for column in columns):
            return self.splat(_little_endian([*column, 0][0] for column in columns), 32)
        padded = [*data, *[0] * (self.size - len(data))]
        return numbers(i32, (_little_endian(padded[n : n + 4]) for n in range(0, self.size, 4)))

    def constant_predicate(self, flags: Sequence[int | None]) -> Value:
        end = max((n + 1 for n, flag in enumerate(flags) if flag), default=0)
        if 0 not in flags[:end]:
            return self.test("pred_scalar2v2" if end else "pred_scalar2", end)
        end = max(n + 1 for n, flag in enumerate(flags) if flag == 0)
        if 1 not in flags[:end]:
            return self.negated(self.test("pred_scalar2", end))
        return self.test("vandvrt", self.constant(flags), ONES)

    # Pieces and masks.

    def register(self, piece: Value) -> Value:
        if piece.op == PIECE:
            return piece.operands[0]
        if is_undefined(piece):
            return self.vector("vd0")
        if lanes := lane_numbers(piece):
            width = piece.type.bits // 8
            return self.constant([n for lane in lanes for n in lane.to_bytes(width, "little")])
        if piece.type is self.register_type:
            return piece
        return Instruction(REGISTER, self.register_type, [piece])

    def piece(self, register: Value, type_: Type) -> Value:
        return register if type_ is register.type else Instruction(PIECE, type_, [register])

    def lanes(self, register: Value, element: Type = i8) -> Value:
        return self.piece(register, self.full(element))

    def predicate(self, mask: Value, bits: int) -> Value:
        """The mask for lanes of this width."""
        if mask.op == MASK and mask.indices == (bits,):
            return mask.operands[0]
        if flags := lane_numbers(mask):
            return self.constant_predicate([flag for flag in flags for _ in range(bits // 8)])
        return Instruction(PREDICATE, self.predicate_type, [mask], indices=(bits,))

    def mask(self, predicate: Value, count: int, bits: int) -> Value:
        return Instruction(MASK, vector(count, i1), [predicate], indices=(bits,))

    def apply(self, name: str, type_: Type, *pieces: Value) -> Value:
        return self.piece(self.vector(name, *map(self.register, pieces)), type_)


def repeated(value: int, bits: int) -> int:
    """A word with this value in each of its lanes."""
    return (value & (1 << bits) - 1) * (0xFFFFFFFF // ((1 << bits) - 1))


def _little_endian(data: Iterable[int | None]) -> int:
    return int.from_bytes(bytes(each or 0 for each in data), "little")


def splatted(register: Value, bits: int) -> Value | None:
    """The scalar that each lane of this width holds, in the low bits of a word."""
    if register.predicate == "vd0":
        return build.word(0)
    if not register.predicate.startswith("lvsplat"):
        return None
    (scalar,) = register.operands
    if isinstance(scalar, Number):
        word = repeated(scalar.value, 8 << "bhw".index(register.predicate[-1]))
        is_even = bits <= 32 and repeated(word, bits) == word
        return build.word(word & (1 << bits) - 1) if is_even else None
    return scalar if register.predicate[-1] == LETTERS.get(bits) else None


def half_of(register: Value) -> tuple[Value, int] | None:
    """The pair that a register is a half of, and which half."""
    if register.predicate in ("lo", "hi"):
        return register.operands[0], int(register.predicate == "hi")
    return None


def is_left_for_a_sum(inst: Instruction, context: Rewriter) -> bool:
    """Whether `sums` will select this operation as a part of its only user."""
    scales = inst.op == "mul" or (inst.op == "shl" and isinstance(inst.operands[1], Number))
    users = context.users(inst)
    return (
        (scales or inst.op in ("add", "sub"))
        and inst.type.bits in (16, 32)
        and len(users) == 1
        and users[0].op in ("add", "sub")
        and users[0].block is inst.block
    )


PieceRule = Callable[[Instruction, Unit], Value | None]


class PieceRules(Rules):
    def selects(self, *ops: str) -> Callable[[PieceRule], PieceRule]:
        """Registers a rule for operations on pieces. Whole vectors at an ABI are left to LLVM."""

        def register(select: PieceRule) -> PieceRule:
            def rule(inst: Instruction, context: Rewriter) -> Value | None:
                if not (types := vector_types(inst)) or is_left_for_a_sum(inst, context):
                    return None
                unit = Unit(context)
                return select(inst, unit) if all(map(unit.is_piece, types)) else None

            rule.__name__ = select.__name__
            self.on(*ops)(rule)
            return select

        return register
