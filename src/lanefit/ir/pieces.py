"""A vector and its consecutive pieces, in instructions that LLVM has."""

from collections.abc import Sequence

from lanefit.ir import build
from lanefit.ir.constants import poison
from lanefit.ir.types import Type
from lanefit.ir.values import Instruction, Local, Value


def suffixed(value: Value, suffix: str) -> str:
    """A name made from a value's own; a number does not count as one."""
    name = value.name if isinstance(value, Local) and not value.name.isdigit() else ""
    return f'{name[:-1]}{suffix}"' if name.startswith('"') else name + suffix


def join(type_: Type, pieces: Sequence[Value], named_after: Value) -> Value:
    """The last piece may have lanes to spare."""
    count, start = type_.count, 0
    result: Value = poison(type_)
    for number, piece in enumerate(pieces):
        end = start + max(1, piece.type.count)
        if not piece.type.count:
            result = build.insert(result, piece, start)
        elif not start:
            result = build.subvector(piece, 0, count)
        else:
            mask = (count + n - start if start <= n < end else n for n in range(count))
            result = build.shuffle(result, mask, build.subvector(piece, 0, count))
        if isinstance(result, Instruction) and result is not piece:
            result.name = suffixed(named_after, f".upto{number}")
        start = end
    return result
