"""Mass on curves. S is continuous where there is a density, and jumps across such a curve.

Along a segment, dS = S′dz − πρ dz̄. What the trapezoid rule for that misses of the change of S tells
what the segment crosses. When the segment is halved, the miss of one half is

- an eighth where S is smooth, so that Simpson's rule misses nothing;
- at most a half across the boundary, where S has a kink;
- all of it across a curve with mass.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symrm.dyson.plane.solution import PlaneSolution, PlaneSolver
from symrm.limits.brown.solved.survey import Survey
from symrm.numerics.arrays import BoolArray, ComplexArray

LIGHTEST_CURVE = 1e-4  # the least mass that is sought, and so about the relative jump of S
_SPLITS = 5  # of the triangles outside that hold such a mass, so that a side crosses a short curve
_SHORTEST = 1e-7  # relative; a support that is thinner counts as a curve
_CUSP = 0.02  # relative; over no more than this length, the tip of a cusp may be so thin
_STEEP = 0.1  # relative; the jump across such a tip is less
_AT_POLE = 1e-5  # relative; closer eigenvalues may lie at a pole, where S is as steep as at a jump
_KINK = 0.75  # the share of the miss that a half keeps: between that for a kink and for a jump
_RAY = np.geomspace(0.0137, 30, 32) + 0j  # in units of the largest sampled eigenvalue
_FOLLOWED = 16  # triangles or segments; if a curve crosses many, a few will show it


def _miss(start: PlaneSolution, end: PlaneSolution) -> ComplexArray:
    """Return the change of S along segments, less the trapezoid rule for its differential."""
    step, slope = end.z - start.z, (start.derivative + end.derivative) / 2
    expected = slope * step - np.pi * (start.density + end.density) / 2 * step.conj()
    return np.asarray(end.transform - start.transform - expected)


class _Segments(NamedTuple):
    start: PlaneSolution
    end: PlaneSolution

    def where(self, rows: BoolArray) -> "_Segments":
        return _Segments(self.start[rows], self.end[rows])


def has_curve(solver: PlaneSolver, survey: Survey, sample: ComplexArray, scale: float) -> bool:
    """Tell whether S jumps on sides of the triangles, in places that no cusp explains.

    A curve may be too short for those. Sampled eigenvalues then crowd on it, and S jumps by much.
    """
    if (points := _across_crowds(sample, scale)).size:
        across, starts = solver.solve(points, survey.solution), np.arange(len(points) // 2)
        if any(size * scale > _STEEP for _, size in _jumps(solver, across, starts, ~starts, scale)):
            return True
    survey = _about_short_curves(solver, survey)
    starts, ends = survey.sides
    jumps = _jumps(solver, survey.solution, starts[starts < ends], ends[starts < ends], scale)
    first, _ = next(jumps, (None, 0))
    return first is not None and any(abs(z - first) > _CUSP * scale for z, _ in jumps)


def _across_crowds(sample: ComplexArray, scale: float) -> ComplexArray:
    """Return segments between the closest eigenvalues, from the k-th point to the k-th last."""
    gaps = np.abs(sample[:, None] - sample) + np.diag(np.full(len(sample), np.inf))
    rows = np.argsort(least := gaps.min(axis=1))
    rows = rows[least[rows] > _AT_POLE * scale][:_FOLLOWED]
    steps = sample[gaps[rows].argmin(axis=1)] - sample[rows]
    return np.append(sample[rows] + (0.4 + 1j) * steps, (sample[rows] + (0.4 - 1.3j) * steps)[::-1])


def has_circle(solver: PlaneSolver, reach: float, scale: float) -> bool:
    """The same for a measure that no rotation changes, along one ray."""
    ray, starts = solver.solve(reach * _RAY), np.arange(len(_RAY) - 1)
    return next(_jumps(solver, ray, starts, starts + 1, scale), None) is not None


def _jumps(
    solver: PlaneSolver, known: PlaneSolution, starts: np.ndarray, ends: np.ndarray, scale: float
) -> Iterator[tuple[complex, float]]:
    """Halve segments between known points while S may jump on them, and yield the very short.

    With each comes the size of its jump.
    """
    sides, least = _Segments(known[starts], known[ends]), LIGHTEST_CURVE / scale
    suspects = sides.where(sides.start.found & sides.end.found & (np.abs(_miss(*sides)) > least))
    while len(suspects.start.z):
        middles = solver.solve((suspects.start.z + suspects.end.z) / 2, known)
        known = PlaneSolution.join([known, middles])
        suspects = _suspect_halves(suspects, middles, least)
        is_short = np.abs(suspects.end.z - suspects.start.z) < _SHORTEST * scale
        yield from zip(suspects.start.z[is_short], np.abs(_miss(*suspects))[is_short], strict=True)
        suspects = suspects.where(~is_short)


def _about_short_curves(solver: PlaneSolver, survey: Survey) -> Survey:
    """Split the heaviest triangles that lie outside, since a curve may lie wholly within one."""
    for _ in range(_SPLITS):
        masses = survey.masses()
        if (
            points := survey.midpoints(masses > max(LIGHTEST_CURVE, np.sort(masses)[-_FOLLOWED]))
        ).size:
            survey = survey.with_points(solver, points)
    return survey


def _suspect_halves(wholes: _Segments, middles: PlaneSolution, least: float) -> _Segments:
    """Return the halves on which S may jump by more than `least`."""
    starts, ends = [wholes.start, middles], [middles, wholes.end]
    halves = _Segments(PlaneSolution.join(starts), PlaneSolution.join(ends))
    own, whole = _miss(*halves), np.tile(_miss(*wholes), 2)
    by_simpson = (4 * (own + np.roll(own, len(middles.z))) - whole) / 3
    is_kink = (halves.start.inside != halves.end.inside) & (np.abs(own) <= _KINK * np.abs(whole))
    is_suspect = (np.abs(by_simpson) > least) & (np.abs(own) > least) & ~is_kink
    is_suspect &= np.tile(middles.found, 2)
    plain_jumps = np.flatnonzero(is_suspect & (np.abs(own - whole) < least))
    is_suspect[plain_jumps[_FOLLOWED:]] = False
    return halves.where(is_suspect)
