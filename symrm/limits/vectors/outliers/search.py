"""The outliers of a perturbation without symbols, gap by gap, and thresholds in floats."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cmp_to_key
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import sympy
from sympy import Expr

from symrm.errors import AccuracyError, NoMomentsError
from symrm.laws.symbolic.regions import points_between, zeros_of
from symrm.limits.vectors.outliers.equations import numeric_determinant, real_zeros
from symrm.limits.vectors.outliers.gaps import Gap, compare, gaps, in_lowest_terms
from symrm.limits.vectors.outliers.perturbation import POINT, Perturbation
from symrm.numerics.arrays import FloatArray

# In floats, K is taken this near the ends of a gap, over the scale; the later ones serve where a
# solver gives up so near, or K loses its digits. An outlier any nearer, whose strength passes its
# threshold by the root of this, counts as part of the bulk.
_NEAREST = (1e-10, 1e-8, 1e-6, 1e-4)
_SPREAD = 1e-10  # near an atom, the error of a huge eigenvalue of K hides any below this share
_SAME = 1e-10  # two positions in floats this close, over the scale, are one
THRESHOLD_DIGITS = 6  # Aitken's rule leaves an error like the distance from the end
_SETTLED = 1e-7  # a threshold that moves by this share has all those digits
_POWER_LIKE = 1.5  # steps grow twofold for a root of the distance, and hardly for its logarithm
_UNDECIDED = 1e-14  # an eigenvalue of K, over the largest, whose sign floats do not give


class _Placed(Protocol):
    @property
    def position(self) -> Expr: ...


T = TypeVar("T", bound=_Placed)
R = TypeVar("R")


class Crossing(NamedTuple):
    """A point at which K is singular, and the dimension of its kernel."""

    position: Expr
    multiplicity: int


def crossings(perturbation: Perturbation, equation: Expr | None) -> list[Crossing]:
    """Return the outliers from left to right: roots of their equation, or else floats."""
    return _in_floats(perturbation) if equation is None else _among_roots(perturbation, equation)


def _among_roots(perturbation: Perturbation, equation: Expr) -> list[Crossing]:
    """Each outlier is a root of the equation, so K is needed only between those."""
    equation = equation.xreplace(dict(perturbation.values))
    roots = sorted(real_zeros(equation, POINT), key=cmp_to_key(compare))
    roots = [x for k, x in enumerate(roots) if not k or compare(roots[k - 1], x)]
    found = []
    for gap in gaps(perturbation.law):
        if inside := [root for root in roots if gap.holds(root)]:
            between = (next(points_between(*x)) for x in pairwise([gap.left, *inside, gap.right]))
            counts = [_negatives(perturbation, x) for x in between]
            jumps = zip(inside, pairwise(counts), strict=True)
            found += [Crossing(in_lowest_terms(x), a - b) for x, (a, b) in jumps if a != b]
    return found


def _negatives(perturbation: Perturbation, x: Expr) -> int:
    levels = perturbation.levels(x)
    if np.abs(levels).min() < _UNDECIDED * max(1, np.abs(levels).max()):
        raise AccuracyError(
            f"An outlier near {float(x):.6g} is too close to another one, or to the bulk, to be "
            f"told from it. Move a strength further from its threshold."
        )
    return int(np.count_nonzero(levels < 0))


def _in_floats(perturbation: Perturbation) -> list[Crossing]:
    """An eigenvalue of K has one if it is negative at the left end of a gap alone."""
    from scipy.optimize import brentq

    def level(x: float, k: int) -> float:
        """It is bounded, or a pole at one end would make the secants creep along the other."""
        return float(np.arctan(perturbation.levels(x)[k]))

    found: list[Crossing] = []
    for gap, scale in _gaps_with_scales(perturbation):
        if not (gap.left.is_finite or perturbation.negatives_at_infinity(-1)):
            continue  # positive terms move no eigenvalue to the left
        (low, left), (high, right) = (_near_end(perturbation, gap, x, scale) for x in (-1, 1))
        for k in reversed(range(np.count_nonzero(right < 0), np.count_nonzero(left < 0))):
            x = brentq(level, low, high, (k,), xtol=1e-15 * scale)
            found.append(Crossing(sympy.Float(x if abs(x) > _SAME * scale else 0), 1))
    return [Crossing(run[0].position, len(run)) for run in runs(found)]


def float_thresholds(perturbation: Perturbation) -> list[Expr]:
    """Return the values of the one symbol in C at which K is singular at an end of a gap.

    They are found at three points that approach the end. Those that settle like a power of the
    distance are extrapolated by Aitken's rule; the others run off to 0 or to infinity.
    """
    (symbol,), found = perturbation.free_symbols, set()

    def zeros(x: float) -> FloatArray:
        forms = perturbation.forms_at(x)
        wall = numeric_determinant(perturbation, (forms + forms.conj().T) / 2)
        return np.array(zeros_of([wall], symbol), float)

    for gap, scale in _gaps_with_scales(perturbation):
        for end, side in ((gap.left, 1), (gap.right, -1)):
            if not end.is_finite:
                continue
            near, *others = _first_solved(
                lambda points: [*map(zeros, points)],
                [float(end) + side * scale * share * 4.0 ** np.arange(3) for share in _NEAREST[1:]],
            )
            for zero in near if all(map(len, others)) else ():
                middle, far = (own[np.abs(own - zero).argmin()] for own in others)
                first, second = middle - zero, far - middle
                if abs(first) > _SETTLED * abs(zero):
                    if second / first < _POWER_LIKE:
                        continue
                    if abs(rest := first**2 / (second - first)) > abs(zero) / 4:
                        continue
                    zero -= rest
                found.add(sympy.Rational(f"{zero:.{THRESHOLD_DIGITS}g}"))
    return sorted(found)


def _gaps_with_scales(perturbation: Perturbation) -> list[tuple[Gap, float]]:
    """The scale of a gap is its width, or that of the spectrum."""
    every = gaps(perturbation.law)
    ends = [float(x) for gap in every for x in (gap.left, gap.right) if x.is_finite]
    spread = (np.ptp(ends) or np.abs(ends).max() or 1.0) if ends else 1.0
    return [(gap, min(float(gap.right) - float(gap.left), spread)) for gap in every]


def _first_solved(solve: Callable[[Any], R], places: list[Any]) -> R:
    for place in places[:-1]:
        with suppress(AccuracyError, NoMomentsError):
            return solve(place)
    return solve(places[-1])


def _near_end(
    perturbation: Perturbation, gap: Gap, side: int, scale: float
) -> tuple[float, FloatArray]:
    """Return a point beyond all outliers on one side of a gap, and the eigenvalues of K there."""
    end, other = (gap.left, gap.right)[::-side]
    if not end.is_finite:
        while True:
            levels = perturbation.levels(x := float(other) + side * scale)
            if np.count_nonzero(levels < 0) == perturbation.negatives_at_infinity(side):
                return x, levels
            scale *= 4
    steps = (min(share * max(abs(float(end)), scale), scale / 4) for share in _NEAREST)
    points = [float(end) - side * step for step in steps]

    def solve(x: float) -> tuple[float, FloatArray]:
        sizes = np.abs(levels := perturbation.levels(x))
        if sizes.min() < _SPREAD * sizes.max() and x != points[-1]:
            raise AccuracyError("The signs of K are not known so near the end.")
        return x, levels

    return _first_solved(solve, points)


def runs(items: list[T]) -> Iterator[list[T]]:
    """Yield those with the same position, from left to right."""
    run: list[T] = []
    by_position = cmp_to_key(_order)
    for item in sorted(items, key=lambda own: by_position(own.position)):
        if run and _order(run[0].position, item.position):
            yield run
            run = []
        run.append(item)
    if run:
        yield run


def _order(first: Expr, second: Expr) -> int:
    if not (first.has(sympy.Float) or second.has(sympy.Float)):
        return compare(first, second)
    a, b = float(first), float(second)
    return 0 if abs(a - b) <= _SAME * max(abs(a), abs(b)) else 1 if a > b else -1
