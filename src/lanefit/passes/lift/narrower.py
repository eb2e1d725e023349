"""Does each integer operation in the lanes that `lane_widths` chooses for it.

A narrowed operation truncates its operands and extends its result. Between two of them, the
extension and the truncation cancel.
"""

from lanefit.analysis import widths
from lanefit.analysis.ranges import unsigned_range
from lanefit.analysis.widths import Form
from lanefit.ir import build, edit, portable
from lanefit.ir.constants import poison
from lanefit.ir.function import Function
from lanefit.ir.values import Instruction, Value
from lanefit.passes.lift.lane_widths import LaneWidths
from lanefit.rules.rewriter import Rewriter, Rules
from lanefit.targets.target import Target


def narrow(function: Function, target: Target, rules: Rules) -> bool:
    """Whether anything changed. `rules` see all that is built, and must cancel the casts."""
    chosen = LaneWidths(function, target)
    if not (forms := chosen.forms):
        return False
    for inst in function.instructions():
        if inst.op == "#dbg":
            inst.operands = [
                poison(each.type) if chosen.may_be_inexact(each) else each for each in inst.operands
            ]
        elif any(map(chosen.may_be_inexact, inst.operands)):
            inst.flags, inst.bounds = (), None
    phi_forms = [form for inst, form in forms.items() if inst.op == "phi"]
    for form in dict.fromkeys(phi_forms):
        _narrow_phis(function, forms, form)
    _Narrower(function, target, rules, forms).run()
    return True


def _narrow_phis(function: Function, forms: dict[Value, Form], form: Form) -> None:
    edit.retype_phis(
        function,
        lambda phi: forms.get(phi) == form,
        lambda value: [build.resize(value, form.bits)],
        lambda phi, parts: build.resize(parts[0], phi.type.bits, signed=form.signed),
    )


class _Narrower(Rewriter):
    def __init__(
        self, function: Function, target: Target, rules: Rules, forms: dict[Value, Form]
    ) -> None:
        super().__init__(function, target, rules)
        self._forms = forms

    def visit(self, inst: Instruction) -> None:
        if not (form := self._forms.get(inst)):
            super().visit(inst)
            return
        narrow = _in_form(inst, form)
        self.inherit_users(narrow, inst)
        result = narrow
        if inst.op != "icmp":
            result = build.resize(narrow, inst.type.bits, signed=form.signed)
        if inst.op == "llvm.ctlz":
            result = build.resize(narrow + (inst.type.bits - form.bits), inst.type.bits)
        self.replace(inst, self.emit(result))


def _in_form(inst: Instruction, form: Form) -> Value:
    operands = [each.resolved() for each in inst.operands]
    for position in widths.data_positions(inst):
        operands[position] = build.resize(operands[position], form.bits)
    if form.op == "ashr" and unsigned_range(inst.operands[1])[1] >= form.bits:
        operands[1] = _limited(inst.operands[1].resolved(), form.bits)
    if inst.op == "llvm.abs":  # the least narrow number has a magnitude that is right as unsigned
        return build.absolute(operands[0])
    if inst.op == "icmp":
        is_natural = not form.signed and inst.predicate.startswith("s")
        predicate = f"u{inst.predicate[1:]}" if is_natural else inst.predicate
        return build.compare(predicate, *operands)
    narrow = inst.remade(inst.type.with_bits(form.bits), operands)
    narrow.op, narrow.flags = form.op, ()
    return narrow


def _limited(amount: Value, bits: int) -> Value:
    """A longer arithmetic shift would change nothing more. One amount for all lanes stays so."""
    if amount.op == portable.SPLAT:
        return build.splat(_limited(amount.operands[0], bits), amount.type.count)
    return build.umin(build.resize(amount, bits), bits - 1)
