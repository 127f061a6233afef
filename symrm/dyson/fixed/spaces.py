"""Where the given matrices of one size act: the coordinates, and their weights in a trace.

Dense matrices have their own coordinates. Diagonal ones need only a point for each joint value, or
the nodes of a quadrature where they are functions of the position.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from symrm.laws import Law
from symrm.laws.discrete import as_discrete
from symrm.matrices.fixed import Diagonal, midpoints
from symrm.numerics.arrays import FloatArray
from symrm.numerics.panels import PanelFitter, Panels, chebyshev_rule, gauss_panels

_SAME_END = 1e-14  # two values that end this close together end at one place
# The nodes on a panel, and the factors of 3 by which panels shrink towards 0 and towards any other
# break, where floats end at 1e-14. What the coarse rule gives differs by more than the fine errs.
_RULES = {True: (16, 120, 29), False: (11, 90, 24)}
_EVEN_PANELS = 64  # at least, since a resolvent can peak anywhere along the diagonal
_FIT_TERMS, _FIT, _NARROWEST, _MOST_PANELS = 17, 1e-9, 1e-13, 4_000


class Space(NamedTuple):
    """Positions in (0, 1) along the diagonal. Without weights, all count alike."""

    positions: FloatArray
    weights: FloatArray | None = None
    is_quadrature: bool = False


def diagonal_space(letters: Sequence[Diagonal], fine: bool) -> Space:
    """Return the points that integrate functions of some diagonal matrices."""
    ends = [_ends(letter) for letter in letters]
    smooth = [letter for letter in letters if not _has_steps(letter)]
    breaks = np.append(0, ends[0])
    if any(not np.array_equal(own, ends[0]) for own in ends):
        breaks = np.unique(np.concatenate([[0], *ends]))
    breaks = breaks[np.append(np.diff(breaks) > _SAME_END, True)]
    breaks[0] = 0
    if not smooth:
        return Space((breaks[1:] + breaks[:-1]) / 2, np.diff(breaks))
    singular = np.unique(np.concatenate([[0], *map(_ends, smooth)]))
    terms, *levels = _RULES[fine]
    graded = [
        end + (other - end) / 3.0 ** np.arange(1, levels[bool(end)])
        for pair in pairwise(singular)
        for end, other in (pair, pair[::-1])
    ]
    breaks = np.unique(np.concatenate([breaks, *graded, np.linspace(0, 1, _EVEN_PANELS + 1)]))
    for letter in smooth:
        breaks = breaks if isinstance(letter.values, Law) else _around_kinks(letter, breaks)
    nodes, weights = gauss_panels(breaks, terms)
    return Space(np.minimum(nodes, np.nextafter(1, 0)), weights, True)


def whole_space(dimension: int) -> Space:
    return Space(midpoints(dimension))


def _has_steps(letter: Diagonal) -> bool:
    return letter.is_listed or (isinstance(letter.values, Law) and bool(as_discrete(letter.values)))


def _ends(letter: Diagonal) -> FloatArray:
    """Return the positions in (0, 1] at which the values are known not to be smooth."""
    if letter.is_listed:
        return letter.ends()
    if not isinstance(law := letter.values, Law):
        return np.ones(1)
    if discrete := as_discrete(law):
        return np.append(np.cumsum(discrete.weight_array)[:-1], 1)
    points, masses, _ = law.atom_arrays
    edges = np.array([float(x) for interval in law.support() for x in interval])
    above = law.cdf(points) if len(points) else points
    found = np.concatenate([law.cdf(edges[np.isfinite(edges)]), above, above - masses])
    found = np.unique(found[(found > _NARROWEST) & (found < 1 - _NARROWEST)])
    return np.append(found, 1)


def _around_kinks(letter: Diagonal, breaks: FloatArray) -> FloatArray:
    """Halve the inner panels until the function is a polynomial on each."""

    def sample(points: FloatArray) -> tuple[FloatArray, float]:
        return letter.at(points.ravel()).reshape(points.shape), 0.0

    def too_rough(panels: Panels) -> np.ndarray:
        size = np.abs(panels.values).max(axis=1)
        # Beside 1, rounding the position alone changes a singular function by this share.
        rounding = np.finfo(float).eps / (1 - panels.high)
        # Beside a zero it does so by the slope times that rounding.
        slope = np.ptp(panels.values, axis=1) / panels.width
        least = _SAME_END * np.median(size) + 8 * np.finfo(float).eps * panels.high * slope
        is_rough = panels.tail(2) > (_FIT + rounding) * size + least
        return np.asarray(is_rough & (panels.width > _NARROWEST * panels.high))

    refusal = f"The function of {letter.name} is too rough to integrate. Give a list of values."
    fitter = PanelFitter(chebyshev_rule(_FIT_TERMS, ends=True), sample, _MOST_PANELS, refusal)
    return np.concatenate([[0], fitter.fit(breaks[1:-1], too_rough).breaks, [1]])
