"""Traces and deterministic equivalents of expressions with variance profiles."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr

from symrm.dyson.profiles.algebras import ExactAlgebra, NotPolynomialError
from symrm.dyson.profiles.averages import Blocks, UnboundedError, powers, resolved
from symrm.dyson.profiles.cells import Cells, Side
from symrm.dyson.profiles.paths import Paths
from symrm.errors import InputError, NoMomentsError, SizeLimitError
from symrm.exact.numbers import require_numeric
from symrm.exact.size_limits import MEMORY
from symrm.exact.state import deep_recursion
from symrm.limits.fixed.model import irrational_part
from symrm.limits.planner import Planner
from symrm.limits.profiles.functions import by_resolvents
from symrm.limits.profiles.inverses import with_inverses
from symrm.limits.profiles.model import ProfileModel
from symrm.limits.rewriting import split_terms
from symrm.matrices.blocks import block
from symrm.matrices.expression import Matrix, Zero
from symrm.matrices.fixed import midpoints
from symrm.matrices.sampling.sizes import Sizes, grows
from symrm.matrices.scalars import shape_text

_FRAMES = 10_000  # a path takes about 6 for each of its edges
_ROUNDING = 1e-13  # of the sizes of the entries: a part of a result below this is 0

#: Takes the sizes of the outputs, the blocks between them, and their nodes.
Reader = Callable[[tuple[Expr, ...], Blocks, Side], Any]


def traces_of_powers(matrix: Matrix, count: int, planner: Planner) -> list[Expr]:
    """Return the traces of the powers from 1 to `count`, exactly where that can be done."""
    model, orders = ProfileModel(matrix), range(1, count + 1)
    if not model.is_polynomial:
        sums = (sum(_averaged(x, _trace, planner) for x in _terms(matrix**k)) for k in orders)
        return list(map(_as_number, sums))
    own = model.plain_pencil()
    with deep_recursion(_FRAMES):
        with suppress(NotPolynomialError, SizeLimitError):
            paths = Paths(own, algebra := ExactAlgebra(own))
            blocks = ([paths.power(i, i, k) for i in range(own.pencil.outputs)] for k in orders)
            means = ([0 if x is None else algebra.mean(x) for x in row] for row in blocks)
            return [sympy.expand(np.dot(own.pencil.weights, row)) for row in means]
        require_numeric(matrix.free_symbols, "A trace whose profile has no exact integral")
        sizes = own.pencil.sizes[: own.pencil.outputs]
        found = resolved(own, partial(powers, own, orders), partial(_trace, sizes))
    return list(map(_as_number, found))


def profile_trace(matrix: Matrix, planner: Planner) -> Expr:
    """Return the trace of an expression that may hold functions."""
    if irrational_part(matrix) is None:
        return traces_of_powers(matrix, 1, planner)[0]
    found = by_resolvents(
        matrix, planner, lambda term: complex(traces_of_powers(term, 1, planner)[0]), is_trace=True
    )
    return _as_number(found if abs(found.imag) > _ROUNDING * abs(found) else complex(found.real))


def _terms(matrix: Matrix) -> list[Matrix]:
    """Return the terms of a sum, whose pencils are smaller than that of the whole."""
    coefficient, terms = split_terms(matrix)
    return [coefficient * term for term in terms]


def _as_number(value: complex) -> Expr:
    return sympy.Float(value.real) + (sympy.I * value.imag if value.imag else 0)


def _trace(sizes: tuple[Expr, ...], blocks: Blocks, side: Side) -> complex:
    total, bound = 0j, 0.0
    for k, size in enumerate(sizes):
        values = blocks.get((k, k), np.zeros(()))
        values = values.diagonal() if values.ndim == 2 else values
        shares = float(size / sum(sizes)) * (side.weights if side.is_local else 1 / values.size)
        total, bound = total + (shares * values).sum(), bound + (shares * np.abs(values)).sum()
    return complex(*(x if abs(x) > _ROUNDING * bound else 0 for x in (total.real, total.imag)))


def _averaged(matrix: Matrix, read: Reader, planner: Planner | None = None) -> Any:
    """Return what is read off the average of a square expression."""
    require_numeric(matrix.free_symbols, "A deterministic equivalent with a variance profile")
    model = ProfileModel(matrix, planner)
    if model.is_polynomial:
        own = model.plain_pencil()
        sizes = own.pencil.sizes[: own.pencil.outputs]
        with deep_recursion(_FRAMES):
            return resolved(own, partial(powers, own, range(1, 2)), partial(read, sizes))[0]
    own, sizes, average = with_inverses(model)
    try:
        return resolved(own, average, partial(read, sizes))[0]
    except UnboundedError:
        raise NoMomentsError(
            f"A trace or a deterministic equivalent needs bounded inverses, but in {matrix} 0 "
            f"lies in the spectrum of what is inverted, or too near it for floats. Add a ridge."
        ) from None


def _entries(unit: int, sizes: tuple[Expr, ...], blocks: Blocks, side: Side) -> Any:
    """Return the blocks at these sizes times the unit: dense, or as a row of their diagonals."""
    counts = [int(size * unit + sympy.S.Half) for size in sizes]
    if not isinstance(side, Cells):
        return _assembled(counts, blocks)
    full = {place: np.broadcast_to(x, len(side.weights)) for place, x in blocks.items()}
    return _Diagonals(
        counts, {p: side.mesh.interpolated(x, midpoints(counts[p[0]])) for p, x in full.items()}
    )


def form_of(matrix: Matrix, row: NDArray[Any], column: NDArray[Any]) -> complex:
    """Return row·(the average of a square expression of whole sizes)·column."""
    found = _averaged(matrix, partial(_entries, 1))
    if not isinstance(found, _Diagonals):
        return complex(row @ found @ column)
    rows, columns = (np.split(x, np.cumsum(found.counts)[:-1]) for x in (row, column))
    return complex(sum(rows[i] @ (x * columns[j]) for (i, j), x in found.blocks.items()))


@dataclass
class _Diagonals:
    """Diagonal blocks, which NumPy sees as one row of numbers."""

    counts: list[int]
    blocks: Blocks

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.concatenate([np.zeros(1), *self.blocks.values()])


def _assembled(counts: list[int], blocks: Blocks) -> NDArray[Any]:
    MEMORY.require(16 * sum(counts) ** 2, "Take a trace in its place.")
    ends = np.cumsum([0, *counts])
    whole = np.zeros((ends[-1], ends[-1]), complex)
    for (i, j), own in blocks.items():
        dense = own if own.ndim == 2 else np.eye(counts[i]) * own
        whole[ends[i] : ends[i + 1], ends[j] : ends[j + 1]] = dense
    return whole


def _as_array(matrix: Matrix, n: int | None, planner: Planner) -> NDArray[Any]:
    """Return the average of a rational expression. A rectangle is the corner of a square."""
    sizes, (rows, cols), square = Sizes(n if grows(matrix) else None, matrix), matrix.shape, matrix
    height, width = sizes.shape(matrix)
    if not matrix.is_square:
        square = block([[Zero(rows, rows), matrix], [Zero(cols, rows), Zero(cols, cols)]])
    found = _averaged(square, partial(_entries, sizes.n if grows(matrix) else 1), planner)
    whole = _assembled(found.counts, found.blocks) if isinstance(found, _Diagonals) else found
    if len(whole) != (height if matrix.is_square else height + width):
        raise InputError(f"The blocks of {matrix} need an n at which their sizes are whole.")
    return np.asarray(whole[:height, -width:])


@dataclass(frozen=True, repr=False)
class ProfileEquivalent:
    """The matrix that an expression with variance profiles averages to.

    Its equations hold at each position along the diagonal, so it has numbers and no formula. If it
    is 1 × 1, as a quadratic form is, ``float`` gives its value.

    Parameters
    ----------
    matrix : Matrix
        The expression.
    planner : Planner
        It finds the laws of the arguments of functions.

    Examples
    --------
    >>> X = rm.Wigner("X", variances=[[1, 2], [2, 4]])
    >>> rm.deterministic_equivalent(X * X).to_array(n=4).diagonal()
    array([1.5, 1.5, 3. , 3. ])
    """

    matrix: Matrix
    planner: Planner

    def __post_init__(self) -> None:
        ProfileModel(self.matrix)  # so that a refusal comes at once

    def subs(self, values: Any, value: Any = None) -> "ProfileEquivalent":
        """Give values to symbols.

        Parameters
        ----------
        values : dict or Symbol
            The values by symbol, or one symbol.
        value : number, optional
            The value of that one symbol.

        Returns
        -------
        ProfileEquivalent
            That of the expression with these values.

        Examples
        --------
        >>> import sympy
        >>> X, c = rm.Wigner("X", variances=[[2]]), sympy.Symbol("c")
        >>> rm.deterministic_equivalent(c * X * X).subs(c, 3).to_array(n=1)
        array([[6.]])
        """
        return ProfileEquivalent(self.matrix.subs(values, value), self.planner)

    def to_array(self, n: int | None = None) -> NDArray[Any]:
        """Return the equivalent as a dense array.

        Parameters
        ----------
        n : int, default 500
            The value of ``rm.n``. It is not needed if the sizes are whole numbers.

        Returns
        -------
        numpy.ndarray
            Of the shape of a sample. Without dense fixed matrices, its blocks are diagonal.

        Examples
        --------
        >>> X = rm.Wigner("X", variances=lambda x, y: x * y)
        >>> rm.deterministic_equivalent(X * X).to_array(n=2).diagonal()
        array([0.125, 0.375])
        """
        whole = by_resolvents(
            self.matrix, self.planner, partial(_as_array, n=n, planner=self.planner)
        )
        is_real = np.abs(whole.imag).max() <= _ROUNDING * np.abs(whole).max()
        return np.array(whole.real if is_real else whole)

    def __complex__(self) -> complex:
        if (shape := self.matrix.shape) != (1, 1):
            raise InputError(
                f"Only a 1 × 1 matrix is a number, but this is {shape_text(shape)}. Use "
                f".to_array(), or rm.trace."
            )
        return complex(self.to_array().item())

    def __float__(self) -> float:
        if (value := complex(self)).imag:
            raise InputError(f"The value {value} is not real. Use complex().")
        return value.real

    def __repr__(self) -> str:
        return f"deterministic_equivalent({self.matrix})"

    def _repr_latex_(self) -> str:
        return rf"$\mathbb{{E}}\left[{self.matrix.to_latex()}\right]$"
