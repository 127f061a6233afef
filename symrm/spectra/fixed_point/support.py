"""The search for the support: the real axis is sampled until nothing can hide between samples."""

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
    extrapolate,
    interpolate,
    unresolved,
)
from symrm.spectra.fixed_point.local_analysis import LocalAnalysis
from symrm.spectra.fixed_point.power_laws import locate
from symrm.spectra.fixed_point.system import System
from symrm.spectra.fixed_point.turning_points import TurningPoint, find_turning_points
from symrm.spectra.spectrum import End, Point, Stretch

_SHARES = np.array([0.26, 0.51, 0.76])  # where a pair is split


def _outer_first(pair: Interval) -> tuple[GridPoint, GridPoint] | None:
    """Return the samples if one is in a bulk and the other outside it, or far out in its tail."""
    outer, inner = sorted(pair[:2], key=lambda each: (not each.in_gap, each.value.imag))
    is_outside = outer.in_gap or outer.value.imag < 1e-5 * inner.value.imag
    return (outer, inner) if is_outside and not inner.in_gap else None


class SupportSearch:
    """The stretches of a system's law, and the samples that prove them.

    `atoms` are the exact atoms that are known; any others end up in `found_atoms`.
    """

    def __init__(self, system: System, atoms: Mapping[Expr, Expr]) -> None:
        self._system = system
        self._grid = Grid(system, [(float(x), float(mass)) for x, mass in atoms.items()])
        self._candidates = {0.0: sympy.S.Zero} | {float(position): position for position in atoms}
        self._examined: list[float] = []
        self.found_atoms: list[float] = []
        pairs, self._marks = cover_line(self._grid)
        for _ in progress(range(200), "Finding the support"):
            if not (pairs := self._refine(pairs)):
                break
        else:
            raise unresolved(pairs[0].left.x)
        self._samples = sorted(self._grid.samples, key=lambda sample: sample.x)
        self._positions = np.array([sample.x for sample in self._samples])
        self.stretches = self._join_marks()
        if not (self.stretches or self.found_atoms or sympy.Add(*atoms.values()) == 1):
            raise unresolved(system.centre)

    def guess(self, x: FloatArray) -> ComplexArray:
        """Return approximate solutions at real points."""
        after = self._positions.searchsorted(x).clip(1, len(self._samples) - 1).tolist()
        lefts, rights = ([self._samples[at - back] for at in after] for back in (1, 0))
        origins = np.array([*self._examined, self._system.centre])
        nearest = origins[np.abs(x[:, None] - origins).argmin(axis=1)]
        guess = interpolate(lefts, rights, x, nearest)
        for at, (left, right, origin) in enumerate(
            zip(lefts, rights, nearest.tolist(), strict=True)
        ):
            if left.x < origin < right.x and origin in self._examined:  # closer than any sample
                guess[at] = extrapolate(left if x[at] < origin else right, origin, x[at])[0]
        return guess

    def solutions(self, origin: float, side: float) -> tuple[FloatArray, ComplexArray]:
        """Return the offsets and unknowns of the samples from a point on, within its stretch."""
        near = 1e-10 * abs(origin)  # a fold's own sample is not quite at its refined position
        marks = ((mark.x - origin) * side for mark in self._marks)
        far = min((distance for distance in marks if distance > near), default=math.inf)
        offsets = (self._positions - origin) * side
        rows = np.flatnonzero((-near <= offsets) & (offsets < far))
        u = np.reshape([self._samples[at].u for at in rows], (-1, self._system.unknowns))
        return offsets[rows] * (offsets[rows] > near), u

    def _refine(self, pairs: list[Interval]) -> list[Interval]:
        """Explain each pair that is not settled by a singular point, or split it."""
        unsettled = [pair for pair in pairs if not self._grid.is_settled(pair)]
        edges = [pair for pair in unsettled if _outer_first(pair) is not None]
        inside = [pair for pair in unsettled if _outer_first(pair) is None]
        overlaps = [
            pair for pair in inside if not pair.left.in_gap and self._grid.changes_rank(pair)
        ]
        folds = [
            *find_turning_points(
                self._system, [_outer_first(pair) or pair[:2] for pair in edges], real=True
            ),
            *find_turning_points(self._system, [pair[:2] for pair in overlaps], real=False),
        ]
        explained = {
            id(pair)
            for pair, fold in zip(edges + overlaps, folds, strict=True)
            if fold is not None and self._accept_fold(pair, fold)
        }
        rest = [pair for pair in unsettled if id(pair) not in explained]
        refined, splitting = [], []
        for pair in rest:
            if (candidate := self._candidate(pair)) is None:
                splitting.append(pair)
                continue
            self._examined.append(candidate[0].floats[0])
            examination = LocalAnalysis(self._grid, pair, *candidate)
            refined += examination.pairs
            self._marks += [examination.mark] if examination.mark else []
            self.found_atoms += self._examined[-1:] if examination.is_atom else []
        return refined + self._split(splitting)

    def _accept_fold(self, pair: Interval, fold: TurningPoint) -> bool:
        sample, point, sides = fold.sample, fold.point, _outer_first(pair)
        outer: End | None
        if sides is None:
            outer = inner = End(point, Fraction(0), 2)
        elif sides[0].in_gap:
            between = sorted([sides[0], sample], key=lambda each: each.x)
            if not self._grid.is_settled(Interval(between[0], between[1])):
                return False
            outer, inner = None, End(point)
        elif fold.blur < 1e-23 * abs(sample.x):
            outer, inner = End(point, Fraction(-1, 2), 2), End(point)
        else:
            outer = inner = End(point, None)
        opens = sides is None or sides[0] is pair.left
        self._grid.samples.append(sample)
        self._marks.append(SingularPoint(sample.x, *((outer, inner) if opens else (inner, outer))))
        return True

    def _split(self, pairs: list[Interval]) -> list[Interval]:
        if not pairs:
            return []
        rows = []
        for left, right, origin, _ in pairs:
            if right.x - left.x < 16 * math.ulp(left.x):
                raise unresolved(left.x)
            if origin is None or right.x - left.x < 0.5 * abs(left.x - origin):
                rows.append(left.x + (right.x - left.x) * _SHARES)
            else:
                ratio = (right.x - origin) / (left.x - origin)
                rows.append(origin + (left.x - origin) * ratio**_SHARES)
        x = np.concatenate(rows)
        lefts, rights = ([pair[side] for pair in pairs for _ in _SHARES] for side in (0, 1))
        origins = np.repeat(np.array([pair.origin for pair in pairs], float), len(_SHARES))
        inner = iter(self._grid.take(x, interpolate(lefts, rights, x, origins)))  # type: ignore[arg-type]
        return [
            Interval(*part, pair.origin, pair.splits + 1)
            for pair in pairs
            for part in pairwise([pair.left, *(next(inner) for _ in _SHARES), pair.right])
        ]

    def _candidate(self, pair: Interval) -> tuple[Point, End | None] | None:
        """Name a point that may be why a pair resists splitting: a known, round or computed one."""
        left, right = pair.left, pair.right
        if self._system.singular_at_zero and left.x < 0 < right.x and 0 not in self._examined:
            return Point(sympy.S.Zero), None
        if pair.splits < 2 and pair.width > 1e-13 * abs(left.x):
            return None
        if left.in_gap != right.in_gap:
            outer = left if left.in_gap else right
            for end in self._system.inherited_edges(left.x, right.x, outer):
                if end.point.floats[0] not in self._examined:
                    return end.point, end
        options = dict(self._candidates)
        if pair.splits > 4:
            unit = Fraction(10) ** round(math.log10(abs(left.x) + pair.width))
            most = int(math.sqrt(0.003 * unit / pair.width)) + 1
            simple = unit * (Fraction(left.x + pair.width / 2) / unit).limit_denominator(most)
            options.setdefault(float(simple), sympy.Rational(simple))
        for x, exact in options.items():
            if left.x < x < right.x and x not in self._examined:
                return Point(exact), None
        if any(1 <= pair.width / (share * abs(left.x)) < 4.2 for share in (1e-9, 1e-12, 4e-15)):
            leftward = not left.in_gap and (right.in_gap or abs(left.growth) > abs(right.growth))
            offset = 30 * pair.width * (-1 if leftward else 1)
            point = Point(ComputedReal(locate, self._system, left.x, offset))
            try:
                return (point, None) if left.x < point.floats[0] < right.x else None
            except AccuracyError:  # no power law yet: there is finer detail to resolve first
                return None
        return None

    def _join_marks(self) -> list[Stretch]:
        stretches, opened = [], None
        for mark in sorted(self._marks, key=lambda mark: mark.x):
            if (opened is None) != (mark.before is None):
                raise unresolved(mark.x)
            if opened is not None and mark.before is not None:
                stretches.append(Stretch(opened, mark.before))
            opened = mark.after
        if opened is not None:
            raise unresolved(opened.point.floats[0])
        return stretches
