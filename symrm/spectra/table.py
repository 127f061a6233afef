"""Density, distribution function and quantiles in floats, from the segments of the stretches.

Each stretch is cut in the middle, and each half is a `Segment` that is measured from its own end.
The distribution function adds the segments' masses from the nearer end of the line, so that small
tails keep their digits. Before that, the masses and the atoms must add up to 1.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from flint import arb
from sympy import Rational

from symrm.errors import AccuracyError
from symrm.exact.balls import to_rational
from symrm.exact.state import cached_property, lock, working_bits
from symrm.numerics.arrays import FloatArray
from symrm.spectra.log_segments import make_segment
from symrm.spectra.segments import NeedsOrigin, Segment
from symrm.spectra.spectrum import ROUGH_EDGE, End, Point, Spectrum, Stretch

_CHUNK = 16384  # work arrays of this length stay in the cache
_STEEP = (
    0.01  # below this share of a segment, masses are measured from its middle, lest they cancel
)
_MOST_SPLITS = 40  # of one stretch, each at a detail that its ends cannot resolve
_NARROW = 1e-3  # a stretch this short beside its place needs its length in balls
_SPANS = 1e-300, 1e300  # the lengths of a segment whose reciprocals are floats too
_LEAST_MASS = 1e-305  # its logarithm must be finite
_CUT_ROUNDING = 1e-15  # an atom within this share of a segment's mass from its end lies outside it
_FAR_TAIL = 1000  # slacks; a level so near 1 is measured from the other end, or the slack shows
_FEW_STRETCHES = 4  # up to so many, tabulating them all is cheaper than asking for their masses
_MOST_OF_THE_MASS = 0.75

# The index of a segment's group, its segments, and the factor that gives them the group's mass.
_Place = tuple[int, list[Segment], float]


class WrongMassError(AccuracyError):
    """The density and the atoms do not add up to 1."""


def _by_region(
    thresholds: FloatArray, x: Any, evaluate: Callable[[int, Any], Any], side: Any = "right"
) -> Any:
    """Call evaluate(region, points) on the points, a float or flat array, between thresholds."""
    if isinstance(x, float):
        return evaluate(int(thresholds.searchsorted(x, side)), x)
    result = np.empty_like(x)
    for start in range(0, x.size, _CHUNK):
        points, values = x[start : start + _CHUNK], result[start : start + _CHUNK]
        regions = thresholds.searchsorted(points, side)
        for region in np.flatnonzero(np.bincount(regions)):
            inside = np.flatnonzero(regions == region)
            values[inside] = evaluate(int(region), points[inside])
    return result


def _exact(ball: arb) -> Point:
    return Point(to_rational(ball))


def _float_above(point: Point, offset: float = 0.0) -> float:
    """Return the first float that is not below point + offset."""
    exact = sum(map(Fraction, (*point.floats, offset)))
    nearest = float(exact)
    return nearest if nearest >= exact else math.nextafter(nearest, math.inf)


class DensityTable:
    """Segments are made when first needed, so a stretch that is never asked about costs nothing."""

    def __init__(
        self, spectrum: Spectrum, atoms: Callable[[], tuple[FloatArray, FloatArray, float]]
    ) -> None:
        """`atoms` gives the positions in order, their masses, and the mass that they leave."""
        self.spectrum, self._find_atoms = spectrum, atoms
        self._stretches = spectrum.stretches()
        self._built: dict[int, tuple[FloatArray, list[Segment]]] = {}
        self._edges = [end.point for each in self._stretches for end in (each.left, each.right)]
        self._limits = np.array([edge.rough for edge in self._edges], float)
        self._is_rough = np.ones(len(self._edges), bool)
        self._has_rough_limits = len(self._stretches) > _FEW_STRETCHES
        self._sharpen(range(0 if self._has_rough_limits else len(self._edges)))

    def _sharpen(self, edges: Iterable[int]) -> None:
        """Give some limits of the stretches all their digits, which takes balls for each."""
        with lock:
            limits, is_rough = self._limits.copy(), self._is_rough.copy()
            for at in edges:
                x = self._edges[at].floats[0]
                limits[at], is_rough[at] = math.nextafter(x, math.inf) if at % 2 else x, False
            self._limits, self._is_rough = limits, is_rough
            self._thresholds = np.minimum.accumulate(limits[::-1])[::-1].copy()

    def _sharpen_near(self, x: Any) -> None:
        points, margins = np.sort(x, axis=None), ROUGH_EDGE * np.abs(self._limits)
        with np.errstate(invalid="ignore"):  # an infinite end has no neighbours
            low = points.searchsorted(self._limits - margins)
            high = points.searchsorted(self._limits + margins, "right")
        if (near := np.flatnonzero(self._is_rough & (low < high))).size:
            self._sharpen(near.tolist())

    @cached_property
    def atoms(self) -> tuple[FloatArray, FloatArray, float]:
        return self._find_atoms()

    @cached_property
    def centre_and_width(self) -> tuple[float, float]:
        """Where most of the continuous mass lies, by zooming in on it from far above the axis."""
        positions, masses, continuous = self.atoms

        def transform(z: complex) -> complex:
            value = self.spectrum.transform(np.array([z]))[0][0]
            return (value - (masses / (positions - z)).sum()) / continuous

        # y·Im S(x + iy) is the mass within about y of x.
        centre, height = 0.0, 1.0
        while height * transform(1j * height).imag < _MOST_OF_THE_MASS:
            height *= 16
        while True:
            centre += (1 / transform(complex(centre, height))).real
            if height / 2 * transform(complex(centre, height / 2)).imag < 0.5:
                return centre, height
            height /= 2

    def _segments_of(self, index: int) -> tuple[FloatArray, list[Segment]]:
        """Return a stretch's segments from left to right, and the floats at which they change."""
        if index not in self._built:
            with lock:
                if index not in self._built:
                    thresholds, segments = self._tabulate(self._stretches[index], depth=0)
                    self._built[index] = np.array(thresholds), segments
        return self._built[index]

    def _tabulate(self, stretch: Stretch, depth: int) -> tuple[list[float], list[Segment]]:
        left, right = stretch.left, stretch.right
        if depth > _MOST_SPLITS:
            raise AccuracyError("The density has a singularity that its support does not show.")
        if not (left.point.is_finite or right.point.is_finite):
            return self._split(stretch, Point(Rational(self.centre_and_width[0])), depth)
        halves = self._halves(left, right)
        segments = []
        for end, origin, span in halves:
            try:
                segments.append(make_segment(self.spectrum, end, origin, span))
            except NeedsOrigin as need:
                return self._split(stretch, _exact(origin.plus(need.offset).real), depth)
        _, origin, span = halves[0 if left.point.is_finite else 1]
        return [_float_above(origin, span)], segments

    def _halves(self, left: End, right: End) -> list[tuple[End, Point, float]]:
        if left.point.is_finite and right.point.is_finite:
            low, high = left.point.floats, right.point.floats
            span = math.fsum([high[0] / 2, high[1] / 2, -low[0] / 2, -low[1] / 2])
            if not span > _NARROW * abs(low[0]):
                for bits in (110, 1200):
                    with working_bits(bits):
                        length = right.point.ball() - left.point.ball()
                    if length.rel_accuracy_bits() > 55:
                        break
                span = float(length) / 2
            if not _SPANS[0] < span < _SPANS[1]:
                raise AccuracyError("The support is beyond the range of floats; use dps=.")
            return [(left, left.point, span), (right, right.point, -span)]
        inner, outer, direction = (left, right, 1) if left.point.is_finite else (right, left, -1)
        centre, width = self.centre_and_width
        span = direction * max(width, direction * (centre - inner.point.floats[0]))
        junction = _exact(inner.point.plus(span).real)
        halves = [(inner, inner.point, span), (outer, junction, direction * width)]
        return halves[::direction]

    def _split(
        self, stretch: Stretch, point: Point, depth: int
    ) -> tuple[list[float], list[Segment]]:
        smooth = End(point, Fraction(0))
        before, first = self._tabulate(Stretch(stretch.left, smooth), depth + 1)
        after, second = self._tabulate(Stretch(smooth, stretch.right), depth + 1)
        return [*before, _float_above(point), *after], first + second

    def _by_segment(
        self, x: Any, in_gap: Callable[[int], float], in_segment: Callable[..., Any]
    ) -> Any:
        """Apply in_gap(stretches to the left) or in_segment(segment, distance from its end)."""

        def in_stretch(segments: list[Segment], index: int, points: Any) -> Any:
            return in_segment(segments[index], segments[index].distance_at(points))

        def in_region(region: int, points: Any) -> Any:
            if region % 2 == 0:
                return in_gap(region // 2)
            thresholds, segments = self._segments_of(region // 2)
            return _by_region(thresholds, points, partial(in_stretch, segments))

        if self._has_rough_limits:
            self._sharpen_near(x)
        with np.errstate(divide="ignore"):
            return _by_region(self._thresholds, x, in_region)

    def density(self, x: Any) -> Any:
        """This and the methods below take a finite float, or a flat array of them."""
        return self._by_segment(x, lambda _: 0.0, lambda segment, d: segment.density(d))

    @cached_property
    def segments(self) -> list[Segment]:
        return [c for index in range(len(self._stretches)) for c in self._segments_of(index)[1]]

    @cached_property
    def normaliser(self) -> float:
        """The factor, 1 within the accuracy, that makes the total mass 1."""
        return self._checked(math.fsum(segment.total for segment in self.segments), self.atoms[2])

    def _checked(self, found: float, wanted: float) -> float:
        if not abs(found - wanted) <= self.spectrum.accuracy * wanted:
            raise WrongMassError(
                f"The density has mass {found!r} where the atoms leave {wanted!r}."
            )
        return wanted / found if found else 1.0

    @cached_property
    def _from_left(self) -> "_Sweep":
        return self._sweep(leftward=False)

    @cached_property
    def _from_right(self) -> "_Sweep":
        return self._sweep(leftward=True)

    def _sweep(self, *, leftward: bool) -> "_Sweep":
        masses = np.array([segment.total * self.normaliser for segment in self.segments])
        places = {
            segment: (i, [segment], self.normaliser) for i, segment in enumerate(self.segments)
        }
        return _Sweep(masses, self.atoms, places.__getitem__, leftward=leftward)

    @cached_property
    def _segments_before(self) -> list[int]:
        counts = [len(self._segments_of(index)[1]) for index in range(len(self._stretches))]
        return np.cumsum([0, *counts]).tolist()

    def mass_beside(self, x: Any, *, above: bool) -> Any:
        """Return the mass up to and including x, or above x."""
        if self._counted is None:
            sweep = self._from_right if above else self._from_left
            continuous = self._by_segment(
                x, lambda count: sweep.between[self._segments_before[count]], sweep.inside
            )
        else:
            sweep = self._counted[above]
            continuous = self._by_segment(x, sweep.between.__getitem__, sweep.inside)
        return np.minimum(continuous + sweep.atoms[self.atoms[0].searchsorted(x, "right")], 1.0)

    @cached_property
    def _counted(self) -> "list[_Sweep] | None":
        """Sweeps over whole stretches, if there are many and their masses are known."""
        masses = self.spectrum.stretch_masses() if len(self._stretches) > _FEW_STRETCHES else None
        # They may hold atoms inside the bulks, of which the engine does not know.
        wanted, accuracy = self.atoms[2], self.spectrum.accuracy
        if masses is None or not abs(math.fsum(masses) - wanted) <= accuracy * wanted:
            return None
        place = partial(self._in_stretch, masses)
        return [_Sweep(masses, self.atoms, place, leftward=side) for side in (False, True)]

    def _in_stretch(self, masses: FloatArray, segment: Segment) -> "_Place":
        index, segments = next((i, c) for i, (_, c) in self._built.copy().items() if segment in c)
        return index, segments, self._checked(sum(c.total for c in segments), masses[index])

    @cached_property
    def _steps(self) -> tuple[FloatArray, FloatArray, list[Segment | int], FloatArray]:
        """Cut [0, 1] into steps, each an atom (by its index) or part of a segment.

        Returns the masses below and above each cut, the steps, and for each step the mass of the
        atoms on the side from which its segment is measured.
        """
        positions, masses, _ = self.atoms
        ordered = np.cumsum([0.0, *(c.total * self.normaliser for c in self.segments)])
        at_atoms = self._by_segment(
            positions, lambda count: ordered[self._segments_before[count]], self._from_left.inside
        )
        steps: list[Segment | int] = []
        sizes: list[float] = []
        skipped: list[float] = []
        atom = 0
        for number, segment in enumerate([*self.segments, None]):
            level, top = ordered[number], ordered[min(number + 1, len(self.segments))]
            margin = (top - level) * _CUT_ROUNDING
            while atom < len(masses) and (segment is None or at_atoms[atom] < top - margin):
                if segment is not None and at_atoms[atom] > level + margin:
                    steps.append(segment)
                    sizes.append(at_atoms[atom] - level)
                    skipped.append(
                        level - ordered[number] if segment.from_left else top - at_atoms[atom]
                    )
                    level = at_atoms[atom]
                steps.append(atom)
                sizes.append(masses[atom])
                skipped.append(0.0)
                atom += 1
            if segment is not None:
                steps.append(segment)
                whole = level == ordered[number]
                sizes.append(segment.total * self.normaliser if whole else top - level)
                skipped.append(level - ordered[number] if segment.from_left else 0.0)
        return _running_sums(sizes), _running_sums(sizes[::-1])[::-1], steps, np.array(skipped)

    @cached_property
    def _cuts(self) -> tuple[FloatArray, FloatArray]:
        """The masses below the cuts, and minus those above them, so that both increase."""
        # A level within rounding of a cut belongs to the step below, as the level at a gap does.
        # But the level 1 belongs to the last step, however light that is.
        below, above, *_ = self._steps
        rising = np.minimum(below[1:-1] * (1 + self._slack), np.nextafter(1, 0))
        return rising, -above[1:-1] * (1 - self._slack)

    @property
    def _slack(self) -> float:
        return self.spectrum.accuracy / 200 if self._stretches else 2.0**-51

    def locate(self, level: float, *, above: bool = False) -> tuple[Segment | int, float]:
        """Return the atom's index, or the segment and the distance, at a quantile."""
        index = int(self._cuts[above].searchsorted(-level if above else level))
        if isinstance(step := self._steps[2][index], int):
            return step, 0.0
        with np.errstate(divide="ignore"):
            return step, float(self._distance(index, step, level, above=above))

    def _distance(self, index: int, segment: Segment, level: Any, *, above: bool = False) -> Any:
        lower, upper, _, skipped = self._steps
        # The levels at which the step starts and stops, and the mass beyond it.
        start, stop = upper[[index + 1, index]] if above else lower[[index, index + 1]]
        beyond = lower[index] if above else upper[index + 1]
        starts_at_its_end = segment.from_left != above
        mass = level - start if starts_at_its_end else (stop if beyond else 1) - level
        if not segment.from_left and upper[index + 1] != 0:
            mass = mass * (mass > self._slack * level)
        mass = (mass + skipped[index]) / self.normaliser
        distance = segment.distance_for(np.minimum(np.maximum(mass, 0.0), segment.total))
        if starts_at_its_end or start >= _STEEP * segment.total:
            return distance
        distance, low = np.array(distance), np.asarray(level < _STEEP * segment.total)
        rest = (np.asarray(level)[low] - start) / self.normaliser
        side = 1 if above else -1
        if side * (atom := self._step_atoms[index + side]) < side * segment.position(1.0):
            rest += segment.rest(segment.distance_at(np.array([atom])))
        distance[low] = segment.distance_for_rest(np.maximum(rest, _LEAST_MASS))
        return distance

    @cached_property
    def _step_atoms(self) -> FloatArray:
        steps = self._steps[2]
        return np.array([self.atoms[0][s] if isinstance(s, int) else math.nan for s in steps])

    def quantile(self, level: Any, *, above: bool = False) -> Any:
        """Return the least x whose mass up to x reaches the level, or above x is within it."""
        if not self._stretches:
            return self._step_atoms[self._cuts[above].searchsorted(-level if above else level)]

        def from_nearer_end(is_far: int, levels: Any) -> Any:
            return self._in_steps(1 - levels if is_far else levels, above=above != bool(is_far))

        return _by_region(np.array([1 - _FAR_TAIL * self._slack]), level, from_nearer_end)

    def _in_steps(self, level: Any, *, above: bool) -> Any:
        sign, cuts = -1 if above else 1, self._cuts[above]

        def in_step(index: int, levels: Any) -> Any:
            step = self._steps[2][index]
            if isinstance(step, int):
                return self._step_atoms[index]
            return step.position(self._distance(index, step, sign * levels, above=above))

        with np.errstate(divide="ignore", over="ignore"):
            return _by_region(cuts, sign * level, in_step, side="left")


def _running_sums(masses: Sequence[float] | FloatArray) -> FloatArray:
    """Return 0 and the partial sums, without the drift of a long plain sum."""
    masses = np.asarray(masses, dtype=float)
    coarse = (masses + 1) - 1  # multiples of 2**-52, which add up exactly
    return np.concatenate([[0.0], np.cumsum(coarse) + np.cumsum(masses - coarse)])


class _Sweep:
    """Masses summed from one end of the line, so that those near that end keep their digits."""

    def __init__(
        self,
        masses: FloatArray,
        atoms: tuple[Any, ...],
        place: Callable[[Segment], _Place],
        *,
        leftward: bool,
    ) -> None:
        """Each of the masses is that of a group of segments."""
        order = -1 if leftward else 1
        self._leftward, self._place = leftward, place
        self._at_ends: dict[Segment, tuple[float, float, float]] = {}
        self.between = _running_sums(masses[::order])[::order]
        self.atoms = _running_sums(atoms[1][::order])[::order]
        # The sums are 1 within the accuracy; make them 1.
        last = 0 if leftward else -1
        self.atoms[last] = 1 - atoms[2] if atoms[2] < 0.5 else self.atoms[last]
        self.between[last] = atoms[2] if atoms[2] < 0.5 else 1 - self.atoms[last]

    def inside(self, segment: Segment, d: Any) -> Any:
        if segment not in self._at_ends:
            index, group, factor = self._place(segment)
            cuts = (group.index(segment) + (segment.from_left == side) for side in (False, True))
            end, middle = (self._level(index, group, factor, cut) for cut in cuts)
            self._at_ends[segment] = (
                end,
                middle,
                factor * (segment.from_left != self._leftward or -1),
            )
        end, middle, factor = self._at_ends[segment]
        mass = end + factor * segment.mass(d)
        if middle < _STEEP * end:
            mass, low = np.array(mass), np.asarray(mass < _STEEP * end)
            mass[low] = middle - factor * segment.rest(np.asarray(d)[low])
        return mass

    def _level(self, index: int, group: list[Segment], factor: float, cut: int) -> float:
        """Return the mass up to a cut between the segments of a group."""
        passed = group[cut:] if self._leftward else group[:cut]
        if len(passed) == len(group):
            return float(self.between[index + (not self._leftward)])
        return float(self.between[index + self._leftward] + factor * sum(c.total for c in passed))
