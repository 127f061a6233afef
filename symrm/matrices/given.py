"""The numbers of a given matrix: a checked copy that cannot change, compared by value."""

from __future__ import annotations

import zlib
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from symrm.errors import InputError
from symrm.exact.arrays import Floats, as_array, as_numbers
from symrm.exact.size_limits import MEMORY
from symrm.exact.state import cached_property
from symrm.matrices.retention import note_array
from symrm.numerics.linear import cholesky
from symrm.numerics.rounding import ROUNDING

# An asymmetry that spoils no more than the last third of the digits is round-off, such as an
# inverse or a weighted covariance leaves. This is the power of the machine epsilon that says so.
_ROUND_OFF = 2 / 3
# A negative variance up to this share of the largest is round-off, also of single precision.
NEGATIVE_ROUND_OFF = 1e-6
_STRIP = 64  # rows that are compared with their columns at a time, which then stay in the cache
_NOISE_SPREAD = 4  # round-off that reaches −ε leaves other zero eigenvalues up to about this × ε


class Given:
    """A read-only array. A flat one stands for the diagonal matrix with those entries."""

    free_symbols: frozenset[Any] = frozenset()

    def __init__(self, array: NDArray[Any], is_self_adjoint: bool) -> None:
        self.array = np.add(array, 0.0, order="C")  # a copy, in which -0.0 has become 0.0
        self.array.flags.writeable = False
        self.is_self_adjoint = is_self_adjoint
        self._last: tuple[Any, NDArray[Any]] | None = None

    @cached_property
    def checksum(self) -> int:
        return zlib.crc32(self.array.data, zlib.crc32(str(self.shape).encode()))

    @property
    def is_diagonal(self) -> bool:
        return self.array.ndim == 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape[0], self.array.shape[-1]

    def dense(self) -> NDArray[Any]:
        return np.diag(self.array) if self.is_diagonal else self.array

    @cached_property
    def eigenvalues(self) -> Floats:
        """Those of a self-adjoint matrix, in order."""
        if "eigenbasis" in vars(self):
            return self.eigenbasis[0]
        return np.sort(self.array) if self.is_diagonal else np.linalg.eigvalsh(self.array)

    @cached_property
    def eigenbasis(self) -> tuple[Floats, NDArray[Any]]:
        """The eigenvalues of a dense self-adjoint matrix, in order, and its eigenvectors."""
        values, vectors = np.linalg.eigh(self.array)
        return values, vectors

    @cached_property
    def is_definite(self) -> bool:
        """Whether it is positive definite, which costs a tenth of the eigenvalues."""
        if not self.is_self_adjoint or self.is_diagonal:
            return self.is_self_adjoint and bool(self.array.min() > 0)
        return cholesky(self.array) is not None

    @cached_property
    def repaired(self) -> Given | None:
        """The positive matrix that it is, if only round-off has given it negative eigenvalues."""
        if self.is_definite or not self.is_self_adjoint:
            return None
        values, vectors = (self.array, None) if self.is_diagonal else self.eigenbasis
        unresolved = 0 if vectors is None else ROUNDING * len(values) ** 0.5 * values.max()
        if values.min() >= -unresolved or (variances := without_negative_noise(values)) is values:
            return None
        if vectors is None:
            return Given(variances, True)
        array = vectors * variances @ vectors.conj().T
        found = Given((array + array.conj().T) / 2, True)
        found.eigenbasis = variances, vectors
        return found

    def between(
        self, left: Given | None, right: Given | None, transposed: bool, conjugated: bool
    ) -> NDArray[Any]:
        """Return a form of the matrix in the eigenbases of two others, or in the standard ones.

        The last one is kept, since a loop over ridges asks for it again and again.
        """
        array = self.array.T if transposed else self.array
        array = array.conj() if conjugated else array
        if left is None and right is None:
            return array
        key = left, right, transposed, conjugated
        if self._last is None or self._last[0] != key:
            if left is not None:
                rows = left.eigenbasis[1].conj().T
                array = rows * array if self.is_diagonal else rows @ array
            self._last = key, array if right is None else array @ right.eigenbasis[1]
        return self._last[1]

    def __hash__(self) -> int:
        return self.checksum

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Given)
            and self.checksum == other.checksum
            and np.array_equal(self.array, other.array)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Given, (self.array, self.is_self_adjoint)

    def __repr__(self) -> str:
        count = f"{len(self.array)} values" if self.is_diagonal else "{} × {}".format(*self.shape)
        return f"<{count}, checksum {self.checksum:08x}>"


_IN_USE: WeakValueDictionary[int, Given] = WeakValueDictionary()


def without_negative_noise(values: Floats) -> Floats:
    """Return eigenvalues with 0 for the noise, if all that are negative can be round-off."""
    if not -NEGATIVE_ROUND_OFF * values.max() <= (least := values.min()) < 0:
        return values
    return np.where(values > -_NOISE_SPREAD * least, values, 0)


def checked_numbers(values: Any, name: str) -> NDArray[Any]:
    """Return finite floats, which are complex only if an entry is."""
    array = as_numbers(values, name)
    if not array.size:
        raise InputError(f"{name} must not be empty, but have the shape {array.shape}.")
    if not np.isfinite(array).all():
        position = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(
            f"{name} must be finite, but there is {array[tuple(position)]} at position {position}."
        )
    return array.real if np.iscomplexobj(array) and not array.imag.any() else array


def as_given(entries: Any, name: str) -> Given:
    """Read a matrix, dense or sparse, or a flat array as a column."""
    return entries if isinstance(entries, Given) else shared(_read(entries, name))


def shared(given: Given) -> Given:
    """Return an equal array that is in use already, whose eigenvectors may be known."""
    if (known := _IN_USE.get(given.checksum)) is not None and known == given:
        return known
    note_array(given.array.nbytes)
    _IN_USE[given.checksum] = given
    return given


def _read(entries: Any, name: str) -> Given:
    if hasattr(entries, "toarray"):
        rows, cols = entries.shape[0], entries.shape[-1]
        if entries.ndim == 2 and rows == cols and np.array_equal(*entries.nonzero()):
            diagonal = checked_numbers(entries.diagonal(), name)
            return Given(diagonal, np.isrealobj(diagonal))
        MEMORY.require(8 * int(np.prod(entries.shape)), "Only a diagonal matrix stays sparse.")
        entries = entries.toarray()
    typed = as_array(entries, name)
    array = checked_numbers(typed, name)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must be a matrix or a vector, but have the shape {array.shape}.")
    array = array.reshape(len(array), -1)
    if array.shape[0] != array.shape[1]:
        return Given(array, False)
    if np.count_nonzero(array) == np.count_nonzero(diagonal := array.diagonal()):
        return Given(diagonal, np.isrealobj(diagonal))
    strips = (slice(start, start + _STRIP) for start in range(0, len(array), _STRIP))
    if all(np.array_equal(array[s, : s.stop], array[: s.stop, s].conj().T) for s in strips):
        return Given(array, True)
    adjoint = np.ascontiguousarray(array.conj().T)
    epsilon = float(np.finfo(typed.dtype if typed.dtype.kind in "fc" else float).eps)
    tolerance = max(epsilon, float(np.finfo(float).eps)) ** _ROUND_OFF * np.abs(array).max()
    if np.abs(array - adjoint).max() <= tolerance:
        return Given((array + adjoint) / 2, True)
    return Given(array, False)
