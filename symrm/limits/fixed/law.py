"""The law of a self-adjoint expression with several fixed matrices, from its Dyson problem."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Symbol

from symrm.dyson.factors.fixed import FixedPart
from symrm.dyson.hermitian.spectrum import DysonSpectrum
from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.problem import DysonProblem
from symrm.errors import AccuracyError, SizeLimitError, SymrmError, UnsupportedError
from symrm.exact.numbers import require_numeric
from symrm.exact.state import cached_property
from symrm.exact.symbols import n
from symrm.laws import Law
from symrm.laws.engine import Work, unbounded_work
from symrm.limits.fixed.exact import has_exact_trace, is_exact
from symrm.limits.fixed.parts import limits_with_fixed
from symrm.limits.laws.embedded_atoms import missing_atoms
from symrm.limits.laws.matrix_law import LawOfMatrix
from symrm.limits.planner import LAW, TRACE
from symrm.matrices.expression import Matrix, walk
from symrm.matrices.fixed import fixed_letters
from symrm.matrices.sampling import eigenvalues
from symrm.spectra.spectrum import Spectrum

_DERIVED_ORDER = 4  # higher powers have so many words that the density is quicker
_PROBES = np.linspace(-3, 3, 41) + math.pi / 100  # times the scale, where a quadrature is tested
_ATOM_ROUNDS = 4  # each finds the heaviest atoms inside the bulks, which hide far lighter ones
_SAMPLED, _MOST_SAMPLED = 240, 3000  # the side of samples that show atoms, and a bound on it
_SAME = 1e-11  # times the scale: eigenvalues, or an atom and a fraction, that rounding sets apart
# Times the scale. An atom's mass is extrapolated from these heights.
_HEIGHTS = np.array([1e-4, 1e-5, 1e-6, 1e-7])
_MORE_HEIGHTS = 12  # decades below these, where a steep edge has not let the mass settle
_SETTLED = 0.9  # beside any singularity weaker than a pole, a decade changes y·Im S by more
_ROUGH_MASS = 1e-6  # more than rounding does to y·Im S, and less than one eigenvalue of a sample
_SAME_DIGITS = 1e-4  # relative; eigenvalues that differ by more are close because they are tiny
_DENOMINATOR, _MASS_ERROR = 10**4, 1e-9  # a mass this near so simple a fraction is that fraction
_LEAST_SHOWN = 0.5 / _SAMPLED  # half the share of one eigenvalue in a sample


class FixedLaw(LawOfMatrix):
    """`matrix` is as the user wrote it, and rational in its random matrices."""

    @property
    def _shown(self) -> tuple[Any, ...]:
        return (self.matrix,)

    def _substitute(self, values: Mapping[Symbol, Expr]) -> Law:
        return self.planner.answer(LAW, self.matrix.subs(values))

    @cached_property
    def rests_on_floats(self) -> bool:
        return not is_exact(self.matrix) or super().rests_on_floats

    def _equation_work(self) -> Work:
        return unbounded_work("is not sought beside several fixed matrices")

    @cached_property
    def problem(self) -> DysonProblem:
        return DysonProblem(small_pencil(*limits_with_fixed(self.matrix)))

    def _numerical(self) -> Spectrum:
        return self.dyson

    @cached_property
    def dyson(self) -> DysonSpectrum:
        spectrum = self.problem.spectrum(lambda: self._first_atoms)
        (limit,) = limits_with_fixed(self.matrix, is_fine=False)
        parts = (x for x in fixed_letters(limit) if isinstance(x, FixedPart))
        if any(x.company.representation.is_quadrature for x in parts):
            x = spectrum.system.centre + spectrum.system.scale * _PROBES + 0j
            fine, slope, _ = spectrum.estimate(x)
            coarse = DysonProblem(small_pencil(limit)).spectrum().estimate(x)[0]
            if not (abs(coarse - fine) < spectrum.accuracy * np.sqrt(abs(slope))).all():
                raise AccuracyError(
                    f"An integral along the diagonal does not settle for {self.matrix}, where "
                    f"the noise is too weak to smooth it. Give the diagonal matrices a whole size."
                )
        return spectrum

    def exact_moments(self, count: int) -> list[Expr]:
        def moment(order: int) -> Expr:
            power = self.matrix**order
            if self.free_symbols or has_exact_trace(power):
                return self.planner.answer(TRACE, power)
            if order <= _DERIVED_ORDER:
                with suppress(SizeLimitError, UnsupportedError):
                    return self.planner.answer(TRACE, power)
            return sympy.Float(self.expect(lambda x: x**order))

        return [moment(order) for order in range(1, count + 1)]

    @cached_property
    def _first_atoms(self) -> dict[Expr, Expr]:
        """Those at the eigenvalues that two samples share, or without samples at 0."""
        return self._atoms_at([0.0] if self._shared is None else self._shared)

    @cached_property
    def _shared(self) -> dict[float, int] | None:
        return _shared_eigenvalues(self.matrix, self.dyson.system.scale)

    def mass_at_zero(self) -> Expr:
        """A kernel that samples show needs no search for the other atoms."""
        if not self.free_symbols and sympy.S.Zero in self._first_atoms:
            return self._first_atoms[sympy.S.Zero]
        return super().mass_at_zero()

    def _find_atoms(self) -> dict[Expr, Expr]:
        require_numeric(self.free_symbols, "The atoms of a law with several fixed matrices")
        if self._shared is not None and self.matrix.shape[0].is_number:
            return self._first_atoms  # samples of the true size show them all
        atoms, found = dict(self._first_atoms), self.dyson.atom_positions()
        for _ in range(_ATOM_ROUNDS):
            atoms |= self._atoms_at(self._sharpened(np.array(found, float)))
            if not (found := missing_atoms(self.dyson, self.table, atoms)):
                return atoms
        raise AccuracyError(f"The atoms of {self!r} inside its bulks could not be told apart.")

    def _sharpened(self, positions: np.ndarray) -> np.ndarray:
        """Beside an atom at t, S/S′ tends to t - z."""
        for height in (
            self.dyson.system.scale * np.geomspace(1e-3, _HEIGHTS[-1], 5) if positions.size else ()
        ):
            value, slope, _ = self.dyson.estimate(positions + 1j * height)
            positions = positions + (value / slope).real
        return positions

    def _atoms_at(self, positions: Iterable[float]) -> dict[Expr, Expr]:
        """Return the atoms at some points. The mass is the limit of y·Im S(x + iy)."""
        scale, atoms = self.dyson.system.scale, {}
        if not (points := {_simplest(x, _SAME * scale): x for x in positions}):
            return {}
        x, size = np.array(list(points), float), self.matrix.shape[0]
        seen = [y * self.dyson.estimate(x + 1j * y)[0] for y in scale * _HEIGHTS]
        for point, values in zip(points, np.transpose(seen), strict=True):
            # Floats may give out close to a pole. Higher up will do for one that samples show.
            is_shared = points[point] in (self._shared or ())
            if is_shared and not np.isfinite(values[-1]):
                values = values[:-1]
            if not np.isfinite(values[-3:]).all():
                raise AccuracyError(f"Floats do not tell whether {self!r} has an atom at {point}.")
            masses = values.imag[np.isfinite(values)]
            # A sample of the true size has at least the share of the limit, and y·Im S has too.
            count = (self._shared or {}).get(points[point], 0) if size.is_Integer else 0
            if count and count / size <= masses[-1] + _ROUGH_MASS:
                atoms[point] = count / size
            elif (is_level := _levels_off(masses)) or (is_shared and not size.is_Integer):
                mass, error = self._limit(float(point), masses)
                # At a steep edge, samples also share eigenvalues that are merely tiny.
                if not is_level and abs(mass) + error < _LEAST_SHOWN:
                    continue
                if not error < _MASS_ERROR:
                    raise AccuracyError(f"Floats do not tell the mass of {self!r} at {point}.")
                if mass > _MASS_ERROR:
                    atoms[point] = self._mass(mass)
        return atoms

    def _limit(self, x: float, masses: np.ndarray) -> tuple[float, float]:
        """Extrapolate y·Im S to y = 0 from ever lower heights. Return the limit and its error."""
        error, mass = _best_limit(masses)
        for y in self.dyson.system.scale * _HEIGHTS[-1] * 0.1 ** np.arange(1, _MORE_HEIGHTS + 1):
            if error < _MASS_ERROR or len(masses) < len(_HEIGHTS):
                break
            if not np.isfinite(value := y * self.dyson.estimate(np.array([x + 1j * y]))[0]).all():
                break
            masses = np.append(masses, value.imag)
            error, mass = min((error, mass), _best_limit(masses))
        return mass, error

    def _mass(self, mass: float) -> Expr:
        size = self.matrix.shape[0]
        if size.is_Integer and math.isclose(
            count := round(mass * size), mass * size, abs_tol=_MASS_ERROR * size
        ):
            return count / size
        return _simplest(mass, _MASS_ERROR)


def _extrapolated(masses: np.ndarray) -> np.ndarray:
    """Take the leading power of y out of y·Im S, by Aitken's formula for each three heights."""
    steps = np.diff(masses)
    before, after = steps[:-1], steps[1:]
    falls = np.abs(after) < _SETTLED * np.abs(before)
    return np.asarray(masses[2:] + falls * after**2 / np.where(falls, before - after, 1))


def _best_limit(masses: np.ndarray) -> tuple[float, float]:
    """Extrapolate again and again. Return the least error, twice a last step, and its limit."""
    found = []
    while len(masses) > 1:
        found.append((2 * float(abs(masses[-1] - masses[-2])), float(masses[-1])))
        masses = _extrapolated(masses)
    return min(found)


def _levels_off(masses: np.ndarray) -> bool:
    """Tell whether y·Im S seems to have a positive limit, which a steep edge may still exceed."""
    limits = _extrapolated(masses)[-2:]
    is_level = len(limits) == 2 and limits.min() > max(_SETTLED * limits.max(), _ROUGH_MASS)
    return bool(is_level or masses[-1] > _SETTLED * masses[-2])


def _simplest(value: float, error: float) -> Expr:
    """Return a simple fraction within the error of a value, or else the float."""
    simple = Fraction(value).limit_denominator(_DENOMINATOR)
    return sympy.Rational(simple if abs(simple - value) <= error else value)


def _shared_eigenvalues(matrix: Matrix, scale: float) -> dict[float, int] | None:
    """Count the eigenvalues that two samples have in common, if samples are small enough."""
    largest = max(size.subs(n, 1) for node in walk(matrix) for size in node.shape)
    grows = matrix.shape[0].has(n)
    if not grows and largest > _MOST_SAMPLED:
        return None
    try:
        size = max(1, int(_SAMPLED / largest)) if grows else None
        first, second = np.reshape(eigenvalues(matrix, size, 2, rng=0), (2, -1))
    except SymrmError:  # such as sizes that this n does not make whole
        return None
    first, second = (np.where(np.abs(x) < _SAME * scale, 0, x) for x in (first, second))
    distances = np.abs(first[:, None] - second).min(axis=1)
    shared = first[distances <= np.minimum(_SAME * scale, _SAME_DIGITS * np.abs(first))]
    starts = np.flatnonzero(np.diff(shared, prepend=-np.inf) > 2 * _SAME * scale)
    counts = np.diff(starts, append=len(shared))
    return dict(zip(shared[starts].tolist(), counts.tolist(), strict=True))
