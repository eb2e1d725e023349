"""Lists the targets that --target takes."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(options: argparse.Namespace) -> int:
    from lanefit.targets import registry

    native = registry.named("native")
    rows = [("native", native.register_bits, f"this machine ({native.cpu})")]
    rows += [(each.name, each.register_bits, each.summary) for each in registry.TARGETS.values()]
    for name, bits, summary in rows:
        print(f"{name:12}{bits:5} bits  {summary}")
    return 0
