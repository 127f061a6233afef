"""The boundary of a support, point by point to many digits."""

import numpy as np

from symrm.dyson.plane.solution import PlaneSolution, PlaneSolver
from symrm.limits.brown.solved.survey import Survey
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.scalar_roots import newton_roots

# A secant goes this share of the way, so as to stay outside, and ends this share of a segment from
# the boundary; its own error is far less. At η > 0, as in some holes, it cannot come so near.
_SECANT, _ROUGH_SECANT = (0.99, 1e-5), (0.7, 0.08)
_FIRST_PLACE, _TRIES = 0.25, 3
_SHARP, _SHARPENINGS = 0.6, 5  # a polygon gets more points where it turns by this angle; how often


def crossings(
    problem: PlaneSolver, outside: PlaneSolution, ends: ComplexArray, tries: int = _TRIES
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


def curves(problem: PlaneSolver, found: Survey) -> tuple[list[ComplexArray], float]:
    """Return the boundary, with the longest curve first, and roughly the mass within it.

    Its points are those where it crosses the sides of the triangles. A curve with mass is passed on
    both its sides, so its outline is closed too. A sharp turn may be the mouth of a narrow gap
    between two parts, so it is looked at closer.
    """
    known: dict[tuple[int, int], complex] = {}
    for remaining in range(_SHARPENINGS, -1, -1):
        solution = found.solution
        chains = [x for x in found.chains if solution.found[x[:, 1]].any()]
        sides = [[(outer, inner) for outer, inner, _ in chain.tolist()] for chain in chains]
        if new := sorted({side for own in sides for side in own} - known.keys()):
            outer, inner = np.transpose(new)
            points = crossings(problem, solution[outer], solution.z[inner])
            is_at_end = np.isnan(points) & ~solution.outside[inner]
            known |= zip(new, np.where(is_at_end, solution.z[inner], points), strict=True)
        pieces = [np.array([known[side] for side in own]) for own in sides]
        marked = np.zeros(len(found.sides[0]), bool)
        for chain, piece in zip(chains, pieces, strict=True):
            steps = np.diff(found.window.places(piece))
            is_sharp = np.abs(np.angle(steps * np.roll(steps, 1).conj())) > _SHARP
            is_sharp &= (piece[0] == piece[-1] or np.arange(len(steps)) > 0) & (
                solution.height[chain[:-1, 0]] == 0
            )
            marked[chain[:-1, 2][is_sharp | np.roll(is_sharp, -1)]] = True
        if not (remaining and (points := found.midpoints(marked)).size):
            break
        found = found.with_points(problem, points)
    pieces = [_without_gaps(piece) for piece in pieces if np.isfinite(piece).sum() > 1]
    return sorted(pieces, key=lambda piece: -np.abs(np.diff(piece)).sum()), found.enclosed(chains)


def _without_gaps(piece: ComplexArray) -> ComplexArray:
    """Drop the sides along which S only bent sharply. A closed curve stays closed."""
    kept = piece[np.isfinite(piece)]
    return np.append(kept, kept[0]) if np.isnan(piece[[0, -1]]).all() else kept
