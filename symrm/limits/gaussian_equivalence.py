"""Replace what acts entry by entry by its Gaussian equivalent: first kernels, then activations.

Both leave terms of rank one in the column of ones. Here it is decided what each question needs of
these; the equivalents themselves are in `entrywise/`.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from symrm.errors import SymrmError, UnsupportedError
from symrm.limits.entrywise.activations import Ones, Replacer, WithSpikes
from symrm.limits.entrywise.given import fixed_beside
from symrm.limits.entrywise.kernels import without_kernels
from symrm.limits.entrywise.pieces import with_ones_in_pieces, with_repeating_noise
from symrm.limits.entrywise.words import hides_activations, is_short, words_and_exposed
from symrm.limits.finite_rank import finite_ranks
from symrm.limits.planner import Planner
from symrm.limits.rewriting import holds, replaced
from symrm.limits.scaling import displayed, limit_expressions
from symrm.limits.vectors.hidden import with_vectors
from symrm.limits.vectors.traces import have_one_trace
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import (
    Activated,
    Entrywise,
    Inverse,
    Matrix,
    MatrixFunction,
    Zero,
    holds_fixed,
    walk,
)
from symrm.matrices.sampling.sizes import grows

EQUIVALENCE = (
    "An activation of a matrix with Gaussian entries acts as a multiple of that matrix plus "
    "independent noise."
)
KERNELS = (
    "Off the diagonal, the entries of a Gram matrix are nearly constant. So a function or a "
    "product of them is linear in the Gram matrices, apart from its diagonal and a term of "
    "rank one."
)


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
    words, exposed = words_and_exposed(matrix, replacer)
    hidden = hides_activations(matrix)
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
    if all(map(partial(is_short, matrix), words)) and not (hidden or ranks):
        lone = (x for x, *others in exposed if isinstance(x, Activated) and not others)
        matrix = replaced(matrix, {x: x + replacer.means[x] for x in lone})
        paired = {word[0]: replacer.means[word[0]] for word in exposed if len(word) == 2}
        if (repeating := with_repeating_noise(matrix, paired)) is not None:
            return replacer.replace(repeating)
        return Replacer(matrix, planner, mean="noise").replace(matrix)
    # Whole sizes do not show the order in n of a spike in the vectors of the expression.
    if grows(matrix) or not ranks or matrix.shape[0] in ranks:
        whole = Replacer(matrix, planner, mean="kept").replace(matrix)
        if have_one_trace(with_ones_in_pieces(whole, matrix), equivalent, planner):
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
    return with_ones_in_pieces(WithSpikes(matrix, planner).replace(matrix), matrix)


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
    if not grows(matrix) and not words_and_exposed(linear, replacer)[1]:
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
