"""The density and the distribution function from the solution at each point, with no support.

A table needs every edge of the law, so one hard point would hold up all the others. But with the
logarithmic potential U(z) = ∫ log(t − z) dμ(t),

    density(x) = Im S(x + i0)/π,        cdf(x) = −Im U(x + i0)/π.

The table takes over where these cannot give the promised digits, and once they have cost as much
as it does, so that many points are not slow. Before either, an engine may *sweep* up to a few
thousand points of the density: it solves at some, and corrects a prediction at the rest.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from sympy import Rational

from symrm.errors import AccuracyError
from symrm.exact.budgets import WITHIN_LIMITS, Budget
from symrm.exact.state import lock
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.newton.step import steps_for
from symrm.numerics.potential import Estimate, is_regular, size_of_terms
from symrm.numerics.rounding import ROUNDING
from symrm.progress import progress
from symrm.spectra.spectrum import ROUGH_EDGE, Spectrum
from symrm.spectra.table import DensityTable

# Costs, in the steps of a `Budget`.
_TABLE_STEPS = 400  # that of an ordinary law takes 100 to 400
_FIRST_TRY = 1200  # about half a second
_SOLVE_STEPS, _INTEGRAL_STEPS = 30, 500  # for a few points: one descent, and 150 heights
_NEXT_TRY = 3  # times the last budget, so that all the failed tries cost little more than that one
# Fewer points are solved one by one, and sweeping more, in all calls together, costs a table.
_FEWEST_SWEPT, _MOST_SWEPT = 64, 5000
_FEWEST_WITH_SUPPORT = 300  # whose search has left good guesses
_SWEEP_OVERHEAD = 1500  # points that a sweep counts as at least, because of its nodes

#: Between the accuracy and a bound on the rounding, which is only an estimate.
MARGIN = 10
_OFF_MIDDLE = 0.47  # of a gap; by symmetry, its very middle is often a pole of the unknowns
_DENSITY_BITS = 40  # for a density that floats leave short of the accuracy


class FloatEvaluator:
    """Chooses between a law's table and the formulas above. Its methods are those of the table."""

    def __init__(
        self, spectrum: Spectrum, table: Callable[[], DensityTable], atoms: Callable[[], FloatArray]
    ) -> None:
        self._spectrum, self._table, self._atoms = spectrum, table, atoms
        self._steps_without_table = 0.0  # so far, by the estimates above
        self._failed_budget = 0.0
        self._points_to_sweep = _MOST_SWEPT

    def density(self, x: Any) -> Any:
        fewest = _FEWEST_WITH_SUPPORT if self._spectrum.knows_support else _FEWEST_SWEPT
        if not (fewest <= np.size(x) <= self._points_to_sweep):
            return self._density_unswept(x)
        self._points_to_sweep -= max(len(x), _SWEEP_OVERHEAD)
        values = None
        with lock, np.errstate(all="ignore"), suppress(AccuracyError):
            values = Budget(steps=_FIRST_TRY).attempt(partial(self._spectrum.swept_density, x))
        if values is None:
            return self._density_unswept(x)
        if (missing := np.isnan(values)).any():
            values[missing] = self._density_unswept(x[missing])
        return values

    def _density_unswept(self, x: Any) -> Any:
        return self._evaluate(
            x, lambda table, at: table.density(at), self._density_alone, _SOLVE_STEPS
        )

    def mass_beside(self, x: Any, *, above: bool) -> Any:
        def in_table(table: DensityTable, at: Any) -> Any:
            return table.mass_beside(at, above=above)

        steps = _SOLVE_STEPS if self._spectrum.has_potential else _INTEGRAL_STEPS
        return self._evaluate(x, in_table, partial(self._mass_alone, above=above), steps)

    def _density_alone(self, x: FloatArray, *, with_support: bool) -> FloatArray:
        values = np.zeros_like(x)
        rows = np.isnan(_gaps(self._spectrum, x)[0]) if with_support else np.ones(len(x), bool)
        if rows.any():  # beside an edge balls may meet a size limit, which the table does not
            found = WITHIN_LIMITS.attempt(partial(density, self._spectrum, x[rows]))
            values[rows] = np.nan if found is None else found
        return values

    def _mass_alone(self, x: FloatArray, *, with_support: bool, above: bool) -> FloatArray:
        if with_support:  # the middle between two edges or atoms has the same mass, and is regular
            (low, high), atoms = _gaps(self._spectrum, x), np.r_[-np.inf, self._atoms(), np.inf]
            after = atoms.searchsorted(x, "right")
            low, high = np.maximum(low, atoms[after - 1]), np.minimum(high, atoms[after])
            middles = (1 - _OFF_MIDDLE) * low + _OFF_MIDDLE * high
            x = np.where(np.isnan(middles), x, middles)
        points, places = np.unique(x, return_inverse=True)
        masses = 1.0 * ((points > 0) != above)
        if (rows := np.isfinite(points)).any():
            masses[rows] = mass_beside(self._spectrum, points[rows], above=above)
        return masses[places]

    def _evaluate(
        self, x: Any, in_table: Callable[..., Any], alone: Callable[..., Any], steps: float
    ) -> Any:
        if not self._spectrum.bounds_its_errors:
            self._points_to_sweep = 0
            return in_table(self._table(), x)
        steps = self._steps_without_table + steps_for(np.size(x)) * steps
        if steps >= _TABLE_STEPS:
            budget = max(_FIRST_TRY, steps)
            if budget < _NEXT_TRY * self._failed_budget:
                budget = 0  # what is tabulated by now is still free
            with suppress(AccuracyError):
                found = Budget(steps=budget).attempt(lambda: in_table(self._table(), x))
                if found is not None:
                    self._steps_without_table = max(self._steps_without_table, _TABLE_STEPS)
                    self._points_to_sweep = 0
                    return found
            self._failed_budget = max(budget, self._failed_budget)
        self._steps_without_table, points = steps, np.atleast_1d(x)
        with lock, np.errstate(all="ignore"):  # an engine remembers its solutions
            values = alone(points, with_support=(known := self._spectrum.knows_support))
            if not known and (missing := np.isnan(values)).any():
                values[missing] = alone(points[missing], with_support=True)
        if (missing := np.isnan(values)).any():
            values[missing] = in_table(self._table(), points[missing])
        return values if np.ndim(x) else values[0]


def _gaps(spectrum: Spectrum, x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the ends of the gap between stretches that each point is well inside, or NaN."""
    edges = [end.point.rough for s in spectrum.stretches() for end in (s.left, s.right)]
    ends = np.array([-np.inf, *edges, np.inf])
    after = ends.searchsorted(x, "right")
    low, high = ends[after - 1], ends[after]
    inside = (after % 2 == 1) & (np.minimum(x - low, high - x) > ROUGH_EDGE * np.abs(x))
    return np.where(inside, low, np.nan), np.where(inside, high, np.nan)


def _blurred(x: FloatArray, estimate: Estimate) -> ComplexArray:
    """Return the error of S, together with what the rounding of x does to it."""
    _, slope, error = estimate
    return error + ROUNDING * np.abs(x) * (np.abs(slope) + 1j * np.abs(slope.imag))


def sharp_height(x: FloatArray, estimate: Estimate, goal: float) -> FloatArray:
    """Return Im S where floats give it to this relative error, or show it to be 0; else NaN."""
    (value, slope, _), error = estimate, _blurred(x, estimate)
    size = size_of_terms(value, slope)
    is_sharp = np.where(value.imag == 0, error.real <= goal * size, error.imag <= goal * value.imag)
    return np.where(is_sharp & is_regular(value, slope, error), np.abs(value.imag), np.nan)


def density(spectrum: Spectrum, x: FloatArray) -> FloatArray:
    """Return Im S/π, or NaN at and very near a singular point."""
    value, slope, error = estimate = spectrum.estimate(x + 0j)
    goal, blurred = spectrum.accuracy / MARGIN, _blurred(x, estimate)
    heights, regular = sharp_height(x, estimate, goal), is_regular(value, slope, blurred)
    is_placed = spectrum.takes_exact_points | ((blurred - error).imag < goal * value.imag)
    if (rows := regular & np.isnan(heights) & is_placed).any():
        heights[rows] = math.pi * spectrum.refined_density(x[rows])
    for index in progress(np.flatnonzero(regular & np.isnan(heights)), "Refining"):
        heights[index] = float(spectrum.enclosure(Rational(x[index]), _DENSITY_BITS).imag)
    return heights / math.pi


def mass_beside(spectrum: Spectrum, x: FloatArray, *, above: bool) -> FloatArray:
    """Return the mass on one side of x, or NaN where that is too small or x is singular."""
    value, error = spectrum.log_potential(x + 0j)
    mass, error = above + (value.imag if above else -value.imag) / math.pi, error / math.pi
    mass[mass > 1 - error] = 1
    return np.where(2 * error < spectrum.accuracy * mass, mass, np.nan)
