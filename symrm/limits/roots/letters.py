"""Square roots of free parts, which are invariant matrices themselves."""

from symrm.dyson.pencils.letters import fresh_names
from symrm.laws import Discrete
from symrm.limits.functions.tied.approximants import split_functions
from symrm.limits.functions.tied.rational import is_hard
from symrm.limits.laws.matrix_law import has_tied_functions
from symrm.limits.planner import Planner
from symrm.limits.rewriting import (
    holds,
    replaced,
    split_constant,
    ties,
    with_wisharts,
)
from symrm.limits.roots.pairing import with_roots_cancelled
from symrm.limits.roots.root_law import root_law
from symrm.limits.scaling import displayed
from symrm.matrices.ensembles import Invariant, Letter
from symrm.matrices.expression import (
    Matrix,
    MatrixFunction,
    is_root,
    split_coefficient,
    walk,
)

ROOT_LETTERS = (
    "A root of a part that is free from the rest is an invariant matrix itself, with the law of "
    "that root."
)
SIGNED_ROOT_LETTERS = (
    "The square roots pair off, so their signs do not matter. Each is free from the rest, and "
    "becomes an invariant matrix with both signs, whose law has an equation."
)


def root_name(square: Matrix) -> str:
    return f"√{square}" if isinstance(square, Letter) else f"√({displayed(square)})"


def with_invariant_roots(matrix: Matrix) -> Matrix:
    """Write each invariant matrix that has a root as B², in an expression as users write it."""
    for root in filter(is_root, list(walk(matrix))):
        if isinstance(own := root.matrix, Invariant) and not own.is_complex:
            name = next(fresh_names(matrix, root_name(own)))
            new = Invariant(name, root_law(own.law), own.size)
            matrix = replaced(matrix, {root: new, own: new**2})
    return matrix


def with_root_letters(
    matrix: Matrix, planner: Planner, *, signed: bool = False, sparingly: bool = False
) -> Matrix:
    """Replace each √K that is free from the rest by a new invariant matrix B, and K by B².

    With `signed`, B takes both signs; that is for expressions that do not depend on them. With
    `sparingly`, a root is left wherever a rational function can stand for it.
    """
    if not holds(matrix, MatrixFunction):
        return matrix
    joined = with_wisharts(matrix)
    lettered = _lettered(joined, planner, signed, sparingly=sparingly)
    if holds(lettered, MatrixFunction) and not (signed or sparingly):
        lettered = _lettered(joined, planner, signed, sparingly=True)
    return with_roots_cancelled(matrix if lettered == joined else lettered)


def _lettered(matrix: Matrix, planner: Planner, signed: bool, *, sparingly: bool) -> Matrix:
    """Beside tied roots a rational function is quicker, so letters are then used `sparingly`."""
    kept: set[Matrix] = set()
    while roots := [x for x in walk(matrix) if is_root(x) and x not in kept]:
        root, square = roots[-1], roots[-1].matrix
        law = planner.law(square)
        name = next(fresh_names(matrix, root_name(square)))
        new = Invariant(name, root_law(law, signed=signed), square.shape[0])
        constant, rest = split_constant(square)
        slope, base = split_coefficient(rest)
        moved = replaced(matrix, {root: new, base: (new**2 - constant) / slope})
        plain, tied = split_functions(matrix)
        inside = set(walk(*(part for x in tied.values() for part in (x.frame, x.inner))))
        is_frame = root not in inside and root not in walk(plain)
        is_better = root in inside or isinstance(law, Discrete) or is_hard(law)
        if (
            ties(square) & ties(moved)
            or has_tied_functions(law)
            or (sparingly and (is_frame or not is_better))
        ):
            kept.add(root)
        else:
            matrix = moved
    return matrix
