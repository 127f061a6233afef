"""The rules for a Brown measure: those with an exact answer first, and then the pencil."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from typing import Any

import sympy
from sympy import Expr

from symrm.errors import NotALawError
from symrm.exact.symbols import n
from symrm.laws import Cauchy, Discrete, Law, Semicircle
from symrm.laws.value import VARIABLE
from symrm.limits import forms
from symrm.limits.brown.branches import OnBranches
from symrm.limits.brown.curve import OnCurve
from symrm.limits.brown.ellipse import Ellipse
from symrm.limits.brown.graph import on_curve
from symrm.limits.brown.invariance import as_r_diagonal, is_elliptic, second_moments
from symrm.limits.brown.measure import LIMIT_BROWN, BrownMeasure
from symrm.limits.brown.mixture import Mixture
from symrm.limits.brown.parameters import as_functions, is_unitary
from symrm.limits.brown.radial import Radial
from symrm.limits.brown.reducible import reduction
from symrm.limits.brown.solved.circles import with_symmetry
from symrm.limits.brown.solved.pencil import FromPencil
from symrm.limits.existence import require_defined
from symrm.limits.functions import rules as functions
from symrm.limits.planner import LIMIT_LAW, Keeps, Plan, Planner, Question, Route, rule
from symrm.limits.rewriting import as_function, holds, replaced, split_constant
from symrm.limits.roots.letters import with_root_letters
from symrm.limits.scaling import LEADING_ORDER, displayed, limit_expressions
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Haar, Letter, Wigner, leaves
from symrm.matrices.expression import (
    Entrywise,
    Identity,
    Matrix,
    MatrixFunction,
    Product,
    Sum,
    Zero,
    identical,
    multiply,
    split_coefficient,
    walk,
)
from symrm.matrices.scalars import conjugate

#: The point of the unit circle that the Cayley transform sends to ∞. Any without an atom will do.
_POLE = (5 + 12 * sympy.I) / 13
_CAYLEY = (VARIABLE - sympy.I) / (VARIABLE + sympy.I)

ON_A_CURVE = (
    "It is a function of the matrix below, which has a real spectrum, so it lies on a curve."
)
TRIANGULAR = "It is block triangular, so it has the eigenvalues of its diagonal blocks."
DOUBLED_PENCIL = (
    "With L its pencil, the transform is a corner of the solution of the Dyson equation of "
    "[[0, L − z], [(L − z)*, 0]], and the density is a derivative of that."
)


def _route(
    make: Callable[..., BrownMeasure], matrix: Matrix, planner: Planner, *parts: Plan[Any]
) -> Route:
    return Route(lambda *answers: make(*answers).named(displayed(matrix), planner), parts)


@rule(LEADING_ORDER, keeps=Keeps.FIRST_ORDER)
def leading_order(matrix: Matrix, planner: Planner) -> Route | None:
    if holds(matrix, Entrywise):
        return None
    parts = limit_expressions(matrix)
    require_defined(parts, planner)
    if (plan := planner.plan(LIMIT_BROWN, parts[matrix])) is None:
        return None
    return Route(lambda measure: measure.named(matrix, planner), [plan])


@rule("It is a function of one Haar matrix, whose eigenvalues are uniform on the unit circle.")
def function_of_haar(matrix: Matrix, planner: Planner) -> Route | None:
    letters = [node for node in walk(matrix) if isinstance(node, Letter)]
    if len(leaves(matrix)) != 1 or not isinstance(haar := letters[0].ensemble, Haar):
        return None
    inverse = haar.H
    if holds(matrix, Block) or holds(matrix, MatrixFunction) or set(letters) - {haar, inverse}:
        return None
    function = _as_function_of(matrix, haar)
    if not function.has(VARIABLE):
        return None
    image = function.subs(VARIABLE, _CAYLEY)
    return _route(lambda: OnCurve(Cauchy(), image), matrix, planner)


def _as_function_of(matrix: Matrix, haar: Matrix) -> Expr:
    """Return f with matrix = f(haar)."""
    letter = Wigner("t", haar.shape[0])
    images = {haar: letter, haar.H: letter.inv()}
    return sympy.cancel(as_function(replaced(matrix, images), VARIABLE)[1])


def _direction(matrix: Matrix) -> Expr:
    """If aw + bw* + ⋯ is a multiple of a self-adjoint matrix, it is one by a + b, or else by ia."""
    terms = map(split_coefficient, matrix.terms if isinstance(matrix, Sum) else [matrix])
    (a, word), *others = terms
    total = sympy.expand(a + sum(b for b, other in others if other == word.H))
    return a if total == 0 else total


def _real_forms(base: Matrix) -> Iterator[tuple[Matrix, Expr]]:
    """Yield B and f with base = f(B), where B may have a real spectrum."""
    coefficient, rest = split_coefficient(base)
    for unit in dict.fromkeys([1, (coefficient * _direction(rest)).subs(n, 1)]):
        yield base / unit, unit * VARIABLE
        yield base / (sympy.I * unit), sympy.I * unit * VARIABLE
    if is_unitary(rest):
        half = sympy.I * _POLE * (_POLE - rest).inv()
        yield half + half.H, coefficient * _POLE * _CAYLEY


@rule(ON_A_CURVE)
def curve(matrix: Matrix, planner: Planner) -> Route | None:
    base, outer = as_function(matrix, VARIABLE)
    if base is None:
        return _route(lambda: OnCurve(Discrete([0]), outer + VARIABLE), matrix, planner)
    if (found := real_parameter(matrix, LIMIT_LAW, planner)) is None:
        return None
    return _route(lambda law: on_curve(law, found[1]), matrix, planner, found[0])


def real_parameter(
    matrix: Matrix, question: Question[Law], planner: Planner
) -> tuple[Plan[Law], Expr] | None:
    """Return the plan for the law of a matrix B with a real spectrum, and f with matrix = f(B)."""
    for base, outer in as_functions(matrix):
        if outer.has(n):  # as it was written, a coefficient may keep the base bounded
            centre, base = split_constant(matrix)
            outer = centre + VARIABLE
        for real, inner in _real_forms(base):
            with suppress(NotALawError):
                if plan := planner.plan(question, real):
                    return plan, outer.subs(VARIABLE, inner)
    return None


@rule("It is P·A·P⁻¹, which has the eigenvalues of A, below.")
def similar(matrix: Matrix, planner: Planner) -> Route | None:
    centre, rest = split_constant(matrix)
    coefficient, word = split_coefficient(rest)
    if not isinstance(word, Product) or len(word.factors) < 3 or not word.factors[0].is_square:
        return None
    first, *middle, last = word.factors
    if not identical(last * first, Identity(first.shape[1])):
        return None
    plan = planner.required(LIMIT_BROWN, centre + coefficient * multiply(*middle))
    return _route(lambda measure: measure, matrix, planner, plan)


@rule("It is linear in Wigner and Gaussian matrices, so it is uniform on an ellipse.")
def ellipse(matrix: Matrix, planner: Planner) -> Route | None:
    centre, rest = split_constant(matrix)
    if not is_elliptic(rest):
        return None

    def measure() -> BrownMeasure:
        variance, square = second_moments(rest, planner)
        if sympy.simplify(variance**2 - square * conjugate(square)) == 0:  # it has no width
            return OnCurve(Semicircle(variance), centre + sympy.sqrt(square / variance) * VARIABLE)
        return Ellipse(centre, variance, square)

    return _route(measure, matrix, planner)


@rule(
    "Up to a shift and a rotation of its factors it is R-diagonal, so the S-transform of the law "
    "below gives the mass of each disc (Haagerup and Larsen)."
)
def r_diagonal(matrix: Matrix, planner: Planner) -> Route | None:
    centre, rest = split_constant(matrix)
    if is_elliptic(rest) or (turned := as_r_diagonal(rest, planner)) is None:
        return None

    def measure(squares: Law) -> BrownMeasure:
        if not squares.free_symbols and list(squares.atoms().values()) == [1]:
            (square,) = squares.atoms()
            circle = OnCurve(Cauchy(), centre + sympy.sqrt(square) * _CAYLEY)
            return circle if square != 0 else OnCurve(Discrete([0]), centre + VARIABLE)
        return Radial(centre, squares)

    return _route(measure, matrix, planner, planner.required(LIMIT_LAW, turned * turned.H))


@rule(
    "It splits into small matrices of numbers, one for each eigenvalue t of the matrix below. "
    "Their eigenvalues move along curves with t."
)
def branches(matrix: Matrix, planner: Planner) -> Route | None:
    if matrix.free_symbols or holds(matrix, MatrixFunction) or not leaves(matrix):
        return None
    if (found := reduction(matrix, planner)) is None:
        return None

    def measure(law: Law) -> BrownMeasure:
        return OnBranches(law, found.factors, found.atoms(law))

    return _route(measure, matrix, planner, planner.required(LIMIT_LAW, found.parameter))


@rule(TRIANGULAR)
def block_triangular(matrix: Matrix, planner: Planner) -> Route | None:
    return of_diagonal_blocks(matrix, LIMIT_BROWN, planner)


def of_diagonal_blocks(
    matrix: Matrix, question: Question[BrownMeasure], planner: Planner
) -> Route | None:
    centre, rest = split_constant(matrix)
    factor, block = split_coefficient(rest)
    if not isinstance(block, Block) or block.heights != block.widths:
        return None
    places = product(range(len(block.heights)), repeat=2)
    sides = {i < j for i, j in places if i != j and not isinstance(block.rows[i][j], Zero)}
    diagonal = (factor * row[i] + centre for i, row in enumerate(block.rows))
    if len(sides) > 1:
        return None
    plans, shown = [planner.required(question, x) for x in diagonal], question.shown(matrix)
    weights = [sympy.cancel(height / matrix.shape[0]) for height in block.heights]
    return Route(lambda *parts: Mixture(parts, weights).named(shown, planner), plans)


@rule(DOUBLED_PENCIL)
def doubled_pencil(matrix: Matrix, planner: Planner) -> Route | None:
    centre, rest = split_constant(matrix)
    if holds(rest := with_root_letters(rest, planner), MatrixFunction):
        return None
    shown = displayed(matrix)
    return Route(lambda: with_symmetry(FromPencil(centre, rest, planner), shown, planner))


TABLE = (
    function_of_haar,
    forms.free_copies,
    forms.shorter_words,
    similar,
    r_diagonal,
    curve,
    functions.function_letters,
    ellipse,
    block_triangular,
    branches,
    doubled_pencil,
)
