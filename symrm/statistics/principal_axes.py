"""The singular values and vectors of a matrix, from the smaller of its two Gram matrices."""

import numpy as np

from symrm.exact.arrays import Floats


def principal_axes(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the positive eigenvalues of MᵀM in increasing order, and their vectors as columns."""
    is_wide = matrix.shape[1] > matrix.shape[0]
    values, vectors = np.linalg.eigh(matrix @ matrix.T if is_wide else matrix.T @ matrix)
    # Round-off is relative to the largest, and grows as the root of the length of a sum.
    zeros = np.sum(values <= 4 * np.finfo(float).eps * max(matrix.shape) ** 0.5 * values[-1])
    values, vectors = values[zeros:], vectors[:, zeros:]
    return values, matrix.T @ (vectors / np.sqrt(values)) if is_wide else vectors
