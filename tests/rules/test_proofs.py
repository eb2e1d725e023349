"""Proves the portable rules on integer lanes with z3, at each lane width."""

from importlib import import_module

import pytest
from proof_cases import PROOFS, WIDTHS
from proving import Capable, counterexample_to_rule, function_returning, inputs
from running import ROOT
from solver import Before, counterexample, formula_term, z3

from lanefit.analysis import widths
from lanefit.ir import build
from lanefit.ir.definitions import OPERATIONS
from lanefit.ir.formulas import X, Y, at_width
from lanefit.ir.values import Instruction, Number
from lanefit.passes.expand.meanings import computed
from lanefit.passes.lift.idioms import IDIOMS
from lanefit.passes.lift.narrower import narrow
from lanefit.rules.rewriter import Rules

# The modules whose rules are mostly on integer lanes, and those of their rules that are not.
MODULES = {
    "normalize.algebra": "bitcast_chain extract_from_constant join_byte_offsets",
    "normalize.folding": "",
    "lift.forms": "choose_before_converting build_before_extending",
    "lift.fields": "mask_from_its_bits",
    "lift.idioms": "",
    "lift.scalars": "clamp_before_converting",
    "expand.arithmetic": "member_of_pair count_in_lanes",
    "expand.bit_twiddling": "",
    "expand.booleans": "reduce_with_logic index_bits move_as_bytes",
    "expand.division": "",
    "expand.meanings": "",
    "expand.narrowing": "",
    "expand.odd_integers": "convert_to_container index_in_container",
}
# The solver gives up on these, at least in wide lanes. docs/testing.md says how they are tested.
UNPROVED = {
    "expand.arithmetic.high_half_of_product",
    "expand.division.by_a_constant_in_doubles",
    "expand.division.by_a_constant_in_floats",
    "expand.division.by_a_long_constant",
    "expand.division.by_a_reciprocal",
    "expand.division.by_estimates",
    "expand.division.by_magnitudes",
    "expand.division.through_floats",
    "lift.scalars.limit_the_factor",
    "normalize.folding.fold_constants",
}


def rules_of(module_name):
    module = import_module(f"lanefit.passes.{module_name}")
    sets = [each for each in vars(module).values() if isinstance(each, Rules)]
    rules = (rule for each in sets for listed in each.by_op.values() for rule in listed)
    return {rule.__name__: rule for rule in rules if rule.__name__ in vars(module)}


@pytest.mark.parametrize("name", PROOFS)
def test_a_rule_refines_what_it_replaces(name):
    module, _, function = name.rpartition(".")
    rule = rules_of(module)[function]
    for proof in PROOFS[name]:
        for case in proof.cases:
            for bits in proof.widths:
                inst = case(*inputs(bits))
                found = counterexample_to_rule(
                    rule, inst, proof.lacking, proof.as_integers, **proof.facts
                )
                assert found is None, f"{inst} on i{bits}: {found}"


def test_every_rule_is_accounted_for_and_the_manual_has_the_count():
    rules = {
        f"{module}.{name}"
        for module, others in MODULES.items()
        for name in rules_of(module)
        if name not in others.split()
    }
    assert rules - PROOFS.keys() <= UNPROVED, "add cases to tests/support/proof_cases.py"
    proved = len(PROOFS.keys() - UNPROVED) + len(IDIOMS.all)
    assert f"{proved} of {proved + len(UNPROVED)}" in (ROOT / "docs" / "testing.md").read_text()


def counterexample_to_pattern(pattern, op, bits):
    meaning = OPERATIONS[op].meaning
    lanes = {variable: z3.BitVec(variable.name, bits) for variable in meaning.variables()}
    return counterexample(formula_term(pattern, lanes) != formula_term(meaning, lanes))


@pytest.mark.parametrize("idiom", IDIOMS.all, ids=lambda idiom: f"{idiom.pattern}")
def test_an_idiom_is_its_operation_and_is_found(idiom):
    """The pattern is proved as a formula, and then as IR through the matcher."""
    variables = idiom.pattern.variables()
    signed = variables[0].signed or "-" in repr(idiom.pattern)
    for bits in idiom.widths:
        assert counterexample_to_pattern(idiom.pattern, idiom.op, bits) is None
        lanes = [build.resize(each, 2 * bits, signed=variables[0].signed) for each in inputs(bits)]
        written = computed(
            at_width(idiom.pattern, bits), dict(zip(variables, lanes, strict=False)), signed
        )
        assert counterexample_to_rule(IDIOMS.find_idiom, written) is None


def _rule(replace):
    return lambda inst, context: replace(*inst.operands)


@pytest.mark.parametrize("bits", WIDTHS)
def test_planted_faults_fail_their_proofs(bits):
    x, y, z = inputs(bits)
    wrong = [
        (x.combine("lane.average", y), lambda x, y: x + y + 1 >> 1),  # the sum wraps
        (x.combine("llvm.uadd.sat", y), lambda x, y: x + build.umin(y, -x)),  # one too much
        (build.call("llvm.fshl", x.type, x, y, z), _funnel_with_a_poison_shift),
        (build.select(build.compare("eq", x, 0), x, y), lambda _, x, y: _unguarded(x, y)),
        (build.freeze(x), lambda x: x),
        (x * 0, lambda x, _: Number(x.type, 0).combine("udiv", x)),  # it may trap
    ]
    for inst, replace in wrong:
        assert counterexample_to_rule(_rule(replace), inst) is not None
    assert counterexample_to_pattern((X | Y) - (X ^ Y), "lane.average", bits) is not None


def _funnel_with_a_poison_shift(high, low, amount):
    """Every bit is right, but for an amount of zero the second shift is by the whole width."""
    amount &= high.type.bits - 1
    return high << amount | low >> Number(high.type, high.type.bits) - amount


def _unguarded(x, y):
    """Every bit is right, but poison in y now gets through where x is zero."""
    return y & build.resize(build.compare("ne", x, 0), x.type.bits, signed=True)


def _narrowable(op, x, y):
    if op in ("llvm.abs", "llvm.ctlz", "llvm.ctpop"):
        flag = [] if op == "llvm.ctpop" else [Number(build.compare("eq", x, y).type.element, 0)]
        return [Instruction(op, x.type, [x, *flag])]
    if op in ("icmp", "select"):
        orders = ("eq", "slt", "ule")
        return [build.select(build.compare(each, x, y), x + 1, y) for each in orders]
    if op in ("shl", "lshr", "ashr"):
        return [x.combine(op, amount) for amount in (3, x.type.bits - 1, y & 7, y)]
    if op.endswith(("div", "rem")):
        return [(x & 31).combine(op, y & 7), build.ashr(x, 3).combine(op, -1)]
    return [x.combine(op, y), x.combine(op, 100)]


@pytest.mark.parametrize(
    "op",
    sorted(widths.NARROWABLE - {"phi", "freeze", "shufflevector", "insertelement", "lane.lookup"}),
)
def test_narrowing_refines_each_operation(op):
    """On both extensions of bytes, with all of the result demanded or only its low byte."""
    narrowed = 0
    for wide, signs, kept in ((32, "uu", 32), (32, "ss", 8), (64, "ss", 64), (16, "su", 8)):
        count = len(_narrowable(op, *inputs(wide)[:2]))
        for variant in range(count):
            x, y = (
                build.resize(lanes, wide, signed=sign == "s")
                for lanes, sign in zip(inputs(8), signs, strict=False)
            )
            result = build.resize(_narrowable(op, x, y)[variant], kept)
            function, before = function_returning(result), Before(result)
            narrowed += narrow(function, Capable("capable"), Rules())
            assert before.counterexample_to(function.blocks[0].terminator.operands[0]) is None
    assert narrowed
