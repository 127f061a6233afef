import numpy as np
import pytest
import sympy
from sympy import E, Rational, exp, sqrt

import symrm as rm
from symrm import n

t = sympy.Symbol("t")
d, m = n / 2, 2 * n
X, X0, W = rm.Gaussian("X", d, n), rm.Gaussian("X0", d, n / 2), rm.Gaussian("W", m, d)
G = X.T * X / d
K = G.apply(exp)
# The same at whole sizes.
Y = rm.Gaussian("Y", 200, 300)
L = (Y.T * Y / 200).apply(exp)


def tangent(name, first=X, second=X, weights=1, layer=W):
    sigma, (width, inputs) = rm.as_activation(name), layer.shape
    a, b = (layer * data / sqrt(inputs) for data in (first, second))
    slopes = a.apply(sigma.derivative).T * weights * b.apply(sigma.derivative) / width
    features = a.apply(sigma).T * b.apply(sigma) / width
    return rm.hadamard(first.T * second / inputs, slopes) + features


def simulated(matrix, size=None, trials=3):
    samples = [rm.sample(matrix, n=size, rng=seed) for seed in range(trials)]
    return np.mean([np.trace(sample) / len(sample) for sample in samples])


def test_the_linearisation_of_el_karoui():
    assert rm.gaussian_equivalent(K) == G + E - 2
    assert rm.gaussian_equivalent(L) == Y.T * Y / 200 + E - 2
    assert rm.gaussian_equivalent((X.T * X0 / d).apply(exp(2 * t))) == 2 * X.T * X0 / d
    assert rm.gaussian_equivalent(K - rm.hadamard(K, rm.Identity())) == G - 2
    assert rm.gaussian_equivalent(rm.hadamard(X.T * X, X.T * X) / d**2) == rm.Identity()
    assert rm.law(rm.Wishart("C", 2).apply(exp)).moments(3) == rm.law(K).moments(3)
    assert repr(rm.law(K)) == f"law({K!r})"


def test_a_covariance_and_parameters_that_are_symbols():
    a, s = sympy.symbols("a s", positive=True)
    gram = X.T * rm.Diagonal("Sigma", [1, s], d) * X / d
    tau = (1 + s) / 2
    mean = rm.law(gram.apply((1 + a * t) ** 3)).moments(1)[0]
    assert sympy.expand(mean - (1 + a * tau) ** 3 + 1) == 0
    assert sympy.expand(rm.trace(gram.apply(t**2 + 1)) - tau**2 - 1) == 0


def test_a_callable_gives_the_same_in_floats():
    found = rm.law(G.apply(lambda x: np.exp(np.sin(x)))).moments(3)
    exact = rm.law(G.apply(exp(sympy.sin(t)))).moments(3)
    assert all(isinstance(x, sympy.Float) for x in found)
    assert np.array(found, float) == pytest.approx(np.array(exact, float), rel=1e-12)


def test_the_closed_form_of_an_infinite_network():
    # The dual of erf and that of its derivative; the norms tend to 1.
    output = 2 * sympy.asin(2 * t / 3) / sympy.pi
    kernel = G.apply(output) + rm.hadamard(G, G.apply(output.diff(t)))
    points = [0.3, 1.0, 3.0]
    assert rm.law(kernel).pdf(points) == pytest.approx(rm.ntk_law("erf", 0.5).pdf(points))


def test_the_arc_cosine_kernel_if_it_is_clipped():
    cosine = sympy.Min(t, 1)
    dual = (sqrt(1 - cosine**2) + 2 * cosine * (sympy.pi - sympy.acos(cosine))) / (2 * sympy.pi)
    found, expected = rm.law(G.apply(dual)), rm.ntk_law("relu", 0.5)
    assert found.pdf([0.5, 2]) == pytest.approx(expected.pdf([0.5, 2]))


def test_a_wide_tangent_kernel_has_the_law_of_the_infinite_one():
    width = sympy.Symbol("w", positive=True)
    moments = rm.law(tangent("relu", layer=rm.Gaussian("W", width * n, d))).moments(3)
    wide = [float(sympy.limit(sympy.expand(x), width, sympy.oo)) for x in moments]
    assert wide == pytest.approx([float(x) for x in rm.ntk_law("relu", 0.5).moments(3)])


def test_the_tangent_kernel_is_that_of_a_network():
    network, x = (
        rm.Network("relu", 150, 600, output="signs", rng=0),
        np.random.default_rng(1).normal(size=(300, 150)),
    )
    values = np.linalg.eigvalsh(network.kernel(x / 150**0.5))
    law = rm.law(tangent("relu"))
    for ridge in (0.1, 1):
        assert np.mean(1 / (values + ridge)) == pytest.approx(law.stieltjes(-ridge), rel=0.02)
    assert rm.trace(tangent("relu")) == 1


def models():
    root = rm.Diagonal("Sigma", [Rational(1, 2), 2], d).sqrt()
    second = rm.Diagonal("a", [-1, 2], m)
    F = (W * X / sqrt(d)).apply("relu")
    return [
        K,
        (X.T * root**2 * X / d).apply(1 / (3 - t)),
        tangent("relu", root * X, root * X, second**2),
        rm.hadamard(K, F.T * F / m),
        (F.T * F / m).apply(exp(2 * t)),
        (K / 3).apply("tanh"),
        (X.T * X / sqrt(d)).apply("relu") / sqrt(d) + 1,
        (X.T * X / sqrt(d) - sqrt(d)).apply(sympy.sin(2 * t)) / sqrt(d) + G + 2,
    ]


@pytest.mark.parametrize("index", range(8))
def test_resolvents_against_the_true_model(index):
    resolvent = (models()[index] + Rational(1, 2)).inv()
    assert float(rm.trace(resolvent)) == pytest.approx(simulated(resolvent, 400, 1), rel=0.025)


def test_the_function_of_cheng_and_singer():
    # Their equation for sign, whose linear part has the square 2/π, at the ratio d/n = 1/2.
    law = rm.law((X.T * X / sqrt(d)).apply("sign") / sqrt(n))
    a, ratio, z = (2 / np.pi) ** 0.5, 0.5, 0.3 + 0.5j
    s, slope = law.stieltjes(z), a / ratio**0.5
    assert -1 / s == pytest.approx(z + slope * ratio * (1 - 1 / (1 + slope * s)) + (1 - a**2) * s)


@pytest.mark.parametrize("square", [t**2 - 1, lambda x: np.square(x.astype(float)) - 1])
@pytest.mark.parametrize("data", [X, Y])
def test_without_its_diagonal_a_quadratic_kernel_is_a_semicircle(data, square):
    inputs, samples = data.shape
    full = (data.T * data / sqrt(inputs)).apply(square) / sqrt(samples)
    law = rm.law(full - rm.hadamard(full, rm.Identity(samples)))
    assert [float(x) for x in law.moments(4)] == pytest.approx([0, 2, 0, 8])


def error(train, test, ridge):
    """The labels are linear, with noise of variance 1/4."""
    beta, noise = rm.Gaussian("beta", d, 1) / sqrt(d), rm.Gaussian("noise", n, 1) / 2
    residual = X0.T * beta - test.T * (train + ridge).inv() * (X.T * beta + noise)
    return residual.T * residual / (n / 2)


def test_kernel_ridge_regression_is_ridge_regression_with_a_larger_ridge():
    risk = error(K, (X.T * X0 / d).apply(exp), Rational(1, 10))
    linear = rm.ridge_risk(0.5, (E - 2 + Rational(1, 10)) / 2, noise=0.25)
    assert float(rm.trace(risk)) == pytest.approx(float(linear.total), rel=1e-12)


def test_the_test_error_of_the_tangent_kernel():
    risk = error(tangent("relu"), tangent("relu", X, X0), Rational(1, 10))
    assert float(rm.trace(risk)) == pytest.approx(simulated(risk, 300, 20), rel=0.1)


def test_the_constant_counts_in_a_trace_unless_an_inverse_tames_it():
    assert rm.trace(K) == rm.trace(L) == E
    assert sympy.expand(rm.trace(K * G) - (3 + E - 2 + 1)) == 0
    resolvent = (K + 1).inv()
    assert float(rm.trace(K * resolvent) + rm.trace(resolvent)) == pytest.approx(1, rel=1e-12)
    for unbounded in (K**2, error(G, (X.T * X0 / d).apply(exp), 1)):
        with pytest.raises(rm.UnsupportedError, match="centred"):
            rm.trace(unbounded)


def test_given_matrices_see_the_column_of_ones():
    centring, labels = rm.Fixed("P", np.eye(300) - 1 / 300), np.repeat([1.0, -1], [250, 50])
    F = (rm.Gaussian("V", 400, 200) * Y / sqrt(200)).apply("relu")
    for matrix in (centring * L, centring * F.T * F / 400, labels @ (L + 1).inv() @ labels / 300):
        assert float(rm.trace(matrix)) == pytest.approx(simulated(matrix, trials=8), rel=0.03)
    with pytest.raises(rm.UnsupportedError, match="fixed A"):
        rm.trace(rm.Fixed("A") * K)
    with pytest.raises(rm.UnsupportedError, match="fixed P"):
        rm.trace(centring * F.T * F * (F.T * F + 400).inv())


def test_outliers():
    assert [x.position for x in rm.outliers(K)] == [n]
    # The curvature adds 6·1·1ᵀ/n to G + 3, and that spike has its outlier at 6·(1 + 1/4) + 3.
    quadratic = G.apply(t + 3 * t**2)
    assert [x.position for x in rm.outliers(quadratic)] == [Rational(21, 2)]
    assert rm.outliers(rm.hadamard(G, 3 * G) + G)[0].position == Rational(21, 2)
    assert rm.eigenvalues(quadratic, n=600, rng=0).max() == pytest.approx(10.5, rel=0.05)
    (top,) = rm.outliers(L)
    assert float(top.position) == pytest.approx(
        rm.eigenvalues(L, trials=4, rng=0).max(1).mean(), abs=0.5
    )


@pytest.mark.parametrize(
    "matrix", [L, tangent("relu"), (X.T * X / sqrt(d)).apply("tanh") / sqrt(d)]
)
def test_check_samples_the_true_model(matrix):
    assert rm.check(matrix, rng=0)
    assert not rm.check(matrix, rm.law(matrix + 0.2), rng=0)


def test_it_can_be_typed_as_printed():
    text = r"\frac{X^\top X}{n/2} \odot \frac{D^\top D}{2n} + \frac{F^\top F}{2n}"
    F, D = (rm.parse(f"{name}(W X/sqrt(n/2))", [W, X]) for name in ("relu", "step"))
    found = rm.parse(text, {"X": X, "F": F, "D": D})
    assert rm.law(found).moments(2) == rm.law(tangent("relu")).moments(2)


def test_given_factors_are_a_variance_profile():
    mask = np.subtract.outer(np.arange(40), np.arange(40)) ** 2 / 1000 - 1
    Z = rm.Gaussian("Z", 40, 40)
    product = rm.hadamard(mask, Z / sqrt(40))
    assert float(rm.trace(product * product.T)) == pytest.approx(np.mean(mask**2))
    assert float(rm.trace(rm.hadamard(mask, mask) ** 2)) == pytest.approx(np.sum(mask**4) / 40)
    with pytest.raises(rm.UnsupportedError, match="variances="):
        rm.trace(product * Z.T)


def refused():
    few, product = rm.Gaussian("Z", 20, 500), rm.hadamard(W * X, W * X) / d
    decay = rm.Diagonal("Sigma", [200 * k**-2.0 for k in range(1, 201)])
    F = (W * X / sqrt(d)).apply("relu")
    complex_data = rm.Gaussian("Z", field="complex")
    return [
        (G.apply("relu"), "two derivatives at 0"),
        (G.apply(lambda x: np.maximum(x, 0).astype(float)), "two derivatives at 0"),
        (G.apply(sqrt(1 - t**2)), "both sides of 1"),
        (G.apply(sympy.Heaviside(t - 1)), "both sides of 1"),
        ((X.T * X).apply("tanh"), "at the scale"),
        ((X.T * X / sqrt(d)).apply(t**2) / sqrt(d), "Leave the diagonal out"),
        (sqrt(n) * (G.apply(t**2) - 1), "that order vanishes"),
        ((sqrt(n) * (G.apply(t**2) - 1) + 9).inv(), "that order vanishes"),
        (product.T * product / m, "that order vanishes"),
        (14 * (Y.T * Y / 200).apply(t**2) - 13, "that order vanishes"),
        (rm.hadamard(rm.Wigner("A"), rm.Wigner("B")), "Gram matrices"),
        (rm.hadamard(G, G**2), "Gram matrices"),
        (rm.hadamard(F, F).T * F / m, "Gram matrices"),
        ((few.T * few / 20).apply(exp), "few inputs"),
        ((Y.T * decay * Y / 200).apply("tanh"), "effective dimension"),
        ((X.T * rm.Fixed("Sigma", size=d) * X / d).apply(exp), "not specified"),
        ((complex_data.H * complex_data / n).apply(exp), "real entries"),
    ]


@pytest.mark.parametrize("index", range(17))
def test_where_no_equivalence_holds(index):
    matrix, message = refused()[index]
    with pytest.raises(rm.SymrmError, match=message):
        rm.law(matrix)


def test_what_the_equivalent_does_not_keep():
    F = (W * X / sqrt(d)).apply("relu")
    with pytest.raises(rm.UnsupportedError, match="not its fluctuations"):
        rm.fluctuations(rm.hadamard(G, G))
    with pytest.raises(rm.UnsupportedError, match="have a mean"):
        rm.outliers((F.T * F / m).apply(exp))


def whole_sizes():
    V = rm.Gaussian("V", 400, 200)
    F, wide = (V * Y / 70).apply(t + 3 * t**2), (Y.T * Y / 50).apply("sigmoid")
    return [
        (F.T * F / 16 + L + 1).inv(),
        (tangent("relu", Y / 5, Y / 5, layer=V) * 25 + 1).inv(),  # a small initialisation
        (wide + 1).inv(),  # its entries are too large for Taylor's formula, but its diagonal counts
        wide,
        (Y.T * V.T * V * Y / 10**6).apply("sigmoid"),
        (rm.Gaussian("V", 300, 200) * Y / 200).apply("sigmoid"),
    ]


@pytest.mark.parametrize("index", range(6))
def test_whole_sizes_between_the_scales(index):
    matrix = whole_sizes()[index]
    assert float(rm.trace(matrix)) == pytest.approx(simulated(matrix, trials=2), rel=0.02)


@pytest.mark.parametrize("kernel", [L, (Y.T * Y / 200).apply(t + 3 * t**2)])
def test_the_deterministic_equivalent_sees_the_column_of_ones(kernel):
    found = rm.deterministic_equivalent(resolvent := (kernel + 1).inv()).to_array()
    drawn = np.mean([rm.sample(resolvent, rng=seed) for seed in range(4)], axis=0)
    assert [found.trace(), found.sum()] == pytest.approx([drawn.trace(), drawn.sum()], rel=0.05)


def test_a_deterministic_equivalent_as_the_sizes_grow():
    found = rm.deterministic_equivalent((G.apply(sympy.sinh) + 1).inv()).to_array(n=2)
    assert found == pytest.approx(rm.MarchenkoPastur(2).stieltjes(-np.sinh(1)) * np.eye(2))
    for matrix in ((K + 1).inv(), L * (L + 1).inv()):
        with pytest.raises(rm.UnsupportedError, match="column of ones"):
            rm.deterministic_equivalent(matrix)


@pytest.mark.parametrize("question", [rm.trace, rm.fixed_point_system])
def test_errors_show_what_was_typed(question):
    F = (W * X / sqrt(d)).apply("relu")
    for inverted in (F.T * F / m - Rational(1, 2), L - 2):
        with pytest.raises(rm.SymrmError) as caught:
            question(inverted.inv())
        assert str(inverted) in str(caught.value)
        assert "Z[" not in str(caught.value)
