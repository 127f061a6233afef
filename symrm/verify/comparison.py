"""One sampled mean against its claimed value, with its noise and its finite-size bias."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from symrm.exact.arrays import Floats

# The chance that noise alone carries any statistic of a true claim past the threshold.
_FALSE_ALARMS = 1e-3
#: Below this many trials, the noise at the full size is bounded by that at the half size.
FEW_TRIALS = 8


@dataclass(frozen=True)
class Comparison:
    """One statistic of a check.

    Attributes
    ----------
    name : str
    sampled : float
        The mean over the trials; for a claim about a limit, extrapolated to infinite size.
    claimed : float
    standard_error : float
        Of `sampled`, estimated from the trials.
    allowance : float
        How much of the difference finite size and rounding can explain.
    """

    name: str
    sampled: float
    claimed: float
    standard_error: float
    allowance: float

    @property
    def deviation(self) -> float:
        """The number of standard errors by which the difference exceeds the allowance."""
        excess = abs(self.sampled - self.claimed) - self.allowance
        if excess <= 0:
            return 0.0
        return float(excess / self.standard_error) if self.standard_error else math.inf


@dataclass(frozen=True)
class Statistic:
    """A function of one trial, and the mean that a claim gives it."""

    name: str
    evaluate: Callable[[Floats], Floats]  # from one row for each trial to one number for each
    claimed: float
    #: The change that moving every eigenvalue across the spectrum would make.
    spread: float
    #: What floats, and the computation of the claimed value, may be off by.
    error: float


def at_finite_size(statistic: Statistic, rows: Floats) -> Comparison:
    values = statistic.evaluate(rows)
    noise = _deviation(values) / math.sqrt(len(values))
    return Comparison(
        statistic.name, float(values.mean()), statistic.claimed, noise, statistic.error
    )


def in_the_limit(
    statistics: list[Statistic],
    full: Floats,
    half: Floats,
    weight: float,
    slack: float,
    whole_powers: bool,
) -> list[Comparison]:
    """Extrapolate in 1/n from two sizes; `weight` is 1 if one is exactly half of the other.

    A bias c/n is removed. One of the form c/nᵃ with any a ≥ 1/2 is left within 3/2 of the step
    between the sizes, which is allowed, up to a third of the spread: larger steps mean that the
    samples have no limit. `slack` is the share of eigenvalues that rounding may misplace.
    A bias that is a series in `whole_powers` of 1/n leaves only about the square of the step.
    """
    estimates = [(s, *_extrapolate(s.evaluate(full), s.evaluate(half), weight)) for s in statistics]
    # Two orders of bias can cancel in one step, so the clearest step of all counts for each.
    shares = [(abs(step) - 2 * noise) / s.spread for s, _, step, noise in estimates if s.spread]
    shared = max([0, *shares]) / 2
    comparisons = []
    for s, sampled, step, noise in estimates:
        left = 1.5 * abs(step) + shared * s.spread
        if whole_powers:
            left *= min(1.0, 0.1 + 3 * abs(step) / (abs(sampled) or 1e-300))
        bias = min(left, s.spread / 3) + slack * s.spread
        comparisons.append(Comparison(s.name, sampled, s.claimed, noise, float(bias + s.error)))
    return comparisons


def _extrapolate(large: Floats, small: Floats, weight: float) -> tuple[float, float, float]:
    """Return the value at infinite size, the step that leads to it, and its standard error."""
    step = weight * float(large.mean() - small.mean())
    noise = _deviation(large) if len(large) >= FEW_TRIALS else _deviation(small) / math.sqrt(2)
    standard_error = math.hypot(
        (1 + weight) * noise / math.sqrt(len(large)),
        weight * _deviation(small) / math.sqrt(len(small)),
    )
    return float(large.mean()) + step, step, standard_error


def _deviation(values: Floats) -> float:
    scale = float(np.abs(values).max()) or 1.0  # squares must neither overflow nor underflow
    return scale * float((values / scale).std(ddof=1))


def threshold(statistics: int, trials: int) -> float:
    """Return the deviation that fails a claim: Student's quantile, with Bonferroni's correction."""
    from scipy.special import stdtrit

    return -float(stdtrit(trials - 1, _FALSE_ALARMS / (2 * statistics)))
