"""The law of an expression that is no sum or product of free parts."""

import math
import random
from contextlib import suppress
from functools import partial
from typing import Any

from sympy import Expr, Rational

from symrm.dyson.equations import elimination, guessing, scalar_equations
from symrm.dyson.equations.guessing import guess_equation
from symrm.dyson.examples import data_length
from symrm.dyson.hermitian.spectrum import DysonSpectrum
from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.pencils.pencil import Pencil
from symrm.dyson.problem import DysonProblem
from symrm.errors import (
    AccuracyError,
    NoEquationError,
    NoMomentsError,
    SymrmError,
    UnsupportedError,
)
from symrm.exact.budgets import WITHIN_LIMITS, Budget
from symrm.exact.size_limits import afresh
from symrm.exact.state import cached_property
from symrm.laws.base import law_at
from symrm.laws.discrete import Discrete
from symrm.laws.engine import (
    Engine,
    Work,
    solved_numerically,
    unbounded_work,
)
from symrm.laws.law import Law
from symrm.laws.operations.components import lies_on
from symrm.laws.series import is_bounded, moments_from_curve, moments_from_transform
from symrm.limits.laws.atoms import (
    HEAVY,
    SAME_POSITION,
    generic_atoms,
    has_no_atoms,
    least_mass,
    sharpened_atom,
    structural_atom,
)
from symrm.limits.laws.embedded_atoms import missing_atoms
from symrm.limits.laws.equations import as_curve, eliminated_curve
from symrm.limits.laws.matrix_law import LawOfMatrix, constituents
from symrm.limits.laws.one_letter import on_atoms, on_circle
from symrm.limits.planner import Planner
from symrm.limits.rewriting import holds, rewritten
from symrm.limits.traces.pencils import UnboundedInverseError, trace_pencil
from symrm.limits.traces.quantities import Trace
from symrm.limits.traces.regions import may_change, one_from_each_region
from symrm.limits.traces.values import LimitTrace, limit_trace
from symrm.matrices.expression import Inverse, Matrix, split_coefficient
from symrm.spectra.curves.curve import Curve
from symrm.spectra.spectrum import Spectrum

# An equation is sought on the way to a density only this far: for about a tenth of a second.
_QUICK_SEARCH = 1_000
_QUICK = Budget(
    sizes={guessing.VALUES: 500_000, elimination.WORK: 20_000, scalar_equations.UNKNOWNS: 6}
)
# A pencil with more rows and more unknowns than these leaves no hope of a small equation.
_FEW_ROWS, _FEW_UNKNOWNS = 3, 12
_FOLLOWED_TERMS = 64  # an equation with more is too large to be followed, but may name the edges
_FEW_MOMENTS = 24  # past this order, the series of a quick equation beats that of the pencil
_FEW_TRACES = 6  # moments, which together take about a tenth of a second
_LATE_EFFORT = 3  # for the closed form of each later one, which would fill pages
_MOST_TRACES = 10  # moments, which cost about as much as the support and a circle around it
_ATOM_ROUNDS = 4  # each finds the heaviest atoms inside the bulks, which hide far lighter ones


class ExpressionLaw(LawOfMatrix):
    """The law of a rational limit expression that is self-adjoint."""

    @cached_property
    def pencil(self) -> Pencil:
        return small_pencil(self.matrix)

    @cached_property
    def problem(self) -> DysonProblem:
        return DysonProblem(self.pencil)

    @cached_property
    def _is_polynomial(self) -> bool:
        return not holds(self.matrix, Inverse)

    @cached_property
    def _small_curve(self) -> Curve | None:
        return self._curve_if_quick(_FOLLOWED_TERMS)

    @cached_property
    def _quick_curve(self) -> Curve | None:
        return self.__dict__.get("_small_curve") or self._curve_if_quick(math.inf)

    def _curve_if_quick(self, most_terms: float) -> Curve | None:
        with suppress(NoEquationError, AccuracyError):
            return afresh(partial(_QUICK.attempt, partial(self._short_search, most_terms)))
        return None

    def _short_search(self, most_terms: float) -> Curve | None:
        pencil = self.pencil
        others = [(x.factor, len(a)) for x, a in pencil.coefficients.items() if not x.is_linear]
        is_slow = any(k > 1 and x.law and not isinstance(x.law, Discrete) for x, k in others)
        if is_slow and not self._is_polynomial:
            return None  # elimination starts from many digits, which are slow for such a law
        is_short = all(x.has_short_relation for x, _ in others)
        return self._search(_QUICK_SEARCH, most_terms) if is_short else None

    def _equation_work(self) -> Work:
        return Work() if self._quick_curve else unbounded_work("is not found by a short search")

    def _find_curve(self) -> Curve:
        # Both searches find the one irreducible equation, so the first may spare the second.
        curve = self.__dict__.get("_quick_curve") or self._search(None)
        assert curve is not None
        return curve

    def _search(self, effort: int | None, most_terms: float = math.inf) -> Curve | None:
        if not self._is_polynomial:
            return self._for_all_values(eliminated_curve(self.matrix, self.pencil))
        try:
            guess = guess_equation(self.problem.series(), effort, most_terms)
        except NoMomentsError:  # a letter such as Cauchy's has an equation but no series
            return eliminated_curve(self.matrix, self.pencil) if effort is None else None
        return None if guess is None else as_curve(guess)

    def _for_all_values(self, curve: Curve) -> Curve:
        """Test an equation from one example in each region that the inverses leave."""
        if inverted := may_change(self.matrix, real_spectra=False):
            regions = one_from_each_region(self.matrix, inverted, self.planner)
            laws = ((values, law_at(self, values)) for values in regions or ())
            if regions is None or not all(x is None or lies_on(x, curve, v) for v, x in laws):
                raise NoEquationError(
                    f"The equation of {self!r} can change with the values of its symbols, since "
                    f"they can move 0 into another gap of what is inverted. Give them values first."
                )
        return curve

    @cached_property
    def engine(self) -> Engine:
        if self.pencil.size > _FEW_ROWS and not self.free_symbols:
            with suppress(SymrmError):
                if self.problem.unknowns > _FEW_UNKNOWNS:
                    return solved_numerically("Its pencil is too large for a small equation")
                if self._lacks_small_curve():
                    return solved_numerically("A short search finds no small equation")
        return super().engine

    def _lacks_small_curve(self) -> bool:
        return self._is_polynomial and self._small_curve is None

    def _numerical(self) -> Spectrum:
        return self.dyson if self._of_one_letter is None else self._of_one_letter.spectrum

    @cached_property
    def _of_one_letter(self) -> Law | None:
        return None if self.free_symbols else on_circle(self.matrix) or on_atoms(self.pencil)

    @cached_property
    def dyson(self) -> DysonSpectrum:
        return self.problem.spectrum(
            lambda: self._sure_atoms, lambda: self._exact_atoms is not None
        )

    def exact_moments(self, count: int) -> list[Expr]:
        if self._is_polynomial:
            if count > _FEW_MOMENTS and not self.free_symbols and self.has_quick_curve:
                return moments_from_curve(self, count)
            return self.problem.moments(count)
        if not self.free_symbols and self.has_quick_curve:
            with suppress(UnsupportedError):
                return moments_from_curve(self, count)
        try:
            return self._moments_as_traces(count)
        except UnboundedInverseError:
            with suppress(NoEquationError):
                if moments := WITHIN_LIMITS.attempt(partial(moments_from_curve, self, count)):
                    return moments
            return moments_from_transform(self, count)

    def _moments_as_traces(self, count: int) -> list[Expr]:
        """A trace costs its order to the fourth, which pays only while it has a closed form."""
        orders = range(1, min(count, _FEW_TRACES) + 1)
        found = [limit_trace(Trace(self.matrix**order, self.planner)) for order in orders]
        is_numeric = not self.free_symbols and any(x.has(LimitTrace) for x in found)
        if count > _MOST_TRACES and is_numeric and self.spectrum.has_digits and is_bounded(self):
            return found + moments_from_transform(self, count)[_FEW_TRACES:]
        trace_pencil(self.matrix**count)  # past the size limit, this refuses before the work
        for order in range(_FEW_TRACES + 1, count + 1):
            trace = Trace(self.matrix**order, self.planner)
            # Formulas only grow with the order, though every other one may be 0.
            is_hopeless = self.free_symbols and isinstance(found[-2], LimitTrace)
            found.append(LimitTrace.of(trace) if is_hopeless else limit_trace(trace, _LATE_EFFORT))
        return found

    @cached_property
    def _exact_atoms(self) -> dict[Expr, Expr] | None:
        """The atoms, if they can be had without the equation and without the density."""
        if self.pencil.coefficients and has_no_atoms(self.matrix):
            return {}
        if self._of_one_letter is not None:
            return self._of_one_letter.exact_atoms
        return None if self.free_symbols else generic_atoms(self.matrix, self.pencil.size)

    @cached_property
    def _sure_atoms(self) -> dict[Expr, Expr]:
        """Atoms with at least these masses, to which the letters' light eigenvalues may add."""
        if self._exact_atoms is not None:
            return self._exact_atoms
        return generic_atoms(self.matrix, self.pencil.size, HEAVY) or {}

    def _find_atoms(self) -> dict[Expr, Expr]:
        if self._exact_atoms is not None:
            return self._exact_atoms
        if self.free_symbols or not isinstance(self.spectrum, DysonSpectrum):
            return super()._find_atoms()
        dyson = self.dyson
        atoms = {position: mass for position, mass in dyson.known_atoms().items() if mass}
        found = dyson.atom_positions()
        ends = [end.point.rough for s in dyson.stretches() for end in (s.left, s.right)]
        width = max((abs(x) for x in (*found, *ends) if math.isfinite(x)), default=1.0) or 1.0
        may_hide = dyson.may_hide_atom(least_mass(self.matrix))
        for _ in range(_ATOM_ROUNDS):
            for position in found:
                point, mass = self._atom_near(position, width)
                near = SAME_POSITION * abs(float(point))
                atoms = {x: m for x, m in atoms.items() if abs(float(x) - float(point)) > near}
                atoms[point] = mass
            if not (may_hide and (found := missing_atoms(dyson, self.table, atoms))):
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

    def __init__(self, matrix: Matrix, by_parts: Law, planner: Planner) -> None:
        super().__init__(matrix, planner)
        self._by_parts = by_parts

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.matrix, self._by_parts

    @property
    def _parts(self) -> tuple[Law]:
        return (self._by_parts,)

    def _equation_work(self) -> Work:
        return Work()

    def _lacks_small_curve(self) -> bool:
        return False  # its parts decide

    def _find_curve(self) -> Curve:
        return self._by_parts.curve

    def exact_moments(self, count: int) -> list[Expr]:
        return self._by_parts.exact_moments(count)

    @cached_property
    def _exact_atoms(self) -> dict[Expr, Expr] | None:
        pencils = (x for x in constituents(self._by_parts) if isinstance(x, LawOfMatrix))
        if all(isinstance(x, ExpressionLaw) and x._exact_atoms is not None for x in pencils):
            return self._by_parts.exact_atoms
        return super()._exact_atoms

    def _find_atoms(self) -> dict[Expr, Expr]:
        return self._by_parts.exact_atoms if self.free_symbols else super()._find_atoms()

    def is_nonnegative(self) -> bool | None:
        return self._by_parts.is_nonnegative() if self.free_symbols else super().is_nonnegative()


def _with_random_fractions(matrix: Matrix, seed: int) -> Matrix:
    """Put in a fraction for each irrational coefficient."""

    def rule(node: Matrix) -> Matrix:
        value, rest = split_coefficient(node)
        if all(part.is_Rational for part in value.as_real_imag()):
            return node
        return rest * Rational(random.Random(f"{seed} {value}").randrange(1, 10**6), 1009)

    return rewritten(matrix, rule)
