import os

import pytest

os.environ["LANEFIT_CHECK_IR"] = "1"  # before lanefit is imported, here or in a subprocess


def pytest_addoption(parser):
    parser.addoption("--without-avx512", action="store_true", help="hide it from lanefit")


def pytest_configure(config):
    if config.getoption("--without-avx512"):
        os.environ["LANEFIT_HIDDEN_FEATURES"] = "avx512 avx10 amx"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """With LANEFIT_REQUIRE_TOOLS set, as in CI, a missing tool is a failure."""
    report = yield
    missing = report.skipped and "missing tool" in str(report.longrepr)
    if missing and os.environ.get("LANEFIT_REQUIRE_TOOLS"):
        report.outcome = "failed"
    return report
