"""The law of a piecewise smooth function of a variable.

Each stretch is cut where the function has a break or turns. A part on which it is constant gives
an atom, and any other a density.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import sympy
from flint import arb
from sympy import Expr, Rational, Symbol
from sympy.core.relational import Relational

from symrm.errors import AccuracyError, NoMomentsError, NotALawError, UnsupportedError
from symrm.exact.numbers import as_exact, require_numeric
from symrm.exact.precise import ComputedReal
from symrm.exact.state import cached_property, current_bits
from symrm.laws.discrete import Discrete
from symrm.laws.engine import Work, unbounded_work
from symrm.laws.law import Law
from symrm.laws.points import merged
from symrm.laws.value import VARIABLE, substituted
from symrm.numerics.functions.landmarks import exact_breaks, landmarks
from symrm.numerics.functions.reading import is_black_box, real_values
from symrm.spectra.derived.branch import Branch, BranchSpectrum, point_between
from symrm.spectra.derived.mixture import MixtureSpectrum
from symrm.spectra.derived.overlay import compare
from symrm.spectra.domains import at_atom, sample_points, where_undefined
from symrm.spectra.spectrum import Point, Spectrum

_MOST_PARTS = 40  # each takes about half a second
_MASS_DIGITS = 13  # of a part's mass, which comes from a table in floats
_SPARE_DIGITS = 4  # beyond the 0.3 digits that a bit is worth


def image(law: Law, formula: Expr) -> Law:
    """Return the law of a formula in `VARIABLE`."""
    pushed = Image(law, formula)
    if not pushed.free_symbols and (finding := law_undefined(formula, law)) is not None:
        raise NotALawError(
            f"pushforward by {formula.xreplace({VARIABLE: Symbol('t')})} gives no law: it has no "
            f"real value where {law!r} {finding}."
        )
    return Discrete(pushed._images_of_atoms()) if isinstance(law, Discrete) else pushed


def law_undefined(formula: Expr, law: Law) -> str | None:
    """Say where a numeric formula has no real value on a law, as in "has an atom at 0"."""
    return where_undefined(formula, VARIABLE, law.spectrum, law.atom_arrays[0], law.exact_atoms)


class _Part(NamedTuple):
    """An interval on which the function is one smooth, monotone formula."""

    ends: tuple[Point, Point]
    formula: Expr

    def limit(self, end: Point, direction: str) -> Point:
        value = self.formula.xreplace({VARIABLE: end.value}) if end.is_finite else sympy.nan
        if not value.is_finite:
            value = sympy.limit(self.formula, VARIABLE, end.expr(), direction)
        if not value.is_extended_real or value.has(sympy.AccumBounds, sympy.Limit):
            raise UnsupportedError(f"pushforward needs a function with a limit at {end.expr()}.")
        return Point(value)


class Image(Law):
    def __init__(self, law: Law, formula: Expr) -> None:
        self.law, self.formula = law, formula

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.law, sympy.Lambda(VARIABLE, self.formula)

    @property
    def _method(self) -> tuple[Any, ...]:
        return self.law, "pushforward", self.arguments[1]

    def _substitute(self, values: Mapping[Symbol, Expr]) -> Law:
        law, function = substituted(self.arguments, values)
        return law.pushforward(function)

    def _equation_work(self) -> Work:
        return unbounded_work("would need a rational function")

    def is_nonnegative(self) -> bool | None:
        return True if self.formula.is_nonnegative else super().is_nonnegative()

    @cached_property
    def _monotone_parts(self) -> list[_Part]:
        require_numeric(self.free_symbols, "The image of a law")
        if is_black_box(self.formula):
            raise UnsupportedError(
                "The image of a density needs the formula of the function. Write it with the "
                "functions of NumPy or SymPy."
            )
        grid, parts = sample_points(self.law.spectrum), []
        whole = self.formula.rewrite(sympy.Piecewise)

        def cut(ends: tuple[Point, Point], formula: Expr) -> list[tuple[Point, Point]]:
            found = map(Point, exact_breaks(landmarks(formula, VARIABLE, grid), VARIABLE))
            points = list(ends[:1])
            for point in sorted(found, key=lambda x: x.floats):
                if compare(points[-1], point) < 0 < compare(ends[1], point):
                    points.append(point)
            return list(pairwise([*points, ends[1]]))

        for stretch in self.law.spectrum.stretches():
            for ends in cut((stretch.left.point, stretch.right.point), self.formula):
                own = _smooth_form(whole, point_between(*ends))
                turns = sympy.Abs(own.diff(VARIABLE), evaluate=False)
                monotone = cut(ends, turns) if own.has(VARIABLE) else [ends]
                parts += [_Part(x, own) for x in monotone]
        if len(parts) > _MOST_PARTS:
            raise UnsupportedError(f"pushforward takes up to {_MOST_PARTS} monotone parts.")
        return parts

    def _images_of_atoms(self) -> dict[Expr, Expr]:
        def value(position: Expr) -> Expr:
            if is_black_box(self.formula):
                return as_exact(real_values(self.formula, VARIABLE, np.array([float(position)]))[0])
            if self.free_symbols:
                return self.formula.xreplace({VARIABLE: position})
            return at_atom(self.formula, VARIABLE, position)

        return merged((value(x), mass) for x, mass in self.law.exact_atoms.items())

    def _mass(self, part: _Part) -> Expr:
        low, high = (end.floats[0] for end in part.ends)
        positions, masses, _ = self.law.atom_arrays
        atoms = masses[(low < positions) & (positions <= high)].sum()
        # A tail keeps its digits if it is measured from its own side.
        beside = self.law.sf([high, low]) if low > 0 else self.law.cdf([low, high])
        mass = beside[1] - beside[0]
        return Rational(f"{mass - atoms:.{_MASS_DIGITS}g}")

    def _find_atoms(self) -> dict[Expr, Expr]:
        parts = self._monotone_parts
        flat = [(x.formula, self._mass(x)) for x in parts if not x.formula.has(VARIABLE)]
        if flat and len(flat) == len(parts):  # the masses must add up to 1 exactly
            share = (1 - sum(self.law.exact_atoms.values())) / sum(mass for _, mass in flat)
            flat = [(value, mass * share) for value, mass in flat]
        return merged([*self._images_of_atoms().items(), *flat])

    @cached_property
    def rests_on_floats(self) -> bool:
        if self.free_symbols or is_black_box(self.formula):
            return self.law.rests_on_floats or is_black_box(self.formula)
        parts = self._monotone_parts
        return self.law.rests_on_floats or any(not x.formula.has(VARIABLE) for x in parts)

    def _numerical(self) -> Spectrum:
        source, groups = self.law.spectrum, dict[Any, list[Branch]]()
        for part in (x for x in self._monotone_parts if x.formula.has(VARIABLE)):
            images = [part.limit(end, side) for end, side in zip(part.ends, "+-", strict=True)]
            branch = Branch(source, part.formula, VARIABLE, part.ends, images)
            groups.setdefault(branch.limits, []).append(branch)
        branches = list(map(BranchSpectrum, groups.values()))
        atoms = self.exact_atoms
        rest, total = 1 - sum(atoms.values()), sum(Rational(x.mass) for x in branches)
        if abs(float(rest - total)) > source.accuracy * 10:
            raise AccuracyError(f"The parts of {self!r} have the mass {float(total)}, not {rest}.")
        spectra: list[Spectrum] = list(branches)
        weights = [Rational(x.mass) * rest / total for x in branches]
        if atoms:
            spectra.append(Discrete({x: m / (1 - rest) for x, m in atoms.items()}).spectrum)
            weights.append(1 - rest)
        return spectra[0] if len(spectra) == 1 else MixtureSpectrum(spectra, weights, list)

    def exact_moments(self, count: int) -> list[Expr]:
        require_numeric(self.free_symbols, "A moment of the image of a law")
        return [self._moment(order) for order in range(1, count + 1)]

    def _moment(self, order: int) -> Expr:
        power = sympy.Lambda(VARIABLE, self.formula**order)
        try:
            value = self.law.expect(power)
            size = self.law.expect(sympy.Lambda(VARIABLE, abs(self.formula) ** order))
        except AccuracyError as error:
            raise NoMomentsError(f"{self!r} has no moment of order {order}. {error}") from error
        if abs(value) <= size * 10.0**-_MASS_DIGITS:
            return sympy.S.Zero
        if self.rests_on_floats or not self.law.spectrum.has_digits:
            return sympy.Float(value, 12)
        return ComputedReal(_integral, self.law, power)


def _integral(law: Law, f: sympy.Lambda) -> arb:
    bits = current_bits()
    return arb(law.expect(f, dps=bits * 3 // 10 + _SPARE_DIGITS)) * arb(1, (1, -bits))


def _smooth_form(formula: Expr, point: Expr) -> Expr:
    """Return the branch of a formula that holds at a point."""
    stairs = formula.atoms(Relational, sympy.floor, sympy.ceiling)
    return formula.xreplace({x: x.xreplace({VARIABLE: point}) for x in stairs})
