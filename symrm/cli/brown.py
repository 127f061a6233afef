"""``symrm brown``: where the complex eigenvalues of an expression lie."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from sympy import Expr

import symrm as rm
from symrm.cli.common import (
    Commands,
    add_command,
    add_definitions,
    add_explain,
    for_the_shell,
    print_explanation,
    print_wigner_note,
    read_definitions,
    read_matrix_or_law,
    save_figure,
    wigner_letters,
)
from symrm.errors import AccuracyError, InputError, UnboundParameterError, UnsupportedError
from symrm.exact.printing.typesetting import scalar_text
from symrm.matrices.parser import parse_scalar

_EXAMPLES = """examples:
  symrm brown "X + i Y/2"
  symrm brown "X + i Y^2" --at i --check --plot brown.png
  symrm brown "U + V" --let "U=haar()" --let "V=haar()" --json
  symrm brown "G/sqrt(n) - D" --let "G=gaussian()" --let "D=diagonal([1, 2+i], n)" --explain
  symrm brown "G/sqrt(n)" --let "G=gaussian(variances=[[1, 4], [1/2, 2]])"

The exit status is 0, or 1 if --check fails, or 2 for bad input or if --at gets no density.
"""

_IN_PYTHON = "pdf(z, without_curves=True)"
_DIGITS, _POSITION_DIGITS = 8, 5  # of a float; the height of the rightmost point has fewer


def register(commands: Commands) -> None:
    summary = "find the Brown measure of a matrix expression: the limit of complex eigenvalues"
    parser = add_command(commands, "brown", summary, _EXAMPLES, run)
    parser.add_argument("expression", metavar="EXPR")
    add_definitions(parser)
    parser.add_argument(
        "--at", action="append", default=[], metavar="Z", help="print the density at Z"
    )
    parser.add_argument(
        "--without-curves", action="store_true", help="let --at leave out any mass on curves"
    )
    style = parser.add_mutually_exclusive_group()
    style.add_argument("--json", action="store_true", help="print JSON, with the boundary")
    add_explain(style)
    parser.add_argument("--check", action="store_true", help="compare with sampled matrices")
    parser.add_argument("--seed", type=int, help="the seed for --check")
    parser.add_argument("--plot", metavar="FILE", help="save a picture of the measure")


def run(options: argparse.Namespace) -> int:
    matrix = read_matrix_or_law(options.expression, options)
    if isinstance(matrix, rm.Law):
        raise InputError("A Brown measure needs a matrix expression, not a named law.")
    if options.explain:
        print_explanation(matrix, "brown_measure", wigner_letters(matrix, options))
        return 0
    points = [parse_scalar(text, read_definitions(options)) for text in options.at]
    if matrix.free_symbols and (options.check or options.plot):
        name = min(map(str, matrix.free_symbols))
        raise InputError(f'--check and --plot need numbers; add --let "{name}=1/2".')
    measure, missing = rm.brown_measure(matrix), dict[str, str]()

    def found(name: str, compute: Callable[[], Any]) -> Any:
        """Return a fact, or note why there is none: the other facts are still worth having."""
        try:
            return compute()
        except (AccuracyError, UnsupportedError, UnboundParameterError) as reason:
            missing[name] = for_the_shell(reason).replace(_IN_PYTHON, "--without-curves")
            return None

    atoms, curves = found("atoms", measure.atoms), found("boundary", measure.boundary)
    facts = {
        "measure": measure.kind,
        "spectral_radius": _shown(found("spectral_radius", measure.spectral_radius)),
        "rightmost": _shown(found("rightmost", measure.rightmost)),
    }
    pdf = partial(measure.pdf, without_curves=options.without_curves)
    densities = {_shown(z): _shown(found(f"pdf({_shown(z)})", partial(pdf, z))) for z in points}
    masses = {_shown(z): _shown(mass) for z, mass in (atoms or {}).items()}
    report = rm.check(matrix, measure, rng=options.seed) if options.check else None
    if options.plot:
        save_figure(measure.plot if report is None else report.plot, options.plot)
    print_wigner_note(matrix, options, "json" if options.json else None)
    if options.json:
        outline = curves and [[[z.real, z.imag] for z in curve] for curve in curves]
        verdict = None if report is None else {"passed": report.passed, "verdict": report.verdict}
        rest = {"atoms": None if atoms is None else masses, "pdf": densities, "check": verdict}
        print(json.dumps(facts | rest | {"missing": missing, "boundary": outline}))
    else:
        facts["atoms"] = ", ".join(f"{mass} at {z}" for z, mass in masses.items()) or "none"
        facts["boundary"] = f"{len(curves)} curve{'s' * (len(curves) > 1)}" if curves else "none"
        facts |= {f"pdf({z})": density for z, density in densities.items()} | missing
        facts |= {} if report is None else {"check": report.verdict}
        for name, text in facts.items():
            print(f"{name.replace('_', ' ')}: {text}")
    if refused := [z for z, density in densities.items() if density is None]:
        raise UnsupportedError(missing[f"pdf({refused[0]})"])
    return int(report is not None and not report.passed)


def _shown(value: Any) -> Any:
    if value is None or isinstance(value, Expr):
        return value if value is None else scalar_text(value)
    if isinstance(value, complex):
        height = round(value.imag / (abs(value) or 1), _POSITION_DIGITS) * abs(value)
        side = f" {'+-'[height < 0]} {abs(value.imag):.{_POSITION_DIGITS}g}*i" if height else ""
        return f"{value.real:.{_DIGITS}g}{side}"
    return f"{value:.{_DIGITS}g}"
