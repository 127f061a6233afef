"""A matrix of independent Gaussian entries, and its adjoint."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import sympy
from sympy import Expr

from symrm.dyson.factors.factor import Blocks, FreeFactor, Generator
from symrm.matrices.ensembles import Letter


@dataclass(frozen=True)
class GaussianFactor(FreeFactor):
    """X has the shape `size` × `width`, and entries of variance 1/n. So X X* has the mean `width`.

    If a and b are the coefficients of X and X*, the self-energy is width·a G b + size·b G a.
    """

    width: Expr

    @classmethod
    def read(cls, letter: Letter, heights: Sequence[Expr], widths: Sequence[Expr]) -> Blocks:
        """Each block is a Gaussian matrix of its own."""
        is_cut, starred, blocks = len(heights) * len(widths) > 1, letter.transposed, Blocks()
        order = -1 if starred else 1
        for (i, rows), (j, cols) in product(enumerate(heights), enumerate(widths)):
            place = ((j, i) if starred else (i, j)) if is_cut else None
            factor = cls.of(letter, *(rows, cols)[::order], block=place)
            blocks[i, j] = sympy.S.One, Generator(factor, starred)
        return blocks

    def adjoint(self, generator: Generator) -> Generator:
        return Generator(self, not generator.starred)

    def shape(self, generator: Generator) -> tuple[Expr, Expr]:
        return (self.width, self.size) if generator.starred else (self.size, self.width)

    @property
    def magnitude(self) -> float:
        return float(self.size * self.width) ** 0.25

    def variance(self, generator: Generator) -> Expr:
        return generator.cols

    @property
    def has_covariance(self) -> bool:
        return True

    def with_variance(self, variance: Expr) -> "GaussianFactor":
        """Return √variance·X. Its sides count only as the variances of it and of its adjoint."""
        return replace(self, size=self.size * variance, width=self.width * variance)
