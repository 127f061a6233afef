"""Where whole sizes do not stand for ratios.

A limit reads 200 beside 400 as the ratio 1/2. It must not read 1 beside 400 as 1/400: a vector
stays a vector as the rest grows, and gives one outlier where that ratio would give a bulk.
"""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NoReturn

from sympy import Expr

from symrm.errors import InputError, UnsupportedError
from symrm.exact.size_limits import Limit
from symrm.exact.symbols import n
from symrm.laws import Discrete
from symrm.matrices.ensembles import Invariant, Wishart, leaves
from symrm.matrices.expression import (
    Activated,
    Inverse,
    Matrix,
    Power,
    Product,
    Scaled,
    refuse_fixed,
    walk,
)
from symrm.matrices.scalars import border_of, shape_text

# Fewer eigenvalues than this are counted one by one, and form no bulk. Such a size is a finite
# rank beside one that is this many times larger.
FEW = 10
# At whole sizes, a trace is refused if the fluctuations of its quadratic forms move its mean by
# this share. Their ordinary effect is a few over the size.
MEAN_SHIFT = 1 / 4

RANK = Limit("finite_rank", 64, "rank of a term of finite rank")

_OTHER_WAYS = (
    "Of the limits, only rm.law, rm.trace and rm.outliers take vectors; rm.sample and "
    "rm.expected_trace take the matrix as it is."
)


def finite_ranks(*matrices: Matrix) -> frozenset[Expr]:
    """Return the sizes that stay whole numbers while the others grow."""
    sizes = {size for node in walk(*matrices) for size in node.shape}
    if any(size.has(n) for size in sizes):
        RANK.require(max(map(border_of, sizes)))
        return frozenset(size for size in sizes if size.is_number and size <= RANK.value)
    largest = _largest(sizes)
    return frozenset(size for size in sizes if size != largest and is_narrow(size, largest))


def combines_forms(matrix: Matrix) -> bool:
    """Tell whether an expression multiplies or inverts random quadratic forms."""
    largest = _largest({size for node in walk(matrix) for size in node.shape})
    return any(_combines_random_forms(node, largest) for node in walk(matrix))


def _largest(sizes: Iterable[Expr]) -> Expr:
    """A size that is a symbol stands for a large one."""
    return max(sizes, key=lambda size: size if size.is_number else float("inf"))


def sizes_grow(matrix: Matrix) -> bool:
    """Tell whether the sizes are multiples of n or fixed; refuse a mixture, and a finite rank."""
    refuse_fixed(matrix, "This limit")
    sizes = list(_sizes(matrix))
    growing = [node for size, node in sizes if size.has(n)]
    fixed = [(size, node) for size, node in sizes if not size.has(n)]
    if not growing:
        refuse_finite_rank(matrix)
    elif fixed:
        size, node = fixed[0]
        advice = "If it grows too, write it as a multiple of rm.n."
        raise InputError(
            f"A limit needs all sizes to grow together, but {node} has the fixed size {size} while "
            f"a size of {growing[0]} is a multiple of n. {_OTHER_WAYS if _is_few(size) else advice}"
        )
    return bool(growing)


def random_sizes_grow(*matrices: Matrix) -> bool:
    """The same beside fixed matrices, which may be vectors: only the random ones must be large."""
    letters = [leaf for leaf in leaves(*matrices).values() if not leaf.is_fixed]
    sizes = {size for node in walk(*matrices) for size in node.shape}
    grows = any(size.has(n) for size in sizes)
    largest = _largest(sizes)
    for letter in letters:
        ranks = [*letter.shape, *([letter.samples] if isinstance(letter, Wishart) else [])]
        for rank in ranks:
            if is_narrow(rank, largest):
                raise UnsupportedError(
                    f"A deterministic equivalent needs large random matrices, but {letter} "
                    f"has the size {rank} beside a size of {largest}. Give a vector its entries, "
                    f"or use rm.trace, which takes random vectors too."
                )
            if grows and not rank.has(n):
                raise InputError(
                    f"A limit needs all sizes to grow together, but {letter} has the fixed size "
                    f"{rank} while another is a multiple of n. Write all of them alike."
                )
    for node in walk(*matrices):
        if any(map(border_of, node.shape)):
            raise InputError(
                f"A limit needs all sizes to grow together, but {node} is "
                f"{shape_text(node.shape)}. {_OTHER_WAYS}"
            )
        if _combines_random_forms(node, largest):
            raise UnsupportedError(
                f"A deterministic equivalent is linear in quadratic forms, but {node} multiplies "
                f"or inverts random ones, whose fluctuations it leaves out. rm.trace takes it "
                f"where they are small."
            )
    return grows


def is_narrow(size: Expr, largest: Expr) -> bool:
    """Tell whether a size is a finite rank beside another."""
    return _is_few(size) and bool(size == 1 or not largest.is_number or largest >= FEW * size)


def _combines_random_forms(node: Matrix, largest: Expr) -> bool:
    """Tell whether narrow sides cut a product, closed to a ring, into several random pieces.

    Pairings that cross are then as large as the others: E (aᵀZb)² has no other.
    """

    def is_random(part: Matrix) -> bool:
        return any(not leaf.is_fixed for leaf in leaves(part).values())

    def factors(part: Matrix) -> list[Matrix]:
        if isinstance(part, Power):
            return factors(part.matrix) * 2
        if isinstance(part, Product | Scaled):
            return [own for child in part.children for own in factors(child)]
        return [part]

    if isinstance(node, Inverse):
        return is_narrow(node.shape[0], largest) and is_random(node)
    ring = factors(node)
    # Each factor gets the number of its piece, and the last piece goes on in the first.
    pieces = list(accumulate(int(is_narrow(x.shape[0], largest)) for x in ring))
    count = pieces[-1] + (not pieces[0] and is_narrow(node.shape[1], largest))
    random = {k % (count or 1) for k, x in zip(pieces, ring, strict=True) if is_random(x)}
    return len(random) > 1


def refuse_finite_rank(matrix: Matrix, advice: str = _OTHER_WAYS) -> None:
    """Refuse an expression of fixed sizes that the limit at their ratios does not describe."""
    sizes = list(_sizes(matrix))
    largest = _largest(size for size, _ in sizes)
    ranks = [(size, f"{node} has the size {size}") for size, node in sizes]
    vectors = [pair for pair in ranks if pair[0] == 1 != largest]
    for rank, finding in (*ranks, *_hidden_ranks(matrix)):
        is_outgrown = _is_few(rank) and (not largest.is_number or largest >= FEW * rank)
        if is_outgrown or (rank, finding) in vectors:
            proportion = " If it is a share of the large size, write all as multiples of rm.n."
            raise InputError(
                f"A limit needs sizes that all grow, but {finding} beside a size of {largest}: "
                f"that is a finite rank, not a ratio. {advice}{proportion * bool(rank > 1)}"
            )
    for node in walk(matrix):
        if isinstance(node, Activated):
            refuse_few_inputs(node)


def _sizes(matrix: Matrix) -> Iterator[tuple[Expr, Matrix]]:
    """Yield the sides of the letters, and then of all parts, such as an identity among blocks."""
    for node in (*leaves(matrix).values(), *walk(matrix)):
        yield from ((size, node) for size in node.shape)


def _is_few(size: Expr) -> bool:
    return bool(size.is_number and 0 < size < FEW)


def _hidden_ranks(matrix: Matrix) -> Iterator[tuple[Expr, str]]:
    """Yield the ranks that are no side of a matrix: few samples, and few spikes in a spectrum."""
    ensembles = leaves(matrix).values()
    for leaf in ensembles:
        if isinstance(leaf, Wishart):
            yield leaf.samples, f"the number of samples in {leaf} is {leaf.samples}"
        # Alone, a given spectrum is its own limit.
        elif isinstance(leaf, Invariant) and isinstance(leaf.law, Discrete) and len(ensembles) > 1:
            for mass in leaf.law.exact_atoms.values() if leaf.law.size <= FEW else ():
                # Beside sizes that are merely larger, an even split is no finite rank.
                if (rank := leaf.size * (1 - mass)).is_number and FEW * rank <= leaf.size:
                    yield rank, f"{leaf} is a multiple of the identity plus a term of rank {rank}"


def refuse_vector_in(node: Matrix) -> NoReturn:
    """Refuse an entrywise function of a vector or of a term of finite rank."""
    raise InputError(
        f"Gaussian equivalence needs matrices whose sizes all grow, but {node} holds a vector or a "
        f"term of finite rank. Of vectors, it takes labels such as (X.T*beta).apply(f), for a "
        f"Gaussian matrix X. rm.sample and rm.eigenvalues take the matrix as it is."
    )


def refuse_few_inputs(node: Matrix) -> None:
    """Gaussian equivalence takes the square part of an activation for noise of full rank.

    With d inputs that part has the rank d(d + 1)/2 at most.
    """
    sizes = {size for size, _ in _sizes(node)} - finite_ranks(node)
    if all(size.is_number for size in sizes):
        inputs, side = min(sizes), min(node.shape)
        if inputs < side and inputs * (inputs + 1) / 2 <= side:
            raise InputError(
                f"Gaussian equivalence needs an inner size of the order of the outer ones, but in "
                f"{node} it is {inputs} beside {side}. With so few inputs the features have "
                f"another spectrum; rm.sample and rm.eigenvalues take the matrix as it is."
            )
