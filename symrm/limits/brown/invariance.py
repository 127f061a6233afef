"""Which limit expressions A are elliptic, and which R-diagonal: like U·A for a free Haar U."""

from collections.abc import Callable
from functools import lru_cache

import sympy
from sympy import Expr

from symrm.laws import Discrete, Semicircle
from symrm.limits.brown.diagonals import is_like_a_shift
from symrm.limits.planner import POLYNOMIAL_TRACE, Planner
from symrm.limits.rewriting import free_terms, replaced, split_terms, ties
from symrm.limits.scaling import redefined
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Gaussian, Haar, Invariant, Letter, Profiled, Wigner, leaves
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    Power,
    Product,
    Scaled,
    Sum,
    Zero,
    add,
    identical,
    multiply,
    split_coefficient,
    split_exponent,
    walk,
)
from symrm.matrices.scalars import conjugate
from symrm.matrices.symmetry import is_self_adjoint


def is_elliptic(matrix: Matrix) -> bool:
    """Tell whether a square expression is linear in Wigner and Gaussian matrices."""
    rest = split_coefficient(matrix)[1]
    if isinstance(rest, Sum):
        return all(map(is_elliptic, rest.terms))
    return isinstance(rest, Letter) and isinstance(rest.ensemble, Wigner | Gaussian)


def second_moments(matrix: Matrix, planner: Planner) -> tuple[Expr, Expr]:
    """Return tr AA* and tr A² for a polynomial."""
    first, second = (planner.answer(POLYNOMIAL_TRACE, matrix * x) for x in (matrix.H, matrix))
    return sympy.expand(first), sympy.expand(second)


def _free_terms(matrix: Matrix, is_wanted: Callable[[Matrix], bool]) -> list[Matrix]:
    """Return the terms of some kind that are free from all others, without a common factor."""
    terms = split_terms(matrix)[1]
    others = leaves(*(term for term in terms if not is_wanted(term)))
    return [x for x in terms if is_wanted(x) and not leaves(x).keys() & others.keys()]


def is_haar(term: Matrix) -> bool:
    letter = split_coefficient(term)[1]
    return isinstance(letter, Letter) and isinstance(letter.ensemble, Haar)


def has_free_normal_term(matrix: Matrix) -> bool:
    """Tell whether it is X + B or U + B, for a Wigner or Haar matrix that is free from B."""
    names = [name for x in _free_terms(matrix, is_haar) for name in leaves(x)]
    return bool(_free_terms(matrix, is_elliptic)) or any(names.count(x) == 1 for x in names)


def has_smoothing_term(matrix: Matrix, planner: Planner) -> bool:
    """Tell whether a free term rules out atoms and mass on curves.

    An elliptic one with a width does, since it holds a circular one. So does a Wigner matrix X in
    X + iB, for a self-adjoint B that is not constant (Hall and Ho).
    """
    if not (free := _free_terms(matrix, is_elliptic)):
        return False
    variance, square = second_moments(noise := add(*free), planner)
    if sympy.simplify(variance**2 - square * conjugate(square)) != 0:
        return True
    turned = (split_coefficient(matrix)[1] - noise) / (sympy.I * sympy.sqrt(square / variance))
    return len(free) < len(split_terms(matrix)[1]) and is_self_adjoint(turned)


def turns_with_a_phase(matrix: Matrix) -> bool:
    """Tell whether it turns with a phase on some letters, which keeps the law of the whole.

    Gaussian and Haar matrices take one, and so does a lone fixed matrix that is like a shift.
    """
    has_shift, letters = is_like_a_shift(matrix), (x for x in walk(matrix) if isinstance(x, Letter))
    own = [x for x in letters if (has_shift if x.is_fixed else _takes_phase(x.ensemble))]
    alone = [{x for x in own if x.ensemble == one.ensemble} for one in own]
    groups = [set(own), {x for x in own if not x.is_fixed}, *alone]
    return any(_degree(matrix, group) not in (0, None) for group in groups)


def _takes_phase(leaf: Matrix) -> bool:
    return isinstance(leaf.plain if isinstance(leaf, Profiled) else leaf, Gaussian | Haar)


def _degree(node: Matrix, letters: set[Letter]) -> int | None:
    """Return the power of the phase that a part takes, in which a transpose counts as -1."""
    if isinstance(node, Letter):
        return (1 - 2 * node.transposed) * (node in letters)
    found = [_degree(x, letters) for x in node.children if not isinstance(x, Zero)]
    degrees = [x for x in found if x is not None]
    if len(degrees) < len(found):
        return None
    match node:
        case Product() | Scaled():
            return sum(degrees)
        case Power():
            return degrees[0] * node.exponent
        case Inverse():
            return -degrees[0]
        case Sum() | Block() if len(set(degrees)) == 1:
            return degrees[0]
    return None if any(degrees) else 0


def as_r_diagonal(matrix: Matrix, planner: Planner) -> Matrix | None:
    """Return an R-diagonal expression with the same Brown measure, if one is seen."""
    if is_r_diagonal(matrix, planner):
        return _with_free_powers(matrix, planner)
    coefficient, rest = split_coefficient(matrix)
    factors = rest.factors if isinstance(rest, Product) else ()
    for start, factor in enumerate(factors):
        if start and factor.shape[0] == matrix.shape[0]:
            turned = coefficient * multiply(*factors[start:], *factors[:start])
            if is_r_diagonal(turned, planner):
                return _with_free_powers(turned, planner)
    return None


@lru_cache(maxsize=1024)  # a product asks it of each of its beginnings
def is_r_diagonal(matrix: Matrix, planner: Planner) -> bool:
    """A rectangle counts if it is invariant under unitary matrices on both sides."""
    match matrix := split_coefficient(matrix)[1]:
        case Letter():
            return isinstance(matrix.ensemble, Gaussian | Haar)
        case Power() | Inverse():
            return is_r_diagonal(matrix.matrix, planner)
        case Sum() if matrix.is_square and is_elliptic(matrix):
            return bool(second_moments(matrix, planner)[1] == 0)
        case Sum():
            parts = free_terms(matrix)
            return len(parts) > 1 and all(is_r_diagonal(part, planner) for part in parts)
        case Product() if _is_truncation(matrix):
            return is_r_diagonal(multiply(*matrix.factors[1:-1]), planner)
        case Product():
            factors = matrix.factors
            for cut in range(1, len(factors)):
                left, right = multiply(*factors[:cut]), multiply(*factors[cut:])
                if not ties(left) & ties(right) and (
                    (_is_even(left) and _is_even(right))
                    or is_r_diagonal(left, planner)
                    or (cut == len(factors) - 1 and is_r_diagonal(right, planner))
                ):
                    return True
    return False


def _is_truncation(word: Product) -> bool:
    """Tell whether it is E·A·E* with EE* = 1 and a free A. A rotation of it is then one of A."""
    first, *middle, last = word.factors
    if not middle or ties(first) & ties(multiply(*middle)) or last != first.H:
        return False
    return identical(first * last, Identity(first.shape[0]))


def _is_even(matrix: Matrix) -> bool:
    """Tell whether it is self-adjoint, and changes its sign with a letter whose law is even."""
    if not matrix.is_square or not is_self_adjoint(matrix):
        return False
    letters = [node for node in walk(matrix) if isinstance(node, Letter) and _has_even_law(node)]
    groups = [letters, *([x for x in letters if x.ensemble == one.ensemble] for one in letters)]
    return any(identical(replaced(matrix, {x: -x for x in group}), -matrix) for group in groups)


def _has_even_law(letter: Letter) -> bool:
    match letter.ensemble:
        case Invariant(law=Discrete() as law):
            return law.exact_atoms == {-t: mass for t, mass in law.exact_atoms.items()}
        case Invariant(law=Semicircle() as law):
            return bool(law.centre == 0)
    return isinstance(letter.ensemble, Wigner | Gaussian | Haar)


def _with_free_powers(matrix: Matrix, planner: Planner) -> Matrix:
    """A power of an R-diagonal matrix is distributed as a product of free copies of it."""
    coefficient, rest = split_coefficient(matrix)
    base, exponent = split_exponent(rest)
    letters = [node for node in walk(base) if isinstance(node, Letter)]
    copies = (
        replaced(base, {x: redefined(x, name=f"{x.ensemble.name}′{k}") for x in letters})
        for k in range(exponent)
    )
    return coefficient * multiply(*copies) if exponent > 1 else matrix
