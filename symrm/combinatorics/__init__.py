"""Partitions, lattices, cumulants, tables and Weingarten functions."""

from symrm.combinatorics.cumulants import (
    convert_cumulants,
    cumulants_to_moments,
    moments_to_cumulants,
)

__all__ = [
    "convert_cumulants",
    "cumulants_to_moments",
    "moments_to_cumulants",
]
