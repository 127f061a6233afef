"""The spectrum of a law that is given by a system of equations."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from flint import acb
from numpy.lib.stride_tricks import sliding_window_view
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.newton.continuation import solve
from symrm.numerics.newton.mixed_precision import sharp_heights, sharpen
from symrm.numerics.newton.step import NewtonStep
from symrm.numerics.prediction import Predictor
from symrm.numerics.rounding import ROUNDING
from symrm.progress import progress
from symrm.spectra.fixed_point.precise import follow, solve_precisely
from symrm.spectra.fixed_point.support import SupportSearch
from symrm.spectra.fixed_point.system import System
from symrm.spectra.spectrum import Estimate, Point, Spectrum, Stretch

ACCURACY = 1e-10
_MANY_POINTS = 10
_CHUNK = 2**15  # points times unknowns in one batch


class NewtonSpectrum(Spectrum):
    """Values come from floats where their error bound allows it, and else from balls."""

    accuracy, bounds_its_errors = ACCURACY, True

    def __init__(self, system: System, atoms: Callable[[], Mapping[Expr, Expr]] = dict) -> None:
        self.system, self._known_atoms = system, atoms
        self.has_digits = all(part.law.spectrum.has_digits for part in system.parts)
        self._predictors: dict[tuple[Point, float], Predictor] = {}
        self._last: tuple[ComplexArray, ComplexArray, ComplexArray] | None = None  # z, u, du/dz

    @cached_property
    def _search(self) -> SupportSearch:
        atoms = self._known_atoms()
        with np.errstate(all="ignore"):
            return SupportSearch(self.system, atoms)

    def stretches(self) -> Sequence[Stretch]:
        return self._search.stretches

    def _solve(self, z: ComplexArray) -> tuple[NewtonStep, BoolArray]:
        """Quadratures and outer solvers ask again and again, at points close to the last ones."""
        guess = None
        if (last := self._last) is not None and len(last[0]) == len(z):
            points, u, slope = last
            move = slope * (z - points)[:, None]
            if (np.abs(move).max(axis=1) < 0.5 * np.abs(u).max(axis=1)).all():
                guess = u + move
        step, found = solve(self.system, z, guess, confirm=True)
        if z.size and found.all():
            self._last = z.copy(), step.u.copy(), step.slope.copy()
        return step, found

    def estimate(self, z: ComplexArray) -> Estimate:
        step, found = self._solve(z)
        return np.where(found, step.value, np.nan), step.derivative, step.error

    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        values, derivatives = np.empty_like(z), np.empty_like(z)
        size = max(1, _CHUNK // self.system.unknowns)
        for start in progress(range(0, len(z), size), "Transform"):
            part = slice(start, start + size)
            values[part], derivatives[part] = self._transform(z[part])
        return values, derivatives

    def _transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        step, found = self._solve(z)
        with np.errstate(invalid="ignore"):
            good = found & (np.abs(step.error) <= self.accuracy / 10 * np.abs(step.value))
        for index in progress(np.flatnonzero(~good), "Refining"):
            point, near = acb(z[index]), _row(step, found, index)
            step.value[index] = complex(solve_precisely(self.system, point, 50, near).value)
            if not abs(step.error[index]) < 1e-8 * abs(step.value[index]) or near is None:
                closer = follow(self.system, point, 256, near and near.u[0])[0]
                step.derivative[index] = closer.derivative[0]
        return step.value, step.derivative

    def precise_transform(self, z: acb) -> acb:
        near = _row(*self._solve(np.array([complex(z)])), 0)
        return solve_precisely(self.system, z.mid(), current_bits(), near).value

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        density, near = np.full_like(offsets, np.nan), np.zeros(len(offsets), bool)
        guess = np.empty((len(offsets), self.system.unknowns), complex)
        with np.errstate(all="ignore"):
            if self.system.unknowns > 3 and len(offsets) >= _MANY_POINTS:
                u, slope = self._predictions(origin, offsets)
                near, guess = _doubt(u) < 1e-5, u[0]
                density[near] = self._confirmed(
                    origin, offsets[near], u[:, near], slope[:, near], 4
                )
                if self.system.is_large and (rows := near & np.isnan(density)).any():
                    x = _position(origin, offsets[rows]) + 0j  # one cheap step may be enough
                    guess[rows] = u[1, rows] = self.system.approach(guess[rows], x)
                    density[rows] = self._confirmed(
                        origin, offsets[rows], u[:, rows], slope[:, rows]
                    )
            if not near.all():
                guess[~near] = self._search.guess(_position(origin, offsets[~near]))
            if (rest := np.isnan(density)).any():
                density[rest] = self._solved(origin, offsets[rest], guess[rest])
        return density

    def _predictions(self, origin: Point, offsets: FloatArray) -> tuple[ComplexArray, ComplexArray]:
        """Return two versions of u and du/dx, after solving at more points if that pays."""
        key = origin, np.sign(offsets[0])
        if key not in self._predictors:
            self._predictors[key] = Predictor(*self._search.solutions(origin.floats[0], key[1]))
        for remaining in range(4, -1, -1):
            predictor = self._predictors[key]
            u, slope = predictor(offsets)
            unsure = offsets[~(_doubt(u) < 3e-8)]
            more = predictor.midpoints(unsure)
            if not (remaining and 0 < 2 * len(more) <= len(unsure)):
                break
            x, guesses = _position(origin, more), predictor(more)[0]
            guess = np.where(_doubt(guesses)[:, None] < 0.01, guesses[0], self._search.guess(x))
            step, found = solve(self.system, x + 0j, guess)
            self._predictors[key] = predictor.with_more(more[found], step.u[found])
        return u, slope

    def _confirmed(
        self,
        origin: Point,
        offsets: FloatArray,
        u: ComplexArray,
        slope: ComplexArray,
        stride: int = 1,
    ) -> FloatArray:
        """Return the density where two versions of the solution lead to the same, and else NaN."""
        if not offsets.size:
            return offsets
        x, order = _position(origin, offsets) + 0j, np.argsort(np.abs(offsets))
        value = self.system.corrected_value(u[0], slope[0], x).imag
        # Where the two versions are as one, only rounding is left, whose size changes slowly.
        again = (_doubt(u) > 1e-8) | (_doubt(slope) > 1e-5)
        again[order[:9]] = again[order[::stride]] = again[order[-1]] = True
        # The second value meets other rounding errors, and a larger one in x.
        second = u[1, again] * (1 + 2.0**-40), slope[1, again], x[again] * (1 + 4 * ROUNDING)
        other = value.copy()
        other[again] = self.system.corrected_value(*second).imag
        # They may agree by chance, but hardly five in a row. Errors act much as shifts of x do.
        shifts, checked = np.abs(offsets * (other / value - 1)), order[again[order]]
        around = sliding_window_view(np.pad(np.nan_to_num(shifts[checked]), 2), 5).max(axis=1)
        shifts[order] = np.maximum(shifts[order], around[np.cumsum(again[order]) - 1])
        good = (shifts < ACCURACY / 4 * np.abs(offsets)) & (value > 0)
        return np.where(good, value / math.pi, np.nan)

    def _solved(self, origin: Point, offsets: FloatArray, guess: ComplexArray) -> FloatArray:
        system, x = self.system, _position(origin, offsets)
        step, found = solve(system, x + 0j, guess)
        density = np.where(found & self._is_sharp(step), step.value.imag / math.pi, np.nan)
        if (real := np.flatnonzero(density == 0)).size:  # right only below the range of floats
            blurred = step.error[real].real > ACCURACY * np.abs(step.value[real])
            density[real[blurred | ~np.isnan(system.level(step.u[real].real, x[real]))]] = np.nan

        def lacking(most: float) -> np.ndarray:
            close = found & (step.error.imag < most * step.value.imag) & (system.unknowns > 1)
            return np.flatnonzero(close & np.isnan(density))

        # With many unknowns the bound is far too wide, so the error is measured, in three trials.
        rows = np.repeat(lacking(1e-8), 3)
        u = step.u[rows] * (1 + 2.0**-38 * (np.arange(len(rows)) % 3))[:, None]
        u, slope = (np.stack([each, each]) for each in (u, step.slope[rows]))
        density[rows[::3]] = self._confirmed(origin, offsets[rows], u, slope).reshape(-1, 3).mean(1)
        if not system.is_large and (rows := lacking(1e-2)).size:
            density[rows] = (
                sharp_heights(system, step[rows], origin.floats, offsets[rows]) / math.pi
            )
        for at in lacking(1e-8) if system.is_large else ():  # one step with F in balls will do
            with working_bits(128):
                point = sum(map(acb, origin.floats), acb(offsets[at])).mid()
            density[at] = complex(sharpen(system, step.u[at], point)[2]).imag / math.pi
        good = ~np.isnan(density)
        near = [_row(step, found, index) for index in np.flatnonzero(~good)]
        density[~good] = self._precise_density(origin, offsets[~good], near)
        return density

    def _is_sharp(self, step: NewtonStep) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return step.error.imag <= self.accuracy / 10 * step.value.imag + 1e-305

    def _precise_density(
        self, origin: Point, offsets: FloatArray, near: Sequence[NewtonStep | None]
    ) -> FloatArray:
        """Work towards the origin, so that each solution is a guess for the next."""
        heights, hint = np.empty_like(offsets), None
        for index in progress(np.argsort(-np.abs(offsets)), "Refining"):
            x = origin.plus(float(offsets[index]))
            hint, value, _ = solve_precisely(self.system, x, 44, near[index], hint)
            if not value.imag > 0:  # a fold that is finer than those bits leaves a real near miss
                hint, value, _ = solve_precisely(self.system, x, 128, near[index])
            if not value.imag > 0:
                raise AccuracyError(
                    f"The density was expected to be positive at {float(x.real):.17g}, but it is "
                    "not: the support has a gap that was not found. Please report this law."
                )
            heights[index] = float(value.imag)
        return heights / math.pi


def _position(origin: Point, offsets: FloatArray) -> FloatArray:
    nearest, remainder = origin.floats
    return nearest + (remainder + offsets)


def _doubt(u: ComplexArray) -> FloatArray:
    return np.abs(u[0] - u[1]).max(axis=1) / np.abs(u[0]).max(axis=1)


def _row(step: NewtonStep, found: np.ndarray, index: int | np.integer) -> NewtonStep | None:
    return step[[index]] if found[index] else None
