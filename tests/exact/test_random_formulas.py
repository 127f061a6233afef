"""Random formulas at tiny, huge and coinciding values, against the route that uses no formula."""

import math
import random

import numpy as np
import pytest
import sympy

import symrm as rm
from symrm.limits.traces.numbers import evaluate

a, b, gamma = SYMBOLS = sympy.symbols("a b gamma", positive=True)


def hard_values(draw):
    """Ridges of any scale that may be equal or nearly so, and a ratio that may be near 1."""
    first = draw.choice([1e-12, 3e-7, 0.3, 1.0, 7.0, 2e9])
    second = draw.choice([first, first * (1 + 1e-9), 1.0, 1e-8, 5e6])
    return first, second, draw.choice([1e-9, 0.3, 1 - 1e-6, 1.0, 2.0, 1e7])


def assert_agrees(formula, reference, points, symbols=SYMBOLS):
    wanted = [complex(reference(*point)) for point in points]
    function = sympy.lambdify(symbols, formula)
    # Arrays may read a float's last bit either way, so they are held to their neighbours' spread.
    many = np.broadcast_to(function(*np.array(points * 9).T), 9 * len(points))
    assert many == pytest.approx(wanted * 9, rel=1e-9, abs=0)
    for point, value in zip(points, wanted, strict=True):
        pairs = list(zip(symbols, point, strict=True))
        stepwise = formula
        for pair in pairs[::-1]:
            stepwise = stepwise.subs(*pair)
        for found in function(*point), formula.subs(pairs), stepwise:
            assert complex(found) == pytest.approx(value, rel=2e-12, abs=0), point


@pytest.mark.parametrize("seed", range(5))
def test_traces(seed):
    draw = random.Random(seed)
    W, X, B = rm.Wishart("W", gamma), rm.Wigner("X"), rm.Invariant("B", [1, b])
    factors = [(W + a).inv(), (W + b).inv(), (b * W + 1).inv(), W, X**2, B]
    matrix = math.prod(draw.choices(factors, k=2), start=(W + a).inv())
    formula = rm.trace(matrix)
    assert not formula.has(rm.LimitTrace)

    def solved(*point):
        pairs = zip(SYMBOLS, point, strict=True)
        return evaluate(matrix.subs({s: x for s, x in pairs if s in matrix.free_symbols}), {}, 60)

    assert_agrees(formula, solved, [hard_values(draw) for _ in range(3)])


@pytest.mark.parametrize("seed", range(6))
def test_transforms_and_densities(seed):
    draw, z = random.Random(seed), rm.z
    build = [
        lambda a, gamma: rm.MarchenkoPastur(gamma, a),
        lambda a, gamma: rm.Semicircle(gamma, a),
        lambda a, gamma: rm.KestenMcKay(2 + gamma),
        lambda a, gamma: rm.Arcsine(a, a + gamma),
        lambda a, gamma: rm.FreePoisson(gamma, a),
        lambda a, gamma: rm.Cauchy(a, gamma),
    ][seed]
    for name in "stieltjes", "pdf":
        units = [1] if name == "pdf" else [1, -1, 1j, 1 - 1j]
        sizes = 1e-9, 0.7, 1.5, 1e10
        points = [(*hard_values(draw)[::2], draw.choice(sizes) * draw.choice(units)) for _ in "12"]

        def solved(first, ratio, point, name=name):
            return getattr(build(first, ratio), name)(point, dps=20)

        assert_agrees(getattr(build(a, gamma), name)(z), solved, points, (a, gamma, z))


@pytest.mark.parametrize("seed", range(3))
def test_risks(seed):
    draw = random.Random(seed)
    population, part = [(None, "total"), (None, "training_error"), ([1, 3], "variance")][seed]

    def risk(ridge, noise, ratio):
        return getattr(rm.ridge_risk(ratio, ridge, noise=noise, population=population), part)

    assert_agrees(risk(*SYMBOLS), risk, [hard_values(draw) for _ in range(3)])
