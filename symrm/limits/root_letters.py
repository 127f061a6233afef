"""Square roots of free parts, which are invariant matrices themselves."""

from collections.abc import Callable

from symrm.laws import Discrete, Law
from symrm.limits.letters import fresh_names
from symrm.limits.rational_roots import is_hard
from symrm.limits.rewriting import (
    holds,
    replaced,
    rewritten,
    split_constant,
    ties,
    with_wisharts,
)
from symrm.limits.rooted_law import has_tied_roots
from symrm.limits.scaling import displayed
from symrm.limits.square_roots import root_law
from symrm.matrices.ensembles import Invariant, Letter
from symrm.matrices.expression import (
    Matrix,
    Power,
    SquareRoot,
    split_coefficient,
    walk,
)
from symrm.matrices.symmetry import is_self_adjoint


def root_name(square: Matrix) -> str:
    return f"√{square}" if isinstance(square, Letter) else f"√({displayed(square)})"


def with_root_letters(matrix: Matrix, *, signed: bool = False) -> Matrix:
    """Replace each √K that is free from the rest by a new invariant matrix B, and K by B².

    With `signed`, B takes both signs; that is for expressions that do not depend on them.
    """
    if not holds(matrix, SquareRoot):
        return matrix
    matrix = with_wisharts(matrix)
    lettered = _lettered(matrix, lambda law: True, signed)
    if signed:
        return lettered
    if holds(lettered, SquareRoot):  # a rational function is quicker than a letter beside those
        lettered = _lettered(matrix, lambda law: isinstance(law, Discrete) or is_hard(law), signed)
    return rewritten(lettered, _cancel_root)


def _lettered(matrix: Matrix, wanted: Callable[[Law], bool], signed: bool) -> Matrix:
    from symrm.limits.dispatch import self_adjoint_law

    tied: set[Matrix] = set()
    while roots := [x for x in walk(matrix) if isinstance(x, SquareRoot) and x not in tied]:
        square = roots[0].matrix
        own = root_law(law := self_adjoint_law(square), signed=signed)
        new = Invariant(next(fresh_names(matrix, root_name(square))), own, square.shape[0])
        constant, rest = split_constant(square)
        slope, base = split_coefficient(rest)
        moved = replaced(matrix, {roots[0]: new, base: (new**2 - constant) / slope})
        if ties(square) & ties(moved) or has_tied_roots(law) or not wanted(law):
            tied.add(roots[0])
        else:
            matrix = moved
    return matrix


def _cancel_root(node: Matrix) -> Matrix:
    """Cancel a root against an even power."""
    from symrm.limits.dispatch import self_adjoint_law

    match node:
        case Power(SquareRoot(square) as root, exponent):
            return square ** (exponent // 2) * root ** (exponent % 2)
        case SquareRoot(Power(base, exponent)) if exponent % 2 == 0 and is_self_adjoint(base):
            if exponent % 4 == 0 or self_adjoint_law(base)._is_nonnegative():
                return base ** (exponent // 2)
    return node
