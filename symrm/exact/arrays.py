"""The door for data: whatever a user passes as an array becomes checked float64 here."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from symrm.errors import InputError

Floats = NDArray[np.float64]


def as_floats(values: Any, name: str, *, finite: bool = True) -> Floats:
    """Return real numbers as a float64 array of the same shape."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO" or (
            array.dtype.kind == "O" and any(isinstance(x, str | None) for x in array.flat)
        ):
            raise TypeError
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} must be a real number, or a rectangular array of them, "
            f"but got {repr(values)[:80]}."
        ) from error
    if finite and not np.isfinite(array).all():
        position = np.argwhere(~np.isfinite(array))[0].tolist()
        where = f" at position {position}" if position else ""
        raise InputError(f"{name} must be finite, but has {array[tuple(position)]}{where}.")
    return array
