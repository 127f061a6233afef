"""A law as a free product, in the form in which its factors' S-transforms multiply.

With M = 1 + zS = ∫ t/(t − z) dμ, the inverse function of a product is

    z(M) = −(scale/M) · Π (1 − γM)^e · Π (−hⱼ)^k.

Wishart matrices and projections give the linear factors, with whole exponents e of either sign.
Any other factor enters through hⱼ = −1/Sⱼ(ω) − ω, at the ω where share·Mⱼ(ω) = M. The share is the
factor's size over the product's. Neither the nesting of the factors nor their order shows here.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import sympy
from sympy import Expr

from symrm.exact.numbers import largest, sign

ONE = sympy.S.One
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class ProductForm:
    """By default, that of one atom at 1."""

    scale: Expr = ONE
    #: The exponent e for each γ.
    linear: Mapping[Expr, int] = field(default_factory=lambda: {ONE: 1})
    #: The exponent k for each law and its share.
    laws: Mapping[tuple[Any, Expr], int] = field(default_factory=dict)
    #: The number of factors, without those that only scale.
    count: int = 0

    def __mul__(self, other: "ProductForm") -> "ProductForm":
        """Return the form of the free product, which has z = z₁·z₂·M/(M − 1)."""
        return ProductForm(
            self.scale * other.scale,
            _added(self.linear, other.linear, {ONE: -1}),
            _added(self.laws, other.laws),
            self.count + other.count,
        )

    def padded(self, share: Expr) -> "ProductForm":
        """Add or remove zeros, so that the old size is `share` of the new. M changes by as much."""
        return ProductForm(
            self.scale * share,
            {ratio / share: power for ratio, power in self.linear.items()},
            {(law, own * share): power for (law, own), power in self.laws.items()},
            self.count,
        )

    def mass_off_zero(self) -> Expr:
        """Return M(0), the first M > 0 at which a factor of z(M) vanishes. It needs numbers."""
        masses = {1 / ratio for ratio in self.linear}
        masses |= {share * (1 - law.mass_at_zero()) for law, share in self.laws}
        if all(mass.is_Rational for mass in masses):
            return min(masses)
        return -largest(*(-mass for mass in sympy.ordered(masses)))

    def atoms_off_zero(self) -> dict[Expr, Expr]:
        """Return the finite values of z(∞), with the masses Σ e/γ − Σ k·share·(1 − massⱼ).

        There each −hⱼ is an atom of its factor. A mass of exactly 0 is kept: it marks a hard edge.
        """
        if sum(self.linear.values()) != 1:
            return {}
        position = self.scale * sympy.Mul(*(ratio**e for ratio, e in self.linear.items()))
        found = [(position, sympy.Add(*(e / ratio for ratio, e in self.linear.items())))]
        for (law, share), power in self.laws.items():
            found = [
                (position * atom**power, rest)
                for position, mass in found
                for atom, own in law.heavy_atoms(1 - mass / (power * share)).items()
                if atom != 0 and sign(rest := mass - power * share * (1 - own)) != -1
            ]
        return {position: mass for position, mass in found if sign(mass) != -1}


def single_factor(law: Any) -> ProductForm:
    return ProductForm(laws={(law, ONE): 1}, count=1)


def wishart_form(ratio: Expr, count: int = 1) -> ProductForm:
    """Return the form of a product of Wishart matrices, each of which multiplies z by 1 − γM."""
    return ProductForm(linear=_added({ONE: 1}, {ratio: count}), count=count)


def _added(*exponents: Mapping[Key, int]) -> dict[Key, int]:
    total = Counter[Key]()
    for each in exponents:
        total.update(each)
    return {key: power for key, power in total.items() if power}
