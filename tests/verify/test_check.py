import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy

import symrm as rm
from symrm.matrices.sampling.sizes import Sizes
from symrm.testing import assert_agrees, assert_disagrees
from symrm.verify.controls import exact_means

n, S, z = rm.n, rm.S, rm.z
X, Y = rm.Wigner("X"), rm.Wigner("Y")
W = rm.Wishart("W", 0.5)
MP = rm.MarchenkoPastur
SMALL = {"n": 120, "trials": 16}


def covariance(n, rng):
    data = rng.standard_normal((n // 2, n))
    return data @ data.T / n


@pytest.mark.parametrize("ratio", [0.1, 1, 4])
def test_defaults_see_small_errors(ratio):
    matrix = rm.Wishart("W", ratio)
    assert_agrees(matrix, MP(ratio))
    assert_disagrees(matrix, MP(ratio, variance=1.02))
    assert_disagrees(matrix, MP(0.95 * ratio))


ones = rm.Gaussian("u", n, 1)
small = rm.Gaussian("G", 20, 40)


@pytest.mark.parametrize(
    ("matrix", "right", "wrong"),
    [
        (1e-9 * X, lambda: rm.Semicircle(1e-18), lambda: rm.Semicircle(1.1e-18)),
        (X + 1e9, lambda: rm.Semicircle(1, 1e9), lambda: rm.Semicircle(1, 1e9 + 0.1)),
        (X + ones * ones.T, rm.Semicircle, lambda: rm.Semicircle(1.3)),
        (small * small.T / 40, lambda: MP(0.5), lambda: MP(0.6)),
        (X**2 / sympy.sqrt(n), lambda: rm.Discrete([0]), rm.Semicircle),
        (X.inv(), lambda: rm.Semicircle().pushforward(lambda t: 1 / t), rm.Cauchy),
        (W * rm.Wishart("V", 0.5), lambda: rm.free_multiply(MP(0.5), MP(0.5)), lambda: MP(1)),
    ],
)
def test_scales_outliers_and_tails(matrix, right, wrong):
    assert_agrees(matrix, right(), **SMALL)
    assert_disagrees(matrix, wrong(), **SMALL)


def test_the_default_claim_is_the_limit():
    assert_agrees(X * Y + Y * X + X**2, entries="signs", **SMALL)


def test_a_matrix_without_a_limit_fails():
    assert_disagrees(n * W, MP(0.5), **SMALL)


def density(ratio):
    low, high = (1 - math.sqrt(ratio)) ** 2, (1 + math.sqrt(ratio)) ** 2
    return lambda x: math.sqrt((high - x) * (x - low)) / (2 * math.pi * ratio * x)


@pytest.mark.parametrize("ratio", [0.5, 1, 2])
def test_each_kind_of_claim(ratio):
    def claims(c):
        equation = c * z * S**2 + (z + c - 1) * S + 1
        return [equation, sympy.Eq(equation, 0), [1, 1 + c, 1 + 3 * c + c**2], density(c)]

    for right, wrong in zip(claims(ratio), claims(1.1 * ratio), strict=True):
        assert_agrees(rm.Wishart("W", ratio), right, n=200)
        assert_disagrees(rm.Wishart("W", ratio), wrong, n=200)


def test_own_sampler():
    first = assert_agrees(covariance, MP(0.5), **SMALL)
    assert_agrees(lambda n, rng: np.linalg.eigvals(covariance(n, rng)), MP(0.5), **SMALL)
    assert_agrees(lambda n, rng: rng.standard_cauchy(n), rm.Cauchy(), **SMALL)
    assert_disagrees(covariance, MP(0.5, 1.1), **SMALL)
    with ThreadPoolExecutor(2) as executor:
        again = assert_agrees(covariance, MP(0.5), executor=executor, **SMALL)
    assert again.comparisons == first.comparisons


def test_traces():
    assert_agrees(W * (W + 1) ** -2, 0.2126781251817, **SMALL)
    assert_disagrees(W * (W + 1) ** -2, 0.215, **SMALL)
    assert_agrees(X**4, 2 + 5 / n + 5 / n**2)
    assert_disagrees(X**4, 2 + 5 / n + 4 / n**2)
    U = rm.Haar("U", field="complex")
    assert_agrees([U**8, U**-8], 8 / n**2, trials=2000)
    assert_agrees([X, X], 2 / n**2)
    assert_disagrees([X, X], 1 / n**2)
    assert_agrees(W.inv(), 2 * n / (n - 1), trials=100)
    assert_agrees(rm.Wigner("X", 3) ** 2, 4 / 3)
    assert_agrees(1j * X**2 + Y, 1j, **SMALL)
    assert_disagrees(1j * X**2 + Y, 0, **SMALL)
    assert_agrees(covariance, 1, **SMALL)


def test_a_polynomial_trace_gets_a_narrow_allowance_unless_it_holds_a_root_of_n():
    assert_disagrees(X**4, 2.1, n=120, trials=100)
    G = rm.Gaussian("G")
    assert_agrees(X**2 + G * G.T / n**1.5, 1, n=60, trials=300)


def test_a_number_never_passes_under_the_other_meaning():
    fixed = rm.Wigner("X", 3) ** 2  # the expected trace is 4/3, and the limit 1
    with pytest.raises(rm.InputError, match="limit=True"):
        rm.check(fixed, 1, trials=2000, rng=0)
    assert_agrees(fixed, 1, limit=True, **SMALL)
    assert_disagrees(fixed, 1, limit=False, trials=2000)
    assert_disagrees(X**2, 1, limit=False, trials=2000)
    for claim, limit in [(1 + 1 / n, True), ([1], False), (1, "yes")]:
        with pytest.raises(rm.InputError, match="limit="):
            rm.check(X**2, claim, limit=limit)


def test_a_failure_explains_itself():
    with pytest.raises(AssertionError, match=r"in the samples but .* standard errors"):
        assert_agrees(W, MP(0.5, 1.2), **SMALL)
    with pytest.raises(AssertionError, match="expected to fail"):
        assert_disagrees(W, MP(0.5), **SMALL)


def test_bars_have_the_continuous_mass():
    report = pickle.loads(pickle.dumps(rm.check(rm.Wishart("W", 4), MP(4), rng=0, **SMALL)))
    (bars,) = (patch for patch in report.plot().patches if patch.get_label() == "eigenvalues")
    heights, edges, _ = bars.get_data()
    assert heights @ np.diff(edges) == pytest.approx(1 / 4)
    assert len(rm.check(X, [0, 1], rng=0, **SMALL).plot().patches) == 2
    plt.close("all")


@pytest.mark.parametrize(
    ("matrix", "claim", "options", "message"),
    [
        (lambda n, rng: rng.normal(size=(n, n)), [0], {}, "symmetric"),
        (lambda n, rng: np.ones((n, n - 1)), [0], {}, "square"),
        (lambda n, rng: np.eye(50), [0], {}, "size n"),
        (lambda n, rng: np.eye(n + 1), [0], {}, "size n"),
        (lambda n, rng: np.full(n, np.nan), [0], {}, "NaN"),
        (lambda n, rng: None, [0], {}, "None"),
        (lambda n: np.eye(n), [0], {}, "two arguments"),
        (covariance, None, {}, "needs a claim"),
        (covariance, [0], {"n": 10**6}, "bytes"),
        (X + Y, [0], {"n": 10**6}, "bytes"),
        (X, [sympy.Symbol("a")], {}, "depends on a"),
        (X, sympy.Symbol("a") * S**2 + z, {}, "depends on a"),
        (X, sympy.sqrt(S) + z, {}, "polynomial"),
        (X, "semicircle", {}, "not evaluated"),
        (X * Y, [0], {}, "self-adjoint"),
        (rm.Wishart("W", 0.3), 1 + 1 / n, {"n": 10}, "multiple of 3"),
        (np.eye(3), [0], {}, "matrix expression"),
    ],
)
def test_refusals(matrix, claim, options, message):
    with pytest.raises(rm.SymrmError, match=message):
        rm.check(matrix, claim, rng=0, **options)


def test_a_law_with_symbols_is_refused():
    with pytest.raises(rm.UnboundParameterError, match="gamma"):
        rm.check(W, MP(sympy.Symbol("gamma")))


def test_controls_show_an_error_of_one_per_cent_in_a_limit():
    assert_disagrees(X**4, 2.02)


@pytest.mark.parametrize("field", ["real", "complex"])
def test_the_controls_have_the_exact_means(field):
    for A in (rm.Wigner("A", 3, field=field), rm.Wishart("A", 0.6, 3, field=field)):
        expected = [3 * rm.expected_trace(A), 3 * rm.expected_trace(A * A.H)]
        assert exact_means(A, Sizes(None, A)) == pytest.approx(list(map(float, expected)))


def test_the_place_of_an_outlier():
    def spiked(n, rng):
        data = rng.standard_normal((n, 2 * n))
        data[0] *= 5**0.5
        return data @ data.T / (2 * n)

    options = {"n": 120, "trials": 150}
    assert assert_agrees(spiked, rm.spike(5, 0.5), **options).plot().get_xlim()[1] > 5.625
    assert "outlier" in assert_disagrees(spiked, rm.spike(4, 0.5), **options).verdict
    assert "largest" in assert_disagrees(spiked, rm.spike(1.5, 0.5), **options).verdict
    assert_agrees(X - ones * ones.T / (2 * n), rm.additive_spike(-0.5, rm.Semicircle()), **SMALL)
