"""Replace what acts entry by entry by its Gaussian equivalent: first kernels, then activations.

Both leave terms of rank one in the column of ones. Here it is decided what each question needs of
these; the equivalents themselves are in `entrywise/`.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial, reduce

import sympy

from symrm.errors import SymrmError, UnsupportedError
from symrm.limits.entrywise.activations import Ones, Replacer, WithSpikes, holds_activations
from symrm.limits.entrywise.given import fixed_beside
from symrm.limits.entrywise.kernels import without_kernels
from symrm.limits.finite_rank import finite_ranks
from symrm.limits.planner import Planner
from symrm.limits.positivity import is_plainly_positive
from symrm.limits.rewriting import holds, replaced
from symrm.limits.scaling import displayed, limit_expressions
from symrm.limits.vectors.hidden import with_vectors
from symrm.limits.vectors.traces import have_one_trace
from symrm.matrices.blocks import Block, block
from symrm.matrices.ensembles import Gaussian, leaves
from symrm.matrices.expression import (
    Activated,
    Entrywise,
    Identity,
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    Zero,
    fold,
    holds_fixed,
    is_root,
    walk,
)
from symrm.matrices.sampling.sizes import grows
from symrm.numerics.functions.reading import is_black_box

EQUIVALENCE = (
    "An activation of a matrix with Gaussian entries acts as a multiple of that matrix plus "
    "independent noise."
)
KERNELS = (
    "Off the diagonal, the entries of a Gram matrix are nearly constant. So a function or a "
    "product of them is linear in the Gram matrices, apart from its diagonal and a term of "
    "rank one."
)

_MOST_PERIODS = 10  # along a side; each letter on it is cut into so many parts

_Words = set[tuple[Matrix, ...]]


def equivalent_for_law(matrix: Matrix, planner: Planner) -> Matrix:
    """Return an expression without activations that has the same limiting law."""
    matrix = kernels_for_law(matrix, planner)
    return Replacer(matrix, planner).replace(matrix)


def kernels_for_law(matrix: Matrix, planner: Planner) -> Matrix:
    """Return an expression without kernels that has the same limiting law."""
    if not holds(matrix, Entrywise):
        return matrix
    linear = without_kernels(matrix, planner)
    return replaced(linear, {x: Zero(*x.shape) for x in _ones_in(linear)})


def kernels_for_trace(matrix: Matrix, planner: Planner) -> Matrix:
    """Return the equivalent if the rules for fixed matrices must not meet the expression first."""
    if not holds(matrix, Entrywise):
        return matrix
    activations = [node for node in walk(matrix) if isinstance(node, Activated)]
    is_first = without_kernels(matrix, planner) != matrix or fixed_beside(matrix, activations)
    return equivalent_for_trace(matrix, planner) if is_first else matrix


def equivalent_for_trace(matrix: Matrix, planner: Planner) -> Matrix:
    """Return an expression without activations that has the same limiting trace.

    The mean of an activation adds a term of rank one and of huge norm. A law does not see it, nor
    does the trace of anything that stays bounded, but the trace of a polynomial does. In a test
    error an inverse makes up for it, which Woodbury's identity shows.
    """
    if not holds(typed := matrix, Entrywise):
        return matrix
    matrix = without_kernels(typed, planner)
    replacer = Replacer(matrix, planner)
    equivalent = replacer.replace(matrix)
    words, exposed = _words_and_exposed(matrix, replacer)
    hidden = _hides_activations(matrix)
    if seen := _seen_by_fixed(matrix, replacer, bool(exposed)):
        node, letter = seen
        # At whole sizes the column of ones is a given vector. Features bring several more vectors,
        # whose forms are too many to expand both inside an inverse and beside it.
        if not grows(matrix) and not (exposed and hidden and replacer.spiked()):
            with suppress(UnsupportedError):
                return equivalent_for_outliers(typed, planner)
        raise UnsupportedError(
            f"Beside the fixed {letter}, an entrywise function must have no constant and no "
            f"quadratic part, but {node} has one. A Gaussian vector or a diagonal matrix works."
        )
    if not exposed:
        return equivalent
    ranks = finite_ranks(matrix)
    if all(map(partial(_is_short, matrix), words)) and not (hidden or ranks):
        lone = (x for x, *others in exposed if isinstance(x, Activated) and not others)
        matrix = replaced(matrix, {x: x + replacer.means[x] for x in lone})
        if (periodic := _with_periodic_means(matrix, replacer, exposed)) is not None:
            return periodic
        return Replacer(matrix, planner, mean="noise").replace(matrix)
    # Whole sizes do not show the order in n of a spike in the vectors of the expression.
    if grows(matrix) or not ranks or matrix.shape[0] in ranks:
        whole = Replacer(matrix, planner, mean="kept").replace(matrix)
        if have_one_trace(whole, equivalent, planner):
            return equivalent
    node = next(node for word in exposed for node in word if node in replacer.means)
    raise UnsupportedError(
        f"This trace needs centred entrywise functions, but {node} has entries of mean "
        f"{replacer.means[node]}, which gives a huge outlier that the trace would count. Subtract "
        f"the mean inside apply, or use rm.law(...).moments for the bulk alone."
    )


def equivalent_for_outliers(matrix: Matrix, planner: Planner) -> Matrix:
    """Return an expression without activations that has the same outliers."""
    matrix = without_kernels(matrix, planner, in_norm=True)
    return WithSpikes(matrix, planner).replace(matrix)


def equivalent_for_entries(matrix: Matrix, planner: Planner) -> Matrix:
    """Return an expression without activations that has the same deterministic equivalent.

    A test vector may be the column of ones, so the terms in that must stay, and be bounded.
    """
    if not holds(matrix, Entrywise):
        return matrix
    linear = without_kernels(matrix, planner, in_norm=True)
    replacer = Replacer(linear, planner)
    plain = replacer.replace(linear)
    if not (spiked := [*replacer.spiked(), *replacer.means]):
        return plain
    if not grows(matrix) and not _words_and_exposed(linear, replacer)[1]:
        found = equivalent_for_outliers(matrix, planner)
        if not any(1 in x.shape and not x.is_fixed for x in leaves(found).values()):
            return found
    raise UnsupportedError(
        f"A deterministic equivalent holds against the column of ones too, along which {spiked[0]} "
        f"has a term from its constant or quadratic part. That term is covered at whole sizes: a "
        f"constant inside an inverse, and a kernel's quadratic part. For traces, use rm.trace or "
        f"rm.fixed_point_system."
    )


@contextmanager
def errors_as_typed(planner: Planner, *matrices: Matrix) -> Iterator[None]:
    """Make an error about the equivalent of an expression, or of a part, show what was typed."""
    try:
        yield
    except SymrmError as error:
        parts = [x for x in walk(*matrices) if isinstance(x, Inverse | MatrixFunction)]
        typed: dict[str, str] = {}
        for part in (*parts, *(x.matrix for x in parts), *matrices):
            if holds(part, Entrywise):
                with suppress(SymrmError):
                    typed |= dict.fromkeys(_spellings(equivalent_for_law(part, planner)), str(part))
        if typed and error.args:
            # One that goes on as a longer formula is another matrix.
            known = "|".join(map(re.escape, sorted(typed, key=len, reverse=True)))
            pattern = rf"(?<= )(?<![-+] )({known})(?=[,.:]?( (?![-+] )|$))"
            error.args = (re.sub(pattern, lambda found: typed[found[1]], error.args[0]),)
        raise


def _spellings(equivalent: Matrix) -> Iterator[str]:
    """Yield an expression as written, and as its limit is shown."""
    yield str(equivalent)
    with suppress(SymrmError):
        yield str(displayed(limit_expressions(equivalent)[equivalent]))


def _words_and_exposed(matrix: Matrix, replacer: Replacer) -> tuple[_Words, _Words]:
    """Return the words in the activations outside inverses, and those of them with a mean."""
    words = fold(matrix, partial(_activations_in_words, replacer)) if replacer.means else set()
    return words, {word for word in words if any(node in replacer.means for node in word)}


def _hides_activations(matrix: Matrix) -> bool:
    return any(
        isinstance(node, Inverse | MatrixFunction) and holds_activations(node)
        for node in walk(matrix)
    )


def means_act_as_noise(matrix: Matrix, planner: Planner) -> bool:
    """Tell whether activations stand only in words A·F·B·Fᵀ, without blocks or vectors."""
    if _hides_activations(matrix) or holds(matrix, Block) or finite_ranks(matrix):
        return False
    words = fold(matrix, partial(_activations_in_words, Replacer(matrix, planner)))
    return all(len(word) != 1 and _is_short(matrix, word) for word in words)


def _with_periodic_means(matrix: Matrix, replacer: Replacer, exposed: _Words) -> Matrix | None:
    """Return the equivalent if blocks may move the rows or columns of an uncentred activation.

    In tr(A·F·B·Fᵀ) the mean gives 1ᵀA1·1ᵀB1, and a noise gives tr A·tr B. These differ if A holds a
    shifted identity, unless the noise repeats with a period that divides each shift.
    """
    nodes = sorted({word[0] for word in exposed if len(word) == 2}, key=repr)
    sides = {side for node in nodes for side in node.shape}
    blocks = {x for x in walk(matrix) if isinstance(x, Block)}
    cutting = [x for x in blocks if sides & {side for side, _ in x.cuts}]
    moving = [x for x in cutting if not _is_diagonal(x)]
    if not moving or _is_one_slice(moving):
        return None
    parts = {part for x in blocks for part in (*x.heights, *x.widths)}

    def copies(side: sympy.Expr) -> Matrix:
        """Return a column of identities, or just one if the side is not cut."""
        if all(side != own for x in moving for own, _ in x.cuts):
            return Identity(side)
        shares = [sympy.cancel(part / side) for part in parts]
        count = sympy.ilcm(1, *(x.q if x.is_Rational else _MOST_PERIODS + 1 for x in shares))
        if count > _MOST_PERIODS:
            raise UnsupportedError(
                f"This trace counts the mean of {nodes[0]}, whose rows or columns are moved by "
                f"blocks or slices. That needs cuts at multiples of one k-th of a side, for a k up "
                f"to {_MOST_PERIODS}. Subtract the mean inside apply."
            )
        return block([[Identity(side / count)]] * count)

    images: dict[Matrix, Matrix] = {}
    for node in nodes:
        if node not in images:
            left, right = map(copies, node.shape)
            noise = Gaussian(f"M[{node}]", left.shape[1], right.shape[1])
            own = node + replacer.means[node] * left * noise * right.T
            images |= {node: own, node.T: own.T}
    return replacer.replace(replaced(matrix, images))


def _is_diagonal(node: Block) -> bool:
    """Tell whether it is block diagonal, and so is each block matrix inside it."""
    inner = (x for x in walk(*node.children) if isinstance(x, Block))
    beside = (x for i, row in enumerate(node.rows) for j, x in enumerate(row) if i != j)
    is_plain = node.heights == node.widths and all(isinstance(x, Zero) for x in beside)
    return is_plain and all(map(_is_diagonal, inner))


def _is_one_slice(blocks: list[Block]) -> bool:
    """Tell whether they are S and Sᵀ for one slice S, which puts each row back where it was."""
    first = blocks[0]
    is_slice = not first.is_square and sum(not isinstance(x, Zero) for x in first.children) == 1
    return is_slice and set(blocks) <= {first, first.T}


def _ones_in(matrix: Matrix) -> list[Matrix]:
    return [node for node in walk(matrix) if isinstance(node, Ones)]


def _seen_by_fixed(
    matrix: Matrix, replacer: Replacer, is_exposed: bool
) -> tuple[Matrix, Matrix] | None:
    """Return a node with terms in the column of ones, and a fixed letter that may overlap that.

    A vector always counts, and a matrix if a mean stands outside the inverses.
    """
    if not holds_fixed(matrix):
        return None
    written = with_vectors(matrix, given=False)
    ranks = finite_ranks(written)
    for node in (*replacer.spiked(), *_ones_in(matrix)):
        for letter in fixed_beside(written, [with_vectors(node, given=False)]):
            if is_exposed or ranks & set(letter.shape):
                return node, letter
    return None


def _is_short(matrix: Matrix, word: tuple[Matrix, ...]) -> bool:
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
