"""Given matrices that occur only in one combination, such as S + T or M·Mᵀ, are one matrix."""

from itertools import groupby

from symrm.limits.fixed.model import is_random
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    MatrixFunction,
    Product,
    Sum,
    add,
    holds_fixed,
    multiply,
    split_coefficient,
)
from symrm.matrices.fixed import Fixed, fixed_letters
from symrm.matrices.sampling import sample


def merged(matrix: Matrix) -> Matrix:
    """Return an expression with the same law, in which each combination is multiplied out."""
    letters = fixed_letters(matrix)
    if not all(x.is_given and all(size.is_number for size in x.shape) for x in letters):
        return matrix
    found: dict[Matrix, Matrix] = {}

    def image(node: Matrix) -> Matrix:
        if not holds_fixed(node):
            return node
        if not (is_random(node) or node.free_symbols or isinstance(node, MatrixFunction | Inverse)):
            if node not in found:
                found[node] = Fixed(f"{letters[0].name}′{len(found)}", sample(node))
            return found[node]
        if isinstance(node, Sum) and is_random(node):
            given = [x for x in node.terms if _is_numeric(x)]
            others = [image(x) for x in node.terms if not _is_numeric(x)]
            return add(*others, *([image(add(*given))] if given else []))
        if isinstance(node, Product) and is_random(node):
            runs = ((key, list(run)) for key, run in groupby(node.factors, _is_numeric))
            parts = (x for key, run in runs for x in ([multiply(*run)] if key else run))
            return multiply(*map(image, parts))
        return node.rebuild([image(child) for child in node.children]) if node.children else node

    return image(_with_positive_ends(matrix))


def _is_numeric(part: Matrix) -> bool:
    return holds_fixed(part) and not is_random(part) and not part.free_symbols


def _with_positive_ends(matrix: Matrix) -> Matrix:
    """A square L is U·P with P = √(L*L), so L·A·L* is P·A·P in another basis."""
    coefficient, inner = split_coefficient(matrix)
    if isinstance(inner, Product) and is_random(inner):
        left, *middle, right = inner.factors
        if _is_numeric(left) and left.is_square and right == left.H != left:
            root = (right * left).sqrt()
            return coefficient * multiply(root, *middle, root)
    return matrix
