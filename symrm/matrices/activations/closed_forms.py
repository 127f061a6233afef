"""Gaussian means in closed form, for sums of t^k · exp(quadratic) · erf(linear) ⋯ on intervals."""

from collections import defaultdict
from functools import lru_cache
from math import comb
from typing import NamedTuple

import sympy
from sympy import Expr, I, Piecewise, S, erf, exp, oo, pi, sqrt

from symrm.exact.numbers import sign
from symrm.matrices.activations.formulas import NoMeanError, Sigmoid, Softplus, stable_form, t
from symrm.matrices.activations.pieces import Piece, pieces

_MOST_TERMS = 2000  # a longer closed form is slower than the integral, and nobody reads it
_LARGEST_POWER = 200  # likewise for a power that is multiplied out; Hermite orders end here too


class _Term(NamedTuple):
    """t^power · exp(square·t² + linear·t) · ∏ erf(slope·t + shift) · other."""

    power: Expr = S.Zero
    square: Expr = S.Zero
    linear: Expr = S.Zero
    erfs: tuple[tuple[Expr, Expr], ...] = ()
    other: Expr = S.One


_Sum = dict[_Term, Expr]


class _NoClosedFormError(Exception):
    pass


def closed_form(integrand: Expr) -> Expr | None:
    """Return E[integrand] for a standard normal t, or None if no closed form is found."""
    integrand = stable_form(integrand)
    parts = pieces(integrand)
    if parts is None:
        return None
    for left, right, formula in parts:
        if formula is S.NaN:
            raise NoMeanError(f"It is not defined between {left} and {right}.")
    try:
        if len(parts) == 1 and any(term.other != 1 for term in _terms(parts[0].formula)):
            parts = (parts[0]._replace(formula=_even_part(parts[0].formula)),)
        total = sympy.Add(*map(_piece_mean, parts))
    except _NoClosedFormError:
        return None
    if total.has(I):
        total = sympy.expand(total.replace(exp, _euler))
    return None if total.has(I) else tidy(total)


def tidy(value: Expr) -> Expr:
    """Multiply out, and drop the bars from even powers of |a|, since parameters are real."""
    value = sympy.expand(value, power_exp=False, power_base=False, log=False)
    even = [x for x in value.atoms(sympy.Pow) if isinstance(x.base, sympy.Abs) and x.exp.is_even]
    return tidy(value.xreplace({x: x.base.args[0] ** x.exp for x in even})) if even else value


def _euler(exponent: Expr) -> Expr:
    real, imaginary = sympy.expand(exponent).as_independent(I, as_Add=True)
    angle = sympy.expand(imaginary / I)
    return exp(real) * (sympy.cos(angle) + I * sympy.sin(angle))


def _even_part(formula: Expr) -> Expr:
    both = (formula + formula.xreplace({t: -t})) / 2
    both = both.replace(
        Sigmoid, lambda u: 1 - Sigmoid(-u) if u.could_extract_minus_sign() else Sigmoid(u)
    )
    return both.replace(
        Softplus, lambda u: Softplus(-u) + u if u.could_extract_minus_sign() else Softplus(u)
    )


def _piece_mean(piece: Piece) -> Expr:
    if piece.right == 0:  # fractional powers of |t| are then powers of t
        piece = Piece(S.Zero, -piece.left, piece.formula.xreplace({t: -t}))
    terms = _terms(piece.formula)
    if any(term.other != 1 for term in terms):
        raise _NoClosedFormError
    parts = (
        coefficient * _integral(term._replace(square=term.square - S.Half), piece.left, piece.right)
        for term, coefficient in terms.items()
    )
    return sympy.Add(*parts) / sqrt(2 * pi)


def _terms(value: Expr) -> _Sum:
    if not value.has(t):
        return {_Term(): value} if value != 0 else {}
    if value.is_Add:
        return _collect([item for argument in value.args for item in _terms(argument).items()])
    if value.is_Mul:
        return _product([_terms(argument) for argument in value.args])
    base, exponent = value.as_base_exp()
    if value.is_Pow and base != t and exponent.is_Integer and 0 < exponent <= _LARGEST_POWER:
        return _product([_terms(base)] * int(exponent))
    if not exponent.has(t) and not (slope := base / t).has(t):
        return {_Term(power=exponent): slope**exponent}
    if not base.has(t) and (coefficients := _polynomial(exponent * sympy.log(base), 2)):
        return {_Term(linear=coefficients[1], square=coefficients[2]): exp(coefficients[0])}
    if isinstance(value, erf) and (coefficients := _polynomial(value.args[0], 1)):
        return {_Term(erfs=((coefficients[1], coefficients[0]),)): S.One}
    if isinstance(value, sympy.erfc):
        return _terms(1 - erf(value.args[0]))
    waves = sympy.sin | sympy.cos | sympy.sinh | sympy.cosh
    if isinstance(value, waves) and _polynomial(value.args[0], 1):
        return _terms(value.rewrite(exp, deep=False))
    if isinstance(value, Piecewise) and not any(case.cond.has(t) for case in value.args):
        branches = [(_terms(case.expr), case.cond) for case in value.args]
        return {
            term: Piecewise(*((terms.get(term, 0), condition) for terms, condition in branches))
            for term in {term for terms, _ in branches for term in terms}
        }
    return {_Term(other=value): S.One}


def _polynomial(value: Expr, degree: int) -> list[Expr] | None:
    """Return the coefficients from order 0 to `degree`, if the value has no others."""
    terms = _terms(value)
    found = [terms.pop(_Term(power=S(k)), S.Zero) for k in range(degree + 1)]
    return None if terms else found


def _collect(items: list[tuple[_Term, Expr]]) -> _Sum:
    groups = defaultdict(list)
    for term, coefficient in items:
        groups[term].append(coefficient)
    return {term: total for term, group in groups.items() if (total := sympy.Add(*group)) != 0}


def _product(factors: list[_Sum]) -> _Sum:
    result, *others = factors
    for factor in others:
        if len(result) * len(factor) > _MOST_TERMS:
            raise _NoClosedFormError
        result = _collect(
            [(_times(u, v), a * b) for u, a in result.items() for v, b in factor.items()]
        )
    return result


def _times(u: _Term, v: _Term) -> _Term:
    return _Term(
        u.power + v.power,
        u.square + v.square,
        u.linear + v.linear,
        u.erfs + v.erfs,
        u.other * v.other,
    )


@lru_cache(maxsize=4096)
def _integral(term: _Term, left: Expr, right: Expr) -> Expr:
    """Return the integral of a term that includes the Gaussian weight."""
    power, linear, precision = term.power, term.linear, -2 * term.square
    if sign(precision) != 1:
        if sign(precision) == -1 and (left == -oo or right == oo):
            raise NoMeanError("The integrand grows faster than the Gaussian weight falls.")
        if precision.is_number or (precision - 1).could_extract_minus_sign():
            raise _NoClosedFormError  # whether it converges is decided once there are numbers
    if (left, right, linear, term.erfs) == (0, oo, 0, ()) and sign(power + 1) == 1:
        return sympy.gamma((power + 1) / 2) * (2 / precision) ** ((power + 1) / 2) / 2
    if not (power.is_Integer and power >= 0):
        raise _NoClosedFormError
    if power == 0:
        return _without_power(term, left, right)
    if (left, right, term.erfs) == (-oo, oo, ()):
        mean, k = linear / precision, int(power)
        moment = sum(
            comb(k, j) * sympy.factorial2(j - 1) * mean ** (k - j) / precision ** (j // 2)
            for j in range(0, k + 1, 2)
        )
        return moment * _without_power(term._replace(power=S.Zero), left, right)
    # By parts, as (linear − precision·t) is the logarithmic derivative of the exponential.
    lower = term._replace(power=power - 1)
    total = _value(lower, left) - _value(lower, right)
    if linear != 0:
        total += linear * _integral(lower, left, right)
    if power > 1:
        total += (power - 1) * _integral(term._replace(power=power - 2), left, right)
    for index, (slope, shift) in enumerate(term.erfs):
        others = term.erfs[:index] + term.erfs[index + 1 :]
        derived = _Term(power - 1, term.square - slope**2, linear - 2 * slope * shift, others)
        total += 2 * slope * exp(-(shift**2)) / sqrt(pi) * _integral(derived, left, right)
    return sympy.expand_mul(total / precision)


def _value(term: _Term, x: Expr) -> Expr:
    if x in (oo, -oo):
        return S.Zero
    factors = (erf(slope * x + shift) for slope, shift in term.erfs)
    return sympy.Mul(x**term.power, exp(term.square * x**2 + term.linear * x), *factors)


def _without_power(term: _Term, left: Expr, right: Expr) -> Expr:
    precision = -2 * term.square
    mean = term.linear / precision
    mass = sqrt(2 * pi) / sqrt(precision) * exp(term.linear * mean / 2)
    if not term.erfs:
        # SymPy turns erfc(−x) into 2 − erfc(x), so no far tail is left as a difference near 0.
        tails = [
            1 - sympy.sign(x) if x in (oo, -oo) else sympy.erfc((x - mean) * sqrt(precision / 2))
            for x in (left, right)
        ]
        return mass * (tails[0] - tails[1]) / 2
    spreads = [sqrt(precision + 2 * slope**2) for slope, _ in term.erfs]
    (slope, shift), whole_line = term.erfs[0], (left, right) == (-oo, oo)
    if whole_line and len(term.erfs) == 1:
        return mass * erf((slope * mean + shift) * sqrt(precision) / spreads[0])
    if mean == 0 and all(shift == 0 for _, shift in term.erfs):
        if whole_line and len(term.erfs) % 2:
            return S.Zero
        if len(term.erfs) == 2 and (whole_line or (left, right) == (0, oo)):
            correlation = 2 * slope * term.erfs[1][0] / (spreads[0] * spreads[1])
            return mass * sympy.asin(correlation) / pi * (2 if whole_line else 1)
        if len(term.erfs) == 1 and (left, right) == (0, oo):
            return mass * sympy.atan(slope * sqrt(2 / precision)) / pi
    raise _NoClosedFormError
