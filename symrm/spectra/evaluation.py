"""The door for points: numbers and arrays in, floats or mpmath numbers of the same shape out."""

import math
from collections.abc import Callable
from typing import Any

import mpmath
import numpy as np
import sympy
from sympy import Expr

from symrm.errors import InputError
from symrm.exact.arrays import as_floats
from symrm.exact.numbers import as_exact


def is_symbolic(x: Any) -> bool:
    return isinstance(x, Expr) and bool(x.free_symbols)


def on_line(x: Any, function: Callable[[Any], Any], at_infinity: tuple[float, float]) -> Any:
    """Apply a function of a finite float, or of a flat array of them, to what a user passed."""
    if isinstance(x, float) and math.isfinite(x):
        return np.float64(function(float(x)))
    points = as_floats(x, "x", finite=False)
    if points.ndim == 0 and math.isfinite(points):
        return np.float64(function(float(points)))
    flat = points.ravel()
    finite = np.isfinite(flat)
    if finite.all():
        return function(flat).reshape(points.shape)
    values = np.where(np.isnan(flat), math.nan, np.where(flat < 0, *at_infinity))
    values[finite] = function(flat[finite])
    return values.reshape(points.shape)[()]


def on_plane(z: Any, function: Callable[[Any], Any], at_infinity: float = 0.0) -> Any:
    """Apply a function of a flat, finite, complex array. Real values at real points are floats."""
    try:
        points = np.asarray(z)
        if points.dtype.kind not in "biufcO" or any(
            isinstance(p, str | None) for p in points.flat[: points.size * (points.dtype == object)]
        ):
            raise TypeError
        flat = points.astype(complex).ravel()
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"The argument must be a number or an array of numbers, but got {repr(z)[:80]}."
        ) from error
    finite = np.isfinite(flat)
    values = np.where(np.isinf(flat), at_infinity, math.nan).astype(complex)
    values[finite] = function(flat[finite])
    if points.dtype.kind != "c" and not flat.imag.any() and not values.imag.any():
        return values.real.reshape(points.shape).copy()[()]
    return values.reshape(points.shape)[()]


def to_digits(
    x: Any, function: Callable[[Expr], Any], at_infinity: tuple[float, float], *, real: bool = True
) -> Any:
    """Apply a function of one exact number. An array gives an array of objects."""

    def at(point: Any) -> Any:
        if isinstance(point, float | np.floating | mpmath.mpf) or point in (
            sympy.oo,
            -sympy.oo,
            sympy.nan,
        ):
            if point != point or point is sympy.nan:
                return mpmath.nan
            if abs(point) == math.inf:
                return mpmath.mpf(at_infinity[bool(point > 0)])
        elif isinstance(point, complex | np.complexfloating) and not np.isfinite(point):
            return mpmath.mpf(at_infinity[1]) if np.isinf(point) else mpmath.nan
        exact = as_exact(point, "The point", real=real)
        if exact.free_symbols:
            raise InputError(f"With dps= the point must be a number, but got {exact}.")
        return function(exact)

    points = x if isinstance(x, np.ndarray) else np.array(x, dtype=object)
    values = np.empty(points.shape, dtype=object)
    for index in np.ndindex(points.shape):
        values[index] = at(points[index])
    return values[()]
