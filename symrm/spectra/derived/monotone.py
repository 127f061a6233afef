"""The parts of a support on which a piecewise smooth function is smooth and monotone."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Expr, Symbol
from sympy.core.relational import Relational

from symrm.errors import UnsupportedError
from symrm.numerics.arrays import FloatArray
from symrm.numerics.functions.landmarks import exact_breaks, landmarks
from symrm.numerics.functions.reading import is_black_box, real_values
from symrm.spectra.derived.branch import point_between
from symrm.spectra.derived.overlay import compare
from symrm.spectra.domains import sample_points
from symrm.spectra.spectrum import Point, Spectrum

_MOST_PARTS = 40  # each takes about half a second
_ROUNDING = 1e-9  # of the largest value: a smaller step may come from cancellation


class MonotonePart(NamedTuple):
    """An interval on which the function is one smooth, monotone formula."""

    ends: tuple[Point, Point]
    formula: Expr
    variable: Symbol

    def limit(self, end: Point, direction: str) -> Point:
        value = self.formula.xreplace({self.variable: end.value}) if end.is_finite else sympy.nan
        if not value.is_finite:
            value = sympy.limit(self.formula, self.variable, end.expr(), direction)
        if not value.is_extended_real or value.has(sympy.AccumBounds, sympy.Limit):
            raise UnsupportedError(f"pushforward needs a function with a limit at {end.expr()}.")
        return Point(value)


def monotone_parts(spectrum: Spectrum, f: Expr, t: Symbol) -> list[MonotonePart]:
    """Cut each stretch where the function has a break or turns."""
    if is_black_box(f):
        raise UnsupportedError(
            "The image of a density needs the formula of the function. Write it with the "
            "functions of NumPy or SymPy."
        )
    grid, parts = sample_points(spectrum), []
    whole = f.rewrite(sympy.Piecewise)

    def cut(ends: tuple[Point, Point], formula: Expr) -> list[tuple[Point, Point]]:
        found = map(Point, exact_breaks(landmarks(formula, t, grid), t))
        points = list(ends[:1])
        for point in sorted(found, key=lambda x: x.floats):
            if compare(points[-1], point) < 0 < compare(ends[1], point):
                points.append(point)
        return list(pairwise([*points, ends[1]]))

    for stretch in spectrum.stretches():
        for ends in cut((stretch.left.point, stretch.right.point), f):
            own = _smooth_form(whole, t, point_between(*ends))
            turns = sympy.Abs(own.diff(t), evaluate=False)
            monotone = cut(ends, turns) if own.has(t) else [ends]
            parts += [MonotonePart(x, own, t) for x in monotone]
    if len(parts) > _MOST_PARTS:
        raise UnsupportedError(f"pushforward takes up to {_MOST_PARTS} monotone parts.")
    for part in parts:
        _require_monotone(part, grid)
    return parts


def _require_monotone(part: MonotonePart, grid: FloatArray) -> None:
    """Refuse a turn that was not located, as at a flat extremum."""
    low, high = (end.floats[0] for end in part.ends)
    values = real_values(part.formula, part.variable, grid[(low < grid) & (grid < high)])
    values = values[np.isfinite(values)]
    steps, noise = np.diff(values), _ROUNDING * np.abs(values).max(initial=0)
    if (steps > noise).any() and (steps < -noise).any():
        raise UnsupportedError(
            f"pushforward could not locate a turn of the function between {low:.3g} and {high:.3g}."
        )


def _smooth_form(formula: Expr, t: Symbol, point: Expr) -> Expr:
    """Return the branch of a formula that holds at a point."""
    stairs = formula.atoms(Relational, sympy.floor, sympy.ceiling)
    return formula.xreplace({x: x.xreplace({t: point}) for x in stairs})
