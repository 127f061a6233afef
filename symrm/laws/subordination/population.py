"""The engines for finitely many points: as a population, as jumps, or plus a semicircle."""

from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from symrm.exact.numbers import sign
from symrm.exact.state import cached_property, working_bits
from symrm.laws.discrete import Discrete, as_discrete
from symrm.laws.law import Law
from symrm.laws.semicircle import Semicircle
from symrm.laws.subordination.bulks import EDGE_BITS, BulkEnd, BulkSpectrum
from symrm.laws.subordination.systems import NoiseSystem, PoissonSystem, SumSystem
from symrm.numerics.arrays import FloatArray
from symrm.numerics.dual import Dual
from symrm.spectra.fixed_point.engine import NewtonSpectrum
from symrm.spectra.inverse_map.critical import Critical
from symrm.spectra.inverse_map.exact import ExactInverseMap
from symrm.spectra.spectrum import End, Point

_CANCELLATION = 1e-4  # an edge this small beside its terms has under twelve digits in floats
_FULL_DIGITS = 1e12  # the same, as a ratio of a value to its rounding error
# Critical points, in units of the least point. Below the first, floats leave too few digits; below
# the second, a simple one is 0 if the ratio allows it, and below the third, a refined one is.
_NEAR_ZERO, _SIMPLE_ZERO, _REFINED_ZERO = 1e-2, 1e-8, 1e-100
_SURELY_APART = 1e-9  # far above the rounding of a sum of weights; it spares the exact test


class PopulationSpectrum(BulkSpectrum):
    system: PoissonSystem

    def __init__(self, law: Discrete, rate: Expr, *, covariance: bool) -> None:
        system = PoissonSystem(law, rate, covariance=covariance)
        super().__init__(system, ExactInverseMap(law, rate, power=1))
        self._law, self._rate = law, rate
        self._factor = 1 / float(rate) if covariance else 1.0
        self._smallest = np.abs(self._inverse.points).min()

    def _value(self, omega: float, step: Any) -> Any:
        return self._factor / (-omega - step)

    def _images(self, omegas: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        value, moment = self.system.part.transforms(Dual.exact(omegas + 0j))
        pulls = self.system.rate.value * moment.value.real
        factors = self.system.factor(Dual.exact(omegas + 0j), value, moment)
        slight = np.abs(pulls) < 0.5
        return (
            omegas * np.where(slight, 1, factors.value.real),
            np.where(slight, -omegas * pulls, 0),
            (np.abs(factors.value.real) < _FULL_DIGITS * factors.noise.real)
            | (np.abs(omegas) < _NEAR_ZERO * self._smallest),
        )

    @cached_property
    def _is_square(self) -> bool:
        """Whether the non-zero points just fill the rank, which puts a hard edge at 0."""
        if abs(float(self._rate) * self._inverse.weights.sum() - 1) > _SURELY_APART:
            return False
        zeros = np.flatnonzero(self._law.point_array == 0)
        return sign(self._rate * (1 - sum(self._law.weights[at] for at in zeros)) - 1) == 0

    def _special_edge(self, critical: Critical) -> BulkEnd | None:
        if not (abs(critical.omega) < _NEAR_ZERO * self._smallest and self._is_square):
            return None
        if critical.branch is None:
            is_at_zero = abs(critical.omega) < _SIMPLE_ZERO * self._smallest
        else:
            with working_bits(EDGE_BITS):
                is_at_zero = abs(self._inverse.refine(critical)[0]) < _REFINED_ZERO * self._smallest
        form = (Fraction(-1, 3), 3) if critical.branch == 0 else (Fraction(-1, 2), 1)
        return BulkEnd(End(Point(sympy.S.Zero), *form), 0.0) if is_at_zero else None

    def stretch_masses(self) -> FloatArray:
        """A bulk holds the points that its ω passes, and one that passes 0 holds the rest."""
        omegas, rate = np.array([edge.omega for edge in self._edges]), float(self._rate)
        masses = rate * super().stretch_masses()
        for index in np.flatnonzero((omegas[::2] < 0) & (omegas[1::2] > 0)):
            masses[index] = 1 - rate * np.delete(self._inverse.weights, self._passed[index]).sum()
        return masses * self._factor


class DeformedSpectrum(BulkSpectrum):
    """Here S = (ω - z + mean)/variance."""

    def __init__(self, law: Discrete, noise: Semicircle) -> None:
        inverse = ExactInverseMap(law, noise.variance, power=0, shift=noise.centre)
        super().__init__(NoiseSystem(law, noise), inverse)
        self._variance, self._mean = float(noise.variance), float(noise.centre)

    def _value(self, omega: float, step: Any) -> Any:
        return 1 / self._variance * step

    def _images(self, omegas: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        value = self.system.parts[0].transforms(Dual.exact(omegas + 0j))[0].value.real
        pulls = self._mean - self._variance * value
        sizes = np.abs(omegas) + abs(self._mean) + self._variance**0.5
        return omegas, pulls, np.abs(omegas + pulls) < _CANCELLATION * sizes


def poisson_spectrum(law: Law, jump: Law, rate: Expr, *, covariance: bool) -> NewtonSpectrum:
    """Return the engine of a compound Poisson law, or of the sample covariance that matches it."""
    if (points := as_discrete(jump)) is not None:
        return PopulationSpectrum(points, rate, covariance=covariance)
    return NewtonSpectrum(PoissonSystem(jump, rate, covariance=covariance), lambda: law.exact_atoms)


def sum_spectrum(law: Law, first: Law, second: Law) -> NewtonSpectrum:
    """Return the engine of the free sum of two laws."""
    for part, noise in (first, second), (second, first):
        if isinstance(noise, Semicircle):
            if (points := as_discrete(part)) is not None:
                return DeformedSpectrum(points, noise)
            return NewtonSpectrum(NoiseSystem(part, noise))
    return NewtonSpectrum(SumSystem(first, second), lambda: law.exact_atoms)
