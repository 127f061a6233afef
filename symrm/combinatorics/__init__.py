"""Partitions, lattices, cumulants, tables and Weingarten functions."""

from symrm.combinatorics.cumulants import (
    convert_cumulants,
    cumulants_to_moments,
    moments_to_cumulants,
)
from symrm.combinatorics.weingarten import weingarten

__all__ = [
    "convert_cumulants",
    "cumulants_to_moments",
    "moments_to_cumulants",
    "weingarten",
]
