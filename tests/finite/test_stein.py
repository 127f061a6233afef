import numpy as np
import pytest
import sympy

import symrm as rm
from symrm import n
from symrm.finite.notation import Mean, NormalisedTrace

p = sympy.Symbol("p", positive=True)


def expectation(side, matrices):
    """Evaluate a side of a loop equation by the exact recursion for polynomials."""

    def tree(factor):
        if isinstance(factor, sympy.MatrixSymbol):
            return matrices[factor.name]
        if isinstance(factor, sympy.Transpose | sympy.Adjoint):
            return tree(factor.arg).T if isinstance(factor, sympy.Transpose) else tree(factor.arg).H
        return np.prod([tree(part) for part in factor.args])

    def mean(inner):
        powers = inner.as_powers_dict().items()
        return rm.expected_trace(*(tree(f.args[0]) for f, power in powers for _ in range(power)))

    return side.replace(Mean, mean)


@pytest.mark.parametrize("field", ["real", "complex"])
def test_loop_equation_of_a_polynomial_is_exact(field):
    X, G = rm.Wigner("X", p, field=field), rm.Gaussian("G", p, n, field=field)
    U = rm.Haar("U", p, field=field)
    A = U * X * U.H * X.T * X * X + G.H.T * G.T * X * G * G.H * X + 3 * U * U + 1
    left, right = (
        expectation(side, {"X": X, "G": G, "U": U}) for side in rm.loop_equation(A).equation.args
    )
    assert sympy.cancel(left - rm.expected_trace(A)) == sympy.cancel(left - right) == 0


def test_the_three_summands_of_the_marchenko_pastur_proof():
    X = rm.Gaussian("X", p, n)
    loop = rm.loop_equation(X * X.T / n, resolvent_of=X * X.T / n)
    x, R = sympy.MatrixSymbol("X", p, n), sympy.MatrixSymbol("R", p, p)
    tr = NormalisedTrace
    assert dict(loop.terms) == {
        Mean(tr(R)): 0,
        -p / n**2 * Mean(tr(R) * tr(x * x.T * R)): 0,
        -Mean(tr(sympy.MatMul(x, x.T, R, R))) / n**2: -1,
    }
    assert loop.leading.rhs == Mean(tr(R)) - p / n**2 * Mean(tr(R)) * Mean(tr(x * x.T * R))


def test_complex_wishart_has_no_correction_term():
    W = rm.Wishart("W", 0.5, field="complex")
    loop = rm.loop_equation(W, resolvent_of=W)
    assert [order for _, order in loop.terms] == [0, 0]
    assert "W = X*X.H/(2*n)" in repr(loop)


@pytest.mark.parametrize("self_adjoint", [False, True])
def test_resolvent_derivative_against_differences(self_adjoint):
    X = rm.Wigner("X", 3) if self_adjoint else rm.Gaussian("X", 3, 3)
    formula = rm.resolvent_derivative(X * X.T * X + 2 * X, X).rhs
    x = np.random.default_rng(1).standard_normal((3, 3))
    x = x + x.T if self_adjoint else x
    resolvent = lambda x: np.linalg.inv(x @ x.T @ x + 2 * x - 1j * np.eye(3))  # noqa: E731
    values = {"X": sympy.ImmutableMatrix(x), "R": sympy.ImmutableMatrix(resolvent(x))}
    for place in [(0, 1, 2, 0), (1, 1, 0, 2)]:
        step = np.zeros((3, 3))
        step[place[:2]] = 1e-6
        step = np.maximum(step, step.T) if self_adjoint else step
        expected = ((resolvent(x + step) - resolvent(x - step)) / 2e-6)[place[2:]]
        known = values | dict(zip("ijkl", map(sympy.S, place), strict=True))
        value = formula.xreplace({s: known[s.name] for s in formula.free_symbols}).doit()
        assert complex(value) == pytest.approx(expected, rel=1e-6)


def test_bad_input():
    X, W = rm.Wigner("X"), rm.Wishart("W", 1)
    with pytest.raises(rm.InputError, match="choices: X"):
        rm.resolvent_derivative(X + W, W)
    with pytest.raises(rm.InputError, match="symbolic sizes"):
        rm.loop_equation(rm.Wigner("X", 4) ** 2)
    with pytest.raises(rm.UnsupportedError):
        rm.loop_equation(X * W.sqrt())
