"""Puts back what llc knew of a function but did not write into its MIR."""

import re

from lanefit.targets.amdgpu.record import Chip
from lanefit.targets.amdgpu.regalloc import mir

_ARGUMENT = re.compile(r"^    (\w+): +\{ reg: '\$(sgpr\w+)'", re.MULTILINE)
_SYSTEM_SGPRS = ("workGroup", "privateSegmentWaveByteOffset")
_PADDED_SGPRS = 16


def mend(function: mir.Function, chip: Chip) -> mir.Function:
    _keep_locals_together(function)
    if function.is_kernel and chip.pads_user_sgprs and chip.wave == 32:
        _pad_user_sgprs(function)
    return function


def _keep_locals_together(function: mir.Function) -> None:
    """Code may address one local relative to another. Giving the first the frame's largest
    alignment keeps the distances between them as they were.
    """
    first_local = r"alignment: \d+(?=,[^}]*local-offset: 0,)"
    alignment = f"alignment: {function.setting('maxAlignment')}"
    function.header = re.sub(first_local, alignment, function.header)


def _pad_user_sgprs(function: mir.Function) -> None:
    """The work-group's ID follows the user SGPRs, so the descriptor must count their padding too.

    MIR has no word for it. Preloaded arguments, which this chip lacks, add to the same count.
    """
    user, system = [-1], [_PADDED_SGPRS]
    for name, register in _ARGUMENT.findall(function.header):
        numbers = (number for _, number in mir.numbered(register))
        (system if name.startswith(_SYSTEM_SGPRS) else user).extend(numbers)
    first = max(user) + 1
    if first < min(system):
        function.set("numKernargPreloadSGPRs", str(min(system) - first))
        listed = f"  argumentInfo:\n    firstKernArgPreloadReg: {{ reg: '$sgpr{first}' }}\n"
        function.header = function.header.replace("  argumentInfo:\n", listed)
