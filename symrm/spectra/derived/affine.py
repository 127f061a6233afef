"""The spectrum of a scaled and shifted variable."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from flint import acb, arb
from sympy import Expr

from symrm.exact.balls import to_arb
from symrm.exact.numbers import sign
from symrm.exact.precise import ComputedReal, PreciseReal
from symrm.exact.roots import RealRoot
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.potential import Potential
from symrm.spectra.spectrum import End, Estimate, Point, Spectrum, Stretch


class MovedSpectrum(Spectrum):
    """The engine of scale·t + shift, on top of that of t."""

    def __init__(self, base: Spectrum, scale: Expr, shift: Expr) -> None:
        self._base, self._scale, self._shift = base, scale, Point(shift)
        self._factor = float(scale)
        self.accuracy, self.has_digits = base.accuracy, base.has_digits
        self.bounds_its_errors, self.has_potential = base.bounds_its_errors, base.has_potential
        self._before: dict[Point, Point] = {}

    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        return self._after(*self._base.transform(self._unmoved(z)))

    def estimate(self, z: ComplexArray) -> Estimate:
        values, slopes, noise = self._base.estimate(self._unmoved(z))
        return *self._after(values, slopes), noise / abs(self._factor)

    def refined_density(self, x: FloatArray) -> FloatArray:
        return self._base.refined_density(self._unmoved(x + 0j).real) / abs(self._factor)

    def swept_density(self, x: FloatArray) -> FloatArray:
        return self._base.swept_density(self._unmoved(x + 0j).real) / abs(self._factor)

    def log_potential(self, z: ComplexArray) -> Potential:
        value, error = self._base.log_potential(self._unmoved(z))
        value = value.conj() - 1j * math.pi if self._factor < 0 else value
        return Potential(value + math.log(abs(self._factor)), error)

    def _unmoved(self, z: ComplexArray) -> ComplexArray:
        nearest, remainder = self._shift.floats
        return (z.real - nearest - remainder) / self._factor + 1j * (z.imag / abs(self._factor))

    def _after(
        self, values: ComplexArray, slopes: ComplexArray
    ) -> tuple[ComplexArray, ComplexArray]:
        if self._factor < 0:
            values, slopes = values.conj(), slopes.conj()
        return values / self._factor, slopes / self._factor**2

    def _unmoved_ball(self, z: acb) -> acb:
        with working_bits(2 * current_bits() + 64):
            scale = to_arb(self._scale)
            return acb((z.real.mid() - self._shift.ball()) / scale, z.imag.mid() / abs(scale)).mid()

    def precise_transform(self, z: acb) -> acb:
        value = self._base.precise_transform(self._unmoved_ball(z))
        return (value.conjugate() if self._factor < 0 else value) / to_arb(self._scale)

    def precise_height(self, x: arb) -> arb:
        return self._base.precise_height(self._unmoved_ball(acb(x)).real) / abs(to_arb(self._scale))

    def _image(self, value: Expr) -> Expr:
        if not value.is_finite:
            return sign(self._scale) * value
        image = self._scale * value + self._shift.value
        is_decimal = isinstance(value, PreciseReal) and not isinstance(value, RealRoot)
        return ComputedReal(to_arb, image) if is_decimal else image

    @cached_property
    def _stretches(self) -> list[Stretch]:
        after: dict[Point, Point] = {}

        def moved(end: End) -> End:
            if end.point not in after:
                after[end.point] = Point(self._image(end.point.expr()))
                after[end.point].rough = self._factor * end.point.rough + self._shift.rough
                self._before[after[end.point]] = end.point
            return replace(end, point=after[end.point])

        order = 1 if self._factor > 0 else -1
        return [
            Stretch(*[moved(s.left), moved(s.right)][::order])
            for s in self._base.stretches()[::order]
        ]

    @property
    def knows_support(self) -> bool:
        return self._base.knows_support

    def stretches(self) -> Sequence[Stretch]:
        return self._stretches

    def _origin(self, point: Point) -> Point:
        return self._before.get(point) or Point((point.value - self._shift.value) / self._scale)

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        return self._base.density(self._origin(origin), offsets / self._factor) / abs(self._factor)

    def mass_near(self, end: Point, side: int, logs: FloatArray) -> FloatArray | None:
        own = side if self._factor > 0 else -side
        return self._base.mass_near(self._origin(end), own, logs - math.log(abs(self._factor)))

    def log_density(self, logs: FloatArray) -> FloatArray | None:
        if self._shift.value != 0 or self._factor < 0:
            return None
        found = self._base.log_density(logs - math.log(self._factor))
        return None if found is None else found - math.log(self._factor)

    def singularities(self, origin: Point) -> ComplexArray:
        return np.asarray(self._base.singularities(self._origin(origin)) * self._factor)
