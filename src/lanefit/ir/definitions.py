"""How an operation is defined. `operations` defines LLVM's, and `portable` lanefit's own."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from enum import Flag, auto
from typing import NamedTuple

from lanefit.errors import BrokenIRError
from lanefit.ir import formulas
from lanefit.ir.formulas import Formula
from lanefit.ir.types import ScalableType, Type, i1
from lanefit.ir.values import Instruction, Value


class Trait(Flag):
    NONE = 0
    PURE = auto()  # the result depends on the operands alone
    LANEWISE = auto()  # pure, and each lane of the result depends on that lane of the operands
    COMMUTATIVE = auto()
    IDEMPOTENT = auto()  # x op x is x
    MODULAR = auto()  # the low bits of the result depend only on the low bits of the operands
    RESIZES = auto()  # its integer lanes are wider or narrower than those of its operands
    READS = auto()  # its first operand is the address
    WRITES = auto()  # its first operand is the value, and its second the address


class Role(NamedTuple):
    """What an operand must be. `accepts` takes its type, the result's, and the first operand's."""

    description: str
    accepts: Callable[[Type, Type, Type], bool]
    is_moved: bool = False  # the result's lanes are copies of this operand's
    stays_scalar: bool = False  # it is one value for all lanes

    @property
    def moved(self) -> Role:
        return self._replace(is_moved=True)


ANY = Role("anything", lambda *_: True)
SAME = Role("of the result's type", lambda own, result, _: own is result)
LIKE_FIRST = Role("of the first operand's type", lambda own, _, first: own is first)
LANES = Role("of the result's length", lambda own, result, _: own.count == result.count)
ELEMENTS = Role("of the result's element", lambda own, result, _: own.element is result.element)
WIDER = Role(
    "integer lanes wider than the result's",
    lambda own, result, _: own.is_int and own.count == result.count and own.bits > result.bits,
)
NARROWER = Role(
    "integer lanes narrower than the result's",
    lambda own, result, _: own.is_int and own.count == result.count and own.bits < result.bits,
)
CONDITION = Role(
    "an i1, or a mask of the result's length",
    lambda own, result, _: own is i1 or own is result.of(i1),
)
MASK = Role("a mask", lambda own, *_: own.element is i1)
INDEX = Role("an integer", lambda own, *_: own.is_int and not own.count)
ADDRESS = Role("a pointer", lambda own, *_: own.is_pointer)
SCALAR = Role("a scalar", lambda own, *_: not own.count, stays_scalar=True)


class Operation(NamedTuple):
    """All that is known about the instructions whose `op` is `name`."""

    name: str
    traits: Trait
    operands: Mapping[str, Role]
    repeats: bool = False  # the last operand may be given any number of times
    kinds: Collection[str] | None = ("",)  # the values of `predicate`; None allows any
    indices: str = ""  # what `indices` holds, if it may hold anything
    title: str = ""  # its name in reports
    meaning: Formula | None = None  # one lane's result, before it wraps to the lane's width

    def roles(self, count: int) -> list[Role]:
        """The role of each of so many operands."""
        roles = list(self.operands.values())
        return roles + roles[-1:] * (count - len(roles)) if self.repeats else roles


OPERATIONS: dict[str, Operation] = {}


def register(operation: Operation) -> str:
    OPERATIONS[operation.name] = operation
    return operation.name


def define(
    name: str,
    traits: Trait = Trait.NONE,
    *,
    repeats: bool = False,
    kinds: Collection[str] | None = ("",),
    indices: str = "",
    title: str = "",
    **operands: Role,
) -> str:
    return register(Operation(name, traits, operands, repeats, kinds, indices, title))


def arithmetic(name: str, meaning: Formula, title: str = "", traits: Trait = Trait.NONE) -> str:
    """A lane-wise operation on integers. Its range, and a way to do without it, follow."""
    operands = {variable.name: SAME for variable in meaning.variables()}
    traits |= Trait.LANEWISE
    if len(operands) == 2 and _is_symmetric(meaning):
        traits |= Trait.COMMUTATIVE
    return register(Operation(name, traits, operands, title=title, meaning=meaning))


def operand(inst: Value, name: str) -> Value:
    """An operand by the name that its operation's definition gives it."""
    return inst.operands[list(OPERATIONS[inst.op].operands).index(name)]


def _is_symmetric(meaning: Formula) -> bool:
    """Whether two variables of one sign appear only as x + y, x * y or |x - y|."""
    if not meaning.operands:
        return not isinstance(meaning, formulas.Variable)
    pair = meaning.operands[0] if meaning.op == "abs" else meaning
    signs = [each.signed for each in pair.operands if isinstance(each, formulas.Variable)]
    if len(signs) == 2 and pair.operands[0] is not pair.operands[1]:
        commutes = pair.op in ("+", "*", "min", "max") or (meaning.op, pair.op) == ("abs", "-")
        return commutes and signs[0] == signs[1]
    return all(map(_is_symmetric, meaning.operands))


def fault_in(inst: Instruction) -> str:
    """How an instruction breaks its operation's definition; nothing if it keeps to it."""
    if not (op := OPERATIONS.get(inst.op)):
        return ""
    types = [each.type for each in inst.operands]
    if any(isinstance(type_, ScalableType) for type_ in (inst.type, *types)):
        return ""
    roles = op.roles(len(types))
    if len(roles) != len(types):
        return f"has {len(types)} operands, but takes {', '.join(op.operands)}"
    for position, role in enumerate(roles):
        if not role.accepts(types[position], inst.type, types[0]):
            name = list(op.operands)[min(position, len(op.operands) - 1)]
            return f"has {types[position]} for '{name}', which must be {role.description}"
    if op.kinds is not None and inst.predicate not in op.kinds:
        return f"has the kind '{inst.predicate}', which is not among {sorted(op.kinds)}"
    return "has indices, but takes none" if inst.indices and not op.indices else ""


def checked(inst: Instruction) -> Instruction:
    if fault := fault_in(inst):
        raise BrokenIRError(f"{inst} {fault}")
    return inst
