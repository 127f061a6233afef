"""Evaluation at points: numbers and arrays in, floats or mpmath numbers of the same shape out."""

import cmath
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import mpmath
import numpy as np
import sympy
from sympy import Expr

from symrm.errors import InputError, UnsupportedError
from symrm.exact.arrays import as_array, as_floats, as_numbers, finer_than_floats, is_short_integer
from symrm.exact.numbers import as_exact, to_sympy

FLOAT_DIGITS = 17  # these determine a float
# Rounding a point to a float matters if the next float changes the value by this share of it.
_SENSITIVE = 1e-12
_ULPS = 8  # the change is measured over so many floats, since a table rounds its own thresholds

# The same function to `FLOAT_DIGITS` digits, at an exact point.
Precise = Callable[[Expr], Any] | None


def is_symbolic(x: Any) -> bool:
    return isinstance(x, Expr) and bool(x.free_symbols)


def on_line(
    x: Any,
    function: Callable[[Any], Any],
    at_infinity: tuple[float, float],
    precise: Precise = None,
) -> Any:
    """Apply a function of a finite float, or of a flat array of them, to what a user passed.

    A point with more digits than a float goes to `precise` if those digits matter.
    """
    if math.isfinite(x) if isinstance(x, float) else is_short_integer(x):
        return np.float64(function(float(x)))
    points = as_floats(x, "x", finite=False)
    flat = points.ravel()
    finite = np.isfinite(flat)
    if finite.all():
        values = function(flat) if points.ndim else np.array([function(float(points))], float)
    else:
        values = np.where(np.isnan(flat), math.nan, np.where(flat < 0, *at_infinity))
        values[finite] = function(flat[finite])
    _mend_rounding(x, flat, values, function, precise)
    return values.reshape(points.shape)[()]


def on_plane(
    z: Any, function: Callable[[Any], Any], at_infinity: float = 0.0, precise: Precise = None
) -> Any:
    """Apply a function of a flat, finite, complex array. Real values at real points are floats."""
    points = as_numbers(z, "The argument")
    flat = points.astype(complex).ravel()
    finite = np.isfinite(flat)
    values = np.where(np.isinf(flat), at_infinity, math.nan).astype(complex)
    values[finite] = function(flat[finite])
    _mend_rounding(z, flat, values, function, precise)
    if points.dtype.kind != "c" and not values.imag.any():
        return values.real.reshape(points.shape).copy()[()]
    return values.reshape(points.shape)[()]


def _mend_rounding(
    given: Any, rounded: Any, values: Any, function: Callable[[Any], Any], precise: Precise
) -> None:
    """Replace the values at points such as 2 − 10⁻²⁰, whose float is the edge 2 itself."""
    if precise is None or not (finer := finer_than_floats(given, rounded)):
        return
    places = [index for index, _ in finer]
    points, found = rounded[places], values[places]
    step = _ULPS * np.spacing(np.abs(points.real))
    with np.errstate(invalid="ignore"):
        changes = [np.abs(function(points + side * step) - found) for side in (-1, 1)]
        steady = (np.maximum(*changes) <= _ULPS * _SENSITIVE * np.abs(found)) & np.isfinite(found)
    with suppress(UnsupportedError):  # a law that rests on floats tells no finer points apart
        for (index, exact), is_steady in zip(finer, steady, strict=True):
            if not is_steady:
                values[index] = precise(exact)


def to_digits(
    x: Any, function: Callable[[Expr], Any], at_infinity: tuple[float, float], *, real: bool = True
) -> Any:
    """Apply a function of one exact number. An array gives an array of objects."""

    def at(point: Any) -> Any:
        if to_sympy(point, "The point") in (sympy.oo, -sympy.oo, sympy.nan):
            number = complex(point)
            if not cmath.isinf(number):
                return mpmath.nan
            return mpmath.mpf(at_infinity[number != -math.inf])
        exact = as_exact(point, "The point", real=real)
        if exact.free_symbols:
            raise InputError(f"With dps= the point must be a number, but got {exact}.")
        return function(exact)

    points = as_array(x, "The point")
    values = np.empty(points.shape, dtype=object)
    for index in np.ndindex(points.shape):
        values[index] = at(points[index])
    return values[()]
