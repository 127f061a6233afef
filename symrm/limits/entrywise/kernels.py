"""Kernel matrices and entrywise products, by Taylor's formula (El Karoui's linearisation).

Off its diagonal, a Gram matrix G is within about 1/√n of a *level* c, and on it within that of a
number τ. So φ(G₁, G₂, …), taken entry by entry, is

    Σ ∂ₐφ(c)·Gₐ + ν·1 + κ·1·1ᵀ

up to a small norm, where ν mends the diagonal and κ the level. A sum, a function and an entrywise
product are each such a φ, and the result can be the argument of the next.

At the larger scale G = XᵀX/√d (Cheng and Singer), the entries off the diagonal are Gaussian and of
order 1. So σ(G) is the activation σ(G − τ), plus a diagonal.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import sympy
from sympy import Expr

from symrm.errors import UnsupportedError
from symrm.exact.numbers import as_exact, sign
from symrm.limits.entrywise.activations import Ones, Replacer, unless_linear
from symrm.limits.entrywise.conditions import (
    SIMULATE,
    require_centred_weights,
    require_gram_matrices,
    require_linear_part,
    require_many_directions,
    require_many_inputs,
    require_plain_weights,
    require_scale,
)
from symrm.limits.entrywise.given import with_given_entries
from symrm.limits.entrywise.grams import has_diagonal, has_large_diagonal
from symrm.limits.entrywise.labels import with_linear_labels
from symrm.limits.entrywise.scales import bulk_trace, entry_covariance, kernels_in
from symrm.limits.planner import Planner
from symrm.limits.rewriting import holds, replaced, rewritten, split_constant
from symrm.limits.scaling import require_sizes_in_n
from symrm.matrices.activations.closed_forms import tidy
from symrm.matrices.activations.local import derivatives_at, slope_at_infinity, value_at
from symrm.matrices.expression import (
    Activated,
    Entrywise,
    Hadamard,
    Identity,
    Matrix,
    Product,
    Scaled,
    Sum,
    Zero,
    add,
    multiply,
    scale,
    walk,
)
from symrm.matrices.sampling.sizes import grows

_ZERO, _ONE = sympy.S.Zero, sympy.S.One


class _Kernel(NamedTuple):
    """The matrix `terms` + `constant`·1·1ᵀ, and the limits of its entries."""

    terms: Matrix  # Gram matrices as they were written, and a multiple of the identity
    constant: Expr
    level: Expr
    diagonal: Expr  # the level again, for a rectangle
    # Features with a mean add uᵢ + vⱼ to the entries, for vectors u and v of norm about 1.
    has_means: bool = False


@lru_cache(maxsize=32)  # several rules ask it of one expression
def without_kernels(matrix: Matrix, planner: Planner, *, in_norm: bool = False) -> Matrix:
    """Return the expression with Gram matrices and `Ones` in the place of its kernels.

    The second order of Taylor's formula adds a bounded term of rank one, which is there only if the
    result is to be near the expression `in_norm`.
    """
    if not holds(matrix, Entrywise):
        return matrix
    require_sizes_in_n(matrix)
    matrix = with_linear_labels(with_given_entries(rewritten(matrix, unless_linear)), planner)
    nodes = kernels_in(matrix, planner)
    expander = _Expander(nodes, planner, in_norm)
    images: dict[Matrix, Matrix] = {}
    for node in walk(matrix):
        if isinstance(node, Entrywise) and node in nodes:
            kernel = expander.expanded(node)
            images[node] = kernel.terms + Ones(node, kernel.constant)
        elif isinstance(node, Activated) and has_diagonal(node.matrix):
            require_scale(node)
            if has_large_diagonal(node):
                inside, outside, mean = _large_diagonal(node, planner)
                images[node] = (node.matrix - inside).apply(node.activation) + outside - mean
        elif isinstance(node, Activated):
            require_many_inputs(node, planner)
    if nodes:
        require_linear_part(matrix, {node: expander.expanded(node).terms for node in nodes})
    linear = replaced(matrix, images)
    for node in images:
        if _unknown_diagonal(node) in linear.free_symbols:
            raise UnsupportedError(
                f"The diagonal of {node} is large. It needs a formula f for which f(t)/t has a "
                f"limit at infinity, and none is known. Leave the diagonal out, as in "
                f"K - rm.hadamard(K, rm.Identity({node.shape[0]})), or scale the Gram matrix and "
                f"not the argument of f, as in (X.T*X/d).apply(f)."
            )
    return linear


class _Expander:
    def __init__(self, nodes: set[Entrywise], planner: Planner, in_norm: bool) -> None:
        self._nodes, self._planner, self._in_norm = nodes, planner, in_norm
        self._known: dict[Matrix, _Kernel] = {}

    def expanded(self, node: Entrywise) -> _Kernel:
        if node not in self._known:
            require_gram_matrices(node, self._nodes)
        return self._kernel(node)

    def _kernel(self, node: Matrix) -> _Kernel:
        if node not in self._known:
            self._known[node] = self._found(node)
        return self._known[node]

    def _found(self, node: Matrix) -> _Kernel:
        if not isinstance(node, Sum | Scaled | Entrywise):
            return self._gram(node)
        if isinstance(node, Activated) and node not in self._nodes:  # only its diagonal is wanted
            diagonal = _large_diagonal(node, self._planner)[1]
            return _Kernel(scale(diagonal, Identity(node.shape[0])), _ZERO, _ZERO, diagonal)
        parts = [self._kernel(child) for child in node.children]
        if isinstance(node, Activated):
            return self._function(node, *parts)
        if isinstance(node, Hadamard):
            a, b = parts
            level, slopes = a.level * b.level, [b.level, a.level]
            second = self._second_order(node, a, b)
            return _taylor(parts, level, slopes, a.diagonal * b.diagonal, second)
        slopes = [node.coefficient] if isinstance(node, Scaled) else [_ONE] * len(parts)
        level = slopes[0] * sum(part.level for part in parts)
        return _taylor(parts, level, slopes, slopes[0] * sum(part.diagonal for part in parts))

    def _function(self, node: Activated, inner: _Kernel) -> _Kernel:
        f = node.activation
        if (derivatives := derivatives_at(f, inner.level)) is None:
            raise UnsupportedError(
                f"A kernel needs a function with two derivatives at {inner.level}, to which the "
                f"entries of {node.matrix} tend off the diagonal, but {f.name} is not known to "
                f"have them. {SIMULATE}"
            )
        level, slope, curvature = derivatives
        if (diagonal := value_at(f, inner.diagonal)) is None:
            raise UnsupportedError(
                f"A kernel needs a function that is continuous on both sides of {inner.diagonal}, "
                f"to which the diagonal of {node.matrix} tends, but {f.name} is not known to be. "
                f"{SIMULATE}"
            )
        second = curvature and curvature / 2 * self._second_order(node, inner, inner)
        return _taylor([inner], level, [slope], diagonal, second)

    def _second_order(self, node: Matrix, first: _Kernel, second: _Kernel) -> Expr:
        """Return the mean of the product of two deviations from the level, which is about 1/n."""
        if not self._in_norm:
            return _ZERO
        if first.has_means and second.has_means:
            raise UnsupportedError(
                f"The terms of finite rank in {node} are not known: it multiplies two Gram "
                f"matrices of features that have a mean. Subtract the mean inside apply. "
                f"{SIMULATE}"
            )
        return entry_covariance(first.terms, second.terms, self._planner)

    def _gram(self, node: Matrix) -> _Kernel:
        """The level of Aᵀ·M·B is aᵀ·M·b, for the mean columns a and b."""
        require_many_directions(node, self._planner)
        level, has_means = _ZERO, False
        if isinstance(node, Product) and holds(node, Activated):
            first, *middle, last = node.factors
            replacer = Replacer(node, self._planner)
            replacer.replace(node)
            lefts, rights = (_mean_columns(x, replacer.means) for x in (first.T, last))
            require_centred_weights(node, replacer.means)
            for word in (multiply(a.T, *middle, b) for a in lefts for b in rights):
                require_plain_weights(word, node)
                level += word.shape[0] * bulk_trace(word, self._planner) if word.is_square else 0
            has_means = bool(lefts or rights)
        trace = bulk_trace(node, self._planner) if node.is_square else _ZERO
        return _Kernel(node, _ZERO, tidy(level), tidy(level + trace), has_means)


def _taylor(
    parts: Sequence[_Kernel], level: Expr, slopes: list[Expr], diagonal: Expr, second: Expr = _ZERO
) -> _Kernel:
    """Return φ of some kernels, from φ and ∂φ at their levels and φ at their diagonals."""
    pairs = [(tidy(x), part) for x, part in zip(slopes, parts, strict=True) if sign(x) != 0]
    shape = parts[0].terms.shape
    terms = add(Zero(*shape), *(scale(slope, part.terms) for slope, part in pairs))
    if terms.is_square:
        shift = diagonal - level - sum(x * (part.diagonal - part.level) for x, part in pairs)
        terms += scale(tidy(shift), Identity(shape[0]))
    constant = level + second + sum(x * (part.constant - part.level) for x, part in pairs)
    has_means = any(part.has_means for _, part in pairs)
    return _Kernel(terms, tidy(constant), tidy(level), tidy(diagonal), has_means)


def _mean_columns(features: Matrix, means: dict[Matrix, Expr]) -> list[Matrix]:
    """Return matrices P such that the mean of each column is Σ P·1."""
    match features:
        case Activated():
            mean = means.get(features) or means.get(features.T)
            return [scale(mean, Identity(features.shape[0]))] if mean else []
        case Scaled(coefficient, rest):
            return [scale(coefficient, own) for own in _mean_columns(rest, means)]
        case Product((*weights, last)):
            return [multiply(*weights, own) for own in _mean_columns(last, means)]
    return [own for child in features.children for own in _mean_columns(child, means)]


def _large_diagonal(node: Activated, planner: Planner) -> tuple[Expr, Expr, Expr]:
    """Return the diagonal τ of G, that of σ(G), and the mean of that of σ(G − τ).

    If σ(t)/t tends to s, their leading orders are s·τ and 0. At whole sizes all of σ(τ) counts,
    since the other entries may be small. Without such an s the fluctuations of the diagonal may
    count, and it is a symbol that has to cancel.
    """
    gram, sigma = node.matrix, node.activation
    require_many_directions(split_constant(gram)[1], planner)
    diagonal, mean = tidy(bulk_trace(gram, planner)), _ZERO
    if not grows(node):
        mean = as_exact(sigma.hermite_coefficients(0, entry_covariance(gram, gram, planner))[0])
    if (side := sign(diagonal)) == 0:
        return _ZERO, mean, mean
    if side is None or (slope := slope_at_infinity(sigma, side)) is None:
        return diagonal, _unknown_diagonal(node), mean
    value = slope * diagonal if grows(node) else value_at(sigma, diagonal)
    return diagonal, _unknown_diagonal(node) if value is None else value, mean


def _unknown_diagonal(node: Matrix) -> Expr:
    return sympy.Symbol(f"the diagonal of {node!r}")
