"""`verify` tests where a derivation ends, and `proved` says no more than was proved."""

from dataclasses import replace

import numpy as np
import pytest
import sympy
from sympy import Eq, Rational

import symrm as rm
from symrm import S, z

gamma, ridge, mu = sympy.symbols("gamma lambda mu", positive=True)
X, Y, U = rm.Wigner("X"), rm.Wigner("Y"), rm.Haar("U")


def concluding(derivation, value):
    """Put a value into the conclusion, and into the step that states it."""
    equation = Eq(derivation.equation.lhs, value, evaluate=False)
    steps = [
        replace(step, equation=equation) if step.equation == derivation.equation else step
        for step in derivation.steps
    ]
    return replace(derivation, equation=equation, steps=tuple(steps))


@pytest.mark.parametrize("model", [rm.Wishart("W", gamma), X * Y + Y * X], ids=str)
def test_another_equation_fails(model):
    derivation = rm.derive(model)
    right = derivation.equation
    assert replace(derivation, equation=-2 * right).verify()
    for wrong in (S - 17, right + S / 10**9, right * (S - 17), sympy.S.Zero, Eq(S, 17)):
        assert not derivation.check(wrong, derivation.steps)
    tampered = replace(derivation, equation=S - 17)
    assert tampered.failures() == [len(derivation.steps) + 1]
    assert not tampered.proved
    assert not replace(derivation, steps=derivation.steps[:2]).verify()


def test_a_sound_argument_about_another_matrix_fails():
    other = rm.derive(1.2 * X)
    assert not replace(rm.derive(X), steps=other.steps, equation=other.equation).verify()


@pytest.mark.parametrize(
    ("model", "point"),
    [(U * U.T, 1), (rm.Invariant("A", [-1, 1]) ** 2 - 1, 0), (mu * U.T * U + 2, mu + 2)],
    ids=str,
)
def test_one_point(model, point):
    derivation = rm.derive(model)
    assert sympy.cancel(derivation.equation.subs(S, 1 / (point - z))) == 0
    assert derivation.verify()


def test_an_equation_that_is_taken_on_trust_is_no_proof():
    part = rm.Wigner("A") * Y + Y * rm.Wigner("A")
    derivation = rm.derive(X + part, "schur")
    assert derivation.verify() and not derivation.proved
    assert "not proved" in " ".join(str(derivation).split())


@pytest.mark.parametrize(
    "risk",
    [
        lambda: rm.ridge_risk(0.5, 0.1),
        lambda: rm.ridge_risk(1),
        lambda: rm.ridge_risk(3, 0, noise=0, population=[0, 1, 4]),
        lambda: rm.ridge_risk([0.5, 1, 2], np.array([[0], [1e-9], [3]]), population=[1, 2]),
        lambda: rm.ridge_risk(2, 0.3, population=rm.MarchenkoPastur(0.5)),
        lambda: rm.ridge_risk(gamma, ridge),
        lambda: rm.ridge_risk(gamma, signal=mu),
    ],
)
def test_risks(risk):
    derivation = rm.derive(risk := risk())
    check, steps = derivation.check, derivation.steps
    assert check(derivation.equation, steps)
    assert not concluding(derivation, 999).verify()
    if derivation.equation.rhs != sympy.oo:
        assert not check(concluding(derivation, derivation.equation.rhs * 1.000001).equation, steps)
    wrong = rm.derive(replace(risk, total=999))
    assert not wrong.check(wrong.equation, wrong.steps)


@pytest.mark.parametrize(
    "spike",
    [
        lambda: rm.spike(3, 0.25),
        lambda: rm.spike(1.2, 0.25),
        lambda: rm.spike(0.9, 0.25),
        lambda: rm.spike(9, 0.1, [1, 10]),
        lambda: rm.spike(1.5, 0.5, [1, 2]),
        lambda: rm.spike(3.2, 1, rm.MarchenkoPastur(0.5)),
        lambda: rm.additive_spike(-3, rm.Discrete([0, 1])),
        lambda: rm.additive_spike(0.5, rm.Semicircle()),
        lambda: rm.spike(mu, 0.25),
    ],
)
def test_spikes(spike):
    derivation = rm.derive(spike())
    assert derivation.check(derivation.equation, derivation.steps)
    for value in (999, derivation.equation.rhs * Rational(10**5 + 1, 10**5)):
        wrong = concluding(derivation, value)
        assert not wrong.check(wrong.equation, wrong.steps)


def test_a_wrong_spike_fails_its_own_derivation():
    spike = rm.spike(3, 0.25)
    spike.__dict__["position"] = sympy.Integer(999)
    assert not rm.derive(spike).verify()
