"""A product of free R-diagonal matrices, from the measures of its factors.

S-transforms multiply, so the radius of the disc with the mass F is the product of the factors'
radii for that mass. The law of the product, which can have many gaps, is never needed.
"""

from collections.abc import Sequence

import numpy as np
import sympy
from sympy import Expr

from symrm.exact.state import cached_property
from symrm.limits.brown.radial import Radial, Rings
from symrm.numerics.arrays import ComplexArray, FloatArray


class Layers(Radial):
    """The factors lie about 0. That with the largest atom, or else with no hole, gives y."""

    def __init__(self, centre: Expr, factors: Sequence[Radial]) -> None:
        self._factors = sorted(factors, key=lambda x: (-x.squares.mass_at_zero(), x.radii[0]))
        super().__init__(centre, self._factors[0].squares)

    @cached_property
    def _outer(self) -> Expr:
        return sympy.prod(x.spectral_radius() for x in self._factors).evalf()

    @cached_property
    def radii(self) -> tuple[Expr, Expr]:
        return sympy.prod(x.radii[0] for x in self._factors).evalf(), self._outer

    @cached_property
    def _ends(self) -> tuple[float, float]:
        return float(self.radii[0]), float(self._outer)

    def _of_factors(self, logs: FloatArray) -> list[Rings]:
        first = super()._rings(logs)
        return [first, *(x.rings_with(first.mass) for x in self._factors[1:])]

    def _rings(self, logs: FloatArray) -> Rings:
        first, *_ = parts = self._of_factors(logs)
        square = np.prod([x.square for x in parts], axis=0).clip(np.finfo(float).tiny)
        by_mass = np.sum([x.square_rate / (x.square * x.mass_rate) for x in parts], axis=0)
        return first._replace(square=square, square_rate=square * by_mass * first.mass_rate)

    def density(self, z: ComplexArray) -> FloatArray:
        """The centre is a pole if the radii of two factors start from 0 at the same mass."""
        density, (first, *others) = super().density(z), self._factors
        if self._ends[0] == 0 and (is_centre := z == complex(self._centre)).any():
            atom = first.squares.mass_at_zero()
            is_pole = any(x.squares.mass_at_zero() == atom and x.radii[0] == 0 for x in others)
            scale = np.prod([x.rings_with(np.array([float(atom)])).square for x in others])
            density[is_centre] = np.inf if is_pole else first.pdf(0) / scale
        return density

    def potential(self, z: ComplexArray) -> FloatArray:
        """Within the outer circle it is the sum of the factors' potentials, at equal masses."""
        radii, (inner, outer) = np.abs(z - complex(self._centre)), self._ends
        parts = self._of_factors(self._solve("square", radii**2))
        own = (np.where(radii > inner, np.sqrt(x.square), 0) + 0j for x in parts)
        values = np.sum([x.potential(r) for x, r in zip(self._factors, own, strict=True)], axis=0)
        return np.asarray(np.where(radii < outer, values, np.log(np.maximum(radii, outer))))

    def _formula(self, r: Expr) -> Expr:
        raise self.no_formula("radial distribution")
