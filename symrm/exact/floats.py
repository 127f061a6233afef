"""Which number a binary float stands for.

Nobody who types 0.1 means 3602879701896397/2⁵⁵. So a float, of any width, is the decimal that it
prints as, or the simple fraction that it was rounded from. Print options have no say in that.
"""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SIMPLE_DENOMINATOR = 10**6  # such fractions are 1e-12 apart, and few floats are one by chance
_FULL_DIGITS = 15  # a float that prints this many digits was computed, not typed
_EXACT_POWERS = 10.0 ** np.arange(23)  # the powers of ten that a float64 holds exactly
_CHUNK = 16384  # work arrays of this length stay in the cache
# A decimal must be this much shorter than the binary form, or it rounds to that by chance.
_SHORTER_BY_BITS = 6


def float_to_fraction(value: float | np.floating[Any]) -> Fraction:
    """Return the decimal that a float prints as, or the simple fraction that it stands for.

    Examples
    --------
    >>> float_to_fraction(0.1), float_to_fraction(1 / 3), float_to_fraction(np.float32(0.7))
    (Fraction(1, 10), Fraction(1, 3), Fraction(7, 10))
    """
    if not isinstance(value, float):
        if (double := float(widened(np.array(value)))) != value and value.itemsize > 8:
            return Fraction(Decimal(np.format_float_scientific(value, unique=True)))
        value = double
    decimal = Decimal(float.__repr__(value))
    printed = Fraction(decimal)
    if len(decimal.as_tuple().digits) >= _FULL_DIGITS:
        simple = printed.limit_denominator(_SIMPLE_DENOMINATOR)
        if float(simple) == value:
            return simple
    return printed


def widened(array: NDArray[Any]) -> NDArray[np.float64]:
    """Return floats as float64; a narrower one becomes the shortest decimal that rounds to it.

    Examples
    --------
    >>> widened(np.array([0.1, 0.7], np.float32)).tolist()
    [0.1, 0.7]
    """
    with np.errstate(all="ignore"):
        if array.itemsize >= 8:
            return array.astype(np.float64, copy=False)
        flat, wide = array.ravel(), np.empty(array.size)
        for start in range(0, flat.size, _CHUNK):
            wide[start : start + _CHUNK] = _shortest_decimals(flat[start : start + _CHUNK])
    return wide.reshape(array.shape)


def _shortest_decimals(narrow: NDArray[Any]) -> NDArray[np.float64]:
    """Round to ever fewer digits, and keep the last result that rounds back."""
    kind, binary = np.finfo(narrow.dtype), narrow.astype(np.float64)
    most = kind.precision + 3  # this many digits always round back
    places = most - 1 - np.floor(np.log10(np.abs(binary)))
    # A whole number over an exact power of ten is rounded once, so it is the decimal's float.
    usual = (places >= 3) & (places < len(_EXACT_POWERS)) & (np.abs(narrow) >= kind.tiny)
    scale, shortest = _EXACT_POWERS[np.where(usual, places, 3).astype(np.intp)], binary
    for _ in range(kind.precision, most + 1):
        decimal = np.rint(binary * scale) / scale
        shortest = np.where(decimal.astype(narrow.dtype) == narrow, decimal, shortest)
        scale /= 10
    others = np.flatnonzero(~usual & np.isfinite(binary) & (binary != 0))
    shortest[others] = [float(np.format_float_scientific(x, unique=True)) for x in narrow[others]]
    return shortest


def binary_to_fraction(mantissa: int, exponent: int, precision: int) -> Fraction:
    """Return the number that an mpmath float of some precision stands for, given an odd mantissa.

    That is its exact value, unless a decimal or a simple fraction that is clearly shorter to write
    rounds to it.

    Examples
    --------
    >>> binary_to_fraction(3602879701896397, -55, 53)
    Fraction(1, 10)
    >>> 2 - binary_to_fraction(2**51 - 1, -50, 53) == Fraction(1, 2**50)
    True
    """
    exact, length = mantissa * Fraction(2) ** exponent, mantissa.bit_length()
    if (room := length - _SHORTER_BY_BITS) <= 0:
        return exact
    half_ulp = Fraction(2) ** (exponent + length - max(precision, length) - 1)
    magnitude = math.log10(abs(mantissa)) + exponent * math.log10(2)
    unit = Fraction(10) ** (math.floor(magnitude) + 1 - int(room * math.log10(2)))
    if abs((decimal := round(exact / unit) * unit) - exact) <= half_ulp:
        return decimal
    simple = exact.limit_denominator(_SIMPLE_DENOMINATOR)
    is_short = (simple.numerator * simple.denominator).bit_length() <= room
    return simple if is_short and abs(simple - exact) <= half_ulp else exact
