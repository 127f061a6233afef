"""Exact moments of ``sympy.stats`` variables. Import this module only when it is needed.

SymPy integrates each moment afresh, which is slow and may not end; so the common distributions
have their formulas here, and polynomials in them go by independence.
"""

from collections.abc import Callable, Iterable
from math import comb

import sympy
from flint import fmpz
from sympy import Expr, S, factorial, stats
from sympy.stats.rv import RandomSymbol, SinglePSpace

from symrm.combinatorics.cumulants import cumulants_to_moments, moments_to_cumulants
from symrm.combinatorics.mixed import mixed_moment
from symrm.combinatorics.values import as_value
from symrm.errors import InputError, UnsupportedError
from symrm.exact.numbers import sign

_UNFINISHED = (sympy.Integral, sympy.Sum, sympy.Limit, RandomSymbol, S.NaN, S.Infinity, sympy.zoo)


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
    return _by_integration(variable, order)


def _single(variable: RandomSymbol, order: int) -> list[Expr]:
    distribution = variable.pspace.distribution
    orders = range(1, order + 1)
    if formula := _FORMULAS.get(type(distribution).__name__.removesuffix("Distribution")):
        arguments = distribution.args  # Gumbel has a flag among them
        return formula(
            orders, *(as_value(a, "A parameter") if isinstance(a, Expr) else a for a in arguments)
        )
    if variable.pspace.is_Finite and not distribution.is_symbolic:
        masses = [[as_value(x, "Each value") for x in item] for item in distribution.dict.items()]
        return [sympy.Add(*(mass * point**j for point, mass in masses)) for j in orders]
    return _by_integration(variable, order)


def _by_integration(variable: Expr, order: int) -> list[Expr]:
    moments = []
    for j in range(1, order + 1):
        try:
            moment = stats.E(as_value(variable, "The variable") ** j).doit()
        except (NotImplementedError, ValueError, TypeError):
            moment = None
        if moment in (S.Infinity, S.NegativeInfinity):
            _no_moment(j)
        if moment is None or moment.has(*_UNFINISHED):
            raise UnsupportedError(
                f"SymPy finds no closed form for the moment of order {j} of {variable}. "
                f"Pass a list of the moments instead."
            )
        moments.append(moment)
    return moments


def _no_moment(order: int) -> None:
    raise InputError(f"This distribution has no moment of order {order}. Ask for a lower order.")


def _below(orders: range, tail: Expr) -> range:
    """Return the orders, if they are all less than the index of the tail."""
    for j in orders:
        if sign(tail - j) in (0, -1):
            _no_moment(j)
    return orders


def _of_cumulants(cumulants: Iterable[Expr]) -> list[Expr]:
    return cumulants_to_moments(list(cumulants), kind="classical")


def _rising(x: Expr, j: int, step: int = 1) -> Expr:
    return sympy.Mul(*(x + step * i for i in range(j)))


def _gamma(orders: range, shape: Expr, scale: Expr) -> list[Expr]:
    return [_rising(shape, j) * scale**j for j in orders]


def _binomial(orders: range, trials: Expr, p: Expr, success: Expr, failure: Expr) -> list[Expr]:
    once = [p * success**j + (1 - p) * failure**j for j in orders]
    return _of_cumulants(trials * k for k in moments_to_cumulants(once, kind="classical"))


def _geometric(orders: range, p: Expr) -> list[Expr]:
    # The number of trials up to a success: E (t + j − 1)⋯(t + 1)t = j!/p^j.
    stirling = fmpz.stirling_s2
    return [
        sympy.Add(
            *((-1) ** (j - i) * int(stirling(j, i)) * factorial(i) / p**i for i in orders[:j])
        )
        for j in orders
    ]


def _student(orders: range, degrees: Expr) -> list[Expr]:
    return [
        S.Zero
        if j % 2
        else degrees ** (j // 2) * _rising(S.One, j // 2, 2) / _rising(degrees - 2, j // 2, -2)
        for j in _below(orders, degrees)
    ]


def _arcsine(orders: range, left: Expr, right: Expr) -> list[Expr]:
    central = [0 if j % 2 else comb(j, j // 2) * ((right - left) / 4) ** j for j in orders]
    cumulants = moments_to_cumulants(central, kind="classical")
    return _of_cumulants([(left + right) / 2, *cumulants[1:]][: len(orders)])


def _gumbel(orders: range, scale: Expr, location: Expr, minimum: Expr) -> list[Expr]:
    step = -scale if minimum else scale
    return _of_cumulants(
        location + step * S.EulerGamma if j == 1 else step**j * factorial(j - 1) * sympy.zeta(j)
        for j in orders
    )


_FORMULAS: dict[str, Callable[..., list[Expr]]] = {
    "Arcsin": _arcsine,
    "Bernoulli": lambda js, *parameters: _binomial(js, S.One, *parameters),
    "Beta": lambda js, a, b: [_rising(a, j) / _rising(a + b, j) for j in js],
    "Binomial": _binomial,
    "Cauchy": lambda js, *_: list(_below(js, S.One)),
    "ChiSquared": lambda js, degrees: _gamma(js, degrees / 2, S(2)),
    "Exponential": lambda js, rate: _gamma(js, S.One, 1 / rate),
    "Gamma": _gamma,
    "GammaInverse": lambda js, a, b: [b**j / _rising(a - j, j) for j in _below(js, a)],
    "Geometric": _geometric,
    "Gumbel": _gumbel,
    "Laplace": lambda js, mean, b: _of_cumulants(
        mean if j == 1 else 0 if j % 2 else 2 * factorial(j - 1) * b**j for j in js
    ),
    "LogNormal": lambda js, mu, s: [sympy.exp(j * mu) * sympy.exp(j**2 * s**2 / 2) for j in js],
    "Normal": lambda js, mean, std: _of_cumulants({1: mean, 2: std**2}.get(j, 0) for j in js),
    "Pareto": lambda js, least, a: [a * least**j / (a - j) for j in _below(js, a)],
    "Poisson": lambda js, rate: _of_cumulants(rate for _ in js),
    "StudentT": _student,
    "Uniform": lambda js, a, b: [
        sympy.Add(*(a**i * b ** (j - i) for i in range(j + 1))) / (j + 1) for j in js
    ],
}
