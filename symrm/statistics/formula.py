"""One formula, read three ways: exactly, as floats, or to any number of digits."""

import math
from collections.abc import Mapping
from typing import Any

import mpmath
import numpy as np
import sympy
from sympy import Expr

from symrm.errors import SymrmError
from symrm.exact.arrays import as_entries, as_floats
from symrm.exact.balls import bits_for, to_mpf
from symrm.exact.formulas.cases import PoleError
from symrm.exact.formulas.enclosures import value_at
from symrm.exact.formulas.formula import with_signs
from symrm.exact.formulas.lambdified import in_floats
from symrm.exact.formulas.substitution import substitute
from symrm.exact.numbers import as_digits, as_exact, require_numeric

Values = Mapping[Expr, Expr]


def wants_formula(point: Any, values: Values) -> bool:
    """Tell whether a call is exact: its point is a SymPy object, or a parameter is a symbol."""
    return isinstance(point, Expr) or any(value.free_symbols for value in values.values())


def evaluate(
    formula: Expr, values: Values, variable: Expr, point: Any, dps: int | None, name: str
) -> Any:
    """Return a formula at a point or an array of points. A pole, as of the bound 1/t, is +∞."""
    if dps is None and np.ndim(point) == 0 and wants_formula(point, values):
        return _exactly(formula, {**values, variable: as_exact(point, name, allow_size=True)})
    require_numeric(set().union(*(value.free_symbols for value in values.values())), "A value")
    if dps is None:
        points = as_floats(point, name, finite=False)
        return floats_of(formula, {**values, variable: points})
    digits = as_digits(dps)

    def with_digits(x: Any) -> Any:
        exact = as_exact(x, name)
        require_numeric(exact.free_symbols, "A value with dps=")
        try:
            ball = value_at(formula, {**values, variable: exact}, bits_for(digits))
        except PoleError:
            return mpmath.inf
        return to_mpf(ball, digits) if ball.is_finite() else mpmath.mpf(float(ball))

    return np.frompyfunc(with_digits, 1, 1)(as_entries(point, name))


def floats_of(formula: Expr, values: Mapping[Expr, Any]) -> Any:
    """Return a formula on floats. A pole is +∞, and whatever else fails is an error."""

    def refused(error: SymrmError) -> float:
        if isinstance(error, PoleError):
            return math.inf
        raise error

    return in_floats(formula, values, refused)


def _exactly(formula: Expr, values: Values) -> Expr:
    try:
        found = substitute(formula, values)
    except PoleError:
        return sympy.oo
    positive = (value for symbol, value in values.items() if symbol.is_nonnegative)
    return with_signs(found, *positive)
