"""Partitions, lattices, cumulants, tables and Weingarten functions."""

from symrm.combinatorics.annular import annular_permutations, count_annular_permutations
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
from symrm.combinatorics.second_order import (
    second_order_cumulants,
    second_order_moments,
    second_order_table,
)
from symrm.combinatorics.table import cumulant_table
from symrm.combinatorics.weingarten import weingarten

__all__ = [
    "Partition",
    "annular_permutations",
    "convert_cumulants",
    "count_annular_permutations",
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
    "second_order_cumulants",
    "second_order_moments",
    "second_order_table",
    "set_partitions",
    "weingarten",
    "wick",
]
