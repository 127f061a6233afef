"""The limit of a Wigner matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import sympy
from sympy import Expr

from symrm.dyson.factors.factor import Blocks, FreeFactor, Generator
from symrm.dyson.factors.gaussian import GaussianFactor
from symrm.matrices.ensembles import Letter


@dataclass(frozen=True)
class SemicircularFactor(FreeFactor):
    """Its law is the semicircle on [-2, 2], whatever its size. Its self-energy is a G a."""

    @classmethod
    def read(cls, letter: Letter, heights: Sequence[Expr], widths: Sequence[Expr]) -> Blocks:
        """The diagonal blocks are Wigner matrices, and those above them are Gaussian."""
        if len(heights) == 1:
            return {(0, 0): (sympy.S.One, Generator(cls.of(letter, heights[0])))}
        total, blocks = sum(heights), Blocks()
        for i, j in product(range(len(heights)), repeat=2):
            low, high = place = min(i, j), max(i, j)
            if i == j:
                own = cls.of(letter, heights[i], block=place)
                blocks[i, j] = sympy.sqrt(heights[i] / total), Generator(own)
            else:
                pair = GaussianFactor.of(letter, heights[low], heights[high], block=place)
                blocks[i, j] = 1 / sympy.sqrt(total), Generator(pair, starred=i > j)
        return blocks

    def variance(self, generator: Generator) -> Expr:
        return sympy.S.One

    @property
    def has_covariance(self) -> bool:
        return True


def variable(name: str, size: Expr) -> Generator:
    """Return a self-adjoint generator, for algebra in which its law plays no part."""
    return Generator(SemicircularFactor(name, size))
