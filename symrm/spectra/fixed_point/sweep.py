"""A density at a few thousand points, with no search for the support.

Newton's method solves at a few of the points, the *nodes*. Every other point is settled in one of
two ways, or gets more nodes around it:

- Between two nodes in gaps that have the same level of the distribution function, it is 0.
- In a bulk, u is predicted from the nodes. The residual of the equation at the point then gives S
  to second order, and Im u ≥ 0 shows that this is the true solution. On a fine grid that
  tiny correction is itself smooth, so it is found at a few of the points and interpolated.
"""

import math

import numpy as np

from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.bulk_prediction import BulkPredictor, PredictedValue
from symrm.numerics.interpolation import local_quintic
from symrm.numerics.newton.continuation import try_guess
from symrm.numerics.newton.step import batches, float_step
from symrm.numerics.rounding import ROUNDING
from symrm.spectra.fixed_point.grid import LEVEL_ROUNDING
from symrm.spectra.fixed_point.system import System
from symrm.spectra.pointwise import MARGIN, sharp_height

_FIRST_NODES, _FIRST_IF_COSTLY = 32, 24  # enough for most of a bulk; a further round costs ten
_COSTLY = 50  # unknowns, from which on the work at each node outweighs that of a round
_WORK_VECTORS = 8  # of the size of u, that a prediction holds at once
_ROUNDS, _MOST_NODES = 5, 250  # a law that needs more is better served by its table
_DOUBTS = np.array([1e-5, 1e-3, 1e-2, 0.1])  # a run of open points gets a node, and one for each
_JUST_ABOVE = 0.01  # of the distance to the next point: the height from which a first guess comes
_SLOPE_GOAL = 1e-7  # for an iterative solve; the predictions rest on the slopes too
_CAUTION = 5  # two interpolants share some of their errors, so their difference understates those
_FAIR_GUESS = 0.01  # a prediction with a larger doubt is no better than a neighbour's solution
_LIFT = 0.3  # of the distance to a point: so far a real solution is moved into the half-plane
_SAMPLE_STRIDE = 4  # one point in so many is corrected first, and may serve those between
_WORTH_SAMPLING = 1500  # points times unknowns, whose correction costs more than interpolating
_WIDEST_SPAN = 1.5  # of six samples, over that of two nodes; a wider one may miss a rise
_INDEFINITE = 1e-6  # relative to u, far above the error of a prediction that counts


class Sweep:
    """`x` is increasing, and `heights` is Im S there: NaN until it has the accuracy."""

    def __init__(self, system: System, x: FloatArray, accuracy: float) -> None:
        self._system, self._x, self._goal = system, x, accuracy / MARGIN
        self.heights, self._is_open = np.full(len(x), np.nan), np.ones(len(x), bool)
        self._is_node = np.zeros(len(x), bool)
        self._value = np.full(len(x), np.nan, complex)
        # These have a meaning at the nodes alone. The level is NaN in a bulk.
        self._u, self._slope = np.empty((2, len(x), system.unknowns), complex)
        self._derivative = np.empty(len(x), complex)
        self._level, self._noise = np.empty((2, len(x)))
        self._units = np.empty(self._u.shape)

    def run(self) -> FloatArray:
        """Return the density, or NaN where floats do not settle it soon."""
        count = _FIRST_IF_COSTLY if self._system.unknowns > _COSTLY else _FIRST_NODES
        first = np.linspace(0, len(self._x) - 1, min(count, len(self._x))).round().astype(int)
        spacing = np.diff(self._x, prepend=-np.inf, append=np.inf)
        room = np.minimum(np.minimum(spacing[first], spacing[first + 1]), self._system.scale)
        self._solve(first, self._system.guess_from_above(self._x[first], _JUST_ABOVE * room))
        if 2 * np.isnan(self.heights[first]).sum() >= len(first) or not self._is_node.any():
            return self.heights / math.pi  # floats fail on much of this law, or underflow
        for _ in range(_ROUNDS):
            self._settle_gaps()
            if not (rows := np.flatnonzero(self._is_open)).size:
                break
            self._predictor = self._predictor_from_nodes()
            prediction = self._settle_bulks(rows)
            is_new = self._next_nodes(rows := np.flatnonzero(self._is_open), prediction)
            if not 0 < is_new.sum() < _MOST_NODES - self._is_node.sum():
                break
            self._solve(rows[is_new], self._guess(rows[is_new], prediction[is_new]))
        self._settle_gaps()
        return self.heights / math.pi

    def _solve(self, rows: np.ndarray, guess: ComplexArray) -> None:
        """A point at which this fails is not followed from above, as it may be singular."""
        step, found = try_guess(self._system, self._x[rows] + 0j, guess, _SLOPE_GOAL)
        self._is_open[rows], rows, step = False, rows[found], step[found]
        x, estimate = self._x[rows], (step.value, step.derivative, step.error)
        self.heights[rows] = sharp_height(x, estimate, self._goal)
        self._u[rows], self._slope[rows], self._units[rows] = step.u, step.slope, step.weights
        self._value[rows], self._derivative[rows] = step.value, step.derivative
        self._level[rows], self._noise[rows] = np.nan, step.error.imag
        if (in_gap := self.heights[rows] == 0).any():
            self._level[rows[in_gap]] = self._system.level(step.u[in_gap].real, x[in_gap])
        self._is_node[rows] = (step.value.imag > 0) | np.isfinite(self._level[rows])

    def _neighbours(self, rows: np.ndarray) -> np.ndarray:
        """Return the nodes before and after some points; the outermost ones stand for both."""
        nodes = np.flatnonzero(self._is_node)
        return nodes[(nodes.searchsorted(rows) - [[1], [0]]).clip(0, len(nodes) - 1)]

    def _settle_gaps(self) -> None:
        before, after = self._neighbours(rows := np.flatnonzero(self._is_open))
        low, high = self._level[before], self._level[after]
        empty = rows[(before < after) & (np.abs(high - low) < LEVEL_ROUNDING * (1 + np.abs(low)))]
        self.heights[empty], self._is_open[empty] = 0, False

    def _predictor_from_nodes(self) -> BulkPredictor:
        at = np.flatnonzero(self._is_node)
        u = np.column_stack([self._u[at], self._value[at]])
        slope = np.column_stack([self._slope[at], self._derivative[at]])
        return BulkPredictor(self._x[at], np.isfinite(self._level[at]), u, slope, self._units[at])

    def _settle_bulks(self, rows: np.ndarray) -> PredictedValue:
        """Return the predictions at the points that stay open.

        With θ = Im S/|S|, which vanishes at an edge, all errors of the density grow like 1/θ².
        """
        prediction, sides = self._predictor.values(self._x[rows]), self._neighbours(rows)
        value, doubt, slope_doubt = prediction.value, prediction.doubt, prediction.slope_doubt
        tilt, beside = value.imag / np.abs(value), self._value[sides]
        noise = (self._noise[sides] * beside.imag / np.abs(beside) ** 2).max(axis=0)
        noise += ROUNDING * np.abs(self._x[rows] * prediction.derivative.imag / value) * tilt
        allowed = np.where(tilt > 0, self._goal * tilt**2, 0)
        is_near = _CAUTION * doubt * (doubt + slope_doubt) < allowed
        is_near &= noise <= allowed
        is_sampled = is_near & (rows % _SAMPLE_STRIDE == 0)
        if is_near.sum() * self._system.unknowns > _WORTH_SAMPLING:
            self._correct(rows, prediction, allowed, is_sampled)
            self._interpolate(rows, prediction, np.diff(self._x[sides], axis=0)[0] * is_near)
            is_near &= ~is_sampled & self._is_open[rows]
        self._correct(rows, prediction, allowed, is_near)
        return prediction[self._is_open[rows]]

    def _correct(
        self, rows: np.ndarray, prediction: PredictedValue, allowed: FloatArray, some: BoolArray
    ) -> None:
        chosen = np.flatnonzero(some)
        for run in batches(self._system, len(chosen), _WORK_VECTORS * self._system.unknowns):
            own, at = prediction[chosen[run]], rows[chosen[run]]
            u, slope = self._predictor.solutions(self._x[at])
            found, defect = self._corrected(u, slope, self._x[at] + 0j)
            # Where a prediction is worse than its doubt says, so is its slope.
            miss = np.maximum(np.abs(own.value / found - 1), defect)
            slope_miss = own.slope_doubt * np.maximum(miss / (own.doubt + ROUNDING), 1)
            good = _CAUTION * miss * (miss + slope_miss) < allowed[chosen[run]]
            good &= self._system.is_positive(u.imag, _INDEFINITE * np.abs(u))
            self._accept(at[good], found[good])

    def _interpolate(self, rows: np.ndarray, prediction: PredictedValue, room: FloatArray) -> None:
        """Interpolate the corrections, which rise and fall once in the `room` between two nodes.

        A prediction may have a faint spurious pole between two samples. So its difference from
        the second interpolant, which is known everywhere, must be interpolated just as well.
        """
        predicted, known = prediction.value, np.tile(np.where(self._is_node, 0j, np.nan), (2, 1))
        known[:, rows] = np.array([self._value[rows], prediction.other_value]) - predicted
        samples = self._x[::_SAMPLE_STRIDE], known[:, ::_SAMPLE_STRIDE]
        (correction, difference), (error, _), span = local_quintic(*samples, self._x[rows])
        error += np.abs(difference - known[1, rows])
        good = self._is_open[rows] & (span < _WIDEST_SPAN * room)
        good &= _CAUTION * error < self._goal * predicted.imag
        self._accept(rows[good], (predicted + correction)[good])

    def _accept(self, rows: np.ndarray, values: ComplexArray) -> None:
        self._value[rows], self.heights[rows], self._is_open[rows] = values, values.imag, False

    def _corrected(
        self, u: ComplexArray, slope: ComplexArray, z: ComplexArray
    ) -> tuple[ComplexArray, FloatArray]:
        """As the system's `corrected_value`, with a whole Newton step if that gives nothing."""
        value, defect = self._system.corrected_value(u, slope, z)
        if np.isnan(value).all():
            step = float_step(self._system, u, z)
            value = np.where(step.error.imag <= self._goal * step.value.imag, step.value, np.nan)
            defect = step.norm(step.correction) / step.norm(u)
        return np.where(self._system.is_allowed(value, z), value, np.nan), defect

    def _next_nodes(self, rows: np.ndarray, prediction: PredictedValue) -> BoolArray:
        """Spread some over each run of open points. Beyond an edge, the nearest point is enough."""
        is_new, doubt = np.zeros(len(rows), bool), prediction.doubt
        beyond = (prediction.value.imag == 0) & (doubt < _FAIR_GUESS)
        follows_bulk = np.isnan(self._level[self._neighbours(rows)[0]])
        cuts = np.flatnonzero((np.diff(rows) > 1) | np.diff(beyond)) + 1
        for run in np.split(np.arange(len(rows)), cuts) if rows.size else ():
            if beyond[run[0]]:
                is_new[run[0] if follows_bulk[run[0]] else run[-1]] = True
            else:
                count = 1 + _DOUBTS.searchsorted(doubt[run].max())
                is_new[run[np.arange(1, count + 1) * len(run) // (count + 1)]] = True
        return is_new

    def _guess(self, rows: np.ndarray, prediction: PredictedValue) -> ComplexArray:
        """Take the prediction, or else the mean of the neighbours, which must not be real."""
        sides = self._neighbours(rows)
        rise = _LIFT * np.abs(self._x[sides] - self._x[rows]) * np.isfinite(self._level[sides])
        mean = (self._u[sides] + 1j * rise[..., None] * self._slope[sides]).mean(axis=0)
        predicted = self._predictor.solutions(self._x[rows])[0]
        return np.where(prediction.doubt[:, None] < _FAIR_GUESS, predicted, mean)
