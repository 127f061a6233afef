"""Partitions and cumulants beside SymPy and Sage (passagemath-combinat, passagemath-modules)."""

from functools import partial

import sympy

import symrm as rm
from benchmarks.job import Job


def exhaust(items):
    for _ in items:
        pass


def sympy_partitions():
    from sympy.utilities.iterables import multiset_partitions

    return lambda: exhaust(multiset_partitions(11))


def sage_noncrossing():
    import sage.all__sagemath_combinat  # noqa: F401
    from sage.combinat.dyck_word import DyckWords

    return lambda: exhaust(word.to_noncrossing_partition() for word in DyckWords(12))


def sage_free_moments(order, symbolic):
    from sage.all__sagemath_modules import QQ, PolynomialRing, PowerSeriesRing

    def call():
        ring = PolynomialRing(QQ, order, "k") if symbolic else QQ
        cumulants = ring.gens() if symbolic else [1 / QQ(j) for j in range(1, order + 1)]
        series = PowerSeriesRing(ring, "z", default_prec=order + 2)
        return (series.gen() / series([1, *cumulants], order + 1)).reverse().list()[2:]

    return call


def conversion(convert, kind, order, symbolic=False):
    if symbolic:
        values = sympy.symbols(f"k1:{order + 1}")
    else:
        values = [sympy.Rational(1, j) for j in range(1, order + 1)]
    return lambda: convert(values, kind=kind)


free_moments = partial(conversion, rm.cumulants_to_moments, "free")

JOBS = [
    Job(
        "All partitions of 11, as objects",
        lambda: lambda: exhaust(rm.set_partitions(11)),
        sympy_partitions,
        "SymPy `multiset_partitions`",
        2,
    ),
    Job(
        "All partitions of 11, as an array",
        lambda: lambda: rm.partition_array(11),
        sympy_partitions,
        "SymPy `multiset_partitions`",
        10,
    ),
    Job(
        "All non-crossing partitions of 12, as objects",
        lambda: lambda: exhaust(rm.noncrossing_partitions(12)),
        sage_noncrossing,
        "Sage, through Dyck words",
        20,
    ),
    Job(
        "Free moment–cumulant formulas to order 20",
        partial(free_moments, 20, symbolic=True),
        partial(sage_free_moments, 20, symbolic=True),
        "Sage series reversion",
        25,
    ),
    Job(
        "Free cumulants 1/j to moments, order 200",
        partial(free_moments, 200),
        partial(sage_free_moments, 200, symbolic=False),
        "Sage series reversion",
        30,
    ),
    Job("Free moment–cumulant formulas to order 30", partial(free_moments, 30, symbolic=True)),
    *(
        Job(
            f"{kind.capitalize()} cumulants 1/j to moments, order 1,000",
            partial(conversion, rm.cumulants_to_moments, kind, 1000),
        )
        for kind in ("classical", "free", "boolean", "monotone")
    ),
]
