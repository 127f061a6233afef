"""The map ψ(a) = a·(1 + γ∫ t/(a − t) dH(t)) from a population's eigenvalue to its outlier.

An eigenvalue a off the support of H gives an outlier exactly where ψ'(a) > 0 (Bai and Yao 2012).
As ψ' = 1 − γ∫ t²/(a − t)² dH is concave in each gap of H, that is at most one window in each.
"""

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
from symrm.laws.law import Law
from symrm.statistics.gaps import (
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

_FEW_ATOMS = 12  # past this, exact sums are too long to read
_A = Dummy("a", positive=True)


class Window(NamedTuple):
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
        # About as many digits cancel as the ratio has, so floats serve only for a moderate one.
        with working_bits(max(current_bits(), FLOAT_BITS + 32 * (ratio > 1000))):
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

    def preimage(self, window: Window, position: Expr) -> Expr:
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

    def windows(self) -> Iterator[Window]:
        return filter(None, map(self.window, self.gaps))

    def window(self, gap: Gap) -> Window | None:
        return _window(self, gap)

    def threshold(self, gap: Gap, part: Gap, direction: int) -> Expr:
        """Return the zero of ψ' in a part of a gap, on which it rises or falls."""
        number = self._number(_critical_point, self, gap, part, direction)
        if not self.is_simple:
            return number
        return as_root(number, self._numerator(self.formulas(_A)[1]), _A)

    def point_that_detaches(self, gap: Gap) -> Expr | None:
        """Look for ψ' > 0 in a bounded gap, by golden-section search."""
        atoms = self.population.exact_atoms if not has_density(self.population) else {}
        if atoms:  # the two nearest atoms alone rule out most gaps
            pull = sum(float(atoms[t] * t**2) ** (1 / 3) for t in (gap.left, gap.right))
            if float(self.ratio) * pull**3 > 1.001 * float(gap.right - gap.left) ** 2:
                return None
        with working_bits(128):
            low, high, golden = arb(-80), arb(80), (arb(5).sqrt() - 1) / 2
            best = (high - golden * (high - low)).mid()
            value = self._balls(gap, gap.point(best))[1].mid()
            for _ in range(80):
                if value > 2.0**-100:
                    return to_rational(gap.point(best))
                trial = (low + high - best).mid()
                if (found := self._balls(gap, gap.point(trial))[1].mid()) > value:
                    best, trial, value = trial, best, found
                low, high = (trial, high) if trial < best else (low, trial)
        return None


@lru_cache(maxsize=1024)
def _window(psi: OutlierMap, gap: Gap) -> Window | None:
    if gap.right == oo:
        return Window(gap, psi.threshold(gap, gap, 1), oo)
    if gap.left == 0:
        if psi.ratio * (1 - psi.population.exact_atoms.get(gap.left, 0)) >= 1:  # −ψ'(0) + 1
            return None
        return Window(gap, gap.left, psi.threshold(gap, gap, -1))
    if (inside := psi.point_that_detaches(gap)) is None:
        return None
    low = psi.threshold(gap, replace(gap, right=inside), 1)
    return Window(gap, low, psi.threshold(gap, replace(gap, left=inside), -1))


def _position(psi: OutlierMap, gap: Gap, a: Expr) -> arb:
    return psi._balls(gap, to_arb(a).mid())[0]


def _overlap(psi: OutlierMap, gap: Gap, a: Expr) -> arb:
    point = to_arb(a).mid()
    value, slope = psi._balls(gap, point)
    return point * slope / value


def _critical_point(psi: OutlierMap, gap: Gap, part: Gap, direction: int) -> arb:
    return part.crossing(lambda a: direction * psi._balls(gap, a)[1])


def _preimage(psi: OutlierMap, window: Window, position: Expr) -> arb:
    part = replace(window.gap, left=window.low, right=window.high)
    return part.crossing(lambda a: psi._balls(window.gap, a)[0] - to_arb(position))
