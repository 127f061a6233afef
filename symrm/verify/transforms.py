"""The Stieltjes transform that an equation or a density claims."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy
from flint import acb, acb_poly
from sympy import Expr

from symrm.errors import AccuracyError, InputError
from symrm.exact.arrays import Floats
from symrm.exact.balls import to_acb
from symrm.exact.numbers import as_exact, require_numeric
from symrm.exact.state import working_bits
from symrm.exact.symbols import S, z
from symrm.numerics.arrays import ComplexArray


def as_equation(claim: Expr) -> sympy.Poly:
    """Return an expression in z and S as a polynomial with exact coefficients."""
    ours = {s: {"z": z, "S": S}[s.name] for s in claim.free_symbols if s.name in ("z", "S")}
    require_numeric(claim.free_symbols - ours.keys(), "A claim")
    exact = claim.xreplace(ours | {x: as_exact(x) for x in claim.atoms(sympy.Float)})
    polynomial = sympy.together(exact).as_numer_denom()[0].as_poly(S, z)
    if polynomial is None or polynomial.degree(S) < 1:
        raise InputError(
            f"An equation must be a polynomial or a rational function in rm.S and rm.z, in which "
            f"S occurs, but got {str(claim)[:200]}."
        )
    return polynomial


def nearest_roots(equation: sympy.Poly, points: ComplexArray, near: ComplexArray) -> ComplexArray:
    """Return the root S of the equation, at each z, that is nearest to the sampled transform."""
    roots = []
    for point, guess in zip(points, near, strict=True):
        # Expanding around the guess, with digits to spare, leaves the wanted root as the smallest.
        with working_bits(200 + 60 * equation.total_degree()):
            coefficients = [acb(0)] * (equation.degree(S) + 1)
            for (i, j), coefficient in equation.terms():
                coefficients[i] += to_acb(coefficient) * acb(point) ** j
            shifted = acb_poly(coefficients)(acb_poly([acb(guess), abs(guess)])).coeffs()
            largest = max(abs(c).mid() for c in shifted)
            steps = np.roots([complex(c / largest) for c in reversed(shifted)])
        roots.append(guess + abs(guess) * min(steps, key=abs, default=1e9))
    return np.array(roots)


def transform_of_density(
    density: Callable[[float], Any], points: ComplexArray, values: Floats
) -> tuple[ComplexArray, float]:
    """Integrate a density of unknown support; also return the error, in units of 1/Im z.

    The sampled `values` show where to cut the line, so that no narrow part is missed.
    """
    from scipy.integrate import quad_vec

    cuts = np.quantile(values, np.linspace(0, 1, 25)) if len(values) else points.real
    width = max(np.ptp(cuts), points.imag.max())
    left, right = cuts.min() - width, cuts.max() + width

    def kernel(x: float) -> ComplexArray:
        return np.asarray(_density_at(density, x) * points.imag / (x - points), complex)

    def tails(u: float) -> ComplexArray:
        reach = width * (1 / u - 1)
        return np.asarray((kernel(left - reach) + kernel(right + reach)) * width / u**2, complex)

    # Margins beside each cut catch the edges of the support, and 0 is the usual hard edge.
    margins = np.concatenate([cuts[1:] + np.diff(cuts) / 2, cuts[:-1] - np.diff(cuts) / 2])
    inside = [x for x in np.unique([0, *cuts, *margins]) if left < x < right]
    options = {"epsabs": 1e-7, "epsrel": 0, "norm": "max", "limit": 600}
    middle, error = quad_vec(kernel, left, right, points=inside, **options)
    outer, outer_error = quad_vec(tails, 0, 1, **options)
    if not error + outer_error < 1e-3:
        raise AccuracyError(
            "The claimed density could not be integrated. Make it 0 outside its support, or give "
            "the claim as a law or an equation."
        )
    return (middle + outer) / points.imag, 1e-5 + 3 * (error + outer_error)


def _density_at(density: Callable[[Any], Any], x: float) -> float:
    """Return a density at one point. A formula that has no real value there is off its support."""
    try:
        with np.errstate(all="ignore"):
            value = density(np.float64(x))
    except (ArithmeticError, ValueError) as error:
        if isinstance(error, InputError | AccuracyError):
            raise
        return 0.0
    try:
        number = complex(np.asarray(value).item())
    except (TypeError, ValueError):
        raise InputError(
            f"A density must return one number for one point, but gave {repr(value)[:80]}."
        ) from None
    return number.real if np.isfinite(number) and not number.imag else 0.0


def density_on(density: Callable[[Any], Any], points: Floats) -> Floats:
    return np.array([_density_at(density, x) for x in points])
