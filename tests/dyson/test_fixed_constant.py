"""Fixed matrices in the constant of a pencil, against dense algebra and exact covariances."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symrm as rm
from symrm.dyson.fixed.families import Dense, Member
from symrm.dyson.linear_algebra import invert_large
from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.problem import DysonProblem
from symrm.limits.fixed.parts import limits_with_fixed

P, RNG = 12, np.random.default_rng(1)
s, t, c = (x @ x.T / P for x in RNG.standard_normal((3, P, P)))
c = c + 1j * (s @ t - t @ s)
d, e = RNG.uniform(0.5, 2, (2, P))
S, T, C = rm.Fixed("S", s), rm.Fixed("T", t), rm.Fixed("C", c)
D, E, A = rm.Diagonal("D", d), rm.Diagonal("E", e), rm.Fixed("A", RNG.standard_normal((P, 20)) / 5)
X, Y = rm.Wigner("X", P), rm.Wigner("Y", P, field="complex")
Z, B = rm.Gaussian("Z", P, 20) / 5, rm.Invariant("B", [-1, 0, 2], P)


def problems(*matrices):
    return [DysonProblem(small_pencil(limit)) for limit in limits_with_fixed(*matrices)]


@pytest.mark.parametrize(
    "matrix",
    [
        S * X * S + T,
        D * X * D + E,
        S * X * T + T * X * S + D,
        (A + Z) * (A + Z).T,
        S * B * S + T + X,
        C * Y * C + T,
        X * S * X + X * (T + Z * Z.T + 1).inv() * X + D,
        rm.block([[S, A + Z], [(A + Z).T, 0]]),
    ],
    ids=str,
)
def test_the_solution_agrees_with_the_scalar_equations(matrix):
    (problem,), z = problems(matrix), 1 + 0.25j
    expected = rm.deterministic_equivalent((matrix - z).inv()).to_array()
    value = problem.spectrum().transform(np.array([z]))[0]
    assert value == pytest.approx(np.trace(expected) / len(expected), rel=1e-10)
    block = problem.solve([z]).untraced(0, 0)[0]
    assert_allclose(np.diag(block) if block.ndim == 1 else block, expected[:P, :P], atol=1e-10)


def covariance_of_traces(first, second, radius=80, count=8):
    """Read Cov(Tr P, Tr Q) off Tr log(1 - P/z) = -Σ Tr Pᵏ/(k zᵏ), on a circle."""
    upper = radius * np.exp(1j * np.pi * (np.arange(count) + 0.5) / count)
    rows, cols = np.divmod(np.arange(count**2), count)
    one, two = (x.solve(upper) for x in problems(first, second))
    one, two, z, w = one[rows], two[cols], upper[rows], upper[cols]
    same = DysonProblem.covariance(one, two) * z * w
    opposite = DysonProblem.covariance(one, two.adjoint()) * z * w.conj()
    return (same + opposite).mean().real / 2


def centred(a, b):
    return np.trace(a @ b) / P - np.trace(a) * np.trace(b) / P**2


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (S * X * S + T, T * X * T + S, 2 * np.trace(s @ s @ t @ t) / P),
        (D * X * D + E, E * X * E, 2 * np.mean(d * d * e * e)),
        (D * X * D + E, X + Y, 2 * np.mean(d * d)),
        (C * Y * C + T, S * Y * S, np.trace(c @ c @ s @ s).real / P),
        (S * B * S + T, T * B * T + X, 2 * 14 / 9 * centred(s @ s, t @ t)),
        (S * B * S + T, X * B * X, 0),
        ((A + Z) * (A + Z).T, S * Z * Z.T * S, 2 * 20 * np.trace(s @ s) / 5**4),
    ],
    ids=range(7),
)
def test_covariances_between_two_pencils(first, second, expected):
    assert covariance_of_traces(first, second) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("kind", ["positive", "complex", "no pivot", "not symmetric", "singular"])
def test_a_large_inverse_is_as_good_as_that_of_elimination(kind):
    half = np.random.default_rng(0).standard_normal((130, 130))
    matrix = half + half.T
    if kind == "no pivot":
        matrix[:65, :65] *= 1e-12
    matrix = {
        "positive": half @ half.T,
        "complex": matrix + 0.1j * np.eye(130),
        "not symmetric": half,
        "singular": 0 * half,
    }.get(kind, matrix)
    (inverse,) = invert_large(matrix[None])
    if kind == "singular":
        assert np.isnan(inverse).all()
    else:
        assert abs(matrix @ inverse - np.eye(130)).max() < 1e-15 * np.linalg.cond(matrix)


@pytest.mark.parametrize("last", [0.7 + 0.2j, 1e-9])
def test_the_traces_of_a_dense_family_whether_or_not_a_product_is_spared(last):
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(1, 2, 6), rng.standard_normal((6, 6)), rng.standard_normal((6, 6))]
    weights = np.array([[2 + 1j, 0.5, last]])
    found = Dense([Member(0, 0, x) for x in arrays], 3, [6]).traces(weights)
    whole = np.array([np.diag(arrays[0]), *arrays[1:]])
    products = whole @ np.linalg.inv(np.tensordot(weights[0], whole, 1))
    assert found.first[0] == pytest.approx(np.einsum("kii->k", products) / 6, rel=1e-12)
    second = np.einsum("kij,lji->kl", products, products) / 6
    assert found.second[0] == pytest.approx(second, rel=1e-12)
