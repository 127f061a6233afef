"""Elimination by resultants. After each, only the factor that holds the solution is kept."""

import math
from collections.abc import Iterable, Sequence

from flint import fmpq_mpoly

from symrm.errors import NoEquationError
from symrm.exact.fields import Field, spend
from symrm.exact.size_limits import Limit
from symrm.limits.witness import Witness

WORK = Limit("elimination", 3_000_000, "estimated work of a resultant")
_ADVICE = "Numerical values do not need this."


def resultant_work(first: fmpq_mpoly, second: fmpq_mpoly, index: int) -> float:
    """Return a bound on the number of words in a resultant, times the size of its determinant."""
    own, other = first.degrees(), second.degrees()
    a, b = int(own[index]), int(other[index])
    pairs = (pair for k, pair in enumerate(zip(own, other, strict=True)) if k != index)
    dense = math.prod(int(a * y + b * x + 1) for x, y in pairs)
    sparse = math.comb(len(first) + b - 1, b) * math.comb(len(second) + a - 1, a)
    bits = [max(c.height_bits() for c in p.coeffs()) for p in (first, second)]
    return min(dense, sparse) * (1 + (b * bits[0] + a * bits[1]) // 128) * min(a, b) ** 2


def without(
    polynomial: fmpq_mpoly, pivot: fmpq_mpoly, index: int, field: Field, witness: Witness
) -> fmpq_mpoly | None:
    """Return a consequence of two equations without one unknown, or None if that is 0 = 0."""
    if polynomial.degrees()[index] <= 0:
        return polynomial
    WORK.require(work := resultant_work(polynomial, pivot, index), _ADVICE)
    spend(work / 4)
    return essential(polynomial.resultant(pivot, index), field, witness)


def essential(polynomial: fmpq_mpoly, field: Field, witness: Witness) -> fmpq_mpoly | None:
    """Return the factor of an equation that holds the solution, or None if it says 0 = 0."""
    if field.has_relations and field.reduced(polynomial):
        # Factors can appear, and vanish, when √2·√2 becomes 2.
        polynomial = witness.own_factor(polynomial)
    reduced = field.reduced(polynomial)
    return witness.own_factor(reduced) if reduced else None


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
    return min(left, key=len)
