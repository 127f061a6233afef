"""Concentration, spikes and Tracy–Widom laws."""

from symrm.statistics.chernoff import chernoff_bound
from symrm.statistics.concentration import (
    angle_tail,
    binomial_tail,
    equator_tail,
    maximum_tail,
    norm_tail,
    operator_norm_tail,
    shell_tail,
)
from symrm.statistics.geometry import ball_volume, expected_norm, gaussian_moment
from symrm.statistics.tail_bounds import (
    TailBound,
    bernstein_bound,
    chebyshev_bound,
    hoeffding_bound,
    lipschitz_bound,
    markov_bound,
    net_bound,
    talagrand_bound,
)
from symrm.statistics.tails import Tail

__all__ = [
    "Tail",
    "TailBound",
    "angle_tail",
    "ball_volume",
    "bernstein_bound",
    "binomial_tail",
    "chebyshev_bound",
    "chernoff_bound",
    "equator_tail",
    "expected_norm",
    "gaussian_moment",
    "hoeffding_bound",
    "lipschitz_bound",
    "markov_bound",
    "maximum_tail",
    "net_bound",
    "norm_tail",
    "operator_norm_tail",
    "shell_tail",
    "talagrand_bound",
]
