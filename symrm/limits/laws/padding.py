"""A·B and B·A have the same eigenvalues apart from zeros, even when their sizes differ."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from flint import acb, arb
from sympy import Expr

from symrm.exact.balls import to_arb
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.exact.symbols import S, z
from symrm.laws import Discrete, FreePoisson, Law, SampleCovariance
from symrm.laws.operations.affine import Affine, affine
from symrm.laws.operations.components import changed_variables
from symrm.laws.power_series import weighted_sum
from symrm.laws.product_form import ProductForm
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.potential import Potential, log_below
from symrm.numerics.rounding import ROUNDING, parts
from symrm.spectra.curves.curve import Curve
from symrm.spectra.spectrum import Estimate, Point, Spectrum, Stretch

_CANCELLED = 0.1  # a difference below this share of its terms has lost a digit, and is redone
_STEP_BITS = 64  # a difference quotient with so short a step is right to the last bit of a float
_SLOPE_BITS = 160  # enough for that quotient


def padded(law: Law, share: Expr) -> Law:
    """Return the law with zeros added or removed, so that the old size is `share` of the new."""
    if (share := sympy.cancel(share)) == 1:
        return law
    if isinstance(law, Affine) and law.shift == 0:
        return affine(padded(law.law, share), law.scale)
    if isinstance(law, SampleCovariance) and sympy.cancel(law.ratio - share) == 0:
        return FreePoisson(share, law.population)
    result = Padded(law, share)
    return Discrete(result.exact_atoms) if isinstance(law, Discrete) else result


class Padded(Law):
    _name = "padded"

    def __init__(self, law: Law, share: Expr) -> None:
        self.law, self.share = law, share

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.law, self.share

    @property
    def _parts(self) -> tuple[Law]:
        return (self.law,)

    @cached_property
    def product_form(self) -> ProductForm:
        return self.law.product_form.padded(self.share)

    def _find_curve(self) -> Curve:
        return changed_variables(self, self.law, z, (S + (1 - self.share) / z) / self.share)

    def _numerical(self) -> Spectrum:
        return _PaddedSpectrum(self.law.spectrum, self.share)

    def exact_moments(self, count: int) -> list[Expr]:
        return weighted_sum([self.law.exact_moments(count)], [self.share])

    def mass_at_zero(self) -> Expr:
        own = self.law.mass_at_zero()
        masses = own.args if isinstance(own, sympy.Max) else (own,)
        return sympy.Max(*(sympy.expand(1 - self.share * (1 - mass)) for mass in masses))

    def _find_atoms(self) -> dict[Expr, Expr]:
        atoms = {position: self.share * mass for position, mass in self.law.exact_atoms.items()}
        return atoms | {sympy.S.Zero: self.mass_at_zero()}

    def is_nonnegative(self) -> bool | None:
        return self.law.is_nonnegative()


class _PaddedSpectrum(Spectrum):
    def __init__(self, base: Spectrum, share: Expr) -> None:
        self._base, self._share, self._factor = base, share, float(share)
        self.accuracy, self.has_digits = base.accuracy, base.has_digits
        self.bounds_its_errors, self.has_potential = base.bounds_its_errors, base.has_potential

    def estimate(self, z: ComplexArray) -> Estimate:
        own, own_slopes, noise = self._base.estimate(z)
        with np.errstate(divide="ignore", invalid="ignore"):
            pole = float(1 - self._share) / z
            values, slopes = self._factor * own - pole, self._factor * own_slopes + pole / z
            return values, slopes, self._factor * noise + 2 * ROUNDING * parts(pole)

    def refined_density(self, x: FloatArray) -> FloatArray:
        return self._factor * self._base.refined_density(x)

    def swept_density(self, x: FloatArray) -> FloatArray:
        return self._factor * self._base.swept_density(x)

    def log_potential(self, z: ComplexArray) -> Potential:
        value, error = self._base.log_potential(z)
        with np.errstate(divide="ignore", invalid="ignore"):
            zeros = float(1 - self._share) * log_below(-z)
        error = self._factor * error + 2 * ROUNDING * np.abs(zeros)
        return Potential(self._factor * value + zeros, error)

    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        away = z != 0
        values, slopes = np.zeros_like(z), np.zeros_like(z)
        pole = float(1 - self._share) / z[away]
        own, own_slopes = self._base.transform(z[away])
        values[away] = self._factor * own - pole
        slopes[away] = self._factor * own_slopes + pole / z[away]
        # Where zeros are removed, two poles cancel.
        lost = ~away
        lost[away] = np.abs(values[away]) < np.abs(pole) * _CANCELLED
        for index in np.flatnonzero(lost):
            with working_bits(_SLOPE_BITS):
                point = acb(z[index])
                step = arb(abs(z[index]) or 1) / 2**_STEP_BITS
                value = self.precise_transform(point)
                values[index] = complex(value)
                slopes[index] = complex((self.precise_transform(point + step) - value) / step)
        return values, slopes

    def precise_transform(self, z: acb) -> acb:
        bits = current_bits()
        point = z.mid() if z.mid() != 0 else acb(arb(2) ** (-2 * bits))
        lost = -float(abs(point).log_base(2))
        with working_bits(bits + 64 + max(0, int(lost))):
            share = to_arb(self._share)
            return share * self._base.precise_transform(point) - (1 - share) / point

    @property
    def knows_support(self) -> bool:
        return self._base.knows_support

    def stretches(self) -> Sequence[Stretch]:
        return self._base.stretches()

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        return self._factor * self._base.density(origin, offsets)

    def log_density(self, logs: FloatArray) -> FloatArray | None:
        found = self._base.log_density(logs)
        return None if found is None else found + math.log(self._factor)

    def mass_near(self, end: Point, side: int, logs: FloatArray) -> FloatArray | None:
        found = self._base.mass_near(end, side, logs)
        return None if found is None else self._factor * found

    def singularities(self, origin: Point) -> ComplexArray:
        return self._base.singularities(origin)
