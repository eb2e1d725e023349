"""One lane of integer IR as a z3 term, poison and undefined behaviour included."""

import operator
from functools import reduce
from typing import NamedTuple

import z3

from lanefit.ir import portable
from lanefit.ir.constants import is_poison
from lanefit.ir.definitions import OPERATIONS
from lanefit.ir.formulas import Literal, Variable, at_width, limits
from lanefit.ir.values import Number

_EFFORT = 20_000_000  # z3's own count of work, so that a verdict does not depend on the machine


class Lane(NamedTuple):
    bits: z3.BitVecRef
    poison: z3.BoolRef


def resized(x, bits, signed=False):
    if bits == x.size():
        return x
    if bits < x.size():
        is_extended = z3.is_app_of(x, z3.Z3_OP_SIGN_EXT) or z3.is_app_of(x, z3.Z3_OP_ZERO_EXT)
        if is_extended and x.arg(0).size() == bits:  # so that equal products are one term
            return x.arg(0)
        return z3.Extract(bits - 1, 0, x)
    return (z3.SignExt if signed else z3.ZeroExt)(bits - x.size(), x)


def _flag(condition):
    return z3.If(condition, z3.BitVecVal(1, 1), z3.BitVecVal(0, 1))


def _each_bit(x):
    return [z3.Extract(n, n, x) for n in range(x.size())]


def _population(x):
    """Counted by halves, in no more bits than each count needs."""
    if (bits := x.size()) == 1:
        return x
    halves = z3.Extract(bits - 1, bits // 2, x), z3.Extract(bits // 2 - 1, 0, x)
    return sum(resized(_population(half), bits.bit_length()) for half in halves)


def _zeros_before_a_one(bits):
    count = z3.BitVecVal(len(bits), len(bits))
    for place, bit in reversed(list(enumerate(bits))):
        count = z3.If(bit == 1, z3.BitVecVal(place, len(bits)), count)
    return count


def _funnel(high, low, amount, left):
    bits, both = high.size(), z3.Concat(high, low)
    amount = resized(z3.URem(amount, bits), 2 * bits)
    return resized(z3.LShR(both << amount, bits) if left else z3.LShR(both, amount), bits)


def _saturated(x, bits, signed):
    """`x` is read as signed."""
    low, high = limits(bits, signed=signed)
    return resized(z3.If(x < low, low, z3.If(x > high, high, x)), bits)


def _exactly(op, x, y, signed):
    """The result in lanes that are wide enough, to be read as signed."""
    wide = 2 * x.size() + 1
    return _PLAIN[op](resized(x, wide, signed), resized(y, wide, signed))


def _overflows(op, x, y, signed):
    if op == "shl":
        return (x << y >> y if signed else z3.LShR(x << y, y)) != x
    wide = 2 * x.size() if op == "mul" else x.size() + 1
    exact = _PLAIN[op](resized(x, wide, signed), resized(y, wide, signed))
    return exact != resized(_PLAIN[op](x, y), wide, signed)


_PLAIN = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "lshr": z3.LShR,
    "ashr": operator.rshift,
    "udiv": z3.UDiv,
    "sdiv": operator.truediv,
    "urem": z3.URem,
    "srem": z3.SRem,
    "llvm.abs": lambda x, _: z3.If(x < 0, -x, x),
    "llvm.ctpop": lambda x: resized(_population(x), x.size()),
    "llvm.ctlz": lambda x, _: _zeros_before_a_one(_each_bit(x)[::-1]),
    "llvm.cttz": lambda x, _: _zeros_before_a_one(_each_bit(x)),
    "llvm.bitreverse": lambda x: reduce(z3.Concat, _each_bit(x)),
    "llvm.bswap": lambda x: z3.Concat([z3.Extract(n + 7, n, x) for n in range(0, x.size(), 8)]),
    "llvm.fshl": lambda *operands: _funnel(*operands, left=True),
    "llvm.fshr": lambda *operands: _funnel(*operands, left=False),
    "llvm.ushl.sat": lambda x, y: _saturated(_exactly("shl", x, y, False), x.size(), False),
    "llvm.sshl.sat": lambda x, y: _saturated(_exactly("shl", x, y, True), x.size(), True),
    "llvm.expect": lambda x, _: x,
    portable.SPLAT: lambda x: x,
}
_COMPARES = {
    "eq": operator.eq,
    "ne": operator.ne,
    **{f"s{order}": getattr(operator, order) for order in ("lt", "le", "gt", "ge")},
    **{f"u{order}": getattr(z3, f"U{order.upper()}") for order in ("lt", "le", "gt", "ge")},
}
_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "<": operator.lt,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    ">>": operator.rshift,
    "abs": lambda x: z3.If(x < 0, -x, x),
    "min": lambda x, y: z3.If(x < y, x, y),
    "max": lambda x, y: z3.If(x < y, y, x),
    "clamp": lambda x, low, high: z3.If(x < low, low, z3.If(x > high, high, x)),
    "choose": z3.If,
}


def formula_term(formula, lanes):
    """A formula on these lanes, in twice their width.

    Twice the width holds a product. An unsigned one can look negative there, which changes none
    of the bits that a shift by the lane's width keeps.
    """
    bits = next(iter(lanes.values())).size()
    wide = max(2 * bits, 8)

    def term(part):
        if isinstance(part, Variable):
            return resized(lanes[part], wide, part.signed)
        if isinstance(part, Literal):
            return z3.BitVecVal(part.value, wide)
        return _OPERATORS[part.op](*map(term, part.operands))

    return term(at_width(formula, bits))


class Evaluator:
    """Values that no instruction computes are inputs. `undefined` collects the ways to trap."""

    def __init__(self, inputs=None):
        self.inputs = {} if inputs is None else inputs
        self.undefined, self._known = [], {}

    def lane(self, value):
        value = value.resolved()
        if value not in self._known:
            self._known[value] = self._evaluated(value)
        return self._known[value]

    def _evaluated(self, value):
        bits = value.type.bits
        if isinstance(value, Number):
            return Lane(z3.BitVecVal(value.value, bits), z3.BoolVal(False))
        if is_poison(value):
            return Lane(z3.BitVecVal(0, bits), z3.BoolVal(True))
        if not value.operands:
            name = f"input{len(self.inputs)}"
            return self.inputs.setdefault(value, Lane(z3.BitVec(name, bits), z3.Bool(f"{name}?")))
        if value.op == "extractvalue":
            return self._member(value.operands[0].resolved(), *value.indices)
        lanes = [self.lane(each) for each in value.operands]
        if value.op == "select":
            condition, chosen, otherwise = lanes
            taken = condition.bits == 1
            poison = z3.Or(condition.poison, z3.If(taken, chosen.poison, otherwise.poison))
            return Lane(z3.If(taken, chosen.bits, otherwise.bits), poison)
        if value.op == "freeze":
            anything = z3.FreshConst(z3.BitVecSort(bits))
            return Lane(z3.If(lanes[0].poison, anything, lanes[0].bits), z3.BoolVal(False))
        if value.op in ("udiv", "urem", "sdiv", "srem"):
            (x, _), (y, is_poison_divisor) = lanes
            self.undefined += [y == 0, is_poison_divisor]
            if value.op[0] == "s":
                self.undefined.append(z3.And(z3.Or(x == 1 << bits - 1, lanes[0].poison), y == -1))
        terms = [lane.bits for lane in lanes]
        poison = z3.Or(*(lane.poison for lane in lanes), *_poison_made_by(value, *terms))
        return Lane(_result_of(value, *terms), poison)

    def _member(self, pair, index):
        if pair.op == "insertvalue":
            whole, member = pair.operands
            return self.lane(member) if pair.indices == (index,) else self._member(whole, index)
        (x, y), name = map(self.lane, pair.operands), pair.op.split(".")[1]
        op, signed = name[1:], name[0] == "s"
        overflow = _flag(_overflows(op, x.bits, y.bits, signed))
        return Lane(overflow if index else _PLAIN[op](x.bits, y.bits), z3.Or(x.poison, y.poison))


def _poison_made_by(inst, x, y=None, *_):
    op, bits = inst.op, inst.type.bits
    if op in ("shl", "lshr", "ashr") or op.endswith("shl.sat"):
        yield z3.UGE(y, bits)
    if op in ("llvm.abs", "llvm.ctlz", "llvm.cttz"):
        yield z3.And(y == 1, x == (1 << bits - 1 if op == "llvm.abs" else 0))
    for flag in inst.flags:
        yield x & y != 0 if flag == "disjoint" else _overflows(op, x, y, flag == "nsw")


def _result_of(inst, *terms):
    op, bits, x = inst.op, inst.type.bits, terms[0]
    if op in _PLAIN:
        return _PLAIN[op](*terms)
    if meaning := OPERATIONS[op].meaning:
        lanes = dict(zip(meaning.variables(), terms, strict=True))
        return resized(formula_term(meaning, lanes), bits)
    if op in ("trunc", "zext", "sext") or inst.predicate == portable.WRAPPING:
        return resized(x, bits, op == "sext")
    if op == portable.ANY_EXTEND:
        return z3.Concat(z3.FreshConst(z3.BitVecSort(bits - x.size())), x)
    if op == portable.HIGH_HALF:
        return z3.Extract(2 * bits - 1, bits, x)
    if op == portable.NARROW:
        source, result = (sign == "s" for sign in inst.predicate)
        return _saturated(resized(x, x.size() + 1, source), bits, result)
    if op == "icmp":
        return _flag(_COMPARES[inst.predicate](*terms))
    signed = op.startswith("llvm.s")
    if op.endswith("cmp"):
        less = _COMPARES["slt" if signed else "ult"](*terms)
        return z3.If(less, z3.BitVecVal(-1, bits), resized(_flag(x != terms[1]), bits))
    assert "mul.fix" in op, f"the solver does not know {op}"
    product = reduce(operator.mul, (resized(each, 2 * bits, signed) for each in terms[:2]))
    scaled = resized(product, 2 * bits + 1, signed) >> terms[2].as_long()
    return _saturated(scaled, bits, signed) if op.endswith(".sat") else resized(scaled, bits)


def _without_products(claim):
    """A weaker claim: of a product of sign-extended lanes, only its range is known."""
    seen, work, facts, products = set(), [claim], [], []
    while work:
        term = work.pop()
        if term.get_id() in seen:
            continue
        seen.add(term.get_id())
        factors = term.children()
        work += factors
        if z3.is_app_of(term, z3.Z3_OP_BMUL) and all(map(_is_doubled, factors)):
            products.append((term, product := z3.FreshConst(term.sort())))
            largest = 1 << term.size() // 2 - 1
            facts += [product <= largest * largest, product >= -largest * (largest - 1)]
    return z3.And(z3.substitute(claim, *products), *facts) if products else None


def _is_doubled(term):
    return z3.is_app_of(term, z3.Z3_OP_SIGN_EXT) and term.size() == 2 * term.arg(0).size()


def _solved(claim, logic):
    """A hard claim gets a context of its own, where earlier claims cannot sway the search."""
    for effort in (_EFFORT // 100, _EFFORT):
        context = z3.Context() if effort == _EFFORT else claim.ctx
        solver = z3.SolverFor(logic, ctx=context)
        solver.set(rlimit=effort)
        solver.add(claim if context is claim.ctx else claim.translate(context))
        if (verdict := solver.check()) != z3.unknown:
            break
    return verdict, solver


def counterexample(*conditions, logic="QF_BV"):
    """A model of the conditions, or None if there is none. Giving up is an error."""
    claim = z3.And(*conditions)
    if (weaker := _without_products(claim)) is not None and _solved(weaker, logic)[0] == z3.unsat:
        return None
    verdict, solver = _solved(claim, logic)
    if verdict == z3.unknown:
        raise TimeoutError("the solver gave up")
    return solver.model() if verdict == z3.sat else None


class Before:
    """What a value is before it is rewritten."""

    def __init__(self, value):
        self._evaluator, self._is_frozen = Evaluator(), value.op == "freeze"
        self._lane = self._evaluator.lane(value.operands[0] if self._is_frozen else value)
        self._bits = value.operands[0].type.bits if value.op == portable.ANY_EXTEND else None

    def counterexample_to(self, replacement):
        """Inputs on which the replacement does not refine the value."""
        after = Evaluator(self._evaluator.inputs)
        new, old = after.lane(replacement), self._lane
        bits = self._bits or old.bits.size()
        differs = z3.Or(new.poison, resized(new.bits, bits) != resized(old.bits, bits))
        wrong = [z3.And(z3.Not(old.poison), differs), *after.undefined]
        if self._is_frozen:  # any value will do for poison, but not poison
            wrong.append(new.poison)
        is_defined = z3.Not(z3.Or(False, *self._evaluator.undefined))
        return counterexample(is_defined, z3.Or(*wrong))


class BeforeAsInteger:
    """The same for arithmetic on one input and constants, which is linear as integers.

    None of the operations that it knows can make poison, so that needs no term.
    """

    def __init__(self, value):
        self._input, self._facts, self._known = z3.Int("input"), [], {}
        self._term = self._unsigned(value)

    def counterexample_to(self, replacement):
        differs = self._unsigned(replacement) != self._term
        return counterexample(differs, *self._facts, logic="QF_LIA")

    def _unsigned(self, value):
        if isinstance(value, Number):
            return value.value
        if value not in self._known:
            if value.operands:
                self._known[value] = self._split(self._exact(value), 1 << value.type.bits)[1]
            else:
                self._facts += [self._input >= 0, self._input < 1 << value.type.bits]
                self._known[value] = self._input
        return self._known[value]

    def _signed(self, value):
        if isinstance(value, Number):
            return value.signed
        x, end = self._unsigned(value), 1 << value.type.bits
        return z3.If(2 * x >= end, x - end, x)

    def _split(self, x, divisor):
        quotient, remainder = z3.FreshInt(), z3.FreshInt()
        self._facts += [x == quotient * divisor + remainder, remainder >= 0, remainder < divisor]
        return quotient, remainder

    def _exact(self, inst):
        op = inst.op
        assert not inst.flags
        is_signed = op in ("ashr", "sext", "sdiv", "srem", portable.SMULH)
        x, *others = map(self._signed if is_signed else self._unsigned, inst.operands)
        if not others:
            assert op in ("zext", "sext", "trunc")
            return x
        (y,) = others
        if op in ("add", "sub", "mul"):
            return _PLAIN[op](x, y)
        if op in ("lshr", "ashr"):
            assert 0 <= y < inst.type.bits
            return self._split(x, 1 << y)[0]
        if op in (portable.UMULH, portable.SMULH):
            return self._split(x * y, 1 << inst.type.bits)[0]
        magnitude = self._split(z3.If(x < 0, -x, x), abs(y))[0]
        quotient = z3.If((x < 0) != (y < 0), -magnitude, magnitude)
        return {"div": quotient, "rem": x - quotient * y}[op[1:]]
