"""The only place that touches the precision of FLINT and mpmath, which all threads share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import flint
import mpmath

_lock = threading.RLock()


@contextmanager
def working_bits(bits: int) -> Iterator[None]:
    """Let `arb` and `acb` work with this many bits."""
    with _lock:
        saved = flint.ctx.prec
        try:
            flint.ctx.prec = bits
            yield
        finally:
            flint.ctx.prec = saved


def current_bits() -> int:
    """Return the precision of the innermost `working_bits`."""
    return flint.ctx.prec


@contextmanager
def series_terms(terms: int) -> Iterator[None]:
    """Let FLINT's series keep this many terms; by default they are silently cut to ten."""
    with _lock:
        saved = flint.ctx.cap
        try:
            flint.ctx.cap = terms
            yield
        finally:
            flint.ctx.cap = saved


@contextmanager
def mpmath_digits(digits: int) -> Iterator[None]:
    """Let mpmath work with this many digits."""
    with _lock, mpmath.workdps(digits):
        yield
