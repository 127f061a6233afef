"""The expectation of a user's function: over the atoms, and over the density between landmarks."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import sympy
from flint import acb
from sympy import Expr

from symrm.errors import AccuracyError, InputError, UnsupportedError
from symrm.exact.arrays import as_numbers
from symrm.exact.balls import to_acb, to_arb
from symrm.numerics.arrays import FloatArray
from symrm.numerics.functions.landmarks import Landmarks
from symrm.spectra.digits import INTEGRAL_DIGITS
from symrm.spectra.evaluation import FLOAT_DIGITS
from symrm.spectra.integrand import Integrand, value_at_atom
from symrm.spectra.precise_expectation import on_balls, precise_integral
from symrm.spectra.quadrature import UnboundedIntegrandError, integral, search_grid
from symrm.spectra.spectrum import Spectrum
from symrm.spectra.table import DensityTable

# A break point that was given as a float is no sharper than that. Balls are then worth their time
# only if floats would keep fewer digits than these.
_FLOAT_BREAK_ERROR = 1e-10
_NEAR = 1e-3  # an atom at this relative distance from a break point loses digits in floats
_LAST_MASS = 1e-250  # an infinite row of atoms is cut where it underflows; f must not undo that
_CONFIRMED = 1e-8  # floats and balls agree to this share of ∫|f|, unless balls missed a feature
_ROUGH = _CONFIRMED / 100  # the accuracy that is asked of floats for that


class Expectation:
    """∫ f dμ for one function and one law, whose `atoms` map positions to masses, in order."""

    def __init__(
        self,
        f: Any,
        spectrum: Spectrum,
        table: DensityTable,
        atom_arrays: tuple[FloatArray, FloatArray, float],
        atoms: Callable[[], Mapping[Expr, Expr]],
        digits: int | None = None,
    ) -> None:
        self._integrand, self._spectrum, self._table = Integrand(f, digits), spectrum, table
        (self._positions, self._masses, _), self._atoms = atom_arrays, atoms
        self._grid = np.union1d(search_grid(table), self._positions)
        self._landmarks = self._integrand.landmarks(self._grid)
        formula = self._integrand.formula
        self._is_exact = formula is not None and not formula.has(sympy.Float)

    def in_floats(self) -> Any:
        """Return a float64, or a complex128 if the value is not real."""
        at_atoms, accuracy = self._at_atoms(), self._spectrum.accuracy
        size = np.abs(at_atoms) @ self._masses
        light = self._masses < _LAST_MASS
        if (np.abs(at_atoms[light]) * self._masses[light] > accuracy * size).any():
            raise AccuracyError(
                "The expectation may be infinite: the function grows as fast as the masses fall."
            )
        try:
            value, _, noise = integral(
                self._table, self._integrand, accuracy, self._landmarks, size
            )
        except UnboundedIntegrandError as error:  # balls can come nearer to a break point
            if not self._landmarks.breaks.size or (total := self._by_balls()) is None:
                raise AccuracyError(*error.args) from None
        else:
            total = value + at_atoms @ self._masses
            if (
                noise > (accuracy if self._is_exact else _FLOAT_BREAK_ERROR)
                or self._ends_at_an_edge()
            ):
                total = total if (precise := self._by_balls()) is None else precise
        return np.complex128(total) if np.imag(total) else np.float64(np.real(total))

    def _ends_at_an_edge(self) -> bool:
        """Tell whether a break point differs from an edge, but rounds to the same float."""
        edges = (end.point for s in self._spectrum.stretches() for end in (s.left, s.right))
        breaks = self._landmarks.breaks if self._is_exact else ()
        return any(x.floats[0] in breaks and x.expr() not in self._landmarks.exact for x in edges)

    def _by_balls(self) -> complex | None:
        formula = self._integrand.exact_formula
        if formula is not None and self._spectrum.has_digits:
            with suppress(AccuracyError, InputError, UnsupportedError):
                return complex(self._precise(formula, formula, self._landmarks, FLOAT_DIGITS))
        return None

    def _at_atoms(self) -> Any:
        if not self._positions.size:
            return self._positions
        with np.errstate(all="ignore"):
            values = self._integrand(self._positions).astype(complex)
        inexact = ~np.isfinite(values)
        for point in self._landmarks.breaks if self._is_exact else ():
            inexact |= np.isclose(self._positions, point, rtol=_NEAR, atol=0)
        if inexact.any():
            formula, positions = self._integrand.exact_formula, list(self._atoms())
            found = [self._at_atom(formula, positions[k]) for k in np.flatnonzero(inexact)]
            values[inexact] = as_numbers(found, "The function")
        return values

    def _at_atom(self, formula: Expr | None, position: Expr) -> Expr:
        x = float(position)
        sides = (-1,) * bool(x > self._grid[0]) + (1,) * bool(x < self._grid[-1])
        return value_at_atom(formula, position, sides or (-1, 1))

    def to_digits(self, digits: int) -> Any:
        """Return an mpmath number with this many correct digits."""
        INTEGRAL_DIGITS.require(digits)
        formula = self._integrand.exact_formula
        if formula is not None and not self._integrand.has_rounded_constants:
            return self._precise(formula, formula, self._landmarks, digits)
        landmarks = self._landmarks if formula is not None else Landmarks({sympy.S.Zero})
        value = self._precise(self._integrand.function, formula, landmarks, digits)
        if formula is None:
            self._confirm(complex(value))
        return value

    def _confirm(self, value: complex) -> None:
        """The doubly exponential rule takes few points, so let the scan in floats look too."""
        try:
            size = np.abs(at_atoms := self._at_atoms()) @ self._masses
            rough = integral(self._table, self._integrand, _ROUGH, self._landmarks, size)
        except AccuracyError:  # floats cannot reach a singular end, which balls did
            return
        difference = abs(rough.value + at_atoms @ self._masses - value)
        if math.isfinite(difference) and difference > _CONFIRMED * rough.size:
            raise AccuracyError(
                "With dps=, a callable must be smooth on each side of 0, but this one has a narrow "
                "feature. Pass it as a SymPy expression, so that it can be cut there."
            )

    def _precise(self, f: Any, formula: Expr | None, landmarks: Landmarks, digits: int) -> Any:
        function, atoms = on_balls(f), self._atoms()

        def at_atom(position: Expr) -> acb:
            if f is not formula and (value := function(to_arb(position))).is_finite():
                return value
            return to_acb(self._at_atom(formula, position))

        def over_atoms() -> list[acb]:
            return [at_atom(position) * to_arb(mass) for position, mass in atoms.items()]

        return precise_integral(
            self._spectrum, self._table, function, over_atoms, landmarks, digits
        )
