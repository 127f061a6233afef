"""The search for features that fall between the nodes of a panel.

Where the nodes include both ends of a panel, a kink or a jump cannot hide between two of them. A
narrow bump can, so the interpolants are compared with the function at many more points.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from symrm.numerics.arrays import FloatArray
from symrm.numerics.chebyshev import Piecewise
from symrm.numerics.panels import chebyshev_rule

#: The last so many coefficients of an interpolant estimate its error; one may vanish by chance.
TAIL = 3
#: A value is missed if its error is this many times the estimate, and above the rounding error.
_MISSED_FACTOR, _ROUNDING_SHARE = 100, 1e-13
_INSET = 1e-9  # keeps the points of a cell off its ends, where the function may jump
_BATCH = 16384  # points, so that work arrays stay in the cache


@cache
def _places(terms: int, count: int) -> tuple[FloatArray, FloatArray]:
    """Return evenly spaced places in [0, 1], and the matrix from values at the nodes to those."""
    places = (np.arange(count) + 0.5) / count
    series = chebyshev.chebvander(2 * places - 1, terms - 1).T
    return places, chebyshev_rule(terms, ends=True).to_coefficients @ series


def missed_points(
    function: Callable[[FloatArray], Any],
    fitted: Piecewise,
    cells: tuple[FloatArray, FloatArray],
    count: int,
    negligible: Callable[[FloatArray], Any],
    extra: FloatArray | None = None,
) -> FloatArray:
    """Return, for each panel that has one, a point at which the interpolant misses the function.

    Each cell, given by its left end and its width, lies within a panel and is searched at `count`
    even steps. The `extra` points are tried too. An error up to `negligible` of a point passes.
    """
    coefficients, terms = np.abs(fitted.coefficients), len(fitted.coefficients)
    expected = _MISSED_FACTOR * coefficients[-TAIL:].max(axis=0)
    expected += _ROUNDING_SHARE * coefficients.sum(axis=0)
    left, width = (cells[0] + _INSET * cells[1])[:, None], (1 - 2 * _INSET) * cells[1][:, None]
    at_nodes = fitted(left + width * chebyshev_rule(terms, ends=True).nodes)
    places, spread = _places(terms, count)
    points = [np.empty(0) if extra is None else extra]
    errors = [np.empty(0) if extra is None else np.abs(function(extra) - fitted(extra))]
    for start in range(0, len(left), step := max(1, _BATCH // count)):
        rows = slice(start, start + step)
        grid = left[rows] + width[rows] * places
        misfit = np.abs(function(grid) - at_nodes[rows] @ spread)
        worst = np.arange(len(grid)), misfit.argmax(axis=1)  # a NaN counts as the largest
        points.append(grid[worst])
        errors.append(misfit[worst])
    point, error = np.concatenate(points), np.concatenate(errors)
    panel = np.searchsorted(fitted.breaks[1:-1], point, side="right")
    missed = ~(error <= np.maximum(expected[panel], negligible(point)))
    return point[missed][np.unique(panel[missed], return_index=True)[1]]
