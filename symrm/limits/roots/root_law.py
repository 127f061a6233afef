"""The law of the square root of a positive variable."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import sympy
from flint import acb, arb
from sympy import Expr, Symbol

from symrm.errors import NoEquationError, NotALawError
from symrm.exact.balls import to_arb
from symrm.exact.budgets import WITHIN_LIMITS
from symrm.exact.expressions import square_root
from symrm.exact.numbers import require_numeric
from symrm.exact.precise import ComputedReal
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.exact.symbols import S, z
from symrm.laws import Discrete, Law
from symrm.laws.engine import (
    Work,
    unbounded_work,
)
from symrm.laws.operations.components import changed_variables
from symrm.laws.points import merged
from symrm.laws.series import require_moments
from symrm.laws.value import VARIABLE, substituted
from symrm.limits.functions.tied.rational import is_hard, rational_power
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.functions.reading import as_formula
from symrm.progress import progress
from symrm.spectra.curves.curve import Curve
from symrm.spectra.spectrum import End, Point, Spectrum, Stretch

_FEW_ATOMS = 64  # the exact roots of more take seconds, and z·S(z²) needs none of them
_FAR = 60  # past this distance in log z from the law, the rule in floats would overflow
_ZERO_DISTANCE = 28  # stands in for z = 0: what lies below e**-28 is lost in a float's rounding
_NATS = 0.7  # in a bit: log 2, rounded up
# The trapezoid rule errs by exp(−2πd/step) in a strip of half-width d. Here d is just under π/4.
_STRIP = 4.5
_FLOAT_BITS, _ACCURACY = 48, 1e-10  # of the rule in floats, and what is promised with it
_CHUNK = 256  # points at a time, which keeps their kernel in the cache


def root_law(law: Law, *, signed: bool = False) -> Law:
    """Return the law of √t; or, if `signed`, that of ±√t, which has an equation if t has."""
    if law.is_nonnegative() is False:
        raise NotALawError(f"A square root needs a law on [0, ∞), but got {law!r}.")
    root = RootLaw(law, signed)
    is_list = isinstance(law, Discrete) and (not signed or len(law.atom_arrays[0]) <= _FEW_ATOMS)
    return Discrete(root.exact_atoms) if is_list else root


class RootLaw(Law):
    def __init__(self, law: Law, signed: bool) -> None:
        self.law, self.signed = law, signed

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.law, self.signed

    @property
    def _name(self) -> str:
        return "signed_sqrt" if self.signed else "sqrt"

    @property
    def _shown(self) -> tuple[Any, ...]:
        return (self.law,)

    def _substitute(self, values: Mapping[Symbol, Expr]) -> Law:
        return root_law(substituted(self.law, values), signed=self.signed)

    @property
    def _parts(self) -> tuple[Law, ...]:
        return (self.law,) if self.signed else ()

    def _equation_work(self) -> Work:
        return Work() if self.signed else unbounded_work("would need square roots that pair off")

    def _find_curve(self) -> Curve:
        if not self.signed:
            raise NoEquationError(
                f"The transform of {self!r} is not algebraic, though its density may be. Its "
                f"density, support and transforms work all the same."
            )
        return changed_variables(self, self.law, z**2, S / z)

    def _numerical(self) -> Spectrum:
        return _RootSpectrum(self.law, self.signed)

    def exact_moments(self, count: int) -> list[Expr]:
        even = self.law.exact_moments(count // 2) if count > 1 else []
        if self.signed:
            return [sympy.S.Zero if k % 2 else even[k // 2 - 1] for k in range(1, count + 1)]
        require_numeric(self.free_symbols, "An odd moment of a square root")
        require_moments(self, count)
        return [self._odd_moment(k) if k % 2 else even[k // 2 - 1] for k in range(1, count + 1)]

    def _odd_moment(self, order: int) -> Expr:
        if self.spectrum.has_digits:
            return ComputedReal(_integrated_moment, self, order)
        return sympy.Float(self.expect(lambda t: t**order), 12)

    def _find_atoms(self) -> dict[Expr, Expr]:
        atoms = [(square_root(t), mass) for t, mass in self.law.exact_atoms.items()]
        if self.signed:
            atoms = [(x, mass / 2) for root, mass in atoms for x in (root, -root)]
        return merged(atoms)

    def is_nonnegative(self) -> bool | None:
        return not self.signed

    def pushforward(self, f: Callable[[Expr], Any] | Expr) -> Law:
        value = as_formula(f, VARIABLE, "pushforward")
        of_square = value.xreplace({VARIABLE: sympy.sqrt(VARIABLE)})
        is_even = all(x.is_rational_function(VARIABLE) for x in (value, of_square))
        if is_even and self.law.is_nonnegative():  # then no root of an atom is needed
            return self.law.pushforward(sympy.Lambda(VARIABLE, of_square))
        return super().pushforward(f)


def _integrated_moment(root: RootLaw, order: int) -> arb:
    """Integrate t^(k + 1/2) against the law, with √t as a sum of multiples of t/(t + shift)."""
    law, bits, power = root.law, current_bits(), order // 2 + 1
    moments = [sympy.S.One, *(law.exact_moments(power - 1) if power > 1 else [])]
    size, total = _typical_root(law) ** 2, arb(0)
    for weight, shift in _resolvent_rule(law, bits):
        lost = max(float((shift / size).log_base(2)), 0)
        with working_bits(bits + 32 + int(power * lost)):
            point = (-shift).mid()
            value = law.spectrum.precise_transform(acb(point)).real.mid()
            for moment in moments:  # ∫ t^(j + 1)/(t − z) = m_j + z ∫ t^j/(t − z)
                value = to_arb(moment) + point * value
            total += weight * value
    return total.mid() * arb(1, arb(2) ** (12 - bits))


def _resolvent_rule(law: Law, bits: int) -> list[tuple[arb, arb]]:
    """Return weights and shifts with √t = Σ weight·t/(t + shift) on the support."""
    if not is_hard(law):
        fewest = partial(rational_power, law, sympy.S.Half, bits, through_zero=True)
        if (function := WITHIN_LIMITS.attempt(fewest)) is not None:
            return [(to_arb(-weight / shift), to_arb(shift)) for weight, shift in function.terms]
    # The trapezoid rule in log s for √t = (2/π) ∫ t/(t + s²) ds.
    centre, step = arb(_typical_root(law)), math.pi**2 / (_NATS * bits)
    count = int(_NATS * bits / step)
    nodes = (centre * (k * arb(step)).exp() for k in range(-count, count + 1))
    return [(2 * step * s / arb.pi(), s * s) for s in nodes]


def _typical_root(law: Law) -> float:
    return math.sqrt(law.ppf((1 + float(law.mass_at_zero())) / 2))


class _RootSpectrum(Spectrum):
    """The signed root has the transform z·S(z²), and the positive root has S_+.

    S_+(z) − S_+(−z) is 2z·S(z²).
    For Re z >= 0, S_+(−z) = (2/π) ∫ S(−s²) s²/(s² + z²) ds along a ray.
    """

    def __init__(self, law: Law, signed: bool) -> None:
        self._law, self._base, self._signed = law, law.spectrum, signed
        self.accuracy, self.has_digits = _ACCURACY, self._base.has_digits
        self._squares: dict[Point, Point] = {}
        self._rays: dict[int, tuple[ComplexArray, ComplexArray]] = {}
        self._rules: dict[tuple[int, int], list[tuple[acb, acb]]] = {}

    @cached_property
    def _centre(self) -> float:
        return _typical_root(self._law)

    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        # By symmetry, work in the first quadrant.
        left = z.real < 0
        w = np.abs(z.real) + 1j * z.imag
        values, slopes = np.zeros_like(z), np.zeros_like(z)
        if (wanted := ~left | self._signed).any():
            own = w[wanted]
            square, slope = self._base.transform(own * own)
            weight = 1 if self._signed else 2
            values[wanted], slopes[wanted] = (
                weight * own * square,
                weight * (square + 2 * own**2 * slope),
            )
        if self._signed:
            return np.where(left, -values.conj(), values), np.where(left, slopes.conj(), slopes)
        with np.errstate(divide="ignore"):
            distances = np.where(w == 0, _ZERO_DISTANCE, np.abs(np.log(np.abs(w) / self._centre)))
        nodes, weights = self._ray(self._reach(distances[distances <= _FAR].max(initial=0)))
        for start in range(0, len(z), _CHUNK):
            part = slice(start, start + _CHUNK)
            kernel = 1 / (nodes**2 + w[part, None] ** 2)
            own, slope = kernel @ weights, -2 * w[part] * (kernel**2 @ weights)
            on_axis = w[part].imag == 0
            own.imag[on_axis] = slope.imag[on_axis] = 0
            values[part] += own
            slopes[part] += slope
        values = np.where(left, values.conj(), values)
        slopes = np.where(left, -slopes.conj(), slopes)
        if not z.all() and any(s.left.point.value == 0 == s.left.exponent for s in self._stretches):
            values[z == 0] = complex(math.inf, math.inf)  # a jump of the density gives a logarithm
        for index in np.flatnonzero(distances > _FAR):
            with working_bits(120):
                point = acb(z[index])
                value, step = self.precise_transform(point), abs(point).mid() / 2**56
                values[index] = complex(value)
                slopes[index] = complex((self.precise_transform(point + step) - value) / step)
        return values, slopes

    def _reach(self, distance: float) -> int:
        return 4 * math.ceil((max(distance, self._spread) + 3) / 4)

    def _ray(self, reach: int) -> tuple[ComplexArray, ComplexArray]:
        if reach not in self._rays:
            nodes, lengths = np.array(self._nodes(_FLOAT_BITS, reach), complex).T
            values = self._base.transform((-(nodes**2)).conj())[0].conj()
            self._rays[reach] = nodes, values * lengths * nodes**2
        return self._rays[reach]

    def precise_transform(self, z: acb) -> acb:
        bits, left = current_bits(), z.real.mid() < 0
        with working_bits(2 * bits + 32):
            w = acb(abs(z.real.mid()), z.imag.mid())
            square = (w * w).mid()
        value = acb(0) if left and not self._signed else w * self._base.precise_transform(square)
        if self._signed:
            return -value.conjugate() if left else value
        distance = abs(float((abs(w) / self._centre).log())) if w != 0 else bits / 2
        rule = self._precise_rule(64 * math.ceil(bits / 64), self._reach(distance))
        total = sum(weight / (node + square) for node, weight in rule)
        total = acb(total.real) if w.imag == 0 else total
        return total.conjugate() if left else 2 * value + total

    @cached_property
    def _spread(self) -> float:
        """How far in log s the singular points of the law lie from its centre."""
        ends = [end for stretch in self._base.stretches() for end in (stretch.left, stretch.right)]
        points = [*map(float, self._law.exact_atoms), *(end.point.floats[0] for end in ends)]
        return max(
            (abs(math.log(x) / 2 - math.log(self._centre)) for x in points if 0 < x < math.inf),
            default=0,
        )

    def _nodes(self, bits: int, reach: int) -> list[tuple[acb, acb]]:
        """Return s and (2/π) ds for the trapezoid rule in u, with log s ≈ u, from far to near.

        The ray is the one furthest from the cut and the poles. Past `reach` the integrand follows a
        power law, so there log s may grow exponentially.
        """
        ends = [end for s in self._base.stretches() for end in (s.left, s.right)]
        depth = _NATS * bits + 8
        start = reach if all(end.exponent is not None for end in ends) else reach + depth
        # Towards 0 the integrand falls like s³ in a gap, and at least like s otherwise.
        is_gap = self._law.mass_at_zero() == 0 and all(end.point.value != 0 for end in ends)
        step, nodes = _STRIP / depth, []
        count = int((start + math.log(depth + reach)) / step) + 1
        with working_bits(bits + 16):
            for index in range(count, -count - 1, -1):
                u = index * arb(step)
                up, down = (u - start).exp(), (-u - start).exp()
                if down - u > reach + depth / (3 if is_gap else 1):
                    break
                s = acb(u + up - down, arb.pi() / 4).exp() * self._centre
                nodes.append((s, 2 / arb.pi() * step * (1 + up + down) * s))
        return nodes

    def _precise_rule(self, bits: int, reach: int) -> list[tuple[acb, acb]]:
        """Return s² and the weight at each node."""
        for (own_bits, own_reach), rule in list(self._rules.items()):
            if own_bits >= bits and own_reach >= reach:
                return rule
        rule = []
        with working_bits(bits + 16):
            for s, length in progress(self._nodes(bits, reach), "Square root"):
                value = self._base.precise_transform((-s * s).conjugate().mid()).conjugate()
                rule.append((s * s, value.mid() * length * s * s))
        self._rules[bits, reach] = rule
        return rule

    @cached_property
    def _stretches(self) -> list[Stretch]:
        points: dict[Any, Point] = {}

        def moved(end: End, side: int) -> End:
            value, exponent = end.point.expr(), end.exponent
            key = end.point, side if value != 0 else 0
            if key not in points:
                root = sympy.sqrtdenest(sympy.sqrt(value)) if value.is_finite else value
                points[key] = Point(side * root)
                self._squares[points[key]] = end.point
            if exponent is not None and (value == 0 or not value.is_finite):
                exponent = 2 * exponent + Fraction(1 if value == 0 else -1)
            return replace(end, point=points[key], exponent=exponent)

        own = self._base.stretches()
        mirrored = [Stretch(moved(s.right, -1), moved(s.left, -1)) for s in own[::-1]]
        return mirrored * self._signed + [Stretch(moved(s.left, 1), moved(s.right, 1)) for s in own]

    def stretches(self) -> Sequence[Stretch]:
        return self._stretches

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        square, centre = self._squares.get(origin) or Point(origin.value**2), origin.floats[0]
        values = self._base.density(square, offsets * (2 * centre + offsets))
        return values * np.abs(centre + offsets) * (1 if self._signed else 2)
