"""Builds a kernel with llvmlite at the width of the problem, and runs it on NumPy arrays."""

import numpy as np
from llvmlite import ir

import lanefit

SENSORS = 24
Row, Count, Pointer = ir.VectorType(ir.FloatType(), SENSORS), ir.IntType(64), ir.PointerType()

module = ir.Module()
signature = ir.FunctionType(ir.VoidType(), [Pointer, Pointer, Count])
function = ir.Function(module, signature, "running_mean")
out, samples, steps = function.args
entry, loop, done = map(function.append_basic_block, ("entry", "loop", "done"))

ir.IRBuilder(entry).branch(loop)

build = ir.IRBuilder(loop)
step, mean = build.phi(Count), build.phi(Row)
address = build.gep(samples, [step], source_etype=ir.ArrayType(ir.FloatType(), SENSORS))
change = build.fsub(build.load(address, typ=Row, align=4), mean)
next_mean = build.fadd(mean, build.fmul(change, Row([0.125] * SENSORS)))
next_step = build.add(step, Count(1))
for phi, first, following in ((step, Count(0), next_step), (mean, Row(None), next_mean)):
    phi.add_incoming(first, entry)
    phi.add_incoming(following, loop)
build.cbranch(build.icmp_unsigned("<", next_step, steps), loop, done)

build = ir.IRBuilder(done)
build.store(next_mean, out, align=4)
build.ret_void()

readings = np.random.default_rng(0).random((1000, SENSORS), dtype=np.float32)
means = np.empty(SENSORS, np.float32)
lanefit.jit(module).running_mean(means, readings, len(readings))

expected = np.zeros(SENSORS, np.float32)
for row in readings:
    expected += (row - expected) * np.float32(0.125)
print("same as NumPy:", np.array_equal(means, expected))
