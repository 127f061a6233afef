"""The search for the support: the real axis is sampled until nothing can hide between samples."""

import math
from collections.abc import Mapping
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sympy
from flint import acb
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.precise import ComputedReal
from symrm.exact.size_limits import Limit
from symrm.laws.numerical.folds import find_folds
from symrm.laws.numerical.samples import Sample, extrapolate, interpolate, is_smooth, take_samples
from symrm.laws.numerical.singular import extrapolated_end, locate, measured_end, sample_exactly
from symrm.laws.numerical.system import System
from symrm.laws.spectrum import ComplexArray, End, FloatArray, Point, Stretch
from symrm.progress import progress

SAMPLES = Limit("support_samples", 50_000, "number of points tried in the search for the support")

_GRID = np.linspace(-3.3, 3.3, 25) + math.pi / 100  # in units of the scale, off all round numbers
_DEPTH = 1e-36  # a singular point is examined at this distance, in units of the scale


class _Pair(NamedTuple):
    """Neighbouring samples. With an origin, what counts is the logarithm of the distance to it."""

    left: Sample
    right: Sample
    origin: float | None = None
    splits: int = 0

    @property
    def width(self) -> float:
        return self.right.x - self.left.x


class _Mark(NamedTuple):
    """A singular point, with the end of a stretch on each side that has one."""

    x: float
    before: End | None
    after: End | None


class Scan:
    """The stretches of a system's law, and the samples that prove them.

    `atoms` are the exact atoms that are known; any others end up in `found_atoms`.
    """

    def __init__(self, system: System, atoms: Mapping[Expr, Expr]) -> None:
        self._system = system
        self._atoms = [(float(position), float(mass)) for position, mass in atoms.items()]
        self._candidates = {0.0: sympy.S.Zero} | {float(position): position for position in atoms}
        self._examined: list[float] = []
        self._marks: list[_Mark] = []
        self._samples: list[Sample] = []
        self.found_atoms: list[float] = []
        pairs = self._cover_line()
        for _ in progress(range(200), "Finding the support"):
            if not (pairs := self._refine(pairs)):
                break
        else:
            raise self._lost(pairs[0].left.x)
        self._samples.sort(key=lambda sample: sample.x)
        self._positions = np.array([sample.x for sample in self._samples])
        self.extent = self._samples[0].x, self._samples[-1].x
        self.stretches = self._join_marks()

    def guess(self, x: FloatArray) -> ComplexArray:
        """Return approximate solutions at real points."""
        after = self._positions.searchsorted(x).clip(1, len(self._samples) - 1).tolist()
        lefts, rights = ([self._samples[at - back] for at in after] for back in (1, 0))
        origins = np.array([*self._examined, self._system.centre])
        nearest = origins[np.abs(x[:, None] - origins).argmin(axis=1)]
        return interpolate(lefts, rights, x, nearest)

    def _take(
        self, x: FloatArray, guess: ComplexArray | None = None, *, insist: bool = True
    ) -> list[Sample]:
        SAMPLES.require(len(self._samples) + len(x))
        samples = take_samples(self._system, x, guess, insist=insist)
        self._samples += samples
        return samples

    def _cover_line(self) -> list[_Pair]:
        """Sample outwards until all the mass lies between the samples, or a tail is reached."""
        centre, scale = self._system.centre, self._system.scale
        grid = self._take(centre + scale * _GRID)
        outward = [grid[:1], grid[-1:]]
        going = [True, True]
        while any(going):
            total = outward[1][-1].level - outward[0][-1].level
            if abs(total - 1) < 1e-14 * (
                1 + abs(grid[0].level if grid[0].in_gap else 0)
            ) and not any(self._system.unbounded()):
                break
            for side in np.flatnonzero(going).tolist():
                going[side] = self._extend(outward[side], side, missing=total < 1)
        tails = [*pairwise(outward[0][::-1]), *pairwise(outward[1])]
        return [_Pair(*pair) for pair in pairwise(grid)] + [_Pair(*pair, centre) for pair in tails]

    def _extend(self, ladder: list[Sample], side: int, *, missing: bool) -> bool:
        """Add a sample beyond the last, or mark the tail; tell whether to go on."""
        system, last = self._system, ladder[-1]
        unbounded, infinity = system.unbounded()[side], Point(sympy.oo if side else -sympy.oo)
        reach = last.x - system.centre
        if abs(reach) > 1e100 * system.scale:
            raise self._lost(last.x)
        end = None
        if abs(reach) > 1e4 * system.scale and not missing:
            if last.in_gap and not unbounded:
                return False
            if not last.in_gap and unbounded is not False:
                end = self._tail(infinity, ladder)
        if end is None:
            x = system.centre + (3 if unbounded else 10) * reach
            fall = -last.growth * reach  # the density at x would be below the range of floats
            if (
                unbounded
                and not last.in_gap
                and 4 * fall - math.log(last.value.imag / abs(last.value)) > 500
            ):
                end = End(infinity, None)
            else:
                ladder += self._take(np.array([x]), extrapolate(last, system.centre, x))
                return True
        self._marks.append(_Mark(math.inf, end, None) if side else _Mark(-math.inf, None, end))
        return False

    def _tail(self, infinity: Point, ladder: list[Sample]) -> End | None:
        """Return the end at infinity, or None if the bulk stops somewhere beyond the ladder."""
        system = self._system
        earlier, exponent = (-s.growth * (s.x - system.centre) for s in ladder[-2:])
        if not system.examine_closely:
            end = extrapolated_end(infinity, earlier, exponent)
            return None if end.exponent is None else end
        if exponent - earlier > 0.5 and any(system.unbounded()):
            return End(infinity, None)
        far = sample_exactly(system, acb(math.copysign(system.scale / _DEPTH, infinity.floats[0])))
        return None if far.in_gap else measured_end(infinity, -far.growth * far.x)

    def _is_settled(self, pair: _Pair) -> bool:
        left, right = pair.left, pair.right
        if not (left.in_gap and right.in_gap):
            return not (left.in_gap or right.in_gap) and is_smooth(left, right, pair.origin)
        atoms = sum(mass for position, mass in self._atoms if left.x < position < right.x)
        return abs(right.level - left.level - atoms) < (
            1e-10 if atoms else 1e-14 * (1 + abs(left.level))
        )

    def _refine(self, pairs: list[_Pair]) -> list[_Pair]:
        """Explain each pair that is not settled by a singular point, or split it."""
        unsettled = [pair for pair in pairs if not self._is_settled(pair)]
        mixed = [pair for pair in unsettled if pair.left.in_gap != pair.right.in_gap]
        rest = [pair for pair in unsettled if pair.left.in_gap == pair.right.in_gap]
        sides = [pair[:2] if pair.left.in_gap else pair[1::-1] for pair in mixed]
        for pair, found in zip(mixed, find_folds(self._system, sides), strict=True):
            if found is None or not self._accept_fold(pair, *found):
                rest.append(pair)
        refined, splitting = [], []
        for pair in rest:
            if (point := self._candidate(pair)) is not None:
                refined += self._examine(pair, point)
            else:
                splitting.append(pair)
        return refined + self._split(splitting)

    def _accept_fold(self, pair: _Pair, fold: Sample, point: Point) -> bool:
        opens = pair.left.in_gap
        if not self._is_settled(_Pair(pair.left, fold) if opens else _Pair(fold, pair.right)):
            return False
        self._samples.append(fold)
        self._marks.append(_Mark(fold.x, *((None, End(point)) if opens else (End(point), None))))
        return True

    def _split(self, pairs: list[_Pair]) -> list[_Pair]:
        if not pairs:
            return []
        shares = np.array([0.26, 0.51, 0.76])
        rows = []
        for left, right, origin, _ in pairs:
            if right.x - left.x < 16 * math.ulp(left.x):
                raise self._lost(left.x)
            if origin is None or right.x - left.x < 0.5 * abs(left.x - origin):
                rows.append(left.x + (right.x - left.x) * shares)
            else:
                ratio = (right.x - origin) / (left.x - origin)
                rows.append(origin + (left.x - origin) * ratio**shares)
        x = np.concatenate(rows)
        lefts, rights = ([pair[side] for pair in pairs for _ in shares] for side in (0, 1))
        origins = np.repeat(np.array([pair.origin for pair in pairs], float), len(shares))
        inner = iter(self._take(x, interpolate(lefts, rights, x, origins)))  # type: ignore[arg-type]
        return [
            _Pair(*part, pair.origin, pair.splits + 1)
            for pair in pairs
            for part in pairwise([pair.left, *(next(inner) for _ in shares), pair.right])
        ]

    def _candidate(self, pair: _Pair) -> Point | None:
        """Name a point that may be why a pair resists splitting: a known, round or computed one."""
        left, right = pair.left, pair.right
        if pair.splits < 2 and pair.width > 1e-13 * abs(left.x):
            return None
        options = dict(self._candidates)
        if pair.splits > 4:
            unit = Fraction(10) ** round(math.log10(abs(left.x) + pair.width))
            most = int(math.sqrt(0.003 * unit / pair.width)) + 1
            simple = unit * (Fraction(left.x + pair.width / 2) / unit).limit_denominator(most)
            options.setdefault(float(simple), sympy.Rational(simple))
        for x, exact in options.items():
            if left.x < x < right.x and x not in self._examined:
                return Point(exact)
        if any(1 <= pair.width / (share * abs(left.x)) < 4.2 for share in (1e-9, 1e-12, 4e-15)):
            offset = 30 * pair.width * (-1 if right.in_gap else 1)
            point = Point(ComputedReal(locate, self._system, left.x, offset))
            try:
                return point if left.x < point.floats[0] < right.x else None
            except AccuracyError:  # no power law yet: there is finer detail to resolve first
                return None
        return None

    def _examine(self, pair: _Pair, point: Point) -> list[_Pair]:
        """Approach a point from both sides, and mark it if it is singular."""
        x = point.floats[0]
        self._examined.append(x)
        ladders = [self._approach(x, sample, 4) for sample in pair[:2]]  # type: ignore[arg-type]
        inner = _Pair(ladders[0][-1], ladders[1][-1], None, pair.splits + 6)
        if not self._is_settled(inner):
            for ladder in ladders:
                ladder += self._approach(x, ladder[-1], 7)[1:]
            left, right = ladders[0][-1], ladders[1][-1]
            inner = _Pair(left, right, None, pair.splits + 18)
        pairs = [_Pair(*part, x) for part in (*pairwise(ladders[0]), *pairwise(ladders[1][::-1]))]
        if self._is_settled(inner):
            return pairs
        ends = []
        for ladder in ladders:
            reached = len(ladder)
            ends.append(self._end_at(point, ladder))
            for part in pairwise(ladder[reached - 1 :]):
                pairs.append(_Pair(*sorted(part, key=lambda sample: sample.x), x))  # type: ignore[call-arg]
        self._marks.append(_Mark(x, *ends))
        # Beside an atom, (x - t)² S'(t) settles at its mass.
        masses = [((x - s.x) ** 2 * s.derivative).real for s in (*ladders[0][-2:], ladders[1][-1])]
        if min(masses) > 0.9 * max(masses) > 0:
            self.found_atoms.append(x)
        return pairs

    def _approach(self, x: float, start: Sample, decades: int) -> list[Sample]:
        """Return the start and samples ever closer to x, for as long as floats can do that."""
        ladder = [start]
        for _ in range(decades):
            target = x + (ladder[-1].x - x) / 10
            if abs(target - x) < 1e-13 * abs(x):
                break
            guess = extrapolate(ladder[-1], x, target)
            if not (found := self._take(np.array([target]), guess, insist=False)):
                break
            ladder += found
        return ladder

    def _end_at(self, point: Point, ladder: list[Sample]) -> End | None:
        """Return the end on the ladder's side, if any; the ladder grows until it shows that end."""
        x, last = point.floats[0], ladder[-1]
        if not self._system.examine_closely and len(ladder) > 4:
            exponents = [sample.growth * (sample.x - x) for sample in ladder[-2:]]
            return None if last.in_gap else extrapolated_end(point, *exponents)
        offset = math.copysign(min(_DEPTH * self._system.scale, 1e-9 * abs(last.x - x)), last.x - x)
        deep = sample_exactly(self._system, point.plus(offset))
        exponent = deep.growth * offset
        while abs(last.x - x) > max(100 * abs(offset), 1e-12 * abs(x)):
            if last.in_gap == deep.in_gap and abs(last.growth * (last.x - x) - exponent) < 0.2:
                break
            ladder += self._take(np.array([x + (last.x - x) / 100]))
            last = ladder[-1]
        if last.in_gap != deep.in_gap:
            raise self._lost(x)
        return None if deep.in_gap else measured_end(point, exponent)

    def _join_marks(self) -> list[Stretch]:
        stretches, opened = [], None
        for mark in sorted(self._marks, key=lambda mark: mark.x):
            if (opened is None) != (mark.before is None):
                raise self._lost(mark.x)
            if opened is not None and mark.before is not None:
                stretches.append(Stretch(opened, mark.before))
            opened = mark.after
        if opened is not None:
            raise self._lost(opened.point.floats[0])
        return stretches

    @staticmethod
    def _lost(x: float) -> AccuracyError:
        return AccuracyError(
            f"The support was needed, but near {x:.17g} it has detail finer than floats resolve. "
            "Moments and transforms are still available; a shift towards 0 may help."
        )
