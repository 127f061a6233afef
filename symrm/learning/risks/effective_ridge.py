"""The one equation behind every ridge risk.

Regression on a sample acts like regression on the whole population with a larger ridge κ. For
population eigenvalues t, κ − ridge = ratio·κ·E[t/(t + κ)]. This is the equation of the sample
covariance law at z = −ridge, where 1/κ is the Stieltjes transform of XXᵀ/samples.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from symrm.errors import AccuracyError
from symrm.exact.arrays import Floats


class Averages(NamedTuple):
    """Means over t > 0 of the shares lost = κ/(t + κ) and kept = t/(t + κ), and of products.

    Each is a sum of positive terms, so none loses digits at an extreme κ.
    """

    lost: Any
    kept: Any
    lost_kept: Any
    kept_squared: Any
    missed: Any  # the error that the ridge κ leaves on the whole population, per unit of signal


def average_over(points: Any, weights: Any, kappa: Any) -> Averages:
    """Average over atoms; the last axis of `kappa` runs along them. It works on SymPy objects."""
    inverse = 1 / (points + kappa)
    lost, kept = kappa * inverse, points * inverse
    both = (lost * kept) @ weights
    return Averages(lost @ weights, kept @ weights, both, kept**2 @ weights, kappa[..., 0] * both)


def quotient(top: Floats, bottom: Floats) -> Floats:
    """Divide numbers that are not negative, where 0/0 is 0 and anything else over 0 is ∞."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(top == 0, 0.0, top / bottom)


def spare_share(ratio: Floats, mass: Any) -> Floats:
    """Return 1 − rank/samples, where `mass` is the share of directions in which data vary."""
    spare = 1 - ratio * mass
    return np.where((mass != 1) & (np.abs(spare) < 4e-16), 0, spare)


def _slack(ratio: Floats, spare: Floats, means: Averages) -> Floats:
    """Return 1 − ratio·E[kept²], in the form that does not cancel."""
    near = spare + ratio * (means.lost + means.lost_kept)
    return np.where(spare > -1, near, 1 - ratio * means.kept_squared)


def _solve(
    ratio: Floats,
    ridge: Floats,
    spare: Floats,
    mean: Any,
    averages: Callable[[Floats, Any], Averages],
) -> Floats:
    """Return κ for flat arrays. `averages` gets some values of κ, and their indices."""
    # The equation is convex in κ, so Newton's method descends to the root from above.
    kappa = np.where((ridge == 0) & (spare >= 0), 0, ridge + ratio * mean)
    active = np.flatnonzero(kappa)
    for _ in range(2200):
        if not active.size:
            return kappa
        old, means = kappa[active], averages(kappa[active], active)
        top = ridge[active] + ratio[active] * old * means.lost_kept
        kappa[active] = new = top / _slack(ratio[active], spare[active], means)
        active = active[new < old * (1 - 1e-14)]
    raise AccuracyError("The equation for the effective ridge did not converge.")


def unit_risks(ratio: Any, means: Averages, share: Any, slack: Any, divide: Any) -> list[Any]:
    """Return the bias and the variance, then the training error that each of the two brings.

    All four are for unit signal and unit noise, in floats or in symbols.
    `share` is 1 − ratio·E[kept], which equals ridge/κ, and `slack` is 1 − ratio·E[kept²].
    """
    # Generalised cross-validation is exact in the limit: training = share²·(risk + noise).
    parts = means.missed, ratio * means.kept_squared, share**2 * means.missed, share**2
    return [divide(part, slack) for part in parts]


def float_units(
    ratio: Floats,
    ridge: Floats,
    mass: Any,
    mean: Any,
    averages: Callable[[Floats, Any], Averages],
) -> Floats:
    """Return `unit_risks` for flat arrays, and a population with that mean and mass above 0."""
    spare = spare_share(ratio, mass)
    kappa = _solve(ratio, ridge, spare, mean, averages)
    means = averages(kappa, slice(None))
    share = np.where(kappa > 0, quotient(ridge, kappa), spare)
    return np.array(unit_risks(ratio, means, share, _slack(ratio, spare, means), quotient))


def times(weight: Any, risk: Floats) -> Floats:
    """Scale a risk; no noise brings no variance, even at the peak."""
    return weight * np.where(weight == 0, 0, risk)
