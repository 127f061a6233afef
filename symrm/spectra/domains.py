"""Where on a law a formula has a real value."""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import sympy
from sympy import Expr, Symbol

from symrm.errors import InputError
from symrm.numerics.arrays import FloatArray
from symrm.numerics.functions.landmarks import landmarks
from symrm.numerics.functions.reading import is_black_box, real_values
from symrm.spectra.integrand import VARIABLE, value_at_atom
from symrm.spectra.spectrum import Spectrum

_SHARES = np.sin(np.linspace(0, math.pi / 2, 130)[1:-1]) ** 2  # of a stretch, where f is looked at
_NARROWEST = 1e-12  # relative; two cuts that are nearer may be one point, rounded twice
_FAR = np.geomspace(1e-6, 16, 120)  # the same in an infinite one, before tanh is 1 in floats


def sample_points(spectrum: Spectrum) -> FloatArray:
    """Return points all over the continuous part, in order. They need no table."""
    parts = [np.empty(0)]
    for stretch in spectrum.stretches():
        low, high = stretch.left.point.floats[0], stretch.right.point.floats[0]
        if math.isfinite(high - low):
            parts.append(low + (high - low) * _SHARES)
        else:
            centre = low if math.isfinite(low) else high if math.isfinite(high) else 0
            points = centre + np.append(-_FAR, _FAR)
            parts.append(points[(low < points) & (points < high)])
    return np.sort(np.concatenate(parts))


def at_atom(formula: Expr, variable: Symbol, position: Expr) -> Expr:
    """Return the value there or, for want of one, the limit from above; NaN if it is not real."""
    try:
        value = value_at_atom(formula.xreplace({variable: VARIABLE}), position, (1,))
    except InputError:
        return sympy.nan
    return value if value.is_real is not False else sympy.nan


def where_undefined(
    formula: Expr,
    variable: Symbol,
    spectrum: Spectrum,
    positions: FloatArray,
    atoms: Mapping[Expr, Expr],
) -> str | None:
    """Say where a numeric formula has no real value, as in "has an atom at 0"."""
    for k in np.flatnonzero(~np.isfinite(real_values(formula, variable, positions))):
        position, mass = list(atoms.items())[k]
        if is_black_box(formula) or at_atom(formula, variable, position) is sympy.nan:
            return f"has an atom of mass {mass} at {position}"
    grid = sample_points(spectrum)
    # A window that is narrower than the grid lies between two breaks, or one and an edge.
    breaks = landmarks(formula, variable, grid).breaks if grid.size else grid
    for stretch in spectrum.stretches():
        low, high = stretch.left.point.floats[0], stretch.right.point.floats[0]
        cuts = np.unique([low, *breaks[(low < breaks) & (breaks < high)], high])
        for left, right in pairwise(cuts[np.isfinite(cuts)]):
            if right - left > _NARROWEST * max(abs(left), abs(right)):
                grid = np.union1d(grid, np.linspace(left, right, 4)[1:-1])
    is_missing = np.isnan(real_values(formula, variable, grid))
    # At a single point, as at 0 for sin(t)/t, no value is needed.
    if (missing := grid[1:][is_missing[1:] & is_missing[:-1]]).size:
        return f"has eigenvalues near {missing[0]:.3g}"
    return None
