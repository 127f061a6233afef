"""A costly smooth function at many points, from its values at few."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.panels import PanelFitter, Panels, chebyshev_rule

_TOLERANCE = 2e-14  # relative to the scale; just above the rounding of the coefficients


def hermite_cubic(t: FloatArray, rise: Any, s0: Any, s1: Any) -> Any:
    """Hermite's cubic from 0 at t = 0 to `rise` at t = 1, with the slopes s0 and s1 there."""
    return t * rise + t * (1 - t) * ((1 - t) * (s0 - rise) + t * (rise - s1))


def local_quintic(
    nodes: FloatArray, values: ComplexArray, x: FloatArray
) -> tuple[ComplexArray, FloatArray, FloatArray]:
    """Interpolate each row through the three nodes on each side of x, in Newton's form.

    Return the values, their errors and the span of those nodes; NaN where one of them is missing.
    The error is the last term, or what that would be one node away if it vanishes by chance.
    """
    first, margin = nodes.searchsorted(x) + 1, np.full((1 + len(values), 4), np.nan)
    padded = np.hstack([margin, np.vstack([nodes, values]), margin])
    nodes, differences = padded[0].real, padded[1:]
    result, product = differences[:, first], np.ones(len(x))
    for order in range(1, 6):
        differences = np.diff(differences) * (1 / (nodes[order:] - nodes[:-order]))
        product *= x - nodes[first + order - 1]
        result += differences[:, first] * product
    last = np.fmax.reduce(np.abs(differences[:, first + np.array([[-1], [0], [1]])]), axis=1)
    errors = np.where(np.isnan(result), np.nan, np.abs(last * product))
    return result, errors, nodes[first + 5] - nodes[first]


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
