"""The manual's examples print what it says they do; `...` stands for anything."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from running import ROOT, lanefit_cli, tool

from lanefit.cli import COMMANDS

PAGES = ["first-kernel", "commands", "python", "builds", "explain", "guarantees", "extending"]
PAGES += ["loops", "numba"]


def run_session(text):
    for command, expected in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", text):
        for name in re.findall(r"\S+-22\b", command):
            tool(name)
        shell = ["bash", "-o", "pipefail", "-c", command]
        done = subprocess.run(shell, capture_output=True, text=True, check=False)
        printed = done.stdout + done.stderr
        assert doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), printed
        assert (done.returncode != 0) == (": error: " in expected), command


def run_python(text, names):
    example = doctest.DocTestParser().get_doctest(text, names, "example", None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    assert not runner.run(example, clear_globs=False).failed
    names |= example.globs


@pytest.mark.parametrize("page", PAGES)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("examples").symlink_to(ROOT / "examples")
    blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs" / f"{page}.md").read_text())
    assert {"console", "pycon"} & dict(blocks).keys()
    names = {}
    for language, text in blocks:
        if language == "llvm":
            Path(text.split()[1]).write_text(text)  # its first line is a comment that names it
        elif language == "console":
            run_session(text)
        elif language == "pycon":
            run_python(text, names)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_is_in_the_manual_and_has_help(command):
    assert f"`lanefit {command}" in (ROOT / "docs" / "commands.md").read_text()
    done = lanefit_cli(command, "--help")
    assert done.returncode == 0
    assert done.stdout.startswith(f"usage: lanefit {command} ")
