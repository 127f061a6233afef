"""Rational functions at the largest real root of an equation, exactly."""

from collections.abc import Sequence
from typing import Any

import sympy
from flint import fmpz_poly
from sympy import Dummy, Expr, Lambda

from symrm.errors import UnsupportedError
from symrm.exact.elimination import factors_with
from symrm.exact.formulas.opaque import Lambdifiable
from symrm.exact.numbers import as_exact
from symrm.exact.rings import Ring, coefficients_in
from symrm.exact.roots import (
    RealRoot,
    in_order,
    in_radicals,
    irreducible_roots,
    real_roots,
    univariate,
)

_FEW_SYMBOLS = 8  # with more, even multiplying the equation out takes long
_LOW_DEGREE = 8


class LargestRoot(sympy.Function):
    """The largest real zero of a rational function, which is its argument, as a `Lambda`.

    It prints as κ of its symbols, can be differentiated and lambdified, and becomes a number as
    soon as every symbol has a value.
    """

    is_commutative = True

    @classmethod
    def eval(cls, function: Lambda) -> Expr | None:
        if function.free_symbols:
            return None
        equation = as_exact(function.expr, "A parameter of the risk", real=False)
        ring = Ring([equation], function.variables)
        factors = factors_with(ring.fraction(equation)[0], 0)
        roots = [root for f in factors for root in irreducible_roots(univariate(f, ring))[0]]
        largest = in_radicals(in_order(roots)[-1]) if roots else sympy.nan
        return sympy.N(largest) if function.has(sympy.Float) else largest

    _pythoncode = _numpycode = _lambdacode = Lambdifiable._pythoncode
    _mpmathcode = Lambdifiable._mpmathcode

    def _eval_derivative(self, symbol: Expr) -> Expr:
        (unknown,), equation = self.args[0].args
        return -(equation.diff(symbol) / equation.diff(unknown)).xreplace({unknown: self})

    def _eval_nseries(self, x: Expr, *arguments: Any, **options: Any) -> Expr:
        raise UnsupportedError(
            "A limit or a series needs a closed form, but this risk holds the root kappa. Put the "
            "value in with subs, which takes the limit at ridge 0; diff gives the further terms."
        )

    _eval_as_leading_term = _eval_nseries

    def equation(self) -> sympy.Eq:
        return sympy.Eq(self.args[0](sympy.Symbol("kappa")), 0, evaluate=False)

    def _sympystr(self, printer: Any) -> str:
        return f"kappa({', '.join(map(printer._print, sympy.ordered(self.free_symbols)))})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return r"\kappa" if exp is None else rf"\kappa^{{{exp}}}"


def at_largest_root(values: Sequence[Expr], equation: Expr, unknown: Dummy) -> list[Expr]:
    """Return rational functions of the unknown at the largest root of a rational equation."""
    if len(equation.free_symbols) <= _FEW_SYMBOLS:
        ring = Ring([equation], [unknown])
        *rest, leading = coefficients_in(ring.fraction(equation)[0], 0)
        if len(rest) <= 2:
            c, *b = (sympy.factor(ring.to_expr(part) / ring.to_expr(leading)) for part in rest)
            if not b:
                return [sympy.factor(value.xreplace({unknown: -c})) for value in values]
            root, square = Dummy(), sympy.factor(b[0] ** 2 - 4 * c)
            shifted = (value.xreplace({unknown: (root - b[0]) / 2}) for value in values)
            return [_with_one_root(value, root, square) for value in shifted]
    largest = LargestRoot(Lambda(unknown, equation))
    return [_at_root(value, unknown, largest) for value in values]


def _at_root(value: Expr, unknown: Dummy, root: Expr) -> Expr:
    """Put the root in; an algebraic number of low degree comes back as one number."""
    plain = value.xreplace({unknown: root})
    if not isinstance(root, RealRoot) or len(root.coefficients) > _LOW_DEGREE + 1:
        return plain
    ring = Ring([value], [unknown, Dummy()])
    if ring.parameters or not root.is_AlgebraicNumber:
        return plain
    (x, y), (top, bottom) = ring.context.gens(), ring.fraction(value)
    polynomial = sum((c * x**k for k, c in enumerate(root.coefficients)), 0 * x)
    norm = polynomial.resultant(y * bottom - top, 0)
    near = sympy.N(plain, 100)
    candidates = real_roots(fmpz_poly(list(univariate(norm, ring, 1))))
    return min(candidates, key=lambda candidate: abs(sympy.N(candidate, 100) - near))


def _with_one_root(value: Expr, root: Dummy, square: Expr) -> Expr:
    """Write a rational function of root = √square as a + b/√square."""
    if (radical := sympy.sqrt(square)).is_Rational:
        return sympy.factor(value.xreplace({root: radical}))
    ring = Ring([value, square], variables=[root])
    over, under = ring.fraction(square)
    parts = [coefficients_in(part, 0) for part in ring.fraction(value)]
    half = max(map(len, parts)) // 2
    (a, b), (c, d) = (
        [
            sum((x * over**k * under ** (half - k) for k, x in enumerate(part[odd::2])), 0 * over)
            for odd in (0, 1)
        ]
        for part in parts
    )
    norm = c * c * under - d * d * over

    def reduced(top: Any) -> Expr:
        common = top.gcd(norm)
        return sympy.factor(ring.to_expr(top / common) / ring.to_expr(norm / common))

    return reduced(a * c * under - b * d * over) + reduced((b * c - a * d) * over) / radical
