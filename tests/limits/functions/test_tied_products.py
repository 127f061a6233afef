"""Laws of a product with a tied function that spans many decades."""

import numpy as np
import pytest

import symrm as rm

SIGMA = rm.Invariant("Sigma", rm.Discrete([1, 2, 4]))
C = SIGMA.sqrt() * rm.Wishart("W", 0.5) * SIGMA.sqrt()


def test_a_steep_factor_has_its_transform_but_no_support():
    flow = (-2 * C).exp()
    law, z = rm.law(flow * SIGMA), 2000j
    # Far up, −z·S is the series of the moments, which come from sums of resolvents.
    moments = [float(rm.trace((flow * SIGMA) ** k)) for k in (1, 2)]
    series = 1 + moments[0] / z + moments[1] / z**2
    assert -z * law.stieltjes(z) == pytest.approx(series, abs=1e-10)
    with pytest.raises(rm.AccuracyError, match="too near 0 for floats"):
        law.support()


def test_a_transform_that_the_approximant_cannot_give_is_refused():
    law = rm.law((C * (C + 0.3).inv()) ** 70 * SIGMA)
    with pytest.raises(rm.AccuracyError, match="too near 0 for floats"):
        law.stieltjes(np.array([1e-20j]))


def test_a_tied_function_beside_two_diagonal_matrices():
    S, copy = (rm.Diagonal(name, [1, 2], 40) for name in ("S", "T"))
    X = rm.Wigner("X", 40)
    law = rm.law(((X + S) / 4).exp() + copy)
    A = rm.Invariant("A", rm.Discrete([1, 2]))
    wanted = rm.law(((rm.Wigner("X") + A) / 4).exp() + A)
    assert law.pdf(2.5) == pytest.approx(wanted.pdf(2.5), rel=1e-8)
    assert law.cdf(2.5) == pytest.approx(wanted.cdf(2.5), rel=1e-8)
    with pytest.raises(rm.UnsupportedError, match="diagonal matrices"):
        rm.law((X + S).exp() + rm.Fixed("B", np.eye(40, k=1) + np.eye(40, k=-1)))
