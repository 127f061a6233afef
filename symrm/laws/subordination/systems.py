"""The free operations as equations ω = Φ(ω, z), where Φ maps the upper half-plane to itself.

Such a map has at most one fixed point there, and its iterates converge to it. Throughout,
h(w) = -1/S(w) - w and M(w) = 1 + w S(w) belong to an ingredient. So do the logarithmic potential
U(w) = ∫ log(t - w) dμ(t), and V(w) = U(w) - log(-w).
"""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from flint import acb
from sympy import Expr

from symrm.laws.law import Law
from symrm.laws.semicircle import Semicircle
from symrm.laws.subordination.parts import Part, above, as_part
from symrm.laws.subordination.scalar import Constant, ScalarSystem
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.dual import Dual, sharper
from symrm.numerics.potential import Potential, log_below
from symrm.numerics.rounding import ROUNDING
from symrm.spectra.derived.overlay import sum_of_ends
from symrm.spectra.fixed_point.system import Tails
from symrm.spectra.spectrum import End, Point

_LONG_SPECTRUM_ATOM = 0.01  # the mass of an atom in a long spectrum


def _heaviest(ends: Sequence[End | None], side: int) -> End | None:
    """Return the tail that these tails of the ingredients give together."""
    present = [end for end in ends if end is not None]
    return sum_of_ends(Point(side * sympy.oo), present) if present else None


def _keeps_bulks(part: Part, other: Part, excess: float) -> bool:
    """Tell whether one has many atoms, and is the wider (by `excess`) if both have.

    Its argument then follows z smoothly from bulk to bulk, while the other's has poles.
    """
    return part.lightest_atom < _LONG_SPECTRUM_ATOM and (
        excess > 1 or other.lightest_atom >= _LONG_SPECTRUM_ATOM
    )


def relative_potential(part: Part, w: ComplexArray, sides: Any = 1) -> Potential:
    """Return V(w) = ∫ log(1 - t/w) dμ(t), on the sides of the axis with these signs."""
    value, error = part.log_potential(above(w))
    value = value - log_below(-above(w))
    return Potential(value.real + 1j * sides * value.imag, error)


class SumSystem(ScalarSystem):
    """S(z) = S₁(ω₁) = S₂(ω₂), with ω₁ = z + h₂(ω₂) and ω₂ = z + h₁(ω₁). The unknown is ω₁."""

    has_potential = has_precise_potential = True

    def __init__(self, first: Law, second: Law) -> None:
        parts = as_part(first), as_part(second)
        is_reversed = _keeps_bulks(*parts[::-1], parts[1].scale / parts[0].scale)
        self.parts = self._first, self._second = parts[::-1] if is_reversed else parts
        self.centre = self._first.centre + self._second.centre
        self.scale = math.hypot(self._first.scale, self._second.scale)

    def equation(self, omega: Any, z: Any) -> tuple[Any, Any]:
        value, shift = self._first.transform_and_shift(omega)
        return omega - z - self._second.shift(z + shift), value

    def _first_guess(self, z: ComplexArray) -> ComplexArray:
        return z - self._second.centre

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        value, shift = self._first.transform_and_shift(Dual.exact(u[:, 0] + 0j))
        other = x + shift.value.real
        return self._first.level(u[:, 0]) + self._second.level(other) - (value.value.real < 0)

    def log_potential(self, u: ComplexArray, z: ComplexArray) -> Potential:
        value, shift = self._first.transform_and_shift(Dual.exact(u[:, 0]))
        first = self._first.log_potential(above(u[:, 0]))
        second = self._second.log_potential(above(z + shift.value))
        error = first.error + second.error + np.abs(value.noise / value.value)
        return Potential(first.value + second.value - log_below(1 / value.value), error)

    def precise_potential(self, u: Sequence[acb], x: float) -> tuple[complex, float]:
        value, shift = self._first.transform_and_shift(u[0])
        first = self._first.precise_potential(u)
        second = self._second.precise_potential([x + shift])
        total = first.value + second.value - log_below(np.array([1 / value], complex))
        return total[0], first.error[0] + second.error[0]

    def tails(self) -> Tails:
        left, right = zip(self._first.tails(), self._second.tails(), strict=True)
        return _heaviest(left, -1), _heaviest(right, 1)

    def argument(self, index: int, u: ComplexArray, x: FloatArray) -> ComplexArray:
        return x + self._first.shift(Dual.exact(u[:, 0])).value if index else u[:, 0]

    def views(self) -> list[tuple[Part, ScalarSystem]]:
        swapped = copy.copy(self)
        swapped._first, swapped._second = self._second, self._first
        return [(self._first, self), (self._second, swapped)]


class NoiseSystem(ScalarSystem):
    """A semicircle is added: S(z) = S₁(ω), with ω = z - mean + variance·S₁(ω)."""

    has_potential = has_precise_potential = True

    def __init__(self, law: Law, noise: Semicircle) -> None:
        part = self._part = as_part(law)
        self.parts = (part,)
        self._variance, self._mean = Constant(noise.variance), Constant(noise.centre)
        self.centre = part.centre + self._mean.value
        self.scale = math.hypot(part.scale, math.sqrt(self._variance.value))

    def equation(self, omega: Any, z: Any) -> tuple[Any, Any]:
        value = self._part.transforms(omega)[0]
        return omega + (self._mean.like(z) - z) - self._variance.like(z) * value, value

    def _first_guess(self, z: ComplexArray) -> ComplexArray:
        return z - self._mean.value

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        return self._part.level(u[:, 0])

    def log_potential(self, u: ComplexArray, z: ComplexArray) -> Potential:
        # U = U₁(ω) + variance·S²/2, written so that it is stationary in ω.
        own = self._part.transforms(Dual.exact(u[:, 0]))[0].value
        pull = u[:, 0] + self._mean.value - z
        value, error = self._part.log_potential(above(u[:, 0]))
        return Potential(value + own * (pull - self._variance.value * own / 2), error)

    def precise_potential(self, u: Sequence[acb], x: float) -> tuple[complex, float]:
        own, (value, error) = self._part.transforms(u[0])[0], self._part.precise_potential(u)
        return value[0] + complex(self._variance.like(own) * own**2 / 2), error[0]


class ProductSystem(ScalarSystem):
    """z S(z) = ω₁ S₁(ω₁) = ω₂ S₂(ω₂), with ω₁ = -z/h₂(ω₂) and ω₂ = -z/h₁(ω₁).

    The unknown is ω₂, of the factor that may be signed; ω₁ may then lie in either half-plane.
    """

    has_potential = True

    def __init__(self, positive: Law, other: Law) -> None:
        first, second = as_part(positive), as_part(other)
        excess = first.scale * second.size / (second.scale * first.size)
        if _keeps_bulks(first, second, excess) and other.is_nonnegative():
            first, second = second, first
        self.parts = self._positive, self._other = first, second
        self.centre = first.centre * second.centre
        self.scale = math.hypot(first.size * second.scale, first.scale * second.centre)

    def equation(self, omega: Any, z: Any) -> tuple[Any, Any]:
        value, shift = self._other.transform_and_shift(omega)
        factor = -1 / self._positive.shift(-z / shift)
        return omega - z * factor, value * factor

    def _first_guess(self, z: ComplexArray) -> ComplexArray:
        return z / self._positive.size

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        # ∫ log(1 - t/z) dμ is the sum of the factors' at ω₁ and ω₂, and log(-z S). A term's
        # imaginary part counts the mass beyond ω, with the sign of the side from which ω arrives.
        z = Dual.exact(x + 0j)
        local = self.linearize(u + 0j, x + 0j)
        omega = Dual(u[:, 0] + 0j, -local.drift.T / np.asarray(local.jacobian)[:, 0, 0])
        first = -z / self._other.shift(omega)
        beyond_first = self._positive.level(first.value.real) - (first.value.real > 0)
        beyond_other = self._other.level(u[:, 0]) - (u[:, 0] > 0)
        turn = np.sign(x) * (x * local.value.real > 0)
        return (x > 0) + np.sign(first.partials[0].real) * beyond_first + beyond_other + turn

    def log_potential(self, u: ComplexArray, z: ComplexArray) -> Potential:
        # V(z) = V₁(ω₁) + V₂(ω₂) + log(-z S), and -z S = -ω₂ S₂(ω₂).
        local = self.linearize(u, z)
        omega = Dual(u[:, 0], -local.drift.T / np.asarray(local.jacobian)[:, 0, 0])
        value, shift = self._other.transform_and_shift(omega)
        first = -Dual(z, np.ones((1, len(z)))) / shift
        sides = np.sign(np.where(first.value.imag, first.value.imag, first.partials[0].real))
        own = relative_potential(self._positive, first.value, sides)
        other = relative_potential(self._other, u[:, 0])
        turn = log_below(-u[:, 0]) - log_below(1 / value.value)
        error = own.error + other.error + np.abs(value.noise / value.value)
        return Potential(log_below(-z) + own.value + other.value + turn, error)

    def tails(self) -> Tails:
        shared = self._positive.tails()[1]
        if shared is not None and any(self._other.tails()):
            shared = End(shared.point, None)
        left, right = (
            _heaviest((own, shared if reaches else None), side)
            for own, reaches, side in zip(
                self._other.tails(), self._other.signs(), (-1, 1), strict=True
            )
        )
        return left, right

    def argument(self, index: int, u: ComplexArray, x: FloatArray) -> ComplexArray:
        return u[:, 0] if index else -x / self._other.shift(Dual.exact(u[:, 0])).value

    def views(self) -> list[tuple[Part, ScalarSystem]]:
        swapped = copy.copy(self)
        swapped._positive, swapped._other = self._other, self._positive
        return [(self._other, self), (self._positive, swapped)]


class PowerSystem(ScalarSystem):
    """S(z) = S₁(ω), with ω = z + (power - 1) h(ω)."""

    has_potential = True

    def __init__(self, law: Law, power: Expr) -> None:
        self._part, self._extra = as_part(law), Constant(power - 1)
        self.parts = (self._part,)
        self.centre = float(power) * self._part.centre
        self.scale = math.sqrt(power) * self._part.scale

    def equation(self, omega: Any, z: Any) -> tuple[Any, Any]:
        value, shift = self._part.transform_and_shift(omega)
        return omega - z - self._extra.like(z) * shift, value

    def _first_guess(self, z: ComplexArray) -> ComplexArray:
        return z - self._extra.value * self._part.centre

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        below = self._part.level(u[:, 0])
        falling = self._part.transforms(Dual.exact(u[:, 0] + 0j))[0].value.real < 0
        return below + self._extra.value * (below - falling)

    def log_potential(self, u: ComplexArray, z: ComplexArray) -> Potential:
        # U = U₁(ω) + (power - 1)·(U₁(ω) + log S); the last term makes it stationary in ω.
        residual, own = self.equation(Dual.exact(u[:, 0]), Dual.exact(z))
        (value, error), extra = self._part.log_potential(above(u[:, 0])), self._extra.value
        value = value + extra * (value - log_below(1 / own.value)) + own.value * residual.value
        return Potential(value, (1 + extra) * (error + np.abs(own.noise / own.value)))


class PoissonSystem(ScalarSystem):
    """z = ω (1 - rate·M(ω)), for the compound free Poisson law, whose transform is -1/ω.

    A sample covariance matrix with the jumps as its population, and the rate as its ratio, has
    the same eigenvalues apart from zeros. Its transform is ω S₁(ω)/z.
    """

    has_potential = True

    def __init__(self, jump: Law, rate: Expr, *, covariance: bool) -> None:
        self.part, self.covariance = as_part(jump), covariance
        self.parts = (self.part,)
        self.rate, self._rest = Constant(rate), Constant(1 - rate)
        self.centre = self.part.centre * (1 if covariance else self.rate.value)
        self.scale = math.hypot(math.sqrt(rate) * self.part.size, self.part.scale * covariance)

    def factor(self, omega: Any, value: Any, moment: Any) -> Any:
        """Return z/ω. The first form keeps its digits near ω = 0, the second for large ω."""
        rate = self.rate.like(omega)
        return sharper(self._rest.like(omega) - rate * (omega * value), 1 - rate * moment)

    def equation(self, omega: Any, z: Any) -> tuple[Any, Any]:
        value, moment = self.part.transforms(omega)
        factor = self.factor(omega, value, moment)
        return omega * factor - z, value / factor if self.covariance else -1 / omega

    def _first_guess(self, z: ComplexArray) -> ComplexArray:
        return z - self.rate.value * self.part.centre

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        omega, rate = u[:, 0], self.rate.value
        if self.covariance:
            return self.part.level(omega) + self._rest.value / rate * (1.0 * (omega > 0) - (x > 0))
        return (omega > 0) + rate * (self.part.level(omega) - (omega > 0))

    def log_potential(self, u: ComplexArray, z: ComplexArray) -> Potential:
        omega, rate = u[:, 0], self.rate.value
        own, error = relative_potential(self.part, omega)
        # The compound Poisson law has V(z) = rate·V₁(ω) + log(ω/z) + z/ω - 1.
        turn = log_below(-omega) - log_below(-z) + z / omega - 1
        error = error + ROUNDING * (np.abs(log_below(-z)) + np.abs(z / omega)) / rate
        share = 1 if self.covariance else rate
        return Potential(log_below(-z) + share * (own + turn / rate), share * error)


class SignalSystem(ScalarSystem):
    """z = ω c² + variance·(1 - ratio)·c with c = 1 - variance·ratio·S₁(ω), and S(z) = S₁(ω)/c.

    This is Dozier and Silverstein's equation for information plus noise.
    """

    has_potential = True

    def __init__(self, signal: Law, ratio: Expr, variance: Expr) -> None:
        part = self._part = as_part(signal)
        self.parts = (part,)
        self._gain, self._rest = Constant(variance * ratio), Constant(variance * (1 - ratio))
        self._zeros, noise = max(0.0, float(1 - 1 / ratio)), float(variance)
        self.centre = part.centre + noise
        self.scale = math.hypot(part.scale, math.sqrt(self._gain.value * (noise + 2 * part.size)))

    def equation(self, omega: Any, z: Any) -> tuple[Any, Any]:
        value = self._part.transforms(omega)[0]
        factor = 1 - self._gain.like(z) * value
        return omega * factor * factor + self._rest.like(z) * factor - z, value / factor

    def is_allowed(self, value: ComplexArray, z: ComplexArray) -> BoolArray:
        # Other solutions lie in the half-plane too; the true one has Re 1/c >= 1/2, where c is
        # that of the matrix or of its transpose, whichever is smaller.
        nonzero = value + self._zeros / z if self._zeros else value
        return (1 + self._gain.value * nonzero).real > 0

    def _first_guess(self, z: ComplexArray) -> ComplexArray:
        return z

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        return self._part.level(u[:, 0]) + self._zeros * (1.0 * (x > 0) - (u[:, 0] > 0))

    def log_potential(self, u: ComplexArray, z: ComplexArray) -> Potential:
        # U = U₁(ω) + (1 - c)·ω·S₁ + (1 - 1/ratio)·(log c + 1 - c), and then a term that makes it
        # stationary in ω.
        omega, share = Dual.exact(above(u[:, 0])), -self._rest.value / self._gain.value
        own, (residual, whole) = (
            self._part.transforms(omega)[0],
            self.equation(omega, Dual.exact(z)),
        )
        factor = 1 - self._gain.value * own
        added = self._gain.value * own * (omega * own) - self._rest.value * own + whole * residual
        value, error = self._part.log_potential(omega.value)
        error = error + np.abs(added.noise) + np.abs(share * factor.noise / factor.value)
        return Potential(value + added.value + share * log_below(factor.value), error)
