"""Functions of a random matrix beside several fixed matrices and vectors."""

import pickle

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import sympy

import symrm as rm

n, t = rm.n, sympy.Symbol("t", positive=True)
P = 60
RNG = np.random.default_rng(0)
BASIS = np.linalg.qr(RNG.standard_normal((P, P)))[0]
COVARIANCE = BASIS * np.repeat([1.0, 2, 4], P // 3) @ BASIS.T
TEST = np.diag(np.linspace(0.5, 2, P))
BETA = RNG.standard_normal(P) / P**0.5
S, T = rm.Fixed("S", COVARIANCE), rm.Fixed("T", TEST)


def data(samples):
    return rm.Gaussian("Z", samples, P) * S.sqrt()


def covariance(samples):
    return data(samples).T * data(samples) / samples


@pytest.mark.parametrize(
    ("function", "value"),
    [(lambda C: (-C).exp(), 0.4373350612076), (lambda C: (1 - C / 10) ** 50, 0.0257646570968)],
    ids=["flow", "steps"],
)
def test_a_copy_of_the_covariance_gives_the_known_value(function, value):
    image, copy = function(covariance(2 * P)), rm.Fixed("T", COVARIANCE)
    assert float(rm.trace(image * copy * image * S)) == pytest.approx(value, abs=1e-12)
    array = rm.deterministic_equivalent(image * copy * image).to_array()
    assert np.trace(array @ COVARIANCE) / P == pytest.approx(value, abs=1e-12)


def test_the_projection_and_the_bias_of_ridgeless_regression():
    def shrunk(kappa):
        return np.linalg.solve(COVARIANCE + kappa * np.eye(P), COVARIANCE)

    kappa = scipy.optimize.brentq(lambda x: np.trace(shrunk(x)) - P / 2, 0.1, 10, xtol=1e-15)
    projection = covariance(P // 2).pinv() * covariance(P // 2)
    found = rm.deterministic_equivalent(projection).to_array()
    assert found == pytest.approx(shrunk(kappa), abs=1e-11)
    rest = BETA - shrunk(kappa) @ BETA
    wanted = rest @ COVARIANCE @ rest / (1 - np.sum(shrunk(kappa) ** 2) / (P / 2))
    residual = 1 - data(P // 2).pinv() * data(P // 2)
    assert float(rm.trace(BETA @ residual @ S @ residual @ BETA)) == pytest.approx(
        wanted, rel=1e-10
    )


@pytest.mark.parametrize("field", ["real", "complex"])
def test_a_curve_against_bessel_functions(field):
    # For E free from T, E·T·E averages to (tr E)²·T + (tr E² − (tr E)²)·tr T.
    flow, times = (t * rm.Wigner("X", P, field=field)).exp(), np.array([0.3, 1.5])
    twisted = TEST + (field == "complex") * 1j * (BASIS - BASIS.T)
    mean, square = (scipy.special.iv(1, 2 * x) / x for x in (times, 2 * times))
    wanted = mean**2 * (BETA @ TEST @ BETA) + (square - mean**2) * TEST.trace() / P * (BETA @ BETA)
    value = pickle.loads(pickle.dumps(rm.trace(BETA @ flow @ twisted @ flow @ BETA)))
    assert sympy.lambdify(t, value)(times) == pytest.approx(wanted, rel=1e-11)


def test_a_theorem_with_an_unspecified_matrix():
    Sigma = rm.Fixed("Sigma")
    flow = (-t * Sigma.sqrt() * rm.Wishart("W", 0.5) * Sigma.sqrt()).exp()
    theorem = rm.deterministic_equivalent(flow * Sigma * flow)
    assert "∮∮" in repr(theorem) and "kappa2 =" in repr(theorem)
    assert r"\oint" in theorem.to_latex()
    array = theorem.subs({Sigma: [1, 2, 4], t: 1}).to_array(n=3)
    assert array.diagonal() @ [1, 2, 4] / 3 == pytest.approx(0.4373350612076, abs=1e-12)


def test_a_spike_of_the_covariance_is_seen():
    # The two routes share no step: a square is also a rational expression.
    spiked = rm.Diagonal("S", np.append(30, np.ones(P - 1)))
    Z = rm.Gaussian("Z", 2 * P, P) * spiked.sqrt()
    C, first = Z.T * Z / (2 * P), np.eye(P)[0]
    square = C.function(lambda x: sympy.Max(x, -1) ** 2)
    wanted = float(rm.trace(first @ C**2 @ T @ first))
    assert float(rm.trace(first @ square @ T @ first)) == pytest.approx(wanted, rel=1e-10)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (T * covariance(P // 2).log(), "atom of mass 1/2 at 0"),
        (T * (rm.Wigner("X", P) + S - 2).sqrt(), "has eigenvalues near"),
        (T * (rm.Wigner("X", P) * rm.Wigner("Y", P)).exp() * S, "neither"),
    ],
    ids=["kernel", "negative", "complex spectrum"],
)
def test_refusals(matrix, message):
    with pytest.raises(rm.SymrmError, match=message):
        rm.trace(matrix)


def test_a_quadratic_form_concentrates():
    form = BETA @ (-covariance(P)).exp() @ BETA
    assert float(rm.trace(form**2)) == pytest.approx(float(rm.trace(form)) ** 2, rel=1e-12)


@pytest.mark.parametrize("is_dense", [False, True])
def test_a_function_inside_an_inverse(is_dense):
    # With one fixed matrix, exp(X) is an invariant matrix, and no approximant is used.
    flow = rm.Wigner("X", P).exp()
    array = COVARIANCE if is_dense else np.diag(np.repeat([4.0, 1, 2], P // 3))
    one = rm.Fixed("A", COVARIANCE) if is_dense else rm.Diagonal("A", [4, 1, 2], P)
    other = rm.Fixed("B", array)
    law = rm.free_add(rm.Semicircle().pushforward(sympy.exp), rm.Discrete([1, 2, 4]))
    # (exp(X) + A)⁻¹ averages to (A + κ)⁻¹, whose trace fixes κ.
    mean = law.stieltjes(0).real
    kappa = scipy.optimize.brentq(lambda x: np.mean(1 / (x + np.array([1, 2, 4]))) - mean, 0, 9)
    inverse = (flow + one).inv()
    assert float(rm.trace(inverse * other)) == pytest.approx(1 - kappa * mean, rel=1e-9)
    found = rm.deterministic_equivalent(inverse).to_array()
    assert found == pytest.approx(np.linalg.inv(array + kappa * np.eye(P)), abs=1e-9)


def test_a_free_function_in_a_law():
    # The law takes the image of the semicircle, and the trace a rational function for exp.
    side, other = rm.Diagonal("A", [1, 2], P), rm.Diagonal("B", [1, 3, 2], P)
    matrix = side * rm.Wigner("X", P).exp() * side + other
    wanted = float(rm.trace(matrix.inv()))
    assert rm.law(matrix).stieltjes(0).real == pytest.approx(wanted, rel=1e-8)
    with pytest.raises(rm.UnsupportedError, match="tied to it"):
        rm.law((-covariance(2 * P)).exp() + T)


def test_a_function_of_blocks_is_not_free_from_fixed_matrices():
    blocks = rm.block([[rm.Wigner("X", P // 2), 0], [0, rm.Wigner("Y", P // 2) / 5]])
    side = rm.Diagonal("A", [1, 2], P)
    with pytest.raises(rm.UnsupportedError, match="tied to it"):
        rm.law(side * blocks.exp() * side + T)


def test_the_root_of_a_block_diagonal_matrix_with_a_ridge():
    # Each half of the diagonal holds a Wishart matrix of its own.
    halves = [rm.Gaussian(name, P, P // 2) for name in "YZ"]
    first, second = (x.T * x / P for x in halves)
    root = (rm.block([[first, 0], [0, 3 * second]]) + 2).sqrt()
    law = rm.MarchenkoPastur(sympy.Rational(1, 2))
    wanted = law.expect(lambda x: (np.sqrt(x + 2) + 5 * np.sqrt(3 * x + 2)) / 2)
    assert float(rm.trace(rm.Diagonal("A", [1, 5], P) * root)) == pytest.approx(wanted, rel=1e-8)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ((rm.Wigner("X", P).log() + T).inv() * S, "X has eigenvalues near"),
        ((rm.Wigner("X", P).exp() - T).inv() * S, "0 lies in the spectrum"),
        ((rm.Wigner("X", P).exp() + T).inv() ** 2 * S, "only random factor"),
    ],
    ids=["undefined", "unbounded", "squared"],
)
def test_refusals_inside_an_inverse(matrix, message):
    with pytest.raises(rm.SymrmError, match=message):
        rm.trace(matrix)


def test_a_step_counts_the_outlier_of_a_spike_beside_other_fixed_matrices():
    spiked, other = rm.Diagonal("S", [8] + [1] * 39), rm.Diagonal("D", np.linspace(1, 2, 40))
    matrix = spiked * rm.Wishart("W", 0.5, size=40) * spiked + other
    assert float(rm.trace(matrix.function(lambda t: t > 20))) == pytest.approx(1 / 40)
