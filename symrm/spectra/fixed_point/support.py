"""The search for the support: the real axis is subdivided until nothing can hide in an interval.

`extent.py` lays a first grid over the law. An interval that `Grid.is_settled` rejects is then

1. explained by a turning point, which is a square-root edge (`turning_points.py`), or
2. explained by a point at which S follows another power law (`local_analysis.py`), or
3. split (`splitting.py`).

A smooth interval is split too if it holds another mass than its density shows (`masses.py`), or
a gap between two suspects. The singular points so found, in order, are the ends of the stretches.
Around a hard edge the search may go on in a chart of its own (`atlas.py`).
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from heapq import nlargest
from itertools import pairwise

import numpy as np
import sympy
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.precise import ComputedReal
from symrm.exact.state import cached_property
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.progress import progress
from symrm.spectra.fixed_point.atlas import Atlas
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
from symrm.spectra.fixed_point.local_analysis import (
    NEAREST_IN_FLOATS,
    ChartWornOut,
    LocalAnalysis,
    NeedsChart,
)
from symrm.spectra.fixed_point.masses import may_hide_atom, with_peaks
from symrm.spectra.fixed_point.power_laws import locate, may_locate
from symrm.spectra.fixed_point.splitting import split
from symrm.spectra.fixed_point.system import System
from symrm.spectra.fixed_point.turning_points import TurningPoint, find_turning_points
from symrm.spectra.spectrum import End, Point, Stretch

_MOST_ROUNDS = 200  # each gains a bit or two, so this is far more than any grid of floats allows

# Times the scale. From this near, a peak shows in the density unless it is 1e-12 wide or an atom.
_SHARPEST_PEAK = 1e-5
_WHOLE_BULK = 0.9  # of its mass; from top to top, an interval seems to hold more than all of it
_SAME_SUSPECT = 1e-12  # times the scale: two that differ by rounding alone
_OFF_MIDDLE = 0.47  # between two suspects; by symmetry, the middle is often singular itself

_FAR_TAIL = 1e-5  # a density this much below its neighbour's acts as a gap does on a turning point
_SHARP_EDGE = 1e-23  # a tail that moves a turning point less far off the axis leaves its root exact
_REFINEMENT = 1e-10  # a turning point's grid point is within this share of its refined position

_MOST_EXAMINED = 40  # intervals in a round, those split most; hundreds only hold light bulks
_SPLITS_BEFORE_KNOWN_POINTS = 2  # a smooth interval is mostly settled by then
_SPLITS_BEFORE_FRACTIONS = 5
_SINGULAR_POWERS = -1.15, -0.25  # of S: from a pole to the weakest of the usual hard edges
# A chart may have so many times the error at the ends. Else these move closer, twice at most.
_WORSE_CHART, _NARROWING, _NARROWINGS = 10, 5, 2
_MOST_CHARTS = 4  # one after the other, on the way to a singular point
_NOISY, _SPARE_CHARTS = 1e-11, 12  # a relative error of S that is worth a new chart, and how often
_SAME_POWER = 0.25  # on the two sides of such a point
_NARROW = 1e-4  # relative; many wider intervals hold a whole number by accident
_CHANCE_OF_A_FRACTION = 0.003  # about how likely an interval is to hold so simple a one by accident
# A singular point is computed in balls, which is slow, only as the interval shrinks past these
# relative widths. One split shrinks it by at most 1/0.24, so each window is met.
_WIDTHS_TO_LOCATE = 1e-9, 1e-12, 4e-15
_WINDOW = 4.2
_STAND_OFF = 30  # widths: from this far, the interval looks like a point,
_CLEARANCE = 120  # unless another singular point is this near


def _outer_first(interval: Interval) -> tuple[GridPoint, GridPoint] | None:
    """Return the ends if one is in a bulk and the other outside it, or far out in its tail."""
    outer, inner = sorted(interval[:2], key=lambda each: (not each.in_gap, each.value.imag))
    is_outside = outer.in_gap or outer.value.imag < _FAR_TAIL * inner.value.imag
    return (outer, inner) if is_outside and not inner.in_gap else None


def _is_buried(outer: GridPoint, inner: GridPoint) -> bool:
    """Tell whether a tail is too thin to have any effect on the edge of a bulk within it."""
    return outer.value.imag < _SHARP_EDGE * inner.value.imag


def _can_wait(interval: Interval) -> bool:
    return interval.width > NEAREST_IN_FLOATS * abs(interval.left.x)


def _looks_singular(interval: Interval, x: float) -> bool:
    """Tell whether S grows towards x like one power from both ends."""
    first, second = (end.derivative * (end.x - x) / (end.value or math.nan) for end in interval[:2])
    low, high = _SINGULAR_POWERS
    return abs(first - second) < _SAME_POWER and low < (first + second).real / 2 < high


def _simple_fraction(interval: Interval) -> Fraction:
    """Return the fraction nearest the interval's middle, among those too simple to be chance."""
    unit = Fraction(10) ** round(math.log10(abs(interval.left.x) + interval.width))
    # About q² fractions with denominators up to q lie in a unit.
    most = int(math.sqrt(_CHANCE_OF_A_FRACTION * unit / interval.width)) + 1
    middle = Fraction(interval.left.x + interval.width / 2)
    return unit * (middle / unit).limit_denominator(most)


class SupportSearch:
    """The stretches of a system's law, and the grid that shows them.

    `atoms` are the exact atoms that are known. Unless that is `all_atoms`, any others end up in
    `found_atoms`.
    """

    def __init__(self, atlas: Atlas, atoms: Mapping[Expr, Expr], *, all_atoms: bool) -> None:
        self._atlas, self._system, self._has_all_atoms = atlas, atlas.system, all_atoms
        self._atoms = [(float(x), float(mass)) for x, mass in atoms.items()]
        first = Grid(self._system, self._atoms)
        self._grids = [(-math.inf, math.inf, first)]  # each with the interval that it takes over
        self._known_points = {0.0: sympy.S.Zero} | {float(x): x for x in atoms}
        self._analysed: list[float] = []
        self._lightest_bulk = self._system.lightest_bulk()
        self._spare_charts = _SPARE_CHARTS
        self.found_atoms: list[float] = []
        intervals, self._singular = cover_line(first)
        self._pending = {first: intervals}
        self._smooth: dict[Grid, list[Interval]] = {}  # in bulks, and not yet weighed
        for _ in progress(range(_MOST_ROUNDS), "Finding the support"):
            pending, self._pending = self._pending, {}
            for grid, intervals in pending.items():
                self._refine(grid, intervals)
            if not any(self._pending.values()):
                self._look_for_peaks()
            if not (left := [each for some in self._pending.values() for each in some]):
                break
        else:
            raise unresolved(left[0].left.x)
        self._in_chart: dict[System, list[GridPoint]] = {}
        self.stretches = self._join_singular_points()
        if not (self.stretches or self.found_atoms or sympy.Add(*atoms.values()) == 1):
            raise unresolved(self._system.centre)

    def charts(self, origin: float, x: FloatArray) -> Iterator[tuple[System, BoolArray]]:
        """Yield the systems in which the search closed in on a point, and which x each serves.

        The outermost of the point's own charts also serves all that lie beyond it.
        """
        first, *own = (each for each in self._grids if each[0] <= origin <= each[1])
        rest = np.ones(len(x), bool)
        for low, high, grid in own[:0:-1]:
            if (rows := rest & (low <= x) & (x <= high)).any():
                yield grid.system, rows
                rest = rest & ~rows
        if rest.any():
            yield (own[0] if own else first)[2].system, rest

    def points(self, system: System) -> list[GridPoint]:
        """Return all the grid points in order, with the unknowns of one chart."""
        if system not in self._in_chart:
            points = [
                each
                for *_, grid in self._grids
                for each in self._carried(grid.points, grid.system, system)
            ]
            self._in_chart[system] = sorted(points, key=lambda point: point.x)
        return self._in_chart[system]

    def _carried(self, points: Sequence[GridPoint], old: System, new: System) -> list[GridPoint]:
        if old is new or not points:
            return list(points)
        u = self._atlas.carried([point.u for point in points], old, new)
        slopes = self._atlas.carried([point.slope for point in points], old, new)
        return [p._replace(u=a, slope=b) for p, a, b in zip(points, u, slopes, strict=True)]

    @cached_property
    def _positions(self) -> FloatArray:
        return np.sort([point.x for *_, grid in self._grids for point in grid.points])

    def stretch_masses(self) -> FloatArray | None:
        """Return the rise of the level over each stretch, less the atoms, if gaps part them."""
        gaps = [p for *_, grid in self._grids for p in grid.points if p.in_gap]
        gaps = sorted((p for p in gaps if not math.isnan(p.derivative.real)), key=lambda p: p.x)
        x, levels = np.reshape([(p.x, p.level) for p in gaps], (-1, 2)).T
        for position, mass in self._atoms:
            levels[x > position] -= mass
        ends = [(each.left.point.rough, each.right.point.rough) for each in self.stretches]
        after = x.searchsorted(np.reshape(ends, (-1, 2)).mean(axis=1))
        if not (np.diff([0, *after, len(x)]) > 0).all():
            return None
        return levels[after] - levels[after - 1]

    def may_hide_atom(self, least: float) -> bool:
        """Tell whether a bulk may hold an unknown atom with at least this mass."""
        skipped = [point.x for point in self._singular if point.x in self._analysed]
        for index, (*_, grid) in enumerate(self._grids):
            taken = [(low + high) / 2 for low, high, _ in self._grids[index + 1 :]]
            if may_hide_atom(grid, skipped + taken, least):
                return True
        return False

    def guess(self, x: FloatArray, system: System) -> ComplexArray:
        """Return approximate solutions at real points, in one chart."""
        points = self.points(system)
        after = self._positions.searchsorted(x).clip(1, len(points) - 1).tolist()
        lefts, rights = ([points[at - back] for at in after] for back in (1, 0))
        origins = np.array([*self._analysed, self._system.centre])
        nearest = origins[np.abs(x[:, None] - origins).argmin(axis=1)]
        guess = interpolate(lefts, rights, x, nearest)
        for at, (left, right, origin) in enumerate(
            zip(lefts, rights, nearest.tolist(), strict=True)
        ):
            if left.x < origin < right.x and origin in self._analysed:  # closer than the grid gets
                guess[at] = extrapolate(left if x[at] < origin else right, origin, x[at])[0]
        return guess

    def solutions(
        self, origin: float, side: float, system: System
    ) -> tuple[FloatArray, ComplexArray]:
        """Return the offsets and unknowns of the grid from a point on, within its stretch."""
        near = _REFINEMENT * abs(origin)
        distances = ((point.x - origin) * side for point in self._singular)
        far = min((distance for distance in distances if distance > near), default=math.inf)
        offsets = (self._positions - origin) * side
        rows = np.flatnonzero((-near <= offsets) & (offsets < far))
        points = self.points(system)
        u = np.reshape([points[at].u for at in rows], (-1, system.unknowns))
        return offsets[rows] * (offsets[rows] > near), u

    def _refine(self, grid: Grid, intervals: list[Interval]) -> None:
        """Take one round of the search, and leave the intervals for the next."""
        unsettled, splitting, smooth = [], [], []
        for each in intervals:
            if not grid.is_settled(each):
                unsettled.append(each)
            elif not (each.left.in_gap or each.left.underflows or each.right.underflows):
                smooth.append(each)
        for each, skips_gap in zip(smooth, grid.skip_gaps(smooth), strict=True):
            if skips_gap:
                unsettled.append(each)
            elif self._needs_weighing(each):
                self._smooth.setdefault(grid, []).append(each)
        unexplained = self._without_turning_points(grid, self._kept(grid, unsettled))
        examined = set(map(id, nlargest(_MOST_EXAMINED, unexplained, key=lambda x: x.splits)))
        for interval in unexplained:
            waits = interval.misses or (id(interval) not in examined and _can_wait(interval))
            if waits or (candidate := self._candidate(grid.system, interval)) is None:
                splitting.append(interval)
            else:
                self._analyse(grid, interval, *candidate)
        self._pending.setdefault(grid, []).extend(split(grid, splitting))

    def _needs_weighing(self, smooth: Interval) -> bool:
        """Tell whether it could hide a peak, or lead from the top of one bulk to another."""
        system, height = self._system, max(end.value.imag for end in smooth[:2])
        if system.may_hide_peaks and smooth.width > _SHARPEST_PEAK * system.scale:
            return True
        return smooth.width * height / math.pi > _WHOLE_BULK * self._lightest_bulk

    def _kept(self, grid: Grid, intervals: list[Interval]) -> list[Interval]:
        """Return the intervals less those in which floats lose their digits, which get charts.

        That happens where the self-energy has a pole, which no suspect announces.
        """
        kept = []
        for interval in intervals:
            best, worst = sorted(interval[:2], key=lambda end: end.relative_error)
            if best.relative_error > _NOISY and self._atlas.has_charts and self._spare_charts:
                self._spare_charts -= 1
                chart = self._atlas.chart_from(grid.system, worst.x + 0j, worst.u)
                own, moved = self._moved(grid, interval, chart)
                if own is not grid:
                    self._pending.setdefault(own, []).append(moved)
                    continue
            kept.append(interval)
        return kept

    def _look_for_peaks(self) -> None:
        """Split the smooth intervals that hold a gap, or another mass than their density shows."""
        for grid, intervals in self._smooth.items():
            whole, parts = self._parted_at_gaps(grid, intervals)
            self._pending[grid] = parts + split(grid, with_peaks(grid, whole))
        self._smooth = {}

    def _parted_at_gaps(
        self, grid: Grid, intervals: list[Interval]
    ) -> tuple[list[Interval], list[Interval]]:
        """Return the intervals with no gap between two suspects, and the parts of the others.

        Two edges that face each other across a narrow gap cancel in S from afar.
        """
        whole, parts, suspects = [], [], self._atlas.suspects
        for interval in intervals:
            left, right = interval.left, interval.right
            inside = suspects[(left.x < suspects) & (suspects < right.x)]
            apart = np.diff(inside)
            x = (inside[:-1] + _OFF_MIDDLE * apart)[apart > _SAME_SUSPECT * self._system.scale]
            gaps = [point for point in grid.take(x) if point.in_gap] if x.size else []
            if gaps:
                parts += [Interval(*ends) for ends in pairwise([left, *gaps, right])]
            else:
                whole.append(interval)
        return whole, parts

    def _analyse(self, grid: Grid, interval: Interval, point: Point, known: End | None) -> None:
        self._analysed.append(x := point.floats[0])
        count, may_leave = len(grid.points), known is None and self._atlas.has_charts
        for remaining in range(_MOST_CHARTS if may_leave else 0, -1, -1):
            atlas = self._atlas if remaining else Atlas(grid.system)
            try:
                analysis = LocalAnalysis(grid, interval, point, known, atlas, may_leave=may_leave)
                break
            except NeedsChart:
                del grid.points[count:]
                grid, interval = self._moved(grid, interval, self._atlas.chart(x), x)
            except ChartWornOut as worn:
                chart, interval, outer = worn.args
                self._pending.setdefault(grid, []).extend(outer)
                grid, interval = self._moved(grid, interval, chart, x)
            may_leave = False
        self._pending.setdefault(grid, []).extend(analysis.intervals)
        is_new = not any(math.isclose(x, at, rel_tol=NEAREST_IN_FLOATS) for at, _ in self._atoms)
        if analysis.is_atom and is_new and self._has_all_atoms:
            raise unresolved(x)  # a bulk that is narrower than the spacing of floats
        self._singular += [analysis.singular] if analysis.singular else []
        self.found_atoms += [x] if analysis.is_atom else []

    def _moved(
        self, grid: Grid, interval: Interval, chart: System, x: float | None = None
    ) -> tuple[Grid, Interval]:
        """Return a grid for a chart, and as much of the interval around x as that chart suits."""
        narrowings = 0 if x is None else _NARROWINGS
        for remaining in range(narrowings, -1, -1) if chart is not grid.system else ():
            own, old = Grid(chart, self._atoms), interval[:2]
            guess = np.array([end.u for end in self._carried(old, grid.system, chart)])
            left, right = own.take(ends := np.array([end.x for end in old]), guess)
            if left.error + right.error <= _WORSE_CHART * (old[0].error + old[1].error):
                self._grids.append((left.x, right.x, own))
                return own, interval._replace(left=left, right=right)
            if remaining and x is not None:
                inner = x + (ends - x) / _NARROWING
                guess = np.concatenate([*map(extrapolate, old, (x, x), inner)])
                left, right = grid.take(inner, guess, reach=np.abs(ends - x) / 2)
                outer = Interval(old[0], left, x), Interval(right, old[1], x)
                self._pending.setdefault(grid, []).extend(outer)
                interval = interval._replace(left=left, right=right)
        return grid, interval

    def _without_turning_points(self, grid: Grid, intervals: list[Interval]) -> list[Interval]:
        """Record the turning points, and return the intervals that have none."""
        fresh = [interval for interval in intervals if not interval.misses]
        edges = [interval for interval in fresh if _outer_first(interval)]
        overlaps = [
            interval
            for interval in fresh
            if not (_outer_first(interval) or interval.left.in_gap) and changes_rank(interval)
        ]
        found = [
            *find_turning_points(
                grid.system, [_outer_first(edge) or edge[:2] for edge in edges], real=True
            ),
            *find_turning_points(grid.system, [overlap[:2] for overlap in overlaps], real=False),
        ]
        explained = {
            id(interval)
            for interval, turning in zip(edges + overlaps, found, strict=True)
            if turning is not None and self._accept(grid, interval, turning)
        }
        return [interval for interval in intervals if id(interval) not in explained]

    def _accept(self, grid: Grid, interval: Interval, turning: TurningPoint) -> bool:
        """Record a turning point with the form of the density on its two sides."""
        solution, point, sides = turning.solution, turning.point, _outer_first(interval)
        outer: End | None
        if sides is None:  # a second bulk adds a square root to the density of the first
            outer = inner = End(point, Fraction(0), 2)
        elif sides[0].in_gap:
            between = sorted([sides[0], solution], key=lambda each: each.x)
            if not grid.is_settled(Interval(between[0], between[1])):
                return False
            outer, inner = None, End(point)
        elif turning.height < _SHARP_EDGE * abs(solution.x):  # Im √(d + i·height) goes as 1/√|d|
            outer, inner = End(point, Fraction(-1, 2), 2), End(point)
        else:
            outer = inner = End(point, None)
        opens = sides is None or sides[0] is interval.left
        grid.points.append(solution)
        ends = (outer, inner) if opens else (inner, outer)
        self._singular.append(SingularPoint(solution.x, *ends))
        return True

    def _candidate(self, system: System, interval: Interval) -> tuple[Point, End | None] | None:
        """Name a point that may be why an interval resists splitting, and its form if known.

        The cheap guesses come first: 0, a suspect, an ingredient's edge, an atom, a fraction.
        """
        left, right, splits = interval.left, interval.right, interval.splits
        if self._system.singular_at_zero and left.x < 0 < right.x and 0 not in self._analysed:
            return Point(sympy.S.Zero), None
        suspects = self._atlas.suspects
        for index in range(*suspects.searchsorted([left.x, right.x])):
            if splits >= _SPLITS_BEFORE_FRACTIONS or _looks_singular(interval, suspects[index]):
                x = (point := self._atlas.exact_suspect(index)).floats[0]
                if left.x < x < right.x and x not in self._analysed:
                    return point, None
        if splits < _SPLITS_BEFORE_KNOWN_POINTS and _can_wait(interval):
            return None
        if (sides := _outer_first(interval)) and (sides[0].in_gap or _is_buried(*sides)):
            for end in system.inherited_edges(left.x, right.x, sides[0]):
                if end.point.floats[0] not in self._analysed:
                    return end.point, end
        options = dict(self._known_points)
        if splits >= _SPLITS_BEFORE_FRACTIONS and interval.width < _NARROW * abs(left.x):
            simple = _simple_fraction(interval)
            options.setdefault(float(simple), sympy.Rational(simple))
        for x, exact in options.items():
            if left.x < x < right.x and x not in self._analysed:
                return Point(exact), None
        return (located, None) if (located := self._located(system, interval)) else None

    def _located(self, system: System, interval: Interval) -> Point | None:
        """Return the point in a very narrow interval at which a power law has its origin."""
        left, right = interval.left, interval.right
        shares = _WIDTHS_TO_LOCATE[-1:] if interval.is_amid_detail else _WIDTHS_TO_LOCATE
        widths = (interval.width / (share * abs(left.x)) for share in shares)
        if not any(1 <= width < _WINDOW for width in widths):
            return None
        leftward = not left.in_gap and (right.in_gap or abs(left.growth) > abs(right.growth))
        offset = _STAND_OFF * interval.width * (-1 if leftward else 1)
        if any(abs(other.x - left.x) < _CLEARANCE * interval.width for other in self._singular):
            return None
        if not may_locate(system, left if leftward else right, offset):
            return None
        point = Point(ComputedReal(locate, system, left.x, offset))
        try:
            self._known_points[point.floats[0]] = point.value  # it may be a neighbour's
        except AccuracyError:  # no power law yet: there is finer detail to resolve first
            return None
        return point if left.x < point.floats[0] < right.x else None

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
