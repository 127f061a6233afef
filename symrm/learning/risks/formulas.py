"""Risks as SymPy formulas: roots in closed form, and the cases on either side of the peak."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy
from sympy import Dummy, Eq, Expr, Piecewise, S, oo

from symrm.errors import NoEquationError
from symrm.exact.numbers import as_nonnegative, as_positive
from symrm.exact.rings import Ring, coefficients_in
from symrm.learning.data import any_exact
from symrm.learning.risks.risk import Experiment, Risk

# The bias, the variance, and the training error of each, at unit signal and unit noise.
Units = Sequence[Expr]


def is_exact_call(*values: Any) -> bool:
    """Tell whether single values, with a SymPy object or a `Fraction` among them, were given."""
    arrays = (isinstance(value, list | tuple | np.ndarray) for value in values)
    return not any(arrays) and any_exact(*values)


def exact_parameters(**values: Any) -> dict[str, Expr]:
    return {
        name: (as_positive if name.endswith("ratio") else as_nonnegative)(value, name)
        for name, value in values.items()
    }


def at_largest_root(values: Sequence[Expr], equation: Expr, unknown: Dummy) -> list[Expr]:
    """Return rational functions of the unknown at the largest root of a rational equation."""
    polynomial = sympy.Poly(sympy.numer(sympy.together(equation)), unknown, domain="EX").monic()
    _, *rest = map(sympy.factor, polynomial.all_coeffs())
    if len(rest) == 1:
        return [sympy.factor(value.xreplace({unknown: -rest[0]})) for value in values]
    if len(rest) == 2:
        root, square = Dummy(), sympy.factor(rest[0] ** 2 - 4 * rest[1])
        shifted = (value.xreplace({unknown: (root - rest[0]) / 2}) for value in values)
        return [_with_one_root(value, root, square) for value in shifted]
    if all(coefficient.is_Rational for coefficient in rest):
        largest = polynomial.retract().real_roots()[-1]
        return [sympy.factor(value).xreplace({unknown: largest}) for value in values]
    raise NoEquationError(
        f"This risk rests on an equation of degree {len(rest)}, which symrm solves only for "
        "numbers. Give each symbol a value, or an array of values."
    )


def _with_one_root(value: Expr, root: Dummy, square: Expr) -> Expr:
    """Write a rational function of root = √square as a + b/√square."""
    if (radical := sympy.sqrt(square)).is_Rational:
        return sympy.factor(value.xreplace({root: radical}))
    ring = Ring([value, square], variables=[root])
    over, under = ring.fraction(square)
    parts = [coefficients_in(part, 0) for part in ring.fraction(value)]
    half = max(map(len, parts)) // 2
    (a, b), (c, d) = (
        [
            sum((x * over**k * under ** (half - k) for k, x in enumerate(part[odd::2])), 0 * over)
            for odd in (0, 1)
        ]
        for part in parts
    )
    norm = c * c * under - d * d * over

    def reduced(top: Any) -> Expr:
        common = top.gcd(norm)
        return sympy.factor(ring.to_expr(top / common) / ring.to_expr(norm / common))

    return reduced(a * c * under - b * d * over) + reduced((b * c - a * d) * over) / radical


def around_the_peak(
    rank: Expr, below: Callable[[], Units], peak: Units, above: Callable[[], Units]
) -> list[tuple[Units, Any]]:
    """Return the cases that can occur for a rank below, at and above the number of samples."""
    cases = (below, rank < 1), (lambda: peak, Eq(rank, 1)), (above, rank > 1)
    return [(units(), condition) for units, condition in cases if condition is not sympy.false]


def exact_risk(
    cases: Sequence[tuple[Units, Any]], parameters: dict[str, Expr], experiment: Experiment
) -> Risk:
    """Scale the units of each case by the signal and the noise; one of the cases must hold."""
    signal, noise = parameters["signal"], parameters["noise"]

    def field(signal_index: int | None, noise_index: int | None) -> Expr:
        rows = []
        for number, (units, condition) in enumerate(cases, 1):
            pairs = (signal, signal_index), (noise, noise_index)
            terms = [(weight, units[index]) for weight, index in pairs if index is not None]
            when = sympy.true if number == len(cases) else condition
            value = sympy.Add(*(weight * unit for weight, unit in terms if not unit.has(oo)))
            # No noise brings no variance, even at the peak.
            pull = sympy.Add(*(weight for weight, unit in terms if unit.has(oo)))
            rows.append((Piecewise((value, Eq(pull, S.Zero)), (oo, True)), when))
        return Piecewise(*rows)

    return Risk(field(0, None), field(None, 1), field(0, 1), field(2, 3), parameters, experiment)
