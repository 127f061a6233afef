"""Checks on data sets and on the numeric arguments of the learning functions."""

from fractions import Fraction
from typing import Any

import numpy as np
from sympy import Basic
from sympy.matrices import MatrixBase

from symrm.errors import InputError
from symrm.exact.arrays import Floats, as_floats


def as_samples(values: Any, name: str, columns: int | None = None) -> Floats:
    """Return a matrix whose rows are samples.

    With one column a flat list is a list of samples, and with more it is one sample.
    """
    array = as_floats(values, name)
    shape = array.shape
    if array.ndim < 2 and columns is not None:
        array = array.reshape(-1, 1) if columns == 1 else array.reshape(1, -1)
    if array.ndim != 2 or array.shape[1] == 0:
        raise InputError(
            f"{name} must be a matrix with one row for each sample, but has the shape {shape}. "
            "For samples that are single numbers, use .reshape(-1, 1)."
        )
    if columns is not None and array.shape[1] != columns:
        raise InputError(
            f"Each sample in {name} must have {columns} entries, but {name} has the shape {shape}. "
            "Rows are samples."
        )
    return array


def sample_shape(values: Any, columns: int) -> tuple[int, ...]:
    """Return the shape of one number for each sample: () if `values` is a single sample."""
    shape = np.shape(values)
    return shape[:1] if len(shape) == 2 or columns == 1 else ()


def as_training_set(x: Any, y: Any) -> tuple[Floats, Floats]:
    """Return inputs as rows and one label for each, as copies."""
    inputs, labels = as_floats(x, "x"), as_floats(y, "y")
    count = labels.size
    if labels.shape not in ((), (count,), (count, 1)) or not count:
        raise InputError(f"y must hold one number for each sample, but has shape {labels.shape}.")
    if inputs.ndim < 2:
        inputs = inputs.reshape(1, -1) if count == 1 else inputs.reshape(-1, 1)
    if len(as_samples(inputs, "x")) != count:
        raise InputError(
            f"x must have one row for each of the {count} labels in y, but has the shape "
            f"{np.shape(x)}. Rows are samples."
        )
    return inputs.copy(), labels.flatten()


def nonnegative_floats(values: Any, name: str, *, finite: bool = True) -> Floats:
    array = as_floats(values, name, finite=finite)
    if not (array >= 0).all():
        raise InputError(f"{name} must not be negative, but got {array[~(array >= 0)].flat[0]}.")
    return array


def positive_floats(values: Any, name: str) -> Floats:
    array = as_floats(values, name)
    if (array <= 0).any():
        raise InputError(f"{name} must be positive, but got {array.min()}.")
    return array


def one_float(value: Any, name: str, *, positive: bool = False) -> float:
    """Return a single number that is not negative."""
    array = (positive_floats if positive else nonnegative_floats)(value, name)
    if array.ndim:
        raise InputError(f"{name} must be one number, but has the shape {array.shape}.")
    return float(array)


def as_steps(values: Any, name: str) -> Floats:
    """Return numbers of steps; ∞ stands for the limit."""
    steps = nonnegative_floats(values, name, finite=False)
    if (steps != np.floor(steps)).any():
        raise InputError(f"{name} must be a whole number of steps, but got {repr(values)[:80]}.")
    return steps


def as_choice(value: Any, name: str, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def any_exact(*values: Any) -> bool:
    """Tell whether a SymPy object or a `Fraction` among the arguments asks for an exact result."""
    return any(
        isinstance(value, Basic | MatrixBase | Fraction)
        or (isinstance(value, list | tuple) and any_exact(*value))
        or (isinstance(value, np.ndarray) and value.dtype == object and any_exact(*value.flat))
        for value in values
    )
