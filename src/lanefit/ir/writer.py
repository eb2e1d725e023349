"""Writes a function as text that LLVM's parser reads.

A new intrinsic call is matched against its signature, which gives its name and its declaration.
So a rule that mistypes one fails here, with the argument and the type that it should have.
"""

from __future__ import annotations

from lanefit.intrinsics import table
from lanefit.intrinsics.mangling import FunctionType
from lanefit.ir import opcodes
from lanefit.ir.float_text import write_float
from lanefit.ir.function import Function
from lanefit.ir.types import ArrayType, PointerType, StructType, i1, void
from lanefit.ir.values import Block, Instruction, Items, Local, Number, Symbol, Value


def write_constant(constant: Value) -> str:
    type_ = constant.type
    if isinstance(constant, Symbol):
        return constant.text
    if isinstance(constant, Number):
        if type_.count:
            lane = write_constant(Number(type_.element, constant.value))
            return f"splat ({type_.element} {lane})" if constant.value else "zeroinitializer"
        if type_ is i1:
            return "true" if constant.value else "false"
        return write_float(constant.value, type_) if type_.is_float else str(constant.signed)
    assert isinstance(constant, Items), f"{constant} is used but was never placed"
    items = ", ".join(f"{item.type} {write_constant(item)}" for item in constant.items)
    if isinstance(type_, StructType):
        return f"<{{ {items} }}>" if type_.packed else f"{{ {items} }}"
    return f"[{items}]" if isinstance(type_, ArrayType) else f"<{items}>"


def write_function(function: Function) -> str:
    return _Writer(function).text()


def list_function(function: Function) -> str:
    """The function between two steps, for people to read. The module is left as it is."""
    return _Lister(function).text()


def _with_labels_in_order(function: Function) -> list[Block]:
    """Numbered blocks must ascend. A labelled block that a step removed was never jumped to."""
    if not function.labelled:
        return function.blocks
    labelled, present = set(function.labelled), set(function.blocks)
    for block in labelled - present:
        block.instructions = [Instruction("unreachable", void)]
    in_order = iter(function.labelled)
    return [*(next(in_order) if each in labelled else each for each in function.blocks), *in_order]


class _Writer:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._names: dict[Value, str] = {}
        self._taken: dict[str, int] = {}
        self._callees: dict[object, str] = {}
        # A block that a blockaddress mentions keeps its name, whatever a new one is called.
        for block in function.labelled:
            self._names[block] = f"%{block.name}"
            self._taken[block.name.strip('"')] = 0
        self._blocks = _with_labels_in_order(function)
        # Numbers must ascend, so any other block keeps its own only where it fits in between.
        ahead = [int(each.name) for each in reversed(function.labelled) if each.name.isdigit()]
        highest = -1
        for local in (*function.arguments, *self._blocks):
            number = int(local.name) if local.name.isdigit() else -1
            if local in self._names:
                highest = ahead.pop() if number >= 0 else highest
            elif number > highest and not (ahead and number >= ahead[-1]):
                self._names[local], highest = f"%{number}", number
            else:
                self._names[local] = self._fresh(local)
        for inst in function.instructions():
            if inst.type is not void:
                self._names[inst] = self._fresh(inst)

    def _fresh(self, local: Local) -> str:
        name = stem = local.name.strip('"')
        if not name or name[0].isdigit():
            name = stem = f"v{name}"
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}.{self._taken[stem]}"
        self._taken[name] = 0
        return f'%"{name}"' if local.name.startswith('"') else f"%{name}"

    def text(self) -> str:
        function = self._function
        arguments = [
            " ".join(filter(None, (argument.type.text, argument.attributes, self._names[argument])))
            for argument in function.arguments
        ] + ["..."] * function.variadic
        signature = f"{function.result} @{function.name}({', '.join(arguments)})"
        header = f"{function.prefix} {signature}{function.suffix}"
        if not function.blocks:
            return header
        lines = [f"{header} {{"]
        for block in self._blocks:
            lines.append(f"{self._names[block][1:]}:")
            for inst in block.instructions:
                name = "" if inst.type is void else f"{self._names[inst]} = "
                attachments = "".join(f", !{kind} {node}" for kind, node in inst.metadata)
                lines.append(f"  {name}{self._instruction(inst)}{attachments}")
        return "\n".join([*lines, "}"])

    def _value(self, value: Value) -> str:
        if name := self._names.get(value):
            return name
        name = self._names[value] = write_constant(value)
        return name

    def _typed(self, value: Value) -> str:
        return f"{value.type.text} {self._value(value)}"

    def _described(self, value: Value) -> str:
        """A debug record's operand: poison once the value no longer exists in one piece."""
        current = value.resolved()
        while isinstance(current, Instruction) and current.described_by:
            current = current.described_by.resolved()
        exists = current in self._names or not isinstance(current, Local)
        return self._value(current) if exists and current.type is value.type else "poison"

    def _instruction(self, inst: Instruction) -> str:
        op, operands = inst.op, inst.operands
        if inst.template is not None:
            spell = self._described if op == "#dbg" else self._value
            filled = zip(inst.template, map(spell, operands), strict=False)
            return "".join(text + value for text, value in filled) + inst.template[-1]
        if "." in op or op == "call":
            return self._call(inst)
        head = " ".join((op, *inst.flags, inst.predicate)).rstrip()
        if op in opcodes.BINARY or op in opcodes.COMPARES:
            return f"{head} {self._typed(operands[0])}, {self._value(operands[1])}"
        if op in opcodes.CASTS:
            return f"{head} {self._typed(operands[0])} to {inst.type}"
        if op == "phi":
            edges = zip(operands, inst.incoming, strict=True)
            listed = (f"[ {self._value(value)}, {self._names[block]} ]" for value, block in edges)
            return f"{head} {inst.type} {', '.join(listed)}"
        fields = list(map(self._typed, operands))
        if op == "shufflevector":
            mask = ", ".join(f"i32 {lane}" if lane >= 0 else "i32 poison" for lane in inst.indices)
            fields.append(f"<{len(inst.indices)} x i32> <{mask}>")
        else:
            fields += map(str, inst.indices)
        if leading := inst.type if op == "load" else inst.subject:
            fields.insert(0, leading.text)
        if inst.align:
            fields.append(f"align {inst.align}")
        if op == "alloca" and isinstance(inst.type, PointerType) and inst.type.space:
            fields.append(f"addrspace({inst.type.space})")
        if op == "ret" and not fields:
            return "ret void"
        return f"{head} {', '.join(fields)}".rstrip()

    def _declared(self, inst: Instruction) -> str:
        parameters = tuple(operand.type for operand in inst.operands)
        if (key := (inst.op, inst.type, parameters)) not in self._callees:
            intrinsic, type_ = table.lookup(inst.op), FunctionType(inst.type, parameters)
            assert intrinsic, f"{inst.op} is no intrinsic"
            callee = self._callees[key] = f"@{intrinsic.full_name(type_)}"
            self._function.module.declare(type_.declaration(callee))
        return self._callees[key]

    def _call(self, inst: Instruction) -> str:
        assert not inst.op.startswith("lane."), f"no rule lowered {inst}"
        direct = inst.op != "call"
        callee = self._declared(inst) if direct else self._value(inst.operands[0])
        operands = inst.operands if direct else inst.operands[1:]
        arguments = list(map(self._typed, operands))
        if inst.align:
            place = max(n for n, operand in enumerate(operands) if operand.type.is_pointer)
            pointer = operands[place]
            arguments[place] = f"{pointer.type} align {inst.align} {self._value(pointer)}"
        strict = " strictfp" if ".constrained." in inst.op else ""
        head = " ".join(("call", *inst.flags, inst.type.text))
        return f"{head} {callee}({', '.join(arguments)}){strict}"


class _Lister(_Writer):
    def _call(self, inst: Instruction) -> str:
        attributes = [inst.predicate] if inst.predicate else []
        attributes += map(str, inst.indices)
        listed = f"[{', '.join(attributes)}]" if attributes else ""
        head = " ".join((inst.op + listed, *inst.flags, inst.type.text))
        return f"{head} ({', '.join(map(self._typed, inst.operands))})"

    def _value(self, value: Value) -> str:
        return super()._value(value.resolved())
