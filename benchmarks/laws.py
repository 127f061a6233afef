"""The calculus of laws beside rmtool and freealg, and the other methods beside the density."""

import numpy as np
from sympy import Rational

import symrm as rm
from benchmarks.job import Job

FIRST, SECOND = [1, 2, 4, 7, 9], [-3, 0, 1, 5, 6]
GRID = np.linspace(0.01, 30, 10_000)


def free_sum():
    return lambda: rm.free_add(rm.Discrete(FIRST), rm.Discrete(SECOND)).equation()


def free_sum_by_rmtool():
    from rmtool import AplusB, atomLmz

    weights = [Rational(1, 5)] * 5
    return lambda: AplusB(atomLmz(FIRST, weights), atomLmz(SECOND, weights))


def moments():
    return lambda: rm.free_add(rm.Semicircle(), rm.MarchenkoPastur(0.5)).moments(40)


def moments_by_rmtool():
    from rmtool import AplusB, Lmz2MomS, wignerpol, wishartpol

    return lambda: Lmz2MomS(AplusB(wignerpol(), wishartpol(Rational(1, 2))), 40)


def density():
    return lambda: rm.SampleCovariance([3, 15], 0.2).pdf(GRID)


def density_by_rmtool():
    from rmtool import AtimesWish, Lmz2pdf, atomLmz

    return lambda: Lmz2pdf(AtimesWish(atomLmz([3, 15], [0.5, 0.5]), Rational(1, 5)), GRID)


def density_by_freealg():
    from freealg.distributions import DeformedMarchenkoPastur

    return lambda: DeformedMarchenkoPastur([3, 15], [0.5, 0.5], 0.2).density(GRID)


def method(name, size):
    """One call of a method of a new law, on points inside its support."""

    def side():
        levels = np.random.default_rng(0).random(size)
        argument = {"rvs": size, "ppf": levels}.get(name, 1.2 + 25 * levels)
        return lambda: getattr(rm.SampleCovariance([3, 15], 0.2), name)(argument)

    return side


POPULATION = "Density for population {3, 15}, 10,000 points"
JOBS = [
    Job("Equation of a free sum of two five-atom laws", free_sum, free_sum_by_rmtool, "rmtool", 50),
    Job("40 moments of semicircle ⊞ MP(1/2)", moments, moments_by_rmtool, "rmtool", 300),
    Job(POPULATION, density, density_by_rmtool, "rmtool", 20),
    Job(POPULATION, density, density_by_freealg, "freealg"),
    *(
        Job(
            f"`{name}` of that law, {size:,} point{'s' * (size > 1)}",
            method(name, size),
            method("pdf", size),
            "its `pdf`",
            0.2,
        )
        for size in (1, 10**6)
        for name in ("cdf", "ppf", "rvs")
    ),
]
