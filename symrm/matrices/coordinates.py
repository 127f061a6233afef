"""Columns of the identity, which pick entries, rows and columns out of an expression."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr

from symrm.errors import InputError, UnsupportedError
from symrm.exact.numbers import as_exact, sign
from symrm.exact.printing.long_numbers import shown
from symrm.exact.size_limits import MEMORY
from symrm.exact.symbols import n
from symrm.matrices.blocks import Block, block
from symrm.matrices.expression import Identity, Matrix, Substitution, Zero, add
from symrm.matrices.expression.matrix import indexed
from symrm.matrices.fixed import Fixed
from symrm.matrices.given import Given
from symrm.matrices.scalars import as_size, shape_text

_LONGEST = 10**6  # a longer unit vector is kept without its entries


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Selector(Fixed):
    """One block of columns of the identity. Blocks at different positions are orthogonal."""

    position: int

    def __init__(self, position: int, size: Expr, width: Expr, name: str) -> None:
        self._define(name, "real", entries=None, size=(size, width), position=position)

    def require_apart(self, other: Any) -> None:
        """Refuse another one that may share some columns with it."""


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Run(Selector):
    """The columns of a slice with symbolic ends, as one letter. Two of these may overlap."""

    def __init__(self, start: Any, size: Expr, width: Expr) -> None:
        super().__init__(start, size, width, f"e_{start}:{start + width}[{size}]")

    @property
    def stop(self) -> Expr:
        return self.position + self.shape[1]

    def require_apart(self, other: Any) -> None:
        if not {sign(other.position - self.stop), sign(self.position - other.stop)} & {0, 1}:
            raise UnsupportedError(
                f"An exact average needs slices of one side that are equal or apart, but "
                f"{self.position}:{self.stop} and {other.position}:{other.stop} may overlap."
            )


@dataclass(frozen=True, eq=False, repr=False, init=False)
class UnitVector(Selector):
    """A vector of the standard basis."""

    def __init__(self, position: int, size: Expr) -> None:
        name = f"e_{position}" + f"[{size}]" * (size != n)  # a name has one meaning
        super().__init__(position, size, sympy.S.One, name)
        if size.is_Integer and position >= size:
            raise _outside(position, size)
        if size.is_Integer and size <= _LONGEST:
            self.__dict__["entries"] = Given(self.dense((int(size), 1)), False)

    def require_given(self, action: str) -> None:
        """It has entries at every size."""

    def dense(self, shape: tuple[int, int]) -> NDArray[Any]:
        if self.position >= shape[0]:
            raise _outside(self.position, shape[0])
        return np.eye(shape[0], 1, -self.position)

    def _substituted(self, children: Sequence[Matrix], values: Substitution) -> Fixed:
        return UnitVector(self.position, as_size(self.shape[0].xreplace(values), "A size"))


def _outside(position: int, size: Any) -> InputError:
    return InputError(f"The index {position} lies outside a side of {size}. Indices count from 0.")


@indexed.register(object)
def _between_unit_vectors(key: Any, matrix: Matrix) -> Matrix:
    if not isinstance(key, tuple) and 1 in matrix.shape:
        key = (key, 0) if matrix.shape[1] == 1 else (0, key)
    if not isinstance(key, tuple) or len(key) != 2:
        raise InputError(
            f"{matrix} is {shape_text(matrix.shape)}, so it takes a row and a column, as in [0, 1] "
            f"or [:, 1], but got {shown(key)}."
        )
    left, right = map(_picker, key, matrix.shape)
    return left.T * matrix * right


def _columns(index: slice, size: Expr) -> Matrix:
    """Return a run of columns of the identity: unit vectors, or blocks if it grows."""
    ends = (0 if index.start is None else index.start, size if index.stop is None else index.stop)
    start, stop = (
        x + size if x.is_negative else x
        for x in (x if isinstance(x, Expr) else as_exact(x, "An index") for x in ends)
    )
    is_whole = all(x.is_Integer for x in (start, stop) if x.is_number)
    is_inside = sign(stop - start) not in (0, -1) and -1 not in (sign(start), sign(size - stop))
    if not (index.step in (None, 1) and is_whole and is_inside):
        raise InputError(
            f"A slice must be a run of rows or columns within a side of {size}, without a step, "
            f"but got {shown(index)}."
        )
    if (count := as_size(stop - start, "The length of a slice")) == size:
        return Identity(size)
    if size.is_Integer and count.is_Integer and start.is_Integer:
        MEMORY.require(8 * int(size * count))
        return Fixed(f"e_{start}:{stop}[{size}]", np.eye(int(size), int(count), -int(start)))
    if start.is_Integer and count.is_Integer:
        return add(*(_picker(start + k, size) * _picker(k, count).T for k in range(count)))
    before, after = ([[Zero(own, count)]] if own != 0 else [] for own in (start, size - stop))
    return block([*before, [Identity(count)], *after])


def as_run(node: Matrix) -> Matrix | None:
    """Return the letter for the blocks that `_columns` gives, or for their transpose."""
    if not isinstance(node, Block) or (len(node.heights) > 1 and len(node.widths) > 1):
        return None
    if len(node.heights) == 1 < len(node.widths):
        return (own := as_run(node.T)) and own.T
    places = [k for k, entry in enumerate(node.children) if not isinstance(entry, Zero)]
    if len(places) != 1 or not isinstance(node.children[places[0]], Identity):
        return None
    return Run(sympy.Add(*node.heights[: places[0]]), *node.shape)


def _picker(index: Any, size: Expr) -> Matrix:
    if isinstance(index, slice):
        return _columns(index, size)
    if isinstance(index, bool) or not isinstance(index, int | np.integer | sympy.Integer):
        raise InputError(f"An index must be a whole number or a slice, but got {shown(index)}.")
    if index < 0 and not (size.is_Integer and index + size >= 0):
        raise _outside(int(index), size)
    position = int(index + size if index < 0 else index)
    return Identity(size) if size == 1 and position == 0 else UnitVector(position, size)
