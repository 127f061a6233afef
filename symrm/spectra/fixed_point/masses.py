"""The mass between two grid points, from the potential, against the integral of the density.

An atom or a narrow peak inside a bulk leaves the density smooth, so only the difference of the
two shows it.
"""

import math
from collections.abc import Sequence
from copy import copy
from itertools import pairwise

import numpy as np

from symrm.numerics.interpolation import hermite_cubic
from symrm.spectra.fixed_point.grid import Grid, Interval, interpolate, is_arc

_LIGHTEST = 1e-6  # below it, the halving would take longer than a table of the density
_RULE_ERROR = 3e-3  # relative, of the integral over an interval that the search takes for smooth
_LEAST_PEAK = 1e-8  # a mass far above the rounding of a potential
_MOST_HALVINGS = 8  # each divides the error of the rule by 32, once the density is resolved

# The midpoint rule in the angle of t = sin²θ, which takes out a square root at either end.
_ANGLES = (np.arange(32) + 0.5) * math.pi / 64
_NODES, _WEIGHTS = np.sin(_ANGLES) ** 2, np.sin(2 * _ANGLES) / np.sin(2 * _ANGLES).sum()


def may_hide_atom(grid: Grid, skipped: Sequence[float], least: float) -> bool:
    """Tell whether an atom of at least this mass may lie between two points of a bulk.

    Intervals that hold a point of `skipped` are accounted for.
    """
    if least < _LIGHTEST:
        return True
    points, grid = grid.points, copy(grid)
    grid.points = []  # the new ones are no part of the search
    intervals = [
        Interval(left, right)
        for left, right in pairwise(sorted(points, key=lambda point: point.x))
        if not (left.in_gap and right.in_gap) and not any(left.x <= x <= right.x for x in skipped)
    ]
    for _ in range(_MOST_HALVINGS):
        if not (intervals := _unbalanced(grid, intervals, least / 2)):
            return False
        lefts, rights = [each.left for each in intervals], [each.right for each in intervals]
        x = np.array([each.left.x + each.width / 2 for each in intervals])
        middles = grid.take(x, interpolate(lefts, rights, x, x * math.nan))
        intervals = [*map(Interval, lefts, middles), *map(Interval, middles, rights)]
    return bool(_unbalanced(grid, intervals, least / 2))


def with_peaks(grid: Grid, intervals: list[Interval]) -> list[Interval]:
    """Return those of some smooth intervals in bulks that hold another mass than they show."""
    return [
        each
        for each, excess in zip(intervals, _excess(grid, intervals, _LEAST_PEAK), strict=True)
        if abs(excess) > _RULE_ERROR * _integral(each) + _LEAST_PEAK
    ]


def _unbalanced(grid: Grid, intervals: list[Interval], tolerance: float) -> list[Interval]:
    excess = _excess(grid, intervals, tolerance)
    return [each for each, mass in zip(intervals, excess, strict=True) if not abs(mass) < tolerance]


def _excess(grid: Grid, intervals: list[Interval], tolerance: float) -> list[float]:
    """Return each mass less the known atoms and the integral, or NaN if it is not well known."""
    ends = [end for interval in intervals for end in interval[:2]]
    found = zip(ends, grid.masses_below(ends), strict=True)
    below = {end.x: mass if error < tolerance / 10 else math.nan for end, (mass, error) in found}
    return [
        below[each.right.x] - below[each.left.x] - grid.atoms_in(each) - _integral(each)
        for each in intervals
    ]


def _integral(interval: Interval) -> float:
    """Integrate the cubic through the ends' densities and slopes, or a·√d + b·d√d from an edge."""
    left, right, width = interval.left, interval.right, interval.width
    for edge, inner in (left, right), (right, left):
        if math.isnan(edge.derivative.real):  # a turning point
            density, slope = inner.value.imag, inner.derivative.imag * (inner.x - edge.x)
            return width * (4 / 5 * density - 4 / 15 * slope) / math.pi
    if is_arc(interval):  # the cubic is then in the square of the density
        start, stop = left.value.imag**2, right.value.imag**2
        first, last = (2 * end.value.imag * end.derivative.imag * width for end in (left, right))
        squares = start + hermite_cubic(_NODES, stop - start, first, last)
        return width * float(_WEIGHTS @ np.sqrt(np.abs(squares))) / math.pi
    bend = (left.derivative - right.derivative) * width / 12
    return width * ((left.value + right.value) / 2 + bend).imag / math.pi
