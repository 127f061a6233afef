"""The only place that touches shared settings: FLINT's and mpmath's precision, NumPy's errors."""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import flint
import mpmath
import numpy as np

#: Enough bits to tell a sign or a size, and enough for a ball to have the right float.
ROUGH_BITS, FLOAT_BITS = 32, 64

# The one lock: with two, threads could each hold one and wait for the other.
lock = threading.RLock()


class _Thread(threading.local):
    is_isolated = False


thread = _Thread()


class isolation:
    """Inside a ``with`` block, hold the lock and treat floating-point errors as NumPy's default.

    An inner block changes nothing, so it does not undo symrm's own ``np.errstate``.
    """

    __slots__ = ("_errors",)

    def __enter__(self) -> None:
        self._errors = None
        if not thread.is_isolated:
            lock.acquire()
            thread.is_isolated = True
            self._errors = np.errstate(all="warn", under="ignore")
            self._errors.__enter__()

    def __exit__(self, *_: object) -> None:
        if self._errors is not None:
            thread.is_isolated = False
            lock.release()
            self._errors.__exit__(None, None, None)


@contextmanager
def other_threads_allowed() -> Iterator[None]:
    """Give up the lock of `isolation` during work that needs no SymPy, or while waiting."""
    if not thread.is_isolated:
        yield
        return
    thread.is_isolated = False
    lock.release()
    try:
        yield
    finally:
        lock.acquire()
        thread.is_isolated = True


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Computed once, under that lock. Python's has its own lock in 3.11, and later none."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            with isolation():
                if self.attrname not in instance.__dict__:
                    instance.__dict__[self.attrname] = self.func(instance)
                return instance.__dict__[self.attrname]


class _Setting:
    """Holds the lock and one of FLINT's settings. It is entered in hot loops, so it is lean."""

    __slots__ = ("_name", "_saved", "_value")

    def __init__(self, name: str, value: int) -> None:
        self._name, self._value = name, value

    def __enter__(self) -> None:
        lock.acquire()
        try:
            self._saved = getattr(flint.ctx, self._name)
            setattr(flint.ctx, self._name, self._value)
        except BaseException:
            lock.release()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            setattr(flint.ctx, self._name, self._saved)
        finally:
            lock.release()


def working_bits(bits: int) -> _Setting:
    """Let `arb` and `acb` work with this many bits inside a ``with`` block."""
    return _Setting("prec", bits)


def current_bits() -> int:
    """Return the precision of the innermost `working_bits`."""
    return flint.ctx.prec


def series_terms(terms: int) -> _Setting:
    """Let FLINT's series keep this many terms; by default they are silently cut to ten."""
    return _Setting("cap", terms)


@contextmanager
def mpmath_digits(digits: int) -> Iterator[None]:
    """Let mpmath work with this many digits."""
    with lock, mpmath.workdps(digits):
        yield


@contextmanager
def deep_recursion(frames: int) -> Iterator[None]:
    """Let Python's stack grow to at least this many frames."""
    with lock:
        saved = sys.getrecursionlimit()
        sys.setrecursionlimit(max(saved, frames))
        try:
            yield
        finally:
            sys.setrecursionlimit(saved)
