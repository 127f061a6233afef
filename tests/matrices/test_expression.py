import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy

import symrm as rm
from symrm.matrices.ensembles import leaves
from symrm.matrices.symmetry import is_self_adjoint, require_self_adjoint, self_adjoint_pairs
from symrm.matrices.words import expand

n, i = rm.n, sympy.I
gamma, lam = sympy.symbols("gamma lambda")
X, Y, Z = map(rm.Wigner, "XYZ")
W, V = rm.Wishart("W", gamma), rm.Wishart("V", 0.25)
G, U = rm.Gaussian("G", gamma * n, n), rm.Haar("U")
C, Q = rm.Gaussian("C", field="complex"), rm.Haar("Q", field="complex")
K = rm.Wigner("K", field="complex")


@pytest.mark.parametrize(
    "half", [0.5, Fraction(1, 2), np.float64(0.5), np.float32(0.5), mpmath.mpf(0.5), sympy.S.Half]
)
def test_scalars_work_on_either_side(half):
    assert half * X == X * half == X / 2
    assert half + X == X + half == X + 1 - half == half - (-X)
    assert half / X == X.inv() / 2


def test_normal_form():
    assert X + Y - (Y + X) == 0 * Z
    assert X * X * X == X**3 == X @ X**2
    assert (2 * X) * (Y / 2) == X * Y
    assert i * X == 1j * X
    assert W.sqrt().inv() == W**-0.5
    assert -i * K * C.H == (i * C * K).H
    assert C.H.T.H.T == C != C.H.T
    assert sum([X, Y]) == X + Y


@pytest.mark.parametrize(
    ("matrix", "text"),
    [
        (i * (X * Y - Y * X), "i*(X*Y - Y*X)"),
        (lam + W, "lambda + W"),
        (W * (W + lam) ** -2, "W*(W + lambda)**-2"),
        (-3 * G * G.T / (2 * n) - 1, "-3*G*G.T/(2*n) - 1"),
        ((1 - lam) * X + (X * Y) ** 2, "(1 - lambda)*X + (X*Y)**2"),
        (rm.block([[0, G], [G.T, -1]]), "block([[0, G], [G.T, -1]])"),
    ],
)
def test_text_and_pickle(matrix, text):
    assert repr(matrix) == text
    assert pickle.loads(pickle.dumps(matrix)) == matrix


def test_latex_keeps_names_as_text():
    assert (G * G.T / n).to_latex() == r"\frac{G G^{\top}}{n}"
    assert sympy.latex(rm.Wigner("Sigma1") ** -1) == r"\Sigma_{1}^{-1}"
    assert rm.Wigner(r"$\x").to_latex() == r"\text{\$\textbackslash{}x}"


def test_subs_reaches_sizes_and_ratios():
    matrix = rm.block([[lam, G], [G.T, W]])
    assert matrix.free_symbols == {gamma, lam}
    half = matrix.subs({gamma: 0.5})
    assert half.shape == (3 * n / 2, 3 * n / 2)
    assert leaves(half)["W"] == rm.Wishart("W", 0.5)
    with pytest.raises(rm.InputError, match="positive"):
        matrix.subs({gamma: -1})


def test_shared_parts_cost_nothing():
    first, second = X, X
    for _ in range(40):
        first, second = first * Y * first + first, second * Y * second + second
    assert first == second
    assert is_self_adjoint(first)
    assert len(repr(first)) < 20_000


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: G * G, "columns"),
        (lambda: G + X, "one shape"),
        (lambda: G + 1, "square"),
        (lambda: G.inv(), "square"),
        (lambda: X / Y, "commute"),
        (lambda: X / 0, "zero"),
        (lambda: X ** (10**9), "exponent"),
        (lambda: np.eye(2) * X, "array"),
        (lambda: X + "Y", "not evaluated"),
        (lambda: rm.z * X, "rm.z"),
        (lambda: rm.Wigner("X", n + 1), "multiple of rm.n"),
        (lambda: rm.Wigner("X", 2.5), "whole number"),
        (lambda: rm.Wigner(100), "name"),
        (lambda: rm.block([[G, X]]), "row 1 and column 2"),
        (lambda: rm.block([X, Y]), "list of rows"),
        (lambda: leaves(X + rm.Haar("X")), "both Wigner"),
        (lambda: expand((X + Y) ** 40), "words"),
        (lambda: require_self_adjoint(X * Y), r"X\*Y \+ Y\*X"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(rm.SymrmError, match=message), rm.size_limits(words=1000):
        build()


def test_expand():
    assert expand((X + Y) * (X - Y) - X**2) == {(X, Y): -1, (Y, X): 1, (Y, Y): -1}


root2 = sympy.sqrt(2)


@pytest.mark.parametrize(
    "matrix",
    [
        X * Y + Y * X,
        i * (X * Y - Y * X),
        X * (Y + Z) + Y * X + Z * X,
        (X + root2 * Y) * (X + root2 * Z) + root2 * (X * Y + Z * X) + 2 * Z * Y,
        W * (W + V).inv() * V,
        W / (W + lam),
        W.sqrt() * W * W.inv() * V * W.sqrt(),
        W.sqrt() * W.sqrt() * X + X * W,
        G.T * G * (G.T * G + lam).inv(),
        U * U.T * X,
        Q * K * Q.inv() * Q * Q.H,
        C * C.H + K.T,
        (X + i * Y) * (X - i * Y),
        (X * (Y + 1)).apply("relu") * (Y * X + X).apply("relu"),
        rm.block([[X, 0, 0], [0, Y, 0], [0, 0, Z * U * U.T * X + X * Z]])
        + rm.block([[rm.Wigner("B", 2 * n), 0], [0, X]]),
        rm.block([[0, G], [G.T, X]]),
        rm.block([[X, Y]]) * rm.block([[X], [Y]]),
        rm.block([[0, X * (Y + 1)], [Y * X + X, 0]]) + rm.Wigner("B", 2 * n),
    ],
    ids=repr,
)
def test_self_adjoint(matrix):
    assert is_self_adjoint(matrix)


@pytest.mark.parametrize(
    "matrix",
    [
        X * Y,
        X + 1e-300 * X * Y,
        X * Y + lam * Y * X,
        i * X,
        sympy.Integer(-1) ** sympy.Rational(1, 3) * X,
        G,
        U,
        C * C.T,
        K * K.T,
        Q * K * Q.T,
        W.sqrt() * V,
        X.apply("relu") * X,
        (X * Y).sqrt(),
        rm.block([[0, X * Y], [X * Y, 0]]),
    ],
    ids=lambda matrix: repr(matrix)[:30],
)
def test_not_self_adjoint(matrix):
    assert not is_self_adjoint(matrix)


def test_pairs():
    assert (W, 2 * G.T * G) in self_adjoint_pairs(2 * W * G.T * G)
    assert (W, U.T * X * U) in self_adjoint_pairs(U * W * U.T * X)
    assert not list(self_adjoint_pairs(X * Y * Z))


def test_a_projection_onto_fewer_rows_is_not_the_identity():
    A, B = rm.Gaussian("A", rm.n, 4 * rm.n), rm.Gaussian("B", 2 * rm.n, 4 * rm.n)
    correlations = (A * A.T).inv() * A * B.T * (B * B.T).inv() * B * A.T
    assert not is_self_adjoint(correlations)
    values = rm.eigenvalues(correlations, n=30, rng=0)
    assert values.min() > 0 and values.max() < 1


def test_subs_takes_the_forms_of_sympy():
    c = sympy.Symbol("c")
    matrix = c * rm.Wishart("W", c)
    assert matrix.subs(c, 2) == matrix.subs([(c, 2)]) == 2 * rm.Wishart("W", 2)
