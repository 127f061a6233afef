"""Users' data matrices and measured spectra, checked and freed of round-off."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symrm.errors import InputError
from symrm.exact.arrays import Floats, as_array, as_floats, as_numbers
from symrm.exact.numbers import as_count

LEAST_ROWS = 3  # centring takes one, and one sample says nothing about a spread
_SINGLE, _SLIGHT = 1e-6, 1e-3  # of the largest eigenvalue, and of the median one
_IMAGINARY_ROUNDING = 1e-9  # of the largest eigenvalue, from a solver for general matrices


def as_beta(field: str) -> int:
    """Return the number of real parts of an entry."""
    if field not in ("real", "complex"):
        raise InputError(f'field must be "real" or "complex", but got {field!r}.')
    return 1 if field == "real" else 2


def most_signals(size: int) -> int:
    """Return the highest rank that counts as low, beside this many non-zero eigenvalues."""
    return max(size // 4, min(size // 2, 10))


def most_factors(dimension: int) -> int:
    """Return Ledermann's bound: no more factors can be told from each variable's own noise."""
    return int(dimension + 0.5 - (2 * dimension + 0.25) ** 0.5)


def as_data(data: Any, name: str = "data") -> Floats:
    """Return a list of rows, an array or a data frame as a matrix of finite floats."""
    if hasattr(data, "toarray"):
        raise InputError(f"{name} must be dense, but is sparse. Pass {name}.toarray().")
    if hasattr(data, "isna") and all(kind.kind in "biuf" for kind in np.ravel(data.dtypes)):
        data = data.to_numpy(float, na_value=np.nan)  # a data frame has its own missing value
    array = as_array(data, name)
    # Measurements are not typed decimals, so a float32 need not be read as one, which is slow.
    is_float = array.dtype.kind == "f"
    matrix = array.astype(float, copy=False) if is_float else as_floats(array, name, finite=False)
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise InputError(
            f"{name} must be a matrix with a sample in each row, but has the shape {matrix.shape}."
        )
    if len(matrix) < LEAST_ROWS:
        raise InputError(f"{name} must have at least {LEAST_ROWS} rows, but has {len(matrix)}.")
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0].tolist()
        found = "NaN" if np.isnan(matrix[row, column]) else matrix[row, column]
        raise InputError(
            f"{name} must be finite, but has {found} in row {row}, column {column}. Drop such "
            f"rows, or fill them in."
        )
    return matrix


def as_spectrum(
    eigenvalues: ArrayLike, samples: int, dimension: int | None
) -> tuple[Floats, int, int]:
    """Return the eigenvalues from the largest down, the dimension and the degrees of freedom."""
    is_single = getattr(eigenvalues, "dtype", None) in (np.float32, np.complex64)
    values = _real_and_sorted(eigenvalues)
    dimension = (
        values.size if dimension is None else as_count(dimension, "dimension", minimum=values.size)
    )
    # Round-off is relative to the largest eigenvalue. The matrix may have been in single precision
    # without its eigenvalues showing that, so more than the usual is no error while it is slight.
    usual = np.finfo(np.float32 if is_single else float).eps * dimension**0.5 * values[0]
    typical = values[min(samples, values.size) // 2]
    possible = max(8 * usual, min(_SINGLE * values[0], _SLIGHT * typical))
    if values[-1] < -possible or values[0] <= 0:
        raise InputError(
            f"The eigenvalues of a covariance matrix are not negative and not all 0, but these run "
            f"from {values[-1]:.6g} to {values[0]:.6g}. Check how the matrix was formed."
        )
    if (nonzero := np.count_nonzero(values > possible)) > samples:
        raise InputError(
            f"{samples} samples give at most that many non-zero eigenvalues, but there are "
            f"{nonzero}. Check the number of samples."
        )
    # Negative eigenvalues, and those past the rank, show how large the round-off really is.
    seen = max(-values[-1], values[samples:].max(initial=0))
    values = np.where(values > max(usual, 4 * seen), values, 0)
    if dimension >= samples == np.count_nonzero(values) + 1:
        samples -= 1  # the data were centred
    if values.size < min(dimension, samples):
        raise InputError(
            f"All {min(dimension, samples)} non-zero eigenvalues are needed, but got only "
            f"{values.size}. Pass the whole spectrum."
        )
    return values, dimension, samples


def _real_and_sorted(eigenvalues: ArrayLike) -> Floats:
    values = as_numbers(eigenvalues, "eigenvalues")
    if not values.size or values.size != max(values.shape, default=0):
        raise InputError(
            f"eigenvalues must be a flat array of numbers, but has the shape {values.shape}. For "
            f"data with samples in rows, pass numpy.linalg.eigvalsh(numpy.cov(data.T))."
        )
    if not np.isfinite(values).all():
        raise InputError(
            "eigenvalues must be finite, but some are NaN or infinite. Check the data for "
            "missing values, and a correlation matrix for constant columns."
        )
    if np.abs(values.imag).max() > _IMAGINARY_ROUNDING * np.abs(values).max():
        raise InputError("The eigenvalues of a covariance matrix are real, but these are not.")
    return np.sort(values.real.ravel())[::-1]
