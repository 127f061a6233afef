"""Haagerup and Larsen's law of an R-diagonal matrix A, from the law of t = AA*.

The disc of radius r has the mass F with S(F − 1) = 1/r², for the S-transform of t. With
a = 1/(t + y) and y from 0 to ∞, that is F = E[y a] and r² = E[t a]/E[a].
"""

from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import Expr

from symrm.errors import NoMomentsError
from symrm.exact import symbols
from symrm.exact.formulas.formula import bare
from symrm.exact.formulas.limits import Asymptotic
from symrm.exact.numbers import require_numeric
from symrm.exact.state import cached_property
from symrm.laws import Law
from symrm.laws.symbolic.parameters import harmonic_mean, tail_examples
from symrm.limits.brown.measure import TURN, BrownMeasure
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.scalar_roots import newton_roots
from symrm.spectra.table_rules import positive_rule

# log(y/E t) runs between these. Past them F is within rounding of its limit, or r is below 1e-25.
_LOG_RANGE = -120.0, 120.0
_STARTS = 161  # values of y from which a start is interpolated
_SETTLED = 1e-7  # a Newton step in log y that leaves its square
_LONGEST = 10**15  # a numerator or denominator of an exact radius
_ENTRIES = 2**18  # of the work arrays


class Rings(NamedTuple):
    """One circle for each y. The rates are derivatives by log y."""

    square: FloatArray  # r²
    mass: FloatArray
    beyond: FloatArray  # 1 − mass
    square_rate: FloatArray
    mass_rate: FloatArray


class Radial(BrownMeasure):
    """The measure of centre + A, where `squares` is the law of AA*."""

    _inner = "rings_with", "squares"

    def __init__(self, centre: Expr, squares: Law) -> None:
        self._centre, self.squares = centre, squares

    @property
    def kind(self) -> str:
        return f"symmetric under rotations about {self._centre}"

    def atoms(self) -> dict[Expr, Expr]:
        return {} if (mass := self.squares.mass_at_zero()) == 0 else {self._centre: mass}

    @cached_property
    def radii(self) -> tuple[Expr, Expr]:
        """The inner and the outer radius of the ring: E[1/t]^(−1/2) and E[t]^(1/2)."""
        law = self.squares
        if self._outer.is_Float:
            return sympy.Float(self._ends[0]) or sympy.S.Zero, self._outer
        square = harmonic_mean(law, _inner_square) if law.free_symbols else _inner_square(law)
        return _short(sympy.sqrt(square)), self._outer

    @cached_property
    def _outer(self) -> Expr:
        return _short(sympy.sqrt(_mean(self.squares)))

    def spectral_radius(self) -> Expr:
        return sympy.Abs(self._centre) + self._outer

    def rightmost(self) -> Expr:
        if self._outer is sympy.oo:
            raise self.unbounded()
        return self._centre + self._outer

    def boundary(self) -> list[ComplexArray]:
        circle = np.exp(1j * (TURN % TURN[-1]))
        return [complex(self._centre) + r * circle for r in self._ends[::-1] if 0 < r < np.inf]

    @cached_property
    def _rule(self) -> tuple[FloatArray, FloatArray]:
        require_numeric(self.free_symbols, "This")
        points, weights, mass = positive_rule(self.squares.table)
        return (
            (np.append(points, 0), np.append(weights, 1 - mass)) if mass < 1 else (points, weights)
        )

    @cached_property
    def _ends(self) -> tuple[float, float]:
        """The radii in floats."""
        law = self.squares
        require_numeric(self.free_symbols, "This")
        return float(abs(law.stieltjes(0)) ** -0.5), float(self._outer)

    def _in_runs(self, function: Any, logs: FloatArray) -> FloatArray:
        runs = np.array_split(logs, 1 + len(logs) * len(self._rule[0]) // _ENTRIES)
        return np.concatenate([function(np.exp(run)[:, None]) for run in runs], axis=-1)

    def _rings(self, logs: FloatArray) -> Rings:
        t, weights = self._rule

        def of(y: FloatArray) -> FloatArray:
            low, high = y / (t + y), t / (t + y)
            mass, beyond = low @ weights, high @ weights
            # Both have the same variance. The smaller one gives it without cancellation.
            off = np.where((mass < beyond)[:, None], low - mass[:, None], high - beyond[:, None])
            rate = y[:, 0] * ((off / mass[:, None]) ** 2 @ weights)
            return np.array([y[:, 0] * beyond / mass, mass, beyond, rate, (low * high) @ weights])

        return Rings(*self._in_runs(of, logs))

    @cached_property
    def _starts(self) -> tuple[FloatArray, Rings]:
        t, weights = self._rule
        logs = np.linspace(*_LOG_RANGE, _STARTS) + np.log(t[t > 0]) @ weights[t > 0]
        return logs, self._rings(logs)

    def _solve(self, field: str, goals: FloatArray) -> FloatArray:
        """Return log y at which r², or the mass, has these values."""
        logs, table = self._starts
        known = np.maximum.accumulate(getattr(table, field))
        goals, places = np.unique(goals.clip(known[0], known[-1]), return_inverse=True)

        def step(x: FloatArray, rows: np.ndarray) -> tuple[FloatArray, FloatArray]:
            rings = self._rings(x)
            value, rate = getattr(rings, field), getattr(rings, f"{field}_rate")
            excess = np.log(value / goals[rows])
            is_exact = np.abs(excess) < 16 * np.finfo(float).eps
            return x - np.where(is_exact, 0, excess * value / rate), np.full(len(x), _SETTLED)

        start = np.interp(np.log(goals), np.log(known), logs)
        return newton_roots(step, start, logs[0], logs[-1]).clip(logs[0], logs[-1])[places]

    def rings_with(self, masses: FloatArray) -> Rings:
        return self._rings(self._solve("mass", masses))

    def _mass(self, radii: FloatArray) -> FloatArray:
        """Return the mass of discs about the centre."""
        (inner, outer), atom = self._ends, self.atom_arrays()[1].sum()
        masses, ring = np.where(radii < outer, atom, 1.0), (inner < radii) & (radii < outer)
        masses[ring] = self._rings(self._solve("square", radii[ring] ** 2)).mass
        return masses

    def disc_mass(self, radii: FloatArray) -> FloatArray:
        return self._mass(radii) if self._centre == 0 else self.mass_by_flux(self.transform, radii)

    def transform(self, z: ComplexArray) -> ComplexArray:
        w = z - complex(self._centre)
        return np.asarray((self.atom_arrays()[1].sum() - self._mass(np.abs(w))) / np.where(w, w, 1))

    def density(self, z: ComplexArray) -> FloatArray:
        radii, (inner, outer) = np.abs(z - complex(self._centre)), self._ends
        density, ring = np.zeros(len(z)), (inner <= radii) & (radii <= outer)
        logs = self._solve("square", radii[ring] ** 2)
        rings = self._rings(logs)
        density[ring] = rings.mass_rate / rings.square_rate / np.pi
        if inner == 0 and (radii == 0).any():  # it is the limit, unless that still grows
            ends = self._starts[1]
            first, second = ends.mass_rate[:2] / ends.square_rate[:2] / np.pi
            density[radii == 0] = np.inf if first > second * (1 + _SETTLED) else first
        return density

    def potential(self, z: ComplexArray) -> FloatArray:
        """Inside, it is ½ E log(t + y) + ½ log(1 − F), by Haagerup and Schultz."""
        radii, (inner, outer), (t, weights) = (
            np.abs(z - complex(self._centre)),
            self._ends,
            self._rule,
        )
        with np.errstate(divide="ignore"):
            values = np.where(radii <= inner, np.log(t) @ weights / 2, np.log(radii))
        logs = self._solve("square", radii[ring := (inner < radii) & (radii < outer)] ** 2)
        means = self._in_runs(lambda y: np.log(t + y) @ weights, logs)
        values[ring] = (means + np.log(self._rings(logs).beyond)) / 2
        return values

    def draws(self, count: int, rng: np.random.Generator) -> ComplexArray:
        levels, radii = rng.random(count), np.zeros(count)
        ring = levels > self.atom_arrays()[1].sum()
        radii[ring] = np.sqrt(self.rings_with(levels[ring]).square)
        return np.asarray(complex(self._centre) + radii * np.exp(2j * np.pi * rng.random(count)))

    def _formula(self, r: Expr) -> Expr:
        """Return F on the ring: the one root of the S-transform's equation that ends at 1."""
        if self._outer.has(Asymptotic):  # without a closed form for it, no root is seen to end so
            raise self.no_formula("radial distribution")
        mass, inverse = sympy.Dummy(positive=True), sympy.Dummy(positive=True)
        equation = self.squares.equation("s").xreplace({symbols.z: mass - 1, symbols.S: inverse})
        roots = sympy.roots(sympy.Poly(equation, mass), cubics=False, quartics=False)
        at_edge = 1 / self._outer**2
        ends = {x: sympy.factor(sympy.limit(x, inverse, at_edge), deep=True) for x in roots}
        ending = [x for x, end in ends.items() if sympy.simplify(end) == 1]
        if len(ending) != 1:
            raise self.no_formula("radial distribution")
        radius = sympy.Dummy(positive=True)
        return sympy.factor(sympy.simplify(ending[0].subs(inverse, radius**-2))).subs(radius, r)

    def radial_formula(self, r: Expr) -> Expr:
        if self._centre != 0:
            raise self.no_formula("radial distribution")
        (inner, outer), atom = self.radii, self.squares.mass_at_zero()
        hole = [(atom, r < inner)] * (inner != 0)
        return sympy.Piecewise((0, r < 0), *hole, (self._formula(r), r < outer), (1, True))

    def density_formula(self, z: Expr) -> Expr:
        r, distance, (inner, outer) = sympy.Dummy(positive=True), abs(z - self._centre), self.radii
        value = sympy.factor(self._formula(r).diff(r) / (2 * sympy.pi * r)).subs(r, distance)
        return sympy.Piecewise((value, (inner <= distance) & (distance <= outer)), (0, True))


def _short(radius: Expr) -> Expr:
    """Long fractions come from data in floats, and are not exact."""
    is_long = any(max(x.p, x.q) > _LONGEST for x in radius.atoms(sympy.Rational))
    return radius.evalf() if is_long and radius.is_number else radius


def _inner_square(law: Law) -> Expr:
    return 1 / _mean(law.pushforward(lambda t: 1 / t)) if law.mass_at_zero() == 0 else sympy.S.Zero


def _mean(law: Law) -> Expr:
    try:
        return bare(law.moments(1)[0])
    except NoMomentsError:
        if law.free_symbols and any(_mean(each) is not sympy.oo for each in tail_examples(law)):
            require_numeric(law.free_symbols, "A radius that is infinite for some values only")
        return sympy.oo
