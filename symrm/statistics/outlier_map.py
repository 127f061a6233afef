"""The inverse map ψ(a) = a·(1 + γ∫ t/(a − t) dH(t)), from a spike to its outlier.

An eigenvalue a off the support of H gives an outlier exactly where ψ'(a) > 0 (Bai and Yao 2012).
As ψ' = 1 − γ∫ t²/(a − t)² dH is concave in each gap of H, that is at most one window in each.
"""

from bisect import bisect
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import sympy
from flint import arb
from sympy import Dummy, Expr, oo

from symrm.exact.balls import to_arb, to_rational
from symrm.exact.precise import ComputedReal, PreciseReal
from symrm.exact.roots import RealRoot
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.laws.discrete import as_discrete
from symrm.laws.law import Law
from symrm.limits.vectors.outliers.gaps import (
    FLOAT_BITS,
    Gap,
    as_root,
    computed,
    estimated,
    gaps,
    has_density,
    has_digits,
    in_lowest_terms,
)
from symrm.spectra.inverse_map.critical import Critical
from symrm.spectra.inverse_map.exact import ExactInverseMap
from symrm.spectra.inverse_map.population import InverseMap
from symrm.spectra.table_rules import positive_rule

_FEW_ATOMS = 12  # past this, exact sums are too long to read
_DECIDING_BITS, _LEAST_SLOPE = 128, 2.0**-100  # a smaller ψ' is rounding, as at a cusp
_LARGE_RATIO = 1000  # about as many digits cancel as the ratio has: past this, floats keep too few
_ROUNDED_APART = 1e-15  # atoms this close lie in one bulk, or else the map has refused them
_A = Dummy("a", positive=True)


class SpikeWindow(NamedTuple):
    """The eigenvalues that detach in one gap of the population."""

    gap: Gap
    low: Expr
    high: Expr


@dataclass(frozen=True)
class OutlierMap:
    population: Law
    ratio: Expr

    @cached_property
    def is_simple(self) -> bool:
        """Whether the population is a few atoms, so that ψ is a short rational function."""
        return not has_density(self.population) and len(self.population.exact_atoms) <= _FEW_ATOMS

    def formulas(self, a: Expr) -> tuple[Expr, Expr]:
        """Return ψ(a) and ψ'(a) in closed form."""
        if not has_density(self.population):
            atoms = self.population.exact_atoms.items()
            pull = sympy.Add(*(mass * t / (a - t) for t, mass in atoms))
            squares = sympy.Add(*(mass * t**2 / (a - t) ** 2 for t, mass in atoms))
            return a * (1 + self.ratio * pull), 1 - self.ratio * squares
        psi = _A * (1 - self.ratio * (1 + _A * self.population.stieltjes(_A)))
        return psi.xreplace({_A: a}), psi.diff(_A).xreplace({_A: a})

    def _number(self, function: Callable[..., arb], *arguments: Hashable) -> Expr:
        if has_digits(self.population):
            return computed(function, *arguments)
        return estimated(self.population, function, *arguments)

    def _balls(self, gap: Gap, a: arb) -> tuple[arb, arb]:
        ratio = to_arb(self.ratio)
        with working_bits(max(current_bits(), FLOAT_BITS + 32 * (ratio > _LARGE_RATIO))):
            value, slope = gap.transform(a)
        return a * (1 - ratio * (1 + a * value)), 1 - ratio * (1 + a * (2 * value + a * slope))

    def position(self, gap: Gap, a: Expr) -> Expr:
        number = self._number(_position, self, gap, a)
        if not self.is_simple or a.has(ComputedReal):
            return number
        if not a.has(RealRoot):
            return in_lowest_terms(self.formulas(a)[0])
        if isinstance(a, RealRoot) and a.is_AlgebraicNumber:
            y, minimal = Dummy(), a.minpoly_of_element()
            relation = self._numerator(self.formulas(_A)[0] - y)
            return as_root(number, sympy.resultant(minimal.as_expr(_A), relation, _A), y)
        return number

    def overlap(self, gap: Gap, a: Expr) -> Expr:
        if not self.is_simple or a.has(PreciseReal):
            return self._number(_overlap, self, gap, a)
        psi, slope = self.formulas(a)
        return in_lowest_terms(a * slope / psi)

    def preimage(self, window: SpikeWindow, position: Expr) -> Expr:
        number = self._number(_preimage, self, window, position)
        if not self.is_simple:
            return number
        return as_root(number, self._numerator(self.formulas(_A)[0] - position), _A)

    @staticmethod
    def _numerator(value: Expr) -> Expr:
        return sympy.together(value).as_numer_denom()[0]

    @cached_property
    def gaps(self) -> list[Gap]:
        """The gaps of the population among the positive numbers."""
        return [
            replace(gap, left=sympy.S.Zero) if gap.left == -oo else gap
            for gap in gaps(self.population)
            if gap.right != 0
        ]

    def windows(self) -> Iterator[SpikeWindow]:
        return filter(None, map(self.window, self.gaps))

    def window(self, gap: Gap) -> SpikeWindow | None:
        return _window(self, gap)

    @cached_property
    def atoms_map(self) -> ExactInverseMap | None:
        """The map that gives the sample law its edges, if the population is finitely many atoms."""
        atoms = None if has_density(self.population) else as_discrete(self.population)
        if atoms is None or float(self.gaps[0].right) == 0:  # the least point underflows
            return None
        return ExactInverseMap(atoms, self.ratio, power=1)

    def threshold(self, function: Callable[..., arb], *arguments: Hashable) -> Expr:
        """Return the zero of ψ' that a function approaches."""
        number = self._number(function, self, *arguments)
        if not self.is_simple:
            return number
        return as_root(number, self._numerator(self.formulas(_A)[1]), _A)

    def point_that_detaches(self, gap: Gap) -> Expr | None:
        """Return a point of a bounded gap with ψ' > 0. A quadrature rule says where to look."""
        points, weights, _ = positive_rule(self.population.table)
        order = points.argsort()
        load = InverseMap(points[order], weights[order], float(self.ratio)).load
        with working_bits(_DECIDING_BITS):
            a = arb(load.dip(float(gap.left), float(gap.right)))
            return to_rational(a) if self._balls(gap, a)[1].mid() > _LEAST_SLOPE else None


@lru_cache(maxsize=1024)
def _window(psi: OutlierMap, gap: Gap) -> SpikeWindow | None:
    if gap.left == 0 and psi.ratio * (1 - psi.population.exact_atoms.get(gap.left, 0)) >= 1:
        return None  # ψ'(0) ≤ 0
    find = _zeros_from_transform if psi.atoms_map is None else _zeros_from_atoms
    if not (zeros := find(psi, gap)):
        return None
    if gap.right == oo:
        return SpikeWindow(gap, zeros[0], oo)
    return SpikeWindow(gap, gap.left if gap.left == 0 else zeros[0], zeros[-1])


def _zeros_from_atoms(psi: OutlierMap, gap: Gap) -> list[Expr]:
    """Return the simple zeros of ψ' in a gap."""
    assert psi.atoms_map is not None
    criticals = psi.atoms_map.critical_points
    if gap.left == 0 or gap.right == oo:
        inside = criticals[-1:] if gap.right == oo else criticals[:1]
    elif float(gap.right - gap.left) < _ROUNDED_APART * float(gap.right):
        inside = []
    else:
        poles = psi.atoms_map.points
        after = poles.searchsorted(float(gap.left + gap.right) / 2)
        first, last = (
            bisect(
                criticals,
                (float(pole), 0.0),
                key=lambda critical: (critical.omega, critical.offset),
            )
            for pole in poles[after - 1 : after + 1]
        )
        inside = [critical for critical in criticals[first:last] if critical.branch != 0]
    return [psi.threshold(_refined, critical) for critical in inside]


def _zeros_from_transform(psi: OutlierMap, gap: Gap) -> list[Expr]:
    """The same for any law. Where ψ' stays positive up to an end of the gap, that end stands in."""
    if gap.left == 0 or gap.right == oo:
        parts = [(gap, 1 if gap.right == oo else -1)]
    elif (inside := psi.point_that_detaches(gap)) is not None:
        parts = [(replace(gap, right=inside), 1), (replace(gap, left=inside), -1)]
    else:
        parts = []
    return [psi.threshold(_critical_point, gap, *part) for part in parts]


def _refined(psi: OutlierMap, critical: Critical) -> arb:
    assert psi.atoms_map is not None
    return psi.atoms_map.refine(critical)[0]


def _position(psi: OutlierMap, gap: Gap, a: Expr) -> arb:
    return psi._balls(gap, to_arb(a).mid())[0]


def _overlap(psi: OutlierMap, gap: Gap, a: Expr) -> arb:
    point = to_arb(a).mid()
    value, slope = psi._balls(gap, point)
    return point * slope / value


def _critical_point(psi: OutlierMap, gap: Gap, part: Gap, direction: int) -> arb:
    return part.crossing(lambda a: direction * psi._balls(gap, a)[1])


def _preimage(psi: OutlierMap, window: SpikeWindow, position: Expr) -> arb:
    part = replace(window.gap, left=window.low, right=window.high)
    return part.crossing(lambda a: psi._balls(window.gap, a)[0] - to_arb(position))
