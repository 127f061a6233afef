import pickle
from fractions import Fraction

import matplotlib.pyplot as plt
import mpmath
import numpy as np
import pytest
import sympy
from scipy import optimize
from sympy import Integer, Rational

import symrm as rm

gamma, lam, psi, a = sympy.symbols("gamma lambda psi a", positive=True)
FIELDS = ("bias", "variance", "training_error")
POPULATIONS = [None, [0, 1, 9], rm.MarchenkoPastur(1)]


def assert_same(first, second, rtol=1e-11, values=()):
    for name in FIELDS:
        found = getattr(first, name)
        found = float(found.subs(values)) if isinstance(found, sympy.Expr) else found
        np.testing.assert_allclose(found, getattr(second, name), rtol=rtol, err_msg=name)


def assert_simulation_agrees(risk, samples, trials=20):
    """Allow four standard errors, and a bias of order 1/samples."""
    found = risk.simulate(samples, trials=trials, rng=0)
    allowed = 4 * found.standard_error + 5 / samples * risk.total
    for name in ("total", *FIELDS):
        assert np.all(np.abs(getattr(found, name) - getattr(risk, name)) <= allowed), name
    assert np.all(allowed < 0.25 * risk.total)


def test_double_descent():
    ratios = np.array([1e-9, 0.5, 1 - 2.0**-40, 1, 1 + 2.0**-40, 2, 1e9])
    risk = rm.ridge_risk(ratios, signal=3, noise=2)
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(
            risk.variance, 2 * np.minimum(ratios, 1) / abs(1 - ratios), 1e-13
        )
    np.testing.assert_allclose(risk.bias, 3 * np.maximum(ratios - 1, 0) / ratios, 1e-13)
    np.testing.assert_allclose(risk.training_error, 2 * np.maximum(1 - ratios, 0), 1e-13)
    assert rm.ridge_risk(1, noise=0).total == 0
    assert rm.ridge_risk(Integer(1)).total == sympy.oo
    assert rm.ridge_risk(Fraction(2), signal=a).total == 1 + a / 2
    assert rm.ridge_risk(3, population=[0, 0, 1]).total == np.inf


@pytest.mark.parametrize("ridge", [1e-18, 1e-9, 0.3, 1e9])
@pytest.mark.parametrize("ratio", [1e-9, 0.5, 1, 3, 1e9])
def test_floats_keep_their_digits(ratio, ridge):
    with mpmath.workdps(120):
        g, x = mpmath.mpf(ratio), mpmath.mpf(ridge)

        def transform(x):
            return 2 / (1 + x - g + mpmath.sqrt((1 + x - g) ** 2 + 4 * g * x))

        slope = -mpmath.diff(transform, x)
        expected = [float(x**2 * slope), float(g * (transform(x) - x * slope))]
    risk = rm.ridge_risk(ratio, ridge)
    np.testing.assert_allclose([risk.bias, risk.variance], expected, rtol=1e-13)


@pytest.mark.parametrize("ratio", [0.5, 2.5])
def test_formulas_against_floats(ratio):
    assert_same(
        rm.ridge_risk(gamma, lam), rm.ridge_risk(ratio, 0.25), values={gamma: ratio, lam: 0.25}
    )
    formula = rm.ridge_risk(gamma, population=[1, a])
    assert_same(formula, rm.ridge_risk(ratio, population=[1, 4]), values={gamma: ratio, a: 4})
    exact = rm.ridge_risk(Fraction(ratio), 0.1, population=[0, 1, 2, 7])
    assert_same(exact, rm.ridge_risk(ratio, 0.1, population=[0, 1, 2, 7]))


@pytest.mark.parametrize("ridge", [0, lam])
@pytest.mark.parametrize("population", [[0, 1, 2, 7], rm.MarchenkoPastur(0.5)])
def test_formulas_for_any_population(population, ridge):
    formula = pickle.loads(pickle.dumps(rm.ridge_risk(gamma, ridge, population=population)))
    for ratio in (Rational(1, 2), 2.5):
        floats = rm.ridge_risk(float(ratio), 0.25 if ridge else 0, population=population)
        assert_same(formula, floats, values={gamma: ratio, lam: Rational(1, 4)})


def test_a_formula_with_a_root_is_an_ordinary_expression():
    risk = rm.ridge_risk(gamma, lam, population=[1, a])
    assert "largest root" in repr(risk)
    slope = risk.total.diff(lam).subs({gamma: 2, a: 3})
    assert abs(slope.subs(lam, 2).evalf(40)) < 1e-35  # the optimal ridge
    assert slope.subs(lam, 1) < 0
    ratios = np.array([0.5, 3])
    found = sympy.lambdify((gamma, lam, a), risk.total)(ratios, 0.1, 3)
    np.testing.assert_allclose(found, rm.ridge_risk(ratios, 0.1, population=[1, 3]).total, 1e-12)


@pytest.mark.parametrize("activation", [(3, 1), "linear", (2, 0)])
def test_random_feature_formulas_with_a_ridge(activation):
    formula = rm.random_features_risk(activation, gamma, psi, lam)
    for ratio, inputs in [(Rational(1, 2), 3), (3, Rational(1, 5))]:
        floats = rm.random_features_risk(activation, float(ratio), float(inputs), 0.1)
        assert_same(formula, floats, values={gamma: ratio, psi: inputs, lam: Rational(1, 10)})


@pytest.mark.parametrize("population", POPULATIONS)
def test_ridge_against_simulation_and_scaling(population):
    risk = rm.ridge_risk([2.5, 0.5], [0, 0.2], signal=2, noise=0.5, population=population)
    assert_simulation_agrees(risk, 100, trials=70)
    best = rm.optimal_ridge(1.5, signal=2, noise=0.5)
    around = rm.ridge_risk(
        1.5, best * np.array([0.99, 1, 1.01]), signal=2, noise=0.5, population=population
    )
    assert around.total.argmin() == 1


def test_a_population_at_other_scales():
    for scale in (1e-9, 1e9):
        risk = rm.ridge_risk(
            2, 0.1 * scale, signal=1 / scale, population=rm.MarchenkoPastur(1, scale)
        )
        assert_same(risk, rm.ridge_risk(2, 0.1, population=rm.MarchenkoPastur(1)))


def test_finite_size():
    risk = rm.finite_size_risk([4, 20], 12, signal=2)
    np.testing.assert_allclose(risk.total, [4 / 7, 12 / 7 + 0.8])
    found = risk.simulate(trials=400, rng=1)
    assert np.all(np.abs(found.total - risk.total) < 4 * found.standard_error)
    assert np.isinf(rm.finite_size_risk([11, 12, 13], 12).total).all()
    assert_same(rm.finite_size_risk(a, rm.n), rm.finite_size_risk(20, 12), values={a: 20, rm.n: 12})


@pytest.mark.parametrize(("ratio", "input_ratio"), [(0.3, 2), (0.8, 0.25), (1.5, 3), (6, 0.1)])
def test_the_ridgeless_formula_of_mei_and_montanari(ratio, input_ratio):
    psi1, psi2, z = 1 / input_ratio, 1 / (input_ratio * ratio), 1 / (1 - 2 / np.pi)
    b = min(psi1, psi2) * z - z - 1
    x = -(np.sqrt(b**2 + 4 * z * min(psi1, psi2)) + b) / (2 * z)
    y, both = x * z, psi1 * psi2
    core = x**2 * (y**3 - 3 * y**2 + 2 * y * z + 3 * y - 2 * z - 1)
    e0 = (
        -core
        + (both - psi1 - psi2 + 1) * y**3
        + (psi1 + psi2 - 3 * both + 1) * y**2
        + 3 * both * y
        - both
    )
    e1 = psi2 * x * y**2 - psi2 * x * y + both * y - both
    e2 = core + (psi1 - 1) * y**3 - (psi1 + 1) * y**2
    risk = rm.random_features_risk("relu", ratio, input_ratio)
    np.testing.assert_allclose([risk.bias, risk.variance], [e1 / e0, e2 / e0], rtol=1e-11)


@pytest.mark.parametrize("ratio", [0.5, 1, 3])
def test_random_feature_formulas_against_floats(ratio):
    formula = rm.random_features_risk((3, 1), gamma, psi, teacher="relu", noise=2)
    floats = rm.random_features_risk((3, 1), ratio, 0.4, teacher="relu", noise=2)
    assert_same(formula, floats, values={gamma: Fraction(ratio), psi: Rational(2, 5)})


@pytest.mark.parametrize(("activation", "teacher"), [("relu", "linear"), ("tanh", "relu")])
def test_random_features_on_both_sides_of_the_peak(activation, teacher):
    risk = rm.random_features_risk(
        activation, [0.5, 2, 1], [1, 0.4, 1], [0, 0, 0.1], noise=0.3, teacher=teacher
    )
    assert_simulation_agrees(risk, 150, trials=15)


def test_random_features_against_the_traces_of_the_gaussian_equivalent():
    n, m, p, ridge = rm.n, 2 * rm.n, rm.n, Rational(1, 2)
    weights, x = rm.Gaussian("W", m, p) / sympy.sqrt(p), rm.Gaussian("X", p, n)
    features = weights * x + 2 * rm.Gaussian("Z", m, n)  # θ₂ = 1, θ₁ = 5
    covariance = weights * weights.T + 4
    fit = (features * features.T / n + ridge).inv() * features / n
    learnt = fit * x.T
    bias = 1 - 2 * rm.trace(weights.T * learnt) + rm.trace(learnt.T * covariance * learnt)
    variance = rm.trace(n * fit.T * covariance * fit)
    risk = rm.random_features_risk((5, 1), 2, 0.5, 0.5)
    np.testing.assert_allclose([risk.bias, risk.variance], [float(bias), float(variance)], 1e-10)


def test_ridge_against_traces_and_the_transform_of_the_law():
    covariance = rm.Invariant("Sigma", rm.Discrete([1, 4]))
    resolvent = (covariance * rm.Wishart("W", 2) + Rational(1, 4)).inv()
    risk = rm.ridge_risk(2, 0.25, population=[1, 4])
    bias = rm.trace(covariance * resolvent**2) / 16
    assert risk.bias == pytest.approx(float(bias), rel=1e-10)
    # ridge·Š(−ridge) is the share of the samples that the fit leaves free.
    share = 1 - 2 * (1 - 0.25 * rm.SampleCovariance([1, 4], 2).stieltjes(-0.25).real)
    assert risk.training_error == pytest.approx(share**2 * (risk.total + 1), rel=1e-11)


def test_linear_features_and_features_without_a_linear_part():
    # With more features than inputs, least squares on WX is least squares on X.
    assert_same(rm.random_features_risk("linear", [1, 1.5, 2], 0.5), rm.ridge_risk([0.5, 0.75, 1]))
    assert_simulation_agrees(rm.random_features_risk("linear", [0.5, 3], [2, 0.8], 0.1), 100, 30)
    blind = rm.random_features_risk((1, 0), 2, 0.5, 0.3, noise=0)
    assert blind.total == pytest.approx(1 + rm.ridge_risk(2, 0.3).variance)


@pytest.mark.parametrize(
    ("population", "ratio"), [(None, 0.5), (None, 1), ([0, 1, 9], 2), (rm.MarchenkoPastur(0.2), 2)]
)
def test_gradient_flow(population, ratio):
    options = {"signal": 2, "noise": 0.5, "population": population}
    best = rm.optimal_stopping_time(ratio, **options)
    times, ridges = [0, 1e4, 0.999 * best, best, 1.001 * best], [0, 0.1, 0, 0, 0]
    start, late, *around = rm.gradient_flow_risk(ratio, times, ridges, **options).total
    limits = rm.ridge_risk(ratio, [1e30, 0.1, ratio / 4], **options).total
    np.testing.assert_allclose([start, late], limits[:2], rtol=1e-10)
    assert np.argmin(around) == 1
    assert around[1] > limits[2]  # no estimate beats the best ridge
    assert_simulation_agrees(rm.gradient_flow_risk(ratio, 0.3, 0.2, **options), 100, 30)


@pytest.mark.parametrize("ratio", [1e-9, 0.3, 1, 2.5, 1e9])
def test_the_flow_by_its_contour_against_the_white_density(ratio):
    times, ridges = np.array([[1e-12], [3], [200], [1e9]]), [0, 1e-9, 2]
    white = rm.gradient_flow_risk(ratio, times, ridges)
    assert_same(white, rm.gradient_flow_risk(ratio, times, ridges, population=[1]))
    white, contour = (
        rm.optimal_stopping_time(ratio, noise=[1e-9, 1], population=given) for given in (None, [1])
    )
    np.testing.assert_allclose(white, contour, rtol=1e-10)


def test_the_flow_against_the_law():
    law = rm.SampleCovariance([1, 4], 2)
    risk = rm.gradient_flow_risk(2, 0.3, noise=0, population=[1, 4])
    assert risk.training_error == pytest.approx(law.expect(lambda s: s * np.exp(-1.2 * s)), 1e-11)


def test_stopping_times():
    search = optimize.minimize_scalar(lambda t: rm.gradient_flow_risk(1, t, 0.2).total, (0.1, 1))
    assert rm.optimal_stopping_time(1, 0.2) == pytest.approx(search.x, rel=1e-6)
    np.testing.assert_equal(
        rm.optimal_stopping_time(1, [0, 1, 0], noise=[0, 1, 1], signal=[1, 1, 0]),
        [np.inf, np.inf, 0],
    )


@pytest.mark.parametrize("population", [None, [1, 2, a], rm.MarchenkoPastur(0.5)])
def test_the_derivation_checks(population):
    assert rm.derive(rm.ridge_risk(gamma, population=population)).verify()


def test_plot_and_pickle():
    risk = pickle.loads(pickle.dumps(rm.ridge_risk(np.linspace(0.1, 3, 30))))
    current = plt.subplots()[1]
    ax = risk.plot(samples=20, points=3, trials=2, rng=0)
    assert ax is current
    assert ax.get_xlabel() == "ratio"
    assert len(ax.lines[-1].get_xdata()) == 3


@pytest.mark.parametrize(
    ("activation", "trained", "depth"),
    [("relu", "all", 1), ("erf", "hidden", 1), ("erf", "all", 3)],
)
def test_the_spectrum_of_the_kernel(activation, trained, depth):
    rows = np.random.default_rng(0).standard_normal((400, 800)) * (2 / 800) ** 0.5
    values = np.linalg.eigvalsh(rm.ntk(activation, rows, trained=trained, depth=depth))
    law, levels = (
        rm.ntk_law(activation, 2, trained=trained, depth=depth, variance=2),
        [0.1, 0.5, 0.9],
    )
    np.testing.assert_allclose(np.quantile(values, levels), law.ppf(levels), rtol=0.03)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rm.ridge_risk(1, -1),
        lambda: rm.ridge_risk(gamma, noise=-1),
        lambda: rm.ridge_risk([1, 0]),
        lambda: rm.ridge_risk(np.nan),
        lambda: rm.ridge_risk([1, 2], [1, 2, 3]),
        lambda: rm.ridge_risk([1, 2], lam),
        lambda: rm.ridge_risk(1, population=[1, -1]),
        lambda: rm.ridge_risk(1, population=np.eye(2)),
        lambda: rm.ridge_risk(gamma).simulate(),
        lambda: rm.ridge_risk(2).plot(),
        lambda: rm.finite_size_risk(2.5, 3),
        lambda: rm.random_features_risk("relu", 1, 1, -0.1),
        lambda: rm.random_features_risk((1, 2), 1, 1),
        lambda: rm.random_features_risk("linear", gamma, 1),
        lambda: rm.gradient_flow_risk(1, -1),
    ],
)
def test_bad_input(call):
    with pytest.raises(rm.SymrmError):
        call()


@pytest.mark.parametrize("population", [None, [0, 1, 4]])
def test_a_long_flow_curve_agrees_with_its_points(population):
    ratios = np.linspace(4, 0.01, 300)
    curve = rm.gradient_flow_risk(ratios, 3, 0.01, population=population)
    points = rm.gradient_flow_risk(ratios[::37], 3, 0.01, population=population)
    for name in ("bias", "variance", "training_error"):
        assert getattr(curve, name)[::37] == pytest.approx(getattr(points, name), rel=1e-10)


@pytest.mark.parametrize("kappa", [1e-9, 0.3, 1e6])
def test_a_large_population_loses_no_digits(kappa):
    rng = np.random.default_rng(0)
    points = np.append(rng.lognormal(0, 3, 2000), 3 + 1e-15 * rng.standard_normal(500))
    kept = points / (points + kappa)
    ridge = kappa * (1 - 0.7 * kept.mean())
    variance = 0.7 * np.mean(kept**2) / (1 - 0.7 * np.mean(kept**2))
    assert rm.ridge_risk(0.7, ridge, population=points).variance == pytest.approx(variance, 1e-12)
