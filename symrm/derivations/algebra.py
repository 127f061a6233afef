"""The small manipulations by which one step is computed from another."""

from collections.abc import Mapping
from typing import Any

import sympy
from sympy import Eq, Expr, MatrixExpr

from symrm.exact.rings import Ring, coefficients_in, factored
from symrm.finite.notation import Scalar, product, total


def substituted(formula: Any, values: Mapping[Any, Any]) -> Any:
    """Put matrices into a matrix formula, and bring their coefficients to the front."""
    if formula in values:
        return values[formula]
    if isinstance(formula, Scalar):
        return as_scalar(substituted(formula.args[0], values))
    if not formula.args or isinstance(formula, sympy.MatrixSymbol | sympy.Identity):
        return formula
    parts = [substituted(part, values) for part in formula.args]
    combine = {sympy.MatMul: product, sympy.MatAdd: total}.get(type(formula), formula.func)
    return combine(*parts)


def as_scalar(matrix: MatrixExpr) -> Expr:
    """Write a 1 × 1 matrix formula as a number, in which xᵀAy·uᵀBv is a product of two numbers."""
    if isinstance(matrix, sympy.MatAdd):
        return sympy.Add(*map(as_scalar, matrix.args))
    if isinstance(matrix, sympy.Inverse):
        return 1 / as_scalar(matrix.arg)
    if isinstance(matrix, sympy.Identity | sympy.MatrixBase):
        return matrix[0, 0]
    value, pending = sympy.S.One, []
    for factor in matrix.args if isinstance(matrix, sympy.MatMul) else (matrix,):
        if not factor.is_Matrix:
            value *= factor
        elif factor.shape[1] != 1:
            pending.append(factor)
        else:
            whole = product(*pending, factor)
            value *= Scalar(whole) if pending or factor.is_symbol else as_scalar(whole)
            pending = []
    return value


def degree(polynomial: Expr, variable: Expr) -> int:
    """Like ``sympy.degree``, which takes seconds to expand a large equation."""
    return int(Ring([polynomial], variables=[variable]).fraction(polynomial)[0].degrees()[0])


def solved(equation: Eq | Expr, unknown: Expr) -> Expr:
    """Solve an equation that is linear in the unknown once its fractions are cleared."""
    residual = equation.lhs - equation.rhs if isinstance(equation, Eq) else equation
    ring = Ring([residual], variables=[unknown])
    constant, slope = coefficients_in(ring.fraction(residual)[0], 0)
    shared = constant.gcd(slope)
    return factored(ring.to_expr(-constant / shared)) / factored(ring.to_expr(slope / shared))
