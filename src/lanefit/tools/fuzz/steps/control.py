"""Loops and branches that carry vectors."""

from collections.abc import Callable
from dataclasses import replace

from lanefit.ir.types import Type, array, f32, f64, i1, i8, i16, i32, i64, struct, void
from lanefit.tools.fuzz.draft import INTEGERS, Draft, Term, number
from lanefit.tools.fuzz.program import Line
from lanefit.tools.fuzz.steps.table import Steps

STEPS = Steps()
_DEEPEST = 2


def phi_text(type_: Type, *edges: tuple[Term, str]) -> str:
    return f"phi {type_} " + ", ".join(f"[ {value.text}, {block} ]" for value, block in edges)


def join(d: Draft, *edges: tuple[Term, str]) -> Term:
    values = [value for value, _ in edges]
    return d.emit(values[0].type, phi_text(values[0].type, *edges), *values)


def like(d: Draft, model: Term) -> Term:
    """A defined value of the same type that depends on the newest work, if there is any."""
    x = d.current(defined=True)
    if x.type.count != model.type.count:
        x = d.value(model.type, defined=True)
    x = d.convert(x, model.type.element) if x.type is not model.type else x
    if d.chance(0.4):
        return x
    return d.binary("fadd" if x.type.is_float else d.word("add add xor llvm.umax"), model, x)


def _trips(d: Draft, type_: Type) -> Term:
    most = d.one_of(3, 3, 7, 15) if d.lanes <= 16 and not d.counters else 3
    if d.chance(0.3):
        return number(type_, d.rng.randint(1, most + 1))
    return d.binary("add", d.binary("and", d.scalar(type_), most), 1)


def _carry(d: Draft, starts: list[Term], body: Callable[[list[Term]], list[Term]]) -> list[Term]:
    """A loop that turns its phis into their next values. It may be skipped, or left early."""
    trips, known = _trips(d, d.one_of(i8, i16, i32, i32, i64)), len(d.pool)
    before, header, after = d.block, d.name("block"), d.name("block")
    exits = [(starts, before)] if d.chance(0.25) else []
    entry = f"br {d.scalar(i1)}, label {header}, label {after}" if exits else f"br label {header}"
    d.emit(void, entry)
    d.enter(header)
    label, counter = d.lines[-1], Term(trips.type, d.name())
    phis = [replace(each, text=d.name(), any_nan=each.type.is_float) for each in starts]
    d.counters.append(d.resize(counter, max(32, counter.type.bits), signed=d.chance(0.5)))
    if d.chance(0.1):
        rest, stop = d.name("block"), d.compare("ult", d.scalar(i8), 60)
        d.emit(void, f"br {stop}, label {after}, label {rest}")
        exits.append((phis, header))
        d.enter(rest)
    nexts = body(phis)
    d.used.update(each.text for each in (*starts, *nexts))
    d.output_unused(known)
    d.counters.pop()
    following, latch = d.binary(d.one_of("add nuw nsw", "add"), counter, 1), d.block
    again = d.compare(d.word("ne ult slt"), following, trips)
    d.emit(void, f"br {again}, label {header}, label {after}")
    cycles = [(counter, number(counter.type, 0), following), *zip(phis, starts, nexts, strict=True)]
    position = d.lines.index(label) + 1
    d.lines[position:position] = [
        Line(phi_text(phi.type, (start, before), (end, latch)), phi.text, phi.type)
        for phi, start, end in cycles
    ]
    d.enter(after)
    del d.pool[known:]
    results = phis if d.chance(0.15) else nexts
    if exits or d.chance(0.2):
        exits.append((results, latch))
        results = [join(d, *((x[n], block) for x, block in exits)) for n in range(len(phis))]
    d.used.difference_update(each.text for each in results)
    return results


def _may_nest(d: Draft) -> bool:
    return len(d.counters) < _DEEPEST and not d.advance


def repeated(d: Draft, start: Term, update: Callable[[Term], Term]) -> Term:
    """`update` applied round a loop, or just once where there is no room for one."""
    if not _may_nest(d):
        return update(start)
    doubtful = replace(start, poison=True)
    return _carry(d, [doubtful], lambda phis: [update(phis[0])])[0]


@STEPS.step(7)
def loop(d: Draft) -> None:
    def body(phis: list[Term]) -> list[Term]:
        d.keep(*phis)
        for _ in range(d.one_of(0, 1, 1, 2, 3) if phis else d.rng.randint(1, 3)):
            d.step()
        nexts = [like(d, phi) for phi in phis]
        if len(phis) > 1 and phis[0].type is phis[1].type and d.chance(0.4):
            nexts[1] = phis[0]
        return nexts

    if _may_nest(d):
        starts = [d.current(defined=True) for _ in range(d.one_of(0, 1, 1, 1, 2, 3))]
        d.keep(*_carry(d, [d.constant(x.type) if d.chance(0.25) else x for x in starts], body))


@STEPS.step(1.5, 600)
def update_lanes_in_a_loop(d: Draft) -> None:
    """As a histogram does."""

    def bump(x: Term) -> Term:
        index = d.index(x.type.count)
        old = d.extract(x, index if d.chance(0.7) else d.index(x.type.count))
        new = d.binary("fadd" if x.type.is_float else "add", old, d.scalar(old.type))
        changed = d.insert(x, new, index)
        if d.chance(0.3):
            d.keep(d.one_of(x, changed, d.extract(x, d.index(x.type.count))))
        return bump(changed) if d.chance(0.25) else changed

    d.keep(repeated(d, d.current(), bump))


@STEPS.step(2, 70)
def loop_over_lanes(d: Draft) -> None:
    """`r[i] = f(x[i], y[i])`, at times for only some lanes, or from a lane already replaced."""
    if not _may_nest(d):
        return
    x = d.current(defined=True)
    y, count, type_ = d.value(x.type, defined=True), x.type.count, d.one_of(i32, i64)
    start, scalar = d.one_of(x, y, number(x.type, 0)), d.scalar(x.type.element)
    before, header, after = d.block, d.name("block"), d.name("block")
    d.emit(void, f"br label {header}")
    d.enter(header)
    position, lane = len(d.lines), Term(type_, d.name())
    lanes = Term(x.type, d.name(), any_nan=x.type.is_float)
    place = d.binary("urem", d.binary("add", lane, 1), count) if d.chance(0.2) else lane
    first = d.extract(d.one_of(x, x, lanes), place)
    second = d.one_of(d.extract(y, lane), d.extract(y, lane), scalar, d.convert(lane, scalar.type))
    op = d.word("fadd fdiv fmul" if x.type.is_float else "sub mul udiv llvm.smax llvm.uadd.sat")
    result = d.binary(op, first, d.binary("or", second, 1) if op == "udiv" else second)
    if d.chance(0.3):
        result = d.select(d.compare("ult", first, second), result, first)
    changed, following = d.insert(lanes, result, lane), d.binary("add nuw nsw", lane, 1)
    again = d.compare(d.word("ne ult"), following, max(1, count - d.chance(0.15)))
    d.emit(void, f"br {again}, label {header}, label {after}")
    d.lines[position:position] = [
        Line(phi_text(phi.type, (first, before), (last, header)), phi.text, phi.type)
        for phi, first, last in ((lane, number(type_, 0), following), (lanes, start, changed))
    ]
    d.enter(after)
    d.used.add(start.text)
    d.keep(changed)


@STEPS.step(0.5, 70)
def carried_aggregate(d: Draft) -> None:
    x = d.current(INTEGERS)
    type_ = struct(i32, array(2, x.type))

    def swap(whole: Term) -> Term:
        first, second = (d.emit(x.type, f"extractvalue {whole}, 1, {n}", whole) for n in range(2))
        for n, each in enumerate((second, d.binary("add", d.binary("xor", first, x), second))):
            whole = d.emit(type_, f"insertvalue {whole}, {each}, 1, {n}", whole, each)
        return whole

    d.keep(d.member(d.member(repeated(d, Term(type_, "zeroinitializer"), swap), 1), 1))


@STEPS.step(0.8, 40)
def call(d: Draft) -> None:
    """Whole vectors cross a call, whatever their length."""
    x = d.current((*INTEGERS, f32, f64, i1))
    y, name = d.operand(x.type), f"@{d.title}.{d.name()[1:]}"
    body = f"%z = {'fsub' if x.type.is_float else 'xor'} {x.type} %x, %y\n  ret {x.type} %z"
    result = d.emit(x.type, f"call {x.type} {name}({x}, {y})", x, y, any_nan=True)
    head = f"define internal {x.type} {name}({x.type} %x, {x.type} %y) noinline"
    d.lines[-1] = replace(d.lines[-1], callee=f"{head} {{\n  {body}\n}}")
    d.keep(result)


@STEPS.step(2.5)
def branch(d: Draft) -> None:
    """An if, an if with an else, or a switch with a repeated edge. Some arms are dead."""
    if d.advance:
        return
    models = [d.current(defined=True) for _ in range(d.one_of(1, 1, 2))]
    arms, after = [d.name("block") for _ in range(d.one_of(1, 2))], d.name("block")
    first, last, known = arms[0], arms[1] if len(arms) > 1 else after, len(d.pool)
    edges = [] if len(arms) > 1 else [(models, d.block)]
    if d.chance(0.25):
        key = d.binary("and", d.scalar(i32), 3)
        d.emit(void, f"switch {key}, label {first} [ i32 0, label {last} i32 2, label {last} ]")
        edges *= 2
    else:
        mask = d.mask(models[0].type.count) if d.chance(0.3) else None
        condition = d.call("llvm.vector.reduce.xor", i1, mask) if mask else d.scalar(i1)
        d.emit(void, f"br {condition}, label {first}, label {last}")
    for arm in arms:
        d.enter(arm)
        for _ in range(d.one_of(0, 1, 1)):
            d.step()
        values = [like(d, each) for each in models]
        d.used.update(each.text for each in values)
        d.output_unused(known)
        del d.pool[known:]
        edges.append((values, d.block))
        d.emit(void, f"br label {after}")
    if d.chance(0.1):
        d.enter(d.name("block"))
        edges.append((models, d.block))
        d.emit(void, f"br label {after}")
    d.enter(after)
    d.keep(*[join(d, *((each[n], block) for each, block in edges)) for n in range(len(models))])
