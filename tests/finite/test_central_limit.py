"""Fluctuations that wait for the values of symbols, or for the entries of a fixed matrix."""

import pickle

import numpy as np
import pytest
import sympy
from scipy.special import iv

import symrm as rm

t, y, kappa = sympy.symbols("t y kappa", positive=True)
X, W, Sigma = rm.Wigner("X"), rm.Wishart("W", y), rm.Fixed("Sigma")


def test_a_function_of_a_symbol():
    found = pickle.loads(pickle.dumps(rm.fluctuations((t * X).exp(), X)))
    assert float(found.variance[0].subs(t, 0.5)) == pytest.approx(iv(0, 1) * iv(1, 1))
    assert float(found.covariance[0, 1].subs(t, 0.5)) == pytest.approx(2 * iv(1, 1))
    with pytest.raises(rm.UnboundParameterError, match="t"):
        float(found.shift[0])
    term = rm.expected_trace((t * X).exp(), order=1).removeO().coeff(rm.n, -1)
    assert float(term.subs(t, 1)) == pytest.approx((np.cosh(2) - iv(0, 2)) / 2)


def test_floats_are_linear_in_a_symbolic_kurtosis():
    found = rm.fluctuations(X.exp(), kurtosis=kappa)
    assert float(found.variance.diff(kappa)) == pytest.approx(2 * iv(2, 2) ** 2)
    assert float(found.shift.diff(kappa)) == pytest.approx(iv(4, 2))


def test_a_polynomial_in_an_unspecified_population():
    sample = Sigma.sqrt() * W * Sigma.sqrt()
    found = rm.fluctuations(sample, sample**2)
    assert str(found.variance[0]) == "2*y*tr(Sigma**2)"
    values = {Sigma: [1, 3], y: sympy.Rational(1, 2)}
    formulas = [x.subs(values) for x in (found.shift[1], *found.covariance.flat)]
    given = found.subs(values)  # by words in an invariant matrix
    assert formulas == [given.shift[1], *given.covariance.flat]


def test_the_logarithm_of_a_quotient_has_digits():
    A, B = rm.Wishart("A", 0.5), rm.Wishart("B", 2)
    found = rm.fluctuations((1 + A * (1 + B).inv()).log()).variance
    root = (1 + B).inv().sqrt()
    assert found.has(rm.LimitTrace)
    assert float(found) == pytest.approx(
        float(rm.fluctuations((1 + root * A * root).log()).variance)
    )


def test_first_terms_at_whole_sizes():
    G, v = rm.Gaussian("G", 50, 100), rm.Fixed("v", np.full((50, 1), 0.1))
    sample = G * G.T / 100
    assert rm.expected_trace(sample.inv(), order=1) == 2 + sympy.Rational(4, 100)  # 2/(1 - 2/100)
    assert rm.trace_cumulant(sample.log(), sample.log(), order=2) == 2 * sympy.log(2) / 50**2
    spiked = (rm.Wigner("X", 50) + 6 * v * v.T) ** 2
    assert float(rm.expected_trace(spiked, order=1)) == pytest.approx(1 + (1 + 9) / 50)
    with pytest.raises(rm.InputError, match="Leave out order"):
        rm.expected_trace(sample, order=2)
