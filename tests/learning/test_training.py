import pickle
from fractions import Fraction

import numpy as np
import pytest
import sympy
from scipy import linalg
from sympy import Rational

import symrm as rm

rng = np.random.default_rng
X, Y = rng(0).standard_normal((6, 4)) / 2, rng(1).standard_normal(6)
NEW = rng(2).standard_normal((3, 4)) / 2


def test_example_8_3():
    eta, lam, a, b, k = sympy.symbols("eta lambda a b k")
    path = rm.gradient_descent([[0, 1]], [1], eta, ridge=lam, start=[a, b])
    end = 1 / (1 + lam)
    expected = [a * (1 - 2 * eta * lam) ** k, end + (b - end) * (1 - 2 * eta * (1 + lam)) ** k]
    assert list(path.iterate(k)) == expected
    assert (list(path.limit), path.stable_steps) == ([0, end], (0, end))
    numbers = rm.gradient_descent([[0, 1]], [1], Fraction(1, 4), ridge=0.5, start=[2, 3])
    assert list(numbers.iterate(3)) == [Rational(27, 32), Rational(45, 64)]


@pytest.mark.parametrize("ridge", [0, 0.3])
@pytest.mark.parametrize("samples", [2, 6])
def test_iterates_against_the_loop(samples, ridge):
    x, y, weights = X[:samples], Y[:samples], np.arange(4.0)
    step = 0.9 * rm.gradient_descent(x, y, ridge=ridge).stable_steps[1]
    path = rm.gradient_descent(x, y, step, ridge=ridge, start=weights)
    for found in path.iterate(range(8)):
        np.testing.assert_allclose(found, weights, atol=1e-13)
        loss = np.mean((x @ weights - y) ** 2) + ridge * weights @ weights
        weights = weights - 2 * step * (x.T @ (x @ weights - y) / samples + ridge * weights)
    assert path.loss(7) == pytest.approx(loss)
    np.testing.assert_allclose(path.limit, path.iterate(10**6), atol=1e-12)
    small = rm.gradient_descent(x, y, 1e-9, ridge=ridge, start=np.arange(4))
    np.testing.assert_allclose(small.iterate(2e9), path.flow(2), atol=1e-8)
    with pytest.raises(rm.InputError, match="smaller step"):
        rm.gradient_descent(x, y, step / 0.9, ridge=ridge)


@pytest.mark.parametrize("x", [[[1, 2, 0], [0, 1, 1]], [[1, 2, 0], [0, 1, 1], [3, 1, 1]]])
def test_exact_and_float_paths_agree(x):
    y, k = [1, 2, 3][: len(x)], sympy.Symbol("k")
    floats = rm.gradient_descent(x, y, 0.1, start=[1, 0, -1])
    exact = rm.gradient_descent(sympy.Matrix(x), y, 0.1, start=[1, 0, -1])
    for found, expected in [
        (floats.iterate(k).subs(k, 5), floats.iterate(5)),
        (exact.iterate(5), floats.iterate(5)),
        (exact.flow(2), floats.flow(2)),
        (exact.limit, floats.limit),
    ]:
        np.testing.assert_allclose(
            np.array(found.evalf(), dtype=float).ravel(), expected, atol=1e-13
        )
    assert float(exact.loss(5)) == pytest.approx(floats.loss(5))


def test_kernel_flow_against_the_matrix_exponential():
    def initial(x):
        return np.sin(x[:, 0])

    flow = rm.kernel_training("erf", X, Y, depth=2, initial=initial)
    kernel, cross = rm.ntk("erf", X, depth=2), rm.ntk("erf", NEW, X, depth=2)
    left = linalg.expm(-3 * kernel) @ (Y - initial(X))
    np.testing.assert_allclose(flow.predict(time=3), Y - left, atol=1e-13)
    expected = initial(NEW) + cross @ np.linalg.solve(kernel, Y - initial(X) - left)
    np.testing.assert_allclose(flow.predict(NEW, [0, 3]), [initial(NEW), expected], atol=1e-12)
    np.testing.assert_allclose(flow.predict(X), Y, atol=1e-12)
    assert flow.loss(3) == pytest.approx(left @ left / 2)
    assert flow.predict(NEW[0]) == pytest.approx(flow.predict(NEW)[0])
    assert flow.plot().get_xlabel() == "time"


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_singular_kernel_gives_least_squares(scale):
    flow = rm.kernel_training("linear", scale * X, Y)
    expected = NEW @ np.linalg.lstsq(X, Y)[0]
    for time in (1e4, 1e9, 1e30, np.inf):
        np.testing.assert_allclose(flow.predict(scale * NEW, time / scale**2), expected, atol=1e-9)
    twice = rm.kernel_training("relu", scale * X[[0, 0, 1]], [1, 3, 5])
    np.testing.assert_allclose(twice.predict(), [2, 2, 5])
    np.testing.assert_allclose(twice.predict(scale * X[:2]), [2, 5])


@pytest.mark.parametrize("parametrization", ["ntk", "standard"])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_gradient_and_kernel_against_finite_differences(activation, parametrization):
    network = rm.Network(activation, 4, 5, bias=1, parametrization=parametrization, rng=3)
    columns = []
    for weights in (network.hidden.ravel(), network.output):
        for index, value in enumerate(weights.copy()):
            weights[index] = value + 1e-6
            above = network(X)
            weights[index] = value - 1e-6
            columns.append((above - network(X)) / 2e-6)
            weights[index] = value
    jacobian = np.transpose(columns)
    gradient = np.concatenate([part.ravel() for part in network.gradient(X, Y)])
    np.testing.assert_allclose(gradient, (network(X) - Y) @ jacobian, atol=1e-8)
    np.testing.assert_allclose(network.kernel(X), jacobian @ jacobian.T, atol=1e-8)
    np.testing.assert_allclose(network.kernel(X[:2], X), network.kernel(X)[:2], atol=1e-14)


@pytest.mark.parametrize("trained", ["all", "hidden", "output"])
def test_a_wide_network_follows_the_kernel(trained):
    network = rm.Network("tanh", 4, 20_000, trained=trained, bias=0.5, rng=4)
    run = network.train(X, Y, step=0.3, steps=10)
    # The kernel moves by about 1/width, and starts about 1/√width from its limit.
    frozen = network.kernel_training(X, Y, step=0.3, empirical=True)
    np.testing.assert_allclose(run.losses, frozen.loss(run.steps), rtol=0.005)
    np.testing.assert_allclose(run.network(NEW), frozen.predict(NEW, 10), atol=0.002)
    limit = network.kernel_training(X, Y, step=0.3)
    np.testing.assert_allclose(frozen.eigenvalues, limit.eigenvalues, rtol=8 / 20_000**0.5)


def test_weights_and_kernel_move_less_as_the_width_grows():
    narrow, wide = (
        rm.Network("tanh", 4, width, trained="hidden", output="signs", rng=5).train(
            X, Y, step=0.3, steps=20
        )
        for width in (50, 5000)
    )
    assert 4 < narrow.weight_movement / wide.weight_movement < 20  # about √100
    assert narrow.kernel_movement / wide.kernel_movement > 8
    assert len(wide.plot().lines) == 2


def test_stochastic_descent_reaches_its_target_and_repeats():
    network = rm.Network("relu", 4, 50, rng=6)
    runs = [
        network.train(X, Y, step=0.3, steps=9000, batch=1, target_loss=0.01, rng=7) for _ in "ab"
    ]
    assert runs[0].network.loss(X, Y) == runs[0].losses[-1] <= 0.01 < network.loss(X, Y)
    assert np.array_equal(runs[0].losses, pickle.loads(pickle.dumps(runs[1])).losses)


def test_regression_on_the_features():
    network = rm.Network("sin", 1, 30, bias=1, rng=8)
    fitted = network.fit_output(X[:, 0] * 5, Y)
    features = network.features(X[:, 0] * 5) / 30**0.5
    np.testing.assert_allclose(fitted.output, np.linalg.pinv(features) @ Y, atol=1e-7)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rm.gradient_descent(X, Y[:5]),
        lambda: rm.gradient_descent(X, Y, ridge=-1),
        lambda: rm.gradient_descent(X, Y, start=[1]),
        lambda: rm.gradient_descent(X, Y).iterate(1),
        lambda: rm.gradient_descent(X, Y, 0.1).iterate(1.5),
        lambda: rm.gradient_descent([[0, 1]], [1], Fraction(1)),
        lambda: rm.kernel_training("relu", X, Y * np.nan),
        lambda: rm.kernel_training("relu", X, Y, step=100),
        lambda: rm.kernel_training("relu", X, Y).predict(X.T),
        lambda: rm.kernel_training("relu", X, Y).predict(time=-1),
        lambda: rm.Network("relu", 4, 99, rng=0).train(X, Y, step=1000, steps=50),
        lambda: rm.Network("tanh", 4, 99, trained="hidden", rng=0).train(X, Y, step=1e4, steps=50),
        lambda: rm.Network("relu", 4, 9).train(X, Y, step=0.1, steps=5, batch=7),
        lambda: rm.Network("relu", 3, 9)(X),
    ],
)
def test_bad_input(call):
    with pytest.raises(rm.InputError):
        call()


def test_features_in_very_different_units():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((90, 40)), rng.standard_normal(90)
    units = 10 ** rng.uniform(-9, 9, 40)
    found = rm.gradient_descent(x * units, y).limit * units
    np.testing.assert_allclose(found, np.linalg.lstsq(x, y)[0], rtol=1e-9)


def test_samples_of_very_different_lengths():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((60, 30)), rng.standard_normal(60)
    lengths, new = 10 ** rng.uniform(-9, 9, 60), rng.standard_normal((3, 30))
    scaled = rm.kernel_training("relu", x * lengths[:, None], y * lengths)  # ReLU is homogeneous
    expected = rm.kernel_training("relu", x, y).predict(new)
    np.testing.assert_allclose(scaled.predict(new), expected, rtol=1e-9)


def test_exact_iterates_with_eigenvalues_of_high_degree():
    rng, k = np.random.default_rng(0), sympy.Symbol("k")
    x, y = rng.integers(0, 5, (9, 5)), np.arange(9)
    formula = rm.gradient_descent(x, y, sympy.Rational(1, 100)).iterate(k)[0]
    expected = rm.gradient_descent(x, y, 0.01).iterate(7)[0]
    assert float(formula.subs(k, 7)) == pytest.approx(expected, rel=1e-12)


def test_chatter_at_a_kink_is_no_divergence():
    x = np.linspace(-1, 1, 9)
    network = (
        rm.Network("relu", 1, 3, bias=1, rng=0).train(x, np.sin(9 * x), step=0.1, steps=500).network
    )
    losses = []
    for _ in range(30):
        run = network.train(x, np.sin(9 * x), step=0.1, steps=1)
        network, losses = run.network, [*losses, run.losses[-1]]
    assert np.diff(losses).max() > 1e-8
