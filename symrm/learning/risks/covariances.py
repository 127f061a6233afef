"""The covariances and the signal that a user gives, read and checked."""

from typing import Any, NamedTuple

import numpy as np

from symrm.errors import InputError
from symrm.exact.arrays import Floats, as_array, as_floats
from symrm.exact.numbers import require_numeric
from symrm.laws import Law, from_scipy
from symrm.learning.risks.directions import Directions
from symrm.learning.risks.population import Population
from symrm.limits import law
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import Identity, Matrix
from symrm.matrices.fixed import Deterministic, Diagonal, Fixed, midpoints
from symrm.matrices.given import (
    NEGATIVE_ROUND_OFF,
    Given,
    as_given,
    checked_numbers,
    without_negative_noise,
)
from symrm.matrices.sampling.sizes import grows
from symrm.matrices.sampling.spectra import sample
from symrm.numerics.linear import cholesky

_STRIP = 128  # rows at a time; a product with so many runs at full speed

Covariance = Given | Diagonal | None  # a `Diagonal` only if its size is symbolic


class Regression(NamedTuple):
    """The inputs' spectrum, where the signal and the test inputs lie to it, and ‖w‖²."""

    population: Population
    directions: Directions | None
    signal: Any

    @property
    def is_isotropic(self) -> bool:
        """Whether the spectrum is all that counts."""
        return self.directions is None or self.directions.is_isotropic


def as_regression(signal: Any, population: Any, covariance: Any, test: Any) -> Regression:
    """Read the arguments of a linear risk. Beside a covariance, an array of signals is a vector."""
    is_given = covariance is not None or test is not None
    is_array = isinstance(signal, list | tuple) or bool(getattr(signal, "shape", ()))
    if not (is_given or isinstance(signal, Matrix)):
        require_spectrum(population, signal)
        return Regression(Population(population), None, signal)
    if population is not None:
        raise InputError(
            "population= is a spectrum without directions, so it cannot stand beside a covariance, "
            "a test covariance or a signal vector. Pass the eigenvalues as covariance= instead."
        )
    if test is None and not is_array and (spectrum := _own_law(covariance)) is not None:
        return Regression(Population(spectrum), None, signal)
    vector = _as_vector(signal) if is_array else None
    train, test = _as_covariance(covariance, "covariance"), _as_covariance(test, "test_covariance")
    positions, shares = _positions({"covariance": train, "test_covariance": test, "signal": vector})
    train, test = (_at(x, positions) for x in (train, test))
    values, basis = _eigenbasis(train, len(positions), vector is not None or test is not None)
    tested = None if test is None else _positive(test)
    directions = Directions(values, shares, basis, vector, tested)
    strength = signal if vector is None else float(vector @ vector)
    return Regression(Population(values, shares), directions, strength)


def require_spectrum(population: Any, signal: Any) -> None:
    """Refuse a matrix as a population, and signals that look like one for each eigenvalue."""
    if population is None or isinstance(population, Law | dict):
        return
    shape = population.shape if isinstance(population, Matrix) else _shape(population, "population")
    if len(shape) == 2 and shape[0] == shape[1]:
        raise InputError("population= takes eigenvalues or a law. Pass a matrix as covariance=.")
    if len(shape) == 1 and shape[0] > 1 and _shape(signal, "signal") == shape:
        raise InputError(
            f"signal has one value for each of the {shape[0]} eigenvalues in population, which is "
            f"ambiguous. For the true weights along those directions, pass the eigenvalues as "
            f"covariance=. For a risk at each strength ‖w‖², write population=rm.Discrete(values)."
        )


def _shape(values: Any, name: str) -> tuple[int, ...]:
    return as_array(values, name).shape


def _own_law(covariance: Any) -> Law | None:
    """Return the spectrum of a covariance with symbols or a growing size: it has no entries."""
    if not isinstance(covariance, Matrix):
        return covariance if isinstance(covariance, Law) else None
    _require_given(covariance, "covariance")
    if not (grows(covariance) or covariance.free_symbols):
        return None
    if isinstance(covariance, Diagonal) and callable(function := covariance.values):
        from scipy.stats import uniform

        return from_scipy(uniform()).pushforward(function)
    return law(covariance)


def _require_given(matrix: Matrix, name: str) -> None:
    for leaf in leaves(matrix).values():
        if not isinstance(leaf, Deterministic):
            raise InputError(
                f"{name} must be a fixed matrix, but {leaf} is random. For a random spectrum, pass "
                f"its rm.law as population=."
            )
        if not leaf.is_given:
            raise InputError(
                f"{name} needs entries, but {leaf} is unspecified. rm.trace gives the theorem for "
                f"any covariance."
            )


def _entries(matrix: Matrix, name: str) -> Any:
    _require_given(matrix, name)
    require_numeric(matrix.free_symbols, f"A risk with a given {name}")
    if isinstance(matrix, Fixed) and matrix.entries is not None:
        return matrix.entries
    if not grows(matrix):
        if isinstance(matrix, Diagonal):
            return matrix.at(midpoints(int(matrix.size)))
        return sample(matrix)
    if isinstance(matrix, Identity):
        return Diagonal(name, [1], matrix.size)
    if not isinstance(matrix, Diagonal):
        raise InputError(f"{name} needs a whole size, or must be one Diagonal, but is {matrix}.")
    return matrix


def _as_vector(signal: Any) -> Floats:
    entries = _entries(signal, "signal") if isinstance(signal, Matrix) else signal
    is_square = isinstance(signal, Matrix) and 1 not in signal.shape
    if not is_square:
        vector = as_floats(entries.array if isinstance(entries, Given) else entries, "signal")
    if is_square or vector.ndim > 2 or vector.size != max(vector.shape) or not vector.size:
        raise InputError(
            f"Beside a covariance, signal is the number ‖w‖² or the vector w, but it has the shape "
            f"{signal.shape if is_square else vector.shape}."
        )
    return vector.flatten()


def _as_covariance(value: Any, name: str) -> Covariance:
    if isinstance(value, Matrix):
        if not value.is_square:
            raise InputError(f"{name} must be a square matrix, but has the shape {value.shape}.")
        value = _entries(value, name)
    if value is None or isinstance(value, Diagonal):
        return value
    if isinstance(value, Law):
        return Diagonal(name, value)
    if not hasattr(value, "toarray") and not isinstance(value, Given):
        value = as_array(value, name)
        if value.ndim == 1:
            value = Given(checked_numbers(value, name), True)
    given = as_given(value, name)
    if given.shape[0] != given.shape[1]:
        raise InputError(
            f"{name} must be a square matrix or its diagonal, but has the shape {given.shape}."
        )
    if not given.is_self_adjoint or np.iscomplexobj(given.array):
        raise InputError(f"{name} must be real and symmetric, but is not.")
    return given


def _positions(parts: dict[str, Any]) -> tuple[Floats, Floats | None]:
    """Return a place in (0, 1) for each direction; without a dimension, also their shares."""
    arrays = {name: x.array if isinstance(x, Given) else x for name, x in parts.items()}
    sizes = {name: len(x) for name, x in arrays.items() if isinstance(x, np.ndarray)}
    if len(set(sizes.values())) > 1:
        found = " and ".join(f"{size} for {name}" for name, size in sizes.items())
        advice = " Beside a covariance, an array as signal is the vector w." * ("signal" in sizes)
        raise InputError(f"The dimensions must agree, but are {found}.{advice}")
    if sizes:
        return midpoints(max(sizes.values())), None
    diagonals = {name: x for name, x in parts.items() if x is not None}
    for name, diagonal in diagonals.items():
        if not diagonal.is_listed:
            raise InputError(
                f"{name} is a function or a law, which needs a dimension beside another matrix. "
                f"Give it as a Diagonal with a whole size."
            )
    if len({diagonal.size for diagonal in diagonals.values()}) > 1:
        found = " and ".join(f"{x.size} for {name}" for name, x in diagonals.items())
        raise InputError(f"The dimensions must agree, but are {found}.")
    borders = np.unique(np.concatenate([[0], *(x.ends() for x in diagonals.values())]))
    return (borders[1:] + borders[:-1]) / 2, np.diff(borders)


def _at(covariance: Covariance, positions: Floats) -> Given | None:
    return Given(covariance.at(positions), True) if isinstance(covariance, Diagonal) else covariance


def _eigenbasis(
    covariance: Given | None, size: int, with_vectors: bool
) -> tuple[Floats, Floats | None]:
    """Return the eigenvalues, with those that are round-off as 0, and the vectors if they count."""
    if covariance is None:
        return np.ones(size), None
    if covariance.is_diagonal:
        values, basis = covariance.array, None
    else:
        values, basis = covariance.eigenbasis if with_vectors else (covariance.eigenvalues, None)
    _require_positive(values, "covariance")
    unresolved = 0 if covariance.is_diagonal else size * np.finfo(float).eps * values.max()
    return np.where(values > unresolved, without_negative_noise(values), 0), basis


def _positive(test: Given) -> Floats:
    if test.is_diagonal:
        _require_positive(test.array, "test_covariance")
        return np.maximum(test.array, 0)
    # No diagonal entry exceeds the largest eigenvalue.
    if not _is_definite(test.array, NEGATIVE_ROUND_OFF * test.array.diagonal().max()):
        _require_positive(test.eigenvalues, "test_covariance")
    return test.array


def _is_definite(matrix: Floats, shift: float) -> bool:
    """Try Cholesky's method on matrix + shift, by strips: that needs no copy of the whole."""
    upper = np.empty_like(matrix)
    for start in range(0, len(matrix), _STRIP):
        rows = slice(start, start + _STRIP)
        strip = matrix[rows, start:] - upper[:start, rows].T @ upper[:start, start:]
        if (factor := cholesky(strip[:, :_STRIP] + shift * np.eye(len(strip)))) is None:
            return False
        upper[rows, start:] = np.linalg.inv(factor) @ strip  # its diagonal block is never read
    return True


def _require_positive(eigenvalues: Floats, name: str) -> None:
    if (least := without_negative_noise(eigenvalues).min()) < 0:
        raise InputError(f"{name} must not have a negative variance, but has {least:.6g}.")
