"""The words of an expression in its activations, which show whether a trace counts their means."""

from functools import partial, reduce

import sympy

from symrm.limits.entrywise.activations import Ones, Replacer, holds_activations
from symrm.limits.finite_rank import finite_ranks
from symrm.limits.planner import Planner
from symrm.limits.positivity import is_plainly_positive
from symrm.limits.rewriting import holds
from symrm.matrices.blocks import Block
from symrm.matrices.expression import (
    Activated,
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    fold,
    is_root,
    walk,
)
from symrm.matrices.sampling.sizes import grows
from symrm.numerics.functions.reading import is_black_box

_Words = set[tuple[Matrix, ...]]


def words_and_exposed(matrix: Matrix, replacer: Replacer) -> tuple[_Words, _Words]:
    """Return the words in the activations outside inverses, and those of them with a mean."""
    words = fold(matrix, partial(_activations_in_words, replacer)) if replacer.means else set()
    return words, {word for word in words if any(node in replacer.means for node in word)}


def hides_activations(matrix: Matrix) -> bool:
    return any(
        isinstance(node, Inverse | MatrixFunction) and holds_activations(node)
        for node in walk(matrix)
    )


def means_act_as_noise(matrix: Matrix, planner: Planner) -> bool:
    """Tell whether activations stand only in words A·F·B·Fᵀ, without blocks or vectors."""
    if hides_activations(matrix) or holds(matrix, Block) or finite_ranks(matrix):
        return False
    words = fold(matrix, partial(_activations_in_words, Replacer(matrix, planner)))
    return all(len(word) != 1 and is_short(matrix, word) for word in words)


def is_short(matrix: Matrix, word: tuple[Matrix, ...]) -> bool:
    """Tell whether the means in a word have a finite trace: in tr(A·F·B·Fᵀ), and in tr(A·K).

    At whole sizes a square activation is such a K too, since its other entries may be small.
    """
    match word:
        case (only,):
            is_kernel = isinstance(only, Ones) or (only.is_square and not grows(only))
            return is_kernel and not holds(matrix, Block)
        case (Activated() as first, second):
            return first == second.T != second
    return not word


def _activations_in_words(replacer: Replacer, node: Matrix, children: list[_Words]) -> _Words:
    """Return the activations outside inverses in each word of the expansion, three at most."""
    if isinstance(node, Activated) or node in replacer.means:
        return {(node,)}
    if isinstance(node, MatrixFunction) and not is_root(node):
        # A function may undo an inverse inside it, so its own bound is all that counts.
        inside: _Words = {(x,) * 3 for x in walk(node) if x in replacer.means}
        return {()} if not inside or _ignores_outliers(replacer, node) else inside
    if isinstance(node, Inverse) or not children:
        return {()}
    if not isinstance(node, Product | Power):
        return set().union(*children)
    factors = children * min(node.exponent, 3) if isinstance(node, Power) else children
    long = {(entry,) * 3 for factor in factors for word in factor for entry in word}
    words = reduce(lambda us, vs: {(u + v)[:3] for u in us for v in vs}, factors)
    return {word for word in words if len(word) < 3} | (long if 3 in map(len, words) else set())


def _ignores_outliers(replacer: Replacer, node: MatrixFunction) -> bool:
    """Tell whether A has a sign, and f is at most like log at both ends of that half-line.

    An outlier that is a power of n then adds (log n)/n. One of an inner function may be exp(n).
    """
    inner, far = replacer.replace(node.matrix), sympy.Dummy(positive=True)
    sides = (side for side in (1, -1) if is_plainly_positive(side * inner))
    if node.f.may_jump or is_black_box(node.f.formula) or (side := next(sides, None)) is None:
        return False
    is_nested = any(isinstance(x, MatrixFunction) and not is_root(x) for x in walk(inner))
    ratio = node.f.on_exact(side * far) / (1 if is_nested else sympy.log(far))
    return all(sympy.limit(ratio, far, end).is_finite for end in (0, sympy.oo))
