"""A formula on an array of floats by NumPy and SciPy, with an estimate of each value's error."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from symrm.exact.arrays import Floats

_ULP, _UNDERFLOW = 2.0**-52, 1e-290
_NUDGE = 64  # times an argument's error: the change in the value then stands above its rounding
_TOLERANCE = 5e-13


@cache
def _special(function: Any) -> Callable[..., Floats] | None:
    from scipy import special

    return {
        sympy.erf: special.erf,
        sympy.gamma: special.gamma,
        sympy.loggamma: special.gammaln,
        sympy.betainc_regularized: lambda a, b, zero, x: special.betainc(a, b, x),
        # Γ overflows before SciPy's incomplete functions lose digits, which they do from a = 500.
        sympy.lowergamma: lambda a, x: special.gammainc(a, x) * special.gamma(a),
        sympy.uppergamma: lambda a, x: special.gammaincc(a, x) * special.gamma(a),
    }.get(function)


_ELEMENTARY: dict[Any, Callable[..., Any]] = {
    sympy.Add: lambda *terms: sum(terms),
    sympy.Mul: lambda *factors: math.prod(factors),
    sympy.Pow: np.power,
    sympy.exp: np.exp,
    sympy.log: np.log,
    sympy.ceiling: np.ceil,
}


def trusted_floats(formula: Expr, values: Mapping[Expr, Any]) -> Floats:
    """Return the formula where floats give it to 1e-12, and NaN elsewhere."""
    with np.errstate(all="ignore"):
        given = {key: _given(np.asarray(value, dtype=float)) for key, value in values.items()}
        value, error = _with_error(formula, given)
        return np.where(np.isfinite(value) & (error <= _TOLERANCE * np.abs(value)), value, np.nan)


def _given(value: Floats) -> tuple[Floats, Floats]:
    is_exact = (2 * value == np.round(2 * value)) & (np.abs(value) < 2**51)
    return value, np.where(is_exact, 0, _ULP / 2 * np.abs(value))


def _with_error(node: Expr, given: Mapping[Expr, tuple[Floats, Floats]]) -> tuple[Any, Any]:
    value: Any
    error: Any
    if node in given:
        return given[node]
    if node.is_Atom:
        return _given(np.array(float(node)))
    if isinstance(node, sympy.Piecewise):
        value, error = np.nan, np.nan
        for piece, when in reversed(node.args):
            holds, is_sure = True, True
            if when is not sympy.true:
                (high, first), (low, second) = (_with_error(x, given) for x in (when.gts, when.lts))
                holds = high >= low if "=" in when.rel_op else high > low
                is_sure = np.abs(high - low) >= 2 * (first + second)
            found, own = _with_error(piece, given)
            value, error = np.where(holds, found, value), np.where(holds, own, error)
            error = np.where(is_sure, error, np.nan)
        return value, error
    if (function := _ELEMENTARY.get(node.func) or _special(node.func)) is None:
        return np.nan, np.nan
    arguments, errors = zip(*(_with_error(argument, given) for argument in node.args), strict=True)
    value = function(*arguments)
    if node.is_Add:
        rounding = _ULP * (np.abs(value) if len(arguments) == 2 else sum(map(np.abs, arguments)))
    elif node.func in _ELEMENTARY:
        rounding = _ULP * np.abs(value) + _UNDERFLOW
    else:  # measured against balls
        lost = 200 + 3 * np.abs(np.log(np.abs(value))) + 3 * np.minimum(arguments[0], 200)
        rounding = _ULP * lost * np.abs(value) + _UNDERFLOW
        errors = (*errors[:-1], errors[-1] + _ULP * np.abs(arguments[-1]))
    for index, error in enumerate(errors):
        if np.any(error):
            moved = (*arguments[:index], arguments[index] + _NUDGE * error, *arguments[index + 1 :])
            rounding = rounding + np.abs(function(*moved) - value) / _NUDGE
    return value, rounding
