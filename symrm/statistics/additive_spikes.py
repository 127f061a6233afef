"""A term θ·uuᵀ added to a matrix with any limiting law (Benaych-Georges and Nadakuditi 2011).

Outliers lie where S(λ) = −1/θ, at most one in each gap, and have the overlap 1/(θ²·S'(λ)).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
from flint import arb
from sympy import Dummy, Expr, Piecewise, Symbol, oo
from sympy.logic.boolalg import Boolean

from symrm.errors import InputError, NoEquationError
from symrm.exact.balls import to_arb
from symrm.exact.formulas.cases import Sign
from symrm.exact.formulas.formula import meaning_of, restricted
from symrm.exact.numbers import ExactLike, as_exact, require_numeric, sign
from symrm.exact.precise import ComputedReal, PreciseReal
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.exact.symbols import S, z
from symrm.laws.discrete import as_law
from symrm.laws.law import Law
from symrm.limits.vectors.outliers.gaps import (
    FLOAT_BITS,
    Gap,
    as_root,
    compare,
    estimated,
    gaps,
    in_lowest_terms,
    is_numerical,
)
from symrm.statistics.spikes import SpikeResult, as_formula, as_truth

_SMALL_DEGREE = 8  # up to this degree of the equation, results are named as exact roots


@dataclass(frozen=True, repr=False)
class AdditiveSpike(SpikeResult):
    """What a term of rank one with the eigenvalue `strength` does. See `additive_spike`."""

    strength: Expr
    law: Law

    _strength_name = "strength"

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.strength, self.law

    @property
    def _allowed_values(self) -> Boolean:
        return self.law.allowed_values & Sign(self.strength, "real")

    def subs(
        self, values: Mapping[Symbol, ExactLike] | Symbol, value: ExactLike = None
    ) -> "AdditiveSpike":
        """Return the spike with values put in for some of its symbols.

        Parameters
        ----------
        values : dict or Symbol
            Values by symbol, or one symbol.
        value : number or SymPy expression, optional
            The value of that one symbol.

        Returns
        -------
        AdditiveSpike
            A new result.
        """
        return additive_spike(*self._values(values, value))

    def _bulk_end(self, side: int) -> tuple[Expr, Any]:
        """With symbols: an end of the bulk, and the condition for an atom at 0 beyond it."""
        atoms, intervals = self.law.atoms(), self.law.support()
        if not intervals or (atoms and not (set(atoms) == {0} and self.law.is_nonnegative())):
            require_numeric(self.law.free_symbols, "A spike beside an atom")
        if side > 0:
            return intervals[-1][1], False
        return intervals[0][0], atoms.get(0, 0) > 0

    def _extreme(self, side: int) -> Expr:
        """Return the end of the law on one side."""
        if self.law.free_symbols:
            edge, has_atom = self._bulk_end(side)
            return Piecewise((0, has_atom), (edge, True))
        outer = gaps(self.law)[-1 if side > 0 else 0] if gaps(self.law) else None
        if outer is None or (outer.right if side > 0 else outer.left).is_finite:
            return side * oo
        return outer.left if side > 0 else outer.right

    @property
    def _side(self) -> int:
        return -1 if sign(self.strength) == -1 else 1

    def _threshold_at(self, side: int) -> Expr:
        if (edge := self._extreme(side)) in (oo, -oo):
            return edge
        if not self.law.free_symbols:
            return _strength_at(gaps(self.law)[-1 if side > 0 else 0], edge)
        edge, has_atom = self._bulk_end(side)
        return Piecewise((0, has_atom), (_formula_at_edge(self.law, edge), True))

    @cached_property
    @as_formula
    def threshold(self) -> Expr:
        """The strength past which the extreme eigenvalue detaches; for a symbol, the largest."""
        return self._threshold_at(self._side)

    @cached_property
    def _sides(self) -> list[int]:
        return [self._side] if sign(self.strength) is not None else [1, -1]

    @cached_property
    def detached(self) -> Any:
        """Whether there is an outlier beyond the whole law: a bool, or a condition."""
        if not self.free_symbols:
            return self._side * compare(self.strength, self.threshold) > 0
        beyond = (side * (self.strength - self._threshold_at(side)) > 0 for side in self._sides)
        return as_truth(sympy.Or(*beyond))

    @cached_property
    def _outer_gap(self) -> Gap:
        return gaps(self.law)[-1 if self._side > 0 else 0]

    @cached_property
    def _formulas(self) -> tuple[Expr, Expr]:
        """G(λ) = 1/θ gives λ = θ + R(1/θ), and the overlap is its derivative."""
        theta = Dummy()
        position = theta + sympy.together(self.law.r_transform(1 / theta))
        values = position, sympy.factor(position.diff(theta))
        return tuple(value.xreplace({theta: self.strength}) for value in values)

    @cached_property
    @as_formula
    def position(self) -> Expr:
        """The largest eigenvalue, or for a negative strength the smallest."""
        if self.detached is False and len(self._sides) == 1:
            return self._extreme(self._side)
        if not self.free_symbols:
            return _outlier(self._outer_gap, self.strength)
        edges = [(self._extreme(side), side * self.strength >= 0) for side in self._sides]
        return Piecewise((self._formulas[0], self.detached), *edges[:-1], (edges[-1][0], True))

    @cached_property
    @as_formula
    def overlap(self) -> Expr:
        """The squared inner product of u and the eigenvector at `position`."""
        if self.detached is False:
            return sympy.S.Zero
        if self.free_symbols:
            return Piecewise((self._formulas[1], self.detached), (0, True))
        return _overlap(self._outer_gap, self.strength, self.position)

    @cached_property
    def outliers(self) -> dict[Expr, Expr]:
        """All outliers, those between two bulks included, as a dict from position to overlap."""
        require_numeric(self.free_symbols, "Finding all outliers")
        found = {}
        for gap in gaps(self.law) if self.strength != 0 else ():
            low, high = (_end_value(gap, *end) for end in ((gap.left, -1), (gap.right, 1)))
            if compare(low, -1 / self.strength) < 0 < compare(high, -1 / self.strength):
                position = _outlier(gap, self.strength)
                found[position] = _overlap(gap, self.strength, position)
        return found


@lru_cache(maxsize=16)
def _formula_at_edge(law: Law, edge: Expr) -> Expr:
    x = Dummy(real=True)
    return sympy.simplify((-1 / law.stieltjes(x)).subs(x, edge))


@lru_cache(maxsize=16)
def _small_equation(law: Law) -> Expr | None:
    try:
        small = not is_numerical(law) and law.has_quick_curve
        small = small and law.curve.z_degree + law.curve.degree <= 2 * _SMALL_DEGREE
        return law.equation() if small else None
    except NoEquationError:
        return None


def _strength(gap: Gap, x: Expr, side: int) -> arb:
    return -1 / (gap.transform_at_end(side) if side else gap.transform(to_arb(x).mid())[0])


def _transform_vanishes(gap: Gap, x: Expr, side: int) -> bool:
    """S can be 0 between two bulks; then its digits at two precisions have nothing in common."""
    width = float(gap.right) - float(gap.left)
    if width == math.inf or abs(gap.law.stieltjes(float(x))) * width > 1e-6:
        return False
    values = []
    for bits in (64, 256):
        with working_bits(bits):
            values.append(_strength(gap, x, side).mid())
    return not abs(values[1] / values[0] - 1) < 1e-10


def _is_pole(gap: Gap, x: Expr, side: int) -> bool:
    """Tell whether S is unbounded at an end of a gap."""
    if x in gap.law.exact_atoms or (end := gap.end(side)) is None:
        return True
    return np.isinf(gap.law.stieltjes(float(x))) if end.exponent is None else end.exponent <= 0


@lru_cache(maxsize=256)
def _strength_at(gap: Gap, x: Expr) -> Expr:
    """Return −1/S(x) in a gap or at a finite end of it."""
    side = -1 if x == gap.left else 1 if x == gap.right else 0
    if side and _is_pole(gap, x, side):
        return sympy.S.Zero
    if _transform_vanishes(gap, x, side):
        return oo
    number = estimated(gap.law, _strength, gap, x, side)
    if (equation := _small_equation(gap.law)) is None:
        return number
    if x.is_Rational:
        relation = equation.xreplace({z: x})
    elif side and all(atom.is_Rational for atom in equation.atoms() - {z, S}):
        relation = sympy.resultant(equation, equation.diff(S), z)
    else:
        return number
    inverse = sympy.together(relation.xreplace({S: -1 / S})).as_numer_denom()[0]
    return as_root(number, inverse, S)


def _end_value(gap: Gap, end: Expr, direction: int) -> Expr:
    """Return the limit of S at the end of a gap; it rises towards the right end."""
    if end in (oo, -oo):
        return sympy.S.Zero
    strength = _strength_at(gap, end)
    if strength not in (0, oo) and is_numerical(gap.law):  # arithmetic would ask for more digits
        return estimated(gap.law, Gap.transform_at_end, gap, direction)
    return direction * oo if strength == 0 else -1 / strength


def _crossing(gap: Gap, strength: Expr) -> arb:
    return gap.crossing(lambda x: gap.transform(x)[0] + 1 / to_arb(strength))


def _outlier(gap: Gap, strength: Expr) -> Expr:
    if gap.holds(zero := sympy.S.Zero) and compare(_strength_at(gap, zero), strength) == 0:
        return zero
    number, equation = estimated(gap.law, _crossing, gap, strength), _small_equation(gap.law)
    if equation is None:
        return number
    relation = sympy.Poly(equation.xreplace({S: -1 / strength}), z)
    if relation.degree() == 1:
        return in_lowest_terms(-relation.nth(0) / relation.nth(1))
    return as_root(number, relation.as_expr(), z)


def _overlap_ball(gap: Gap, strength: Expr, position: Expr) -> arb:
    x = to_arb(position).mid()
    is_near_edge = any(abs(x - float(end)) < 1e-3 * abs(x) for end in (gap.left, gap.right))
    if current_bits() > FLOAT_BITS or is_near_edge:
        with working_bits(2 * current_bits()):
            x = _crossing(gap, strength) if position.has(ComputedReal) else to_arb(position).mid()
    return 1 / (to_arb(strength) ** 2 * gap.transform(x)[1])


def _overlap(gap: Gap, strength: Expr, position: Expr) -> Expr:
    equation, at = _small_equation(gap.law), {z: position, S: -1 / strength}
    if equation is not None and not any(x.has(PreciseReal) for x in (position, strength)):
        by_z, by_s = (sympy.expand(equation.diff(x).xreplace(at)) for x in (z, S))
        if by_z != 0:
            return in_lowest_terms(-by_s / (by_z * strength**2))
    return estimated(gap.law, _overlap_ball, gap, strength, position)


def additive_spike(strength: ExactLike, law: Any) -> AdditiveSpike:
    """Return what becomes of ``strength·u·uᵀ`` added to a matrix whose spectrum tends to `law`.

    The unit vector u is in generic position. A term of higher rank acts as its eigenvalues do,
    each on its own.

    Parameters
    ----------
    strength : number or SymPy expression
        The eigenvalue of the added term, of either sign.
    law : Law
        That of the bulk. Symbols need a law whose R-transform has a closed form.

    Returns
    -------
    AdditiveSpike
        With ``position``, ``overlap``, ``threshold`` and ``detached`` for the extreme eigenvalue,
        and ``outliers`` for all gaps of the law.

    References
    ----------
    F. Benaych-Georges and R. R. Nadakuditi, *The eigenvalues and eigenvectors of finite, low rank
    perturbations of large random matrices*, arXiv:0910.2120.

    Examples
    --------
    >>> rm.additive_spike(2, rm.Semicircle())
    AdditiveSpike(strength=2, position=5/2, overlap=3/4, threshold=1, detached=True)
    """
    return AdditiveSpike(as_exact(strength, "strength"), as_law(law))


def additive_spike_from_outlier(position: ExactLike, law: Any) -> AdditiveSpike:
    """Return the added term of rank one that gives an outlier at a given position.

    Parameters
    ----------
    position : number or SymPy expression
        A point outside the support of `law`.
    law : Law
        That of the bulk.

    Returns
    -------
    AdditiveSpike
        Its ``strength`` is −1/S at that point.

    Examples
    --------
    >>> rm.additive_spike_from_outlier(2.5, rm.Semicircle()).strength
    2
    """
    place, law = as_exact(position, "position"), as_law(law)
    if place.free_symbols or law.free_symbols:
        x = Dummy(real=True)
        strength = (-1 / law.stieltjes(x)).xreplace({x: place})
        is_outside = Sign(meaning_of(strength), "real")
        return AdditiveSpike(restricted(strength, is_outside, "a position outside the bulk"), law)
    gap = next((gap for gap in gaps(law) if gap.holds(place)), None)
    if gap is None or (found := _strength_at(gap, place)) == oo:
        raise InputError(
            f"An outlier lies outside the support, where S is not 0, but {position} does not, so "
            f"no added term of rank one explains it. See law.support() and law.atoms()."
        )
    result = AdditiveSpike(found, law)
    if result.detached and result._outer_gap.holds(place):
        result.__dict__["position"] = place  # as given, rather than as a root
    return result
