"""How likely a sample spectrum is under a population, by the central limit theorem.

With n samples and the population's eigenvalues t, let ω solve z = ω·(1 + Σ t/(ω − t)/n), and let

    A(z, z′) = Σ t²/((ω − t)(ω′ − t))/n.

For Gaussian data, L(z) = Σ log(1 − λ/z) over the sample's eigenvalues is nearly normal (Bai and
Silverstein, Ann. Probab. 32, 2004). With β = 1 for real data and 2 for complex data,

    E L(z) = Σ log(1 − t/ω) + n·(z/ω − 1 − log(z/ω)) + (1/β − 1/2)·log(1 − A(z, z)),
    Cov(L(z), L(z′)) = −(2/β)·log(1 − A(z, z′)).

So the values of L at some points above the spectrum, the *probes*, have a normal likelihood.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from symrm.exact.arrays import Floats
from symrm.numerics.arrays import ComplexArray
from symrm.spectra.inverse_map.population import InverseMap

# The theorem needs the load A(z, z̄) to be small beside the number of eigenvalues within Im z of
# a probe. This bound puts a probe about two standard deviations above a lone eigenvalue.
_LOAD_PER_EIGENVALUE = 0.15
_NEGLECTED_VARIANCE = 0.01  # the share of each variance that is added for the higher orders in 1/n
_LEAST_VARIANCE = 1e-8  # far above the rounding of L


@dataclass(frozen=True, eq=False)
class SampleSpectrum:
    """The positive eigenvalues of a sample covariance matrix, in increasing order."""

    values: Floats
    dimension: int
    samples: int
    beta: int = 1

    def omega(self, z: ComplexArray) -> ComplexArray:
        """Return −1/S(z) for the Gram matrix of the samples, which estimates ω."""
        zeros = self.samples - self.values.size
        return -self.samples / ((1 / (self.values - z[:, None])).sum(axis=1) - zeros / z)

    def groups(self, size: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Cut the `size` largest eigenvalues into runs that the data cannot tell apart.

        Return the first index and the length of each. A run ends after one unit of a length that
        grows with the logit of the rank (so the extreme eigenvalues stand alone), with the rank,
        and with log λ (so no run crosses a gap). The caps keep the number under about 250.
        """
        ranks = (np.arange(size) + 0.5) / size
        logs = np.log(np.pad(self.values, (size - self.values.size, 0), mode="edge"))
        per_rank = np.clip(10 * (self.samples / self.dimension) ** 0.5, 30, 100)
        per_log = min(self.samples**0.5 / 3, 100 / max(np.ptp(logs), 1))
        length = 3 * np.log(ranks / (1 - ranks)) + per_rank * ranks + per_log * logs
        return np.unique(np.floor(length - length[0]), return_index=True, return_counts=True)[1:]


class Comparison(NamedTuple):
    """A population beside the sample. Rows of `pulls` are probes, and hold t/(ω − t)."""

    omega: ComplexArray
    pulls: ComplexArray
    residual: Floats


class Likelihood:
    """The likelihood of populations in which the points have the multiplicities `counts`.

    Vectors hold the real parts at all probes, and then the imaginary parts.
    """

    def __init__(self, sample: SampleSpectrum, counts: NDArray[np.intp]) -> None:
        self._sample, self._counts, self._shares = sample, counts, counts / sample.samples
        self.probes = _probes(sample)
        self._observed = _log(1 - sample.values / self.probes[:, None]).sum(axis=1)

    def compare(self, points: Floats, start: ComplexArray) -> Comparison:
        """Return L − E L at the probes; `start` is a guess of ω."""
        size, samples = self._sample.dimension, self._sample.samples
        omega = InverseMap(points, self._counts / size, size / samples).preimage(self.probes, start)
        pulls, factor = points / (omega[:, None] - points), self.probes / omega
        expected = (
            _log(1 - points / omega[:, None]) @ self._counts
            + samples * (factor - 1 - _log(factor))
            + (1 / self._sample.beta - 0.5) * _log(1 - pulls**2 @ self._shares)
        )
        return Comparison(omega, pulls, _parts(self._observed - expected))

    def slopes(self, comparison: Comparison) -> Floats:
        """Return ∂E L/∂ log t. The leading terms are stationary in ω, which so stays fixed."""
        return _parts(-comparison.pulls * self._counts)

    def whitening(self, comparison: Comparison) -> Floats:
        """Return the matrix that makes the residual's entries independent, of variance 1."""
        pulls = comparison.pulls
        plain, mixed = (
            -_log(1 - (pulls * self._shares) @ other.T) / self._sample.beta
            for other in (pulls, pulls.conj())
        )
        covariance = np.hstack([_parts(mixed + plain), _parts(1j * (mixed - plain))])
        covariance += np.diag(_NEGLECTED_VARIANCE * covariance.diagonal() + _LEAST_VARIANCE)
        return np.linalg.inv(np.linalg.cholesky(covariance))


def _parts(values: ComplexArray) -> Floats:
    return np.concatenate([values.real, values.imag])


def _log(values: ComplexArray) -> ComplexArray:
    """Return the principal logarithm, several times faster than ``np.log`` does."""
    return np.log(np.abs(values)) + 1j * np.angle(values)


def _probes(sample: SampleSpectrum) -> ComplexArray:
    """Return points as near to the spectrum as the theorem and the groups allow."""
    first, counts = sample.groups(sample.values.size)
    values = sample.values
    centres = values[first + counts // 2]
    # A model gives a group one value, so probes stay two widths away from it and its neighbours.
    widths = np.pad(1 - values[first] / values[first + counts - 1], 1)
    widest = np.max([widths[:-2], widths[1:-1], widths[2:]], axis=0)
    heights = np.maximum(_least_heights(sample, centres), 2 * widest * centres)
    # Probes that are much nearer to each other than to the axis tell the same.
    kept = [centres.size - 1]
    for index in reversed(range(centres.size - 1)):
        if centres[kept[-1]] - centres[index] > 0.6 * min(heights[index], heights[kept[-1]]):
            kept.append(index)
    return (centres + 1j * heights)[kept[::-1]]


def _least_heights(sample: SampleSpectrum, centres: Floats) -> Floats:
    """Bisect the logarithm of the height. The sample's own load is 1 − Im z/Im ω."""
    low, high = 1e-6 * centres, 2 * centres
    offsets = sample.values - centres[:, None]
    zeros = sample.samples - sample.values.size
    for _ in range(10):
        height = np.sqrt(low * high)
        near, at_zero = 1 / (offsets**2 + height[:, None] ** 2), zeros / (centres**2 + height**2)
        total = near.sum(axis=1) + at_zero
        real = (offsets * near).sum(axis=1) - centres * at_zero
        load = 1 - (real**2 + (height * total) ** 2) / (sample.samples * total)
        enough = load < _LOAD_PER_EIGENVALUE * height**2 * (total - at_zero)
        low, high = np.where(enough, low, height), np.where(enough, height, high)
    return high
