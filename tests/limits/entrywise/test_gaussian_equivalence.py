import numpy as np
import pytest
import sympy
from sympy import Rational, sqrt

import symrm as rm
from symrm import n

t = sympy.Symbol("t")
W, X, Y = rm.Gaussian("W", n / 2, n / 3), rm.Gaussian("X", n / 3, n), rm.Gaussian("Y", n / 3, n)
G = W * X / sqrt(n / 3)


def test_the_law_is_that_of_random_features():
    F = G.apply("relu")
    expected = rm.RandomFeatures("relu", 0.5, 2 / 3)
    assert rm.law(F * F.T / n).pdf([0.1, 1]) == pytest.approx(expected.pdf([0.1, 1]), rel=1e-12)
    assert rm.gaussian_equivalent(F.T) == rm.gaussian_equivalent(F).T
    assert rm.gaussian_equivalent(G.apply(2 * t)) == 2 * G
    assert rm.gaussian_equivalent(rm.Wigner("A").apply("linear")) == rm.Wigner("A")


def test_traces_with_two_layers_and_a_population():
    root = rm.Invariant("Sigma", [1, 3], n / 3).sqrt()
    hidden = (W * root * X / sqrt(n / 3)).apply(t**3 / 8)
    F = (rm.Gaussian("V", 2 * n, n / 2) * hidden / sqrt(n / 2)).apply(t**2 + t - Rational(15, 8))
    law = rm.RandomFeatures([t**3 / 8, t**2 + t], [0.5, 2], 2 / 3, population=[1, 3])
    assert [rm.trace((F * F.T / n) ** k) for k in (1, 2)] == law.moments(2)


def cases():
    odd, even, square = G.apply("tanh"), (-2 * G).apply(sympy.sin(t)), rm.Gaussian("A")
    relu, other = G.apply("relu"), (W * Y / sqrt(n / 3)).apply("sign")
    wigner = (sqrt(n) * rm.Wigner("B")).apply("sign") / sqrt(n)
    plain = (square * rm.Gaussian("C") / sqrt(n)).apply("sign") / sqrt(n)
    return [
        odd * even.T / n,
        (odd * even.T / n) ** 2,
        (odd + other) * (odd + other).T * other * odd.T / n**2,
        odd * X.T * W.T / n ** Rational(3, 2),
        relu * relu.T / n,
        (relu * relu.T / n + 1).inv(),
        (wigner + rm.Wigner("B")) ** 4,
        (plain + plain.T) ** 2,
        square.apply("tanh") * square.T / n,
    ]


@pytest.mark.parametrize("index", range(9))
def test_traces_against_the_real_function(index):
    matrix = cases()[index]
    samples = [rm.sample(matrix, n=480, rng=seed) for seed in range(3)]
    found = np.mean([np.trace(sample) / len(sample) for sample in samples])
    assert found == pytest.approx(float(rm.trace(matrix)), rel=0.03)


@pytest.mark.parametrize(
    "matrix",
    [
        lambda: (X.T * rm.Gaussian("A", n / 3, n / 3) * X / n).apply("tanh"),
        lambda: (W * X).apply("tanh"),
        lambda: (W * X / n**2).apply("tanh"),
        lambda: rm.Wigner("A").apply("tanh"),
        lambda: rm.Gaussian("A", field="complex").apply("tanh"),
        lambda: (rm.Gaussian("V", n, n / 2) * G.apply("relu") / sqrt(n)).apply("tanh"),
        lambda: G.apply("tanh") + (W * (X + Y) / sqrt(n)).apply("tanh"),
        lambda: G.apply("tanh") + G.apply(np.arctan),
        lambda: G.apply("sign").apply("tanh"),
        lambda: (rm.Wishart("A", 1, n / 2) * G.apply("sign")).apply("tanh"),
        lambda: rm.block([[X], [2 * Y]]).apply("tanh"),
    ],
)
def test_what_the_principle_does_not_cover(matrix):
    with pytest.raises(rm.UnsupportedError):
        rm.gaussian_equivalent(matrix())


def test_a_trace_that_the_mean_would_dominate():
    F = G.apply("relu")
    with pytest.raises(rm.UnsupportedError, match="centred"):
        rm.trace((F * F.T / n) ** 2)


def test_an_inverse_tames_the_mean_of_its_own_features():
    n = rm.n
    features = (rm.Gaussian("W", n / 2, n) * rm.Gaussian("X") / sympy.sqrt(n)).apply("relu")
    gram = features * features.T / n
    resolvent = (gram + 1).inv()
    smoother = features.T * resolvent * features / n
    simulated = np.trace(rm.sample(smoother, n=600, rng=0)) / 600
    assert float(rm.trace(smoother)) == pytest.approx(simulated, abs=4e-3)
    squared = float(rm.trace(resolvent - resolvent**2))
    assert float(rm.trace(gram * resolvent**2)) == pytest.approx(squared, rel=1e-12)
    for unbounded in (gram * resolvent * gram, gram * (gram / n + 1).inv()):
        with pytest.raises(rm.UnsupportedError, match="centred"):
            rm.trace(unbounded)
    assert repr(rm.law(gram)) == f"law({gram!r})"


def test_laws_that_rest_on_a_callable_refuse_digits():
    def ramp(x):
        return np.clip(x, -1, 1)

    features = (rm.Gaussian("W") * rm.Gaussian("X") / sympy.sqrt(rm.n)).apply(ramp)
    direct = rm.RandomFeatures(ramp, 1, 1)
    for law in (rm.law(features * features.T / rm.n), direct, rm.free_add(direct, rm.Semicircle())):
        with pytest.raises(rm.UnsupportedError, match="callable"):
            law.pdf(0.3, dps=30)


def test_the_mean_counts_between_rows_that_blocks_or_slices_move():
    # Two different entries of relu(G) have the mean product 1/(2π).
    f = rm.Gaussian("G").apply("relu")
    swap = rm.block([[0, rm.Identity(n / 2)], [rm.Identity(n / 2), 0]])
    assert rm.trace(f * f.T * swap / n) == 1 / (2 * sympy.pi)
    assert rm.trace(f[:, : n / 2] * f[:, n / 2 :].T / n) == 1 / (4 * sympy.pi)
    assert rm.trace(f[:, : n / 2] * f[:, : n / 2].T / n) == sympy.Rational(1, 4)


def test_the_mean_counts_in_a_stack_and_in_a_slice_of_a_slice():
    f, product = rm.Gaussian("G").apply("relu"), 1 / (2 * sympy.pi)
    stack, top = rm.block([[f], [f]]), f[: n / 2, :]
    assert rm.trace(stack[: n / 2, :] * stack[n / 2 : n, :].T / n) == product
    assert rm.trace(top[: n / 4, :] * top[n / 4 :, :].T / n) == product
    assert rm.trace(f[: n / 13, :] * f[12 * n / 13 :, :].T / n) == product
    assert rm.trace(f[: 3 * n / 4, :] * f[n / 4 :, :].T / n) == product


def test_a_mean_takes_any_one_cut():
    f = rm.Gaussian("G").apply("relu")
    stack = rm.block([[rm.Gaussian("A", n / 13, n)], [rm.Gaussian("B", 12 * n / 13, n)]])
    assert rm.trace(f * stack * stack.T * f.T / n**2) == sympy.Rational(1, 2)


def test_pieces_of_the_column_of_ones_are_equal():
    f = rm.Gaussian("G").apply("relu")
    left, right = f[:, : n / 2], f[:, n / 2 :]
    centred = left - right  # so its resolvent does not make up for the mean
    other = rm.Gaussian("H", n, n / 2).apply("relu")
    for matrix in (f.T * (centred * centred.T / n + 1).inv() * f / n, other.T * left / n):
        with pytest.raises(rm.UnsupportedError, match="centred"):
            rm.trace(matrix)
    y = (rm.Gaussian("X").T * rm.Gaussian("b", n, 1) / sympy.sqrt(n)).apply("relu")
    assert rm.trace(y[: n / 2, :].T * y[n / 2 :, :] / n) == 1 / (4 * sympy.pi)


def test_a_test_error_with_slices_is_that_with_independent_samples():
    def error(train, test):
        return rm.trace(test.T * (train * train.T / n + 1).inv() * test / n)

    f = rm.Gaussian("G").apply("relu")
    apart = (rm.Gaussian(x, n, size).apply("relu") for x, size in [("A", n / 2), ("B", n / 13)])
    assert float(error(f[:, : n / 2], f[:, 12 * n / 13 :])) == pytest.approx(float(error(*apart)))


def test_a_mean_takes_a_split_at_a_symbolic_ratio():
    c = sympy.Symbol("c", positive=True)
    f = rm.Gaussian("G", n, (c + 1) * n).apply("relu")
    train, test = f[:, : c * n], f[:, c * n :]
    assert sympy.expand(rm.trace((train * train.T + 2 * test * test.T) / n)) == c / 2 + 1


def test_the_means_of_two_slices_add_up_in_an_outlier():
    # The sum has entries of mean m = 2/√(2π), which give the eigenvalue m²·n.
    f = rm.Gaussian("G", n, 2 * n).apply("relu")
    total = f[:, :n] + f[:, n:]
    (outlier,) = rm.outliers(total * total.T / n)
    assert sympy.simplify(outlier.position / n) == 2 / sympy.pi
