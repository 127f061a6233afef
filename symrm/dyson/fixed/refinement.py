"""A solution refined in ball arithmetic, for formulas whose terms cancel past the reach of floats.

The floats of the given matrices are taken as exact. Only diagonal matrices are inverted, and dense
ones meet only diagonals and vectors: anything more would take minutes without floats.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from flint import acb, acb_mat, arb
from sympy import Expr, Symbol

from symrm.dyson.fixed.equations import Stage
from symrm.dyson.fixed.solver import Solver, linear_terms
from symrm.dyson.fixed.values import Array, Representation, Value
from symrm.dyson.fixed.words import Word, expanded, symbols_in
from symrm.exact.balls import to_acb
from symrm.exact.state import working_bits
from symrm.matrices.ensembles import Letter, leaves
from symrm.matrices.expression import Matrix
from symrm.numerics.rounding import ROUNDING

_BITS, _SETTLED = 256, 1e-50  # the relative error of the unknowns, well above that of rounding
_STEPS = 20  # each gains the digits to which the Jacobian is known, which are six or more
_SAME_ROOT = 1e-5  # a relative step that no error of a solution in floats explains
_NUDGE = 2.0**-36  # the step of a second difference, far below that and far above √_SETTLED
_ONE_SIGN = 0.99  # terms whose sum is this share of that of their moduli all grow with it
_MOST_ENTRIES = 50_000  # of a matrix, or products in a multiplication: each takes a microsecond
_SHAKE, _PRIME = 32 * ROUNDING, 1009  # how far data are moved, by an amount that their bits choose


class OutOfReachError(Exception):
    """The matrices are too large or too dense, or the solution does not settle."""


class Tilt(NamedTuple):
    """Factors on the weights of the coordinates of each size, and on quadratic forms."""

    weights: Mapping[tuple[Representation, Expr], Array]
    forms: Mapping[Word, acb]


_LEVEL = Tilt({}, {})


class Refinement:
    """The stages of a solver, solved again. With `is_shaken`, the data move as in rounding."""

    def __init__(self, solver: Solver, *, is_shaken: bool = False, tilt: Tilt = _LEVEL) -> None:
        self._solver, self._shake, self._tilt = solver, _SHAKE * is_shaken, tilt
        self._constants: dict[Word, Value] = {}
        with working_bits(_BITS):
            self._known = {x: self._data(jet.value)[0] for x, jet in solver.known.items()}
            self._solve()

    def number(self, formula: Expr) -> tuple[complex, float]:
        """Return a formula at the solution, and a bound on the error of the arithmetic."""
        with working_bits(_BITS):
            ball = self.ball(formula)
            return complex(ball), float(ball.rad()) if ball.is_finite() else math.inf

    def curvature(self, formula: Expr, spread: Mapping[Symbol, float]) -> complex:
        """Return the term of second order in a formula, when means grow by shares of themselves.

        A trace grows through the weights of the coordinates that carry it, which all other traces
        share. So terms that cancel for every spectrum still do.
        """
        tilts: dict[tuple[Representation, Expr], Array] = {}
        forms = {}
        with working_bits(_BITS):
            for mean, share in spread.items():
                word = self._solver.means.words[mean]
                if len(terms := self._terms(word).astype(complex)) == 1:
                    forms[word] = share
                    continue
                if not abs(terms.sum()) >= _ONE_SIGN * abs(terms).sum():
                    raise OutOfReachError
                (space, size), sizes = (side := self._side(word)), abs(terms)
                weights = space.space(size).weights
                first, second = (np.average(sizes**k, weights=weights) for k in (1, 2))
                tilts[side] = np.maximum(tilts.get(side, 0), share * sizes * first / second)
            total = -2 * self.ball(formula)
            for step in acb(_NUDGE), acb(-_NUDGE):
                tilt = Tilt(
                    {side: 1 + x.astype(object) * step for side, x in tilts.items()},
                    {word: 1 + step * share for word, share in forms.items()},
                )
                total += Refinement(self._solver, tilt=tilt).ball(formula)
            return complex(total / (2 * _NUDGE**2))

    def _solve(self) -> None:
        self._forget()
        for stage, last in self._solver.solved:
            if last is None:
                self._solve_linear(stage)
            else:
                self._refine(stage, np.asarray(last.jacobian)[0])

    def _forget(self) -> None:
        self._balls: dict[Expr, acb] = dict(self._known)
        self._values: dict[Word, Value] = {}

    def _refine(self, stage: Stage, jacobian: Array) -> None:
        """Take Newton steps with the Jacobian of the solution in floats."""
        inverse = np.array(acb_mat(jacobian.tolist()).inv(nonstop=True).mid().tolist())
        u = np.array([self._known[x].mid() for x in stage.equations])
        for _ in range(_STEPS):
            self._known.update(zip(stage.equations, u, strict=True))
            self._forget()
            step = inverse @ (u - np.array([self.ball(x) for x in stage.equations.values()]))
            pairs = [(abs(dx), abs(x)) for dx, x in zip(step, u, strict=True)]
            if all(dx <= _SETTLED * x / 2 for dx, x in pairs):
                for unknown, (_, x) in zip(stage.equations, pairs, strict=True):
                    self._known[unknown] += arb(0, _SETTLED * x)
                return self._forget()
            if not all(dx <= _SAME_ROOT * x for dx, x in pairs):
                break
            u = np.array([x.mid() for x in u - step])
        raise OutOfReachError

    def _solve_linear(self, stage: Stage) -> None:
        count = len(stage.equations)
        table = np.full((count, count + 1), acb(0))
        for row, column, factor in linear_terms(stage):
            table[row, column] += self.ball(factor)
        matrix = acb_mat((np.eye(count, dtype=object) - table[:, :-1]).tolist())
        values = matrix.solve(acb_mat(table[:, -1:].tolist()), nonstop=True).entries()
        for unknown, value in zip(stage.equations, values, strict=True):
            self._known[unknown] = self._balls[unknown] = value

    def _data(self, array: Array) -> Array:
        """Return floats as balls. Equal ones are shaken alike, so symmetries are kept."""
        _require_small(array.size)
        balls = np.frompyfunc(acb, 1, 1)(array)
        if self._shake:
            bits = np.abs(array).astype(float).view(np.int64)
            balls = balls + balls * (self._shake * (bits % _PRIME / _PRIME - 0.5))
        return np.asarray(balls)

    def ball(self, formula: Expr) -> acb:
        """Return a formula at the solution, at the working precision."""
        if formula not in self._balls:
            if (word := self._solver.means.words.get(formula)) is not None:
                ball = self._mean(word)
            elif formula.is_number:
                ball = to_acb(formula)
            elif formula.is_Pow:
                ball = self.ball(formula.base) ** int(formula.exp)
            else:
                parts = map(self.ball, formula.args)
                ball = sum(parts, acb(0)) if formula.is_Add else math.prod(parts, start=acb(1))
            self._balls[formula] = ball
        return self._balls[formula]

    def _side(self, word: Word) -> tuple[Representation, Expr]:
        first = word[0][0]
        return self._solver.spaces[next(iter(leaves(first)))], first.shape[0]

    def _terms(self, word: Word) -> Array:
        """Return the diagonal of a word, which is rotated to start at its narrowest side."""
        factors = [self._power(*factor) for factor in word]
        start = min(range(len(word)), key=lambda k: factors[k].array.shape[1])
        product = reduce(_times, factors[start:] + factors[:start])
        if product.is_diagonal:
            return np.asarray(product.array[0])
        if self._tilt.weights and product.array.size > 1:
            raise OutOfReachError  # a weighted trace of dense matrices is not cyclic
        return np.asarray(product.array[0].diagonal())

    def _mean(self, word: Word) -> acb:
        side, terms = self._side(word), self._terms(word)
        space = side[0].space(side[1])
        if len(terms) < len(space.positions):
            mean = terms.sum() / len(space.positions)
        else:
            weights = np.full(len(terms), acb(1))
            if space.weights is not None:
                weights = self._data(space.weights)
            weights = weights * self._tilt.weights.get(side, 1)
            mean = terms @ weights / weights.sum()
        return acb(mean * self._tilt.forms.get(word, 1))

    def _power(self, base: Matrix, power: Any) -> Value:
        word = ((base, power),)
        store = self._values if symbols_in(word) else self._constants
        if word not in store:
            if power == 1:
                store[word] = self._base(base)
            elif (value := self._power(base, 1)).is_diagonal:
                store[word] = Value(value.array ** (power if power == int(power) else float(power)))
            else:
                raise OutOfReachError
        return store[word]

    def _base(self, base: Matrix) -> Value:
        if isinstance(base, Letter):
            return Value(self._data(self._solver.solution.word(((base, 1),)).array))
        if ((base, 1),) in (terms := expanded(base)):
            raise OutOfReachError  # a function or a block, which only floats evaluate
        total: Any = 0
        for word, coefficient in terms.items():
            factors = [self._power(*factor) for factor in word]
            if not all(factor.is_diagonal for factor in factors):
                raise OutOfReachError
            scalar = np.array([[self.ball(coefficient)]])
            total = total + math.prod((factor.array for factor in factors), start=scalar)
        return Value(total)


def _times(left: Value, right: Value) -> Value:
    if not (left.is_diagonal or right.is_diagonal):
        _require_small(left.array.size * right.array.shape[-1])
    return left @ right


def _require_small(entries: int) -> None:
    if entries > _MOST_ENTRIES:
        raise OutOfReachError
