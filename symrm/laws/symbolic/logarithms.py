"""∫ log t dμ in closed form.

L(z) = ∫ log(t − z) dμ has the derivative −S. That is elementary if z and S are rational in one
parameter u, which grows from 0 as z comes from −∞.
"""

from collections.abc import Callable

import sympy
from sympy import Expr

from symrm.exact.rings import factored, factors_of
from symrm.exact.symbols import S, z
from symrm.laws.base import LawBase

_U = sympy.Dummy("u")


def mean_logarithm(law: LawBase) -> Callable[[Expr], Expr] | None:
    """Return ∫ log t dμ, given ∫ dμ/t, for a law on (0, ∞), if that is elementary."""
    if not law.has_quick_curve:
        return None
    if law.curve.z_degree == 1:
        return _rational_in_transform(law.curve.expr)
    total = _with_one_bulk(law.curve.expr) if len(law.curve.coefficients) == 3 else None
    return None if total is None else lambda inverse: total


def _rational_in_transform(curve: Expr) -> Callable[[Expr], Expr] | None:
    """Take u = S where z = Z(S), as for sums of Wigner and Wishart matrices. By parts,

    L(0) = −1 − log S + ∫ (Z(u) + 1/u) du  from 0 to S = ∫ dμ/t.
    """
    slope, rest = sympy.Poly(curve.xreplace({S: _U}), z).all_coeffs()
    if (integral := _integral(1 / _U - rest / slope)) is None:
        return None
    return lambda inverse: _at(integral - 1 - sympy.log(_U), inverse)


def _with_one_bulk(curve: Expr) -> Expr | None:
    """Take z = m − 1/u − v·u where S has the root of Q = (z − m)² − 4v, as for an F matrix.

    Then √Q = 1/u − v·u, and L(0) = −log u + ∫ (1/u − S·dz/du) du.
    """
    a, b, c = sympy.Poly(curve, S).all_coeffs()
    factors = factors_of(b**2 - 4 * a * c)[1]
    odd = sympy.Poly(sympy.Mul(*(x for x, power in factors if power % 2 and x.has(z))), z)
    if odd.degree() != 2:
        return None
    lead, linear, last = odd.all_coeffs()
    m = factored(-linear / (2 * lead))
    v = factored((m**2 - last / lead) / 4)
    point, root = m - 1 / _U - v * _U, 1 / _U - v * _U
    content, factors = factors_of((b**2 - 4 * a * c) * lead / odd.as_expr())
    outside = sympy.sqrt(content) * sympy.Mul(*(x ** (power // 2) for x, power in factors))
    sheets = (((sign * outside * root - b) / (2 * a)).xreplace({z: point}) for sign in (1, -1))
    slopes = {x: factored(x / _U).xreplace({_U: 0}) for x in sheets}  # S ≈ −1/z ≈ u
    true = [x for x, slope in slopes.items() if not slope.has(sympy.zoo) and factored(slope) == 1]
    if len(true) != 1 or (integral := _integral(1 / _U - true[0] * root / _U)) is None:
        return None
    return _at(integral - sympy.log(_U), 2 / (m + sympy.sqrt(factored(last / lead))))


def _integral(integrand: Expr) -> Expr | None:
    """Integrate a rational function from 0 to u, if its poles are simple and rational."""
    top, bottom = (sympy.Poly(x, _U) for x in factored(integrand).as_numer_denom())
    poles = [(sympy.Poly(x, _U), k) for x, k in factors_of(bottom.as_expr())[1] if x.has(_U)]
    if any(factor.degree() > 1 or power > 1 or not factor.TC() for factor, power in poles):
        return None
    total = top.to_field().quo(bottom.to_field()).integrate().as_expr()
    for factor, _ in poles:
        pole = factored(-factor.TC() / factor.LC())
        residue = factored((top.as_expr() / bottom.diff().as_expr()).xreplace({_U: pole}))
        total += residue * sympy.log(1 - _U / pole)
    return total


def _at(total: Expr, u: Expr) -> Expr:
    terms = sympy.Add.make_args(total)
    return sympy.Add(*(sympy.together(x.xreplace({_U: u}), deep=True) for x in terms))
