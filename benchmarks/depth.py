"""Deep products, long sums and the like, beside one simulation of a single matrix."""

import math

import numpy as np
import sympy
from scipy import stats
from sympy import Rational

import symrm as rm
from benchmarks.estimators import simulation
from benchmarks.job import Job

RIDGE = sympy.Symbol("lambda", positive=True)


def questions(make):
    """Build a law, and ask for its support, its atoms, 100 densities and a value of the cdf."""

    def side():
        rm.law(rm.Wigner("X"))  # the import of the planner is not part of the job

        def run():
            mu = make()
            points = float(mu.support()[-1][1]) * np.linspace(0.005, 0.995, 100)
            return mu.atoms(), mu.pdf(points), mu.cdf(points[50])

        return run

    return side


def projections(count):
    factor = rm.Discrete(
        [0, Rational(count, count - 1)], [Rational(1, count), 1 - Rational(1, count)]
    )
    return rm.free_multiply(*[factor] * count)


def gaussians(count):
    product = math.prod(rm.Gaussian(f"G{k}", rm.n, rm.n) / sympy.sqrt(rm.n) for k in range(count))
    return rm.law(product * product.T)


def residual(count):
    root = sympy.sqrt(count * rm.n)
    product = math.prod(1 + rm.Gaussian(f"G{k}", rm.n, rm.n) / root for k in range(count))
    return rm.law(product * product.T)


def resolvent(count):
    product = math.prod(rm.Gaussian(f"G{k}", rm.n, rm.n) / sympy.sqrt(rm.n) for k in range(count))
    return lambda: float(rm.trace((product * product.T + 1).inv()))


def unequal(count):
    spreads = (Rational(k, 10 * count) for k in range(1, count + 1))
    return rm.free_multiply(*(rm.Discrete([1 - spread, 1 + spread]) for spread in spreads))


def wisharts(count):
    return [rm.MarchenkoPastur(Rational(k, count)) for k in range(1, count + 1)]


def retraining(generations, spectrum):
    """The risk after rounds of ridge regression, each on fresh data with the last one's labels."""

    def run():
        S, kept = rm.Invariant("S", spectrum), 1
        for k in range(generations):
            C = S.sqrt() * rm.Wishart(f"W{k}", 0.5) * S.sqrt()
            kept = C * (C + 0.3).inv() * kept
        return float(rm.trace((kept - 1).T * S * (kept - 1)))

    rm.trace(rm.Wigner("X"))
    return run


def vanishing_ridge():
    """The share of the kernel of two pooled covariances, one with 1,000 eigenvalues."""
    S, T = rm.Invariant("S", 1 / np.arange(1.0, 1001)), rm.Invariant("T", [1, 2])
    C = S.sqrt() * rm.Wishart("V", 4) * S.sqrt() + T.sqrt() * rm.Wishart("W", 4) * T.sqrt()
    return lambda: float(sympy.limit(RIDGE * rm.trace((C + RIDGE).inv()), RIDGE, 0))


def symbolic_moments():
    X, W = rm.Wigner("X"), rm.Wishart("W", sympy.Symbol("gamma", positive=True))
    return lambda: rm.law((W + RIDGE).inv() + X * W * X).moments(30)


def beside_a_simulation(name, side, target=None):
    return Job(name, side, simulation, "one simulation", target)


JOBS = [
    beside_a_simulation(
        "Free product of 100 equal projections", questions(lambda: projections(100)), 5
    ),
    beside_a_simulation(
        "Free product of 100 equal two-atom laws",
        questions(lambda: rm.free_multiply(*[rm.Discrete([0.9, 1.1])] * 100)),
        5,
    ),
    beside_a_simulation("Product of 60 Gaussian matrices", questions(lambda: gaussians(60)), 5),
    beside_a_simulation("Free product of 100 different laws", questions(lambda: unequal(100))),
    beside_a_simulation(
        "Free sum of 300 Wishart matrices", questions(lambda: rm.free_add(wisharts(300)))
    ),
    beside_a_simulation("Residual network of 100 layers", questions(lambda: residual(100))),
    beside_a_simulation("Resolvent of a product of 60 Gaussian matrices", lambda: resolvent(60)),
    beside_a_simulation("Risk after 100 generations", lambda: retraining(100, [1, 2, 4])),
    beside_a_simulation(
        "Risk after 30 generations, with a uniform population",
        lambda: retraining(30, rm.from_scipy(stats.uniform(1, 1))),
    ),
    beside_a_simulation(
        "Random features of depth 18",
        questions(lambda: rm.RandomFeatures("tanh", 0.5, 1, depth=18)),
    ),
    beside_a_simulation(
        "Random features of depth 50",
        questions(lambda: rm.RandomFeatures("tanh", 0.5, 1, depth=50)),
    ),
    beside_a_simulation(
        "Random features of depth 180, 1,000 densities",
        lambda: (
            lambda: rm.RandomFeatures("tanh", 0.5, 1, depth=180).pdf(np.linspace(0.01, 1, 1000))
        ),
    ),
    beside_a_simulation("A vanishing ridge beside 1,000 eigenvalues", vanishing_ridge),
    beside_a_simulation("30 moments of a law with an inverse and symbols", symbolic_moments),
    beside_a_simulation(
        "100 moments of 1,000 fractions",
        lambda: lambda: rm.Discrete([Rational(1, k) for k in range(1, 1001)]).moments(100),
    ),
    beside_a_simulation(
        "Median of a mixture of 200 laws", lambda: lambda: rm.mixture(wisharts(200)).ppf(0.5)
    ),
    beside_a_simulation(
        "Table of 200 cumulants with a symbolic ratio",
        lambda: lambda: rm.cumulant_table(rm.MarchenkoPastur(sympy.Symbol("gamma")), 200),
    ),
]
