"""The trace of an expression with tied functions in floats: a moment −∮ zᵏ·S(z) dz/(2πi)."""

import math
from functools import lru_cache

import numpy as np

from symrm.errors import AccuracyError
from symrm.limits.functions.tied.approximant_law import approximant_law, as_moments
from symrm.limits.planner import Planner
from symrm.matrices.expression import Matrix, split_coefficient
from symrm.numerics.arrays import ComplexArray

_BITS = 38, 50, 62  # of the approximants. Each has other poles, and so other rounding errors
_SAME = 1e-10  # relative; a coarser one that is so close leaves the finer one with 12 digits
_HIGHEST_ORDER = 6  # each loses as many digits as the circle is wider than the law
_NODES = 8  # of the trapezoid rule on the upper half of a circle, for each two orders
_FIRST_RADIUS = 12  # in units of the law's size, for so few nodes
_RADII = 5  # that are tried, each twice the last
_MASS_ERROR = 2e-13  # the rule adds a high moment to the mass, and the next to the mean


def trace_in_floats(matrix: Matrix, planner: Planner) -> complex | None:
    """Return the trace of a numeric limit expression, or None if floats do not settle."""
    coefficient, rest = split_coefficient(matrix)
    parts, order = as_moments(rest)
    previous: complex = np.nan
    for bits in _BITS if order <= _HIGHEST_ORDER else ():
        try:
            value = sum(unit * _moment(x, order, bits, planner) for unit, x in parts.items())
        except AccuracyError:
            return None
        if abs(value - previous) < _SAME * abs(value):
            return complex(coefficient) * value
        previous = value
    return None


def _moment(matrix: Matrix, order: int, bits: int, planner: Planner) -> float:
    z, terms = _circle(matrix, math.ceil(order / 2), bits, planner)
    return float((terms * z**order).real.mean())


@lru_cache(maxsize=8)
def _circle(
    matrix: Matrix, density: int, bits: int, planner: Planner
) -> tuple[ComplexArray, ComplexArray]:
    """Return nodes z round the spectrum, and −z·S there. More nodes allow a narrower circle."""
    spectrum, count = approximant_law(matrix, bits, planner).plain, _NODES * density
    size = abs(spectrum.system.centre) + spectrum.system.scale
    turns = np.exp(1j * np.pi * (np.arange(count) + 0.5) / count)
    for doublings in range(_RADII):
        z = _FIRST_RADIUS ** (1 / density) * 2**doublings * size * turns
        terms = -z * spectrum.estimate(z)[0]
        if abs(terms.real.mean() - 1) < _MASS_ERROR:
            return z, terms
    raise AccuracyError("No circle holds the spectrum.")
