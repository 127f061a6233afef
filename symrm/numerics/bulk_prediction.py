"""Solutions across a bulk and a little beyond its edges, from some inside it.

At a soft edge e, a solution is a + i·b·√(x − e) with a and b real and analytic. So if S is one of
its entries, Re u and Im u·Im S are analytic through the edge, and can be interpolated without
knowing where it is. Where the interpolated (Im S)² turns negative, they give the real solution.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray

_WINDOW, _STRIDE = 15, 9  # of the runs of nodes that serve together
_FEWEST = 3  # nodes from which two sets of weights can be had
_CONDITIONS = 3  # on the weights, at least so many for each node; few functions give several each
_WEIGHING, _COMPARED = 40, 16  # at most so many of the unknowns give the weights, and the doubts


@dataclass
class PredictedValue:
    """S at some points. The doubts are relative differences between two interpolants of u."""

    value: ComplexArray
    derivative: ComplexArray  # dS/dx
    other_value: ComplexArray  # by the second interpolant
    doubt: FloatArray
    slope_doubt: FloatArray

    def __getitem__(self, index: Any) -> "PredictedValue":
        return PredictedValue(*(field[index] for field in vars(self).values()))


class BulkPredictor:
    """Each run of nodes in a bulk serves the points up to the next nodes in gaps.

    The nodes are increasing. S is a last column of `u` and `slope`, and has no units.
    """

    def __init__(
        self,
        nodes: FloatArray,
        in_gap: BoolArray,
        u: ComplexArray,
        slope: ComplexArray,
        units: FloatArray,
    ) -> None:
        self._nodes, self._u, self._slope, self._units = nodes, u, slope, units
        self._gaps = np.r_[-1, np.flatnonzero(in_gap), len(nodes)]
        self._windows: dict[int, _Window] = {}

    def values(self, x: FloatArray) -> PredictedValue:
        values, doubts = np.zeros((3, len(x)), complex), np.full((2, len(x)), np.inf)
        for window, own in self._serving(x):
            values[:, own], doubts[:, own] = window.values(x[own])
        return PredictedValue(*values, *doubts)

    def solutions(self, x: FloatArray) -> ComplexArray:
        """Return u and du/dx, along a first axis."""
        result = np.zeros((2, len(x), self._units.shape[1]), complex)
        for window, own in self._serving(x):
            result[:, own] = window.solutions(x[own])
        return result

    def _serving(self, x: FloatArray) -> Iterator[tuple["_Window", BoolArray]]:
        after = self._nodes.searchsorted(x)
        bulks = self._gaps.searchsorted(after)
        first, stop = self._gaps[bulks - 1] + 1, self._gaps[bulks]
        widths = np.minimum(_WINDOW, stop - first)
        starts = (after - first - (widths - _STRIDE) // 2 - 1) // _STRIDE * _STRIDE
        starts = np.where(widths < _FEWEST, -1, np.clip(first + starts, first, stop - widths))
        for start in set(starts.tolist()) - {-1}:
            served = starts == start
            if start not in self._windows:
                own = slice(start, start + widths[served][0])
                known = self._nodes, self._u, self._slope, self._units
                self._windows[start] = _Window(*(array[own] for array in known))
            yield self._windows[start], served


class _Window:
    """With d = 1/(t − tₖ), f(t) = Σ ((aₖ d + bₖ d²) fₖ + bₖ d f′ₖ) / Σ (aₖ d + bₖ d²) matches the
    value and the slope at each node tₖ. There are two sets of weights a and b."""

    def __init__(
        self, nodes: FloatArray, u: ComplexArray, slope: ComplexArray, units: FloatArray
    ) -> None:
        self._centre, self._radius = (nodes[-1] + nodes[0]) / 2, (nodes[-1] - nodes[0]) / 2
        self._nodes = (nodes - self._centre) / self._radius
        sizes, units = np.abs(u).max(axis=0), units.max(axis=0)
        units = np.append(units * (sizes[:-1] / units).max(), sizes[-1])
        self._units = np.array([units, units / self._radius])[:, None]
        u, slope = u / units, slope * (self._radius / units)
        height, rise = u[:, -1:].imag, slope[:, -1:].imag
        self._top = top = height.max()
        # Each complex number holds two of the analytic functions.
        self._data = data = np.concatenate([u, slope])
        data.imag *= np.concatenate([height, height]) / top
        data.imag[len(u) :] += u.imag * (rise / top)
        self._weights = _weights(self._nodes, self._some(_WEIGHING).view(float))

    def _some(self, most: int) -> ComplexArray:
        """Return evenly spread columns of the data, with S as the last."""
        count = self._data.shape[1]
        stride = 1 + count // most
        return np.ascontiguousarray(self._data[:, (count - 1) % stride :: stride])

    def values(self, x: FloatArray) -> tuple[ComplexArray, FloatArray]:
        """Return the fields of a `PredictedValue`."""
        columns = self._some(_COMPARED)
        best, other = (self._interpolated(x, weights, columns) for weights in self._weights)
        doubts = np.abs(other - best).max(axis=1) / np.abs(best).max(axis=1)
        return np.array([*best[:, -1], other[0, -1]]) * self._units[[0, 1, 0], :, -1], doubts

    def solutions(self, x: FloatArray) -> ComplexArray:
        return (self._interpolated(x, self._weights[0], self._data).mT * self._units)[..., :-1]

    def _interpolated(
        self, x: FloatArray, weights: FloatArray, columns: ComplexArray
    ) -> ComplexArray:
        """The axes are: value or slope, column, point."""
        a, b = weights
        d = 1 / ((x - self._centre) / self._radius - self._nodes[:, None])
        terms = np.empty((2, 2, *d.shape))
        terms[0, 1] = b * d
        terms[0, 0] = (a + terms[0, 1]) * d
        terms[1, 1] = -terms[0, 1] * d
        terms[1, 0] = (terms[1, 1] - terms[0, 0]) * d
        sums = terms[:, 0].sum(axis=1)
        terms *= 1 / sums[0]
        terms[1] -= terms[0] * (sums[1] / sums[0])
        terms = terms.reshape(2, -1, len(x))
        real, product = (np.ascontiguousarray(p.T) @ terms for p in (columns.real, columns.imag))
        square, growth = product[:, -1] * self._top
        product[1] -= product[0] * (growth / (2 * square))
        # Beyond an edge, the root is the limit from above the axis.
        root = np.sqrt(square + 0j) * np.where((square < 0) & (growth < 0), -1, 1)
        return real + product * (1j * self._top / root)


def _weights(nodes: FloatArray, data: FloatArray) -> FloatArray:
    """Return a and b as columns, twice, given the values and then the slopes of some functions f.

    The functions share their poles, so the weights are those that make Σ aₖ g(tₖ) + bₖ g′(tₖ) least
    for g = tʲ·f and g = tʲ: the last two singular vectors.
    """
    count, column = len(nodes), np.concatenate([nodes, nodes])[:, None]
    conditions = [np.column_stack([data, np.arange(2 * count) < count])]
    for _ in range(_CONDITIONS * count // conditions[0].shape[1]):
        conditions.append(conditions[-1] * column)
        conditions[-1][count:] += conditions[-2][:count]
    triangle = np.linalg.qr(np.nan_to_num(np.concatenate(conditions, axis=1)).T, "r")
    return np.linalg.svd(triangle)[2][:-3:-1].reshape(2, 2, count, 1)
