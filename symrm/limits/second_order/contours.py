"""The fluctuations of Tr f(B), in floats, from those of Tr log(B - z).

For a function that is analytic about the spectrum, Tr f(B) = -(1/2πi) ∮ f′(z) Tr log(B - z) dz. The
contour is an ellipse z = c + h(u + 1/u)/2, |u| = r, on which f is replaced by its Chebyshev series
on [c - h, c + h]. So f is needed on the spectrum alone, and each trace is a weighted sum of
log-determinants, whose shifts and covariances the stability operator gives.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, count
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebval
from sympy import Expr

from symrm.dyson.factors.factor import Generator
from symrm.dyson.hermitian.stability import DysonSolution
from symrm.dyson.pencils.letters import reduced
from symrm.dyson.problem import DysonProblem
from symrm.errors import InputError, UnsupportedError
from symrm.exact.size_limits import Limit
from symrm.laws import Law
from symrm.laws.value import VARIABLE
from symrm.limits.planner import Planner
from symrm.limits.rewriting import holds
from symrm.limits.second_order.cosine_series import cosine_series
from symrm.limits.second_order.letters import (
    SecondOrder,
    cut_alike,
    kurtosis_weights,
    read_leaf,
    without_wisharts,
)
from symrm.limits.second_order.statistics import Statistic, as_statistics
from symrm.matrices.expression import Inverse, Matrix
from symrm.matrices.expression.functions import LOG
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.functions.landmarks import landmarks

WORK = Limit("stability_entries", 50_000_000, "number of entries of stability operators in a sum")

_SAMPLES = 2048  # of f on an interval; its series must end within a quarter of that
_NEGLIGIBLE = 1e-13  # share of the largest Chebyshev coefficient, a little above their rounding
_MISSED = 1e-9  # an error of the series, at a landmark of f, that shows a feature between samples
_ALIASING = 1e-12  # r⁻ᴺ, by which the trapezoid rule with N points mistakes Tⱼ₊ₙ for Tⱼ
_GROWTH = 30  # of f′ from the interval to the contour; rounding errors grow by its square
_NOISE = 1e-11  # share of the sum of the sizes of its terms, below which a result is 0
_BATCH = 500_000  # entries of stability operators that are held at once
_PAIR = 32  # entries that cost as much as the fixed work for one pair of points


class _Contour(NamedTuple):
    """Σ weight·Tr log(B - point), plus its conjugate. No point lies below the axis."""

    points: ComplexArray
    weights: ComplexArray


def by_contours(matrices: Sequence[Matrix], kurtosis: Expr, planner: Planner) -> SecondOrder:
    """Return the second order of numeric limit expressions."""
    terms = [as_statistics(matrix) for matrix in matrices]
    statistics = list(dict.fromkeys(x for own in terms for x in own))
    forms = cut_alike([x.form for x in statistics])
    sums = [_Sum(x, form, planner.law(x.matrix)) for x, form in zip(statistics, forms, strict=True)]
    kappa, size = float(kurtosis), len(sums)
    shifts, covariances = np.array([x.shift(kappa) for x in sums]), np.zeros((size, size))
    for i, j in combinations_with_replacement(range(size), 2):
        covariances[i, j] = covariances[j, i] = sums[i].covariance(sums[j], kappa)
    mixing = np.array([[complex(own.get(x, 0)) for x in statistics] for own in terms])
    return SecondOrder.of(mixing @ shifts, mixing @ covariances @ mixing.T)


class _Sum:
    """A real statistic as a sum of log-determinants of one pencil."""

    def __init__(self, statistic: Statistic, form: Matrix, law: Law) -> None:
        self.points, self.weights = _contour(statistic, law)
        self.pencil = reduced(form, read_leaf)
        self.problem = DysonProblem(self.pencil)
        if len(self.points):
            self.solution = self.problem.solve(self.points)

    def shift(self, kurtosis: float) -> float:
        if not len(self.points):
            return 0.0
        values = self.problem.mean_shift(self.solution)
        for x, loop in self._loops(kurtosis):
            # The coefficient of Tr (x·x*)² in the logarithm.
            fourth = np.einsum("nij,nji->n", loop, loop) / (-4 if x == x.adjoint else -2)
            values = values + kurtosis * float(kurtosis_weights(x)[1]) * fourth
        return _total(self.weights * values)

    def covariance(self, other: "_Sum", kurtosis: float) -> float:
        if not (len(self.points) and len(other.points)):
            return 0.0
        rows, cols = np.indices((len(self.points), len(other.points))).reshape(2, -1)
        twice = np.ones(len(rows))
        if other is self:  # the kernel is symmetric
            rows, cols = np.triu_indices(len(self.points))
            twice = 2.0 - (rows == cols)
        entries = _PAIR + self.problem.stability(self.solution[0], other.solution[0]).size
        WORK.require(4 * len(rows) * entries, "Keep the function smooth further from the spectrum.")
        terms = []
        sides = (other.solution, other.weights), (other.solution.adjoint(), other.weights.conj())
        for some in np.array_split(np.arange(len(rows)), 1 + len(rows) * entries // _BATCH):
            i, j = rows[some], cols[some]
            for solution, weights in sides if len(some) else ():
                kernel = self.problem.covariance(self.solution[i], solution[j])
                terms.append(twice[some] * self.weights[i] * weights[j] * kernel)
        theirs = other._squares(kurtosis)
        fourth = sum(
            value * theirs.get(x, 0) * float(kurtosis_weights(x)[0])
            for x, value in self._squares(kurtosis).items()
        )
        return _total(np.concatenate([*terms, [kurtosis * fourth / 2]]))

    def _loops(self, kurtosis: float) -> Iterator[tuple[Generator, ComplexArray]]:
        """Yield a·G·b·G for each x of independent entries, where a goes with x and b with x*."""
        solution: DysonSolution = self.solution
        for x in self.pencil.coefficients if kurtosis else ():
            if x.is_linear and not x.starred:
                a, b = self.pencil.array(x), self.pencil.array(x.adjoint)
                yield x, a @ solution.resolvent @ b @ solution.resolvent

    def _squares(self, kurtosis: float) -> dict[Generator, float]:
        """Return the coefficient of each Tr x·x* in the statistic."""
        return {
            x: _total(self.weights * np.einsum("nii->n", loop)) / (-2 if x == x.adjoint else -1)
            for x, loop in self._loops(kurtosis)
        }


def _total(terms: ComplexArray) -> float:
    """Add some terms and their conjugates."""
    total = 2 * float(terms.sum().real)
    return total if abs(total) > _NOISE * np.abs(terms).sum() else 0.0


def _contour(statistic: Statistic, law: Law) -> _Contour:
    bulks = [(float(left), float(right)) for left, right in law.support()]
    atoms = [float(x) for x in law.atoms()]
    ends = np.array([*np.ravel(bulks), *atoms])
    if not np.isfinite(ends).all():
        raise UnsupportedError(
            f"Fluctuations need a bounded spectrum, but that of {statistic.shown} is unbounded."
        )
    if not np.isfinite(statistic.f.on_floats(ends)).all():
        raise _singular(statistic)
    if not bulks:  # its eigenvalues are the atoms at every size
        return _Contour(np.zeros(0, complex), np.zeros(0, complex))
    hull = ends.min(), ends.max()
    if statistic.f == LOG and statistic.form == without_wisharts(statistic.matrix):
        return _for_logarithm(statistic.matrix, *hull)
    # One ellipse round the whole spectrum, or one round each bulk: whichever has fewer points.
    series = [_series(statistic, *bulk) for bulk in bulks]
    if any(own is None for own in series):
        raise UnsupportedError(
            f"Fluctuations need a function that is analytic on the bulk of {statistic.shown}, but "
            f"{statistic} is too rough there, or singular nearby. With a jump, as in a count of "
            f"eigenvalues, the variance grows like log n. Smooth the function."
        )
    apart = [
        _ellipse(own, *bulk, ends[(ends < bulk[0]) | (ends > bulk[1])])
        for own, bulk in zip(series, bulks, strict=True)
        if own is not None
    ]
    options = [_Contour(*map(np.concatenate, zip(*apart, strict=True)))]
    if hull != bulks[0]:
        whole = _series(statistic, *hull)
        options += [] if whole is None else [_ellipse(whole, *hull, np.zeros(0))]
    return min(options, key=lambda option: len(option.points))


def _singular(statistic: Statistic) -> InputError:
    return InputError(
        f"Fluctuations need a function that is smooth on the spectrum of {statistic.shown}, but "
        f"{statistic} is singular or undefined there. Add a ridge, as in (A + 0.1).log()."
    )


def _for_logarithm(matrix: Matrix, left: float, right: float) -> _Contour:
    """Tr log B is the pencil's at 0, less that at infinity, which is random only with inverses."""
    far = _circle(_GROWTH, _points_for(_GROWTH)) if holds(matrix, Inverse) else np.zeros(0)
    points = np.concatenate([[0j], (left + right) / 2 + (right - left) / 2 * far])
    return _Contour(points, np.concatenate([[0.5], -np.ones(len(far)) / (2 * len(far) or 1)]) + 0j)


def _series(statistic: Statistic, left: float, right: float) -> FloatArray | None:
    """Return the Chebyshev coefficients of f on an interval, if they fall quickly enough."""
    f = statistic.f
    nodes, values, series = cosine_series(f.formula, left, right, _SAMPLES)
    if not np.isfinite(values).all():
        return None
    series = 2 * series
    scale = np.abs(values).max()
    floor = max(_NEGLIGIBLE * np.abs(series[1:]).max(), np.spacing(scale))
    series = series[: 1 + np.flatnonzero(np.abs(series) > floor).max(initial=0)]
    marks = landmarks(f.formula, VARIABLE, nodes[::-1]).points
    marks = marks[(left <= marks) & (marks <= right)]
    errors = chebval((2 * marks - left - right) / (right - left), series) - f.on_floats(marks)
    return (
        None if len(series) > _SAMPLES // 4 or (np.abs(errors) > _MISSED * scale).any() else series
    )


def _points_for(radius: float) -> int:
    return 2 * int(np.ceil(-np.log(_ALIASING) / np.log(radius) / 2))


def _circle(radius: float, points: int) -> ComplexArray:
    """Return the upper half of the nodes of the trapezoid rule."""
    return radius * np.exp(2j * np.pi * (np.arange(points // 2) + 0.5) / points)


def _ellipse(series: FloatArray, left: float, right: float, outside: FloatArray) -> _Contour:
    """Return a rule for Σ seriesⱼ Tr Tⱼ on an interval, that keeps clear of what is `outside`."""
    centre, half = (left + right) / 2, (right - left) / 2
    orders = np.arange(len(series))
    slopes, least = orders * series / 2, len(series) + len(series) % 2
    if len(outside):  # the ellipse lies halfway to the nearest of these, in log r
        nearest = np.exp(np.arccosh(np.abs(outside - centre).min() / half))
        least = max(least, _points_for(np.sqrt(nearest)))
    for points in count(max(least, _points_for(_GROWTH)), 2):
        radius = _ALIASING ** (-1 / points)
        if np.abs(slopes) @ radius**orders <= _GROWTH * np.abs(slopes).sum():
            break
    WORK.require(points**2 * _PAIR // 2, "Keep the bulks further apart.")
    u = _circle(radius, points)
    weights = (u[:, None] ** -orders - u[:, None] ** orders) @ slopes / points
    return _Contour(centre + half * (u + 1 / u) / 2, weights)
