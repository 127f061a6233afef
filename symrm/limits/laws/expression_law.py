"""The law of an expression that is no sum or product of free parts."""

import math
import random
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import sympy
from flint import fmpq_mpoly
from sympy import Expr, Rational, Symbol

from symrm.dyson.channels import has_short_curve
from symrm.dyson.equations.guessing import Guess, guess_equation
from symrm.dyson.equations.moments import exact_moments
from symrm.dyson.equations.scalar_equations import ScalarEquations
from symrm.dyson.equations.series import DysonSeries
from symrm.dyson.examples import Values, data_length, example_values
from symrm.dyson.hermitian.frames import Layout
from symrm.dyson.hermitian.spectrum import DysonSpectrum
from symrm.dyson.inverses.cores import Cores
from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.pencils.pencil import Pencil
from symrm.errors import (
    AccuracyError,
    NoEquationError,
    NoMomentsError,
    SizeLimitError,
    SymrmError,
    UnsupportedError,
)
from symrm.exact.size_limits import afresh, size_limits
from symrm.exact.state import cached_property
from symrm.exact.symbols import S, z
from symrm.laws import Cauchy
from symrm.laws.discrete import Discrete
from symrm.laws.engine import (
    Engine,
    Work,
    solved_numerically,
    unbounded_work,
)
from symrm.laws.law import Law
from symrm.laws.series import moments_from_curve, moments_from_transform
from symrm.laws.value import VARIABLE
from symrm.limits.laws.atoms import generic_atoms, has_no_atoms, sharpened_atom, structural_atom
from symrm.limits.laws.embedded_atoms import missing_atoms
from symrm.limits.rewriting import as_function, holds, replaced, rewritten
from symrm.limits.scaling import displayed
from symrm.limits.traces.pencils import UnboundedInverseError
from symrm.limits.traces.values import limit_trace
from symrm.matrices.ensembles import Haar, Invariant, Letter, Wigner, leaves
from symrm.matrices.expression import Inverse, Matrix, split_coefficient, walk
from symrm.spectra.curves.curve import Curve, components, curve_ring
from symrm.spectra.spectrum import Spectrum

# An equation is sought on the way to a density only this far: for about a tenth of a second.
_QUICK_SEARCH = 1_000
_QUICK_LIMITS = {"equation_values": 500_000, "elimination": 20_000, "unknowns": 6}


class LawOfMatrix(Law):
    """A law that reads as `law(matrix)`, for a limit expression."""

    _name = "law"

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix

    @property
    def arguments(self) -> tuple[Any, ...]:
        return (self.matrix,)

    @property
    def _shown(self) -> tuple[Any, ...]:
        return (displayed(self.matrix),)

    def _substitute(self, values: Mapping[Symbol, Expr]) -> Law:
        from symrm.limits.dispatch import law

        return law(displayed(self.matrix).subs(values))

    @cached_property
    def rests_on_floats(self) -> bool:
        invariants = (x for x in leaves(self.matrix).values() if isinstance(x, Invariant))
        return any(x.law.rests_on_floats for x in invariants)


class ExpressionLaw(LawOfMatrix):
    """The law of a rational limit expression that is self-adjoint."""

    @cached_property
    def pencil(self) -> Pencil:
        return small_pencil(self.matrix)

    @cached_property
    def _is_polynomial(self) -> bool:
        return not holds(self.matrix, Inverse)

    @cached_property
    def _quick_curve(self) -> Curve | None:
        return afresh(partial(self._short_search, self.pencil))

    def _short_search(self, pencil: Pencil) -> Curve | None:
        letters = pencil.coefficients.items()
        laws = [(x.law, len(entries)) for x, entries in letters if x.law is not None]
        if not self._is_polynomial and any(k > 1 and not isinstance(x, Discrete) for x, k in laws):
            return None  # elimination starts from many digits, which are slow for such a law
        with suppress(SizeLimitError, NoEquationError, AccuracyError), size_limits(**_QUICK_LIMITS):
            if all(has_short_curve(law) for law, _ in laws):
                return self._search(_QUICK_SEARCH)
        return None

    def _equation_work(self) -> Work:
        return Work() if self._quick_curve else unbounded_work("is not found by a short search")

    def _find_curve(self) -> Curve:
        # Both searches find the one irreducible equation, so the first may spare the second.
        curve = self.__dict__.get("_quick_curve") or self._search(None)
        assert curve is not None
        return curve

    def _search(self, effort: int | None) -> Curve | None:
        if not self._is_polynomial:
            return eliminated_curve(self.matrix, self.pencil)
        try:
            guess = guess_equation(DysonSeries(self.pencil), effort)
        except NoMomentsError:  # a letter such as Cauchy's has an equation but no series
            return eliminated_curve(self.matrix, self.pencil) if effort is None else None
        return None if guess is None else as_curve(guess)

    @cached_property
    def engine(self) -> Engine:
        # So many unknowns leave no hope of a small equation, so none is sought.
        if self.pencil.size > 3 and not self.free_symbols:
            with suppress(SymrmError):
                if len(Layout(self.pencil).row) > 12:
                    return solved_numerically("Its pencil is too large for a small equation")
        return super().engine

    def _numerical(self) -> Spectrum:
        return self._dyson if self._on_circle is None else self._on_circle.spectrum

    @cached_property
    def _on_circle(self) -> Law | None:
        """The law of a function of one Haar matrix, which is (t + i)/(t - i) for a Cauchy t."""
        letters = {x for x in walk(self.matrix) if isinstance(x, Letter)}
        first = min(letters, key=str, default=None)
        if not (first and isinstance(first.ensemble, Haar) and letters <= {first, first.H}):
            return None
        plain = Wigner("t", first.shape[0])
        commuting = replaced(self.matrix, {first: plain, first.H: plain.inv()})
        base, function = as_function(commuting, (VARIABLE + sympy.I) / (VARIABLE - sympy.I))
        if base != plain or self.free_symbols or (function := sympy.cancel(function)).has(sympy.I):
            return None
        return Cauchy().pushforward(sympy.Lambda(VARIABLE, function))

    @cached_property
    def _dyson(self) -> DysonSpectrum:
        return DysonSpectrum(self.pencil, self._exact_atoms)

    def exact_moments(self, count: int) -> list[Expr]:
        if self._is_polynomial:
            if count > 24 and not self.free_symbols and self.has_quick_curve:
                return moments_from_curve(self, count)
            return exact_moments(self.pencil, count)
        if not self.free_symbols and self.has_quick_curve:
            with suppress(UnsupportedError):
                return moments_from_curve(self, count)
        try:
            return [limit_trace(self.matrix**order) for order in range(1, count + 1)]
        except UnboundedInverseError:
            with suppress(SizeLimitError, NoEquationError):
                return moments_from_curve(self, count)
            return moments_from_transform(self, count)

    @cached_property
    def _exact_atoms(self) -> dict[Expr, Expr] | None:
        """The atoms, if they can be had without the equation and without the density."""
        if self.pencil.coefficients and has_no_atoms(self.matrix):
            return {}
        if self._on_circle is not None:
            return self._on_circle.exact_atoms
        return None if self.free_symbols else generic_atoms(self.matrix, self.pencil.size)

    def _find_atoms(self) -> dict[Expr, Expr]:
        if self._exact_atoms is not None:
            return self._exact_atoms
        if self.free_symbols or not isinstance(self.spectrum, DysonSpectrum):
            return super()._find_atoms()
        dyson, atoms = self._dyson, dict[Expr, Expr]()
        found = dyson.atom_positions()
        ends = [end.point.floats[0] for s in dyson.stretches() for end in (s.left, s.right)]
        width = max((abs(x) for x in (*found, *ends) if math.isfinite(x)), default=1.0) or 1.0
        for _ in range(4):
            atoms |= (self._atom_near(position, width) for position in found)
            if not (found := missing_atoms(dyson, self.table, atoms)):
                return atoms
        raise AccuracyError(f"The atoms of {self!r} inside its bulks could not be told apart.")

    def _atom_near(self, position: float, width: float) -> tuple[Expr, Expr]:
        # An atom that two models share owes nothing to the irrational coefficients that they lack.
        models = {_with_random_fractions(self.matrix, seed) for seed in (1, 2)}
        found = {structural_atom(self, x, self.pencil.size, position, width) for x in models}
        shared = found.pop() if len(found) == 1 else None
        return shared or sharpened_atom(self, position, width, data_length(self.pencil))


class JoinedLaw(ExpressionLaw):
    """A free sum or product with a part that is the law of a pencil.

    Its algebra comes from the parts. Unless its equation is small, its numbers come from one
    pencil, since subordination would solve that part anew at each of its own steps.
    """

    def __init__(self, matrix: Matrix, by_parts: Law) -> None:
        super().__init__(matrix)
        self._by_parts = by_parts

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.matrix, self._by_parts

    @property
    def _parts(self) -> tuple[Law]:
        return (self._by_parts,)

    def _equation_work(self) -> Work:
        return Work()

    def _find_curve(self) -> Curve:
        return self._by_parts.curve

    def exact_moments(self, count: int) -> list[Expr]:
        return self._by_parts.exact_moments(count)

    def _find_atoms(self) -> dict[Expr, Expr]:
        return self._by_parts.exact_atoms if self.free_symbols else super()._find_atoms()

    def is_nonnegative(self) -> bool | None:
        return self._by_parts.is_nonnegative() if self.free_symbols else super().is_nonnegative()


def has_pencil(law: Law, kind: type = LawOfMatrix) -> bool:
    """Tell whether a law, or one that it is made from, is that of a pencil, or of some kind."""
    if isinstance(law, kind):
        return True
    # The arguments of a long list of atoms are slow to make exact.
    parts = () if isinstance(law, Discrete | ExpressionLaw) else law.arguments
    return any(has_pencil(part, kind) for part in parts if isinstance(part, Law))


def _with_random_fractions(matrix: Matrix, seed: int) -> Matrix:
    """Put in a fraction for each irrational coefficient."""

    def rule(node: Matrix) -> Matrix:
        value, rest = split_coefficient(node)
        if all(part.is_Rational for part in value.as_real_imag()):
            return node
        return rest * Rational(random.Random(f"{seed} {value}").randrange(1, 10**6), 1009)

    return rewritten(matrix, rule)


def as_curve(guess: Guess) -> Curve:
    ring = curve_ring(guess.ring.generators[2:])
    return Curve(ring, ring.convert(guess.polynomial, guess.ring))


def eliminated_curve(matrix: Matrix, pencil: Pencil) -> Curve:
    """Return the equation of the Stieltjes transform, by elimination from the Dyson equation."""
    system = resolvent_system(matrix, pencil)
    return curve_of_eliminant(system, system.eliminant())


def shifted_pencil(pencil: Pencil) -> Pencil:
    """Return the pencil with z subtracted from the blocks that it stands for."""
    shift = {(i, i): pencil.constant.get((i, i), 0) - z for i in range(pencil.outputs)}
    return Pencil(pencil.sizes, pencil.outputs, {**pencil.constant, **shift}, pencil.coefficients)


def generic_point(matrix: Matrix, sample: Values) -> Expr:
    """Return a z above the axis, for a polynomial at the scale of its spectrum."""
    point = Rational(30_011, 65_537) + sympy.I * Rational(90_001, 65_537)
    if holds(matrix, Inverse):
        return point
    with suppress(SymrmError):
        if square := abs(exact_moments(small_pencil(matrix.subs(sample)), 2)[1].evalf()):
            return point * Rational(2) ** int(sympy.log(square, 4))
    return point


def resolvent_system(matrix: Matrix, pencil: Pencil) -> ScalarEquations:
    """Return the scalar equations whose value is the Stieltjes transform."""
    target = {(i, i): weight for i, weight in enumerate(pencil.weights)}
    failure: Exception = UnsupportedError(f"No allowed values were found for {displayed(matrix)}.")
    for sample in example_values(matrix, 6):
        try:
            return ScalarEquations(
                Cores(shifted_pencil(pencil)), target, {**sample, z: generic_point(matrix, sample)}
            )
        except AccuracyError as error:
            failure = error
    raise failure


def curve_of_eliminant(system: ScalarEquations, eliminant: fmpq_mpoly) -> Curve:
    expression = system.field.ring.to_expr(eliminant).xreplace({system.result: S})
    # The equation is real, so it divides the real and the imaginary part of any multiple.
    real, imaginary = expression.as_independent(sympy.I, as_Add=True)
    ring = curve_ring([expression])
    polynomial = ring.fraction(real)[0].gcd(ring.fraction(imaginary.xreplace({sympy.I: 1}))[0])
    return min(components(ring, polynomial), key=lambda curve: _smallness(curve, system))


def _smallness(curve: Curve, system: ScalarEquations) -> Any:
    expression = curve.ring.to_expr(curve.polynomial).xreplace({S: system.result})
    return system.witness.smallness(system.field(expression).top)
