"""Formulas on floats, arrays and mpmath numbers. The code that ``lambdify`` writes calls these."""

import cmath
import math
import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import mpmath
import numpy as np
import sympy
from flint import acb, fmpq
from sympy import Expr, Symbol

from symrm.errors import AccuracyError, InputError, SizeLimitError, SymrmError
from symrm.exact.arrays import as_numbers
from symrm.exact.formulas.cases import POLE, DomainError, as_shown
from symrm.exact.formulas.enclosures import FAR, value_at
from symrm.exact.formulas.floats import trusted_floats
from symrm.exact.formulas.formula import guarded
from symrm.exact.formulas.substitution import substitute
from symrm.exact.isolation import isolated
from symrm.exact.numbers import as_exact, float_to_fraction, require_numeric, to_fmpq
from symrm.progress import progress

Refused = Callable[[SymrmError], float]  # gives the value at a point that is refused, or raises

_FLOAT_BITS = 56
_FEW = 8  # points, for which balls are quicker than arrays
_MANY = 200  # doubtful points, which take as long as one exact substitution

_unpickled = lru_cache(maxsize=64)(pickle.loads)


def _exact(x: Any) -> Any:
    """Return a finite number as a fraction or a SymPy number, and for ∞ one past all floats."""
    if x in (math.inf, -math.inf):
        return FAR if x > 0 else -FAR
    if isinstance(x, float):
        return fmpq(*float_to_fraction(x).as_integer_ratio())
    exact = as_exact(x, "A value", real=False)
    require_numeric(exact.free_symbols, "A formula on floats")
    return to_fmpq(exact) if exact.is_Rational else exact


def _not_a_number(error: SymrmError) -> float:
    return math.nan


def _ball(formula: Expr, values: Mapping[Symbol, Any], bits: int, refused: Refused) -> Any:
    """Return the value at one point."""
    if any(x != x for x in values.values()):
        return math.nan
    exact = {symbol: _exact(x) for symbol, x in values.items()}
    try:
        ball = value_at(formula, exact, bits, as_float=bits == _FLOAT_BITS)
        infinite = [s for s, x in values.items() if x in (math.inf, -math.inf)]
        if infinite and 0 < abs(complex(ball)) < math.inf:  # a logarithm has not settled yet
            farther = exact | {s: exact[s] * FAR**k for k, s in enumerate(infinite, 1)}
            if not cmath.isclose(complex(ball), complex(value_at(formula, farther, bits))):
                raise POLE.error()
        return ball
    except SizeLimitError:
        raise
    except (InputError, AccuracyError) as error:
        return refused(error)


def _float(formula: Expr, values: Mapping[Symbol, Any], refused: Refused) -> float | complex:
    ball = _ball(formula, values, _FLOAT_BITS, refused)
    return complex(ball) if isinstance(ball, acb) else float(ball)


def in_floats(formula: Expr, values: Mapping[Symbol, Any], refused: Refused = _not_a_number) -> Any:
    """Return a formula at numbers or arrays, which broadcast. Outside its domain it is NaN."""
    given = {symbol: _checked(x, symbol) for symbol, x in values.items()}
    shape = np.broadcast_shapes(*(x.shape for x in given.values() if isinstance(x, np.ndarray)))
    if not shape:
        return np.array(_float(formula, given, refused))[()]
    flat = {
        symbol: np.broadcast_to(x, shape).ravel() if isinstance(x, np.ndarray) else x
        for symbol, x in given.items()
    }
    found = _on_flat_arrays(formula, flat, math.prod(shape), refused)
    return (found if found.imag.any() else found.real).reshape(shape)


def _checked(x: Any, symbol: Symbol) -> Any:
    """Return an array of floats, or a single number with all its digits."""
    if isinstance(x, float) or (np.ndim(x) == 0 and not isinstance(x, np.ndarray | np.generic)):
        return x
    array = as_numbers(x, f"The value of {symbol}")
    return array if array.ndim else array.item()


def _on_flat_arrays(
    formula: Expr, values: Mapping[Symbol, Any], size: int, refused: Refused
) -> Any:
    found, doubtful = np.full(size, np.nan), np.ones(size, bool)
    singles = {s: x for s, x in values.items() if not isinstance(x, np.ndarray)}
    arrays = {s: x for s, x in values.items() if s not in singles}
    if any(x != x for x in singles.values()):
        return found
    exact = {s: as_exact(_exact(x), real=False) for s, x in singles.items()}
    if size > _FEW:
        found, doubtful = trusted_floats(formula, exact, arrays, size)
    count, arrays = int(doubtful.sum()), {s: x[doubtful] for s, x in arrays.items()}
    if singles and count > _MANY:  # at λ = 0, say, one limit serves a whole array of ratios
        with suppress(InputError):
            shorter = substitute(formula, exact)
            return _merged(found, doubtful, _on_flat_arrays(shorter, arrays, count, refused))
    columns = {s: x.tolist() for s, x in arrays.items()}
    points = (singles | {s: x[k] for s, x in columns.items()} for k in range(count))
    mended = [_float(formula, point, refused) for point in progress(points, "Values", count)]
    return _merged(found, doubtful, np.array(mended))


def _merged(found: Any, doubtful: Any, mended: Any) -> Any:
    found = found.astype(np.result_type(found, mended), copy=False)
    found[doubtful] = mended
    return found


@isolated
def on_arrays(held: bytes, *values: Any) -> Any:
    """Evaluate a pickled formula on numbers or arrays. SymPy values give a SymPy result."""
    formula, symbols = _unpickled(held)
    given = dict(zip(symbols, values, strict=True))
    if not any(isinstance(x, Expr) for x in values) or any(map(np.ndim, values)):
        return in_floats(formula, given)
    try:
        return guarded(as_shown(formula), formula).subs(given, simultaneous=True)
    except DomainError:
        return sympy.nan


@isolated
def on_mpmath_numbers(held: bytes, *values: Any) -> Any:
    """The same for single numbers, at mpmath's precision."""
    formula, symbols = _unpickled(held)
    ball = _ball(
        formula, dict(zip(symbols, values, strict=True)), mpmath.mp.prec + 4, _not_a_number
    )
    if isinstance(ball, float) or not ball.is_finite():
        return mpmath.mpf(float(ball))
    real, imaginary = (
        mpmath.mpf(tuple(map(int, x.mid().man_exp()))) for x in (ball.real, ball.imag)
    )
    return mpmath.mpc(real, imaginary) if imaginary else real
