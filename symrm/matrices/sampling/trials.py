"""Seeds and scheduling for many trials.

Trials are cut into batches by the size of the matrices alone. Each batch has its own seed, and in
it each name has its own stream, so the draws do not depend on who computes them or in what order.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symrm.errors import InputError
from symrm.exact.numbers import as_generator
from symrm.exact.state import other_threads_allowed
from symrm.progress import progress

_BATCH_ENTRIES = 2**16


@dataclass(frozen=True)
class Batch:
    """Some trials that are drawn together."""

    entropy: int
    index: int
    count: int

    def generator(self, name: str = "") -> "np.random.Generator":
        key = (self.index, *name.encode())
        return np.random.default_rng(np.random.SeedSequence(self.entropy, spawn_key=key))


def batches(trials: int, entries: int, rng: Any) -> list[Batch]:
    """Cut trials, each of which handles about so many entries, into batches."""
    entropy = int.from_bytes(as_generator(rng).bytes(16))
    size = max(1, _BATCH_ENTRIES // entries)
    starts = enumerate(range(0, trials, size))
    return [Batch(entropy, index, min(size, trials - start)) for index, start in starts]


def run(
    task: Callable[[Batch], NDArray[Any]], work: list[Batch], executor: Executor | None
) -> NDArray[Any]:
    """Return the row of each trial, in order. A failed batch raises its own error."""
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, or client.get_executor() for Dask, "
            f"but got {repr(executor)[:80]}."
        )
    results = map(task, work) if executor is None else _submitted(task, work, executor)
    with other_threads_allowed():
        return np.concatenate(list(progress(results, "Batches of trials", len(work))))


def _submitted(
    task: Callable[[Batch], NDArray[Any]], work: list[Batch], executor: Executor
) -> Iterator[NDArray[Any]]:
    futures: list[Future[NDArray[Any]]] = []
    try:
        futures.extend(executor.submit(task, batch) for batch in work)
        for future in futures:
            yield future.result()
    finally:
        for future in futures:
            future.cancel()
