"""Formulas for the moments of the distributions of ``sympy.stats``, by their class names.

Each takes the orders 1, 2, … and then SymPy's own parameters.
"""

from collections.abc import Callable, Iterable
from math import comb, log
from typing import Any

import sympy
from flint import fmpz
from sympy import Expr, S, factorial, gamma, sqrt

from symrm.combinatorics.cumulants import cumulants_to_moments, moments_to_cumulants
from symrm.exact.size_limits import DIGITS

#: The moments exist below this order, as a function of SymPy's parameters.
TAIL_INDICES: dict[str, Any] = {
    "BetaPrime": lambda a, b: b,
    "Cauchy": lambda *_: S.One,
    "Dagum": lambda p, a, b: a,
    "FDistribution": lambda a, b: b / 2,
    "Frechet": lambda a, s, m: a,
    "GammaInverse": lambda a, b: a,
    "Levy": lambda *_: S.Half,
    "LogLogistic": lambda a, b: b,
    "Lomax": lambda a, scale: a,
    "Pareto": lambda least, a: a,
    "StudentT": lambda degrees: degrees,
    "Zeta": lambda s: s - 1,
}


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
        for j in orders
    ]


def _moved(moments: Iterable[Expr], location: Expr, scale: Expr) -> list[Expr]:
    """Return the moments of location + scale·t from those of t."""
    own = [S.One, *moments]
    return [
        sympy.Add(*(comb(j, i) * location ** (j - i) * scale**i * own[i] for i in range(j + 1)))
        for j in range(1, len(own))
    ]


def _symmetric(orders: range, even: Callable[[int], Expr], centre: Expr, scale: Expr) -> list[Expr]:
    return _moved((S.Zero if j % 2 else even(j) for j in orders), centre, scale)


def _chi(orders: range, degrees: Expr, scale: Expr) -> list[Expr]:
    odd = sqrt(2) * gamma((degrees + 1) / 2) / gamma(degrees / 2)
    return [scale**j * odd ** (j % 2) * _rising(degrees + j % 2, j // 2, 2) for j in orders]


def _beta_prime(orders: range, a: Expr, b: Expr, scale: Expr = S.One) -> list[Expr]:
    return [scale**j * _rising(a, j) / _rising(b - j, j) for j in orders]


def _dagum(orders: range, p: Expr, a: Expr, b: Expr) -> list[Expr]:
    return [b**j * gamma(p + j / a) * gamma(1 - j / a) / gamma(p) for j in orders]


def _log_normal(orders: range, mu: Expr, s: Expr) -> list[Expr]:
    if (exponent := abs(mu) + s**2 / 2).is_number:
        DIGITS.require(float(exponent) / log(10), "That is for the first moment alone.")
    return [sympy.exp(j * mu) * sympy.exp(j**2 * s**2 / 2) for j in orders]


def _negative_binomial(orders: range, count: Expr, p: Expr) -> list[Expr]:
    failures = _moved(_geometric(orders, p), S.NegativeOne, S.One)
    return _of_cumulants(count * k for k in moments_to_cumulants(failures, kind="classical"))


def _power_integral(power: Expr, left: Expr, right: Expr) -> Expr:
    """Return the integral of t^(power − 1)."""
    return sympy.log(right / left) if power == 0 else (right**power - left**power) / power


def _trapezoidal(orders: range, a: Expr, b: Expr, c: Expr, d: Expr) -> list[Expr]:
    def slope(x: Expr, y: Expr, j: int) -> Expr:  # of t^(j+2), from x to y
        return sympy.Add(*(x**i * y ** (j + 1 - i) for i in range(j + 2)))

    return [
        2 * (slope(c, d, j) - slope(a, b, j)) / ((d + c - a - b) * (j + 1) * (j + 2))
        for j in orders
    ]


def _gumbel(orders: range, scale: Expr, location: Expr, minimum: Expr) -> list[Expr]:
    step = -scale if minimum else scale
    return _of_cumulants(
        location + step * S.EulerGamma if j == 1 else step**j * factorial(j - 1) * sympy.zeta(j)
        for j in orders
    )


FORMULAS: dict[str, Callable[..., list[Expr]]] = {
    "Arcsin": lambda js, a, b: _symmetric(
        js, lambda j: S(comb(j, j // 2)), (a + b) / 2, (b - a) / 4
    ),
    "Bernoulli": lambda js, *parameters: _binomial(js, S.One, *parameters),
    "Beta": lambda js, a, b: [_rising(a, j) / _rising(a + b, j) for j in js],
    "BetaPrime": _beta_prime,
    "Binomial": _binomial,
    "BoundedPareto": lambda js, k, a, b: [
        _power_integral(j - k, a, b) / _power_integral(-k, a, b) for j in js
    ],
    "Chi": lambda js, degrees: _chi(js, degrees, S.One),
    "ChiSquared": lambda js, degrees: _gamma(js, degrees / 2, S(2)),
    "Dagum": _dagum,
    "ExGaussian": lambda js, mean, std, rate: _of_cumulants(
        {1: mean, 2: std**2}.get(j, 0) + factorial(j - 1) / rate**j for j in js
    ),
    "Exponential": lambda js, rate: _gamma(js, S.One, 1 / rate),
    "ExponentialPower": lambda js, mean, a, b: _symmetric(
        js, lambda j: gamma((j + 1) / b) / gamma(1 / b), mean, a
    ),
    "FDistribution": lambda js, a, b: _beta_prime(js, a / 2, b / 2, b / a),
    "Frechet": lambda js, a, s, m: _moved((gamma(1 - j / a) for j in js), m, s),
    "Gamma": _gamma,
    "GammaInverse": lambda js, a, b: [b**j / _rising(a - j, j) for j in js],
    "GaussianInverse": lambda js, mean, shape: _of_cumulants(
        _rising(S.One, j - 1, 2) * mean ** (2 * j - 1) / shape ** (j - 1) for j in js
    ),
    "Geometric": _geometric,
    "Gumbel": _gumbel,
    "Hermite": lambda js, a, b: _of_cumulants(a + 2**j * b for j in js),
    "Kumaraswamy": lambda js, a, b: [
        gamma(1 + j / a) * gamma(1 + b) / gamma(1 + b + j / a) for j in js
    ],
    "Laplace": lambda js, mean, b: _of_cumulants(
        mean if j == 1 else 0 if j % 2 else 2 * factorial(j - 1) * b**j for j in js
    ),
    "Logistic": lambda js, mean, s: _symmetric(
        js, lambda j: (2**j - 2) * abs(sympy.bernoulli(j)), mean, S.Pi * s
    ),
    "LogLogistic": lambda js, a, b: [a**j * S.Pi * j / b / sympy.sin(S.Pi * j / b) for j in js],
    "LogNormal": _log_normal,
    "Lomax": lambda js, a, scale: _beta_prime(js, S.One, a, scale),
    "Maxwell": lambda js, scale: _chi(js, S(3), scale),
    "Nakagami": lambda js, mu, omega: _chi(js, 2 * mu, sqrt(omega / (2 * mu))),
    "NegativeBinomial": _negative_binomial,
    "Normal": lambda js, mean, std: _of_cumulants({1: mean, 2: std**2}.get(j, 0) for j in js),
    "Pareto": lambda js, least, a: [a * least**j / (a - j) for j in js],
    "Poisson": lambda js, rate: _of_cumulants(rate for _ in js),
    "PowerFunction": lambda js, k, a, b: _moved((k / (k + j) for j in js), a, b - a),
    "QuadraticU": lambda js, a, b: _symmetric(
        js, lambda j: S(3) / (j + 3), (a + b) / 2, (b - a) / 2
    ),
    "Rayleigh": lambda js, scale: _chi(js, S(2), scale),
    "Reciprocal": lambda js, a, b: [_power_integral(S(j), a, b) / sympy.log(b / a) for j in js],
    "Skellam": lambda js, a, b: _of_cumulants(a + (-1) ** j * b for j in js),
    "StudentT": _student,
    "Trapezoidal": _trapezoidal,
    "Triangular": lambda js, a, b, c: _trapezoidal(js, a, c, c, b),
    "Uniform": lambda js, a, b: [
        sympy.Add(*(a**i * b ** (j - i) for i in range(j + 1))) / (j + 1) for j in js
    ],
    "UniformSum": lambda js, count: _of_cumulants(
        count * (S.Half if j == 1 else sympy.bernoulli(j) / j) for j in js
    ),
    "Weibull": lambda js, scale, k: [scale**j * gamma(1 + j / k) for j in js],
    "WignerSemicircle": lambda js, radius: _symmetric(
        js, lambda j: sympy.catalan(j // 2), S.Zero, radius / 2
    ),
    "Zeta": lambda js, s: [sympy.zeta(s - j) / sympy.zeta(s) for j in js],
}
