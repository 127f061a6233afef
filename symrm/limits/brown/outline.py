"""The boundary of a support: found on a grid, and then point by point to many digits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from contourpy import contour_generator

from symrm.dyson.hermitian.plane import PlaneProblem, PlaneSolution
from symrm.errors import AccuracyError
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.scalar_roots import newton_roots

_SIDE = 61  # points of the grid in each direction
_MARGIN, _WIDENINGS = 0.15, 5  # the share of its width by which a window grows, and how often
_OFF_CENTRE = 0.0137  # of a cell; it keeps the grid off axes of symmetry, where S may be singular
_THINNEST = 1e-6  # a window is at least this share of its length wide
_TAIL = 0.1  # the window of an unbounded support is three times as wide as all but these tails
_SHORT_OF = 0.99  # a secant goes this share of the way, so as to stay outside
_CROSSED = 1e-5  # of a segment: the secant's last step, whose own error is far less
_ROUGHLY_CROSSED = 0.02  # in a hole without a solution at η = 0, where nearer points are slow
_ZOOMS, _CUTS = 4, 8  # each zoom narrows the rays so many times, and the error by its square
_RIVALS = 3  # local maxima on the grid that are followed


@dataclass(frozen=True)
class Window:
    """The rectangle of the points centre + x·first + y·second, with |x| and |y| at most 1."""

    centre: complex
    first: complex
    second: complex

    @staticmethod
    def around(points: ComplexArray, *, bounded: bool) -> "Window":
        """Return a window along the principal axes of some eigenvalues."""
        middle = complex(np.median(points.real), np.median(points.imag))
        turn = np.exp(0.5j * np.angle(((points - middle) ** 2).sum())) if bounded else 1
        turned = (points - middle) / turn
        levels = [0, 1, _TAIL, 1 - _TAIL]
        low, high, first, last = np.quantile([turned.real, turned.imag], levels, axis=1)
        if not bounded:
            low, high = np.maximum(low, 2 * first - last), np.minimum(high, 2 * last - first)
        sides = np.maximum((high - low) / 2, _THINNEST * (high - low).max()) * (1 + 2 * _MARGIN)
        centre = middle + turn * complex(*(low + high)) / 2
        return Window(centre, turn * sides[0], 1j * turn * sides[1])

    def grid(self) -> ComplexArray:
        steps = np.linspace(-1, 1, _SIDE) + 2 * _OFF_CENTRE / _SIDE
        return np.asarray(self.centre + steps * self.first + steps[:, None] * self.second)

    def widened(self) -> "Window":
        return Window(self.centre, self.first * (1 + 3 * _MARGIN), self.second * (1 + 3 * _MARGIN))


class Survey(NamedTuple):
    """The solution on the grid of a window."""

    window: Window
    solution: PlaneSolution

    @property
    def inside(self) -> np.ndarray:
        return self.solution.inside.reshape(_SIDE, _SIDE)


def survey(problem: PlaneProblem, window: Window, *, bounded: bool) -> Survey:
    """Solve on a grid, which is widened until it holds all of a bounded support that it meets."""
    for _ in range(_WIDENINGS):
        found = Survey(window, problem.solve(window.grid().ravel()))
        if not bounded or not (found.inside[[0, -1]].any() or found.inside[:, [0, -1]].any()):
            return found
        window = window.widened()
    raise AccuracyError("The support of this Brown measure reaches too far beyond its bulk.")


def crossings(problem: PlaneProblem, outside: PlaneSolution, ends: ComplexArray) -> ComplexArray:
    """Return where the segments from points outside to their ends meet the boundary, or NaN.

    The margin falls to 0 there linearly, so secants through points outside find it.
    """
    count, starts, spans = len(ends), outside.z.copy(), ends - outside.z
    last, places, roots = outside[np.arange(count)], np.zeros(count), np.full(count, np.nan)
    tolerances = np.where(outside.height > 0, _ROUGHLY_CROSSED, _CROSSED)
    limits = np.ones(count)  # the nearest places that are not outside

    def step(t: FloatArray, rows: np.ndarray) -> tuple[FloatArray, FloatArray]:
        here = problem.outside_from(last[rows], starts[rows] + t * spans[rows])
        is_out, before = here.found & ~here.inside, last.margin[rows]
        with np.errstate(all="ignore"):
            root = t + here.margin * (t - places[rows]) / (before - here.margin)
        limits[rows[~is_out]] = t[~is_out]
        last[rows[is_out]], places[rows[is_out]] = here[is_out], t[is_out]
        is_fair = is_out & (t <= root) & (root < limits[rows])
        middle = (places[rows] + limits[rows]) / 2
        roots[rows] = np.where(is_fair, root, middle)
        return np.where(is_fair, t + _SHORT_OF * (root - t), middle), tolerances[rows]

    newton_roots(step, np.full(count, 0.25), 0, 1)
    return np.asarray(starts + np.where(roots < 1 - 4 * _CROSSED, roots, np.nan) * spans)


def curves(problem: PlaneProblem, found: Survey) -> list[ComplexArray]:
    """Return the boundary where it crosses the lines of the grid, the longest curve first."""
    lines = contour_generator(z=found.inside.astype(float), line_type="Separate").lines(0.5)
    if not lines:
        return []
    middles = np.concatenate(lines)
    low, high = (side(middles).astype(int) @ [1, _SIDE] for side in (np.floor, np.ceil))
    solution = found.solution
    inner, outer = np.where(solution.inside[low], [low, high], [high, low])
    points = crossings(problem, solution[outer], solution.z[inner])
    points = np.where(np.isnan(points), solution.z[inner], points)
    pieces = np.split(points, np.cumsum([len(line) for line in lines])[:-1])
    for line, piece in zip(lines, pieces, strict=True):
        piece[-1] = piece[0] if (line[0] == line[-1]).all() else piece[-1]
    return sorted(pieces, key=len, reverse=True)


def farthest(problem: PlaneProblem, outline: list[ComplexArray], origin: complex | None) -> complex:
    """Return the point on closed curves that is farthest from an origin, or else to the right."""
    points = np.concatenate([curve[:-1] for curve in outline])
    cell = max(np.abs(np.diff(curve)).max() for curve in outline)
    heights = _height(points, origin)
    higher = (np.abs(points[:, None] - points) < 2 * cell) & (heights > heights[:, None])
    peaks = np.flatnonzero(~higher.any(axis=1) & (heights > heights.max() - cell))
    peaks = peaks[np.argsort(-heights[peaks])[:_RIVALS]]
    tops = np.array([_summit(problem, peak, cell, origin) for peak in points[peaks]])
    return complex(tops[_height(tops, origin).argmax()])


def _height(z: ComplexArray, origin: complex | None) -> FloatArray:
    return z.real if origin is None else np.abs(z - origin)


def _summit(problem: PlaneProblem, top: complex, width: float, origin: complex | None) -> complex:
    """Cast ever closer rays at the boundary from beyond its highest point so far."""
    reach, zooms = width, 0
    for _ in range(_CUTS * _ZOOMS):
        up = 1 if origin is None else (top - origin) / abs(top - origin)
        middles = top + 1j * up * width * np.linspace(-1, 1, 2 * _CUTS + 1)
        starts = problem.solve(middles + up * reach)
        if not (starts.found & ~starts.inside).all():
            reach *= 2
            continue
        points = crossings(problem, starts, middles - up * width / _CUTS)
        best = int(np.nan_to_num(_height(points, origin), nan=-np.inf).argmax())
        top = top if np.isnan(points[best]) else complex(points[best])
        if np.isnan(points[best]) or 0 < best < 2 * _CUTS:
            width, reach, zooms = width / _CUTS, reach / _CUTS, zooms + 1
        if zooms > _ZOOMS:
            return top
    raise AccuracyError(f"The boundary of this Brown measure could not be followed near {top:.6g}.")
