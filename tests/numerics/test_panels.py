import numpy as np
import pytest

from symrm.errors import AccuracyError
from symrm.numerics.chebyshev import fit
from symrm.numerics.interpolation import interpolated
from symrm.numerics.panels import PanelFitter, chebyshev_rule, gauss_panels, gauss_rule
from symrm.numerics.sums import CauchySums, Proxies


@pytest.mark.parametrize(
    ("rule", "series"),
    [
        (chebyshev_rule(12), np.polynomial.chebyshev.chebval),
        (chebyshev_rule(12, ends=True), np.polynomial.chebyshev.chebval),
        (gauss_rule(12), np.polynomial.legendre.legval),
    ],
)
def test_a_rule_is_exact_on_polynomials(rule, series):
    coefficients = np.random.default_rng(0).standard_normal(12)
    values = series(2 * rule.nodes - 1, coefficients)
    np.testing.assert_allclose(rule.coefficients(values), coefficients, atol=1e-13)
    powers = np.arange(12)
    np.testing.assert_allclose(
        rule.nodes ** powers[:, None] @ rule.weights, 1 / (powers + 1), 1e-14
    )


def test_panels_close_in_on_a_jump():
    rule = chebyshev_rule(17, ends=True)
    fitter = PanelFitter(rule, lambda x: (np.exp(1j * x) * (x > 1 / 3), 0))
    panels = fitter.fit([0, 1, 2], lambda new: new.tail(3) * new.width > 1e-15)
    assert (panels.low[1:] == panels.high[:-1]).all()
    np.testing.assert_equal(panels.width, 0.5**panels.depth)
    assert panels.low[panels.depth.argmax()] == pytest.approx(1 / 3, abs=1e-12)
    integral = panels.values @ rule.weights @ panels.width
    assert integral == pytest.approx((np.exp(2j) - np.exp(1j / 3)) / 1j, abs=1e-13)


def test_noise_is_refused():
    noise = np.random.default_rng(0)
    fitter = PanelFitter(gauss_rule(8), lambda x: (noise.random(x.shape), 0), 100, "Too noisy.")
    with pytest.raises(AccuracyError, match="Too noisy"):
        fitter.fit([0, 1], lambda new: new.tail(2) > 1e-9)


def test_a_table_finds_a_kink_beyond_its_nodes():
    def function(x):
        return np.abs(x - 1.0001) + np.sin(9 * x)

    table, x = fit(lambda t: (function(t), 1e-13), [0, 1, 2], lambda *_: False), 1.00005
    assert table(x) == pytest.approx(function(x), abs=1e-11)
    grid = np.linspace(0, 2, 999)
    np.testing.assert_allclose(table(grid), function(grid), atol=1e-11)


def test_a_suspect_panel_is_halved_whatever_its_values():
    table = fit(lambda t: (t, 1e-13), [0, 1], lambda low, high: low == 0 and high > 0.2)
    assert table.breaks.tolist() == [0, 0.125, 0.25, 0.5, 1]


@pytest.mark.parametrize(("function", "most"), [(np.exp, 100), (np.abs, 400)])
def test_interpolation_spares_evaluations(function, most):
    points, calls = np.sort(np.random.default_rng(0).uniform(-1, 2, 5000)), []

    def counted(x):
        calls.append(len(x))
        return np.array([function(x), np.full_like(x, 8)])

    np.testing.assert_allclose(interpolated(counted, points)[0], function(points), 0, 2e-13)
    assert sum(calls) < most


def test_gauss_panels():
    nodes, weights = gauss_panels(np.geomspace(1e-9, 1, 20))
    assert weights @ (1 / nodes) == pytest.approx(np.log(1e9), rel=1e-14)


def test_sums_by_blocks_agree_with_plain_sums():
    rng = np.random.default_rng(0)
    points, weights = np.sort(rng.lognormal(size=4000)), rng.random(4000)
    w = rng.uniform(-1, 9, 30) + 1j * np.geomspace(1e-6, 10, 30)
    plain = [(points - w[:, None]) ** -k @ weights for k in (1, 2, 3)]
    np.testing.assert_allclose(CauchySums(points, weights[:, None])(w, 3)[..., 0], plain, 1e-11)
    few, masses = Proxies(points, weights).seen_from(1, 1.1)
    assert len(few) < 1000
    z = 1.05 + 1e-4j
    assert masses @ (1 / (few - z)) == pytest.approx(weights @ (1 / (points - z)), rel=1e-13)
