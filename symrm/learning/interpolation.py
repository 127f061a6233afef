"""A costly smooth function at many points, from its values at few."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from symrm.exact.arrays import Floats


def interpolated(
    function: Callable[[Floats], Floats], points: Floats, few: int = 0, degree: int = 20
) -> Floats:
    """Return the function at sorted, distinct points, to about 2e-14 of its scale.

    The function gives one column for each point, and its last row is the scale of the errors.
    An interval is halved until a Chebyshev interpolant fits, or it holds `few` of the points.
    So, unlike `laws.chebyshev.fit`, this never costs much more than all the values would.
    """
    if len(points) <= max(few, 2 * degree):
        return function(points)
    middle, radius = (points[-1] + points[0]) / 2, (points[-1] - points[0]) / 2
    nodes = chebyshev.chebpts1(degree + 1)
    values = function(middle + radius * nodes)
    series = np.linalg.solve(chebyshev.chebvander(nodes, degree), values.T)
    if np.abs(series[-2:]).max() <= 2e-14 * values[-1].min():
        return series.T @ chebyshev.chebvander((points - middle) / radius, degree).T
    cut = int(np.clip(np.searchsorted(points, middle), 1, len(points) - 1))
    return np.hstack(
        [interpolated(function, part, few, degree) for part in np.split(points, [cut])]
    )
