from dataclasses import replace

import numpy as np
import pytest
import sympy
from sympy import I, sqrt

import symrm as rm

X, Y, Z = map(rm.Wigner, "XYZ")
G = rm.Gaussian("G", rm.n / 2, rm.n)
U = rm.Haar("U")
a = sympy.Symbol("a")


@pytest.mark.parametrize(
    ("matrix", "size"),
    [
        (X * Y + Y * X + X**2, 3),
        (X * X + X * Y + Y * X + Y * Y, 2),
        (I * (X * Y - Y * X), 3),
        ((X + Y + Z) ** 8, 8),
        (a * X * Y * X + sqrt(2) * X * Z * X, 3),
        (sqrt(2) * X**2 + sqrt(6) * (X * Y + Y * X) + 3 * sqrt(2) * Y**2, 2),
        (X.inv(), 2),
        (X * X.inv() + Y, 1),
        (X * (X + Y).inv() * Y, 2),
        ((X + Y.inv()).inv() + (X + X * Y * X).inv(), 2),  # Hua's identity: this is 1/X
        (G.T * (G * G.T / rm.n + a).inv() * G, 3),
        ((G * G.T).inv(), 3),
        (U * X * U.T + X, 3),
        (rm.block([[0, G], [G.T, 1]]), 2),
    ],
    ids=str,
)
def test_pencils_are_small_self_adjoint_and_right(matrix, size):
    pencil = rm.linearize(matrix)
    assert pencil.size == size
    assert pencil.verify()
    partner = {"G": "G.T", "G.T": "G", "U": "U.T", "U.T": "U"}
    pairs = [(c, pencil.coefficients[partner.get(x, x)]) for x, c in pencil.coefficients.items()]
    for own, other in [(pencil.constant, pencil.constant), *pairs]:
        assert sympy.simplify(own - other.T.subs(I, -I)).is_zero_matrix


def test_schur_complement_on_numbers():
    rng = np.random.default_rng(0)
    values = {name: rng.normal(size=(4, 4)) for name in "XYZ"}
    x, y, z = values.values()
    pencil = rm.linearize(X * Y * Z + 2 * (X + 3).inv() * Z - Y)
    whole = np.kron(np.array(pencil.constant, float), np.eye(4))
    whole += sum(np.kron(np.array(c, float), values[k]) for k, c in pencil.coefficients.items())
    wanted = x @ y @ z + 2 * np.linalg.solve(x + 3 * np.eye(4), z) - y
    assert np.allclose(np.linalg.inv(np.linalg.inv(whole)[:4, :4]), wanted)


@pytest.mark.parametrize("matrix", [X * Y + Y * X + X**2, X * (Y + 3).inv() * X], ids=str)
def test_verify_sees_a_wrong_pencil(matrix):
    pencil = rm.linearize(matrix)
    assert not replace(pencil, constant=2 * pencil.constant).verify()


@pytest.mark.parametrize(
    "matrix",
    [
        (X + Y.inv()).inv() + (X + X * Y * X).inv(),
        (X * Y - Y * X).inv(),  # singular at all scalars
        G.T * (G * G.T).inv() * G,
        sympy.cbrt(2) * X * (X + sqrt(2) * Y + a).inv() * X,
    ],
    ids=str,
)
def test_verify_proves_rational_identities(matrix, monkeypatch):
    monkeypatch.setattr("symrm.limits.linearization.identical", lambda *_: False)
    assert rm.linearize(matrix).verify()


def test_an_identity_of_square_matrices_is_not_taken_for_a_wide_one():
    pencil = rm.linearize(G.T * (G * G.T).inv() * G)
    one = sympy.ImmutableMatrix([[1]])
    assert not replace(pencil, constant=one, coefficients={}, block_sizes=(rm.n,)).verify()


def test_sympy_expressions():
    x, y = sympy.symbols("x y", commutative=False)
    assert rm.linearize(x * y + y * x + x**2).size == 3
    pencil = rm.linearize(x * y**-1 * sympy.adjoint(x))
    assert sorted(pencil.coefficients) == ["x", "x.H", "y"]
    assert pencil.verify()


@pytest.mark.parametrize(
    ("matrix", "words"),
    [(G, "square"), (X.sqrt(), "rational"), ("XY", "parse"), (X**3000, "pencil_rows")],
    ids=["rectangle", "root", "text", "large"],
)
def test_refusals(matrix, words):
    with pytest.raises(rm.SymrmError, match=words):
        rm.linearize(matrix)
