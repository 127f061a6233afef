"""The power law of the density at one point of the axis, from grid points that close in on it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np

from symrm.numerics.newton.continuation import solve
from symrm.spectra.fixed_point.grid import (
    Grid,
    GridPoint,
    Interval,
    SingularPoint,
    extrapolate,
    unresolved,
)
from symrm.spectra.fixed_point.power_laws import (
    DEPTH,
    extrapolated_end,
    has_form,
    measured_end,
    solve_in_balls,
)
from symrm.spectra.spectrum import End, Point

#: At this relative distance from a point, a float has three digits of the distance left.
NEAREST_IN_FLOATS = 1e-13

_DECADES = 4, 7  # to close in by at first, which shows most points to be regular, and then
_MOST_IN_DETAIL = 8  # unknowns; with more, a whole table in balls takes minutes
_EXPONENT_NOISE = 0.2  # less than the difference between the exponents that commonly occur
_STEEPEST_END = 6  # with a higher exponent, the density underflows before `DEPTH`
_BACK_OFF = np.array([300.0, 30.0])  # multiples of a distance at which floats have begun to fail
_DEPTH_BELOW_GRID = 1e-9  # the exponent in balls is measured at least this much closer
_NEAREST_INSISTED = 1e-12  # a last step of a factor 100 from here still ends on another float
_SETTLED_MASS = 0.9  # beside any singularity weaker than a pole, a decade changes d²·S' by more

#: Grid points on one side of the point, each closer to it than the one before.
Approach = list[GridPoint]


class LocalAnalysis:
    """The form of the density on the two sides of a point inside an interval.

    `singular` is None if the point is regular, and `intervals` are those between the new grid
    points, which are still to be settled. `known` is the form that the point has if it is an edge.
    """

    def __init__(self, grid: Grid, interval: Interval, point: Point, known: End | None) -> None:
        self._grid, self._point, self._known = grid, point, known
        self._x = x = point.floats[0]
        self.singular: SingularPoint | None = None
        left, right = [interval.left], [interval.right]
        for decades in _DECADES:
            self._close_in(left, decades)
            self._close_in(right, decades)
            if grid.is_settled(Interval(left[-1], right[-1])):
                break
            self.singular = self._from_floats(left, right)
            if self.singular is not None:
                break
        else:
            self.singular = self._from_floats(self._from_afar(left), self._from_afar(right))
            if self.singular is None:
                ends = self._end_in_balls(left, right[-1]), self._end_in_balls(right, left[-1])
                self.singular = _singular_point(x, ends, left)
        self.is_atom = self.singular is not None and _shows_atom(x, left, right)
        self.intervals = [Interval(*step, x) for step in (*pairwise(left), *pairwise(right[::-1]))]

    def _from_floats(self, *sides: Approach) -> SingularPoint | None:
        """Return the power law that the grid suggests, if it holds all the way to the point.

        That spares several unknowns the costly continuation in balls.
        """
        system, x = self._grid.system, self._x
        if system.unknowns == 1 or self._known is not None or min(map(len, sides)) < 3:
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
        power = Fraction(-1) if _shows_atom(x, *sides) else min([Fraction(0), *exponents])
        # Where floats do not last for ten more halvings, shorter steps from further out may do.
        side = sides[ends[0] is None]
        trials = (side[-1], 1), (side[-2], 2)
        fits = (has_form(system, end, start, power, parts) for start, parts in trials)
        return singular if any(fits) else None

    def _from_afar(self, side: Approach) -> Approach:
        """Return points that end where these begin: beside a hard edge off 0, floats soon fail."""
        x, first = self._x, side[0]
        if self._grid.system.unknowns == 1 or not first.exponent(x) < -_EXPONENT_NOISE:
            return []
        far = self._grid.take(x + (first.x - x) * _BACK_OFF)
        return [*far, first] if all(each.in_gap == first.in_gap for each in far) else []

    def _close_in(self, side: Approach, decades: int) -> None:
        """Add a grid point for each decade of the distance, for as long as floats can do that."""
        system, x = self._grid.system, self._x
        for _ in range(decades):
            target = x + (side[-1].x - x) / 10
            if abs(target - x) < NEAREST_IN_FLOATS * abs(x) or side[-1].underflows:
                break
            guess = extrapolate(side[-1], x, target)
            if system.unknowns > 3:  # then Newton's method needs shorter steps
                half = x + (side[-1].x - x) / 3
                near = solve(system, np.array([half + 0j]), extrapolate(side[-1], x, half))[0]
                between = side[-1]._replace(x=half, u=near.u[0], slope=near.slope[0])
                guess = extrapolate(between, x, target)
            if not (found := self._grid.take(np.array([target]), guess, insist=False)):
                break
            side += found

    def _end_in_balls(self, side: Approach, opposite: GridPoint) -> End | None:
        """Return the end on one side, if any, from the exponent at `DEPTH`.

        The side is extended until it shows that exponent, so that no detail lies in between.
        """
        system, point, x, last = self._grid.system, self._point, self._x, side[-1]
        if self._known is not None and last.in_gap != opposite.in_gap:
            return None if last.in_gap else self._known
        if last.underflows:
            return End(point, None)
        if opposite.underflows and last.in_gap:
            return None
        if not last.in_gap and last.exponent(x) > _STEEPEST_END:
            return End(point, None)
        distance = min(DEPTH * system.scale, _DEPTH_BELOW_GRID * abs(last.x - x))
        offset = math.copysign(distance, last.x - x)
        deep = solve_in_balls(system, point.plus(offset))
        exponent = deep.growth * offset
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
