"""Shuffles, lookups and reductions on pieces, and the ways between lanes and scalars."""

from lanefit.ir import build, portable, traits
from lanefit.ir.constants import is_undefined, number
from lanefit.ir.reducer import Reducer
from lanefit.ir.types import Type, i32, integer, ptr, vector
from lanefit.ir.values import Instruction, Number, Value
from lanefit.passes.fit.fitter import Fitter, Handlers, Result
from lanefit.passes.fit.lanes import Fitted
from lanefit.passes.layout.layout import PADDING, Layout
from lanefit.targets.hvx import networks
from lanefit.targets.hvx.shuffles import BLEND, NETWORK, Plan, Step, in_bytes, plan_shuffle
from lanefit.targets.hvx.unit import LETTERS, ONES, PieceRules, Unit, splatted

HANDLERS, RULES, LAST_RESORT = Handlers(), PieceRules(), PieceRules()

# These stay pure until `boundary` gives them stack slots, so that they are shared and hoisted.
SPILLED = "hvx.spilled"  # (register): an address at which it can be read
BUILT = "hvx.built"  # (register, scalars): with the scalars written at the bytes in `indices`
EVERYWHERE = "hvx.everywhere"  # (piece, scalar): the scalar, which every lane of the piece holds
UNIFORM = "hvx.uniform"  # (register): `indices` holds how many bytes repeat a lane, and its width

_MOST_LANES_ONE_BY_ONE = 2  # more go through the stack
_TABLE_STEP = 32  # the entries that one vlut32 reads


def _emit(unit: Unit, plan: Plan, operands: list[Value]) -> Value:
    if not isinstance(plan, Step):
        return operands[plan]
    sources = [_emit(unit, each, operands) for each in plan.sources]
    if plan.name == NETWORK:
        (result,), moves = sources, {n: each for n, each in enumerate(plan.mask) if each >= 0}
        for name, control in networks.passes(moves, unit.size):
            result = unit.vector(name, result, unit.constant(control))
        return result
    if plan.name == BLEND:
        return _blend(unit, plan.mask, *sources)
    if plan.name == "valignb" and plan.control:
        return unit.window(sources[0], sources[1], plan.control)
    arguments: list[Value | int] = [*reversed(sources)]
    arguments += [] if plan.control is None else [plan.control]
    if plan.side is None:
        return unit.vector(plan.name, *arguments)
    return unit.half(unit.pair(plan.name, *arguments), plan.side)


def _blend(unit: Unit, sides: tuple[int, ...], *sources: Value) -> Value:
    """There are only four predicate registers, so a blend with zeros does without."""
    for side in (0, 1):
        if sources[1 - side].predicate == "vd0":
            kept = [None if each < 0 else 255 * (each == side) for each in sides]
            return unit.vector("vand", sources[side], unit.constant(kept))
    first = next(each for each in sides if each >= 0)  # a mask and its inverse are one predicate
    flags = [None if each < 0 else int(each == first) for each in sides]
    return unit.choose(unit.constant_predicate(flags), sources[first], sources[1 - first])


@RULES.selects("shufflevector")
def shuffle(inst: Instruction, unit: Unit) -> Value | None:
    if len(inst.operands) > 2:
        return None
    lanes, width = inst.operands[0].type.count, inst.type.bits // 8
    registers, mask = list(map(unit.register, inst.operands)), list(inst.indices)
    if len(registers) == 2 and registers[0] is registers[1]:
        mask = [n % lanes if n >= 0 else n for n in mask]
    places = list(in_bytes(mask, lanes, width, unit.size))
    for side, (operand, register) in enumerate(zip(inst.operands, registers, strict=True)):
        is_even = splatted(register, inst.type.bits) or (
            register.op == UNIFORM
            and register.indices[0] >= len(mask) * width
            and inst.type.bits % register.indices[1] == 0
        )
        for n, place in enumerate(places if is_even or is_undefined(operand) else ()):
            if place // unit.size == side:  # any of its lanes will do, so take the nearest
                places[n] = side * unit.size + n
    return unit.piece(_emit(unit, plan_shuffle(tuple(places)), registers), inst.type)


def _splat(unit: Unit, scalar: Value, type_: Type) -> Value:
    scalar = build.as_integers(scalar)
    if scalar.op == EVERYWHERE and scalar.operands[0].type.count >= type_.count:
        register = unit.register(scalar.operands[0])
        extent = scalar.operands[0].type.count * type_.bits // 8
        even = Instruction(UNIFORM, register.type, [register], indices=(extent, type_.bits))
        return unit.piece(even, type_)
    if type_.bits <= 32:
        return unit.piece(unit.splat(scalar, type_.bits), type_)
    low, high = (unit.splat(build.resize(scalar >> n, 32), 32) for n in (0, 32))
    return unit.piece(unit.half(unit.pair("vshuffvdd", high, low, 4), 0), type_)


@RULES.selects(portable.SPLAT)
def splat(inst: Instruction, unit: Unit) -> Value | None:
    if inst.type.bits == 1:
        return build.compare(
            "ne", build.splat(build.resize(inst.operands[0], 8), inst.type.count), 0
        )
    return _splat(unit, inst.operands[0], inst.type)


def _is_constant_insert(value: Value) -> bool:
    return value.op == "insertelement" and isinstance(value.operands[2], Number)


@RULES.selects("insertelement")
def insert(inst: Instruction, unit: Unit) -> Value | None:
    """A chain of inserts is selected at its last link."""
    count, width = inst.type.count, inst.type.bits // 8
    if not _is_constant_insert(inst):
        base, scalar, index = inst.operands
        bits = min(inst.type.bits, 32)
        places = build.splat(build.resize(index, bits), count)
        is_here = build.compare("eq", places, build.lane_indices(count, integer(bits)))
        return build.select(is_here, build.splat(scalar, count), base)
    users = unit.context.users(inst)
    if len(users) == 1 and _is_constant_insert(users[0]) and users[0].block is inst.block:
        return None
    base, scalars = inst, dict[int, Value]()
    while _is_constant_insert(base):
        scalars.setdefault((number(base.operands[2]) or 0) % count, base.operands[1])
        base = base.operands[0]
    if len(scalars) > _MOST_LANES_ONE_BY_ONE:
        offsets = tuple(lane * width for lane in scalars)
        below = [] if is_undefined(base) or len(scalars) == count else [unit.register(base)]
        built = Instruction(BUILT, unit.register_type, [*scalars.values(), *below], indices=offsets)
        return unit.piece(built, inst.type)
    for lane, scalar in scalars.items():
        new = _splat(unit, scalar, inst.type)
        mask = (count + n if n == lane else n for n in range(count))
        base = new if is_undefined(base) else build.shuffle(base, mask, new)
    return base


def _from_the_stack(unit: Unit, x: Value, type_: Type, index: Value | int) -> Value:
    address = Instruction(SPILLED, ptr, [unit.register(x)])
    at = index * type_.bits // 8 if isinstance(index, int) else index * (type_.bits // 8)
    return build.load(type_, build.offset(address, at), min(8, type_.bits // 8))


@RULES.selects("extractelement")
def extract(inst: Instruction, unit: Unit) -> Value:
    (x, index), bits = inst.operands, inst.type.bits
    if scalar := splatted(unit.register(x), bits):
        return build.bitcast(build.resize(scalar, bits), inst.type)
    if (
        bits in LETTERS
        and inst.type.is_int
        and not isinstance(index, Number)
        and (all(user.op == "insertelement" for user in unit.context.users(inst)))
    ):
        return Instruction(EVERYWHERE, inst.type, [_broadcast(unit, x, index), _lane(inst, unit)])
    return _lane(inst, unit)


def _broadcast(unit: Unit, x: Value, index: Value) -> Value:
    """A lane that only goes back into vectors need not leave them."""
    width = x.type.bits // 8
    starts = unit.constant([n - n % width for n in range(unit.size)])
    control = unit.vector("vxor", starts, unit.splat(build.resize(index, 32) * width, 8))
    return unit.lanes(unit.vector("vdelta", unit.register(x), control), x.type.element)


def _lane(inst: Instruction, unit: Unit) -> Value:
    (x, index), bits = inst.operands, inst.type.bits
    index = build.resize(index if isinstance(index, Number) else build.freeze(index), 32)
    index &= x.type.count - 1
    siblings = sum(user.op == inst.op for user in unit.context.users(x))
    if bits > 32 or siblings > _MOST_LANES_ONE_BY_ONE:
        return _from_the_stack(unit, x, inst.type, index)
    word = unit.call("extractw", i32, unit.register(x), index * (bits // 8))
    return build.bitcast(build.resize(word >> (index * bits & 31), bits), inst.type)


@RULES.selects("bitcast")
def bitcast(inst: Instruction, unit: Unit) -> Value:
    (x,) = inst.operands
    if x.type.count and inst.type.count:
        return unit.piece(unit.register(x), inst.type)
    if x.type.count and inst.type.bits > 32:
        return _from_the_stack(unit, x, inst.type, 0)
    if x.type.count:
        word = unit.call("extractw", i32, unit.register(x), 0)
        return build.bitcast(build.resize(word, inst.type.bits), inst.type)
    bits = build.as_integers(x)
    if x.type.bits > 64:
        return unit.piece(Instruction(BUILT, unit.register_type, [bits], indices=(0,)), inst.type)
    low = build.resize(bits, 32)
    if x.type.bits <= 32:
        return unit.piece(unit.vector("lvsplatw", low), inst.type)
    high = unit.vector("lvsplatw", build.resize(bits >> 32, 32))
    return unit.piece(unit.vector("vinsertwr", high, low), inst.type)


@RULES.selects(*traits.REDUCTIONS)
def reduce(inst: Instruction, unit: Unit) -> Value:
    """Each step combines every lane with another, so that all end up holding the result."""
    *start, x = inst.operands
    op, count, bits = traits.REDUCTIONS[inst.op], x.type.count, inst.type.bits
    if bits not in LETTERS or inst.type.is_float:
        lanes = [_from_the_stack(unit, x, inst.type, n) for n in range(count)]
        return Reducer(inst).total([*start, *lanes])
    if op == "add" and bits < 32 and count * bits >= 64:
        words = unit.vector("vrmpyub" if bits == 8 else "vdmpyhb", unit.register(x), ONES)
        return build.resize(
            build.reduce(op, unit.piece(words, vector(count * bits // 32, i32))), bits
        )
    is_full, distance = count * bits == 8 * unit.size, count // 2
    while distance:
        partners = ((n + distance) % count if is_full else n ^ distance for n in range(count))
        x = unit.context.emit(x.combine(op, build.shuffle(x, partners)))
        distance //= 2
    first = build.resize(unit.call("extractw", i32, unit.register(x), 0), bits)
    return Instruction(EVERYWHERE, inst.type, [x, first])


@HANDLERS.on(portable.LOOKUP)
def lookup_in_pieces(inst: Instruction, fitter: Fitter) -> Result:
    """vlut32 wants the two halves of each register of the table interleaved."""
    indices, table = inst.operands
    layout, size, count = (
        fitter.layouts.of(inst),
        fitter.policy.lanes_per_piece(8),
        table.type.count,
    )
    order = [n // 2 + n % 2 * size // 2 for n in range(size)]
    groups = tuple(
        tuple(start + n if start + n < count else PADDING for n in order)
        for start in range(0, count, size)
    )
    registers = fitter.take(table, Layout(groups, 8))
    pieces = [
        Instruction(inst.op, each.type, [each, *registers], indices=(count,))
        for each in fitter.take(indices, layout)
    ]
    return Fitted(inst.type, layout, list(map(fitter.emit, pieces)))


@RULES.selects(portable.LOOKUP)
def lookup(inst: Instruction, unit: Unit) -> Value:
    """Each instruction answers for one stretch of the table, and gives zero elsewhere."""
    indices, *table = map(unit.register, inst.operands)
    result = unit.vector("vlutvvbi", indices, table[0], 0)
    for start in range(_TABLE_STEP, inst.indices[0], _TABLE_STEP):
        part = table[start // unit.size]
        result = unit.vector("vlutvvb_oracci", result, indices, part, start // _TABLE_STEP)
    return unit.piece(result, inst.type)


@LAST_RESORT.selects(*(traits.GENERIC_LANEWISE - {"select"}))
def lane_by_lane(inst: Instruction, unit: Unit) -> Value | None:
    if not inst.type.count:
        return None

    def lane_of(x: Value, lane: int) -> Value:
        if not x.type.count:
            return x
        in_bytes_ = x.type.bits >= 8 and bool(x.op)
        return (
            _from_the_stack(unit, x, x.type.element, lane) if in_bytes_ else build.extract(x, lane)
        )

    scalars: list[Value] = [
        inst.remade(inst.type.element, [lane_of(each, lane) for each in inst.operands])
        for lane in range(inst.type.count)
    ]
    bits = max(inst.type.bits, 8)
    scalars = [build.resize(build.as_integers(each), bits) for each in scalars]
    offsets = tuple(range(0, len(scalars) * bits // 8, bits // 8))
    built = Instruction(BUILT, unit.register_type, scalars, indices=offsets)
    lanes = unit.piece(built, inst.type.with_bits(bits))
    return build.bitcast(build.resize(lanes, inst.type.bits), inst.type)
