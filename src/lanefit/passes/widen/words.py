"""Takes a short window as one integer, whose fields are reached by shifts and masks.

Where the arithmetic is as wide as the window anyway, no lane then has to move at all.
"""

from lanefit.ir import build, portable
from lanefit.ir.constants import number
from lanefit.ir.types import Type, integer
from lanefit.ir.values import Instruction, Value
from lanefit.passes.widen.body import Body


def word_for(body: Body, access: Instruction, type_: Type) -> Type | None:
    window = body.windows[access]
    size = abs(window.stream.stride)
    has_gap = access.op == "load" and body.size(access) < size
    is_dense = body.size(access) == size or (has_gap and body.may_fill(access))
    is_plain = type_.is_int and type_.bits >= 8 and not (window.guard or window.stream.cursor)
    has_fields = type_.bits < 8 * size and size in (2, 4, 8) and not body.layout.big_endian
    return integer(8 * size) if is_dense and is_plain and has_fields else None


def load_words(body: Body) -> bool:
    """Returns whether there were any."""
    data, words = body.data(), dict[Value, Value]()
    signed = {inst.operands[0].resolved() for inst in data if inst.op == "sext"}

    def field(word: Value, lane: int, like: Value) -> Value:
        bits, rest = like.type.bits, word.type.bits - like.type.bits
        if like in signed:
            return build.resize(build.ashr(word << rest - lane * bits, rest), bits)
        return build.resize(word >> lane * bits & (1 << bits) - 1, bits)

    for inst in data:
        if (
            inst.op == "load"
            and inst in body.windows
            and (type_ := word_for(body, inst, inst.type))
        ):
            body.fills_gaps |= body.size(inst) * 8 < type_.bits
            words[inst] = word = build.load(type_, inst.operands[0], inst.align)
            body.windows[word] = body.windows[inst]
            if not inst.type.count:
                inst.replacement = field(word, 0, inst)
        elif inst.op == "extractelement" and (whole := words.get(inst.operands[0].resolved())):
            inst.replacement = field(whole, number(inst.operands[1]) or 0, inst)
    return bool(words)


def store_words(body: Body) -> bool:
    found = False
    for store in (each for each in body.stores if each.op == "store"):
        whole = store.operands[0]
        if whole.op == portable.BUILD and (type_ := word_for(body, store, whole.type)):
            fields = [_extended(each.resolved(), type_.bits) for each in whole.operands]
            placed = [each << n * whole.type.bits for n, each in enumerate(fields)]
            store.operands[0], found = build.tree(Value.__or__, placed), True
    return found


def _extended(field: Value, bits: int) -> Value:
    """Without the detour through narrow lanes, where a field is the low bits of a wider value."""
    source = field.operands[0] if field.op == "trunc" else field
    extended = build.resize(source, bits)
    return extended & (1 << field.type.bits) - 1 if source is not field else extended
