"""Gaussian integrals of any activation, on panels that follow its kinks."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from symrm.errors import InputError, UnsupportedError
from symrm.exact.arrays import Floats
from symrm.matrices.activations import Activation
from symrm.matrices.activations.panels import smooth_edges
from symrm.numerics.panels import gauss_rule

_AROUND_A_KINK = np.array([-8, -5, -3, -1.5, 0, 1.5, 3, 5, 8])
_NODES = 16  # on each panel
_BATCH = 16  # Hermite functions at a time; it divides their number
_PAIRS, _ROWS = 64, 256  # integrals, and rows of a double one, whose nodes are held at once

# Distances are in standard deviations.
_WIDEST = 37.0  # the Gaussian density underflows just beyond
_PROBE_STEP = 0.247  # no round number, so that the probes miss the zeros of a periodic function
_LEAST_REACH, _MARGIN = 9, 0.5  # that of a bounded function, and what is added to any
_PRODUCT_REACH = 0.75  # of the reach of one factor, since a product falls as fast as a square
_HEADROOM = 1.5  # the panels go this far past the reach, for the corner of a double integral
# The widths of panels: under Hermite functions, whose wavelength is about 6/√order; on the outer
# axis of a double integral; and on any other.
_HERMITE_PANEL, _WAVES, _OUTER_PANEL, _PANEL = 1.5, 10, 2, 3

# Shares of the peak of |σ|·√density: its rounding, and the most that may be left at the ends.
_ROUNDING, _TAIL = 1e-15, 1e-9
_VANISHING = 1e-100  # a function with no larger tail is 0, and its shares say nothing
_TINY = 1e-300  # stands for a norm of 0
_UNSEEN = 2.0**-60  # of the largest norm: at a smaller one, no feature shows in the kernel

_BESIDE_A_KINK = np.array([1e-9, 1e-12])  # relative distances, at which slopes are compared
_STEEPER = 1.05  # the nearer slope of a bounded one exceeds the other by less


def _rule(edges: Floats) -> tuple[Floats, Floats]:
    """Return standard normal nodes and weights for the panels between edges, on the last axis."""
    nodes, _, weights = gauss_rule(_NODES)
    weights = weights / np.sqrt(2 * np.pi)
    width = np.diff(edges)[..., None]
    points = edges[..., :-1, None] + width * nodes
    shape = (*edges.shape[:-1], -1)
    return points.reshape(shape), (width * weights * np.exp(-(points**2) / 2)).reshape(shape)


def _within(points: Floats, scale: Floats, reach: float, centre: Floats | float = 0.0) -> Floats:
    """Return (points − centre)/scale as far as it is within ±reach; rows are padded by ±reach."""
    start = np.searchsorted(points, centre - reach * scale)
    count = (np.searchsorted(points, centre + reach * scale) - start).max()
    chosen = points.take(start[:, None] + np.arange(count), mode="clip")
    with np.errstate(over="ignore"):
        scaled = (chosen - np.reshape(centre, (-1, 1))) / np.maximum(scale, _TINY)[:, None]
    return np.clip(scaled, -reach, reach)


def _grid(reach: float, step: float) -> Floats:
    return np.linspace(-reach, reach, 2 * int(np.ceil(reach / step)) + 1)


def _merged(grid: Floats, extra: Floats) -> Floats:
    return np.sort(np.hstack([np.broadcast_to(grid, (len(extra), grid.size)), extra]))


def _require_bounded_slope(activation: Activation, kinks: Floats) -> None:
    """Refuse a cusp such as √|t|: the mean square of its slope may be infinite."""
    steps = np.maximum(1, np.abs(kinks)) * _BESIDE_A_KINK[:, None] * [[[-1]], [[1]]]
    values = activation(kinks + steps)
    rises = np.abs(values - activation(kinks)) - _ROUNDING * np.abs(values)
    far, near = np.moveaxis(rises / np.abs(steps), 1, 0)
    # A kink that was found in floats is slightly off, so one side may show the other's slope.
    if (steep := near.max(axis=0) > _STEEPER * np.abs(far).max(axis=0)).any():
        raise UnsupportedError(
            f"The tangent kernel needs an activation of bounded slope, but {activation.name} has "
            f'none near {kinks[steep][0]:g}. Use trained="output", or round off that point.'
        )


@lru_cache(maxsize=64)
def _panel_edges(activation: Activation, top: int, deviations: tuple[float, ...]) -> Floats:
    """Return smooth panels up to 2^top. Round numbers would hide a jump in a higher derivative."""
    half, kinks = np.pi / 3 * 2.0 ** np.arange(min(top - 1, 0), top + 1), np.array(activation.kinks)
    edges = np.concatenate([-half, [0], half, kinks[np.abs(kinks) < half[-1]]])
    return smooth_edges(activation.marked, np.unique(edges), deviations)


class Quadrature:
    """Integrals of an activation, or of its derivative, at deviations up to a largest one."""

    def __init__(self, activation: Activation, derivative: bool, norms: Floats) -> None:
        self.name = activation.name
        self.function = activation.derivative if derivative else activation
        self.kinks = np.array(activation.kinks)
        self.scales_freely = not self.kinks.any()  # no kink moves with the norm
        if derivative:
            _require_bounded_slope(activation, self.kinks)
        largest = float(norms.max())
        self.reach = max(map(self._reach, {largest, norms.min(initial=largest, where=norms > 0)}))
        top = int(np.ceil(np.log2(max(largest * self.reach * _HEADROOM, _TINY))))
        # symrm's own activations have no narrow features to search for.
        levels = np.ceil(np.log2(norms[norms > largest * _UNSEEN]) / 3 - 1 / 3)
        deviations = () if activation.label else tuple((8.0 ** np.unique(levels)).tolist())
        try:
            # The panels of a function serve its derivative, which may be known only roughly.
            self.edges = _panel_edges(activation, top, deviations)
        except InputError as error:
            raise InputError(
                f"The kernel needs a finite activation, but got {self.name}. {error}"
            ) from None

    def _reach(self, norm: float) -> float:
        """Return how many deviations out the function still adds to its second moment."""
        points = _grid(_WIDEST, _PROBE_STEP)
        size = np.abs(self.function(norm * points)) * np.exp(-(points**2) / 4)
        if not np.isfinite(size).all() or max(size[0], size[-1]) > _TAIL * size.max() > _VANISHING:
            raise InputError(
                f"The kernel needs an activation with a finite variance, but {self.name} is "
                f"undefined or grows too fast for inputs of norm {norm:.3g}. Scale the inputs down."
            )
        counted = points[size > _ROUNDING * size.max()]
        return float(np.abs(counted).max(initial=_LEAST_REACH)) + _MARGIN

    def _shared_cuts(self, norms: Floats, count: int) -> Floats:
        """Return panels from 0 up that fit the function on both sides, at all the norms."""
        grid = _grid(self.reach, min(_HERMITE_PANEL, _WAVES / np.sqrt(count + 1)))
        cuts = np.unique(np.abs(np.append(grid, _within(self.edges, norms, self.reach))))
        cuts[0] = 0
        if not self.scales_freely:
            return cuts
        # No cut but 0 has to be met, so a panel need only be as narrow as each that it overlaps.
        points = norms[:, None] * (cuts[1:] + cuts[:-1]) / 2
        places = np.searchsorted(self.edges, [-points, points]) - 1
        needed = (norms[:, None] / np.diff(self.edges).take(places, mode="clip")).max(axis=(0, 1))
        spent = np.append(0, np.cumsum(np.maximum(needed, 1 / (grid[1] - grid[0])) * np.diff(cuts)))
        return np.interp(np.linspace(0, spent[-1], math.ceil(spent[-1]) + 1), spent, cuts)

    def hermite(self, norms: Floats, count: int) -> Floats:
        """Return a column for each norm: `count` orthonormal Hermite coefficients, then √E[σ²]."""
        nodes, weights = _rule(self._shared_cuts(norms, count))
        previous, current = np.zeros_like(nodes), np.sqrt(weights)
        right, left = sides = self.function(np.multiply.outer([nodes, -nodes], norms))
        sides *= current[:, None]
        parts = right + left, right - left  # the Hermite functions are even and odd in turn
        table, basis = np.empty((count + 1, len(norms))), np.empty((_BATCH, len(nodes)))
        for start in range(0, count, _BATCH):
            for k, row in enumerate(basis, start):
                row[:] = current
                previous *= -math.sqrt(k / (k + 1))
                previous += nodes * current * (1 / math.sqrt(k + 1))
                previous, current = current, previous
            for parity, part in enumerate(parts):
                table[start + parity : start + _BATCH : 2] = basis[parity::2] @ part
        table[count] = np.linalg.norm(sides, axis=(0, 1))
        return table

    def parallel(self, first: Floats, second: Floats) -> Floats:
        """Return E σ(first·s)·σ(second·s) for arrays of deviations; `second` may be negative."""
        reach, values = self.reach * _PRODUCT_REACH, np.empty(len(first))
        for start in range(0, len(first), _PAIRS):
            a, b = first[start : start + _PAIRS], second[start : start + _PAIRS]
            cuts = np.where(b < 0, -1, 1)[:, None] * _within(self.edges, np.abs(b), reach)
            cuts = np.hstack([cuts, _within(self.edges, a, reach)])
            nodes, weights = _rule(_merged(_grid(reach, _PANEL), cuts))
            product = self.function(a[:, None] * nodes) * self.function(b[:, None] * nodes)
            values[start : start + _PAIRS] = np.vecdot(weights, product)
        return values

    def pair(
        self,
        first: float,
        second: float,
        cosine: float,
        sine: float,
        combine: Callable[[Floats, Floats], Floats] = np.multiply,
    ) -> float:
        """Return E combine(σ(first·s), σ(second·(cosine·s + sine·w))) over standard s and w."""
        reach = self.reach * _PRODUCT_REACH
        slope, blur = second * cosine, second * sine
        cuts = [_grid(reach, _OUTER_PANEL), _within(self.edges, np.array([first]), reach)[0]]
        if slope:
            # The integral over w blurs each kink to the width `blur`, and hides finer detail.
            blurred = (self.kinks[:, None] + blur * _AROUND_A_KINK).ravel()
            features = np.unique(np.append(self.edges, blurred))
            cuts.append(np.sign(slope) * _within(features, np.array([abs(slope)]), reach)[0])
        outer, weights = _rule(np.unique(np.concatenate(cuts)))
        left, centres = self.function(first * outer), slope * outer
        if not blur:
            return float(weights @ combine(left, self.function(centres)))
        total = 0.0
        for start in range(0, len(outer), _ROWS):
            rows = slice(start, start + _ROWS)
            extra = _within(self.edges, np.full_like(centres[rows], blur), reach, centres[rows])
            inner, inner_weights = _rule(_merged(_grid(reach, _PANEL), extra))
            right = self.function(centres[rows, None] + blur * inner)
            total += weights[rows] @ np.vecdot(inner_weights, combine(left[rows, None], right))
        return float(total)
