"""The limits of matrix expressions: pencils, laws and traces."""

from symrm.limits.linearization import linearize

__all__ = ["linearize"]
