"""The search for the support: the real axis is subdivided until nothing can hide in an interval.

`extent.py` lays a first grid over the law. An interval that `Grid.is_settled` rejects is then

1. explained by a turning point, which is a square-root edge (`turning_points.py`), or
2. explained by a point at which S follows another power law (`local_analysis.py`), or
3. split into four.

The singular points so found, in order, are the ends of the stretches.
"""

import math
from collections.abc import Mapping
from fractions import Fraction
from itertools import pairwise

import numpy as np
import sympy
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.precise import ComputedReal
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.progress import progress
from symrm.spectra.fixed_point.extent import cover_line
from symrm.spectra.fixed_point.grid import (
    Grid,
    GridPoint,
    Interval,
    SingularPoint,
    changes_rank,
    extrapolate,
    interpolate,
    unresolved,
)
from symrm.spectra.fixed_point.local_analysis import NEAREST_IN_FLOATS, LocalAnalysis
from symrm.spectra.fixed_point.power_laws import locate
from symrm.spectra.fixed_point.system import System
from symrm.spectra.fixed_point.turning_points import TurningPoint, find_turning_points
from symrm.spectra.spectrum import End, Point, Stretch

_SHARES = np.array([0.26, 0.51, 0.76])  # where an interval is split: never at a round number
_MOST_ROUNDS = 200  # each gains two bits, so this is far more than any grid of floats allows
_FEWEST_FLOATS = 16  # in an interval that can still be split

_FAR_TAIL = 1e-5  # a density this much below its neighbour's acts as a gap does on a turning point
_SHARP_EDGE = 1e-23  # a tail that moves a turning point less far off the axis leaves its root exact
_REFINEMENT = 1e-10  # a turning point's grid point is within this share of its refined position

_SPLITS_BEFORE_KNOWN_POINTS = 2  # a smooth interval is mostly settled by then
_SPLITS_BEFORE_FRACTIONS = 5
_CHANCE_OF_A_FRACTION = 0.003  # about how likely an interval is to hold so simple a one by accident
# A singular point is computed in balls, which is slow, only as the interval shrinks past these
# relative widths. One split shrinks it by at most 1/0.24, so each window is met.
_WIDTHS_TO_LOCATE = 1e-9, 1e-12, 4e-15
_WINDOW = 4.2
_STAND_OFF = 30  # widths: from this far, the interval looks like a point


def _outer_first(interval: Interval) -> tuple[GridPoint, GridPoint] | None:
    """Return the ends if one is in a bulk and the other outside it, or far out in its tail."""
    outer, inner = sorted(interval[:2], key=lambda each: (not each.in_gap, each.value.imag))
    is_outside = outer.in_gap or outer.value.imag < _FAR_TAIL * inner.value.imag
    return (outer, inner) if is_outside and not inner.in_gap else None


def _simple_fraction(interval: Interval) -> Fraction:
    """Return the fraction nearest the interval's middle, among those too simple to be chance."""
    unit = Fraction(10) ** round(math.log10(abs(interval.left.x) + interval.width))
    # About q² fractions with denominators up to q lie in a unit.
    most = int(math.sqrt(_CHANCE_OF_A_FRACTION * unit / interval.width)) + 1
    middle = Fraction(interval.left.x + interval.width / 2)
    return unit * (middle / unit).limit_denominator(most)


class SupportSearch:
    """The stretches of a system's law, and the grid that shows them.

    `atoms` are the exact atoms that are known; any others end up in `found_atoms`.
    """

    def __init__(self, system: System, atoms: Mapping[Expr, Expr]) -> None:
        self._system = system
        self._grid = Grid(system, [(float(x), float(mass)) for x, mass in atoms.items()])
        self._known_points = {0.0: sympy.S.Zero} | {float(x): x for x in atoms}
        self._analysed: list[float] = []
        self.found_atoms: list[float] = []
        intervals, self._singular = cover_line(self._grid)
        for _ in progress(range(_MOST_ROUNDS), "Finding the support"):
            if not (intervals := self._refine(intervals)):
                break
        else:
            raise unresolved(intervals[0].left.x)
        self._points = sorted(self._grid.points, key=lambda point: point.x)
        self._positions = np.array([point.x for point in self._points])
        self.stretches = self._join_singular_points()
        if not (self.stretches or self.found_atoms or sympy.Add(*atoms.values()) == 1):
            raise unresolved(system.centre)

    def guess(self, x: FloatArray) -> ComplexArray:
        """Return approximate solutions at real points."""
        after = self._positions.searchsorted(x).clip(1, len(self._points) - 1).tolist()
        lefts, rights = ([self._points[at - back] for at in after] for back in (1, 0))
        origins = np.array([*self._analysed, self._system.centre])
        nearest = origins[np.abs(x[:, None] - origins).argmin(axis=1)]
        guess = interpolate(lefts, rights, x, nearest)
        for at, (left, right, origin) in enumerate(
            zip(lefts, rights, nearest.tolist(), strict=True)
        ):
            if left.x < origin < right.x and origin in self._analysed:  # closer than the grid gets
                guess[at] = extrapolate(left if x[at] < origin else right, origin, x[at])[0]
        return guess

    def solutions(self, origin: float, side: float) -> tuple[FloatArray, ComplexArray]:
        """Return the offsets and unknowns of the grid from a point on, within its stretch."""
        near = _REFINEMENT * abs(origin)
        distances = ((point.x - origin) * side for point in self._singular)
        far = min((distance for distance in distances if distance > near), default=math.inf)
        offsets = (self._positions - origin) * side
        rows = np.flatnonzero((-near <= offsets) & (offsets < far))
        u = np.reshape([self._points[at].u for at in rows], (-1, self._system.unknowns))
        return offsets[rows] * (offsets[rows] > near), u

    def _refine(self, intervals: list[Interval]) -> list[Interval]:
        """Take one round of the search, and return the intervals for the next."""
        unsettled = [interval for interval in intervals if not self._grid.is_settled(interval)]
        refined, splitting = [], []
        for interval in self._without_turning_points(unsettled):
            if (candidate := self._candidate(interval)) is None:
                splitting.append(interval)
                continue
            self._analysed.append(candidate[0].floats[0])
            analysis = LocalAnalysis(self._grid, interval, *candidate)
            refined += analysis.intervals
            self._singular += [analysis.singular] if analysis.singular else []
            self.found_atoms += self._analysed[-1:] if analysis.is_atom else []
        return refined + self._split(splitting)

    def _without_turning_points(self, intervals: list[Interval]) -> list[Interval]:
        """Record the turning points, and return the intervals that have none."""
        edges = [interval for interval in intervals if _outer_first(interval)]
        overlaps = [
            interval
            for interval in intervals
            if not (_outer_first(interval) or interval.left.in_gap) and changes_rank(interval)
        ]
        found = [
            *find_turning_points(
                self._system, [_outer_first(edge) or edge[:2] for edge in edges], real=True
            ),
            *find_turning_points(self._system, [overlap[:2] for overlap in overlaps], real=False),
        ]
        explained = {
            id(interval)
            for interval, turning in zip(edges + overlaps, found, strict=True)
            if turning is not None and self._accept(interval, turning)
        }
        return [interval for interval in intervals if id(interval) not in explained]

    def _accept(self, interval: Interval, turning: TurningPoint) -> bool:
        """Record a turning point with the form of the density on its two sides."""
        solution, point, sides = turning.solution, turning.point, _outer_first(interval)
        outer: End | None
        if sides is None:  # a second bulk adds a square root to the density of the first
            outer = inner = End(point, Fraction(0), 2)
        elif sides[0].in_gap:
            between = sorted([sides[0], solution], key=lambda each: each.x)
            if not self._grid.is_settled(Interval(between[0], between[1])):
                return False
            outer, inner = None, End(point)
        elif turning.height < _SHARP_EDGE * abs(solution.x):  # Im √(d + i·height) goes as 1/√|d|
            outer, inner = End(point, Fraction(-1, 2), 2), End(point)
        else:
            outer = inner = End(point, None)
        opens = sides is None or sides[0] is interval.left
        self._grid.points.append(solution)
        ends = (outer, inner) if opens else (inner, outer)
        self._singular.append(SingularPoint(solution.x, *ends))
        return True

    def _split(self, intervals: list[Interval]) -> list[Interval]:
        """Split each interval evenly, in x or in the logarithm of the distance to its origin."""
        if not intervals:
            return []
        rows = []
        for left, right, origin, _ in intervals:
            if right.x - left.x < _FEWEST_FLOATS * math.ulp(left.x):
                raise unresolved(left.x)
            if origin is None or right.x - left.x < 0.5 * abs(left.x - origin):
                rows.append(left.x + (right.x - left.x) * _SHARES)
            else:
                ratio = (right.x - origin) / (left.x - origin)
                rows.append(origin + (left.x - origin) * ratio**_SHARES)
        x = np.concatenate(rows)
        lefts = [interval.left for interval in intervals for _ in _SHARES]
        rights = [interval.right for interval in intervals for _ in _SHARES]
        origins = np.repeat(np.array([each.origin for each in intervals], float), len(_SHARES))
        inner = iter(self._grid.take(x, interpolate(lefts, rights, x, origins)))
        return [
            Interval(*part, origin, splits + 1)
            for left, right, origin, splits in intervals
            for part in pairwise([left, *(next(inner) for _ in _SHARES), right])
        ]

    def _candidate(self, interval: Interval) -> tuple[Point, End | None] | None:
        """Name a point that may be why an interval resists splitting, and its form if known.

        The cheap guesses come first: 0, an edge of an ingredient, an atom, a simple fraction.
        """
        left, right, _, splits = interval
        if self._system.singular_at_zero and left.x < 0 < right.x and 0 not in self._analysed:
            return Point(sympy.S.Zero), None
        can_wait = interval.width > NEAREST_IN_FLOATS * abs(left.x)
        if splits < _SPLITS_BEFORE_KNOWN_POINTS and can_wait:
            return None
        if left.in_gap != right.in_gap:
            outer = left if left.in_gap else right
            for end in self._system.inherited_edges(left.x, right.x, outer):
                if end.point.floats[0] not in self._analysed:
                    return end.point, end
        options = dict(self._known_points)
        if splits >= _SPLITS_BEFORE_FRACTIONS:
            simple = _simple_fraction(interval)
            options.setdefault(float(simple), sympy.Rational(simple))
        for x, exact in options.items():
            if left.x < x < right.x and x not in self._analysed:
                return Point(exact), None
        return (point, None) if (point := self._located(interval)) else None

    def _located(self, interval: Interval) -> Point | None:
        """Return the point in a very narrow interval at which a power law has its origin."""
        left, right = interval.left, interval.right
        widths = (interval.width / (share * abs(left.x)) for share in _WIDTHS_TO_LOCATE)
        if not any(1 <= width < _WINDOW for width in widths):
            return None
        leftward = not left.in_gap and (right.in_gap or abs(left.growth) > abs(right.growth))
        offset = _STAND_OFF * interval.width * (-1 if leftward else 1)
        point = Point(ComputedReal(locate, self._system, left.x, offset))
        try:
            return point if left.x < point.floats[0] < right.x else None
        except AccuracyError:  # no power law yet: there is finer detail to resolve first
            return None

    def _join_singular_points(self) -> list[Stretch]:
        stretches, opened = [], None
        for point in sorted(self._singular, key=lambda point: point.x):
            if (opened is None) != (point.before is None):
                raise unresolved(point.x)
            if opened is not None and point.before is not None:
                stretches.append(Stretch(opened, point.before))
            opened = point.after
        if opened is not None:
            raise unresolved(opened.point.floats[0])
        return stretches
