"""Adaptive interpolation: panels are halved until a polynomial fits a function on each.

A `PanelRule` says where a panel is sampled. The caller says what counts as a fit, usually from
the last coefficients, which for an analytic function are about the error of the interpolant.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from flint import arb
from numpy.polynomial import legendre

from symrm.errors import AccuracyError
from symrm.exact.state import working_bits
from symrm.numerics.arrays import BoolArray, FloatArray


class PanelRule(NamedTuple):
    """Increasing nodes in [0, 1], the map from values there to a series, and weights of sum 1."""

    nodes: FloatArray
    to_coefficients: FloatArray
    weights: FloatArray

    def points(self, low: FloatArray, high: FloatArray) -> FloatArray:
        """Return a row of nodes for each panel."""
        points = low[:, None] + (high - low)[:, None] * self.nodes
        points[:, self.nodes == 1] = high[:, None]
        return points

    def coefficients(self, values: Any) -> Any:
        """Transform the last axis. The constant goes round, so it adds no rounding of its size."""
        level = values[..., len(self.nodes) // 2]
        coefficients = (values - level[..., None]) @ self.to_coefficients
        coefficients[..., 0] += level
        return coefficients


@cache
def chebyshev_rule(terms: int, *, ends: bool = False) -> PanelRule:
    """Chebyshev's series, from the zeros of Tₙ; with `ends`, from the extrema of Tₙ₋₁.

    Those include the ends of a panel, so no jump can hide beside one.
    """
    orders = np.arange(terms)
    angles = np.pi * (orders[::-1] / (terms - 1) if ends else (orders[::-1] + 0.5) / terms)
    transform = np.cos(np.outer(angles, orders)) * (2 / (terms - ends))
    transform[:, 0] /= 2
    if ends:
        transform[[0, -1], :] /= 2
        transform[:, -1] /= 2
    means = 1 / (1 - orders[::2] ** 2.0)  # of the even Tₖ over [−1, 1]
    return PanelRule((1 + np.cos(angles)) / 2, transform, transform[:, ::2] @ means)


@cache
def gauss_rule(terms: int) -> PanelRule:
    """Legendre's series, from Gauss's nodes. NumPy's own weights are several ulps off."""
    with working_bits(64):
        roots = [arb.legendre_p_root(terms, k, weight=True) for k in reversed(range(terms))]
        nodes, weights = np.array([((1 + x) / 2, w / 2) for x, w in roots], float).T
    transform = np.linalg.inv(legendre.legvander(2 * nodes - 1, terms - 1)).T.astype(float)
    return PanelRule(nodes, transform, weights)


def gauss_panels(breaks: FloatArray, terms: int = 16) -> tuple[FloatArray, FloatArray]:
    """Return the nodes and weights of Gauss's rule on each panel between the breaks."""
    rule, low, high = gauss_rule(terms), breaks[:-1], breaks[1:]
    return rule.points(low, high).ravel(), np.outer(high - low, rule.weights).ravel()


@dataclass(frozen=True)
class Panels:
    """The first axis of each field runs along the panels, from left to right."""

    low: FloatArray
    high: FloatArray
    depth: np.ndarray  # how often its first panel was halved
    values: Any  # the last axis runs along the nodes
    coefficients: Any
    noise: FloatArray  # as the sampler reported it, at its largest

    def __getitem__(self, index: Any) -> "Panels":
        return Panels(*(field[index] for field in vars(self).values()))

    @staticmethod
    def join(parts: list["Panels"]) -> "Panels":
        if len(parts) == 1:
            return parts[0]
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        whole = Panels(*map(np.concatenate, fields))
        return whole[np.argsort(whole.low)]

    @property
    def width(self) -> FloatArray:
        return self.high - self.low

    @property
    def breaks(self) -> FloatArray:
        return np.append(self.low, self.high[-1])

    def tail(self, count: int) -> FloatArray:
        """Return the largest of each panel's last coefficients."""
        return np.abs(self.coefficients[..., -count:]).reshape(len(self.low), -1).max(axis=1)


#: Takes a row of points for each panel. Returns the values, and their noise: a number, or an array
#: with a row for each panel.
Sampler = Callable[[FloatArray], tuple[Any, Any]]
#: Takes the ends of panels, and returns other ends with the row that each comes from.
Adjustment = Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray, np.ndarray]]


def _unchanged(low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray, np.ndarray]:
    return low, high, np.arange(len(low))


@dataclass(frozen=True)
class PanelFitter:
    """Past `most` panels, it raises an `AccuracyError` with the message `refusal`.

    `adjust` may cut, shrink or drop panels before they are sampled.

    >>> fitter = PanelFitter(chebyshev_rule(9), lambda x: (abs(x), 0))
    >>> fitter.fit([-1, 3], lambda panels: panels.tail(2) > 1e-14).breaks
    array([-1.,  0.,  1.,  3.])
    """

    rule: PanelRule
    sample: Sampler
    most: float = math.inf
    refusal: str = "The function is too rough to interpolate."
    adjust: Adjustment = _unchanged

    def measure(self, low: FloatArray, high: FloatArray, depth: Any = 0) -> Panels:
        """Sample the function on these panels."""
        depth = np.full(len(low), depth)
        values, noise = self.sample(self.rule.points(low, high))
        noise = noise.max(axis=1) if np.ndim(noise) else np.full(len(low), noise)
        return Panels(low, high, depth, values, self.rule.coefficients(values), noise)

    def fit(self, breaks: Any, too_rough: Callable[[Panels], BoolArray]) -> Panels:
        """Start from the panels between the breaks, and halve until none is too rough."""
        breaks = np.asarray(breaks, float)
        panels = self.measure(*self.adjust(breaks[:-1], breaks[1:])[:2])
        return self.refine(panels, too_rough(panels), too_rough)

    def refine(
        self,
        panels: Panels,
        chosen: BoolArray,
        too_rough: Callable[[Panels], BoolArray] | None = None,
    ) -> Panels:
        """Halve the chosen panels, and then any of the new ones that are too rough."""
        done, count = [], len(panels.low)
        while chosen.any():
            done.append(panels[~chosen])
            low, high, depth = panels.low[chosen], panels.high[chosen], panels.depth[chosen]
            if (count := count + len(low)) > self.most:
                raise AccuracyError(self.refusal)
            low, high, rows = self.adjust(*_halves(low, high))
            if not rows.size:
                return Panels.join(done)
            panels = self.measure(low, high, depth[rows // 2] + 1)
            if too_rough is None:
                break
            chosen = too_rough(panels)
        return Panels.join([*done, panels])


def _halves(low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the ends of both halves of each panel, in order."""
    ends = np.array([low, (low + high) / 2, high]).T
    return ends[:, :2].ravel(), ends[:, 1:].ravel()
