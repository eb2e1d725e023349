"""The way in for every command: a valid module, or an error with all that is wrong."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from lanefit.errors import InputError, LanefitError
from lanefit.intrinsics import table
from lanefit.intrinsics.mangling import FunctionType
from lanefit.intrinsics.signature import SignatureError
from lanefit.ir.module import Module
from lanefit.ir.scanner import unquoted
from lanefit.llvm import client
from lanefit.llvm.limits import LimitError
from lanefit.source import Source


def read(
    source: Source, triple: str = "", *, opaque: bool = False, pedantic: bool = False
) -> Module:
    """A module without a triple gets `triple`. With `opaque`, unknown `llvm.*` names may stay.
    With `pedantic`, a bad declaration is an error even if nothing uses it.
    """
    rejection = None
    try:
        text, stated = client.read(source.data, triple)
    except LimitError as error:
        raise source.located(error) from None
    except LanefitError as error:
        rejection = error
    else:
        module = Module(text)
        module.triple_was_stated = stated
        bad = _bad_declarations(module, opaque)
        if not (suspects := {unquoted(name) for name in bad if pedantic or _is_used(name, text)}):
            return module

    from lanefit.tools.check.diagnosis import Diagnosis

    diagnosis = Diagnosis(source, opaque=opaque)
    if not rejection:
        if found := diagnosis.of_declarations(suspects):
            raise InputError(found)
        return module
    if diagnosis.missing_declarations and "unknown intrinsic" in str(rejection):
        data = source.data.rstrip(b"\0") + diagnosis.missing_declarations.encode()
        return read(replace(source, data=data), triple, opaque=True)
    raise InputError(diagnosis.of_rejection(rejection))


def _is_used(name: str, text: str) -> bool:
    return len(re.findall(rf"@{re.escape(name)}(?![-\w$.])", text)) > 1


def _bad_declarations(module: Module, opaque: bool) -> Iterator[str]:
    """LLVM's verifier passes over unknown names, and over whatever is never called."""
    for line in module.lines(r'(declare [^@\n]*@"?llvm\..*)'):
        function = module.parse_function(line[1])
        name, parameters = unquoted(function.name), (each.type for each in function.arguments)
        if signature := table.lookup(name):
            try:
                signature.match(FunctionType(function.result, parameters, function.variadic))
            except SignatureError:
                yield function.name
        elif not opaque:
            yield function.name
