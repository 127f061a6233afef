"""The power law of the density at one point of the axis, from grid points that close in on it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np

from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.newton.continuation import solve
from symrm.numerics.rounding import ROUNDING
from symrm.spectra.fixed_point.atlas import Atlas
from symrm.spectra.fixed_point.grid import (
    Grid,
    GridPoint,
    Interval,
    SingularPoint,
    continued,
    extrapolate,
    unresolved,
)
from symrm.spectra.fixed_point.power_laws import (
    DEPTH,
    STEEPEST_END,
    extrapolated_end,
    has_form,
    measured_end,
    solve_in_balls,
)
from symrm.spectra.spectrum import End, Point

#: At this relative distance from a point, a float has three digits of the distance left.
NEAREST_IN_FLOATS = 1e-13

# The distance is divided by these at first, which shows most points to be regular, and then.
_RATIOS = [10] * 4, [10] * 7
_KNOWN_RATIOS = [10, 100], [1e3, 1e3, 100]  # no exponent needs measuring at a known edge
# Relative errors of S: for measuring exponents, and for telling a gap from a bulk so much further.
_CLOSE_ERROR, _ROUGH_ERROR, _ROUGH_DECADES = 1e-8, 1e-5, 12
_LOSS_PER_STEP = 5, 100  # the range of the factor by which they grow towards a hard edge
_DRIFTS = 3  # of an exponent, that tell a logarithm
_WHOLE = 1e-3  # an exponent this near a whole number has settled there
_DRIFT_NOISE = 30  # the rounding in an exponent, over the relative error of S
_FIRST_STEP = 0.6  # of the distance; one point alone gives a poor guess
_SHORT_STEP = 0.85  # of the distance; a square root that looks so steep is within 1/12 of it
_MOST_IN_DETAIL = 8  # unknowns; with more, a whole table in balls takes minutes
_EXPONENT_NOISE = 0.2  # less than the difference between the exponents that commonly occur
_BACK_OFF = np.array([300.0, 30.0])  # multiples of a distance at which floats have begun to fail
_DEPTH_BELOW_GRID = 1e-9  # the exponent in balls is measured at least this much closer
_NEAREST_INSISTED = 1e-12  # a last step of a factor 100 from here still ends on another float
_CROWDED = 1e-11  # relative; detail so near a point goes on below the reach of floats
_POOR_CHART = 1e3  # times the error that the rounding of x alone would cause
_SLOW_DRIFT = 0.6  # of an exponent, over that a decade before: a term d**(1/4) would fall faster
_LOGARITHM_DEPTH = 1e-8  # relative; from this near, such a drift is taken for a logarithm's
_SAME_MASS = 1e-7  # levels make the lightest atoms heavier, by less than this in all
_SETTLED_MASS = 0.9  # beside any singularity weaker than a pole, a decade changes d²·S' by more

#: Grid points on one side of the point, each closer to it than the one before.
Approach = list[GridPoint]


class NeedsChart(Exception):
    """Floats lose more digits on the way to the point than they would in other unknowns."""


class ChartWornOut(Exception):
    """Holds a chart that goes on from the last points, its interval, and those outside that."""


class LocalAnalysis:
    """The form of the density on the two sides of a point inside an interval.

    `singular` is None if the point is regular, and `intervals` are those between the new grid
    points, which are still to be settled. `known` is the form that the point has if it is an edge.
    With `may_leave`, it raises `NeedsChart` rather than go on with few digits. It raises
    `ChartWornOut` rather than go on in balls, if the atlas has a chart that spares them.
    """

    def __init__(
        self,
        grid: Grid,
        interval: Interval,
        point: Point,
        known: End | None,
        atlas: Atlas,
        *,
        may_leave: bool,
    ) -> None:
        self._atlas, self._may_leave = atlas, may_leave
        self._tried_from = set[tuple[float, float]]()  # x, and the error that the step allowed
        self._grid, self._point, self._known = grid, point, known
        self._prefers_balls = grid.system.unknowns == 1 and grid.system.has_balls  # cheap there
        self._has_density = any(part.ends for part in grid.system.parts)  # which is slow in balls
        ends = (end for part in grid.system.parts for end in part.ends)
        self._has_odd_ends = any(end.exponent != 0.5 for end in ends)  # which bring logarithms
        self._x = x = point.floats[0]
        self._residue = 0.0  # the mass of an atom at the point, once balls have measured it
        self._is_crowded = interval.is_amid_detail and interval.width < _CROWDED * abs(x)
        left, right = [interval.left], [interval.right]
        self.singular = (self._examine if known is None else self._confirm)(left, right)
        # Points that came no closer say nothing about a pole at an edge that was expected.
        is_told = known is None or len(left) > 1
        self.is_atom = self.singular is not None and is_told and _shows_atom(x, left, right)
        self.intervals = self._intervals(left, right)

    def _intervals(self, left: Approach, right: Approach) -> list[Interval]:
        return [Interval(*step, self._x) for step in (*pairwise(left), *pairwise(right[::-1]))]

    def _examine(self, left: Approach, right: Approach) -> SingularPoint | None:
        """Close in until the point proves regular, or one of four ever dearer tests names it."""
        # 1. While floats keep most digits, the exponents may settle.
        for ratios in _RATIOS:
            self._close_in([left, right], ratios)
            if self._is_regular(left, right):
                return None
            if singular := self._from_floats(left, right) or self._with_logarithm(left, right):
                return singular
        # 2. Else there may be finer detail, such as a gap. A few digits are enough to pass it.
        self._may_leave, has_moved = False, False
        for _ in range(_ROUGH_DECADES):
            count = len(left) + len(right)
            self._close_in([left, right], [10], _ROUGH_ERROR)
            if len(left) + len(right) == count:
                break
            if self._is_regular(left, right):
                return None
            if singular := self._with_logarithm(left, right):
                return singular
            has_moved = True
        if singular := self._with_logarithm(left, right, is_last=True):
            return singular
        if has_moved and (singular := self._from_floats(left, right)):
            return singular
        self._leave_if_worn_out(left, right)
        # 3. If floats failed at once, the exponents may show further out.
        if singular := self._from_floats(self._from_afar(left), self._from_afar(right)):
            return singular
        # 4. Balls measure them far below the reach of floats, which must get past all other detail.
        if self._is_crowded and not self._prefers_balls:
            raise unresolved(self._x)
        return self._from_balls(left, right)

    def _leave_if_worn_out(self, left: Approach, right: Approach) -> None:
        system, x = self._grid.system, self._x
        # In a gap G may be all atom, which hides the subspaces of a hard edge beneath it.
        last = min(left[-1], right[-1], key=lambda point: (point.in_gap, abs(point.x - x)))
        if (chart := self._atlas.chart_from(system, last.x + 0j, last.u)) is not system:
            left, right = (side[:-1] or side for side in (left, right))
            raise ChartWornOut(chart, Interval(left[-1], right[-1]), self._intervals(left, right))

    def _confirm(self, left: Approach, right: Approach) -> SingularPoint | None:
        """Close in on an edge whose form is known, to see that it is one, and on which side."""
        for ratios in _KNOWN_RATIOS:
            self._close_in([left, right], ratios)
            if self._is_regular(left, right):
                return None
        return self._from_balls(left, right)

    def _is_regular(self, left: Approach, right: Approach) -> bool:
        return self._grid.is_settled(Interval(left[-1], right[-1]))

    def _from_balls(self, left: Approach, right: Approach) -> SingularPoint:
        ends = self._end_in_balls(left, right[-1]), self._end_in_balls(right, left[-1])
        if not any(ends) and left[-1].in_gap and right[-1].in_gap:
            self._pass_narrow_bulks(left, right)
        return _singular_point(self._x, ends, left)

    def _pass_narrow_bulks(self, left: Approach, right: Approach) -> None:
        """Close in until only the point's own atom is left: from afar, bulks pass for it."""
        x = self._x
        while not abs(right[-1].level - left[-1].level - self._residue) < _SAME_MASS:
            if self._is_regular(left, right):
                return
            side = max(left, right, key=lambda side: abs(side[-1].x - x))
            if abs(side[-1].x - x) < max(
                _NEAREST_INSISTED * abs(x), DEPTH * self._grid.system.scale
            ):
                raise unresolved(x)
            side += self._grid.take(np.array([x + (side[-1].x - x) / 10]))

    def _is_steady(self, side: Approach) -> bool:
        """Tell whether the exponent settles. Finer detail makes it drift ever faster."""
        if len(side) < _DRIFTS or side[-1].underflows:
            return True
        earlier, last = np.abs(np.diff([point.exponent(self._x) for point in side[-_DRIFTS:]]))
        is_alike = len({point.in_gap for point in side[-_DRIFTS:]}) == 1
        return is_alike and not last > min(earlier + _WHOLE, _EXPONENT_NOISE)

    def _has_logarithm(self, side: Approach) -> bool:
        """Tell whether the density's exponent settles as slowly as 1/log d, as a letter's can."""
        last = side[-_DRIFTS - 1 :]
        if len(last) <= _DRIFTS or any(point.in_gap for point in last):
            return False
        drifts = np.diff([point.exponent(self._x) for point in last])
        rates = drifts[1:] / drifts[:-1]
        return self._has_density and all((rates > _SLOW_DRIFT) & (rates < 1))

    def _from_floats(self, *sides: Approach) -> SingularPoint | None:
        """Return the power law that the grid suggests, if it holds all the way to the point.

        That spares several unknowns the costly continuation in balls.
        """
        system, x = self._grid.system, self._x
        if min(map(len, sides)) < _DRIFTS or (self._prefers_balls and not self._has_density):
            return None
        if not all(map(self._is_steady, sides)) or any(map(self._has_logarithm, sides)):
            return None
        ends = [
            None
            if side[-1].in_gap
            else extrapolated_end(self._point, *(point.exponent(x) for point in side[-2:]))
            for side in sides
        ]
        exponents = [end.exponent for end in ends if end and end.exponent is not None]
        if len(exponents) < 2 - ends.count(None):
            return None
        singular = _singular_point(x, ends, sides[0])
        end = singular.before or singular.after or End(self._point)
        if end.root == 1 and ends.count(None) == 1:  # then S has a logarithm, and no such series
            return None
        power = Fraction(-1) if _shows_atom(x, *sides) else min([Fraction(0), *exponents])
        return singular if has_form(system, end, sides[ends[0] is None], power) else None

    def _from_afar(self, side: Approach) -> Approach:
        """Return points that end where these begin: beside a hard edge off 0, floats soon fail."""
        x, first = self._x, side[0]
        if self._prefers_balls or not first.exponent(x) < -_EXPONENT_NOISE:
            return []
        far = self._grid.take(x + (first.x - x) * _BACK_OFF)
        return [*far, first] if all(each.in_gap == first.in_gap for each in far) else []

    def _with_logarithm(self, *sides: Approach, is_last: bool = False) -> SingularPoint | None:
        """Return the point if S has a logarithm there, which rules out a test by its series.

        An ingredient's density brings one where it jumps, or ends like a whole power; and balls
        are slow for that. The exponent is then whole too, or it settles as slowly as 1/log d.
        Finer detail would make it drift ever faster. Beside a hard edge the logarithm may also be
        in a later term. Its exponent counts once floats have gone as far as they can (`is_last`).
        """
        system, x, ends = self._grid.system, self._x, list[End | None]()
        if self._prefers_balls or not self._has_density:
            return None
        # S is analytic above the point, so finer detail would show on either side.
        if min(abs(side[-1].x - x) for side in sides) > _LOGARITHM_DEPTH * (abs(x) + system.scale):
            return None
        for side in sides:
            kinds = [point.in_gap for point in side[-_DRIFTS - 1 :]]
            if len(kinds) < _DRIFTS or len(set(kinds)) > 1:
                return None
            whole = np.round(exponent := side[-1].exponent(x))
            if side[-1].in_gap:
                ends.append(None)
            elif whole >= 0 and abs(exponent - whole) < _WHOLE:
                ends.append(End(self._point, Fraction(int(whole))))
            elif self._is_steady(side) and any(map(self._has_logarithm, sides)):
                ends.append(End(self._point, None))
            elif is_last and all(map(self._has_settled, sides)):
                ends.append(measured_end(self._point, exponent))
            else:
                return None
        if is_last and any(ends):
            return _singular_point(x, ends, sides[0])
        return SingularPoint(x, *ends) if any(ends) else None

    def _has_settled(self, side: Approach) -> bool:
        """Tell whether the exponent has all but stopped, as later terms of a series let it."""
        if len(side) < _DRIFTS:
            return False
        earlier, last = np.abs(np.diff([point.exponent(self._x) for point in side[-_DRIFTS:]]))
        noise = _DRIFT_NOISE * side[-1].error / abs(side[-1].value)
        return self._has_odd_ends and last < _WHOLE and last < earlier + noise

    def _close_in(
        self, sides: list[Approach], ratios: Sequence[float], error: float = _CLOSE_ERROR
    ) -> None:
        """Add grid points ever closer to the point, for as long as floats stay within an error."""
        x = self._x
        for ratio in ratios:
            if self._may_leave and any(map(self._is_noisy, sides)):
                raise NeedsChart
            if not (sides := [side for side in sides if self._can_go_on(side, ratio, error)]):
                break
            targets = np.array([x + (side[-1].x - x) / ratio for side in sides])
            guess, reach = self._guesses(sides, targets), np.abs(targets - x) * ratio / 2
            points = self._grid.take(targets, guess, reach=reach, within=error)
            if self._may_leave and len(points) < len(sides):
                raise NeedsChart
            by_side = {point.x > x: point for point in points}
            self._tried_from |= {(side[-1].x, error) for side in sides}
            sides = [side for side in sides if self._is_told(side, by_side.get(side[-1].x > x))]
            for side in sides:
                side.append(by_side[side[-1].x > x])

    def _is_told(self, side: Approach, point: GridPoint | None) -> bool:
        """Within rounding of a letter's edge, a gap looks like a density that underflows."""
        if point is None or not (side[-1].in_gap and point.underflows):
            return point is not None
        return abs(point.x - self._x) > _CROWDED * self._grid.system.scale

    def _is_noisy(self, side: Approach) -> bool:
        """Beside 0 a chart can keep all digits, but that pays only if finer detail follows."""
        point = side[-1]
        is_plain = self._is_steady(side) or _next_error(side) < _CLOSE_ERROR
        unit = abs(self._x) or self._grid.system.scale * is_plain
        least = ROUNDING * (abs(point.value) + unit * abs(point.derivative))
        return point.error > _POOR_CHART * least

    def _can_go_on(self, side: Approach, ratio: float, error: float) -> bool:
        last = side[-1]
        # Beside a logarithm S is far smaller than √S′, by which errors are measured.
        if (last.x, error) in self._tried_from or not last.error < _ROUGH_ERROR * abs(last.value):
            return False
        is_apart = abs(last.x - self._x) / ratio >= NEAREST_IN_FLOATS * abs(self._x)
        return is_apart and _next_error(side) < error and not last.underflows

    def _guesses(self, sides: list[Approach], targets: FloatArray) -> ComplexArray:
        """Follow the powers of the last two points; a first step makes a point halfway for that."""
        x, pairs = self._x, [side[-2:] for side in sides]
        if new := [pair for pair in pairs if len(pair) == 1]:
            halves = np.array([x + (pair[0].x - x) * _FIRST_STEP for pair in new])
            guess = [extrapolate(pair[0], x, at) for pair, at in zip(new, halves, strict=True)]
            step = solve(self._grid.system, halves + 0j, np.concatenate(guess))[0]
            for pair, half, u, slope in zip(new, halves, step.u, step.slope, strict=True):
                pair.append(pair[0]._replace(x=half, u=u, slope=slope))
        rows = zip(pairs, targets, strict=True)
        return np.concatenate([continued(before, last, x, at) for (before, last), at in rows])

    def _end_in_balls(self, side: Approach, opposite: GridPoint) -> End | None:
        """Return the end on one side, if any, from the exponent at `DEPTH`.

        The side is extended until it shows that exponent, so that no detail lies in between.
        """
        system, point, x, last = self._grid.system, self._point, self._x, side[-1]
        if self._known is not None and last.in_gap != opposite.in_gap:
            return None if last.in_gap else self._known
        if self._known and opposite.underflows and not (last.underflows or last.in_gap):
            return self._known  # a tail so thin does no more to an edge than a gap does
        if last.underflows or (self._known is not None and system.unknowns > 1 and not last.in_gap):
            return End(point, None)
        if opposite.underflows and last.in_gap:
            return None
        if not last.in_gap and last.exponent(x) > STEEPEST_END:
            # The density is as steep just inside a soft edge, and a short step would pass that.
            closer = np.array([x + (last.x - x) * _SHORT_STEP])
            (last,) = self._grid.take(closer, last.u[None])
            if last.underflows or (not last.in_gap and last.exponent(x) > STEEPEST_END / 2):
                return End(point, None)
            side.append(last)
        distance = min(DEPTH * system.scale, _DEPTH_BELOW_GRID * abs(last.x - x))
        offset = math.copysign(distance, last.x - x)
        deep = solve_in_balls(system, point.plus(offset))
        exponent, self._residue = deep.growth * offset, deep.derivative.real * offset**2
        while abs(last.x - x) > max(100 * distance, _NEAREST_INSISTED * abs(x)):
            if last.in_gap == deep.in_gap and abs(last.exponent(x) - exponent) < _EXPONENT_NOISE:
                break
            if system.unknowns > _MOST_IN_DETAIL:
                raise unresolved(x)
            side += self._grid.take(np.array([x + (last.x - x) / 100]))
            last = side[-1]
        if last.in_gap != deep.in_gap:
            raise unresolved(x)
        return None if deep.in_gap else measured_end(point, exponent)


def _next_error(side: Approach) -> float:
    """Return about the relative error of floats one step closer to the point."""
    *before, last = (point.relative_error for point in side[-2:])
    loss = last / before[0] if before and before[0] else 0
    return last * min(max(loss, _LOSS_PER_STEP[0]), _LOSS_PER_STEP[1])


def _singular_point(x: float, ends: Sequence[End | None], side: Approach) -> SingularPoint:
    # A root that leads on one side is among the later terms on the other.
    root = math.lcm(*(end.root for end in ends if end))
    if (first := ends[0]) and all(end and end.exponent == 0 for end in ends) and len(side) > 2:
        # A finite density shows its root in how fast S' grows.
        slopes = np.log([(abs(point.derivative), abs(point.x - x)) for point in side[-3:]])
        root = extrapolated_end(first.point, *np.divide(*np.diff(slopes, axis=0).T)).root
    return SingularPoint(x, *(end and replace(end, root=root) for end in ends))


def _shows_atom(x: float, left: Approach, right: Approach) -> bool:
    """Beside an atom, (x − t)² S'(t) settles at its mass."""
    masses = [((x - point.x) ** 2 * point.derivative).real for point in (*left[-2:], right[-1])]
    return min(masses) > _SETTLED_MASS * max(masses) > 0
