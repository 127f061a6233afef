"""Arithmetic on sequences of moments, which start at order 1."""

from math import comb

import sympy
from flint import fmpq_poly, fmpq_series
from sympy import Expr

from symrm.combinatorics.cumulants import (
    SYMBOLIC_ORDER,
    TERMS,
    convert_scalars,
    cumulants_to_moments,
)
from symrm.exact.numbers import to_fmpq
from symrm.exact.scalars import Scalar, Scalars
from symrm.exact.state import series_terms


def _convolve(first: list[Scalar], second: list[Scalar], order: int, scalars: Scalars) -> Scalar:
    return scalars.reduce(
        sum((first[k] * second[order - k] for k in range(order + 1)), scalars.zero)
    )


def s_series(moments: list[Scalar], inverse_mean: Scalar, scalars: Scalars) -> list[Scalar]:
    """Return the S-transform's coefficients. With C = Σ κ_k y^k, it solves C(z·S(z)) = z."""
    cumulants = convert_scalars(moments, "free", scalars, to_moments=False)
    series = [inverse_mean]
    powers = [series]  # powers[j] holds the coefficients of S**(j + 1) found so far
    for order in range(1, len(moments)):
        powers.append([])
        total = scalars.zero
        for j in range(1, order + 1):
            powers[j].append(_convolve(powers[j - 1], series, order - j, scalars))
            total += cumulants[j] * powers[j][-1]
        series.append(scalars.reduce(-total * inverse_mean))
    return series


def product_moments(first: list[Scalar], second: list[Scalar], scalars: Scalars) -> list[Scalar]:
    """Return the moments of the product of two free variables; the first's mean is not 0."""
    count = len(first)
    if all(moment == 0 for moment in second):  # FLINT does not compose with the zero series
        return second
    if scalars.is_rational:
        # ψ(x) = Σ m_k x^k of the product is ψ₂(ω), where x = ω·S₁(ψ₂(ω)).
        with series_terms(count + 1):
            inverse, psi = fmpq_series([0, *first]).reversion(), fmpq_series([0, *second])
            transform = fmpq_series(inverse.coeffs()[1:]) * fmpq_series([1, 1])
            product = psi((fmpq_series([0, 1]) * transform(psi)).reversion())
        return [product[k] for k in range(1, count + 1)]
    # Without division: with Boolean cumulants h(w) = Σ β_(k+1) w^k, the subordination functions
    # x·v₁ and x·v₂ solve v₂ = h₁(x·v₁), v₁ = h₂(x·v₂), and the product has h = v₁·v₂.
    booleans = [convert_scalars(m, "boolean", scalars, to_moments=False) for m in (first, second)]
    series = [[booleans[1][0]], [booleans[0][0]]]
    powers = [[series[0]], [series[1]]]
    for order in range(1, count):
        totals = []
        for cumulants, table, own in zip(booleans, powers, series, strict=True):
            table += [[]] * (order > 1)
            for j in range(1, order):
                table[j].append(_convolve(table[j - 1], own, order - 1 - j, scalars))
            totals.append(sum(cumulants[j + 1] * table[j][order - 1 - j] for j in range(order)))
        series[1].append(scalars.reduce(totals[0]))
        series[0].append(scalars.reduce(totals[1]))
    boolean = [_convolve(series[0], series[1], order, scalars) for order in range(count)]
    return convert_scalars(boolean, "boolean", scalars, to_moments=True)


def weighted_sum(sequences: list[list[Expr]], weights: list[Expr]) -> list[Expr]:
    """Return the sum of the sequences, term by term, each times its weight."""
    scalars = Scalars([*weights, *(term for sequence in sequences for term in sequence)])
    lifted = list(map(scalars.lift, weights))
    return [
        scalars.lower(sum(w * scalars.lift(term) for w, term in zip(lifted, terms, strict=True)))
        for terms in zip(*sequences, strict=True)
    ]


def moments_of_power(cumulants: list[Expr], power: Expr, unit: Expr = sympy.S.One) -> list[Expr]:
    """Return, in some unit, the moments that go with `power` times these free cumulants.

    By Lagrange inversion mₙ = Σₖ powerᵏ·C(n + 1, k)/(n + 1)·[zⁿ] Kᵏ, where K = Σ κⱼzʲ. If only
    the power holds symbols, the powers of K are series of numbers, which is far quicker.
    """
    if power.is_Rational or not all(cumulant.is_Rational for cumulant in cumulants):
        moments = cumulants_to_moments(weighted_sum([cumulants], [power]), kind="free")
        return moments if unit == 1 else weighted_sum([moments], [1 / unit])
    SYMBOLIC_ORDER.require(count := len(cumulants))
    scalars = Scalars([power, power / unit])
    series, product = fmpq_poly([0, *map(to_fmpq, cumulants)]), fmpq_poly([1])
    totals, factor = [scalars.zero] * count, scalars.lift(power / unit)
    for k in range(1, count + 1):
        product = product.mul_low(series, count + 1)
        for n in range(k, count + 1):
            totals[n - 1] = totals[n - 1] + factor * (product[n] * comb(n + 1, k) / (n + 1))
        factor = scalars.reduce(factor * scalars.lift(power))
        TERMS.require(len(factor) * count * k // 2)
    return list(map(scalars.lower, totals))


def polynomial_moments(moments: list[Expr], coefficients: list[Expr], count: int) -> list[Expr]:
    """Return the moments of a polynomial, lowest coefficient first, of a variable."""
    scalars = Scalars([*moments, *coefficients])
    known = [scalars.one, *map(scalars.lift, moments)]
    terms = [(power, scalars.lift(c)) for power, c in enumerate(coefficients) if c != 0]
    result = []
    for _ in range(count):
        # known[j] is the mean of t**j times the polynomial's latest power.
        known = [
            scalars.reduce(sum(c * known[j + power] for power, c in terms))
            for j in range(len(known) - len(coefficients) + 1)
        ]
        result.append(scalars.lower(known[0]))
    return result
