"""Concentration, spikes and Tracy–Widom laws."""

from symrm.statistics import spike_derivation  # noqa: F401  (it extends derive)
from symrm.statistics.additive_spikes import additive_spike, additive_spike_from_outlier
from symrm.statistics.bounds.chernoff import chernoff_bound
from symrm.statistics.bounds.concentration import (
    angle_tail,
    binomial_tail,
    equator_tail,
    maximum_tail,
    norm_tail,
    operator_norm_tail,
    shell_tail,
)
from symrm.statistics.bounds.tail_bounds import (
    TailBound,
    bernstein_bound,
    chebyshev_bound,
    hoeffding_bound,
    lipschitz_bound,
    markov_bound,
    net_bound,
    talagrand_bound,
)
from symrm.statistics.bounds.tails import Tail
from symrm.statistics.detection import find_spikes
from symrm.statistics.edge_scaling import largest_eigenvalue_law
from symrm.statistics.geometry import ball_volume, expected_norm, gaussian_moment
from symrm.statistics.spikes import spike, spike_from_outlier
from symrm.statistics.tracy_widom import TracyWidom

__all__ = [
    "Tail",
    "TailBound",
    "TracyWidom",
    "additive_spike",
    "additive_spike_from_outlier",
    "angle_tail",
    "ball_volume",
    "bernstein_bound",
    "binomial_tail",
    "chebyshev_bound",
    "chernoff_bound",
    "equator_tail",
    "expected_norm",
    "find_spikes",
    "gaussian_moment",
    "hoeffding_bound",
    "largest_eigenvalue_law",
    "lipschitz_bound",
    "markov_bound",
    "maximum_tail",
    "net_bound",
    "norm_tail",
    "operator_norm_tail",
    "shell_tail",
    "spike",
    "spike_from_outlier",
    "talagrand_bound",
]
