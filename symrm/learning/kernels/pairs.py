"""Pairs of vectors by their angle, and the interface of a dual activation on such pairs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symrm.exact.arrays import Floats
from symrm.exact.state import cached_property

Indices = NDArray[np.intp]

# A rounded cosine this near ±1 no longer gives the angle to 1e-14.
CLOSE = 1 - 1e-4


@dataclass(frozen=True)
class Pairs:
    """A block or a list of pairs; `first` and `second` index a list of norms, and broadcast.

    `close` holds the flat positions of the nearly parallel pairs, and `close_gap` their
    1 − |cosine| to full relative accuracy.
    """

    first: Indices
    second: Indices
    cosine: Floats
    close: Indices
    close_gap: Floats

    @classmethod
    def listed(cls, first: Indices, second: Indices, cosine: Floats) -> "Pairs":
        """Return pairs whose cosines are exact as they stand."""
        return cls(first, second, cosine, np.arange(cosine.size), 1 - np.abs(cosine))

    @classmethod
    def diagonal(cls, count: int) -> "Pairs":
        return cls.listed(np.arange(count), np.arange(count), np.ones(count))

    def indices(self, positions: Indices) -> tuple[Indices, Indices]:
        if self.cosine.ndim == 1:
            return self.first[positions], self.second[positions]
        rows, columns = np.divmod(positions, self.cosine.shape[1])
        return self.first[rows, 0], self.second[columns]

    def take(self, positions: Indices) -> "Pairs":
        cosine, gap = self.cosine.take(positions), self.gap.take(positions)
        return Pairs(*self.indices(positions), cosine, np.arange(cosine.size), gap)

    @cached_property
    def gap(self) -> Floats:
        gap = 1 - np.abs(self.cosine)
        gap.put(self.close, self.close_gap)
        return gap

    @cached_property
    def sine(self) -> Floats:
        return np.sqrt(self.gap * (2 - self.gap))

    @cached_property
    def supplement(self) -> Floats:
        """π minus the angle."""
        angle = np.arccos(-self.cosine)
        acute = 2 * np.arcsin(np.sqrt(self.close_gap / 2))
        angle.put(self.close, np.where(self.cosine.take(self.close) > 0, np.pi - acute, acute))
        return angle


class DualActivation(ABC):
    """E[σ(u)σ(v)] for centred Gaussians u and v, whose deviations are among given norms."""

    @abstractmethod
    def __call__(self, norms: Floats, pairs: Pairs) -> Floats:
        """Return a new array with the value for each pair."""

    def output_gap(self, norms: Floats, pairs: Pairs, sign: Floats) -> Floats | None:
        """Return 1 − sign·cos(σ(u), σ(v)) without cancellation, if the next layer needs that."""
        return None

    def formula(self, first: Any, second: Any, cosine: Any) -> Any:
        """Return the value at two SymPy deviations and a correlation, or None."""
        return None
