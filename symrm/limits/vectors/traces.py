"""What the terms of finite rank add to a normalised trace.

Bounded terms add nothing to that of a large matrix. Quadratic forms and large terms such as u·uᵀ
do. Whole sizes show no orders in n, so there the terms count as they are at those sizes.
"""

import random
from functools import partial
from math import inf, prod
from typing import NoReturn

import sympy
from sympy import Expr

from symrm.dyson.examples import example_values
from symrm.errors import InputError, UnsupportedError
from symrm.exact.fields import Quotient
from symrm.exact.formulas.formula import exact_number, guarded
from symrm.exact.rounding import in_floats
from symrm.exact.symbols import n
from symrm.limits.finite_rank import MEAN_SHIFT, combines_forms
from symrm.limits.fixed.law_rules import fixed_root
from symrm.limits.fixed.model import is_random
from symrm.limits.planner import Planner
from symrm.limits.positivity import gram_factor, is_plainly_positive
from symrm.limits.scaling import order_in_n, require_sizes_in_n
from symrm.limits.vectors.bulk import Sides, bulks
from symrm.limits.vectors.expansion import (
    Expansion,
    FunctionOfBulkError,
    expanded,
    form_key,
    has_large_terms,
    is_random_form,
)
from symrm.limits.vectors.forms import Vector, form, inner_product, mean
from symrm.limits.vectors.outliers.gaps import in_lowest_terms
from symrm.limits.vectors.rounding import denoised, is_short
from symrm.limits.vectors.scalars import NoLimitError
from symrm.matrices.ensembles import Gaussian
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    fold,
    holds_fixed,
    walk,
)
from symrm.matrices.fixed import fixed_letters
from symrm.matrices.sampling.sizes import grows

_LARGE = 1000  # stands for a size that is a symbol


def finite_rank_trace(matrix: Matrix, planner: Planner, sides: Sides, typed: Matrix) -> Expr:
    """Return what the terms of finite rank add to the trace of the bulk. Errors name `typed`."""
    require_sizes_in_n(matrix)
    try:
        if not grows(matrix):
            return _tidy(expanded(partial(added_trace, matrix), planner, sides), matrix)
        excess = order_in_n(matrix) - int(matrix.shape[0].has(n))
        if excess <= 0 and not has_large_terms(matrix, sides):
            try:
                return _tidy(expanded(partial(added_trace, matrix), planner, sides), matrix)
            except FunctionOfBulkError:
                if excess == 0:
                    raise
                return sympy.S.Zero
        found = expanded(partial(added_trace, matrix), planner, sides, fluctuate=True)
        return _tidy(found, matrix)
    except NoLimitError as error:
        _refuse(matrix, typed, str(error))


def require_concentration(matrix: Matrix, planner: Planner, typed: Matrix) -> None:
    """Refuse a trace at whole sizes that the limits of its forms do not give."""
    require_sizes_in_n(matrix)
    try:
        if grows(matrix) or _concentrates(matrix, planner):
            return
        reason = (
            "does not concentrate, since it multiplies or inverts quadratic forms whose "
            "fluctuations are as large as their means"
        )
    except NoLimitError as error:
        reason = str(error)
    _refuse(matrix, typed, reason)


def _refuse(matrix: Matrix, typed: Matrix, reason: str) -> NoReturn:
    advice = "rm.sample takes it as it is."
    if order_in_n(matrix) > 0:
        advice = "For Gaussian vectors, u.T*A*u/n and u*u.T/n are of order 1."
    raise InputError(f"A trace needs a limit, but that of {typed} {reason}. {advice}") from None


def have_one_trace(first: Matrix, second: Matrix, planner: Planner) -> bool:
    """Tell whether two expressions with one bulk differ by terms that add nothing to the trace.

    Whole sizes are read as growing, with the norms kept.
    """

    def vanishes(expansion: Expansion) -> bool:
        scalars, size = expansion.scalars, first.shape[0]
        total = expansion.trace(expansion.split(first - second).terms)
        total /= scalars.root**2 if expansion.sides.large(size) else scalars.one
        return not total or bool(scalars.order(total) < 0 and scalars.limit(total) == 0)

    try:
        return expanded(vanishes, planner, Sides(first, second), fluctuate=True)
    except (NoLimitError, InputError, UnsupportedError):  # as for exp of a term that grows
        return False


def added_trace(matrix: Matrix, expansion: Expansion) -> Expr:
    scalars = expansion.scalars
    return scalars.limit(expansion.trace(expansion.split(matrix).terms) / scalars(matrix.shape[0]))


def _tidy(value: Expr, matrix: Matrix) -> Expr:
    if value.has(sympy.Float) or (fixed_letters(matrix) and not is_short(value)):
        return in_floats(value)
    return exact_number(in_lowest_terms(value)) if value.is_number else guarded(value)


class _Deviated(Expansion):
    """Each form is a number, about `side` standard deviations from its limit."""

    def __init__(self, side: int, planner: Planner, sides: Sides, room: int, _: bool) -> None:
        super().__init__(planner, sides, room, fluctuate=False)
        self._side = side
        self._draws: dict[object, float] = {}
        self._generator = random.Random(0)

    def _form(self, left: Vector, right: Vector) -> Quotient:
        found = form(left, right)
        value = 0 if found is None else complex(self.value(found))
        if self._side and is_random_form(left, right):
            draw = self._draws.setdefault(form_key(left, right), self._generator.uniform(0.5, 1.5))
            value += self._side * draw * self._variance(left, right) ** 0.5
        return self.scalars(denoised(value))

    def _variance(self, left: Vector, right: Vector) -> float:
        """That of a*·M·b is about a*·M·a times b*·M·b over the size, for a positive M.

        For any other it is taken to be that for vectors in generic position.
        """
        word = left.word.H * right.word
        if gram_factor(word, _if_positive) is None:
            square = complex(mean(word * word.H, self.planner))
            return abs(square) * _squared_norm(left) * _squared_norm(right) / int(word.shape[1])
        one = Identity(word.shape[0])
        forms = (form(Vector(one, x.column), Vector(word, x.column)) for x in (left, right))
        return abs(prod(complex(self.value(x)) if x else 0 for x in forms)) / int(word.shape[1])


def _if_positive(piece: Matrix) -> Matrix | None:
    if is_random(piece) or not holds_fixed(piece):
        return piece if is_plainly_positive(piece) else None
    return fixed_root(piece)


def _squared_norm(vector: Vector) -> float:
    column = vector.column
    if column.letter.is_fixed:
        return float(inner_product(column, column) or 0)
    return float(column.letter.shape[0]) if isinstance(column.letter.ensemble, Gaussian) else 1


def _most_forms(matrix: Matrix, sides: Sides) -> float:
    """Return how many quadratic forms a term of the trace may multiply: one at each short side."""

    def is_cut(part: Matrix) -> bool:
        return sides.count(part.shape[0]) > 0

    def inside(node: Matrix, counts: list[float]) -> float:
        match node:
            case Product():
                return sum(counts) + sum(map(is_cut, node.factors[1:]))
            case Power():
                return node.exponent * counts[0] + (node.exponent - 1) * is_cut(node)
            case Inverse() | MatrixFunction() if sides.holds_vectors(node):
                return inf
        return max(counts, default=0)

    return float(fold(matrix, inside) + is_cut(matrix))


def _concentrates(matrix: Matrix, planner: Planner) -> bool:
    """Tell whether a trace at whole sizes owes little to squares of fluctuations; (aᵀZb)² fails."""
    if not all(letter.is_given for letter in fixed_letters(matrix)):
        if not combines_forms(matrix):
            return True
        raise UnsupportedError(
            f"With unspecified matrices a trace is linear in quadratic forms, but {matrix} "
            f"multiplies or inverts random ones. Combine the traces of the single forms."
        )
    if _most_forms(matrix, Sides(matrix)) <= 1:
        return True
    sizes = {s: _LARGE for node in walk(matrix) for size in node.shape for s in size.free_symbols}
    numeric = matrix.subs(sizes) if sizes else matrix
    numeric = numeric.subs(next(example_values(numeric, 1)))
    sides = Sides(numeric)

    def at(side: int) -> complex:
        kind = partial(_Deviated, side)
        return complex(expanded(partial(added_trace, numeric), planner, sides, kind=kind))

    low, middle, high = map(at, (-1, 0, 1))
    bulk = bulks(numeric, sides)[numeric]
    total = middle + (0 if bulk is None else complex(mean(bulk, planner)))
    return abs((low + high) / 2 - middle) <= MEAN_SHIFT * max(abs(total), abs(high - low) / 2)
