"""A self-adjoint matrix with given eigenvalues and uniformly random eigenvectors."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import sympy
from flint import acb, arb
from sympy import Expr

from symrm.dyson.factors.atoms import FewAtoms, TwoAtoms
from symrm.dyson.factors.cut import Cut
from symrm.dyson.factors.factor import Blocks, FreeFactor, Generator, Relation
from symrm.dyson.factors.self_energy import SelfEnergy
from symrm.dyson.factors.subordination import FEW_ATOMS, AnyLaw, Subordination
from symrm.exact.size_limits import Limit
from symrm.exact.state import current_bits, working_bits
from symrm.laws.inverse_transforms import curve_of
from symrm.laws.law import Law
from symrm.laws.subordination.parts import DiscretePart, Part, as_part
from symrm.matrices.ensembles import Invariant, Letter

DEGREE = Limit("letter_degree", 14, "degree of the equation of a matrix inside an expression")

_SHORT_DEGREE = 8  # in S and z together; elimination from a longer equation is seldom quick
_MASS_BITS = 256  # the mass is found anew only when the precision passes a multiple of this


@dataclass(frozen=True)
class InvariantFactor(FreeFactor):
    """σ is the R-transform of `law`.

    If block matrices cut its side into `parts`, its blocks are not free from each other. So they
    are all generators of this one factor, each with its own `place`.
    """

    law: Law = field(kw_only=True)
    parts: tuple[Expr, ...] = ()

    @classmethod
    def read(cls, letter: Letter, heights: Sequence[Expr], widths: Sequence[Expr]) -> Blocks:
        assert isinstance(letter.ensemble, Invariant)
        parts = tuple(heights) if len(heights) > 1 else ()
        whole = Generator(cls.of(letter, sum(heights), parts, law=letter.ensemble.law))
        places = product(range(len(heights)), repeat=2)
        return {(i, j): (sympy.S.One, whole.block(i, j)) for i, j in places}

    def adjoint(self, generator: Generator) -> Generator:
        return generator if generator.place is None else generator.block(*generator.place[::-1])

    def shape(self, generator: Generator) -> tuple[Expr, Expr]:
        if generator.place is None:
            return self.size, self.size
        return self.parts[generator.place[0]], self.parts[generator.place[1]]

    @property
    def shares(self) -> list[Expr]:
        return [part / self.size for part in self.parts] or [sympy.S.One]

    @property
    def magnitude(self) -> float:
        return subordination(self.law).part.size

    def self_energy(self, generator: Generator) -> SelfEnergy:
        return Cut(subordination(self.law), self.shares) if self.parts else subordination(self.law)

    def cumulants(self, count: int) -> list[Expr]:
        return self.law.exact_free_cumulants(count)

    @property
    def mean(self) -> Expr:
        return self.law.exact_moments(1)[0]

    def relation(self) -> Relation:
        law = self.law
        DEGREE.require(law.curve.degree + law.curve.z_degree, "Numerical values do not need this.")
        curve = curve_of(law, "r")
        terms: dict[tuple[int, int], dict[tuple[int, ...], object]] = defaultdict(dict)
        for (j, i, *rest), coefficient in curve.polynomial.terms():
            terms[int(i), int(j)][0, 0, *rest] = coefficient
        return {
            key: curve.ring.to_expr(curve.ring.context.from_dict(t)) for key, t in terms.items()
        }

    @property
    def has_short_relation(self) -> bool:
        law = self.law
        return law.has_quick_curve and law.curve.degree + law.curve.z_degree <= _SHORT_DEGREE

    @property
    def has_covariance(self) -> bool:
        return True


@lru_cache(maxsize=32)
def subordination(law: Law) -> Subordination:
    """Return the self-energy of a whole matrix with a numeric law."""
    part = as_part(law) if law.spectrum.has_digits else _RoundedPart(law)
    if not isinstance(part, DiscretePart) or len(part.points) > FEW_ATOMS:
        return AnyLaw(part)
    return TwoAtoms(part) if len(part.points) == 2 else FewAtoms(part)


class _RoundedPart(Part):
    """A law that is known in floats, given the mass 1 exactly: far out, σ magnifies any lack."""

    def transforms(self, w: Any) -> tuple[Any, Any]:
        if not isinstance(w, acb):
            return super().transforms(w)
        bits = -(-current_bits() // _MASS_BITS) * _MASS_BITS
        with np.errstate(all="ignore"):  # w may be past the range of floats
            value = super().transforms(w)[0] / _mass(self.law, self.size, bits)
        return value, 1 + w.mid() * value


@lru_cache(maxsize=32)
def _mass(law: Law, size: float, bits: int) -> arb:
    """Return the limit of -z S(z)."""
    with working_bits(bits):
        far = acb(0, size) * arb(2) ** bits
        return (-far * law.spectrum.precise_transform(far)).real.mid()
