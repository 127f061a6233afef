"""Trials of a user's own function from (n, rng) to a matrix or to eigenvalues."""

import inspect
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symrm.errors import InputError
from symrm.exact.arrays import Floats
from symrm.exact.numbers import refuse_masked
from symrm.exact.size_limits import MEMORY
from symrm.matrices.sampling.dense import dense_eigenvalues, without_noise
from symrm.matrices.sampling.trials import Batch, batches, run
from symrm.verify.expressions import trace_rows
from symrm.verify.windows import atoms_of, on_atoms

Function = Callable[[int, np.random.Generator], Any]

# Default sizes are multiples of this, so that a sampler's own n//3 or int(0.4*n) is exact.
_UNIT = 120


class Sampler:
    """A user's function, with its results checked."""

    is_fixed = False

    def __init__(self, function: Function, traces: bool) -> None:
        try:
            inspect.signature(function).bind(_UNIT, None)
        except TypeError as error:
            raise InputError(f"A sampler must take two arguments, (n, rng): {error}.") from None
        except ValueError:  # a built-in function may have no signature
            pass
        self._function, self._traces = function, traces
        self._shapes: dict[int, tuple[int, ...]] = {}

    def growing(self) -> "Sampler":
        return self

    def _shape(self, n: int) -> tuple[int, ...]:
        """Return the shape of a result, from one early call that also finds most faults."""
        if n not in self._shapes:
            if n > 20 * _UNIT and (small := self._shape(_UNIT)):
                size = 8 * (small[0] * n / _UNIT) ** len(small)
                MEMORY.require(4 * size if len(small) == 2 else 100 * size, "Take a smaller n.")
            result = _as_result(self._function(n, np.random.default_rng(0)), n, self._traces)
            self._shapes[n] = result.shape
        return self._shapes[n]

    def draw(self, n: Any, trials: int, rng: Any, executor: Executor | None) -> Floats:
        shape = self._shape(n)
        MEMORY.require(8 * trials * max((3, *shape)), "Lower n or trials.")
        task = partial(_rows, self._function, n, shape, self._traces)
        return run(task, batches(trials, max(n, *shape, 1) ** 2, rng), executor)

    def limit_size(self) -> int:
        if not (shape := self._shape(_UNIT)):
            return 5 * _UNIT
        wanted = 480 / shape[0]
        if not self._traces:  # enough eigenvalues must lie off the atoms
            rows = self.draw(_UNIT, 2, 0, None)
            spread_out = np.count_nonzero(~on_atoms(rows, atoms_of(rows))[0])
            wanted = max(wanted, min(120 / spread_out, 1200 / shape[0]) if spread_out > 4 else 0)
        multiple = min(int(np.ceil(wanted)), 40)
        return _UNIT * (multiple if multiple < 4 else -(-multiple // 5) * 5)

    def slack(self, n: int, half: int) -> float:
        """Return the share of the eigenvalues that the sampler's own rounding may misplace."""
        if not (shape := self._shape(n)):
            return 0.05 / n
        large, small = shape[0], (self._shape(half) or (0,))[0]
        is_off = 0 < abs(large - n) <= 2 < n / 10 and large - n == small - half
        if is_off or large <= small or abs(large - small * n / half) > 3 + large / 50:
            raise InputError(
                f"A sampler must return the size n, or a fixed multiple of it, but gave {large} "
                f"for n={n} and {small} for n={half}. A check calls it at both, to remove the "
                f"bias of finite size."
            )
        return 0.75 / large

    def is_complete(self, n: int, half: int) -> bool:
        return True

    def has_whole_powers(self) -> bool:
        return False

    def exact_size(self, n: int | None) -> int:
        return n or 12

    def exact_trials(self, n: Any) -> int:
        return int(np.clip(2e6 // max(n, *self._shape(n), 1) ** 2, 24, 5000))


def _rows(function: Function, n: int, shape: tuple[int, ...], traces: bool, batch: Batch) -> Floats:
    rng = batch.generator()
    results = []
    for _ in range(batch.count):
        results.append(result := _as_result(function(n, rng), n, traces))
        if result.shape != shape:
            raise InputError(
                f"A sampler must return one size for one n, but at n={n} it gave the shapes "
                f"{shape} and {result.shape}."
            )
    stack = np.array(results)
    if len(shape) == 2:
        return trace_rows([stack]) if traces else dense_eigenvalues(stack)
    if not traces:
        return without_noise(np.sort(stack.real, axis=1))
    values = stack.reshape(batch.count, -1)
    mean = values.mean(axis=1)
    return np.column_stack([mean.real, mean.imag, np.abs(values).mean(axis=1)])


def _as_result(value: Any, n: int, traces: bool) -> NDArray[Any]:
    """Return a square matrix or a vector of eigenvalues; for a trace, also a plain number."""
    refuse_masked(value, "The result of a sampler")
    try:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    except ValueError:  # a ragged list
        array = np.asarray(None)
    if array.ndim == 2 and array.shape[0] == 1 < array.shape[1]:
        array = array[0]  # one row of rm.eigenvalues
    is_shaped = array.shape == array.shape[::-1] and (array.ndim in (1, 2) or traces > array.ndim)
    if array.dtype.kind not in "biufc" or not array.size or not is_shaped:
        found = f"the shape {array.shape}" if array.dtype.kind in "biufc" else repr(value)[:80]
        raise InputError(
            f"A sampler must return a square matrix or a vector of eigenvalues, but at n={n} it "
            f"gave {found}."
        )
    if not np.isfinite(array).all():
        raise InputError(
            f"A sampler must return finite numbers, but at n={n} its result holds NaN or infinity."
        )
    precision = np.finfo(array.dtype if array.dtype.kind in "fc" else float).eps
    array = array.astype(complex if array.dtype.kind == "c" else float)
    if not traces:
        mismatch = np.abs(array - array.conj().T).max()
        if mismatch > np.sqrt(precision) * np.abs(array).max():
            raise InputError(
                f"A sampler must return a symmetric or Hermitian matrix, but at n={n} an entry "
                f"differs from its mirror image by {mismatch:.3g}. Return (A + A.T)/2, A @ A.T, "
                f"or the eigenvalues if they are real."
                if array.ndim == 2
                else f"A sampler must return real eigenvalues, but at n={n} one has the imaginary "
                f"part {mismatch / 2:.3g}."
            )
    return array
