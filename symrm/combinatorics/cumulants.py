"""Conversions between the moments of one variable and its four kinds of cumulants."""

from collections.abc import Iterable
from operator import mul
from typing import Any

from sympy import Expr

from symrm.combinatorics import recurrences, series
from symrm.combinatorics.values import (
    TERMS,
    as_kind,
    as_list,
    as_value,
    compute_in_kind,
    expected_total,
)
from symrm.exact.numbers import ExactLike
from symrm.exact.scalars import Scalar, Scalars
from symrm.exact.size_limits import Limit

KINDS = ("classical", "free", "boolean", "monotone")

ORDER = Limit("cumulant_order", 2_000, "order of moments or cumulants")
BITS = Limit("cumulant_bits", 10**8, "number of bits in a series of moments or cumulants")
PRODUCTS = Limit(
    "formula_products",
    10**8,
    "number of products of terms in formulas with roots and denominators",
)
_PRODUCTS_ADVICE = "Use a lower order, or give the symbols values first."
SYMBOLIC_ORDER = Limit("symbolic_order", 200, "order of moments or cumulants that are not rational")


def moments_to_cumulants(seq: Iterable[ExactLike], *, kind: str) -> list[Any]:
    """Return the cumulants of orders 1, 2, … from the moments of the same orders.

    Parameters
    ----------
    seq : list of numbers or SymPy expressions
        The moments, from order 1: leave out the leading 1 of order 0.
    kind : {"classical", "free", "boolean", "monotone"}
        Which cumulants are wanted.

    Returns
    -------
    list
        Exact SymPy values. A list of floats or of mpmath numbers is made exact, converted
        exactly, and rounded back to that type once, at the end.

    Examples
    --------
    >>> rm.moments_to_cumulants([0, 1, 0, 3, 0, 15, 0, 105], kind="free")  # a Gaussian
    [0, 1, 0, 1, 0, 4, 0, 27]
    >>> rm.moments_to_cumulants([1e8, 1e16 + 2], kind="classical")
    [100000000.0, 2.0]
    """
    return _convert(seq, None, as_kind(kind, KINDS))


def cumulants_to_moments(seq: Iterable[ExactLike], *, kind: str) -> list[Any]:
    """Return the moments of orders 1, 2, …; this undoes `moments_to_cumulants`.

    Parameters
    ----------
    seq : list
        The cumulants from order 1: numbers or SymPy expressions.
    kind : {"classical", "free", "boolean", "monotone"}
        Which cumulants they are.

    Returns
    -------
    list
        As many moments as there are cumulants.

    References
    ----------
    R. Speicher, *High-Dimensional Analysis: Random Matrices and Machine Learning*, 2023, Theorem
    7.6 and section 9.1.

    Examples
    --------
    >>> from sympy import symbols
    >>> rm.cumulants_to_moments([1, 1, 1, 1, 1], kind="classical")  # Poisson
    [1, 2, 5, 15, 52]
    >>> rm.cumulants_to_moments(symbols("k1:4"), kind="free")
    [k1, k1**2 + k2, k1**3 + 3*k1*k2 + k3]
    """
    return _convert(seq, as_kind(kind, KINDS), None)


def convert_cumulants(seq: Iterable[ExactLike], *, source: str, target: str) -> list[Any]:
    """Return the cumulants of kind `target` from those of kind `source`.

    Parameters
    ----------
    seq : list
        The cumulants from order 1: numbers or SymPy expressions.
    source, target : {"classical", "free", "boolean", "monotone"}
        The kind that is given, and the kind that is wanted.

    Returns
    -------
    list
        The cumulants of the same orders, with the same moments.

    Examples
    --------
    >>> rm.convert_cumulants([0, 1, 0, 0, 0, 0], source="free", target="classical")
    [0, 1, 0, -1, 0, 5]
    """
    return _convert(seq, as_kind(source, KINDS, "source"), as_kind(target, KINDS, "target"))


def _convert(seq: Iterable[ExactLike], source: str | None, target: str | None) -> list[Any]:
    """Convert between two kinds, where None stands for the moments."""
    given = as_list(seq, "The cumulants" if source else "The moments")
    ORDER.require(len(given))
    noun = "cumulant" if source else "moment"
    exact = [as_value(value, f"The {noun} of order {j}") for j, value in enumerate(given, 1)]

    def compute(inputs: list[Expr]) -> list[Expr]:
        scalars = Scalars(inputs)
        values = list(map(scalars.lift, inputs))
        if source and source != target:
            values = convert_scalars(values, source, scalars, to_moments=True)
        if target and source != target:
            values = convert_scalars(values, target, scalars, to_moments=False)
        return list(map(scalars.lower, values))

    return compute_in_kind(compute, given, exact)


def convert_scalars(
    values: list[Scalar], kind: str, scalars: Scalars, *, to_moments: bool
) -> list[Scalar]:
    """Convert cumulants to moments, or back, without leaving FLINT."""
    ORDER.require(len(values))
    if scalars.is_rational:
        # The value of order j has about j times the bits that the input gains with each order.
        growth = max((value.height_bits() / j for j, value in enumerate(values, 1)), default=0)
        BITS.require(growth * len(values) ** 2, "Use a lower order, or shorter fractions.")
        convert = series.to_moments if to_moments else series.to_cumulants
        step = series.denominator_step(values)
        found = convert([value * step**j for j, value in enumerate(values, 1)], kind)
        return [value / step**j for j, value in enumerate(found, 1)]
    SYMBOLIC_ORDER.require(len(values))
    converted, terms, work = [], [0], [0]
    for value in recurrences.convert(values, kind, scalars, to_moments=to_moments):
        converted.append(value)
        terms.append(terms[-1] + len(value))
        expected = expected_total(terms[1:], len(values))
        TERMS.require(expected, f"That is what to expect after order {len(converted)}.")
        if scalars.is_sparse and kind in ("free", "monotone"):
            # Order n multiplies each given value by a row of n − j entries like a converted one.
            rows = [j * len(own) for j, own in enumerate(converted, 1)]
            work.append(work[-1] + sum(map(mul, map(len, values), reversed(rows))))
            PRODUCTS.require(expected_total(work[1:], len(values)), _PRODUCTS_ADVICE)
    return converted
