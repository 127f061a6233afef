"""One sheet of a curve at many real points inside its support, mostly in floats.

All roots of P(x, ·) at all points x are eigenvalues of companion matrices. Where just one root has
Im S > 0, it is the transform. Where several have, the root at x is the one whose tangent meets that
of the root chosen at the neighbouring point. A point at which floats cannot separate the roots, or
whose neighbours are too far away, is solved by analytic continuation in balls (`tracking.py`).

For many points this is done only along a chain of nodes, between which Newton's method fills in.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from flint import acb, acb_poly
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

from symrm.exact.state import current_bits
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.interpolation import hermite_cubic
from symrm.spectra.curves.tracking import Tracker
from symrm.spectra.spectrum import Point

#: Beyond this degree, eigenvalues in floats are slow and rarely separate the solutions.
MOST_SHEETS = 16
_ROUNDING = 2.0**-52
_LONG_ROUNDINGS = 4 * float(np.finfo(np.longdouble).eps)  # on some machines, as large as a float's
_GOAL = 1e-14  # for the relative error of Im S: a hundredth of the promised accuracy
_UNDERFLOW = 1e-300  # the error of a coefficient that is too small for floats
# Shares of the distance to the next root.
_DISC = 0.01  # the radius of a disc that is known to hold a root
_TANGENT_MISS = 0.05  # how far two tangents may pass each other

_STEP = 0.35  # between nodes, over the distance to a singular point
_CUTS = np.linspace(0, 1, 4)  # of a step that is longer
_MOST_NODES = 800  # a table is quicker than a longer chain
_FLOAT_STEPS = 3  # of Newton's method; they take the cubic's error of 1e-3 or less to rounding

#: Gives S at one offset, slowly and surely.
Track = Callable[[float], complex]


class _Table(NamedTuple):
    """Entry (i, j) of `floats + rest` is the coefficient of (offset/unit)ⁱ·Sʲ, up to `error`."""

    unit: float
    floats: FloatArray
    rest: FloatArray
    error: FloatArray

    def noise(self, rounding: float, scaled: FloatArray, values: ComplexArray) -> FloatArray:
        """Return the error of the equation if each of its terms has this relative error."""
        errors = self.error + rounding * np.abs(self.floats) + _UNDERFLOW
        sizes = polyval(np.abs(values), polyval(np.abs(scaled), errors), tensor=False)
        return np.asarray(sizes, float)


class Axis:
    """The sheet near one origin. It remembers the points that it has seen, as neighbours."""

    def __init__(self, tracker: Tracker, origin: Point) -> None:
        self.curve, self.origin = tracker.curve, origin
        singular = [*(point.ball() for point in tracker.on_axis), *tracker.upper]
        self._singular = np.array([complex(point - origin.ball()) for point in singular])
        self._tables: dict[tuple[float, int], _Table] = {}
        self._offsets, self._choices = np.empty(0), np.empty(0, int)
        self._roots, self._slopes = np.empty((2, 0, self.curve.degree // 2), complex)

    def heights(self, offsets: FloatArray, track: Track) -> FloatArray:
        """Return Im S at these offsets."""
        heights = np.full_like(offsets, np.nan)
        if len(offsets) > 4 and self.curve.degree <= MOST_SHEETS:
            with np.errstate(all="ignore"):
                table = self._table(offsets)
                values, _, gaps = self._on_sheet(table, offsets, track, {})
                heights = self._polish(table, offsets, values, gaps)
        for index in sorted(np.flatnonzero(np.isnan(heights)), key=lambda i: -abs(offsets[i])):
            heights[index] = track(float(offsets[index])).imag
        return heights

    def swept_heights(
        self, offsets: FloatArray, nodes: FloatArray, track: Track, known: dict[float, complex]
    ) -> FloatArray:
        """Return Im S, or NaN, from a `chain` of nodes around the offsets. S is known at some."""
        table = self._table(nodes)
        values, slopes, gaps = self._on_sheet(table, nodes, track, known)
        right = nodes.searchsorted(offsets)
        left = right - (nodes[right] > offsets)
        width, gap = nodes[right] - nodes[left], np.minimum(gaps[left], gaps[right])
        rise, first, last = (
            values[right] - values[left],
            slopes[left] * width,
            slopes[right] * width,
        )
        share = (offsets - nodes[left]) / (width + (left == right))
        guess = found = values[left] + hermite_cubic(share, rise, first, last)
        coefficients = polyval(offsets / table.unit, table.floats)
        for _ in range(_FLOAT_STEPS):
            residual, derivative = _with_derivative(coefficients, found)
            found = found - residual / derivative
        # The two tangents, the cubic and the solution must all be close beside other solutions.
        miss = np.abs((first + last) / 2 - rise) + np.abs(found - guess)
        found[~(miss < _TANGENT_MISS * gap)] = np.nan
        return self._polish(table, offsets, found, gap / 2)

    def chain(self, points: FloatArray, is_wanted: BoolArray) -> FloatArray | None:
        """Add nodes between some neighbours, until each step is short for its singular points."""
        low, high, nodes = points[:-1][is_wanted], points[1:][is_wanted], [points]
        while low.size:
            is_long = (high - low) / self._clearance((low + high) / 2) > _STEP
            cuts = low[is_long, None] + (high - low)[is_long, None] * _CUTS
            cuts[:, -1] = high[is_long]
            low, high = cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
            nodes.append(cuts[:, 1:-1].ravel())
            if sum(map(len, nodes)) > _MOST_NODES:
                return None
        return np.array(sorted(set(np.concatenate(nodes).tolist())))  # `unique` imports numpy.ma

    def _clearance(self, offsets: FloatArray) -> FloatArray:
        return np.abs(offsets - self._singular[:, None]).min(axis=0, initial=np.inf)

    def _table(self, offsets: FloatArray) -> _Table:
        unit = math.ldexp(1, math.frexp(np.abs(offsets).max())[1])
        if (key := (unit, current_bits())) not in self._tables:
            shift = acb_poly([self.origin.ball(), unit])
            parts = np.zeros((3, self.curve.z_degree + 1, self.curve.degree + 1))
            for j, row in enumerate(self.curve.rows(current_bits())):
                for i, ball in enumerate(row(shift).coeffs()):
                    nearest = float(ball.real)
                    parts[:, i, j] = nearest, float(ball.real - nearest), float(ball.rad())
            self._tables[key] = _Table(unit, *parts)
        return self._tables[key]

    def _on_sheet(
        self, table: _Table, offsets: FloatArray, track: Track, known: dict[float, complex]
    ) -> tuple[ComplexArray, ComplexArray, FloatArray]:
        """Return S, S′ and the distance to the next solution; NaN where floats fail."""
        roots, slopes, gaps = self._upper_roots(table, offsets)
        found, choices = gaps[:, 0] > 0, np.zeros(len(offsets), int)
        choices[found] = self._choose(offsets[found], roots[found], slopes[found], track, known)
        chosen = np.arange(len(offsets)), choices
        return np.where(found, roots[chosen], np.nan), slopes[chosen], gaps[chosen]

    def _upper_roots(
        self, table: _Table, offsets: FloatArray
    ) -> tuple[ComplexArray, ComplexArray, FloatArray]:
        """Return the solutions above the axis, padded with NaN; their slopes; and their
        distances to other solutions, which are 0 unless floats have separated them all."""
        degree, scaled = self.curve.degree, offsets / table.unit
        # Axes: power of S, point, solution.
        coefficients, rates = _with_derivative(table.floats[..., None, None], scaled[:, None])
        companions = np.tile(np.eye(degree, k=-1), (len(offsets), 1, 1))
        companions[:, 0] = -(coefficients[-2::-1, :, 0] / coefficients[-1, :, 0]).T
        roots = np.linalg.eigvals(np.nan_to_num(companions, posinf=0, neginf=0)).astype(complex)

        # Discs of radius degree·|P(s)/P'(s)| each hold a solution; if disjoint, they hold them all.
        residual, derivative = _with_derivative(coefficients, roots)
        roundings = 4 * (len(table.floats) + degree) * _ROUNDING
        residual = np.abs(residual) + table.noise(roundings, scaled[:, None], roots)
        gaps = _gaps(roots)
        gaps *= (degree * residual < _DISC * gaps * np.abs(derivative)).all(axis=1, keepdims=True)
        slopes = -polyval(roots, rates, tensor=False) / derivative / table.unit
        upper = np.arange(len(roots))[:, None], np.argsort(-roots.imag, axis=1)[:, : degree // 2]
        roots, slopes, gaps = roots[upper], slopes[upper], gaps[upper]
        return np.where(roots.imag > 0, roots, np.nan), slopes, gaps * (roots.imag > 0)

    def _choose(
        self,
        offsets: FloatArray,
        roots: ComplexArray,
        slopes: ComplexArray,
        track: Track,
        known: dict[float, complex],
    ) -> NDArray[np.intp]:
        """Return the index, at each point, of the solution that lies on the sheet."""
        choices = np.where(np.isnan(roots[:, 1:]).all(axis=1), 0, -1)
        if not choices.any():
            return choices
        for offset, value in known.items():
            for k in np.flatnonzero(offsets == offset).tolist():
                choices[k] = np.nanargmin(np.abs(roots[k] - value))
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
        short = steps < self._clearance(middles)
        # The tangents from both ends must meet halfway, far from any other solution.
        half = steps[:, None] / 2
        left, right = roots[:-1] + half * slopes[:-1], roots[1:] - half * slopes[1:]
        gaps = _gaps(roots)
        before, after = np.minimum(_gaps(left), gaps[:-1]), np.minimum(_gaps(right), gaps[1:])
        room = np.minimum(before[:, :, None], after[:, None])
        moved = np.abs(roots[:-1, :, None] - roots[1:, None])
        miss = np.abs(left[:, :, None] - right[:, None])
        return short[:, None, None] & (miss < _TANGENT_MISS * room) & (moved < 0.5 * room)

    def _polish(
        self, table: _Table, offsets: FloatArray, values: ComplexArray, gaps: FloatArray
    ) -> FloatArray:
        """Return Im S after a Newton step in long floats or else in balls, or NaN if that leaves
        it short of nearly a float's precision."""
        scaled = offsets / table.unit
        long = polyval(
            scaled.astype(np.longdouble), table.floats.astype(np.longdouble) + table.rest
        )
        residual = polyval(values.astype(np.clongdouble), long, tensor=False).astype(complex)
        derivative = _with_derivative(long.astype(float), values)[1]
        steps = residual / derivative
        noise = table.noise(_LONG_ROUNDINGS, scaled, values) / np.abs(derivative)
        rows, centre = self.curve.rows(current_bits()), acb(self.origin.ball())
        for k in np.flatnonzero(np.isfinite(values) & ~(noise < _GOAL / 2 * values.imag)).tolist():
            point, value = centre + float(offsets[k]), acb(complex(values[k]))
            polynomial = acb_poly([row(point) for row in rows])
            step = polynomial(value) / polynomial.derivative()(value)
            steps[k], noise[k] = complex(step), float(step.rad())
        # The next step would be about step²·Σ 1/(distance to another solution).
        heights = (values - steps).imag
        error = np.abs(steps) ** 2 * self.curve.degree / gaps + noise
        return np.where(error < _GOAL * heights, heights, np.nan)


def _with_derivative(coefficients: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a polynomial and its derivative by Horner's rule; the powers are the first axis."""
    value = coefficients[-1] + (derivative := 0 * x)
    for coefficient in coefficients[-2::-1]:
        derivative, value = derivative * x + value, value * x + coefficient
    return value, derivative


def _gaps(roots: ComplexArray) -> FloatArray:
    """Return the distance from each root to the nearest other in its row; NaN is no root."""
    gaps = np.full(roots.shape, np.inf)
    for k in range(roots.shape[1]):
        distances = np.abs(roots - roots[:, k, None])
        distances[:, k] = np.inf
        np.fmin(gaps, distances, out=gaps)
    return gaps
