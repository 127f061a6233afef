"""Random compositions of laws, and the invariants that each must satisfy.

The tests take a few seeds; ``python -m benchmarks.random_laws START STOP`` searches many.
"""

import random
import sys
import time
from itertools import pairwise

import numpy as np
from numpy.testing import assert_allclose
from sympy import Rational

import symrm as rm


def fraction(generator, low, high):
    denominator = generator.choice([1, 2, 3, 4, 10])
    return Rational(
        generator.randint(max(1, int(low * denominator)), int(high * denominator)), denominator
    )


def random_leaf(generator, positive):
    ratio = fraction(generator, 0.1, 3)
    points = generator.sample(range(0 if positive else -4, 7), generator.randint(2, 3))
    weights = [generator.randint(1, 6) for _ in points]
    atoms = rm.Discrete(points, [Rational(weight, sum(weights)) for weight in weights])
    choices = [
        atoms,
        atoms,
        rm.MarchenkoPastur(ratio),
        rm.Wachter(ratio, fraction(generator, 0.1, 1)),
        rm.Arcsine(0, ratio),
    ]
    return generator.choice(
        choices + [rm.Semicircle(ratio), rm.KestenMcKay(1 + ratio)] * (not positive)
    )


def leaf_without_equation(generator, positive):
    """Return many floats, or a density from SciPy."""
    from scipy import stats

    if generator.random() < 0.5:
        rng, count = np.random.default_rng(generator.getrandbits(32)), generator.choice([20, 300])
        points = rng.standard_normal(count) * generator.choice([0.3, 1])
        return rm.Discrete(np.exp(points) if positive else 3 * points)
    shapes = (float(fraction(generator, 0.3, 4)) for _ in range(2))
    return rm.from_scipy(stats.beta(*shapes, generator.choice([0, 1]), generator.randint(1, 4)))


def random_law(generator, depth=1, positive=False, leaf=random_leaf):
    if depth == 0:
        return leaf(generator, positive)
    law, size = random_law(generator, depth - 1, positive, leaf), fraction(generator, 0.1, 3)
    other, factor = random_leaf(generator, positive), random_leaf(generator, True)
    operations = [
        lambda: rm.free_add(law, other),
        lambda: rm.free_multiply(factor, law),
        lambda: rm.free_power(law, 1 + size),
        lambda: rm.compress(law, size / 3),
        lambda: rm.mixture([law, other], [size / 4, 1 - size / 4]),
        lambda: rm.FreePoisson(size, law),
        lambda: law.pushforward(lambda t: t**2 + size * t * int(not positive)),
        lambda: rm.SampleCovariance(random_law(generator, depth - 1, True, leaf), size),
        lambda: random_law(generator, depth - 1, True, leaf).pushforward(lambda t: 1 / (t + size)),
    ]
    return generator.choice(operations)()


def check_invariants(law):
    tolerance = 10 * law.spectrum.accuracy
    size = max(abs(law.ppf(0)), abs(law.ppf(1)))
    assert law.cdf(2 * size) == 1  # the table refuses a density whose mass is wrong
    for order, moment in enumerate(law.moments(4), 1):
        found = law.expect(lambda t, order=order: t**order)
        assert_allclose(found, float(moment), rtol=tolerance, atol=tolerance * size**order / 100)
    point = size * (0.3 + 0.2j) + 1e-300j
    assert_allclose(law.stieltjes(point), law.expect(lambda t: 1 / (t - point)), rtol=tolerance)
    assert_allclose(1e13 * size * law.cauchy(1e13 * size), 1, rtol=1e-11)
    edges = [float(edge) for interval in law.support() for edge in interval]
    marks = sorted({*edges, *map(float, law.atoms())})
    for low, high in pairwise(marks):
        x = low + (high - low) * np.array([1e-4, 0.21, 0.57, 0.999])
        if law.pdf(x).any():
            assert_allclose(
                law.pdf(x),
                law.pdf(x, dps=16).astype(float),
                rtol=tolerance + 1e-11 * size / (high - low),
            )
            assert_allclose(law.ppf(law.cdf(x[1:3])), x[1:3], atol=1e-9 * size)
        else:
            assert (np.diff(law.stieltjes(x)) > 0).all()


def check_covariance(law, scale, shift):
    moved = law.pushforward(lambda t: scale * t + shift)
    x = (law.ppf([0.13, 0.52, 0.88]) * 2**20).round() / 2**20 + 2.0**-21  # exact when shifted
    tolerance = 1e3 * law.spectrum.accuracy
    assert_allclose(
        moved.pdf(scale * x + shift) * abs(scale),
        law.pdf(x),
        rtol=tolerance * 1e3 if scale != 1 else tolerance,
    )
    assert_allclose(
        moved.cdf(scale * x + shift), law.cdf(x) if scale > 0 else law.sf(x), rtol=tolerance
    )
    assert len(moved.support()) == len(law.support())


def search(seeds):
    for seed in seeds:
        generator, start = random.Random(seed), time.process_time()
        if seed % 2:
            law = random_law(generator, leaf=leaf_without_equation)
        else:
            law = random_law(generator, generator.choice([1, 2, 2]))
        try:
            check_invariants(law)
            check_covariance(law, *generator.choice([(1e12, 0), (-1e-12, 0), (1, 1e8)]))
        except Exception as error:
            print(seed, law, f"{type(error).__name__}: {error}"[:600], flush=True)
        if (spent := time.process_time() - start) > 10:
            print(seed, law, f"took {spent:.0f} s", flush=True)
        if seed % 10 == 9:
            print("reached seed", seed, flush=True)


if __name__ == "__main__":
    search(range(int(sys.argv[1]), int(sys.argv[2])))
