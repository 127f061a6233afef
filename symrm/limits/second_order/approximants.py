"""Products of several functions, each of one random matrix, as polynomials.

Each function is replaced by its Chebyshev series on the spectrum. The words of that polynomial are
few, about the product of the lengths of the series, and exact arithmetic lets nothing cancel badly.
"""

import numpy as np
import sympy
from sympy import Rational

from symrm.laws import Discrete
from symrm.laws.value import VARIABLE
from symrm.limits.functions.forms import in_one_argument
from symrm.limits.planner import Planner
from symrm.limits.rewriting import holds
from symrm.limits.second_order.contours.ellipses import smooth_series
from symrm.limits.second_order.statistics import is_polynomial
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Haar, Invariant, Letter, leaves
from symrm.matrices.expression import Inverse, Matrix, MatrixFunction, Sum, walk
from symrm.matrices.expression.functions import ScalarFunction
from symrm.matrices.symmetry import is_self_adjoint

_MOST_TERMS = 24  # of one series; with more, poles are quicker
_ROUNDING = 1e-15  # share of the largest term below which one is 0, as by symmetry


def with_polynomials(matrix: Matrix, planner: Planner) -> Matrix:
    """Replace those functions and inverses in a limit expression that have short series."""
    if is_polynomial(matrix):
        return matrix
    if matrix.is_square and len(leaves(matrix)) == 1 and not matrix.free_symbols:
        base, formula = in_one_argument(matrix)
        if base is not None and _has_exact_words(base):
            return _polynomial(ScalarFunction(formula), base, planner) or matrix
    if isinstance(matrix, Inverse | MatrixFunction):
        return matrix
    return matrix.rebuild([with_polynomials(child, planner) for child in matrix.children])


def _has_exact_words(base: Matrix) -> bool:
    """Tell whether its powers have few words, which G + G* has not, and exact ones.

    The orthogonal polynomials of a law whose moments are floats would lose all their digits.
    """
    (leaf,) = leaves(base).values()
    letters = {x for x in walk(base) if isinstance(x, Letter)}
    if len(letters) > 1 and holds(base, Sum) and not isinstance(leaf, Haar):
        return False
    is_exact = not isinstance(leaf, Invariant) or isinstance(leaf.law, Discrete)
    return is_exact and is_polynomial(base) and is_self_adjoint(base) and not holds(base, Block)


def _polynomial(f: ScalarFunction, base: Matrix, planner: Planner) -> Matrix | None:
    law = planner.law(base)
    ends = [float(x) for x in (*np.ravel(law.support()), *law.atoms())]
    series = smooth_series(f, min(ends), max(ends)) if min(ends) < max(ends) else None
    if series is None or len(series) > _MOST_TERMS:
        return None
    series[np.abs(series) < _ROUNDING * np.abs(series).max()] = 0
    left, right = Rational(min(ends)), Rational(max(ends))
    x = sympy.Poly((2 * VARIABLE - left - right) / (right - left), VARIABLE)
    later = last = x * 0
    for term in series[:0:-1]:  # Clenshaw's recurrence
        later, last = 2 * x * later - last + Rational(term), later
    terms, found = (x * later - last + Rational(series[0])).all_coeffs()[::-1], 0 * base
    for start in reversed(range(0, len(terms), 2)):  # Horner's rule, in pairs to halve its depth
        found = found * base**2 + sum(c * base**k for k, c in enumerate(terms[start : start + 2]))
    return found
