"""The conditions under which a kernel is linear in its Gram matrices, each with its refusal."""

from collections.abc import Container

import sympy
from sympy import Expr

from symrm.errors import UnsupportedError
from symrm.exact.symbols import n
from symrm.limits.entrywise.activations import is_real
from symrm.limits.entrywise.grams import (
    ends_and_weights,
    gram_samples,
    has_large_diagonal,
    is_symmetric_gram,
    samples_of,
)
from symrm.limits.entrywise.scales import bulk_trace, entry_covariance, order
from symrm.limits.finite_rank import FEW, finite_ranks, refuse_few_inputs
from symrm.limits.planner import Planner
from symrm.limits.rewriting import holds, replaced
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Gaussian, Letter, leaves
from symrm.matrices.expression import (
    Activated,
    Entrywise,
    Identity,
    Inverse,
    Matrix,
    MatrixFunction,
    Product,
    Scaled,
    Sum,
    Zero,
    walk,
)
from symrm.matrices.fixed import fixed_letters
from symrm.matrices.sampling.sizes import grows

SIMULATE = "rm.sample and rm.eigenvalues take the matrix as it is."


def require_gram_matrices(node: Entrywise, kernels: set[Entrywise]) -> None:
    """Refuse a kernel of anything but Gram matrices of real samples, and smaller kernels."""
    if not is_real(node):
        raise UnsupportedError(f"The limit of {node} needs real entries, but it has complex ones.")
    ranks = finite_ranks(node)
    pending = list(node.children)
    is_diagonal = any(isinstance(child, Identity) for child in pending)
    while pending:
        part = pending.pop()
        if isinstance(part, Sum | Scaled) or part in kernels:
            pending += part.children
        elif not (isinstance(part, Identity) or (is_diagonal and has_large_diagonal(part))):
            sides = gram_samples(part)
            if sides is None or kernels & set(walk(part)):
                raise UnsupportedError(_not_a_kernel(node, part))
            if any(ranks & set(x.shape) for x in sides[0] | sides[1]):
                raise UnsupportedError(
                    f"A kernel needs many samples of a large dimension, but those in {part} are "
                    f"a vector or have a finite rank. {SIMULATE}"
                )
    refuse_few_inputs(node)


def require_many_directions(gram: Matrix, planner: Planner) -> None:
    """Refuse a covariance Σ that is not given, or that has its weight in a few directions.

    As in `refuse_few_inputs`, with the effective dimension (Tr Σ)²/Tr Σ² for the number of inputs.
    """
    for letter in fixed_letters(gram):
        if not letter.is_given:
            raise UnsupportedError(
                f"The diagonal of a kernel needs a number for the trace of {gram}, but {letter} "
                f"is not specified. Give it entries or eigenvalues, which may be symbols."
            )
    if not is_symmetric_gram(gram) or all(isinstance(x, Gaussian) for x in leaves(gram).values()):
        return
    refuse_few_directions(gram, _effective_dimension(gram, planner), gram.shape[0])


def require_many_inputs(node: Activated, planner: Planner) -> None:
    """Refuse σ(W·Σ·X) at whole sizes, if Σ has its weight in a finite rank.

    Its entries then have variances of their own, where the equivalent takes one for all.
    """
    inner = node.matrix
    is_mixed = samples_of(inner, linear=True) and samples_of(inner.T, linear=True)
    if not is_mixed or grows(node) or holds(inner, Entrywise) or finite_ranks(inner):
        return
    weights = [x for x in leaves(inner).values() if not isinstance(x, Gaussian)]
    if weights and not inner.free_symbols and all(x.is_given for x in fixed_letters(inner)):
        inputs = _effective_dimension(inner.T * inner, planner)
        if inputs < FEW:
            refuse_few_directions(node, inputs, min(node.shape))


def _effective_dimension(gram: Matrix, planner: Planner) -> Expr:
    variance = entry_covariance(gram, gram, planner)  # a heavy tail is refused here
    return bulk_trace(gram, planner) ** 2 / variance


def refuse_few_directions(part: object, inputs: Expr, side: Expr) -> None:
    """Refuse if the square part of a function, of the rank d(d + 1)/2, cannot pass for noise."""
    # It is below 1 only if Σ has both signs, and then says nothing.
    if inputs.is_number and side.is_number and inputs >= 1 and inputs * (inputs + 1) / 2 <= side:
        raise UnsupportedError(
            f"Gaussian equivalence needs samples whose dimension is of the order of their number, "
            f"but in {part} the effective dimension is {float(inputs):.3g} beside {side}. "
            f"{SIMULATE}"
        )


def _not_a_kernel(node: Entrywise, part: Matrix) -> str:
    found = (
        f"needs Gram matrices such as X.T*X/d or F.T*F/m, of Gaussian samples or of their "
        f"features, or kernels of those, but {part} in {node} is none."
    )
    if isinstance(node, Activated):
        return (
            f"A function of entries that are small {found} An activation needs entries of order 1, "
            f"as in W*X/sqrt(d). {SIMULATE}"
        )
    return (
        f"The limit of an entrywise product {found} For given factors on the entries of a Wigner "
        f"or Gaussian matrix, pass their squares as variances=. {SIMULATE}"
    )


def require_linear_part(matrix: Matrix, linear: dict[Matrix, Matrix]) -> None:
    """Refuse where the linear parts cancel and the rest of Taylor's formula would count.

    In √n·(f(XᵀX/d) − 1) for f(t) = t², that rest has a semicircle law.
    """
    inverted = [x.matrix for x in walk(matrix) if isinstance(x, Inverse | MatrixFunction)]
    if grows(matrix):
        exposed = [*inverted, *([matrix] if order(matrix) > 0 else [])]
        lost = [x for x in exposed if order(replaced(x, linear)) < order(x)]
        remedy = ""
    else:  # no order in n shows whether a coefficient makes up for what is small
        sums = (x for x in walk(matrix) if isinstance(x, Sum))
        lost = [x for x in sums if isinstance(replaced(x, linear), Zero)]
        lost += [x for x, terms in linear.items() if x != matrix and _is_flat(x, terms)]
        remedy = "If no factor makes up for that, write the sizes as multiples of rm.n. "
    if lost:
        raise UnsupportedError(
            f"A kernel is known to first order in its Gram matrices, but in {lost[0]} that order "
            f"vanishes, and the next may count. {remedy}{SIMULATE}"
        )


def _is_flat(node: Matrix, terms: Matrix) -> bool:
    """Tell whether no Gram matrix is left, unless the node asks for a diagonal alone."""
    return not leaves(terms) and all(map(leaves, node.children))


def require_plain_weights(word: Matrix, gram: Matrix) -> None:
    """Refuse unless 1ᵀ·word·1 is the trace, as it is if flipping signs leaves the law unchanged."""
    for part in walk(word):
        is_dense = isinstance(part, Letter) and part.is_fixed and not part.ensemble.is_diagonal
        if is_dense or isinstance(part, Block | Entrywise):
            raise UnsupportedError(
                f"Between features that have a mean, a kernel needs diagonal matrices or ones that "
                f"no rotation changes, but {gram} has {part}. Subtract the mean inside apply. "
                f"{SIMULATE}"
            )


def require_centred_weights(gram: Product, means: Container[Matrix]) -> None:
    """Refuse an activation with a mean that multiplies the samples or their features."""
    first, *weights, last = gram.factors
    weights += [x for side in (first.T, last) for x in ends_and_weights(side)[1]]
    for part in walk(*weights):
        if part in means or part.T in means:
            raise UnsupportedError(
                f"A kernel needs centred weights, but {part} in {gram} has a mean. Subtract it "
                f"inside apply."
            )


def require_scale(node: Activated) -> None:
    """Refuse a function of a Gram matrix that is no kernel, unless the entries are of order 1."""
    if grows(node) and (found := order(node.matrix)) != sympy.S.Half:
        raise UnsupportedError(
            f"A function of a Gram matrix needs it at the scale X.T*X/d or X.T*X/sqrt(d), but "
            f"{node.matrix} in {node} is of the order {n**found}. {SIMULATE}"
        )
