"""What makes generators free, and the routes that exact moments take."""

import pytest
import sympy

import symrm as rm
from symrm.dyson.equations import moments
from symrm.dyson.factors.factor import Generator
from symrm.dyson.factors.semicircular import SemicircularFactor
from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.pencils.pencil import Pencil
from symrm.dyson.problem import DysonProblem

X, Y, Z = (rm.Wigner(name) for name in "XYZ")
ONE = sympy.S.One


def test_factors_of_one_name_are_free_if_they_differ():
    real, other = (Generator(SemicircularFactor("X", ONE, is_real=x)) for x in (True, False))
    pencil = Pencil((ONE,), 1, {}, {real: {(0, 0): ONE}, other: {(0, 0): ONE}})
    assert DysonProblem(pencil).moments(4) == [0, 2, 0, 8]  # and not those of 2X


@pytest.mark.parametrize("field", ["real", "complex"])
def test_a_pencil_keeps_the_field_and_the_conjugates(field):
    W, U = rm.Wishart("W", 2, field=field), rm.Haar("U", field=field)
    factors = small_pencil(W * W.T * W + U + U.H + U.T + U.T.H).factors
    assert {factor.is_real for factor in factors} == {field == "real"}
    assert sum(factor.conjugated for factor in factors) == (0 if field == "real" else 3)
    assert len(factors) == (3 if field == "real" else 6)


@pytest.mark.parametrize("coefficient", [sympy.Rational(1, 7), sympy.sqrt(2) + sympy.I], ids=str)
def test_moments_from_residues_are_those_from_fractions(coefficient, monkeypatch):
    half = coefficient * X * Y * Z + X * X + 1e-9 * Y
    problem = DysonProblem(small_pencil(half + half.H))
    monkeypatch.setattr(moments, "_RESIDUES_PAY", float("inf"))
    exact = problem.moments(6)
    monkeypatch.setattr(moments, "_RESIDUES_PAY", 0)
    monkeypatch.delattr(moments, "ExactArithmetic")
    assert [sympy.expand(a - b) for a, b in zip(problem.moments(6), exact, strict=True)] == [0] * 6


def test_many_moments_of_a_large_pencil_come_from_residues(monkeypatch):
    monkeypatch.delattr(moments, "ExactArithmetic")
    found = DysonProblem(small_pencil(X**8 + Y**8)).moments(6)
    assert found == rm.free_add(rm.law(X**8), rm.law(Y**8)).moments(6)
