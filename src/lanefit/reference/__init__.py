"""An interpreter of LLVM IR, written from the Language Reference: the oracle for the compiler.

    module = Module(client.read(text, triple)[0])      # the text as LLVM prints it
    outcome = run(module, "kernel", out, a, b, 16)     # NumPy arrays are updated in place
    outcome.value.numbers()                            # the result's lanes; None where poison
    outcome.buffers[0].written                         # a flag a byte; likewise read and poison

To call many times, or to lay out memory by hand:

    interpreter = Interpreter(module, externals={"llvm.amdgcn.workitem.id.x": lambda step: 7})
    memory = Memory()
    address = memory.add(array).address
    interpreter.call("kernel", [address, 16], memory)

An argument is `Lanes`, a number, a sequence of lanes, or a tuple for an aggregate. An external is
given the `Step` and the operands as `Lanes`, and returns anything that could be an argument.

By default a result stands for every execution that the IR allows: lanes that `undef` or `freeze`
leave open count as poison, and floats carry a `slack`. With `concrete=True` the interpreter
makes one choice as a machine would, and only true poison is poison.
"""

from lanefit.reference import accesses, casts, floats, integers, predicated, vectors  # noqa: F401
from lanefit.reference.faults import Fault, OutOfSteps, UndefinedBehaviour, Unsupported
from lanefit.reference.interpreter import Interpreter, Outcome, run
from lanefit.reference.lanes import Datum, Lanes
from lanefit.reference.memory import Memory, Region
from lanefit.reference.steps import Step

__all__ = [
    "Datum",
    "Fault",
    "Interpreter",
    "Lanes",
    "Memory",
    "OutOfSteps",
    "Outcome",
    "Region",
    "Step",
    "UndefinedBehaviour",
    "Unsupported",
    "run",
]
