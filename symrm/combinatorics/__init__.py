"""Partitions, lattices, cumulants, tables and Weingarten functions."""

from symrm.combinatorics.cumulants import (
    convert_cumulants,
    cumulants_to_moments,
    moments_to_cumulants,
)
from symrm.combinatorics.expansion import cumulant_expansion
from symrm.combinatorics.joint import joint_cumulant, joint_moment, product_cumulant, wick
from symrm.combinatorics.lattices.counting import count_partitions, random_partition
from symrm.combinatorics.lattices.generators import (
    interval_partitions,
    noncrossing_partitions,
    pairings,
    partition_array,
    set_partitions,
)
from symrm.combinatorics.lattices.lattice import partition_lattice
from symrm.combinatorics.lattices.partition import Partition
from symrm.combinatorics.mixed import mixed_cumulant, mixed_moment
from symrm.combinatorics.table import cumulant_table
from symrm.combinatorics.weingarten import weingarten

__all__ = [
    "Partition",
    "convert_cumulants",
    "count_partitions",
    "cumulant_expansion",
    "cumulant_table",
    "cumulants_to_moments",
    "interval_partitions",
    "joint_cumulant",
    "joint_moment",
    "mixed_cumulant",
    "mixed_moment",
    "moments_to_cumulants",
    "noncrossing_partitions",
    "pairings",
    "partition_array",
    "partition_lattice",
    "product_cumulant",
    "random_partition",
    "set_partitions",
    "weingarten",
    "wick",
]
