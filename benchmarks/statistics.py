"""Random features and Tracy–Widom laws."""

from functools import partial

import numpy as np
import sympy
from scipy.special import expit, ndtr

import symrm as rm
from benchmarks.job import Job

t = sympy.Symbol("t")

# What symrm is given, and the same function for arrays.
ACTIVATIONS = {
    "ReLU": ("relu", partial(np.maximum, 0)),
    "tanh": ("tanh", np.tanh),
    "softplus": ("softplus", partial(np.logaddexp, 0)),
    "GELU": ("gelu", lambda x: x * ndtr(x)),
    "SiLU": ("silu", lambda x: x * expit(x)),
    "ELU": ("elu", lambda x: np.where(x > 0, x, np.expm1(x))),
    # Building this sum also lets SymPy finish its imports.
    "a SymPy formula": (t + sympy.atan(t), lambda x: x + np.arctan(x)),
    "a callable": (lambda x: np.clip(x, -1, 2),) * 2,
}


def density(name):
    x, law = np.linspace(0, 2, 1000), rm.RandomFeatures
    return lambda: law(ACTIVATIONS[name][0], 0.5, 1).pdf(x)


def simulation(name):
    sigma, rng = ACTIVATIONS[name][1], np.random.default_rng(0)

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
    law = rm.TracyWidom
    return lambda: law(1).cdf(np.linspace(-8, 5, 1000))


JOBS = [
    *(
        Job(
            f"From {name} to 1,000 points of its random features' density",
            partial(density, name),
            partial(simulation, name),
            "one simulation with 2,000 features",
            20,
        )
        for name in ACTIVATIONS
    ),
    Job("Tracy–Widom cdf, 10⁵ points, second call", our_cdf, tabulated_cdf, "tracywidom", 1),
    Job("Tracy–Widom cdf on [−8, 5], first call", first_cdf),
]
