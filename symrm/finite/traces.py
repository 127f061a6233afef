"""Expectations of products of traces, exact in the sizes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, partial
from itertools import combinations
from statistics import fmean
from typing import Any

from sympy import Expr

from symrm.errors import InputError, UnsupportedError
from symrm.exact.numbers import as_count
from symrm.exact.scalars import Scalars
from symrm.exact.size_limits import Limit
from symrm.finite.averages import STATES
from symrm.finite.expansion import by_powers, expand_in_size
from symrm.finite.expectation import expectation
from symrm.finite.first_terms import first_terms, has_n
from symrm.finite.fixed.letters import with_fixed_letters
from symrm.finite.fixed.symbols import WordTrace
from symrm.finite.fixed.values import Values
from symrm.finite.inverses import with_projected_samples
from symrm.finite.results import readable, with_conditions, with_given_traces
from symrm.finite.rewriting import with_runs
from symrm.finite.validity import for_large_n
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import (
    Matrix,
    MatrixFunction,
    is_root,
    require_square,
    walk,
)
from symrm.matrices.fixed import fixed_letters
from symrm.matrices.profiles.steps import in_plain_letters
from symrm.progress import progress

TRACES = Limit("trace_cumulant_order", 10, "order of a cumulant of traces")


def expected_trace(*matrices: Matrix, order: int | None = None) -> Expr:
    """Return E[tr A · tr B ⋯], with normalised traces, exactly in the sizes.

    The matrices are polynomials in Wigner, Gaussian, Wishart, Haar and invariant matrices, real or
    complex, in inverse Wishart matrices, and in any functions of fixed matrices; blocks are
    allowed. An entry ``A[i, j]`` is a 1 × 1 matrix. Gaussian, Wigner and Wishart matrices alone may
    stand in polynomial entrywise functions.

    Unspecified matrices give a formula in their normalised traces, whose ``subs`` takes arrays.

    With Haar matrices or inverses, a formula can fail at small sizes. It then carries its
    condition, and `subs` refuses sizes outside it; ``.doit()`` gives the bare formula.

    Parameters
    ----------
    *matrices : Matrix
        Square matrices.
    order : int, optional
        Return the expansion in 1/n up to this power. Its first term is `trace`. With a symbolic
        ratio it keeps the condition that the inverses exist. Up to order 1, the matrices may be
        any that `fluctuations` takes; whole sizes then give the sum of the terms.

    Returns
    -------
    SymPy expression
        Exact, unless given matrices are large or hold computed floats.

    References
    ----------
    B. Collins and P. Śniady, *Integration with respect to the Haar measure on unitary, orthogonal
    and symplectic group*, arXiv:math-ph/0402073.

    Examples
    --------
    >>> X = rm.Wigner("X")
    >>> rm.expected_trace(X**4)
    2 + 5/n + 5/n**2
    >>> rm.expected_trace(X, X)
    2/n**2
    >>> U, A, B = rm.Haar("U"), rm.Fixed("A"), rm.Fixed("B")
    >>> rm.expected_trace(U * A * U.T * B), rm.expected_trace(U[0, 0] ** 4)
    (tr(A)*tr(B), 3/(n*(n + 2)))
    >>> W = rm.Wishart("W", 0.5)
    >>> rm.expected_trace(W.inv())
    2*n/(n - 1) if n >= 2
    >>> rm.expected_trace(W.inv(), order=2)
    2/n**2 + 2/n + 2 + O(n**(-3), (n, oo))
    """
    checked = _arguments(matrices, order, "expected_trace")

    def by_wick() -> Expr:
        _require_n(checked, order)
        own = with_runs(checked)
        return _result(own, *expectation([*map(with_fixed_letters, own)])[:2], order)

    if order is None or order > 1 or not _has_fluctuations(checked):
        return by_wick()
    return first_terms(checked, order, by_wick)


def trace_cumulant(*matrices: Matrix, order: int | None = None) -> Expr:
    """Return the joint cumulant of normalised traces: for two of them, their covariance.

    Parameters
    ----------
    *matrices : Matrix
        Square matrices, as for `expected_trace`.
    order : int, optional
        Return the expansion in 1/n up to this power. A covariance with ``order=2`` takes all that
        `fluctuations` takes.

    Returns
    -------
    SymPy expression
        The cumulant, exactly in the sizes.

    Examples
    --------
    >>> X = rm.Wigner("X", field="complex")
    >>> rm.trace_cumulant(X**2, X**2)
    2/n**2
    """
    checked = _arguments(matrices, order, "trace_cumulant")
    TRACES.require(len(checked))
    if order is None or len(checked) > 2 or order > len(checked) or not _has_fluctuations(checked):
        return _cumulant(checked, order)
    by_wick = partial(_cumulant, checked, order)
    return first_terms(checked, order, by_wick, is_covariance=len(checked) == 2)


def _has_fluctuations(matrices: Sequence[Matrix]) -> bool:
    """With unspecified matrices and vectors, the expansion is that of the exact formula."""
    has_functions = any(isinstance(x, MatrixFunction) and not is_root(x) for x in walk(*matrices))
    return has_functions or all(letter.is_given for letter in fixed_letters(*matrices))


def _cumulant(checked: tuple[Matrix, ...], order: int | None) -> Expr:
    _require_n(checked, order)
    checked = with_runs(tuple(sorted(checked, key=checked.index)))
    groups = dict.fromkeys(g for k in range(len(checked), 0, -1) for g in combinations(checked, k))
    prepared = {matrix: with_fixed_letters(matrix) for matrix in set(checked)}
    lengths = Counter(map(len, groups))
    conditions: list[Any] = []
    work: dict[int, list[int]] = defaultdict(list)

    @cache
    def moment(group: tuple[Matrix, ...]) -> Expr:
        value, own, states = expectation([prepared[matrix] for matrix in group])
        conditions.extend(own)
        work[len(group)].append(states * len(group))  # a term is as slow as its traces are many
        # The groups of each length cost about alike, so the first few tell what is to come.
        STATES.require(sum(fmean(work[k]) * lengths[k] for k in work), "Ask for fewer traces.")
        return value

    scalars = Scalars(map(moment, progress(groups, "Moments")))

    @cache
    def cumulant(group: tuple[Matrix, ...]) -> Any:
        # The moment is the sum, over the block of the first argument, of cumulant times moment.
        value, places = scalars.lift(moment(group)), range(1, len(group))
        for block in (b for size in range(len(places)) for b in combinations(places, size)):
            rest = tuple(group[k] for k in places if k not in block)
            value -= cumulant(tuple(group[k] for k in (0, *block))) * scalars.lift(moment(rest))
        return value

    return _result(checked, scalars.lower(cumulant(checked)), conditions, order)


def _result(
    matrices: Sequence[Matrix], value: Expr, conditions: list[Any], order: int | None
) -> Expr:
    values = Values()
    value, has_floats = with_given_traces(value, values) if value.has(WordTrace) else (value, False)
    if order is None:
        value = value.evalf() if has_floats else readable(value)
        return with_conditions(value, conditions, values.counts, matrices)
    for trace in value.atoms(WordTrace):
        if all(letter.is_given for letter in fixed_letters(trace.word)):
            raise UnsupportedError(
                f"An expansion to the order {order} depends on how {trace} changes with n. Leave "
                f"out order for the formula in that trace."
            )
    series = expand_in_size(by_powers(value), order)
    return for_large_n(series.evalf() if has_floats else series, conditions)


def _arguments(matrices: Sequence[Any], order: Any, action: str) -> tuple[Matrix, ...]:
    if not matrices:
        raise InputError(f"{action} needs at least one matrix, but got none.")
    matrices = [in_plain_letters(x, action, self_adjoint=order is not None) for x in matrices]
    for matrix in matrices:
        require_square(matrix, action)
    leaves(*matrices)
    if order is not None:
        as_count(order, "order")
    return with_projected_samples(matrices)


def _require_n(matrices: Sequence[Matrix], order: int | None) -> None:
    if order is not None and not has_n(matrices):
        sizes = {size for node in walk(*matrices) for size in node.shape}
        raise InputError(
            f"This expansion in 1/n needs sizes that are multiples of rm.n, but these are "
            f"{', '.join(sorted(map(str, sizes)))}. Leave out order for the exact value."
        )
