"""Piecewise Chebyshev approximation of one real function, to a given absolute error."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from symrm.errors import AccuracyError
from symrm.exact.state import cached_property
from symrm.numerics.arrays import FloatArray

TERMS = 20
_ANGLES = math.pi * (np.arange(TERMS)[::-1] + 0.5) / TERMS
_NODES = (1 + np.cos(_ANGLES)) / 2  # increasing, inside (0, 1)
_TO_COEFFICIENTS = np.cos(np.outer(_ANGLES, np.arange(TERMS))) * (2 / TERMS)
_TO_COEFFICIENTS[:, 0] /= 2
_ROUNDING = 2.0**-52
_GOAL = 1e-12
_MOST_PANELS = 4000

# Takes one row of points for each panel; returns the values and their tolerance (broadcast).
Sampler = Callable[[FloatArray], tuple[FloatArray, Any]]


@dataclass(frozen=True)
class Piecewise:
    breaks: FloatArray
    coefficients: FloatArray  # one column for each panel

    @cached_property
    def _lists(self) -> tuple[list[float], list[list[float]]]:
        return self.breaks.tolist(), self.coefficients.T.tolist()

    def __call__(self, t: Any) -> Any:
        """Evaluate at an array, or at a float without NumPy's overhead."""
        if isinstance(t, float):
            breaks, columns = self._lists
            panel = bisect_right(breaks, t, 1, len(breaks) - 1) - 1
            return _clenshaw(columns[panel][::-1], breaks[panel], breaks[panel + 1], float(t))
        panels = np.searchsorted(self.breaks[1:-1], t, side="right") if len(self.breaks) > 2 else 0
        rows = (row.take(panels) for row in self.coefficients[::-1])
        return _clenshaw(rows, self.breaks[panels], self.breaks[panels + 1], t)

    def joined(self, right: "Piecewise") -> "Piecewise":
        breaks = np.concatenate([self.breaks, right.breaks[1:]])
        return Piecewise(breaks, np.hstack([self.coefficients, right.coefficients]))


def _clenshaw(descending: Any, low: Any, high: Any, t: Any) -> Any:
    x = ((t - low) - (high - t)) / (high - low)
    twice, current, previous = 2 * x, 0.0, 0.0
    for coefficient in descending:
        current, previous = coefficient + twice * current - previous, current
    return current - x * previous


def fit(
    sample: Sampler, breaks: Sequence[float], suspect: Callable[[float, float], bool] | None = None
) -> Piecewise:
    """Halve the panels until their last coefficients are within the tolerance.

    A panel for which `suspect` is true is halved without being sampled.
    """
    pending = list(pairwise(breaks))
    accepted: list[tuple[float, FloatArray, float]] = []
    while pending:
        if len(pending) + len(accepted) > _MOST_PANELS:
            raise AccuracyError("The density is too rough to tabulate to the promised accuracy.")
        rejected = [panel for panel in pending if suspect and suspect(*panel)]
        if trusted := [panel for panel in pending if panel not in rejected]:
            low, high = np.array(trusted).T
            values, tolerance = sample(low[:, None] + (high - low)[:, None] * _NODES)
            if not np.isfinite(values).all():
                raise AccuracyError("The density left the range of floats while being tabulated.")
            # Without the constant, the transform adds no rounding error of that size.
            level = values[:, TERMS // 2]
            coefficients = (values - level[:, None]) @ _TO_COEFFICIENTS
            coefficients[:, 0] += level
            allowed = (tolerance + 2 * _ROUNDING * np.abs(values)).max(axis=1)
            tail, before = (np.abs(coefficients[:, k : k + 2]).max(axis=1) for k in (TERMS - 2, 12))
            # While the coefficients still fall, halving is a cheap way to more digits.
            resolved = (tail <= allowed) & ((tail <= _GOAL) | (tail * 30 > before))
            for panel, column, good, error in zip(
                trusted, coefficients, resolved, allowed, strict=True
            ):
                if good:
                    accepted.append((panel[0], column, error))
                else:
                    rejected.append(panel)
        accepted.sort(key=lambda item: item[0])
        if suspect and not rejected:
            # A kink beyond a panel's outermost node shows only as a jump to its neighbour.
            stops = [*(start for start, _, _ in accepted[1:]), breaks[-1]]
            torn = {
                index + side
                for index, ((_, a, error), (_, b, other)) in enumerate(pairwise(accepted))
                if abs(a.sum() - b[::2].sum() + b[1::2].sum()) > 40 * max(error, other)
                for side in (0, 1)
            }
            rejected = [(accepted[index][0], stops[index]) for index in torn]
            accepted = [item for index, item in enumerate(accepted) if index not in torn]
        pending = sorted(half for a, b in rejected for half in ((a, (a + b) / 2), ((a + b) / 2, b)))
    return Piecewise(
        np.array([*(start for start, _, _ in accepted), breaks[-1]]),
        np.array([column for _, column, _ in accepted]).T.copy(),
    )
