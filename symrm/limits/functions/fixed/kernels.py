"""The deterministic equivalent of a product with resolvents, at every combination of their poles.

Each inverse is solved for all its poles as one batch. Everything else is then an array with one
axis for each resolvent, and a word in the fixed matrices is one contraction of its factors.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from sympy import Symbol

from symrm.dyson.fixed.equations import Stage
from symrm.dyson.fixed.solver import NO_SOLUTION, Solver, exactly
from symrm.dyson.fixed.values import Array, Evaluation, Jet, Representation, Value
from symrm.dyson.fixed.words import Means, Word, symbols_in
from symrm.errors import AccuracyError
from symrm.numerics.arrays import ComplexArray
from symrm.numerics.rounding import ROUNDING

_WORK = 2**24  # entries of an array between two steps of a contraction, or in one batch of solves

#: The unknowns of one inverse, and its ridge, at each of its poles.
Axis = Mapping[Symbol, Jet]


def solved_axis(solver: Solver, stages: list[Stage], ridge: Symbol, poles: ComplexArray) -> Axis:
    """Solve the stages that have −z as their ridge, at poles z on one side of the axis."""
    axis = {ridge: exactly(-poles)}
    for stage in stages:
        axis |= _unknowns(solver, stage, ridge, poles)
    return axis


def _unknowns(solver: Solver, stage: Stage, ridge: Symbol, poles: ComplexArray) -> Axis:
    steps = []
    for own in np.array_split(poles, solver.runs(len(poles), _WORK)):
        with np.errstate(all="ignore"):
            known = {**solver.known, ridge: exactly(-own)}
            equations, step, arrived = solver.followed(stage, known)
            if not (arrived.all() and equations.is_true(step.u)):
                raise AccuracyError(NO_SOLUTION)
        steps.append(step)
    values, errors = np.vstack([x.u for x in steps]).T, np.vstack([x.u_error for x in steps]).T
    return dict(zip(stage.equations, map(Jet, values, errors), strict=True))


def joined(above: Axis, below: Axis | None) -> Axis:
    """Append the solutions at the conjugate poles; None stands for the conjugate solutions."""
    below = below or {x: Jet(jet.value.conj(), jet.noise) for x, jet in above.items()}
    return {x: Jet(*map(np.append, jet[:2], below[x][:2])) for x, jet in above.items()}


class Kernel(Evaluation):
    """Formulas at all combinations of poles. `known` has what depends on none of them."""

    def __init__(
        self,
        means: Means,
        spaces: Mapping[str, Representation],
        known: Mapping[Symbol, Jet],
        axes: Sequence[Axis],
    ) -> None:
        super().__init__(means, spaces, known)
        self._axes = axes
        self._along = [Evaluation(means, spaces, {**known, **axis}) for axis in axes]
        for k, axis in enumerate(axes):
            for symbol, jet in axis.items():
                self.define(symbol, Jet(self._on_axis(jet.value, k), self._on_axis(jet.noise, k)))

    def _on_axis(self, values: Any, axis: int) -> Array:
        return np.reshape(values, [-1 if k == axis else 1 for k in range(len(self._axes))])

    def solve(self, stage: Stage) -> None:
        """Solve a linear stage u = A·u + b."""
        index = {unknown: k for k, unknown in enumerate(stage.equations)}
        terms = [
            (row, index.get(unknown, -1), self(factor))
            for row, side in enumerate(stage.equations.values())
            for term in (side.args if side.is_Add else (side,))
            for factor, unknown in [term.as_independent(*index, as_Add=False)]
        ]
        shape = np.broadcast_shapes(*(jet.value.shape for _, _, jet in terms))
        table, noise = np.zeros((2, *shape, len(index), len(index) + 1), complex)
        for row, col, jet in terms:
            table[..., row, col] += jet.value
            noise[..., row, col] += jet.noise + ROUNDING * abs(jet.value)
        try:
            inverse = np.linalg.inv(np.eye(len(index)) - table[..., :-1])
        except np.linalg.LinAlgError:
            raise AccuracyError(NO_SOLUTION) from None
        values = inverse @ table[..., -1:]
        errors = abs(inverse) @ (noise.real[..., :-1] @ abs(values) + noise.real[..., -1:])
        for unknown, k in index.items():
            self.define(unknown, Jet(values[..., k, 0], errors[..., k, 0]))

    def _operands(self, word: Word, closed: bool) -> tuple[list[Any], list[int], Array]:
        """Return the arguments of `einsum`, its labels of the two sides, and the relative error."""
        operands, doubt = list[Any](), self._on_axis(4 * ROUNDING, 0)
        first = side = len(self._axes)
        factors = []
        for factor in word:
            own = symbols_in((factor,))
            axis = next((k for k, x in enumerate(self._axes) if not own.isdisjoint(x)), None)
            factors.append((axis, self._along[axis or 0].word((factor,))))
        last = first + sum(not value.is_diagonal for _, value in factors)
        for axis, value in factors:
            labels = [side] if value.is_diagonal else [side, side := side + 1]
            labels = [first if closed and x == last else x for x in labels]
            operands += [value.array[0], labels] if axis is None else [value.array, [axis, *labels]]
            doubt = doubt + self._on_axis(value.doubt, axis or 0)
        return operands, [first, last], doubt

    def _normalised_trace(self, word: Word) -> Jet:
        if not word:
            return super()._normalised_trace(word)
        operands, (first, _), doubt = self._operands(word, closed=True)
        space = self._space(word).space(word[0][0].shape[0])
        count = len(space.positions)
        operands += [np.full(count, 1 / count) if space.weights is None else space.weights, [first]]
        kept = sorted({x for labels in operands[1::2] for x in labels if x < first})
        sizes = [abs(x) if k % 2 == 0 else x for k, x in enumerate(operands)]
        absent = tuple(k for k in range(first) if k not in kept)
        value, size = (np.expand_dims(_contraction(x, kept), absent) for x in (operands, sizes))
        return Jet(value, doubt * size)

    def summed(self, word: Word, weights: Array) -> tuple[Value, float]:
        """Return the sum of a word over all poles, with weights, and its relative error."""
        operands, sides, doubt = self._operands(word, closed=False)
        array = _contraction([*operands, weights, list(range(weights.ndim))], sorted(set(sides)))
        return Value(array[None]), float(doubt.max())

    def sizes(self, word: Word) -> Array:
        """Return about the largest entry of a word, at each combination of poles."""
        operands = self._operands(word, closed=False)[0]
        found = (
            self._on_axis(abs(x).reshape(len(x), -1).max(axis=1), labels[0])
            if labels[0] < len(self._axes)
            else abs(x).max()
            for x, labels in zip(operands[::2], operands[1::2], strict=True)
        )
        return reduce(np.multiply, found, np.ones(1))


def _contraction(operands: list[Any], kept: list[int]) -> Array:
    return np.asarray(np.einsum(*operands, kept, optimize=("greedy", _WORK)))
