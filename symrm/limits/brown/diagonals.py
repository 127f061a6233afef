"""The spectra of fixed matrices, also of several functions along a diagonal."""

from contextlib import suppress
from itertools import pairwise
from typing import cast

import numpy as np
from sympy import Expr, I, Lambda, Piecewise, Rational, expand_complex

from symrm.dyson.factors.fixed import Company
from symrm.dyson.fixed.spaces import diagonal_space
from symrm.errors import InputError, UnsupportedError
from symrm.exact.symbols import n
from symrm.laws import Discrete, Law
from symrm.laws.distributions.from_scipy import from_scipy
from symrm.laws.value import VARIABLE
from symrm.limits.brown.solved.models import as_mass, as_share
from symrm.limits.fixed.model import is_random, with_letters
from symrm.limits.planner import LAW, Planner
from symrm.limits.rewriting import holds, on_scalars, replaced, split_constant, split_terms
from symrm.limits.roots.root_law import root_law
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Invariant, Letter
from symrm.matrices.expression import (
    Entrywise,
    Matrix,
    holds_fixed,
    holds_profile,
    split_coefficient,
    walk,
)
from symrm.matrices.fixed import Diagonal, Fixed, fixed_letters, midpoints
from symrm.matrices.profiles.lines import ROW
from symrm.matrices.profiles.profile import Surface
from symrm.numerics.arrays import FloatArray
from symrm.numerics.functions.reading import as_formula, is_black_box, real_values
from symrm.numerics.functions.tracing import traced
from symrm.numerics.panels import gauss_panels

_NOT_NORMAL = 1e-13  # relative, above the diagonal of Schur's form
_ORDERS = np.array([[1], [2]])  # of the moments by which two rules are compared
_GRADING = 4.0 ** -np.arange(1, 13)  # of a panel; the last leaves a node 10⁻¹² from the end
_PROBES = midpoints(16)  # at which a traced formula is compared with its callable
_AGREEMENT = 1e-11  # relative, of the means of t and 1/t by two rules; a narrow ring loses digits


def modulus(matrix: Matrix, name: str, planner: Planner) -> Matrix | None:
    """Return √(AA*) in random position, if its law is known."""
    square, size = matrix * matrix.H, matrix.shape[0]
    with suppress(UnsupportedError):  # of functions, only a lone monotone one has a law here
        return Invariant(name, root_law(planner.answer(LAW, square)), size)
    if not all(isinstance(x, Diagonal) for x in fixed_letters(matrix)) or matrix.free_symbols:
        return None
    law = _at_nodes(square) or _of_position(square)
    return None if law is None else Invariant(name, law, size).sqrt()


def _at_nodes(square: Matrix) -> Law | None:
    """Return the law at the nodes of a quadrature. It stands for the true one unless t nears 0."""
    rules = (Company((square,), is_cut=False, is_fine=x) for x in (True, False))
    fine, coarse = ((x.entries(square).real, x.weights(square)) for x in rules)
    with np.errstate(all="ignore"):
        first, second = (np.array([t, 1 / t]) @ weights for t, weights in (fine, coarse))
        return Discrete(*fine) if np.abs(first / second - 1).max() < _AGREEMENT else None


def _position() -> Law:
    from scipy.stats import uniform

    return from_scipy(uniform())


def _in_position(matrix: Matrix) -> Expr | None:
    """Return an expression in diagonal matrices as a formula in the position, if it is one."""
    with suppress(InputError, UnsupportedError):
        formulas = {x.name: _formula(cast(Diagonal, x)) for x in fixed_letters(matrix)}
        return on_scalars(matrix, formulas)
    return None


def _of_position(matrix: Matrix) -> Law | None:
    with suppress(InputError, UnsupportedError):
        if (formula := _in_position(matrix)) is not None:
            return _position().pushforward(Lambda(VARIABLE, formula))
    return None


def _breaks(formula: Expr) -> list[Expr]:
    """Return 0, 1 and the positions between them at which a formula may not be smooth."""
    lines = Surface(formula.xreplace({VARIABLE: ROW})).lines
    return list(map(Rational, [0, *sorted({c / a for a, _, c in lines if 0 < c / a < 1}), 1]))


def _panel_ends(panels: int) -> FloatArray:
    """They are even. Many of them also narrow towards 0 and 1, where a support may have a tip."""
    near = _GRADING / panels if panels > len(_GRADING) else _GRADING[:0]
    return np.concatenate([np.linspace(0, 1, panels + 1), near, 1 - near])


def at_gauss_nodes(matrix: Matrix, panels: int, terms: int) -> Matrix | None:
    """Put in lists with weights for the diagonals on the sides where some is no list.

    Return None if that changes their first moments, as a narrow feature between the nodes would.
    """
    diagonals = [x for x in fixed_letters(matrix) if isinstance(x, Diagonal)]
    images: dict[str, Matrix] = {}
    for size in {x.size for x in diagonals if not x.is_listed}:
        own, breaks = [x for x in diagonals if x.size == size], [_panel_ends(panels)]
        for x in own:
            with suppress(InputError, UnsupportedError):
                breaks.append(x.ends() if x.is_listed else np.array(_breaks(_formula(x)), float))
        nodes, weights = gauss_panels(np.unique(np.concatenate(breaks)), terms)
        long = diagonal_space(own, fine=True)
        for x in own:
            values, powers = x.at(nodes), x.at(long.positions) ** _ORDERS
            change = values**_ORDERS @ weights - powers @ np.asarray(long.weights)
            if not (np.abs(change) <= _AGREEMENT * np.abs(powers) @ np.asarray(long.weights)).all():
                return None
            images[x.name] = Diagonal(x.name, values, size, weights=weights)
    return with_letters(matrix, images)


def smooth_pieces(matrix: Matrix) -> list[tuple[Expr, Law, Expr]] | None:
    """Return the share of each stretch of such a formula, with a real law that it maps there."""
    if (formula := _in_position(matrix)) is None or is_black_box(formula):
        return None
    whole, pieces = Surface(formula.xreplace({VARIABLE: ROW})), []
    for low, high in pairwise(_breaks(formula)):
        own = whole.branch(middle := as_share((low + high) / 2), middle)
        moved = own.xreplace({ROW: low + (high - low) * VARIABLE})
        image = (_position(), moved) if own.has(ROW) else (Discrete([0]), own + VARIABLE)
        pieces.append((as_mass(high - low), *image))
    return pieces


def _formula(letter: Diagonal) -> Expr:
    if isinstance(values := letter.values, tuple):
        conditions = [*(Rational(as_share(end)) > VARIABLE for end in letter.ends()[:-1]), True]
        return Piecewise(*zip(values, conditions, strict=True))
    # It may be the real or the imaginary part of a complex formula.
    if callable(values) and (own := traced(values, VARIABLE)) is not None and own.has(I):
        part = as_formula(Lambda(VARIABLE, expand_complex(own)), VARIABLE, "Diagonal")
        if np.allclose(real_values(part, VARIABLE, _PROBES), letter.at(_PROBES)):
            return part
    return as_formula(values, VARIABLE, "Diagonal")


def with_diagonal_for_term(matrix: Matrix) -> Matrix:
    """If the one invariant matrix has finitely many values and is a term, fix it on the diagonal.

    The other letters are still in random position to it.
    """
    letters = {
        x for x in walk(matrix) if isinstance(x, Letter) and isinstance(x.ensemble, Invariant)
    }
    if len(letters) != 1 or holds_fixed(matrix) or holds_profile(matrix) or matrix.free_symbols:
        return matrix
    (letter,), terms = letters, split_terms(split_constant(matrix)[1])[1]
    if not (isinstance(letter, Invariant) and isinstance(letter.law, Discrete)):
        return matrix
    if not letter.size.has(n) or letter not in [split_coefficient(term)[1] for term in terms]:
        return matrix
    values, weights = zip(*letter.law.atoms().items(), strict=True)
    return replaced(matrix, {letter: Diagonal(letter.name, values, letter.size, weights=weights)})


def normal_eigenvalues(array: np.ndarray) -> np.ndarray | None:
    """Return those of a dense matrix, if it is normal."""
    from scipy.linalg import schur

    triangle = schur(array, output="complex")[0]
    is_normal = np.linalg.norm(np.triu(triangle, 1)) < _NOT_NORMAL * np.linalg.norm(triangle)
    return triangle.diagonal() if is_normal else None


def is_like_a_shift(matrix: Matrix) -> bool:
    """Tell whether its one fixed matrix S leads from each level of the rows only to the next.

    The diagonal unitary matrix exp(iθ·level) then turns S, and keeps the law of all else.
    """
    from scipy.sparse.csgraph import laplacian

    letters = fixed_letters(matrix)
    if len(letters) != 1 or not isinstance(fixed := letters[0], Fixed) or not fixed.is_square:
        return False
    if holds(matrix, Block) or holds(matrix, Entrywise) or holds_profile(matrix):
        return False
    links = 1.0 * (fixed.dense((int(fixed.shape[0]),) * 2) != 0)
    if links.diagonal().any() or (links * links.T).any():
        return False
    levels = np.linalg.lstsq(laplacian(links + links.T), (links - links.T).sum(axis=0))[0]
    rows, cols = links.nonzero()
    return np.allclose(levels[cols] - levels[rows], 1)


def with_eigenvalues(matrix: Matrix) -> Matrix:
    """If the one fixed matrix is dense and normal, put in the diagonal of its eigenvalues."""
    fixed, *others = fixed_letters(matrix)
    if others or not isinstance(fixed, Fixed) or holds(matrix, Block) or holds(matrix, Entrywise):
        return matrix
    if not (fixed.is_given and fixed.is_square and is_random(matrix)) or fixed.is_diagonal:
        return matrix
    if {x for x in walk(matrix) if isinstance(x, Letter) and x.is_fixed} - {fixed, fixed.H}:
        return matrix
    size = int(fixed.shape[0])
    if (values := normal_eigenvalues(fixed.dense((size, size)))) is None:
        return matrix
    diagonal = Diagonal(fixed.name, values, size)
    return replaced(matrix, {fixed.H: diagonal.H, fixed: diagonal})
