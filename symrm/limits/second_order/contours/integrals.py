"""The fluctuations of any statistics, in floats, from those of log-determinants.

`ellipses.py` writes Tr f(A) as a weighted sum of Tr log(A - z), whose shifts and covariances the
stability operator gives. Tr f(A)·B is the derivative of Tr F(A + εB) at ε = 0, where F′ = f.

A kink has infinitely many Chebyshev terms. But as k grows, the Tr Tₖ of a bulk become uncorrelated,
with variances in proportion to k and with shifts that depend on the parity of k alone. So the first
terms come from a contour, and the last two of those give the constants for all the rest.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import accumulate, combinations_with_replacement, pairwise, product
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.problem import DysonProblem
from symrm.errors import AccuracyError
from symrm.exact.size_limits import Limit
from symrm.exact.state import cached_property
from symrm.limits.planner import Planner
from symrm.limits.second_order.contours.circles import contour_for_trace, rough_extent
from symrm.limits.second_order.contours.ellipses import (
    AT_ZERO,
    Contour,
    RoughBulk,
    contours_for,
    level,
    mean_and_deviation,
    too_rough,
)
from symrm.limits.second_order.contours.kurtosis import Loops
from symrm.limits.second_order.contours.tied import tied_problem
from symrm.limits.second_order.fixed import fixed_norm, law_of
from symrm.limits.second_order.letters import (
    SecondOrder,
    corner_size,
    cut_alike,
    without_wisharts,
)
from symrm.limits.second_order.statistics import ITSELF, Statistic, as_statistics
from symrm.matrices.ensembles import Gaussian, Wigner, Wishart, leaves
from symrm.matrices.expression import Matrix
from symrm.numerics.arrays import ComplexArray, FloatArray

WORK = Limit("stability_entries", 50_000_000, "number of entries of stability operators in a sum")

_NOISE = 1e-14  # share of the sum of the sizes of its terms, below which a result is 0
_CLEAR, _SHARP = 1e2, 3e6  # a variance so many times above that has about four digits, or eight
_BATCH = 500_000  # entries of stability operators that are held at once
_PAIR = 32  # entries that cost as much as the fixed work for one pair of points
_STENCIL = {1: 3 / 4, 2: -3 / 20, 3: 1 / 60}  # ε·F′(0) from F(kε) - F(-kε), with an error of ε⁷
_SHORT_STENCIL = {1: 2 / 3, 2: -1 / 12}  # and of ε⁵, which is below that of tied functions
_STEP = 1 / 48  # ε·‖B‖, in clearances of the contour; rounding errors grow like 1/ε²
_ORDERS = 32, 64, 128  # of the last Chebyshev polynomial of a kink, tried in turn
_SETTLED = 1e-6  # share of the deviations by which the last quarter of those may change a result
# Of the rational functions that stand for tied ones, tried in turn. A result that is within this
# share of the deviations from that of 12 bits fewer has an error some 4,000 times smaller still.
_BITS, _COARSE = (20, 32, 44), 1e-4
_LOST = 1e-10  # share of the deviations that is 0, beside the error of those functions


ProblemOf = Callable[[Matrix], DysonProblem]


class _Part(NamedTuple):
    """A summand of a statistic: Σ coefficientₖ · (row k of a contour for a self-adjoint form)."""

    statistic: Statistic
    form: Matrix
    contour: Contour | RoughBulk
    coefficients: FloatArray


class _Estimate(NamedTuple):
    values: ComplexArray  # the shifts above the covariances
    variances: FloatArray  # E|Tr A - E Tr A|², which unlike those vanishes only for a constant
    noise: FloatArray  # a bound on the rounding errors of these

    @property
    def scales(self) -> FloatArray:
        """The deviations above their products, against which shifts and covariances count."""
        deviations = np.sqrt(self.variances)
        return np.outer([1, *deviations], deviations)

    @property
    def is_sharp(self) -> bool:
        return bool((self.variances >= _SHARP * self.noise).all())

    @property
    def second_order(self) -> SecondOrder:
        return SecondOrder.of(self.values[0], self.values[1:])

    def is_near(self, other: "_Estimate", share: float) -> bool:
        return bool((abs(self.values - other.values) <= share * self.scales).all())


def by_contours(matrices: Sequence[Matrix], kurtosis: Expr, planner: Planner) -> SecondOrder:
    """Return the second order of numeric limit expressions."""
    terms = [as_statistics(matrix) for matrix in matrices]
    wholes = [as_statistics(matrix, in_pairs=False) for matrix in matrices]
    if terms != wholes:  # pairs are quicker, but lose digits if A·B is far smaller than ‖A‖·‖B‖
        with suppress(AccuracyError):
            if (found := _settled(terms, kurtosis, planner)).is_sharp:
                return found.second_order
    return _settled(wholes, kurtosis, planner).second_order


def _settled(terms: Sequence[dict[Statistic, Expr]], kurtosis: Expr, planner: Planner) -> _Estimate:
    """Approximate the tied functions, if there are any, until the result stays."""
    found = _integrals(terms, kurtosis, _BITS[0], planner)
    if not (tied := [x for own in terms for x in own if x.is_tied]):
        return found
    for bits in _BITS[1:]:
        coarse, found = found, _integrals(terms, kurtosis, bits, planner)
        if found.is_near(coarse, _COARSE):
            values = np.where(abs(found.values) < _LOST * found.scales, 0, found.values)
            return found._replace(values=values)
    raise AccuracyError(
        f"The fluctuations of {tied[0]} do not settle as its functions are approximated more "
        f"closely. It may be nearly singular; add a ridge."
    )


def _integrals(
    terms: Sequence[dict[Statistic, Expr]], kurtosis: Expr, bits: int, planner: Planner
) -> _Estimate:
    """Return the shifts and the covariances, with tied functions good to so many bits."""
    statistics = dict.fromkeys(x for own in terms for x in own)
    problem_of = cache(partial(tied_problem, bits=bits, planner=planner))
    parts = [part for statistic in statistics for part in _parts(statistic, problem_of, planner)]
    mixing = np.array([[complex(own.get(x.statistic, 0)) for x in parts] for own in terms])
    problems = list(map(problem_of, cut_alike([x.form for x in parts])))
    rough = [x for x in parts if isinstance(x.contour, RoughBulk)]
    for order in _ORDERS:
        rules = (
            x.contour.contour(order) if isinstance(x.contour, RoughBulk) else x.contour
            for x in parts
        )
        rows = _Rows([_Sum(*x) for x in zip(problems, rules, strict=True)], float(kurtosis))
        found, other = (rows.summed(parts, mixing, last) for last in (order, 3 * order // 4))
        if found.is_near(other, _SETTLED):
            _require_digits(terms, found)
            return found
    raise too_rough(rough[0].statistic)


def _require_digits(terms: Sequence[dict[Statistic, Expr]], found: _Estimate) -> None:
    """Refuse a variance that is lost in rounding, unless the trace may well be constant.

    It may if statistics cancel, or if eigenvalues are given and only rotated.
    """
    for own, variance, noise in zip(terms, found.variances, found.noise, strict=True):
        varying = [x for x in own if x.times is not None or (len(own) == 1 and _has_entries(x))]
        if varying and variance < _CLEAR * noise:
            raise AccuracyError(
                f"The variance of the trace with {varying[0]} is below {_CLEAR * noise:.0e}, too "
                f"small beside its terms to be found in floats. Expand in the small quantity."
            )


def _has_entries(statistic: Statistic) -> bool:
    ensembles = leaves(statistic.matrix).values()
    return any(isinstance(x, Wigner | Gaussian | Wishart) for x in ensembles)


def _parts(statistic: Statistic, problem_of: ProblemOf, planner: Planner) -> Iterator[_Part]:
    def trace(form: Matrix, coefficient: float) -> Iterator[_Part]:
        if coefficient and not all(x.is_fixed for x in problem_of(form).pencil.factors):
            contour = contour_for_trace(problem_of(form))
            yield _Part(statistic, form, contour, np.array([coefficient]))

    form = statistic.form
    if statistic.times is None and statistic.f == ITSELF:
        yield from trace(form, 1.0)
        return
    if statistic.times is None:
        contours, rough = contours_for(statistic, planner)
        yield from (_Part(statistic, form, bulk, bulk.series) for bulk in rough)
        yield from (_Part(statistic, form, contour, np.ones(1)) for contour in contours)
        return
    # Tr f(A)·B = c·Tr B + Tr (f(A) - c)·B, where c is the level of f(A).
    if statistic.f == ITSELF:  # Tr A·B is the slope of Tr log(A⁻¹ + εB), even if A is singular
        centre, norm = _extent(form, planner)
        contours = [AT_ZERO._replace(clearance=1 / norm)]
        form = (form - sympy.Rational(centre)).inv()
    else:
        centre = level(*mean_and_deviation(statistic.f, law_of(statistic.matrix, planner)))
        contours = contours_for(statistic, planner, centre)[0]
    times = without_wisharts(statistic.times)
    yield from trace(times, centre)
    norm = sum(map(abs, _extent(times, planner)))
    stencil = _SHORT_STENCIL if statistic.is_tied else _STENCIL
    for contour in contours:
        step = sympy.Integer(2) ** round(np.log2(_STEP * contour.clearance / norm))
        for (k, weight), side in product(stencil.items(), (1, -1)):
            moved = form + side * k * step * times
            yield _Part(statistic, moved, contour, np.array([side * weight / float(step)]))


@lru_cache(maxsize=16)
def _extent(form: Matrix, planner: Planner) -> tuple[float, float]:
    """Return the `level` c of A, and about the norm of A - c. The step needs only its order."""
    if (bound := fixed_norm(form)) is not None:
        return 0.0, bound or 1.0
    centre, norm = rough_extent(tied_problem(form, _BITS[0], planner))
    return centre, 2 * norm


class _Rows:
    """The shifts and covariances of all rows of some sums, each with the sizes of its terms."""

    def __init__(self, sums: Sequence["_Sum"], kurtosis: float) -> None:
        ends = list(accumulate((len(x.weights) for x in sums), initial=0))
        self.spans = [slice(*pair) for pair in pairwise(ends)]
        self.shifts, self.covariances = np.zeros((2, ends[-1])), np.zeros((2, ends[-1], ends[-1]))
        for own, span in zip(sums, self.spans, strict=True):
            self.shifts[:, span] = own.shift(kurtosis)
        for i, j in combinations_with_replacement(range(len(sums)), 2):
            block = sums[i].covariance(sums[j], kurtosis)
            self.covariances[:, self.spans[i], self.spans[j]] = block
            self.covariances[:, self.spans[j], self.spans[i]] = block.swapaxes(1, 2)

    def summed(self, parts: Sequence[_Part], mixing: ComplexArray, last: int) -> _Estimate:
        """Return the shifts and the covariances, with the terms after `last` extrapolated."""
        heads = np.zeros((len(parts), self.shifts.shape[1]))
        for head, part, span in zip(heads, parts, self.spans, strict=True):
            head[span][: last + 1] = part.coefficients[: last + 1]
        shifts, covariances = heads @ self.shifts[0], heads @ self.covariances[0] @ heads.T
        rough = [i for i, part in enumerate(parts) if isinstance(part.contour, RoughBulk)]
        for i, k in product(rough, (last - 1, last)):
            mine, row = parts[i].coefficients[k + 2 :: 2], self.spans[i].start + k
            shifts[i] += self.shifts[0, row] * mine.sum()
            for j in rough:
                theirs = parts[j].coefficients[k + 2 :: 2][: len(mine)]
                orders = k + 2 + 2 * np.arange(len(theirs))
                slope = self.covariances[0, row, self.spans[j].start + k] / k
                covariances[i, j] += slope * (orders * theirs) @ mine[: len(theirs)]
        found = np.vstack([mixing @ shifts, mixing @ covariances @ mixing.T])
        sizes = np.abs(mixing) @ np.abs(heads)
        noise = _NOISE * np.vstack([sizes @ self.shifts[1], sizes @ self.covariances[1] @ sizes.T])
        variances = np.abs(np.diag(mixing @ covariances @ mixing.conj().T))
        return _Estimate(np.where(abs(found) > noise, found, 0), variances, noise[1:].diagonal())


class _Sum:
    """Some real sums of log-determinants of one pencil."""

    def __init__(self, problem: DysonProblem, contour: Contour) -> None:
        WORK.require(2 * len(contour.points) ** 2 * _PAIR, "Keep the bulks further apart.")
        self.weights, self.problem = contour.weights, problem
        self.is_on_axis = not contour.points.imag.any()
        self.solution = contour.solution or self.problem.solve(contour.points)

    @cached_property
    def _loops(self) -> Loops:
        return Loops(self.solution)

    def shift(self, kurtosis: float) -> FloatArray:
        """Return the shifts, and the sizes of their terms."""
        values = self.problem.mean_shift(self.solution)
        values = values + (kurtosis and kurtosis * self._loops.shift())
        return np.array([2 * (self.weights @ values).real, abs(self.weights) @ (1 + abs(values))])

    def covariance(self, other: "_Sum", kurtosis: float) -> FloatArray:
        """Return the covariances, and the sizes of their terms."""
        mine, theirs = self.weights, np.hstack([other.weights, other.weights.conj()])
        kernel = self._kernel(other) + (
            kurtosis and kurtosis * self._loops.covariance(other._loops)
        )
        found = 2 * (mine @ kernel @ theirs.T).real
        return np.array([found, abs(mine) @ (1 + abs(kernel)) @ abs(theirs).T])

    def _kernel(self, other: "_Sum") -> ComplexArray:
        """Return the covariances with the other's points, and beside them with their conjugates."""
        shape = self.weights.shape[1], other.weights.shape[1]
        rows, cols = (
            np.triu_indices(shape[0]) if other is self else np.indices(shape).reshape(2, -1)
        )
        entries = _PAIR + corner_size(self.problem, other.problem) ** 2
        WORK.require(4 * len(rows) * entries, "Keep the function smooth further from the spectrum.")
        batches = min(len(rows), 1 + len(rows) * entries // _BATCH)
        direct, crossed = np.zeros((2, *shape), complex)
        for some in np.array_split(np.arange(len(rows)), batches):
            i, j = rows[some], cols[some]
            mine, theirs = self.solution[i], other.solution[j]
            direct[i, j] = crossed[i, j] = self.problem.covariance(mine, theirs)
            if not other.is_on_axis:
                crossed[i, j] = self.problem.covariance(mine, theirs.adjoint())
        if other is self:
            direct[cols, rows], crossed[cols, rows] = direct[rows, cols], crossed[rows, cols].conj()
        return np.hstack([direct, crossed])
