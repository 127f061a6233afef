"""The calculus of laws, against closed forms, identities and simulation."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import flint
import mpmath
import numpy as np
import pytest
import sympy
from sympy import Rational, sqrt

import symrm as rm
from symrm import S, z

SC, MP = rm.Semicircle(), rm.MarchenkoPastur
SIGNS = rm.Discrete([-1, 1])


def test_sum_of_two_projections():
    law = rm.free_add(rm.Discrete([0, 1], [3 / 4, 1 / 4]), rm.Discrete([0, 1], [2 / 3, 1 / 3]))
    assert law.atoms() == {0: Rational(5, 12), 1: Rational(1, 12)}
    assert rm.from_equation(law.equation()).atoms() == law.atoms()  # by residues
    half, root = Rational(1, 2), 1 / sqrt(6)
    assert law.support() == [(half - root, half + root), (1 + half - root, 1 + half + root)]
    assert law.pdf(0.5) == pytest.approx(0.3163389081854, rel=1e-12)


def test_adding_a_cauchy_law_moves_the_transform_up():
    law = rm.free_add(rm.Cauchy(), SC)
    assert law.pdf(0) == pytest.approx((math.sqrt(5) - 1) / (2 * math.pi), rel=1e-12)
    x = np.array([-1e6, -3, 0.5, 40])
    assert law.pdf(x) == pytest.approx(SC.stieltjes(x + 1j).imag / math.pi, rel=1e-11, abs=0)
    assert law.support() == [(-sympy.oo, sympy.oo)]


def test_known_identities():
    assert rm.free_add(SIGNS, SIGNS).equation() == rm.Arcsine().equation()
    assert rm.KestenMcKay(2).equation() == rm.Arcsine().equation()
    assert SC.pushforward(lambda t: t**2).equation() == MP(1).equation()
    assert rm.FreePoisson(4, 0.25).equation() == MP(0.25).equation()
    assert rm.free_power(MP(0.5), 0.25).equation() == rm.FreePoisson(0.5, 0.5).equation()
    assert rm.free_power(rm.from_equation(rm.Arcsine().equation()), 0.5).atoms() == SIGNS.atoms()
    assert rm.free_multiply(SC, MP(1)).equation() == z**2 * S**4 + z * S + 1
    assert rm.Cauchy().pushforward(lambda t: 1 / t).pdf(3) == pytest.approx(0.1 / math.pi)
    assert (
        rm.SeparableCovariance([3, 15], 1, 0.2).equation()
        == rm.SampleCovariance([3, 15], 0.2).equation()
    )
    assert rm.InformationPlusNoise(0, 0.5, 2).equation() == MP(0.5, 2).equation()
    assert rm.KestenMcKay(3).moments(6) == [0, 3, 0, 15, 0, 87]  # closed walks on the tree
    mirrored = MP(0.5).pushforward(lambda t: -t)
    assert rm.free_multiply(mirrored, SC).moments(4) == rm.free_multiply(MP(0.5), SC).moments(4)


@pytest.mark.parametrize(
    "f",
    [lambda t: 1 / (1 + t), lambda t: t + 1 / t, lambda t: t**3 - 4 * t, lambda t: t / (1 + t**2)],
)
def test_pushforward_against_quadrature(f):
    base = MP(0.5)
    law = base.pushforward(f)
    for order, moment in enumerate(law.moments(3), 1):
        expected = base.expect(lambda t, order=order: f(t) ** order)
        assert float(moment) == pytest.approx(expected, rel=1e-11)
    middle = law.ppf(0.4)
    assert base.expect(lambda t: f(t) <= middle) == pytest.approx(0.4, rel=1e-10)


def test_models_against_simulation():
    rng = np.random.default_rng(0)
    p, n = 300, 400
    a, b = np.repeat([1.0, 4.0], p // 2), np.repeat([1.0, 3.0], n // 2)
    x, y = rng.standard_normal((2, p, n))
    signal = np.eye(p, n) * np.sqrt(n * a)[:, None] + 0.5 * x
    separable, coloured = np.sqrt(np.outer(a, b)) * x, np.sqrt(a)[:, None] * x
    short = x[:, :150] @ x[:, :150].T
    models = [
        (rm.InformationPlusNoise([1, 4], 0.75, 0.25), signal @ signal.T / n),
        (rm.SeparableCovariance([1, 4], [1, 3], 0.75), separable @ separable.T / n),
        (rm.SampleCovariance([1, 4], 0.75).companion(), coloured.T @ coloured / n),
        (rm.Wachter(2, 0.75), np.linalg.solve(short + y @ y.T, short)),
    ]
    for law, matrix in models:
        values = np.sort(np.linalg.eigvals(matrix).real)
        assert (
            np.abs(
                law.cdf(values + 1e-9) - np.searchsorted(values, values + 1e-9) / len(values)
            ).max()
            < 0.02
        )
        assert np.mean(values**2) == pytest.approx(float(law.moments(2)[1]), rel=0.03)


def test_from_equation_finds_the_law():
    assert rm.from_equation(sympy.Eq(S, -1 / (z + S))).support() == [(-2, 2)]
    assert rm.from_equation((S**2 + z * S + 1) * (S - z)).support() == [(-2, 2)]
    assert rm.from_equation(S**2 - z * S + 1, "cauchy").support() == [(-2, 2)]
    assert rm.from_equation(S * (1 + z / 2) - 1, "s").equation() == MP(0.5).equation()
    assert rm.from_equation(rm.Cauchy(1, 2).equation()).cdf(3) == pytest.approx(0.75)
    assert rm.from_equation(S * (z**2 - 2) + z).atoms() == rm.Discrete([-sqrt(2), sqrt(2)]).atoms()
    assert rm.from_r_transform((sqrt(1 + 4 * z**2) - 1) / z).equation() == rm.Arcsine().equation()
    with pytest.raises(rm.NotALawError, match="2 different"):
        rm.from_equation(SC.equation() * MP(1).equation())


@pytest.mark.parametrize(
    "build",
    [
        lambda: MP(-1),
        lambda: rm.Semicircle(-1),
        lambda: rm.Discrete([0, 1], [1.5, -0.5]),
        lambda: rm.Discrete([0, 1, 2], [0.333] * 3),
        lambda: rm.Discrete([]),
        lambda: rm.Discrete(np.eye(3)),
        lambda: rm.KestenMcKay(0.5),
        lambda: rm.Wachter(3, 3),
        lambda: rm.Arcsine(1, 1),
        lambda: rm.SampleCovariance([-1, 2], 0.5),
        lambda: rm.InformationPlusNoise([1, 2], 2),
        lambda: rm.free_multiply(SC, SC),
        lambda: MP(2).pushforward(lambda t: 1 / t),
        lambda: SC.pushforward(np.log),
        lambda: MP(2).pushforward(sympy.log),
        lambda: rm.free_power(SIGNS, 0.5),
        lambda: rm.compress(SC, 2),
        lambda: rm.Cauchy().moments(1),
        lambda: rm.free_add(rm.Cauchy(), SC).mean(),
        lambda: MP(1).pushforward(lambda t: 1 / t).moments(1),
        lambda: MP(sympy.Symbol("c")).pdf(1),
        lambda: rm.from_r_transform(z + z**2),
        lambda: rm.from_r_transform(-z),
        lambda: rm.from_equation(S**2 + z * S + 2),  # mass 2
        lambda: rm.from_equation(S - 2 / (1 - z) + 1 / (2 - z)),  # a negative atom
        lambda: rm.from_equation(S * (z**2 + 1) + z),  # poles off the axis
        lambda: rm.from_equation(sympy.exp(S) + z),
    ],
)
def test_what_is_no_law_is_refused(build):
    with pytest.raises(rm.InputError):
        build()


def test_populations_as_people_have_them():
    data = np.random.default_rng(0).standard_normal((6, 12))
    eigenvalues = np.linalg.eigvalsh(data.T @ data)
    assert eigenvalues.min() < 0
    assert rm.SampleCovariance(eigenvalues, 0.1).atoms() == {0: Rational(1, 2)}
    weights = np.arange(1, 8) ** 0.5
    assert sum(rm.Discrete(range(7), weights / weights.sum()).weights) == 1
    many = rm.Discrete(np.repeat([0.0, 0.1, 0.3], 100))
    assert many.atoms() == rm.Discrete([0, 0.1, 0.3]).atoms()


def test_r_and_s_transforms():
    w = np.array([0, 0.1, -0.3, 0.2 + 0.4j, 3])
    assert MP(0.5).r_transform(w) == pytest.approx(1 / (1 - w / 2), rel=1e-13)
    assert MP(0.5).s_transform(w) == pytest.approx(1 / (1 + w / 2), rel=1e-13)
    assert SIGNS.r_transform(w) == pytest.approx(2 * w / (1 + np.sqrt(1 + 4 * w**2)), rel=1e-13)
    assert sympy.simplify(SIGNS.r_transform(z) - (sqrt(1 + 4 * z**2) - 1) / (2 * z)) == 0
    first, second = rm.Discrete([1, 2, 7]), rm.Wachter(0.5, 0.25)
    added, multiplied = rm.free_add(first, second), rm.free_multiply(first, second)
    assert added.r_transform(0.1) == pytest.approx(first.r_transform(0.1) + second.r_transform(0.1))
    assert multiplied.s_transform(-0.5) == pytest.approx(
        first.s_transform(-0.5) * second.s_transform(-0.5)
    )
    assert first.cauchy(first.r_transform(0.2) + 5) == pytest.approx(0.2, rel=1e-13)
    series = first.series("s", 30).removeO().subs(z, Rational(1, 100))
    with mpmath.workdps(50):
        assert abs(first.s_transform(0.01, dps=40) - mpmath.mpf(series.p) / series.q) < 1e-40
    with pytest.raises(rm.InputError, match="mean 0"):
        SC.s_transform(0.1)


def test_laws_are_values():
    law = rm.free_add(MP(0.5).pushforward(lambda t: t**2), SIGNS, 3)
    density = law.pdf(3.5)
    copy = pickle.loads(pickle.dumps(law))
    assert copy == law
    assert hash(copy) == hash(law)
    assert copy.pdf(3.5) == pytest.approx(density, rel=1e-13)
    assert (
        repr(MP(0.5).pushforward(lambda t: 1 / t))
        == "MarchenkoPastur(1/2).pushforward(lambda t: 1/t)"
    )
    assert len(repr(rm.Discrete(np.linspace(0, 1, 100_000)))) < 200
    assert r"\input" not in MP(sympy.Symbol(r"\input{x}"))._repr_latex_()
    with pytest.raises(AttributeError):
        SC.variance = 2


def test_threads_share_a_law_and_change_no_setting():
    settings = flint.ctx.prec, flint.ctx.cap, mpmath.mp.prec
    shared, alone = (rm.SampleCovariance([1, 5], 0.3) for _ in range(2))

    def work(law, k):
        return float(law.pdf(k / 2, dps=10 + 9 * k)), law.cdf(k / 2), law.stieltjes(k + 1j).imag

    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(work, [shared] * 16, range(16)))
    assert np.array(found) == pytest.approx(
        np.array([work(alone, k) for k in range(16)]), rel=1e-10
    )
    assert (flint.ctx.prec, flint.ctx.cap, mpmath.mp.prec) == settings


def test_plot():
    from matplotlib.figure import Figure

    ax = Figure().subplots()
    MP(1).plot(ax)
    assert ax.get_ylim()[1] < 10 * MP(1).pdf(1) * 2  # the hard edge does not flatten the rest
    MP(2).plot(ax)
    (stem,) = ax.collections[0].get_segments()
    assert stem.tolist() == [[0, 0], [0, 0.5]]
    x, y = ax.lines[1].get_data()
    assert np.trapezoid(y[:-1], x[:-1]) == pytest.approx(0.5, abs=1e-3)
    ax.figure.canvas.draw()


def test_edges_stay_exact_where_newtons_method_gives_the_density():
    law = rm.free_add(rm.Discrete([1, 2, 4]), rm.Discrete([-3, 0, 1, 6]))
    by_curve = [
        end.point.expr() for s in law._curve_spectrum.stretches() for end in (s.left, s.right)
    ]
    assert law.spectrum is not law._curve_spectrum
    assert [edge for interval in law.support() for edge in interval] == by_curve


def test_a_point_where_two_sheets_cross_is_reached_and_left():
    law, arcsine = rm.free_add(rm.Arcsine(0.5, 1), rm.Cauchy()), rm.Arcsine(0.5, 1)
    for point in (0.75, 0.9 + 1e-6j):
        assert law.stieltjes(point) == pytest.approx(arcsine.stieltjes(point + 1j), rel=1e-13)


@pytest.mark.parametrize(
    "work",
    [
        lambda: SC.cdf(1, dps=5000),
        lambda: rm.from_equation((S + z + 1) ** 100 + S),
        lambda: rm.from_equation(MP(sympy.Symbol("c")).equation()).moments(1000),
        lambda: rm.SampleCovariance(sympy.symbols("a:12"), 0.5).equation(),
        lambda: rm.SampleCovariance(sympy.symbols("a:6"), 0.5).edge_polynomial(),
        lambda: MP(0.5).series("s", 1000),
    ],
)
def test_work_that_would_blow_up_is_refused(work):
    with pytest.raises(rm.SizeLimitError):
        work()


def test_threads_build_laws_side_by_side():
    shared = rm.SampleCovariance(np.linspace(1, 3, 80), 0.3)

    def work(k):
        own = rm.free_add(rm.MarchenkoPastur(1 + k % 2), SIGNS)
        return own.cdf(0.5), float(own.support()[0][0]), shared.cdf(2), shared.stieltjes(2 + k % 2)

    with ThreadPoolExecutor(6) as pool:
        found = np.array(list(pool.map(work, range(6), timeout=300)))
    assert found == pytest.approx(np.array([work(0), work(1)] * 3), rel=1e-10)


def test_a_deep_product_has_the_fuss_catalan_density():
    factors, angle = 20, 0.1
    law = rm.free_multiply(*[rm.MarchenkoPastur(1)] * factors)
    low, middle, high = np.sin(angle * np.array([1, factors, factors + 1]))
    density = low**2 * middle ** (factors - 1) / (np.pi * high**factors)
    assert law.pdf(high ** (factors + 1) / (low * middle**factors)) == pytest.approx(density, 1e-12)


def test_high_moments_agree_with_low_ones():
    law = rm.free_add(rm.Discrete([0, 1, 3]), rm.MarchenkoPastur(0.3))
    assert law.moments(101)[:100] == law.moments(100)


@pytest.mark.parametrize("kind", ["r_transform", "s_transform"])
def test_inverse_transforms_in_floats_agree_with_digits(kind):
    transform = getattr(rm.SampleCovariance([1, 2, 7], 0.3), kind)
    points = np.array([-0.6, -0.05, 1e-7, 0.04, 0.03 + 0.02j, -0.2 - 0.1j, 2.0])
    assert transform(points) == pytest.approx(transform(points, dps=17).astype(complex), rel=1e-12)


def test_the_mean_of_a_product_with_a_centred_factor():
    assert rm.free_multiply(rm.Discrete([1, 2]), rm.Semicircle()).moments(1) == [0]


@pytest.mark.parametrize("digits", [20, 100])
def test_moments_in_which_long_radicals_cancel(digits):
    distance = 10**digits
    law = rm.Semicircle().pushforward(lambda t: sympy.sqrt(2) / (t + distance))
    assert law.mean() == pytest.approx(2**0.5 / distance, rel=1e-14, abs=0)
    assert len(law.moments(3)) == 3
