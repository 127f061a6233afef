"""No limit, and no series, is decided for all values of the other symbols from a few."""

import pickle
from functools import cache

import numpy as np
import pytest
import sympy
from sympy import Rational, limit, oo

import symrm as rm

n = rm.n
p, gamma, ridge = sympy.symbols("p gamma lambda", positive=True)
S = rm.Invariant("S", [1, 2, 4])
HALF = Rational(1, 2)


@cache
def resolvent(ratio=gamma):
    return rm.trace((S * rm.Wishart("W", ratio) + ridge).inv())


def test_a_kernel_that_opens_far_from_ordinary_values():
    Z, population = rm.Gaussian("Z", p * n, 100 * n), rm.Invariant("S", [1, 2, 4], p * n)
    kernel = limit(rm.trace(ridge * (population * Z * Z.T / n + ridge).inv()), ridge, 0)
    found = sympy.lambdify(p, pickle.loads(pickle.dumps(kernel)))(np.array([50, 400]))
    assert found == pytest.approx([0, 3 / 4], abs=1e-14)


def test_a_limit_that_is_finite_on_one_side_of_the_peak():
    # tr (S·W)⁻¹ = tr S⁻¹/(1 − γ) by freeness.
    found = limit(resolvent(), ridge, 0)
    assert [found.subs(gamma, x) for x in (HALF, 0.75, 2)] == [Rational(7, 6), Rational(7, 3), oo]
    assert float(found.diff(gamma).subs(gamma, HALF)) == pytest.approx(7 / 3, 1e-13)
    assert str(found).startswith("limit(")


def test_formulas_made_from_traces():
    value = resolvent()
    for formula, below, above in [
        (ridge * value, 0, 0.5),
        (gamma * value / (1 + value) + ridge, 7 / 26, 2),
        (sympy.sqrt(ridge) * sympy.sqrt(value), 0, 0.5**0.5),
    ]:
        found = limit(formula, ridge, 0)
        values = [float(found.subs(gamma, x)) for x in (HALF, 2)]
        assert values == pytest.approx([below, above], 1e-13)


def test_a_closed_form_whose_root_becomes_an_absolute_value():
    value = rm.trace((rm.Wishart("W", gamma) + ridge).inv())
    for formula, below, above in [(value, 2, oo), (1 / value, HALF, 0), (ridge * value, 0, HALF)]:
        found = limit(formula, ridge, 0)
        assert [found.subs(gamma, x) for x in (HALF, 2)] == [below, above]


def test_the_critical_value_has_a_limit_of_its_own():
    # At γ = 1 the variance of ridge regression goes like 1/(2√λ).
    variance = rm.ridge_risk(gamma, ridge).variance
    found = limit(sympy.sqrt(ridge) * variance, ridge, 0)
    assert [found.subs(gamma, x) for x in (HALF, 1, 2)] == [0, HALF, 0]
    assert [limit(variance, ridge, 0).subs(gamma, x) for x in (HALF, 1, 3)] == [1, oo, HALF]


def test_cancellation_is_seen_once_there_are_values():
    # 1 − λ·tr R is 1/γ past the peak, and 1 before it.
    found = limit(ridge / (1 - gamma * (1 - ridge * resolvent())), ridge, 0)
    assert found.subs(gamma, HALF) == 0
    with pytest.raises(rm.UnsupportedError, match="cancel"):
        found.subs(gamma, 2)


def test_no_other_path_gives_a_number():
    part = ridge * resolvent(2)
    hidden = sympy.Add(1, sympy.Mul(-2, ridge, resolvent(2)))
    for formula in (sympy.log(2 * part) / ridge, sympy.Mul(ridge, sympy.Pow(hidden, -1))):
        with pytest.raises(rm.SymrmError):
            limit(formula, ridge, 0)


def test_a_series_holds_only_where_the_inverse_exists():
    first = (ridge * resolvent()).series(ridge, 0, 2).removeO() / ridge
    assert float(first.subs(gamma, HALF)) == pytest.approx(7 / 6, 1e-13)
    with pytest.raises(rm.SymrmError):
        float(first.subs(gamma, 2))
    with pytest.raises(rm.UnboundParameterError):
        (ridge * resolvent()).series(ridge, 0, 1)  # O(λ) is false past the peak
    reciprocal = (1 / resolvent(HALF)).series(ridge, 0, 1).removeO()
    assert float(reciprocal) == pytest.approx(6 / 7, 1e-13)


def test_a_vanishing_coefficient_waits_for_the_ratio():
    with pytest.raises(rm.InputError, match="all its values"):
        (ridge * resolvent()).subs(ridge, 0)
    value = rm.trace(ridge * (S * rm.Wishart("W", gamma) + ridge).inv()).subs(ridge, 0).doit()
    assert float(value.subs(gamma, HALF)) == 0
    with pytest.raises(rm.AccuracyError, match="limit"):
        float(value.subs(gamma, 2))
