"""The search for the support in floats alone, which names a singular point by its neighbours."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import sympy

from symrm.errors import AccuracyError
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.newton.continuation import solve
from symrm.spectra.fixed_point.atlas import Atlas
from symrm.spectra.fixed_point.grid import Grid, GridPoint, Interval, SingularPoint
from symrm.spectra.fixed_point.support import SupportSearch
from symrm.spectra.fixed_point.system import System
from symrm.spectra.spectrum import End, Point

#: Detail finer than this share of the law's scale counts as one point.
RESOLUTION = 1e-9

_SPLITS_BEFORE_ZERO = 2  # a smooth interval is mostly settled by then
_NARROW = 1e-3  # in scales: by then a soft edge has been found, and few simple numbers are left
_DENOMINATORS = 1, 10, 100, 1000  # of the simple numbers, at which hard edges lie as a rule
_MOST_RETREAT = 50  # from the resolution, where a hard edge costs digits; two decades pass it
_HALF_CIRCLE = np.exp(1j * np.pi * (np.arange(14) + 0.5) / 14)  # what is 4 times as far adds 4⁻²⁸
_MARGIN = 4  # between the rounding in a variance and its estimate
_DECADES = 10.0 ** -np.arange(9)
_LONGEST_ROOT, _SAME_POWER = 6, 0.01  # a density goes like a power p/q, with q up to the first


class FloatSearch(SupportSearch):
    """An interval that no turning point explains is split until it is as good as a point.

    Attributes
    ----------
    isolated : dict
        The mass of each atom that lies in a gap.
    resolution : float
        How near the search comes to a singular point at a simple number.
    """

    def __init__(self, system: System) -> None:
        self.isolated: dict[float, float] = {}
        self._least = self.resolution = RESOLUTION * system.scale
        super().__init__(Atlas(system), {}, all_atoms=False)

    @property
    def regular_points(self) -> list[GridPoint]:
        return [point for point in self.points(self._system) if np.isfinite(point.derivative)]

    def guess_at(self, x: FloatArray) -> ComplexArray:
        return self.guess(x, self._system)

    def _candidate(self, system: System, interval: Interval) -> None:
        return None

    def _refine(self, grid: Grid, intervals: list[Interval]) -> None:
        others, graded = [], []
        for interval in intervals:
            if grid.is_settled(interval) or self._records_atom(interval):
                continue
            simple = simplest_between(interval.left.x, interval.right.x)
            if interval.width < 3 * (self._least if simple is None else self.resolution):
                self._record(interval.left, interval.right, simple)
            elif simple is not None and (parts := self._towards(float(simple), grid, interval)):
                graded += parts
            else:
                others.append(interval)
        super()._refine(grid, others)
        self._pending[grid] += graded

    def _records_atom(self, interval: Interval) -> bool:
        """Find a lone atom between two gaps from afar, since floats lose their digits beside it.

        Cauchy's integrals on a circle give the mass inside, with its mean and its variance.
        """
        left, right = interval.left, interval.right
        if not (left.in_gap and right.in_gap):
            return False
        first, second = (end.x + (end.value / end.derivative).real for end in (left, right))
        centre = (first + second) / 2  # S is about mass/(atom − x)
        radius = min(centre - left.x, right.x - centre) / 4
        if not abs(first - second) < radius / 2:
            return False
        offsets = radius * _HALF_CIRCLE
        step, found = solve(self._system, centre + offsets)
        mass, mean, square = (-(step.value * offsets**k).real.mean() for k in (1, 2, 3))
        doubt = _MARGIN * np.abs(step.error).max() * radius**3 / mass
        variance = square / mass - (mean / mass) ** 2
        is_all = found.all() and abs(right.level - left.level - mass) < RESOLUTION
        if not (is_all and abs(variance) <= doubt < (_MOST_RETREAT * self._least) ** 2):
            return False
        self.isolated[centre + mean / mass] = right.level - left.level
        self.found_atoms.append(centre + mean / mass)
        return True

    def _towards(self, point: float, grid: Grid, interval: Interval) -> list[Interval]:
        """Go to a simple number by decades, as far as floats reach."""
        left, right = interval.left, interval.right
        is_narrow = interval.width < _NARROW * self._system.scale
        if interval.splits < _SPLITS_BEFORE_ZERO or not (point == 0 or is_narrow):
            return []
        x = point + self.resolution * np.concatenate([-1 / _DECADES[::-1], 1 / _DECADES])
        try:
            points = [left, *grid.take(x[(left.x < x) & (x < right.x)]), right]
        except AccuracyError:
            if self.resolution >= _MOST_RETREAT * self._least:
                return []  # it may still be an atom, which is found from afar
            self.resolution *= 10
            return [interval]
        return [Interval(a, b, None if a.x < point < b.x else point) for a, b in pairwise(points)]

    def _record(self, left: GridPoint, right: GridPoint, simple: Fraction | None) -> None:
        x = (left.x + right.x) / 2 if simple is None else float(simple)
        if left.in_gap and right.in_gap:
            x = x and left.x + (left.value / left.derivative).real  # S is mass/(x − t)
            self.isolated[x] = right.level - left.level
            self.found_atoms.append(x)
            return
        self._analysed.append(x)
        point = Point(sympy.Float(x) if x else sympy.S.Zero)
        ends = [
            None if own.in_gap else _end(point, own, simple is not None) for own in (left, right)
        ]
        self._singular.append(SingularPoint(x, *ends))


def simplest_between(low: float, high: float) -> Fraction | None:
    """Return a fraction with a small denominator between two numbers, if there is one."""
    fractions = (Fraction((low + high) / 2).limit_denominator(k) for k in _DENOMINATORS)
    return next((x for x in (Fraction(0), *fractions) if low < x < high), None)


def _end(point: Point, beside: GridPoint, is_simple: bool) -> End:
    """Name the power of the density, if it is plainly a simple one. The table tests it."""
    measured = beside.exponent(point.floats[0]) if is_simple else np.nan
    if np.isfinite(measured):
        power = Fraction(measured).limit_denominator(_LONGEST_ROOT)
        if abs(power - measured) < _SAME_POWER and power > -1:
            return End(point, power, max(power.denominator, 2))
    return End(point, None)
