"""Loops and branches that carry vectors."""

from lanefit.fuzz.draft import Draft, Term, number
from lanefit.fuzz.program import Line
from lanefit.fuzz.steps.table import Steps
from lanefit.ir.types import Type, i1, i32, i64, void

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


@STEPS.step(7)
def loop(d: Draft) -> None:
    if len(d.counters) >= _DEEPEST or d.advance:
        return
    starts = [d.current(defined=True) for _ in range(d.one_of(0, 1, 1, 1, 2, 3))]
    starts = [d.constant(each.type) if d.chance(0.25) else each for each in starts]
    trips, known = _trips(d, d.one_of(i32, i64)), len(d.pool)
    before, header, after = d.block, d.name("block"), d.name("block")
    skips = d.chance(0.25)
    entry = f"br {d.scalar(i1)}, label {header}, label {after}" if skips else f"br label {header}"
    d.emit(void, entry)
    d.enter(header)
    label, counter = d.lines[-1], Term(trips.type, d.name())
    phis = [Term(each.type, d.name(), any_nan=each.type.is_float) for each in starts]
    d.counters.append(counter)
    d.keep(*phis)
    for _ in range(d.one_of(0, 1, 1, 2, 3) if phis else d.rng.randint(1, 3)):
        d.step()
    nexts = [like(d, phi) for phi in phis]
    if len(phis) > 1 and phis[0].type is phis[1].type and d.chance(0.4):
        nexts[1] = phis[0]
    d.used.update(each.text for each in (*starts, *nexts))
    d.output_unused(known)
    d.counters.pop()
    following, latch = d.binary("add nuw nsw", counter, 1), d.block
    again = d.compare(d.word("ne ult slt"), following, trips)
    d.emit(void, f"br {again}, label {header}, label {after}")
    cycles = zip(
        (counter, *phis), (number(counter.type, 0), *starts), (following, *nexts), strict=True
    )
    position = d.lines.index(label) + 1
    d.lines[position:position] = [
        Line(phi_text(phi.type, (start, before), (end, latch)), phi.text, phi.type)
        for phi, start, end in cycles
    ]
    d.enter(after)
    del d.pool[known:]
    results = phis if d.chance(0.15) else nexts
    if skips:
        results = [join(d, (x, before), (y, latch)) for x, y in zip(starts, results, strict=True)]
    elif d.chance(0.2):
        results = [join(d, (each, latch)) for each in results]
    d.used.difference_update(each.text for each in results)
    d.keep(*results)


@STEPS.step(2.5)
def branch(d: Draft) -> None:
    """An if, an if with an else, or a switch in which two cases share an edge."""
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
    d.enter(after)
    d.keep(*[join(d, *((each[n], block) for each, block in edges)) for n in range(len(models))])
