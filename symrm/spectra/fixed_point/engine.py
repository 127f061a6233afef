"""The spectrum of a law that is given by a system of equations.

A density comes by the cheapest of these ways whose error is known to be small enough:

1. With many unknowns, u is predicted from the solutions nearby, and one residual corrects S.
2. Newton's method in floats, with its bound on the rounding errors.
3. If that bound is a little too wide, the error is measured, or one residual in balls removes it.
4. Newton's method in balls.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from typing import Self

import numpy as np
from flint import acb
from numpy.lib.stride_tricks import sliding_window_view
from sympy import Expr, S

from symrm.errors import AccuracyError
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.newton.ball_continuation import follow, solve_precisely
from symrm.numerics.newton.continuation import solve
from symrm.numerics.newton.mixed_precision import sharp_heights, sharpen
from symrm.numerics.newton.refinement import polish
from symrm.numerics.newton.step import FEW_UNKNOWNS, NewtonStep
from symrm.numerics.potential import Potential, is_regular, size_of_terms
from symrm.numerics.prediction import Predictor
from symrm.numerics.rounding import ROUNDING, UNDERFLOW, parts
from symrm.progress import progress
from symrm.spectra.fixed_point.atlas import Atlas
from symrm.spectra.fixed_point.support import SupportSearch
from symrm.spectra.fixed_point.sweep import Sweep
from symrm.spectra.fixed_point.system import System
from symrm.spectra.spectrum import Estimate, Point, Spectrum, Stretch

ACCURACY = 1e-10
_MARGIN = 10  # between the accuracy and a bound on the rounding, which is only an estimate
_UNDERFLOWN = 1e-305  # an error this small is all that a subnormal density can have
_SLOPE_ERROR = 1e-3  # relative, of S′ after a last step that was not confirmed
_CHUNK = 2**15  # points times unknowns in one batch
_SWEPT_PARTS = 50  # with more, one step at each of a thousand points costs more than a table
_UNIT_TERMS = 8  # a formula for the potential has a few terms of the size of π
_LEAST_MASS = 3e-4  # those terms leave a smaller one short of the accuracy, even without cancelling
_NOISY = 1e-11, 1e3  # a poor chart: the relative error of S, and that over what rounding z causes
_FAIR = 1e-7  # a relative error of S that leaves a point well within the regular ones
_RING = math.log(1000)  # one chart serves distances that differ by this factor
_LONGEST_MOVE = 0.5  # relative to u; the last solutions are no guess for points farther away

# Predictions. Their *disagreement* is the relative difference between the best two.
_MANY_POINTS = 10  # fewer are solved more quickly than predicted
_ROUNDS = 4  # of solving at more points, to improve the predictions
_USABLE, _CORRECTABLE, _SURE = 0.01, 1e-5, 3e-8  # for a guess, for way 1, and enough
_SAME_U, _SAME_SLOPE = 1e-8, 1e-5  # their effect on S, of second order, is then below rounding
_NEAREST, _STRIDE = 9, 4  # even then, the points nearest the edge and every fourth are checked
_RUN = 5  # two values may agree by chance, so each point takes the worst of so many neighbours
_JOLT = 2.0**-40  # a relative change of u that draws new rounding errors; its square is nothing

# Relative error bounds up to which way 3 works: by measuring, and by residuals in balls.
_MEASURABLE, _SHARPENABLE = 1e-8, 1e-2
_TRIALS = 3  # differently rounded solutions from which an error is measured
_DERIVATIVE_ERROR = 1e-8  # past this relative error of S, S′ is found in balls too
_TRANSFORM_BITS, _DENSITY_BITS = 50, 44  # a little more than the accuracy needs
_POINT_BITS, _DERIVATIVE_BITS = 128, 256  # for a sum of floats; for differences that keep 128


class NewtonSpectrum(Spectrum):
    """Values come from floats where their error bound allows it, and else from balls."""

    accuracy, bounds_its_errors, takes_exact_points = ACCURACY, True, True

    def __init__(
        self,
        system: System,
        atoms: Callable[[], Mapping[Expr, Expr]] = dict,
        atlas: Atlas | None = None,
    ) -> None:
        self.system, self.known_atoms, self._atlas = system, atoms, atlas or Atlas(system)
        self.has_digits = all(part.law.spectrum.has_digits for part in system.parts)
        self.has_potential = system.has_potential
        self._predictors: dict[tuple[Point, float, System], Predictor] = {}
        self._ring_charts: dict[tuple[float, float], System] = {}
        self._last: tuple[ComplexArray, ComplexArray, ComplexArray] | None = None  # z, u, du/dz

    @cached_property
    def _search(self) -> SupportSearch:
        atoms = self.known_atoms()
        with np.errstate(all="ignore"):
            return SupportSearch(self._atlas, atoms, all_atoms=self.knows_all_atoms())

    def knows_all_atoms(self) -> bool:
        return True

    @property
    def knows_support(self) -> bool:
        return "_search" in vars(self)

    def stretches(self) -> Sequence[Stretch]:
        return self._search.stretches

    def stretch_masses(self) -> FloatArray | None:
        # An ingredient's levels have all digits only if they are plain sums of masses.
        is_exact = all(part.has_exact_levels for part in self.system.parts)
        return self._search.stretch_masses() if is_exact else None

    def _solve(self, z: ComplexArray) -> tuple[NewtonStep, BoolArray]:
        """Quadratures and outer solvers ask again and again, at points close to the last ones."""
        guess = None
        if (last := self._last) is not None and len(last[0]) == len(z):
            points, u, slope = last
            move = slope * (z - points)[:, None]
            if (np.abs(move).max(axis=1) < _LONGEST_MOVE * np.abs(u).max(axis=1)).all():
                guess = u + move
        if guess is None and self.knows_support and z.size and not z.imag.any():
            guess = self._search.guess(z.real, self.system)
        step, found = solve(self.system, z, guess, confirm=True)
        if z.size and found.all():
            self._last = z.copy(), step.u.copy(), step.slope.copy()
        return step, found

    def _in_chart(self, system: System) -> Self:
        if system is self.system:
            return self
        other = copy(self)
        other.system, other._last = system, None
        return other

    def _solutions(self, z: ComplexArray) -> Iterator[tuple[np.ndarray, Self, NewtonStep]]:
        """Yield the indices of some points, the engine whose chart suits them, and the solutions.

        Points at which none is found are left out.
        """
        step, found = self._solve(z)
        with np.errstate(all="ignore"):
            size, error = size_of_terms(step.value, step.derivative), np.abs(step.error)
            least = ROUNDING * np.abs(z * step.derivative)
            poor = np.flatnonzero(~found | (error > np.fmax(_NOISY[0] * size, _NOISY[1] * least)))
            shares = np.where(found, error / np.abs(step.value), np.inf)
        if poor.size and self._atlas.has_charts:
            for chart, rows, bound in self._charts(z, step.u, shares, poor):
                guess = self._atlas.carried(list(step.u[rows]), self.system, chart)
                guess[found[rows] & (shares[rows] > 1)] = np.nan  # it is all rounding
                own, good = solve(chart, z[rows], guess, confirm=True)
                with np.errstate(all="ignore"):
                    good &= np.abs(own.error / own.value) < np.fmin(shares[rows], bound)
                found[rows[good]], shares[rows[good]] = False, 0
                if good.any():
                    yield rows[good], self._in_chart(chart), own[good]
        if found.any():
            yield np.flatnonzero(found), self, step[found]

    def _charts(
        self, z: ComplexArray, u: ComplexArray, shares: FloatArray, poor: np.ndarray
    ) -> Iterator[tuple[System, np.ndarray, float]]:
        """Yield other charts for poor points, with those points and the error that will do.

        Points at about the same distance from a suspect share a chart, which comes from one of
        their solutions. If that leaves large relative errors (`shares`), the suspect's own is made.
        """
        suspects = np.append(self._atlas.suspects, 0.0)
        nearest = suspects[np.abs(z[poor, None] - suspects).argmin(axis=1)]
        rings = np.log(np.abs(z[poor] - nearest) + UNDERFLOW) // _RING
        for x in np.unique(nearest).tolist():
            is_fair = (nearest == x) & (shares[poor] < _SHARPENABLE)
            for ring in np.unique(rings[is_fair]).tolist():
                rows = poor[is_fair & (rings == ring)]
                if (x, ring) not in self._ring_charts:
                    at = rows[shares[rows].argmax()]
                    self._ring_charts[x, ring] = self._atlas.chart_from(self.system, z[at], u[at])
                if (chart := self._ring_charts[x, ring]) is not self.system:
                    yield chart, rows, _FAIR
            rows = poor[(nearest == x) & ~(shares[poor] < _FAIR)]
            if rows.size and (chart := self._atlas.chart(x)) is not self.system:
                yield chart, rows, math.inf

    def estimate(self, z: ComplexArray) -> Estimate:
        value, slope, error = np.full((3, len(z)), complex(np.nan, np.nan))
        for rows, _, step in self._solutions(z):
            value[rows], slope[rows], error[rows] = step.value, step.derivative, step.error
        return value, slope, error

    def refined_density(self, x: FloatArray) -> FloatArray:
        density = np.full_like(x, np.nan)
        for rows, engine, step in self._solutions(x + 0j):
            density[rows] = engine._sharpened(Point(S.Zero), x[rows], step, step.value.imag > 0)
            if self.system.has_balls and (rest := np.flatnonzero(np.isnan(density[rows]))).size:
                near = [step[[index]] for index in rest]
                density[rows[rest]] = engine._precise_density(Point(S.Zero), x[rows[rest]], near)
        return density

    def swept_density(self, x: FloatArray) -> FloatArray:
        if len(self.system.parts) > _SWEPT_PARTS:
            return super().swept_density(x)
        points, places = np.unique(x, return_inverse=True)
        return Sweep(self.system, points, self.accuracy).run()[places]

    def log_potential(self, z: ComplexArray) -> Potential:
        if not self.has_potential:
            return super().log_potential(z)
        result = Potential(np.full_like(z, np.nan), np.full(len(z), np.inf))
        with np.errstate(all="ignore"):
            for rows, engine, step in self._solutions(z):
                if (regular := is_regular(step.value, step.derivative, step.error)).any():
                    rows, step = rows[regular], step[regular]
                    value, error = engine.system.log_potential(step.u, z[rows])
                    # The equations may hold only at a point within rounding of z, and U′ = −S.
                    blur = 0 if self.system.takes_exact_z else np.abs(z[rows] * step.value)
                    terms = blur + np.abs(value) + _UNIT_TERMS
                    rough = Potential(value, error + ROUNDING * terms)
                    result.value[rows], result.error[rows] = engine._sharper(rough, step, z[rows])
        return result

    def _sharper(self, rough: Potential, step: NewtonStep, z: ComplexArray) -> Potential:
        """Evaluate the potential in balls where floats leave a mass short of the accuracy."""
        value, error = rough
        sides = np.array([-value.imag, math.pi + value.imag])
        is_short = ((sides > math.pi * _LEAST_MASS) & (2 * error > ACCURACY * sides)).any(axis=0)
        for at in np.flatnonzero(is_short & (z.imag == 0) & self.system.has_precise_potential):
            u, x = list(map(acb, step.u[at])), z[at].real
            if not (solution := polish(self.system, u, acb(x), _TRANSFORM_BITS, imaginary=False)):
                continue
            with working_bits(_DERIVATIVE_BITS):
                exact, doubt = self.system.precise_potential(solution.u, x)
            doubt += ROUNDING * (abs(exact) + _UNIT_TERMS)
            if doubt < error[at] and abs(exact - value[at]) < _MARGIN * error[at]:
                value[at], error[at] = exact, doubt
        return Potential(value, error)

    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        values, derivatives = np.empty_like(z), np.empty_like(z)
        size = max(1, _CHUNK // self.system.unknowns)
        for start in progress(range(0, len(z), size), "Transform"):
            part = slice(start, start + size)
            values[part], derivatives[part] = self._transform(z[part])
        return values, derivatives

    def _transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        values, derivatives = np.full((2, len(z)), complex(np.nan, np.nan))
        for rows, engine, step in self._solutions(z):
            values[rows], derivatives[rows] = step.value, step.derivative
            with np.errstate(invalid="ignore"):
                good = np.abs(step.error) <= self.accuracy / _MARGIN * np.abs(step.value)
            for at in progress(np.flatnonzero(~good), "Refining"):
                values[rows[at]], derivatives[rows[at]] = engine._in_balls(z[rows[at]], step[[at]])
        for index in progress(np.flatnonzero(np.isnan(values)), "Refining"):
            values[index], derivatives[index] = self._in_balls(z[index], None)
        return values, derivatives

    def _in_balls(self, z: complex, near: NewtonStep | None) -> tuple[complex, complex]:
        value = complex(solve_precisely(self.system, acb(z), _TRANSFORM_BITS, near).value)
        if near is None or not abs(near.error[0]) < _DERIVATIVE_ERROR * abs(value):
            near = follow(self.system, acb(z), _DERIVATIVE_BITS, near and near.u[0])[0]
        return value, near.derivative[0]

    def precise_transform(self, z: acb) -> acb:
        _, engine, near = next(self._solutions(np.array([complex(z)])), (None, self, None))
        return solve_precisely(engine.system, z.mid(), current_bits(), near).value

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        density = np.empty_like(offsets)
        for chart, rows in self._search.charts(origin.floats[0], _position(origin, offsets)):
            density[rows] = self._in_chart(chart)._density(origin, offsets[rows])
        return density

    def _density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        density, near = np.full_like(offsets, np.nan), np.zeros(len(offsets), bool)
        guess = np.empty((len(offsets), self.system.unknowns), complex)
        with np.errstate(all="ignore"):
            if self.system.unknowns > FEW_UNKNOWNS and len(offsets) >= _MANY_POINTS:
                u, slope = self._predictions(origin, offsets)
                near, guess = _disagreement(u) < _CORRECTABLE, u[0]
                density[near] = self._confirmed(
                    origin, offsets[near], u[:, near], slope[:, near], _STRIDE
                )
                if self.system.is_large and (rows := near & np.isnan(density)).any():
                    x = _position(origin, offsets[rows]) + 0j  # one cheap step may be enough
                    guess[rows] = u[1, rows] = self.system.approach(guess[rows], x)
                    density[rows] = self._confirmed(
                        origin, offsets[rows], u[:, rows], slope[:, rows]
                    )
            if not near.all():
                guess[~near] = self._search.guess(_position(origin, offsets[~near]), self.system)
            if (rest := np.isnan(density)).any():
                density[rest] = self._solved(origin, offsets[rest], guess[rest])
        return density

    def _predictions(self, origin: Point, offsets: FloatArray) -> tuple[ComplexArray, ComplexArray]:
        """Return two versions of u and du/dx, after solving at more points if that pays."""
        key = origin, np.sign(offsets[0]), self.system
        if key not in self._predictors:
            self._predictors[key] = Predictor(
                *self._search.solutions(origin.floats[0], key[1], self.system)
            )
        for remaining in range(_ROUNDS, -1, -1):
            predictor = self._predictors[key]
            u, slope = predictor(offsets)
            unsure = offsets[~(_disagreement(u) < _SURE)]
            more = predictor.midpoints(unsure)
            if not (remaining and 0 < 2 * len(more) <= len(unsure)):
                break
            x, guesses = _position(origin, more), predictor(more)[0]
            guess = np.where(
                _disagreement(guesses)[:, None] < _USABLE,
                guesses[0],
                self._search.guess(x, self.system),
            )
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
        value = self.system.corrected_value(u[0], slope[0], x)[0].imag
        # Where the two versions are as one, only rounding is left, whose size changes slowly.
        again = (_disagreement(u) > _SAME_U) | (_disagreement(slope) > _SAME_SLOPE)
        again[order[:_NEAREST]] = again[order[::stride]] = again[order[-1]] = True
        # The second value meets other rounding errors, and a larger one in x.
        second = u[1, again] * (1 + _JOLT), slope[1, again], x[again] * (1 + 4 * ROUNDING)
        other = value.copy()
        other[again] = self.system.corrected_value(*second)[0].imag
        # Beside an edge Im S ∝ √offset, so an error e of Im S is like a shift of x by e·offset,
        # and these shifts change slowly from point to point.
        shifts, checked = np.abs(offsets * (other / value - 1)), order[again[order]]
        padded = np.pad(np.nan_to_num(shifts[checked]), _RUN // 2)
        around = sliding_window_view(padded, _RUN).max(axis=1)
        shifts[order] = np.maximum(shifts[order], around[np.cumsum(again[order]) - 1])
        good = (shifts < ACCURACY / 4 * np.abs(offsets)) & (value > 0)
        return np.where(good, value / math.pi, np.nan)

    def _solved(self, origin: Point, offsets: FloatArray, guess: ComplexArray) -> FloatArray:
        system, x = self.system, _position(origin, offsets)
        step, found = solve(system, x + 0j, guess)
        if system.takes_exact_z:  # x is rounded, so S is carried on to the point that is meant
            rest = (origin.floats[0] - x) + offsets + origin.floats[1]
            step.value += (change := rest * step.derivative)
            step.error += parts(change) * (np.abs(rest / offsets) + _SLOPE_ERROR)
        density = self._sharpened(origin, offsets, step, found)
        if (real := np.flatnonzero(density == 0)).size:  # right only below the range of floats
            inexact = step.error[real].real > ACCURACY * np.abs(step.value[real])
            density[real[inexact | ~np.isnan(system.level(step.u[real].real, x[real]))]] = np.nan
        good = ~np.isnan(density)
        near = [_row(step, found, index) for index in np.flatnonzero(~good)]
        density[~good] = self._precise_density(origin, offsets[~good], near)
        if (missed := x[np.isnan(density)]).size:
            raise AccuracyError(
                f"The density was expected to be positive at {missed[0]:.17g}, but it is not: the "
                "support has a gap that was not found. Please report this law."
            )
        return density

    def _sharpened(
        self, origin: Point, offsets: FloatArray, step: NewtonStep, found: BoolArray
    ) -> FloatArray:
        """Return the density by the ways 2 and 3, or NaN."""
        system = self.system
        density = np.where(found & self._is_sharp(step), step.value.imag / math.pi, np.nan)

        def lacking(most: float) -> np.ndarray:
            close = found & (step.error.imag < most * step.value.imag) & (system.unknowns > 1)
            return np.flatnonzero(close & np.isnan(density))

        # With many unknowns the bound is far too wide, so the error is measured.
        rows = np.repeat(lacking(_MEASURABLE), _TRIALS)
        u = step.u[rows] * (1 + 4 * _JOLT * (np.arange(len(rows)) % _TRIALS))[:, None]
        u, slope = (np.stack([each, each]) for each in (u, step.slope[rows]))
        trials = self._confirmed(origin, offsets[rows], u, slope).reshape(-1, _TRIALS)
        density[rows[::_TRIALS]] = trials.mean(axis=1)
        if not system.is_large and (rows := lacking(_SHARPENABLE)).size:
            density[rows] = (
                sharp_heights(system, step[rows], origin.floats, offsets[rows]) / math.pi
            )
        for at in lacking(_MEASURABLE) if system.is_large else ():
            with working_bits(_POINT_BITS):
                point = sum(map(acb, origin.floats), acb(offsets[at])).mid()
            density[at] = complex(sharpen(system, step.u[at], point)[2]).imag / math.pi
        return density

    def _is_sharp(self, step: NewtonStep) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return step.error.imag <= self.accuracy / _MARGIN * step.value.imag + _UNDERFLOWN

    def _precise_density(
        self, origin: Point, offsets: FloatArray, near: Sequence[NewtonStep | None]
    ) -> FloatArray:
        """Work towards the origin, so that each solution is a guess for the next."""
        heights, hint = np.empty_like(offsets), None
        for index in progress(np.argsort(-np.abs(offsets)), "Refining"):
            x = origin.plus(float(offsets[index]))
            hint, value, _ = solve_precisely(self.system, x, _DENSITY_BITS, near[index], hint)
            if not value.imag > 0:  # an edge that is nearer than those bits leaves a real near miss
                hint, value, _ = solve_precisely(self.system, x, _POINT_BITS, near[index])
            heights[index] = float(value.imag) if value.imag > 0 else np.nan
        return heights / math.pi


def _position(origin: Point, offsets: FloatArray) -> FloatArray:
    nearest, remainder = origin.floats
    return nearest + (remainder + offsets)


def _disagreement(u: ComplexArray) -> FloatArray:
    return np.abs(u[0] - u[1]).max(axis=1) / np.abs(u[0]).max(axis=1)


def _row(step: NewtonStep, found: np.ndarray, index: int | np.integer) -> NewtonStep | None:
    return step[[index]] if found[index] else None
