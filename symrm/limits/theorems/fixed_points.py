"""From polynomials that vanish to short equations of the form unknown = formula."""

from collections.abc import Iterator, Mapping
from math import prod

from flint import fmpq_mpoly

from symrm.exact.fields import Quotient
from symrm.exact.rings import coefficients_in
from symrm.limits.theorems.derivation import Equation
from symrm.limits.theorems.scalars import Scalars, generators_in, put

# In symbols. An equation without a denominator has no poles for a solver to meet, and one that
# was derived in this form can be iterated.
_POLYNOMIAL_BONUS, _DERIVED_BONUS = 4, 3
_FEW_TERMS = 6  # a longer equation is not combined with the others


def right_sides(equations: Mapping[int, Equation], scalars: Scalars) -> dict[int, Quotient]:
    """Return one for each unknown. An equation may be shortened with the help of the others."""
    polynomials, found = {index: x.polynomial for index, x in equations.items()}, {}
    for index, (own, side) in equations.items():
        others = [x for k, x in polynomials.items() if k != index and len(x) <= _FEW_TERMS]
        variants = [own, *_combined(own, others if scalars.is_solved else [], scalars)]
        forms = [(x, *form) for x in variants for form in _forms(x, index, scalars)]
        if side and (residual := (side - scalars.variable(index)).top):
            forms += [] if residual % own else [(own, side, _DERIVED_BONUS)]
        forms = forms or [(own, scalars.variable(index) - scalars.polynomial(own), 0)]
        polynomials[index], found[index], _ = min(forms, key=lambda x: scalars.cost(x[1]) - x[2])
    return found


def _combined(own: fmpq_mpoly, others: list[fmpq_mpoly], scalars: Scalars) -> Iterator[fmpq_mpoly]:
    for other in others:
        for index in sorted(generators_in(own) & generators_in(other)):
            if (trade := scalars.solved(other, index)) and len(trade.value.bottom) == 1:
                factors = (x for x, _ in put(scalars.polynomial(own), trade).top.factor()[1])
                if kept := list(filter(scalars.vanishes, factors)):
                    yield prod(kept[1:], start=kept[0])


def _forms(polynomial: fmpq_mpoly, index: int, scalars: Scalars) -> Iterator[tuple[Quotient, int]]:
    """u·q + p = 0 is u = −p/q; and c·u + r = 0, with a known c, is u = −r/c."""
    constant, *others = coefficients_in(polynomial, index) or [polynomial]
    unknown, whole = scalars.variable(index), scalars.polynomial(polynomial)
    # Means may have relations that the basis does not show, and then p/q may be 0/0.
    if others and constant and not (scalars.is_solved and scalars.vanishes(constant)):
        yield unknown * scalars.field.quotient(constant, constant - polynomial), 0
    unknowns = dict.fromkeys(generators_in(polynomial) - scalars.parameters, 0)
    if others and len(slope := others[0].subs(unknowns)) == 1:
        yield unknown - whole / scalars.polynomial(slope), _POLYNOMIAL_BONUS
