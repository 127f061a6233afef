"""Draws from a density in the plane, by rejection."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from symrm.limits.brown.solved.survey import Window
from symrm.numerics.arrays import ComplexArray, FloatArray

_NEIGHBOUR = 5  # the distance to this one is the width of a kernel
_FARTHEST, _CLOSE = 8, 0.05  # so many eigenvalues show the tails; the angle from an axis
_BATCH = 3000  # proposals; also the least number from which the bound on the ratio is taken
_LEAST_ACCEPTED = 0.005  # the share of the proposals below which drawing is given up
_MISSING = 6  # standard errors, by which the proposals may miss the mass


class Proposal(Protocol):
    def draw(self, count: int, rng: np.random.Generator) -> ComplexArray: ...

    def density(self, z: ComplexArray) -> FloatArray: ...


class Kernels:
    """h²/π(h² + r²)² about each sampled eigenvalue, with r in the units of their window."""

    def __init__(self, sample: ComplexArray, window: Window) -> None:
        self._window, self._centres = window, window.places(sample)
        distances = np.abs(self._centres[:, None] - self._centres)
        self._widths = np.sort(distances, axis=1)[:, _NEIGHBOUR]

    def draw(self, count: int, rng: np.random.Generator) -> ComplexArray:
        kernel = rng.integers(len(self._centres), size=count)
        distance = self._widths[kernel] * np.sqrt(1 / (1 - rng.random(count)) - 1)
        turn = np.exp(2j * np.pi * rng.random(count))
        return self._window.at(self._centres[kernel] + distance * turn)

    def density(self, z: ComplexArray) -> FloatArray:
        window, widths = self._window, self._widths
        squares = np.abs(window.places(z)[:, None] - self._centres) ** 2
        area = np.pi * abs(window.first * window.second)
        return np.asarray(np.mean((widths / (widths**2 + squares)) ** 2, axis=1) / area)


class Tail:
    """Points unit·(x + iy) that close in on an axis, as the tail of a real matrix plus noise does.

    Where that matrix has the density ρ, the support is about ρ wide. So x has Cauchy's law, and
    |y|·(1 + x²) is the square of another such variable, which gives many widths a fair share.
    """

    def __init__(self, unit: complex) -> None:
        self._unit = unit

    def draw(self, count: int, rng: np.random.Generator) -> ComplexArray:
        x, t = rng.standard_cauchy((2, count))
        return np.asarray(self._unit * (x + 1j * t * np.abs(t) / (1 + x**2)))

    def density(self, z: ComplexArray) -> FloatArray:
        w = z / self._unit
        square = np.abs(w.imag) * (1 + w.real**2)
        return np.asarray(1 / (2 * (np.pi * abs(self._unit)) ** 2 * square**0.5 * (1 + square)))


def tails(sample: ComplexArray, scale: float) -> list[Tail]:
    """Return one for each axis that some of the farthest sampled eigenvalues lie close to."""
    far = sample[np.argsort(-np.abs(sample))[:_FARTHEST]]
    return [Tail(x * scale) for x in (1, 1j) if (np.abs((far / x).imag) < _CLOSE * abs(far)).any()]


def by_rejection(
    density: Callable[[ComplexArray], FloatArray],
    mass: float,
    proposals: Sequence[Proposal],
    count: int,
    rng: np.random.Generator,
) -> ComplexArray | None:
    """Return draws, or None if the even mixture of the proposals fits the density too badly.

    The bound on the ratio of the densities is the largest one met, so the draws are off only on a
    set with a mass of about 1 in the number of proposals.
    """
    points, ratios, levels = np.zeros(0, complex), np.zeros(0), np.zeros(0)
    while (accepted := points[levels * ratios.max(initial=0) < ratios]).size < count:
        new = np.concatenate([own.draw(_BATCH // len(proposals), rng) for own in proposals])
        proposed = np.mean([own.density(new) for own in proposals], axis=0)
        points, levels = np.append(points, new), np.append(levels, rng.random(len(new)))
        ratios = np.append(ratios, density(new) / proposed)
        is_off = abs(ratios.mean() - mass) > _MISSING * ratios.std() / np.sqrt(len(ratios))
        if is_off or ratios.mean() < _LEAST_ACCEPTED * ratios.max():
            return None
    return rng.permutation(accepted)[:count]
