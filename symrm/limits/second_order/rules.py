"""The question of the fluctuations of several traces, and its rules."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
import sympy

from symrm.errors import AccuracyError
from symrm.exact.budgets import Budget
from symrm.exact.numbers import require_numeric
from symrm.laws import Discrete
from symrm.limits.planner import Keeps, Planner, Question, Route, rewriting, rule
from symrm.limits.rewriting import (
    holds,
    on_scalars,
    rewritten,
    simplified,
    with_wisharts,
)
from symrm.limits.roots.trace_forms import paired_roots
from symrm.limits.second_order.approximants import with_polynomials
from symrm.limits.second_order.closed.forms import of_one_chain
from symrm.limits.second_order.contours.determinants import as_exact_numbers, has_digits
from symrm.limits.second_order.contours.integrals import by_contours
from symrm.limits.second_order.cosine_series import as_functions_of_one, by_cosine_series
from symrm.limits.second_order.fixed import fixed_parts
from symrm.limits.second_order.fixed_words import FixedBasis
from symrm.limits.second_order.haar_series import of_one_haar_matrix
from symrm.limits.second_order.letters import (
    SecondOrder,
    Traces,
    is_cut,
    with_function_letters,
    without_idle_rotations,
)
from symrm.limits.second_order.logarithms import in_fisher_matrices
from symrm.limits.second_order.polynomials import WORDS, of_polynomials
from symrm.limits.second_order.statistics import are_tied, is_polynomial
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Haar, Invariant, Letter
from symrm.matrices.expression import Matrix, MatrixFunction, add, is_root, walk

_FEW_ATOMS = 4  # with more, the polynomial has a large pencil, and long coefficients
_FEW_WORDS = Budget(sizes={WORDS: 10_000})  # more take longer than poles
_WORDS_WITH_FIXED = Budget(sizes={WORDS: 200_000})  # and these longer than a contour

_WITHOUT_CLOSED_FORM = "Finding fluctuations that have no closed form"

#: It is asked of `Traces`, so that a rewriting changes a letter in all of them alike.
FLUCTUATIONS = Question[SecondOrder]("fluctuations", "fluctuations", Keeps.SECOND_ORDER)


@rewriting("On a few eigenvalues, a function is a polynomial.", keeps=Keeps.EVERYTHING)
def interpolation(traces: Matrix, planner: Planner) -> Matrix:
    def polynomial(node: Matrix) -> Matrix:
        letters = [x for x in walk(node) if isinstance(x, Letter)]
        if not isinstance(node, MatrixFunction) or len(letters) != 1 or holds(node, Block):
            return node
        leaf = letters[0].ensemble
        if not (isinstance(leaf, Invariant) and isinstance(leaf.law, Discrete)):
            return node
        if len(points := leaf.law.points) > _FEW_ATOMS:
            return node
        values = [on_scalars(node, {leaf.name: point}) for point in points]
        if not all(value.is_real for value in values):
            return node
        coefficients = sympy.Matrix([[x**k for k in range(len(points))] for x in points]).solve(
            sympy.Matrix(values)
        )
        return add(*(c * letters[0] ** k for k, c in enumerate(coefficients)))

    return _if_better(traces, rewritten(traces, polynomial))


@rewriting("Square roots pair off round each trace.", keeps=Keeps.TRACE | Keeps.SECOND_ORDER)
def roots_in_pairs(traces: Matrix, planner: Planner) -> Matrix:
    if not any(map(is_root, walk(traces))):
        return traces
    paired = [paired_roots.function(matrix, planner) for matrix in traces.children]
    found = traces.rebuild(paired)
    return _if_better(traces, found) if holds(found, MatrixFunction) else found


def _if_better(traces: Matrix, found: Matrix) -> Matrix:
    """Take a rewriting that leaves polynomials, or that spares the approximation of a function.

    Any other would only bring radicals into the pencils, or spoil their symmetry.
    """
    if found == traces or is_polynomial(found):
        return found
    return found if are_tied(traces.children) and not are_tied(found.children) else traces


@rewriting("So is an inverse, and U·U* is 1.", keeps=Keeps.EVERYTHING)
def identities(traces: Matrix, planner: Planner) -> Matrix:
    if is_polynomial(traces):
        return traces
    return traces.rebuild([simplified(matrix) for matrix in traces.children])


@rewriting("What is only ever rotated has the same law unrotated.", keeps=Keeps.EVERYTHING)
def idle_rotations(traces: Matrix, planner: Planner) -> Matrix:
    return without_idle_rotations(traces)


@rule("The traces of cyclic words in orthogonal polynomials are uncorrelated.")
def cyclic_words(traces: Matrix, planner: Planner) -> Route | None:
    assert isinstance(traces, Traces)
    if not is_polynomial(traces) or is_cut(traces, Haar | Invariant):
        return None
    return Route(lambda: of_polynomials(traces.matrices, traces.kurtosis))


@rule("Each Wigner or Wishart matrix in turn moves the point of a log-determinant rationally.")
def one_chain(traces: Matrix, planner: Planner) -> Route | None:
    assert isinstance(traces, Traces)
    plain = with_wisharts(traces)
    for own in plain, *map(plain.rebuild, in_fisher_matrices(plain.children)):
        if (found := of_one_chain(cast(Traces, own), planner)) is not None:
            return Route(partial(SecondOrder, *found))
    return None


@rule("Chebyshev's polynomials of one Wigner or Wishart matrix are uncorrelated.")
def one_matrix_in_floats(traces: Matrix, planner: Planner) -> Route | None:
    assert isinstance(traces, Traces)
    one = as_functions_of_one(traces.matrices)
    if one is None or traces.symbols:
        return None
    found = by_cosine_series(one[1], one[0], float(traces.kurtosis))
    return None if found is None else Route(lambda: found)


@rule("The traces of the powers of a Haar matrix are uncorrelated.")
def one_haar_matrix(traces: Matrix, planner: Planner) -> Route | None:
    letters = {x for x in walk(traces) if isinstance(x, Letter)}
    first = next(iter(letters), None)
    if first is None or not isinstance(first.ensemble, Haar) or holds(traces, Block):
        return None
    if not letters <= {first, first.H}:
        return None
    require_numeric(traces.free_symbols, _WITHOUT_CLOSED_FORM)
    return Route(lambda: of_one_haar_matrix(traces.children, first.ensemble.is_complex))


@rule("Functions stand in several places. Each is of one matrix, and as good as a polynomial.")
def chebyshev_words(traces: Matrix, planner: Planner) -> Route | None:
    assert isinstance(traces, Traces)
    if traces.symbols or holds(traces, Block) or not are_tied(traces.matrices):
        return None
    matrices = [with_polynomials(matrix, planner) for matrix in traces.matrices]
    if not all(map(is_polynomial, matrices)):
        return None
    found = _FEW_WORDS.attempt(partial(of_polynomials, matrices, traces.kurtosis))
    return found and Route(lambda: SecondOrder.of(*(np.array(x, complex) for x in found[:2])))


@rule("Each trace is a log-determinant, or the slope of one at infinity.")
def log_determinants(traces: Matrix, planner: Planner) -> Route | None:
    assert isinstance(traces, Traces)
    if not has_digits(traces):
        return None

    def exact_or_floats() -> SecondOrder:
        try:
            return as_exact_numbers(traces, planner)
        except AccuracyError:  # balls can fail near the spectrum, where floats do not
            if traces.symbols:
                raise
            return by_contours(traces.matrices, traces.kurtosis, planner)

    return Route(exact_or_floats)


@rule("Each trace is a contour integral of a log-determinant.")
def contour_integrals(traces: Matrix, planner: Planner) -> Route:
    lettered = with_function_letters(traces) if are_tied(traces.children) else traces
    return _contour_route(traces, _if_better(traces, lettered).children, planner)


@rule("Cyclic words are correlated through the traces of the fixed matrices in them.")
def words_with_fixed_matrices(traces: Matrix, planner: Planner) -> Route | None:
    assert isinstance(traces, Traces)
    if not fixed_parts(traces) or not is_polynomial(traces) or holds(traces, Block):
        return None
    found = _WORDS_WITH_FIXED.attempt(
        partial(of_polynomials, traces.matrices, traces.kurtosis, FixedBasis)
    )
    return found and Route(lambda: found)


@rule("The fixed matrices stay in the constant of the pencil, whose log-determinant is integrated.")
def beside_fixed_matrices(traces: Matrix, planner: Planner) -> Route | None:
    """It comes early, since the rules after it take all letters to be invariant."""
    return _contour_route(traces, traces.children, planner) if fixed_parts(traces) else None


def _contour_route(traces: Matrix, matrices: Sequence[Matrix], planner: Planner) -> Route:
    assert isinstance(traces, Traces)
    require_numeric(traces.symbols, _WITHOUT_CLOSED_FORM)
    return Route(lambda: by_contours(matrices, traces.kurtosis, planner))


TABLE = [
    words_with_fixed_matrices,
    beside_fixed_matrices,
    roots_in_pairs,
    interpolation,
    identities,
    idle_rotations,
    cyclic_words,
    one_chain,
    one_matrix_in_floats,
    one_haar_matrix,
    log_determinants,
    chebyshev_words,
    contour_integrals,
]
