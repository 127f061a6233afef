"""A mixture of measures, such as those of the diagonal blocks of a block triangular matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sympy import Expr

from symrm.exact.numbers import require_numeric
from symrm.limits.brown.measure import BrownMeasure
from symrm.numerics.arrays import ComplexArray, FloatArray

_BLOCKS = "a mixture of those of its diagonal blocks"


class Mixture(BrownMeasure):
    """Its boundary is made of those of all the parts, also where they overlap."""

    def __init__(
        self, parts: Sequence[BrownMeasure], weights: Sequence[Expr], kind: str = _BLOCKS
    ) -> None:
        self._parts, self._weights, self._kind = parts, weights, kind

    @property
    def kind(self) -> str:
        return self._kind

    @property
    def has_density(self) -> bool:  # type: ignore[override]
        return all(part.has_density for part in self._parts)

    def _mean(self, values: list[Any]) -> Any:
        return np.array(self._weights, float) @ np.array(values)

    def atoms(self) -> dict[Expr, Expr]:
        atoms: dict[Expr, Expr] = {}
        for part, weight in zip(self._parts, self._weights, strict=True):
            atoms |= {x: atoms.get(x, 0) + weight * mass for x, mass in part.atoms().items()}
        return atoms

    def density(self, z: ComplexArray) -> FloatArray:
        return np.asarray(self._mean([part.density(z) for part in self._parts]))

    def potential(self, z: ComplexArray) -> FloatArray:
        return np.asarray(self._mean([part.potential(z) for part in self._parts]))

    def disc_mass(self, radii: FloatArray) -> FloatArray:
        return np.asarray(self._mean([part.disc_mass(radii) for part in self._parts]))

    def draws(self, count: int, rng: np.random.Generator) -> ComplexArray:
        counts = rng.multinomial(count, np.array(self._weights, float))
        parts = (part.draws(k, rng) for part, k in zip(self._parts, counts, strict=True) if k)
        return rng.permutation(np.concatenate([np.zeros(0, complex), *parts]))

    def boundary(self) -> list[ComplexArray]:
        return [curve for part in self._parts for curve in part.boundary()]

    def spectral_radius(self) -> float:
        require_numeric(self.free_symbols, "The spectral radius of a mixture")
        return max(float(part.spectral_radius()) for part in self._parts)

    def rightmost(self) -> complex:
        require_numeric(self.free_symbols, "The rightmost point of a mixture")
        return max((complex(part.rightmost()) for part in self._parts), key=lambda z: z.real)
