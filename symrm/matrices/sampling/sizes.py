"""From symbolic sizes and coefficients to numbers, at one value of n."""

import cmath
from typing import Any

import sympy
from sympy import Expr

from symrm.errors import AccuracyError, InputError
from symrm.exact.numbers import as_count, require_numeric
from symrm.exact.symbols import n as size_symbol
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import Matrix, Scaled, walk
from symrm.matrices.expression.dimensions import dimension_function

DEFAULT_N = 500


def grows(*matrices: Matrix) -> bool:
    """Tell whether ``rm.n`` is in a size or a coefficient."""
    return any(
        value.has(size_symbol)
        for node in walk(*matrices)
        for value in (*node.shape, *([node.coefficient] if isinstance(node, Scaled) else ()))
    )


class Sizes:
    """The sizes of some expressions at one n, each rounded to the nearest whole number."""

    def __init__(self, n: Any, *matrices: Matrix) -> None:
        require_numeric({s for matrix in matrices for s in matrix.free_symbols}, "Sampling")
        self.ensembles = leaves(*matrices)
        self.n = DEFAULT_N if n is None else as_count(n, "n", minimum=1)
        if n is not None and not grows(*matrices):
            fixed = sorted({int(size) for node in walk(*matrices) for size in node.shape})
            if self.n not in fixed:
                raise InputError(
                    f"n={n} sets rm.n, but this expression has the fixed sizes {fixed}. Leave n "
                    f"out, or write the sizes as multiples of rm.n."
                )
        self.dimension = dimension_function(matrices, self.rounded)

    def exact(self, value: Expr) -> Expr:
        return value.xreplace({size_symbol: sympy.Integer(self.n)})

    def rounded(self, size: Expr) -> int:
        if (whole := int(self.exact(size) + sympy.S.Half)) < 1:
            raise InputError(f"The size {size} is less than 1 at n={self.n}. Take a larger n.")
        return whole

    def shape(self, matrix: Matrix) -> tuple[int, int]:
        return self.dimension(matrix.shape[0]), self.dimension(matrix.shape[1])

    def coefficient(self, value: Expr) -> float | complex:
        exact = self.exact(value)
        number = complex(exact.evalf(20)) if exact.is_finite is not False else cmath.nan
        if not cmath.isfinite(number) or (number == 0 and exact != 0):
            raise AccuracyError(
                f"Sampling works in floats, but the coefficient {value} is beyond them at "
                f"n={self.n}."
            )
        return number if number.imag else number.real
