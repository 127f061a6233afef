"""The density and the distribution function from S at or above each point, with no support.

A table needs every edge of the law, so one hard point would hold up all the others. Where the table
is not quick, these formulas take its place:

    density(x) = Im S(x + i0)/π,        cdf(x) = 1/2 − (1/π) ∫₀^∞ Re S(x + iy) dy.

The second is −1/π times the imaginary part of the logarithmic potential ∫ log(t − z) dμ(t), whose
derivative is −S. At a point where they cannot give the promised digits, the table is waited for.
It is also tried again when they have cost as much as it may, so that many points are not slow.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from sympy import Rational

from symrm.errors import AccuracyError
from symrm.exact.budgets import Budget
from symrm.exact.state import lock
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.newton.step import steps_for
from symrm.numerics.rounding import ROUNDING
from symrm.progress import progress
from symrm.spectra.spectrum import Spectrum
from symrm.spectra.table import DensityTable

# Costs, in the steps of a `Budget`.
_QUICK_TABLE = 1200  # about half a second; an ordinary law takes 100 to 400
_DENSITY_STEPS, _MASS_STEPS = 30, 500  # for a few points: one descent, and 150 heights
_NEXT_TRY = 3  # times the last budget, so that all the failed tries cost little more than that one

_REGULAR = 1e-6  # a larger relative error of S in floats marks a point as singular
_CROSSING = 1e-12  # unless it is this small beside the terms of S, as where S crosses 0
_DENSITY_BITS = 40  # for a density that floats leave short of the accuracy

# The integral is a trapezoid sum in log y, where the integrand is analytic in a strip of width π.
_STEP = 0.3  # so its error is about exp(−π²/step) = 5e-15, and 7e-8 with every other node
_HALF_RULE_ERROR = 1e-6
_SUM_ERROR = 1e-13
_LOWEST = 1e-5  # of the distance to a singular point: below it, two terms of Re S are enough
_MASS_BEYOND = 1e-13  # farther from x than the highest node
_MOST_NODES = 400  # 58 decades


class FloatEvaluator:
    """Chooses between a law's table and the formulas above. Its methods are those of the table."""

    def __init__(self, spectrum: Spectrum, table: Callable[[], DensityTable]) -> None:
        self._spectrum, self._table = spectrum, table
        self._steps_without_table = 0.0  # so far, by the estimates above
        self._failed_budget = 0.0

    def density(self, x: Any) -> Any:
        return self._evaluate(x, lambda table, at: table.density(at), density, _DENSITY_STEPS)

    def mass_beside(self, x: Any, *, above: bool) -> Any:
        def in_table(table: DensityTable, at: Any) -> Any:
            return table.mass_beside(at, above=above)

        return self._evaluate(x, in_table, partial(mass_beside, above=above), _MASS_STEPS)

    def _evaluate(
        self, x: Any, in_table: Callable[..., Any], alone: Callable[..., Any], steps: float
    ) -> Any:
        if not self._spectrum.bounds_its_errors:
            return in_table(self._table(), x)
        steps = self._steps_without_table + steps_for(np.size(x)) * steps
        budget = max(_QUICK_TABLE, steps)
        if budget < _NEXT_TRY * self._failed_budget:
            budget = 0  # what is tabulated by now is still free
        with suppress(AccuracyError):
            found = Budget(steps=budget).attempt(lambda: in_table(self._table(), x))
            if found is not None:
                return found
        self._steps_without_table, self._failed_budget = steps, max(budget, self._failed_budget)
        points = np.atleast_1d(x)
        with lock, np.errstate(all="ignore"):  # an engine remembers its solutions
            values = alone(self._spectrum, points)
        if (missing := np.isnan(values)).any():
            values[missing] = in_table(self._table(), points[missing])
        return values if np.ndim(x) else values[0]


def density(spectrum: Spectrum, x: FloatArray) -> FloatArray:
    """Return Im S/π, or NaN at and very near a singular point."""
    value, slope, error = spectrum.estimate(x + 0j)
    error = error + ROUNDING * np.abs(x) * (np.abs(slope) + 1j * np.abs(slope.imag))
    size = _size(value, slope)
    is_regular = _is_regular(value, size, error)
    goal = spectrum.accuracy / 10
    is_sharp = np.where(value.imag == 0, error.real <= goal * size, error.imag <= goal * value.imag)
    heights = np.where(is_sharp & is_regular, np.abs(value.imag), np.nan)
    for index in progress(np.flatnonzero(is_regular & ~is_sharp), "Refining"):
        heights[index] = float(spectrum.enclosure(Rational(x[index]), _DENSITY_BITS).imag)
    return heights / math.pi


def mass_beside(spectrum: Spectrum, x: FloatArray, *, above: bool) -> FloatArray:
    """Return the mass on one side of x, or NaN where that is too small or x is singular."""
    on_axis, slope, error = spectrum.estimate(x + 0j)
    size = _size(on_axis, slope)
    regular = np.flatnonzero(_is_regular(on_axis, size, error))
    masses = np.full_like(x, np.nan)
    if regular.size:
        lowest = _LOWEST * np.minimum(1 / size, size / np.abs(slope))[regular]
        integral, error = _integral_upwards(spectrum, x[regular], lowest)
        mass = 0.5 + (integral if above else -integral) / math.pi
        mass[mass > 1 - _SUM_ERROR] = 1
        masses[regular] = np.where(error + _SUM_ERROR < spectrum.accuracy * mass, mass, np.nan)
    return masses


def _size(value: ComplexArray, slope: ComplexArray) -> FloatArray:
    """Return the size of the terms of S, which itself crosses 0 in a gap."""
    return np.maximum(np.abs(value), np.sqrt(np.abs(slope)))


def _is_regular(value: ComplexArray, size: FloatArray, error: ComplexArray) -> BoolArray:
    return np.abs(error) < np.maximum(_REGULAR * np.abs(value), _CROSSING * size)


def _integral_upwards(
    spectrum: Spectrum, x: FloatArray, lowest: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return ∫₀^∞ Re S(x + iy) dy, and a bound on its error.

    The height rises from `lowest`, so that each solution is a guess for the next, until y·Im S,
    the mass within about y of x, is 1.
    """
    terms, noise = [], np.zeros(len(x))
    for k in progress(range(_MOST_NODES), "Distribution function"):
        y = lowest * math.exp(k * _STEP)
        value, _, error = spectrum.estimate(x + 1j * y)
        terms.append(y * value.real)
        noise += y * error.real * _STEP
        if not ((beyond := 1 - y * value.imag) > _MASS_BEYOND).any():
            break
    fine, misfit = _trapezoid(np.array(terms), _STEP)
    coarse = _trapezoid(np.array(terms[::2]), 2 * _STEP)[0]
    is_resolved = np.abs(fine - coarse) < _HALF_RULE_ERROR
    return fine, np.where(is_resolved, noise + misfit + np.abs(beyond), np.inf)


def _trapezoid(terms: FloatArray, step: float) -> tuple[FloatArray, FloatArray]:
    """Return the sum with its two tails, and how much these change when fitted one node earlier.

    The terms y·Re S go on as a·y + b·y² below, and as a/y + b/y² above.
    """
    q = math.exp(-step)

    def tail(last: FloatArray, before: FloatArray) -> FloatArray:
        """Return Σ a·qᵏ + b·q²ᵏ over k ≥ 1, given the terms for k = 0 and k = −1."""
        b = (before - last / q) / (q**-2 - 1 / q)
        return (last - b) * q / (1 - q) + b * q * q / (1 - q * q)

    ends = terms[:3], terms[:-4:-1]
    tails = [tail(end[0], end[1]) for end in ends]
    misfits = [abs(tail(end[1], end[2]) - end[0] - t) for end, t in zip(ends, tails, strict=True)]
    return step * (terms.sum(axis=0) + sum(tails)), step * (misfits[0] + misfits[1])
