"""A free product of many positive factors as one system, in the logarithm of z.

The equation is that of `product_form.py`. Its logarithm is a sum in which equal factors share one
term, and the spectrum, which spans as many decades as there are factors, is of ordinary width.

As z falls from 0 to −∞, M falls from M₀, the mass off 0, to 0. The last unknown is
w = 1/M₀ − 1/M, which maps the upper half-plane to itself and keeps its digits at both ends. The
others are the points ωⱼ of the factors that are not rational.
"""

import copy
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from flint import acb, arb
from sympy import Expr

from symrm.exact.balls import to_arb
from symrm.exact.numbers import sign
from symrm.exact.state import cached_property, working_bits
from symrm.laws.product_form import ProductForm
from symrm.laws.subordination.parts import Part, as_part, has_plain_edges
from symrm.laws.subordination.stack import Stack, variable
from symrm.laws.subordination.systems import relative_potential
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.linear import with_hub
from symrm.numerics.newton.equations import FirstOrder
from symrm.numerics.newton.step import float_step
from symrm.numerics.potential import Potential, log_below
from symrm.numerics.rounding import ROUNDING, parts, spread
from symrm.spectra.fixed_point.grid import GridPoint
from symrm.spectra.fixed_point.system import System, Tails
from symrm.spectra.spectrum import End, Point

# Values of log(−w·M₀) at which the solution for z < 0 is tabulated, for first guesses and the
# first grid. They leave the mass e⁻²⁰ near 0, and 10⁵ factors have their top edge at about 12.
_LOG_W = np.arange(-20, 14.0) + math.pi / 10  # shifted off all round numbers
_LOG_OMEGA = np.arange(-70, 25, 0.5)  # the same for a factor's own ω, over its mean
_RESOLVED = 1e-11  # a smaller relative w is lost in the rounding of 1/M
_START_HEIGHT = 2.2  # of log z: above all points that are asked for, and well below the cut at π
_SHORT_STEP = 1e-8  # relative to u; its square is below rounding
_CONSTANT_BITS = 128  # for a sum of many logarithms


class LongProductSystem(System):
    """The variable is y = log z, and the value is zS = M − 1."""

    scale, has_hub, has_potential = 1.0, True, True

    def __init__(self, form: ProductForm) -> None:
        self._form, self._side = form, 1
        self.parts = [as_part(law) for law, _ in form.laws]
        self.unknowns, self._stack = len(self.parts) + 1, Stack(self.parts)
        self._exact_shares = [share for _, share in form.laws]
        self._masses = [share * (1 - law.mass_at_zero()) for law, share in form.laws]
        self._top = 1 / form.mass_off_zero()
        self._ratios, self._shares = _floats(form.linear), _floats(self._exact_shares)
        self._exact_rooms = [(_difference(self._top, ratio), e) for ratio, e in form.linear.items()]
        self._rooms = _floats(room for room, _ in self._exact_rooms)
        self._offsets = _floats(_difference(1, share * self._top) for share in self._exact_shares)
        self._exponents, self._powers = _floats(form.linear.values()), _floats(form.laws.values())
        self._means = np.array([part.centre for part in self.parts])
        self._first, self._rest = float(self._top), float(1 - self._top)
        with working_bits(_CONSTANT_BITS):
            logs = (k * arb(mean).log() for k, mean in zip(self._powers, self._means, strict=True))
            self.centre = float(sum(logs, to_arb(form.scale).log()))  # the logarithm of the mean

    def reflected(self) -> "LongProductSystem":
        """Return the system in y = −log(−z), whose real axis is the negative one of z."""
        other = copy.copy(self)
        other._side = -1
        return other

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        w, omega = u[:, -1:], u[:, :-1]
        inverse = self._first - w  # 1/M
        linear = (self._rooms - w) / inverse  # 1 − γM
        # log z − centre = log(−1/M) + Σ e·log(1 − γM) + Σ k·log(−hⱼ/meanⱼ), by the half-planes.
        bases, exponents = np.hstack([inverse, linear]), np.append(1, self._exponents)
        # Relative errors. Those of Im keep their digits where w is nearly real.
        own = spread(ROUNDING * (self._first + parts(inverse)), 1 / inverse)
        errors = spread(
            ROUNDING * (self._rooms + 2 * parts(self._rooms - w)), 1 / (self._rooms - w)
        )
        errors = np.hstack([own, errors + own])
        slope = -(1 + (self._ratios / (self._rooms - w)) @ self._exponents) / inverse[:, 0]
        diagonal = row = residuals = noises = omega
        if self.parts:
            shift = self._stack.shifts(omega)
            bases = np.hstack([bases, -shift.value / self._means])
            exponents = np.append(exponents, self._powers)
            errors = np.hstack([errors, spread(shift.noise, 1 / shift.value)])
            row = self._powers * shift.partials / shift.value
            # Each ωⱼ has 1 − 1/Mⱼ = −ωⱼ/hⱼ.
            ratio, target = -variable(omega) / shift, self._offsets + self._shares * w
            diagonal, residuals = self._means * ratio.partials, self._means * (ratio.value - target)
            noises = self._means * (
                ratio.noise + 2 * ROUNDING * (parts(target) + abs(self._offsets))
            )
        negative = bases.real < 0
        logs = np.log(np.where(negative, -bases, bases))
        half_turns = (self._side > 0) - negative @ exponents
        miss = logs @ exponents + (self.centre - self._side * z) + 1j * math.pi * half_turns
        noise = (errors + ROUNDING * parts(logs)) @ np.abs(exponents)
        noise += ROUNDING * (parts(z) + abs(self.centre))
        # The last equation is multiplied by w, so that it has the units of its unknown.
        hub, inverse = w[:, 0], inverse[:, 0]
        value = (self._rest + hub) / inverse
        gradient, drift = np.zeros((2, *u.shape), complex)
        gradient[:, -1], drift[:, -1] = inverse**-2, -self._side * hub
        column = np.broadcast_to(-self._means * self._shares, omega.shape)
        return FirstOrder(
            residual=np.column_stack([residuals, hub * miss]),
            jacobian=with_hub(diagonal, column, w * row, hub * slope),
            drift=drift,
            noise=np.column_stack([noises, spread(noise, hub)]),
            value=value.real + 1j * (1 / inverse).imag,
            gradient=gradient,
            value_drift=np.zeros_like(z),
            value_noise=spread(ROUNDING * (abs(self._rest) + 2 * parts(hub)), inverse**-2).imag * 1j
            + ROUNDING
            * (abs(self._rest) + np.abs(value) * (self._first + 2 * np.abs(inverse)))
            / np.abs(inverse),
        )

    def corrected_value(
        self, u: ComplexArray, slope: ComplexArray, z: ComplexArray
    ) -> tuple[ComplexArray, FloatArray]:
        """A whole Newton step is cheap here, and the bound on its error grows with each factor."""
        step = float_step(self, u, z)
        defect = np.abs(step.correction / u).max(axis=1)
        return np.where(defect <= _SHORT_STEP, step.value, np.nan), defect

    def precise(self, u: Sequence[acb], z: acb) -> tuple[list[acb], acb]:
        *omegas, w = u
        top = to_arb(self._top)
        inverse, residuals = top - w, []
        terms = [(inverse, 1)]
        terms += [((to_arb(room) - w) / inverse, e) for room, e in self._exact_rooms]
        for part, omega, ((_, share), power) in zip(
            self.parts, omegas, self._form.laws.items(), strict=True
        ):
            shift = part.shift(omega)
            terms.append((-shift, power))
            residuals.append(part.centre * (to_arb(share) * inverse - 1 - omega / shift))
        miss = to_arb(self._form.scale).log() - self._side * z
        half_turns = int(self._side > 0)
        for base, exponent in terms:
            negative = base.real.mid() < 0
            miss += exponent * (-base if negative else base).log()
            half_turns -= exponent * negative
        miss += acb(0, arb.pi() * half_turns)
        return [*residuals, w * miss], (to_arb(1 - self._top) + w) / inverse

    @cached_property
    def _negative_axis(self) -> tuple[FloatArray, FloatArray]:
        """log(−z) at the points `_LOG_W`, and in columns log(−u). All is real and monotone."""
        size = self._first * np.exp(_LOG_W)  # −w
        inverse = self._first + size
        y = np.log((self._rooms + size[:, None]) / inverse[:, None]) @ self._exponents
        y += self.centre + np.log(inverse)
        omegas = -self._means * np.exp(_LOG_OMEGA)[:, None]
        shifts = self._stack.shifts(omegas + 0j).value.real
        own_sizes = (self._offsets + omegas / shifts) / self._shares  # −w, for each factor's own ω
        columns = []
        for at, sizes in enumerate(own_sizes.T):
            # A factor with more mass off 0 than the product reaches w = 0 at some ω < 0.
            lift = float(_difference(self._top, 1 / self._masses[at]))
            kept = sizes + lift > _RESOLVED * (abs(self._offsets[at]) / self._shares[at] + lift)
            known, wanted = np.log(sizes[kept] + lift), np.log(size + lift)
            columns.append(_polygon(wanted, known, np.log(-omegas[kept, at]))[0])
            logs = np.log(-shifts[kept, at] / self._means[at])
            y += self._powers[at] * _polygon(wanted, known, logs)[0]
        return y, np.column_stack([*columns, np.log(size)])

    def approach(self, u: ComplexArray | None, z: ComplexArray) -> ComplexArray:
        """Continue log(−u) from the negative axis along its tangent."""
        if u is not None:
            return u
        log_minus_z = z - 1j * math.pi if self._side > 0 else -z
        logs, slopes = _polygon(log_minus_z.real, *self._negative_axis)
        return -np.exp(logs + 1j * slopes * log_minus_z.imag[:, None])

    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        top = z.real + 1j * (_START_HEIGHT if self._side > 0 else math.pi - 1)
        return top, self.approach(None, top)

    def first_grid(self) -> FloatArray:
        return self._negative_axis[0]

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        """The mass above x is Im ∫ log(1 − t/z) dμ/π, and that integral is −∫ M d log z.

        So each linear factor counts e/γ where it is negative, and each law its mass above ωⱼ.
        """
        inverse = self._first - u[:, -1:]
        above = ((self._rooms - u[:, -1:]) * inverse < 0) @ (self._exponents / self._ratios)
        for part, omega, power, share in zip(
            self.parts, u.T, self._powers, self._shares, strict=False
        ):
            past_one = (inverse[:, 0] > 0) & (share * inverse[:, 0] < 1)  # Mⱼ > 1
            above += power * share * ((1 - part.level(omega)) * (omega > 0) - past_one)
        # It is that of log t, given that t is not 0. Below all else, the terms cancel exactly.
        level = 1 - above * self._first
        rounding = 4 * ROUNDING * self._form.count * self._first
        return np.where(np.abs(level) <= rounding, 0, level)

    def log_potential(self, u: ComplexArray, z: ComplexArray) -> Potential:
        """Return that of the product itself, which is log(−z) + V with V = −∫ M d log z.

        V = M − Σ e·(M + log(1 − γM)/γ) + Σ k·share·(Vⱼ(ωⱼ) + log(1 − Mⱼ)).
        """
        w, noise = u[:, -1:], np.abs(self.linearize(u, z).noise)
        moment = 1 / (self._first - w)
        # Each law has a logarithm like that of a linear factor, with γ = 1/share.
        rooms = np.append(self._rooms, self._first - 1 / self._shares)
        weights = np.append(-self._exponents / self._ratios, self._powers * self._shares)
        logs = log_below((rooms - w) * moment)
        straight = (1 - self._exponents.sum()) * moment[:, 0]
        value = straight + logs @ weights + (z - 1j * math.pi if self._side > 0 else -z)
        sizes = 2 + np.abs(logs) + self._first * (np.abs(moment) + 1 / np.abs(rooms - w))
        error = 2 * ROUNDING * (sizes @ np.abs(weights) + np.abs(straight))
        error += np.abs(moment[:, 0]) * noise[:, -1] / np.abs(w[:, 0])  # that of log z
        for at, (part, share) in enumerate(zip(self.parts, self._shares, strict=True)):
            own, weight = relative_potential(part, u[:, at]), self._powers[at] * share
            blur = np.abs(moment[:, 0] / share) ** 2 * noise[:, at] / self._means[at]  # of Mⱼ
            value += weight * own.value
            error += weight * (own.error + blur / np.abs(1 - moment[:, 0] / share))
        return Potential(value, error)

    def inherited_edges(self, low: float, high: float, outer: GridPoint) -> list[End]:
        """Where an atom's mass is just 0, z(M) − z(∞) goes as 1/M², so the density as 1/√d."""
        atoms = self._form.atoms_off_zero().items()
        points = (Point(sympy.log(position)) for position, mass in atoms if mass == 0)
        return [End(point, Fraction(-1, 2)) for point in points if low < point.floats[0] < high]

    def argument(self, index: int, u: ComplexArray, x: FloatArray) -> ComplexArray:
        return u[:, index]

    def tails(self) -> Tails:
        reaches_zero = self.end_at_zero is not None
        is_unbounded = any(part.tails()[1] for part in self.parts)
        return (
            End(Point(-sympy.oo), None) if reaches_zero else None,
            End(Point(sympy.oo), None) if is_unbounded else None,
        )

    @property
    def has_plain_factors(self) -> bool:
        """False if a factor passes an edge or a tail on, which only a product of two follows."""
        return all(has_plain_edges(part.law) for part in self.parts) and not self._vanishing[1]

    @cached_property
    def _vanishing(self) -> tuple[int, list[Part]]:
        """The order r to which z vanishes at M₀, and the factors that may add more to it."""
        order, irregular = sum(e for room, e in self._exact_rooms if room == 0), []
        for part, mass, ((_, share), power) in zip(
            self.parts, self._masses, self._form.laws.items(), strict=True
        ):
            if _difference(self._top * mass, 1) == 0:
                if (own := _order_at_zero(part)) is None:
                    irregular.append(part)
                order += power * ((own or 1) - int(mass == share))  # −h is −ωM/(1 − M)
        return order, irregular

    @cached_property
    def end_at_zero(self) -> End | None:
        """If z vanishes as (M₀ − M)ʳ with r > 1, the mass below x goes as x^(1/r)."""
        zero, (order, irregular) = Point(sympy.S.Zero), self._vanishing
        if irregular:
            return End(zero, None)
        return End(zero, Fraction(1, order) - 1, order) if order > 1 else None

    @property
    def diverges_at_zero(self) -> bool:
        order, irregular = self._vanishing
        laws = (part.law for part in irregular if part.law.mass_at_zero() == 0)
        return order > 1 or any(np.isinf(law.stieltjes(0)) for law in laws)

    @property
    def least_atom(self) -> float:
        return min(map(float, self._form.atoms_off_zero()), default=math.inf)


def _order_at_zero(part: Part) -> int | None:
    """Return the r for which ω is a power series in M₀ − M that starts at its r-th power."""
    if not part.ends or part.ends[0].point.floats[0] > 0:
        return 1
    exponent, root = part.ends[0].exponent, part.ends[0].root
    if exponent is None or exponent >= 0 or (1 + exponent).numerator != 1:
        return None
    return exponent.denominator if exponent.denominator % root == 0 else None


def _difference(a: Any, b: Any) -> Expr:
    """Return a − b, as a plain 0 for equal numbers that are written in two ways."""
    difference = a - b
    return sympy.S.Zero if sign(difference) == 0 else difference


def _floats(numbers: Any) -> FloatArray:
    return np.array([x.p / x.q if isinstance(x, sympy.Rational) else float(x) for x in numbers])


def _polygon(x: FloatArray, nodes: FloatArray, values: FloatArray) -> tuple[Any, Any]:
    """Return the broken line through rising nodes, which goes on beyond them, and its slopes."""
    after = nodes.searchsorted(x).clip(1, len(nodes) - 1)
    slopes = (values[after] - values[after - 1]).T / (nodes[after] - nodes[after - 1])
    return values[after] + (slopes * (x - nodes[after])).T, slopes.T
