"""The engine for a law with an equation: one sheet of its curve, followed down to the real axis.

S is the solution of P(z, S) = 0 with z·S → −1, continued from infinity through the upper
half-plane. The sign of Im S alone would not single it out: from degree 3 on, several solutions
share it. Sheets meet only at zeros of the discriminant, and are unbounded only at zeros of the
leading coefficient. So between two real ones the density is either 0 or analytic and positive,
one value of S tells which, and the edges and atoms are among these points.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import cast

import numpy as np
import sympy
from flint import acb, acb_poly, arb
from sympy import Expr, Rational, oo

from symrm.errors import AccuracyError
from symrm.exact.balls import to_acb, to_arb
from symrm.exact.elimination import factors_with
from symrm.exact.roots import in_radicals, irreducible_roots, univariate
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.exact.symbols import z as z_symbol
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.potential import Estimate, Potential
from symrm.numerics.scalar_roots import polynomial_root
from symrm.spectra.curves.axis import MOST_SHEETS, Axis
from symrm.spectra.curves.closed_forms import ClosedForm
from symrm.spectra.curves.curve import Curve, curve_ring, residue_polynomial
from symrm.spectra.curves.discs import Discs
from symrm.spectra.curves.tracking import FLOAT_BITS, Germ, RealSingularity, Tracker
from symrm.spectra.spectrum import End, Point, Spectrum, Stretch

_BITS = 128  # for positions and steps, enough beside the 56 of a value
_GUARD = 8  # bits
_CLOSED_FORM_ERROR = 3e-13  # relative; where a formula loses more, the curve is followed
_NEAR = 2.0**-24  # of the distance to the next singularity: S(e) + c·√(z − e) has 24 bits there

# Room for the rounding of S, in Im S ≥ Im z·|S|².
_VALUE_ROUNDING, _BOUND_ROUNDING = 1e-13, 0.999
_WHOLE = 0.02  # a slope this near a whole number has settled
_OFF_CENTRE = 1e-9  # of a loop's radius: its centre is a number that has an end of digits
_ABOVE_BOUND, _AT_BOUND = 1e-14, 1e-13  # relative errors of y·Im S, which bounds a mass from above
_ASKEW = acb(0.6, 0.8)  # a direction that no symmetry of the curve lines up with another point


class WrongSheetError(AccuracyError):
    """The sheet is not the Stieltjes transform of a probability law."""


class CurveSpectrum(Spectrum):
    accuracy = 1e-12

    def __init__(
        self,
        curve: Curve,
        far_value: Callable[[acb], acb],
        closed_form: Callable[[], ClosedForm | None] = lambda: None,
    ) -> None:
        """`far_value` gives S far above the axis. It is called only if several sheets fit there."""
        self.curve, self._far_value, self._closed_form = curve, far_value, closed_form
        with working_bits(_BITS):
            self.tracker = tracker = Tracker(curve, analytic_above=True)
            points = [acb(singularity.ball()) for singularity in tracker.on_axis]
            # A lone sheet with mass 1 has a series in 1/z, so these points enclose the support.
            self._bounded = curve.sheets_of_mass_one == 1
            points += [] if self._bounded else tracker.upper
            self._centre = (sum((p.real for p in points), arb(0)) / max(len(points), 1)).mid()
            radius = max(((p - self._centre).abs_upper() for p in points), default=arb(0))
            self._radius = radius if radius > 0 else arb(1)
        self._ramification: dict[RealSingularity, int] = {}
        self._edge_terms: dict[RealSingularity, tuple[acb, acb]] = {}
        self._axis: Axis | None = None

    def _far_germ(self, z: acb, accuracy: int) -> Germ | None:
        """Return the germ of a bounded law at a point that is far enough to tell it from −1/z."""
        distance = (z - self._centre).abs_lower()
        if not (self._bounded and distance > 3 * self._radius):
            return None
        germ = self.tracker.settle(z, (1 / (self._centre - z)).mid(), accuracy)
        error = 2 * self._radius / distance**2
        return germ if germ is not None and error * germ.crowding < 0.5 else None

    @property
    def far_point(self) -> acb:
        return acb(self._centre, self._radius * 4)

    @cached_property
    def _base_germ(self) -> Germ:
        """The germ far above the axis, from which all others are continued."""
        for attempt in range(12):
            if self._bounded:
                germ = self._far_germ(
                    acb(self._centre, self._radius * 2 ** (2 + 2**attempt)), FLOAT_BITS
                )
            else:
                with working_bits(64 * (attempt + 2)):
                    value = self._far_value(self.far_point).mid()
                    germ = self.tracker.settle(self.far_point, value, current_bits())
                    # The value is good to most of its bits; they must single out one solution.
                    if germ and not abs(value) * germ.crowding < arb(2) ** (current_bits() - 48):
                        germ = None
            if germ is not None:
                return germ
        raise AccuracyError("No sheet of the equation could be singled out far from the axis.")

    def _reach(self, start: Germ, z: acb, accuracy: int = FLOAT_BITS) -> Germ:
        germ = self.tracker.reach(start, z, accuracy)
        # Any law has Im S >= Im z·|S|², by Cauchy and Schwarz.
        size = germ.value.abs_upper()
        if (
            germ.value.imag + size * _VALUE_ROUNDING * (z.imag > 0)
            < z.imag * size**2 * _BOUND_ROUNDING
        ):
            raise WrongSheetError(
                f"At z = {complex(z):.6g} the transform is {complex(germ.value):.6g}, "
                f"which no law's can be."
            )
        return germ

    @cached_property
    def _probes(self) -> list[Germ | None]:
        """A germ in each interval between real singularities; None outside a bounded law."""
        places = [_between(*pair) for pair in pairwise(self.tracker.on_axis)]
        if not self._bounded:
            outside = [acb((self._centre + sign * 2 * self._radius).mid()) for sign in (-1, 1)]
            places = (
                [outside[0], *places, outside[1]] if self.tracker.on_axis else [acb(self._centre)]
            )
        germs, germ = [], self._base_germ
        for place in places:
            germ = self._reach(germ, place)
            germs.append(germ)
        return [None, *germs, None] if self._bounded else [*germs]

    def _bulk_probes(self) -> list[Germ | None]:
        """Return the probes, with None in each gap."""
        return [p if p and not p.value.imag.is_zero() else None for p in self._probes]

    @cached_property
    def _stretches(self) -> list[Stretch]:
        probes = self._bulk_probes()
        stretches, regular = [], []
        opened = probes[0] and self._tail(probes[0], -1)
        for singularity, (before, after) in zip(
            self.tracker.on_axis, pairwise(probes), strict=True
        ):
            ends = self._ends(singularity, before, after)
            if ends is None:
                regular += [] if singularity.pole else [singularity]
                continue
            if opened and ends[0]:
                stretches.append(Stretch(opened, ends[0]))
            opened = ends[1]
        if opened and probes[-1]:
            stretches.append(Stretch(opened, self._tail(probes[-1], 1)))
        self.tracker.ignore(regular)
        return stretches

    def stretches(self) -> Sequence[Stretch]:
        with working_bits(_BITS):
            return self._stretches

    def _ends(
        self, singularity: RealSingularity, before: Germ | None, after: Germ | None
    ) -> list[End | None] | None:
        """Return the ends on both sides of a singularity, or None if the density is smooth."""
        if before is None and after is None:
            return None
        if singularity.simple:
            self._ramification[singularity] = 2
            return (
                None
                if before and after
                else [End(singularity) if probe else None for probe in (before, after)]
            )
        room = self._room(singularity) / 4
        ends: list[End | None] = []
        for probe, direction in ((before, -1), (after, 1)):
            if probe is None:
                ends.append(None)
                continue
            germ = self._reach(probe, _beside(singularity, room * direction))
            if singularity not in self._ramification:
                self._ramification[singularity] = self.tracker.turns(
                    germ, _beside(singularity, room * _OFF_CENTRE)
                )
            places = (_beside(singularity, room * direction / 16**k) for k in range(1, 400))
            exponent = self._exponent(germ, places, self._ramification[singularity])
            if self._ramification[singularity] == 1 and exponent == 0:
                return None
            ends.append(End(singularity, exponent, self._ramification[singularity]))
        return ends

    def _tail(self, probe: Germ, direction: int) -> End:
        def place(step: int) -> acb:
            return acb((self._centre + direction * 4 * self._radius * 16**step).mid())

        germ = self._reach(probe, place(0))
        root = self.tracker.turns(germ, acb(self._centre), corners=24)
        exponent = self._exponent(germ, map(place, range(1, 400)), root)
        return End(Point(direction * oo), exponent, root)

    def _exponent(self, germ: Germ, places: Iterable[acb], root: int) -> Fraction:
        """Return the density's power, a multiple of 1/root; each place is 16 times nearer."""
        last = None
        for depth, place in enumerate(places):
            nearer = self._reach(germ, place)
            slope = root * float((germ.value.imag / nearer.value.imag).log()) / math.log(16)
            settled = round(slope) if abs(slope - round(slope)) < _WHOLE else None
            # A leading term with a tiny coefficient shows only deep down.
            if settled is not None and settled == last and depth >= (2 if root == 1 else 10):
                return Fraction(settled, root)
            germ, last = nearer, settled
        raise AccuracyError("The density's behaviour at an edge could not be determined.")

    def _room(self, singularity: RealSingularity) -> arb:
        """Return the distance from a singularity to the nearest other singular point."""
        others = [other for other in self.tracker.on_axis if other is not singularity]
        distances = [_difference(singularity, other).abs_lower() for other in others]
        distances += [(point - singularity.ball()).abs_lower() for point in self.tracker.upper]
        return min(distances, default=self._radius)

    def require_analytic(self) -> None:
        """Check what is otherwise assumed: no branch point or pole above the axis, and only
        simple poles with positive mass on it."""
        tracker = self.tracker
        with working_bits(_BITS):
            for point in sorted(tracker.upper, key=lambda point: -float(point.imag)):
                others = [
                    (point - other).abs_lower() for other in tracker.upper if other is not point
                ]
                radius = min([point.imag.abs_lower(), *others]) / 4
                try:
                    germ = self._reach(self._base_germ, (point + _ASKEW * radius).mid())
                    branched = tracker.turns(germ, point.mid()) > 1
                    self._reach(germ, (point + radius / 2**40).mid())
                except WrongSheetError:
                    raise
                except AccuracyError:  # the path ran into another one
                    branched = True
                if branched:
                    raise WrongSheetError(
                        f"The transform branches off the axis, near z = {complex(point):.6g}."
                    )
            for singularity in tracker.on_axis:
                for direction in (acb(0, 1), acb(1, 0.5), acb(-1, 0.5)) if singularity.pole else ():
                    self._reach(
                        self._base_germ,
                        _beside(singularity, self._room(singularity) / 2**64 * direction),
                    )

    def atoms(self) -> dict[Expr, Expr]:
        """Return the residues of S at its poles."""
        atoms = {}
        with working_bits(_BITS):
            for singularity in self.tracker.on_axis:
                if singularity.pole and (mass := self._mass_at(singularity)):
                    atoms[singularity.expr()] = in_radicals(mass)
        return atoms

    def _mass_at(self, singularity: RealSingularity) -> Expr | None:
        polynomial, source = self.curve.over_rationals()
        place = sympy.Add(*(c * z_symbol**k for k, c in enumerate(singularity.factor)))
        ring = curve_ring([*source.parameters, place])
        residues = residue_polynomial(ring.convert(polynomial, source), ring.fraction(place)[0])
        roots = (irreducible_roots(univariate(f, ring, 1))[0] for f in factors_with(residues, 1))
        masses = {m: to_arb(m) for found in roots for m in found if to_arb(m) > 0}
        # y·Im S(e + iy) falls to the mass at e as y falls to 0.
        germ, room, last = self._base_germ, self._room(singularity), None
        for depth in range(1, 200):
            if not masses:
                return None
            height = room / 2 ** (8 * depth)
            germ = self._reach(germ, _beside(singularity, acb(0, height), extra=FLOAT_BITS))
            bound = height * germ.value.imag
            masses = {
                m: ball for m, ball in masses.items() if not ball > bound * (1 + _ABOVE_BOUND)
            }
            near = [m for m, ball in masses.items() if bound < ball * (1 + _AT_BOUND)]
            if len(near) == 1 and near == last:
                return near[0]
            last = near
        raise AccuracyError(f"The mass at {singularity.expr()} could not be determined.")

    def germ_at(self, z: acb, accuracy: int = FLOAT_BITS) -> Germ:
        """Return the germ at a point of the closed upper half-plane, from the nearest known one."""
        starts = self._starts
        if z.imag.is_zero() and self.tracker.distance(z).is_zero():
            singularity = next(
                singularity
                for singularity in self.tracker.on_axis
                if singularity.ball().contains(z.real)
            )
            z = self._just_after(singularity, accuracy)
        start = starts[0]
        if (z - start.z).abs_upper() > self.tracker.clearance(start):
            if direct := self._far_germ(z, accuracy) or self._germ_beside_edge(z, accuracy):
                return direct
            start = min(
                starts, key=lambda g: ((z - g.z).abs_upper() / self.tracker.clearance(g)).mid()
            )
        starts[0] = self._reach(start, z, accuracy)
        return starts[0]

    def _germ_beside_edge(self, z: acb, accuracy: int) -> Germ | None:
        """Very near a square-root edge e, start from S(e) + c·√(z − e) and not from afar."""
        near = complex(z)
        for singularity, room in self._square_root_edges.items():
            if abs(near - singularity.floats[0]) < room * _NEAR:
                distance = self.tracker.distance(z)
                lost = int(float(((abs(singularity.ball()) + room) / distance).log()) / math.log(2))
                value, factor = self._at_edge(singularity)
                with working_bits(bits := (2 * lost + _BITS) // 64 * 64):
                    edge = acb(singularity.ball())
                    slope = acb_poly([row(edge) for row in self.curve.rows(bits)]).derivative()
                    # S(e) is a simple root of ∂P/∂S.
                    if (value := polynomial_root(slope, value, abs(factor) * room**0.5)) is None:
                        continue
                    term = factor * (z - edge).sqrt()
                    germ = self.tracker.settle(z, (value + term).mid(), accuracy, lost)
                    if germ and abs(germ.value - value - term) < abs(term) / 100:
                        return germ
        return None

    @cached_property
    def _square_root_edges(self) -> dict[RealSingularity, float]:
        """Each with the distance to the next singular point."""
        ends = (end.point for s in self.stretches() for end in (s.left, s.right))
        return {
            e: float(self._room(e)) for e in ends if isinstance(e, RealSingularity) and e.simple
        }

    def _at_edge(self, singularity: RealSingularity) -> tuple[acb, acb]:
        """Return S(e) and c, roughly."""
        if singularity not in self._edge_terms:
            offset = acb(0, self._square_root_edges[singularity] * _NEAR)
            germ = self._reach(self._base_germ, _beside(singularity, offset))
            factor = 2 * offset.sqrt() * self.tracker.expand(germ, 2)[1]
            self._edge_terms[singularity] = (
                (germ.value - factor * offset.sqrt()).mid(),
                factor.mid(),
            )
        return self._edge_terms[singularity]

    @cached_property
    def _starts(self) -> list[Germ]:
        """The latest germ, then some that are spread over the plane."""
        self.stretches()
        return [self._base_germ, self._base_germ, *filter(None, self._probes)]

    def _just_after(self, singularity: RealSingularity, accuracy: int) -> acb:
        """Return a point so near a singularity that a continuous S has the same value at both."""
        depth = (accuracy + _GUARD) * self._ramification.get(singularity, 1)
        return _beside(singularity, self._room(singularity) / 2**depth)

    def precise_transform(self, z: acb) -> acb:
        accuracy = current_bits()
        with working_bits(_BITS):
            return self.germ_at(z.mid(), accuracy).value

    def enclosure(self, z: Expr, bits: int) -> acb:
        self.stretches()
        for guard in (32, 256, 2048):
            with working_bits(bits + guard):
                point = to_acb(z).mid()
                # Rounding z must move it by far less than its distance to any singular point.
                rounding = point.abs_upper() / 2 ** (guard - _GUARD)
                if max(self.tracker.distance(point), point.imag) > rounding:
                    break
        with working_bits(_BITS):
            if (
                guard == 2048
                and point.imag.is_zero()
                and not self.tracker.distance(point) > rounding
            ):
                singularity = min(
                    self.tracker.on_axis,
                    key=lambda singularity: abs(singularity.ball() - point.real).mid(),
                )
                point = self._just_after(singularity, bits)
            return self.germ_at(point, bits).value

    @cached_property
    def _discs(self) -> Discs:
        self.stretches()
        return Discs(self.tracker, self.germ_at)

    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        with working_bits(_BITS):
            return self._discs(z)

    def estimate(self, z: ComplexArray) -> Estimate:
        if (form := self._closed_form()) is None:
            return super().estimate(z)
        with np.errstate(all="ignore"):
            value, slope, error = form.estimate(z)
            is_sharp = np.isfinite(slope) & (error.real <= _CLOSED_FORM_ERROR * np.abs(value))
            is_sharp &= error.imag <= _CLOSED_FORM_ERROR * value.imag
        if (rest := ~is_sharp).any():
            value[rest], slope[rest], error[rest] = super().estimate(z[rest])
        return value, slope, error

    def log_potential(self, z: ComplexArray) -> Potential:
        if (form := self._closed_form()) is None:
            return super().log_potential(z)
        with np.errstate(all="ignore"):
            value, error = form.log_potential(z)
        if (rest := ~(error < _CLOSED_FORM_ERROR)).any():
            value[rest], error[rest] = super().log_potential(z[rest])
        return Potential(value, error)

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        if not offsets.size:
            return np.empty_like(offsets)

        def track(offset: float) -> complex:
            point, starts = (centre + offset).mid(), self._starts
            starts[0] = self.tracker.step_beside(starts[0], point) or self.germ_at(point)
            if starts[0].value.imag < 0:
                raise WrongSheetError("The density is negative in places.")
            return complex(starts[0].value)

        # Enough bits to hold the smallest offset beside the origin.
        lost = math.frexp(origin.floats[0])[1] - math.frexp(np.abs(offsets).min())[1]
        with working_bits(_BITS + (max(lost, 0) + 63) // 64 * 64):
            centre = acb(origin.ball())
            if self._axis is None or self._axis.origin.value != origin.value:
                self._axis = Axis(self.tracker, origin)
            return self._axis.heights(offsets, track) / math.pi

    def swept_density(self, x: FloatArray) -> FloatArray:
        """One probe between two real singularities tells whether the points there lie in a gap."""
        ends = np.array([singularity.floats[0] for singularity in self.tracker.on_axis])
        if self.curve.degree > MOST_SHEETS or (x == ends[:, None]).any():
            return super().swept_density(x)  # at a singularity itself, the table is needed anyway
        with working_bits(_BITS):
            probes = self._bulk_probes()
            in_bulk = np.array(list(map(bool, probes)))[intervals := ends.searchsorted(x)]
            density = np.where(in_bulk, np.nan, 0)
            if not in_bulk.any():
                return density
            # Within a factor of 2 of the origin, as around 0, the offsets are exact.
            is_far = self._bounded and abs(self._centre) > 4 * self._radius
            origin = float(self._centre) if is_far else 0.0
            axis, offsets = Axis(self.tracker, Point(Rational(origin))), x[in_bulk] - origin
            known, hulls = {}, []
            for interval in sorted(set(intervals[in_bulk].tolist())):
                probe, own = cast(Germ, probes[interval]), x[intervals == interval] - origin
                known[middle := float(probe.z.real - origin)] = complex(probe.value)
                hulls += [min(own.min(), middle), middle, max(own.max(), middle)]

            def track(offset: float) -> complex:
                probe = cast(Germ, probes[index := int(ends.searchsorted(origin + offset))])
                probes[index] = germ = self._reach(probe, (acb(origin) + offset).mid())
                return complex(germ.value)

            nodes = axis.chain(np.array(hulls), np.arange(1, len(hulls)) % 3 > 0)
            if nodes is not None:
                density[in_bulk] = axis.swept_heights(offsets, nodes, track, known) / math.pi
            return density

    def singularities(self, origin: Point) -> ComplexArray:
        stretches = [(s.left.point, s.right.point) for s in self.stretches()]
        ends = {end for stretch in stretches for end in stretch}
        # Where the sheet below the axis has a pole in a gap, so has the density's continuation.
        for singularity in self.tracker.on_axis:
            if singularity.pole and not any(
                a.floats < singularity.floats < b.floats for a, b in stretches
            ):
                ends.add(singularity)
        ends.discard(origin)
        with working_bits(_BITS):
            points = [acb(_difference(end, origin)) for end in ends if end.is_finite]
            points += [point - origin.ball() for point in self.tracker.upper]
            return np.array([complex(point) for point in points], dtype=complex)


def _difference(first: Point, second: Point) -> arb:
    for bits in (_BITS, 1024, 16384):
        with working_bits(bits):
            difference = first.ball() - second.ball()
        if difference.rel_accuracy_bits() > FLOAT_BITS:
            break
    return difference


def _between(left: Point, right: Point) -> acb:
    return _beside(left, _difference(right, left) / 2)


def _beside(point: Point, offset: arb | acb, extra: int = 0) -> acb:
    """Return an exact number near point + offset."""
    lost = (point.ball().abs_upper() / offset.abs_upper() + 1).log() / math.log(2)
    with working_bits(64 + extra + int(float(lost))):
        return acb(point.ball() + offset).mid()
