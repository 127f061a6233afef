"""Stacks of linear systems: small ones by elimination, large ones by Arnoldi's method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.rounding import UNDERFLOW

#: The relative residual that Arnoldi's method leaves, unless it is told otherwise.
RESIDUAL_GOAL = 1e-12
_STEPS = 120  # of Arnoldi's method; past that, forming the matrix is quicker
# Single precision is twice as quick. It serves from this goal up, for units in this range.
_SINGLE_GOAL, _SINGLE_UNITS = 1e-5, 1e-9
_EXHAUSTED = 1e-18  # a new basis vector this short is 0, and still divides in single precision
_REAL_PAYS = 40  # past this size, real elimination saves more than the test for it costs
_CACHED_ENTRIES = 25_000  # 400 kB; ten times as many cost four times as much for each
_LARGE_BLOCK = 2**24  # bytes; above all temporary arrays, and never touched
_PIVOTED = 12  # up to this size, a full elimination with pivots costs no more than an `Arrow`


class Operator(NamedTuple):
    """A stack of matrices near the identity, too large to be formed unless all else fails."""

    #: Multiplies vectors of the shape (matrix, vector, entry).
    apply: Callable[[ComplexArray], ComplexArray]
    #: Forms the matrices of a slice of the stack.
    dense: Callable[[slice], ComplexArray]
    #: Multiplies vectors by rough inverses, if the matrices are too far from the identity.
    preconditioner: Callable[[ComplexArray], ComplexArray] = np.asarray


@dataclass(frozen=True)
class LongStack:
    """A stack of matrices that are formed a few at a time, just before they are used."""

    dense: Callable[[slice], ComplexArray]
    count: int
    size: int

    def __getitem__(self, rows: slice) -> ComplexArray:
        return self.dense(rows)

    def __array__(self, dtype: Any = None, copy: Any = None) -> ComplexArray:
        return np.concatenate([self[rows] for rows in cached_runs(self.count, self.size**2)])


@dataclass(frozen=True)
class Arrow:
    """A stack of matrices that are diagonal but for their last few rows and columns."""

    diagonal: ComplexArray  # (n, d)
    columns: ComplexArray  # (n, d, b)
    rows: ComplexArray  # (n, b, d)
    corner: ComplexArray  # (n, b, b)

    def solve(self, sides: ComplexArray) -> ComplexArray:
        """Eliminate the diagonal part, which leaves its Schur complement: the work is linear."""
        size, inverse = self.diagonal.shape[1], 1 / self.diagonal[..., None]
        columns, upper = self.columns * inverse, sides[:, :size] * inverse
        last = solve_each(self.corner - self.rows @ columns, sides[:, size:] - self.rows @ upper)
        return np.concatenate([upper - columns @ last, last], axis=1)

    def bordered(self, column: ComplexArray, row: ComplexArray) -> "Arrow":
        """Add a column, and then a row."""
        size = self.diagonal.shape[1]
        corner = np.concatenate([self.corner, column[:, size:, None]], axis=2)
        return Arrow(
            self.diagonal,
            np.concatenate([self.columns, column[:, :size, None]], axis=2),
            np.concatenate([self.rows, row[:, None, :size]], axis=1),
            np.concatenate([corner, row[:, None, size:]], axis=1),
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> ComplexArray:
        square = self.diagonal[..., None] * np.eye(self.diagonal.shape[1])
        return np.block([[square, self.columns], [self.rows, self.corner]])


#: The forms in which `solve_linear` takes a stack.
Matrices = ComplexArray | LongStack | Operator | Arrow


def with_hub(
    diagonal: ComplexArray, column: ComplexArray, row: ComplexArray, corner: ComplexArray
) -> ComplexArray | Arrow:
    """Return the Jacobians of unknowns that meet only in the last one."""
    count, size = diagonal.shape
    if size > _PIVOTED:
        return Arrow(diagonal, column[..., None], row[:, None], corner[:, None, None])
    matrices = np.zeros((count, size + 1, size + 1), complex)
    matrices[:, range(size), range(size)] = diagonal
    matrices[:, :-1, -1], matrices[:, -1, :-1], matrices[:, -1, -1] = column, row, corner
    return matrices


@cache
def keep_freed_memory() -> None:
    """Spare temporary arrays the cost of fresh pages, which is up to a sixth of a density's.

    The C library returns freed memory to the system at once, until it has freed a larger block.
    """
    np.empty(_LARGE_BLOCK, np.uint8)


def cached_runs(count: int, entries: int) -> list[slice]:
    """Cut a stack of matrices into runs whose temporary arrays need no fresh pages of memory."""
    size = max(1, _CACHED_ENTRIES // max(entries, 1))
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]


def solve_each(matrices: ComplexArray, sides: ComplexArray) -> ComplexArray:
    """Solve a stack of linear systems, with NaN for the singular ones."""
    if matrices.shape[-1] == 1:
        return sides / matrices
    if matrices.shape[-1] > _REAL_PAYS and matrices.dtype == complex and not matrices.imag.any():
        halves = np.ascontiguousarray(sides, complex).view(float)
        return solve_each(matrices.real, halves).view(complex)
    try:
        return np.linalg.solve(matrices, sides)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full(sides.shape, np.nan, np.result_type(matrices, sides))
        pairs = zip(matrices[:, None], sides[:, None], strict=True)
        return np.concatenate([solve_each(*pair) for pair in pairs])


def solve_linear(
    matrices: Matrices,
    sides: ComplexArray,
    units: FloatArray,
    goals: Any = RESIDUAL_GOAL,
) -> ComplexArray:
    """Solve for the columns of `sides`, whose entries are comparable in the given units.

    An operator's residuals only fall to the goals: one for all, or one for each matrix and column.
    """
    if isinstance(matrices, Arrow):
        return matrices.solve(sides)
    units = (units / units.max(axis=1, keepdims=True))[..., None]
    if not isinstance(matrices, Operator):
        factors, runs = 1 / units, cached_runs(len(units), units.shape[1] ** 2)
        scaled = ((matrices[r] * factors[r], sides[r] * factors[r]) for r in runs)
        return np.concatenate([solve_each(*pair) for pair in scaled])  # the units guide the pivots
    goals = np.broadcast_to(goals, sides[:, 0].shape)
    is_rough = goals.min() >= _SINGLE_GOAL and units.min() > _SINGLE_UNITS
    dtype = np.complex64 if is_rough else complex
    up, down = (factors.transpose(0, 2, 1).astype(dtype) for factors in (units, 1 / units))
    lengths = np.linalg.norm(sides / units, axis=1, keepdims=True) + UNDERFLOW
    solved, failed = _arnoldi(
        lambda vectors: vectors - matrices.apply(matrices.preconditioner(vectors * up)) * down,
        (sides / units / lengths).transpose(0, 2, 1).astype(dtype),
        goals,
    )
    solved = matrices.preconditioner(solved * (units * lengths).mT).mT
    for row in (slice(at, at + 1) for at in np.flatnonzero(failed)):
        solved[row] = solve_linear(matrices.dense(row), sides[row], units[row, :, 0])
    return solved


def _arnoldi(
    apply: Callable[[ComplexArray], ComplexArray], sides: ComplexArray, goals: FloatArray
) -> tuple[ComplexArray, np.ndarray]:
    """Solve x - apply(x) = side for sides of length 1, and tell for which matrices that failed.

    With an orthonormal basis V of side, apply(side), …, and H = V*·apply(V), the solution is
    x = V·(1 − H)⁻¹e₁ (the full orthogonalisation method).

    The last side of each matrix is dropped as soon as all are solved, so easy ones go last.
    """
    count, live, size = sides.shape
    basis = np.empty((_STEPS + 1, count, live, size), sides.dtype).transpose(1, 2, 0, 3)
    basis[:, :, 0] = sides
    columns = []  # of the Hessenberg matrix H
    # A left null vector of 1 - H. The residual is one over its last entry.
    null = np.ones((count, live, 1, _STEPS + 1), complex)
    solved, failed = np.empty_like(sides), np.zeros(count, bool)
    for step in range(1, _STEPS + 1):
        known = basis[:, :live, :step]
        image = apply(known[:, :, -1])
        shares = (known @ image.conj()[..., None]).conj()
        image -= (shares.swapaxes(2, 3) @ known)[:, :, 0]
        length = np.sqrt(np.vecdot(image, image).real) + _EXHAUSTED
        np.multiply(image, 1 / length[..., None], out=basis[:, :live, step])
        columns.append(np.concatenate([shares[..., 0], length[..., None]], axis=2))
        rest = null[:, :live, 0, step - 1] - (null[:, :live, :, :step] @ shares)[..., 0, 0]
        null[:, :live, 0, step] = rest / length
        going = np.abs(rest) * goals[:, :live] < length  # and never where there is a NaN
        while live and (step == _STEPS or not going[:, live - 1].any()):
            live -= 1
            small = np.tile(np.eye(step, dtype=complex), (count, 1, 1))
            for at, column in enumerate(columns):
                small[:, : at + 2, at] -= column[:, live, :step]
            weights = solve_each(small, np.broadcast_to(np.eye(step, 1), (count, step, 1)))
            solved[:, live] = (weights.swapaxes(1, 2).astype(sides.dtype) @ known[:, live])[:, 0]
            failed |= going[:, live]
        if not live:
            break
    return solved, failed


def cholesky(matrices: np.ndarray) -> np.ndarray | None:
    """Return L with L·L* equal to each of some Hermitian matrices, if they are all positive."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return None
