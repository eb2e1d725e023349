"""Table lookups in the form that the target can do."""

from lanefit.analysis.ranges import unsigned_range
from lanefit.ir import build, portable
from lanefit.ir.constants import numbers
from lanefit.ir.types import Type, i8, i32, integer
from lanefit.ir.values import Instruction, Value
from lanefit.rules.rewriter import Rewriter, Rules

RULES = Rules()


def lookup(indices: Value, table: Value) -> Value:
    return build.portable(portable.LOOKUP, indices.type.of(table.type.element), indices, table)


def _longest_table(element: Type, context: Rewriter) -> int:
    return context.target.lookup_lanes.get(element.bits, 0)


def _fits_as_words(table: Value, context: Rewriter) -> bool:
    """In up to four registers; with more, choosing among them costs as much as loading lanes."""
    longest = min(_longest_table(i32, context), context.target.register_bits // 8)
    return table.type.bits == 64 and 2 * table.type.count <= longest


def _fits_as_bytes(table: Value, context: Rewriter) -> bool:
    longest = min(256, context.target.register_bits // 8, _longest_table(i8, context))
    return table.type.count * table.type.bits // 8 <= longest


def is_done_in_registers(inst: Value, context: Rewriter) -> bool:
    """Whether a LOOKUP would not go through memory a lane at a time."""
    table = inst.operands[1]
    is_direct = table.type.count <= _longest_table(table.type.element, context)
    is_direct |= _fits_as_words(table, context)
    return is_direct or _fits_as_bytes(table, context) or _planes_pay(inst, context)


@RULES.on(portable.LOOKUP)
def look_up_in_registers(inst: Instruction, context: Rewriter) -> Value | None:
    """What stays a LOOKUP has integer lanes, and indices of the same width."""
    indices, table = inst.operands
    element, bits = table.type.element, table.type.bits
    reach = unsigned_range(indices)[1] + 1
    if reach < table.type.count:
        return lookup(indices, build.subvector(table, 0, reach))
    if bits in (8, 16, 32, 64) and indices.type.count > 1:
        if element.is_float:
            return build.bitcast(lookup(indices, build.as_integers(table)), inst.type)
        if table.type.count <= _longest_table(element, context):
            return lookup(build.resize(indices, bits), table) if indices.type.bits != bits else None
        if _fits_as_words(table, context):
            return _as_words(indices, table)
        if _fits_as_bytes(table, context):
            return _as_bytes(indices, table)
        if _planes_pay(inst, context):
            return _in_byte_planes(indices, table)
    lanes = [build.extract(table, index) for index in build.scalars_of(indices)]
    return Instruction(portable.BUILD, inst.type, lanes)


@RULES.on("extractelement", "insertelement")
def index_before_widening(inst: Instruction, context: Rewriter) -> Value | None:
    """Given a lane of a widened vector as an index, LLVM 22's x86 back end can drop both its bounds
    mask and the zeros of the widening. The narrow lane is the same wherever it is in range.
    """
    *others, index = inst.operands
    lanes = index.operands[0] if index.op == "extractelement" else index
    if lanes is index or lanes.op not in ("zext", "sext") or lanes.operands[0].type.bits < 8:
        return None
    return inst.remade(inst.type, [*others, build.extract(lanes.operands[0], index.operands[1])])


def _as_words(indices: Value, table: Value) -> Value:
    low = build.as_lanes(build.resize(indices, 64) << 1, i32)
    lanes = range(low.type.count)
    places = build.shuffle(low, (n & ~1 for n in lanes)) + numbers(i32, (n & 1 for n in lanes))
    return build.as_lanes(lookup(places, build.as_lanes(table, i32)), table.type.element)


def _as_bytes(indices: Value, table: Value) -> Value:
    """Each index becomes those of its lane's bytes, by one multiplication.

    Few targets multiply 64 bits well, so there a shuffle repeats the index.
    """
    bits = table.type.bits
    size, indices = bits // 8, build.resize(indices, bits)
    if bits == 64:
        lanes = range(size * indices.type.count)
        firsts = build.shuffle(build.as_lanes(indices << 3, i8), (n - n % size for n in lanes))
        places = firsts + numbers(i8, (n % size for n in lanes))
    else:
        ones = sum(1 << 8 * n for n in range(size))
        steps = sum(n << 8 * n for n in range(size))
        places = build.as_lanes(indices * (size * ones) + steps, i8)
    return build.as_lanes(lookup(places, build.as_lanes(table, i8)), integer(bits))


def _planes_pay(inst: Value, context: Rewriter) -> bool:
    """Whether byte tables beat going through memory, at about three instructions a lane."""
    indices, table = inst.operands
    if table.type.count > _longest_table(i8, context) or context.data_layout.big_endian:
        return False
    lanes, planes = context.target.register_bits // 8, table.type.bits // 8
    per_register = planes * (2 * -(-table.type.count // context.target.lookup_step) + 1)
    return per_register * -(-indices.type.count // lanes) <= 3 * indices.type.count


def _in_byte_planes(indices: Value, table: Value) -> Value:
    """One byte table for each byte of a lane. The results are interleaved again."""
    size, data, places = table.type.bits // 8, build.as_lanes(table, i8), build.resize(indices, 8)
    planes = [lookup(places, build.every(data, size, n)) for n in range(size)]
    return build.as_lanes(build.interleave(*planes), table.type.element)
