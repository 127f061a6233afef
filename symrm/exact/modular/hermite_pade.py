"""Linear relations with polynomial coefficients among power series, modulo one prime."""

import numpy as np

from symrm.exact.modular.residues import Modular, Residues

_UNREDUCED = 8  # so many matrix products are summed before reducing; the sum stays exact in a float


def hermite_pade(series: Residues, prime: int, spare: int) -> Residues | None:
    """Return polynomials of least degree that combine the rows of `series` to 0, as rows.

    The relation must hold on `spare` more terms than were needed to find it. The method keeps a
    basis of all relations up to an order (Beckermann and Labahn); each run of orders is worked
    out on a narrow window, and then applied to the whole by matrix products.
    """
    ring = Modular([prime])
    count, length = series.shape
    residual, basis = series[None], np.eye(count)[None, :, None]
    degrees = np.zeros(count, int)
    for _ in range(0, length - spare, count):
        width = min(count, residual.shape[2] - spare)
        step = _window_basis(residual[0, :, :width], degrees, prime)
        moved = ring.zeros(*residual.shape[1:])
        grown = ring.zeros(count, basis.shape[2] + len(step) - 1, count)
        for power, matrix in enumerate(step):
            if len(rows := np.flatnonzero(matrix.any(axis=1))):
                moved[:, rows, power:] += matrix[rows] @ residual[..., : moved.shape[2] - power]
                part = matrix[rows] @ basis.reshape(count, -1)
                grown[0, rows, power : power + basis.shape[2]] += part.reshape(len(rows), -1, count)
                if power % _UNREDUCED == _UNREDUCED - 1:
                    moved, grown = ring.reduce(moved), ring.reduce(grown)
        residual, basis = (
            ring.reduce(moved[..., width:]),
            ring.reduce(grown[:, :, : degrees.max() + 1]),
        )
        if len(found := np.flatnonzero(~residual[0].any(axis=1))):
            best = found[np.argmin(degrees[found])]
            return basis[0, best, : degrees[best] + 1].T
    return None


def _window_basis(window: Residues, degrees: np.ndarray, prime: int) -> Residues:
    """Return the matrix polynomial that clears the window, and add to `degrees` in place."""
    count, width = window.shape
    work = np.concatenate([window, np.eye(count), np.zeros((count, count))], axis=1)
    raised = degrees.tolist()
    for order in range(width):
        column = work[:, order].tolist()
        if not (live := [i for i, entry in enumerate(column) if entry]):
            continue
        pivot = min(live, key=raised.__getitem__)
        unit = pow(int(column[pivot]), -1, prime)
        factors = np.array([[entry * unit % prime] for entry in column])
        if any(work[pivot, -count:].tolist()):
            work = np.concatenate([work, np.zeros((count, count))], axis=1)
        row = work[pivot].copy()
        work -= factors * row
        work -= np.rint(work / prime) * prime
        work[pivot, order + 1 : width] = row[order : width - 1]
        work[pivot, width + count :] = row[width:-count]
        raised[pivot] += 1
    degrees[:] = raised
    return work[:, width:].reshape(count, -1, count).transpose(1, 0, 2)
