"""Masses and potentials as integrals of S(z) = ∫ dμ(t)/(t − z) along circles and rays."""

from collections.abc import Callable

import numpy as np

from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.panels import PanelFitter, Panels, gauss_rule

Transform = Callable[[ComplexArray], ComplexArray]

_NODES, _FIRST_PANELS = 12, 4
_PANEL_ERROR = 2e-9  # a bound; S has a kink on the boundary, where panels shrink until they meet it
_MOST_PANELS = 600  # for each integral


def _halved(low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray, np.ndarray]:
    """Cut each new panel once more: a call of the solver costs more than its points do."""
    middle = (low + high) / 2
    return np.append(low, middle), np.append(middle, high), np.tile(np.arange(len(low)), 2)


def _integrals(integrand: Callable[[np.ndarray, FloatArray], FloatArray], count: int) -> FloatArray:
    """Return the integral of integrand(k, t) over 0 < t < 1, for each k below `count`."""

    def sample(points: FloatArray) -> tuple[FloatArray, float]:
        index, t = np.divmod(points.ravel(), 1)
        return integrand(index.astype(int), t).reshape(points.shape), 0

    def too_rough(panels: Panels) -> np.ndarray:
        return ~(panels.tail(3) * panels.width <= _PANEL_ERROR)  # also if a point had no solution

    rule, refusal = gauss_rule(_NODES), "The transform of this Brown measure is too rough."
    fitter = PanelFitter(rule, sample, _MOST_PANELS * count, refusal, _halved)
    panels = fitter.fit(np.arange(count * _FIRST_PANELS + 1) / _FIRST_PANELS, too_rough)
    areas = panels.values @ rule.weights * panels.width
    return np.asarray(np.bincount(panels.low.astype(int), areas), float)


def disc_masses(transform: Transform, radii: FloatArray) -> FloatArray:
    """Return the masses of discs about 0, which are the means of −z S(z) on their circles."""

    def flux(index: np.ndarray, t: FloatArray) -> FloatArray:
        z = positive[index] * np.exp(2j * np.pi * t)
        return np.asarray(-(z * transform(z)).real)

    masses, positive = np.zeros(len(radii)), radii[radii > 0]
    if positive.size:
        masses[radii > 0] = _integrals(flux, len(positive))
    return masses


def polygon_mass(transform: Transform, corners: ComplexArray) -> float:
    """Return -∮ S dz/2πi, for corners in the positive sense."""
    steps = np.roll(corners, -1) - corners

    def flux(index: np.ndarray, t: FloatArray) -> FloatArray:
        return np.asarray((transform(corners[index] + t * steps[index]) * steps[index]).imag)

    return float(-_integrals(flux, len(corners)).sum() / (2 * np.pi))


def potentials(
    transform: Transform, mass: float, z: ComplexArray, centre: complex, scale: float
) -> FloatArray:
    """Return ∫ log |z − t| dμ(t), from its differential −Re S dz along a ray to infinity.

    The ray leads away from the centre. It is compared with a point mass one `scale` behind z.
    """
    directions = np.exp(1j * np.angle(z - centre))
    lengths = np.abs(z - centre) + scale

    def excess(index: np.ndarray, t: FloatArray) -> FloatArray:
        # The square smooths a pole of the density at z.
        step, distance = (lengths * directions)[index], t**2 / (1 - t**2)
        slope = (transform(z[index] + step * distance) * step).real + mass / (1 + distance)
        return np.asarray(slope * 2 * t / (1 - t**2) ** 2)

    return np.asarray(mass * np.log(lengths) + _integrals(excess, len(z)))
