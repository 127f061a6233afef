"""SciPy's distributions on the integers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import Expr, binomial, factorial, ff, rf
from sympy.functions.combinatorial.numbers import stirling

from symrm.exact.size_limits import Limit
from symrm.exact.state import cached_property
from symrm.laws.discrete import Discrete
from symrm.laws.distributions.wrapped import StandardForm, Wrapped, rounded_moments
from symrm.numerics.arrays import FloatArray
from symrm.spectra.fixed_point.engine import ACCURACY
from symrm.spectra.spectrum import Spectrum

ATOMS = Limit("scipy_atoms", 10**6, "number of atoms of a SciPy distribution")

_EXACT_ATOMS = 1000  # more exact masses take seconds
_LIGHTEST = 1e-300  # near the end of the floats
_FIRST_REACH = 64  # atoms on each side of the median; it doubles until the masses vanish


class _Formulas(NamedTuple):
    mass: Callable[[int], Expr]
    falling_moment: Callable[[int], Expr] | None = None


def _binomial(n: Expr, p: Expr) -> _Formulas:
    return _Formulas(
        lambda k: binomial(n, k) * p**k * (1 - p) ** (n - k), lambda k: ff(n, k) * p**k
    )


#: By SciPy's name; the arguments are SciPy's shape parameters.
_FORMULAS: dict[str, Callable[..., _Formulas]] = {
    "bernoulli": lambda p: _binomial(sympy.S.One, p),
    "betabinom": lambda n, a, b: _Formulas(
        lambda k: binomial(n, k) * rf(a, k) * rf(b, n - k) / rf(a + b, n)
    ),
    "binom": _binomial,
    "geom": lambda p: _Formulas(
        lambda k: p * (1 - p) ** (k - 1), lambda k: factorial(k) * (1 - p) ** (k - 1) / p**k
    ),
    "hypergeom": lambda total, good, drawn: _Formulas(
        lambda k: binomial(good, k) * binomial(total - good, drawn - k) / binomial(total, drawn)
    ),
    "nbinom": lambda n, p: _Formulas(
        lambda k: rf(n, k) / factorial(k) * p**n * (1 - p) ** k,
        lambda k: rf(n, k) * (1 / p - 1) ** k,
    ),
    "poisson": lambda mu: _Formulas(
        lambda k: sympy.exp(-mu) * mu**k / factorial(k), lambda k: mu**k
    ),
    "randint": lambda low, high: _Formulas(lambda k: 1 / (high - low)),
}


def counting_law(source: StandardForm) -> "Discrete | Counting":
    """Return an exact `Discrete` law where there is one of modest size."""
    low, high = source.standard.support()
    if source.name in _FORMULAS and high - low < _EXACT_ATOMS:
        points = range(int(low), int(high) + 1)
        return Discrete(points, list(map(_FORMULAS[source.name](*source.shapes).mass, points)))
    return Counting(source)


class Counting(Wrapped):
    """Atoms whose mass is below the range of floats are left out."""

    def __init__(self, source: StandardForm) -> None:
        super().__init__(source)
        distribution = source.standard
        middle, reach = float(distribution.median()), _FIRST_REACH
        while distribution.pmf([middle - reach, middle + reach]).max() > _LIGHTEST:
            reach *= 2
            ATOMS.require(reach, "Pass rm.Discrete the atoms that matter.")
        points = middle + np.arange(-reach, reach + 1)
        masses = distribution.pmf(points)
        self.points, self.masses = points[masses > _LIGHTEST], masses[masses > _LIGHTEST]

    @property
    def _formulas(self) -> _Formulas | None:
        make = _FORMULAS.get(self.source.name)
        return make and make(*self.source.shapes)

    def _numerical(self) -> Spectrum:
        spectrum = Discrete(self.points, self.atom_arrays[1]).spectrum
        spectrum.accuracy, spectrum.has_digits = ACCURACY, False
        return spectrum

    @cached_property
    def atom_arrays(self) -> tuple[FloatArray, FloatArray, float]:
        return self.points, self.masses / self.masses.sum(), 0.0

    def _find_atoms(self) -> dict[Expr, Expr]:
        points: Any = [sympy.Integer(point) for point in self.points.tolist()]
        if self._formulas is None or len(points) > 2 * _EXACT_ATOMS:
            return dict(zip(points, map(sympy.Float, self.masses.tolist()), strict=True))
        return dict(zip(points, map(self._formulas.mass, points), strict=True))

    def exact_moments(self, count: int) -> list[Expr]:
        if self._formulas is None or self._formulas.falling_moment is None:
            return rounded_moments(*self.atom_arrays[:2], count)
        falling = [self._formulas.falling_moment(k) for k in range(1, count + 1)]
        return [
            sympy.Add(*(stirling(order, k) * falling[k - 1] for k in range(1, order + 1)))
            for order in range(1, count + 1)
        ]
