"""The only place that touches the precision of FLINT and mpmath, which all threads share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import flint
import mpmath

_lock = threading.RLock()


class _Setting:
    """Holds the lock and one of FLINT's settings. It is entered in hot loops, so it is lean."""

    __slots__ = ("_name", "_saved", "_value")

    def __init__(self, name: str, value: int) -> None:
        self._name, self._value = name, value

    def __enter__(self) -> None:
        _lock.acquire()
        try:
            self._saved = getattr(flint.ctx, self._name)
            setattr(flint.ctx, self._name, self._value)
        except BaseException:
            _lock.release()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            setattr(flint.ctx, self._name, self._saved)
        finally:
            _lock.release()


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
    with _lock, mpmath.workdps(digits):
        yield
