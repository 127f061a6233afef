"""A free sum of many laws as one system; sums of two would run one solver inside another."""

import math
from collections.abc import Sequence

import numpy as np
from flint import acb

from symrm.laws.law import Law
from symrm.laws.subordination.parts import as_part
from symrm.laws.subordination.scalar import start_above
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.dual import Dual
from symrm.numerics.newton.continuation import iterate
from symrm.numerics.newton.equations import FirstOrder
from symrm.numerics.rounding import ROUNDING, parts
from symrm.spectra.fixed_point.system import System, Tails


def has_plain_edges(law: Law) -> bool:
    """Tell whether a law is bounded and so steep at its edges that no sum inherits one."""
    ends = (end for s in law.spectrum.stretches() for end in (s.left, s.right))
    return all(e.point.is_finite and e.exponent is not None and e.exponent < 1 for e in ends)


class LongSumSystem(System):
    """S(z) = Sⱼ(ωⱼ) for each j, where ωⱼ = z + Σ hᵢ(ωᵢ) over the other terms."""

    def __init__(self, laws: Sequence[Law]) -> None:
        self.parts, self.unknowns = list(map(as_part, laws)), len(laws)
        self.centre = sum(part.centre for part in self.parts)
        self.scale = math.hypot(*(part.scale for part in self.parts))
        self._others = 1 - np.eye(len(laws))

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        found = [p.transform_and_shift(Dual.exact(w)) for p, w in zip(self.parts, u.T, strict=True)]
        shifts, slopes, noise = (
            np.column_stack(rows)
            for rows in zip(*((h.value, h.partials[0], h.noise) for _, h in found), strict=True)
        )
        value, gradient = found[0][0], np.zeros_like(u)
        gradient[:, 0] = value.partials[0]
        return FirstOrder(
            residual=u - z[:, None] - shifts @ self._others,
            jacobian=np.eye(self.unknowns) - self._others * slopes[:, None],
            drift=-np.ones_like(u),
            noise=noise @ self._others + ROUNDING * (parts(u) + parts(z)[:, None]),
            value=value.value,
            gradient=gradient,
            value_drift=np.zeros_like(z),
            value_noise=value.noise,
        )

    def precise(self, u: Sequence[acb], z: acb) -> tuple[list[acb], acb]:
        found = [part.transform_and_shift(w) for part, w in zip(self.parts, u, strict=True)]
        total = sum((shift for _, shift in found), z)
        return [w + shift - total for w, (_, shift) in zip(u, found, strict=True)], found[0][0]

    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        top = start_above(self, z)
        guess = top[:, None] - self._others @ [part.centre for part in self.parts]
        return top, iterate(self, guess, top)

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        falling = self.parts[0].transforms(Dual.exact(u[:, 0] + 0j))[0].value.real < 0
        levels = [part.level(w) for part, w in zip(self.parts, u.T, strict=True)]
        return levels[0] + sum(level - falling for level in levels[1:])

    def tails(self) -> Tails:
        return None, None
