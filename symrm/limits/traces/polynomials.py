"""The rules for the trace of a limit expression without inverses or functions."""

import math

from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.problem import DysonProblem
from symrm.laws import Discrete
from symrm.limits.planner import Planner, Route, rule
from symrm.limits.traces.formulas import closed_form
from symrm.limits.traces.system import solved_system
from symrm.matrices.ensembles import Invariant, Letter, leaves
from symrm.matrices.expression import (
    Matrix,
    Power,
    Product,
    fold,
    split_coefficient,
    split_exponent,
)

_HIGH_POWER = 8  # past it, a series in the small pencil of the base beats the pencil of the power
_MANY_ATOMS = 64  # the moments of more are fractions too long to read
_MANY_LETTERS, _LONG_WORD = 24, 48  # so many steps, on both sides of a risk, take about a second
_QUICK_FRACTION = 250_000  # degree³ × digits of the mean, at which the exact value takes a second


def is_a_long_fraction(matrix: Matrix) -> bool:
    """Tell whether a polynomial has so high a degree in an invariant matrix that it is slow.

    Its exact trace is then a fraction of hundreds of digits, and a float should not wait for that.
    """
    if matrix.free_symbols or isinstance(split_coefficient(matrix)[1], Power):
        return False  # a moment has a series
    return _is_a_long_word(matrix) or any(
        _degree(matrix, leaf) ** 3 * math.log10(mean.q) > _QUICK_FRACTION
        for leaf in leaves(matrix).values()
        if isinstance(leaf, Invariant) and isinstance(leaf.law, Discrete)
        if leaf.law.size > _MANY_ATOMS and (mean := leaf.law.exact_moments(1)[0]).is_Rational
    )


def _is_a_long_word(matrix: Matrix) -> bool:
    """As for many steps on fresh data: numbers cost its length, and the fraction its cube."""
    if len(own := leaves(matrix).values()) < _MANY_LETTERS:
        return False
    return any(_degree(matrix, x) > _LONG_WORD for x in own if isinstance(x, Invariant))


def _degree(matrix: Matrix, leaf: Invariant) -> int:
    def degree(node: Matrix, parts: list[int]) -> int:
        if isinstance(node, Letter):
            return int(node.ensemble == leaf)
        if isinstance(node, Power):
            return node.exponent * parts[0]
        return sum(parts) if isinstance(node, Product) else max(parts, default=0)

    return int(fold(matrix, degree))


@rule("It is a moment of order {order}, from the series of the Dyson equation of its base.")
def high_moment(matrix: Matrix, planner: Planner) -> Route | None:
    coefficient, rest = split_coefficient(matrix)
    base, order = split_exponent(rest)
    if order <= _HIGH_POWER:
        return None
    return Route(
        lambda: coefficient * DysonProblem(small_pencil(base)).moments(order)[-1],
        details={"order": order},
    )


@rule("The pencil of a polynomial is triangular, so its Dyson equation is solved row by row.")
def substitution(matrix: Matrix, planner: Planner) -> Route:
    return Route(lambda: closed_form(solved_system(matrix)))
