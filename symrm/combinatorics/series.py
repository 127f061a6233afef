"""Moments and cumulants of rational numbers, through their generating series.

M = 1 + Σ m_j z^j holds the moments and K = Σ κ_j z^j the cumulants. Lists start at order 1.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise
from math import isqrt
from operator import mul

from flint import fmpq, fmpq_poly, fmpq_series, fmpz, fmpz_poly

from symrm.exact.state import series_terms

_LONG = 300  # the terms from which one call to FLINT can take seconds
_LONG_BITS = 10**5  # of a whole series; past that, Lagrange is twice as quick as reverting
_LAST_TERMS, _SLACK = 4, 1.2  # show the step, whose last power may be so much longer than needed
_PIECE = 100  # the terms that share a denominator


def to_moments(cumulants: Sequence[fmpq], kind: str) -> list[fmpq]:
    order = len(cumulants)
    with series_terms(order + 2):
        if kind == "classical":  # with z^j/j! for z^j, M = exp K
            factorials = _factorials(order)
            series = fmpq_series([0, *(c / f for c, f in zip(cumulants, factorials, strict=True))])
            return list(map(mul, _coefficients(series.exp(), 1, order), factorials))
        if kind == "boolean":  # M = 1/(1 − K)
            return _coefficients(1 / (1 - fmpq_series([0, *cumulants])), 1, order)
        if kind == "free" and _is_long(cumulants):  # Lagrange: m_j = [z^j] (1 + K)^(j+1)/(j + 1)
            found = _power_coefficients(fmpq_poly([1, *cumulants]), order + 1, -1)
            return [value / k for k, value in enumerate(found[1:], 2)]
        if kind == "free":  # zM is the inverse function of z/(1 + K)
            inverse = fmpq_series([0, 1]) / fmpq_series([1, *cumulants])
            return _coefficients(inverse.reversion(), 2, order)
    return _monotone_moments(cumulants)


def to_cumulants(moments: Sequence[fmpq], kind: str) -> list[fmpq]:
    order = len(moments)
    with series_terms(order + 2):
        if kind == "classical":
            factorials = _factorials(order)
            series = fmpq_series([1, *(m / f for m, f in zip(moments, factorials, strict=True))])
            return list(map(mul, _coefficients(series.log(), 1, order), factorials))
        if kind == "boolean":
            return _coefficients(-1 / fmpq_series([1, *moments]), 1, order)
        if kind == "free" and _is_long(moments):  # Lagrange: κ_j = [z^j] M^(1−j)/(1 − j)
            found = _power_coefficients(_polynomial(1 / fmpq_series([1, *moments])), order - 1, 1)
            return [moments[0], *(value / -k for k, value in enumerate(found, 1))]
        if kind == "free":
            inverse = fmpq_series([0, 1, *moments]).reversion()
            return _coefficients(1 / fmpq_series(inverse.coeffs()[1:]), 1, order)
    return _monotone_cumulants(moments)


def denominator_step(values: Sequence[fmpq]) -> fmpz:
    """Return d if the denominators grow like dʲ, and else 1.

    FLINT brings a series to one denominator, which makes its first term as long as its last.
    Every conversion commutes with scaling the variable by d, and that keeps the terms short.
    """
    bottoms = [value.q for value in values[-_LAST_TERMS:]]
    step = reduce(fmpz.lcm, (b // b.gcd(a) for a, b in pairwise(bottoms)), fmpz(1))
    length = len(values) * (step.bit_length() - 1)
    return step if values and length < _SLACK * bottoms[-1].bit_length() else fmpz(1)


def _is_long(values: Sequence[fmpq]) -> bool:
    return (
        len(values) >= _LONG or len(values) * fmpq_poly(values).numer().height_bits() > _LONG_BITS
    )


def _factorials(order: int) -> list[fmpz]:
    return list(accumulate(map(fmpz, range(1, order + 1)), mul))


def _coefficients(series: fmpq_series | fmpq_poly, start: int, count: int) -> list[fmpq]:
    return [series[j] for j in range(start, start + count)]


def _series(polynomial: fmpq_poly) -> fmpq_series:
    return fmpq_series(polynomial.numer(), polynomial.denom())


def _polynomial(series: fmpq_series) -> fmpq_poly:
    return fmpq_poly(series.numer().coeffs(), series.denom())


def _powers(base: fmpq_poly, terms: int) -> list[fmpq_poly]:
    """Return the powers 0…√terms of a series: the baby steps, and last the giant step."""
    powers = [fmpq_poly([1])]
    for _ in range(isqrt(terms)):
        powers.append(powers[-1].mul_low(base, terms))
    return powers


# FLINT composes and reverts in one call, which Ctrl-C must wait for. So long series go in pieces.


def _compose(outer: fmpq_poly, inner: fmpq_poly, terms: int) -> fmpq_poly:
    """Return outer(inner) for an inner series without a constant term (Brent and Kung)."""
    if min(terms, outer.length()) < _LONG:
        with series_terms(terms):
            return _polynomial(_series(outer)(_series(inner)))
    *babies, giant = _powers(inner, terms)
    common = reduce(fmpz.lcm, (baby.denom() for baby in babies))
    whole = [baby.numer() * (common // baby.denom()) for baby in babies]
    total, step = fmpq_poly(), len(babies)
    giant = giant.right_shift(step)
    for start in reversed(range(0, min(terms, outer.length()), step)):
        block, needed = outer.right_shift(start).truncate(step), terms - start
        pairs = zip(block.numer().coeffs(), whole, strict=False)
        part = sum((power.truncate(needed) * c for c, power in pairs), fmpz_poly())
        total = total.mul_low(giant, max(needed - step, 0)).left_shift(step)
        total += fmpq_poly(part, common * block.denom())
    return total


def _power_coefficients(series: fmpq_poly, count: int, shift: int) -> list[fmpq]:
    """Return the coefficient of z^(k+shift) in the k-th power, for k = 1…count."""
    terms = count + shift + 1
    *babies, giant = _powers(series, terms)
    rows, found, stride = [_Pieces(baby, terms) for baby in babies], [], isqrt(len(babies))
    near, far = [fmpq_poly([1])], fmpq_poly([1])
    for _ in range(stride):
        near.append(near[-1].mul_low(giant, terms))
    for step, start in enumerate(range(0, count + 1, len(babies))):
        # A giant step is needed only as far as its own coefficients, if no later one builds on it.
        if step and not step % stride:
            far = far.mul_low(near[stride], terms)
        needed = min(start + len(babies) + shift, terms)
        power = _Pieces(
            far.truncate(needed).mul_low(near[step % stride].truncate(needed), needed), needed
        )
        orders = range(start + shift, needed)
        found += [power.product_at(row, order) for row, order in zip(rows, orders, strict=False)]
    return found[1:]


class _Pieces:
    """A series in pieces, each over its own denominator: the early ones are far shorter so."""

    def __init__(self, series: fmpq_poly, terms: int) -> None:
        parts = [series.right_shift(j).truncate(_PIECE) for j in range(0, terms, _PIECE)]
        self.bottom = series.denom()
        self.scales = [self.bottom // part.denom() for part in parts]
        self.tops = [c for part in parts for c in (part.numer().coeffs() + [0] * _PIECE)[:_PIECE]]

    def product_at(self, other: "_Pieces", order: int) -> fmpq:
        """Return one coefficient of the product of two series."""
        total, j = fmpz(), 0
        while (i := order - j) >= 0:
            run = min(_PIECE - j % _PIECE, i % _PIECE + 1)
            part = sum(map(mul, self.tops[j : j + run], other.tops[i + 1 - run : i + 1][::-1]))
            total += part * self.scales[j // _PIECE] * other.scales[i // _PIECE]
            j += run
        return fmpq(total, self.bottom * other.bottom)


def _divide(top: fmpq_poly, bottom: fmpq_poly, terms: int) -> fmpq_poly:
    with series_terms(terms):
        return _polynomial(_series(top) / _series(bottom))


# Monotone cumulants are the vector field v = zK whose flow at time 1 is f = zM, so that
# v(f) = f'·v (Julia's equation). Below, both K and M − 1 start at z^p, and v = z^(p+1)·u.


def _monotone_moments(cumulants: Sequence[fmpq]) -> list[fmpq]:
    order = len(cumulants)
    p = next((j for j, value in enumerate(cumulants, 1) if value), None)
    if p is None:
        return list(cumulants)
    u = fmpq_poly(list(cumulants[p - 1 :]))
    moments, known = 1 + u.truncate(p).left_shift(p), 2 * p  # M is right below z^known
    while known <= order:
        # Newton's step. The error e = v(f)/v − f' is cancelled by adding v(f)·∫ e/v(f) to f.
        terms = known = min(2 * known - p, order + 1)
        f = moments.left_shift(1)
        image = moments.pow_trunc(p + 1, terms).mul_low(_compose(u, f, terms), terms)
        error = (_divide(image, u, terms) - f.derivative()).truncate(terms)
        integral = _divide(error.right_shift(p + 1), image, terms).integral()
        moments += image.mul_low(integral, terms - p).left_shift(p)
    return _coefficients(moments, 1, order)


def _monotone_cumulants(moments: Sequence[fmpq]) -> list[fmpq]:
    order = len(moments)
    p = next((j for j, value in enumerate(moments, 1) if value), None)
    if p is None:
        return list(moments)
    series = fmpq_poly([1, *moments])
    f = series.left_shift(1)
    slope = f.derivative()

    def solve(start: int, count: int, weight: fmpq_poly, rest: fmpq_poly) -> fmpq_poly:
        """Find the `count` terms w of u from z^start on: weight·w(f) − f'·w + rest = 0."""
        if count == 1:  # the term z^j of u first shows at z^(j+p), times j·m_p
            return fmpq_poly([-rest[p] / (start * moments[p - 1]) if start else moments[p - 1]])
        half, terms = count // 2, count + p
        low = solve(start, half, weight.truncate(half + p), rest.truncate(half + p))
        rest += weight.mul_low(_compose(low, f.truncate(terms), terms), terms)
        rest = (rest - slope.mul_low(low, terms)).right_shift(half)
        weight = weight.mul_low(series.pow_trunc(half, terms - half), terms - half)
        return low + solve(start + half, count - half, weight, rest).left_shift(half)

    u = solve(0, order - p + 1, series.pow_trunc(p + 1, order + 1), fmpq_poly())
    return _coefficients(u.left_shift(p), 1, order)
