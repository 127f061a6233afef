"""The risk of linear regression along gradient flow from 0, and when to stop."""

import math
from typing import Any, NamedTuple

import numpy as np

from symrm.exact.arrays import Floats
from symrm.laws import SampleCovariance
from symrm.laws.rules import gauss_panels, graded_rules
from symrm.learning.interpolation import interpolated
from symrm.learning.relaxation import relaxation
from symrm.learning.risks.effective_ridge import quotient, spare_share
from symrm.learning.risks.experiments import LinearExperiment
from symrm.learning.risks.population import Population
from symrm.learning.risks.ridge import float_ridge_risks, weighted_risk
from symrm.learning.risks.risk import Risk, broadcast_parameters


class _Modes(NamedTuple):
    """The positive sample eigenvalues, their weights, and those weights as the test sees them."""

    values: Floats
    weights: Floats
    test_weights: Floats


def _white_modes(ratio: Floats, latest: float) -> _Modes:
    """Return one row of modes for each ratio, from the Marchenko–Pastur density by angle."""
    root = np.sqrt(ratio)[:, None]
    edge = ((1 - ratio[:, None]) / (1 + root)) ** 2
    finest = min(edge.min(initial=1, where=edge > 0), 1 / (1 + latest * root.max())) ** 0.5
    levels = np.arange(3 + math.ceil(-math.log2(finest)), -1, -1)
    angles, lengths = gauss_panels(np.append(0, np.pi / 2.0**levels))
    values = edge + 4 * root * np.sin(angles / 2) ** 2
    weights = 2 / np.pi * np.sin(angles) ** 2 * lengths / values
    return _Modes(values, weights, weights)


def _modes(population: Population, ratio: float, latest: float) -> _Modes:
    if population.is_white:
        return _Modes(*(part[0] for part in _white_modes(np.array([ratio]), latest)))
    law = SampleCovariance(population.law, ratio)

    def log_variance(logs: Floats) -> Floats:
        # Ledoit and Péché: the true variance along the sample eigenvector of eigenvalue s.
        s = np.exp(logs)
        values = logs - 2 * np.log(np.abs(1 - ratio - ratio * s * law.stieltjes(s)))
        return np.array([values, np.full_like(s, 200)])

    pieces = [np.empty((3, 0))]
    for values, weights in graded_rules(law):
        logs, inverse = np.unique(np.log(values), return_inverse=True)
        variances = np.exp(interpolated(log_variance, logs)[0])[inverse]
        pieces.append(np.array([values, weights, weights * variances]))
    return _Modes(*np.hstack(pieces))


def _progress(modes: _Modes, ridge: Any, time: Any) -> tuple[Floats, Floats]:
    """Return the share of each mode's signal that is still unlearnt, and the filter on Xᵀy."""
    rates = modes.values + np.asarray(ridge)[..., None]
    remaining, gain = relaxation(rates, 2 * np.asarray(time))
    return (np.asarray(ridge)[..., None] + modes.values * remaining) / rates, gain


def _unit_risks(modes: _Modes, ratio: Floats, ridge: Floats, time: Floats) -> Floats:
    unlearnt, gain = _progress(modes, ridge, time)
    unlearnt *= unlearnt
    bias = np.vecdot(unlearnt, modes.test_weights)
    variance = ratio * np.vecdot(gain * gain, modes.values * modes.test_weights)
    signal_left = np.vecdot(unlearnt, modes.values * modes.weights)
    return np.array([bias, variance, signal_left, ratio * np.vecdot(unlearnt, modes.weights)])


def gradient_flow_risk(
    ratio: Any,
    time: Any,
    ridge: Any = 0,
    *,
    signal: Any = 1,
    noise: Any = 1,
    population: Any = None,
) -> Risk:
    """Return the limiting risk along dw/dt = −∇(‖y − Xw‖²/samples + ridge·‖w‖²), from w = 0.

    Time is the step times the number of steps of `gradient_descent`. The other arguments are
    those of `ridge_risk`, which this becomes at infinite time. The results are floats.

    Examples
    --------
    >>> rm.gradient_flow_risk(0.5, [0, 1, float("inf")]).total.round(4)
    array([1.    , 0.4521, 1.    ])
    """
    spectrum = Population(population)
    values = broadcast_parameters(ratio=ratio, time=time, ridge=ridge, signal=signal, noise=noise)
    ratios, times, ridges = (values[name].ravel() for name in ("ratio", "time", "ridge"))
    ongoing = np.isfinite(times)
    # The directions that the data miss add the ridgeless bias at every time.
    units = float_ridge_risks(spectrum, ratios, np.where(ongoing, 0, ridges))
    units[1:3, ongoing] = 0
    units[3, ongoing] = np.maximum(spare_share(ratios[ongoing], spectrum.rule[2]), 0)
    for ratio_ in [None] if spectrum.is_white else np.unique(ratios[ongoing]):
        group = np.flatnonzero(ongoing if ratio_ is None else ongoing & (ratios == ratio_))
        shared = None if ratio_ is None else _modes(spectrum, ratio_, 0)
        for start in range(0, len(group), 128):
            some = group[start : start + 128]
            modes = shared or _white_modes(ratios[some], times[some].max())
            units[:, some] += _unit_risks(modes, ratios[some], ridges[some], times[some])
    return weighted_risk(units, values, LinearExperiment(spectrum))


def optimal_stopping_time(
    ratio: Any, ridge: Any = 0, *, signal: Any = 1, noise: Any = 1, population: Any = None
) -> Any:
    """Return the time at which `gradient_flow_risk` is least.

    It is infinite from the optimal ridge up, and so without noise.

    Examples
    --------
    >>> print(round(rm.optimal_stopping_time(0.5), 4))
    0.6185
    """
    spectrum = Population(population)
    values = broadcast_parameters(ratio=ratio, ridge=ridge, signal=signal, noise=noise)
    best = quotient(values["ratio"] * values["noise"], values["signal"])
    cases = zip(values["ratio"].flat, values["ridge"].flat, best.flat, strict=True)
    return np.reshape([_stopping_time(spectrum, *case) for case in cases], best.shape)[()]


def _stopping_time(population: Population, ratio: float, ridge: float, best: float) -> float:
    from scipy.optimize import brentq

    if ridge >= best or best == math.inf:
        return math.inf if ridge >= best else 0.0
    modes = _modes(population, ratio, 100 / (best - ridge))
    if not modes.values.size:
        return 0.0
    rates = modes.values + ridge

    def slope(time: Any) -> Any:
        """The derivative of the risk, times a positive factor that keeps it from underflow."""
        unlearnt, gain = _progress(modes, ridge, time)
        speed = np.exp(-2 * np.asarray(time)[..., None] * (rates - rates.min()))
        return (speed * (best * gain - unlearnt)) @ (modes.values * modes.test_weights)

    # Each mode has a best time of its own, and every minimum lies between those.
    own = np.log1p(rates / (best - ridge)) / (2 * rates)
    grid = np.geomspace(own.min() * 0.99, own.max() * 1.01, 100)
    slopes = slope(grid)
    starts = np.flatnonzero((slopes[:-1] < 0) & (slopes[1:] >= 0))
    minima = np.array([brentq(slope, *grid[k : k + 2], xtol=1e-300, rtol=1e-14) for k in starts])
    bias, variance, *_ = _unit_risks(modes, np.array(ratio), np.array(ridge), minima)
    return float(minima[np.argmin(bias + best / ratio * variance)])
