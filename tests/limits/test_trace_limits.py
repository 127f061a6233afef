import pytest
import sympy
from sympy import Rational

import symrm as rm

T = rm.Invariant("T", [1, 2, 5])
NARROW, WIDE = T * rm.Wishart("W", 0.5), T * rm.Wishart("W", 2)
ridge = sympy.Symbol("lambda", positive=True)


def test_a_vanishing_coefficient_does_not_hide_a_kernel():
    value = rm.trace(ridge * (WIDE + ridge).inv())
    assert float(sympy.limit(value, ridge, 0)) == pytest.approx(0.5, 1e-14)
    with pytest.raises(rm.AccuracyError, match="limit"):
        float(value.subs(ridge, 0))


def test_a_limit_passes_the_smallest_scale_of_the_matrix():
    value = rm.trace((NARROW / 10**80 + ridge).inv())
    assert sympy.limit(value, ridge, 0) == 10**80 * 2 * Rational(17, 30)


def test_a_sum_has_a_limit_unless_its_leading_terms_cancel():
    value = rm.trace((WIDE + ridge).inv() * WIDE)
    assert float(sympy.limit(1 + value, ridge, 0)) == pytest.approx(1.5, 1e-14)
    with pytest.raises(rm.UnsupportedError, match="cancel"):
        sympy.limit(ridge / (1 - 2 * value), ridge, 0)


def test_a_series_needs_a_finite_point():
    with pytest.raises(rm.UnsupportedError, match="finite point"):
        rm.trace((NARROW + ridge).inv()).series(ridge, sympy.oo, 3)


def test_an_inverse_at_the_edge_of_a_letter_is_refused():
    with pytest.raises(rm.NoMomentsError, match="unbounded"):
        rm.trace((2 - rm.Invariant("A", rm.Arcsine())).inv())


def test_a_slope_at_zero_passes_the_smallest_scale_of_the_matrix():
    value = rm.trace(ridge * (NARROW / 10**80 + ridge).inv() + ridge * T)
    assert float(value.diff(ridge).subs(ridge, 0)) == pytest.approx(1e80 * 17 / 15, 1e-13)


def test_the_root_of_a_free_part_waits_for_values():
    value = rm.trace((rm.Wishart("W", 0.5) + ridge).sqrt())
    wanted = rm.MarchenkoPastur(0.5).expect(lambda t: (t + 1) ** 0.5)
    assert float(value.subs(ridge, 1)) == pytest.approx(wanted, 1e-12)


def test_a_trace_with_fixed_matrices_refuses_a_limit():
    ridge = sympy.Symbol("lambda", positive=True)
    S, T = rm.Diagonal("S", list(range(1, 41))), rm.Diagonal("T", list(range(40, 0, -1)))
    value = rm.trace((S * rm.Wishart("W", 4, 40) * S + T + ridge).inv())
    with pytest.raises(rm.UnsupportedError, match="no limit of its own"):
        sympy.limit(ridge * value, ridge, 0)
