"""One sheet of a curve at many real points inside its support, mostly in floats.

All roots of P(x, ·) at all points x are eigenvalues of companion matrices. Where just one root has
Im S > 0, it is the transform. Where several have, the root at x is the one whose tangent meets that
of the root chosen at the neighbouring point. A point at which floats cannot separate the roots, or
whose neighbours are too far away, is solved by analytic continuation in balls (`tracking.py`).
"""

from collections.abc import Callable

import numpy as np
from flint import acb, acb_poly
from numpy.polynomial.polynomial import polyder, polyval
from numpy.typing import NDArray

from symrm.exact.state import current_bits
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.spectra.curves.tracking import Tracker
from symrm.spectra.spectrum import Point

_MOST_SHEETS = 16  # beyond this, eigenvalues in floats are slow and rarely separate the solutions
_ROUNDING = 2.0**-52
_UNDERFLOW = 1e-300  # the error of a coefficient that is too small for floats
# Shares of the distance to the next root.
_DISC = 0.01  # the radius of a disc that is known to hold a root
_TANGENT_MISS = 0.05  # how far two tangents may pass each other


class Axis:
    """The sheet near one origin. It remembers the points that it has seen, as neighbours."""

    def __init__(self, tracker: Tracker, origin: Point) -> None:
        self.curve, self.origin = tracker.curve, origin
        singular = [*(point.ball() for point in tracker.on_axis), *tracker.upper]
        self._singular = np.array([complex(point - origin.ball()) for point in singular])
        self._offsets, self._choices = np.empty(0), np.empty(0, int)
        self._roots, self._slopes = np.empty((2, 0, self.curve.degree // 2), complex)

    def heights(self, offsets: FloatArray, track: Callable[[float], complex]) -> FloatArray:
        """Return Im S at these offsets. `track` gives S at one offset, slowly and surely."""
        heights = np.full_like(offsets, np.nan)
        if len(offsets) > 4 and self.curve.degree <= _MOST_SHEETS:
            with np.errstate(all="ignore"):
                roots, slopes, gaps = self._upper_roots(offsets)
                found = np.flatnonzero(gaps[:, 0] > 0)
                chosen = found, self._choose(offsets[found], roots[found], slopes[found], track)
                heights[found] = self._polish(offsets[found], roots[chosen], gaps[chosen])
        for index in sorted(np.flatnonzero(np.isnan(heights)), key=lambda i: -abs(offsets[i])):
            heights[index] = track(float(offsets[index])).imag
        return heights

    def _upper_roots(self, offsets: FloatArray) -> tuple[ComplexArray, ComplexArray, FloatArray]:
        """Return the solutions above the axis, padded with NaN; their slopes; and their
        distances to other solutions, which are 0 unless floats have separated them all."""
        degree, unit = self.curve.degree, float(np.abs(offsets).max())
        shift = acb_poly([self.origin.ball(), unit])
        table, error = np.zeros((2, self.curve.z_degree + 1, degree + 1))
        for j, row in enumerate(self.curve.rows(current_bits())):
            for i, ball in enumerate(row(shift).coeffs()):
                table[i, j], error[i, j] = float(ball.real), float(ball.rad())
        error += 4 * (len(table) + degree) * _ROUNDING * np.abs(table) + _UNDERFLOW
        scaled = offsets / unit
        coefficients = polyval(scaled, table)[..., None]  # axes: power of S, point, solution
        companions = np.tile(np.eye(degree, k=-1), (len(offsets), 1, 1))
        companions[:, 0] = -(coefficients[-2::-1, :, 0] / coefficients[-1, :, 0]).T
        roots = np.linalg.eigvals(np.nan_to_num(companions, posinf=0, neginf=0)).astype(complex)

        # Discs of radius degree·|P(s)/P'(s)| each hold a solution; if disjoint, they hold them all.
        def at_roots(rows: ComplexArray) -> ComplexArray:
            return polyval(roots, rows, tensor=False)

        noise = polyval(np.abs(scaled), error)[..., None]
        derivative = at_roots(polyder(coefficients))
        residual = np.abs(at_roots(coefficients)) + polyval(np.abs(roots), noise, tensor=False)
        gaps = _gaps(roots)
        gaps *= (degree * residual < _DISC * gaps * np.abs(derivative)).all(axis=1, keepdims=True)
        slopes = -at_roots(polyval(scaled, polyder(table))[..., None]) / derivative / unit
        order = np.argsort(-roots.imag, axis=1)[:, : degree // 2]
        roots, slopes, gaps = (np.take_along_axis(a, order, axis=1) for a in (roots, slopes, gaps))
        return np.where(roots.imag > 0, roots, np.nan), slopes, gaps * (roots.imag > 0)

    def _choose(
        self,
        offsets: FloatArray,
        roots: ComplexArray,
        slopes: ComplexArray,
        track: Callable[[float], complex],
    ) -> NDArray[np.intp]:
        """Return the index, at each point, of the solution that lies on the sheet."""
        choices = np.where(np.isnan(roots[:, 1:]).all(axis=1), 0, -1)
        if not choices.any():
            return choices
        order = np.argsort(np.concatenate([offsets, self._offsets]))
        new = np.argsort(order)[: len(offsets)]
        offsets, roots, slopes, choices = (
            np.concatenate(pair)[order]
            for pair in (
                (offsets, self._offsets),
                (roots, self._roots),
                (slopes, self._slopes),
                (choices, self._choices),
            )
        )
        links = self._links(offsets, roots, slopes)
        forward, backward = (
            np.where(links.sum(axis) == 1, links.argmax(axis), -1).tolist() for axis in (2, 1)
        )
        chosen = choices.tolist()
        for k in reversed(range(len(backward))):
            if chosen[k] < 0 <= chosen[k + 1]:
                chosen[k] = backward[k][chosen[k + 1]]
        for k in range(len(chosen)):
            if chosen[k] < 0 and k:
                chosen[k] = forward[k - 1][chosen[k - 1]]
            if chosen[k] < 0:
                chosen[k] = int(np.nanargmin(np.abs(roots[k] - track(float(offsets[k])))))
        self._offsets, self._roots, self._slopes = offsets, roots, slopes
        self._choices = np.array(chosen)
        return self._choices[new]

    def _links(self, offsets: FloatArray, roots: ComplexArray, slopes: ComplexArray) -> FloatArray:
        """Tell, for each step, which solution before it continues as which one after it."""
        steps, middles = np.diff(offsets), (offsets[1:] + offsets[:-1]) / 2
        short = steps < np.abs(middles[:, None] - self._singular).min(axis=1, initial=np.inf)
        # The tangents from both ends must meet halfway, far from any other solution.
        half = steps[:, None] / 2
        left, right = roots[:-1] + half * slopes[:-1], roots[1:] - half * slopes[1:]
        room = np.minimum(_gaps(left)[:, :, None], _gaps(right)[:, None])
        room = np.minimum(
            room, np.minimum(_gaps(roots[:-1])[:, :, None], _gaps(roots[1:])[:, None])
        )
        moved = np.abs(roots[:-1, :, None] - roots[1:, None])
        miss = np.abs(left[:, :, None] - right[:, None])
        return short[:, None, None] & (miss < _TANGENT_MISS * room) & (moved < 0.5 * room)

    def _polish(self, offsets: FloatArray, values: ComplexArray, gaps: FloatArray) -> FloatArray:
        """Return Im S after a Newton step in balls, or NaN if that leaves it short of a float's
        precision."""
        rows, centre = self.curve.rows(current_bits()), acb(self.origin.ball())
        steps, noise = [], []
        for offset, value in zip(offsets.tolist(), map(acb, values.tolist()), strict=True):
            point = centre + offset
            polynomial = acb_poly([row(point) for row in rows])
            step = polynomial(value) / polynomial.derivative()(value)
            steps.append(complex(step))
            noise.append(float(step.rad()))
        # The next step would be about step²·Σ 1/(distance to another solution).
        heights = (values - steps).imag
        error = np.abs(steps) ** 2 * self.curve.degree / gaps + noise
        return np.where(error < _ROUNDING * heights, heights, np.nan)


def _gaps(roots: ComplexArray) -> FloatArray:
    """Return the distance from each root to the nearest other in its row; NaN is no root."""
    distances = np.abs(roots[:, :, None] - roots[:, None])
    distances[np.isnan(distances) | np.eye(roots.shape[1], dtype=bool)] = np.inf
    return distances.min(axis=2)
