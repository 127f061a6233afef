"""Brown measures with mass on curves."""

import numpy as np
import pytest
import sympy
from scipy.integrate import quad
from sympy import I, Rational

import symrm as rm
from symrm.cli import main

X, Y, U, W = rm.Wigner("X"), rm.Wigner("Y"), rm.Haar("U"), rm.Wishart("W", Rational(1, 2))
ONE, WIDE = rm.Identity(rm.n), rm.Gaussian("G", rm.n, 2 * rm.n) / sympy.sqrt(rm.n)


def two_atoms(name, values, first):
    return rm.Invariant(name, rm.Discrete(values, [first, 1 - first]))


P, Q = (two_atoms(name, [0, 1], Rational(1, 2)) for name in "PQ")


def test_two_free_projections():
    # The eigenvalues are (1 + i)/2 ± √(i·cos θ/2), for a uniform angle θ.
    mu = rm.brown_measure(P + I * Q)

    def eigenvalues(angle):
        return (1 + 1j) / 2 + np.array([1, -1]) * np.sqrt(0.5j * np.cos(angle))

    potential = quad(lambda x: np.log(abs(eigenvalues(x) - 0.3)).mean(), 0, np.pi)[0] / np.pi
    assert mu.log_potential(0.3) == pytest.approx(potential, abs=1e-9)
    # Only the diagonal through 0 meets a small disc.
    assert mu.radial_cdf(0.5) == pytest.approx(np.arccos((1 - 0.5**0.5) ** 2) / (2 * np.pi))
    assert (mu.spectral_radius(), mu.rightmost().real) == pytest.approx((2**0.5, 1), rel=1e-12)
    for points in np.concatenate(mu.boundary()), mu.rvs(50, rng=0):
        assert abs(((points - (1 + 1j) / 2) ** 2).real).max() < 1e-12
    with pytest.raises(rm.UnsupportedError, match="lies on curves, so it has no density"):
        mu.pdf(2)


def test_heavy_ball_descent_has_its_complex_eigenvalues_on_a_circle():
    # They solve z² − (3/2 − t/2)z + 1/2 = 0, and are real for t below 3 − 2√2.
    mu = rm.brown_measure(rm.block([[Rational(3, 2) - W / 2, -ONE / 2], [ONE, 0]]))
    real, half = rm.law(W).cdf(3 - 8**0.5), (1.5 - (1 - 0.5**0.5) ** 2 / 2) / 2
    masses = mu.radial_cdf(0.5**0.5 + np.array([-1e-11, 0]))
    assert masses == pytest.approx([real / 2, 1 - real / 2], abs=1e-9)
    assert mu.spectral_radius() == pytest.approx(half + (half**2 - 0.5) ** 0.5, rel=1e-12)


@pytest.mark.parametrize(
    ("matrix", "atoms"),
    [
        (
            two_atoms("P", [0, 1], Rational(1, 4)) + I * two_atoms("Q", [0, 2], Rational(2, 5)),
            {1: Rational(3, 20), 1 + 2 * I: Rational(7, 20)},
        ),
        ((P + sympy.sqrt(2) * I * Q) ** 3 + P * Q * P * Q, {}),
        (rm.block([[ONE, P * WIDE], [-WIDE.T * P, 0]]), {0: Rational(1, 2), 1: Rational(1, 6)}),
        (rm.block([[0, ONE], [-(W + X**2 + 1).inv(), -W - X**2]]), {}),
        (rm.block([[X, X, ONE], [X, X, ONE], [-ONE, 0, I * X]]), {0: Rational(1, 3)}),
        (rm.block([[0, ONE], [-WIDE * rm.Diagonal("K", [1, 2], 2 * rm.n) * WIDE.T, -ONE]]), {}),
        (rm.block([[U, ONE], [ONE / 4, -U.H]]), {}),
    ],
    ids=str,
)
def test_small_matrices_in_one_variable_agree_with_simulation(matrix, atoms):
    mu, values = rm.brown_measure(matrix), rm.eigenvalues(matrix, 60, rng=0)[0]
    assert (mu.kind, mu.atoms()) == ("on curves", atoms)
    assert mu.radial_cdf(1.05) == pytest.approx((abs(values) < 1.05).mean(), abs=0.04)
    assert mu.log_potential(1 + 1j) == pytest.approx(np.log(abs(values - 1 - 1j)).mean(), abs=0.03)


def test_an_indefinite_metric_leaves_some_eigenvalues_real():
    # For S = ±1 with the mean m, let G = (S·z − X)⁻¹ and g = tr G. Then g = (m·z + g)/(z² − g²).
    mu = rm.brown_measure(X * two_atoms("S", [1, -1], Rational(1, 4)))
    z, g = sympy.symbols("z g")
    ends = sympy.Poly(sympy.discriminant(g * (z**2 - g**2) - g + z / 2, g)).nroots()
    assert mu.spectral_radius() == pytest.approx(max(x for x in ends if x.is_real), rel=1e-9)
    assert len(mu.boundary()) == 3
    with pytest.raises(rm.UnsupportedError, match="without_curves=True"):
        mu.pdf(0.6j)
    assert mu.pdf([0.6j, 1.2j], without_curves=True) * np.pi == pytest.approx([1, 0])


def test_the_command_gives_the_other_facts_where_there_is_no_density(capsys):
    lets = [f"--let={name}=invariant(discrete([0, 1]))" for name in "PQ"]
    assert main(["brown", "P + i Q", *lets, "--at", "1"]) == 2
    text, error = capsys.readouterr()
    assert "has no density" in error
    assert "spectral radius: 1.4142136" in text and "pdf(1): The Brown measure" in text
    assert main(["brown", "P + i Q", *lets]) == 0
    assert main(["brown", "P + i Q", *lets, "--at", "1", "--without-curves"]) == 0


def test_a_small_step_keeps_its_digits():
    # The eigenvalues of 1 − ηJ are 1 − ηλ, and all lie close together.
    game, step = rm.block([[W, ONE, 0], [0, 0, ONE], [-W, 0, ONE]]), Rational(1, 10**6)
    mu, flow = rm.brown_measure(1 - step * game), rm.brown_measure(-game)
    assert (mu.rightmost().real - 1) * 1e6 == pytest.approx(flow.rightmost().real, rel=1e-8)
    assert mu.log_potential(1 + 1e-6) == pytest.approx(
        flow.log_potential(1) - np.log(1e6), abs=1e-8
    )
