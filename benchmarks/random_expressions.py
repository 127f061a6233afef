"""Random matrix expressions: their laws and traces against independent routes.

The tests take a few seeds; ``python -m benchmarks.random_expressions START STOP`` searches many,
and prints each seed that fails or is slow.
"""

import random
import signal
import sys
import time
from contextlib import suppress

import numpy as np
import sympy
from numpy.testing import assert_allclose
from scipy import stats
from sympy import I, Rational

import symrm as rm
from symrm import n
from symrm.matrices.ensembles import leaves

_SIZE = 120
_PATIENCE = 10  # seconds of processor time for one expression
_SYMBOL = sympy.Symbol("a", positive=True)


class Draw:
    """The pieces of one expression. `laws` has the law of each letter that is self-adjoint."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.laws = {}
        self._names = iter("ABCDEFGHJKLMNOPQR")
        self.has_symbol = self.random.random() < 0.15

    def name(self):
        return next(self._names)

    def ratio(self):
        return self.pick([Rational(1, 3), Rational(1, 2), 1, 2] + [_SYMBOL] * self.has_symbol)

    def ridge(self):
        return self.pick([Rational(1, 10), 1, 7] + [_SYMBOL] * 2 * self.has_symbol)

    def coefficient(self):
        return self.pick([1, 1, 1, -1, 2, Rational(1, 3), I] + [_SYMBOL] * 4 * self.has_symbol)

    def law(self, *, positive=False):
        points = range(1, 8) if positive else range(-2, 5)
        makers = [lambda k=k: rm.Discrete(self.random.sample(points, k)) for k in (2, 2, 3, 5)]
        makers += [
            lambda: rm.Arcsine(1, 3),
            lambda: rm.Discrete(np.linspace(1, 3, 40)),
            lambda: rm.from_scipy(
                self.pick([stats.uniform(1, 2), stats.beta(2, 3, loc=1), stats.gamma(4, loc=1)])
            ),
        ]
        return self.pick(makers)()

    def _field(self):
        return self.pick(["real", "real", "complex"])

    def gaussian(self, rows, cols):
        return rm.Gaussian(self.name(), rows, cols, field=self._field()) / sympy.sqrt(n)

    def self_adjoint(self, size=n, *, positive=False):
        name, field, ratio = self.name(), self._field(), self.ratio()
        kind = self.pick(["Wishart", "Invariant"] + ["Wigner"] * (not positive))
        if kind == "Wigner":
            matrix, law = rm.Wigner(name, size, field=field), rm.Semicircle()
        elif kind == "Wishart":
            matrix, law = rm.Wishart(name, ratio, size, field=field), rm.MarchenkoPastur(ratio)
        else:
            law = self.law(positive=positive)
            matrix = rm.Invariant(name, law, size, field=field)
        self.laws[matrix] = law
        return matrix

    def square(self, size=n):
        if self.random.random() < 0.75:
            return self.self_adjoint(size)
        haar = rm.Haar(self.name(), size, field=self._field())
        return self.pick([haar, haar, self.gaussian(size, size)])

    def words(self, letters, shapes):
        """Return a sum of words and their adjoints, with the terms (coefficient, word)."""
        terms = [(self.coefficient(), self.random.choices(letters, k=k)) for k in self.pick(shapes)]
        half = sum(coefficient * sympy.prod(word) for coefficient, word in terms)
        return half + half.H, terms


def _polynomial(draw):
    letters = [draw.square() for _ in range(3)]
    return draw.words(letters, [(2, 1), (2, 2), (3, 1), (2, 2, 1)])


def _rectangles(draw):
    other = n / draw.ratio()
    data, more = draw.gaussian(n, other), draw.gaussian(n, other)
    outer, inner = draw.square(), draw.square(other)
    half = draw.pick(
        [
            (outer * data + more) * (outer * data + more).H,
            outer * data * inner * data.H,
            data * inner * more.H + data * data.H + outer,
        ]
    )
    return half + half.H, None


def _blocks(draw):
    small = n * draw.pick([Rational(1, 3), Rational(1, 2)])
    side = draw.square(small) if 2 * small == n else draw.gaussian(small, n - small)
    corner = draw.pick([draw.ridge(), draw.self_adjoint(n - small)])
    blocks = rm.block([[draw.self_adjoint(small), side], [side.H, corner]])
    whole, column = draw.square(), rm.block([[1], [side.H]])
    half = draw.pick([blocks, blocks + whole, blocks * whole, column.H * whole * column])
    return half + half.H, None


def _inverses(draw):
    first, second = draw.square(), draw.square()
    positive = draw.self_adjoint(positive=True)
    inner = draw.words([first, second], [(1, 1), (2,)])[0]
    resolvent = (second * second.H + draw.ridge()).inv()
    options = [
        first * resolvent * first.H + second + second.H,
        (inner**2 + draw.ridge()).inv() + first + first.H,
        (positive + second * second.H + draw.ridge()).inv() + positive,
    ]
    return draw.pick(options), None


def _products(draw):
    """Return a positive matrix times a self-adjoint one, which has a real spectrum."""
    first, second = (draw.self_adjoint(positive=True) for _ in range(2))
    other = draw.words([first, second, draw.square()], [(1, 1), (2, 1)])[0]
    return draw.pick([first, first + second, (first + second + draw.ridge()).inv()]) * other, None


def _mixed_moments(terms, laws):
    symbols = {x: sympy.Symbol(x.name, commutative=False) for x in laws}
    polynomial = sum(
        c * sympy.prod(symbols[x] for x in word)
        + sympy.conjugate(c) * sympy.prod(symbols[x] for x in word[::-1])
        for c, word in terms
    )
    marginals = {symbols[x]: law for x, law in laws.items()}
    return [rm.mixed_moment([polynomial] * k, marginals, kind="free") for k in (1, 2, 3)]


def random_expression(seed):
    """Return a matrix with a real spectrum, and its first three moments if words give them."""
    draw = Draw(seed)
    kinds = [_polynomial, _polynomial, _rectangles, _blocks, _inverses, _products]
    matrix, terms = kinds[seed % len(kinds)](draw)
    is_plain = terms and all(x in draw.laws for _, word in terms for x in word)
    return matrix, _mixed_moments(terms, draw.laws) if is_plain else None


def checks(seed):
    """Compare the routes for one expression; yield the name of each step before it is taken."""
    matrix, mixed = random_expression(seed)
    yield "law"
    law = rm.law(matrix)
    yield "moments"
    moments = law.moments(2)
    if mixed is not None:
        assert all(sympy.expand(a - b) == 0 for a, b in zip(law.moments(3), mixed, strict=True))
    if matrix.free_symbols:
        value = {_SYMBOL: Rational(2, 3)}
        matrix, law = matrix.subs(value), law.subs(value)
        moments = [moment.subs(value) for moment in moments]
    moments = list(map(float, moments))
    if not (size := moments[1] ** 0.5):
        return
    yield "support"
    law.support()
    yield "density"
    for order, moment in enumerate(moments, 1):
        found = law.expect(lambda t, order=order: t**order)
        assert_allclose(found, moment, rtol=1e-9, atol=1e-10 * size**order)
    yield "simulation"
    eigenvalues = rm.eigenvalues(matrix, n=_SIZE, trials=3, rng=seed)
    points = size * np.array([-1.1, -0.37, 0.23, 0.91])
    assert_allclose(law.cdf(points), [(eigenvalues <= x).mean() for x in points], atol=0.04)
    yield "trace"
    point = sympy.ceiling(size) * (Rational(1, 2) + I)
    resolvent = complex(rm.trace((matrix - point).inv()))
    assert_allclose(resolvent, law.stieltjes(complex(point)), rtol=1e-9)


def check_expression(seed):
    list(checks(seed))


class OutOfTimeError(BaseException):
    pass


def give_up(*_):
    raise OutOfTimeError


def definitions(matrix):
    return ", ".join(leaf.definition() for leaf in leaves(matrix).values())


def search(seeds):
    signal.signal(signal.SIGPROF, give_up)
    for seed in seeds:
        starts, failure = {"drawing": time.process_time()}, ""
        signal.setitimer(signal.ITIMER_PROF, _PATIENCE)
        try:
            with suppress(OutOfTimeError):
                for step in checks(seed):
                    starts[step] = time.process_time()
        except Exception as error:
            failure = f"{list(starts)[-1]}: {type(error).__name__}: {error}"[:400]
        signal.setitimer(signal.ITIMER_PROF, 0)
        spent = np.diff([*starts.values(), time.process_time()])
        if failure or spent.sum() > _PATIENCE / 2:
            matrix = random_expression(seed)[0]
            times = (f"{step} {t:.1f} s" for step, t in zip(starts, spent, strict=True) if t > 1)
            print(
                f"seed {seed}: {matrix}", definitions(matrix), ", ".join(times), failure, sep="\n  "
            )
        if seed % 10 == 9:
            print("reached seed", seed, flush=True)


if __name__ == "__main__":
    search(range(int(sys.argv[1]), int(sys.argv[2])))
