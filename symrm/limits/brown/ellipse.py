"""The elliptic law: that of a linear combination of Wigner and Gaussian matrices."""

from typing import Any

import numpy as np
import sympy
from sympy import Expr

from symrm.exact.numbers import require_numeric
from symrm.exact.state import cached_property
from symrm.limits.brown.measure import TURN, BrownMeasure
from symrm.matrices.scalars import conjugate, real_and_imaginary
from symrm.numerics.arrays import ComplexArray, FloatArray


def _modulus(value: Expr) -> Expr:
    real, imaginary = real_and_imaginary(value)
    return sympy.sqrt(sympy.factor(real**2 + imaginary**2))


class Ellipse(BrownMeasure):
    """The measure of centre + B, with tr BB* = variance and tr B² = square.

    In units w of √variance, and with τ = square/variance, it is uniform inside the curve
    w = 1/g + τg for |g| = 1. Outside, the root g with |g| < 1 is the Cauchy transform.
    """

    def __init__(self, centre: Expr, variance: Expr, square: Expr) -> None:
        self._centre, self._variance, self._square = centre, variance, square

    @property
    def semi_axes(self) -> tuple[Expr, Expr]:
        """The longer and the shorter one."""
        variance, length = self._variance, _modulus(self._square)
        longer, shorter = (variance + sign * length for sign in (1, -1))
        return longer / sympy.sqrt(variance), shorter / sympy.sqrt(variance)

    @property
    def kind(self) -> str:
        longer, shorter = self.semi_axes
        if self._square == 0:
            return f"uniform on the disc of radius {longer} about {self._centre}"
        return f"uniform on an ellipse about {self._centre}, with semi-axes {longer} and {shorter}"

    @cached_property
    def _floats(self) -> tuple[complex, float, complex]:
        require_numeric(self.free_symbols, "This")
        variance = self._variance
        return complex(self._centre), float(variance) ** 0.5, complex(self._square / variance)

    def _in_units(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray, np.ndarray]:
        """Return w, the Cauchy transform in w, and whether w is inside."""
        centre, unit, tau = self._floats
        w = (z - centre) / unit
        inner = (w.conj() - tau.conjugate() * w) / self._flatness
        inside = np.abs(inner) <= 1
        far = np.where(inside, 2, w)
        return w, np.where(inside, inner, 2 / far / (1 + np.sqrt(1 - 4 * tau / far / far))), inside

    @cached_property
    def _flatness(self) -> float:
        """1 − |τ|²."""
        return float(sympy.expand(1 - self._square * conjugate(self._square) / self._variance**2))

    def density(self, z: ComplexArray) -> FloatArray:
        return np.asarray(self._in_units(z)[2] / (np.pi * self._floats[1] ** 2 * self._flatness))

    def transform(self, z: ComplexArray) -> ComplexArray:
        return -self._in_units(z)[1] / self._floats[1]

    def disc_mass(self, radii: FloatArray) -> FloatArray:
        return self.mass_by_flux(self.transform, radii)

    def potential(self, z: ComplexArray) -> FloatArray:
        (w, g, inside), (_, unit, tau) = self._in_units(z), self._floats
        outer = (tau * g * g).real / 2 - np.log(np.abs(np.where(inside, 1, g)))
        return np.asarray(np.log(unit) + np.where(inside, ((w * g).real - 1) / 2, outer))

    def _image(self, disc: ComplexArray) -> ComplexArray:
        centre, unit, tau = self._floats
        return centre + unit * (disc + tau * disc.conj())

    def draws(self, count: int, rng: np.random.Generator) -> ComplexArray:
        return self._image(np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count)))

    def boundary(self) -> list[ComplexArray]:
        return [self._image(np.exp(1j * (TURN % TURN[-1])))]

    def rightmost(self) -> Expr:
        variance, square = self._variance, self._square
        direction = (variance + square) / _modulus(variance + square)
        point = (variance * direction + square * conjugate(direction)) / sympy.sqrt(variance)
        return self._centre + sympy.simplify(point)

    def spectral_radius(self) -> Any:
        if self._centre == 0 or self._square == 0:
            return _modulus(self._centre) + self.semi_axes[0]
        # |c + g + τ/g|² is stationary on |g| = 1 at the roots of a quartic.
        centre, unit, tau = self._floats
        c = centre / unit
        linear, bent = c.conjugate() + c * tau.conjugate(), 2 * tau.conjugate()
        roots = np.roots([bent, linear, 0, -linear.conjugate(), -bent.conjugate()])
        return float(np.abs(self._image(roots / np.abs(roots))).max())

    def density_formula(self, z: Expr) -> Expr:
        variance, square, w = self._variance, self._square, z - self._centre
        gap = sympy.factor(sympy.expand(variance**2 - square * conjugate(square)))
        inner = variance * sympy.conjugate(w) - conjugate(square) * w
        inside = variance * sympy.Abs(inner) ** 2 <= gap**2
        if square == 0:
            inside = sympy.Abs(w) ** 2 <= variance
        return sympy.Piecewise((variance / (sympy.pi * gap), inside), (0, True))

    def radial_formula(self, r: Expr) -> Expr:
        if self._centre != 0 or self._square != 0:
            raise self.no_formula("radial distribution")
        variance = self._variance
        return sympy.Piecewise((0, r < 0), (r**2 / variance, r < sympy.sqrt(variance)), (1, True))
