import pickle

import mpmath
import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sympy import Rational

import symrm as rm

CONTINUOUS = {
    "uniform": stats.uniform(1, 2),
    "normal": stats.norm(1e9, 3e8),
    "exponential": stats.expon(scale=1e-9),
    "beta": stats.beta(0.5, 2.5),
    "student": stats.t(5),
    "laplace": stats.laplace(),
    "triangle": stats.triang(0.3),
    "gumbel": stats.gumbel_r(),
    "kinked": stats.laplace_asymmetric(2),
    "histogram": stats.rv_histogram(([1, 0, 3], [0, 0.3, 0.5, 1]), density=False)(),
}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_agrees_with_scipy(name):
    distribution = CONTINUOUS[name]
    law, x = rm.from_scipy(distribution), distribution.ppf([0.01, 0.4, 0.95])
    assert_allclose(law.pdf(x), distribution.pdf(x), rtol=1e-10)
    assert_allclose(law.cdf(x), distribution.cdf(x), rtol=1e-10)
    assert float(law.moments(2)[1]) == pytest.approx(distribution.moment(2), rel=1e-10)
    z = x[1] + 0.2j * (x[2] - x[1])
    assert law.stieltjes(z) == pytest.approx(law.expect(lambda t: 1 / (t - z)), rel=1e-10, abs=0)


def test_the_transform_on_the_axis_and_far_out():
    x = np.array([0.3, 2, 11, 1e5])
    expected = 1j * np.sqrt(np.pi / 2) * special.wofz(x / np.sqrt(2))
    found = rm.from_scipy(stats.Normal()).stieltjes(x)
    assert_allclose(found.real, expected.real, rtol=1e-11)
    assert_allclose(found.imag, expected.imag, rtol=1e-11)


@pytest.mark.parametrize(
    ("distribution", "density"),
    [
        (stats.gamma(2), lambda t: t * mpmath.exp(-t)),
        (stats.rayleigh(), lambda t: t * mpmath.exp(-t * t / 2)),
    ],
)
def test_digits(distribution, density):
    found = rm.from_scipy(distribution).stieltjes(1 + 1j, dps=22)
    with mpmath.workdps(25):
        expected = mpmath.quad(lambda t: density(t) / (t - 1 - 1j), [0, 2, 6, mpmath.inf])
        assert abs(found - expected) < 1e-21


def test_exact_moments():
    assert rm.from_scipy(stats.norm(0, 2)).moments(4) == [0, 4, 0, 48]
    assert rm.from_scipy(stats.beta(2, 3)).moments(2) == [Rational(2, 5), Rational(1, 5)]
    assert rm.from_scipy(stats.lognorm(1)).moments(2)[1] == sympy.exp(2)
    assert rm.from_scipy(stats.poisson(3)).moments(3) == [3, 12, 57]
    assert rm.from_scipy(stats.binom(2, 0.5)) == rm.Discrete([0, 1, 1, 2])
    with pytest.raises(rm.NoMomentsError):
        rm.from_scipy(stats.t(3)).moments(3)


def test_counting_laws():
    assert rm.from_scipy(stats.poisson(3)).sf(40) == pytest.approx(
        stats.poisson(3).sf(40), rel=1e-10, abs=0
    )


def test_uniform_plus_semicircle():
    # The edge is ω - S(ω) where S'(ω) = 1/(ω² - 1) = 1.
    edge = rm.free_add(rm.from_scipy(stats.uniform(-1, 2)), rm.Semicircle()).support()[0][1]
    assert abs(sympy.N(edge - sympy.sqrt(2) - sympy.log(1 + sympy.sqrt(2)), 40)) < 1e-35


def test_a_normal_tail_keeps_its_digits():
    law = rm.free_add(rm.from_scipy(stats.norm()), rm.Semicircle())
    # Far out, x = ω - Re S(ω) and the density is that of the normal law times dω/dx.
    omega = optimize.brentq(
        lambda w: w + 2**0.5 * special.dawsn(w / 2**0.5) - 20, 15, 20, xtol=1e-15
    )
    slope = 2 - 2**0.5 * omega * special.dawsn(omega / 2**0.5)
    assert law.pdf(20) == pytest.approx(stats.norm.pdf(omega) / slope, rel=1e-10, abs=0)


def test_edges_softened_by_a_thin_tail():
    law = rm.free_add(rm.from_scipy(stats.norm(0, 0.01)), rm.Semicircle())
    assert law.support() == [(-sympy.oo, sympy.oo)]
    assert law.expect(lambda t: t**4) == pytest.approx(float(law.moments(4)[3]), rel=1e-10)


def test_an_edge_that_is_inherited():
    # For beta(4, 4), S(0) = 7/3 and S'(0) = 7, so this little noise makes no fold.
    law = rm.free_add(rm.from_scipy(stats.beta(4, 4)), rm.Semicircle(0.01))
    assert float(law.support()[0][0]) == pytest.approx(-7 / 300, rel=1e-14)


def test_a_density_in_floats_alone_has_no_more_digits():
    law = rm.from_scipy(stats.gumbel_r())
    for each in law, rm.free_add(law, rm.Semicircle()):
        with pytest.raises(rm.UnsupportedError, match="floats"):
            each.pdf(0, dps=30)


@pytest.mark.parametrize(
    "bad",
    [3, "norm", stats.beta, stats.norm(0, -1), stats.norm([0, 1]), stats.multivariate_normal()],
)
def test_what_is_no_single_distribution_is_refused(bad):
    with pytest.raises(rm.InputError):
        rm.from_scipy(bad)


def test_values():
    law = rm.from_scipy(stats.gamma(2, scale=3))
    assert pickle.loads(pickle.dumps(law)) == law == rm.from_scipy(stats.gamma(a=2.0, scale=3))


def test_density_beside_a_fold_that_is_finer_than_floats():
    # The triangle's density vanishes linearly at 1, so ω turns back at 1 + exp(-36.19).
    law = rm.free_add(rm.from_scipy(stats.triang(0.3)), rm.Semicircle(0.01))
    edge = law.support()[0][1]
    near, nearer = (
        law.spectrum.density(law.spectrum.stretches()[0].right.point, np.array([-d]))[0]
        for d in (1e-20, 1e-22)
    )
    assert float(edge) == pytest.approx(1.0237783295959155, rel=1e-15)
    assert near / nearer == pytest.approx(10, rel=1e-3)


def test_a_tiny_density_beside_an_inherited_edge_keeps_its_digits():
    spectrum = rm.SampleCovariance(rm.from_scipy(stats.beta(0.5, 3)), 2).spectrum
    edge, offset = spectrum.stretches()[0].right.point, sympy.Rational(-1, 10**11)
    exact = float(spectrum.enclosure(sympy.Rational(3, 2) + offset, 80).imag) / np.pi
    found = spectrum.density(edge, np.array([float(offset)]))[0]
    assert found == pytest.approx(exact, rel=1e-12, abs=0)


def test_a_real_near_miss_beside_an_edge_is_no_zero_density():
    law = rm.free_add(rm.from_scipy(stats.beta(2, 1, 0, 3)), rm.Discrete([3, 4], [3 / 8, 5 / 8]))
    assert law.expect(lambda t: t**3) == pytest.approx(float(law.moments(3)[2]), rel=1e-10)
