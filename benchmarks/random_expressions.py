"""Random matrix expressions: their laws and traces against independent routes.

The tests take a few seeds; ``python -m benchmarks.random_expressions START STOP`` searches many.
"""

import random
import signal
import sys
import time

import numpy as np
import sympy
from numpy.testing import assert_allclose
from sympy import I, Rational

import symrm as rm
from symrm import n
from symrm.matrices.ensembles import leaves

_SIZE = 240
_PATIENCE = 20  # seconds of processor time for one expression


def random_letters(generator):
    """Return three independent matrices; self-adjoint ones come with their laws."""
    letters = []
    for name in "ABC":
        field = generator.choice(["real", "real", "complex"])
        ratio = generator.choice([Rational(1, 3), Rational(1, 2), 1, 2])
        own = generator.choice(
            [rm.Discrete(generator.sample(range(-2, 5), k)) for k in (2, 2, 3)]
            + [rm.Arcsine(), rm.Discrete(np.linspace(1, 3, 40))]
        )
        data = rm.Gaussian(name, n, n / ratio, field=field)
        choices = [
            (rm.Wigner(name, field=field), rm.Semicircle()),
            (rm.Wishart(name, ratio, field=field), rm.MarchenkoPastur(ratio)),
            (rm.Invariant(name, own, field=field), own),
            (data * data.H * ratio / n, rm.MarchenkoPastur(ratio)),
            (rm.Haar(name, field=field), None),
            (rm.Gaussian(name, field=field) / sympy.sqrt(n), None),
        ]
        letters += generator.choices(choices, [3, 3, 3, 1, 1, 1])
    return letters


def random_expression(seed):
    """Return a self-adjoint matrix and, if it has one, its polynomial with the marginals."""
    generator = random.Random(seed)
    letters = random_letters(generator)
    symbols = sympy.symbols("a b c", commutative=False)
    matrix = polynomial = 0
    for length in generator.choice([(2, 1), (2, 2), (3, 1), (2, 2, 1)]):
        word = generator.choices(range(3), k=length)
        coefficient = generator.choice([1, 1, -1, 2, Rational(1, 3), I])
        term = coefficient * sympy.prod(letters[k][0] for k in word)
        matrix += term + term.H
        for factor, order in (coefficient, word), (sympy.conjugate(coefficient), word[::-1]):
            polynomial += factor * sympy.prod(symbols[k] for k in order)
    (first, _), (second, _), _ = letters
    ridge = generator.choice([Rational(1, 10), 1, 7])
    others = [
        first * (second * second.H + ridge).inv() * first.H + second + second.H,
        (matrix**2 + ridge).inv() + first + first.H,
        rm.block([[first + first.H, second], [second.H, ridge]]),
    ]
    if generator.random() < 0.4:
        return generator.choice(others), None, None
    laws = [law for _, law in letters]
    return matrix, None if None in laws else polynomial, dict(zip(symbols, laws, strict=True))


def check_expression(seed):
    matrix, polynomial, marginals = random_expression(seed)
    law = rm.law(matrix)
    moments = law.moments(2)
    size = float(moments[1]) ** 0.5
    if not size:
        return
    if polynomial is not None:
        mixed = [rm.mixed_moment([polynomial] * k, marginals, kind="free") for k in (1, 2, 3)]
        assert law.moments(3) == mixed
    for order, moment in enumerate(moments, 1):
        found = law.expect(lambda t, order=order: t**order)
        assert_allclose(found, float(moment), rtol=1e-9, atol=1e-10 * size**order)
    eigenvalues = rm.eigenvalues(matrix, n=_SIZE, trials=2, rng=seed)
    points = size * np.array([-1.1, -0.37, 0.23, 0.91])
    assert_allclose(law.cdf(points), [(eigenvalues <= x).mean() for x in points], atol=0.03)
    point = sympy.ceiling(size) * (Rational(1, 2) + I)
    resolvent = complex(rm.trace((matrix - point).inv()))
    assert_allclose(resolvent, law.stieltjes(complex(point)), rtol=1e-9)


def _give_up(*_):
    raise KeyboardInterrupt


def search(seeds):
    signal.signal(signal.SIGPROF, _give_up)
    for seed in seeds:
        start, matrix = time.process_time(), random_expression(seed)[0]
        shown = seed, matrix, {k: x.parameters for k, x in leaves(matrix).items()}
        signal.setitimer(signal.ITIMER_PROF, _PATIENCE)
        try:
            check_expression(seed)
        except Exception as error:
            print(*shown, f"{type(error).__name__}: {error}"[:600], flush=True)
        except KeyboardInterrupt:
            if signal.getitimer(signal.ITIMER_PROF)[0]:
                raise
        signal.setitimer(signal.ITIMER_PROF, 0)
        if (spent := time.process_time() - start) > _PATIENCE / 2:
            print(*shown, f"took {spent:.0f} s", flush=True)
        if seed % 10 == 9:
            print("reached seed", seed, flush=True)


if __name__ == "__main__":
    search(range(int(sys.argv[1]), int(sys.argv[2])))
