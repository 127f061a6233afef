"""Edges of a noise spectrum at a finite size, and their Tracy–Widom scales, in floats.

The edges are the critical values of the map ψ of `outlier_map`; the scales are El Karoui's
(Ann. Probab. 35, 2007). With both sizes of a real matrix less 1/2 they are Ma's for white noise.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from symrm.exact.arrays import Floats
from symrm.exact.state import cached_property

# The mean and the variance of the Tracy–Widom laws; tests compare them with the laws' own.
TRACY_WIDOM_MOMENTS = {1: (-1.2065, 1.6078), 2: (-1.7711, 0.8132)}


class Edge(NamedTuple):
    threshold: float  # the population eigenvalue that lands here
    position: float
    scale: float  # negative at the lower end of a bulk


class Opening(NamedTuple):
    """A wide gap between two bulks, and the eigenvalue at which ψ is steepest in it."""

    below: Edge
    above: Edge
    steepest: float


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """Noise whose covariance has the positive, increasing `points` with these `weights`."""

    points: Floats
    weights: Floats
    ratio: float

    def _moment(self, a: Any, power: int) -> Any:
        """Return γ∫ (t/(a − t))^power dH."""
        return (
            self.ratio * (self.points / np.subtract.outer(a, self.points)) ** power @ self.weights
        )

    def lift(self, a: Any) -> Any:
        """Return ψ(a) − a."""
        return a * self._moment(a, 1)

    def slope(self, a: Any) -> Any:
        return 1 - self._moment(a, 2)

    def _critical_point(self, index: int, inside: float) -> float:
        """Return the zero of ψ' between a point of the population and one where ψ' > 0."""
        from scipy.optimize import brentq

        pole = self.points[index]
        near = pole * (1 + np.sign(inside - pole) * (self.ratio * self.weights[index]) ** 0.5 / 2)
        return brentq(self.slope, near, inside, xtol=1e-14 * pole)

    def _edge(self, a: float, samples: float) -> Edge:
        return Edge(a, a + self.lift(a), a * np.cbrt((1 + self._moment(a, 3)) / samples**2))

    @cached_property
    def threshold(self) -> float:
        if self.points.size == 1:
            return self.points[0] * (1 + self.ratio**0.5)
        return self._critical_point(-1, self.points[-1] * (1 + 2 * self.ratio**0.5))

    def top(self, samples: float) -> Edge:
        return self._edge(self.threshold, samples)

    def openings(self, samples: float) -> list[Opening]:
        """Return the gaps in which an outlier can be told from the eigenvalues at both edges."""
        if self.points.size == 1:  # which spares white noise the import
            return []
        from scipy.optimize import minimize_scalar

        pull = np.cbrt(self.weights * self.points**2)
        possible = self.ratio * (pull[:-1] + pull[1:]) ** 3 < np.diff(self.points) ** 2
        found = []
        for index in np.flatnonzero(possible).tolist():
            low, high = self.points[index : index + 2]
            options = {"xatol": 1e-6 * (high - low)}
            best = minimize_scalar(self._moment, bounds=(low, high), args=(2,), options=options)
            if best.fun < 1:
                ends = (self._critical_point(side, best.x) for side in (index, index + 1))
                below, above = (self._edge(a, samples) for a in ends)
                if above.position - below.position > 4 * (below.scale - above.scale):
                    found.append(Opening(below, above, best.x))
        return found

    def eigenvalues_behind(self, outliers: Floats, openings: list[Opening]) -> Floats:
        """Invert ψ. From these starting points Newton's method never overshoots."""
        low, high = np.full_like(outliers, self.threshold), np.full_like(outliers, np.inf)
        a = np.maximum(outliers, low)
        for below, above, steepest in openings:
            inside = (below.position < outliers) & (outliers < above.position)
            low[inside], high[inside], a[inside] = below.threshold, above.threshold, steepest
        for _ in range(60):
            step = (a + self.lift(a) - outliers) / np.maximum(self.slope(a), 1e-300)
            a, previous = np.clip(a - step, low, high), a
            if (np.abs(a - previous) <= 1e-10 * a).all():
                break
        return a

    def narrowing(self, edge: Edge, beta: int, entries: float) -> float:
        """Return the factor by which dividing by the mean eigenvalue shrinks an edge's spread.

        The two move together; for white noise the quotient is independent of the mean.
        """
        mean, variance = TRACY_WIDOM_MOMENTS[beta]
        spread = variance * (edge.scale / (edge.position + mean * edge.scale)) ** 2
        first, second = self.weights @ self.points, self.weights @ self.points**2
        share = self.weights * (self.points / (edge.threshold - self.points)) ** 2
        along_edge = share @ self.points / share.sum()
        change = 2 * (second / first**2 - 2 * along_edge / first) / (beta * entries)
        return max(1 + change / spread, 0.1) ** 0.5
