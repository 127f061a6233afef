"""Newton's method for systems, on G = (B − z − G)⁻¹, whose solution is known."""

import numpy as np
import pytest
from flint import acb, arb

from symrm.exact.state import working_bits
from symrm.numerics.linear import Operator, solve_linear
from symrm.numerics.newton.continuation import descend, solve
from symrm.numerics.newton.corrector import correct_on_branch
from symrm.numerics.newton.equations import FirstOrder, HalfPlaneEquations
from symrm.numerics.newton.refinement import find_zero, polish
from symrm.numerics.newton.step import as_balls, ball_step
from symrm.numerics.rounding import ROUNDING


def semicircle(z):
    return -2 / (z + np.sqrt(z - 2 + 0j) * np.sqrt(z + 2 + 0j))


class Shifted(HalfPlaneEquations):
    """Each point has a diagonal matrix B of its own. S is the mean of G."""

    scale = 2.0

    def __init__(self, shifts):
        self.shifts = np.array(shifts, float)
        self.unknowns = self.shifts.shape[1]

    def take(self, rows):
        return Shifted(self.shifts[rows])

    def linearize(self, u, z):
        g = 1 / (self.shifts - z[:, None] - u)
        noise = 4 * ROUNDING * np.abs(g) * (1 + 1j)
        jacobian = (1 - g**2)[:, :, None] * np.eye(self.unknowns)
        share = np.full_like(u, 1 / self.unknowns)
        return FirstOrder(u - g, jacobian, -(g**2), noise, u.mean(1), share, 0 * z, noise.mean(1))

    def precise(self, u, z):
        residual = [x - 1 / (b - z - x) for x, b in zip(u, self.shifts[0].tolist(), strict=True)]
        return residual, sum(u) / len(u)

    def start(self, z):
        top = z + 8j
        return top, 1 / (self.shifts - top[:, None])


@pytest.mark.parametrize("unknowns", [1, 2, 5])
@pytest.mark.parametrize("height", [0, 1e-9, 1])
def test_each_point_keeps_its_own_matrix_shift(unknowns, height):
    rng = np.random.default_rng(unknowns)
    shifts, z = rng.uniform(-2, 2, (60, unknowns)), rng.uniform(-4, 4, 60) + 1j * height
    step, found = solve(Shifted(shifts), z)
    exact = semicircle(z[:, None] - shifts)
    assert found.all()
    np.testing.assert_allclose(step.u, exact, rtol=1e-12)
    np.testing.assert_allclose(step.slope, exact**2 / (1 - exact**2), rtol=1e-8)
    assert (np.abs(step.value - exact.mean(axis=1)) < 4 * np.abs(step.error)).all()


def test_a_guess_on_the_wrong_branch_is_not_accepted():
    equations, z = Shifted(np.zeros((3, 1))), np.array([3, -2.5, 0.5 + 0.1j])
    other = 1 / semicircle(z)[:, None]
    assert not correct_on_branch(equations, other, z)[1].any()
    step, found = solve(equations, z, other)
    assert found.all()
    np.testing.assert_allclose(step.value, semicircle(z), rtol=1e-14)
    assert not step.value[:2].imag.any()


def test_balls_follow_a_solution_nearer_to_an_edge_than_floats_can():
    equations = Shifted([[0]])
    with working_bits(512), np.errstate(all="ignore"):
        z = acb(2 - arb(2) ** -100)
        top, u = equations.start(np.array([2 + 0j]))
        point = np.array([z], object)
        step, offset = descend(equations, as_balls(u), top, point, 1e-70, stepper=ball_step)
    assert offset == 0
    assert float(step.value[0].imag) == pytest.approx(2.0**-50, rel=1e-13, abs=0)


def test_polishing_gives_the_bits_asked_for():
    start = list(map(acb, semicircle(np.array([1.0, 0.0])).tolist()))
    solution = polish(Shifted([[0, 1]]), start, acb(1), 600)
    with working_bits(700):
        assert abs(solution.value - acb(-1, arb(3).sqrt() + 2) / 4) < arb(2) ** -600


def test_a_zero_of_a_plain_function():
    def circle_and_line(u):
        return [u[0] ** 2 + u[1] ** 2 - 1, u[0] - 2 * u[1]]

    with working_bits(400):
        x, y = find_zero(circle_and_line, [acb(1), acb(0.5)], 350)
        assert abs(x - 2 / arb(5).sqrt()) + abs(y - 1 / arb(5).sqrt()) < arb(2) ** -349
        assert find_zero(lambda u: [u[0] ** 2 + 1], [acb(0.3)], 100) is None  # it stays real


@pytest.mark.parametrize("far_value", [1000, 0.001])
def test_running_off_to_infinity_is_no_convergence(far_value):
    def function(u):  # it has no zero; from 1, the first step goes to −2¹⁰⁰
        x = u[0] - 1
        return [2**100 * (-(x**2)).exp() + x.tanh() + 1 + far_value]

    with working_bits(600):
        assert find_zero(function, [acb(1)], 50) is None


def test_a_zero_far_from_the_start_is_found():
    with working_bits(400):
        (x,) = find_zero(lambda u: [u[0] - 2**100], [acb(1)], 200)
        assert abs(x - 2**100) < arb(2) ** -100


@pytest.mark.parametrize("size", [0.3, 30])  # with the second, Arnoldi's method gives up
def test_an_operator_is_solved_as_its_matrix(size):
    rng = np.random.default_rng(0)
    matrices = np.eye(150) + size * rng.standard_normal((2, 150, 150)) / 12 + 0j
    sides = rng.standard_normal((2, 150, 2)) + 0j
    operator = Operator(lambda vectors: vectors @ matrices.swapaxes(1, 2), matrices.__getitem__)
    solved = solve_linear(operator, sides, np.ones((2, 150)))
    np.testing.assert_allclose(matrices @ solved, sides, atol=1e-10)
