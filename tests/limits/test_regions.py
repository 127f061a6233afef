"""A result with symbols is right far from ordinary values too, or is refused."""

import pytest
import sympy

import symrm as rm

a = sympy.Symbol("a", positive=True)
A, B, X = rm.Invariant("A", [-1, 1]), rm.Invariant("B", [-1, 1]), rm.Wigner("X")


def test_a_trace_that_jumps_without_a_sign_of_it_in_its_formula():
    # It is tr (1 + cU)⁻¹ for the Haar unitary U = BA: 1 inside the unit circle, and 0 outside.
    value = rm.trace(A * (A + a / 1000 * B).inv())
    assert [float(value.subs(a, x)) for x in (1, 2000)] == [1, 0]
    for equations in (value.system, lambda: value.equation(sympy.Symbol("t"))):
        with pytest.raises(rm.NoEquationError, match="values"):
            equations()


def test_a_term_of_lower_order_whose_inverse_may_not_exist():
    with pytest.raises(rm.UnboundParameterError, match="order in n"):
        rm.trace(X**2 + rm.Wishart("W", a).inv() / rm.n)  # at a = 1 it is not small


def test_the_same_for_negative_values():
    r = sympy.Symbol("r", real=True)
    value = rm.trace(A * (A + (r + 2) * B).inv())
    assert [float(value.subs(r, x)) for x in (1, -1.5)] == [0, 1]


@pytest.mark.parametrize(
    "law",
    [
        lambda: rm.law((X + a / 1000) ** 2),
        lambda: rm.mixture([rm.Semicircle(), rm.Semicircle(1, a / 1000)]),
    ],
)
def test_edges_that_appear_far_from_ordinary_values(law):
    with pytest.raises(rm.SymrmError, match="values"):
        law().support()
    polynomial = law().edge_polynomial().subs(a, 50_000)
    edges = sum(law().subs(a, 50_000).support(), ())
    assert [polynomial.subs(rm.z, edge) for edge in edges] == [0] * len(edges)


def test_an_equation_that_depends_on_a_sign():
    first, second = (rm.Invariant(name, rm.Cauchy()) for name in "CD")
    assert rm.law(a * first + second).equation().subs(a, 2) == rm.Cauchy(0, 3).equation()
    with pytest.raises(rm.NoEquationError, match="not the same"):
        rm.law((a - 1000) * first + second).equation()  # the scale is |a − 1000| + 1
