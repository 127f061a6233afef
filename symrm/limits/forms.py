"""The rewritings that laws and traces share."""

from itertools import product

from symrm.laws import Discrete
from symrm.limits.planner import Keeps, Planner, rewriting
from symrm.limits.rewriting import holds, simplified, with_common_factor, without_conjugations
from symrm.matrices.blocks import Block, block
from symrm.matrices.ensembles import Haar, Invariant, leaves
from symrm.matrices.expression import Matrix, MatrixFunction
from symrm.matrices.isometries import with_projections

SHORTER_WORDS = (
    "U·U* is 1, and a function of a matrix with few eigenvalues is a short polynomial in it."
)


@rewriting(
    "A Haar matrix that only conjugates others makes free copies of them, marked with a prime.",
    keeps=Keeps.FIRST_ORDER,
)
def free_copies(matrix: Matrix, planner: Planner) -> Matrix:
    return without_conjugations(matrix)


@rewriting(
    "For orthonormal columns V, V*·V is 1 and V·V* is a projection in random position.",
    keeps=Keeps.FIRST_ORDER,
)
def projections(matrix: Matrix, planner: Planner) -> Matrix:
    return with_projections(matrix)


@rewriting(
    "A unitary matrix that only turns one row and one column of blocks changes no eigenvalue.",
    keeps=Keeps.FIRST_ORDER,
)
def turned_blocks(matrix: Matrix, planner: Planner) -> Matrix:
    if not isinstance(matrix, Block) or matrix.heights != matrix.widths:
        return matrix
    for name, letter in () if holds(matrix, MatrixFunction) else leaves(matrix).items():
        places = (at for at, size in enumerate(matrix.heights) if letter.shape == (size, size))
        for at, unitary in product(places, (letter, letter.H) if _is_unitary(letter) else ()):
            rows = [
                [x * unitary if j == at else x for j, x in enumerate(row)] for row in matrix.rows
            ]
            rows[at] = [unitary.H * entry for entry in rows[at]]
            if name not in leaves(turned := simplified(block(rows))):
                return turned
    return matrix


def _is_unitary(letter: Matrix) -> bool:
    law = letter.law if isinstance(letter, Invariant) else None
    is_reflection = isinstance(law, Discrete) and law.size == 2 and law.points == (-1, 1)
    return is_reflection or isinstance(letter, Haar)


@rewriting(SHORTER_WORDS, keeps=Keeps.EVERYTHING)
def shorter_words(matrix: Matrix, planner: Planner) -> Matrix:
    # The rules for roots read positivity off the form, which a polynomial would hide.
    return matrix if holds(matrix, MatrixFunction) else simplified(matrix)


@rewriting("All the terms start or end alike, and that comes out.", keeps=Keeps.EVERYTHING)
def common_factor(matrix: Matrix, planner: Planner) -> Matrix:
    return with_common_factor(matrix)
