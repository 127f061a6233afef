"""Exact averages with fixed matrices, against published values, enumeration and simulation."""

import itertools
import pickle

import numpy as np
import pytest
import sympy
from scipy.stats import ortho_group, unitary_group
from sympy import Rational

import symrm as rm
from symrm import n

E = rm.expected_trace
A, B, C = map(rm.Fixed, "ABC")
U, Q = rm.Haar("U", field="complex"), rm.Haar("Q")
N, p = sympy.symbols("N p", positive=True)
SYMMETRIC = np.array([[2, 1, 0], [1, 3, -1], [0, -1, 1]])
GENERAL = np.array([[1, 2, 0], [0, -1, 1], [3, 0, 1]])


def same(first, second):
    return sympy.cancel(sympy.S(first).doit().as_expr() - second) == 0


def assert_mean(samples, value):
    error = samples.std(axis=0) / np.sqrt(len(samples))
    assert (np.abs(samples.mean(axis=0) - value) <= 4.5 * error + 1e-12).all()


def test_known_values():
    V, D = rm.Haar("V", 4, field="complex"), np.diag([1, 1, 2, 2])
    assert E(V**2 @ D @ V.H**2 @ D) == Rational(34, 15)
    assert E(Q[0, 0] ** 4) == 3 / (n * (n + 2))
    Y, Z = rm.Gaussian("Y", 10, 5), rm.Gaussian("Z", 4, 5)
    assert E((Y.T * Y + Z.T * Z).inv()) == Rational(1, 8)
    stacked = rm.block([[Y], [Z]])
    assert E((stacked.T * stacked).inv()) == Rational(1, 8)
    assert same(E(abs(U[0, 0]) ** 2 * abs(U[1, 1]) ** 2), 1 / (n**2 - 1))
    assert same(E(Q[0, 0] * Q[1, 1] * Q[0, 1] * Q[1, 0]), -1 / (n * (n - 1) * (n + 2)))
    assert same(rm.entry_cumulant(Q, [(1, 1)] * 4), 3 / (n * (n + 2)) - 3 / n**2)
    x, y = rm.Fixed("x", size=(n, 1)), rm.Fixed("y", size=(n, 1))
    assert same(E((x.T * Q * y) ** 4), 3 * (E(x.T * x) * E(y.T * y)) ** 2 / (n * (n + 2)))
    spreads = [E(M**2) - E(M) ** 2 for M in (A, B)]
    variance = rm.trace_cumulant(U * A * U.H * B, U * A * U.H * B)
    assert same(variance, spreads[0] * spreads[1] / (n**2 - 1))


def test_the_twirl_of_three_matrices():
    terms = dict(rm.expected_matrix(U * A * U.H * B * U * C * U.H).terms)
    assert same(terms[B], (n**2 * E(A) * E(C) - E(A * C)) / (n**2 - 1))
    assert same(terms[rm.Identity(n)], n**2 * E(B) * (E(A * C) - E(A) * E(C)) / (n**2 - 1))


def test_the_orthogonal_group_of_the_plane_by_quadrature():
    """Equal steps in the angle are exact for trigonometric polynomials."""
    V, M, v = rm.Haar("V", 2), np.array([[1, 2], [-3, 0.5]]), np.array([1, 2])
    angles = 2 * np.pi * np.arange(16) / 16
    turns = [np.array([[np.cos(t), -np.sin(t)], [np.sin(t), np.cos(t)]]) for t in angles]
    group = [turn * [1, sign] for turn in turns for sign in (1, -1)]

    def word(V):
        return V @ M @ V @ M.T @ V.T @ M @ V

    mean = np.mean([word(g) * np.trace(g @ M) / 2 * (v @ g @ v) for g in group], axis=0)
    found = rm.expected_matrix(word(V), V @ M, v @ V @ v)
    assert found.to_array() == pytest.approx(mean)
    assert all(entry.is_Rational for entry in found.to_sympy())
    assert np.array(found.to_sympy(), float) == pytest.approx(mean)
    assert E(word(V)[0, 1], V @ M, v @ V @ v) == found.to_sympy()[0, 1]


def test_gaussian_matrices_by_quadrature():
    """Three Gauss–Hermite nodes are exact up to degree 5."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(3)
    picks = np.array(list(itertools.product(range(3), repeat=6)))
    draws, chances = nodes[picks].reshape(-1, 2, 3), (weights / weights.sum())[picks].prod(axis=1)
    M = np.array([[1, 2j], [0, 1], [-1, 3]])
    G, flipped = rm.Gaussian("G", 2, 3), draws.swapaxes(1, 2)
    values = draws @ GENERAL @ flipped @ M.conj().T @ flipped @ draws @ M
    found = rm.expected_matrix(G @ GENERAL @ G.T @ M.conj().T @ G.T @ G @ M)
    assert found.to_array() == pytest.approx(np.tensordot(chances, values, 1))


@pytest.mark.parametrize("field", ["real", "complex"])
def test_rectangular_haar_and_invariant_matrices_by_simulation(field):
    draws = (ortho_group if field == "real" else unitary_group).rvs(3, 6000, random_state=0)
    adjoints, M = draws.conj().swapaxes(1, 2), GENERAL + 1j * SYMMETRIC[::-1]
    V, v, h = rm.Haar("V", 3, 2, field=field), draws[:, :, :2], adjoints[:, :2]
    assert_mean(v @ h @ M @ v @ h, rm.expected_matrix(V @ V.H @ M @ V @ V.H).to_array())
    W = rm.Haar("W", 2, 3, field=field)
    assert_mean(h @ M @ v @ h @ M.T @ v, rm.expected_matrix(W @ M @ W.H @ W @ M.T @ W.H).to_array())
    R = rm.Invariant("R", [1, 2, 5], 3, field=field)
    r, inverse = draws * [1, 2, 5] @ adjoints, draws / [2, 3, 6] @ adjoints
    found = rm.expected_matrix(R.T @ M @ (R + 1).inv()).to_array()
    assert_mean(r.swapaxes(1, 2) @ M @ inverse, found)


@pytest.mark.parametrize("field", ["real", "complex"])
def test_pooled_samples_with_a_covariance_by_simulation(field):
    rng, L = np.random.default_rng(0), rm.Fixed("L", GENERAL)
    parts = rng.standard_normal((2, 6000, 16, 3))
    data = (parts[0] if field == "real" else (parts[0] + 1j * parts[1]) / 2**0.5) @ GENERAL
    y, inverse = data[:, :6], np.linalg.inv(data.conj().swapaxes(1, 2) @ data)
    Y, Z = rm.Gaussian("Y", 6, 3, field=field) * L, rm.Gaussian("Z", 10, 3, field=field) * L
    R = (Y.H * Y + Z.H * Z).inv()
    found = rm.expected_matrix(R @ SYMMETRIC @ Y.H @ Y @ R).to_array()
    assert_mean(inverse @ SYMMETRIC @ y.conj().swapaxes(1, 2) @ y @ inverse, found)


def test_inverse_wishart_moments_with_a_covariance():
    S = rm.Fixed("Sigma", size=p)
    Z = rm.Gaussian("Z", N, p) * S.sqrt()
    terms = dict(rm.expected_matrix((Z.T * Z) ** -2).terms)  # von Rosen's formula
    assert same(terms[S**-2], 1 / ((N - p) * (N - p - 3)))
    assert same(terms[S.inv()], p * E(S.inv()) / ((N - p) * (N - p - 1) * (N - p - 3)))
    assert E((Z.T * Z).inv()).subs({S: [[2, 1], [1, 2]], N: 6}) == Rational(2, 9)
    assert rm.expected_matrix(Z * (Z.T * Z).inv() * Z.T).subs({N: 3, p: 2}).terms == (
        (rm.Identity(3), Rational(2, 3)),
    )


def test_a_formula_takes_arrays():
    def word(A, B, size):
        V, X = rm.Haar("V", size), rm.Wigner("X", size)
        return (V @ A @ V.T @ B + X @ A) ** 2

    formula = pickle.loads(pickle.dumps(E(word(A, B, n))))
    other = SYMMETRIC @ SYMMETRIC + np.diag([1, 0, 2])
    exact = E(word(SYMMETRIC, other, 3))
    assert exact.is_Rational
    assert formula.subs({A: SYMMETRIC, B: other}) == exact
    assert sympy.simplify(formula).subs(A, SYMMETRIC).subs(B, other) == exact
    rounded = formula.subs({A: np.pi * SYMMETRIC, B: other})
    assert rounded.is_Float
    assert float(rounded) == pytest.approx(np.pi**2 * float(exact), rel=1e-13)
    assert (n * E(Q * A * Q.T) * E(B)).subs({A: SYMMETRIC, B: SYMMETRIC}) == 12
    assert E(Q * A * Q.T * B).subs({E(A): 2, E(B): 5}) == 10
    assert pickle.loads(pickle.dumps(E(A))).subs(A, [1, 2]) == Rational(3, 2)
    assert r"\operatorname{tr}\left(A^{2}\right)" in sympy.latex(formula)


def test_complex_matrices_and_laws_as_values():
    M, H = rm.Fixed("M", size=(n, n), field="complex"), rm.Fixed("H", field="complex")
    assert E(M * U, U.H * M.H) == E(M * M.H) / n**2
    assert E(M * H * H.T) != E(M * H.T * H)
    entries = {M: GENERAL + 1j * SYMMETRIC, H: SYMMETRIC + 1j * (GENERAL - GENERAL.T)}
    m, h = entries.values()
    expected = np.trace(h @ m.conj().T) * np.trace(m @ h.T) / 9
    assert complex(E(U * H * M.H * U.H * M * H.T).subs(entries)) == pytest.approx(expected)
    X = rm.Wigner("X")
    assert E(X * A * X * A).subs(A, rm.MarchenkoPastur(0.5)) == 1 + 3 / (2 * n)
    assert rm.cyclic_cumulant(rm.Wishart("W", 0.5).inv(), 2) == 4


def test_diagonal_matrices():
    X, D, t = rm.Wigner("X"), rm.Diagonal("D", [1, 3], n), sympy.Symbol("t")
    assert E(D * X * D * X) == 4 + 5 / n
    assert E(D * rm.Diagonal("T", [t, 0, 1], n)) == t / 3 + 1
    S, T = rm.Diagonal("S"), rm.Diagonal("T")
    assert E(S * T * S * T) == E(S**2 * T**2) != E(A**2 * B**2) != E(A * B * A * B)
    uneven = rm.Diagonal("D", [1, 3], 5)
    assert float(E(uneven**2)) == np.mean(rm.sample(uneven).diagonal() ** 2)
    values = np.linspace(0, np.pi, 10**6)
    long, Y = rm.Diagonal("D", values), rm.Wigner("Y", 10**6)
    expected = values.mean() ** 2 + np.mean(values**2) / 10**6
    assert float(E(long * Y * long * Y)) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda: E(rm.Fixed("S", SYMMETRIC - 2 * np.eye(3)).sqrt() ** 2), "S has the eigenvalue"),
        (lambda: E(rm.Diagonal("S", [1, -1]).sqrt() ** 2), "S has the eigenvalue -1"),
        (lambda: E(rm.Fixed("S", np.ones((2, 2))).inv()), "singular"),
        (lambda: E(Q * A * Q).subs(n, 4).subs(A, SYMMETRIC), "4 × 4"),
        (lambda: E(Q * A * Q).subs(A, GENERAL), "not symmetric"),
        (lambda: E(Q[1, 1] ** 2).subs(n, 1), "entries exist"),
        (lambda: E(Q * rm.Diagonal("D", [1, 2], n) * Q).subs(n, 3), "whole numbers"),
        (lambda: rm.Haar("V", 2)[2, 0], "count from 0"),
        (lambda: Q[0], "a row and a column"),
        (lambda: E((rm.Wishart("W", 0.5) + A).inv()), "rm.trace"),
        (lambda: E((rm.Wishart("W", 0.5) + rm.Wishart("V", 0.25)).inv()), "equal weights"),
        (lambda: rm.expected_matrix(Q * A * Q).to_array(), "subs first"),
    ],
)
def test_refusals(action, words):
    with pytest.raises(rm.SymrmError, match=words):
        action()


def test_inverses_of_projected_samples():
    """xᵀZᵀZx is ‖x‖² times a chi-squared variable, and MᵀZᵀZM is a Wishart matrix of its own."""
    N, p, k = sympy.symbols("N p k", positive=True)
    Z, x, M = rm.Gaussian("Z", N, p), rm.Fixed("x", size=(p, 1)), rm.Fixed("M", size=(p, k))
    inverse = (x.T * Z.T * Z * x).inv()
    values = {x: [1, 2, 0, -1], N: 14}
    assert E(inverse).subs(values) == Rational(1, 6 * 12)
    assert rm.trace_cumulant(inverse, inverse).subs(values) == Rational(2, 6**2 * 12**2 * 10)
    tall = np.array([[1, 0], [2, 1], [0, 1], [1, 1]])
    mean = rm.expected_matrix((M.T * Z.T * Z * M).inv()).subs({M: tall, N: 14})
    assert mean.to_array() == pytest.approx(np.linalg.inv(tall.T @ tall) / 11)
    with pytest.raises(rm.UnsupportedError, match="needs a polynomial"):
        E(inverse, Z.T * Z)


def test_the_pseudo_inverse_of_few_samples():
    # Z⁺·Z is a uniformly random projection, and (Zᵀ·Z)⁺ has the trace of (Z·Zᵀ)⁻¹.
    data = rm.Gaussian("Z", 3, 10)
    assert np.allclose(rm.expected_matrix(data.pinv() * data).to_array(), 0.3 * np.eye(10))
    assert rm.expected_trace((data.T * data).pinv()) == sympy.Rational(3, 10 * (10 - 3 - 1))
    with pytest.raises(rm.UnsupportedError, match="larger"):
        rm.expected_trace(rm.Gaussian("Z", *sympy.symbols("N p", positive=True)).pinv()[0, 0])


def test_a_corner_of_a_haar_matrix():
    # The corner 2 × 1 has the squared norm Beta(2, n − 2).
    size, corner = rm.n, rm.Haar("U", field="complex")[:2, 3:4]
    found = rm.expected_trace((corner.H * corner) ** 2)
    assert sympy.cancel(found.as_expr().doit() - 6 / (size * (size + 1))) == 0
    whole = rm.Gaussian("G", 4, 5)
    assert np.array_equal(rm.sample(whole[1:3, -2:], rng=0), rm.sample(whole, rng=0)[1:3, -2:])


@pytest.mark.parametrize("field", ["real", "complex"])
def test_a_corner_with_symbolic_sides(field):
    size, rows, cols = sympy.symbols("N k m", positive=True)
    corner = rm.Haar("U", size, field=field)[:rows, :cols]
    given = rm.Haar("U", 7, field=field)[:2, :3]
    found, expected = (rm.expected_trace((x * x.H) ** 2) for x in (corner, given))
    assert found.subs({size: 7, rows: 2, cols: 3}) == expected
    with pytest.raises(ValueError, match="within"):
        found.subs({size: 7, rows: 8, cols: 3})


def test_slices_that_overlap_or_stick_out_are_refused():
    x, half, third = rm.Wigner("X"), slice(rm.n / 2), slice(rm.n / 3)
    assert rm.expected_trace(x[half, half], x[half.stop :, half.stop :]) == 0
    with pytest.raises(rm.UnsupportedError, match="overlap"):
        rm.expected_trace(x[half, half], x[third, third])
    for rows in slice(-20, None), slice(0.5, 2.5):
        with pytest.raises(rm.InputError, match="slice"):
            rm.Gaussian("G", 4, 5)[rows, :]
