"""Sums of weight/(point - w)**k over many points, at a cost of about the root of their number.

A block of points c + r·s, with |s| ≤ 1, is seen from afar through its moments mⱼ = Σ weight·sʲ:
Σ weight/(c + r·s − w)ᵏ = Σⱼ C(j + k − 1, j)·mⱼ·(−r)ʲ/(c − w)ʲ⁺ᵏ.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from flint import acb, arb, arb_poly
from numpy.polynomial.chebyshev import chebpts1, chebvander

from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.rounding import UNDERFLOW

_MANY_RUNS, _RECENT = 4, 6  # from so many runs on, Taylor series are kept; so many of them
_DIRECT = 1500  # up to this many points, every term is summed
_TERMS, _REACH = 22, 6  # the expansion of a block is used from six radii, and 6⁻²² < 1e-17
_BLOCK = 2.5  # times √points: the size that balances the near terms against the expansions
_NARROWEST = 1e-6  # relative width of a block whose Chebyshev nodes floats place well enough
_WORK = 2**14  # entries of a work array, which then stays in the cache
# Many w are sorted into cells of the line, if each then gets so many; they go in batches of this.
_CELLS, _CELL_VISITS, _CELL_BATCH = 16, 8, 64
_RUN, _RUN_BITS = 24, 64  # terms in one fraction of balls, and the bits that it may lose
_GUARD_BITS = 32  # for terms of both signs


class CauchySums:
    """For sorted points and one or more columns of weights."""

    def __init__(self, points: FloatArray, weights: FloatArray) -> None:
        self._points, self._weights = points, weights
        if len(points) > _DIRECT:
            self._expand_blocks(int(_BLOCK * math.sqrt(len(points))))

    @cached_property
    def _cuts(self) -> FloatArray:
        return self._points[np.arange(1, _CELLS) * len(self._points) // _CELLS]

    @cached_property
    def _seen_from(self) -> list[tuple[FloatArray, FloatArray]]:
        """For each cell of the line, fewer points and weights that give the same sums there."""
        proxies = Proxies(self._points, self._weights, fewest=0)
        return [proxies.seen_from(*ends) for ends in pairwise([-np.inf, *self._cuts, np.inf])]

    def _expand_blocks(self, size: int) -> None:
        padding = -len(self._points) % size
        self._blocks = np.pad(self._points, (0, padding), "edge").reshape(-1, size)
        padded = np.pad(self._weights, ((0, padding), (0, 0)))
        self._block_weights = padded.reshape(len(self._blocks), size, -1)
        self._centres = (self._blocks[:, 0] + self._blocks[:, -1]) / 2
        self._radii = (self._blocks[:, -1] - self._blocks[:, 0]) / 2 + UNDERFLOW
        scaled = (self._blocks - self._centres[:, None]) / self._radii[:, None]
        power, moments = np.ones_like(scaled), []
        for _ in range(_TERMS):
            moments.append((power[:, None] @ self._block_weights)[:, 0])
            power *= scaled
        self._moments = np.array(moments)  # term, block, column

    def __call__(self, w: ComplexArray | FloatArray, orders: int) -> ComplexArray:
        """Return the sums for k = 1 to `orders`, indexed by k - 1, w and column."""
        total = np.empty((orders, len(w), self._weights.shape[1]), w.dtype)
        direct = len(self._points) <= _DIRECT
        if direct and len(self._points) > _CELLS * _TERMS * 2 and len(w) > _CELLS * _CELL_VISITS:
            cells = self._cuts.searchsorted(w.real)
            for cell, (points, weights) in enumerate(self._seen_from):
                inside = np.flatnonzero(cells == cell)
                for rows in np.array_split(inside, 1 + len(inside) // _CELL_BATCH):
                    total[:, rows] = _direct(points, weights, w[rows], orders)
            return total
        size = max(1, _WORK // (len(self._points) or 1 if direct else len(self._blocks)))
        for start in range(0, len(w), size):
            part = w[start : start + size]
            total[:, start : start + size] = (
                _direct(self._points, self._weights, part, orders)
                if direct
                else self._by_blocks(part, orders)
            )
        return total

    def _by_blocks(self, w: np.ndarray, orders: int) -> np.ndarray:
        offsets = self._centres - w[:, None]
        near = np.abs(offsets) < _REACH * self._radii
        inverse = np.where(near, 0, 1 / offsets)
        ratio = -self._radii * inverse
        total = np.zeros((orders, len(w), self._weights.shape[1]), w.dtype)
        for order in range(orders):
            power = inverse ** (order + 1)
            for term, moments in enumerate(self._moments):
                total[order] += math.comb(term + order, order) * (power @ moments)
                power *= ratio
        size = max(1, _WORK // self._blocks.shape[1])
        for block in np.flatnonzero(near.any(axis=0)):
            close = np.flatnonzero(near[:, block])
            for start in range(0, len(close), size):
                rows = close[start : start + size]
                weights = self._block_weights[block]
                total[:, rows] += _direct(self._blocks[block], weights, w[rows], orders)
        return total


def _direct(points: FloatArray, weights: FloatArray, w: np.ndarray, orders: int) -> np.ndarray:
    inverse = np.reciprocal(points - w[:, None])
    sums, power = [inverse @ weights], inverse
    for _ in range(orders - 1):
        power = power * inverse
        sums.append(power @ weights)
    return np.array(sums)


def logarithmic_sums(points: FloatArray, weights: FloatArray, w: ComplexArray) -> ComplexArray:
    """Return Σ weight·log(point - w) for Im w ≥ 0, with each imaginary part in [-π, 0]."""
    total, size = np.empty_like(w), 1 + _WORK // len(points)
    for rows in (slice(start, start + size) for start in range(0, len(w), size)):
        across, up = points - w[rows, None].real, np.abs(w[rows, None].imag)
        logarithms = np.log(np.hypot(across, up)) - 1j * np.arctan2(up, across)
        total[rows] = (weights * logarithms).sum(axis=1)
    return total


class Proxies:
    """Stands in for sorted weighted points, as seen from an interval, with far fewer of them.

    A far block gives way to its Chebyshev nodes, weighted to integrate smooth functions as it does.
    """

    def __init__(self, points: FloatArray, weights: FloatArray, fewest: int = _DIRECT) -> None:
        self._points, self._weights, self._fewest = points, weights, fewest
        self._blocks: dict[tuple[int, int], tuple[FloatArray, FloatArray]] = {}

    def seen_from(self, low: float, high: float) -> tuple[FloatArray, FloatArray]:
        if len(self._points) <= self._fewest:
            return self._points, self._weights
        pieces = list(self._pieces(0, len(self._points), low, high))
        return np.concatenate([p for p, _ in pieces]), np.concatenate([w for _, w in pieces])

    def _pieces(
        self, start: int, stop: int, low: float, high: float
    ) -> Iterator[tuple[FloatArray, FloatArray]]:
        first, last = self._points[start], self._points[stop - 1]
        if stop - start <= 2 * _TERMS or low <= first <= last <= high:
            yield self._points[start:stop], self._weights[start:stop]
        elif max(low - last, first - high) > last - first > _NARROWEST * abs(first):
            if (start, stop) not in self._blocks:
                self._blocks[start, stop] = self._condensed(slice(start, stop))
            yield self._blocks[start, stop]
        else:
            yield from self._pieces(start, (start + stop) // 2, low, high)
            yield from self._pieces((start + stop) // 2, stop, low, high)

    def _condensed(self, block: slice) -> tuple[FloatArray, FloatArray]:
        points = self._points[block]
        centre, radius = (points[0] + points[-1]) / 2, (points[-1] - points[0]) / 2
        nodes = centre + radius * chebpts1(_TERMS + 2)
        basis, at_nodes = (chebvander((x - centre) / radius, _TERMS + 1) for x in (points, nodes))
        return nodes, np.linalg.solve(at_nodes.T, basis.T @ self._weights[block]).astype(float)


class BallSums:
    """Σ weight/(point − w) in balls. `terms` gives the sorted points with their weights.

    A run of terms is one fraction P(w − c)/Q(w − c), whose polynomials FLINT evaluates far more
    quickly than Python adds the terms. Where that cancels too much, they are added one by one.

    Newton's method and its differences ask for many w that share a third of their digits. Those
    come from three terms of the Taylor series at a recent one.
    """

    def __init__(self, terms: Callable[[], list[tuple[arb, arb]]]) -> None:
        self._find_terms, self._bits = terms, 0
        self._recent: deque[list[acb]] = deque(maxlen=_RECENT)  # w, then Taylor coefficients

    def __call__(self, w: acb) -> acb:
        wanted = current_bits() + _GUARD_BITS
        if wanted + _RUN_BITS > self._bits:
            self._prepare(2 * wanted + _RUN_BITS)
        if len(self._runs) < _MANY_RUNS or not (w.is_exact() and (room := self._room(w)) > 0):
            return self._summed(w, wanted)
        reach = room * arb((1, -wanted // 3 - _GUARD_BITS))
        with working_bits(wanted + _RUN_BITS):
            for series in self._recent:
                is_near = abs(w - series[0]) < reach and (
                    series[0].imag == 0 or not w.imag.is_zero()
                )
                if is_near and (total := self._near(series, w, room)).rel_accuracy_bits() >= wanted:
                    return total
            centre = acb(w.real) if abs(w.imag) < reach else w
            self._recent.appendleft(series := [centre, self._summed(centre, wanted)])
            total = self._near(series, w, room)
        return total if total.rel_accuracy_bits() >= wanted else self._summed(w, wanted)

    def _room(self, w: acb) -> arb:
        """Return half the distance to the nearest point, or 0 if floats do not show it."""
        distance = np.abs(self._floats - (near := complex(w))).min()
        return arb(distance / 2 if _NARROWEST * abs(near) < distance < math.inf else 0)

    def _near(self, series: list[acb], w: acb, room: arb) -> acb:
        if (step := w - series[0]).is_zero():
            return series[1]
        if len(series) == 2:
            first = second = acb(0)
            for c, *polynomials in self._runs:
                x = (series[0].real if series[0].imag == 0 else series[0]) - c
                (p, p1, p2), (q, q1, q2) = (
                    (f(x), (slope := f.derivative())(x), slope.derivative()(x) / 2)
                    for f in polynomials
                )
                rate = (p1 - p / q * q1) / q
                first, second = first + rate, second + (p2 - p / q * q2 - rate * q1) / q
            series += [first, second]
        rest = arb(0, (self._mass * abs(step) ** 3 / room**4).upper())
        total = series[1] + step * (series[2] + step * series[3])
        return total + (rest if step.imag == 0 == series[0].imag else acb(rest, rest))

    def _summed(self, w: acb, wanted: int) -> acb:
        point = w.real if w.imag == 0 else w  # real arithmetic takes half the time
        with working_bits(wanted + _RUN_BITS):
            total = acb(sum(top(point - c) / bottom(point - c) for c, top, bottom in self._runs))
            if total.rel_accuracy_bits() < wanted:
                total = acb(sum(weight / (t - point) for t, weight in self._terms))
        return total

    def _prepare(self, bits: int) -> None:
        with working_bits(bits):
            terms, runs = self._find_terms(), []
            for start in range(0, len(terms), _RUN):
                run = terms[start : start + _RUN]
                centre, top, bottom = run[len(run) // 2][0].mid(), arb_poly([0]), arb_poly([1])
                for t, weight in run:
                    factor = arb_poly([t - centre, -1])
                    top, bottom = top * factor + bottom * weight, bottom * factor
                runs.append((centre, top, bottom))
            self._mass = sum((abs(weight) for _, weight in terms), arb(0))
        self._terms, self._runs, self._bits = terms, runs, bits
        self._floats = np.array([float(t) for t, _ in terms])
