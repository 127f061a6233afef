"""The rule for F₁·…·Fₖ·C·Fₖ*·…·F₁*, as for the Jacobian of a deep network."""

from collections.abc import Sequence
from functools import partial

from sympy import Expr

from symrm.laws import Law, free_multiply
from symrm.limits.laws.padding import padded
from symrm.limits.planner import LIMIT_LAW, Planner, Route, rule
from symrm.limits.rewriting import nameless, ties
from symrm.matrices.expression import Matrix, Product, multiply, split_coefficient
from symrm.matrices.symmetry import is_self_adjoint

# Taking off one layer at a time rewrites all the rest, at a cost that grows as the depth cubed.
_LEAST_LAYERS = 6


@rule(
    "It is F₁·…·Fₖ·C·Fₖ*·…·F₁* with k = {layers} and parts that share no matrix. Up to zero "
    "eigenvalues, its law is the free product of that of C and those of the Fᵢ*·Fᵢ."
)
def deep_product(matrix: Matrix, planner: Planner) -> Route | None:
    scale, product = split_coefficient(matrix)
    if not isinstance(product, Product) or len(factors := product.factors) < 2 * _LEAST_LAYERS:
        return None
    names, depth = [ties(factor) for factor in factors], 0
    while 2 * depth + 2 < len(factors) and factors[-1 - depth] == factors[depth].H:
        if any(names[depth] & inner for inner in names[depth + 1 : -1 - depth]):
            break
        depth += 1
    if depth < _LEAST_LAYERS or not scale.is_real:
        return None
    if not is_self_adjoint(centre := multiply(*factors[depth:-depth])):
        return None
    layers = factors[depth - 1 :: -1]  # from the inside out
    kinds = [nameless(layer) for layer in layers]
    distinct = dict(zip(kinds, layers, strict=True)).items()  # one layer stands for its copies
    parts = [planner.required(LIMIT_LAW, x) for x in (centre, *(f.H * f for _, f in distinct))]
    order = list(map([kind for kind, _ in distinct].index, kinds))
    shares = [layer.shape[1] / layer.shape[0] for layer in layers]
    return Route(partial(_through_layers, scale, shares, order), parts, {"layers": depth})


def _through_layers(
    scale: Expr, shares: Sequence[Expr], order: Sequence[int], centre: Law, *laws: Law
) -> Law:
    """F·C·F* has the eigenvalues of F*F·C, and zeros for its further rows."""
    run = [centre]
    for index, share in zip(order, shares, strict=True):
        run.append(laws[index])
        if share != 1:
            run = [padded(free_multiply(*run), share)]
    return free_multiply(*run, scale)
