"""The rules for expressions with fixed matrices. They come first, so no other rule meets one."""

from functools import lru_cache, partial

from symrm.dyson.factors.fixed import Company
from symrm.dyson.fixed.graph import PAIRS
from symrm.dyson.fixed.words import WORDS
from symrm.exact.budgets import Budget
from symrm.limits.fixed.covariances import with_covariances
from symrm.limits.fixed.exact import exact_trace, has_exact_trace
from symrm.limits.fixed.merging import merged, with_rotated_parts
from symrm.limits.fixed.model import Model, irrational_part, is_random
from symrm.limits.fixed.position import (
    has_exact_spectrum,
    in_random_position,
    with_law_for_function,
)
from symrm.limits.fixed.traces import fixed_trace
from symrm.limits.functions.forms import functions_in, gathered, is_function, is_nested, products
from symrm.limits.planner import Keeps, Planner, Route, rewriting, rule
from symrm.matrices.ensembles import Letter
from symrm.matrices.expression import Matrix, holds_fixed, holds_profile
from symrm.matrices.fixed import Fixed, fixed_letters

_RANDOM_POSITION = (
    "There is just one fixed matrix, and the others look alike in every basis, so only its "
    "eigenvalues count."
)
# Past these sizes the exact arithmetic of the other rules is quicker than the derivation here.
_SHORT_DERIVATION = Budget(sizes={PAIRS: 100, WORDS: 200})


@rewriting(_RANDOM_POSITION, keeps=Keeps.FIRST_ORDER)
def one_fixed_matrix(matrix: Matrix, planner: Planner) -> Matrix:
    if not holds_fixed(matrix) or holds_profile(matrix):
        return matrix
    with_law = with_law_for_function(matrix)
    return in_random_position(with_law) or in_random_position(merged(matrix)) or matrix


@rewriting("Only the eigenvalues of a randomly rotated matrix count.", keeps=Keeps.FIRST_ORDER)
def rotated_fixed_matrix(matrix: Matrix, planner: Planner) -> Matrix:
    return with_rotated_parts(matrix) if holds_fixed(matrix) else matrix


@rewriting("Only a covariance counts, and not which factor of it.", keeps=Keeps.FIRST_ORDER)
def covariance_of_factor(matrix: Matrix, planner: Planner) -> Matrix:
    """Unlike a Cholesky factor, the covariance has an eigenbasis, which serves every ridge."""
    if matrix.free_symbols or not all(x.is_given for x in fixed_letters(matrix)):
        return matrix
    return with_covariances([matrix], _multiplied_out)[0]


@lru_cache(maxsize=4)
def _multiplied_out(factor: Letter) -> Matrix | None:
    own = factor.ensemble
    if not (isinstance(own, Fixed) and own.is_square) or own.self_adjoint or own.is_diagonal:
        return None
    gram = factor.H * factor
    return Fixed(f"({gram})", Company((gram,), is_cut=False).entries(gram))


@rewriting(_RANDOM_POSITION, keeps=Keeps.FIRST_ORDER)
def one_fixed_spectrum(matrix: Matrix, planner: Planner) -> Matrix:
    """For a trace this pays where the result can be exact, or where no short pencil holds it."""
    if not holds_fixed(matrix) or len(letters := fixed_letters(matrix)) > 1:
        return matrix
    if not has_exact_spectrum(letters[0]) and _has_source_condition(matrix):
        return matrix
    pays = (
        has_exact_spectrum(letters[0])
        or irrational_part(matrix)
        or _SHORT_DERIVATION.attempt(lambda: Model([matrix]).derivation) is None
    )
    return (in_random_position(matrix) if pays else None) or matrix


def _has_source_condition(matrix: Matrix) -> bool:
    """Tell whether a product has a function of the fixed matrix, as Σʳ, and two of random ones.

    In random position it would need poles of its own, and the kernel a third axis.
    """
    if all(map(is_random, functions_in(matrix))) or is_nested(matrix):
        return False
    found = products(gathered(matrix), lambda x: is_function(x) and is_random(x))
    return any(sum(map(is_random, word.functions)) > 1 for word in found)


@rule("It is a polynomial beside diagonal matrices, whose joint values are exact.")
def exact_diagonals(matrix: Matrix, planner: Planner) -> Route | None:
    if not (holds_fixed(matrix) and has_exact_trace(matrix)):
        return None
    return Route(partial(exact_trace, matrix))


@rule(
    "The fixed matrices stay untraced in the constant of a pencil. Numbers take the place of the "
    "random ones, and solve scalar equations in normalised traces."
)
def deterministic_equivalent(matrix: Matrix, planner: Planner) -> Route | None:
    return Route(partial(fixed_trace, matrix, planner)) if holds_fixed(matrix) else None
