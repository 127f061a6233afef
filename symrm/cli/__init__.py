"""The ``symrm`` command. Each subcommand is a module with a function ``register``."""

import argparse
import sys
from collections.abc import Sequence
from types import ModuleType

import symrm

COMMANDS: list[ModuleType] = []


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="symrm", description=symrm.__doc__)
    parser.add_argument("--version", action="version", version=f"symrm {symrm.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        command.register(commands)
    options = parser.parse_args(arguments)
    try:
        return options.run(options) or 0
    except symrm.SymrmError as error:
        print(f"symrm: {error}", file=sys.stderr)
        return 2
