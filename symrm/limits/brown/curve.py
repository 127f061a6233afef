"""Measures on a curve: the image of a real law under a rational function with complex values."""

from collections.abc import Collection
from typing import Any

import numpy as np
import sympy
from numpy.polynomial import Polynomial
from sympy import Expr

from symrm.errors import UnsupportedError
from symrm.exact.numbers import require_numeric
from symrm.exact.state import cached_property
from symrm.laws import Law
from symrm.laws.value import VARIABLE
from symrm.limits.brown.measure import TURN, BrownMeasure
from symrm.matrices.scalars import conjugate
from symrm.numerics.arrays import ComplexArray, FloatArray

_ROUNDING = 1e-13  # relative; a point this near a circle lies on it


def mean_log(law: Law, polynomial: Polynomial, without: Collection[Expr] = ()) -> float:
    """Return ∫ log |p(t)| dμ(t) as a sum over the zeros of p, `without` some atoms of μ."""
    polynomial, is_left_out = polynomial.trim(), sympy.Or(*(sympy.Eq(VARIABLE, t) for t in without))
    total = np.log(abs(polynomial.coef[-1])) * float(1 - sum(law.atoms()[t] for t in without))
    for root in polynomial.roots():
        x, y = sympy.Rational(root.real), sympy.Rational(root.imag)
        logarithm = sympy.log((VARIABLE - x) ** 2 + y**2)
        total += law.expect(sympy.Piecewise((0, is_left_out), (logarithm, True))) / 2
    return float(total)


def nodes(low: float, high: float, count: int) -> FloatArray:
    """Return equal steps in t or, on an unbounded interval, in the angle of (t − i)/(t + i)."""
    if np.isfinite(high - low):
        return np.linspace(low, high, count)
    return np.tan(np.linspace(np.arctan(low), np.arctan(high), count)).clip(low, high)


class OnCurve(BrownMeasure):
    """The law of function(t), where t has the real law `law`."""

    def __init__(self, law: Law, function: Expr) -> None:
        self.law, self.function = law, function

    @property
    def has_density(self) -> bool:  # type: ignore[override]
        return bool(sum(self.law.atoms().values()) == 1)

    @property
    def kind(self) -> str:
        if not self.free_symbols and self.has_density:
            return "made of atoms"
        top, bottom = (sympy.degree(x, VARIABLE) for x in self._fraction)
        if max(top, bottom) > 1:
            return "on a curve"
        pole = sympy.roots(self._fraction[1], VARIABLE)
        return "on a line" if all(conjugate(x) == x for x in pole) else "on a circle"

    @cached_property
    def _fraction(self) -> tuple[Expr, Expr]:
        top, bottom = sympy.fraction(sympy.cancel(self.function))
        return top, bottom

    @cached_property
    def _polynomials(self) -> list[Polynomial]:
        require_numeric(self.free_symbols, "A measure on a curve")
        rows = (sympy.Poly(x, VARIABLE).all_coeffs()[::-1] for x in self._fraction)
        return [Polynomial(np.array(row, complex)) for row in rows]

    def _image(self, t: Any) -> ComplexArray:
        top, bottom = self._polynomials
        return np.asarray(top(t) / bottom(t))

    def atoms(self) -> dict[Expr, Expr]:
        images: dict[Expr, Expr] = {}
        for t, mass in self.law.atoms().items():
            point = sympy.expand(sympy.radsimp(self.function.subs(VARIABLE, t)))
            images[point] = images.get(point, 0) + mass
        return images

    def no_density(self) -> UnsupportedError:
        formula = self.function.subs(VARIABLE, sympy.Symbol("t"))
        advice = f"It is the law of {formula}, where t has the real law that is its attribute .law."
        return self.only_on_curves(self.kind, advice)

    def density(self, z: ComplexArray) -> FloatArray:
        return np.zeros(len(z))

    def density_formula(self, z: Expr) -> Expr:
        return sympy.S.Zero

    def potential(self, z: ComplexArray) -> FloatArray:
        """Factor function − z, and add up the real law's potential at its zeros and poles."""
        top, bottom = self._polynomials
        atoms, law = self.atom_arrays()[0], self.law
        values = [-np.inf if w in atoms else mean_log(law, top - w * bottom) for w in z]
        return np.array(values) - mean_log(law, bottom)

    def draws(self, count: int, rng: np.random.Generator) -> ComplexArray:
        return self._image(self.law.rvs(count, rng=rng))

    def _quotient(self, *, real_part: bool) -> tuple[Polynomial, Polynomial]:
        """Return Re f or |f|² as a quotient of real polynomials."""
        top, bottom = self._polynomials
        pairs = (top, bottom if real_part else top), (bottom, bottom)
        first, second = (Polynomial((a * Polynomial(b.coef.conj())).coef.real) for a, b in pairs)
        return first, second

    def disc_mass(self, radii: FloatArray) -> FloatArray:
        (top, bottom), (points, masses) = self._quotient(real_part=False), self.law.atom_arrays[:2]

        def mass(radius: float) -> float:
            excess = (top - (radius * (1 + _ROUNDING)) ** 2 * bottom).trim()
            cuts = np.unique([0, *excess.roots().real])  # a spare cut does no harm
            spread = self.law.cdf(cuts) - (points <= cuts[:, None]) @ masses
            middles = [2 * cuts[0] - 1, *(cuts[1:] + cuts[:-1]) / 2, 2 * cuts[-1] + 1]
            pieces = np.diff(spread, prepend=0, append=1 - masses.sum())
            return float(pieces @ (excess(np.array(middles)) <= 0) + masses @ (excess(points) <= 0))

        return np.array([mass(radius) for radius in radii])

    @cached_property
    def _intervals(self) -> FloatArray:
        require_numeric(self.free_symbols, "A measure on a curve")
        return np.array(self.law.support(), float).reshape(-1, 2)

    def boundary(self) -> list[ComplexArray]:
        curves = []
        for low, high in self._intervals:
            t = nodes(low, high, len(TURN))
            if not np.isfinite(high - low) and not np.isfinite(self._at_infinity):
                t = t[np.abs(t) < len(TURN)]  # short of the pole at ∞
            curves.append(self._image(t))
        return curves

    @cached_property
    def _at_infinity(self) -> complex:
        top, bottom = self._polynomials
        if (excess := top.degree() - bottom.degree()) > 0:
            return complex(np.inf)
        return complex(top.coef[-1] / bottom.coef[-1]) * (excess == 0)

    def _within(self, t: Any) -> FloatArray:
        low, high = self._intervals.T
        return np.asarray(t[((low <= t[:, None]) & (t[:, None] <= high)).any(axis=1)])

    def _candidates(self, *, real_part: bool) -> ComplexArray:
        """Return the points at which Re f or |f| can be largest, with ∞ if f is unbounded."""
        top, bottom = self._quotient(real_part=real_part)
        critical = (top.deriv() * bottom - top * bottom.deriv()).trim().roots().real
        ends, poles = self._intervals.ravel(), self._polynomials[1].roots()
        points = self._image(np.append(self._within(critical), ends[np.isfinite(ends)]))
        real_poles = self._within(poles.real[np.abs(poles.imag) <= _ROUNDING**0.25 * np.abs(poles)])
        exact = sympy.Poly(sympy.gcd(self._fraction[1], conjugate(self._fraction[1])), VARIABLE)
        far = [self._at_infinity] * (not np.isfinite(ends).all())
        far += [np.inf] * bool(real_poles.size and exact.degree() > 0)
        return np.concatenate([points, self.atom_arrays()[0], far])

    def spectral_radius(self) -> float:
        return float(np.abs(self._candidates(real_part=False)).max())

    def rightmost(self) -> complex:
        if not np.isfinite(points := self._candidates(real_part=True)).all():
            raise self.unbounded()
        return complex(points[points.real.argmax()])
