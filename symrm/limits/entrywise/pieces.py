"""The column of ones in an activation's mean, where blocks or slices move its pieces.

A Gaussian column stands in for it, and a noise for 1·1ᵀ. Unlike theirs, two pieces of the column
of ones are equal if their lengths are. So the stand-ins must repeat from piece to piece.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import accumulate, pairwise

import sympy
from sympy import Expr

from symrm.errors import UnsupportedError
from symrm.limits.entrywise.activations import holds_activations
from symrm.limits.rewriting import replaced
from symrm.limits.vectors.forms import ones
from symrm.matrices.blocks import Block, block
from symrm.matrices.ensembles import Gaussian
from symrm.matrices.expression import Identity, Matrix, Zero, walk
from symrm.matrices.scalars import as_side

_MOST_PERIODS = 10  # along a side; each letter on it is cut into so many parts

_Cuts = set[tuple[Expr, tuple[Expr, ...]]]  # a size, and its parts


def with_ones_in_pieces(equivalent: Matrix, typed: Matrix) -> Matrix:
    """Make the pieces of the Gaussian columns of ones equal where their lengths are."""
    nodes = set(walk(equivalent))
    sides = {x for node in nodes if 1 in node.shape for x in node.shape}
    pieces = {x: _pieces(x, typed) for x in sides if {ones(x), ones(x).T} & nodes}
    counts = Counter(x for own in pieces.values() for x in own)
    tied = {side: own for side, own in pieces.items() if any(counts[x] > 1 for x in own)}
    if not tied:
        return equivalent
    # All pieces come from one vector, since each further one brings many forms.
    lengths = sorted({x for own in tied.values() for x in own}, key=str)
    source = Gaussian(f"1{lengths}'", sum(lengths), 1)
    images = {ones(side): _copies(own, lengths) * source for side, own in tied.items()}
    return replaced(equivalent, images | {x.T: own.T for x, own in images.items()})


def with_repeating_noise(matrix: Matrix, means: Mapping[Matrix, Expr]) -> Matrix | None:
    """Add a noise for the mean of each node, unless no side has two pieces of one length.

    In tr(A·F·B·Fᵀ) the mean gives 1ᵀA1·1ᵀB1, and a plain noise gives tr A·tr B. These differ if A
    holds a shifted identity.
    """
    pieces = {side: _pieces(side, matrix) for node in means for side in node.shape}
    copies = {side: _copies(own, list(dict.fromkeys(own))) for side, own in pieces.items()}
    if all(x.is_square for x in copies.values()):
        return None
    images: dict[Matrix, Matrix] = {}
    for node in sorted(means, key=repr):
        if node not in images:
            left, right = (copies[side] for side in node.shape)
            noise = Gaussian(f"M[{node}]", left.shape[1], right.shape[1])
            own = node + means[node] * left * noise * right.T
            images |= {node: own, node.T: own.T}
    return replaced(matrix, images)


def _copies(pieces: list[Expr], lengths: list[Expr]) -> Matrix:
    """Return the matrix that copies one piece of each length to all its places."""
    if pieces == lengths:
        return Identity(_side(sum(pieces)))
    return block([[Identity(x) if x == y else Zero(x, y) for y in lengths] for x in pieces])


def _pieces(side: Expr, matrix: Matrix) -> list[Expr]:
    """Return the lengths of consecutive pieces of a side, which the blocks move only as wholes."""
    cuts = _cuts_linked_to(side, matrix)
    parts = dict(cuts)

    def split(size: Expr) -> list[Expr]:
        return [x for part in parts[size] for x in split(part)] if size in parts else [size]

    if len(parts) == len(cuts):  # no size is cut in two ways
        return split(side)
    shares = [sympy.cancel(part / side) for _, own in cuts for part in own]
    count = sympy.ilcm(1, *(x.q if x.is_Rational else _MOST_PERIODS + 1 for x in shares))
    if count > _MOST_PERIODS:
        raise UnsupportedError(
            f"The constant or quadratic part of an entrywise function counts here, and blocks or "
            f"slices cut its side {side} in several ways. That needs cuts at multiples of one k-th "
            f"of the side, for a k up to {_MOST_PERIODS}. An odd activation takes any cuts."
        )
    return [_side(side / count)] * count


def _cuts_linked_to(side: Expr, matrix: Matrix) -> _Cuts:
    """Return the cuts of the side, of its parts and of the stacks that hold it, and so on."""
    blocks = [x for x in walk(matrix) if isinstance(x, Block) and not _moves_nothing(x)]
    cuts = _Cuts()
    for size in dict(typed := {_cut(*cut) for x in blocks for cut in x.cuts}):
        own = {cut for cut in typed if cut[0] == size}
        cuts |= own if len(own) == 1 else _refined(size, blocks) or own
    sizes, linked = {side}, _Cuts()
    while new := {(size, parts) for size, parts in cuts - linked if sizes & {size, *parts}}:
        linked |= new
        sizes |= {x for size, parts in new for x in (size, *parts)}
    return linked


def _refined(size: Expr, blocks: list[Block]) -> _Cuts | None:
    """Cut a size at the ends of all its parts that are not zero, and these parts along with it."""
    windows = {(sympy.S.Zero, sympy.S.One)}
    for node in (x for own in blocks for x in (own, own.T)):
        if isinstance(node, Block) and node.shape[0] == size and len(node.rows) > 1:
            ends = [sympy.cancel(x / size) for x in accumulate(node.heights, initial=0)]
            for window, row in zip(pairwise(ends), node.rows, strict=True):
                if not all(isinstance(x, Zero) for x in row):
                    windows.add(window)
    shares = {x for window in windows for x in window}
    if not all(x.is_number for x in shares):
        return None
    steps = list(pairwise(sorted(shares)))
    return {
        _cut((stop - start) * size, [(b - a) * size for a, b in steps if start <= a < stop])
        for start, stop in windows - set(steps)
    }


def _cut(size: Expr, parts: Iterable[Expr]) -> tuple[Expr, tuple[Expr, ...]]:
    return _side(size), tuple(map(_side, parts))


def _side(size: Expr) -> Expr:
    """Write a size in its one form, so that equal ones compare equal."""
    return as_side(size, "A size")


def _moves_nothing(node: Block) -> bool:
    """Tell whether it is block diagonal and holds no activation, as each block matrix inside it."""
    inner = (x for x in walk(*node.children) if isinstance(x, Block))
    beside = (x for i, row in enumerate(node.rows) for j, x in enumerate(row) if i != j)
    is_diagonal = node.heights == node.widths and all(isinstance(x, Zero) for x in beside)
    return is_diagonal and not holds_activations(node) and all(map(_moves_nothing, inner))
