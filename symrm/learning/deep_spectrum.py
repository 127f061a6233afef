"""Sample covariances of sample covariances, solved all at once.

Each level has the equation of `PoissonSystem`, point = ω·(1 − rate·M), where M = 1 + ω·S belongs
to its population at ω. That population is shift + (the level inside it)/shrink, so it asks for the
inner level at the point shrink·(ω − shift). With all the ω as unknowns the work is polynomial in
the depth, where solving one level inside the other would be exponential.

From the core outwards, a level's transforms follow from those of its population:

    sample covariance:  S ← S·ω/point,          M ← M
    free Poisson:       S ← (rate·M − 1)/point,  M ← rate·M

M is carried along, since 1 + point·S cancels far from the spectrum.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import sympy
from flint import acb

from symrm.exact.state import cached_property
from symrm.laws import FreePoisson, Law, SampleCovariance
from symrm.laws.operations.affine import Affine
from symrm.laws.subordination.parts import as_part
from symrm.laws.subordination.scalar import Constant
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.dual import Dual, sharper
from symrm.numerics.linear import keep_freed_memory
from symrm.numerics.newton.equations import FirstOrder
from symrm.numerics.rounding import ROUNDING, parts, spread
from symrm.spectra.fixed_point.system import System

_TOP = 30  # widths above the mean: most of the mass is near 0, and a thin bulk reaches far
_LADDER = np.geomspace(1e-11, 1, 12)  # by decades, down to where floats still see an edge
_START_HEIGHT, _START_SLOPE = 4, 0.2  # twice what one level needs for its iteration to contract
# The derivatives of the four variables of a level by themselves.
_OMEGA, _POINT, _VALUE, _MOMENT = np.eye(4)[:, :, None]


class _Level(NamedTuple):
    covariance: bool
    rate: Constant
    rest: Constant  # 1 − rate
    shift: Constant
    shrink: Constant


class _Populations:
    """S and M of the population of each level in a run, at that level's ω.

    With the levels numbered from the inside, and S and M of what comes before the run,

        Sₖ = S·Π_{j ≤ k} shrinkⱼ·Π_{j < k} ωⱼ/pointⱼ,    Mₖ = M + Σ_{j ≤ k} shiftⱼ·Sⱼ.

    All else in level k is a function of ωₖ, pointₖ, Sₖ and Mₖ. So a `Dual` carries its derivatives
    by these four alone, and `chained` turns them into derivatives by all the unknowns and z.
    """

    def __init__(
        self, run: list[int], ratio: Dual, shift: Any, shrink: Any, value: Dual, moment: Dual
    ) -> None:
        # The column of each ωₖ. The one before it, or else the last, is what pointₖ depends on.
        self._own = own = np.array(run)
        gain = np.cumprod(shrink * _from_inside(ratio.value, 1), axis=0)
        # Relative errors are added: a bound that is carried through each rotation would double.
        error = np.cumsum(_from_inside(spread(2 * ratio.noise, 1 / ratio.value), 0), axis=0)
        self.values = Dual(value.value, 0, value.noise) * Dual(gain, 0, spread(error, gain))
        terms = self.values.chain(shift * self.values.value, shift)
        total = Dual(np.cumsum(terms.value, axis=0), 0, np.cumsum(terms.noise, axis=0))
        self.moments = Dual(moment.value, 0, moment.noise) + total
        self.values.partials, self.moments.partials = _VALUE, _MOMENT

        # d log Sₖ = d log S + Σ_{j < k} d log(ωⱼ/pointⱼ)
        by_omega, by_point = (ratio.partials / ratio.value)[:, :2].swapaxes(0, 1)
        logs = np.zeros(value.partials.shape, complex)
        self._value_slopes, self._moment_slopes = np.empty((2, len(own), *logs.shape), complex)
        # One level at a time: its rows stay in the cache, which a cumulative sum of all does not.
        total_slopes = moment.partials
        for k, column in enumerate(run):
            row = np.multiply(self.values.value[k], logs, out=self._value_slopes[k])
            row += gain[k] * value.partials
            total_slopes = np.add(total_slopes, shift[k] * row, out=self._moment_slopes[k])
            logs[column] += by_omega[k]
            logs[column - 1] += by_point[k]

    def chained(self, number: Dual, levels: slice = slice(None)) -> Dual:
        """Return a number of some levels, with its derivatives by the unknowns and z."""
        shape = len(self._own), 4, number.value.shape[-1]
        by_omega, by_point, by_value, by_moment = np.moveaxis(
            np.broadcast_to(number.partials, shape)[levels], 1, 0
        )
        slopes = by_value[:, None] * self._value_slopes[levels]
        slopes += by_moment[:, None] * self._moment_slopes[levels]
        rows, own = np.arange(len(slopes)), self._own[levels]
        slopes[rows, own] += by_omega
        slopes[rows, own - 1] += by_point
        found = Dual(number.value[levels], slopes)
        found.noise = number.noise[levels]
        return found

    def of_last(self, number: Dual) -> Dual:
        """Return the same for the outermost level alone, without the axis of the levels."""
        last = self.chained(number, slice(-1, None))
        return Dual(last.value[0, 0], last.partials[0], last.noise[0, 0])


def _from_inside(entries: ComplexArray, first: float) -> ComplexArray:
    """Give each level the entry of the one inside it."""
    return np.insert(entries[:-1], 0, first, axis=0)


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
        keep_freed_memory()
        self.centre, deviation = self._core.centre, self._core.scale
        self._offsets: list[float] = []
        for level in reversed(self._levels):
            mean = level.shift.value + self.centre / level.shrink.value
            spread = deviation / level.shrink.value
            noise = math.sqrt(level.rate.value) * math.hypot(mean, spread)
            self._offsets.insert(0, level.rate.value * mean)
            self.centre = mean * (1 if level.covariance else level.rate.value)
            # The scale must also cover the companion law, which the next level does not see.
            self.scale = math.hypot(noise, spread * level.covariance)
            variance = spread**2 + level.rate.value * mean**2 if level.covariance else noise**2
            deviation = math.sqrt(variance)

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        # Arrays run over the levels, then for slopes over the unknowns and z, then over the points.
        count, omega = self.unknowns, u.T
        shift, shrink = self._columns[2:]
        points = np.vstack([z, shrink * (omega - shift)])
        point_noise = ROUNDING * parts(points)
        point_noise[1:] += ROUNDING * (parts(points[1:]) + shrink * np.abs(shift))
        # The point of a level is z, which comes last, or depends on the unknown before its own.
        point_slopes = np.vstack([1, shrink])
        core_slopes = np.eye(count + 1)[count - 1, :, None] * point_slopes[-1]
        value, moment = self._core.transforms(Dual(points[-1], core_slopes, point_noise[-1]))
        residual, noise = np.empty((2, *omega.shape), complex)
        slopes = np.empty((count, count + 1, len(z)), complex)
        for run in self._runs:
            own = Dual(omega[run, None], _OMEGA)
            point = Dual(
                points[run, None], _POINT * point_slopes[run, None], point_noise[run, None]
            )
            found, value, moment = self._through(run, own, point, value, moment)
            residual[run], noise[run] = found.value[:, 0], found.noise[:, 0]
            slopes[run] = found.partials
        return FirstOrder(
            residual=residual.T,
            jacobian=slopes[:, :-1].transpose(2, 0, 1),
            drift=slopes[:, -1].T,
            noise=noise.T,
            value=value.value,
            gradient=value.partials[:-1].T,
            value_drift=value.partials[-1],
            value_noise=value.noise,
        )

    @cached_property
    def _columns(self) -> FloatArray:
        """The rates, rests, shifts and shrinks."""
        return np.array([[c.value for c in level[1:]] for level in self._levels]).T[..., None]

    @cached_property
    def _runs(self) -> list[list[int]]:
        """The levels from the core outwards. Sample covariances in a row are taken together."""
        outwards = reversed(range(self.unknowns))
        groups = groupby(outwards, lambda at: -1 if at and self._levels[at].covariance else at)
        return [list(run) for _, run in groups]

    def _through(
        self, run: list[int], omega: Dual, point: Dual, value: Dual, moment: Dual
    ) -> tuple[Dual, Dual, Dual]:
        """Return the residuals of a run, and S and M after it, from S and M before it."""
        rate, rest, shift, shrink = self._columns[:, run, None]
        ratio = omega / point
        populations = _Populations(run, ratio, shift, shrink, value, moment)
        values, moments = populations.values, populations.moments
        # Two forms of 1 − rate·M, of which the first cancels far out and the second near 0.
        product = omega * values
        factors = sharper(
            product.chain(rest - rate * product.value, -rate, ROUNDING * np.abs(rest)),
            moments.chain(1 - rate * moments.value, -rate, ROUNDING),
        )
        last = self._levels[run[-1]]
        if run[-1] == 0:  # the point is z, which may be 0
            after = values / factors if last.covariance else -1 / omega
        else:
            after = values * ratio if last.covariance else -factors / point
        moments = moments if last.covariance else last.rate.value * moments
        residuals = populations.chained(omega * factors - point)
        return residuals, populations.of_last(after), populations.of_last(moments)

    def precise(self, u: Sequence[acb], z: acb) -> tuple[list[acb], acb]:
        inner = (
            a.shrink.like(z) * (w - a.shift.like(z)) for a, w in zip(self._levels, u, strict=True)
        )
        points, residuals = [z, *inner], []
        value, moment = self._core.transforms(points.pop())
        for level, omega, point in zip(self._levels[::-1], u[::-1], points[::-1], strict=True):
            value *= level.shrink.like(z)
            moment += level.shift.like(z) * value
            rate = level.rate.like(z)
            factor = sharper(level.rest.like(z) - rate * omega * value, 1 - rate * moment)
            residuals.append(omega * factor - point)
            if point is z:
                value = value / factor if level.covariance else -1 / omega
            elif level.covariance:
                value = value * omega / point
            else:
                value, moment = -factor / point, rate * moment
        return residuals[::-1], value

    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        """So far above the axis each ω is about its point less rate·mean."""
        point = top = z + 1j * np.hypot(
            _START_HEIGHT * self.scale, (z.real - self.centre) * _START_SLOPE
        )
        guesses = []
        for level, offset in zip(self._levels, self._offsets, strict=True):
            guesses.append(point - offset)
            point = (guesses[-1] - level.shift.value) * level.shrink.value
        return top, np.column_stack(guesses)

    def first_grid(self) -> FloatArray | None:
        """Each layer pushes the lowest edge towards 0, from where it looks like a hard one."""
        if self._levels[0].rest.value == 0 or any(self._core.tails()):
            return None  # it may be one
        top = self.centre + _TOP * self.scale
        return np.append(-top * _LADDER[0], top * _LADDER)

    def argument(self, index: int, u: ComplexArray, x: FloatArray) -> ComplexArray:
        return (u[:, -1] - self._levels[-1].shift.value) * self._levels[-1].shrink.value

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
