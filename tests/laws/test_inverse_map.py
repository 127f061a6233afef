"""One map gives the edges of a sample spectrum, the thresholds of spikes and effective ridges."""

import numpy as np
import pytest
from flint import arb
from sympy import Rational

import symrm as rm
from symrm.exact.state import working_bits
from symrm.spectra.inverse_map.critical import Load
from symrm.spectra.inverse_map.exact import ExactInverseMap
from symrm.spectra.inverse_map.population import InverseMap

POINTS, WEIGHTS = np.array([1.0, 3, 10]), np.array([0.2, 0.4, 0.4])


def cleared(numerators, power):
    """Return Π(ω − t)ᵏ, and that times Σ c/(ω − t)ᵏ."""
    whole = np.polynomial.Polynomial.fromroots(POINTS.repeat(power))
    factors = (np.polynomial.Polynomial([-t, 1]) ** power for t in POINTS)
    return whole, sum(c * (whole // f) for c, f in zip(numerators, factors, strict=True))


@pytest.mark.parametrize("ratio", [0.01, 0.2, 0.9, 4])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_critical_points_are_the_real_roots_of_a_polynomial(ratio, scale):
    whole, load = cleared(ratio * WEIGHTS * POINTS**2, 2)
    roots = (whole - load).roots()
    found = InverseMap(scale * POINTS, WEIGHTS, ratio).critical_points / scale
    np.testing.assert_allclose(found, roots[roots.imag == 0].real, rtol=1e-10)


@pytest.mark.parametrize("ratio", [0.01, 0.9, 4])
@pytest.mark.parametrize("height", [0, 0.01])
def test_preimages_are_the_right_roots_of_a_polynomial(ratio, height):
    psi, omega = InverseMap(POINTS, WEIGHTS, ratio), np.polynomial.Polynomial([0, 1])
    whole, pull = cleared(ratio * WEIGHTS * POINTS, 1)
    z = np.linspace(-5.01, 80, 250) + 1j * height
    # Just above the axis, one root alone lies in the upper half-plane.
    equations = (omega * (whole + pull) - (point + 1e-9j) * whole for point in z)
    expected = [max(equation.roots(), key=np.imag) for equation in equations]
    np.testing.assert_allclose(found := psi.preimage(z), expected, atol=1e-7)
    np.testing.assert_allclose(found + psi.lift(found), z, rtol=1e-12)
    if not height:
        in_gaps = np.where(found.imag == 0, found.real, np.nan)
        np.testing.assert_allclose(psi.preimage_in_gaps(z.real), in_gaps, rtol=1e-12)


def test_preimages_at_the_edges_and_at_zero():
    psi = InverseMap(POINTS, WEIGHTS, 0.05)
    np.testing.assert_equal(psi.preimage_in_gaps(psi.edges), psi.critical_points)
    np.testing.assert_allclose(psi.preimage(psi.edges), psi.critical_points, rtol=1e-6)
    white = [InverseMap(np.ones(1), np.ones(1), ratio) for ratio in (0.5, 1, 3)]
    assert [m.preimage_in_gaps(np.zeros(1))[0] for m in white] == pytest.approx([0, 0, -2])


def test_a_tiny_distance_from_the_least_pole_keeps_its_digits():
    load = Load(np.array([2.0, 1.0]), np.array([0.75**0.5, 1e-120]))
    # Beside the light pole the other adds 3/4; with the factor 12 it acts alone.
    found = load.lowest_distances(np.array([1.0, 12.0]))
    np.testing.assert_allclose(found, [2e-120, 2], rtol=1e-14)


def test_a_cusp_is_told_from_the_narrowest_gap():
    atoms, tiny = rm.Discrete([-1, 1]), Rational(1, 10**40)
    maps = [ExactInverseMap(atoms, Rational(1) + step, power=0) for step in (-tiny, 0, tiny)]
    branches = [[point.branch for point in each.critical_points[1:-1]] for each in maps]
    assert branches == [[-1, 1], [0, 0], []]
    with working_bits(300):
        omega, edge = maps[1].refine(maps[1].critical_points[-1])
        assert abs(omega - arb(3).sqrt()) < arb(2) ** -150
        assert edge.overlaps(3 * arb(3).sqrt() / 2)
        assert edge.rel_accuracy_bits() > 290


def test_spikes_ignore_gaps_between_neighbouring_floats():
    points = [1, np.nextafter(1, 2), 4, np.nextafter(4, 5)]
    close, equal = (rm.spike(9, 0.05, p).windows for p in (points, [1, 4]))
    np.testing.assert_allclose(np.array(close, float), np.array(equal, float), rtol=1e-14)


def test_a_spike_above_an_exponential_spectrum():
    points = np.exp(-2.0 * np.arange(200))  # their squares underflow
    a = float(rm.spike(9, 0.5, points).threshold)
    assert a > 1
    assert 0.5 * np.mean((points / (a - points)) ** 2) == pytest.approx(1, rel=1e-13)
