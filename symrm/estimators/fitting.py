"""The most probable population behind a sample spectrum.

The unknown is the quantile function t(u), with one value for each group of ranks. Its parameters
are the logarithm of its mean and h = log(d log t/du), which keeps it positive and increasing.
Under the prior, h is a random walk in the logit of u, with Student's steps. Small steps give
smooth spectra and power laws; rare large ones give gaps, spikes and atoms. The steps' variance is
fitted too, by MacKay's rule (Neural Computation 4, 1992), and narrow laws are slightly preferred.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from symrm.estimators.likelihood import Comparison, Likelihood, SampleSpectrum
from symrm.exact.arrays import Floats
from symrm.numerics.arrays import ComplexArray
from symrm.spectra.inverse_map.population import InverseMap

_DEGREES = 2  # of freedom of a step
_USUAL_VARIANCE = 0.3  # of the steps per unit of logit: an even spread or a power law has that
_USUAL_WEIGHT = 2  # that value counts for as many measured steps
_LARGEST_VARIANCE = 30  # atoms have no bound, but look like atoms from here on
# A spread that is not significant should count as none. This much cost for each unit of entropy
# of log t removes one of up to 1.4 standard errors, down to the slope d log t/du below.
_ENTROPY_COST, _ATOM_SLOPE = 2, 0.01
_LONGEST_MOVE, _LOWEST_MOVE = 3, -0.9  # relative changes of exp(parameter), in one step
_RIDGE = 1e-3  # for parameters that neither the data nor the prior hold, as the width of one atom
# Falls of χ², in which 1 is a standard deviation: the search ends below the first. Below the
# second the population is near enough to fit the variance, and to keep the probes' covariance.
_SETTLED, _NEAR = 0.05, 5
_MOST_STEPS, _MOST_TRIALS = 100, 20  # searches take 10 to 40 steps, of one or two trials
_MISFIT = 3  # χ² per observation; the right model has under 1


class Fit(NamedTuple):
    """All eigenvalues of the population but its zeros, and the sample as it was understood."""

    eigenvalues: Floats
    sample: SampleSpectrum
    misfit: float

    def inverse_map(self) -> InverseMap:
        """Merge eigenvalues that agree to within 1/√n, which is less than a standard error."""
        values, samples = self.eigenvalues, self.sample.samples
        cells = np.floor(np.log(values / values[0]) * samples**0.5)
        _, first, counts = np.unique(cells, return_index=True, return_counts=True)
        points = np.add.reduceat(values, first) / counts
        return InverseMap(points, counts / values.size, values.size / samples)

    def predicted_density(self, x: Floats) -> Floats:
        """Return the expected number of the sample's eigenvalues per unit of length, at x > 0."""
        return self.sample.samples * (-1 / self.inverse_map().preimage(x + 0j)).imag / np.pi


def fit_population(sample: SampleSpectrum) -> Fit:
    """Return the population, also for a sample whose rank is less than its sizes give."""
    rank = sample.values.size
    if rank == min(sample.dimension, sample.samples):
        return _fit(sample)
    # Some combinations of the variables are constant, or else a minority of samples repeat others.
    singular = _fit(replace(sample, dimension=rank))
    if singular.misfit < _MISFIT or rank < sample.samples / 2:
        return singular
    return min(singular, _fit(replace(sample, samples=rank)), key=lambda fit: fit.misfit)


def _fit(sample: SampleSpectrum) -> Fit:
    mean = sample.values.sum() / sample.dimension
    if sample.dimension == 1:
        return Fit(sample.values, sample, 0.0)
    search = _Search(replace(sample, values=sample.values / mean))
    search.run()
    eigenvalues = search.quantiles.eigenvalues(search.parameters)
    return Fit(eigenvalues * (mean / eigenvalues.mean()), sample, search.misfit)


class _Quantiles:
    """From the parameters to the groups' eigenvalues."""

    def __init__(self, sample: SampleSpectrum) -> None:
        self._sample, self._size = sample, (size := sample.dimension)
        self._first, self.counts = sample.groups(size)
        self._spacings = np.diff(self._first + self.counts / 2) / size
        logits = np.log(self._first[1:] / (size - self._first[1:]))
        # This matrix takes the parameters to the walk's steps, per root of a unit of logit.
        self.steps = np.diff(np.eye(self.counts.size)[1:], axis=0) / np.diff(logits)[:, None] ** 0.5

    def parameters(self, eigenvalues: Floats) -> Floats:
        """Return parameters that are near these sorted eigenvalues, with the mean 1."""
        logs = np.log(np.add.reduceat(eigenvalues, self._first) / self.counts)
        # Ties need a slope. All of them together move no eigenvalue by a standard error.
        slopes = np.maximum(np.diff(logs) / self._spacings, self._sample.samples**-0.5)
        return np.append(0, np.log(slopes))

    def points(self, parameters: Floats) -> Floats:
        logs = np.append(0, np.cumsum(np.exp(parameters[1:]) * self._spacings))
        points = np.exp(logs - logs[-1])
        return points * (math.exp(parameters[0]) * self._size / (self.counts @ points))

    def entropy(self, parameters: Floats) -> tuple[float, Floats]:
        """Return ∫ h du, with a floor under h, and its gradient."""
        slopes = np.exp(parameters[1:])
        gradient = self._spacings * slopes / (slopes + _ATOM_SLOPE)
        return float(self._spacings @ np.log(slopes + _ATOM_SLOPE)), np.append(0, gradient)

    def chain(self, slopes: Floats, parameters: Floats) -> Floats:
        """Turn derivatives in each log t into derivatives in the parameters."""
        traces = self.counts * self.points(parameters)
        above, share = (np.cumsum(x[..., ::-1], axis=-1)[..., ::-1] for x in (slopes, traces))
        at_fixed_mean = above[:, 1:] - above[:, :1] * share[1:] / share[0]
        return np.hstack([above[:, :1], at_fixed_mean * np.exp(parameters[1:]) * self._spacings])

    def eigenvalues(self, parameters: Floats) -> Floats:
        """Spread each group as the sample's eigenvalues are spread, or else as their ranks are.

        The factor is the smaller of those towards the groups beside it, so that gaps stay open.
        """
        points, pattern = self.points(parameters), self._sample.values
        if pattern.size < self._size or not (np.diff(pattern) > 0).all():
            pattern = np.arange(float(self._size))
        centres = np.add.reduceat(pattern, self._first) / self.counts
        between = np.pad(np.diff(points) / np.diff(centres), 1, mode="edge")
        factors = np.minimum(between[1:], between[:-1])
        point, factor, centre = (np.repeat(x, self.counts) for x in (points, factors, centres))
        return np.sort(point + np.clip(factor * (pattern - centre), -point / 2, point / 2))


class _Search:
    """Levenberg and Marquardt's method on χ² plus the prior's cost, for a sample of mean 1."""

    def __init__(self, sample: SampleSpectrum) -> None:
        self.quantiles = _Quantiles(sample)
        self._likelihood = Likelihood(sample, self.quantiles.counts)
        probes = self._likelihood.probes
        omega = sample.omega(probes)
        self.parameters = self.quantiles.parameters(_first_guess(sample, probes, omega))
        self._now = self._likelihood.compare(self.quantiles.points(self.parameters), omega)
        self._whitening = self._likelihood.whitening(self._now)
        self._variance, self._damping = _USUAL_VARIANCE, 1.0

    @property
    def misfit(self) -> float:
        return float(np.mean((self._whitening @ self._now.residual) ** 2))

    def _cost(self, comparison: Comparison, parameters: Floats) -> float:
        """Return −2·log of the posterior density, up to a constant."""
        steps = (self.quantiles.steps @ parameters) ** 2 / (_DEGREES * self._variance)
        misfit = np.sum((self._whitening @ comparison.residual) ** 2)
        entropy = self.quantiles.entropy(parameters)[0]
        return float(misfit + (_DEGREES + 1) * np.log1p(steps).sum() + _ENTROPY_COST * entropy)

    def _precisions(self) -> Floats:
        """Return the weights of the parabolas that touch the steps' costs from above."""
        steps = self.quantiles.steps @ self.parameters
        return (_DEGREES + 1) / (_DEGREES * self._variance + steps**2)

    def run(self) -> None:
        steps, identity = self.quantiles.steps, np.eye(self.parameters.size)
        fall_since_whitening = 0.0
        for _ in range(_MOST_STEPS):
            slopes = self.quantiles.chain(self._likelihood.slopes(self._now), self.parameters)
            jacobian = self._whitening @ slopes
            from_data, from_prior = jacobian.T @ jacobian, (steps.T * self._precisions()) @ steps
            hessian = from_data + from_prior + _RIDGE * identity
            descent = jacobian.T @ (self._whitening @ self._now.residual)
            descent -= from_prior @ self.parameters
            descent -= _ENTROPY_COST / 2 * self.quantiles.entropy(self.parameters)[1]
            fall = self._move(hessian, descent)
            before = self._variance
            if fall < _NEAR:
                self._fit_variance(np.sum(np.linalg.inv(hessian) * from_data))
            if fall < _SETTLED and math.isclose(self._variance, before, rel_tol=_SETTLED):
                return
            if (fall_since_whitening := fall_since_whitening + fall) > _NEAR:
                self._whitening, fall_since_whitening = self._likelihood.whitening(self._now), 0.0

    def _move(self, hessian: Floats, descent: Floats) -> float:
        """Raise the damping until a move lowers the cost, and return by how much it does."""
        cost = self._cost(self._now, self.parameters)
        for _ in range(_MOST_TRIALS):
            move = np.linalg.solve(hessian + self._damping * np.eye(descent.size), descent)
            if move @ descent < _SETTLED / 10:
                break
            if np.abs(move).max() <= _LONGEST_MOVE:
                # log t is linear in exp(h), so a step that is straight in it keeps atoms in place.
                moved = self.parameters + np.log1p(np.maximum(move, _LOWEST_MOVE))
                trial = self._likelihood.compare(self.quantiles.points(moved), self._now.omega)
                if (fall := cost - self._cost(trial, moved)) > 0:
                    self.parameters, self._now, self._damping = moved, trial, self._damping / 3
                    return fall
            self._damping = 4 * self._damping + 10 * _RIDGE
        return 0.0

    def _fit_variance(self, measured: float) -> None:
        """Divide the squares of the steps by the number of them that the data measure.

        That is the number of parameters that they measure, less the mean and the first h.
        """
        squares = float(self._precisions() @ (self.quantiles.steps @ self.parameters) ** 2)
        total = self._variance * squares + _USUAL_WEIGHT * _USUAL_VARIANCE
        self._variance = min(total / (max(measured - 2, 0) + _USUAL_WEIGHT), _LARGEST_VARIANCE)


def _first_guess(sample: SampleSpectrum, probes: ComplexArray, omega: ComplexArray) -> Floats:
    """Return Ledoit and Péché's |ω|²/λ with the sample's own ω, continued by a power law.

    A jump at the sample's rank would be a local optimum, so the power law starts from the last
    value. It has their mean for the sample's zeros.
    """
    values, rank = sample.values, sample.values.size
    factors = np.interp(np.log(values), np.log(probes.real), np.log(np.abs(omega / probes) ** 2))
    seen = np.sort(values * np.exp(factors))
    if not (zeros := sample.dimension - rank):
        return seen
    total, ranks = sample.samples / np.mean(1 / values), 1 + np.arange(1, zeros + 1) / rank
    tails = (seen[0] * ranks**-power for power in np.geomspace(0.1, 10, 20))
    tail = min(tails, key=lambda tail: abs(tail.sum() - total))
    return np.sort(np.append(tail * total / tail.sum(), seen))
