"""Log-determinants in closed form and from the Dyson solution, against quadrature."""

import numpy as np
import pytest
import sympy

import symrm as rm

X, Y = rm.Wigner("X"), rm.Wigner("Y")
t, gamma, rho = sympy.symbols("t gamma rho", positive=True)
P = X * Y + Y * X + X**2


@pytest.mark.parametrize(
    ("matrix", "f"),
    [
        ((1 + P**2).log(), lambda x: np.log(1 + x**2)),
        ((30 - P).log(), lambda x: np.log(30 - x)),
        (
            ((P - 30) * (P + 3).inv() * (P - 40)).log(),
            lambda x: np.log((x - 30) * (x - 40) / (x + 3)),
        ),
        ((P + 3).log() - 2 * (P + 4).log() + 1, lambda x: np.log((x + 3) / (x + 4) ** 2) + 1),
    ],
)
def test_logarithms_of_rational_functions(matrix, f):
    assert float(rm.trace(matrix)) == pytest.approx(rm.law(P).expect(f), rel=1e-11)


def test_a_symbolic_shift_holds_on_one_side_of_the_spectrum():
    assert not rm.trace((X + t).log()).has(rm.LimitTrace)
    value = rm.trace((X + t - 5).log())
    wanted = rm.Semicircle().expect(lambda x: np.log(x + 3))
    assert float(value.subs(t, 8)) == pytest.approx(wanted, rel=1e-12)
    for shift in 1, 4:
        with pytest.raises(rm.SymrmError, match="negative eigenvalues"):
            value.subs(t, shift)


def test_a_difference_of_capacities():
    W = rm.Wishart("W", gamma)
    value = rm.trace((1 + rho * W).log() - (1 + t * W).log() + W)
    assert not value.has(rm.LimitTrace)
    wanted = rm.MarchenkoPastur(2).expect(lambda x: np.log((1 + 3 * x) / (1 + x)) + x)
    assert float(value.subs({gamma: 2, rho: 3, t: 1})) == pytest.approx(wanted, rel=1e-12)


def test_symbols_beside_few_atoms():
    assert rm.Discrete([1, t]).expect(sympy.log) == sympy.log(t) / 2
    power = rm.trace(rm.Invariant("A", rm.Discrete([0, 2])) ** t)
    assert power == 2**t / 2
    assert float(power.subs(t, 0)) == 1


def test_the_log_determinant_of_an_f_matrix():
    A, B = rm.Wishart("A", gamma), rm.Wishart("B", t)
    value = rm.trace((1 + rho * A * B.inv()).log())
    assert not value.has(rm.LimitTrace)
    for ratio in 0.5, 2:
        F = rm.law(rm.Wishart("A", ratio) * rm.Wishart("B", 0.25).inv())
        found = float(value.subs({gamma: ratio, t: 0.25, rho: 3}))
        assert found == pytest.approx(F.expect(lambda x: np.log(1 + 3 * x)), rel=1e-12)
    with pytest.raises(rm.SymrmError, match="0 outside the spectrum of B"):
        value.subs({gamma: 0.5, t: 2, rho: 3})


def test_the_entropy_of_the_spanning_trees_of_a_regular_graph():
    # McKay's constant is (d − 1)^(d − 1)/(d² − 2d)^(d/2 − 1).
    value = rm.KestenMcKay(t).expect(lambda x: sympy.log(t - x))
    assert float(value.subs(t, 4)) == pytest.approx(np.log(27 / 8), rel=1e-14)


@pytest.mark.parametrize("f", [lambda x, t: np.log(t - x), lambda x, t: x**3 / (t - x) ** 2])
def test_a_symbolic_pole_holds_outside_the_support(f):
    law = rm.MarchenkoPastur(2)
    value = law.expect(lambda x: f(x, t))
    assert float(value.subs(t, 7)) == pytest.approx(law.expect(lambda x: f(x, 7)), rel=1e-12)
    with pytest.raises(rm.SymrmError, match="This formula needs"):
        value.subs(t, 1)


def test_symbols_without_a_closed_form_are_named():
    with pytest.raises(rm.UnboundParameterError, match=r"without a closed form.* on t"):
        rm.Semicircle().expect(lambda x: np.exp(-t * x))


def test_steins_loss_of_a_sample_covariance():
    Sigma = rm.Invariant("Sigma", rm.Discrete([1, 2, 4]))
    C = Sigma.sqrt() * rm.Wishart("W", gamma) * Sigma.sqrt()
    value = rm.trace(C - (2 * C).log())
    assert not value.has(rm.LimitTrace)
    wanted = rm.law(C.subs(gamma, 0.25)).expect(lambda x: x - np.log(2 * x))
    assert float(value.subs(gamma, 0.25)) == pytest.approx(wanted, rel=1e-12)
    with pytest.raises(rm.SymrmError, match="atom"):
        value.subs(gamma, 2)
