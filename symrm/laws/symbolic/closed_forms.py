"""Formulas for the transform and the density, worked out from an equation of low degree."""

from typing import Any

import sympy
from sympy import Expr, Symbol

from symrm.errors import AccuracyError, NoEquationError
from symrm.exact.formulas.cases import Cases, DomainError, Sign
from symrm.exact.formulas.opaque import Call
from symrm.exact.formulas.substitution import substitute
from symrm.exact.numbers import sign
from symrm.exact.rings import coefficients_in, factored
from symrm.exact.roots import split_squares
from symrm.exact.symbols import z
from symrm.laws.base import LawBase, law_at
from symrm.laws.symbolic.domain import at_point
from symrm.laws.symbolic.parameters import closed_roots
from symrm.laws.symbolic.regions import representatives
from symrm.spectra.curves.curve import Curve
from symrm.spectra.evaluation import is_symbolic


def refuse_symbol(x: Any, subject: str) -> None:
    if is_symbolic(x):
        raise NoEquationError(
            f"{subject} is evaluated at numbers only, but got {x}. The exact description of the "
            f"law is its equation()."
        )


def no_closed_form(subject: str, curve: Curve, call: str = "equation()") -> NoEquationError:
    return NoEquationError(
        f"{subject} has no closed form worth having: it solves an equation of degree "
        f"{curve.degree}, which {call} gives. Pass a number to evaluate it."
    )


def stieltjes(law: LawBase, point: Expr) -> Expr:
    return at_point(law, _stieltjes(law), point, tidy=_without_negative_radicands)


def density(law: LawBase, point: Expr) -> Expr:
    return at_point(law, _density(law), point, is_real=True)


def _stieltjes(law: LawBase) -> Expr:
    curve = law.curve
    coefficients = [factored(curve.ring.to_expr(part)) for part in curve.coefficients]
    if curve.degree == 1:
        return -coefficients[0] / coefficients[1]
    if curve.degree > 2:
        raise no_closed_form("The transform", curve)
    # One principal root for each edge is analytic off the axis, unlike the root of the product.
    content, factors = curve.discriminant.factor()
    outside, inside, radicals = (
        sympy.S.One,
        curve.ring.to_expr(curve.ring.context.constant(content)),
        sympy.S.One,
    )
    for factor, power in factors:
        outside *= curve.ring.to_expr(factor) ** int(power // 2)
        if power % 2:
            parts = coefficients_in(factor, 0)
            inside *= curve.ring.to_expr(parts[-1])
            edges = closed_roots(factor, curve.ring) if len(parts) > 1 else []
            if edges is None:
                raise no_closed_form("The transform", curve)
            radicals *= sympy.Mul(*(sympy.sqrt(z - edge) for edge in edges))
    square, inside = split_squares(inside)
    outside *= square
    root = outside * sympy.sqrt(inside) * radicals
    walls = [inside, outside.subs(z, 0)]
    examples = representatives(law, walls) if law.free_symbols else [({}, law)]
    root *= _sign_of_root(examples, coefficients, root)
    upper, signs = _solution(coefficients, root), {sign(inside.xreplace(x)) for x, _ in examples}
    if signs == {1}:
        return upper
    # An unbounded law: the formula holds above the axis, and S(z̄) is the conjugate of S(z).
    lower = _solution(coefficients, root * (-1 if signs == {-1} else sympy.sign(inside)))
    return sympy.Piecewise((upper, sympy.im(z) >= 0), (lower, True))


def _without_negative_radicands(value: Expr) -> Expr:
    """Write √a·√b as −√(ab) where both are known to be negative, as they are at z = −λ."""

    def merged(product: Expr) -> Expr:
        negative = [
            f for f in product.args if f.is_Pow and f.exp == sympy.S.Half and f.base.is_negative
        ]
        if len(negative) != 2:
            return product
        rest = sympy.Mul(*(factor for factor in product.args if factor not in negative))
        return -rest * sympy.sqrt(sympy.expand(negative[0].base * negative[1].base))

    return value.replace(lambda part: part.is_Mul, merged)


def _solution(coefficients: list[Expr], root: Expr) -> Expr:
    """Return (−b + root)/(2a), in a form that is never 0/0."""
    c, b, a = coefficients
    usual, inverted = (root - b) / (2 * a), 2 * c / (-b - root)
    if not a.has(z):
        return usual
    return sympy.Piecewise((inverted, sympy.Eq(a, 0)), (usual, True)) if c.has(z) else inverted


def _sign_of_root(examples: Any, coefficients: list[Expr], root: Expr) -> int:
    """Return the sign with which the root equals 2aS + b, in an example from each region."""
    _, b, a = coefficients
    signs = set()
    for values, example in examples:
        at = {**values, z: sympy.Rational(3, 7) + sympy.I}
        transform = sympy.sympify(example.digits(120).transform(at[z]), strict=True)
        ratio = complex(((2 * a * transform + b) / root).xreplace(at).evalf(30))
        if abs(abs(ratio.real) - 1) > 1e-9:
            raise AccuracyError("The closed form does not agree with the transform.")
        signs.add(round(ratio.real))
    if len(signs) > 1:
        raise NoEquationError("The transform has no one closed form for all values of the symbols.")
    return signs.pop()


def _density(law: LawBase) -> Expr:
    curve = law.curve
    if curve.degree == 1:
        return sympy.S.Zero
    if curve.degree > 3 or (curve.degree == 3 and law.free_symbols):
        raise no_closed_form("The density", curve)
    negative = factored(curve.ring.to_expr(-curve.discriminant))
    leading = factored(curve.ring.to_expr(curve.coefficients[-1]))
    if curve.degree == 2:
        height, inside = sympy.sqrt(negative) / (2 * abs(leading)), negative > 0
    else:
        # Cardano: where the law has density, the equation has one pair of complex solutions.
        d, c, b, a = curve.coefficients
        middle = factored(curve.ring.to_expr(2 * b**3 - 9 * a * b * c + 27 * a**2 * d)) / 2
        spread = sympy.sqrt(27 * negative) * abs(leading) / 2
        first, second = (
            sympy.sign(x) * abs(x) ** sympy.Rational(1, 3)
            for x in (middle + spread, middle - spread)
        )
        height = (first - second) / (2 * sympy.sqrt(3) * abs(leading))
    real = sympy.Dummy(real=True)
    height = (height / sympy.pi).xreplace({z: real})
    if law.free_symbols:
        # Whether a point is a hard edge can depend on the symbols, as 0 is at the ratio 1.
        symbols = tuple(sympy.ordered(law.free_symbols))
        return Cases(
            sympy.Piecewise((height.xreplace({real: z}), inside), (0, True)),
            Sign(negative, "!=") | Sign(leading, "!="),
            Call.of(_density_at, law, symbols, at=[z, *symbols]),
        )
    ends = [end for s in law.spectrum.stretches() for end in (s.left, s.right)]
    hard = [(sympy.oo, sympy.Eq(z, end.point.expr())) for end in ends if (end.exponent or 0) < 0]
    bounds = [
        [c for c, edge in ((low < real, low), (real < high, high)) if edge.is_finite]
        for low, high in law.exact_support()
    ]
    inside = sympy.Or(*(sympy.And(*conditions) for conditions in bounds))
    return sympy.Piecewise(
        *hard, (height.xreplace({real: z}), inside.xreplace({real: z})), (0, True)
    )


def _density_at(law: LawBase, symbols: tuple[Symbol, ...], point: Expr, *values: Expr) -> Expr:
    if (example := law_at(law, dict(zip(symbols, values, strict=True)), closed=True)) is None:
        raise DomainError("needs parameters that its law can have")
    return substitute(_density(example), {z: point})
