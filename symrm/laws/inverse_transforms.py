"""The R- and S-transforms, which come from inverting a function of z near z = ∞.

With G = −S and M = zG − 1, the R-transform at G is z − 1/G, and the S-transform at M is
(1 + M)/(Mz). Here are their equations, series and formulas; `inversion.py` has their values.
"""

from typing import Any

import sympy
from sympy import Expr

from symrm.errors import InputError
from symrm.exact.elimination import substitute
from symrm.exact.numbers import sign
from symrm.exact.rings import factored
from symrm.exact.scalars import Scalars
from symrm.exact.size_limits import Limit
from symrm.exact.symbols import z
from symrm.laws.base import LawBase
from symrm.laws.power_series import s_series
from symrm.laws.series import quickest_moments
from symrm.laws.symbolic.closed_forms import no_closed_form
from symrm.spectra.curves.curve import Curve, components

S_TERMS = Limit("s_series_terms", 200, "number of terms of an S-transform's series")
_TRANSFORMS = ("stieltjes", "cauchy", "r", "s")


def as_transform(transform: Any) -> str:
    kind = (
        str(transform)
        .strip()
        .lower()
        .replace("-", "_")
        .replace(" ", "_")
        .removesuffix("_transform")
    )
    if kind not in _TRANSFORMS:
        raise InputError(
            f"transform must be one of {', '.join(map(repr, _TRANSFORMS))}, but got {transform!r}."
        )
    return kind


def curve_of(law: LawBase, transform: Any) -> Curve:
    kind, curve = as_transform(transform), law.curve
    if kind == "stieltjes":
        return curve
    w, value = curve.ring.context.gens()[:2]
    one = curve.ring.context.constant(1)
    images = {
        "cauchy": {1: (-value, one)},
        "r": {0: (w * value + 1, w), 1: (-w, one)},
        "s": {0: (1 + w, w * value), 1: (-w * value, one)},
    }[kind]
    # The map is invertible, so it adds only the factors that its denominators bring.
    found = [
        c
        for c in components(curve.ring, substitute(curve.polynomial, images))
        if kind != "s" or len(c.polynomial) > 1
    ]
    if kind == "r" and len(found) > 1:
        found = [c for c in found if c.polynomial != c.ring.gen(z) * c.ring.context.gen(1) + 1]
    if not found:
        raise InputError(f"{law!r} has no S-transform, since all its mass is at 0.")
    return found[0]


def mean_for_s(law: LawBase) -> Expr:
    mean = law.exact_moments(1)[0]
    if sign(mean) == 0:
        raise InputError(
            f"The S-transform is 1/mean at 0, but {law!r} has mean 0. Its equation('s') still "
            f"exists, and free_multiply takes such a law."
        )
    return mean


def series_of(law: LawBase, transform: Any, terms: int) -> Expr:
    kind = as_transform(transform)
    if kind in ("stieltjes", "cauchy"):
        moments = [sympy.S.One, *quickest_moments(law, terms - 1)]
        total = sympy.Add(
            *((-m if kind == "stieltjes" else m) / z ** (k + 1) for k, m in enumerate(moments))
        )
        return total + sympy.Order(z ** (-terms - 1), (z, sympy.oo))
    if kind == "r":
        coefficients = law.exact_free_cumulants(terms)
    else:
        S_TERMS.require(terms)
        inverse, moments = 1 / mean_for_s(law), law.exact_moments(terms)
        scalars = Scalars([inverse, *moments])
        lifted = s_series(list(map(scalars.lift, moments)), scalars.lift(inverse), scalars)
        coefficients = list(map(scalars.lower, lifted))
    return sympy.Add(*(c * z**k for k, c in enumerate(coefficients))) + sympy.Order(z**terms)


def closed_form(law: LawBase, kind: str) -> Expr:
    curve = curve_of(law, kind)
    coefficients = [factored(curve.ring.to_expr(part)) for part in curve.coefficients]
    if curve.degree == 1:
        return -coefficients[0] / coefficients[1]
    if curve.degree > 2:
        raise no_closed_form(f"The {kind.upper()}-transform", curve, f"equation({kind!r})")
    c, b, a = coefficients
    # The root of the discriminant, as a product of factors that are 1 at 0.
    root, order = sympy.S.One, 0
    for factor, power in curve.discriminant.factor()[1]:
        expression = curve.ring.to_expr(factor)
        if expression == z:
            order = int(power)
        elif expression.has(z):
            root *= sympy.expand(expression / expression.subs(z, 0)) ** sympy.Rational(
                int(power), 2
            )
    # Its constant factor is the lowest term of 2aT + b.
    known = series_of(law, kind, order // 2 + 1).removeO()
    root *= factored(sympy.expand(2 * a * known + b).coeff(z, order // 2)) * z ** (order // 2)
    return (
        2 * c / (-b - root)
        if a.subs(z, 0) == 0 and len(curve.coefficients[0]) == 1
        else (root - b) / (2 * a)
    )
