import pickle

import numpy as np
import pytest
import sympy
from sympy import Max, Rational

import symrm as rm
from symrm import S, z

first, second, ratio, inputs = sympy.symbols("theta1 theta2 gamma tildegamma", positive=True)
t = sympy.Symbol("t")


def assert_same_equation(law, expected):
    assert not sympy.cancel(law.equation() / expected).has(S, z)


def test_the_quartic_and_its_two_special_cases():
    u = 1 + z * S
    A = S * (1 - ratio * u)
    quartic = first * A - second / inputs * u * A + second * (first - second) / inputs * A**2 - u
    assert_same_equation(rm.RandomFeatures((first, second), ratio, inputs), quartic)
    assert_same_equation(rm.RandomFeatures("linear", ratio, inputs), A * (1 - u / inputs) - u)
    white = rm.MarchenkoPastur(ratio, 2).equation()
    assert_same_equation(rm.RandomFeatures(t**2 - 1, ratio, inputs), white)


def test_reference_values():
    law = rm.RandomFeatures((3, 1), 0.5, 2 / 3)
    assert law.moments(5) == [3, 15, Rational(387, 4), Rational(1431, 2), Rational(45981, 8)]
    expected = -0.02311106026035479473062942 + 0.4285408003860707147130147j
    assert law.stieltjes(2 + 1j) == pytest.approx(expected, rel=1e-13)
    edges = [rm.RandomFeatures("relu", x, 1).support()[0] for x in (1, 0.25)]
    assert [str(edge.evalf(25)) for pair in edges for edge in pair] == [
        "0",
        "1.967044999718624392414341",
        "0.03785238874276611878567436",
        "1.361518065701903022264977",
    ]


def test_atoms():
    assert rm.RandomFeatures("tanh", 0.5, 0.25).atoms() == {}
    assert rm.RandomFeatures("tanh", 2, 0.25).atoms() == {0: Rational(1, 2)}
    for linear in (2 * t + 1, lambda x: 2 * np.asarray(x, float)):
        assert rm.RandomFeatures(linear, 2, 0.25).atoms() == {0: Rational(3, 4)}
    assert rm.RandomFeatures(lambda x: 0 * x + 1, 1, 1).atoms() == {0: 1}


def simulate(activation, widths, dimension, samples, weight_variance=1, population=(1,)):
    rng, sigma = np.random.default_rng(0), rm.as_activation(activation)
    data = rng.standard_normal((dimension, samples))
    data *= np.sqrt(np.resize(population, dimension))[:, None]
    for index, width in enumerate(widths):
        data = data - data.mean() if index else data
        weights = rng.standard_normal((width, len(data))) * (weight_variance / len(data)) ** 0.5
        data = sigma(weights @ data)
    return np.linalg.eigvalsh(data @ data.T / samples)


@pytest.mark.parametrize(
    ("activation", "widths", "dimension", "samples", "options"),
    [
        ("relu", [400], 600, 800, {}),
        ("tanh", [600], 200, 400, {"weight_variance": 3}),
        ("elu", [400], 250, 600, {"population": [1, 1, 9]}),
        (np.arctan, [600], 900, 300, {"population": [0, 4], "weight_variance": 0.5}),
        ("relu", [900, 400], 300, 600, {"weight_variance": 2}),
        ("tanh", [300, 900, 500, 600], 700, 400, {"weight_variance": 2, "population": [1, 5]}),
    ],
)
def test_against_simulation(activation, widths, dimension, samples, options):
    ratios = [Rational(width, samples) for width in widths]
    law = rm.RandomFeatures(
        activation, ratios, Rational(dimension, widths[0]), centre_layers=True, **options
    )
    values = simulate(activation, widths, dimension, samples, **options)
    ranks = (np.arange(len(values)) + 0.5) / len(values)
    assert np.abs(law.cdf(values) - ranks)[values > 1e-9].max() < 0.02
    assert law.expect(lambda x: x**2) == pytest.approx(float(law.moments(2)[1]), rel=1e-10)


def test_all_layers_at_once_agree_with_the_equation():
    # A constant sends two layers to Newton's method; rational values go by the equation.
    near = rm.RandomFeatures([(3, 1), (2, 1 + sympy.pi / 10**20)], [3, 0.5], 0.25)
    exact = rm.RandomFeatures([(3, 1), (2, 1)], [3, 0.5], 0.25)
    x = np.linspace(0, 10, 40)
    assert near.pdf(x) == pytest.approx(exact.pdf(x), rel=1e-10)
    assert np.array(near.support(), float) == pytest.approx(np.array(exact.support(), float))


def test_deep_constants_are_the_nested_formulas():
    variance = 1
    for _ in range(4):
        variance = rm.theta("erf", 2 * variance)[0]
    mean = rm.RandomFeatures("erf", 1, 1, depth=4, weight_variance=2).moments(1)[0]
    assert abs(mean.evalf(70) - variance.evalf(70)) < 1e-68


@pytest.mark.parametrize("variance", [1e-9, 1e9])
def test_scale(variance):
    x = np.array([0.1, 1.0])
    scaled = rm.RandomFeatures("relu", 0.5, 2, input_variance=variance).pdf(x * variance)
    assert scaled * variance == pytest.approx(rm.RandomFeatures("relu", 0.5, 2).pdf(x), rel=1e-12)


def test_values_and_symbols():
    slope = sympy.Symbol("a")
    law = rm.RandomFeatures(Max(t, slope * t), ratio, 1).subs({slope: 0.01, ratio: 2})
    assert law.moments(2) == rm.RandomFeatures("leaky relu", 2, 1).moments(2)
    assert pickle.loads(pickle.dumps(law)) == law
    assert repr(rm.RandomFeatures("tanh", 2, 1, depth=2)) == "RandomFeatures('tanh', 2, 1, depth=2)"


def test_bad_input():
    with pytest.raises(rm.InputError, match="cannot be larger"):
        rm.RandomFeatures((1, 2), 1, 1)
    with pytest.raises(rm.InputError, match="cannot be larger"):
        rm.RandomFeatures((first, second), 1, 1).subs({first: 1, second: 2})
    with pytest.raises(rm.InputError, match="finite variance"):
        rm.RandomFeatures(np.log, 1, 1)
    with pytest.raises(rm.InputError, match="layers"):
        rm.RandomFeatures("tanh", [1, 2], 1, depth=3)
    with pytest.raises(rm.UnsupportedError, match="centred"):
        rm.RandomFeatures("relu", 1, 1, depth=2)
    with pytest.raises(rm.SizeLimitError):
        rm.RandomFeatures((2, 1), 1, 1, depth=9).equation()


def test_a_callable_gives_floats_where_a_formula_is_exact():
    x = sympy.Symbol("x")
    rough, exact = (
        rm.RandomFeatures(sigma, 2, 1)
        for sigma in (lambda t: np.clip(t, -1, 2), sympy.Max(-1, sympy.Min(x, 2)))
    )

    def numbers(law):
        squares = law.pushforward(lambda t: t * t)
        return [*law.moments(2), *law.cumulants(3), *law.support()[0], *squares.moments(1)]

    assert all(value.is_Float for value in numbers(rough))
    assert [*map(float, numbers(rough))] == pytest.approx([*map(float, numbers(exact))], rel=1e-12)
    assert rough.atoms() == exact.atoms()
    assert rough.equation().has(sympy.Float)
    assert abs(rough.equation().subs({rm.z: -1, rm.S: exact.stieltjes(-1)})) < 1e-11
