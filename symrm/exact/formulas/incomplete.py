"""Incomplete beta and gamma functions on balls.

FLINT's own lose all accuracy for huge parameters, as SciPy's gamma functions do, so continued
fractions take over there.
"""

from collections.abc import Callable

from flint import arb

from symrm.exact.state import current_bits

_LARGE = 500


def _continued_fraction(numerator: Callable[[int], arb]) -> arb:
    """Return 1/(1 + d₁/(1 + d₂/(1 + ⋯))), doubling its length until it settles."""
    previous = arb("nan")
    for doubling in range(3, 20):
        value = arb(1)
        for k in range(2**doubling, 0, -1):
            value = 1 + numerator(k) / value
        change = abs(value.mid() - previous.mid())
        if not value.is_finite() or change < value.rad() + abs(value) * arb(2) ** -current_bits():
            return 1 / value.union(previous)
        previous = value
    return arb("nan")


def _from_below(a: arb, x: arb, inverse_b: arb) -> arb:
    """The fraction of the beta function at x/b; the gamma function's is its limit for large b."""

    def numerator(k: int) -> arb:
        m = k // 2
        top = -(a + m) * (1 + (a + m) * inverse_b) if k % 2 else m * (1 - m * inverse_b)
        return top * x / ((a + k - 1) * (a + k))

    return _continued_fraction(numerator) / a


def regularized_beta(a: arb, b: arb, x: arb) -> arb:
    if x.mid() > ((a + 1) / (a + b + 2)).mid():  # both methods are quick below the mean only
        return 1 - _lower_beta(b, a, 1 - x)
    return _lower_beta(a, b, x)


def _lower_beta(a: arb, b: arb, x: arb) -> arb:
    if a + b < _LARGE:
        return x.beta_lower(a, b, regularized=1)
    log_beta = a.lgamma() + b.lgamma() - (a + b).lgamma()
    return (a * x.log() + b * (-x).log1p() - log_beta).exp() * _from_below(a, b * x, 1 / b)


def lower_gamma(a: arb, x: arb) -> arb:
    if a < _LARGE:
        return x.gamma_lower(a)
    if x.mid() > a.mid():
        return a.gamma() - upper_gamma(a, x)
    return (a * x.log() - x).exp() * _from_below(a, x, arb(0))


def upper_gamma(a: arb, x: arb) -> arb:
    if a < _LARGE and x < a + 50:
        return x.gamma_upper(a)
    if not x.mid() > a.mid():
        return a.gamma() - lower_gamma(a, x)
    gap = x - a
    fraction = _continued_fraction(lambda k: k * (a - k) / ((gap + 2 * k - 1) * (gap + 2 * k + 1)))
    return (a * x.log() - x).exp() * fraction / (gap + 1)
