"""Piecewise Chebyshev approximation of one real function, to a given absolute error."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symrm.errors import AccuracyError
from symrm.exact.state import cached_property
from symrm.numerics.arrays import BoolArray, FloatArray
from symrm.numerics.panels import PanelFitter, Panels, Sampler, chebyshev_rule
from symrm.numerics.rounding import ROUNDING

_TERMS = 20
_MOST_PANELS = 4000
_GOAL = 1e-12  # up to which halving goes on past the tolerance, while it gains digits cheaply
# It does so while the last two coefficients are this many times smaller than the two from here.
_STILL_FALLING, _EARLIER = 30, 12
_RIPPLE = 1e-13  # smaller last coefficients are rounding
_BALANCE = 3  # of the widths of neighbours; halving towards a singular point gives 2
_JUMP = 40  # tolerances between the ends of two neighbours; the errors of 2·20 terms may add up
_TOO_ROUGH = "The density is too rough to tabulate to the promised accuracy."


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
    """Halve the panels until their last coefficients are within the sampler's noise.

    A panel for which `suspect` is true is halved without being sampled.
    """

    def checked(t: FloatArray) -> tuple[FloatArray, FloatArray]:
        values, tolerance = sample(t)
        if not np.isfinite(values).all():
            raise AccuracyError("The density left the range of floats while being tabulated.")
        return values, tolerance + 4 * ROUNDING * np.abs(values)

    def trusted(low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray, np.ndarray]:
        pending = list(zip(low.tolist(), high.tolist(), range(len(low)), strict=True))[::-1]
        found = []
        for _ in range(2 * _MOST_PANELS):
            a, b, row = panel = pending.pop()
            if suspect and suspect(a, b):
                pending += [((a + b) / 2, b, row), (a, (a + b) / 2, row)]
            else:
                found.append(panel)
            if not pending:
                low, high, rows = map(np.array, zip(*found, strict=True))
                return low, high, rows
        raise AccuracyError(_TOO_ROUGH)

    fitter = PanelFitter(chebyshev_rule(_TERMS), checked, _MOST_PANELS, _TOO_ROUGH, trusted)
    panels = fitter.fit(breaks, _too_rough)
    while suspect and (torn := _beside_jumps(panels) | _beside_finer(panels)).any():
        panels = fitter.refine(panels, torn, _too_rough)
    return Piecewise(panels.breaks, panels.coefficients.T.copy())


def _too_rough(panels: Panels) -> BoolArray:
    """A series that has stopped falling may hold a ripple that is too fine for its nodes. Its last
    two terms are then small only by chance, so all the later ones count."""
    tail = panels.tail(2)
    earlier = np.abs(panels.coefficients[:, _EARLIER : _EARLIER + 2]).max(axis=1)
    is_falling = tail * _STILL_FALLING <= earlier
    level = np.where(is_falling | (tail < _RIPPLE), tail, panels.tail(_TERMS - _EARLIER))
    return (level > panels.noise) | (is_falling & (tail > _GOAL))


def _beside_finer(panels: Panels) -> BoolArray:
    """Detail that made a neighbour narrow may reach into a panel, and slip between its nodes."""
    widths = np.r_[np.inf, panels.width, np.inf]
    is_wide = panels.width > _BALANCE * np.minimum(widths[:-2], widths[2:])
    return is_wide & (panels.tail(_TERMS - _EARLIER) > _GOAL)


def _beside_jumps(panels: Panels) -> BoolArray:
    """A kink beyond a panel's outermost node shows only as a jump to its neighbour."""
    even, odd = (panels.coefficients[:, parity::2].sum(axis=1) for parity in (0, 1))
    allowed = _JUMP * np.maximum(panels.noise[:-1], panels.noise[1:])
    jumps = np.abs((even + odd)[:-1] - (even - odd)[1:]) > allowed
    return np.append(jumps, False) | np.append(False, jumps)
