"""Solutions on the real axis, and the tests of whether anything can hide between two of them.

Between two points in gaps, the distribution function tells exactly whether mass lies there.
Between two points in a bulk, a zero, a cusp or a peak would bend the logarithm of the density.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from flint import acb

from symrm.errors import AccuracyError
from symrm.exact.size_limits import Limit
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.interpolation import hermite_cubic
from symrm.numerics.newton.ball_continuation import solve_roughly
from symrm.numerics.newton.continuation import (
    fitted_power,
    predicted_move,
    solve,
    solve_near,
    try_guess,
)
from symrm.numerics.newton.step import NewtonStep, as_floats
from symrm.spectra.fixed_point.system import System
from symrm.spectra.spectrum import End

GRID_POINTS = Limit(
    "support_samples", 50_000, "number of points tried in the search for the support"
)

#: The rounding error of the distribution function in a gap, which is a sum of a few weights.
LEVEL_ROUNDING = 1e-14
_LEVEL_ROUNDING_WITH_ATOMS = 1e-13  # the atoms' masses bring rounding errors of their own

_UNDERFLOW = 1e-250  # below this Im S/|S|, the products in a Newton step leave the floats
_NEAR_UNDERFLOW = 1e30 * _UNDERFLOW  # the neighbour of such a point may be this much denser

# The search only compares values, so it accepts larger relative errors than a table does.
VALUE_ERROR = 1e-5  # beyond it, the point is solved again in balls
_DENSITY_ERROR, _TAIL_ERROR = 1e-4, 0.01  # in a bulk, and where the density falls by many powers
_THIN_TAIL = 1e-20  # Im S/|S| from which on it does

# Across 0, the mean of the two slopes of S must be near the secant: a term √z would part them.
_SECANT_MISMATCH = 0.4  # as a share of the slopes
_SECANT_NOISE = 1e-7  # the relative error of S that the secant may hold

_RESISTING = 8  # splits; an interval that outlasts them holds a singular point of its own
_RANK_JUMP = 12  # a change in log `System.ranks` that no smooth variation between neighbours gives
_TRAPEZOID_MISMATCH = 0.03  # of the rise of the log density; a nearby singularity makes it larger
_ARC_MISMATCH = 2 * _TRAPEZOID_MISMATCH  # the same for the square of the density
_NARROW_BULK = 0.01  # times the scale; in a wider one, tables need the points of a finer grid
_BLURRED = 10  # Im ω over the width of an ingredient's gap, which closes at about 1
_BLURRED_ATOMS = 0.7  # the same between two atoms; if they are evenly spaced, it closes at 0.38
_LONG_STRIDE = 0.4  # of that width: over a shorter one, the slopes of the density show the dip
_STEEPEST_POWER = 4  # an unknown that seems to follow a higher power is near a zero of its own
_LIFT = 0.3  # times the reach of a guess
_GRADED_SPAN = 0.7  # log 2: from this ratio of distances on, a power law beats a cubic


class GridPoint(NamedTuple):
    """The solution at a real point x."""

    x: float
    u: ComplexArray
    slope: ComplexArray  # du/dx
    value: complex  # S
    derivative: complex  # dS/dx
    level: float  # the distribution function, up to a constant, in a gap; NaN in a bulk
    ranks: FloatArray = np.empty(0)  # in a bulk; see `System.ranks`
    error: float = 0.0  # of S, from rounding in floats

    @property
    def in_gap(self) -> bool:
        return not math.isnan(self.level)

    @property
    def underflows(self) -> bool:
        """Whether it lies in a bulk whose density is near or below the end of the floats."""
        return not self.in_gap and self.value.imag < _UNDERFLOW * abs(self.value)

    @property
    def growth(self) -> float:
        """The logarithmic derivative of the density, or in a gap of S."""
        if self.in_gap:
            return self.derivative.real / (self.value.real or math.nan)
        return self.derivative.imag / (self.value.imag or math.nan)

    @property
    def relative_error(self) -> float:
        return self.error / max(abs(self.value), math.sqrt(abs(self.derivative)))

    def exponent(self, origin: float) -> float:
        """Return α, if the density (in a gap, S) is taken to go like |x − origin|^α."""
        return self.growth * (self.x - origin)


class Interval(NamedTuple):
    """Neighbouring grid points. With an origin, what counts is the log of the distance to it."""

    left: GridPoint
    right: GridPoint
    origin: float | None = None
    splits: float = 0  # how often an interval was split into four to give this one
    misses: int = 0  # how often its middle could not be solved from a guess

    @property
    def width(self) -> float:
        return self.right.x - self.left.x

    @property
    def is_amid_detail(self) -> bool:
        """Whether, if it is very narrow, it owes that to its neighbours, and not to resisting."""
        return self.splits < _RESISTING


class SingularPoint(NamedTuple):
    """A point at which S is not analytic, with the end of a stretch on each side that has one."""

    x: float
    before: End | None
    after: End | None


def unresolved(x: float) -> AccuracyError:
    return AccuracyError(
        f"The support was needed, but near {x:.17g} it has detail finer than floats resolve. "
        "Moments and transforms are still available; a shift towards 0 may help."
    )


class Grid:
    """All the real points at which one system was solved; `atoms` are (position, mass)."""

    def __init__(self, system: System, atoms: list[tuple[float, float]]) -> None:
        self.system, self._atoms = system, atoms
        self.points: list[GridPoint] = []
        self._masses: dict[float, tuple[float, float]] = {}

    def take(
        self,
        x: FloatArray,
        guess: ComplexArray | None = None,
        choices: int = 1,
        *,
        reach: FloatArray | None = None,
        within: float | None = None,
    ) -> list[GridPoint]:
        """Solve at real points, in balls where floats fail.

        Of each run of so many `choices`, it is enough that one is found in floats. With `within`,
        a point at which S has a larger relative error is left out instead.
        """
        GRID_POINTS.require(len(self.points) + len(x))
        if guess is None or reach is None:
            step, found = solve(self.system, x + 0j, guess)
        else:
            step, found = solve_near(self.system, x + 0j, guess, reach)
        points = _grid_points(self.system, x, step, found, choices, within)
        self.points += points
        return points

    def take_easy(self, x: FloatArray, guess: ComplexArray) -> list[GridPoint]:
        """Solve at those points at which the guess leads straight to a sharp solution."""
        GRID_POINTS.require(len(self.points) + len(x))
        points = _grid_points(
            self.system, x, *try_guess(self.system, x + 0j, guess), 1, VALUE_ERROR
        )
        self.points += points
        return points

    def masses_below(self, points: Sequence[GridPoint]) -> list[tuple[float, float]]:
        """Return the distribution function up to a constant, from the potential, and its error."""
        if new := {point.x: point.u for point in points if point.x not in self._masses}:
            u, x = np.array([*new.values()]), np.array([*new]) + 0j
            value, error = self.system.shifted_potential(u, x)
            self._masses |= zip(new, zip(-value.imag / math.pi, error, strict=True), strict=True)
        return [self._masses[point.x] for point in points]

    def atoms_in(self, interval: Interval) -> float:
        """Return the mass of the known atoms between its ends."""
        return sum(mass for x, mass in self._atoms if interval.left.x < x < interval.right.x)

    def is_settled(self, interval: Interval) -> bool:
        """Tell whether there is no room in it for an edge, a cusp, a bulk or an unknown atom."""
        left, right = interval.left, interval.right
        if left.in_gap and right.in_gap:
            atoms = self.atoms_in(interval)
            rounding = _LEVEL_ROUNDING_WITH_ATOMS if atoms else LEVEL_ROUNDING
            return abs(right.level - left.level - atoms) < rounding * (1 + abs(left.level))
        if left.in_gap or right.in_gap:
            return False
        if left.underflows or right.underflows:
            return all(end.value.imag < _NEAR_UNDERFLOW * abs(end.value) for end in (left, right))
        if self.system.unknowns > 1 and left.x < 0 < right.x and not _follows_secant(interval):
            return False
        if not self.system.has_balls and _joins_tops(interval):  # with balls it is weighed
            return False
        is_narrow = interval.width < _NARROW_BULK * self.system.scale
        is_plain = _is_smooth(interval) or (is_narrow and is_arc(interval))
        return is_plain and not changes_rank(interval)

    def skip_gaps(self, intervals: Sequence[Interval]) -> BoolArray:
        """Tell in which of some intervals in bulks an argument strides over a gap of its law.

        That counts only if it is too low to blur the gap. The density may look smooth all the same:
        the tops of evenly spaced bulks are level, and equal jumps that face each other cancel.
        """
        skips, ends = np.zeros(len(intervals), bool), [p for each in intervals for p in each[:2]]
        u, x = np.array([end.u for end in ends]), np.array([end.x for end in ends])
        for index, part in enumerate(self.system.parts if intervals else ()):
            for gaps, blur in (part.gaps, _BLURRED), (part.gaps_between_atoms, _BLURRED_ATOMS):
                if gaps.size:
                    skips |= _stride_over(self.system.argument(index, u, x), gaps, blur)
        return skips


def _stride_over(omega: ComplexArray, gaps: FloatArray, blur: float) -> BoolArray:
    """Take the points in pairs. `gaps` has a row with two ends for each, from left to right."""
    pairs, widths = omega.reshape(-1, 2), gaps[:, 1] - gaps[:, 0]
    low, high = pairs.real.min(axis=1), pairs.real.max(axis=1)
    least, most = np.abs(pairs.imag).min(axis=1) / blur, (high - low) / _LONG_STRIDE
    first, last = gaps[:, 1].searchsorted(low), gaps[:, 0].searchsorted(high)
    strides = (least < np.minimum(most, widths.max())) & (first < last)
    for at in np.flatnonzero(strides).tolist():
        met = widths[first[at] : last[at]]
        strides[at] = ((least[at] < met) & (met < most[at])).any()
    return strides


def changes_rank(interval: Interval) -> bool:
    """Tell whether a second bulk begins or ends beneath the one that covers the interval."""
    if not interval.left.ranks.size:
        return False
    for low, high in (interval.left, interval.right), (interval.right, interval.left):
        risen = high.ranks[np.log(high.ranks / low.ranks) > _RANK_JUMP]
        # Beside a logarithm of S, rounding alone can raise a rank so far.
        if risen.size and risen.max() > min(high.error / high.value.imag, _DENSITY_ERROR):
            return True
    return False


def _follows_secant(interval: Interval) -> bool:
    left, right = interval.left, interval.right
    secant = (right.value - left.value) / interval.width
    noise = _SECANT_NOISE * abs(left.value) / interval.width
    slopes = abs(left.derivative) + abs(right.derivative)
    mismatch = abs(left.derivative + right.derivative - 2 * secant)
    return not mismatch > _SECANT_MISMATCH * slopes + noise


def _joins_tops(interval: Interval) -> bool:
    """Tell whether Re S falls at both ends, as on the top of a bulk, but not between them."""
    left, right = interval.left, interval.right
    secant = (right.value - left.value).real / interval.width
    falls = max(left.derivative.real, right.derivative.real) < min(secant, 0)
    return falls and not _follows_secant(interval)


def _is_smooth(interval: Interval) -> bool:
    """Tell whether two points in a bulk rule out a zero or a peak of the density between them.

    The logarithm of the density must be nearly linear in x, or in log |x − origin|: its slopes
    at the two ends are alike, and the trapezoid rule on them gives its rise.
    """
    left, right, origin = interval[:3]
    rise = math.log(right.value.imag / left.value.imag)
    slopes = [(left.growth * interval.width, right.growth * interval.width)]
    if origin is not None:
        span = math.log((right.x - origin) / (left.x - origin))
        slopes.append((left.exponent(origin) * span, right.exponent(origin) * span))
    # Far out in a thin tail, only bends that are large beside the fall itself mean anything.
    unit = max(1, abs(rise) / 4)
    return any(
        abs(first - last) < 0.5 * unit
        and abs((first + last) / 2 - rise) < _TRAPEZOID_MISMATCH * unit
        for first, last in slopes
    )


def is_arc(interval: Interval) -> bool:
    """Tell whether two points lie under one semicircle: (Im S)² is a concave parabola, Re S a line.

    The bulk of one light eigenvalue has that form, and the logarithm of its density would take a
    dozen points to follow.
    """
    left, right, width = interval.left, interval.right, interval.width
    start, stop = left.value.imag**2, right.value.imag**2
    first, last = (2 * end.value.imag * end.derivative.imag * width for end in (left, right))
    top = max(start, stop, (start + stop) / 2 + (first - last) / 8)
    if not (first >= last and abs((first + last) / 2 - stop + start) < _ARC_MISMATCH * top):
        return False
    first, last, height = left.derivative.real * width, right.derivative.real * width, top**0.5
    mismatch = (first + last) / 2 - (right.value - left.value).real
    return abs(first - last) < 0.5 * height and abs(mismatch) < _TRAPEZOID_MISMATCH * height


def _grid_points(
    system: System,
    x: FloatArray,
    step: NewtonStep,
    found: BoolArray,
    choices: int,
    within: float | None,
) -> list[GridPoint]:
    with np.errstate(all="ignore"):
        size = np.maximum(np.abs(step.value), np.sqrt(np.abs(step.derivative)))
        share = np.where(step.value.imag < _THIN_TAIL * size, _TAIL_ERROR, _DENSITY_ERROR)
        density_error = share * step.value.imag + _UNDERFLOW * size
        good: BoolArray = found & (step.error.real <= (within or VALUE_ERROR) * size)
        good &= (step.value.imag == 0) | (step.error.imag <= density_error)
    errors = np.where(found, step.error.real, np.inf)
    lacking = ~good if within is None else np.zeros_like(good)
    for index in np.flatnonzero(
        lacking & ~np.repeat(good.reshape(-1, choices).any(axis=1), choices)
    ):
        if not system.has_balls:
            raise unresolved(x[index])
        exact = solve_roughly(system, acb(x[index]), step[[index]] if found[index] else None)
        exact.u, exact.value = as_floats(exact.u), as_floats(exact.value)
        step[[index]], good[index] = exact, True
    step, x = step[good], x[good]
    in_gap = step.value.imag == 0
    levels = np.full(len(x), math.nan)
    if in_gap.any():
        levels[in_gap] = system.level(step.u[in_gap].real, x[in_gap])
    numbers = step.value.tolist(), step.derivative.tolist(), levels.tolist()
    ranks, errors = system.ranks(step.u.imag), errors[good].tolist()
    return list(map(GridPoint, x.tolist(), step.u, step.slope, *numbers, ranks, errors))


def lifted(guess: ComplexArray, *sides: Sequence[GridPoint], reach: FloatArray) -> ComplexArray:
    """Move the real guesses into the half-plane, since they could never lead into a bulk."""
    slopes = np.array([[point.slope.real for point in side] for side in sides])
    gentler = np.nan_to_num(np.abs(slopes).max(axis=2), nan=np.inf).argmin(axis=0)
    rise = _LIFT * reach[:, None] * slopes[gentler, np.arange(len(guess))]
    return np.where(guess.imag.any(axis=1, keepdims=True), guess, guess + 1j * rise)


def extrapolate(point: GridPoint, origin: float, x: float) -> ComplexArray:
    """Guess u at x, if each unknown is a power of the distance to the origin or else constant."""
    with np.errstate(all="ignore"):
        power = point.slope * (point.x - origin) / point.u
        scaled = point.u * ((x - origin) / (point.x - origin)) ** power.real
        is_power = (np.abs(power) < _STEEPEST_POWER) & (np.abs(power.imag) < 0.5)
        return np.where(is_power, scaled, point.u)[None]


def continued(before: GridPoint, last: GridPoint, origin: float, x: float) -> ComplexArray:
    """Guess u at x, if each slope du/dx is a power of the distance to the origin."""
    first, second, third = np.array([[before.x], [last.x], [x]]) - origin
    with np.errstate(all="ignore"):
        power = fitted_power(before.slope[None], last.slope[None], second / first)
        return last.u + predicted_move(
            last.u[None], last.slope[None], second, third / second, power
        )


def interpolate(
    lefts: Sequence[GridPoint], rights: Sequence[GridPoint], x: FloatArray, origins: FloatArray
) -> ComplexArray:
    """Guess u at each x from the grid points on its two sides, by a cubic.

    Next to a turning point, which has no slope, the guess is a quadratic in the root of the
    distance. Towards an origin (which may be NaN), the cubic is in the logarithms of u and of the
    distance.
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
        graded = (np.abs(span) > _GRADED_SPAN) & (
            np.abs(slopes[0] - growth) + np.abs(slopes[1] - growth) < 1
        )
        share = (np.log((x - origins)[:, None] / near) / span).clip(-3, 4)
        inside = share.clip(0, 1)
        beyond = (share - inside) * np.where(share < 0, *slopes)
        power_law = u0 * np.exp(hermite_cubic(inside, growth, *slopes) + beyond)
        s0, s1 = s0 * width, s1 * width
        cubic = np.where(graded, power_law, u0 + hermite_cubic(t, rise, s0, s1))
        after = u0 + np.sqrt(t) * 2 * (rise - s1) + t * (2 * s1 - rise)
        before = u1 - np.sqrt(1 - t) * 2 * (rise - s0) - (1 - t) * (2 * s0 - rise)
    return np.where(np.isnan(s0), after, np.where(np.isnan(s1), before, cubic))
