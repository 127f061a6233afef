"""Scaled and shifted laws."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy
from flint import acb
from sympy import Expr, Symbol

from symrm.exact.balls import to_arb
from symrm.exact.elimination import substitute
from symrm.exact.numbers import sign
from symrm.exact.precise import ComputedReal, PreciseReal
from symrm.exact.roots import RealRoot
from symrm.exact.scalars import Scalars
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.exact.symbols import S, z
from symrm.laws.discrete import Discrete, as_discrete, moved_points
from symrm.laws.law import Law
from symrm.laws.operations.components import ring_of, true_component
from symrm.laws.power_series import polynomial_moments
from symrm.laws.semicircle import Semicircle
from symrm.laws.value import VARIABLE, substituted
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.spectra.curves.curve import Curve
from symrm.spectra.spectrum import End, Estimate, Point, Spectrum, Stretch


def affine(law: Law, scale: Expr, shift: Expr = sympy.S.Zero) -> Law:
    """Return the law of scale·t + shift."""
    if scale == 1 and shift == 0:
        return law
    if sign(scale) == 0:
        return Discrete([shift])
    if isinstance(law, Discrete):
        return moved_points(law, scale, shift)
    if isinstance(law, Semicircle):
        return Semicircle(scale**2 * law.variance, scale * law.centre + shift)
    if isinstance(law, Affine):
        return affine(law.law, scale * law.scale, scale * law.shift + shift)
    return Affine(law, scale, shift)


def changed_variables(law: Law, base: Law, argument: Expr, value: Expr) -> Curve:
    """Return the law's curve, given that the base's transform at `argument` is `value`."""
    ring, (polynomial,) = ring_of([base], [argument, value])
    images = {0: ring.fraction(argument), 1: ring.fraction(value)}
    return true_component(law, ring, substitute(polynomial, images))


class Affine(Law):
    def __init__(self, law: Law, scale: Expr, shift: Expr) -> None:
        self.law, self.scale, self.shift = law, scale, shift

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.law, self.scale, self.shift

    @property
    def _method(self) -> tuple[Any, ...] | None:
        return self.law, "pushforward", sympy.Lambda(VARIABLE, self.scale * VARIABLE + self.shift)

    def _substitute(self, values: Mapping[Symbol, Expr]) -> Law:
        return affine(*substituted(self.arguments, values))

    def _curve_is_cheap(self) -> bool:
        return self.law._curve_is_cheap()

    def _find_curve(self) -> Curve:
        return changed_variables(self, self.law, (z - self.shift) / self.scale, self.scale * S)

    def _numerical(self) -> Spectrum:
        base = self.law.spectrum
        if (points := as_discrete(self.law)) is None:
            return _Moved(base, self.scale, self.shift)
        moved = affine(points, self.scale, self.shift).spectrum
        moved.accuracy, moved.has_digits = base.accuracy, base.has_digits
        return moved

    def exact_moments(self, count: int) -> list[Expr]:
        return polynomial_moments(self.law.exact_moments(count), [self.shift, self.scale], count)

    def exact_free_cumulants(self, count: int) -> list[Expr]:
        cumulants = self.law.exact_free_cumulants(count)
        scalars = Scalars([self.scale, self.shift, *cumulants])
        scaled = [
            scalars.lift(c) * scalars.lift(self.scale) ** k for k, c in enumerate(cumulants, 1)
        ]
        return list(map(scalars.lower, [scaled[0] + scalars.lift(self.shift), *scaled[1:]]))

    def _find_atoms(self) -> dict[Expr, Expr]:
        return {
            sympy.expand(self.scale * p + self.shift): m for p, m in self.law.exact_atoms.items()
        }

    def is_nonnegative(self) -> bool | None:
        keeps = sign(self.scale) == 1 and sign(self.shift) in (0, 1)
        return (keeps and self.law.is_nonnegative()) or super().is_nonnegative()


class _Moved(Spectrum):
    """The engine of scale·t + shift, on top of that of t."""

    def __init__(self, base: Spectrum, scale: Expr, shift: Expr) -> None:
        self._base, self._scale, self._shift = base, scale, Point(shift)
        self._factor = float(scale)
        self.accuracy, self.has_digits = base.accuracy, base.has_digits
        self._before: dict[Point, Point] = {}

    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        return self._after(*self._base.transform(self._unmoved(z)))

    def estimate(self, z: ComplexArray) -> Estimate:
        values, slopes, noise = self._base.estimate(self._unmoved(z))
        return *self._after(values, slopes), noise / abs(self._factor)

    def _unmoved(self, z: ComplexArray) -> ComplexArray:
        nearest, remainder = self._shift.floats
        return (z.real - nearest - remainder) / self._factor + 1j * (z.imag / abs(self._factor))

    def _after(
        self, values: ComplexArray, slopes: ComplexArray
    ) -> tuple[ComplexArray, ComplexArray]:
        if self._factor < 0:
            values, slopes = values.conj(), slopes.conj()
        return values / self._factor, slopes / self._factor**2

    def precise_transform(self, z: acb) -> acb:
        with working_bits(2 * current_bits() + 64):
            scale = to_arb(self._scale)
            point = acb(
                (z.real.mid() - self._shift.ball()) / scale, z.imag.mid() / abs(scale)
            ).mid()
        value = self._base.precise_transform(point)
        return (value.conjugate() if self._factor < 0 else value) / scale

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
                self._before[after[end.point]] = end.point
            return replace(end, point=after[end.point])

        order = 1 if self._factor > 0 else -1
        return [
            Stretch(*[moved(s.left), moved(s.right)][::order])
            for s in self._base.stretches()[::order]
        ]

    def stretches(self) -> Sequence[Stretch]:
        return self._stretches

    def _origin(self, point: Point) -> Point:
        return self._before.get(point) or Point((point.value - self._shift.value) / self._scale)

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        return self._base.density(self._origin(origin), offsets / self._factor) / abs(self._factor)

    def singularities(self, origin: Point) -> ComplexArray:
        return np.asarray(self._base.singularities(self._origin(origin)) * self._factor)
