"""Partitions, lattices, cumulants, tables and Weingarten functions."""

from symrm.combinatorics.counting import count_partitions, random_partition
from symrm.combinatorics.cumulants import (
    convert_cumulants,
    cumulants_to_moments,
    moments_to_cumulants,
)
from symrm.combinatorics.generators import (
    interval_partitions,
    noncrossing_partitions,
    pairings,
    partition_array,
    set_partitions,
)
from symrm.combinatorics.lattice import partition_lattice
from symrm.combinatorics.partition import Partition
from symrm.combinatorics.weingarten import weingarten

__all__ = [
    "Partition",
    "convert_cumulants",
    "count_partitions",
    "cumulants_to_moments",
    "interval_partitions",
    "moments_to_cumulants",
    "noncrossing_partitions",
    "pairings",
    "partition_array",
    "partition_lattice",
    "random_partition",
    "set_partitions",
    "weingarten",
]
