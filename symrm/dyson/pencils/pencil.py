"""Block matrices that are affine in free letters: the form in which every limit is computed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray
from sympy import Expr, S, Symbol

from symrm.exact.state import cached_property

if TYPE_CHECKING:
    from symrm.laws.law import Law

#: A sparse matrix: (row, column) to a SymPy scalar that is not zero, and may be complex.
Entries = Mapping[tuple[int, int], Expr]


@dataclass(frozen=True)
class Letter:
    """The limit of one random matrix. Letters with different names are free.

    Sizes are in units of n. The kinds:

    semicircular
        Self-adjoint, with the semicircle on [-2, 2] as its law, whatever its size.
    gaussian
        Independent entries of variance 1/n, so that X X* has mean `cols`. Its adjoint is the
        letter with the same name, the sizes exchanged and `starred` set.
    law
        Self-adjoint, with the given law. If block matrices cut its side into `parts`, each of
        its blocks is a letter of the same name, with its own `place`.
    """

    name: str
    kind: Literal["semicircular", "gaussian", "law"]
    rows: Expr
    cols: Expr
    law: "Law | None" = None
    starred: bool = False
    parts: tuple[Expr, ...] = ()
    place: tuple[int, int] = (0, 0)

    def __hash__(self) -> int:
        return hash((self.name, self.starred, self.place))

    @property
    def adjoint(self) -> "Letter":
        if self.kind != "gaussian":
            return self if self.place == (0, 0) else self.block(*self.place[::-1])
        return replace(self, rows=self.cols, cols=self.rows, starred=not self.starred)

    @property
    def whole(self) -> "Letter":
        """The matrix that this is a block of, or else the letter itself."""
        size = sum(self.parts)
        return replace(self, rows=size, cols=size, place=(0, 0)) if self.parts else self

    @property
    def shares(self) -> list[Expr]:
        """The share of each part in the side of the whole."""
        return [part / sum(self.parts) for part in self.parts] or [S.One]

    def block(self, i: int, j: int) -> "Letter":
        if not self.parts:
            return self
        return replace(self, rows=self.parts[i], cols=self.parts[j], place=(i, j))


@dataclass(frozen=True, eq=False)
class Pencil:
    """The block matrix L = constant + Σ coefficient ⊗ letter, with square diagonal blocks.

    It stands for its Schur complement A onto the first `outputs` blocks. With Λ(z) equal to z on
    those and 0 on the others, let G[i, j] be the normalised trace of block (i, j) of
    (L - Λ(z))⁻¹, or 0 if that block is not square. The Stieltjes transform of A is the mean of
    the first diagonal entries of G under `weights`, and G solves the Dyson equation

        G⁻¹ = constant - Λ(z) + Σ self-energy of each letter.

    A letter X with coefficient a has the self-energy -a G a if it is semicircular, and
    -X.cols · a G b if it is Gaussian, where b is the coefficient of its adjoint (which adds a
    term of its own). Any other has R(-a G) a, with R the R-transform of its law;
    `channels.py` has the form of this for a matrix that is cut.

    The pencil of a self-adjoint expression is self-adjoint: the coefficient of the adjoint of a
    letter is the adjoint of its coefficient. The constant joins only blocks of equal size.
    """

    sizes: tuple[Expr, ...]
    outputs: int
    constant: Entries
    coefficients: Mapping[Letter, Entries]

    @property
    def size(self) -> int:
        """The number of block rows."""
        return len(self.sizes)

    @cached_property
    def weights(self) -> tuple[Expr, ...]:
        """The share of each output block in the size of A."""
        total = sum(self.sizes[: self.outputs])
        return tuple(size / total for size in self.sizes[: self.outputs])

    @property
    def matrices(self) -> tuple[Entries, ...]:
        """The constant and the coefficients."""
        return self.constant, *self.coefficients.values()

    @cached_property
    def stacked(self) -> dict[Letter, Entries]:
        """The coefficient of each whole matrix: those of its blocks, arranged as the blocks are."""
        stacked: dict[Letter, dict[tuple[int, int], Expr]] = {}
        for letter, entries in self.coefficients.items():
            top, left = (self.size * index for index in letter.place)
            moved = {(top + i, left + j): value for (i, j), value in entries.items()}
            stacked.setdefault(letter.whole, {}).update(moved)
        return dict(stacked)

    @cached_property
    def scalars(self) -> tuple[Expr, ...]:
        """The sizes and all the entries."""
        parts = (part for letter in self.coefficients for part in (*letter.parts, letter.cols))
        values = (value for entries in self.matrices for value in entries.values())
        return (*self.sizes, *parts, *values)

    @cached_property
    def free_symbols(self) -> set[Symbol]:
        laws = (letter.law for letter in self.coefficients if letter.law is not None)
        return set().union(*(part.free_symbols for part in (*self.scalars, *laws)))

    def fits_its_sizes(self) -> bool:
        """Tell whether each entry stands in a block of its own shape."""
        sizes, letters = self.sizes, self.coefficients.items()
        return all(sizes[i] == sizes[j] for i, j in self.constant) and all(
            (sizes[i], sizes[j]) == (x.rows, x.cols) for x, entries in letters for i, j in entries
        )

    def array(self, letter: Letter | None = None) -> NDArray[np.complex128]:
        """Return the coefficient of a letter, or the constant, in floats."""
        entries = self.constant if letter is None else self.coefficients.get(letter, {})
        matrix = np.zeros((self.size, self.size), complex)
        for position, value in entries.items():
            matrix[position] = value.p / value.q if value.is_Rational else complex(value)
        return matrix
