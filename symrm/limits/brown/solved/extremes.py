"""The point of a support that is farthest from an origin, or else farthest to the right.

Call that distance the *height*. The highest corners of the outline are moved up to the true summit:
by rays from outside where the boundary is seen from above, and by the poles of S′ at the end of a
curve with mass, which rays would miss.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symrm.dyson.plane.solution import PlaneSolution, PlaneSolver
from symrm.errors import AccuracyError
from symrm.limits.brown.measure import Height
from symrm.limits.brown.solved.outline import crossings
from symrm.numerics.arrays import ComplexArray, FloatArray

_RIVALS = 3  # local maxima of the outline that are followed
_RAYS = 4  # on each side of the middle one; so each zoom narrows the fan that many times
_SMOOTH, _LEAP = 0.1, 8  # if a parabola fits all hits to this share, it narrows so much more
_MOST_FANS = 60  # with those that only move along the boundary, or step back from it
_LEVEL = 1e-8  # of a step of the outline; neighbouring rays that end this level are on the summit
_NARROWEST = 1e-7  # of that step; on a cusp they never do
_FALLING = 0.8  # at half the distance the margin is a half, or 0.71 beyond the end of a curve
_SAME = 1e-3  # of a usual step; where an outline turns back on a curve, it has a corner twice
_HAIRPIN = 3  # an outline that turns by this angle goes back along the same curve
_FARTHEST, _NEAREST = 0.02, 1e-7  # of the size: the first and the last distance from the end
_APPROACH = 0.2  # the share of the distance that each step leaves
_STENCIL = np.array([0.99, 1.01, 1.98, 2.02])  # two pairs of points, in units of that distance
_MOST_STEPS = 20


class View(NamedTuple):
    """A point z of an outline stands for the point image(z), whose height counts."""

    of_image: Height
    image: Callable[[ComplexArray], ComplexArray] = np.asarray

    def height(self, z: ComplexArray) -> FloatArray:
        return self.of_image(self.image(z))

    def upwards(self, z: complex, step: float) -> complex:
        """Return the direction in which the height rises at the image of z."""
        right, above, here = self.of_image(self.image(np.array([z])) + step * np.array([1, 1j, 0]))
        return complex(np.exp(1j * np.angle(complex(right - here, above - here))))


class _Peak(NamedTuple):
    """A corner of the outline, with its sides as steps towards it."""

    z: complex
    sides: ComplexArray

    @property
    def step(self) -> float:
        return float(np.abs(self.sides).max())


def highest(
    solver: PlaneSolver,
    outline: list[ComplexArray],
    view: View,
    near: PlaneSolution,
    *,
    has_curves: bool = False,
) -> complex:
    """Return the highest point within an outline. `near` holds solutions about it."""
    height, peaks = view.height, list[_Peak]()
    for curve in outline:
        steps = np.abs(np.diff(curve))
        corners = curve[:-1][steps > _SAME * np.median(steps)]
        neighbours = np.column_stack([np.roll(corners, 1), np.roll(corners, -1)])
        is_peak = height(corners) >= height(neighbours.ravel()).reshape(-1, 2).max(axis=1)
        peaks += map(_Peak, corners[is_peak], (corners[:, None] - neighbours)[is_peak])
    heights = height(np.array([peak.z for peak in peaks]))
    rivals = [k for k in np.argsort(-heights) if heights[k] + peaks[k].step / 2 > heights.max()]
    size, tops = np.abs(np.concatenate(outline)).max(), []
    for peak in (peaks[k] for k in rivals[:_RIVALS]):
        is_end = np.pi - abs(np.angle(peak.sides[0] * peak.sides[1].conj())) > _HAIRPIN
        end = _end_of_curve(solver, peak, size, near) if has_curves and is_end else None
        if end is None or np.diff(height(np.array([peak.z, end])))[0] < -_NEAREST * size:
            end = _summit(solver, peak, view, near, size)
        tops.append(end)
    return complex(tops[height(np.array(tops)).argmax()])


def _summit(
    solver: PlaneSolver, peak: _Peak, view: View, near: PlaneSolution, size: float
) -> complex:
    """Cast a fan of parallel rays down at the highest point so far, and zoom in on the best hit."""
    top, width, reach, level = peak.z, peak.step, peak.step, _LEVEL * peak.step
    record = -np.inf  # a fan moves on only while it rises; its outer rays may just be more exact
    for _ in range(_MOST_FANS):
        up = view.upwards(top, peak.step / _RAYS)
        targets = top + 1j * up * width * np.arange(-_RAYS, _RAYS + 1) / _RAYS
        near = solver.locate(targets + up * reach, near)
        if not (near.found & ~near.inside).all():  # the rays must start outside
            reach *= 2
            continue
        hits = crossings(solver, near, targets - up * reach / 2)
        heights = np.full(len(hits), -np.inf)
        heights[np.isfinite(hits)] = view.height(hits[np.isfinite(hits)])
        # On a level rim, as on a circle, another ray beats the middle one only by its rounding.
        best = _RAYS if heights[_RAYS] >= heights.max() - level / _RAYS else int(heights.argmax())
        top = top if np.isnan(hits[best]) else complex(hits[best])
        if best in (0, 2 * _RAYS) and heights[best] > max(heights[_RAYS], record) + level:
            record = heights[best]
            continue  # the summit may lie beside the fan
        is_level = heights[max(best - 1, 0) : best + 2].min() > heights[best] - level
        is_level &= width < peak.step / _RAYS  # longer rays do not end within rounding
        vertex = _vertex(hits, heights, best)
        top, zoom = (top, _RAYS) if vertex is None else (vertex, _RAYS * _LEAP)
        if is_level or width < _NARROWEST * peak.step:
            if _is_on_boundary(solver, top, up * reach / _RAYS, near):
                return top
            break
        width, reach = width / zoom, reach / zoom
    if abs(top) < _NEAREST * size:  # a corner at the constant term, where the equation is singular
        return 0j
    raise AccuracyError(f"The boundary of this Brown measure could not be followed near {top:.6g}.")


def _vertex(hits: ComplexArray, heights: FloatArray, best: int) -> complex | None:
    """Return the top of the parabola through the best hit and its neighbours, if all lie on it."""
    if not (0 < best < len(hits) - 1 and np.isfinite(heights).all()):
        return None
    bends = np.diff(heights, 2)
    if not (np.abs(bends - bends[best - 1]) < -_SMOOTH * bends[best - 1]).all():
        return None
    before, middle, after = hits[best - 1 : best + 2]
    place = (heights[best - 1] - heights[best + 1]) / (2 * bends[best - 1])
    return complex(middle + place * (after - before + place * (after - 2 * middle + before)) / 2)


def _is_on_boundary(solver: PlaneSolver, z: complex, step: complex, near: PlaneSolution) -> bool:
    """Tell whether a step back leads inside, or else the margin falls to 0, as at a curve."""
    found = solver.locate(z + step * np.array([-1, 1, 2]), near)
    is_falling = 0 < found.margin[1] < _FALLING * found.margin[2]
    return bool(not found.inside[1] and (found.inside[0] or is_falling))


def _end_of_curve(
    solver: PlaneSolver, peak: _Peak, size: float, near: PlaneSolution
) -> complex | None:
    """Return the point e beyond which S′ is like (z − e)^(−α), or None if the support has a width.

    There S′/S″ = (e − z)/α, so a secant of that quotient meets 0 at e.
    """
    end, away = peak.z, complex(peak.sides[0] / abs(peak.sides[0])) * _FARTHEST * size
    for _ in range(_MOST_STEPS):
        near = solver.locate(end + away * _STENCIL, near)
        if not (near.found & ~near.inside).all():
            return None
        z, slopes = near.z.reshape(2, 2).T, near.derivative.reshape(2, 2).T
        quotients, middles = (z[1] - z[0]) / np.log(slopes[1] / slopes[0]), z.mean(axis=0)
        root = middles[0] - quotients[0] * (middles[1] - middles[0]) / (quotients[1] - quotients[0])
        # While the estimate still moves by a fair share of the distance, no step is taken nearer.
        is_steady, end = abs(root - end) < abs(away) / 2, complex(root)
        if is_steady and abs(away) < _NEAREST * size:
            return end
        away *= _APPROACH if is_steady else 1
    return None
