import csv
import io
import json
import pickle
from types import SimpleNamespace

import pytest
import scipy.stats
import sympy
from sympy import Rational, Symbol, sqrt, stats, symbols

import symrm as rm

KINDS = ["classical", "free", "boolean", "monotone"]
k, rate = symbols("k rate", positive=True)
THIRD = Rational(1, 3)
ODD_NAMES = [
    Symbol(name) for name in ("=1+1", r"\input{x}%", "λ", "a|b`<i>$", "x_1_2", "名", "é^2")
]


def test_general_formulas():
    m1, m2, m3, m4 = symbols("m1:5")
    table = rm.cumulant_table(order=4)
    assert table["classical"][3] == m4 - 4 * m1 * m3 - 3 * m2**2 + 12 * m1**2 * m2 - 6 * m1**4
    assert table["free"][3] == m4 - 4 * m1 * m3 - 2 * m2**2 + 10 * m1**2 * m2 - 5 * m1**4
    assert "m4 - 4*m1*m3 - 2*m2**2 + 10*m1**2*m2 - 5*m1**4" in repr(table)
    assert pickle.loads(pickle.dumps(table)) == table


def test_sources():
    law = SimpleNamespace(moments=lambda order: [sympy.catalan(j + 1) for j in range(order)])
    assert rm.cumulant_table(law, 5, kind="free")["free"] == [1] * 5
    assert rm.cumulant_table([1] * 4, solve_for="moments").columns == {
        "cumulants": [1, 1, 1, 1],
        "classical": [1, 2, 5, 15],
        "free": [1, 2, 5, 14],
    }
    assert rm.cumulant_table(stats.Poisson("t", rate))["classical"] == [rate] * 6
    chi_square = [k * x for x in (1, 2, 8, 48, 384, 3840)]
    assert rm.cumulant_table(stats.ChiSquared("t", k))["classical"] == chi_square
    x, y = stats.Normal("x", 0, 1), stats.Normal("y", 0, 1)
    assert rm.cumulant_table(x, 10)["free"][1::2] == [1, 1, 4, 27, 248]
    assert rm.cumulant_table(x**2 + y**2)["classical"] == [c.subs(k, 2) for c in chi_square]
    assert rm.cumulant_table(stats.Die("d", 6), 2)["classical"] == [
        Rational(7, 2),
        Rational(35, 12),
    ]


@pytest.mark.parametrize(
    ("variable", "twin"),
    [
        (stats.Arcsin("t", 1, 4), scipy.stats.arcsine(1, 3)),
        (stats.Bernoulli("t", THIRD), scipy.stats.bernoulli(1 / 3)),
        (stats.Beta("t", 2, 0.7), scipy.stats.beta(2, 0.7)),
        (stats.Binomial("t", 7, THIRD), scipy.stats.binom(7, 1 / 3)),
        (stats.Exponential("t", 4), scipy.stats.expon(scale=0.25)),
        (stats.Gamma("t", THIRD, 2), scipy.stats.gamma(1 / 3, scale=2)),
        (stats.GammaInverse("t", 5.5, 2), scipy.stats.invgamma(5.5, scale=2)),
        (stats.Geometric("t", THIRD), scipy.stats.geom(1 / 3)),
        (stats.Gumbel("t", 2, 1), scipy.stats.gumbel_r(1, 2)),
        (stats.Gumbel("t", 2, 1, minimum=True), scipy.stats.gumbel_l(1, 2)),
        (stats.Laplace("t", 1, 3), scipy.stats.laplace(1, 3)),
        (stats.LogNormal("t", 1, THIRD), scipy.stats.lognorm(1 / 3, scale=float(sympy.E))),
        (stats.Normal("t", -1, sqrt(2)), scipy.stats.norm(-1, 2**0.5)),
        (stats.Pareto("t", 2, 5), scipy.stats.pareto(5, scale=2)),
        (stats.Rayleigh("t", 2), scipy.stats.rayleigh(scale=2)),
        (stats.StudentT("t", 7), scipy.stats.t(7)),
        (stats.Uniform("t", -1, 3), scipy.stats.uniform(-1, 4)),
        (stats.BetaPrime("t", 2, 7), scipy.stats.betaprime(2, 7)),
        (stats.BoundedPareto("t", 2, 1, 3), scipy.stats.truncpareto(2, 3)),
        (stats.Chi("t", 5), scipy.stats.chi(5)),
        (stats.Dagum("t", 2, 6, 3), scipy.stats.burr(6, 2, scale=3)),
        (stats.ExGaussian("t", 1, 2, 4), scipy.stats.exponnorm(1 / 8, 1, 2)),
        (stats.ExponentialPower("t", 1, 2, 3), scipy.stats.gennorm(3, 1, 2)),
        (stats.FDistribution("t", 3, 11), scipy.stats.f(3, 11)),
        (stats.Frechet("t", 5, 2, 1), scipy.stats.invweibull(5, 1, 2)),
        (stats.Logistic("t", 1, 2), scipy.stats.logistic(1, 2)),
        (stats.LogLogistic("t", 2, 6), scipy.stats.fisk(6, scale=2)),
        (stats.Lomax("t", 6, 2), scipy.stats.lomax(6, scale=2)),
        (stats.Maxwell("t", 2), scipy.stats.maxwell(scale=2)),
        (stats.Nakagami("t", 2, 9), scipy.stats.nakagami(2, scale=3)),
        (stats.NegativeBinomial("t", 3, THIRD), scipy.stats.nbinom(3, 1 / 3)),
        (stats.PowerFunction("t", 3, 1, 3), scipy.stats.powerlaw(3, 1, 2)),
        (stats.Reciprocal("t", 2, 7), scipy.stats.loguniform(2, 7)),
        (stats.Skellam("t", 2, 5), scipy.stats.skellam(2, 5)),
        (stats.Trapezoidal("t", 1, 2, 3, 5), scipy.stats.trapezoid(0.25, 0.5, 1, 4)),
        (stats.Triangular("t", 1, 5, 2), scipy.stats.triang(0.25, 1, 4)),
        (stats.Wald("t", 2, 4), scipy.stats.invgauss(0.5, scale=4)),
        (stats.Weibull("t", 2, 3), scipy.stats.weibull_min(3, scale=2)),
        (stats.WignerSemicircle("t", 3), scipy.stats.semicircular(scale=3)),
        (stats.Zeta("t", 7), scipy.stats.zipf(7)),
    ],
)
def test_random_variables_match_scipy(variable, twin):
    k1, k2, k3, k4 = map(float, rm.cumulant_table(variable, 4, kind="classical")["classical"])
    assert [k1, k2, k3 / k2**1.5, k4 / k2**2] == pytest.approx(twin.stats("mvsk"), 1e-11, 1e-12)


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((stats.Cauchy("t", 0, 1),), {}, "no moment of order 1"),
        ((stats.StudentT("t", 4),), {}, "no moment of order 4"),
        (([0, 1], 3), {}, "up to order 3"),
        ((6,), {}, "order=6"),
        (("semicircle",), {}, "must be a list"),
        ((k,), {}, "needs a law"),
        ((), {"kind": "tensor"}, "kind must be"),
        ((), {"kind": []}, "kind must be"),
        ((), {"order": 10**9}, "cumulant_order"),
        ((stats.Normal("t", 0, 1),), {"solve_for": "moments"}, "list of cumulants"),
    ],
)
def test_bad_input_is_named(arguments, options, cause):
    with pytest.raises(rm.InputError, match=cause):
        rm.cumulant_table(*arguments, **options)


@pytest.mark.parametrize("source", [None, [THIRD, sqrt(2), 1 / (k + 1), -k / 7], ODD_NAMES[:4]])
def test_csv_and_json_read_back_exactly(source):
    table = rm.cumulant_table(source, kind=KINDS)
    rows = list(csv.DictReader(io.StringIO(table.to_csv())))
    for name, values in table.columns.items():
        texts = json.loads(table.to_json())["columns"][name]
        assert texts == [row[name] for row in rows]
        assert [sympy.sympify(text, {"k": k}) for text in texts] == values
        assert not any(text.startswith("=") for text in texts)


def test_long_values_are_cut_only_at_the_prompt():
    table = rm.cumulant_table([Rational(10**5000, 3)], kind="free")
    for text in (str(table), table.to_csv(), table.to_json(), table.to_markdown()):
        assert f"1{'0' * 5000}/3" in text
    assert "≈ 3.33333333333333e+4999" in repr(table)
    formulas = rm.cumulant_table(order=15, kind="free")
    assert "(176 terms)" in repr(formulas) and "176 terms" in formulas._repr_markdown_()
    assert max(map(len, str(formulas).splitlines())) <= 100


def test_a_notebook_gets_each_term_apart():
    shown = rm.cumulant_table([k + 1 / (k + 1), k**2 - k + 1], kind="free")._repr_markdown_()
    assert r"| $k$ ${}+ \frac{1}{k+ 1}$ |" in shown and "| $k^{2}$ ${}- k$ ${}+ 1$ |" in shown
    wide = rm.cumulant_table(order=7)._repr_markdown_()
    assert "|" not in wide and r"$\kappa_{2} =$ $m_{2}$ ${}- m_{1}^{2}$" in wide


def test_markdown():
    assert rm.cumulant_table([k, 2], kind="boolean").to_markdown().splitlines() == [
        "| order | moment | Boolean cumulant |",
        "| ---: | :--- | :--- |",
        "| 1 | $k$ | $k$ |",
        "| 2 | 2 | $-k^{2} + 2$ |",
    ]
    row = rm.cumulant_table(ODD_NAMES[3:4], kind="free").to_markdown().splitlines()[-1]
    assert row == r"| 1 | `Symbol('a\|b\x60<i>$')` | `Symbol('a\|b\x60<i>$')` |"


def test_latex_compiles_and_fits_the_page(compile_latex):
    tables = [
        rm.cumulant_table(order=3),
        rm.cumulant_table(order=10, kind=KINDS),
        rm.cumulant_table(stats.Normal("t", 0, 1), 10, kind=KINDS),
        rm.cumulant_table(stats.Exponential("t", 7), 60, kind="free"),
        rm.cumulant_table(stats.Beta("t", k, rate), 5),
    ]
    log = compile_latex("\n\n\\noindent\n".join(table.to_latex() for table in tables), "amsmath")
    assert "Overfull" not in log
    compile_latex(rm.cumulant_table(ODD_NAMES, kind="boolean").to_latex(), "amsmath")


def moments(variable):
    return rm.cumulant_table(variable, 2)["moments"]


def test_families_that_scipy_lacks():
    assert moments(stats.QuadraticU("t", 1, 3)) == [2, Rational(23, 5)]
    assert moments(stats.Kumaraswamy("t", 1, 3)) == moments(stats.Beta("t", 1, 3))
    assert moments(stats.UniformSum("t", 2)) == moments(stats.Triangular("t", 0, 2, 1))
    assert moments(stats.Hermite("t", 7, 9)) == [25, 668]
    with pytest.raises(rm.UnsupportedError, match="VonMises"):
        moments(stats.VonMises("t", 1, 2))


def test_an_integral_of_sympy_is_checked(monkeypatch):
    x = sympy.Symbol("x")
    ramp = stats.ContinuousRV(x, 2 * x, sympy.Interval(0, 1))
    assert moments(ramp) == [2 * THIRD, Rational(1, 2)]
    assert moments(2 ** -stats.Geometric("t", Rational(1, 2))) == [THIRD, Rational(1, 7)]
    monkeypatch.setattr(stats, "E", lambda _: THIRD)
    with pytest.raises(rm.UnsupportedError, match="quadrature"):
        moments(stats.ContinuousRV(x, 3 * x**2, sympy.Interval(0, 1)))


def test_an_integral_with_symbols_is_checked_at_each_value(monkeypatch):
    x, a = sympy.Symbol("x"), sympy.Symbol("a", positive=True)
    ramp = stats.ContinuousRV(x, 2 * x / a**2, sympy.Interval(0, a))
    monkeypatch.setattr(stats, "E", lambda _: 2 * sympy.Min(a, 1) / 3)  # right up to a = 1
    (mean,) = rm.cumulant_table(ramp, 1)["moments"]
    assert mean.subs(a, Rational(1, 2)) == THIRD
    with pytest.raises(rm.InputError, match="quadrature"):
        mean.subs(a, 3)


def test_the_moments_of_a_variable_refuse_a_parameter_of_the_wrong_sign():
    rate = sympy.Symbol("rate", positive=True)
    with pytest.raises(rm.InputError, match="declared"):
        moments(stats.Exponential("x", rate))[0].subs(rate, -1)


def test_exponentials_of_long_decimals():
    twin = scipy.stats.truncnorm(-1, 1.23457)
    variance = rm.cumulant_table(rm.from_scipy(twin), 3)["free"][1]
    assert float(variance) == pytest.approx(twin.var(), 1e-12)
    scale = sympy.exp(Rational(12345, 10**5))
    assert rm.trace((scale * rm.Wigner("X") + 1 / scale) ** 2).expand() == scale**2 + scale**-2


def test_a_moment_that_cancels_claims_fewer_digits():
    mean = rm.from_scipy(scipy.stats.skewnorm(1e-6)).moments(1)[0]
    digits = len(str(mean).partition("e")[0]) - 1
    assert abs(mean / (1e-6 * (2 / sympy.pi) ** 0.5) - 1) < 10.0 ** (1 - digits)
