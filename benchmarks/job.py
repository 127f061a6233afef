"""One row of the speed table."""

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
