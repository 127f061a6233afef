"""Exact moments of ``sympy.stats`` variables. Import this module only when it is needed.

SymPy's own integration is slow, may not end, and can be wrong: it gives ``QuadraticU(1, 3)`` the
mean −11. So named distributions go by formulas, and polynomials in them by independence. What is
left is integrated, and accepted only if quadrature agrees: with symbols, at each of their values.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import sympy
from sympy import Expr, Float, S, stats
from sympy.logic.boolalg import Boolean
from sympy.stats.rv import RandomSymbol, SinglePSpace

from symrm.combinatorics.families import FORMULAS, TAIL_INDICES
from symrm.combinatorics.mixed import mixed_moment
from symrm.combinatorics.values import as_value
from symrm.errors import InputError, NoMomentsError, UnsupportedError
from symrm.exact.formulas.cases import Sign, as_declared
from symrm.exact.formulas.opaque import Call
from symrm.exact.numbers import sign

_SUMMED = 300  # how far from 0 a discrete distribution is added up
_POINT = sympy.Dummy("t", real=True)
_FAILURES = (NotImplementedError, ValueError, TypeError, ArithmeticError)  # of SymPy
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


def conditions_for_moments(variable: Expr, order: int) -> Iterator[tuple[Boolean, str]]:
    """Yield what the formulas for the moments 1…order ask of their symbols, and that in words."""
    parameters = sympy.Tuple(*(part.pspace.distribution for part in variable.atoms(RandomSymbol)))
    if (signs := as_declared(parameters.free_symbols)) is not sympy.true:
        yield signs, "parameters with the declared signs"
    degrees = _degrees(variable)
    for part, degree in (degrees or {}).items():
        if (index := _tail_index(part) / degree).free_symbols:
            yield index > order, f"{index} > {order}, for the moment of that order to exist"
    for base, degree in ({variable: 1} if degrees is None else degrees).items():
        part, *others = base.atoms(RandomSymbol)
        is_integrated = degrees is None or _family(part).endswith("Handmade")
        if is_integrated and not (others or part.pspace.is_Finite) and (symbols := _symbols(base)):
            confirmed = Call.of(_are_confirmed, base, order * degree, at=symbols)
            yield Sign(confirmed, ">"), "values at which quadrature confirms SymPy's integral"


def _degrees(variable: Expr) -> dict[RandomSymbol, int] | None:
    """Return the degree in each random variable, or None if it is no polynomial in them."""
    names = {part: sympy.Dummy() for part in variable.atoms(RandomSymbol)}
    if not (polynomial := variable.xreplace(names)).is_polynomial(*names.values()):
        return None
    degrees = {part: sympy.degree(polynomial, name) for part, name in names.items()}
    return {part: int(degree) for part, degree in degrees.items() if degree > 0}


def _tail_index(variable: RandomSymbol) -> Expr:
    """Return the bound that the order of a moment must stay below."""
    index = TAIL_INDICES.get(_family(variable))
    return index(*_parameters(variable)) if index else S.Infinity


def _family(variable: RandomSymbol) -> str:
    return type(variable.pspace.distribution).__name__.removesuffix("Distribution")


def _parameters(variable: RandomSymbol) -> list[Any]:
    arguments = variable.pspace.distribution.args  # Gumbel has a flag among them
    return [as_value(a, "A parameter") if isinstance(a, Expr) else a for a in arguments]


def _single(variable: RandomSymbol, order: int) -> list[Expr]:
    distribution, orders = variable.pspace.distribution, range(1, order + 1)
    family = _family(variable)
    index = _tail_index(variable)
    for j in orders:
        if index is not S.Infinity and sign(index - j) in (0, -1):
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


@lru_cache(maxsize=256)
def _by_integration(variable: Expr, order: int) -> Expr:
    """An example of the symbols can only refuse: `conditions_for_moments` tests their values."""
    exact = variable.xreplace({x: as_value(x, "Each number") for x in variable.atoms(Float)})
    try:
        moment = stats.E(exact**order).doit()
        trusted = not moment.has(RandomSymbol, *_UNFINISHED)
        if trusted and not all(part.pspace.is_Finite for part in exact.atoms(RandomSymbol)):
            example = [sympy.Rational(5 + k, 8 + k) for k in range(len(_symbols(exact)))]
            trusted = _agrees_with_quadrature(moment, exact, order, example)
    except _FAILURES:
        trusted = False
    if not trusted:
        raise _unsupported(
            variable, f"SymPy finds no finite moment of order {order} that quadrature confirms"
        )
    return moment


def _integral(variable: Expr, order: int) -> sympy.Tuple:
    """Return the integrand of a moment, in `_POINT`, and the two ends."""
    (part,) = variable.atoms(RandomSymbol)
    distribution = part.pspace.distribution
    integrand = variable.xreplace({part: _POINT}) ** order * distribution.pdf(_POINT)
    return sympy.Tuple(integrand, distribution.set.inf, distribution.set.sup)


def _symbols(variable: Expr) -> list[sympy.Symbol]:
    return sorted(_integral(variable, 1).free_symbols - {_POINT}, key=str)


@lru_cache(maxsize=1024)
def _are_confirmed(variable: Expr, order: int, *values: Expr) -> int:
    if order > 1 and not _are_confirmed(variable, order - 1, *values):
        return 0
    try:
        moment = _by_integration(variable, order)
        return int(_agrees_with_quadrature(moment, variable, order, values))
    except _FAILURES:
        return 0


def _agrees_with_quadrature(moment: Expr, variable: Expr, order: int, at: Sequence[Expr]) -> bool:
    (part,), t = variable.atoms(RandomSymbol), _POINT
    values = dict(zip(_symbols(variable), at, strict=True))
    integrand, left, right = _integral(variable, order).subs(values)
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
