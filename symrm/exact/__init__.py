"""Exact numbers, polynomials and roots. This package owns FLINT's global state."""

from symrm.exact.size_limits import size_limits
from symrm.exact.symbols import S, n, z

__all__ = ["S", "n", "size_limits", "z"]
