"""Parses one function from the text that LLVM prints.

Instructions that lanefit computes with get fields. The others (calls, terminators, atomics,
exception handling, debug records) keep their text as a template around their operands.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from lanefit.intrinsics import table
from lanefit.ir import opcodes, types
from lanefit.ir.constants import lanes_of, number
from lanefit.ir.function import Function
from lanefit.ir.scanner import NAME, Scanner
from lanefit.ir.types import ScalableType, Type
from lanefit.ir.values import Argument, Block, Instruction, Symbol, Value

_LINE_BREAK = re.compile(r"\n(?!   +[a-z]|  \])")  # deeper indents continue an instruction
_LABEL = re.compile(rf"({NAME}):")
_HEAD = re.compile(rf" +(?:%({NAME}) = )?(?=(?:(?:tail|musttail|notail) )?(#dbg|[a-z_]+))")
_ATTACHMENTS = re.compile(r"(?:, ![-\w$.\\]+ !\d+)+$")
_NO_FUNCTION = re.compile(r"(?:null|undef|poison)(?=\()")
_ALIGN = re.compile(r"align (\d+)")
_FILLER = re.compile(r'[\s,()\]]+|\[(?!\d+ x )|#\d+|\w+\("[^"]*"\)|"[^"]*"|!\w+')


class _Forward(Value):
    """A use that comes before its definition in the text."""

    def __init__(self, type_: Type, name: str) -> None:
        self.type, self.name = type_, name


class Parser(Scanner):
    def __init__(self, named_type: Callable[[str], Type]) -> None:
        super().__init__("", named_type)
        self._locals: dict[str, Value] = {}
        self._operands: list[Value] = []
        self._template: list[str] = []
        self._copied = 0  # where the text that the template does not hold yet starts

    def function(self, text: str, function: Function) -> None:
        """Fills `function` from its definition or declaration."""
        header, *lines = _LINE_BREAK.split(text)
        self._header(header.removesuffix(" {"), function)
        for line in filter(None, lines[:-1]):
            if line[0] != " ":
                label = _LABEL.match(line)
                assert label
                function.blocks.append(self._block(label[1]))
                continue
            if not function.blocks:
                unnamed = sum(argument.name.isdigit() for argument in function.arguments)
                function.blocks.append(self._block(str(unnamed)))
            function.blocks[-1].append(self.instruction(line))
        for inst in function.instructions():
            for n, operand in enumerate(inst.operands):
                if isinstance(operand, _Forward):
                    inst.operands[n] = self._locals[operand.name]

    def _header(self, text: str, function: Function) -> None:
        self.text, self.at = re.sub(r"^declare( ![\w.]+ !\d+)+", "declare", text), 0
        function.prefix = " ".join(self.words_before_type())
        function.result = self.type()
        self.expect(" @")
        function.name = self.name()
        self.expect("(")
        while not self.accept(")"):
            self.accept(", ")
            if self.accept("..."):
                function.variadic = True
                continue
            type_, start, name = self.type(), self.at, ""
            while not self.text.startswith(" %", self.at) and self.accept(" "):
                self.word()
            attributes = self.text[start : self.at].strip()
            if self.accept(" %"):
                name = self.name()
            function.arguments.append(Argument(type_, name, attributes))
            self._locals[name] = function.arguments[-1]
        function.suffix = self.text[self.at :]

    def _block(self, name: str) -> Block:
        block = self._locals.get(name) or self._locals.setdefault(name, Block(name))
        assert isinstance(block, Block)
        return block

    def instruction(self, line: str) -> Instruction:
        if "gc.relocate" in line:  # the one instruction after which LLVM prints a comment
            line = line.partition(" ; (")[0]
        attachments = _ATTACHMENTS.search(line) if ", !" in line else None
        head = _HEAD.match(line)
        assert head, line
        self.text = line[: attachments.start()] if attachments else line
        self.at = self._copied = head.end()
        self._operands, self._template = [], []
        op = head[2]
        inst = _READERS.get(op, Parser._other)(self, op)
        if attachments:
            pairs = (pair.split(" ") for pair in attachments[0].split(", !")[1:])
            inst.metadata = tuple((kind, node) for kind, node in pairs)
        if head[1]:
            inst.name = head[1]
            self._locals[inst.name] = inst
        return inst

    def _value(self, type_: Type) -> Value:
        start = self.at
        value: Value
        if not self.accept("%"):
            value = self.constant(type_)
        elif type_ is types.label:
            value = self._block(self.name())
        else:
            name = self.name()
            value = self._locals.get(name) or _Forward(type_, name)
        self._hole(start, value)
        return value

    def _hole(self, start: int, value: Value) -> None:
        self._template.append(self.text[self._copied : start])
        self._operands.append(value)
        self._copied = self.at

    def _typed(self) -> Value:
        type_ = self.type()
        self.at += 1
        return self._value(type_)

    def _typed_list(self) -> list[Value]:
        self._typed()
        while self.accept(", ") and self.at_type():
            self._typed()
        return self._operands

    def _flags(self) -> tuple[str, ...]:
        return self.words_before_type()[1:]

    def _alignment(self) -> int:
        match = _ALIGN.search(self.text, self.at)
        return int(match[1]) if match else 0

    def _kept(self, op: str, type_: Type) -> Instruction:
        inst = Instruction(op, type_, self._operands)
        inst.template = [*self._template, self.text[self._copied :]]
        return inst

    def _arithmetic(self, op: str) -> Instruction:
        flags, type_, predicate = self._flags(), self._typed().type, ""
        if self.accept(", "):
            self._value(type_)
        if op in opcodes.COMPARES:
            flags, predicate, type_ = flags[:-1], flags[-1], type_.of(types.i1)
        return Instruction(op, type_, self._operands, flags=flags, predicate=predicate)

    def _cast(self, op: str) -> Instruction:
        flags = self._flags()
        self._typed()
        self.expect(" to ")
        return Instruction(op, self.type(), self._operands, flags=flags)

    def _listed(self, op: str) -> Instruction:
        """Instructions whose operands are all typed, and may be followed by indices."""
        flags, operands = self._flags(), self._typed_list()
        type_ = operands[1 if op == "select" else 0].type
        indices = tuple(map(int, self.text[self.at :].split(", "))) if "value" in op else ()
        if op == "extractvalue":
            type_ = types.member(type_, *indices)
        elif op == "extractelement":
            type_ = type_.item if isinstance(type_, ScalableType) else type_.element
        return Instruction(op, type_, operands, flags=flags, indices=indices)

    def _shuffle(self, op: str) -> Instruction:
        self._flags()
        source = self._typed().type
        self.expect(", ")
        self._typed()
        self.expect(", ")
        shape = self.type()
        self.at += 1
        if isinstance(source, ScalableType):
            return self._kept("scalable.shufflevector", shape.of(source.item))
        lanes = self.integer_list() or map(number, lanes_of(self.constant(shape)) or ())
        mask = tuple(-1 if lane is None else lane for lane in lanes)
        return Instruction(op, shape.of(source.element), self._operands, indices=mask)

    def _phi(self, op: str) -> Instruction:
        flags, type_, incoming = self._flags(), self.type(), []
        while self.accept(" [ ") or self.accept(", [ "):
            self._value(type_)
            self.expect(", %")
            incoming.append(self._block(self.name()))
            self.expect(" ]")
        inst = Instruction(op, type_, self._operands, flags=flags)
        inst.incoming = incoming
        return inst

    def _address(self, op: str) -> Instruction:
        flags, subject = self._flags(), self.type()
        self.expect(", ")
        type_ = self._typed_list()[0].type
        if not (type_.count or isinstance(type_, ScalableType)):
            for index in self._operands[1:]:
                type_ = index.type.of(type_) if type_.is_pointer and not type_.count else type_
        inst = Instruction(op, type_, self._operands, flags=flags)
        inst.subject = subject
        return inst

    def _access(self, op: str) -> Instruction:
        ordering, type_ = self._flags(), types.void
        if op == "load":
            type_ = self.type()
        else:
            self._typed()
        self.expect(", ")
        self._typed()
        if ordering:
            inst = self._kept(f"ordered.{op}", type_)
        else:
            inst = Instruction(op, type_, self._operands)
        inst.align = self._alignment()
        return inst

    def _alloca(self, op: str) -> Instruction:
        flags, subject = self._flags(), self.type()
        if self.accept(", ") and self.at_type():
            self._typed()
        space = re.compile(r"addrspace\((\d+)\)$").search(self.text, self.at)
        inst = Instruction(op, types.pointer(int(space[1]) if space else 0), self._operands)
        inst.flags, inst.subject, inst.align = flags, subject, self._alignment()
        return inst

    def _call(self, op: str) -> Instruction:
        words, type_ = self.words_before_type(), self.type()
        if self.accept(" ") and self.text[self.at] == "(":
            self.skip_parentheses()
            self.at += 1
        start = self.at
        if self.accept("@"):
            callee: Value = Symbol(types.ptr, f"@{self.name()}")
            self._hole(start, callee)
        elif nowhere := self.take(_NO_FUNCTION):  # as a word, it would take the arguments with it
            callee = Symbol(types.ptr, nowhere)
            self._hole(start, callee)
        else:
            callee = self._value(types.ptr)
        direct = op == "call" and isinstance(callee, Symbol)
        if direct and (intrinsic := table.lookup(self.text[start + 1 : self.at].strip('"'))):
            op = intrinsic.name  # an unknown `llvm.*` name stays an ordinary call
            self._operands, self._copied = [], start - len(self._template.pop())
        first, align = len(self._operands), self._arguments()
        argument_count = len(self._operands) - first
        self._rest()
        inst = self._kept(op, type_)
        inst.flags = tuple(word for word in words if word in opcodes.FAST_MATH)
        inst.callee, inst.argument_count, inst.align = callee, argument_count, align
        return inst

    def _arguments(self) -> int:
        """Reads a call's arguments; returns the alignment stated on the first one that has any."""
        align = 0
        self.expect("(")
        while not self.accept(")"):
            self.accept(", ")
            if self.accept("..."):
                continue
            type_ = self.type()
            self.at += 1
            if type_ is types.metadata and self.at_type():
                self._typed()
                continue
            if stated := _ALIGN.search(self.attributes_before_value()):
                align = align or int(stated[1])
            self._value(type_)
        return align

    def _rest(self) -> None:
        """Finds the operands in the remaining text, whatever its grammar."""
        while self.at < len(self.text):
            if self.accept("within ") or self.accept("from "):
                self._value(types.token)
            elif self.take(_FILLER):
                continue
            elif self.at_type():
                self._typed_or_type()
            elif not self.word():
                self.at += 1

    def _typed_or_type(self) -> None:
        type_ = self.type()
        if self.accept(" ") and type_ is not types.metadata:
            self._value(type_)

    def _landing_pad(self, op: str) -> Instruction:
        self._flags()
        return self._kept(op, self.type())

    def _record(self, op: str) -> Instruction:
        """Only a record's local values are operands; its constants stay text."""
        for match in re.finditer(rf"(?<=[^,(] )%({NAME})(?=[,)])", self.text):
            self.at = match.end()
            self._hole(match.start(), self._locals.get(match[1]) or _Forward(types.void, match[1]))
        return self._kept(op, types.void)

    def _other(self, op: str) -> Instruction:
        self.word()
        if op == "va_arg":
            self.at += 1
            self._typed()
            self.expect(", ")
            return self._kept(op, self.type())
        self._rest()
        type_ = types.token if op in opcodes.PADS else types.void
        if op == "atomicrmw":
            type_ = self._operands[1].type
        elif op == "cmpxchg":
            type_ = types.struct(self._operands[1].type, types.i1)
        if op == "br":
            return Instruction(op, type_, self._operands)
        return self._kept(op, type_)


_READERS: dict[str, Callable[[Parser, str], Instruction]] = {
    **dict.fromkeys(opcodes.BINARY | opcodes.UNARY | opcodes.COMPARES, Parser._arithmetic),
    **dict.fromkeys(opcodes.CASTS, Parser._cast),
    **dict.fromkeys(opcodes.CALLS, Parser._call),
    **dict.fromkeys(
        ("select", "extractelement", "insertelement", "extractvalue", "insertvalue"), Parser._listed
    ),
    "shufflevector": Parser._shuffle,
    "phi": Parser._phi,
    "getelementptr": Parser._address,
    "load": Parser._access,
    "store": Parser._access,
    "alloca": Parser._alloca,
    "landingpad": Parser._landing_pad,
    "#dbg": Parser._record,
}
