"""One fixed matrix among matrices whose laws do not change under rotations.

Rotating all of them at once changes no trace, and leaves the fixed one in random position. So only
its eigenvalues count. Two fixed matrices would keep their position to each other, and are not free.
"""

import numpy as np
import sympy

from symrm.errors import InputError
from symrm.laws import Law
from symrm.laws.distributions.from_scipy import from_scipy
from symrm.laws.value import VARIABLE
from symrm.limits.fixed.model import Bindings, with_letters
from symrm.limits.one_fixed import spectrum_of
from symrm.limits.rewriting import holds, split_terms
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Gaussian, Invariant, Letter
from symrm.matrices.expression import (
    Activated,
    Entrywise,
    Matrix,
    Product,
    holds_fixed,
    split_coefficient,
    walk,
)
from symrm.matrices.fixed import Deterministic, Diagonal, fixed_letters, midpoints, rooted_names
from symrm.numerics.functions.reading import as_formula, is_black_box

_PROBES = 256  # positions that show whether a function turns; they choose between two exact routes


def has_exact_spectrum(letter: Deterministic) -> bool:
    """Tell whether a letter's eigenvalues are exact numbers, symbols or a law, and not data."""
    return isinstance(letter, Diagonal) and isinstance(letter.values, tuple | Law)


def lone_letter(*matrices: Matrix) -> Deterministic | None:
    """Return the one fixed matrix of some expressions, if nothing else in them sees the basis."""
    letters = fixed_letters(*matrices)
    if len(letters) != 1 or any(holds(x, Block) for x in matrices):
        return None
    return letters[0] if all(map(_is_invariant, walk(*matrices))) else None


def with_law_for_function(matrix: Matrix, *, may_turn: bool = False) -> Matrix:
    """If the one fixed matrix is a formula along a diagonal, give it the law of its values.

    Where a formula turns that law has a pole. On the real axis, the positions then do better.
    """
    letter = lone_letter(matrix)
    if not (isinstance(letter, Diagonal) and letter.is_given) or spectrum_of(letter) is not None:
        return matrix
    if letter.free_symbols - letter.size.free_symbols:
        return matrix
    steps = np.diff(letter.at(midpoints(_PROBES)))
    if not may_turn and steps.min() < 0 < steps.max():
        return matrix
    try:
        formula = as_formula(letter.values, VARIABLE, "Diagonal")
    except InputError:  # it takes only arrays, as with x.astype
        return matrix
    if is_black_box(formula):
        return matrix
    from scipy.stats import uniform

    law = from_scipy(uniform()).pushforward(sympy.Lambda(VARIABLE, formula))
    return with_letters(matrix, {letter.name: Diagonal(letter.name, law, letter.size)})


def in_random_position(matrix: Matrix, bindings: Bindings = ()) -> Matrix | None:
    """Return the expression with an invariant matrix for its one fixed one, if that keeps it."""
    if (letter := lone_letter(matrix)) is None:
        return None
    given = bindings[0] if bindings else letter
    if (law := spectrum_of(given.without_round_off() if rooted_names(matrix) else given)) is None:
        return None
    invariant = Invariant(letter.name, law, letter.shape[0], field=letter.field)
    return with_letters(matrix, {letter.name: invariant})


def _is_invariant(node: Matrix) -> bool:
    """An activation sees the basis, unless Gaussian matrices stand on both sides of the letter.

    So does the transpose of a complex matrix, which a rotation would make free from the matrix.
    """
    if isinstance(node, Letter) and node.is_fixed:
        return node == node.ensemble
    if not (isinstance(node, Entrywise) and holds_fixed(node)):
        return True
    if not isinstance(node, Activated):
        return False
    terms = [
        split_coefficient(term)[1] for term in split_terms(node.matrix)[1] if holds_fixed(term)
    ]
    ends = [(x.factors if isinstance(x, Product) else (x,))[k] for x in terms for k in (0, -1)]
    return all(isinstance(x, Letter) and isinstance(x.ensemble, Gaussian) for x in ends)
