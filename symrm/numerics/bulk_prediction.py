"""Solutions across a bulk and a little beyond its edges, from some inside it.

At a soft edge e, a solution is a + i·b·√(x − e) with a and b real and analytic. So if S is one of
its entries, Re u and Im u·Im S are analytic through the edge, and can be interpolated without
knowing where it is. Where the interpolated (Im S)² turns negative, they give the real solution.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from symrm.numerics.arrays import ComplexArray, FloatArray

_WINDOW, _STRIDE = 15, 9  # of the runs of nodes that serve together
_FEWEST = 3  # nodes from which two sets of weights can be had
_MOMENTS = 3  # conditions on the weights from each function; one leaves them loose if those are few
_CONDITIONS = 3  # at least so many for each node, where there are few functions
_SAMPLED = 40  # at most so many of the unknowns give the weights and the doubts


@dataclass
class BulkPrediction:
    """The doubts are relative differences between two interpolants."""

    u: ComplexArray
    slope: ComplexArray  # du/dx
    value: ComplexArray  # S
    derivative: ComplexArray  # dS/dx
    doubt: FloatArray
    slope_doubt: FloatArray

    def __getitem__(self, index: Any) -> "BulkPrediction":
        return BulkPrediction(*(field[index] for field in vars(self).values()))

    @staticmethod
    def join(parts: list["BulkPrediction"]) -> "BulkPrediction":
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return parts[0] if len(parts) == 1 else BulkPrediction(*map(np.concatenate, fields))


def predict_in_bulk(
    nodes: FloatArray, u: ComplexArray, slope: ComplexArray, units: FloatArray, x: FloatArray
) -> Iterator[BulkPrediction]:
    """Yield predictions for one run of the points after another.

    The nodes and x are increasing. S is a last column of `u` and `slope`, and has no units.
    """
    if (width := min(_WINDOW, len(nodes))) < _FEWEST:
        vectors, numbers = np.zeros((len(x), units.shape[1]), complex), np.zeros(len(x), complex)
        yield BulkPrediction(vectors, vectors, numbers, numbers, *np.full((2, len(x)), np.inf))
        return
    starts = (nodes.searchsorted(x) - (width - _STRIDE) // 2 - 1) // _STRIDE * _STRIDE
    starts = starts.clip(0, len(nodes) - width)
    for start in sorted(set(starts.tolist())):
        own = slice(start, start + width)
        yield _in_window(nodes[own], u[own], slope[own], units[own].max(axis=0), x[starts == start])


def _in_window(
    nodes: FloatArray, u: ComplexArray, slope: ComplexArray, units: FloatArray, x: FloatArray
) -> BulkPrediction:
    centre, radius = (nodes[-1] + nodes[0]) / 2, (nodes[-1] - nodes[0]) / 2
    sizes = np.abs(u).max(axis=0)
    units = np.append(units * (sizes[:-1] / units).max(), sizes[-1])
    u, slope = u / units, slope * (radius / units)
    height, rise = u[:, -1:].imag, slope[:, -1:].imag
    top = height.max()
    # Each complex number holds two of the analytic functions.
    data = np.concatenate([u, slope])
    data.imag *= np.concatenate([height, height]) / top
    data.imag[len(u) :] += u.imag * (rise / top)
    some = slice((len(units) - 1) % (stride := 1 + len(units) // _SAMPLED), None, stride)
    sample = np.ascontiguousarray(data[:, some])
    terms = _hermite_terms((nodes - centre) / radius, sample.view(float), (x - centre) / radius)

    def solutions(version: int, columns: ComplexArray) -> ComplexArray:
        both = (terms[version] @ columns.view(float)).view(complex)
        square, growth = both[:, :, -1:].imag * top
        # Beyond an edge, the root is the limit from above the axis.
        root = np.sqrt(square + 0j) * np.where((square < 0) & (growth < 0), -1, 1)
        result = both.imag * (1j * top / root)
        result[1] -= result[0] * (growth / (2 * square))
        result += both.real
        return result

    best = solutions(0, data)
    doubts = np.abs(solutions(1, sample) - best[..., some]).max(axis=2)
    doubts /= np.abs(best[..., some]).max(axis=2)
    u, slope = best[0] * units, best[1] * (units / radius)
    return BulkPrediction(u[:, :-1], slope[:, :-1], u[:, -1], slope[:, -1], *doubts)


def _hermite_terms(nodes: FloatArray, data: FloatArray, t: FloatArray) -> FloatArray:
    """Return the factors of the values and slopes in `data` that give f(t) and f′(t), twice.

    With d = 1/(t − tₖ), f(t) = Σ ((aₖ d + bₖ d²) fₖ + bₖ d f′ₖ) / Σ (aₖ d + bₖ d²) matches both at
    each node tₖ. The functions share their poles, so the weights are those that make
    Σ aₖ g(tₖ) + bₖ g′(tₖ) least for g = tʲ·f and g = tʲ: the last two singular vectors.
    """
    count, column = len(nodes), np.concatenate([nodes, nodes])[:, None]
    conditions = [np.column_stack([data, np.arange(2 * count) < count])]
    for _ in range(max(_MOMENTS - 1, _CONDITIONS * count // conditions[0].shape[1])):
        conditions.append(conditions[-1] * column)
        conditions[-1][count:] += conditions[-2][:count]
    triangle = np.linalg.qr(np.nan_to_num(np.concatenate(conditions, axis=1)).T, "r")
    a, b = np.linalg.svd(triangle)[2][:-3:-1].reshape(2, 2, 1, count).swapaxes(0, 1)
    d = 1 / (t[:, None] - nodes)
    terms = np.empty((2, 2, len(t), 2 * count))
    of_slopes = terms[:, 0, :, count:] = b * d
    of_values = terms[:, 0, :, :count] = (a + of_slopes) * d
    terms[:, 1, :, count:] = -of_slopes * d
    terms[:, 1, :, :count] = (terms[:, 1, :, count:] - of_values) * d
    sums = terms[..., :count].sum(axis=3, keepdims=True)
    terms /= sums[:, :1]
    terms[:, 1] -= terms[:, 0] * (sums[:, 1] / sums[:, 0])
    return terms
