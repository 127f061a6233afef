"""Operations on the small matrices of a pencil: one at a time in balls, and stacks in floats."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
from flint import acb_mat, arb

from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.linear import solve_each
from symrm.numerics.potential import Potential, log_below
from symrm.numerics.rounding import ROUNDING

_EQUILIBRATIONS = 4  # each takes the square root of the spread between the rows' sizes
_LARGE, _SMALL_HALF = 100, 16  # rows from which halving pays, and below which it gains nothing
_STRIP = 2**13  # entries, which stay in the cache
_STABLE = 100 * ROUNDING  # a relative residual; elimination with pivots leaves about a tenth
_LEAST_UNIT = 1e-150  # for a row of zeros; its square is still a float


def identity(size: int) -> acb_mat:
    return acb_mat(size, size, 1)


def adjoint(matrix: acb_mat) -> acb_mat:
    return matrix.conjugate().transpose()


def submatrix(matrix: acb_mat, rows: Sequence[int], cols: Sequence[int]) -> acb_mat:
    return acb_mat(len(rows), len(cols), [matrix[i, j] for i in rows for j in cols])


def direct_sum(*matrices: acb_mat) -> acb_mat:
    if len(matrices) == 1:
        return matrices[0]
    result = acb_mat(sum(x.nrows() for x in matrices), sum(x.ncols() for x in matrices))
    top = left = 0
    for matrix in matrices:
        for i, j in product(range(matrix.nrows()), range(matrix.ncols())):
            result[top + i, left + j] = matrix[i, j]
        top, left = top + matrix.nrows(), left + matrix.ncols()
    return result


def solved(matrix: acb_mat, sides: acb_mat) -> acb_mat:
    """Solve a linear system on the midpoints, with NaN if it is singular."""
    return matrix.mid().solve(sides, nonstop=True, algorithm="approx")


def inverse(matrix: acb_mat) -> acb_mat:
    return solved(matrix, identity(matrix.nrows()))


def is_finite(matrix: acb_mat) -> bool:
    return all(entry.is_finite() for entry in matrix.entries())


def largest_entry(matrix: acb_mat) -> arb:
    return max(abs(entry).mid() for entry in matrix.entries())


def rounded(matrix: acb_mat) -> ComplexArray:
    """Return a matrix in floats, in which a part that may be 0 is exactly 0."""
    parts = (part for entry in matrix.entries() for part in (entry.real, entry.imag))
    entries = np.array([0.0 if part.contains(0) else float(part) for part in parts])
    return entries.view(complex).reshape(matrix.nrows(), matrix.ncols())


def invert(matrices: ComplexArray) -> ComplexArray:
    """Invert a stack of matrices, with NaN for the singular ones."""
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        return solve_each(matrices, np.broadcast_to(np.eye(matrices.shape[-1]), matrices.shape))


def _equilibrated(matrices: ComplexArray) -> tuple[ComplexArray, FloatArray]:
    """Return D M D with entries up to about 1, and -log det D².

    A congruence keeps the signs of eigenvalues, and this one keeps small ones sharp.
    """
    logs = np.zeros(matrices.shape[:-2])
    for _ in range(_EQUILIBRATIONS):
        units = np.sqrt(np.abs(matrices).max(axis=-1)) + _LEAST_UNIT
        matrices = matrices / units[..., None] / units[..., None, :]
        logs += 2 * np.log(units).sum(axis=-1)
    return matrices, logs


def negatives(matrices: ComplexArray) -> FloatArray:
    """Count the negative eigenvalues of Hermitian matrices."""
    if matrices.shape[-1] == 1:
        return np.asarray(1.0 * (matrices[..., 0, 0].real < 0))
    return (np.linalg.eigvalsh(_equilibrated(matrices)[0]) < 0).sum(axis=-1)


def log_determinant(matrices: ComplexArray) -> Potential:
    """Return the continuous branch of log det M, for a stack with (M - M*)/2i ≤ 0.

    The eigenvalues lie in the lower half-plane. They give the branch, and elimination the digits.
    """
    matrices, logs = _equilibrated(matrices)
    matrices = np.where(np.isfinite(logs)[:, None, None], matrices, 0j)
    sign, modulus = np.linalg.slogdet(matrices)
    angle = log_below(np.linalg.eigvals(matrices)).imag.sum(axis=1)
    angle = np.angle(sign) + 2 * np.pi * np.round((angle - np.angle(sign)) / (2 * np.pi))
    # d log det M = tr(M⁻¹ dM), and the entries of dM are roundings.
    error = ROUNDING * (np.linalg.norm(invert(matrices), axis=(1, 2)) + np.abs(angle))
    return Potential(logs + modulus + 1j * angle, error)


def on_diagonal(matrices: np.ndarray, count: int) -> np.ndarray:
    """Cut matrices into count × count blocks, and return the diagonal ones along a new axis 0."""
    grid = matrices.reshape(*matrices.shape[:-2], count, -1, count, matrices.shape[-1] // count)
    return np.einsum("...kikj->k...ij", grid)


def closure(links: BoolArray) -> BoolArray:
    """Return where the inverse of a matrix with these entries can differ from 0."""
    reach = links | np.eye(len(links), dtype=bool)
    for _ in range(len(links).bit_length()):
        reach = reach @ reach
    return reach


def invert_large(matrices: np.ndarray) -> np.ndarray:
    """Invert a stack of matrices; large symmetric ones, real or complex, in half the time.

    That way has no pivots, so it is tried on a vector. If the residual is more than elimination
    would leave, or the matrices are not symmetric, they are inverted as any others.
    """
    if (size := matrices.shape[-1]) < _LARGE:
        return invert(matrices)
    probe = np.cos(np.arange(size) ** 2.0).astype(matrices.dtype)  # as good as a random one
    image, lengths = matrices @ probe, partial(np.linalg.norm, axis=-1)
    if (lengths(image - probe @ matrices) <= _STABLE * lengths(image)).all():
        _invert_by_halves(matrices, inverses := np.empty_like(matrices))
        solution = inverses @ probe
        residual = (matrices @ solution[..., None])[..., 0] - probe
        if (
            lengths(residual) * lengths(probe) <= _STABLE * lengths(image) * lengths(solution)
        ).all():
            return inverses
    return invert(matrices)


def _invert_by_halves(matrices: np.ndarray, inverses: np.ndarray) -> None:
    """Invert symmetric matrices by Schur complements, whose work is all in products."""
    if (half := matrices.shape[-1] // 2) < _SMALL_HALF:
        inverses[:] = invert(matrices)
        return
    first, second = slice(half), slice(half, None)
    _invert_by_halves(matrices[:, first, first], inverses[:, first, first])
    solved = inverses[:, first, first] @ matrices[:, first, second]
    complement = matrices[:, second, second] - matrices[:, second, first] @ solved
    _invert_by_halves(complement, inverses[:, second, second])
    inverses[:, first, second] = corner = solved @ -inverses[:, second, second]
    inverses[:, second, first] = corner.mT
    inverses[:, first, first] -= corner @ solved.mT


def add_multiple(matrices: np.ndarray, factors: np.ndarray, term: np.ndarray) -> None:
    """Add to a stack in place, in strips: fresh memory for a whole term costs more than the sum."""
    rows = max(_STRIP // (len(matrices) * matrices.shape[-1]), _SMALL_HALF)
    for strip in (slice(top, top + rows) for top in range(0, matrices.shape[1], rows)):
        matrices[:, strip] += factors[:, None, None] * term[..., strip, :]
