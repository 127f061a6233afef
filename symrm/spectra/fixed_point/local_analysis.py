"""A close look at one point of the axis that may be singular."""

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
    sample_exactly,
)
from symrm.spectra.spectrum import End, Point

_MOST_IN_DETAIL = 8  # unknowns; with more, a whole table in balls takes minutes


class LocalAnalysis:
    """Ladders of samples lead up to the point from the two sides of a pair.

    `pairs` are their steps, which are still to be settled, and `mark` is None if the point is
    regular. `known` is the form that the point has if it is an edge.
    """

    def __init__(self, grid: Grid, pair: Interval, point: Point, known: End | None) -> None:
        self._grid, self._point, self._known = grid, point, known
        self._x = x = point.floats[0]
        self.mark: SingularPoint | None = None
        left, right = [pair.left], [pair.right]
        for decades in 4, 7:
            self._approach(left, decades)
            self._approach(right, decades)
            if grid.is_settled(Interval(left[-1], right[-1])):
                break
            self.mark = self._plain_mark(left, right)
            if self.mark is not None:
                break
        else:
            self.mark = self._plain_mark(self._from_afar(left), self._from_afar(right)) or _mark(
                x, (self._end(left, right[-1]), self._end(right, left[-1])), left
            )
        self.is_atom = self.mark is not None and _shows_atom(x, left, right)
        self.pairs = [Interval(*step, x) for step in (*pairwise(left), *pairwise(right[::-1]))]

    def _plain_mark(self, *ladders: list[GridPoint]) -> SingularPoint | None:
        """Return the power law that the ladders suggest, if it holds all the way to the point.

        That spares several unknowns the costly descent in balls.
        """
        system, x = self._grid.system, self._x
        if system.unknowns == 1 or self._known is not None or min(map(len, ladders)) < 3:
            return None
        ends = [
            None
            if ladder[-1].in_gap
            else extrapolated_end(self._point, *(s.growth * (s.x - x) for s in ladder[-2:]))
            for ladder in ladders
        ]
        exponents = [end.exponent for end in ends if end and end.exponent is not None]
        if len(exponents) < 2 - ends.count(None):
            return None
        mark = _mark(x, ends, ladders[0])
        end = mark.before or mark.after or End(self._point)
        power = Fraction(-1) if _shows_atom(x, *ladders) else min([Fraction(0), *exponents])
        # Where floats do not last for ten more halvings, shorter steps from further out may do.
        ladder = ladders[ends[0] is None]
        trials = (ladder[-1], 1), (ladder[-2], 2)
        fits = (has_form(system, end, start, power, parts) for start, parts in trials)
        return mark if any(fits) else None

    def _from_afar(self, ladder: list[GridPoint]) -> list[GridPoint]:
        """Return rungs that end where these begin: beside a hard edge off 0, floats soon fail."""
        x, first = self._x, ladder[0]
        if self._grid.system.unknowns == 1 or not first.growth * (first.x - x) < -0.2:
            return []
        far = self._grid.take(x + (first.x - x) * np.array([300.0, 30.0]))
        return [*far, first] if all(each.in_gap == first.in_gap for each in far) else []

    def _approach(self, ladder: list[GridPoint], decades: int) -> None:
        """Add samples ever closer to the point, for as long as floats can do that."""
        system, x = self._grid.system, self._x
        for _ in range(decades):
            target = x + (ladder[-1].x - x) / 10
            if abs(target - x) < 1e-13 * abs(x) or ladder[-1].underflows:
                break
            guess = extrapolate(ladder[-1], x, target)
            if system.unknowns > 3:  # then Newton's method needs shorter steps
                half = x + (ladder[-1].x - x) / 3
                near = solve(system, np.array([half + 0j]), extrapolate(ladder[-1], x, half))[0]
                between = ladder[-1]._replace(x=half, u=near.u[0], slope=near.slope[0])
                guess = extrapolate(between, x, target)
            if not (found := self._grid.take(np.array([target]), guess, insist=False)):
                break
            ladder += found

    def _end(self, ladder: list[GridPoint], opposite: GridPoint) -> End | None:
        """Return the end on the ladder's side, if any; the ladder grows until it shows that end."""
        system, point, x, last = self._grid.system, self._point, self._x, ladder[-1]
        if self._known is not None and last.in_gap != opposite.in_gap:
            return None if last.in_gap else self._known
        if last.underflows:
            return End(point, None)
        if opposite.underflows and last.in_gap:
            return None
        if not last.in_gap and last.growth * (last.x - x) > 6:  # it would fade before DEPTH
            return End(point, None)
        offset = math.copysign(min(DEPTH * system.scale, 1e-9 * abs(last.x - x)), last.x - x)
        deep = sample_exactly(system, point.plus(offset))
        exponent = deep.growth * offset
        while abs(last.x - x) > max(100 * abs(offset), 1e-12 * abs(x)):
            if last.in_gap == deep.in_gap and abs(last.growth * (last.x - x) - exponent) < 0.2:
                break
            if system.unknowns > _MOST_IN_DETAIL:
                raise unresolved(x)
            ladder += self._grid.take(np.array([x + (last.x - x) / 100]))
            last = ladder[-1]
        if last.in_gap != deep.in_gap:
            raise unresolved(x)
        return None if deep.in_gap else measured_end(point, exponent)


def _mark(x: float, ends: Sequence[End | None], ladder: list[GridPoint]) -> SingularPoint:
    # A root that leads on one side is among the later terms on the other.
    root = math.lcm(*(end.root for end in ends if end))
    if (first := ends[0]) and all(end and end.exponent == 0 for end in ends) and len(ladder) > 2:
        # A finite density shows its root in how fast S' grows.
        slopes = np.log([(abs(s.derivative), abs(s.x - x)) for s in ladder[-3:]])
        root = extrapolated_end(first.point, *np.divide(*np.diff(slopes, axis=0).T)).root
    return SingularPoint(x, *(end and replace(end, root=root) for end in ends))


def _shows_atom(x: float, *ladders: list[GridPoint]) -> bool:
    """Beside an atom, (x - t)² S'(t) settles at its mass."""
    masses = [((x - s.x) ** 2 * s.derivative).real for s in (*ladders[0][-2:], ladders[1][-1])]
    return min(masses) > 0.9 * max(masses) > 0
