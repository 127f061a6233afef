"""The eigenvalues of a kernel matrix, told apart from the error in its entries."""

from typing import NamedTuple

import numpy as np

from symrm.exact.arrays import Floats

_RESOLUTION = 1e-12  # eigenvalues below this share of the largest may be rounding error
_GAP = 1000  # an eigenvalue this near the floor suggests more of them below it


class Modes(NamedTuple):
    """Eigenvalues in ascending order; those up to `floor` cannot be told from 0."""

    values: Floats
    vectors: Floats
    floor: float
    is_cut: bool  # they fall steadily to the floor, so those below it are small rather than 0

    @property
    def smallest(self) -> float:
        return float(self.values[0]) if self.values[0] > self.floor else 0.0


def graded_svd(
    rows: Floats, lengths: Floats, *, full_matrices: bool
) -> tuple[Floats, Floats, Floats]:
    """Decompose the rows times their lengths, which may differ by many orders of magnitude."""
    from scipy.linalg import svd

    # QR iteration is accurate for rows that shrink downwards; divide and conquer is not.
    order = np.argsort(-lengths)
    graded = (lengths[:, None] * rows)[order]
    left, singular, right = svd(graded, full_matrices, lapack_driver="gesvd")
    return left[np.argsort(order)], singular, right


def kernel_modes(matrix: Floats) -> Modes:
    lengths = np.sqrt(np.maximum(matrix.diagonal(), 0))
    if lengths.max() <= 100 * lengths.min(initial=np.inf, where=lengths > 0):
        values, vectors = np.linalg.eigh(matrix)
        floor = _RESOLUTION * max(values[-1], 0)
        is_cut = values[0] <= floor and ((values > floor / 10) & (values < _GAP * floor)).any()
        return Modes(np.maximum(values, 0), vectors, floor, bool(is_cut))
    # An entry is accurate relative to its row and column, so short samples beside long ones are
    # not noise: find the rank at unit length, then the eigenvalues from a square root.
    divisor = np.where(lengths > 0, lengths, 1)
    scaled = kernel_modes(matrix / np.outer(divisor, divisor))
    kept = scaled.values > scaled.floor
    root = scaled.vectors[:, kept] * np.sqrt(scaled.values[kept])
    vectors, singular, _ = graded_svd(root, lengths, full_matrices=True)
    values = np.append(singular**2, np.zeros(len(matrix) - len(singular)))
    return Modes(values[::-1], vectors[:, ::-1], 0.0, scaled.is_cut)
