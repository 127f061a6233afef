"""Sample covariances of sample covariances, solved all at once.

Each level has the equation of `PoissonSystem`, and asks for the transform of the level inside it
at one point ω. With all those points as unknowns the work is polynomial in the depth, where
solving one level inside the other would be exponential.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy
from flint import acb

from symrm.laws import FreePoisson, Law, SampleCovariance
from symrm.laws.operations.affine import Affine
from symrm.laws.subordination.parts import as_part
from symrm.laws.subordination.systems import Constant
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.dual import Dual, sharper
from symrm.numerics.newton.continuation import iterate
from symrm.numerics.newton.equations import FirstOrder
from symrm.spectra.fixed_point.system import System

_TOP = 3.3  # widths above the mean, which is about where most laws end
_LADDER = np.geomspace(1e-11, 1, 50)  # steps of 1.7, down to where floats still see an edge


class _Level(NamedTuple):
    """A law whose population, or jump, is shift + (the law inside it)/shrink."""

    covariance: bool
    rate: Constant
    rest: Constant  # 1 − rate
    shift: Constant
    shrink: Constant

    def inner_point(self, omega: Any) -> Any:
        return -self.shrink.like(omega) * (self.shift.like(omega) - omega)


class NestedSystem(System):
    """The unknowns are the points ω, from the outermost level in."""

    def __init__(self, law: Law) -> None:
        self._levels: list[_Level] = []
        while isinstance(law, SampleCovariance | FreePoisson):
            covariance = isinstance(law, SampleCovariance)
            rate = law.ratio if isinstance(law, SampleCovariance) else law.rate
            law = law.population if isinstance(law, SampleCovariance) else law.jump
            shift, scale = sympy.S.Zero, sympy.S.One
            if isinstance(law, Affine) and law.scale.is_positive:
                shift, scale = law.shift, law.scale
                law = law.law
            self._levels.append(
                _Level(covariance, *map(Constant, (rate, 1 - rate, shift, 1 / scale)))
            )
        self.unknowns, self._core = len(self._levels), as_part(law)
        self.parts = (self._core,)
        self.centre, self.scale = self._core.centre, self._core.scale
        self._offsets: list[float] = []
        for level in reversed(self._levels):
            mean = level.shift.value + self.centre / level.shrink.value
            spread = self.scale / level.shrink.value
            noise = math.sqrt(level.rate.value) * math.hypot(mean, spread)
            self._offsets.insert(0, level.rate.value * mean)
            self.centre = mean * (1 if level.covariance else level.rate.value)
            self.scale = math.hypot(noise, spread * level.covariance)

    def _equations(self, omegas: Sequence[Any], z: Any) -> tuple[list[Any], Any]:
        """Return the residuals and S, for `Dual` arrays or for balls."""
        points = [z, *(level.inner_point(w) for level, w in zip(self._levels, omegas, strict=True))]
        value, moment = self._core.transforms(points.pop())
        residuals = []
        for level, omega, point in zip(self._levels[::-1], omegas[::-1], points[::-1], strict=True):
            # `moment` is 1 + z·S, carried along since that sum cancels for large z.
            value = level.shrink.like(z) * value
            moment = moment + level.shift.like(z) * value
            rate = level.rate.like(z)
            factor = sharper(level.rest.like(z) - rate * (omega * value), 1 - rate * moment)
            residuals.append(omega * factor - point)
            if level.covariance:
                value = sharper(value / factor, value * omega / point)
            else:
                value, moment = -1 / omega, rate * moment
        return residuals[::-1], value

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        basis = np.eye(self.unknowns + 1)[:, :, None]
        omegas = [Dual(column, row) for column, row in zip(u.T, basis[:-1], strict=True)]
        residuals, value = self._equations(omegas, Dual(z, basis[-1]))
        shape = self.unknowns + 1, len(z)
        slopes = np.array([np.broadcast_to(x.partials, shape) for x in (*residuals, value)])
        slopes = slopes.transpose(2, 0, 1)
        return FirstOrder(
            residual=np.column_stack([x.value for x in residuals]),
            jacobian=slopes[:, :-1, :-1],
            drift=slopes[:, :-1, -1],
            noise=np.column_stack([x.noise for x in residuals]),
            value=value.value,
            gradient=slopes[:, -1, :-1],
            value_drift=slopes[:, -1, -1],
            value_noise=value.noise,
        )

    def precise(self, u: Sequence[acb], z: acb) -> tuple[list[acb], acb]:
        return self._equations(u, z)

    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        point = top = z + 1j * np.hypot(4 * self.scale, (z.real - self.centre) / 5)
        guesses = []
        for level, offset in zip(self._levels, self._offsets, strict=True):
            guesses.append(point - offset)
            point = (guesses[-1] - level.shift.value) * level.shrink.value
        return top, iterate(self, np.column_stack(guesses), top)

    def first_grid(self) -> FloatArray | None:
        """Each layer pushes the lowest edge towards 0, from where it looks like a hard one."""
        if self._levels[0].rest.value == 0 or any(self._core.tails()):
            return None  # it may be one
        top = self.centre + _TOP * self.scale
        return np.append(-top * _LADDER[0], top * _LADDER)

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        inner = [
            (w - a.shift.value) * a.shrink.value for a, w in zip(self._levels, u.T, strict=True)
        ]
        points = [x, *inner]
        mass = self._core.level(points.pop())
        for level, omega, point in zip(self._levels[::-1], u.T[::-1], points[::-1], strict=True):
            if level.covariance:
                mass = mass + level.rest.value / level.rate.value * (
                    1.0 * (omega > 0) - (point > 0)
                )
            else:
                mass = (omega > 0) + level.rate.value * (mass - (omega > 0))
        return mass
