"""A density as polynomials on panels, and its Stieltjes transform up to the real axis."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from flint import acb, arb
from numpy.polynomial import legendre

from symrm.errors import AccuracyError
from symrm.numerics.arrays import ComplexArray, FloatArray

_NODES = 32
_NEAR = 2.5  # |s - 1| + |s + 1| below which Gauss's rule for 1/(t - s) on [-1, 1] falls short
_MOST_PANELS = 5000
_WORK = 2**16

#: The density at offsets from the anchor, and its relative noise.
Density = Callable[[FloatArray], tuple[FloatArray, FloatArray | float]]


@cache
def _rule() -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return Gauss's nodes and weights, and the map from values to Legendre coefficients."""
    roots = [arb.legendre_p_root(_NODES, k, weight=True) for k in reversed(range(_NODES))]
    nodes, weights = np.array(roots, float).T
    return nodes, weights, np.linalg.inv(legendre.legvander(nodes, _NODES - 1)).T.astype(float)


class Panel(NamedTuple):
    """From anchor + low to anchor + high; offsets keep their digits beside a singular anchor."""

    anchor: float
    low: float
    high: float
    values: FloatArray


def fit_panels(
    density: Density, anchor: float, breaks: Sequence[float]
) -> tuple[list[Panel], list[tuple[float, float]]]:
    """Halve panels until the density is resolved; return them, and each kink with its error."""
    nodes, _, to_coefficients = _rule()
    pending = np.array(list(pairwise(breaks)))
    panels: list[Panel] = []
    kinks: list[tuple[int, float, float]] = []
    # Two more points beside the ends show a kink that lies beyond the outermost nodes.
    rims = np.array([-1 + 1e-9, 1 - 1e-9])
    to_rims, shares = (
        to_coefficients @ legendre.legvander(rims, _NODES - 1).T,
        np.append(nodes, rims),
    )
    for depth in range(60):
        if len(panels) + len(pending) > _MOST_PANELS:
            raise AccuracyError("SciPy's density is too noisy or too rough to integrate to 1e-10.")
        low, high = pending.T
        values, noise = density(low[:, None] + (high - low)[:, None] * (shares + 1) / 2)
        if not np.isfinite(values).all():
            raise AccuracyError("SciPy's density is not finite everywhere inside its support.")
        values, at_rims = values[:, :-2], values[:, -2:]
        peak, least = values.max(axis=1), values.min(axis=1)
        tail = np.abs(values @ to_coefficients[:, -3:]).max(axis=1)
        tail = np.maximum(tail, np.abs(values @ to_rims - at_rims).max(axis=1) / 20)
        tolerance = 2e-15 * min(2**depth, 200) * (1 + np.abs(np.log(peak + 1e-300)) / 4)
        tolerance += 8 * (noise[:, :-2].max(axis=1) if isinstance(noise, np.ndarray) else noise)
        # A small range keeps the error relative, which thin tails need.
        good = ((tail <= tolerance * peak) & (peak <= 1e3 * least)) | (peak < 1e-300)
        narrow = (high - low < 2e-15 * np.maximum(abs(anchor), np.abs(low))) | (depth == 59)
        done = good | narrow
        values[peak < 1e-300] = 0
        panels += [
            Panel(anchor, start, stop, row)
            for (start, stop), row in zip(pending[done].tolist(), values[done], strict=True)
        ]
        if depth > 26:
            kinks += [(depth, anchor + (a + b) / 2, b - a) for a, b in pending[done].tolist()]
        middle = (low + high) / 2
        pending = np.concatenate(
            [np.column_stack(half)[~done] for half in ((low, middle), (middle, high))]
        )
        if not len(pending):
            break
    # Each kink leaves a trail of ever narrower panels, the last of which marks it.
    marks: list[tuple[float, float]] = []
    for _, x, width in sorted(kinks, reverse=True):
        if all(abs(x - other) > 4 * width for other, _ in marks):
            marks.append((x, width))
    return sorted(panels, key=lambda panel: panel.low), marks


class PanelTransform:
    """Far panels go by Gauss's rule, near ones by the exact transforms of Legendre polynomials."""

    def __init__(self, panels: Sequence[Panel], scale: float) -> None:
        nodes, weights, to_coefficients = _rule()
        self._anchors, self._lows, self._highs, values = map(np.array, zip(*panels, strict=True))
        self._halves = (self._highs - self._lows) / 2
        self._offsets = self._lows[:, None] + self._halves[:, None] * (nodes + 1)
        self.points = self._anchors[:, None] + self._offsets
        self.masses = values * weights * self._halves[:, None]
        levels = values[:, _NODES // 2]  # without them, the transform adds less rounding error
        series = (values - levels[:, None]) @ to_coefficients
        series[:, 0] += levels
        slopes = np.pad(legendre.legder(series, axis=1), ((0, 0), (0, 1))) / self._halves[:, None]
        self._series = np.array([series, slopes])
        self._ends = np.array([series @ (-1.0) ** np.arange(_NODES), series.sum(axis=1)])
        # Neighbours agree on the value where they meet, so that their end terms cancel exactly.
        meet = np.isclose(self._ends[1, :-1], self._ends[0, 1:], rtol=1e-9, atol=0)
        meet &= np.isclose(self.points[:-1, -1], self.points[1:, 0], rtol=0, atol=self._halves[1:])
        self._joined = np.append(meet, False)
        self._felt = np.flatnonzero(
            values.max(axis=1) * scale**2
            > 1e-22 * np.minimum(self._halves, scale**2 / self._halves)
        )

    def _near(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray, np.ndarray]:
        """Return each panel's ends less z, and whether z is near it."""
        relative = self._anchors - z[:, None]
        low, high = relative + self._lows, relative + self._highs
        high[:, :-1] = np.where(self._joined[:-1], low[:, 1:], high[:, :-1])
        return low, high, np.abs(low) + np.abs(high) < _NEAR * self._halves

    def __call__(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        """Return S and S' for Im z >= 0."""
        size = max(1, 8 * _WORK // self._offsets.size)
        parts = [self._transform(z[start : start + size]) for start in range(0, len(z), size)]
        return tuple(np.concatenate(parts, axis=1))

    def _transform(self, z: ComplexArray) -> ComplexArray:
        low, high, near = self._near(z)
        felt = self._felt
        inverse = 1 / ((self._anchors[felt] - z[:, None])[..., None] + self._offsets[felt])
        inverse[near[:, felt]] = 0
        inverse, masses = inverse.reshape(len(z), -1), self.masses[felt].ravel()
        total = np.array([inverse @ masses, inverse**2 @ masses])
        rows, panels = np.nonzero(near)
        low, high = low[rows, panels], high[rows, panels]
        # On a joint the logarithms of the two panels cancel, so any small distance will do.
        low, high = (np.where(end == 0, -1e-25j, end) for end in (low, high))
        s = -(low + high) / (2 * self._halves[panels])
        # q_k = ∫ P_k(t)/(t - s) dt follows the recurrence of the P_k.
        ratio = high / low
        first = np.log(np.abs(ratio)) + 1j * np.abs(np.angle(ratio))
        integrals = [first, 2 + s * first]
        for k in range(1, _NODES - 1):
            integrals.append(((2 * k + 1) * s * integrals[k] - k * integrals[k - 1]) / (k + 1))
        terms = np.einsum("fpk,kp->fp", self._series[:, panels], np.array(integrals))
        shared = near & np.roll(near, -1, axis=1) & self._joined
        terms[1] += np.where(shared[rows, panels - 1], 0, self._ends[0, panels] / low)
        terms[1] -= np.where(shared[rows, panels], 0, self._ends[1, panels] / high)
        np.add.at(total.T, rows, terms.T)
        return total

    def in_balls(self, z: acb) -> acb:
        """Return the transform of the panels themselves, which is smooth below an ulp of z."""
        near = self._near(np.array([complex(z)]))[2][0]
        total = acb(0)
        for panel in self._felt[~near[self._felt]]:
            relative = float(self._anchors[panel]) - z
            terms = zip(self.masses[panel].tolist(), self._offsets[panel].tolist(), strict=True)
            total += sum(mass / (relative + offset) for mass, offset in terms)
        for panel in np.flatnonzero(near):
            after = panel + 1 if self._joined[panel] else None
            low = float(self._anchors[panel]) - z + float(self._lows[panel])
            high = float(self._anchors[panel]) - z + float(self._highs[panel])
            if after is not None:
                high = float(self._anchors[after]) - z + float(self._lows[after])
            low, high = (acb(0, -1e-100) if end == 0 else end.mid() for end in (low, high))
            s, logarithm = (low + high) / (low - high), (high / low).log()
            current = acb(logarithm.real, abs(logarithm.imag))
            following = 2 + s * current
            for k, coefficient in enumerate(self._series[0, panel].tolist(), 1):
                total += coefficient * current
                current, following = (
                    following,
                    ((2 * k + 1) * s * following - k * current) / (k + 1),
                )
        return total
