"""Elimination by resultants. After each, only the factor that holds the solution is kept."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

from flint import fmpq_mpoly

from symrm.dyson.equations.witness import Witness
from symrm.errors import NoEquationError
from symrm.exact.budgets import spend
from symrm.exact.fields import Field
from symrm.exact.rings import coefficients_in
from symrm.exact.size_limits import Limit
from symrm.progress import progress

WORK = Limit("elimination", 3_000_000, "work of a resultant")
_SMALL = 50_000  # a bound up to which FLINT is sure to be quick
_WORD_BITS = 128  # numbers up to this size cost about the same
_BOUND_PER_WORK = 10  # the bound on a small resultant overstates its work by about this factor
_DENSE_TERMS = 10**6  # if all possible terms of a product fit in such an array, it is far quicker:
_DENSE_RATE, _SPARSE_RATE = 250, 15  # products of words in one unit of work
_FACTORING_WORK = 50  # for each term
_ADVICE = "Numerical values do not need this."


def resultant_work(first: fmpq_mpoly, second: fmpq_mpoly, index: int) -> float:
    """Return a bound on the number of words in a resultant, times the size of its determinant."""
    own, other = first.degrees(), second.degrees()
    a, b = int(own[index]), int(other[index])
    pairs = (pair for k, pair in enumerate(zip(own, other, strict=True)) if k != index)
    dense = math.prod(int(a * y + b * x + 1) for x, y in pairs)
    sparse = math.comb(len(first) + b - 1, b) * math.comb(len(second) + a - 1, a)
    bits = [max(c.height_bits() for c in p.coeffs()) for p in (first, second)]
    return min(dense, sparse) * (1 + (b * bits[0] + a * bits[1]) // _WORD_BITS) * min(a, b) ** 2


def without(
    polynomial: fmpq_mpoly, pivot: fmpq_mpoly, index: int, field: Field, witness: Witness
) -> fmpq_mpoly | None:
    """Return a consequence of two equations without one unknown, or None if that is 0 = 0."""
    if polynomial.degrees()[index] <= 0:
        return polynomial
    if (bound := resultant_work(polynomial, pivot, index)) > min(_SMALL, WORK.value):
        return essential(_in_steps(polynomial, pivot, index), field, witness)
    spend(bound / _BOUND_PER_WORK)
    return essential(polynomial.resultant(pivot, index), field, witness)


def _in_steps(first: fmpq_mpoly, second: fmpq_mpoly, index: int) -> fmpq_mpoly:
    """Return the last subresultant, by the remainder sequence of Collins and Brown.

    Each pseudo-remainder is divided by g·hᵈ, where d is the drop in degree, g is the last leading
    coefficient and h ← gᵈ/hᵈ⁻¹. Each product is counted first, and Ctrl-C can come between. The
    bound on a resultant is often a hundred times too high, so it cannot decide a refusal.
    """
    work = 0.0

    def charge(x: fmpq_mpoly, y: fmpq_mpoly) -> None:
        nonlocal work
        words = 1 + sum(p.leading_coefficient().height_bits() for p in (x, y)) // _WORD_BITS
        box = math.prod(int(a + b + 1) for a, b in zip(x.degrees(), y.degrees(), strict=True))
        cost = len(x) * len(y) * words**2 / (_DENSE_RATE if box < _DENSE_TERMS else _SPARSE_RATE)
        WORK.require(work := work + cost, _ADVICE)
        spend(cost)

    def times(x: fmpq_mpoly, y: fmpq_mpoly) -> fmpq_mpoly:
        charge(x, y)
        return x * y

    def over(x: fmpq_mpoly, y: fmpq_mpoly) -> fmpq_mpoly:
        charge(x, y)
        return x / y

    def power(x: fmpq_mpoly, exponent: int) -> fmpq_mpoly:
        return reduce(times, [x] * exponent, x**0)

    low, high = sorted((coefficients_in(p, index) for p in (first, second)), key=len)
    g = h = first**0
    for _ in progress(range(len(low) - 1), "Elimination"):
        if len(low) < 2:
            break
        gap, rest = len(high) - len(low), high
        for shift in range(gap, -1, -1):  # a pseudo-division
            *rest, top = rest
            rest = [times(x, low[-1]) for x in rest]
            rest[shift:] = (x - times(top, y) for x, y in zip(rest[shift:], low, strict=False))
        while rest and not rest[-1]:
            rest.pop()
        divisor = times(g, power(h, gap))
        high, low, g = low, [over(x, divisor) for x in rest], low[-1]
        h = over(power(g, gap), power(h, gap - 1)) if gap else h
    return low[0] if low else first * 0


def essential(polynomial: fmpq_mpoly, field: Field, witness: Witness) -> fmpq_mpoly | None:
    """Return the factor of an equation that holds the solution, or None if it says 0 = 0."""
    if not field.reduced(polynomial):
        return None
    WORK.require(_FACTORING_WORK * len(polynomial), _ADVICE)
    own = witness.own_factor(polynomial)
    if not field.has_relations:
        return own
    # Factors can appear when √2·√2 becomes 2; but if none does, that would hide later ones.
    reduced, count = witness.own_factor(field.reduced(own)), field.variables
    return own if reduced.degrees()[:count] == own.degrees()[:count] else reduced


def eliminate(
    equations: Sequence[fmpq_mpoly], unknowns: Iterable[int], field: Field, witness: Witness
) -> fmpq_mpoly:
    """Return the irreducible equation that is left when the unknowns are gone."""
    left = list(equations)
    pending = set(unknowns)
    while pending := {k for k in pending if any(p.degrees()[k] > 0 for p in left)}:

        def work(choice: tuple[int, int], equations: list[fmpq_mpoly] = left) -> float:
            index, pivot = choice[0], equations[choice[1]]
            others = (p for p in equations if p is not pivot and p.degrees()[index] > 0)
            return sum(resultant_work(p, pivot, index) for p in others)

        choices = [
            (k, j) for k in sorted(pending) for j, p in enumerate(left) if p.degrees()[k] > 0
        ]
        index, position = min(choices, key=work)
        pivot = left.pop(position)
        found = [without(p, pivot, index, field, witness) for p in left]
        left = [p for k, p in enumerate(found) if p is not None and p not in found[:k]]
    if not left:
        raise NoEquationError("Resultants lose the solution of this system, so it has no equation.")
    shortest = min(left, key=len)
    return witness.own_factor(field.reduced(shortest)) if field.has_relations else shortest
