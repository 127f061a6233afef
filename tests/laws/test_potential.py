"""The logarithmic potential from one solution, against the integral of the transform."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import symrm as rm
from symrm.numerics.potential import integrated_potential

X, Y = rm.Wigner("X"), rm.Wigner("Y")
W, V = rm.Wishart("W", 2), rm.Wishart("V", 0.5)
A, B = rm.Invariant("A", [1, 2]), rm.Invariant("B", [-1, 0.5, 3])
K = rm.Invariant("K", rm.from_scipy(stats.uniform(1, 1)))
MANY, SIGNED = rm.Discrete(np.linspace(1, 3, 70)), rm.Discrete(np.linspace(-1, 3, 70))
OFF_ZERO = rm.Discrete([0, 1, 2])

LAWS = {
    "sum": lambda: rm.free_add(MANY, SIGNED),
    "noise": lambda: rm.free_add(SIGNED, rm.Semicircle(0.3)),
    "product": lambda: rm.free_multiply(MANY, SIGNED),
    "long product": lambda: rm.free_multiply(*[MANY] * 2, *[rm.MarchenkoPastur(0.2)] * 3, OFF_ZERO),
    "power": lambda: rm.free_power(SIGNED, 1.5),
    "poisson": lambda: rm.FreePoisson(0.5, SIGNED),
    "covariance": lambda: rm.SampleCovariance(MANY, 2).pushforward(lambda t: 3 - t / 2),
    "wigner": lambda: rm.law(X * Y * X * Y * X + Y**3 + X),
    "wishart": lambda: rm.law(W * V + V * W + X * W * X),
    "atoms": lambda: rm.law(1j * (A * B - B * A) + B * X * B),
    "inverse": lambda: rm.law(B * (V + B + 1.5).inv() * B + A * X * A),
    "density": lambda: rm.law(K * X + X * K + K),
    "cut": lambda: rm.law(
        rm.block([[X, 0], [0, A]]) + rm.Invariant("C", MANY, size=2 * rm.n) ** 2 / 4
    ),
}


@pytest.mark.parametrize("name", LAWS)
def test_the_formula_agrees_with_the_integral(name):
    spectrum = LAWS[name]().spectrum
    z = np.array([-30, -0.21, 1.1, 5.3, 1 + 0.5j])
    found = spectrum.log_potential(z)
    with np.errstate(all="ignore"):
        expected = integrated_potential(spectrum.estimate, z, 20)
    assert spectrum.has_potential
    assert found.error.max() < 2e-12
    assert_allclose(found.value, expected.value, rtol=0, atol=2e-12)


@pytest.mark.parametrize(
    "make",
    [
        lambda: rm.Semicircle(2, 1),
        lambda: rm.MarchenkoPastur(0.3, 2),
        lambda: rm.MarchenkoPastur(3).pushforward(lambda t: 1 - t**3 / 9),
        lambda: rm.Semicircle().pushforward(lambda t: t**4 - t),
        lambda: rm.MarchenkoPastur(0.4).pushforward(lambda t: (t - 1) / (t + 0.5) ** 2),
        lambda: rm.from_scipy(stats.beta(2, 0.5, scale=2)),
        lambda: rm.from_scipy(stats.gamma(2)),
    ],
    ids=["semicircle", "wishart", "cube", "quartic", "rational", "beta", "gamma"],
)
def test_the_potential_of_an_ingredient(make):
    law, z = make(), np.array([-7, -0.21, 0.4, 1.1, 30, 1 + 0.5j, 1.5 + 1e-9j])
    with np.errstate(all="ignore"):
        expected = integrated_potential(law.spectrum.estimate, z, 20).value
    assert_allclose(law.spectrum.log_potential(z).value, expected, rtol=0, atol=1e-12)
    assert_allclose(expected[:5].imag, -np.pi * law.cdf(z[:5].real), rtol=0, atol=1e-11)
    assert expected[5] == pytest.approx(law.expect(lambda t: np.log(t - z[5])), rel=1e-9)


def test_known_log_determinants():
    at_zero = np.zeros(1, complex)
    assert rm.law(V).spectrum.log_potential(at_zero).value == pytest.approx(np.log(2) - 1, 1e-13)
    pencil = rm.law(X * Y + Y * X + X**2).problem.spectrum({})
    assert pencil.log_potential(at_zero - 2).value == pytest.approx(np.log(2.5), 1e-13)
