"""The law of a function of a matrix to many digits, against closed forms."""

import mpmath
import numpy as np
import pytest
import sympy

import symrm as rm

X = rm.Wigner("X")


def semicircle(x):
    return mpmath.sqrt(4 - x**2) / (2 * mpmath.pi)


def test_an_exponential():
    law = rm.law(X.exp())
    with mpmath.workdps(40):
        x = mpmath.log(2)
        mass = 0.5 + x * semicircle(x) / 2 + mpmath.asin(x / 2) / mpmath.pi
        assert abs(law.pdf(2, dps=30) - semicircle(x) / 2) < 1e-30
        assert abs(law.cdf(2, dps=30) - mass) < 1e-30
        assert abs(law.expect(lambda t: t, dps=30) - mpmath.besseli(1, 2)) < 1e-29
        assert abs(law.stieltjes(-1, dps=30) - 0.5) < 1e-30  # the logistic function is odd about ½
    assert law.pdf(9, dps=30) == 0


def test_a_function_that_turns():
    with mpmath.workdps(40):
        wanted = 2 * semicircle(mpmath.pi / 3) / mpmath.sin(mpmath.pi / 3)
        assert abs(rm.law(X.function(sympy.cos)).pdf(0.5, dps=30) - wanted) < 1e-30


def test_a_condition_on_a_function_with_cases_counts_the_atom():
    law = rm.MarchenkoPastur(2)
    with np.errstate(all="ignore"):
        assert law.expect(lambda x: np.where(x == 0, 0, 1 / x) <= 0) == 0.5
    assert rm.law(rm.Wishart("W", 2).pinv()).cdf(0, dps=20) == 0.5


def test_what_has_floats_alone():
    law = rm.law(X.exp())
    for ask in law.ppf, law.stieltjes:
        with pytest.raises(rm.UnsupportedError, match="floats alone"):
            ask(0.5, dps=20)
    with pytest.raises(rm.UnsupportedError, match="floats alone"):
        law.expect(lambda t: np.pi * t, dps=20)
