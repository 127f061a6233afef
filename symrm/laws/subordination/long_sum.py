"""A free sum of many laws as one system; sums of two would run one solver inside another.

The R-transforms add. With F = −1/S, and a law that occurs kⱼ times,

    z = F + R(1/F) − Σ kⱼ·hⱼ(ωⱼ),  where  ωⱼ + hⱼ(ωⱼ) = F.

Here R belongs to the terms whose R-transform is explicit: a semicircle and a free Poisson law,
which holds all the Wishart matrices. The unknowns are the ωⱼ, and last F.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from flint import acb
from sympy import Expr

from symrm.laws.law import Law
from symrm.laws.semicircle import Semicircle
from symrm.laws.subordination.parts import above, as_part
from symrm.laws.subordination.scalar import Constant, start_above
from symrm.laws.subordination.stack import Stack
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.dual import Dual
from symrm.numerics.linear import with_hub
from symrm.numerics.newton.equations import FirstOrder
from symrm.numerics.potential import Potential, log_below
from symrm.numerics.rounding import ROUNDING, parts, spread
from symrm.spectra.fixed_point.system import System, Tails

_SWEEPS = 4  # at the height of the start, each shrinks the error of a first guess about fourfold


class LongSumSystem(System):
    has_hub = has_potential = True

    def __init__(
        self, powers: Mapping[Law, Expr], noise: Semicircle, rate: Expr, jump: Law
    ) -> None:
        """The laws have their kⱼ as values. The variance and the rate may be 0."""
        self._laws, self._jump = list(map(as_part, powers)), as_part(jump)
        self.parts, self.unknowns = [*self._laws, self._jump], len(powers) + 1
        self._stack, self._exact_powers = Stack(self._laws), list(map(Constant, powers.values()))
        self._powers = np.array([power.value for power in self._exact_powers])
        self._mean, self._variance, self._rate = map(Constant, (noise.centre, noise.variance, rate))
        self._centres = np.array([part.centre for part in self._laws])
        self.centre = self._mean.value + self._rate.value * self._jump.centre
        self.centre += self._powers @ self._centres
        self.scale = math.hypot(
            math.sqrt(self._variance.value),
            math.sqrt(self._rate.value) * self._jump.size,
            *np.sqrt(self._powers) * [part.scale for part in self._laws],
        )

    def _explicit(self, hub: Any) -> Any:
        """Return F + R(1/F) − mean, for `Dual` arrays or for balls."""
        total = hub + self._variance.like(hub) * (1 / hub)
        if self._rate.value:
            total -= self._rate.like(hub) * (hub * self._jump.transforms(hub)[1])
        return total

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        omega, hub = u[:, :-1], u[:, -1]
        shift, explicit = self._stack.shifts(omega), self._explicit(Dual.exact(hub))
        noise = explicit.noise + (shift.noise + ROUNDING * parts(shift.value)) @ self._powers
        gradient, drift = np.zeros((2, *u.shape), complex)
        gradient[:, -1], drift[:, -1] = hub**-2, -1
        miss = explicit.value + (self._mean.value - z) - shift.value @ self._powers
        return FirstOrder(
            residual=np.column_stack([omega - hub[:, None] + shift.value, miss]),
            jacobian=with_hub(
                1 + shift.partials,
                -np.ones_like(omega),
                -self._powers * shift.partials,
                explicit.partials[0],
            ),
            drift=drift,
            noise=np.column_stack(
                [
                    shift.noise + ROUNDING * (parts(omega) + parts(hub)[:, None]),
                    noise + ROUNDING * (parts(z) + abs(self._mean.value)),
                ]
            ),
            value=-1 / hub,
            gradient=gradient,
            value_drift=np.zeros_like(z),
            value_noise=spread(2 * ROUNDING * parts(hub), hub**-2),
        )

    def precise(self, u: Sequence[acb], z: acb) -> tuple[list[acb], acb]:
        *omegas, hub = u
        shifts = [part.shift(omega) for part, omega in zip(self._laws, omegas, strict=True)]
        miss = self._explicit(hub) + self._mean.like(z) - z
        miss -= sum(k.like(z) * shift for k, shift in zip(self._exact_powers, shifts, strict=True))
        return [*(w + h - hub for w, h in zip(omegas, shifts, strict=True)), miss], -1 / hub

    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        top = start_above(self, z)
        hub = top - self.centre
        omega = hub[:, None] + self._centres
        for _ in range(_SWEEPS):
            shifts = self._stack.shifts(omega).value
            explicit = self._explicit(Dual.exact(hub)).value - hub + self._mean.value
            hub = top - explicit + shifts @ self._powers
            omega = hub[:, None] - shifts
        return top, np.column_stack([omega, hub])

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        """Each term adds its own level at ωⱼ, less 1 where S is negative."""
        hub, falling = u[:, -1], u[:, -1] > 0
        total = falling + self._rate.value * (self._jump.level(hub) - falling)
        for part, omega, power in zip(self._laws, u.T, self._powers, strict=False):
            total += power * (part.level(omega) - falling)
        return total

    def log_potential(self, u: ComplexArray, z: ComplexArray) -> Potential:
        """U = log(−F) + Σ kⱼ·(Uⱼ(ωⱼ) − log(−F)) + rate·V(F) − variance/2F² + (rest − F)/F.

        V belongs to the jumps, and rest = z − mean − Σ kⱼ·(ωⱼ − F). This is stationary in u.
        """
        u = above(u)
        omega, hub = u[:, :-1], u[:, -1]
        rest = z - self._mean.value - (omega - hub[:, None]) @ self._powers
        sizes = np.abs(z) + abs(self._mean.value) + np.abs(omega) @ self._powers
        logarithm, noise = log_below(-hub), self._variance.value / (2 * hub**2)
        value = logarithm - noise + rest / hub - 1
        error = 2 * ROUNDING * (sizes / np.abs(hub) + np.abs(noise))
        weights = [*self._powers, self._rate.value]
        for part, argument, weight in zip(self.parts, u.T, weights, strict=True):
            if weight:
                own = part.log_potential(argument)
                value += weight * (own.value - logarithm)
                error += weight * (own.error + 2 * ROUNDING * (1 + np.abs(logarithm)))
        return Potential(value, error)

    def argument(self, index: int, u: ComplexArray, x: FloatArray) -> ComplexArray:
        return u[:, index]

    def tails(self) -> Tails:
        return None, None
