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
_FLAT = 1e-6  # relative; in a hole S may be constant but for rounding
# A secant goes this share of the way, so as to stay outside, and ends this share of a segment from
# the boundary; its own error is far less. At η > 0, as in some holes, it cannot come so near.
_SECANT, _ROUGH_SECANT = (0.99, 1e-5), (0.7, 0.08)
_FIRST_PLACE, _TRIES = 0.25, 3
_ZOOMS, _CUTS = 4, 8  # each zoom narrows the rays so many times, and the error by its square
_LEVEL = 1e-8  # a slope below this is the rounding on a circle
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


def crossings(
    problem: PlaneProblem, outside: PlaneSolution, ends: ComplexArray, tries: int = _TRIES
) -> ComplexArray:
    """Return where the segments from points outside to their ends meet the boundary, or NaN.

    The margin falls to 0 there linearly, so secants through points outside find it.
    """
    count, spans, is_rough = len(ends), ends - outside.z, outside.height > 0
    last, places, roots = outside[np.arange(count)], np.zeros(count), np.zeros(count)
    limits = np.ones(count)  # the nearest places to which the solution could not be carried
    shares, tolerances = np.where(is_rough[:, None], _ROUGH_SECANT, _SECANT).T
    is_met = np.zeros(count, bool)

    def step(t: FloatArray, rows: np.ndarray) -> tuple[FloatArray, FloatArray]:
        here = problem.continued(last[rows], outside.z[rows] + t * spans[rows])
        is_out = (here.found | is_rough[rows]) & (here.margin > 0)
        with np.errstate(all="ignore"):
            root = t + here.margin * (t - places[rows]) / (last.margin[rows] - here.margin)
        limits[rows[~is_out]] = t[~is_out]
        last[rows[is_out]], places[rows[is_out]] = here[is_out], t[is_out]
        is_fair = (places[rows] <= root) & (root <= limits[rows])
        is_fair &= is_out | (root > (places[rows] + t) / 2)
        is_met[rows] = np.abs(root - t) < 2 * tolerances[rows]
        middle = (places[rows] + limits[rows]) / 2
        roots[rows] = np.where(is_fair | is_met[rows], root, middle)
        ahead = np.where(is_fair, places[rows] + shares[rows] * (root - places[rows]), middle)
        return np.where(is_met[rows], t, ahead), tolerances[rows]

    newton_roots(step, np.full(count, _FIRST_PLACE), 0, 1)
    points = np.where(is_met | (limits < 1), outside.z + roots * spans, np.nan)
    # Where the margin has not come down, Newton's method may only have been asked too long a step.
    if tries > 1 and (again := ~is_met & (limits < 1)).any():
        points[again] = crossings(problem, last[again], ends[again], tries - 1)
    return points


def _regions(solution: PlaneSolution) -> np.ndarray:
    """Number the connected regions outside, with −1 inside.

    Two neighbours are joined if S follows its derivative between them. It jumps across a strip of
    the support that is too thin for the grid.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    index = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)
    a, b = np.append(index[:-1], index[:, :-1]), np.append(index[1:], index[:, 1:])
    is_out = ~solution.inside & (solution.found | (solution.margin > 0))
    step, slopes = solution.z[b] - solution.z[a], solution.derivative[[a, b]]
    miss = np.abs(solution.transform[b] - solution.transform[a] - step * slopes.mean(axis=0))
    is_smooth = miss <= np.abs(step * slopes).max(axis=0) + _FLAT * np.abs(
        solution.transform[is_out]
    ).max(initial=0)
    joined = is_out[a] & is_out[b] & is_smooth
    links = coo_array((joined[joined], (a[joined], b[joined])), shape=(index.size, index.size))
    return np.where(is_out, connected_components(links, directed=False)[1], -1)


def curves(problem: PlaneProblem, found: Survey) -> list[ComplexArray]:
    """Return the boundary where it crosses the lines of the grid, the longest curve first.

    The outside is on the left of each.
    """
    solution, regions = found.solution, _regions(found.solution)
    lines, owners = list[FloatArray](), list[int]()
    for region in np.unique(regions[regions >= 0]):
        mask = (regions == region).reshape(_SIDE, _SIDE).astype(float)
        for line in contour_generator(z=mask, line_type="Separate").lines(0.5):
            lines.append(np.asarray(line))
            owners += [region] * len(line)
    if not lines:
        return []
    low, high = (
        side(np.concatenate(lines)).astype(int) @ [1, _SIDE] for side in (np.floor, np.ceil)
    )
    outer, inner = np.where(regions[low] == owners, [low, high], [high, low])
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
        heights = np.nan_to_num(_height(points, origin), nan=-np.inf)
        best = _CUTS if heights[_CUTS] >= heights.max() - _LEVEL * width else int(heights.argmax())
        top = top if np.isnan(points[best]) else complex(points[best])
        if np.isnan(points[best]) or 0 < best < 2 * _CUTS:
            width, reach, zooms = width / _CUTS, reach / _CUTS, zooms + 1
        if zooms > _ZOOMS:
            sides = problem.solve(top + up * reach * np.array([-1, 1]))
            if sides.inside.tolist() == [True, False]:
                return top
            break
    raise AccuracyError(f"The boundary of this Brown measure could not be followed near {top:.6g}.")
