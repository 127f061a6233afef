"""Solutions on the real axis, and the tests of whether anything can hide between two of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from flint import acb

from symrm.errors import AccuracyError
from symrm.exact.size_limits import Limit
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.newton.continuation import solve
from symrm.numerics.newton.step import as_floats
from symrm.spectra.fixed_point.precise import solve_roughly
from symrm.spectra.fixed_point.system import System
from symrm.spectra.spectrum import End

SAMPLES = Limit("support_samples", 50_000, "number of points tried in the search for the support")

_FADED = 1e-250


class GridPoint(NamedTuple):
    x: float
    u: ComplexArray
    slope: ComplexArray  # du/dx
    value: complex  # S
    derivative: complex
    level: float  # in a gap; NaN in a bulk
    ranks: FloatArray = np.empty(0)  # in a bulk; see `System.ranks`

    @property
    def in_gap(self) -> bool:
        return not math.isnan(self.level)

    @property
    def underflows(self) -> bool:
        """Whether it lies in a bulk whose density is near or below the end of the floats."""
        return not self.in_gap and self.value.imag < _FADED * abs(self.value)

    @property
    def growth(self) -> float:
        """The logarithmic derivative of the density, or in a gap of S."""
        if self.in_gap:
            return self.derivative.real / (self.value.real or math.nan)
        return self.derivative.imag / (self.value.imag or math.nan)


class Interval(NamedTuple):
    """Neighbouring samples. With an origin, what counts is the logarithm of the distance to it."""

    left: GridPoint
    right: GridPoint
    origin: float | None = None
    splits: int = 0

    @property
    def width(self) -> float:
        return self.right.x - self.left.x


class SingularPoint(NamedTuple):
    """A singular point, with the end of a stretch on each side that has one."""

    x: float
    before: End | None
    after: End | None


def unresolved(x: float) -> AccuracyError:
    return AccuracyError(
        f"The support was needed, but near {x:.17g} it has detail finer than floats resolve. "
        "Moments and transforms are still available; a shift towards 0 may help."
    )


class Grid:
    """Keeps all the samples of one system; `atoms` are the known positions and masses."""

    def __init__(self, system: System, atoms: list[tuple[float, float]]) -> None:
        self.system, self.exact_atoms = system, atoms
        self.samples: list[GridPoint] = []

    def take(
        self, x: FloatArray, guess: ComplexArray | None = None, *, insist: bool = True
    ) -> list[GridPoint]:
        """Solve at real points. Where floats fail, use balls or else leave the point out."""
        SAMPLES.require(len(self.samples) + len(x))
        samples = _solve_on_axis(self.system, x, guess, insist=insist)
        self.samples += samples
        return samples

    def is_settled(self, pair: Interval) -> bool:
        """Tell whether the pair leaves no room for an edge, a cusp, a bulk or an unknown atom."""
        left, right = pair.left, pair.right
        if left.in_gap and right.in_gap:
            atoms = sum(mass for position, mass in self.exact_atoms if left.x < position < right.x)
            tolerance = (1e-13 if atoms else 1e-14) * (1 + abs(left.level))
            return abs(right.level - left.level - atoms) < tolerance
        if left.in_gap or right.in_gap:
            return False
        if left.underflows or right.underflows:
            return all(side.value.imag < 1e30 * _FADED * abs(side.value) for side in (left, right))
        if self.system.unknowns > 1 and left.x < 0 < right.x:  # where S may hold a weak root
            secant = (right.value - left.value) / pair.width
            floor = 1e-7 * abs(left.value) / pair.width
            slopes = abs(left.derivative) + abs(right.derivative)
            if abs(left.derivative + right.derivative - 2 * secant) > 0.4 * slopes + floor:
                return False
        return _is_smooth(left, right, pair.origin) and not self.changes_rank(pair)

    @staticmethod
    def changes_rank(pair: Interval) -> bool:
        before, after = pair.left.ranks, pair.right.ranks
        return bool(before.size and np.abs(np.log(before / after)).max() > 12)


def _solve_on_axis(
    system: System, x: FloatArray, guess: ComplexArray | None, *, insist: bool
) -> list[GridPoint]:
    step, found = solve(system, x.astype(complex), guess)
    with np.errstate(all="ignore"):
        size = np.maximum(np.abs(step.value), np.sqrt(np.abs(step.derivative)))
        good = found & (step.error.real <= (1e-6 if insist else 1e-8) * size)
        good &= (step.value.imag == 0) | (step.error.imag <= 1e-4 * step.value.imag + _FADED * size)
    for index in np.flatnonzero(~good) if insist else ():
        exact = solve_roughly(system, acb(x[index]), step[[index]] if found[index] else None)
        exact.u, exact.value = as_floats(exact.u), as_floats(exact.value)
        step[[index]], good[index] = exact, True
    step, x = step[good], x[good]
    in_gap = step.value.imag == 0
    levels = np.full(len(x), math.nan)
    if in_gap.any():
        levels[in_gap] = system.level(step.u[in_gap].real, x[in_gap])
    numbers = step.value.tolist(), step.derivative.tolist(), levels.tolist()
    return list(map(GridPoint, x.tolist(), step.u, step.slope, *numbers, system.ranks(step.u.imag)))


def extrapolate(sample: GridPoint, origin: float, x: float) -> ComplexArray:
    """Guess u at x, if each unknown is a power of the distance to the origin or else linear."""
    with np.errstate(all="ignore"):
        power = sample.slope * (sample.x - origin) / sample.u
        scaled = sample.u * ((x - origin) / (sample.x - origin)) ** power.real
        return np.where((np.abs(power) < 4) & (np.abs(power.imag) < 0.5), scaled, sample.u)[None]


def _cubic(t: FloatArray, rise: ComplexArray, s0: ComplexArray, s1: ComplexArray) -> ComplexArray:
    return t * rise + t * (1 - t) * ((1 - t) * (s0 - rise) + t * (rise - s1))


def interpolate(
    lefts: Sequence[GridPoint], rights: Sequence[GridPoint], x: FloatArray, origins: FloatArray
) -> ComplexArray:
    """Guess u at each point from the samples on its two sides, by a cubic.

    Next to a fold, which has no slope, the guess is a quadratic in the root of the distance.
    Towards an origin (which may be NaN), the cubic is in the logarithms of u and of the distance.
    """
    (x0, u0, s0), (x1, u1, s1) = (
        [np.array(column) for column in list(zip(*side, strict=True))[:3]]
        for side in (lefts, rights)
    )
    with np.errstate(all="ignore"):
        width, rise = (x1 - x0)[:, None], u1 - u0
        t = np.nan_to_num((x - x0)[:, None] / width, posinf=0, neginf=0).clip(0, 1)
        near, far = (x0 - origins)[:, None], (x1 - origins)[:, None]
        span, growth = np.log(far / near), np.log(u1 / u0)
        slopes = s0 / u0 * near * span, s1 / u1 * far * span
        graded = (np.abs(span) > 0.7) & (
            np.abs(slopes[0] - growth) + np.abs(slopes[1] - growth) < 1
        )
        share = (np.log((x - origins)[:, None] / near) / span).clip(-3, 4)
        inside = share.clip(0, 1)
        beyond = (share - inside) * np.where(share < 0, *slopes)
        power_law = u0 * np.exp(_cubic(inside, growth, *slopes) + beyond)
        s0, s1 = s0 * width, s1 * width
        cubic = np.where(graded, power_law, u0 + _cubic(t, rise, s0, s1))
        after = u0 + np.sqrt(t) * 2 * (rise - s1) + t * (2 * s1 - rise)
        before = u1 - np.sqrt(1 - t) * 2 * (rise - s0) - (1 - t) * (2 * s0 - rise)
    return np.where(np.isnan(s0), after, np.where(np.isnan(s1), before, cubic))


def _is_smooth(left: GridPoint, right: GridPoint, origin: float | None = None) -> bool:
    """Tell whether two samples in a bulk rule out a zero or a peak of the density between them.

    The logarithm of the density must be nearly linear in x, or in log |x - origin|.
    """
    rise = math.log(right.value.imag / left.value.imag)
    width = right.x - left.x
    slopes = [(left.growth * width, right.growth * width)]
    if origin is not None:
        near, far = left.x - origin, right.x - origin
        span = math.log(far / near)
        slopes.append((left.growth * near * span, right.growth * far * span))
    # Far out in a thin tail, only bends that are large beside the fall itself mean anything.
    allowed = max(1, abs(rise) / 4)
    return any(
        abs(first - last) < 0.5 * allowed and abs((first + last) / 2 - rise) < 0.03 * allowed
        for first, last in slopes
    )
