"""Self-adjoint expressions, and products of two of them."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NoReturn, TypeGuard

import sympy

from symrm.errors import NotALawError
from symrm.matrices.ensembles import Letter, leaves
from symrm.matrices.expression import (
    Matrix,
    Product,
    identical,
    multiply,
    require_square,
    split_coefficient,
    split_exponent,
)


@lru_cache(maxsize=256)  # most rules of the planner ask it
def is_self_adjoint(matrix: Matrix) -> bool:
    """Tell whether an expression equals its conjugate transpose.

    Examples
    --------
    >>> X, Y = rm.Wigner("X"), rm.Wigner("Y")
    >>> is_self_adjoint(X * (X + Y).inv() * Y), is_self_adjoint(X * Y)
    (True, False)
    """
    return identical(matrix, matrix.H)


def may_be_a_pair(matrix: Matrix) -> TypeGuard[Product]:
    """Tell whether it is a product that is worth searching for two self-adjoint parts.

    The adjoint reverses the order of the factors. So of the large random matrices that occur only
    once, as factors, each part can hold one at most.
    """
    if not isinstance(matrix, Product):
        return False
    if any(size.is_number for factor in matrix.factors for size in factor.shape):
        return True  # beside vectors they make numbers, which commute
    counts = Counter(name for factor in matrix.factors for name in leaves(factor))
    letters = (x.ensemble for x in matrix.factors if isinstance(x, Letter))
    return sum(counts[x.name] == 1 and not x.is_fixed for x in letters) <= 2


def self_adjoint_pairs(matrix: Matrix) -> Iterator[tuple[Matrix, Matrix]]:
    """Yield self-adjoint (A, B) such that A*B is `matrix` up to a rotation of its factors.

    A*B then has the same eigenvalues as `matrix`, and they are real if A or B is positive or
    negative semidefinite, which is for the caller to find out. The coefficient goes with B.
    """
    coefficient, rest = split_coefficient(matrix)
    factors: list[Matrix] = []
    for factor in rest.factors if may_be_a_pair(rest) else ():
        base, exponent = split_exponent(factor)
        # Powers are cut in the middle too: A²BA²C has the eigenvalues of ABA·ACA.
        half = exponent // 2
        factors += [base**half, base ** (exponent - half)] if half else [base]
    for start, factor in enumerate(factors):
        if factor.shape[0] == matrix.shape[0]:
            rotated = factors[start:] + factors[:start]
            for cut in range(1, len(factors) - start):
                if is_self_adjoint(left := multiply(*rotated[:cut])) and is_self_adjoint(
                    right := coefficient * multiply(*rotated[cut:])
                ):
                    yield left, right


def require_self_adjoint(matrix: Matrix) -> None:
    """Refuse a matrix that is not square or not self-adjoint."""
    require_square(matrix, "A spectrum")
    if not is_self_adjoint(matrix):
        refuse_spectrum(matrix)


def refuse_spectrum(matrix: Matrix) -> NoReturn:
    """Raise the error for a square matrix whose eigenvalues are not known to be real."""
    hint = f"Try {matrix + matrix.H} (A + A.H), or A*A.H for the squared singular values."
    skewed = [x for x in leaves(matrix).values() if x.is_fixed and x.is_square and x != x.H]
    hint += "".join(f" The fixed matrix {x} is not symmetric." for x in skewed)
    if is_self_adjoint(sympy.I * matrix):
        hint = f"It is skew-adjoint, so try {sympy.I * matrix}."
    elif any(leaf.is_complex for leaf in leaves(matrix).values()):
        hint += " The adjoint of a complex matrix is .H, not .T."
    else:
        hint = hint.replace(".H", ".T") if matrix.H == matrix.T else hint
    raise NotALawError(
        f"A real spectrum needs a self-adjoint matrix, or a positive times a self-adjoint one, "
        f"but {matrix} is neither. {hint} Complex eigenvalues are described by "
        f"`brown_measure`."
    )
