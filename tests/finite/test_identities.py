import numpy as np
import pytest
import sympy

import symrm as rm

a = sympy.Symbol("a")
A = sympy.Matrix([[2, 1, 0], [a, 3, 1], [5, 0, 1]])
U, V = sympy.Matrix([[1, 2], [0, 1], [3, -1]]), sympy.Matrix([[2, 0], [1, 1], [0, 4]])


@pytest.mark.parametrize(
    ("identity", "arguments", "expected"),
    [
        (rm.sherman_morrison, (A, U[:, 0], V[:, 0]), (A + U[:, 0] * V[:, 0].T).inv()),
        (rm.woodbury, (A, U, V), (A + U * V.T).inv()),
        (rm.schur_complement, (A,), A.inv()[:1, :1]),
        (rm.sylvester, (U, V.T), (sympy.eye(3) + U * V.T).det()),
    ],
)
def test_on_explicit_and_on_symbolic_matrices(identity, arguments, expected):
    symbols = {sympy.MatrixSymbol(f"M{k}", *m.shape): m for k, m in enumerate(arguments)}
    later = identity(*symbols).rhs.xreplace({s: m.as_immutable() for s, m in symbols.items()})
    for side in (*identity(*arguments).args, later.subs(a, 7).doit()):
        side = side.replace(sympy.Determinant, lambda m: m.as_explicit().det())
        side = side.as_explicit() if side.is_Matrix else side
        assert side.subs(a, 7) == expected.subs(a, 7)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rm.sherman_morrison(A, U),
        lambda: rm.sherman_morrison(sympy.eye(1), sympy.eye(1), -sympy.eye(1)),
        lambda: rm.woodbury(sympy.zeros(3), U),
        lambda: rm.woodbury([[1]], U),
        lambda: rm.schur_complement(A, 3),
        lambda: rm.sylvester(U, V),
    ],
)
def test_bad_input(call):
    with pytest.raises(rm.InputError):
        call()


def test_floats_and_arrays_are_exact():
    A = np.random.default_rng(0).random((3, 3))
    for identity in (rm.sherman_morrison(A, A[0]), rm.schur_complement(sympy.Matrix(A), 2)):
        assert identity.lhs == identity.rhs
    assert np.allclose(np.array(identity.rhs, float), np.linalg.inv(A)[:2, :2])


def test_general_entries():
    A = sympy.Matrix(3, 3, sympy.symbols("a:9"))
    for identity in (rm.sherman_morrison(A, sympy.ones(3, 1)), rm.schur_complement(A, 2)):
        assert identity.lhs == identity.rhs
    assert sympy.cancel(identity.rhs[0, 0] - A.minor(0, 0) / A.det()) == 0
