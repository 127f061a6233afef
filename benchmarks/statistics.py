"""Random features and Tracy–Widom laws."""

from functools import partial

import numpy as np

import symrm as rm
from benchmarks.job import Job


def density(activation):
    x = np.linspace(0, 2, 1000)
    return lambda: rm.RandomFeatures(activation, 0.5, 1).pdf(x)


def simulation(activation):
    sigma, rng = (
        {"relu": partial(np.maximum, 0), "tanh": np.tanh}[activation],
        np.random.default_rng(0),
    )

    def run():
        weights, data = rng.standard_normal((2000, 2000)), rng.standard_normal((2000, 4000))
        features = sigma(weights @ data / 2000**0.5)
        return np.linalg.eigvalsh(features @ features.T / 4000)

    return run


def second_call(cdf):
    points = np.random.default_rng(0).uniform(-8, 5, 10**5)
    cdf(points)
    return lambda: cdf(points)


def our_cdf():
    return second_call(rm.TracyWidom(1).cdf)


def tabulated_cdf():
    from TracyWidom import TracyWidom

    return second_call(TracyWidom(beta=1).cdf)


def first_cdf():
    return lambda: rm.TracyWidom(1).cdf(np.linspace(-8, 5, 1000))


JOBS = [
    *(
        Job(
            f"From {name} to 1,000 points of its random features' density",
            partial(density, name),
            partial(simulation, name),
            "one simulation with 2,000 features",
            20,
        )
        for name in ("relu", "tanh")
    ),
    Job("Tracy–Widom cdf, 10⁵ points, second call", our_cdf, tabulated_cdf, "tracywidom", 1),
    Job("Tracy–Widom cdf on [−8, 5], first call", first_cdf),
]
