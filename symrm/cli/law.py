"""``symrm law``: the limiting spectrum of an expression, or a named law."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import symrm as rm
from symrm.cli.common import (
    Commands,
    add_command,
    add_definitions,
    add_digits,
    add_explain,
    for_the_shell,
    print_explanation,
    read_definitions,
    read_matrix_or_law,
    save_figure,
    wigner_letters,
    wigner_note,
)
from symrm.cli.law_output import Facts, as_json, as_latex, as_text
from symrm.errors import InputError, NoMomentsError, SizeLimitError, UnsupportedError
from symrm.exact.numbers import as_count, as_digits
from symrm.exact.size_limits import LIMITS
from symrm.matrices.expression import split_coefficient, walk
from symrm.matrices.parser import parse_scalar

_EXAMPLES = """examples:
  symrm law "XY + YX + X^2"
  symrm law "XY + YX + X^2" --at 1 --digits 50
  symrm law "XY + YX + Z" --explain
  symrm law "i(XY - YX)" --check --plot commutator.png
  symrm law "A B A + X" --let "A=wishart(1/2)" --let "B=discrete(-1, 1)"
  symrm law "X X^T/n" --let "X=gaussian(gamma n, n)" --latex
  symrm law "sample_covariance([3, 15], 1/5)" --moments 10 --json

The exit status is 0, or 1 if --check fails, or 2 for bad input.
"""

# Without --equation, the search for one ends after about two seconds.
_QUICK = {"equation_search": 10_000, "equation_values": 5_000_000}


def register(commands: Commands) -> None:
    summary = "find the limiting spectrum of a matrix expression, or describe a named law"
    parser = add_command(commands, "law", summary, _EXAMPLES, run)
    parser.add_argument("expression", metavar="EXPR")
    add_definitions(parser)
    parser.add_argument("--moments", type=int, default=6, metavar="K", help="how many (default 6)")
    parser.add_argument(
        "--at", action="append", default=[], metavar="X", help="print the density at X"
    )
    add_digits(parser)
    parser.add_argument(
        "--equation", action="store_true", help="find and print equations even if they are large"
    )
    style = parser.add_mutually_exclusive_group()
    style.add_argument("--latex", action="store_true", help="print LaTeX")
    style.add_argument("--json", action="store_true", help="print JSON")
    add_explain(style)
    parser.add_argument("--check", action="store_true", help="compare with sampled matrices")
    parser.add_argument("--seed", type=int, help="the seed for --check")
    parser.add_argument("--plot", metavar="FILE", help="save a picture of the density")


def run(options: argparse.Namespace) -> int:
    digits, order = as_digits(options.digits), as_count(options.moments, "--moments")
    subject = read_matrix_or_law(options.expression, options)
    if options.explain:
        print_explanation(subject, "law", wigner_letters(subject, options))
        return 0
    points = [parse_scalar(text, read_definitions(options)) for text in options.at]
    if options.check and isinstance(subject, rm.Law):
        raise InputError("--check samples matrices, so it needs an expression, not a named law.")
    law = subject if isinstance(subject, rm.Law) else rm.law(subject)
    letters = wigner_letters(subject, options)
    if letters and _vanishes_with_n(subject, law):
        raise InputError(
            f"Every eigenvalue tends to 0 with {wigner_note(letters)}, already normalised. For "
            f'entries of variance 1, add --let "{letters[0]}=gaussian(n, n)".'
        )
    if points or options.check or options.plot:
        symbols = law.free_symbols.union(*(point.free_symbols for point in points))
        if symbols:
            name = min(map(str, symbols))
            raise InputError(f'--at, --check and --plot need numbers; add --let "{name}=1/2".')
    missing: dict[str, str] = {}

    def found(name: str, compute: Callable[[], Any], absent: type[Exception]) -> Any:
        """Return a fact, or note why there is none: the other facts are still worth having."""
        try:
            return compute()
        except (UnsupportedError, absent) as reason:
            missing[name] = for_the_shell(reason)
            return None

    def quickly(compute: Callable[[], Any]) -> Callable[[], Any]:
        # A named law never loads the search, and naming its limits would load every module.
        is_bounded = not options.equation and _QUICK.keys() & LIMITS.keys()
        return partial(_quickly, compute, options.limit) if is_bounded else compute

    # With symbols, edges and atoms come from the equation; with numbers they do not wait for it.
    edges = quickly if law.free_symbols else lambda compute: compute
    facts = Facts(
        subject=subject,
        wigner=letters,
        moments=found("moments", lambda: law.moments(order), NoMomentsError),
        densities=[(x, law.pdf(x, dps=digits)) for x in points],
        equation=found("equation", quickly(law.equation), SizeLimitError),
        support=found("support", edges(law.support), SizeLimitError),
        atoms=found("atoms", edges(law.atoms), SizeLimitError),
        report=rm.check(subject, law, rng=options.seed) if options.check else None,
        missing=missing,
        digits=digits,
        in_full=options.equation,
    )
    if options.plot:
        save_figure(law.plot if facts.report is None else facts.report.plot, options.plot)
    print((as_json if options.json else as_latex if options.latex else as_text)(facts))
    return int(facts.report is not None and not facts.report.passed)


def _vanishes_with_n(matrix: Any, law: rm.Law) -> bool:
    holds_n = any(split_coefficient(node)[0].has(rm.n) for node in walk(matrix))
    return holds_n and law == rm.Discrete([0])


def _quickly(compute: Callable[[], Any], own_limits: list[tuple[str, float]]) -> Any:
    try:
        with rm.size_limits(**_QUICK | dict(own_limits)):
            return compute()
    except SizeLimitError as error:
        if any(f"({name}=" in str(error) for name in _QUICK.keys() - dict(own_limits)):
            raise SizeLimitError("The equation is large. Add --equation to wait for it.") from error
        raise
