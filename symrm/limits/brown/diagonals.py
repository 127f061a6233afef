"""The spectra of fixed matrices, also of several functions along a diagonal."""

from contextlib import suppress

import numpy as np
from sympy import Lambda

from symrm.dyson.factors.fixed import Company
from symrm.errors import InputError, UnsupportedError
from symrm.exact.symbols import n
from symrm.laws import Discrete, Law
from symrm.laws.distributions.from_scipy import from_scipy
from symrm.laws.value import VARIABLE
from symrm.limits.brown.parameters import in_terms_of
from symrm.limits.fixed.model import is_random, with_letters
from symrm.limits.planner import LAW, Planner
from symrm.limits.rewriting import holds, replaced, split_constant, split_terms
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
from symrm.matrices.fixed import Diagonal, Fixed, fixed_letters

_NOT_NORMAL = 1e-13  # relative, above the diagonal of Schur's form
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


def _of_position(matrix: Matrix) -> Law | None:
    """Return the image of the uniform law, if the matrix is a real formula in the position."""
    from scipy.stats import uniform

    position = Invariant("x", law := from_scipy(uniform()), matrix.shape[0])
    values = {x.name: x.values for x in fixed_letters(matrix) if isinstance(x, Diagonal)}
    with suppress(InputError, UnsupportedError):
        written = with_letters(matrix, {name: position.function(f) for name, f in values.items()})
        if (formula := in_terms_of(written, {position: VARIABLE})) is not None:
            return law.pushforward(Lambda(VARIABLE, formula))
    return None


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
