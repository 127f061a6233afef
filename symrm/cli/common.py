"""What the subcommands share: their set-up, the expression with its ``--let``, and pictures."""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import symrm as rm
from symrm.errors import InputError
from symrm.matrices.parser import parse_definitions, parse_matrix_or_law, undefined_letters

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Commands = Any  # what ArgumentParser.add_subparsers returns

_LATER_LAWS = {"random_features": lambda: rm.RandomFeatures}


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


def add_digits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--digits", type=int, default=15, metavar="D", help="digits of decimals (default 15)"
    )


def add_explain(style: Any) -> None:
    style.add_argument(
        "--explain", action="store_true", help="print how the result is found, in its place"
    )


def print_explanation(subject: rm.Matrix | rm.Law, question: str, letters: list[str]) -> None:
    if isinstance(subject, rm.Law):
        raise InputError("--explain prints the plan for an expression, not for a named law.")
    print(rm.explain(subject, question))
    if letters:
        print(f"With {wigner_note(letters)}.")


def for_the_shell(error: Exception) -> str:
    """Return a message with the option in place of the Python that raises a limit."""
    advice = r"work inside `with rm\.size_limits\((\w+)=\.\.\.\):`"
    text = str(error).replace("`brown_measure`", "`symrm brown`")
    return re.sub(advice, r"add --limit \1=SIZE", text)


def read_definitions(options: argparse.Namespace) -> dict[str, Any]:
    return parse_definitions(options.let, _LATER_LAWS)


def read_matrix_or_law(text: str, options: argparse.Namespace) -> rm.Matrix | rm.Law:
    return parse_matrix_or_law(text, read_definitions(options), _LATER_LAWS)


def wigner_letters(subject: Any, options: argparse.Namespace) -> list[str]:
    """Return the letters that were taken as Wigner matrices because no --let defines them."""
    if not isinstance(subject, rm.Matrix):
        return []
    return undefined_letters(subject, read_definitions(options))


def wigner_note(letters: list[str]) -> str:
    kind = "independent Wigner matrices" if letters[1:] else "a Wigner matrix"
    return f"{', '.join(letters)} taken as {kind} (real symmetric, spectrum [-2, 2])"


def print_wigner_note(subject: Any, options: argparse.Namespace, style: str | None) -> None:
    """Say which letters have no definition, in a way that leaves an export readable."""
    if letters := wigner_letters(subject, options):
        if style in (None, "latex"):
            print(f"{'%' if style else 'letters:'} {wigner_note(letters)}")
        else:
            print(f"symrm: {wigner_note(letters)}", file=sys.stderr)


def save_figure(draw: Callable[["Axes"], object], path: str) -> None:
    """Draw on new axes and save them, in the format that the file's ending names."""
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    if Path(path).suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InputError(f"A picture needs a name that ends in .png, .pdf or .svg, not {path!r}.")
    draw(figure.subplots())
    try:
        figure.savefig(path, dpi=130)
    except (OSError, ValueError, RuntimeError) as error:  # the last: .pgf without TeX
        raise InputError(f"The picture could not be saved as {path!r}: {error}") from error
