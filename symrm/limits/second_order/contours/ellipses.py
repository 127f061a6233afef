"""Tr f(A) as a weighted sum of log-determinants Tr log(A - z).

For a function that is analytic about the spectrum, Tr f(A) = -(1/2πi) ∮ f′(z) Tr log(A - z) dz. The
contour is an ellipse z = c + h(u + 1/u)/2, |u| = r, on which f is replaced by its Chebyshev series
on [c - h, c + h]. So f is needed on the spectrum alone.
"""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebint, chebsub, chebval

from symrm.dyson.hermitian.stability import DysonSolution
from symrm.errors import InputError, UnsupportedError
from symrm.laws import Law
from symrm.laws.value import VARIABLE
from symrm.limits.planner import Planner
from symrm.limits.second_order.cosine_series import cosine_series, settled_series
from symrm.limits.second_order.fixed import is_plainly_regular, law_of
from symrm.limits.second_order.letters import without_wisharts
from symrm.limits.second_order.statistics import Statistic, is_polynomial
from symrm.matrices.expression.functions import LOG, ScalarFunction
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.functions.landmarks import landmarks

_SAMPLES = 2048  # of f on an interval; its series must end within a quarter of that
_NEGLIGIBLE = 1e-13  # share of the largest Chebyshev coefficient, a little above their rounding
_MISSED = 1e-9  # an error of the series, at a landmark of f, that shows a feature between samples
_ALIASING = 1e-12  # r⁻ᴺ, by which the trapezoid rule with N points mistakes Tⱼ₊ₙ for Tⱼ
_GROWTH = 30  # of f′ from the interval to the contour; rounding errors grow by its square
_POINTS_PER_ORDER = 4  # Tₖ then grows by 10³ at most, and a kink gives it the weight 1/k²
_NEARLY_CONSTANT = 1 / 8  # standard deviation over mean; rounding errors grow by its inverse square
_PROBES = 32  # points of each bulk that show the mean and the deviation of f
_ATOM = 0.1  # half the interval that stands for an atom, in distances to the rest of the spectrum


class Contour(NamedTuple):
    """Σ weight·Tr log(A - point) plus its conjugate, for each row of weights.

    No point lies below the axis, or nearer to the spectrum than the `clearance`.
    """

    points: ComplexArray
    weights: ComplexArray
    clearance: float = 0.0
    solution: DysonSolution | None = None  # at the points, if it is known already


AT_ZERO = Contour(np.zeros(1, complex), np.full((1, 1), 0.5 + 0j))


class RoughBulk(NamedTuple):
    """A bulk on which f is Σ seriesₖ·Tₖ, whose terms fall only like a power, as for a kink."""

    series: FloatArray
    left: float
    right: float
    outside: FloatArray

    def contour(self, order: int) -> Contour:
        """Return a rule for each of Tr T₀, Tr T₁, … up to an order."""
        points = max(_POINTS_PER_ORDER * order, _points_clear_of(*self[1:]))
        return _rule(np.eye(order + 1), self.left, self.right, points)


def level(mean: float, deviation: float) -> float:
    """Return the mean of what is nearly constant, and else 0. It would drown the random part."""
    return float(mean) if deviation < _NEARLY_CONSTANT * abs(mean) else 0.0


def mean_and_deviation(f: ScalarFunction, law: Law) -> tuple[float, float]:
    """Return those of the values of f at the atoms and at evenly spaced points of the bulks."""
    bulks = (np.linspace(float(left), float(right), _PROBES) for left, right in law.support())
    with np.errstate(all="ignore"):  # a singular function is refused later, with the reason
        values = f.on_floats(np.concatenate([[float(x) for x in law.atoms()], *bulks]))
        return float(values.mean()), float(values.std())


def contours_for(
    statistic: Statistic, planner: Planner, less: float = 0.0
) -> tuple[list[Contour], list[RoughBulk]]:
    """Return at most one contour, and the bulks that it leaves out.

    For Tr f(A)·B, the contour is that of an antiderivative of f - `less`, round the atoms too.
    """
    matrix, is_alone = statistic.matrix, statistic.times is None
    is_determinant = is_alone and statistic.f == LOG and statistic.form == without_wisharts(matrix)
    if is_determinant and is_polynomial(matrix) and is_plainly_regular(matrix):
        return [AT_ZERO], []
    law = law_of(matrix, planner)
    bulks = [(float(left), float(right)) for left, right in law.support()]
    atoms = [float(x) for x in law.atoms()]
    ends = np.array([*np.ravel(bulks), *atoms])
    if not np.isfinite(ends).all():
        raise UnsupportedError(
            f"Fluctuations need a bounded spectrum, but that of {statistic.shown} is unbounded."
        )
    if not np.isfinite(statistic.f.on_floats(ends)).all():
        raise InputError(
            f"Fluctuations need a function that is smooth on the spectrum of {statistic.shown}, "
            f"but {statistic} is singular or undefined there. Add a ridge, as in (A + 0.1).log()."
        )
    hull = ends.min(), ends.max()
    if is_alone and not bulks:  # its eigenvalues are the atoms at every size
        return [], []
    if is_determinant:  # Tr log A is the pencil's at 0, less that at infinity
        return [AT_ZERO if is_polynomial(matrix) else _joined([AT_ZERO, _at_infinity(*hull)])], []

    def outside(left: float, right: float) -> FloatArray:
        return ends[(ends < left) | (ends > right)]

    def ellipse(series: FloatArray, left: float, right: float) -> Contour:
        if not is_alone:
            series = np.asarray(chebint(chebsub(series, [less]), scl=(right - left) / 2), float)
        return _ellipse(series, left, right, outside(left, right))

    # One ellipse round the whole spectrum, or one round each part: whichever has fewer points.
    apart, rough = [], []
    for bulk in bulks:
        if (series := smooth_series(statistic.f, *bulk)) is not None:
            apart.append(ellipse(series, *bulk))
        else:
            rough.append(RoughBulk(_rough_series(statistic, *bulk), *bulk, outside(*bulk)))
    for atom in () if is_alone else (x for x in atoms if not any(a <= x <= b for a, b in bulks)):
        half = _ATOM * np.abs(outside(atom, atom) - atom).min(initial=np.abs(ends).max() or 1)
        apart.append(ellipse(statistic.f.on_floats(np.array([atom])), atom - half, atom + half))
    options = [_joined(apart)] if apart else []
    if not rough and hull not in bulks and hull[0] < hull[1]:
        whole = smooth_series(statistic.f, *hull)
        options += [] if whole is None else [ellipse(whole, *hull)]
    return sorted(options, key=lambda option: len(option.points))[:1], rough


def too_rough(statistic: Statistic) -> UnsupportedError:
    needed = "is analytic" if statistic.times is not None else "has at worst kinks"
    return UnsupportedError(
        f"Fluctuations need a function that {needed} on the bulk of {statistic.shown}, but "
        f"{statistic} is too rough there, or singular nearby. With a jump, as in a count of "
        f"eigenvalues, the variance of its trace grows like log n. Smooth the function."
    )


def _rough_series(statistic: Statistic, left: float, right: float) -> FloatArray:
    found = None if statistic.times else settled_series([statistic.f.formula], left, right)
    if found is None:
        raise too_rough(statistic)
    return np.asarray(2 * found[0])


def _joined(contours: Sequence[Contour]) -> Contour:
    points, weights, clearances, _ = zip(*contours, strict=True)
    return Contour(np.concatenate(points), np.hstack(weights), min(clearances))


def _at_infinity(left: float, right: float) -> Contour:
    """Return minus the mean of Tr log(L - z) on a wide circle; only inverses make it random."""
    points = (left + right) / 2 + (right - left) / 2 * circle(_GROWTH, _points_for(_GROWTH))
    return Contour(points, np.full((1, len(points)), -0.5 / len(points) + 0j))


def smooth_series(f: ScalarFunction, left: float, right: float) -> FloatArray | None:
    """Return the Chebyshev coefficients of f on an interval, if they fall quickly enough."""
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


def circle(radius: float, points: int) -> ComplexArray:
    """Return the upper half of the nodes of the trapezoid rule."""
    return radius * np.exp(2j * np.pi * (np.arange(points // 2) + 0.5) / points)


def _points_clear_of(left: float, right: float, outside: FloatArray) -> int:
    """Return how many points an ellipse has that lies halfway, in log r, to what is `outside`."""
    if not len(outside):
        return 0
    nearest = np.exp(np.arccosh(np.abs(2 * outside - left - right).min() / (right - left)))
    return _points_for(np.sqrt(nearest))


def _ellipse(series: FloatArray, left: float, right: float, outside: FloatArray) -> Contour:
    """Return a rule for Σ seriesⱼ Tr Tⱼ on an interval, that keeps clear of what is `outside`."""
    orders = np.arange(len(series))
    slopes, least = np.abs(orders * series), len(series) + len(series) % 2
    for points in count(
        max(least, _points_clear_of(left, right, outside), _points_for(_GROWTH)), 2
    ):
        if slopes @ _ALIASING ** (-orders / points) <= _GROWTH * slopes.sum():
            break
    return _rule(series[None], left, right, points)


def _rule(series: FloatArray, left: float, right: float, points: int) -> Contour:
    centre, half, radius = (left + right) / 2, (right - left) / 2, _ALIASING ** (-1 / points)
    u, orders = circle(radius, points), np.arange(series.shape[1])[:, None]
    weights = series @ (orders / 2 * (u**-orders - u**orders)) / points
    clearance = half * ((radius + 1 / radius) / 2 - 1)
    return Contour(centre + half * (u + 1 / u) / 2, weights, clearance)
