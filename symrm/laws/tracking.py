"""Analytic continuation of one solution S(z) of a polynomial equation, in ball arithmetic.

A step stays within half the distance to the nearest singular point, where the Taylor series
converges. It is accepted only if the series' tail and Newton's correction are both far smaller
than the distance to any other solution, so the path cannot change sheets.
"""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from flint import acb, acb_poly, acb_series, arb
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.elimination import norm
from symrm.exact.roots import Coefficients, in_order, irreducible_roots, univariate
from symrm.exact.state import series_terms, working_bits
from symrm.laws.curve import Curve
from symrm.laws.spectrum import Point

FLOAT_BITS = 56
_MOST_LOSS = 2**16


class Cut(Point):
    """A real zero of the discriminant or of the leading coefficient."""

    def __init__(self, value: Expr, factor: Coefficients, *, simple: bool, pole: bool) -> None:
        super().__init__(value)
        self.factor = factor
        self.simple = simple  # just two sheets meet, as a square root
        self.pole = pole  # some sheet is unbounded


class Germ:
    """The solution at one point."""

    __slots__ = ("base", "bits", "clearance", "crowding", "loss", "series", "terms", "value", "z")

    def __init__(self, z: acb, value: acb, crowding: arb, bits: int, loss: int) -> None:
        self.z, self.value = z, value
        self.crowding = crowding  # at least 1/(distance to the nearest other solution)
        self.bits, self.loss = bits, loss  # the precision used, and how much of it cancelled
        self.clearance: arb | None = None
        self.series, self.terms = acb_poly([value]), 1
        self.base: Germ | None = None  # a neighbour whose series may serve the next step too


def _find_singular_points(curve: Curve) -> tuple[list[Cut], list[acb]]:
    kinds: dict[Coefficients, dict[str, bool]] = {}
    for pole, polynomial in ((False, curve.discriminant), (True, curve.coefficients[-1])):
        product, ring = norm(polynomial, curve.ring)
        if product == 0:
            raise AccuracyError("The equation has a repeated factor at these parameter values.")
        for factor, power in product.factor()[1]:
            if factor.degrees()[0] > 0:
                simple = power == 1 and not pole
                kinds[univariate(factor, ring)] = {"simple": simple, "pole": pole}
    cuts, upper = {}, []
    for factor, kind in kinds.items():
        real, above = irreducible_roots(factor)
        cuts.update({value: Cut(value, factor, **kind) for value in real})
        upper += above
    return [cuts[value] for value in in_order(cuts)], upper


class Tracker:
    """Moves along one curve. Every call must be made inside `working_bits`, which is the lock."""

    def __init__(self, curve: Curve, *, analytic_above: bool) -> None:
        """With `analytic_above`, the sheet is known to have no singular point above the axis."""
        self.curve, self._analytic_above = curve, analytic_above
        self.cuts, self.upper = _find_singular_points(curve)
        self._obstacles = list(self.cuts)

    def ignore(self, cuts: Iterable[Cut]) -> None:
        """Let steps pass these points, where only other sheets are singular."""
        ignored = set(cuts)
        self._obstacles = [cut for cut in self._obstacles if cut not in ignored]
        self.__dict__.pop("obstacle_floats", None)

    @cached_property
    def obstacle_floats(self) -> np.ndarray:
        points = [cut.floats[0] for cut in self._obstacles] + [complex(p) for p in self.upper]
        return np.array(points, dtype=complex)

    def distance(self, z: acb, skip: Cut | None = None) -> arb:
        """Return about the distance to the nearest singular point, other than `skip`."""
        near = complex(z)
        gaps = np.abs(self.obstacle_floats - complex(near.real, abs(near.imag)))
        if skip is not None:
            gaps[self._obstacles.index(skip)] = math.inf
        nearest, blur = float(gaps.min(initial=math.inf)), 1e-9 * abs(near) + 1e-300
        if nearest == math.inf:
            return (abs(z) + (near == 0)).mid()
        if nearest > blur:
            return arb(nearest)
        mirrored = z if near.imag >= 0 else z.conjugate(exact=True)
        distances = []
        for index in np.flatnonzero(gaps <= 2 * blur).tolist():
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
                noise = step.rad() * crowding
                if taylor[0].rel_accuracy_bits() < 16 or not noise < 1e-3:
                    if loss > 8 * accuracy + 4096:
                        return None  # a multiple root
                    loss = 2 * loss + 64
                    continue
                # Smale's test: Newton's method converges quadratically from here.
                if not step.abs_upper() * crowding < 0.08:
                    return None
                value = (guess - step).mid()
                if polynomial[0].contains(0) and value.abs_upper() * crowding < 0.08:
                    return Germ(z, acb(0), crowding, bits, loss)
                # A solution that is this near the axis is its own mirror image.
                if z.imag.is_zero() and abs(value.imag) * crowding < 0.2:
                    value = acb(value.real)
                slope = polynomial.derivative()
                for _ in range(40):
                    size = value.abs_upper()
                    scale = size if size * crowding < 1 else 1 / crowding
                    tolerance = scale * _power_of_two(-accuracy)
                    if not step.rad() < tolerance:
                        break
                    if step.abs_upper() ** 2 * crowding < tolerance:
                        excess = _log2(step.rad() / tolerance) if tolerance > 0 else 0
                        return Germ(z, value, crowding, bits, max(0, bits - accuracy + excess - 8))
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
                    correction = acb_series(value.coeffs()[known:], prec=known) / slope
                    germ.series -= acb_poly([c.mid() for c in correction.coeffs()]).left_shift(
                        known
                    )
                    germ.terms = 2 * known
            germ.base = None
        return germ.series

    def _step(self, base: Germ, z: acb, accuracy: int) -> Germ | None:
        offset = z - base.z
        length, terms = offset.abs_upper(), max(base.terms, 8)
        while True:
            series = self.expand(base, terms)
            tail = (abs(series[terms - 2]) + abs(series[terms - 1]) * length) * length ** (
                terms - 2
            )
            if tail * base.crowding < 0.1:
                with working_bits(base.bits):
                    guess = series(z - base.z).mid()
                germ = self.settle(z, guess, accuracy, base.loss)
                if germ is not None and tail * germ.crowding < 0.2:
                    germ.base = base
                    return germ
            if terms >= 64:
                return None
            terms *= 2

    def march(self, germ: Germ, z: acb, accuracy: int = FLOAT_BITS) -> Germ:
        """Continue along the straight line to z, which must miss the singular points."""
        base = germ.base
        if base is not None and (z - base.z).abs_upper() * 2 <= self.clearance(base):
            found = self._step(base, z, accuracy)
            if found is not None:
                return found
        share = 0.5
        while share > 1e-4:
            remaining, clearance = (z - germ.z).abs_upper(), self.clearance(germ)
            if remaining <= clearance * _power_of_two(-accuracy - 8):
                # As good as there; z itself may be a point where two sheets cross.
                return self.settle(germ.z, germ.value, accuracy, germ.loss) or germ
            stride = (clearance * share).mid()
            if remaining <= stride and share == 0.5:
                found = self._step(germ, z, accuracy)
                if found is not None:
                    return found
            else:
                stride = min(stride, (remaining * (2 * share)).mid() * 0.999)
                with working_bits(64 + max(0, _log2(germ.z.abs_upper() / stride))):
                    waypoint = (germ.z + (z - germ.z) * (stride / remaining)).mid()
                found = self._step(germ, waypoint, FLOAT_BITS)
            germ, share = (germ, share / 2) if found is None else (found, min(0.5, 2 * share))
            if not self.clearance(germ) > _power_of_two(-_MOST_LOSS // 4):
                break
        raise AccuracyError(f"The solution could not be followed to z = {complex(z)}.")

    def reach(self, germ: Germ, z: acb, accuracy: int = FLOAT_BITS) -> Germ:
        """Continue to z through the closed upper half-plane."""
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


def _power_of_two(exponent: int) -> arb:
    return arb((1, exponent))


def _log2(size: arb) -> int:
    """Return about the binary logarithm, also outside the range of floats."""
    mantissa, exponent = size.mid().man_exp()
    return int(exponent) + mantissa.bit_length() if mantissa else -(2**20)
