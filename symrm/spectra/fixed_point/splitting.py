"""New grid points inside the intervals that are not settled.

Quartering takes the fewest rounds, and halving the fewest points. So intervals are halved only
when they are many, as when each eigenvalue of a long spectrum keeps a bulk of its own.
"""

import math
from itertools import pairwise

import numpy as np

from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.spectra.fixed_point.grid import (
    Grid,
    GridPoint,
    Interval,
    interpolate,
    lifted,
    unresolved,
)

# The shares at which an interval is cut are never round numbers. The middle is one of several, so
# that a point at which the solver fails is not tried again.
_QUARTERS, _MIDDLES = np.array([0.26, 0.51, 0.76]), np.array([0.51, 0.43, 0.58])
_MANY = 40  # intervals; from so many on, the points of a round cost more than its overhead
_FEWEST_FLOATS = 16  # in an interval that can still be split


def split(grid: Grid, intervals: list[Interval]) -> list[Interval]:
    """Return their parts. Of many, those that are hard to cut are left whole for the next round."""
    if len(intervals) < _MANY:
        return _quartered(grid, intervals)
    hard = [each for each in intervals if each.misses == len(_MIDDLES)]
    easy = [each for each in intervals if each.misses < len(_MIDDLES)]
    return _halved(grid, easy) + _quartered(grid, hard)


def _quartered(grid: Grid, intervals: list[Interval]) -> list[Interval]:
    if not intervals:
        return []
    x, guess, reach = _guesses(intervals, np.tile(_QUARTERS, (len(intervals), 1)))
    return _parts(intervals, x, grid.take(x.ravel(), guess, len(_QUARTERS), reach=reach))


def _halved(grid: Grid, intervals: list[Interval]) -> list[Interval]:
    if not intervals:
        return []
    x, guess, _ = _guesses(intervals, _MIDDLES[[each.misses for each in intervals], None])
    return _parts(intervals, x, grid.take_easy(x.ravel(), guess))


def _guesses(
    intervals: list[Interval], shares: FloatArray
) -> tuple[FloatArray, ComplexArray, FloatArray]:
    """Return a row of points for each interval, guesses there, and how far those had to reach.

    The shares are of x, or of the logarithm of the distance to the interval's origin.
    """
    rows = [(each.left.x, each.right.x, each.origin) for each in intervals]
    low, high, origins = np.array(rows, float).T[..., None]
    if (narrow := high - low < _FEWEST_FLOATS * np.spacing(np.abs(low))).any():
        raise unresolved(low[narrow][0])
    graded = origins + (low - origins) * ((high - origins) / (low - origins)) ** shares
    x = np.where(high - low >= np.abs(low - origins) / 2, graded, low + (high - low) * shares)
    reach, count = np.fmin((high - low) / 2, np.abs(x - origins)).ravel(), shares.shape[1]
    lefts = [each.left for each in intervals for _ in range(count)]
    rights = [each.right for each in intervals for _ in range(count)]
    guess = interpolate(lefts, rights, x.ravel(), origins.repeat(count))
    return x, lifted(guess, lefts, rights, reach=reach), reach


def _parts(intervals: list[Interval], x: FloatArray, points: list[GridPoint]) -> list[Interval]:
    """Cut each interval at those points of its row of x that were solved."""
    found, gain, parts = {point.x: point for point in points}, math.log(x.shape[1] + 1, 4), []
    for each, row in zip(intervals, x.tolist(), strict=True):
        if cuts := [found[at] for at in row if at in found]:
            ends = pairwise([each.left, *cuts, each.right])
            parts += [Interval(*pair, each.origin, each.splits + gain) for pair in ends]
        else:
            parts.append(each._replace(misses=each.misses + 1))
    return parts
