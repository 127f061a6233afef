"""Matrix-valued shifts, against Brown measures that are known in closed form."""

import numpy as np
import pytest
import sympy
from flint import acb, acb_mat, arb
from numpy.testing import assert_allclose

import symrm as rm
from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.problem import DysonProblem
from symrm.errors import AccuracyError, InputError
from symrm.exact.state import working_bits

X, Y, U = rm.Wigner("X"), rm.Wigner("Y"), rm.Haar("U")
A = rm.Invariant("A", [1, 2])
HEIGHT = 1e-7


def hermitisation(matrix, points):
    """Return the problem of [[0, A], [A*, 0]], and the shifts [[iη, z], [z*, iη]]."""
    problem = DysonProblem(small_pencil(rm.block([[0, matrix], [matrix.H, 0]])))
    shifts = np.zeros((len(points), problem.pencil.size, problem.pencil.size), complex)
    shifts[:, 0, 0] = shifts[:, 1, 1] = 1j * HEIGHT
    shifts[:, 0, 1], shifts[:, 1, 0] = points, np.conj(points)
    return problem, shifts


@pytest.mark.parametrize(
    ("matrix", "radii", "mass"),
    [
        (X * Y, [0.01, 0.3, 0.8, 1.5], lambda r: np.minimum(r, 1)),
        (U + rm.Haar("V"), [0.5, 1.2], lambda r: r**2 / (4 - r**2)),
        (U * A, [1.3, 1.5], lambda r: (5 * r**2 - 8) / (2 * (r**2 - 1) * (4 - r**2))),
    ],
    ids=["XY", "U + V", "UA"],
)
def test_the_mass_of_a_disc_is_a_corner_of_the_resolvent(matrix, radii, mass):
    points = np.array(radii) * np.exp(1j * np.arange(len(radii)))
    problem, shifts = hermitisation(matrix, points)
    corner = problem.solve(shifts).resolvent[:, 1, 0]  # ∫ dμ(w)/(w - z)
    assert_allclose(-points * corner, mass(np.array(radii)), atol=100 * HEIGHT)


def test_the_brown_potential_is_a_log_determinant():
    problem, shifts = hermitisation(X + sympy.I * Y**2, np.array([1j]))
    solution = problem.solve(shifts)
    g, energy = solution.resolvent[0], solution.self_energy[0]
    lower = problem.pencil.array()[2:, 2:]
    logarithm = np.linalg.slogdet(g)[1] + np.linalg.slogdet(lower)[1]
    potential = (np.trace(g @ energy).real / 2 - logarithm) / 2
    assert potential == pytest.approx((np.log(2) - 1) / 2, abs=10 * HEIGHT)


def test_any_shift_solves_the_equation_on_the_upper_branch():
    pencil = small_pencil(X * A * X + sympy.I * (A * Y - Y * A))
    rng, size = np.random.default_rng(0), pencil.size
    parts = rng.normal(size=(2, 5, size, size)) + 1j * rng.normal(size=(2, 5, size, size))
    shifts = parts[0] + parts[0].conj().mT + 0.01j * parts[1] @ parts[1].conj().mT
    g = DysonProblem(pencil).solve(shifts).resolvent
    arrays = {x.factor.name: pencil.array(x) for x in pencil.coefficients}
    rest = pencil.array() - shifts - sum(arrays[x] @ g @ arrays[x] for x in "XY")
    assert_allclose(g, sum(np.linalg.inv(rest + t * arrays["A"]) for t in (1, 2)) / 2, atol=1e-11)
    assert (np.linalg.eigvalsh((g - g.conj().mT) / 2j) > 0).all()


def test_numbers_are_shifts_of_the_outputs_on_the_axis_too():
    matrix, z = X * Y + Y * X + X**2, np.array([1, 9, -0.5 + 1e-9j, 2j])
    g = DysonProblem(small_pencil(matrix)).solve(z).resolvent
    assert_allclose(g[:, 0, 0], rm.law(matrix).stieltjes(z), rtol=1e-12)


def test_a_matrix_shift_in_balls():
    problem = DysonProblem(small_pencil(rm.block([[X, 0], [0, X]])))
    with working_bits(300):  # the eigenvalues of this shift are i ± 1/3
        shift = acb_mat([[1j, 0], [0, 1j]]) + acb_mat([[0, 1j], [-1j, 0]]) / 3
        g, z = problem.solve_in_balls(shift).resolvent, acb(arb(1) / 3, 1)
        semicircle = ((z - 2).sqrt() * (z + 2).sqrt() - z) / 2
        assert abs(g[0, 0] - acb(0, semicircle.imag)) < arb(2) ** -280
        assert abs(g[0, 1] - acb(0, semicircle.real)) < arb(2) ** -280


def test_shifts_that_have_no_meaning_are_refused():
    problem = DysonProblem(small_pencil(X))
    with pytest.raises(InputError, match="adjoint of the solution"):
        problem.solve([-1j])
    with pytest.raises(InputError, match="1 × 1"):
        problem.solve(np.zeros((1, 2, 2)))
    with pytest.raises(AccuracyError, match="spectrum"):
        problem.solve_in_balls(acb(1))
    with pytest.raises(InputError, match="self-adjoint"):
        DysonProblem(small_pencil(X * Y)).solve([1j])
