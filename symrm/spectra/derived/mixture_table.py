"""The table of a mixture of many laws, which reads the tables of its parts.

A table of its own would have a stretch between any two edges, and ask every part about each.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symrm.exact.state import cached_property
from symrm.numerics.arrays import FloatArray
from symrm.numerics.scalar_roots import newton_roots
from symrm.spectra.spectrum import Spectrum
from symrm.spectra.table import DensityTable

_ON_A_STEP = 5e-13  # a level this close to that of a gap or an atom is taken to be it
_LAST_STEP = 1e-13  # a relative change of the mass that ends Newton's method


class MixtureTable(DensityTable):
    def __init__(
        self,
        spectrum: Spectrum,
        atoms: Callable[[], tuple[FloatArray, FloatArray, float]],
        parts: Sequence[tuple[DensityTable, float]],
    ) -> None:
        """`parts` are the tables with their weights."""
        super().__init__(spectrum, atoms)
        self._parts = parts

    def density(self, x: Any) -> Any:
        return sum(weight * table.density(x) for table, weight in self._parts)

    def mass_beside(self, x: Any, *, above: bool) -> Any:
        mass = sum(weight * table.mass_beside(x, above=above) for table, weight in self._parts)
        return np.minimum(mass / sum(weight for _, weight in self._parts), 1.0)

    @cached_property
    def _marks(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The atoms and ends in order, with the masses below each and up to each."""
        ends = [end.point.floats[0] for s in self.spectrum.stretches() for end in (s.left, s.right)]
        positions, masses, _ = self.atoms
        x = np.union1d(ends, positions)
        up_to = (x > 0).astype(float)
        up_to[np.isfinite(x)] = self.mass_beside(x[np.isfinite(x)], above=False)
        below = up_to.copy()
        below[x.searchsorted(positions)] -= masses
        return x, below, np.maximum.accumulate(up_to)

    def quantile(self, level: Any) -> Any:
        levels, (x, below, up_to) = np.atleast_1d(level), self._marks
        slack = _ON_A_STEP * np.minimum(levels, 1 - levels) + math.ulp(1) * levels
        after = up_to.searchsorted(levels - slack).clip(0, len(x) - 1)
        after[levels == 1] = len(x) - 1
        found = x[after]
        between = (levels < below[after] - slack) & (after > 0) | np.isinf(found)
        between &= (levels > 0) & (levels < 1)
        for above in False, True:
            if (rows := between & ((levels > 0.5) == above)).any():
                bracket = x[np.maximum(after[rows] - 1, 0)], x[after[rows]]
                found[rows] = self._between(levels[rows], *bracket, above=above)
        return found if np.ndim(level) else found[0]

    def _between(
        self, levels: FloatArray, low: FloatArray, high: FloatArray, *, above: bool
    ) -> FloatArray:
        """Newton's method on the logarithm of the mass on the lighter side."""
        if not np.isfinite([low, high]).all():
            # At the same level, the mixture's quantile lies among those of the parts.
            own = np.array([table.quantile(levels) for table, _ in self._parts])
            low, high = np.maximum(low, own.min(axis=0)), np.minimum(high, own.max(axis=0))
        wanted = 1 - levels if above else levels

        def step(x: FloatArray, rows: np.ndarray) -> tuple[FloatArray, FloatArray]:
            mass = self.mass_beside(x, above=above)
            with np.errstate(all="ignore"):
                excess = np.log(mass / wanted[rows]) * (-1 if above else 1)
                move = excess * mass / self.density(x)
            move = np.where(np.isfinite(move), move, np.sign(excess) * (high - low)[rows])
            return x - move, np.where(np.abs(excess) < _LAST_STEP, np.inf, np.spacing(np.abs(x)))

        return newton_roots(step, low / 2 + high / 2, low, high)
