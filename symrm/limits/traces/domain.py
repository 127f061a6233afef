"""The values of its symbols for which the closed form of a trace holds."""

from contextlib import suppress

import sympy
from sympy import Expr
from sympy.logic.boolalg import Boolean

from symrm.errors import AccuracyError, InputError, SizeLimitError, UnsupportedError
from symrm.exact.formulas.cases import Cases, Sign, within
from symrm.exact.formulas.opaque import Call, Sealed
from symrm.exact.symbols import n
from symrm.laws import Discrete, Law, MarchenkoPastur, Semicircle
from symrm.limits.positivity import inverses_have_ridges, is_plainly_positive
from symrm.limits.rewriting import split_constant
from symrm.limits.scaling import displayed
from symrm.matrices.ensembles import Gaussian, Invariant, Letter, Wigner, Wishart, leaves
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    Product,
    Sum,
    split_coefficient,
    split_exponent,
    walk,
)


def where_inverses_exist(formula: Expr, matrix: Matrix, held: Expr, has_ridges: bool) -> Expr:
    """Return the meaning of a closed form that was found for positive values of the symbols.

    For those it holds where the inverses exist. For others the numerical trace, `held`, answers.
    """
    inverted = [x.matrix for x in walk(matrix) if isinstance(x, Inverse) and x.free_symbols]
    inverted = [part for part in inverted if not _has_only_poles(part)]
    for part in () if has_ridges else inverted:
        exists = sympy.true if inverses_have_ridges(part.inv()) else is_invertible(part)
        if exists is None:
            exists = Sign(Call.of(_has_value, type(held), held.args[0], at=held.args[1:]), ">")
        formula = within(formula, exists, f"0 outside the spectrum of {displayed(part)}")
    symbols = set().union(*(part.free_symbols for part in inverted))
    signs = (Sign(symbol, "<=" if symbol.is_nonpositive else ">=") for symbol in symbols)
    return Cases(formula, sympy.And(*signs), held)


def _has_only_poles(matrix: Matrix) -> bool:
    """Tell whether it has finitely many eigenvalues, so that its inverse fails at poles alone."""
    laws = [getattr(leaf, "law", None) for leaf in leaves(matrix).values()]
    return len(laws) <= 1 and all(isinstance(law, Discrete) for law in laws)


def _has_value(kind: type, trace: Sealed, *values: Expr) -> int:
    try:
        kind(trace, *values).evalf()
    except SizeLimitError:
        raise
    except (AccuracyError, InputError):
        return 0
    return 1


def is_invertible(matrix: Matrix) -> Boolean | None:
    """Return the condition for 0 to lie outside the spectrum, if the form of a matrix shows it."""
    matrix = split_exponent(split_coefficient(matrix)[1])[0]
    if isinstance(matrix, Inverse) or _has_only_poles(matrix):
        return sympy.true
    constant, rest = split_constant(matrix)
    factor, rest = split_coefficient(rest)
    if (law := _law_of(rest)) is not None and not (constant / factor).has(sympy.I):
        with suppress(UnsupportedError):
            return _is_outside(law, -constant / factor)
    if isinstance(matrix, Product) and all(x.shape == matrix.shape for x in matrix.factors):
        return _all_invertible(*matrix.factors)
    if isinstance(matrix, Product):
        return _has_full_rank(matrix)
    if isinstance(matrix, Sum):
        # Free Wishart matrices have an invertible sum if their samples together exceed the size.
        pairs = [split_coefficient(term) for term in matrix.terms]
        laws = [
            _law_of(term) if c.is_positive or (c.is_Symbol and not c.is_nonpositive) else None
            for c, term in pairs
        ]
        ranks = [1 / law.ratio for law in laws if isinstance(law, MarchenkoPastur)]
        if len(ranks) == len(laws) == len(leaves(matrix)):
            return Sign(sum(ranks) - 1, ">")
    return None


def _all_invertible(*matrices: Matrix) -> Boolean | None:
    conditions = [is_invertible(matrix) for matrix in matrices]
    return None if any(x is None for x in conditions) else sympy.And(*conditions)


def _has_full_rank(matrix: Product) -> Boolean | None:
    """Return the condition for A·Z·P·Z*·B, with a Gaussian Z that stands nowhere else."""
    factors = matrix.factors
    places = [k for k, x in enumerate(factors) if x.shape[0] != x.shape[1]]
    if len(places) != 2:
        return None
    first, last = places
    data, middle = factors[first], factors[first + 1 : last]
    if _law_of(data * factors[last]) is None or not all(map(is_plainly_positive, middle)):
        return None
    # A symbolic weight in the middle could cost it rank without a pole to show it.
    if len(middle) > 1 or any(x.free_symbols - data.free_symbols for x in middle):
        return None
    if any(isinstance(x, Invariant) and x.law.mass_at_zero() != 0 for x in middle):
        return None
    others = _all_invertible(*factors[:first], *middle, *factors[last + 1 :])
    rows, cols = data.shape
    return None if others is None else others & Sign(cols / rows - 1, ">")


def _law_of(matrix: Matrix) -> Law | None:
    """Return the law of one letter, or of a Gaussian matrix times its adjoint."""
    match matrix:
        case Wigner():
            return Semicircle()
        case Wishart():
            return MarchenkoPastur(matrix.ratio)
        case Invariant():
            return matrix.law
        case Product((Letter() as data, adjoint)) if adjoint == data.H:
            if isinstance(data.ensemble, Gaussian):
                rows, cols = data.shape
                return MarchenkoPastur(rows / cols, cols.xreplace({n: 1}))
    return None


def _is_outside(law: Law, point: Expr) -> Boolean:
    if isinstance(law, MarchenkoPastur):  # its support is slow to derive, beside a short trace
        ratio, place = law.ratio, point / law.variance
        if place == 0:
            return Sign(1 - ratio, ">")
        return Sign((place - 1 - ratio) ** 2 - 4 * ratio, ">=")
    # The value at an edge or an atom is the formula's limit, or a pole.
    gaps = (Sign(low - point, ">=") | Sign(point - high, ">=") for low, high in law.exact_support())
    return sympy.And(*gaps)
