"""Runs Numba's own tests of loops, array expressions, exceptions and prange, with the widener in
every library that Numba compiles.

python benchmarks/numba_suite.py [TEST ...]
"""

import os
import sys
import unittest

os.environ["SUBPROC_TEST"] = "1"  # or the tests of parallel loops start a Python without lanefit

from numba.core import codegen

from lanefit.tools.njit.library import Library

_TESTS = (
    "test_range test_iteration test_array_iterators test_flow_control test_comprehension"
    " test_array_exprs test_exceptions test_try_except test_boundscheck"
    " test_parfors.TestPrangeBasic test_parfors.TestPrangeSpecific"
)


class Counting(Library):
    widened = 0

    def _optimize_final_module(self):
        super()._optimize_final_module()
        Counting.widened += sum(bool(each.width) for each in self.remarks)


if __name__ == "__main__":
    codegen.JITCPUCodegen._library_class = Counting
    names = [f"numba.tests.{each}" for each in sys.argv[1:] or _TESTS.split()]
    result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromNames(names))
    print(f"{Counting.widened} loops were widened")
    sys.exit(not result.wasSuccessful())
