"""The spectrum of a law that is given by a system of equations."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np
from flint import acb
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.laws.numerical.anderson import MANY_UNKNOWNS, accelerate
from symrm.laws.numerical.newton import Step, solve
from symrm.laws.numerical.precise import follow, sharpen, solve_precisely
from symrm.laws.numerical.scan import Scan
from symrm.laws.numerical.spot_checks import doubtful_points
from symrm.laws.numerical.system import BoolArray, System
from symrm.laws.numerical.warm_start import Solutions
from symrm.laws.spectrum import ComplexArray, Estimate, FloatArray, Point, Spectrum, Stretch
from symrm.progress import progress

ACCURACY = 1e-10
_STRIDE = 10
_CHUNK = 2**15  # points times unknowns in one batch


class NewtonSpectrum(Spectrum):
    """Values come from floats where their error bound allows it, and else from balls."""

    accuracy = ACCURACY

    def __init__(self, system: System, atoms: Callable[[], Mapping[Expr, Expr]] = dict) -> None:
        self.system, self._known_atoms = system, atoms
        self.has_digits = all(part.law._spectrum.has_digits for part in system.parts)
        self._solutions: dict[tuple[Point, bool], Solutions] = {}

    @cached_property
    def _scan(self) -> Scan:
        atoms = self._known_atoms()
        with np.errstate(all="ignore"):
            return Scan(self.system, atoms)

    def stretches(self) -> Sequence[Stretch]:
        return self._scan.stretches

    def estimate(self, z: ComplexArray) -> Estimate:
        step, found = solve(self.system, z)
        return np.where(found, step.value, np.nan), step.derivative, step.error

    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        values, derivatives = np.empty_like(z), np.empty_like(z)
        size = max(1, _CHUNK // self.system.unknowns)
        for start in progress(range(0, len(z), size), "Transform"):
            part = slice(start, start + size)
            values[part], derivatives[part] = self._transform(z[part])
        return values, derivatives

    def _transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        step, found = solve(self.system, z)
        with np.errstate(invalid="ignore"):
            good = found & (np.abs(step.error) <= ACCURACY / 10 * np.abs(step.value))
        for index in progress(np.flatnonzero(~good), "Refining"):
            point, near = acb(z[index]), _row(step, found, index)
            step.value[index] = complex(solve_precisely(self.system, point, 50, near).value)
            if not abs(step.error[index]) < 1e-8 * abs(step.value[index]) or near is None:
                step.derivative[index] = follow(self.system, point, 256, near and near.u[0])[
                    0
                ].derivative[0]
        return step.value, step.derivative

    def precise_transform(self, z: acb) -> acb:
        return solve_precisely(self.system, z.mid(), current_bits()).value

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        nearest, remainder = origin.floats
        x = nearest + (remainder + offsets)
        guess = self._scan.guess(x)
        if len(x) < _STRIDE:
            return self._density(origin, offsets, x, guess)[0]
        known = self._known(origin, offsets)
        with np.errstate(all="ignore"):
            if self.system.unknowns < MANY_UNKNOWNS:
                guess = self._better(guess, known, offsets, x)
                density, rest = np.empty_like(x), np.ones(len(x), bool)
            else:
                guess, density, rest = self._accelerated(guess, origin, offsets, x)
        if rest.any():
            density[rest], u = self._density(origin, offsets[rest], x[rest], guess[rest])
            known.add(offsets[rest], u)
        return density

    def _known(self, origin: Point, offsets: FloatArray) -> Solutions:
        side = origin, bool(offsets[0] > 0)
        return self._solutions.setdefault(side, Solutions(self.system.unknowns))

    def _better(
        self, guess: ComplexArray, known: Solutions, offsets: FloatArray, x: FloatArray
    ) -> ComplexArray:
        """Return for each point the better of a guess and of one from the known solutions."""
        if not known or self.system.unknowns == 1:
            return guess
        other = known.guess(offsets)
        old, new = (np.abs(self.system.residual(u, x + 0j)[0]).max(axis=1) for u in (guess, other))
        return np.where((new < old)[:, None], other, guess)

    def _accelerated(
        self, u: ComplexArray, origin: Point, offsets: FloatArray, x: FloatArray
    ) -> tuple[ComplexArray, FloatArray, BoolArray]:
        """Solve with few Jacobians; return the unknowns, the density, and where it is in doubt."""
        order, values = np.argsort(x), np.empty(len(x), complex)
        settled, known = np.empty(len(x), bool), self._known(origin, offsets)
        for rows in (order[::2], order[1::2]) if self.system.unknowns > 100 else (order,):
            guess = self._better(u[rows], known, offsets[rows], x[rows])
            u[rows], values[rows], good = accelerate(self.system, guess, x[rows] + 0j, 1e-14)
            good &= self.system.is_positive(u[rows].imag, 1e-12 * np.abs(u[rows]))
            settled[rows] = good = good & (values[rows].imag > 0)
            known.add(offsets[rows[good]], u[rows[good]])

        def is_sharp(place: int) -> bool:
            at = order[place]
            value = self._sharpened(origin, offsets[at], u[at]) if settled[at] else math.nan
            return _agree(value, values[at])

        settled[order[doubtful_points(len(x), is_sharp)]] = False
        return u, values.imag / math.pi, ~settled

    def _sharpened(self, origin: Point, offset: float, u: ComplexArray) -> complex:
        """Return S after one step with F in balls, which shows the true error of floats."""
        with working_bits(128):
            point = sum(map(acb, origin.floats), acb(offset)).mid()
        return complex(sharpen(self.system, u, point)[2])

    def _density(
        self, origin: Point, offsets: FloatArray, x: FloatArray, guess: ComplexArray
    ) -> tuple[FloatArray, ComplexArray]:
        step, found = solve(self.system, x + 0j, guess)
        density = step.value.imag / math.pi
        good = found & self._is_sharp(step)
        if (real := good & (density == 0)).any():  # right only below the range of floats
            with np.errstate(all="ignore"):
                good[real] = np.isnan(self.system.level(step.u[real].real, x[real]))
        if self.system.unknowns > 3:
            # With many unknowns the bound is far too wide, so the error is measured. Where floats
            # do lack a few digits, the measurement restores them.
            close = found & ~good & (step.error.imag < 1e-8 * step.value.imag)
            rows = np.flatnonzero(close & (np.abs(offsets) > 1e-4 * np.abs(x)))
            rows = rows[np.argsort(x[rows])]
            better = cache(lambda at: self._sharpened(origin, float(offsets[at]), step.u[at]))
            doubtful = doubtful_points(
                len(rows), lambda place: _agree(better(rows[place]), step.value[rows[place]])
            )
            good[rows[~doubtful]] = True
            for at in rows[doubtful]:
                if _agree(better(at), step.value[at], 1e-8):
                    density[at], good[at] = better(at).imag / math.pi, True
        near = [_row(step, found, index) for index in np.flatnonzero(~good)]
        density[~good] = self._precise_density(origin, offsets[~good], near)
        return density, step.u

    @staticmethod
    def _is_sharp(step: Step) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return step.error.imag <= ACCURACY / 10 * step.value.imag + 1e-295

    def _precise_density(
        self, origin: Point, offsets: FloatArray, near: Sequence[Step | None]
    ) -> FloatArray:
        """Work towards the origin, so that each solution is a guess for the next."""
        heights, hint = np.empty_like(offsets), None
        for index in progress(np.argsort(-np.abs(offsets)), "Refining"):
            x = origin.plus(float(offsets[index]))
            hint, value, _ = solve_precisely(self.system, x, 44, near[index], hint)
            if not value.imag > 0:
                raise AccuracyError(
                    f"The density was expected to be positive at {float(x.real):.17g}, but it is "
                    "not: the support has a gap that was not found. Please report this law."
                )
            heights[index] = float(value.imag)
        return heights / math.pi


def _agree(value: complex, other: complex, share: float = ACCURACY / 20) -> bool:
    return bool(abs(value.imag - other.imag) < share * value.imag)


def _row(step: Step, found: np.ndarray, index: int | np.integer) -> Step | None:
    return step[[index]] if found[index] else None
