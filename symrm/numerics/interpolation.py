"""A costly smooth function at many points, from its values at few."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from symrm.numerics.arrays import FloatArray
from symrm.numerics.panels import PanelFitter, Panels, chebyshev_rule

_TOLERANCE = 2e-14  # relative to the scale; just above the rounding of the coefficients


def hermite_cubic(t: FloatArray, rise: Any, s0: Any, s1: Any) -> Any:
    """Hermite's cubic from 0 at t = 0 to `rise` at t = 1, with the slopes s0 and s1 there."""
    return t * rise + t * (1 - t) * ((1 - t) * (s0 - rise) + t * (rise - s1))


def interpolated(
    function: Callable[[FloatArray], FloatArray], points: FloatArray, few: int = 0, degree: int = 20
) -> FloatArray:
    """Return the function at sorted, distinct points, to about 2e-14 of its scale.

    The function gives one column for each point, and its last row is the scale of the errors.
    A panel with no more than `few` of the points, or than twice the degree, is not interpolated.
    So this never costs much more than all the values would.
    """
    if len(points) <= (few := max(few, 2 * degree)):
        return function(points)

    def around_many(low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray, np.ndarray]:
        first, last = points.searchsorted(low), points.searchsorted(high, "right") - 1
        rows = np.flatnonzero(last - first >= few)
        return points[first[rows]], points[last[rows]], rows

    def sample(nodes: FloatArray) -> tuple[FloatArray, float]:
        return np.array([function(row) for row in nodes]), 0

    def too_rough(panels: Panels) -> np.ndarray:
        return ~(panels.tail(2) <= _TOLERANCE * panels.values[:, -1].min(axis=1))

    fitter = PanelFitter(chebyshev_rule(degree + 1), sample, adjust=around_many)
    panels = fitter.fit(points[[0, -1]], too_rough)
    result, left = np.empty((panels.values.shape[1], len(points))), np.ones(len(points), bool)
    for low, high, series in zip(panels.low, panels.high, panels.coefficients, strict=True):
        inside = slice(points.searchsorted(low), points.searchsorted(high, "right"))
        x = ((points[inside] - low) - (high - points[inside])) / (high - low)
        result[:, inside], left[inside] = series @ chebyshev.chebvander(x, degree).T, False
    if left.any():
        result[:, left] = function(points[left])
    return result
