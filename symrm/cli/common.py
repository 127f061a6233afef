"""What the subcommands share: their set-up, the expression with its ``--let``, and pictures."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import symrm as rm
from symrm.errors import InputError
from symrm.matrices.parser import parse_definitions, parse_matrix_or_law

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Commands = Any  # what ArgumentParser.add_subparsers returns


def add_command(
    commands: Commands, name: str, summary: str, examples: str, run: Callable[..., int | None]
) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=examples,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=run)
    return parser


def add_definitions(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--let",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help='define a name, as in "A=wishart(1/2)"; other capitals are Wigner matrices',
    )


def _later_laws() -> dict[str, Callable[..., Any]]:
    return {"random_features": rm.RandomFeatures}


def read_definitions(options: argparse.Namespace) -> dict[str, Any]:
    return parse_definitions(options.let, _later_laws())


def read_matrix_or_law(text: str, options: argparse.Namespace) -> rm.Matrix | rm.Law:
    return parse_matrix_or_law(text, read_definitions(options), _later_laws())


def save_figure(draw: Callable[["Axes"], object], path: str) -> None:
    """Draw on new axes and save them, in the format that the file's ending names."""
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    draw(figure.subplots())
    try:
        figure.savefig(path, dpi=130)
    except (OSError, ValueError) as error:
        raise InputError(f"The picture could not be saved as {path!r}: {error}") from error
