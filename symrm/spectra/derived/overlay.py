"""The stretches of a sum of densities, from the stretches of its terms."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np
from flint import arb

from symrm.exact.state import working_bits
from symrm.spectra.spectrum import End, Point, Stretch
from symrm.spectra.table import DensityTable

SMOOTH = Fraction(0)
_APART_IN_FLOATS = 1e-14  # relative; far more than the rounding of two points
_COMPARED_BITS, _EQUAL_BITS = 256, 240  # closer points are one: no table could tell them apart
_LARGEST_ROOT = 12  # past it, a table in the logarithm is as quick as one in the root


def compare(first: Point, second: Point) -> int:
    """Order two points; those that agree to 70 digits are one."""
    a, b = first.floats[0], second.floats[0]
    if first.value == second.value:
        return 0
    if not math.isclose(a, b, rel_tol=_APART_IN_FLOATS):
        return 1 if a > b else -1
    with working_bits(_COMPARED_BITS):
        difference = first.ball() - second.ball()
        if abs(difference) < abs(first.ball()) * arb((1, -_EQUAL_BITS)):
            return 0
    return 1 if difference > 0 else -1


def landmarks(tables: Iterable[DensityTable]) -> list[float]:
    """Return points that lead up to the bulk of each unbounded law, which no edge points to."""
    tables = [table for table in tables if table.spectrum.stretches()]
    points = []
    for table in tables:
        stretches = table.spectrum.stretches()
        if not (stretches[0].left.point.is_finite and stretches[-1].right.point.is_finite):
            centre, width = table.centre_and_width
            reach = max(abs(x - centre) + size for x, size in (t.centre_and_width for t in tables))
            steps = width * 4.0 ** np.arange(1 + math.ceil(math.log(reach / width, 4)))
            points += [*(centre - steps), *(centre + steps)]
    return points


def sum_of_ends(point: Point, ends: list[End]) -> End:
    """Return the form of a sum of densities at a point where they have these forms."""
    exponents = [end.exponent for end in ends if end.exponent is not None]
    if len(exponents) < len(ends):
        return End(point, None)
    least = min(exponents)
    root = math.lcm(*(end.root for end in ends), *((e - least).denominator for e in exponents))
    return End(point, least, root) if root <= _LARGEST_ROOT or len(ends) == 1 else End(point, None)


class Overlay:
    """`cuts` are further points at which to end a stretch, so that no narrow term is overlooked."""

    def __init__(self, pieces: Sequence[Stretch], cuts: Sequence[Point] = ()) -> None:
        ends = [end.point for piece in pieces for end in (piece.left, piece.right)]
        points: list[Point] = []
        place: dict[Point, int] = {}
        for point in sorted([*ends, *cuts], key=lambda point: point.floats):
            if not points or compare(points[-1], point):
                points.append(point)
            elif point.value.is_Rational:
                points[-1] = point
            place[point] = len(points) - 1
        spans = [(place[piece.left.point], place[piece.right.point]) for piece in pieces]
        self.stretches: list[Stretch] = []
        self._covering: list[list[int]] = []
        for at, (left, right) in enumerate(pairwise(points)):
            if over := [index for index, (low, high) in enumerate(spans) if low <= at < high]:
                lefts = [pieces[i].left if spans[i][0] == at else End(left, SMOOTH) for i in over]
                rights = [
                    pieces[i].right if spans[i][1] == at + 1 else End(right, SMOOTH) for i in over
                ]
                self.stretches.append(Stretch(sum_of_ends(left, lefts), sum_of_ends(right, rights)))
                self._covering.append(over)
        self._ends = np.array([point.floats for point in points]).reshape(-1, 2)
        self._starts = np.array([stretch.left.point.floats for stretch in self.stretches])

    def covering(self, origin: Point, offset: float) -> list[int]:
        """Return the indices of the pieces that hold origin + offset."""
        passed = (np.array(origin.floats) - self._starts).sum(axis=1) + offset > 0
        return self._covering[max(int(np.count_nonzero(passed)) - 1, 0)]

    def offsets_to_ends(self, origin: Point) -> np.ndarray:
        offsets = (self._ends - np.array(origin.floats)).sum(axis=1)
        return offsets[np.isfinite(offsets)].astype(complex)
