"""Loads whose address depends on data: lookups where the table is small, or else gathers."""

from __future__ import annotations

from math import gcd

from lanefit.analysis.dependence import Span
from lanefit.analysis.evolution import ITERATION, Polynomial
from lanefit.analysis.ranges import signed_range
from lanefit.ir.values import Instruction, Symbol, Value
from lanefit.ir.variables import Global, global_variable
from lanefit.passes.widen.body import Access, Body, Stream, Table
from lanefit.passes.widen.graph import ALWAYS, DeclinedError

_MOST_ENTRIES, _MOST_BYTES = 256, 1024  # no target looks up more in registers


def _object_at(body: Body, address: Polynomial) -> Global | None:
    for atom in sorted(address.atoms):
        if isinstance(base := body.evolution.atoms[atom], Symbol):
            return global_variable(body.function.module, base.text)
    return None


def constant_object(body: Body, pointer: Value, load: Instruction | None = None) -> bool:
    """Whether a pointer leads into a constant; with a load, to a fixed place that holds it."""
    address = body.evolution.of(pointer)
    if not ((found := _object_at(body, address)) and found.is_constant):
        return False
    return not load or (
        len(address.atoms) == 1 and 0 <= address.offset <= found.size - body.size(load)
    )


def read_lookup(body: Body, address: Polynomial, access: Access) -> None:
    load = access.inst
    if load.op != "load" or load.type.count or load.type.bits not in (8, 16, 32, 64):
        raise DeclinedError("the address of a load depends on data")
    if table := table_for(body, address, access):
        body.tables[load] = table
        body.streams.append(table.stream)
    else:
        body.gathers[load] = address


def table_for(body: Body, address: Polynomial, access: Access) -> Table | None:
    evolution, size = body.evolution, body.size(access.inst)
    changing = evolution.changing(address)
    factors = [address.factor_of(atom).number or 0 for atom in changing]
    values = [evolution.atoms[atom] for atom in changing]
    if ITERATION in address.atoms or not all(factors) or not all(v.type.is_int for v in values):
        return None
    if (stride := gcd(*factors)) % size:
        return None
    origin = address.without(changing)
    steps = Polynomial.of(((atom,), f // stride) for atom, f in zip(changing, factors, strict=True))
    index = evolution.evaluate(steps, evolution.index_type, evolution.atoms.__getitem__)
    low, high = signed_range(index)
    whole = _object_at(body, origin) if len(origin.atoms) == 1 else None
    if whole:  # an index beyond the object is not used, or the load would be undefined
        low = max(low, -(origin.offset // stride))
        high = min(high, (whole.size - size - origin.offset) // stride)
    count = high - low + 1
    if not (1 < count <= _MOST_ENTRIES and count * stride <= _MOST_BYTES):
        return None
    # The pages that a caller's table lies in are known from the entries that the loop must read.
    if not whole and access.guard is not ALWAYS:
        return None
    start = origin + low * stride
    read = Access(access.inst, Span(0, (count - 1) * stride + size), access.guard, access.order)
    return Table(Stream(start, 0, None, [read]), count, stride, index - low, bool(whole))
