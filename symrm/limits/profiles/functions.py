"""Functions of matrices with variance profiles, as sums of resolvents.

An average is linear in each factor of a product, and f(A) ≈ Σ w·(A − z)⁻¹ on the spectrum of A.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.inverses.grids import exact_point
from symrm.errors import AccuracyError, NoMomentsError
from symrm.exact.numbers import require_numeric
from symrm.exact.size_limits import Limit
from symrm.exact.symbols import n
from symrm.laws.value import VARIABLE
from symrm.limits.fixed.model import irrational_part
from symrm.limits.functions.forms import gathered, in_one_argument, is_nested, products, words
from symrm.limits.planner import LAW, Planner
from symrm.limits.profiles.inverses import is_chain, poles_of
from symrm.limits.profiles.model import ProfileModel, without_profiles
from symrm.limits.rewriting import rewritten
from symrm.limits.scaling import order_in_n
from symrm.limits.vectors.laws import with_outliers
from symrm.matrices.expression import Matrix, MatrixFunction, Power, Product, Scaled, Sum, multiply
from symrm.matrices.expression.functions import ScalarFunction
from symrm.progress import progress

PRODUCTS = Limit("profile_products", 1_000, "number of products of resolvents with a profile")


def as_function(matrix: Matrix) -> tuple[Matrix, Expr] | None:
    """Return B and f with matrix = f(B), if that takes a random function out."""
    if not isinstance(irrational_part(matrix), MatrixFunction):
        return None
    base, formula = in_one_argument(matrix)
    if base is None or (irrational_part(base) and formula.is_rational_function(VARIABLE)):
        return None
    return _of_order_one(base, formula)


def _of_order_one(base: Matrix, formula: Expr) -> tuple[Matrix, Expr]:
    """A base has lost its coefficient, which may be the power of n that keeps it bounded."""
    unit = n ** -order_in_n(without_profiles(base))
    return base * unit, formula.xreplace({VARIABLE: VARIABLE / unit})


def _with_bounded_argument(node: Matrix) -> Matrix:
    if not isinstance(node, MatrixFunction):
        return node
    base, formula = _of_order_one(node.matrix, node.f.formula)
    return node if base == node.matrix else MatrixFunction(ScalarFunction(formula), base)


def by_resolvents(
    matrix: Matrix, planner: Planner, average: Callable[[Matrix], Any], *, is_trace: bool = False
) -> Any:
    """Return an average of an expression, from those of rational ones."""
    if irrational_part(matrix) is None:
        return average(matrix)
    require_numeric(matrix.free_symbols, "A function of a matrix with a variance profile")
    terms = [whole := gathered(matrix)]
    if is_trace and not is_nested(whole):  # functions may then meet round the end
        terms = [coefficient * multiply(*factors) for coefficient, factors in words(whole)]
    return sum(
        _of_product(coefficient, factors, planner, average)
        for term in terms
        for coefficient, factors in products(term, _is_factor)
    )


def _is_factor(node: Matrix) -> bool:
    """Tell whether it is a function, or an inverse or a block matrix that holds one."""
    return not isinstance(node, Sum | Product | Scaled | Power) and bool(irrational_part(node))


def _of_product(
    coefficient: Expr,
    factors: tuple[Matrix, ...],
    planner: Planner,
    average: Callable[[Matrix], Any],
) -> Any:
    found = {k: as_function(x) for k, x in enumerate(factors) if _is_factor(x)}
    nodes = {k: MatrixFunction(ScalarFunction(x[1]), x[0]) for k, x in found.items() if x}
    factors = tuple(rewritten(x, _with_bounded_argument) for x in factors)
    whole = coefficient * multiply(*(nodes.get(k, x) for k, x in enumerate(factors)))
    try:
        if not nodes or is_chain(ProfileModel(whole).limit):
            return average(whole)
        return _pole_by_pole(whole, coefficient, factors, nodes, planner, average)
    except NoMomentsError:
        if not nodes:
            raise
        raise AccuracyError(
            f"The average of {whole} was not found: an inverse is unbounded, or a function is "
            f"too rough on the spectrum. Add a ridge, or smooth the function."
        ) from None


def _pole_by_pole(
    whole: Matrix,
    coefficient: Expr,
    factors: tuple[Matrix, ...],
    nodes: dict[int, MatrixFunction],
    planner: Planner,
    average: Callable[[Matrix], Any],
) -> Any:
    """Beside a Haar or an invariant matrix, or blocks, each product has a pencil of its own."""
    is_real = whole.H == whole.T
    choices: list[list[tuple[complex, Matrix]]] = [[(1, factor)] for factor in factors]
    for k, node in nodes.items():
        base, is_halved = node.matrix, is_real and k == min(nodes)
        law = with_outliers(planner).answer(LAW, base)
        sums = poles_of(node, law, len(nodes), base, is_halved=is_halved)
        choices[k] = [(w, (base - exact_point(z)).inv()) for z, w in zip(*sums, strict=True)]
    PRODUCTS.require(size := math.prod(map(len, choices)), "Ask for fewer or smoother functions.")
    total = 0 if size else average(sympy.S.Zero * whole)
    for choice in progress(product(*choices), "Resolvents", size):
        weights, own = zip(*choice, strict=True)
        total = total + math.prod(weights) * average(coefficient * multiply(*own))
    return np.real(total) if is_real else total
