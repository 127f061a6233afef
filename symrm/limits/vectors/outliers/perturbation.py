"""A self-adjoint matrix as B + U·C·U*, and the small matrix that counts its outliers.

Let Q(x) = U*·(B − x)⁻¹·U in a gap of the bulk, and C = W·J·W* with a diagonal J of signs. Then x is
an eigenvalue just where K(x) = J + W*·Q(x)·W is singular, with the same multiplicity. K increases
with x, so the outliers between two points are as many as K loses negative eigenvalues.

A term of infinite strength on a line U·l adds the column l to W, and a 0 to J.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Rational, Symbol

from symrm.errors import InputError, UnsupportedError
from symrm.exact import sparse
from symrm.exact.formulas.formula import bare, holds_guard
from symrm.exact.numbers import as_substitution
from symrm.exact.state import FLOAT_BITS, cached_property
from symrm.laws import Law
from symrm.laws.symbolic.regions import points_between
from symrm.limits.fixed.equivalent import FixedPointSystem
from symrm.limits.fixed.model import irrational_part
from symrm.limits.fixed.position import has_exact_spectrum, in_random_position
from symrm.limits.planner import FORM_FOR_NUMBERS, LAW, TRACE, Planner
from symrm.limits.rewriting import holds
from symrm.limits.scaling import limit_expressions
from symrm.limits.traces.quantities import Trace
from symrm.limits.vectors.bulk import Sides
from symrm.limits.vectors.expansion import Direction
from symrm.limits.vectors.forms import Form, form, has_invariant_letters
from symrm.limits.vectors.growth import graded_terms
from symrm.limits.vectors.rounding import is_short, without_floats
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    MatrixFunction,
    holds_fixed,
    holds_profile,
)
from symrm.matrices.fixed import fixed_letters
from symrm.matrices.scalars import conjugate
from symrm.numerics.arrays import ComplexArray, FloatArray

#: The point at which the resolvent of the bulk is taken.
POINT = sympy.Dummy("z", real=True)

_ASYMMETRY = 1e-9  # in C, over its largest entry, that rounding does not explain


@dataclass(frozen=True)
class Perturbation:
    """The bulk B, some `directions` as the columns of U, and C.

    Attributes
    ----------
    lines : sympy.ImmutableMatrix
        The columns l of the terms that grow with n.
    is_exact : bool
        Whether no number in it has been rounded.
    guards : tuple
        The formulas behind C, which refuse values at which they do not hold.
    values : tuple
        Pairs of a symbol and its value. The symbols stay in the expressions, whose pencils then
        serve all values.
    order : Expr
        The outliers of the whole matrix are these times n**order.
    """

    bulk: Matrix
    directions: tuple[Direction, ...]
    coefficients: sympy.ImmutableMatrix
    lines: sympy.ImmutableMatrix
    is_exact: bool
    planner: Planner
    guards: tuple[Expr, ...] = ()
    values: tuple[tuple[Symbol, Expr], ...] = ()
    order: Expr = sympy.S.Zero

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def free_symbols(self) -> set[Symbol]:
        words = (x.word.free_symbols for x in self.directions if not isinstance(x, int))
        scalars = self.coefficients.free_symbols | self.lines.free_symbols
        held = set(self.bulk.free_symbols).union(scalars, *words)
        return held - dict(self.values).keys()

    def subs(self, values: Mapping[Symbol, Expr]) -> Perturbation:
        """Give values to symbols, or raise an `InputError` if the bulk cannot have them."""
        given = as_substitution(values, self.free_symbols)
        moved = replace(self, values=(*self.values, *given.items()))
        self.bulk.subs(dict(moved.values))
        if not moved.free_symbols:
            _ = moved.law
        return moved

    @cached_property
    def law(self) -> Law:
        """That of the bulk."""
        return self.planner.answer(LAW, self.bulk.subs(dict(self.values)))

    @cached_property
    def signature(self) -> Hashable:
        """Equal for two perturbations that have the same outliers, though not the same vectors."""
        forms = self.forms(self.directions, self.directions)
        return self.bulk, self.coefficients, self.lines, tuple(forms.items())

    def forms(
        self, lefts: Sequence[Direction], rights: Sequence[Direction], power: int = 1
    ) -> dict[tuple[int, int], Form]:
        """Return the entries of lefts*·(B − z)^−power·rights that are not plainly 0."""
        resolvent, found = (self.bulk - POINT).inv() ** power, {}
        for (i, x), (j, y) in product(enumerate(lefts), enumerate(rights)):
            if not (isinstance(x, int) or isinstance(y, int)):
                found[i, j] = form(x, y, resolvent)
            elif x == y:
                level = level_of(self.planner.answer(LAW, self.bulk))
                found[i, j] = Form((level - POINT) ** -power, Identity(self.bulk.shape[0]))
        return {place: own for place, own in found.items() if own is not None}

    # In floats, once the symbols have values

    @cached_property
    def _small(self) -> ComplexArray:
        return np.array(self.coefficients.xreplace(dict(self.values)).evalf(20), complex)

    def is_defined(self) -> bool:
        """Tell whether the roots and inverses behind C exist, as √(1 + θ) does for θ ≥ −1."""
        try:
            for guard in self.guards:
                guard.subs(dict(self.values))
        except InputError:
            return False
        small = self._small
        return bool(np.abs(small - small.conj().T).max() <= _ASYMMETRY * np.abs(small).max())

    @cached_property
    def _factors(self) -> tuple[ComplexArray, FloatArray]:
        """W, and the diagonal of J."""
        weights, basis = np.linalg.eigh(self._small)
        lines = np.array(self.lines.xreplace(dict(self.values)).evalf(20), complex)
        factor = np.c_[basis * np.sqrt(np.abs(weights)), lines.reshape(self.lines.shape)]
        return factor, np.r_[np.where(weights < 0, -1.0, 1.0), np.zeros(self.lines.cols)]

    def negatives_at_infinity(self, side: int) -> int:
        """Count the negative eigenvalues of K far to the left (−1) or right, where Q is −U*·U/x."""
        return int(np.count_nonzero(self._factors[1] < 0) + self.lines.cols * (side > 0))

    def levels(self, x: Expr | float) -> FloatArray:
        """Return the eigenvalues of K(x), in order."""
        return np.asarray(np.linalg.eigvalsh(self._secular(x)), float)

    def weight_on(self, x: Expr, multiplicity: int, vector: Mapping[Direction, Expr]) -> float:
        """Return the squared norm of a vector's projection on the eigenspace of an outlier.

        The eigenvectors are (B − x)⁻¹·U·W·y, for y in the kernel of K(x).
        """
        levels, basis = np.linalg.eigh(self._secular(x))
        kernel = self._factors[0] @ basis[:, np.argsort(np.abs(levels))[:multiplicity]]
        weights = np.array([complex(c.xreplace(dict(self.values))) for c in vector.values()])
        products = kernel.conj().T @ self._in_floats(self.directions, tuple(vector), x) @ weights
        gram = kernel.conj().T @ self._in_floats(self.directions, self.directions, x, 2) @ kernel
        return float(np.vdot(products, np.linalg.solve(gram, products)).real)

    def forms_at(self, x: Expr | float) -> ComplexArray:
        """Return Q(x). C may still have symbols."""
        return self._in_floats(self.directions, self.directions, x)

    def _secular(self, x: Expr | float) -> ComplexArray:
        factor, signs = self._factors
        return np.asarray(np.diag(signs) + factor.conj().T @ self.forms_at(x) @ factor)

    def _in_floats(
        self, lefts: Sequence[Direction], rights: Sequence[Direction], x: Any, power: int = 1
    ) -> ComplexArray:
        point = (
            x if isinstance(x, Rational) else Rational(x.evalf(30) if isinstance(x, Expr) else x)
        )
        values, found = (*self.values, (POINT, point)), np.zeros((len(lefts), len(rights)), complex)
        forms = self.forms(lefts, rights, power)
        forms = {(i, j): own for (i, j), own in forms.items() if lefts is not rights or i <= j}
        matrices = tuple(dict.fromkeys(own.matrix for own in forms.values()))
        # The forms are computed once for all the values of symbols that they do not hold.
        held = tuple(pair for pair in values if any(pair[0] in x.free_symbols for x in matrices))
        traces = dict(zip(matrices, _traces_at(matrices, held, self.planner), strict=True))
        for (i, j), own in forms.items():
            found[i, j] = complex(own.weight.xreplace(dict(values))) * traces[own.matrix]
        return found + np.triu(found, 1).conj().T if lefts is rights else found


@lru_cache(maxsize=512)
def _traces_at(
    matrices: tuple[Matrix, ...], values: tuple[tuple[Symbol, Expr], ...], planner: Planner
) -> list[complex]:
    """Beside fixed matrices, one solution of the scalar equations serves all of them."""
    if matrices and all(_has_scalar_equations(x, planner) for x in matrices):
        system = FixedPointSystem(tuple(x.subs(dict(values)) for x in matrices), (), planner)
        return [*map(complex, system.numbers())]
    return [_trace_at(x, dict(values), planner) for x in matrices]


@lru_cache(maxsize=128)
def _has_scalar_equations(matrix: Matrix, planner: Planner) -> bool:
    if not holds_fixed(matrix) or irrational_part(matrix) or holds_profile(matrix):
        return False
    return rational_form(matrix, planner) is None


def _trace_at(matrix: Matrix, given: Mapping[Symbol, Expr], planner: Planner) -> complex:
    if (plain := rational_form(matrix, planner)) is None or not holds(plain, Inverse):
        return complex(planner.answer(TRACE, matrix.subs(given)))
    trace = Trace(plain, planner)
    return complex(trace.value([given[symbol] for symbol in trace.symbols], FLOAT_BITS))


@lru_cache(maxsize=128)
def rational_form(matrix: Matrix, planner: Planner) -> Matrix | None:
    """Return a rational limit expression with the same trace, if there is one."""
    if holds_fixed(matrix) and all(map(has_exact_spectrum, fixed_letters(matrix))):
        matrix = in_random_position(matrix) or matrix
    if not has_invariant_letters(matrix):
        return None
    plain = planner.form(FORM_FOR_NUMBERS, limit_expressions(matrix)[matrix]).matrix
    return None if holds(plain, MatrixFunction) else plain


def level_of(law: Law) -> Expr:
    """Return a point of the spectrum. B takes it on the further coordinates, to keep its gaps."""
    if law.free_symbols:
        raise UnsupportedError(
            "A block matrix with a few rows of its own has outliers here only if its bulk has no "
            "symbols. Give those values."
        )
    if support := law.exact_support():
        return next(points_between(*support[0]))
    return next(iter(law.exact_atoms))


def perturbations(matrix: Matrix, bulk: Matrix, planner: Planner) -> list[Perturbation]:
    """Return those that give the outliers: beside the bulk, and beside 0 for each order in n."""
    sides = Sides(matrix)
    terms, lines, growing = graded_terms(matrix, sides, planner)
    for k in range(sides.count(matrix.shape[0])):
        sparse.add_to(terms, {k: {k: -level_of(planner.answer(LAW, bulk))}})
    found = _groups(matrix, bulk, terms, lines, planner)
    for order, own in growing.items():
        found += [replace(x, order=order) for x in _groups(matrix, 0 * bulk, own, [], planner)]
    return found


def _groups(
    matrix: Matrix, bulk: Matrix, terms: sparse.Rows, lines: list[sparse.Vector], planner: Planner
) -> list[Perturbation]:
    """Split terms of finite rank into groups between which C, L·L* and Q vanish."""
    directions = tuple({**terms, **sparse.transposed(terms), **dict(ChainMap(*lines))})
    size, zero = len(directions), sympy.S.Zero
    entries = [terms.get(x, {}).get(y, zero) for x, y in product(directions, directions)]
    rough = sympy.Matrix(size, size, [*map(bare, entries)])
    columns = sympy.Matrix(size, len(lines), lambda i, k: bare(lines[k].get(directions[i], zero)))
    is_rounded = rough.has(sympy.Float) or columns.has(sympy.Float)
    small, columns = (x.applyfunc(without_floats).as_immutable() for x in (rough, columns))
    # The vectors may depend on each other, so C need not be as symmetric as the matrix is.
    small = (small + small.T.applyfunc(conjugate)) / 2
    whole = Perturbation(bulk, directions, small, columns, True, planner)
    forms = whole.forms(directions, directions)
    numbers = sympy.Tuple(*small, *columns, *(own.weight for own in forms.values()))
    is_exact = not is_rounded and (not holds_fixed(matrix) or is_short(numbers))
    # At a whole size, a constant such as π comes from an activation, whose terms hold to O(1/size).
    is_exact &= not (holds_fixed(matrix) and numbers.has(sympy.NumberSymbol))

    def is_linked(i: int, j: int) -> int:
        on_one_line = any(columns[i, k] * columns[j, k] for k in range(len(lines)))
        return int((i, j) in forms or small[i, j] != 0 or on_one_line)

    found = []
    for places in sympy.Matrix(size, size, is_linked).connected_components():
        own = [entries[i * size + j] for i, j in product(places, places)]
        guards = tuple(x for x in own if x.free_symbols and holds_guard(x))
        held = [k for k in range(len(lines)) if any(columns[places, k])]
        parts = tuple(directions[k] for k in places), small[places, places], columns[places, held]
        found.append(Perturbation(bulk, *parts, is_exact, planner, guards))
    return [own for own in found if any(own.coefficients) or own.lines.cols]
