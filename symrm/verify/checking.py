"""`check`: draw trials, compare them with a claim, and draw more while the verdict is close."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from symrm.errors import AccuracyError, InputError, NotALawError, SymrmError
from symrm.exact.arrays import Floats
from symrm.exact.numbers import as_count, as_generator, require_numeric
from symrm.exact.symbols import n as size_symbol
from symrm.finite.central_limit import Fluctuations
from symrm.limits import BrownMeasure, brown_measure, law
from symrm.matrices.expression import Matrix, holds_fixed
from symrm.matrices.sampling.draws import Entries
from symrm.verify import eigenpairs, equivalents, second_order
from symrm.verify.claims import as_claim, statistics_of, subject_of, trace_statistics
from symrm.verify.comparison import FEW_TRIALS, Comparison, at_finite_size, in_the_limit, threshold
from symrm.verify.expressions import Expressions
from symrm.verify.fixed import WithFixed
from symrm.verify.plane import potential_statistics
from symrm.verify.report import Report
from symrm.verify.samplers import Sampler
from symrm.verify.spikes import SpikeClaim

_TRIALS = 24  # for a spectrum; a trace is cheaper and an outlier noisier, so they get more
# With the default trials, a verdict waits for four times as many if some difference is this many
# standard errors, whatever the allowance (which is noisy too), unless the deviation is clear.
_SUSPICIOUS, _CLEAR = 3.0, 10.0
# A trace with a known shift gets them too if this relative error is not past the threshold by a
# margin of so many standard errors.
_SOUGHT, _MARGIN = 0.01, 2.0

Source = Expressions | Sampler


def check(
    matrix: Any,
    claim: Any = None,
    *,
    n: int | None = None,
    trials: int | None = None,
    limit: bool | None = None,
    shift: Any = None,
    variance: Any = None,
    rng: Any = None,
    entries: Entries = "gaussian",
    executor: Executor | None = None,
) -> Report:
    """Test a claim about a random matrix against simulation.

    A claim about the limit is sampled at the sizes n and n/2, which removes the bias of finite
    size; the noise is estimated from the trials. Under 1 true claim in 200 fails.

    Parameters
    ----------
    matrix : Matrix, list of Matrix, or callable
        An expression, or your own function from ``(n, rng)`` to a self-adjoint matrix or to its
        eigenvalues. A list stands for the product of the normalised traces.
    claim : optional
        A law or a Brown measure (by default that of the matrix),
        an equation in ``rm.z`` and ``rm.S``, the moments from
        order 1 on, a density function, a result of `outliers`, `spike` or `additive_spike`, or a
        value of `trace` or `expected_trace`. A result of `deterministic_equivalent`, or a square
        or rectangular array, claims the matrix that the expression averages to.
    n, trials : int, optional
        By default, enough to notice a variance that is off by 2%.
    limit : bool, optional
        Whether a number claims the limit of the trace, or its expectation at finite size. By
        default it is the limit if the sizes grow with ``rm.n``, and the expectation if not;
        beside given matrices it may be either, and the report says which.
    shift, variance : number, optional
        Claims about the limits of the mean and the variance of Tr A − size·limit. The limit is
        `claim`, or else ``trace(matrix)``. A result of `fluctuations` as `claim` gives all three.
    rng : int or numpy.random.Generator, optional
        A seed, or the generator to draw from.
    entries : str, callable or dict
        The law of the independent entries, as in `sample`.
    executor : concurrent.futures.Executor, optional
        Runs the trials.

    Returns
    -------
    Report
        With ``.passed``, ``.comparisons`` and ``.plot()``.

    Examples
    --------
    >>> W = rm.Wishart("W", 0.5)
    >>> rm.check(W, rng=0).passed
    True
    >>> rm.check(W, rm.MarchenkoPastur(0.5, variance=1.02), rng=0).passed
    False
    """
    n = None if n is None else as_count(n, "n", minimum=1)
    trials = None if trials is None else as_count(trials, "trials", minimum=1)
    rng = as_generator(rng)
    if equivalents.is_claim(claim) and isinstance(matrix, Matrix):
        own = equivalents.MatrixClaim(matrix, claim, n, entries)
        return _check_equivalent(own, claim, trials, rng, executor)
    if isinstance(claim, Fluctuations) or shift is not None or variance is not None:
        second = second_order.SecondOrderClaim.of(matrix, claim, shift, variance)
        return _check_second_order(
            _expressions([matrix], entries, traces=True).growing(), second, n, trials, rng, executor
        )
    if eigenpairs.is_claim(matrix, claim):
        return _check_outliers(matrix, claim, n, trials, rng, entries, executor)
    claim = None if claim is None else as_claim(claim)
    is_trace = isinstance(claim, Expr) and not isinstance(claim, sympy.Lambda)
    source = _as_source(matrix, claim, entries, is_trace)
    if claim is None:
        try:
            claim = law(matrix)
        except NotALawError:
            claim = brown_measure(matrix)
    has_size = is_trace and claim.has(size_symbol)
    if limit not in (None, True, False) or (has_size if limit else limit is False and not is_trace):
        raise InputError(
            f"limit= takes True or False, to say what a claimed number means, but got {limit!r} "
            f"with {f'the claim {claim}' if is_trace else subject_of(claim)}. Leave it out."
        )
    if limit or not is_trace or (limit is None and not has_size and not source.is_fixed):
        return _check_limit(source.growing(), claim, is_trace, n, trials, rng, executor)
    report = _check_finite_size(source, claim, n, trials, rng, executor)
    if not report and limit is None and source.is_fixed and isinstance(source, WithFixed):
        # Beside given matrices, `trace` is a number for these very sizes too.
        with suppress(SymrmError):
            return (
                _check_limit(source.growing(), claim, True, None, trials, rng, executor) or report
            )
    if not report and limit is None and source.is_fixed and _fits_limit(source, claim, executor):
        raise InputError(
            f"With fixed sizes the claim {claim} is ambiguous: the expected trace is about "
            f"{report.comparisons[0].sampled:.5g}, which differs, but the claim fits the limit at "
            f"the same ratios. Pass limit=True to check the limit, or limit=False for these sizes."
        )
    return report


def _check_outliers(
    matrix: Any,
    claim: Any,
    n: int | None,
    trials: int | None,
    rng: np.random.Generator,
    entries: Entries,
    executor: Executor | None,
) -> Report:
    bulk = law(matrix)
    require_numeric(matrix.free_symbols, "A check")
    own = eigenpairs.OutlierClaim(matrix, claim, bulk)
    size = n or own.default_n()
    count = as_count(trials or eigenpairs.TRIALS, "For an outlier, trials", minimum=2)

    def judge(draws: Floats) -> Report:
        found = _worst_first(own.comparisons(draws))
        bound = threshold(len(found), len(draws))
        subject = "the list of outliers" if isinstance(claim, list | tuple) else "the outlier"
        return Report(claim, subject, found, bound, size or draws.shape[2], len(draws), draws[:, 0])

    return _decide(lambda k: [own.draw(size, k, rng, entries, executor)], judge, count, not trials)


def _fits_limit(source: Source, claim: Expr, executor: Executor | None) -> bool:
    try:
        return bool(
            _check_limit(source.growing(), claim, True, None, None, as_generator(0), executor)
        )
    except SymrmError:  # there is no limit to mistake the claim for
        return False


def _expressions(matrices: Sequence[Matrix], entries: Entries, traces: bool) -> Expressions:
    kind = WithFixed if any(map(holds_fixed, matrices)) else Expressions
    return kind(matrices, entries, traces)


def _as_source(matrix: Any, claim: Any, entries: Entries, is_trace: bool) -> Source:
    matrices = matrix if isinstance(matrix, list | tuple) and is_trace else [matrix]
    if matrices and all(isinstance(item, Matrix) for item in matrices):
        return _expressions(matrices, entries, is_trace)
    if not callable(matrix):
        raise InputError(
            f"check needs a matrix expression, a function of (n, rng), or a list of expressions "
            f"with the value of their expected_trace, but got {repr(matrix)[:80]}."
        )
    if claim is None or entries != "gaussian":
        raise InputError("A check of your own sampler needs a claim, and takes no entries=.")
    return Sampler(matrix, is_trace)


def _check_limit(
    source: Source,
    claim: Any,
    is_trace: bool,
    n: int | None,
    trials: int | None,
    rng: np.random.Generator,
    executor: Executor | None,
) -> Report:
    n = n or source.limit_size()
    half = as_count(n, "To check a limit, n", minimum=2) // 2
    slack, weight = source.slack(n, half), half / (n - half)
    shift = source.shift(n, half) if is_trace and isinstance(source, Expressions) else None
    if shift is not None:  # what is left of the bias falls like 1/n²
        weight = half**2 / (n**2 - half**2)

    def draw(count: int) -> list[Floats]:
        full = source.draw(n, count, rng, executor)
        return [full, source.draw(half, 2 * max(count, FEW_TRIALS), rng, executor)]

    def judge(full: Floats, small: Floats) -> Report:
        if shift is not None:
            full, small = (second_order.less(x, shift / k) for x, k in ((full, n), (small, half)))
        if is_trace:
            statistics = trace_statistics(complex(claim), full, in_the_limit=True)
        elif isinstance(claim, BrownMeasure):
            statistics = potential_statistics(claim, small)
        elif np.iscomplexobj(full):
            raise NotALawError(
                f"The matrix is not self-adjoint and has complex eigenvalues, but "
                f"{subject_of(claim)} is for a real spectrum. "
                f"Claim a result of `brown_measure`, or leave the claim out."
            )
        else:
            statistics = statistics_of(claim, full, small, source.is_complete(n, half))
        rows = n if is_trace else full.shape[1]
        # The next order of the bias; with a known shift, that has been extrapolated too.
        allowed = slack + 3 / rows**2 if shift is None else 1 / rows**2
        whole_powers = shift is not None or (is_trace and source.has_whole_powers())
        found = in_the_limit(statistics, full, small, weight, allowed, whole_powers)
        if is_trace or isinstance(claim, tuple):
            _require_settled(found[0], statistics[0].spread, len(full))
        return Report(
            claim,
            "the limit of the trace" if is_trace else subject_of(claim),
            _worst_first(found),
            threshold(len(found), len(full if len(full) >= FEW_TRIALS else small)),
            n,
            len(full),
            None if is_trace else full,
        )

    default = _TRIALS * (6 if is_trace else 3 if isinstance(claim, SpikeClaim) else 1)
    sought = 0.0 if shift is None else _SOUGHT * abs(complex(claim))
    return _decide(draw, judge, trials or default, may_repeat=trials is None, sought=sought)


def _check_equivalent(
    own: equivalents.MatrixClaim,
    claim: Any,
    trials: int | None,
    rng: np.random.Generator,
    executor: Executor | None,
) -> Report:
    own.choose_tests(rng, executor)

    def judge(full: Floats, small: Floats) -> Report:
        found = in_the_limit(own.statistics(), full, small, 1, own.slack, whole_powers=False)
        bound, subject = threshold(len(found), len(full)), "the deterministic equivalent"
        return Report(claim, subject, _worst_first(found), bound, own.n, len(full), None)

    count = as_count(trials or equivalents.TRIALS, "For a matrix, trials", minimum=2)
    return _decide(lambda k: own.draw(k, rng, executor), judge, count, may_repeat=trials is None)


def _check_second_order(
    source: Expressions,
    claim: second_order.SecondOrderClaim,
    n: int | None,
    trials: int | None,
    rng: np.random.Generator,
    executor: Executor | None,
) -> Report:
    size = source.whole_size(n, second_order.ROWS)
    count = as_count(trials or second_order.TRIALS, "For a variance, trials", minimum=100)

    def draw(count: int) -> list[Floats]:
        return [
            claim.centred(source.draw(k, many, rng, executor), source.rows(k))
            for k, many in ((size, count), (size // 2, 2 * count))
        ]

    def judge(full: Floats, small: Floats) -> Report:
        statistics = claim.statistics(full)
        found = in_the_limit(statistics, full, small, 1, 1 / size**2, source.is_gaussian)
        bound = threshold(len(found), len(full))
        subject = "the central limit theorem"
        return Report(claim, subject, _worst_first(found), bound, size, len(full), None)

    return _decide(draw, judge, count, may_repeat=trials is None)


def _check_finite_size(
    source: Source,
    claim: Expr,
    n: int | None,
    trials: int | None,
    rng: np.random.Generator,
    executor: Executor | None,
) -> Report:
    if source.is_fixed and claim.has(size_symbol):
        raise InputError(f"The claim {claim} depends on n, but the matrix has fixed sizes.")
    n = source.exact_size(n)
    size = source.rows() if isinstance(source, Expressions) and source.is_fixed else n
    if (
        value := claim.xreplace({size_symbol: sympy.Integer(size)})
    ).is_finite is False or value.has(sympy.nan):
        raise InputError(f"The claim {claim} has no value at n={n}. Take a larger n.")
    count = as_count(trials or source.exact_trials(n), "For a trace, trials", minimum=2)

    def judge(rows: Floats) -> Report:
        statistics = trace_statistics(complex(value), rows, in_the_limit=False)
        found = [at_finite_size(statistic, rows) for statistic in statistics]
        _require_settled(found[0], statistics[0].spread, len(rows))
        bound = threshold(5 * len(found), len(rows))  # traces of small matrices are skewed
        subject = "the expected trace"
        return Report(claim, subject, _worst_first(found), bound, size or 0, len(rows), None)

    return _decide(lambda k: [source.draw(n, k, rng, executor)], judge, count, trials is None)


def _decide(
    draw: Callable[[int], list[Floats]],
    judge: Callable[..., Report],
    trials: int,
    may_repeat: bool,
    sought: float = 0,
) -> Report:
    """Judge some trials, and more if the verdict is close or would just miss the error `sought`."""
    first = draw(trials)
    report = judge(*first)
    is_suspicious = any(
        abs(c.sampled - c.claimed) > _SUSPICIOUS * c.standard_error > 1e-3 * c.allowance
        for c in report.comparisons
    )
    noise = report.comparisons[0].standard_error
    is_blind = noise < sought < (report.threshold + _MARGIN) * noise
    if may_repeat and (is_suspicious or is_blind) and report.deviation < _CLEAR:
        return judge(*map(np.concatenate, zip(first, draw(3 * trials), strict=True)))
    return report


def _worst_first(comparisons: list[Comparison]) -> tuple[Comparison, ...]:
    return tuple(sorted(comparisons, key=lambda comparison: -comparison.deviation))


def _require_settled(comparison: Comparison, spread: float, trials: int) -> None:
    """Refuse to pass a claim only because a few huge values drown everything in noise."""
    if trials >= _TRIALS and comparison.standard_error > spread / 10 > 0:
        raise AccuracyError(
            f"The {comparison.name} varies too much between trials to be checked: it is "
            f"{comparison.sampled:.3g} ± {comparison.standard_error:.2g}, and may have no mean. "
            f"Take more trials, or claim a law, which needs no moments."
        )
