"""The ``symrm`` command. Each subcommand is a module with a function ``register``."""

import argparse
import os
import re
import sys
from collections.abc import Sequence

import symrm
from symrm.cli import derive, law, partitions, table, trace
from symrm.errors import InputError

COMMANDS = [law, trace, derive, table, partitions]

_EXAMPLES = """examples:
  symrm law "XY + YX + X^2"
  symrm law "marchenko_pastur(gamma)"
  symrm trace "W (W + 1)^-2" --let "W=wishart(1/2)"
  symrm derive "XY + YX"
  symrm table --kind free --order 4
  symrm partitions 4 --noncrossing

Each command has more under: symrm COMMAND --help
"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="symrm",
        description=symrm.__doc__,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"symrm {symrm.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        command.register(commands)
    for subparser in commands.choices.values():
        subparser.add_argument(
            "--limit", action="append", default=[], metavar="NAME=SIZE", help="raise a size limit"
        )
    return parser


def _read_limit(text: str) -> tuple[str, float]:
    name, _, size = text.partition("=")
    try:
        return name.strip(), float(size)
    except ValueError as error:
        raise InputError(f"--limit needs NAME=SIZE, as in digits=1e5, but got {text!r}.") from error


def main(arguments: Sequence[str] | None = None) -> int:
    given = sys.argv[1:] if arguments is None else arguments
    # A space keeps "-X^2" and "-1/3" from being read as options.
    options = _parser().parse_args([re.sub(r"^(?=-[^-])(?!-h$)", " ", word) for word in given])
    try:
        with symrm.size_limits(**dict(map(_read_limit, options.limit))):
            return options.run(options) or 0
    except symrm.SymrmError as error:
        advice = r"work inside `with rm\.size_limits\((\w+)=\.\.\.\):`"
        print("symrm:", re.sub(advice, r"add --limit \1=SIZE", str(error)), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader has gone, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
