"""The spectrum of a law that is given by a system of equations."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
from flint import acb
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.state import current_bits
from symrm.laws.numerical.estimates import Estimate, EstimatedSpectrum
from symrm.laws.numerical.newton import Step, solve
from symrm.laws.numerical.precise import follow, solve_precisely
from symrm.laws.numerical.scan import Scan
from symrm.laws.numerical.system import System
from symrm.laws.spectrum import ComplexArray, FloatArray, Point, Stretch
from symrm.progress import progress

ACCURACY = 1e-10
_CHUNK = 2**15  # points times unknowns in one batch


class NewtonSpectrum(EstimatedSpectrum):
    """Values come from floats where their error bound allows it, and else from balls."""

    accuracy = ACCURACY

    def __init__(self, system: System, atoms: Callable[[], Mapping[Expr, Expr]] = dict) -> None:
        self.system, self._known_atoms = system, atoms
        self.has_digits = all(part.law._spectrum.has_digits for part in system.parts)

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
                step.derivative[index] = follow(self.system, point, 256, near)[0].derivative[0]
        return step.value, step.derivative

    def precise_transform(self, z: acb) -> acb:
        return solve_precisely(self.system, z.mid(), current_bits()).value

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        nearest, remainder = origin.floats
        x = nearest + (remainder + offsets)
        step, found = solve(self.system, x + 0j, self._scan.guess(x))
        density = step.value.imag / math.pi
        good = found & self._is_sharp(step) & ((density > 0) | self._may_underflow(x))
        for index in progress(np.flatnonzero(~good), "Refining"):
            point = origin.plus(float(offsets[index]))
            density[index] = self._precise_density(point, _row(step, found, index))
        return density

    @staticmethod
    def _is_sharp(step: Step) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return step.error.imag <= ACCURACY / 10 * step.value.imag + 1e-305

    def _precise_density(self, x: acb, near: Step | None) -> float:
        height = solve_precisely(self.system, x, 44, near).value.imag
        if not height > 0:
            raise AccuracyError(
                f"The density was expected to be positive at {float(x.real):.17g}, but it is not: "
                "the support has a gap that was not found. Please report this law."
            )
        return float(height) / math.pi

    def _may_underflow(self, x: FloatArray) -> np.ndarray:
        """Tell which points lie so far out in a thin tail that a density of 0 is right."""
        first, last = self.stretches()[0].left, self.stretches()[-1].right
        low, high = self._scan.extent
        return (x < low) & (first.exponent is None) | (x > high) & (last.exponent is None)


def _row(step: Step, found: np.ndarray, index: int) -> Step | None:
    return step[[index]] if found[index] else None
