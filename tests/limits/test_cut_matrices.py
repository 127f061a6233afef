"""Invariant and Haar matrices that block matrices cut, against routes that need no cutting."""

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy import stats
from sympy import I, Rational

import symrm as rm
from symrm import n
from symrm.limits.laws.expression_law import ExpressionLaw
from symrm.limits.table import PLANNER

X, G = rm.Wigner("X", n / 3), rm.Gaussian("G", n / 3, 2 * n / 3) / sympy.sqrt(n)
BLOCKS = rm.block([[X, G], [G.T, 1]])
CORNER = rm.block([[X**0], [0 * G.T]])
FIVE = rm.Discrete([1, 2, 3, 5, 8])


@pytest.mark.parametrize("own", [FIVE, rm.from_scipy(stats.expon())], ids=str)
def test_traces_are_mixed_free_moments(own):
    half = rm.block([[rm.Wigner("H", n / 2), 1], [1, 0]])
    wanted = rm.mixed_moment("ababab", {"a": rm.law(half), "b": own}, kind="free")
    assert rm.trace((half * rm.Invariant("A", own)) ** 3) == wanted


@pytest.mark.parametrize("own", [rm.Discrete([0, 1], [0.2, 0.8]), FIVE], ids=str)
def test_a_corner_is_a_free_compression(own):
    law = ExpressionLaw(CORNER.T * rm.Invariant("A", own) * CORNER, PLANNER)
    known = rm.compress(own, Rational(1, 3))
    assert law.moments(5) == known.moments(5) and law.atoms() == known.atoms()
    assert sympy.cancel(law.equation() / known.equation()).is_number
    z = np.array([0.5, 3.0, 2 + 1j])
    assert_allclose(law.dyson.transform(z + 0j)[0], known.stieltjes(z + 0j), rtol=1e-10)


def test_a_symbolic_share():
    share, A = sympy.Symbol("t", positive=True), rm.Invariant("A", FIVE)
    corner = rm.block(
        [[rm.Wigner("X", share * n) ** 0], [0 * rm.Gaussian("G", n - share * n, share * n)]]
    )
    found = rm.trace((corner.T * A * corner) ** 2)
    assert sympy.expand(found - FIVE.moments(1)[0] ** 2 - share * FIVE.var()) == 0


def test_a_continuous_law_among_blocks():
    A = rm.Invariant("A", rm.Arcsine(1, 2))
    law = rm.law(BLOCKS * A * BLOCKS + A)
    assert law.expect(lambda t: t**3) == pytest.approx(float(law.moments(3)[2]), rel=1e-10)
    whole = rm.Invariant("B", rm.law(BLOCKS))
    assert law.moments(3) == rm.law(whole * A * whole + A).moments(3)


def test_a_resolvent_is_that_of_a_free_sum():
    found = rm.trace((BLOCKS + rm.Invariant("A", FIVE) - I).inv())
    assert complex(found) == pytest.approx(rm.free_add(rm.law(BLOCKS), FIVE).stieltjes(1j), 1e-10)


def test_a_corner_of_a_haar_matrix():
    U = CORNER.T * rm.Haar("U") * CORNER
    third = rm.Discrete([0, 1], [Rational(2, 3), Rational(1, 3)])
    assert ExpressionLaw(U * U.T, PLANNER).moments(4) == rm.compress(third, Rational(1, 3)).moments(
        4
    )
