"""One fixed matrix among matrices whose laws do not change under rotations.

Rotating all of them at once changes no trace, and leaves the fixed one in random position. So only
its eigenvalues count. Two fixed matrices would keep their position to each other, and are not free.
"""

from symrm.laws import Law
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
from symrm.matrices.fixed import Deterministic, Diagonal, fixed_letters, rooted_names


def has_exact_spectrum(letter: Deterministic) -> bool:
    """Tell whether a letter's eigenvalues are exact numbers, symbols or a law, and not data."""
    return isinstance(letter, Diagonal) and isinstance(letter.values, tuple | Law)


def lone_letter(*matrices: Matrix) -> Deterministic | None:
    """Return the one fixed matrix of some expressions, if nothing else in them sees the basis."""
    letters = fixed_letters(*matrices)
    if len(letters) != 1 or any(holds(x, Block) for x in matrices):
        return None
    return letters[0] if all(map(_is_invariant, walk(*matrices))) else None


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
