"""A density as polynomials on panels, and its Stieltjes transform up to the real axis."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from flint import acb
from numpy.polynomial import legendre

from symrm.errors import AccuracyError
from symrm.exact.budgets import spend_steps
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.panels import PanelFitter, PanelRule, Panels, gauss_rule
from symrm.numerics.rounding import UNDERFLOW

_NODES = 32
_NEAR = 2.5  # |s - 1| + |s + 1| below which Gauss's rule for 1/(t - s) on [-1, 1] falls short
_MOST_PANELS = 5000
_WORK = 2**19  # entries of a work array
_RIM = 5e-10  # two more points, this share from the ends, show a kink beyond the outermost nodes
_RIM_MISFIT = 20  # how much larger an interpolant's error is there than its last coefficients
# The relative error of a panel: a few roundings, doubled for each halving up to a limit, since a
# narrow panel holds little mass.
_TOLERANCE, _MOST_EASING = 2e-15, 200
_NOISE_MARGIN = 8  # of the coefficients, over the noise of the values
_RANGE = 1e3  # of the values on a panel; a small one keeps the error relative, as thin tails need
_NARROWEST, _DEEPEST = 2e-15, 59  # relative width and halvings at which floats end
_KINK_DEPTH = 26  # no smooth density needs panels under the root of a float's precision
_KINK_REACH = 4  # widths within which a wider panel belongs to the same kink
_SAME_VALUE = 1e-9  # relative; the values at a joint differ by more only at a jump
_STEPS_IN_BALLS = 12  # of a `Budget`, that one transform in balls takes as long as
_NEGLIGIBLE = 1e-22  # a panel's share of S or of S′, far below their rounding

#: The density at offsets from the origin, and its relative noise.
Density = Callable[[FloatArray], tuple[FloatArray, FloatArray | float]]


@cache
def _rule_with_rims() -> tuple[PanelRule, FloatArray]:
    """Return Gauss's rule with the two rims as nodes of no weight, and the polynomials there."""
    nodes, to_coefficients, weights = gauss_rule(_NODES)
    nodes = np.concatenate([[_RIM], nodes, [1 - _RIM]])
    rule = PanelRule(nodes, np.pad(to_coefficients, ((1, 1), (0, 0))), np.pad(weights, 1))
    return rule, legendre.legvander(2 * nodes[[0, -1]] - 1, _NODES - 1).T.astype(float)


class Panel(NamedTuple):
    """From origin + low to origin + high; offsets keep their digits beside a singular origin."""

    origin: float
    low: float
    high: float
    values: FloatArray


def fit_panels(
    density: Density, origin: float, breaks: Sequence[float]
) -> tuple[list[Panel], list[tuple[float, float]]]:
    """Halve panels until the density is resolved; return them, and each kink with its error."""
    rule, at_rims = _rule_with_rims()

    def sample(offsets: FloatArray) -> tuple[FloatArray, FloatArray]:
        values, noise = density(offsets)
        if not np.isfinite(values).all():
            raise AccuracyError("SciPy's density is not finite everywhere inside its support.")
        return values, np.broadcast_to(noise, values.shape)[:, 1:-1]

    def too_rough(panels: Panels) -> BoolArray:
        peak, least = panels.values[:, 1:-1].max(axis=1), panels.values[:, 1:-1].min(axis=1)
        misfit = np.abs(panels.coefficients @ at_rims - panels.values[:, [0, -1]]).max(axis=1)
        error = np.maximum(panels.tail(3), misfit / _RIM_MISFIT)
        # A value that comes from an exponential has the error of its logarithm.
        tolerance = _TOLERANCE * (1 + np.abs(np.log(peak + UNDERFLOW)) / 4)
        tolerance *= np.minimum(2.0**panels.depth, _MOST_EASING)
        tolerance += _NOISE_MARGIN * panels.noise
        fits = ((error <= tolerance * peak) & (peak <= _RANGE * least)) | (peak < UNDERFLOW)
        narrow = panels.width < _NARROWEST * np.maximum(abs(origin), np.abs(panels.low))
        return ~(fits | narrow | (panels.depth == _DEEPEST))

    refusal = "SciPy's density is too noisy or too rough to integrate to 1e-10."
    panels = PanelFitter(rule, sample, _MOST_PANELS, refusal).fit(breaks, too_rough)
    values = panels.values[:, 1:-1]
    values[values.max(axis=1) < UNDERFLOW] = 0
    rows = zip(panels.low.tolist(), panels.high.tolist(), values, strict=True)
    return [Panel(origin, *row) for row in rows], _kinks(panels, origin)


def _kinks(panels: Panels, origin: float) -> list[tuple[float, float]]:
    """Each kink leaves a trail of ever narrower panels, the last of which marks it."""
    deep = panels[panels.depth > _KINK_DEPTH]
    trail = np.array([deep.depth, origin + (deep.low + deep.high) / 2, deep.width]).T.tolist()
    marks: list[tuple[float, float]] = []
    for _, x, width in sorted(trail, reverse=True):
        if all(abs(x - other) > _KINK_REACH * width for other, _ in marks):
            marks.append((x, width))
    return marks


class PanelTransform:
    """Far panels go by Gauss's rule, near ones by the exact transforms of Legendre polynomials."""

    def __init__(self, panels: Sequence[Panel], scale: float) -> None:
        rule = gauss_rule(_NODES)
        self._origins, self._lows, self._highs, values = map(np.array, zip(*panels, strict=True))
        self._halves = (self._highs - self._lows) / 2
        self._offsets = rule.points(self._lows, self._highs)
        self.points = self._origins[:, None] + self._offsets
        self.masses = values * rule.weights * (2 * self._halves[:, None])
        series = rule.coefficients(values)
        slopes = np.pad(legendre.legder(series, axis=1), ((0, 0), (0, 1))) / self._halves[:, None]
        self._series = np.array([series, slopes])
        self._ends = np.array([series @ (-1.0) ** np.arange(_NODES), series.sum(axis=1)])
        # Neighbours agree on the value where they meet, so that their end terms cancel exactly.
        meet = np.isclose(self._ends[1, :-1], self._ends[0, 1:], rtol=_SAME_VALUE, atol=0)
        meet &= np.isclose(self.points[:-1, -1], self.points[1:, 0], rtol=0, atol=self._halves[1:])
        self._joined = np.append(meet, False)
        self._felt = np.flatnonzero(
            values.max(axis=1) * scale**2
            > _NEGLIGIBLE * np.minimum(self._halves, scale**2 / self._halves)
        )

    def _near(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray, np.ndarray]:
        """Return each panel's ends less z, and whether z is near it."""
        relative = self._origins - z[:, None]
        low, high = relative + self._lows, relative + self._highs
        high[:, :-1] = np.where(self._joined[:-1], low[:, 1:], high[:, :-1])
        return low, high, np.abs(low) + np.abs(high) < _NEAR * self._halves

    def __call__(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        """Return S and S' for Im z >= 0."""
        size = max(1, _WORK // self._offsets.size)
        parts = [self._transform(z[start : start + size]) for start in range(0, len(z), size)]
        return tuple(np.concatenate(parts, axis=1))

    def _transform(self, z: ComplexArray) -> ComplexArray:
        low, high, near = self._near(z)
        felt = self._felt
        inverse = 1 / ((self._origins[felt] - z[:, None])[..., None] + self._offsets[felt])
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
        spend_steps(_STEPS_IN_BALLS)
        near = self._near(np.array([complex(z)]))[2][0]
        total = acb(0)
        for panel in self._felt[~near[self._felt]]:
            relative = float(self._origins[panel]) - z
            terms = zip(self.masses[panel].tolist(), self._offsets[panel].tolist(), strict=True)
            total += sum(mass / (relative + offset) for mass, offset in terms)
        for panel in np.flatnonzero(near):
            after = panel + 1 if self._joined[panel] else None
            low = float(self._origins[panel]) - z + float(self._lows[panel])
            high = float(self._origins[panel]) - z + float(self._highs[panel])
            if after is not None:
                high = float(self._origins[after]) - z + float(self._lows[after])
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
