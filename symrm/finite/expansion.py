"""Expansions for large sizes."""

from collections import defaultdict
from collections.abc import Iterable

import sympy
from sympy import Expr

from symrm.errors import UnsupportedError
from symrm.exact.rings import Ring, coefficients_in
from symrm.exact.scalars import Scalars
from symrm.exact.size_limits import Limit
from symrm.exact.symbols import n

ORDER = Limit("expansion_order", 100, "order of an expansion in 1/n")


def _fraction(value: Expr, sizes: Iterable[Expr]) -> tuple[list[Expr], list[Expr]]:
    """Multiply each size by t², and return numerator and denominator by ascending powers of t."""
    t = sympy.Dummy(positive=True)
    scaled = value.xreplace({size: t**2 * (1 if size == n else size) for size in sizes})
    ring = Ring([scaled], variables=[t])
    if any(parameter.has(t) for parameter in ring.parameters):
        raise UnsupportedError(
            f"An order in n needs coefficients that are rational in √n, but got {value}."
        )
    top, bottom = (list(map(ring.to_expr, coefficients_in(p, 0))) for p in ring.fraction(scaled))
    return top, bottom


def by_powers(value: Expr) -> Expr:
    """Gather a sum by powers of n, and take the numeric content out of a fraction."""
    if not value.is_Add:
        return sympy.factor_terms(value) if value.is_Mul else value
    groups = defaultdict(list)
    for term in value.args:
        coefficient, power = term.as_independent(n, as_Add=False)
        groups[power].append(coefficient)
    return sympy.Add(*(sympy.Add(*terms) * power for power, terms in groups.items()))


def growth(value: Expr, sizes: Iterable[Expr] = (n,)) -> sympy.Rational:
    """Return the k such that a non-zero value is of order nᵏ when the sizes grow like n."""
    top, bottom = _fraction(value, sizes)
    return sympy.Rational(len(top) - len(bottom), 2)


def leading_terms(value: Expr, order: int, sizes: Iterable[Expr] = (n,)) -> Expr:
    """Return the expansion of a value in 1/n, up to and with the power `order`."""
    ORDER.require(order)
    top, bottom = (parts[::-1] for parts in _fraction(value, sizes))
    highest = len(top) - len(bottom)
    scalars = Scalars([*top, *bottom, 1 / bottom[0]])
    series: list = []
    for k in range(highest + 2 * order + 1 if top else 0):
        known = sum(scalars.lift(b) * c for b, c in zip(bottom[1:], series[::-1], strict=False))
        rest = (scalars.lift(top[k]) if k < len(top) else 0) - known
        series.append(scalars.reduce(rest * scalars.lift(1 / bottom[0])))
    powers = (n ** sympy.Rational(highest - k, 2) for k in range(len(series)))
    return sympy.Add(*(scalars.lower(c) * power for c, power in zip(series, powers, strict=True)))


def expand_in_size(value: Expr, order: int) -> Expr:
    """Return `leading_terms` with the order of what is left out."""
    halves = any(power.base == n and not power.exp.is_Integer for power in value.atoms(sympy.Pow))
    remainder = n ** -(order + (sympy.S.Half if halves else 1))
    return leading_terms(value, order) + sympy.Order(remainder, (n, sympy.oo))
