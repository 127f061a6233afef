"""Exact moments of ``sympy.stats`` variables. Import this module only when it is needed.

SymPy's own integration is slow, may not end, and can be wrong: it gives ``QuadraticU(1, 3)`` the
mean −11. So named distributions go by formulas, and polynomials in them by independence. What is
left is integrated, and accepted only if quadrature agrees.
"""

from itertools import pairwise, product
from typing import Any

import sympy
from sympy import Expr, Float, S, stats
from sympy.stats.rv import RandomSymbol, SinglePSpace

from symrm.combinatorics.families import FORMULAS, TAIL_INDICES
from symrm.combinatorics.mixed import mixed_moment
from symrm.combinatorics.values import as_value
from symrm.errors import InputError, NoMomentsError, UnsupportedError
from symrm.exact.numbers import sign

_SUMMED = 300  # how far from 0 a discrete distribution is added up
_UNFINISHED = (sympy.Integral, sympy.Sum, sympy.Limit, S.NaN, S.Infinity, -S.Infinity, sympy.zoo)


def random_variable_moments(variable: Expr, order: int) -> list[Expr]:
    """Return the moments 1…order of a random variable, or of an expression in some."""
    parts = variable.atoms(RandomSymbol) if isinstance(variable, Expr) else set()
    if not parts:
        raise InputError(
            f"This needs a law, a sympy.stats variable or a list of moments, but got {variable}."
        )
    if all(isinstance(part.pspace, SinglePSpace) for part in parts):  # so they are independent
        if variable in parts:
            return _single(variable, order)
        names = {part: sympy.Symbol(f"variable {i}") for i, part in enumerate(parts)}
        polynomial = variable.xreplace(names)
        if polynomial.is_polynomial(*names.values()):
            marginals = {
                name: _single(part, order * max(sympy.degree(polynomial, name), 0))
                for part, name in names.items()
            }
            powers = ([polynomial] * j for j in range(1, order + 1))
            return [mixed_moment(power, marginals, kind="classical") for power in powers]
        if all(part.pspace.is_Finite or len(parts) == 1 for part in parts):
            return [_by_integration(variable, j) for j in range(1, order + 1)]
    raise _unsupported(variable, "its variables are dependent, or it is no polynomial in them")


def tail_indices(variable: Expr) -> list[Expr]:
    """Return bounds that the order of a moment must stay below, one for each heavy-tailed part."""
    names = {part: sympy.Dummy() for part in variable.atoms(RandomSymbol)}
    polynomial, indices = variable.xreplace(names), []
    for part, name in names.items():
        index = isinstance(part.pspace, SinglePSpace) and TAIL_INDICES.get(_family(part))
        if index and polynomial.is_polynomial(name):
            indices.append(index(*_parameters(part)) / sympy.degree(polynomial, name))
    return indices


def _family(variable: RandomSymbol) -> str:
    return type(variable.pspace.distribution).__name__.removesuffix("Distribution")


def _parameters(variable: RandomSymbol) -> list[Any]:
    arguments = variable.pspace.distribution.args  # Gumbel has a flag among them
    return [as_value(a, "A parameter") if isinstance(a, Expr) else a for a in arguments]


def _single(variable: RandomSymbol, order: int) -> list[Expr]:
    distribution, orders = variable.pspace.distribution, range(1, order + 1)
    family = _family(variable)
    for j, index in product(orders, tail_indices(variable)):
        if sign(index - j) in (0, -1):
            raise NoMomentsError(
                f"This distribution has no moment of order {j}. Ask for a lower order."
            )
    if not order:
        return []
    if formula := FORMULAS.get(family):
        return formula(orders, *_parameters(variable))
    if variable.pspace.is_Finite and not distribution.is_symbolic:
        masses = [[as_value(x, "Each value") for x in item] for item in distribution.dict.items()]
        return [sympy.Add(*(mass * point**j for point, mass in masses)) for j in orders]
    if not family.endswith("Handmade"):
        raise _unsupported(variable, f"symrm has no formula for the family {family}")
    return [_by_integration(variable, j) for j in orders]


def _by_integration(variable: Expr, order: int) -> Expr:
    power = (
        variable.xreplace({x: as_value(x, "Each number") for x in variable.atoms(Float)}) ** order
    )
    parts = list(power.atoms(RandomSymbol))
    try:
        moment = stats.E(power).doit()
        trusted = not moment.has(RandomSymbol, *_UNFINISHED) and (
            parts[0].pspace.is_Finite or _agrees_with_quadrature(moment, power, parts[0])
        )
    except (NotImplementedError, ValueError, TypeError, ArithmeticError):
        trusted = False
    if not trusted:
        raise _unsupported(
            variable, f"SymPy finds no finite moment of order {order} that quadrature confirms"
        )
    return moment


def _agrees_with_quadrature(moment: Expr, power: Expr, part: RandomSymbol) -> bool:
    distribution, t = part.pspace.distribution, sympy.Dummy(real=True)
    integrand = power.xreplace({part: t}) * distribution.pdf(t)
    ends = sympy.Tuple(distribution.set.inf, distribution.set.sup)
    symbols = sorted((integrand.free_symbols | ends.free_symbols) - {t}, key=str)
    values = {symbol: sympy.Rational(5 + k, 8 + k) for k, symbol in enumerate(symbols)}
    (left, right), integrand = ends.subs(values), integrand.subs(values)
    if part.pspace.is_Continuous:  # a kink is most often at 0
        cuts = [left, *[S.Zero] * bool(left < 0 < right), right]
        terms = [sympy.Integral(integrand, (t, *piece)) for piece in pairwise(cuts)]
    else:
        points = range(int(max(left, -_SUMMED)), int(min(right, _SUMMED)) + 1)
        terms = [integrand.subs(t, point) for point in points]
    pieces = [complex(term.evalf(12)) for term in terms]
    error = abs(sum(pieces) - complex(moment.subs(values).evalf(15)))
    return error <= 1e-8 * sum(map(abs, pieces))


def _unsupported(variable: Expr, cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"The exact moments of {variable} are needed, but {cause}. Pass a list of the moments, "
        f"or a law from rm.from_scipy."
    )
