"""Which registers a load has not yet delivered, by the counters that a wave waits on."""

import re

from amdgpu.assembly import EmulationError

_COUNTERS = {
    "vmcnt": ["vector"],
    "loadcnt": ["vector"],
    "lgkmcnt": ["local", "scalar"],
    "dscnt": ["local"],
    "kmcnt": ["scalar"],
}
_QUEUES = {"s": ["scalar"], "ds": ["local"], "flat": ["vector", "local"]}


class Waits:
    """Vector and LDS accesses each finish in order. Scalar loads finish in any."""

    def __init__(self, cpu):
        self._counts_stores = cpu.startswith("gfx9")  # later chips have another counter for them
        self._queues = {"vector": [], "local": [], "scalar": []}
        self._pending = {name: set() for name in self._queues}

    def check(self, inst, result=None):
        """Only a later load of the same ordered queue may overwrite what is still on its way."""
        for name, pending in self._pending.items():
            if pending and not pending.isdisjoint(inst.registers):
                follows = result and name != "scalar" and name in _queues_of(inst)
                others = (each for each in inst.operands if each is not result)
                if not follows or any(pending & each.registers for each in others):
                    raise EmulationError("a register is used before its load is waited for")

    def issue(self, inst, result=None):
        self.check(inst, result)
        registers = result.registers if result else frozenset()
        for name in _queues_of(inst):
            if result or name != "vector" or self._counts_stores or inst.name == "global_inv":
                self._queues[name].append(registers)
                self._pending[name] |= registers

    def wait(self, inst):
        if inst.name == "s_waitcnt":
            limits = [(name, int(n)) for name, n in re.findall(r"(\w+)\((\d+)\)", inst.text)]
        else:  # each counter in the name has a byte of the operand
            names = inst.name.removeprefix("s_wait_").split("_")[::-1]
            known = names[0] in _COUNTERS
            value = int(inst.text.split()[1], 0) if known else 0
            limits = [(name, value >> 8 * n & 0xFF) for n, name in enumerate(names) if known]
        for counter, limit in limits:
            for name in _COUNTERS.get(counter, ()):
                if name != "scalar" or not limit:
                    del self._queues[name][: -limit or None]
                    self._pending[name] = set().union(*self._queues[name])


def _queues_of(inst):
    return _QUEUES.get(inst.name.partition("_")[0], ["vector"])
