"""Derivations of deterministic equivalents."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import sympy

import symrm as rm
from symrm.cli import main

gamma = sympy.Symbol("gamma", positive=True)
A, B, M = rm.Fixed("A"), rm.Fixed("B"), rm.Fixed("M", size=(rm.n, rm.n))
X, W, G = rm.Wigner("X"), rm.Wishart("W", gamma), rm.Gaussian("G", field="complex") / rm.n**0.5
GIVEN, Z = rm.Fixed("L", np.diag(np.linspace(1, 2, 150)) + 0.002), rm.Gaussian("Z", 150, 300)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (A.sqrt() * W * A.sqrt() - 2 * M * G * G.H * M.T + B + 3 * X, "leave-one-out"),
        (GIVEN * Z * Z.T * GIVEN / 300, "leave-one-out"),
        (A + X, "stein"),
        ((M + G) * (M + G).H, "linearization"),
    ],
    ids=str,
)
def test_the_steps_hold_and_a_wrong_conclusion_fails(model, method):
    derivation = pickle.loads(pickle.dumps(rm.derive(model)))
    assert (derivation.method, derivation.failures()) == (method, [])
    *steps, last = derivation.steps
    wrong = sympy.Eq(last.equation.lhs, 1.1 * last.equation.rhs, evaluate=False)
    assert not last.check(wrong, steps)
    assert not replace(derivation, equation=wrong).verify()


def test_a_sample_covariance_gets_the_usual_equations():
    text = str(rm.derive(A.sqrt() * W * A.sqrt()))
    assert "G = (C/(delta + 1) - z*I)**-1" in text
    assert "delta ≈ gamma*tr(C*G)" in text


def test_linearization_shows_the_pencil_and_its_dyson_equation_and_tests_both():
    pencil, numbers, dyson, *_ = rm.derive((M + G) * (M + G).H).steps
    assert [str(x) for x in numbers.equation.rhs] == ["G_22 - w", "M", "-M.T", "G_11 + 1"]
    assert not pencil.check(sympy.Eq(pencil.equation.lhs, swapped(pencil), evaluate=False), [])
    wrong = sympy.Eq(numbers.equation.lhs, swapped(numbers), evaluate=False)
    assert not dyson.check(dyson.equation, [pencil, replace(numbers, equation=wrong)])


def swapped(step):
    return step.equation.rhs[::-1, ::-1]


def test_one_known_spectrum_leads_to_a_polynomial():
    derivation = rm.derive(rm.Diagonal("D", [1, 2], rm.n) + X)
    assert derivation.equation == rm.law(rm.Invariant("D", [1, 2]) + X).equation()


def test_refusals():
    with pytest.raises(rm.SymrmError, match="self-adjoint"):
        rm.derive(M + X)
    with pytest.raises(rm.InputError, match="'stein', 'linearization'"):
        rm.derive(A + X, "schur")
    with pytest.raises(rm.SymrmError, match="profile"):
        rm.derive(A + rm.Wigner("X", variances=[[1, 2], [2, 1]]))


def test_the_command_line(capsys):
    assert main(["derive", "A + X", "--let", "A=fixed()", "--latex", "--verify"]) == 0
    assert r"\operatorname{tr}\left(G\right)" in capsys.readouterr().out


def test_the_model_is_stated():
    fixed, frame = rm.Fixed("Sigma"), rm.Haar("V", rm.n, rm.n / 2)
    words = rm.derive(frame.T * fixed * frame).setting
    assert "Sigma is a fixed symmetric n × n matrix" in words
    assert "V is the n × n/2 corner of a Haar orthogonal matrix" in words
    assert "1 and 2 in equal shares" in rm.derive(rm.spike(9, 0.5, [1, 2])).title
    assert "1 and 3 in equal shares" in rm.derive(rm.ridge_risk(2, 1, population=[1, 3])).title


def test_a_kernel_is_not_called_an_activation():
    data = rm.Gaussian("X", rm.n, rm.n)
    derivation = rm.derive((data.T * data / rm.n).apply(sympy.exp))
    assert "Gram matrix" in derivation.steps[0].reason
    assert "activation" not in str(derivation)
    assert derivation.verify()


def test_a_haar_matrix_may_stand_four_times():
    frame = rm.Haar("V", rm.n, rm.n / 2)
    assert "tr(V*V.T*R)" in str(rm.derive(frame * frame.T * A * frame * frame.T + B))


def test_the_samples_of_a_wishart_matrix_need_not_be_a_whole_number():
    first, second = (rm.Diagonal(x, np.linspace(1, top, 10)) for x, top in (("A", 2), ("B", 5)))
    derivation = rm.derive(first.sqrt() * rm.Wishart("V", 3, 10) * first.sqrt() + second)
    assert "10 × 3 " in " ".join(str(derivation).split())
