"""The rules for a Brown measure: those with an exact answer first, and then the pencil."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from typing import Any

import sympy
from sympy import Expr

from symrm.errors import NotALawError, UnsupportedError
from symrm.laws import Cauchy, Discrete, Law, Semicircle
from symrm.laws.value import VARIABLE
from symrm.limits import forms
from symrm.limits.brown.curve import OnCurve
from symrm.limits.brown.ellipse import Ellipse
from symrm.limits.brown.general import FromPencil
from symrm.limits.brown.invariance import as_r_diagonal, is_elliptic, second_moments
from symrm.limits.brown.measure import BROWN, LIMIT_BROWN, BrownMeasure
from symrm.limits.brown.mixture import Mixture
from symrm.limits.brown.radial import Radial
from symrm.limits.existence import require_defined
from symrm.limits.one_fixed import spectrum_of
from symrm.limits.planner import LIMIT_LAW, Keeps, Plan, Planner, Route, rule
from symrm.limits.rewriting import as_function, holds, replaced, split_constant
from symrm.limits.roots.letters import with_root_letters
from symrm.limits.scaling import LEADING_ORDER, displayed, limit_expressions
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Haar, Invariant, Letter, Wigner, leaves
from symrm.matrices.expression import (
    Entrywise,
    Identity,
    Matrix,
    MatrixFunction,
    Sum,
    Zero,
    identical,
    split_coefficient,
    walk,
)
from symrm.matrices.scalars import conjugate

#: The point of the unit circle that the Cayley transform sends to ∞. Any without an atom will do.
_POLE = (5 + 12 * sympy.I) / 13
_CAYLEY = (VARIABLE - sympy.I) / (VARIABLE + sympy.I)


def _route(
    make: Callable[..., BrownMeasure], matrix: Matrix, planner: Planner, *parts: Plan[Any]
) -> Route:
    return Route(lambda *answers: make(*answers).named(displayed(matrix), planner), parts)


@rule("The random matrices are invariant under rotations, so only the fixed one's spectrum counts.")
def one_fixed_matrix(matrix: Matrix, planner: Planner) -> Route | None:
    letters = {node for node in walk(matrix) if isinstance(node, Letter) and node.is_fixed}
    if not letters:
        return None
    letter, *others = letters
    law = None if others or holds(matrix, Block) else spectrum_of(letter.ensemble)
    if law is None:
        raise UnsupportedError(
            f"A Brown measure takes one fixed matrix, which is self-adjoint, has given values and "
            f"is in no block matrix, but got {matrix}. Sample it with `eigenvalues`."
        )
    free = Invariant(letter.ensemble.name, law, letter.shape[0])
    plan = planner.required(BROWN, replaced(matrix, {letter: free}))
    return Route(lambda measure: measure.named(matrix, planner), [plan])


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
    for unit in dict.fromkeys([1, coefficient * _direction(rest)]):
        yield base / unit, unit * VARIABLE
        yield base / (sympy.I * unit), sympy.I * unit * VARIABLE
    if identical(rest * rest.H, Identity(rest.shape[0])):
        half = sympy.I * _POLE * (_POLE - rest).inv()
        yield half + half.H, coefficient * _POLE * _CAYLEY


@rule("It is a function of the matrix below, which has a real spectrum, so it lies on a curve.")
def curve(matrix: Matrix, planner: Planner) -> Route | None:
    base, outer = as_function(matrix, VARIABLE)
    if base is None:
        return _route(lambda: OnCurve(Discrete([0]), outer + VARIABLE), matrix, planner)
    for real, inner in _real_forms(base):
        with suppress(NotALawError):
            if plan := planner.plan(LIMIT_LAW, real):
                function = outer.subs(VARIABLE, inner)
                return _route(lambda law, f=function: OnCurve(law, f), matrix, planner, plan)
    return None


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


@rule("It is block triangular, so it has the eigenvalues of its diagonal blocks.")
def block_triangular(matrix: Matrix, planner: Planner) -> Route | None:
    centre, rest = split_constant(matrix)
    factor, block = split_coefficient(rest)
    if not isinstance(block, Block) or block.heights != block.widths:
        return None
    places = product(range(len(block.heights)), repeat=2)
    sides = {i < j for i, j in places if i != j and not isinstance(block.rows[i][j], Zero)}
    diagonal = (factor * row[i] + centre for i, row in enumerate(block.rows))
    plans = [] if len(sides) > 1 else [planner.required(LIMIT_BROWN, x) for x in diagonal]
    weights = [sympy.cancel(height / matrix.shape[0]) for height in block.heights]
    return (
        _route(lambda *parts: Mixture(parts, weights), matrix, planner, *plans) if plans else None
    )


@rule(
    "With L its pencil, the transform is a corner of the solution of the Dyson equation of "
    "[[0, L − z], [(L − z)*, 0]], and the density is a derivative of that."
)
def doubled_pencil(matrix: Matrix, planner: Planner) -> Route | None:
    centre, rest = split_constant(matrix)
    if holds(rest := with_root_letters(rest, planner), MatrixFunction):
        return None
    return _route(lambda: FromPencil(centre, rest, planner), matrix, planner)


TABLE = (
    function_of_haar,
    forms.free_copies,
    forms.shorter_words,
    r_diagonal,
    curve,
    ellipse,
    block_triangular,
    doubled_pencil,
)
