"""Moments and cumulants with symbols in them, order by order, without a division.

Each function yields orders 1, 2, … in turn, so that the caller can stop work that grows too large.
"""

from collections.abc import Iterator, Sequence
from math import comb, factorial

from flint import fmpq

from symrm.exact.scalars import Scalar, Scalars


def convert(
    given: Sequence[Scalar], kind: str, scalars: Scalars, *, to_moments: bool
) -> Iterator[Scalar]:
    if kind == "free":
        return _free(given, scalars, to_moments)
    if kind == "monotone":
        return _monotone(given, scalars, to_moments)
    return _by_first_block(given, scalars, to_moments, choose=kind == "classical")


def _by_first_block(
    given: Sequence[Scalar], scalars: Scalars, to_moments: bool, *, choose: bool
) -> Iterator[Scalar]:
    # m_n = Σ_j (the ways to give element 1 a block of size j)·κ_j·m_(n−j)
    found: list[Scalar] = []
    cumulants, moments = (given, found) if to_moments else (found, given)
    for n, value in enumerate(given, 1):
        rest = scalars.zero
        for j in range(1, n):
            rest += cumulants[j - 1] * (comb(n - 1, j - 1) if choose else 1) * moments[n - j - 1]
        found.append(scalars.reduce(value + rest if to_moments else value - rest))
        yield found[-1]


def _free(given: Sequence[Scalar], scalars: Scalars, to_moments: bool) -> Iterator[Scalar]:
    # By Lagrange inversion m_n = [z^n] (1 + K)^(n+1)/(n+1) and κ_n = [z^n] M^(1−n)/(1−n).
    powers = [[scalars.one]]
    for n in range(1, len(given) + 1):
        powers.append([scalars.zero, given[n - 1], *_longer_products(powers, given, scalars)])
        exponent = n + 1 if to_moments else 1 - n
        total, weight = scalars.zero, fmpq(1)  # the weight is binomial(exponent, k)/exponent
        for k in range(1, n + 1):
            total += powers[n][k] * weight
            weight *= fmpq(exponent - k, k + 1)
        yield total


def _monotone(given: Sequence[Scalar], scalars: Scalars, to_moments: bool) -> Iterator[Scalar]:
    # zM = Σ_k D^k z/k!, where D = zK·d/dz. The table holds the coefficients of (D^k z)'.
    found: list[Scalar] = []
    cumulants = given if to_moments else found
    slopes = [[scalars.one]]
    for n, value in enumerate(given, 1):
        longer = _longer_products(slopes, cumulants, scalars)
        rest = sum((term / factorial(k) for k, term in enumerate(longer, 2)), scalars.zero)
        found.append(value + rest if to_moments else value - rest)
        slopes.append([term * (n + 1) for term in (scalars.zero, cumulants[n - 1], *longer)])
        yield found[-1]


def _longer_products(
    table: list[list[Scalar]], sequence: Sequence[Scalar], scalars: Scalars
) -> list[Scalar]:
    """With table[n][k] = [z^n] T_k, return the next coefficient of T_k·Σ a_j z^j for k ≥ 1."""
    n = len(table)
    column = [scalars.zero] * (n - 1)
    for j in range(1, n):
        if factor := sequence[j - 1]:
            for k, entry in enumerate(table[n - j][1:]):
                if entry:
                    column[k] += entry * factor
    return list(map(scalars.reduce, column))
