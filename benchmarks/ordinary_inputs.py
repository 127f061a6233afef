"""The cost of laws and traces such as papers print, in simulations.

``python -m benchmarks.ordinary_inputs START STOP`` times each seed, compares the answer with
sampled matrices, and prints the seeds that are wrong, refused or slow, and then the distribution.
A law's job is its support, its atoms, 100 densities and a value of the distribution function.
"""

import signal
import sys
import time

import numpy as np
import sympy
from scipy import stats
from sympy import I, Rational

import symrm as rm
from benchmarks.random_expressions import Draw, OutOfTimeError, definitions, give_up
from symrm import n

# Of the sampled matrices. The second holds each of 1,000 eigenvalues, and settles a disagreement.
_SIZES = 240, 1000
_PATIENCE = 10  # simulations
_CDF_ERROR = 0.03  # several eigenvalues in 240; a wrong branch or a lost bulk is far larger
_TRACE_ERROR = 0.03  # beside the scatter of the draws, for the bias of order 1/n


class WideDraw(Draw):
    """The letters, ridges and coefficients that researchers use."""

    def __init__(self, seed):
        super().__init__(seed)
        self.has_symbol = False

    def ratio(self):
        return self.pick([Rational(1, 4), Rational(1, 2), Rational(4, 5), 1, Rational(3, 2), 2, 4])

    def ridge(self):
        return self.pick([1e-6, 1e-4, 1e-3, 0.01, 0.1, 0.1, 0.5, 1, 2])

    def coefficient(self):
        return self.pick([1, 1, 1, 1, -1, 2, 0.5, 0.3, 0.1, 1e-3, 10, 100])

    def law(self, *, positive=False):
        makers = [
            lambda: rm.Discrete(self.random.sample([1, 2, 3, 4, 10], self.pick([2, 3]))),
            lambda: rm.Discrete([0, *self.random.sample([1, 2, 3], self.pick([1, 2]))]),
            lambda: rm.Discrete(np.arange(1.0, 1001) ** -self.pick([0.5, 1, 1.5])),
            lambda: rm.from_scipy(
                self.pick([stats.uniform(1, 1), stats.uniform(), stats.beta(2, 3), stats.gamma(2)])
            ),
        ]
        signed = [lambda: rm.Discrete(self.pick([[-1, 1], [-1, 0, 2]]))] * (not positive)
        return self.pick(makers + makers[:1] + signed)()

    def positive(self, size=n):
        return self.self_adjoint(size, positive=True)

    def covariance(self):
        """Return a population and a sample covariance matrix of it."""
        population = rm.Invariant(self.name(), self.law(positive=True), field="real")
        ratio = self.ratio()
        data = population.sqrt() * self.gaussian(n, n / ratio)
        return population, data * data.H * ratio


def _sum_of_words(draw):
    first, second, third = (draw.square() for _ in range(3))
    words = draw.pick([[first * second, first], [first * second, third], [first * second * first]])
    half = sum(draw.coefficient() * word for word in words)
    return half + half.H


def _commutator(draw):
    first, second = draw.self_adjoint(), draw.self_adjoint()
    bracket = draw.pick([I * (first * second - second * first), first * second + second * first])
    return bracket + draw.pick([0, 1, 1]) * draw.coefficient() * first


def _power(draw):
    first, second = draw.self_adjoint(), draw.self_adjoint()
    power = first ** draw.pick([2, 2, 3, 3, 4, 6, 8, 12])
    return draw.pick([power, power, second * power * second]) + draw.coefficient() * second


def _sandwich(draw):
    outer, inner, other = draw.square(), draw.self_adjoint(), draw.self_adjoint()
    return outer * inner * outer.H + draw.coefficient() * draw.pick([inner, other])


def _rectangle(draw):
    other = n / draw.ratio()
    data, outer = draw.gaussian(n, other), draw.self_adjoint()
    signal = outer * data + draw.coefficient() * draw.gaussian(n, other)
    weighted = data * draw.self_adjoint(other) * data.H
    return draw.pick([signal * signal.H, weighted + draw.coefficient() * outer])


def _block(draw):
    first, second = draw.self_adjoint(), draw.self_adjoint()
    side = draw.coefficient() * draw.pick([second, first * second, draw.square()])
    return rm.block([[draw.pick([0, first]), side], [side.H, draw.pick([1, first, second])]])


def _inverse(draw):
    first, second = draw.positive(), draw.positive()
    resolvent = (first + draw.pick([0, second]) + draw.ridge()).inv()
    options = [resolvent * second * resolvent, second * resolvent * second, resolvent + second]
    return draw.pick(options)


def _regression(draw):
    population, covariance = draw.covariance()
    resolvent = (covariance + draw.ridge()).inv()
    test = draw.pick([population, population, draw.positive()])
    return test * resolvent * draw.pick([covariance, population, 1]) * resolvent


def _two_resolvents(draw):
    (population, first), second = draw.covariance(), draw.positive()
    pooled, own = (first + second + draw.ridge()).inv(), (first + draw.ridge()).inv()
    return draw.pick([pooled * first * pooled, own * population * pooled, own * second * own])


def _features(draw):
    covariance, ratio = draw.covariance()[1], draw.ratio()
    weights = draw.gaussian(n, n / ratio)
    kernel = weights.H * covariance * weights
    return (kernel + draw.ridge()).inv() * draw.pick([1, weights.H * weights])


def _descent(draw):
    population, covariance = draw.covariance()
    error = (1 - covariance / 100) ** draw.pick([2, 3, 6, 12])
    return error * population * error * population


def _of_polynomial(draw):
    matrix = draw.pick([_sum_of_words, _commutator, _sandwich])(draw)
    return draw.pick([(matrix**2 + draw.ridge()).inv(), (matrix - 1 - I).inv(), matrix**4])


_LAWS = [_sum_of_words, _commutator, _power, _sandwich, _rectangle, _block, _inverse]
_TRACES = [_regression, _two_resolvents, _features, _descent, _of_polynomial]


def ordinary_input(seed):
    """Return the question, "law" or "trace", and the matrix."""
    draw = WideDraw(seed)
    kind = (_LAWS + _TRACES)[seed % len(_LAWS + _TRACES)]
    return "law" if kind in _LAWS else "trace", kind(draw)


def time_law(matrix, seed, size):
    """Return the seconds that the job takes, and whether sampled matrices agree."""
    eigenvalues = rm.eigenvalues(matrix, n=size, trials=2, rng=seed).ravel()
    # Irrational levels, and a small shift, keep the points off the atoms.
    points = np.quantile(eigenvalues, (np.arange(100) + np.pi / 6) / 100)
    points += 1e-7 * np.abs(eigenvalues).mean()
    start = time.process_time()
    law = rm.law(matrix)
    law.support(), law.atoms(), law.pdf(points)
    found = law.cdf(points)
    seconds = time.process_time() - start
    return seconds, np.abs(found - (eigenvalues[:, None] <= points).mean(0)).max() < _CDF_ERROR


def time_trace(matrix, seed, size):
    rng = np.random.default_rng(seed)
    draws = [np.diag(rm.sample(matrix, n=size, rng=rng)).mean() for _ in range(4)]
    start = time.process_time()
    found = complex(sympy.N(rm.trace(matrix)))
    seconds = time.process_time() - start
    return seconds, abs(found - np.mean(draws)) < 3 * np.std(draws) + _TRACE_ERROR * abs(found)


def one_simulation():
    """Return the seconds that a dense Wigner matrix of size 2,000 and its eigenvalues take."""
    start = time.process_time()
    entries = np.random.default_rng(0).standard_normal((2000, 2000))
    np.linalg.eigvalsh(entries + entries.T)
    return time.process_time() - start


def survey(seeds):
    signal.signal(signal.SIGPROF, give_up)
    unit, costs, faults = one_simulation(), [], {"refused": 0, "disagrees": 0}
    for seed in seeds:
        question, matrix = ordinary_input(seed)
        signal.setitimer(signal.ITIMER_PROF, (_PATIENCE + 1) * unit)  # one more for the sampling
        try:
            job = time_law if question == "law" else time_trace
            seconds, agrees = job(matrix, seed, _SIZES[0])
            signal.setitimer(signal.ITIMER_PROF, 0)
            fault = "" if agrees or job(matrix, seed, _SIZES[1])[1] else "disagrees"
        except OutOfTimeError:
            seconds, fault = np.inf, ""
        except rm.SymrmError as error:
            seconds, fault = np.inf, f"refused: {error}"[:200]
        signal.setitimer(signal.ITIMER_PROF, 0)
        costs.append(seconds / unit)
        if fault:
            faults[fault.split(":")[0]] += 1
        if fault or costs[-1] > 2:
            print(f"seed {seed}: {costs[-1]:.1f} simulations for the {question} of {matrix}")
            print(f"  {definitions(matrix)}" + f"\n  {fault}" * bool(fault), flush=True)
    over = {bound: sum(cost > bound for cost in costs) for bound in (1, 2, _PATIENCE)}
    print(f"{len(costs)} inputs; one simulation is {unit:.2f} s; median {np.median(costs):.2f}")
    print(", ".join(f"{count} over {bound}" for bound, count in over.items()), faults)


if __name__ == "__main__":
    survey(range(int(sys.argv[1]), int(sys.argv[2])))
