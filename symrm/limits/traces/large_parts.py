"""One invariant matrix in the place of a large part of an inverse that is free from the rest.

A trace sees such a part only through its law, which the rules for laws find far more cheaply: a
long sum or a deep product has one scalar equation, and P has a smaller pencil than P⁴ + λ.
"""

from collections import Counter

from symrm.dyson.pencils.letters import fresh_names
from symrm.laws import Law
from symrm.laws.value import VARIABLE
from symrm.limits.laws.expression_law import ExpressionLaw
from symrm.limits.laws.matrix_law import has_tied_functions
from symrm.limits.planner import LIMIT_LAW, Planner
from symrm.limits.positivity import has_ridge
from symrm.limits.rewriting import as_function, holds, rewritten, split_constant, ties
from symrm.limits.scaling import displayed
from symrm.matrices.ensembles import Invariant, Letter, Wishart, leaves
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    Power,
    Product,
    Sum,
    fold,
    multiply,
    split_coefficient,
    walk,
)
from symrm.matrices.symmetry import is_self_adjoint

# With more self-energies, an inverse takes longer than a law does: about a tenth of a second.
_LARGE, _LARGE_WITH_FEW_LETTERS = 24, 100
_MANY_LETTERS = 10


def with_large_parts_as_letters(matrix: Matrix, planner: Planner) -> Matrix:
    """Replace a numeric P in each f(P)⁻¹ with a ridge, if its matrices occur nowhere but in P."""
    for inverse in [x for x in walk(matrix) if _is_large(x)]:
        part = as_function(inverse, VARIABLE)[0]
        if part is None or isinstance(part, Letter) or part.free_symbols:
            continue
        if not ties(part) <= ties(matrix):  # it was replaced for an earlier inverse
            continue
        name, size = next(fresh_names(matrix, f"({displayed(part)})")), part.shape[0]
        rest = _with_letter(matrix, part, Invariant(name, [1, 2], size))  # of any law, for now
        if ties(part) & ties(rest) or not is_self_adjoint(part):
            continue
        law = planner.required(LIMIT_LAW, part).answer
        if _saves_work(law, part, inverse) and not has_tied_functions(law):
            matrix = _with_letter(matrix, part, Invariant(name, law, size))
    return matrix


def _is_large(node: Matrix) -> bool:
    if not isinstance(node, Inverse) or holds(node.matrix, Inverse):
        return False
    least = _LARGE if _has_many_letters(node) else _LARGE_WITH_FEW_LETTERS
    return _self_energies(node) > least and has_ridge(node.matrix)


def _has_many_letters(matrix: Matrix) -> bool:
    return len(leaves(matrix)) >= _MANY_LETTERS


def _self_energies(matrix: Matrix) -> int:
    """A letter that stands in k places has k² self-energies, and a Wishart matrix is two."""

    def places(node: Matrix, parts: list[Counter[Matrix]]) -> Counter[Matrix]:
        if isinstance(node, Letter):
            return Counter([node])
        return sum(parts * (node.exponent if isinstance(node, Power) else 1), Counter())

    counts = fold(matrix, places).items()
    return sum(k**2 * (1 + isinstance(x.ensemble, Wishart)) for x, k in counts)


def _saves_work(law: Law, part: Matrix, inverse: Matrix) -> bool:
    """A law that needs the very pencil of the inverse only adds the search for its support."""
    is_smaller = _self_energies(part) < _self_energies(inverse)
    return is_smaller or _has_many_letters(part) or not isinstance(law, ExpressionLaw)


def _with_letter(matrix: Matrix, part: Matrix, letter: Matrix) -> Matrix:
    """Find the part also where it has merged with a constant term or with other factors."""
    coefficient, core = split_coefficient(part)
    image = letter / coefficient

    def rule(node: Matrix) -> Matrix:
        if isinstance(node, Sum) and isinstance(core, Sum):
            constant, rest = split_constant(node)
            factor, rest = split_coefficient(rest)
            return factor * image + constant if rest == core else node
        if not (isinstance(node, Product) and isinstance(core, Product)):
            return node
        factors, length = list(node.factors), len(core.factors)
        for start in range(len(factors)):
            if tuple(factors[start : start + length]) == core.factors:
                factors[start : start + length] = [image]
        return multiply(*factors)

    return rewritten(matrix, rule)
