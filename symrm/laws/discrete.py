"""Laws with atoms only, from a few exact points or from many floats."""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, repeat
from typing import Any

import numpy as np
import sympy
from flint import acb, fmpq, fmpz
from sympy import Expr, Rational, Symbol
from sympy.logic.boolalg import Boolean

from symrm.combinatorics.cumulants import BITS
from symrm.errors import InputError, NotALawError
from symrm.exact.arrays import as_array
from symrm.exact.balls import to_arb
from symrm.exact.expressions import unevaluated_quotient, unevaluated_sum
from symrm.exact.formulas.cases import not_negative
from symrm.exact.numbers import as_exact, from_fmpq, require_numeric, sign
from symrm.exact.scalars import Scalars
from symrm.exact.state import cached_property
from symrm.exact.symbols import S, z
from symrm.laws.engine import (
    Engine,
    Work,
)
from symrm.laws.law import Law
from symrm.laws.points import as_items, as_weights, many_floats, merged, merged_floats
from symrm.laws.product_form import ProductForm, single_factor
from symrm.laws.value import substituted
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.sums import BallSums
from symrm.progress import progress
from symrm.spectra.curves.curve import EQUATION_TERMS, Curve, components, curve_ring
from symrm.spectra.spectrum import Point, Spectrum, Stretch

_QUICK_POINTS = 12  # see `Work.bound`; each raises the degree of what is built on the law
_FEW_DENOMINATORS = 4  # with so few, moments of the highest order still take only seconds
_WEIGHT_ROUNDING = 1e-9  # far more than normalising changes a weight in floats
_CANCELLED = 32  # a moved point this much smaller than the shift has lost five bits
_BLOCK = 2**16  # entries of a work array, which then stays in the cache
_NOISE_SPREAD = 100  # positive noise may be this much larger than the most negative eigenvalue


class Discrete(Law):
    """The law with atoms at the given points; equal points are merged.

    Parameters
    ----------
    points : list or array, or a dict from point to weight
        The positions: numbers or SymPy expressions.
    weights : list or array, optional
        They sum to 1. By default they are equal.

    Examples
    --------
    >>> rm.Discrete([3, 15, 3, 0.5]).atoms()
    {1/2: 1/4, 3: 1/2, 15: 1/4}
    """

    def __init__(self, points: Any, weights: Any = None) -> None:
        if isinstance(points, Mapping) and weights is None:
            points, weights = list(points), list(points.values())
        items = as_items(points, "points")
        if not len(items):
            raise InputError("A law needs at least one point, but got none.")
        floats = many_floats(items, "points")
        shares = (
            None
            if floats is None or weights is None
            else many_floats(as_items(weights, "weights"), "weights")
        )
        if floats is not None and (weights is None or shares is not None):
            self._floats: tuple[FloatArray, FloatArray] | None = merged_floats(floats, shares)
            return
        pairs = zip(
            (as_exact(p, "A point") for p in items), as_weights(weights, len(items)), strict=True
        )
        masses = merged((point, weight) for point, weight in pairs if weight != 0)
        numeric = all(point.is_number for point in masses)
        order = sorted(masses, key=_position_key if numeric else sympy.default_sort_key)
        self._floats, self._exact = None, (tuple(order), tuple(masses[point] for point in order))

    def _parameter_condition(self) -> Boolean:
        return not_negative(*self.weights)

    @cached_property
    def stays_nonnegative(self) -> Boolean:
        return not_negative(*self.points) if self.free_symbols else sympy.S(self.is_nonnegative())

    @cached_property
    def arguments(self) -> tuple[tuple[Expr, ...], tuple[Expr, ...]]:
        if self._floats is None:
            return self._exact
        points, shares = self._floats
        exact = {share: as_exact(share) for share in set(shares.tolist())}
        total = sum(exact[share] * count for share, count in Counter(shares.tolist()).items())
        weights = {share: value / total for share, value in exact.items()}
        return tuple(map(as_exact, points.tolist())), tuple(
            map(weights.__getitem__, shares.tolist())
        )

    @property
    def points(self) -> tuple[Expr, ...]:
        """The exact positions of the atoms."""
        return self.arguments[0]

    @property
    def weights(self) -> tuple[Expr, ...]:
        """The exact masses, in the order of `points`."""
        return self.arguments[1]

    @cached_property
    def atom_arrays(self) -> tuple[FloatArray, FloatArray, float]:
        if self._floats is not None:
            return self._floats[0], self._floats[1] / self._floats[1].sum(), 0.0
        require_numeric(self.free_symbols, "Evaluating a law")
        points, weights = (np.array([_position_key(x)[0] for x in part]) for part in self._exact)
        return points, weights, 0.0

    @property
    def point_array(self) -> FloatArray:
        """The positions as floats, in the order of `points`."""
        return self.atom_arrays[0]

    @property
    def weight_array(self) -> FloatArray:
        """The masses as floats, in the order of `points`."""
        return self.atom_arrays[1]

    @cached_property
    def size(self) -> int:
        """The number of distinct points."""
        return len((self._exact if self._floats is None else self._floats)[0])

    @cached_property
    def free_symbols(self) -> frozenset[Symbol]:
        exact = self._exact if self._floats is None else ()
        return frozenset(s for part in exact for value in part for s in value.free_symbols)

    @property
    def _key(self) -> tuple[Any, ...]:
        return (
            self._exact if self._floats is None else tuple(part.tobytes() for part in self._floats)
        )

    @property
    def _shown(self) -> tuple[Any, ...]:
        lists = (
            self._exact
            if self._floats is None
            else [tuple(part.tolist()) for part in self.atom_arrays[:2]]
        )
        return tuple(lists[:1] if len(set(lists[1])) == 1 else lists)

    def _substitute(self, values: Mapping[Symbol, Expr]) -> Law:
        return Discrete(*substituted(self.arguments, values))

    def _moved(self, scale: Expr, shift: Expr) -> "Discrete":
        if self._floats is not None and scale.is_Rational and shift.is_Rational:
            with np.errstate(all="ignore"):
                moved = _MovedFloats(self, scale, shift)
                if (np.diff(moved.point_array) > 0).all() and np.isfinite(moved.point_array).all():
                    return moved
        return Discrete([scale * point + shift for point in self.points], self.weights)

    @cached_property
    def product_form(self) -> ProductForm:
        if self.size > 2 or (self.size == 2 and 0 not in self.points):
            return single_factor(self)
        # A multiple of a projection: M = mass·t/(t − z).
        point, mass = max(self.exact_atoms.items(), key=lambda atom: atom[0] != 0)
        if sign(point) != 1:
            return single_factor(self)
        return ProductForm(point, count=self.size - 1).padded(mass)

    def _equation_work(self) -> Work:
        return Work("needs a term for each of {size:,} points", self.size, _QUICK_POINTS)

    def _find_curve(self) -> Curve:
        EQUATION_TERMS.require(
            self.size**2 // 2,
            f"A population of {self.size:,} values has no equation of a useful size; "
            f"everything else works without one.",
        )
        ring = curve_ring([*self.points, *self.weights])
        # Each symbolic point doubles the number of terms.
        EQUATION_TERMS.require(self.size**2 // 2 * 2 ** sum(not p.is_Rational for p in self.points))
        atoms = zip(self.points, self.weights, strict=True)
        terms = (unevaluated_quotient(w, unevaluated_sum(t, -z)) for t, w in atoms)
        return components(ring, ring.fraction(unevaluated_sum(-S, *terms))[0])[0]

    def exact_moments(self, count: int) -> list[Expr]:
        if all(value.is_Rational for part in self.arguments for value in part):
            return _rational_moments(*self.arguments, count)
        scalars = Scalars([*self.points, *self.weights])
        points, terms = (list(map(scalars.lift, part)) for part in self.arguments)
        moments = []
        for _ in range(count):
            terms = [
                scalars.reduce(term * point) for term, point in zip(terms, points, strict=True)
            ]
            moments.append(scalars.lower(_sum_in_pairs(terms)))
        return moments

    @cached_property
    def exact_atoms(self) -> dict[Expr, Expr]:
        return dict(zip(self.points, self.weights, strict=True))

    def heavy_atoms(self, least: Expr) -> dict[Expr, Expr]:
        if (
            self._floats is not None
            and least.is_number
            and self.weight_array.max() < float(least) * (1 - _WEIGHT_ROUNDING)
        ):
            return {}
        return super().heavy_atoms(least)

    def mass_at_zero(self) -> Expr:
        if self._floats is None:
            return super().mass_at_zero()
        points, shares = self._floats
        if not (points == 0).any():
            return sympy.S.Zero
        if (shares == shares.round()).all():
            return Rational(int(shares[points == 0][0]), int(shares.sum()))
        return super().mass_at_zero()

    def is_nonnegative(self) -> bool | None:
        if self._floats is not None:
            return bool(self._floats[0][0] >= 0)
        signs = {sign(point) for point in self.points}
        return False if -1 in signs else None if None in signs else True

    @cached_property
    def engine(self) -> Engine:
        return Engine(False, "It has only atoms, so its transform is a finite sum.")

    def _numerical(self) -> Spectrum:
        return _AtomsOnly(self)

    def support(self) -> list[tuple[Expr, Expr]]:
        return []


class _MovedFloats(Discrete):
    """Many floats, scaled and shifted. They too are made exact only when that is needed."""

    _name = "Discrete"

    def __init__(self, base: Discrete, scale: Expr, shift: Expr) -> None:
        assert base._floats is not None
        self._base, self._scale, self._shift = base, scale, shift
        self._order_of_points = order = 1 if sign(scale) == 1 else -1
        points, shares = base._floats
        moved = points * float(scale) + float(shift)
        for at in np.flatnonzero(np.abs(moved) < abs(float(shift)) / _CANCELLED):
            moved[at] = _position_key(scale * as_exact(points[at]) + shift)[0]
        self._floats = moved[::order] + 0.0, shares[::order]

    @cached_property
    def arguments(self) -> tuple[tuple[Expr, ...], tuple[Expr, ...]]:
        points, weights = (part[:: self._order_of_points] for part in self._base.arguments)
        return tuple(self._scale * point + self._shift for point in points), weights

    @property
    def _key(self) -> tuple[Any, ...]:
        return self._base, self._scale, self._shift

    def _moved(self, scale: Expr, shift: Expr) -> Discrete:
        return self._base._moved(scale * self._scale, scale * self._shift + shift)


def _position_key(point: Expr) -> tuple[float, float]:
    return Point(point).floats


def _rational_moments(points: Sequence[Expr], weights: Sequence[Expr], count: int) -> list[Expr]:
    """Sum whole numbers over the points that share their denominators."""
    groups: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    for point, weight in zip(points, weights, strict=True):
        groups[point.q, weight.q].append((point.p, weight.p))
    if len(groups) > _FEW_DENOMINATORS:  # each order gains the bits of their common multiple
        steps = (step for step, _ in groups)
        BITS.require(math.lcm(*steps).bit_length() * count**2, "Use a lower order, or expect().")
    parts = []
    for (step, bottom), members in progress(groups.items(), "Moments", len(groups)):
        (tops, terms), sums = zip(*members, strict=True), []
        for _ in range(count):
            terms = tuple(map(operator.mul, terms, tops))
            sums.append(fmpz(sum(terms)))
        parts.append(_PowerSums(sums, fmpz(bottom), fmpz(step)))
    total = _sum_in_pairs(parts)
    bottoms = _geometric(total.bottom, total.step)
    return [from_fmpq(fmpq(*pair)) for pair in zip(total.tops, bottoms, strict=False)]


@dataclass
class _PowerSums:
    """That of order j ≥ 1 is a top over bottom·stepʲ. So a sum needs no gcd of long numbers."""

    tops: list[fmpz]
    bottom: fmpz
    step: fmpz

    def __add__(self, other: "_PowerSums") -> "_PowerSums":
        bottom, step = self.bottom.lcm(other.bottom), self.step.lcm(other.step)
        left, right = (
            map(operator.mul, x.tops, _geometric(bottom // x.bottom, step // x.step))
            for x in (self, other)
        )
        return _PowerSums(list(map(operator.add, left, right)), bottom, step)


def _geometric(factor: fmpz, ratio: fmpz) -> Iterator[fmpz]:
    return accumulate(repeat(ratio), operator.mul, initial=factor * ratio)


def _sum_in_pairs(terms: list[Any]) -> Any:
    """Add neighbours first, so that few sums have long denominators."""
    while len(terms) > 1:
        terms = [a + b for a, b in zip(terms[::2], terms[1::2], strict=False)] + terms[
            len(terms) // 2 * 2 :
        ]
    return terms[0]


class _AtomsOnly(Spectrum):
    """S(z) = Σ weight/(point − z)."""

    accuracy = 1e-12

    def __init__(self, law: Discrete) -> None:
        self.law = law
        self._sums = BallSums(
            lambda: [(to_arb(t), to_arb(weight)) for t, weight in law.exact_atoms.items()]
        )

    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        points, weights = self.law.point_array, self.law.weight_array
        values, slopes = np.empty_like(z), np.empty_like(z)
        rows = max(1, _BLOCK // len(points))
        for start in range(0, len(z), rows):
            inverse = 1 / (points - z[start : start + rows, None])
            values[start : start + rows] = inverse @ weights
            with np.errstate(over="ignore", invalid="ignore"):
                slopes[start : start + rows] = inverse**2 @ weights
        return values, slopes

    def precise_transform(self, z: acb) -> acb:
        value = self._sums(z.mid())
        return acb(0) if value.is_finite() and value.contains(0) else value

    def stretches(self) -> Sequence[Stretch]:
        return []

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        return np.zeros_like(offsets)


def as_discrete(law: Law) -> Discrete | None:
    """Return the finitely many points that a law's numbers come from, if they do."""
    return law.spectrum.law if isinstance(law.spectrum, _AtomsOnly) else None


def as_law(value: Any, name: str = "law") -> Law:
    """Return a law as it is, a list or array as its empirical law, and a number as one atom."""
    if isinstance(value, Law):
        return value
    if hasattr(value, "cdf") or hasattr(value, "rebuild"):
        call = "rm.from_scipy" if hasattr(value, "cdf") else "rm.law"
        raise InputError(
            f"{name} must be a symrm law; pass this {type(value).__name__} through {call}() first."
        )
    if isinstance(value, str | None):
        raise InputError(f"{name} must be a law or an array of eigenvalues, but got {value!r}.")
    return Discrete(value if np.iterable(value) else [value])


def as_population(value: Any, name: str = "population") -> Law:
    """Like `as_law`, for the spectrum of a covariance matrix."""
    value = as_array(value, name) if hasattr(value, "__array__") else value
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim == 1 and value.size:
        # The zero eigenvalues of a singular matrix come out of LAPACK with either sign.
        noise = 4 * value.size * np.finfo(value.dtype).eps * value.max()
        if -noise <= value.min() < 0:
            value = value * (value > min(noise, -_NOISE_SPREAD * value.min()))
    law = as_law(value, name)
    if law.is_nonnegative() is False:
        raise NotALawError(
            f"{name} is the spectrum of a covariance, so it must not be negative, but got {law!r}."
        )
    return law


def point_of(law: Law) -> Expr | None:
    """Return the position of a law that is plainly one atom."""
    return law.points[0] if isinstance(law, Discrete) and law.size == 1 else None
