"""Splits vectors into scalars or short vectors, in place of LLVM's Scalarizer pass.

This is the fitting engine with a policy that never pads, and with nothing lifted or sliced.
"""

from __future__ import annotations

from lanefit.errors import UsageError
from lanefit.llvm import client
from lanefit.source import IR, Source
from lanefit.tools import check
from lanefit.tools.scalarize.cuts import Cuts
from lanefit.tools.scalarize.steps import scalarize_function


def scalarize(
    ir: IR | Source,
    min_bits: int = 0,
    *,
    load_store: bool = False,
    variable_insert_extract: bool = True,
) -> str:
    """IR text whose vectors are cut into pieces of at most `min_bits` bits, or single lanes.

    The options and their defaults are those of `opt -passes='scalarizer<...>'`.
    """
    return write_scalarized(ir, cuts_for(min_bits, load_store, variable_insert_extract)).decode()


def cuts_for(min_bits: int, load_store: bool, variable_insert_extract: bool) -> Cuts:
    if not isinstance(min_bits, int) or min_bits < 0:
        raise UsageError(f"min-bits is a whole number of bits, 0 or more, not {min_bits!r}")
    return Cuts.of(min_bits, load_store, variable_insert_extract)


def write_scalarized(ir: IR | Source, cuts: Cuts, *, bitcode: bool = False) -> bytes:
    source = Source.of(ir)
    with source.reporting():
        module = check.read(source, opaque=True)
        for definition in module.definitions():
            if definition.mentions_vectors():
                scalarize_function(definition.open(), cuts)
                definition.close()
        return client.write(str(module), bitcode=bitcode)
