"""Analytic continuation of one solution S(z) of a polynomial equation, in ball arithmetic.

A step stays well within the distance to the nearest singular point, where the Taylor series
converges. It is accepted only if the series' tail and Newton's correction are both far smaller
than the distance to any other solution, so the path cannot change sheets.
"""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np
from flint import acb, acb_poly, acb_series, arb
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.roots import Coefficients, in_order, irreducible_roots
from symrm.exact.state import series_terms, working_bits
from symrm.spectra.curves.curve import Curve
from symrm.spectra.spectrum import Point

FLOAT_BITS = 56
_MOST_LOSS = 2**16  # bits lost to cancellation
_SLOPE_BITS = 16  # that the equation's derivative by S must keep

# Shares of the distance to the next solution.
_NOISE = arb(0.001)  # the rounding of a Newton step
_CLOSE = arb(0.08)  # a step, for Smale's test: α = step·crowding is about half his bound of 0.157
_MIRROR = arb(0.2)  # a solution this near the axis is nearer its mirror image than any other

_FLOAT_DISTANCE = 1e-9  # a smaller distance, beside |z|, is measured in balls
_LEAST_FLOAT = 1e-300
_LONGEST = 0.75  # step, over the radius of convergence: the tail is then thrice its last term
_SHORT_OF_END = 0.999  # a waypoint must not be the end, which failed
_STEEPEST_CUT = 1e-6  # the factor by which a failed step shrinks, at most


class RealSingularity(Point):
    """A real zero of the discriminant or of the leading coefficient."""

    def __init__(self, value: Expr, factor: Coefficients, *, simple: bool, pole: bool) -> None:
        super().__init__(value)
        self.factor = factor
        self.simple = simple  # just two sheets meet, as a square root
        self.pole = pole  # some sheet is unbounded


class Germ:
    """The solution at one point, with as much of its Taylor series as has been needed."""

    __slots__ = ("base", "bits", "clearance", "crowding", "loss", "series", "terms", "value", "z")

    def __init__(self, z: acb, value: acb, crowding: arb, bits: int, loss: int) -> None:
        self.z, self.value = z, value
        self.crowding = crowding  # at least 1/(distance to the nearest other solution)
        self.bits, self.loss = bits, loss  # the precision used, and how much of it cancelled
        self.clearance: arb | None = None
        self.series, self.terms = acb_poly([value]), 1
        self.base: Germ | None = None  # a neighbour whose series may serve the next step too


def _find_singular_points(curve: Curve) -> tuple[list[RealSingularity], list[acb]]:
    singularities, upper = {}, []
    for factor, kind in curve.singular_factors.items():
        real, above = irreducible_roots(factor)
        singularities.update({value: RealSingularity(value, factor, **kind) for value in real})
        upper += above
    return [singularities[value] for value in in_order(singularities)], upper


class Tracker:
    """Moves along one curve. Every call must be made inside `working_bits`, which is the lock."""

    def __init__(self, curve: Curve, *, analytic_above: bool) -> None:
        """With `analytic_above`, the sheet is known to have no singular point above the axis."""
        self.curve, self._analytic_above = curve, analytic_above
        self.on_axis, self.upper = _find_singular_points(curve)
        self._obstacles = list(self.on_axis)
        self._set_floats()

    def ignore(self, singularities: Iterable[RealSingularity]) -> None:
        """Let steps pass these points, where only other sheets are singular."""
        ignored = set(singularities)
        self._obstacles = [
            singularity for singularity in self._obstacles if singularity not in ignored
        ]
        self._set_floats()

    def _set_floats(self) -> None:
        self._floats = [singularity.floats[0] for singularity in self._obstacles] + list(
            map(complex, self.upper)
        )
        self.obstacle_floats = np.array(self._floats, dtype=complex)

    def distance(self, z: acb) -> arb:
        """Return about the distance to the nearest singular point."""
        near = complex(z)
        near = near if near.imag >= 0 else near.conjugate()
        gaps = [abs(obstacle - near) for obstacle in self._floats]
        nearest, rounding = min(gaps, default=math.inf), _FLOAT_DISTANCE * abs(near) + _LEAST_FLOAT
        if nearest == math.inf:
            return (abs(z) + (near == 0)).mid()
        if nearest > rounding:
            return arb(nearest)
        mirrored = z if z.imag >= 0 else z.conjugate(exact=True)
        distances = []
        for index in (index for index, gap in enumerate(gaps) if gap <= 2 * rounding):
            if index >= len(self._obstacles):
                distances.append((self.upper[index - len(self._obstacles)] - mirrored).abs_lower())
                continue
            for bits in (128, 512, 2048, 8192, _MOST_LOSS):
                with working_bits(bits):
                    difference = z - self._obstacles[index].ball()
                    if difference.rel_accuracy_bits() > 8:
                        break
            distances.append(difference.abs_lower())
        return min(distances)

    def clearance(self, germ: Germ) -> arb:
        """Return a radius within which the germ's series converges."""
        if germ.clearance is None:
            distance = self.distance(germ.z)
            germ.clearance = max(distance, germ.z.imag) if self._analytic_above else distance
        return germ.clearance

    def settle(self, z: acb, guess: acb, accuracy: int, loss: int = 0) -> Germ | None:
        """Return the solution next to the guess, or None unless one is clearly the nearest."""
        while loss < _MOST_LOSS:
            bits = (accuracy + loss + 87) // 64 * 64
            with working_bits(bits):
                polynomial = acb_poly([row(z) for row in self.curve.rows(bits)])
                residual, *taylor = polynomial(acb_poly([guess, 1])).coeffs() or [acb(0)]
                if not taylor or taylor[0].is_zero():
                    return None
                step = residual / taylor[0]
                crowding = acb_poly(taylor[::-1]).root_bound() if taylor[1:] else arb(0)
                if (
                    taylor[0].rel_accuracy_bits() < _SLOPE_BITS
                    or not step.rad() * crowding < _NOISE
                ):
                    if loss > 8 * accuracy + 4096:
                        return None  # a multiple root
                    loss = 2 * loss + 64
                    continue
                # Smale's test: Newton's method converges quadratically from here.
                if not step.abs_upper() * crowding < _CLOSE:
                    return None
                value = (guess - step).mid()
                isolation = value.abs_upper() * crowding
                if isolation < _CLOSE and polynomial[0].contains(0):
                    return Germ(z, acb(0), crowding, bits, loss)
                # A solution that is this near the axis is its own mirror image.
                if z.imag.is_zero() and abs(value.imag) * crowding < _MIRROR:
                    value = acb(value.real)
                slope, relative = polynomial.derivative(), _power_of_two(-accuracy)
                tolerance = relative / crowding if isolation > 1 else None
                for _ in range(40):
                    allowed = value.abs_upper() * relative if tolerance is None else tolerance
                    length = step.abs_upper()
                    if not (noise := step.rad()) < allowed:
                        break
                    if length * length * crowding < allowed:
                        spare = loss and noise < allowed * _power_of_two(-80)
                        return Germ(z, value, crowding, bits, loss - 64 if spare else loss)
                    step = polynomial(value) / slope(value)
                    value = (value - step).mid()
                guess, loss = value, 2 * loss + 64
        raise AccuracyError("The equation could not be solved, even with thousands of digits.")

    def expand(self, germ: Germ, terms: int) -> acb_poly:
        """Return the Taylor polynomial with at least this many terms, by Newton's doubling."""
        if germ.terms < terms:
            with working_bits(germ.bits), series_terms(2 * terms):
                shift = acb_poly([germ.z, 1])
                rows = [row(shift) for row in self.curve.rows(germ.bits)]
                while (known := germ.terms) < terms:
                    solution = acb_series(germ.series, prec=2 * known)
                    value, slope = acb_series(rows[-1], prec=2 * known), acb_series([], prec=known)
                    for row in rows[-2::-1]:
                        slope = slope * solution + value
                        value = value * solution + acb_series(row, prec=2 * known)
                    if slope[0].rel_accuracy_bits() < _SLOPE_BITS:  # the shift cancelled more
                        return self._expand_with_more_bits(germ, terms)
                    correction = acb_series(value.coeffs()[known:], prec=known) / slope
                    germ.series -= acb_poly([c.mid() for c in correction.coeffs()]).left_shift(
                        known
                    )
                    germ.terms = 2 * known
            germ.base = None
        return germ.series

    def _expand_with_more_bits(self, germ: Germ, terms: int) -> acb_poly:
        if germ.bits > _MOST_LOSS:
            raise AccuracyError(f"The solution has no series at z = {complex(germ.z)}.")
        germ.bits, germ.loss = 2 * germ.bits, germ.loss + germ.bits
        return self.expand(germ, terms)

    def _predict(self, base: Germ, z: acb, terms: int) -> tuple[acb, arb]:
        """Return the value that the series gives at z, and about its error."""
        series = self.expand(base, terms)
        with working_bits(base.bits):
            offset = z - base.z
            guess, error = _sum_and_tail(series, terms, offset)
            if error * base.crowding < _CLOSE or base.value.is_zero():
                return guess, error
            # Far out, and near an atom, 1/S is much closer to a polynomial than S is.
            with series_terms(terms):
                inverse = acb_poly(acb_series(series, prec=terms).inv().coeffs())
            reciprocal, other = _sum_and_tail(inverse, terms, offset)
            other = other / reciprocal.abs_lower() ** 2
            return ((1 / reciprocal).mid(), other) if other < error else (guess, error)

    def _step(self, base: Germ, z: acb, accuracy: int) -> Germ | None:
        terms = max(base.terms, 8)
        while terms <= 64:
            guess, error = self._predict(base, z, terms)
            if error * base.crowding < _CLOSE:
                germ = self.settle(z, guess, accuracy, base.loss)
                if germ is not None and error * germ.crowding < _MIRROR:
                    germ.base = base
                    return germ
            terms *= 2
        return None

    def step_beside(self, germ: Germ, z: acb, accuracy: int = FLOAT_BITS) -> Germ | None:
        """Return the germ at z if the series that led to this germ reaches there too."""
        base = germ.base
        if base is not None and (z - base.z).abs_upper() * 2 <= self.clearance(base):
            return self._step(base, z, accuracy)
        return None

    def march(self, germ: Germ, z: acb, accuracy: int = FLOAT_BITS) -> Germ:
        """Continue along the straight line to z, which must miss the singular points."""
        share = _LONGEST
        while share > _LEAST_FLOAT:
            remaining, clearance = (z - germ.z).abs_upper(), self.clearance(germ)
            if remaining <= clearance * _power_of_two(-accuracy - 8):
                # As good as there; z itself may be a point where two sheets cross.
                settled = (self.settle(at, germ.value, accuracy, germ.loss) for at in (z, germ.z))
                return next(filter(None, settled), germ)
            stride = (clearance * share).mid()
            if remaining <= stride and share == _LONGEST:
                found = self._step(germ, z, accuracy)
                if found is not None:
                    return found
            else:
                stride = min(stride, (remaining * (share / _LONGEST)).mid() * _SHORT_OF_END)
                with working_bits(64 + max(0, _log2(germ.z.abs_upper() / stride))):
                    waypoint = (germ.z + (z - germ.z) * (stride / remaining)).mid()
                found = self._step(germ, waypoint, FLOAT_BITS)
            # Beside a point where two sheets cross, the first steps have to be very short.
            shorter = share * max(min(0.5, 16 * share), _STEEPEST_CUT)
            germ, share = (germ, shorter) if found is None else (found, min(_LONGEST, 2 * share))
            if not self.clearance(germ) > _power_of_two(-_MOST_LOSS // 4):
                break
        raise AccuracyError(f"The solution could not be followed to z = {complex(z)}.")

    def reach(self, germ: Germ, z: acb, accuracy: int = FLOAT_BITS) -> Germ:
        """Continue to z through the closed upper half-plane."""
        if found := self.step_beside(germ, z, accuracy):
            return found
        span = (z - germ.z).abs_upper()
        if span * 2 > self.clearance(germ) and max(z.imag, germ.z.imag) * 8 < span:
            low, high = sorted([float(z.real), float(germ.z.real)])
            floats = self.obstacle_floats[: len(self._obstacles)].real
            between = np.flatnonzero((low <= floats) & (floats <= high)).tolist()
            with working_bits(64 + max(0, _log2(z.abs_upper() / span))):
                sides = (
                    (self._obstacles[i].ball() - z.real) * (self._obstacles[i].ball() - germ.z.real)
                    for i in between
                )
                if not all(side > 0 for side in sides):
                    germ = self.march(germ, ((z + germ.z + acb(0, span)) / 2).mid())
        return self.march(germ, z, accuracy)

    def turns(self, germ: Germ, centre: acb, corners: int = 13) -> int:
        """Return how often one must go around a point to come back to the germ."""
        radius = germ.z - centre
        with working_bits(64 + max(0, _log2(centre.abs_upper() / radius.abs_upper()))):
            ring = [
                (centre + radius * acb(2 * k / corners).exp_pi_i()).mid() for k in range(1, corners)
            ]
        current = germ
        for count in range(1, self.curve.degree + 1):
            for corner in (*ring, germ.z):
                current = self.march(current, corner)
            if (current.value - germ.value).abs_upper() * germ.crowding < 0.5:
                return count
        raise AccuracyError("The sheets of the equation could not be followed around a point.")


def _sum_and_tail(series: acb_poly, terms: int, offset: acb) -> tuple[acb, arb]:
    length = offset.abs_upper()
    last = series[terms - 2].abs_upper() + series[terms - 1].abs_upper() * length
    return series(offset).mid(), last * length ** (terms - 2)


@cache
def _power_of_two(exponent: int) -> arb:
    return arb((1, exponent))


def _log2(size: arb) -> int:
    """Return about the binary logarithm, also outside the range of floats."""
    mantissa, exponent = size.mid().man_exp()
    return int(exponent) + mantissa.bit_length() if mantissa else -(2**20)
