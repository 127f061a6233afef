"""The risk of linear regression along gradient flow from 0, and when to stop."""

import math
from typing import Any

import numpy as np

from symrm.exact.arrays import Floats
from symrm.learning.relaxation import relaxation
from symrm.learning.risks.effective_ridge import quotient, spare_share
from symrm.learning.risks.experiments import LinearExperiment
from symrm.learning.risks.population import Population
from symrm.learning.risks.ridge import float_ridge_risks, weighted_risk
from symrm.learning.risks.risk import Risk, broadcast_parameters
from symrm.learning.risks.spectra import Modes, contour_modes, integrate, white_modes
from symrm.progress import progress


def _progress(modes: Modes, ridge: Any, time: Any) -> tuple[Floats, Floats]:
    """Return the share of each mode's signal that is still unlearnt, and the filter on Xᵀy."""
    rates = modes.values + np.asarray(ridge)[..., None]
    remaining, gain = relaxation(rates, 2 * np.asarray(time))
    return (np.asarray(ridge)[..., None] + modes.values * remaining) / rates, gain


def _unit_risks(modes: Modes, ratio: Any, ridge: Any, time: Floats) -> Floats:
    unlearnt, gain = _progress(modes, ridge, time)
    unlearnt *= unlearnt
    variance = ratio * integrate(gain * gain, modes.test_power)
    bias, *training = (integrate(unlearnt, w) for w in (modes.test, modes.power, modes.number))
    return np.array([bias, variance, *training])


def _modes(population: Population, ratio: Floats, times: Floats, ridge: float) -> Modes:
    """`ratio` may vary for white inputs only."""
    if population.is_white:
        return white_modes(ratio, times.max())
    return contour_modes(population, ratio.flat[0], times.min(), times.max(), ridge)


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
    points, weights, mass = spectrum.rule
    ongoing = np.isfinite(times) & (times > 0) & (mass > 0)
    # The directions that the data miss add the ridgeless bias at every time.
    units = float_ridge_risks(spectrum, ratios, np.where(ongoing, 0, ridges))
    units[1:3, ongoing] = 0
    units[3, ongoing] = np.maximum(spare_share(ratios[ongoing], mass), 0)
    units[:, times == 0] = np.array([[points @ weights, 0, points @ weights, 1]]).T
    order = np.flatnonzero(ongoing)[np.argsort(ratios[ongoing], kind="stable")]
    cuts: Any = [] if spectrum.is_white else np.flatnonzero(np.diff(ratios[order])) + 1
    for group in progress(np.split(order, cuts), "ratios"):
        for start in range(0, len(group), 128):
            some = group[start : start + 128]
            modes = _modes(spectrum, ratios[some], times[some], ridges[some].max())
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
    points = population.rule[0]
    if not points.size:
        return 0.0
    # Each eigenvalue has a best time of its own, which falls as it grows. The minima lie between.
    edge = _modes(population, np.array(ratio), np.ones(1), ridge).edge
    rates = np.append(points.max() * (1 + math.sqrt(ratio)) ** 2, edge) + ridge + 1e-20 * best
    earliest, latest = np.log1p(rates / (best - ridge)) / (2 * rates)
    grid = np.geomspace(0.99 * earliest, 1.01 * latest, 100)
    modes = _modes(population, np.array(ratio), grid, ridge)

    def slope(time: Any) -> Any:
        """The derivative of the risk, times a positive factor that keeps it from underflow."""
        unlearnt, gain = _progress(modes, ridge, time)
        speed = np.exp(-2 * np.asarray(time)[..., None] * (modes.values - modes.edge))
        return integrate(speed * (best * gain - unlearnt), modes.test_power)

    slopes = slope(grid)
    starts = np.flatnonzero((slopes[:-1] < 0) & (slopes[1:] >= 0))
    minima = np.array([brentq(slope, *grid[k : k + 2], xtol=1e-300, rtol=1e-14) for k in starts])
    bias, variance, *_ = _unit_risks(modes, ratio, ridge, minima)
    return float(minima[np.argmin(bias + best / ratio * variance)])
