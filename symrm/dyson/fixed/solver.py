"""Newton's method on the stages, and the choice of the true solution.

An inverse (M + s)⁻¹ has M with a real spectrum, so its stage is followed from s − i∞ down to s;
for nested inverses, the inner ones first. At a real ridge a shortcut is tried before that: a real
solution that attracts the plain iteration enters the upper half-plane with z, so is the true one.
The end of a path is tested as in `stability.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sympy import Expr, Symbol

from symrm.dyson.fixed.equations import Stage
from symrm.dyson.fixed.values import Evaluation, Jet, Representation
from symrm.dyson.fixed.words import Means
from symrm.errors import AccuracyError
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.newton.continuation import descend
from symrm.numerics.newton.corrector import correct
from symrm.numerics.newton.equations import Equations, FirstOrder, HalfPlaneEquations
from symrm.numerics.newton.step import NewtonStep, float_step
from symrm.numerics.rounding import ROUNDING, UNDERFLOW

_SWEEPS = 4  # of the plain iteration, before Newton's method; high above the axis each gains much
_HEIGHT = 8  # norms above the axis, where that is so
_OUT_OF_SIGHT = 1e8  # times as high, an outer inverse leaves an inner one as it is alone
# The path ends this share of the norm above 0, in a variable of its own. On the axis Newton's
# method would take all the unknowns to be real, which with complex entries they are not.
_END = 1e-40
_REAL = 1e-9  # a relative imaginary part of a resolvent's trace that is more than rounding
_PLAIN = 1e6  # error bounds; beside a pole of a self-energy, the bound is far too small
# Relative steps: one this short is the last, if ten times the next is foreseen to be negligible.
_SHORT_STEP, _SAFETY, _FORESEEN = 1e-6, 10, 1e-13
_MARGINAL = 1e-9  # an eigenvalue of the iteration this close to 1 belongs to an edge
_UNSTABLE = 1e-6  # a radius this far above 1 is more than the rounding just above a bulk
_TESTED = 2**18  # entries of a word at the points that are tested together; many words are held


class UnboundedError(Exception):
    """0 lies in the spectrum of the matrix that has this ridge.

    Unless that `is_certain`, it may lie in a gap, at a pole of the self-energy of a Haar matrix.
    """

    def __init__(self, ridge: Symbol, is_certain: bool) -> None:
        self.ridge, self.is_certain = ridge, is_certain


class StageEquations(HalfPlaneEquations):
    """F = u − (right sides). z moves one ridge, to its known value minus side·(z − end)."""

    tests_branch = False

    def __init__(
        self,
        solver: Solver,
        stage: Stage,
        known: Mapping[Symbol, Jet],
        ridge: Symbol | None = None,
        side: int = 1,
        end: complex = 0,
    ) -> None:
        self._solver, self._stage, self._known = solver, stage, known
        self._ridge, self._side, self._end = ridge, side, end
        self.unknowns, self.scale = len(stage.equations), abs(end) or 1.0
        self._varied = frozenset([*stage.equations, *([ridge] if ridge else [])])
        self.last: FirstOrder

    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        return z, self.swept(np.zeros((len(z), self.unknowns), complex), z)

    def swept(self, u: ComplexArray, z: ComplexArray) -> ComplexArray:
        for _ in range(_SWEEPS):
            at = self.evaluation(u, z, frozenset())
            u = _columns([at(side).value for side in self._stage.equations.values()], len(z))
        return u

    def evaluation(self, u: ComplexArray, z: ComplexArray, varied: frozenset[Symbol]) -> Evaluation:
        units, exact = np.eye(self.unknowns + 1)[:, :, None] * bool(varied), np.zeros(1)
        symbols = dict(self._known)
        for k, unknown in enumerate(self._stage.equations):
            symbols[unknown] = Jet(_real_if_it_is(u[:, k]), exact, units[k])
        if self._ridge is not None:
            value = self._known[self._ridge].value - self._side * (z - self._end)
            symbols[self._ridge] = Jet(_real_if_it_is(value), exact, -self._side * units[-1])
        return self._solver.evaluation(symbols, varied)

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        at, count = self.evaluation(u, z, self._varied), len(z)
        jets = [at(side) for side in self._stage.equations.values()]
        slopes = np.empty((count, len(jets), self.unknowns + 1), complex)
        for k, jet in enumerate(jets):
            slopes[:, k] = np.transpose(jet.gradient)
        noise = _columns([jet.noise for jet in jets], count) + ROUNDING * abs(u) + UNDERFLOW
        value, gradient = np.zeros(count, complex), np.zeros((count, self.unknowns + 1), complex)
        rounding = value
        if self._ridge is not None:
            jet = at(self._stage.resolvents[self._ridge])
            value, rounding = value + self._side * jet.value, rounding + (1 + 1j) * jet.noise
            gradient += self._side * np.transpose(jet.gradient)
        self.last = FirstOrder(
            residual=u - _columns([jet.value for jet in jets], count),
            jacobian=np.eye(self.unknowns) - slopes[:, :, :-1],
            drift=-slopes[:, :, -1],
            noise=(1 + 1j) * noise,
            value=value,
            gradient=gradient[:, :-1],
            value_drift=gradient[:, -1],
            value_noise=rounding,
        )
        return self.last

    def is_positive(self, direction: FloatArray, tolerance: FloatArray) -> BoolArray:
        return np.ones(len(direction), bool)  # the unknowns have no signs; see `is_true`

    def is_allowed(self, value: ComplexArray, z: ComplexArray) -> BoolArray | bool:
        is_outermost = self._ridge == next(iter(self._stage.resolvents))
        return value.imag >= -_REAL * abs(value) if is_outermost else True

    def take(self, rows: Any) -> Self:
        if self._ridge is None or len(ridge := self._known[self._ridge].value) == 1:
            return self
        known = {**self._known, self._ridge: exactly(ridge[rows])}
        return type(self)(self._solver, self._stage, known, self._ridge, self._side, self._end)

    def is_true(self, u: ComplexArray) -> bool:
        """Tell whether solutions at the end of the path are all the true ones."""
        assert self._stage.stability is not None
        for rows in np.array_split(np.arange(len(u)), self._solver.runs(len(u), _TESTED)):
            at = self.take(rows).evaluation(u[rows], np.full(len(rows), self._end), frozenset())
            if not (self._stage.stability.radius(at, len(rows)) < 1 + _UNSTABLE).all():
                return False
        return True

    def multipliers(self) -> ComplexArray:
        """Return the eigenvalues of the plain iteration, at the last point that was evaluated."""
        jacobian = np.asarray(self.last.jacobian)[0]
        return np.asarray(1 - np.linalg.eigvals(jacobian), complex)


def linear_terms(stage: Stage) -> Iterator[tuple[int, int, Expr]]:
    """Yield the row, column and formula of each term of [A, b], for a stage u = A·u + b."""
    index = {unknown: k for k, unknown in enumerate(stage.equations)}
    for row, side in enumerate(stage.equations.values()):
        for term in side.args if side.is_Add else (side,):
            factor, unknown = term.as_independent(*index, as_Add=False)
            yield row, index.get(unknown, -1), factor


def exactly(values: Any) -> Jet:
    array = _real_if_it_is(np.atleast_1d(np.asarray(values, complex)))
    return Jet(array, ROUNDING * abs(array))


def _real_if_it_is(values: ComplexArray) -> Any:
    """Real arithmetic is four times as quick."""
    return values if values.imag.any() else values.real


def _columns(columns: Sequence[Any], count: int) -> ComplexArray:
    array = np.empty((count, len(columns)), complex)
    for k, column in enumerate(columns):
        array[:, k] = column
    return array


class _Foreseeing:
    """Newton steps that spare the last one, which only confirms, and may cost large inverses."""

    def __init__(self) -> None:
        self._before = 0.0

    def __call__(self, equations: Equations, u: ComplexArray, z: ComplexArray) -> NewtonStep:
        step = float_step(equations, u, z)
        share, before = float(np.max(np.abs(step.correction / step.u))), self._before
        self._before = min(share, 1)
        # Each step is a constant times the square of the one before.
        if share < _SHORT_STEP and _SAFETY * share**3 < _FORESEEN * before**2:
            step.u_error += _SAFETY * share**3 / before**2 * np.abs(step.u)
            step.correction[:] = 0
        return step


class Solver:
    """Solves stages in turn, and then evaluates formulas at the solution.

    Each ridge has a value, and a rough upper bound on the norm of what it is added to.
    """

    def __init__(
        self,
        means: Means,
        spaces: Mapping[str, Representation],
        ridges: Mapping[Symbol, complex],
        norm: Callable[[Symbol, Solver], float],
    ) -> None:
        self.means, self.spaces, self._norm = means, spaces, norm
        self.known = {ridge: exactly(value) for ridge, value in ridges.items()}
        self.solution = self.evaluation(self.known)
        # Each stage, with its equations near the solution unless it is linear.
        self.solved: list[tuple[Stage, FirstOrder | None]] = []

    def evaluation(
        self, symbols: Mapping[Symbol, Jet], varied: frozenset[Symbol] = frozenset()
    ) -> Evaluation:
        return Evaluation(self.means, self.spaces, symbols, varied)

    def runs(self, points: int, entries: int) -> int:
        """Return into how many runs to cut a batch, for words with at most so many entries."""
        widest = max((space.entries for space in self.spaces.values()), default=1)
        return min(points, 1 + points * widest // entries)

    def solve(self, stage: Stage) -> None:
        with np.errstate(all="ignore"):
            if stage.resolvents:
                step, last = self._shortcut(stage) or self._followed(stage)
                values, noise = step.u[0], step.u_error[0]
                if (abs(values.imag) <= noise).all():  # the path ends just above the axis
                    values = values.real
            else:
                (values, noise), last = self._linear(stage), None
        self.solved.append((stage, last))
        for unknown, value, error in zip(stage.equations, values, noise, strict=True):
            self.known[unknown] = jet = Jet(exactly(value).value, np.array([error]))
            self.solution.define(unknown, jet)

    @property
    def linear_sides(self) -> list[Expr]:
        """The formulas that the unknowns of the linear stages equal."""
        return [x for stage, last in self.solved if not last for x in stage.equations.values()]

    def with_values(self, jets: Mapping[Symbol, Jet]) -> Solver:
        """Put other values in for some means or unknowns, and solve the linear stages again."""
        other = Solver(self.means, self.spaces, {}, self._norm)
        other.known = {**self.known, **jets}
        other.solution = other.evaluation(other.known)
        for stage, last in self.solved:
            if last is None:
                other.solve(stage)
        return other

    def sharper_error(self, formula: Expr) -> float:
        """Bound the error of a formula by moving the unknowns as rounding each equation would.

        Near a hard edge they are uncertain together, in a direction that hardly changes the
        formula. The bound of `number` takes them one by one, and may be far too large.
        """
        stages = [(list(stage.equations), last) for stage, last in self.solved if last]
        values = {x: self.known[x].value for unknowns, _ in stages for x in unknowns}
        held = {x: Jet(value, _FORESEEN * abs(value)) for x, value in values.items()}
        centre, error = self.with_values(held).number(formula)
        for unknowns, last in stages:
            for move in (np.linalg.pinv(np.asarray(last.jacobian)[0], 0) * abs(last.noise[0])).T:
                moved = {x: exactly(values[x] + dx) for x, dx in zip(unknowns, move, strict=True)}
                error += abs(self.with_values(held | moved).number(formula)[0] - centre)
        return error

    def _linear(self, stage: Stage) -> tuple[ComplexArray, FloatArray]:
        """Solve u = A·u + b, which has a term for each unknown."""
        count = len(stage.equations)
        table, noise = np.zeros((2, count, count + 1), complex)
        for row, column, factor in linear_terms(stage):
            jet = self.solution(factor)
            table[row, column] += jet.value[0]
            noise[row, column] += jet.noise[0]
        try:
            inverse = np.linalg.inv(np.eye(count) - table[:, :-1])
        except np.linalg.LinAlgError:
            raise AccuracyError(NO_SOLUTION) from None
        values = inverse @ table[:, -1]
        return values, abs(inverse) @ (noise + ROUNDING * abs(table)).real @ np.append(
            abs(values), 1
        )

    def _starts(self, stage: Stage, equations: StageEquations) -> Iterator[ComplexArray]:
        """Yield guesses: the solution for the diagonals alone, an upper bound, and some sweeps."""
        spaces = {name: space.rough() for name, space in self.spaces.items()}
        if spaces != self.spaces:
            rough = Solver(self.means, spaces, {}, self._norm)
            rough.known, rough.solution = self.known, rough.evaluation(self.known)
            if found := rough._shortcut(stage):
                yield found[0].u
        if len(stage.guesses) == equations.unknowns:
            yield _columns([self.solution(x).value for x in stage.guesses.values()], 1)
        yield equations.start(np.zeros(1, complex))[1]

    def _shortcut(self, stage: Stage) -> tuple[NewtonStep, FirstOrder] | None:
        ridge, zero = next(iter(stage.resolvents)), np.zeros(1, complex)
        if not stage.is_gaussian or any(self.known[x].value.imag.any() for x in stage.resolvents):
            return None
        equations = StageEquations(self, stage, self.known)
        for u in self._starts(stage, equations):
            if not np.isfinite(u).all():
                continue
            step, found = correct(equations, u, zero, stepper=_Foreseeing(), valleys=False)
            if found[0] and abs(equations.multipliers()).max() < 1 - _MARGINAL:
                if not step.u.imag.any():
                    return step, equations.last
                value = equations.evaluation(step.u, zero, frozenset())(stage.resolvents[ridge])
                if abs(value.value.imag) <= _REAL * abs(value.value):
                    return step, equations.last
        return None

    def _followed(self, stage: Stage) -> tuple[NewtonStep, FirstOrder]:
        ridge = next(iter(stage.resolvents))
        equations, step, arrived = self.followed(stage, self.known)
        if not self.known[ridge].value.imag.any():
            # In a gap S is real and increasing, and the solution does not repel.
            value, slope = step.value[0], step.derivative[0]
            is_real = abs(value.imag) <= _REAL * abs(value) + abs(step.error[0]) and slope.real > 0
            if not (arrived[0] and is_real) or (
                stage.is_gaussian and equations.multipliers().real.max() > 1 - _MARGINAL
            ):
                in_bulk = arrived[0] and value.imag > _PLAIN * abs(step.error[0])
                raise UnboundedError(ridge, stage.is_gaussian or in_bulk)
        if not (arrived[0] and equations.is_true(step.u)):
            raise AccuracyError(NO_SOLUTION)
        return step, equations.last

    def followed(
        self, stage: Stage, known: Mapping[Symbol, Jet]
    ) -> tuple[StageEquations, NewtonStep, BoolArray]:
        """Follow a stage down to its ridges, and tell where it arrived, if on any solution.

        The outermost ridge may be a batch, all of it on one side of the axis.
        """
        sides, heights, lifted = {}, {}, dict(known)
        norms = {ridge: self._norm(ridge, self) for ridge in stage.resolvents}
        for depth, ridge in enumerate(reversed(list(stage.resolvents))):
            value = known[ridge].value
            sides[ridge] = -1 if (value.imag > 0).any() else 1
            heights[ridge] = _HEIGHT * (norms[ridge] + abs(value)) * _OUT_OF_SIGHT**depth
            lifted[ridge] = exactly(value[:1] - 1j * sides[ridge] * heights[ridge].max())
        u = None
        for ridge, height in heights.items():
            lifted[ridge], end = known[ridge], 1j * _END * norms[ridge]
            equations = StageEquations(self, stage, dict(lifted), ridge, sides[ridge], end)
            top = 1j * height
            u = equations.start(top)[1] if u is None else np.repeat(u, len(top), axis=0)
            step, offset = descend(equations, u, top, np.full_like(top, end), 1.0)
            if offset.any() and ridge != next(iter(stage.resolvents)):
                raise UnboundedError(ridge, stage.is_gaussian)
            u = step.u
        return equations, step, offset == 0

    def number(self, formula: Expr) -> tuple[complex, float]:
        """Return a formula at the solution, and a bound on its rounding error."""
        with np.errstate(all="ignore"):
            jet = self.solution(formula)
        return complex(jet.value[0]), float(jet.noise[0])


NO_SOLUTION = (
    "The equations of the deterministic equivalent could not be solved in floats. A larger ridge "
    "makes them better conditioned."
)
