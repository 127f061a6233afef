"""The ``symrm`` command. Each subcommand is a module with a function ``register``."""

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

import symrm
from symrm.cli import brown, derive, law, partitions, table, trace
from symrm.cli.common import for_the_shell
from symrm.errors import InputError

COMMANDS = [law, brown, trace, derive, table, partitions]

_EXAMPLES = """examples:
  symrm law "XY + YX + X^2"
  symrm law "marchenko_pastur(gamma)"
  symrm brown "X + i Y^2"
  symrm trace "W (W + 1)^-2" --let "W=wishart(1/2)"
  symrm derive "XY + YX"
  symrm table --kind free --order 4
  symrm partitions 4 --noncrossing

Each command has more under: symrm COMMAND --help
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if re.search("[“”„‘’–—]", message):
            message = f"{message[:200]}. The shell needs straight quotes and plain hyphens"
        raise InputError(f"{message[:300]}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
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
            "--limit",
            action="append",
            default=[],
            type=_read_limit,
            metavar="NAME=SIZE",
            help="raise a size limit",
        )
    return parser


def _read_limit(text: str) -> tuple[str, float]:
    name, _, size = text.partition("=")
    try:
        return name.strip(), float(size)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"needs NAME=SIZE, as in digits=1e5, but got {text[:80]!r}"
        ) from None


def _run(arguments: Sequence[str]) -> int:
    if sys.stdout is None:
        raise OSError("it is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="namereplace")  # its encoding may lack ≈ or γ
    try:
        # A space keeps "-X^2" and "-1/3" from being read as options.
        words = [re.sub(r"^(?=-[^-])(?!-h$)", " ", word) for word in arguments]
        options = _parser().parse_args(words)
        with symrm.size_limits(**dict(options.limit)):
            return options.run(options) or 0
    finally:
        sys.stdout.flush()


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        return 130
    except symrm.SymrmError as error:
        message = for_the_shell(error)
    except (MemoryError, RecursionError):
        message = "This is too large for the memory at hand. Try a smaller input."
    except OSError as error:
        # Python flushes once more as it exits, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):  # the reader has gone, as `head` does
            return 141
        message = f"The standard output could not be written: {error}."
    print("symrm:", message, file=sys.stderr)
    return 2
