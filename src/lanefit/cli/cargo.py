"""Runs cargo, with lanefit between rustc's optimizer and the code generator.

lanefit cargo build --release
RUSTFLAGS="-C target-cpu=native" lanefit cargo bench

Every optimized crate is widened and fitted, dependencies too. rustc's own flags choose the target.
"""

import argparse

from lanefit.tools import cargo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--remarks", action="store_true", help="say what became of each loop of your own crates"
    )
    parser.add_argument("command", metavar="COMMAND", help="build, test, run, bench or any other")
    parser.add_argument(
        "arguments", metavar="ARGS", nargs=argparse.REMAINDER, help="cargo's arguments"
    ).required = False


def run(options: argparse.Namespace) -> int:
    words = options.words  # argparse would drop a `--`, which cargo needs
    return cargo.launch(words[words.index(options.command) :], remarks=options.remarks)
