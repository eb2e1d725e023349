"""Unpacks and packs lanes such as i4 or i12 in registers, with byte shuffles and shifts.

This is for little-endian targets; on others, fitting takes such lanes apart one by one.
"""

from lanefit.ir import build, portable
from lanefit.ir.constants import number, numbers, zero
from lanefit.ir.types import Type, ceil_power_of_two, i8, i32, i64, integer, is_power_of_two, vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.expand.odd_integers import container_of
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()


def _window_bits(bits: int) -> int:
    """A lane width that holds any packed lane together with the rest of its first byte."""
    return min(64, ceil_power_of_two(max(8, *(bits + n * bits % 8 for n in range(8)))))


def _straddles(bits: int) -> bool:
    """Whether some lanes reach into a ninth byte, past the widest window."""
    return any(bits + n * bits % 8 > 64 for n in range(8))


def _is_packed(type_: Type, context: Rewriter) -> bool:
    if context.data_layout.big_endian or not container_of(type_, context.target):
        return False
    return type_.count > 1 and all(
        context.target.holds(integer(bits)) for bits in (8, _window_bits(type_.bits))
    )


def _bytes_type(type_: Type) -> Type:
    return vector((type_.count * type_.bits + 7) // 8, i8)


def unpack(data: Value, type_: Type) -> Value:
    """Brings each lane's bytes to the top of a window, shifts the lane up against it, then down.

    12 bits:  bytes  aa ba bb   windows  (ba aa) (bb ba)   shifted up  aaa0 bbba   down  0aaa 0bbb
    """
    count, bits = type_.count, type_.bits
    if 8 % bits == 0:
        fields = [data >> shift for shift in range(0, 8, bits)]
        fields = [field & (1 << bits) - 1 for field in fields]
        return build.resize(build.subvector(build.interleave(*fields), 0, count), bits)
    if _straddles(bits):
        return _unpack_nine_bytes(data, type_)
    window = _window_bits(bits)
    size, ends = window // 8, [(lane + 1) * bits for lane in range(count)]
    mask = (
        max((end - 1) // 8 - size + 1 + n, (end - bits) // 8) for end in ends for n in range(size)
    )
    windows = build.as_lanes(build.shuffle(data, mask), integer(window))
    at_top = windows << numbers(integer(window), (-end % 8 for end in ends))
    return build.resize(at_top >> window - bits, bits)


def _unpack_nine_bytes(data: Value, type_: Type) -> Value:
    spans = [(n * type_.bits, ((n + 1) * type_.bits - 1) // 8) for n in range(type_.count)]
    low = build.shuffle(
        data, (min(start // 8 + n, last) for start, last in spans for n in range(8))
    )
    ninth = build.shuffle(data, (last for _, last in spans for _ in range(8)))
    down = numbers(i64, (start % 8 for start, _ in spans))
    up = numbers(i64, (min(63, 64 - start % 8) for start, _ in spans))
    return build.resize(
        build.as_lanes(low, i64) >> down | build.as_lanes(ninth, i64) << up, type_.bits
    )


def _unpack_words(words: Value, type_: Type) -> Value:
    """Straight into wide lanes: each gets a copy of its word, and shifts its own bits down."""
    starts = range(0, type_.count * type_.bits, type_.bits)
    copies = build.shuffle(words, (start // 32 for start in starts))
    return build.resize(copies >> numbers(i32, (start % 32 for start in starts)), type_.bits)


def _bytes_in_place(x: Value) -> Value | None:
    """Lanes of whole bytes need not be shifted down before their bytes are picked."""
    shifted = x.operands[0] if x.op == "trunc" else x
    distance = number(shifted.operands[1]) if shifted.op in ("lshr", "ashr") else None
    width = shifted.type.bits
    if not distance or (distance | x.type.bits) % 8 or distance + x.type.bits > width:
        return None
    if not is_power_of_two(width):
        return None
    starts = range(distance // 8, x.type.count * width // 8, width // 8)
    data = build.as_lanes(build.freeze(shifted.operands[0]), i8)
    return build.shuffle(data, (start + n for start in starts for n in range(x.type.bits // 8)))


def pack(x: Value) -> Value:
    """Joins neighbours until a lane fills a byte; then each byte draws on at most two lanes."""
    size, bits = _bytes_type(x.type).count, x.type.bits
    if whole_bytes := _bytes_in_place(x):
        return whole_bytes
    container = integer(ceil_power_of_two(max(8, bits)))
    x = build.freeze(build.cast(portable.ANY_EXTEND, x, container))  # poison stays in its lane
    if bits % 8:
        x &= (1 << bits) - 1
    while bits < 8:
        pairs = build.as_lanes(build.zero_padded(x, x.type.count + x.type.count % 2), integer(16))
        x = pairs & 255 | pairs >> 8 << bits
        bits *= 2
        x = build.resize(x, 8) if bits <= 8 else x
    count, window = x.type.count, max(_window_bits(bits), x.type.bits)
    shifts = numbers(integer(window), (lane * bits % 8 for lane in range(count)))
    data = build.as_lanes(build.resize(x, window) << shifts, i8)

    def byte_of(lane: int, byte: int) -> int:
        place = byte - lane * bits // 8
        return lane * window // 8 + place if place < 8 else data.type.count + 8 * lane

    first = [8 * byte // bits for byte in range(size)]
    last = [min((8 * byte + 7) // bits, count - 1) for byte in range(size)]
    ninth = build.as_lanes(x >> 1 >> Number(x.type, 63) - shifts, i8) if _straddles(bits) else None
    packed = build.shuffle(data, (byte_of(lane, byte) for byte, lane in enumerate(first)), ninth)
    if first == last:
        return packed
    shared = (
        byte_of(lane, byte) if lane != first[byte] else data.type.count
        for byte, lane in enumerate(last)
    )
    return packed | build.shuffle(data, shared, zero(data.type))


@RULES.on("load")
def load_packed(inst: Instruction, context: Rewriter) -> Value | None:
    if not _is_packed(inst.type, context):
        return None
    count, bits = inst.type.count, inst.type.bits
    is_widened = all(user.type.bits >= 32 for user in context.users(inst))
    if is_widened and context.target.shifts_words_apart and 32 % bits == count * bits % 32 == 0:
        return _unpack_words(build.load_part(inst, vector(count * bits // 32, i32)), inst.type)
    return unpack(build.load_part(inst, _bytes_type(inst.type)), inst.type)


@RULES.on("store")
def store_packed(inst: Instruction, context: Rewriter) -> Value | None:
    if not _is_packed(inst.operands[0].type, context):
        return None
    return build.store_part(inst, pack(inst.operands[0]))


@RULES.on("bitcast")
def bitcast_packed(inst: Instruction, context: Rewriter) -> Value | None:
    (x,), total = inst.operands, max(1, inst.type.count) * inst.type.bits
    if total % 8 or x.type.count == inst.type.count:
        return None
    if _is_packed(inst.type, context):
        data = pack(x) if _is_packed(x.type, context) else build.as_lanes(x, i8)
        return unpack(data, inst.type)
    return build.bitcast(pack(x), inst.type) if _is_packed(x.type, context) else None
