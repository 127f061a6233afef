"""SciPy's families with a density in closed form, in their standard position and scale."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import sympy
from flint import acb, arb
from sympy import Expr, Rational, pi, rf, sqrt

from symrm.exact.balls import to_arb

HALF = Rational(1, 2)


@dataclass(frozen=True)
class Family:
    """`density` takes x and its distances to the two ends, and is analytic near the support.

    It is made by a call at the precision that it is to have. A moment is `oo` if it diverges.
    """

    density: Callable[[], Callable[[acb, acb, acb], acb]]
    moment: Callable[[int], Expr]
    transform: Callable[[acb], acb] | None = None


def _is_whole(value: Expr) -> bool:
    return bool(value.is_integer)


def _normal(low: Expr = -sympy.oo, high: Expr = sympy.oo) -> Family:
    ends = [(end, side) for end, side in ((low, 1), (high, -1)) if end.is_finite]
    # Taken from the nearer tail, the mass is no difference of nearly equal numbers.
    near, far = (low, high) if low > 0 else (-high, -low)
    mass = (sympy.erfc(near / sqrt(2)) - sympy.erfc(far / sqrt(2))) / 2

    def density() -> Callable[..., acb]:
        unit = to_arb(1 / (mass * sqrt(2 * pi)))
        return lambda x, _left, _right: (-x * x / 2).exp() * unit

    def moment(k: int) -> Expr:
        moments = [sympy.S.Zero, sympy.S.One]
        for j in range(1, k + 1):
            rim = sum(side * end ** (j - 1) * sympy.exp(-(end**2) / 2) for end, side in ends)
            moments.append(sympy.expand((j - 1) * moments[-2] + rim / (mass * sqrt(2 * pi))))
        return moments[-1]

    def transform(z: acb) -> acb:
        w = z * acb(0, -1) / arb(2).sqrt()
        return acb(0, 1) * (arb.pi() / 2).sqrt() * (w * w).exp() * w.erfc()

    return Family(density, moment, None if ends else transform)


def _gamma(a: Expr, power: Expr = sympy.S.One, unit: Expr = sympy.S.One) -> Family:
    """The law of unit·Y**(1/power), where Y has the gamma law of shape a."""

    def density() -> Callable[..., acb]:
        shape, p, u = map(to_arb, (a, power, unit))
        exponent, factor = to_arb(a * power - 1), abs(p) / u * shape.rgamma()
        return lambda x, _left, _right: factor * (x / u) ** exponent * (-((x / u) ** p)).exp()

    def moment(k: int) -> Expr:
        order = k / power
        if a + order <= 0:
            return sympy.oo
        return unit**k * (
            rf(a, order) if order.is_Integer else sympy.gamma(a + order) / sympy.gamma(a)
        )

    def transform(z: acb) -> acb:
        w = -z.conjugate() / to_arb(unit)  # FLINT takes its cut from above
        return (w.exp() * w.expint(to_arb(a))).conjugate() / to_arb(unit)

    return Family(density, moment, transform if power == 1 else None)


def _beta(a: Expr, b: Expr, low: int = 0) -> Family:
    """On the interval from `low` to 1."""
    length = 1 - low

    def density() -> Callable[..., acb]:
        p, q = to_arb(a - 1), to_arb(b - 1)
        factor = _inverse_beta(a, b) / arb(length) ** (p + q + 1)
        return lambda _x, left, right: factor * left**p * right**q

    def moment(k: int) -> Expr:
        terms = (
            sympy.binomial(k, j) * low ** (k - j) * length**j * rf(a, j) / rf(a + b, j)
            for j in range(k + 1)
        )
        return sympy.Add(*terms)

    def transform(z: acb) -> acb:
        if a == b == 1:
            logarithm = (length / (low - z)).log1p()
            return acb(logarithm.real, abs(logarithm.imag)) / length
        flags = {
            "ab": _is_whole(a),
            "ac": _is_whole(a + b),
            "bc": _is_whole(b),
            "abc": _is_whole(b),
        }
        return (length / (z - low)).hypgeom_2f1(1, to_arb(a), to_arb(a + b), **flags) / (low - z)

    return Family(density, moment, transform)


def _inverse_beta(a: Expr, b: Expr) -> arb:
    return to_arb(a + b).gamma() * to_arb(a).rgamma() * to_arb(b).rgamma()


def _beta_prime(a: Expr, b: Expr, unit: Expr = sympy.S.One, low: int = 0) -> Family:
    def density() -> Callable[..., acb]:
        p, q, u = to_arb(a - 1), to_arb(a + b), to_arb(unit)
        factor = _inverse_beta(a, b) / u
        return lambda _x, left, _right: factor * (left / u) ** p / (1 + left / u) ** q

    def moment(k: int) -> Expr:
        if k >= b:
            return sympy.oo
        terms = (
            sympy.binomial(k, j) * low ** (k - j) * unit**j * rf(a, j) / rf(b - j, j)
            for j in range(k + 1)
        )
        return sympy.Add(*terms)

    return Family(density, moment)


def _student(df: Expr) -> Family:
    def density() -> Callable[..., acb]:
        nu, power = to_arb(df), to_arb(-(df + 1) / 2)
        factor = _inverse_beta(HALF, df / 2) / nu.sqrt()
        return lambda x, _left, _right: factor * (1 + x * x / nu) ** power

    def moment(k: int) -> Expr:
        if k >= df:
            return sympy.oo
        return sympy.S.Zero if k % 2 else _beta_prime(HALF, df / 2, df).moment(k // 2)

    return Family(density, moment)


def _lognormal(s: Expr) -> Family:
    def density() -> Callable[..., acb]:
        width, factor = to_arb(2 * s**2), to_arb(1 / (s * sqrt(2 * pi)))
        return lambda x, _left, _right: factor * (-(x.log() ** 2) / width).exp() / x

    return Family(density, lambda k: sympy.exp(k**2 * s**2 / 2))


def _log_uniform(a: Expr, b: Expr) -> Family:
    def density() -> Callable[..., acb]:
        factor = to_arb(1 / sympy.log(b / a))
        return lambda x, _left, _right: factor / x

    return Family(density, lambda k: (b**k - a**k) / (k * sympy.log(b / a)))


def _logistic() -> Family:
    return Family(
        lambda: lambda x, _left, _right: (x / 2).sech() ** 2 / 4,
        lambda k: sympy.S.Zero if k % 2 else (2**k - 2) * pi**k * abs(sympy.bernoulli(k)),
    )


_ONE, _TWO = sympy.S.One, sympy.Integer(2)

#: By SciPy's name; the arguments are SciPy's shape parameters.
FAMILIES: dict[str, Callable[..., Family]] = {
    "beta": _beta,
    "betaprime": _beta_prime,
    "chi": lambda df: _gamma(df / 2, _TWO, sqrt(2)),
    "chi2": lambda df: _gamma(df / 2, _ONE, _TWO),
    "erlang": _gamma,
    "expon": partial(_gamma, _ONE),
    "f": lambda top, bottom: _beta_prime(top / 2, bottom / 2, bottom / top),
    "gamma": _gamma,
    "gengamma": _gamma,
    "halfnorm": partial(_gamma, HALF, _TWO, sqrt(2)),
    "invgamma": lambda a: _gamma(a, -_ONE),
    "invweibull": lambda c: _gamma(_ONE, -c),
    "levy": partial(_gamma, HALF, -_ONE, HALF),
    "logistic": _logistic,
    "lognorm": _lognormal,
    "loguniform": _log_uniform,
    "lomax": partial(_beta_prime, _ONE),
    "maxwell": partial(_gamma, 3 * HALF, _TWO, sqrt(2)),
    "norm": _normal,
    "pareto": lambda b: _beta_prime(_ONE, b, low=1),
    "powerlaw": lambda a: _beta(a, _ONE),
    "rayleigh": partial(_gamma, _ONE, _TWO, sqrt(2)),
    "rdist": lambda c: _beta(c / 2, c / 2, low=-1),
    "reciprocal": _log_uniform,
    "t": _student,
    "truncnorm": _normal,
    "uniform": partial(_beta, _ONE, _ONE),
    "weibull_min": partial(_gamma, _ONE),
}
