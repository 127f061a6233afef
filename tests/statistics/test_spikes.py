import pickle

import numpy as np
import pytest
import sympy
from sympy import Rational, sqrt

import symrm as rm

mu, gamma, a = sympy.symbols("mu gamma a", positive=True)


def test_white_noise():
    positions = [rm.spike(1 + beta, ratio).position for beta in (1, 2) for ratio in (0.25, 0.5, 1)]
    assert positions == [Rational(5, 2), 3, 4, Rational(27, 8), Rational(15, 4), Rational(9, 2)]
    at_threshold = rm.spike(2, 1)
    assert (at_threshold.detached, at_threshold.overlap, at_threshold.threshold) == (False, 0, 2)
    assert rm.spike(1.1, 0.25).position == Rational(9, 4)  # where the formula would give 3.85
    assert rm.spike(0.1, 4).position == 0


def test_symbols():
    result = rm.spike(1 + mu, gamma)
    assert result.detached == (mu > sqrt(gamma))
    assert sympy.expand(result.position.args[0].expr - (1 + mu + gamma * (1 + mu) / mu)) == 0
    assert sympy.cancel(result.overlap.args[0].expr - (1 - gamma / mu**2) / (1 + gamma / mu)) == 0
    assert result.subs({mu: 2, gamma: 0.25}) == rm.spike(3, 0.25)


@pytest.mark.parametrize("population", [None, [3, 15]])
def test_each_case_of_a_symbolic_eigenvalue(population):
    general = rm.spike(a, 0.05, population)
    for value in map(Rational, ("0.3", "0.9", "1.1", "2.9", "3.1", "8", "14", "16", "30")):
        numeric = rm.spike(value, 0.05, population)
        for name in ("position", "overlap", "detached"):
            assert getattr(general, name).subs(a, value) == getattr(numeric, name)


def test_two_point_population():
    assert [rm.spike(x, 1, [1, 2]).position for x in (7, 5)] == [
        Rational(539, 60),
        Rational(175, 24),
    ]
    hidden = rm.spike(3, 1, [1, 2])
    assert not hidden.detached
    assert str(hidden.threshold.evalf(25)) == "3.475686517795720716519047"
    assert str(hidden.position.evalf(25)) == "6.532952096412179864887932"


@pytest.mark.parametrize(
    "population", [rm.MarchenkoPastur(0.25), np.linspace(1, 10, 40), [1, np.pi]]
)
def test_a_hidden_spike_sits_on_the_edge_of_the_law(population):
    threshold = rm.spike(100, 0.3, population).threshold
    hidden = rm.spike(float(threshold) * 0.99, 0.3, population)
    edge = rm.SampleCovariance(population, 0.3).support()[-1][1]
    assert float(hidden.position) == pytest.approx(float(edge), rel=1e-13)
    assert abs(hidden.position.evalf(30) - edge.evalf(30)) < 1e-27
    assert pickle.loads(pickle.dumps(hidden)).position == hidden.position


@pytest.mark.parametrize(
    ("eigenvalue", "ratio", "population", "rank"),
    [
        (4, 0.4, [1], -1),
        (8, 2.5, [1], -1),
        (0.2, 0.2, [1], 0),
        (8, 0.1, [3, 15], None),
        (12, 2, [1, 2], -1),
    ],
)
def test_against_simulation(eigenvalue, ratio, population, rank):
    rng, result = np.random.default_rng(1), rm.spike(eigenvalue, ratio, population)
    samples = round(300 / ratio**0.5)
    size = round(samples * ratio)
    spectrum = np.append(np.resize(population, size - 1), eigenvalue)
    index = np.count_nonzero(spectrum < eigenvalue) if rank is None else rank
    found = []
    for _ in range(12):
        data = rng.standard_normal((samples, size)) * np.sqrt(spectrum)
        values, vectors = np.linalg.eigh(data.T @ data / samples)
        found.append((values[index], vectors[-1, index] ** 2))
    error = np.mean(found, axis=0) - [float(result.position), float(result.overlap)]
    assert (np.abs(error) < 4 * np.std(found, axis=0) / 11**0.5).all()


@pytest.mark.parametrize("scale", [Rational(1, 10**9), 1, 10**9])
@pytest.mark.parametrize(
    ("eigenvalue", "population"), [(0.5, [3, 15]), (8, [3, 15]), (40, [3, 15]), (40, range(1, 20))]
)
def test_the_inverse_at_any_scale(eigenvalue, population, scale):
    eigenvalue, population = Rational(eigenvalue) * scale, [x * scale for x in population]
    position = rm.spike(eigenvalue, 0.1, population).position
    found = rm.spike_from_outlier(position, 0.1, population).eigenvalue
    assert abs((found / eigenvalue).evalf(30) - 1) < 1e-28


def test_the_inverse_in_white_noise():
    assert (
        rm.spike_from_outlier(a, gamma).eigenvalue.subs({a: Rational(27, 8), gamma: Rational(1, 4)})
        == 3
    )
    with pytest.raises(rm.InputError, match="outside the bulk"):
        rm.spike_from_outlier(2, 0.25)


def test_additive_closed_forms():
    result = rm.additive_spike(a, rm.Semicircle())
    assert result.position == sympy.Piecewise((a + 1 / a, a > 1), (2, True))
    assert rm.additive_spike(-2, rm.Semicircle()).position == Rational(-5, 2)
    assert rm.additive_spike(0.5, rm.Semicircle()).outliers == {}
    assert rm.additive_spike(1, rm.Arcsine()).position == sqrt(5)
    assert rm.additive_spike(9, rm.MarchenkoPastur(4)).threshold == 6
    assert not rm.additive_spike(9, rm.Cauchy()).detached
    assert rm.additive_spike_from_outlier(-2.5, rm.Semicircle()).strength == -2
    with pytest.raises(rm.InputError):
        rm.additive_spike_from_outlier(1, rm.Semicircle())


def test_additive_outliers_in_every_gap():
    signs = np.resize([-3.0, 3.0], 600)
    result = rm.additive_spike(20, rm.free_add(rm.Discrete([-3, 3]), rm.Semicircle()))
    matrix = np.diag(signs) + rm.sample(rm.Wigner("X"), n=600, rng=0) + 20 / 600
    values, vectors = np.linalg.eigh(matrix)
    positions, overlaps = np.array([*result.outliers.items()], float).T
    assert values[[299, -1]] == pytest.approx(positions, abs=0.2)
    assert vectors[:, [299, -1]].sum(axis=0) ** 2 / 600 == pytest.approx(overlaps, rel=0.2)


def test_additive_spike_on_atoms_is_an_exact_eigenproblem():
    points = np.arange(20.0)
    values, vectors = np.linalg.eigh(np.diag(points) - 3 / 20)
    positions, overlaps = np.array([*rm.additive_spike(-3, points).outliers.items()], float).T
    assert positions == pytest.approx(values, rel=1e-12)
    assert overlaps == pytest.approx(vectors.sum(axis=0) ** 2 / 20, rel=1e-11)


@pytest.mark.parametrize(
    "model",
    [
        lambda: rm.spike(1 + mu, gamma),
        lambda: rm.spike(1.2, 4),
        lambda: rm.spike(7, 1, [1, 2]),
        lambda: rm.spike(7, 1, rm.MarchenkoPastur(0.5)),
        lambda: rm.additive_spike(2, rm.Semicircle()),
    ],
)
def test_derivations(model):
    derivation = rm.derive(model())
    assert derivation.verify()
    assert derivation.equation.rhs == model().position
    assert "Sylvester" in derivation.to_latex()


@pytest.mark.parametrize("arguments", [(-1, 1), (2, 0), (2, 1, [1, -1]), (np.nan, 1), (2, 1, [0])])
def test_bad_input(arguments):
    with pytest.raises(rm.InputError):
        rm.spike(*arguments)


def test_the_threshold_of_a_symbolic_ratio_takes_values():
    ratio = sympy.Symbol("ratio", positive=True)
    threshold = rm.spike(7, ratio, [1, 2]).threshold
    assert str(threshold) == "threshold(ratio)"
    assert float(threshold.subs(ratio, 1)) == pytest.approx(3.4756865177957207, rel=1e-14)


def test_an_added_term_on_a_numerical_law_starts_from_floats():
    # At the edge ψ(a) of a sample covariance, the companion's transform is −1/a.
    population, ratio = np.linspace(1, 10, 40), 0.2
    law = rm.SampleCovariance(population, ratio)
    a, edge = float(rm.spike(20, ratio, population).threshold), float(law.support()[-1][1])
    found = rm.additive_spike(30, law)
    at_edge = (-1 / a + (1 - ratio) / edge) / ratio
    assert float(found.threshold) == pytest.approx(-1 / at_edge, rel=1e-10)
    assert abs(law.stieltjes(found.position.evalf(25), dps=25) * 30 + 1) < 1e-15
    assert float(found.position) == pytest.approx(float(found.position.evalf(25)), rel=1e-11)


def test_a_negative_term_beside_a_symbolic_atom():
    strength, ratio = sympy.symbols("strength ratio")
    position = rm.additive_spike(strength, rm.MarchenkoPastur(ratio)).position
    for values in [(-1, 4), (sympy.Rational(-1, 9), sympy.Rational(1, 4)), (-1, sympy.S.Half)]:
        numeric = rm.additive_spike(values[0], rm.MarchenkoPastur(values[1])).position
        assert position.subs(dict(zip((strength, ratio), values, strict=True))) == numeric


def test_a_population_that_is_known_in_floats_alone():
    from scipy.stats import bradford

    population = rm.from_scipy(bradford(2))
    position = 8 * (1 + 0.5 * bradford(2).expect(lambda t: t / (8 - t)))
    assert float(rm.spike(8, 0.5, population).position) == pytest.approx(position, rel=1e-10)
    assert float(rm.spike_from_outlier(position, 0.5, population).eigenvalue) == pytest.approx(8)
