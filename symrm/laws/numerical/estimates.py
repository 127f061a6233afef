"""Any law's transform on the whole plane, with a bound on its rounding errors."""

from abc import abstractmethod

import numpy as np
from flint import acb, arb

from symrm.exact.state import current_bits
from symrm.laws.numerical.system import ROUNDING, parts
from symrm.laws.spectrum import ComplexArray, Spectrum

Estimate = tuple[ComplexArray, ComplexArray, ComplexArray]


class EstimatedSpectrum(Spectrum):
    """An engine that can answer in floats alone, so that a caller need not wait for balls."""

    @abstractmethod
    def estimate(self, z: ComplexArray) -> Estimate:
        """Return S, S' and the noise of S, for Im z >= 0; S is NaN where floats fail."""


def transform_noise(value: ComplexArray, derivative: ComplexArray) -> ComplexArray:
    """Bound the rounding errors of a transform; its real part is a sum of terms of both signs."""
    return 2 * ROUNDING * (parts(value) + np.sqrt(np.abs(derivative)))


def estimate(spectrum: Spectrum, w: ComplexArray) -> Estimate:
    below, finite = w.imag < 0, np.abs(w) < 1e300
    upper = (w.real + 1j * np.abs(w.imag))[finite]
    results = np.full((3, len(w)), np.nan, complex)
    if isinstance(spectrum, EstimatedSpectrum) and upper.size:
        results[:, finite] = spectrum.estimate(upper)
    elif upper.size:
        value, derivative = spectrum.transform(upper)
        results[:, finite] = value, derivative, transform_noise(value, derivative)
    results[:2, below] = results[:2, below].conj()
    return results[0], results[1], results[2]


def ball_transform(spectrum: Spectrum, w: acb) -> acb:
    """Return S at the midpoint of w, with the radius of one rounding."""
    if not w.is_finite():
        return acb("nan")
    point = w.mid()
    if point.imag < 0:
        return ball_transform(spectrum, point.conjugate(exact=True)).conjugate()
    return spectrum.precise_transform(point).mid() * arb(1, (1, -current_bits()))
