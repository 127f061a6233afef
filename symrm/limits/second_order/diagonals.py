"""Diagonal matrices with a few values, as block matrices of multiples of the identity.

Unlike a rotation, this keeps their joint spectrum, and their place beside independent entries.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import sympy
from sympy import Expr

from symrm.limits.finite_rank import is_narrow
from symrm.limits.rewriting import holds, on_scalars, replaced
from symrm.limits.second_order.letters import diagonal_blocks
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import Entrywise, Identity, Matrix, MatrixFunction, walk
from symrm.matrices.fixed import Diagonal, fixed_letters

FEW_PARTS = 6  # k parts cut a Wigner matrix into k² generators

Steps = dict[Expr, Expr]  # each value, under the position in (0, 1] at which it ends


def with_diagonals_in_blocks(matrices: Sequence[Matrix]) -> tuple[Matrix, ...] | None:
    """Return the expressions without fixed matrices; None if those are of another kind."""
    fixed = fixed_letters(*matrices)
    steps = {x.name: own for x in fixed if (own := _steps(x))}
    if len(steps) < len(fixed) or len({x.shape for x in fixed}) != 1:
        return None
    ends = sorted(set().union(*steps.values()))
    sizes = [fixed[0].shape[0] * (stop - start) for start, stop in pairwise([0, *ends])]
    if len(sizes) > FEW_PARTS or any(x.is_number and not x.is_Integer for x in sizes):
        return None
    if any(x.is_number and is_narrow(x, fixed[0].shape[0]) for x in sizes):
        return None  # a spike, whose block would be a vector
    points = [
        {name: own[min(stop for stop in own if stop >= end)] for name, own in steps.items()}
        for end in ends
    ]
    images = {}
    for node in walk(*matrices):
        names = leaves(node).keys()
        if names and names <= steps.keys() and not (holds(node, Block) or holds(node, Entrywise)):
            values = [on_scalars(node, point) for point in points]
            if any(x.is_finite is False or x.has(sympy.nan) for x in values) or (
                isinstance(node, MatrixFunction) and any(x.is_real is False for x in values)
            ):
                return None
            blocks = zip(values, sizes, strict=True)
            images[node] = diagonal_blocks([x * Identity(size) for x, size in blocks])
    return tuple(replaced(matrix, images) for matrix in matrices)


def _steps(leaf: Matrix) -> Steps | None:
    if not isinstance(leaf, Diagonal) or not isinstance(leaf.values, tuple):
        return None
    weights = leaf.weights or (sympy.S.One,) * len(leaf.values)
    if not isinstance(weights, tuple) or not all(x.is_Rational and x > 0 for x in weights):
        return None
    ends = [end / sum(weights) for end in accumulate(weights)]
    following = [*leaf.values[1:], None]
    return {end: x for end, x, y in zip(ends, leaf.values, following, strict=True) if x != y}
