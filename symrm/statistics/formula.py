"""One SymPy formula, read three ways: exactly, as floats, or to any number of digits.

Floats that NumPy and SciPy cannot vouch for come from ball arithmetic too, so neither a huge
dimension nor a far tail costs accuracy.
"""

import math
import sys
from collections.abc import Callable, Mapping
from functools import reduce
from operator import add, mul
from typing import Any

import mpmath
import numpy as np
import sympy
from flint import arb, fmpq
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.arrays import as_floats
from symrm.exact.balls import bits_for, to_arb, to_mpf, to_rational
from symrm.exact.formulas.incomplete import lower_gamma, regularized_beta, upper_gamma
from symrm.exact.numbers import as_digits, as_exact, float_to_fraction, require_numeric, sign
from symrm.exact.state import working_bits
from symrm.progress import progress
from symrm.statistics.float_formula import trusted_floats

Values = Mapping[Expr, Expr]

_LARGEST_EXPANDED = 1000  # past this, a power or a factorial is left as written
_FEW = 8  # points, for which balls are quicker than arrays
_BETA = sympy.betainc_regularized
_HUGE = sys.float_info.max
_GAMMAS = (sympy.gamma, sympy.loggamma, sympy.lowergamma, sympy.uppergamma)


_ON_BALLS: dict[Any, Callable[..., arb]] = {
    sympy.Add: lambda *terms: reduce(add, terms),
    sympy.Mul: lambda *factors: reduce(mul, factors),
    sympy.Pow: pow,
    sympy.exp: arb.exp,
    sympy.log: arb.log,
    sympy.sinh: arb.sinh,
    sympy.cosh: arb.cosh,
    sympy.erf: arb.erf,
    sympy.ceiling: arb.ceil,
    sympy.gamma: arb.gamma,
    sympy.loggamma: arb.lgamma,
    sympy.lowergamma: lower_gamma,
    sympy.uppergamma: upper_gamma,
    _BETA: lambda a, b, zero, x: regularized_beta(a, b, x),
}


def on_balls(formula: Expr, balls: Mapping[Expr, arb]) -> arb:
    """Evaluate a formula at the current precision."""
    if formula in balls:
        return balls[formula]
    if isinstance(formula, Unexpanded):
        return on_balls(formula.args[0], balls)
    if formula.is_Atom:
        return to_arb(formula)
    if formula.func is sympy.Piecewise:
        return on_balls(next(piece for piece, when in formula.args if _holds(when, balls)), balls)
    if formula.func is sympy.Pow and formula.exp.is_Integer:
        # FLINT's power of a ball around 0 is NaN, unlike its product.
        base = on_balls(formula.base, balls)
        if base.is_zero() and formula.exp < 0:
            return arb.pos_inf()
        return base * base if formula.exp == 2 else base ** int(formula.exp)
    arguments = [on_balls(argument, balls) for argument in formula.args]
    if formula.func in _ON_BALLS:
        return _ON_BALLS[formula.func](*arguments)
    return to_arb(formula.func(*map(to_rational, arguments)))


def _holds(condition: Any, balls: Mapping[Expr, arb]) -> bool:
    if condition is sympy.true:
        return True
    gap = on_balls(condition.gts, balls) - on_balls(condition.lts, balls)
    return bool(gap > 0) if "=" not in condition.rel_op else not gap < 0


def accurate(compute: Callable[[], arb], digits: int | None) -> Any:
    """Raise the precision until `compute` gives a correct float, or that many digits."""
    wanted = bits_for(digits or 14)
    bits = wanted + 40
    while bits < 8 * wanted + 8000:
        with working_bits(bits):
            ball = compute()
            if ball.mid() == arb.pos_inf():  # a bound such as 1/t at 0
                return math.inf if digits is None else mpmath.inf
            if ball.is_finite() and ball.rel_accuracy_bits() >= wanted:
                return float(ball) if digits is None else to_mpf(ball, digits)
            if digits is None and abs(ball) < arb(2) ** -1080:
                return 0.0
        bits *= 2
    raise AccuracyError("This value could not be computed to full accuracy. Ask for the formula.")


class Unexpanded(sympy.UnevaluatedExpr):
    """A number such as Γ(500001), which evaluates without its million digits being written."""

    is_commutative = True
    is_real = True

    def _eval_evalf(self, prec: int) -> Expr:
        digits = mpmath.libmp.prec_to_dps(prec) + 3
        return sympy.Float(accurate(lambda: on_balls(self, {}), digits), precision=prec)


def substitute(formula: Expr, values: Values) -> Expr:
    """Put exact values in, without multiplying out a number of a million digits."""
    if not formula.args:
        return values.get(formula, formula)
    if formula.func is sympy.Piecewise:
        cases = []
        for piece, condition in formula.args:
            if (when := condition.xreplace(values)) is not sympy.false:
                cases.append((substitute(piece, values), when))
            if when is sympy.true:
                break
        return sympy.Piecewise(*cases)
    arguments = [substitute(argument, values) for argument in formula.args]
    if _is_huge(formula.func, arguments):
        kept = formula.func(*arguments, **({} if formula.func is _BETA else {"evaluate": False}))
        return Unexpanded(kept) if kept.is_number else kept
    return _binomial_sum(*arguments) if formula.func is _BETA else formula.func(*arguments)


def _is_huge(function: Any, arguments: list[Expr]) -> bool:
    if function is _BETA:
        return bool((total := arguments[0] + arguments[1]).is_number and total > _LARGEST_EXPANDED)
    if function is sympy.Pow and arguments[0].is_number and arguments[0] not in (0, 1, sympy.pi):
        return bool(arguments[1].is_Rational and abs(arguments[1]) > _LARGEST_EXPANDED)
    largest = _LARGEST_EXPANDED if function is sympy.gamma else 4  # the others become long sums
    return function in _GAMMAS and bool(arguments[0].is_Rational and arguments[0] > largest)


def _binomial_sum(a: Expr, b: Expr, low: Expr, high: Expr) -> Expr:
    """Write the incomplete beta function as the finite sum that it is for whole a and b."""
    if not (a.is_Integer and b.is_Integer):
        return _BETA(a, b, low, high)
    count = int(a + b - 1)
    terms = range(int(a), count + 1)
    return sympy.Add(*(math.comb(count, k) * high**k * (1 - high) ** (count - k) for k in terms))


def wants_formula(point: Any, values: Values) -> bool:
    """Tell whether a call is exact: its point is a SymPy object, or a parameter is a symbol."""
    return isinstance(point, Expr) or any(value.free_symbols for value in values.values())


def evaluate(
    formula: Expr, values: Values, variable: Expr, point: Any, dps: int | None, name: str
) -> Any:
    """Return a formula at a point or an array of points, by the rules for evaluation."""
    if dps is None and np.ndim(point) == 0 and wants_formula(point, values):
        return substitute(formula, {**values, variable: as_exact(point, name, allow_size=True)})
    require_numeric(set().union(*(value.free_symbols for value in values.values())), "A value")

    def at(exact: Callable[[], arb], digits: int | None) -> Any:
        def compute() -> arb:
            balls = {symbol: to_arb(value) for symbol, value in values.items()}
            return on_balls(formula, {**balls, variable: exact()})

        return accurate(compute, digits)

    def as_float(x: float) -> float:
        if math.isnan(x):
            return x
        x = max(-_HUGE, min(x, _HUGE))  # every formula here has reached its limit by then
        return at(lambda: arb(fmpq(*float_to_fraction(x).as_integer_ratio())), None)

    def with_digits(x: Any) -> Any:
        exact = as_exact(x, name)
        require_numeric(exact.free_symbols, "A value with dps=")
        try:
            return at(lambda: to_arb(exact), as_digits(dps))
        except AccuracyError:  # no ball proves that a number is 0
            if sign(substitute(formula, {**values, variable: exact})) != 0:
                raise
            return mpmath.mpf(0)

    if dps is not None:
        return np.frompyfunc(with_digits, 1, 1)(np.asarray(point, dtype=object))
    points = as_floats(point, name, finite=False)
    results = np.full(points.shape, np.nan)
    if points.size > _FEW:
        results[...] = trusted_floats(formula, {**values, variable: points})
    doubtful = np.isnan(results) | np.isnan(points)
    results[doubtful] = [as_float(x) for x in progress(points[doubtful].tolist(), "values")]
    return results[()]
