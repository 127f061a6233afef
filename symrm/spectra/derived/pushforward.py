"""The spectrum of f(t), for a rational function f = P/Q.

By partial fractions, S(z) is a constant plus the sum of S₁(t)/f'(t) over the roots of P - z Q.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sympy
from flint import acb, acb_poly, arb, arb_poly
from numpy.polynomial.polynomial import polyder, polyval
from sympy import Expr, Rational

from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.precise import ComputedReal
from symrm.exact.rings import Ring, coefficients_in
from symrm.exact.roots import irreducible_roots, univariate
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.polynomial_roots import ball_roots, float_roots
from symrm.numerics.potential import Potential, log_below
from symrm.numerics.rounding import ROUNDING
from symrm.spectra.densities.cancellation import SummedSpectrum
from symrm.spectra.derived.overlay import SMOOTH, Overlay, compare, landmarks
from symrm.spectra.fixed_point.estimates import ball_transform, estimate
from symrm.spectra.spectrum import End, Estimate, Point, Spectrum, Stretch, stepping_off_the_axis
from symrm.spectra.table import DensityTable

Coefficients = tuple[Expr, ...]  # from the constant term up
_SIGN_BITS = 400  # for the sign of f' inside a stretch, which may be very short
_NO_MASS = 1e-13  # beyond a pole; so little is lost in the rounding of a potential
_UNREMARKABLE = 0.6183  # a point, or a share of an interval, at which nothing is likely to vanish
_RATE_BITS = 60  # 1/f' must be good to all of a float's digits
_PREIMAGE_BITS = 128  # beyond those that the offset needs; beside a critical point, four times all


class _Special(NamedTuple):
    """A real zero, pole or critical point of f, near which f - value has this order."""

    point: Point
    value: Expr | None  # 0 or oo; None for any other
    order: int


def _quotient(top: Coefficients, bottom: Coefficients, t: Expr) -> arb:
    numerator, denominator = (arb_poly(list(map(to_arb, side))) for side in (top, bottom))
    return numerator(to_arb(t)) / denominator(to_arb(t))


class PushforwardSpectrum(SummedSpectrum):
    def __init__(
        self, source: Spectrum, table: Callable[[], DensityTable], function: Expr, variable: Expr
    ) -> None:
        """The source's table is asked for only when the support is."""
        self._source, self._table = source, table
        self.has_digits, self.bounds_its_errors = source.has_digits, source.bounds_its_errors
        self._ring = ring = Ring([function], [variable])
        self._fraction = ring.fraction(function)
        sides = [list(map(ring.to_expr, coefficients_in(side, 0))) for side in self._fraction]
        self._degree = max(map(len, sides)) - 1
        self._top, self._bottom = (
            (*side, *[sympy.S.Zero] * (self._degree + 1 - len(side))) for side in sides
        )

    @cached_property
    def _floats(self) -> tuple[FloatArray, FloatArray]:
        return np.array(self._top, float), np.array(self._bottom, float)

    def _float_preimages(self, z: ComplexArray) -> tuple[ComplexArray, FloatArray, ComplexArray]:
        """Return the coefficients of P - z Q, the sizes of their terms, and its roots."""
        top, bottom = self._floats
        moving = (top[:, None] - bottom[:, None] * z)[..., None]  # power, point, root
        sizes = (np.abs(top)[:, None] + np.abs(bottom[:, None] * z))[..., None]
        t = float_roots(moving[..., 0].T)
        return moving, sizes, t - polyval(t, moving, False) / polyval(t, polyder(moving), False)

    def log_potential(self, z: ComplexArray) -> Potential:
        if (middle := self._between_poles) is None:
            return super().log_potential(z)
        # log(f(t) - z) changes from t = middle on as the sum of log(t - root) - log(t - pole) does.
        with np.errstate(all="ignore"):
            (moving, sizes, t), bottom = self._float_preimages(z), self._floats[1]
            slope, upper = polyval(t, polyder(moving), False), t.real + 1j * np.abs(t.imag)
            value, error = self._potential_from(middle, upper)
            value.imag *= np.sign(np.where(t.imag, t.imag, (slope * polyval(t, bottom)).real))
            t_error = ROUNDING * polyval(np.abs(t), sizes, False) + abs(polyval(t, moving, False))
            rate = estimate(self._source, upper.ravel())[0].reshape(t.shape) - 1 / (middle - upper)
            error += np.abs(t_error / slope * rate)
            poles = np.roots(bottom[::-1]) + 0j
            constant, doubt = self._potential_from(middle, poles.real + 1j * np.abs(poles.imag))
            start = np.asarray(polyval(middle, moving[..., 0]) / polyval(middle, bottom))
            start_error = ROUNDING * polyval(
                abs(middle), sizes[..., 0] / abs(polyval(middle, moving)).T
            )
            value = log_below(start) + value.sum(axis=1) - constant.real.sum()
        return Potential(value, error.sum(axis=1) + doubt.sum() + start_error)

    def _potential_from(self, middle: float, w: ComplexArray) -> Potential:
        """Return the mean of log((t - w)/(middle - w)) under the source."""
        value, error = np.full_like(w, np.nan), np.full(w.shape, np.inf)
        if (finite := np.isfinite(w)).any():
            value[finite], error[finite] = self._source.log_potential(w[finite])
        return Potential(value - log_below(middle - w), error)

    @cached_property
    def _between_poles(self) -> float | None:
        """A point that no real pole parts from any of the source's mass, if there is one."""
        poles = np.array([x.point.floats[0] for x in self._specials if x.value == sympy.oo])
        if not poles.size:
            return _UNREMARKABLE
        value, error = self._source.log_potential(poles + 0j)
        below = -value.imag / math.pi
        if not (np.minimum(below, 1 - below) + error < _NO_MASS).all():
            return None
        low, high = poles[below < 0.5].max(initial=-np.inf), poles[below > 0.5].min(initial=np.inf)
        reach = _UNREMARKABLE * min(high - low, 1 + np.abs(poles).max())
        return float(low + reach if math.isfinite(low) else high - reach)

    def estimate(self, z: ComplexArray) -> Estimate:
        return stepping_off_the_axis(self._estimate, z)

    def _estimate(self, z: ComplexArray) -> Estimate:
        (moving, sizes, t), bottom = self._float_preimages(z), self._floats[1]
        slopes, bends = polyder(moving), polyder(moving, 2)
        slope, bend = polyval(t, slopes, False), polyval(t, bends, False)
        rate = polyval(t, bottom) / slope  # 1/f'(t)
        rate_slope = (2 * polyval(t, polyder(bottom)) - bend * rate) / slope
        value, derivative, noise = (
            part.reshape(t.shape) for part in estimate(self._source, t.ravel())
        )
        # Where f falls, a point just above the axis comes from one just below it.
        falling = (t.imag == 0) & (rate.real < 0)
        value, derivative = (np.where(falling, part.conj(), part) for part in (value, derivative))
        constant = bottom[-1] / moving[-1, :, 0]
        change = derivative * rate + value * rate_slope  # of a term, in t
        t_error = ROUNDING * polyval(np.abs(t), sizes, False) + np.abs(polyval(t, moving, False))
        rate_error = ROUNDING * polyval(np.abs(t), np.abs(bottom))
        errors = (t_error * np.abs(change) + rate_error * np.abs(value)) / np.abs(slope)
        errors += np.abs(rate) * (np.abs(noise) + np.abs(value * bend / slope**2) * t_error)
        error = errors.sum(axis=1) + ROUNDING * np.abs(
            constant * sizes[-1, :, 0] / moving[-1, :, 0]
        )
        total, total_slope = (value * rate).sum(axis=1) + constant, (change * rate).sum(axis=1)
        # On the axis the density comes from the real roots alone, since the others pair off.
        on_axis, is_real = z.imag == 0, t.imag == 0
        for whole, terms in (total, value * rate), (total_slope, change * rate):
            whole.imag[on_axis] = np.where(is_real, terms.imag, 0).sum(axis=1)[on_axis]
        blur = (t_error * np.abs(change.imag) + rate_error * np.abs(value.imag)) / np.abs(slope)
        blur += np.abs(rate) * (noise.imag + np.abs(value.imag * bend / slope**2) * t_error)
        blur = np.where(is_real & (value.imag != 0), blur, 0).sum(axis=1)
        return total, total_slope + constant**2, error + 1j * np.where(on_axis, blur, error)

    def _preimages(self, z: acb) -> list[tuple[acb, acb]] | None:
        """Return each t with f(t) = z and 1/f'(t), or None if two of them meet or one is lost."""
        top, bottom = (acb_poly(list(map(to_arb, side))) for side in (self._top, self._bottom))
        moving = top - bottom * z
        roots = None if moving[self._degree].contains(0) else ball_roots(moving)
        if roots is None:
            return None
        roots = [acb(t.real) if z.imag == 0 and t.imag.contains(0) else t for t in roots]
        return [(t, bottom(t) / moving.derivative()(t)) for t in roots]

    def _ball(self, z: acb) -> acb:
        if (pairs := self._preimages(z)) is not None:
            return self._sum(z, pairs)
        # The terms are singular but their sum need not be, so it is taken from just above.
        height = (arb(1) if z == 0 else abs(z)) * arb((1, -current_bits() // 2))
        above = (z + acb(0, height)).mid()
        if (pairs := self._preimages(above)) is None:
            return acb("nan")
        total, blur = self._sum(above, pairs), arb((1, -current_bits() // 5))
        in_gap = z.imag == 0 and total.imag < abs(total) * blur
        return (acb(total.real) if in_gap else total) * arb(1, blur)

    def _sum(self, z: acb, pairs: list[tuple[acb, acb]]) -> acb:
        lead = to_arb(self._bottom[-1])
        total, in_gap = lead / (to_arb(self._top[-1]) - lead * z), z.imag == 0
        for t, rate in pairs:
            value = ball_transform(self._source, t)
            if t.imag == 0:
                in_gap &= value.imag == 0
                value = value.conjugate() if rate.real < 0 else value
            total += value * rate
        return acb(total.real) if in_gap else total

    @cached_property
    def _specials(self) -> list[_Special]:
        top, bottom = self._fraction
        turning = top.derivative(0) * bottom - top * bottom.derivative(0)
        found: dict[tuple, tuple[Expr | None, int]] = {}
        for polynomial, value, extra in (
            (turning, None, 1),
            (top, sympy.S.Zero, 0),
            (bottom, sympy.oo, 0),
        ):
            for factor, power in polynomial.factor()[1]:
                if factor.degrees()[0]:
                    found[univariate(factor, self._ring)] = value, int(power) + extra
        specials = [
            _Special(Point(root), *found[factor])
            for factor in found
            for root in irreducible_roots(factor)[0]
        ]
        return sorted(specials, key=lambda special: special.point.floats)

    def _at_infinity(self, point: Point) -> _Special:
        top, bottom = self._fraction
        if excess := top.degrees()[0] - bottom.degrees()[0]:
            return _Special(point, sympy.oo if excess > 0 else sympy.S.Zero, abs(int(excess)))
        rest = top * coefficients_in(bottom, 0)[-1] - bottom * coefficients_in(top, 0)[-1]
        return _Special(
            point, self._top[-1] / self._bottom[-1], self._degree - int(rest.degrees()[0])
        )

    def _value(self, t: Expr) -> Expr:
        if t.is_Rational:
            top, bottom = (
                sum(c * t**k for k, c in enumerate(side)) for side in (self._top, self._bottom)
            )
            return top / bottom
        return ComputedReal(_quotient, self._top, self._bottom, t)

    def _image(self, end: End, infinity: Expr) -> End:
        """Return the image of an end; a pole goes to the given infinity."""
        matches = [special for special in self._specials if not compare(special.point, end.point)]
        if not end.point.is_finite:
            matches = [self._at_infinity(end.point)]
        _, value, order = matches[0] if matches else (None, None, 1)
        value = self._value(end.point.value) if value is None else value
        point = Point(infinity if value == sympy.oo else value)
        if end.exponent is None:
            return End(point, None)
        growth = Fraction(end.exponent + (1 if end.point.is_finite else -1), order)  # of the mass
        return End(point, growth + (-1 if point.is_finite else 1), end.root * order)

    @cached_property
    def _overlay(self) -> Overlay:
        pieces = []
        for stretch in self._source.stretches():
            turns = [
                End(point, SMOOTH)
                for point, value, order in self._specials
                if (order > 1 or value == sympy.oo)
                and compare(stretch.left.point, point) < 0 < compare(stretch.right.point, point)
            ]
            for left, right in pairwise([stretch.left, *turns, stretch.right]):
                if not self._rises(left.point, right.point):
                    left, right = right, left
                pieces.append(Stretch(self._image(left, -sympy.oo), self._image(right, sympy.oo)))
        cuts = [self._value(Rational(t)) for t in landmarks([self._table()])]
        return Overlay(pieces, [Point(cut) for cut in cuts if cut.is_finite])

    def _rises(self, left: Point, right: Point) -> bool:
        with working_bits(_SIGN_BITS):
            low, high = (point.ball() if point.is_finite else None for point in (left, right))
            if low is None:
                low = arb(-1) if high is None else high - 1 - abs(high)
            t = (low + (1 + abs(low) if high is None else high - low) / arb.pi()).mid()
            top, bottom = (arb_poly(list(map(to_arb, side))) for side in (self._top, self._bottom))
            return bool(top.derivative()(t) * bottom(t) > top(t) * bottom.derivative()(t))

    def stretches(self) -> Sequence[Stretch]:
        return self._overlay.stretches

    def singularities(self, origin: Point) -> ComplexArray:
        return self._overlay.offsets_to_ends(origin)

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        requests: dict[tuple[int, Point], list[tuple[int, float, float]]] = defaultdict(list)
        for index, offset in enumerate(offsets.tolist()):
            lost = abs(math.frexp(origin.floats[0] or 1)[1] - math.frexp(offset)[1])
            for bits in _PREIMAGE_BITS + lost, 4 * (_PREIMAGE_BITS + lost):
                with working_bits(bits):
                    pairs = self._preimages(origin.plus(offset))
                    if pairs and all(rate.rel_accuracy_bits() > _RATE_BITS for _, rate in pairs):
                        break
            if not pairs:  # f takes this very value at infinity, or at a critical point elsewhere
                with working_bits(bits):
                    pairs = self._preimages(origin.plus(offset * (1 + math.ulp(1))))
            if not pairs:
                raise AccuracyError(
                    f"The preimages of {origin.plus(offset)} could not be told apart."
                )
            with working_bits(min(bits, _PREIMAGE_BITS + lost)):
                for t, rate in pairs:
                    if t.imag == 0 and (place := self._place(t.real)):
                        requests[place[:2]].append((index, place[2], abs(float(rate.real))))
        total = np.zeros_like(offsets)
        for (_, start), rows in requests.items():
            indices, distances, rates = map(np.array, zip(*rows, strict=True))
            np.add.at(total, indices, self._source.density(start, distances) * rates)
        return total

    def _place(self, t: arb) -> tuple[int, Point, float] | None:
        """Return the source's stretch that holds t, a point near t, and the offset from it."""
        rough = float(t)
        for index, stretch in enumerate(self._source.stretches()):
            ends = stretch.left.point, stretch.right.point
            if ends[0].floats[0] <= rough <= ends[1].floats[0]:
                offsets = [
                    float(t - end.ball()) if end.is_finite else -end.floats[0] for end in ends
                ]
                if offsets[0] > 0 > offsets[1]:
                    options = zip((*ends, _ZERO), (*offsets, rough), strict=True)
                    return index, *min(options, key=lambda option: abs(option[1]))
        return None


_ZERO = Point(sympy.S.Zero)
