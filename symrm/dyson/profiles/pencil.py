"""A pencil whose generators have profiles, or are fixed matrices."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Self

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr

from symrm.dyson.factors.factor import Generator
from symrm.dyson.pencils.pencil import Pencil
from symrm.errors import InputError
from symrm.exact.state import cached_property
from symrm.matrices.profiles.lines import COL, ROW, Line
from symrm.matrices.profiles.profile import Profile, Steps
from symrm.matrices.profiles.reading import variances_at
from symrm.numerics.arrays import FloatArray

#: The start and the length of a part of (0, 1).
Part = tuple[Fraction, Fraction]


@dataclass(frozen=True)
class Window:
    """A rectangle of a profile, stretched over the unit square, and then perhaps transposed.

    The values of a diagonal matrix are a profile too, which depends on the row alone.
    """

    profile: Profile
    name: str
    rows: Part
    cols: Part
    transposed: bool = False

    @property
    def T(self) -> Self:
        return replace(self, transposed=not self.transposed)

    def _positions(self, t: Any, u: Any, number: Any) -> tuple[Any, Any]:
        pairs = zip((self.rows, self.cols), (u, t) if self.transposed else (t, u), strict=True)
        x, y = (number(start) + number(length) * at for (start, length), at in pairs)
        return x, y

    def variances(self, t: FloatArray, u: FloatArray) -> FloatArray:
        return variances_at(self.profile, *self._positions(t, u, float), self.name)

    def diagonal(self, t: FloatArray) -> FloatArray:
        values = self.profile.at(*self._positions(t, t, float))
        if not np.isfinite(values).all():
            raise InputError(f"{self.name} has entries that are infinite or not real.")
        return values

    @cached_property
    def lines(self) -> list[Line]:
        """Those that cross the inside of the square."""
        (x, height), (y, width), found = self.rows, self.cols, list(self.profile.lines)
        if (height, width) != (1, 1):
            found = [Line(a * height, b * width, c - a * x - b * y) for a, b, c in found]
        elif isinstance(self.profile, Steps):  # an array has hundreds, and none outside
            return [own.transposed for own in found] if self.transposed else found
        # a·x + b·y is least and greatest at corners.
        found = [own for own in found if abs(2 * own.c - own.a - own.b) < abs(own.a) + abs(own.b)]
        return [own.transposed for own in found] if self.transposed else found

    def branch(self, t: Fraction, u: Fraction) -> Expr:
        """Return the formula about a point, with `ROW` for t and `COL` for u."""
        formula = self.profile.branch(*self._positions(t, u, Fraction))
        if not formula.has(ROW, COL):
            return formula
        x, y = self._positions(ROW, COL, sympy.Rational)
        return formula.xreplace({ROW: x, COL: y})


@dataclass(frozen=True, eq=False)
class ProfiledPencil:
    """Each row of the pencil is spread over (0, 1). A generator that is not listed is as usual.

    Attributes
    ----------
    pencil : Pencil
    variances, diagonals : dict
        The window of each generator that has a profile, and of each that is a diagonal matrix.
    arrays : dict
        The entries of each generator that is a dense matrix. The sizes are then whole numbers.
    """

    pencil: Pencil
    variances: Mapping[Generator, Window]
    diagonals: Mapping[Generator, Window]
    arrays: Mapping[Generator, NDArray[Any]]

    def is_fixed(self, generator: Generator) -> bool:
        return generator in self.diagonals or generator in self.arrays

    @property
    def random(self) -> list[Generator]:
        return [x for x in self.pencil.coefficients if not self.is_fixed(x)]

    @property
    def is_even(self) -> bool:
        """Whether −L has the law of L: it has only Wigner and Gaussian terms, and no constant."""
        own = self.pencil.coefficients
        return not self.pencil.constant and all(x.is_linear and not self.is_fixed(x) for x in own)

    @property
    def windows(self) -> Iterator[Window]:
        yield from self.variances.values()
        yield from self.diagonals.values()

    @cached_property
    def is_stepped(self) -> bool:
        """Whether G is constant on finitely many cells, so that nothing is approximated."""
        return bool(self.arrays) or all(own.profile.is_stepped for own in self.windows)
