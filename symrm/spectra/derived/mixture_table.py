"""The table of a mixture of many laws, which reads the tables of its parts.

A table of its own would have a stretch between any two edges, and ask every part about each.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from symrm.numerics.arrays import FloatArray
from symrm.numerics.scalar_roots import newton_roots
from symrm.spectra.curves.closed_forms import ClosedForm
from symrm.spectra.spectrum import Spectrum
from symrm.spectra.table import DensityTable

_ON_A_STEP = 5e-13  # a level this close to that of a gap or an atom is taken to be it
_LAST_STEP = 1e-13  # a relative change of the mass that ends Newton's method
_TAIL = 1e-3  # a smaller mass, or density in units of the law's width, is left to the tables
_QUANTILE_ERROR = 1e-12  # relative


class _Reading(NamedTuple):
    """The mass on one side of some points, the density there, and the error of that mass."""

    mass: FloatArray
    density: FloatArray
    error: FloatArray | float


class MixtureTable(DensityTable):
    def __init__(
        self,
        spectrum: Spectrum,
        atoms: Callable[[], tuple[FloatArray, FloatArray, float]],
        parts: Sequence[tuple[DensityTable, float]],
    ) -> None:
        """`parts` are the tables with their weights."""
        super().__init__(spectrum, atoms)
        self._parts, self._marks = parts, cache(self._find_marks)

    def density(self, x: Any) -> Any:
        return sum(weight * table.density(x) for table, weight in self._parts)

    def mass_beside(self, x: Any, *, above: bool) -> Any:
        mass = sum(weight * table.mass_beside(x, above=above) for table, weight in self._parts)
        return np.minimum(mass / sum(weight for _, weight in self._parts), 1.0)

    def _find_marks(self, *, above: bool) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the atoms and ends in order, and cdf or −sf just before each and at each."""
        ends = [end.point.floats[0] for s in self.spectrum.stretches() for end in (s.left, s.right)]
        positions, masses, _ = self.atoms
        x = np.union1d(ends, positions)
        at = (x > 0).astype(float) - above
        at[np.isfinite(x)] = self.mass_beside(x[np.isfinite(x)], above=above) * (-1) ** above
        before = at.copy()
        before[x.searchsorted(positions)] -= masses
        return x, before, np.maximum.accumulate(at)

    def quantile(self, level: Any, *, above: bool = False) -> Any:
        levels = np.atleast_1d(level)
        found = np.empty_like(levels)
        is_light = levels <= 0.5
        for rows, masses, side in (is_light, levels, above), (~is_light, 1 - levels, not above):
            if rows.any():
                slack = _ON_A_STEP * masses[rows] + math.ulp(1) * levels[rows]
                found[rows] = self._with_mass(masses[rows], slack, above=side)
        return found if np.ndim(level) else found[0]

    def _with_mass(self, masses: FloatArray, slack: FloatArray, *, above: bool) -> FloatArray:
        """Return the least points with these masses on one side, each at most 1/2."""
        x, before, at = self._marks(above=above)
        levels = -masses if above else masses
        after = at.searchsorted(levels - slack).clip(0, len(x) - 1)
        after[masses == 0] = len(x) - 1 if above else 0
        found = x[after]
        rows = ((levels < before[after] - slack) & (after > 0) | np.isinf(found)) & (masses > 0)
        if rows.any():
            bracket = x[np.maximum(after[rows] - 1, 0)], x[after[rows]]
            found[rows] = self._between(masses[rows], *bracket, above=above)
        return found

    def _between(
        self, wanted: FloatArray, low: FloatArray, high: FloatArray, *, above: bool
    ) -> FloatArray:
        if not np.isfinite([low, high]).all():
            # At the same level, the mixture's quantile lies among those of the parts.
            own = np.array([table.quantile(wanted, above=above) for table, _ in self._parts])
            low, high = np.maximum(low, own.min(axis=0)), np.minimum(high, own.max(axis=0))

        def read(x: FloatArray) -> _Reading:
            return _Reading(self.mass_beside(x, above=above), self.density(x), 0)

        return _points_with_mass(read, wanted, low, high, above=above)


def plain_quantiles(
    parts: Sequence[tuple[ClosedForm, float]], levels: FloatArray, mean: float, deviation: float
) -> FloatArray:
    """Solve −Im U(x)/π = level with no table. It is NaN in a tail, at an atom or beside a gap."""

    def read(x: FloatArray) -> _Reading:
        terms = [w * np.array(form.log_potential(x + 0j)) for form, w in parts]
        potential, error = np.sum(terms, axis=0)
        height = sum(w * form.estimate(x + 0j)[0].imag for form, w in parts)
        return _Reading(*np.abs([potential.imag, height, error]) / math.pi)

    found, is_plain = np.full_like(levels, np.nan), np.minimum(levels, 1 - levels) > _TAIL
    wanted = levels[is_plain]
    reach = np.full_like(wanted, deviation / math.sqrt(_TAIL))  # by Chebyshev's inequality
    with np.errstate(all="ignore"):
        x = _points_with_mass(read, wanted, mean - reach, mean + reach, _LAST_STEP * deviation)
        mass, density, error = read(x)
    is_sure = np.abs(mass - wanted) + error < _QUANTILE_ERROR * density * np.abs(x)
    found[is_plain] = np.where(is_sure & (density * deviation > _TAIL), x, np.nan)
    return found


def _points_with_mass(
    read: Callable[[FloatArray], _Reading],
    wanted: FloatArray,
    low: FloatArray,
    high: FloatArray,
    resolution: float = 0,
    *,
    above: bool = False,
) -> FloatArray:
    """Newton's method on the logarithm of the mass, between two bounds."""

    def step(x: FloatArray, rows: np.ndarray) -> tuple[FloatArray, FloatArray]:
        mass, density, error = read(x)
        with np.errstate(all="ignore"):
            excess = np.log(mass / wanted[rows]) * (-1 if above else 1)
            move = excess * mass / density
        move = np.where(np.isfinite(move), move, np.sign(excess) * (high - low)[rows])
        is_last = np.abs(excess) < _LAST_STEP + error / wanted[rows]
        return x - move, np.where(is_last, np.inf, np.spacing(np.abs(x)) + resolution)

    return newton_roots(step, low / 2 + high / 2, low, high)
