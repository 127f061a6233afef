"""Ctrl-C during the long calls of linear algebra, which do not look for it themselves."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from threading import Thread
from typing import Any

from numpy.typing import NDArray

_LONG = 1500**2  # the entries of a matrix from which one call can take a second

_POLL = 0.1  # seconds, which is how late Ctrl-C can act


def interruptible(function: Callable[..., Any], *stacks: NDArray[Any]) -> Any:
    """Call a NumPy routine. A long one gets its own thread, which Ctrl-C leaves to end alone."""
    if all(stack.size < _LONG for stack in stacks):
        return function(*stacks)
    result: Future[Any] = Future()

    def work() -> None:
        try:
            result.set_result(function(*stacks))
        except Exception as error:
            result.set_exception(error)

    Thread(target=copy_context().run, args=(work,), daemon=True).start()
    while not wait([result], timeout=_POLL).done:  # an endless wait may not see the signal
        pass
    return result.result()
