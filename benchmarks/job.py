"""One row of the speed table."""

import gc
import importlib
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

# A side does its imports and makes its inputs, then returns the call to be timed.
Side = Callable[[], Callable[[], object]]


@dataclass(frozen=True)
class Job:
    name: str
    ours: Side
    peer: Side | None = None
    peer_name: str = ""
    target: float | None = None  # the peer's time over ours should be at least this


def time_once(module: str, index: int, side: str) -> float:
    """Time one side. This is not in ``__main__``, which a spawned process cannot import."""
    call = getattr(importlib.import_module(module).JOBS[index], side)()
    if "symrm" in sys.modules:  # imports are left out, also of the packages that load on demand
        dir(sys.modules["symrm"])
    gc.collect()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
