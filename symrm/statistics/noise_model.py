"""Edges of a noise spectrum at a finite size, and their Tracy–Widom scales, in floats.

The edges are the critical values of the inverse map ψ; the scales are El Karoui's
(Ann. Probab. 35, 2007). With both sizes of a real matrix less 1/2 they are Ma's for white noise.
"""

from typing import NamedTuple

import numpy as np

from symrm.exact.arrays import Floats
from symrm.spectra.inverse_map.population import InverseMap

# The mean and the variance of the Tracy–Widom laws; tests compare them with the laws' own.
TRACY_WIDOM_MOMENTS = {1: (-1.2065, 1.6078), 2: (-1.7711, 0.8132)}
_WIDE = 4  # a gap of fewer Tracy–Widom scales is filled by the eigenvalues at its edges


class Edge(NamedTuple):
    threshold: float  # the population eigenvalue that lands here
    position: float
    scale: float  # negative at the lower end of a bulk


class NoiseModel(InverseMap):
    """Noise whose covariance has the positive, increasing `points` with these `weights`."""

    def _edges(self, samples: float) -> list[Edge]:
        a = self.critical_points
        scales = a * np.cbrt(a * self.bend(a) / 2 / samples**2)
        return list(map(Edge, a, self.edges, scales))

    def top(self, samples: float) -> Edge:
        return self._edges(samples)[-1]

    def openings(self, samples: float) -> list[tuple[Edge, Edge]]:
        """Return the gaps in which an outlier can be told from the eigenvalues at both edges."""
        inner = self._edges(samples)[1:-1]
        return [
            (below, above)
            for below, above in zip(inner[::2], inner[1::2], strict=True)
            if above.position - below.position > _WIDE * (below.scale - above.scale)
        ]

    def eigenvalues_behind(self, outliers: Floats, openings: list[tuple[Edge, Edge]]) -> Floats:
        """Invert ψ above the top edge and in the openings; elsewhere, return the top threshold."""
        apart = outliers > self.edges[-1]
        for below, above in openings:
            apart |= (below.position < outliers) & (outliers < above.position)
        behind = np.full_like(outliers, self.critical_points[-1])
        behind[apart] = self.preimage_in_gaps(outliers[apart])
        return behind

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
