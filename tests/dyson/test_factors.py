"""What makes generators free, the routes that exact moments take, and the solver of inverses."""

from itertools import product

import pytest
import sympy
from flint import acb, acb_mat

import symrm as rm
from symrm.dyson.equations import moments
from symrm.dyson.factors.factor import Generator
from symrm.dyson.factors.semicircular import SemicircularFactor
from symrm.dyson.inverses.equation import CoreEquation
from symrm.dyson.linear_algebra import largest_entry
from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.pencils.pencil import Pencil
from symrm.dyson.problem import DysonProblem
from symrm.exact.state import working_bits
from symrm.limits.traces.numbers import evaluate
from symrm.numerics.newton.step import differences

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


def test_the_derivative_of_the_dyson_map_is_its_difference_quotient():
    cut = rm.Invariant("C", [1, 2, 4], 2 * rm.n)
    blocks = rm.block([[X * X, Y], [Y, rm.Invariant("A", [0, 1, 3])]])
    pencil = small_pencil(cut * blocks * cut + blocks).shifted(sympy.I)
    with working_bits(200):
        equation = CoreEquation.at(DysonProblem(pencil).channels, {})
        places = [place for port in equation.ports for place in product(port.own, port.paired)]
        point = [acb(k, 1) / 7 for k in range(len(places))]

        def image(values):
            found = equation.image(dict(zip(places, values, strict=True)))
            return [found.get(place, acb(0)) for place in places]

        quotients = acb_mat(differences(image, point, image(point)))
        derivative = acb_mat(equation.derivative(dict(zip(places, point, strict=True)), places))
        assert largest_entry(quotients - derivative) < 1e-20 * largest_entry(derivative)


def test_a_resolvent_of_a_large_badly_scaled_pencil_is_found():
    W, C = rm.Wishart("W", 0.5, field="complex"), rm.Wigner("C", field="complex")
    half = sympy.sqrt(2) * W**2 * rm.block([[rm.Wigner("P", rm.n / 2), 1], [1, 0]]) + W.T * C / 100
    value = evaluate((half + half.H + sympy.I).inv(), {}, 53)
    above = DysonProblem(small_pencil(half + half.H)).solve([1j]).resolvent[0]
    assert complex(value) == pytest.approx((above[0, 0] + above[1, 1]).conjugate() / 2, abs=1e-12)
