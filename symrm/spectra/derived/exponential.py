"""The spectrum of a law on [0, ∞) whose equations are solved in the logarithm of z."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import sympy
from flint import acb, arb
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.precise import ComputedReal, PreciseReal
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.potential import Potential
from symrm.numerics.rounding import ROUNDING, parts, spread
from symrm.spectra.spectrum import End, Estimate, Point, Spectrum, Stretch

Question = Callable[[Spectrum, ComplexArray], Estimate]

_ZERO = Point(sympy.S.Zero)
_GUARD_BITS = 32  # log z may be several hundred
# The first share of the lowest edge stands for z = 0 in floats, and the second checks that.
_FOR_ZERO, _BESIDE_ZERO = 1e-60, 1e-45
# Within this share of a gap around 0, the two terms of S′ cancel. It is then interpolated from four
# points farther out, with an error of about the fourth power of that share.
_CANCELLING = 3e-4
_EDGE_BITS = 110  # as in `Point.floats`


class _Edge(Point):
    """The exponential of a point. Its exact form is sought only when a user asks for it."""

    def __init__(self, logarithm: Point, exact: Callable[[Expr], Expr]) -> None:
        y = logarithm.value
        super().__init__(ComputedReal(_exponential, y) if y.has(PreciseReal) else sympy.exp(y))
        self.logarithm, self._exact = logarithm, exact
        if logarithm.is_finite:
            with working_bits(_EDGE_BITS):
                ball = sum(map(arb, logarithm.floats), arb(0)).exp()
                self.floats = float(ball), float(ball - float(ball))

    def expr(self) -> Expr:
        return self._exact(self.value) if isinstance(self.value, ComputedReal) else self.value


def _exponential(y: Expr) -> arb:
    with working_bits(current_bits() + _GUARD_BITS):
        return to_arb(y).exp()


def _logarithms(z: ComplexArray) -> tuple[np.ndarray, ComplexArray]:
    """Return the sign of each real part, and the variable y of the engine for that side."""
    sides = np.where(z.real < 0, -1, 1)
    return sides, sides * np.log(np.abs(z)) + 1j * np.arctan2(np.abs(z.imag), np.abs(z.real))


class NearZero(Protocol):
    """What the logarithm does not reach. Each is found only when it is needed."""

    @property
    def end_at_zero(self) -> End | None:
        """The lowest end, if the density reaches 0."""

    @property
    def diverges_at_zero(self) -> bool:
        """True if ∫ dμ/t is known to be infinite."""

    @property
    def least_atom(self) -> float:
        """The least position of an atom above 0, or infinity."""


class ExponentialSpectrum(Spectrum):
    """It reads two engines for zS: one in y = log z, and for Re z < 0 one in y = −log(−z).

    Im zS/π is the density of log t, so the first also has the stretches of that.
    """

    has_potential = True

    def __init__(
        self, right: Spectrum, left: Spectrum, zero: NearZero, exact: Callable[[Expr], Expr]
    ) -> None:
        """`exact` turns an edge that is known to any precision into its best form."""
        self._right, self._left, self._zero, self._exact = right, left, zero, exact
        self.accuracy, self.has_digits = right.accuracy, right.has_digits
        self.bounds_its_errors = right.bounds_its_errors

    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        value, slope, _ = self._read(z, lambda engine, y: (*engine.transform(y), 0 * y))
        if (z == 0).any() and self._zero.end_at_zero:
            value[z == 0] = self._limit_at_zero()
        return value, slope

    def estimate(self, z: ComplexArray) -> Estimate:
        value, slope, noise = self._read(z, lambda engine, y: engine.estimate(y))
        if (z == 0).any() and self._zero.end_at_zero:
            value[z == 0] = noise[z == 0] = np.nan
        return value, slope, noise

    def swept_density(self, x: FloatArray) -> FloatArray:
        density = np.where(x < 0, 0, np.nan)
        if (rows := x > 0).any():
            density[rows] = self._right.swept_density(np.log(x[rows])) / x[rows]
        return density

    def log_potential(self, z: ComplexArray) -> Potential:
        """The engines' own potentials are those of this law. At 0 it is left to the integral."""
        found = Potential(np.empty_like(z), np.empty(len(z)))
        with np.errstate(divide="ignore"):
            sides, y = _logarithms(z)
        for engine, rows in (self._right, (sides > 0) & (z != 0)), (self._left, sides < 0):
            if rows.any():
                found.value[rows], found.error[rows] = engine.log_potential(y[rows])
        if (rows := z == 0).any():
            found.value[rows], found.error[rows] = super().log_potential(z[rows])
        return found

    def _limit_at_zero(self) -> complex:
        """Return S(0) where the density reaches 0."""
        if self._zero.diverges_at_zero:
            return complex(math.inf, math.inf)
        near, far = self.transform(-np.array([_FOR_ZERO, _BESIDE_ZERO], complex))[0]
        if not abs(near - far) < self.accuracy * abs(near):
            raise AccuracyError("The transform approaches its value at the edge 0 too slowly.")
        return complex(near)

    def _read(self, z: ComplexArray, ask: Question) -> Estimate:
        if (z == 0).any():
            z = np.where(z == 0, -_FOR_ZERO * self._lowest, z)
        value, slope, noise = self._read_off_zero(z, ask)
        small = np.abs(z * value) < _CANCELLING  # which spares most calls the support
        if small.any() and not self._zero.end_at_zero:
            reach = _CANCELLING * self._lowest
            if (rows := small & (np.abs(z) < reach)).any():
                beside = z[rows, None] + reach * np.array([-4, -2, 2, 4])
                slopes = self._read_off_zero(beside.ravel(), ask)[1].reshape(beside.shape)
                slope[rows] = slopes @ [-1, 4, 4, -1] / 6
        return value, slope, noise

    def _read_off_zero(self, z: ComplexArray, ask: Question) -> Estimate:
        (sides, y), found = _logarithms(z), np.empty((3, len(z)), complex)
        for engine, rows in (self._right, sides > 0), (self._left, sides < 0):
            if rows.any():
                found[:, rows] = ask(engine, y[rows])
        value, slope, noise = found
        noise = spread(noise + ROUNDING * (parts(value) + spread(parts(y), slope)), 1 / z)
        return value / z, (sides * slope - value) / z / z, noise

    @cached_property
    def _lowest(self) -> float:
        """The least size at which S has any detail."""
        if self._zero.end_at_zero:
            return 1.0
        return min(self._zero.least_atom, self.stretches()[0].left.point.floats[0])

    def precise_transform(self, z: acb) -> acb:
        bits, point = current_bits(), z.mid()
        if point == 0:
            point = -acb(self._lowest) / 2 ** (2 * bits)
        with working_bits(bits + _GUARD_BITS):
            engine, y = (
                (self._left, -(-point).log()) if point.real < 0 else (self._right, point.log())
            )
            return engine.precise_transform(y.mid()) / point

    @cached_property
    def _stretches(self) -> list[Stretch]:
        edges: dict[Point, _Edge] = {}

        def image(end: End) -> End:
            if end.point.value == -sympy.oo and (zero := self._zero.end_at_zero):
                return zero
            if end.point not in edges:
                edges[end.point] = _Edge(end.point, self._exact)
            return replace(end, point=edges[end.point])

        return [Stretch(image(s.left), image(s.right)) for s in self._right.stretches()]

    def stretches(self) -> Sequence[Stretch]:
        return self._stretches

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        if not (start := origin.floats[0]):
            return self._right.density(_ZERO, np.log(offsets)) / offsets
        logarithm = (
            origin.logarithm if isinstance(origin, _Edge) else Point(sympy.log(origin.value))
        )
        return self._right.density(logarithm, np.log1p(offsets / start)) / (start + offsets)

    def log_density(self, logs: FloatArray) -> FloatArray:
        return np.log(self._right.density(_ZERO, logs)) - logs

    def singularities(self, origin: Point) -> ComplexArray:
        """The density is a function of log x, and near 0 its edges may be decades apart."""
        ends = [end.point.floats[0] for s in self.stretches() for end in (s.left, s.right)]
        return np.array([0, *filter(math.isfinite, ends)], complex) - origin.floats[0]
