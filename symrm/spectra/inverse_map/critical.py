"""The critical points of an inverse map, in floats.

The map's slope is 1 − load(ω), where load(ω) = Σ c/(t − ω)² over its poles t. For a population
c = ratio·p·t², and for an added semicircle c = variance·p. Between two poles the load is convex,
so it passes through 1 twice, or touches it, or stays above: a gap, a cusp, or no edge.
"""

import math
from collections.abc import Callable
from itertools import accumulate, repeat
from typing import Any, NamedTuple

import numpy as np

from symrm.errors import AccuracyError
from symrm.exact.state import cached_property
from symrm.numerics.arrays import BoolArray, FloatArray
from symrm.numerics.scalar_roots import newton_roots
from symrm.numerics.sums import CauchySums

# A pole acts within √c of itself. It is *light* if that is under the first share of its position,
# and the next pole is farther by the second factor: floats then resolve only offsets from it.
_LIGHT, _ALONE = 1e-11, 1e6
_BESIDE_AN_EDGE = 1e-4  # a slope this small at a light pole mixes its bulk with the next one
_MARGIN = 1e-6  # relative; far above the rounding of a comparison that must not err
_LOAD_NOISE = 1e-14  # of a sum of many terms, near 1
_CUBES = 5e102  # the cube root of the range of floats
_ULP = 2e-16
_TOUCHING, _LEVEL = 1e-7, 1e-3  # |load − 1| and its change across the interval, at a double root
_RESOLVED = 1e-3  # |load − 1| that one ulp of ω may leave at a root

_TOO_NARROW = (
    "A bulk of this law is narrower than floats resolve at its position. Use a larger ratio or "
    "variance, or leave out the points with the smallest weights."
)


class Critical(NamedTuple):
    """A critical point, or with `branch` −1, 0 or 1 one beside or at a minimum of the load.

    With an `offset`, it lies that far from the light pole `omega`, too near it for one float.
    """

    omega: float
    branch: int | None = None
    offset: float = 0.0


class _Approach(NamedTuple):
    omega: FloatArray  # NaN where the minimum was passed well above 1
    load: FloatArray
    slope: FloatArray  # of load^(−1/2), in the direction of the approach


class Load:
    """Σ c/(t − ω)², for poles t. It is given by the reaches √c, which have the units of t."""

    def __init__(self, poles: FloatArray, reaches: FloatArray) -> None:
        self.poles, self.reaches = poles, reaches

    @cached_property
    def _sums(self) -> CauchySums | None:
        """The quick way, which forms cubes of distances."""
        in_range = (self.reaches > 1 / _CUBES) & (self.reaches < _CUBES)
        return CauchySums(self.poles, self.reaches[:, None] ** 2) if in_range.all() else None

    def _taylor(self, omega: FloatArray, terms: int) -> FloatArray:
        """Return Σ c/(t − ω)ᵏ for k = 2, 3, …"""
        if self._sums is None:
            return np.array(
                [_scale_free_sums(self.poles - w, self.reaches, terms) for w in omega]
            ).T
        return self._sums(omega, terms + 1)[1:, :, 0]

    @cached_property
    def is_light(self) -> BoolArray:
        light = self.reaches < _LIGHT * np.abs(self.poles)
        gaps = np.diff(self.poles, prepend=-math.inf, append=math.inf)
        room = np.minimum(gaps[1:], gaps[:-1])
        return light & (room > _ALONE * self.reaches[light].max(initial=0))

    @cached_property
    def heavy(self) -> "Load":
        """The part that the other poles give."""
        return Load(self.poles[~self.is_light], self.reaches[~self.is_light])

    @cached_property
    def numerators(self) -> FloatArray:
        """The c themselves, for work that cannot do without them."""
        if self.heavy._sums is None or not (squares := self.reaches**2).all():
            raise AccuracyError(_TOO_NARROW)
        return squares

    def critical_points(
        self, branches: Callable[[float], tuple[int, ...]] = lambda omega: ()
    ) -> list[Critical]:
        """Return the critical points in order, a double one twice. The poles must be in order.

        Floats cannot tell a double root from two roots or from none. `branches` does, from the
        place of the minimum; by default so narrow a gap is left out.
        """
        found = [] if self.is_light.all() else self.heavy._between_poles(branches)
        if not self.is_light.any():
            return found
        # Where the others leave a gap, a light pole opens a bulk that is a semicircle.
        poles, reaches = self.poles[self.is_light], self.reaches[self.is_light]
        slopes = 1 - self.heavy._taylor(poles, 1)[0]
        if (np.abs(slopes) < _BESIDE_AN_EDGE).any() or not reaches.all():
            raise AccuracyError(_TOO_NARROW)
        offsets = reaches[slopes > 0] / np.sqrt(slopes[slopes > 0])
        for pole, offset in zip(poles[slopes > 0].tolist(), offsets.tolist(), strict=True):
            found += [Critical(pole, None, -offset), Critical(pole, None, offset)]
        return sorted(found, key=lambda critical: critical.omega)

    def _between_poles(self, branches: Callable[[float], tuple[int, ...]]) -> list[Critical]:
        # Two neighbours at the distance d alone keep the load above (∛c₁ + ∛c₂)³/d².
        poles, roots = self.poles, np.cbrt(self.reaches) ** 2
        widths = np.diff(poles)
        wide = np.flatnonzero((roots[:-1] + roots[1:]) ** 1.5 < widths * (1 + _MARGIN))
        padded = np.concatenate([[-math.inf], poles, [math.inf]])

        def leave(index: np.ndarray, direction: int) -> _Approach:
            start = poles[index] + direction * self.reaches[index]
            limit = padded[index + 1 + direction]
            return _approach(lambda omega, _: self._taylor(omega, 2), start, limit, direction)

        first, load, slope = leave(np.append(wide, len(poles) - 1), 1)
        excess = np.where(np.isnan(first), math.nan, np.abs(load - 1))[:-1]
        double = (excess < _TOUCHING) & (np.abs(slope[:-1]) * widths[wide] < _LEVEL)
        simple = np.flatnonzero((excess < _RESOLVED) & ~double)
        second = leave(np.append(0, wide[simple] + 1), -1).omega
        gaps = {
            int(index): [Critical(float(first[index])), Critical(float(end))]
            for index, end in zip(simple, second[1:], strict=True)
        }
        for index in np.flatnonzero(double).tolist():
            omega = float(first[index])
            gaps[index] = [Critical(omega, branch) for branch in branches(omega)]
        inner = [point for index in sorted(gaps) for point in gaps[index]]
        return [Critical(float(second[0])), *inner, Critical(float(first[-1]))]

    def lowest_distances(self, factors: FloatArray) -> FloatArray:
        """Return how far below the least pole each factor times the load is 1.

        These keep their digits however small they are, and the poles may be in any order.
        """
        poles, reaches = self.poles - self.poles.min(), np.sqrt(factors[:, None]) * self.reaches

        def sums(omega: FloatArray, rows: np.ndarray) -> list[FloatArray]:
            return _scale_free_sums(poles - omega[:, None], reaches[rows], 2)

        start = (poles - reaches).min(axis=1)
        return -_approach(sums, start, np.full_like(start, -math.inf), -1).omega

    def dip(self, low: float, high: float) -> float:
        """Return a point of an interval without poles where the load is below 1, or else least."""

        def step(omega: FloatArray, _: np.ndarray) -> tuple[FloatArray, FloatArray]:
            load, third, fourth = self._taylor(omega, 3)
            ahead = omega - third / (3 * fourth)
            return np.where(load < 1 - _MARGIN, omega, ahead), _LOAD_NOISE * np.abs(omega)

        return float(newton_roots(step, np.array([(low + high) / 2]), low, high)[0])


def _scale_free_sums(distances: FloatArray, reaches: FloatArray, terms: int) -> list[Any]:
    """Return Σ c/dᵏ along the last axis for k = 2, 3, …, without forming c or a power of d."""
    powers = accumulate(repeat(distances, terms - 1), np.divide, initial=(reaches / distances) ** 2)
    return [power.sum(axis=-1) for power in powers]


def _approach(
    sums: Callable[[FloatArray, np.ndarray], Any],
    start: FloatArray,
    limit: FloatArray,
    direction: int,
) -> _Approach:
    """Go from beside a pole towards a limit, until the load has fallen to 1.

    This is Newton's method for load^(−1/2) = 1, which is concave, so no root is overshot.
    `sums` gets points and their rows, and returns Σ c/(t − ω)ᵏ for k = 2 and 3.
    """
    loads, slopes = np.full((2, len(start)), math.nan)
    length = np.where(np.isfinite(limit), np.abs(limit - start), math.nan)

    def step(omega: FloatArray, rows: np.ndarray) -> tuple[FloatArray, FloatArray]:
        load, third = sums(omega, rows)
        if not np.isfinite(third).all():
            raise AccuracyError(_TOO_NARROW)
        loads[rows], slopes[rows] = load, (slope := -direction * third / load**1.5)
        ahead = omega + direction * (1 - load**-0.5) / slope
        passed = (slope <= 0) | (direction * (limit[rows] - ahead) <= 0)
        double = (np.abs(load - 1) < _TOUCHING) & (np.abs(slope) * length[rows] < _LEVEL)
        tolerance = np.where(load < 1 + _LOAD_NOISE, math.inf, _ULP * np.abs(omega))
        return np.where(double, omega, np.where(passed, math.nan, ahead)), tolerance

    with np.errstate(all="ignore"):
        return _Approach(newton_roots(step, start), loads, slopes)
