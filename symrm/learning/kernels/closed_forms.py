"""Dual activations in closed form: ramps, steps, waves, erf, bells and polynomials."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy
from sympy import Expr, S, acos, pi, sqrt

from symrm.exact.arrays import Floats
from symrm.exact.state import cached_property
from symrm.learning.kernels.pairs import DualActivation, Pairs
from symrm.matrices.activations import Activation
from symrm.matrices.activations.formulas import t
from symrm.matrices.activations.panels import smooth_edges
from symrm.matrices.activations.pieces import pieces


@dataclass(frozen=True)
class Ramp(DualActivation):
    """offset + left·t below 0, offset + right·t above: ReLU, leaky ReLU and |t|."""

    left: Expr
    right: Expr
    offset: Expr = S.Zero

    def __call__(self, norms: Floats, pairs: Pairs) -> Floats:
        left, right, offset = float(self.left), float(self.right), float(self.offset)
        first, second = norms[pairs.first], norms[pairs.second]
        value = pairs.supplement * pairs.cosine
        value += pairs.sine
        value *= (right - left) ** 2 / (2 * np.pi)
        if left * right:
            value += left * right * pairs.cosine
        value *= first * second
        if offset:
            value += offset * (offset + (right - left) / math.sqrt(2 * np.pi) * (first + second))
        return value

    def output_gap(self, norms: Floats, pairs: Pairs, sign: Floats) -> Floats:
        # With σ = offset + odd·t + even·|t| and each output scaled to length 1, the squared
        # distance is that of the parallel pair plus what the angle adds.
        odd, even = float(self.right + self.left) / 2, float(self.right - self.left) / 2
        offset, mean = float(self.offset), math.sqrt(2 / np.pi)
        basis = np.array([[offset, even * mean], [0, even * math.sqrt(1 - mean**2)], [0, odd]])
        ends = [basis[:, :1] + basis[:, 1:] * norms[side] for side in (pairs.first, pairs.second)]
        first, second = (end / np.linalg.norm(end, axis=0) for end in ends)
        turn = np.where(pairs.cosine < 0, -1.0, 1.0)
        second[2] *= turn
        acute = 2 * np.arcsin(np.sqrt(pairs.gap / 2))
        fold = pairs.gap - 2 / np.pi * (pairs.sine - acute * np.abs(pairs.cosine))
        added = first[2] * second[2] * pairs.gap + first[1] * second[1] * fold / (1 - mean**2)
        return np.maximum(((first - sign * second) ** 2).sum(axis=0) / 2 + sign * added, 0)

    def formula(self, first: Expr, second: Expr, cosine: Expr) -> Expr:
        bend = self.right - self.left
        arc = (sqrt(1 - cosine**2) + (pi - acos(cosine)) * cosine) / (2 * pi)
        shift = self.offset * (self.offset + bend * (first + second) / sqrt(2 * pi))
        return first * second * (self.left * self.right * cosine + bend**2 * arc) + shift


@dataclass(frozen=True)
class StepDual(DualActivation):
    """One level below 0 and another above: the slope of a ramp."""

    left: Expr
    right: Expr
    at_zero: Expr = S.Zero

    def __call__(self, norms: Floats, pairs: Pairs) -> Floats:
        left, right = float(self.left), float(self.right)
        value = pairs.supplement * ((right - left) ** 2 / (2 * np.pi))
        if left * right:
            value += left * right
        if not norms.all():
            means = np.where(norms == 0, float(self.at_zero), (left + right) / 2)
            constant = (norms[pairs.first] == 0) | (norms[pairs.second] == 0)
            return np.where(constant, means[pairs.first] * means[pairs.second], value)
        return value

    def formula(self, first: Expr, second: Expr, cosine: Expr) -> Expr:
        if first == 0 or second == 0:
            middle = (self.left + self.right) / 2
            return sympy.prod(self.at_zero if norm == 0 else middle for norm in (first, second))
        bend = self.right - self.left
        return self.left * self.right + bend**2 * (pi - acos(cosine)) / (2 * pi)


@dataclass(frozen=True)
class Wave(DualActivation):
    """sine·sin(frequency·t) + cosine·cos(frequency·t)."""

    sine: Expr
    cosine: Expr
    frequency: Expr

    def __call__(self, norms: Floats, pairs: Pairs) -> Floats:
        rate = float(self.frequency) ** 2
        first, second = norms[pairs.first], norms[pairs.second]
        near = np.exp(-rate * ((first - second) ** 2 / 2 + first * second * pairs.gap))
        rest = np.expm1(-2 * rate * first * second * np.abs(pairs.cosine))
        odd, even = float(self.sine) ** 2 / 2, float(self.cosine) ** 2 / 2
        return near * (even * (2 + rest) - odd * np.sign(pairs.cosine) * rest)

    def formula(self, first: Expr, second: Expr, cosine: Expr) -> Expr:
        inner = self.frequency**2 * first * second * cosine
        parts = self.sine**2 * sympy.sinh(inner) + self.cosine**2 * sympy.cosh(inner)
        return sympy.exp(-(self.frequency**2) * (first**2 + second**2) / 2) * parts


def _determinant(rate: Expr, norms: Floats, pairs: Pairs) -> Floats:
    """Return det(I + 2·rate·covariance) as a sum of positive terms."""
    first, second = (2 * float(rate) * norms[side] ** 2 for side in (pairs.first, pairs.second))
    return 1 + (first + second) + first * second * (pairs.gap * (2 - pairs.gap))


@dataclass(frozen=True)
class ErrorFunction(DualActivation):
    """height·erf(√rate·t)."""

    height: Expr
    rate: Expr

    def __call__(self, norms: Floats, pairs: Pairs) -> Floats:
        inner = 2 * float(self.rate) * (norms[pairs.first] * norms[pairs.second]) * pairs.cosine
        angle = np.arctan2(inner, np.sqrt(_determinant(self.rate, norms, pairs)))
        return float(self.height) ** 2 * 2 / np.pi * angle

    def formula(self, first: Expr, second: Expr, cosine: Expr) -> Expr:
        spread = sqrt((1 + 2 * self.rate * first**2) * (1 + 2 * self.rate * second**2))
        inner = 2 * self.rate * first * second * cosine
        return self.height**2 * 2 / pi * sympy.asin(inner / spread)


@dataclass(frozen=True)
class Bell(DualActivation):
    """height·exp(−rate·t²): the slope of erf."""

    height: Expr
    rate: Expr

    def __call__(self, norms: Floats, pairs: Pairs) -> Floats:
        return float(self.height) ** 2 / np.sqrt(_determinant(self.rate, norms, pairs))

    def formula(self, first: Expr, second: Expr, cosine: Expr) -> Expr:
        spread = (1 + 2 * self.rate * first**2) * (1 + 2 * self.rate * second**2)
        return self.height**2 / sqrt(spread - (2 * self.rate * first * second * cosine) ** 2)


@dataclass(frozen=True)
class Polynomial(DualActivation):
    """Its Hermite series ends, and each coefficient is a polynomial in the deviation."""

    coefficients: tuple[Expr, ...]  # from degree 0 up

    @cached_property
    def _hermite(self) -> list[list[Expr]]:
        """Entry [k][j] is what the j-th power of the deviation adds to coefficient k."""
        return [
            [
                c * math.comb(j, k) * sqrt(math.factorial(k)) * sympy.factorial2(j - k - 1)
                if j >= k and (j - k) % 2 == 0
                else S.Zero
                for j, c in enumerate(self.coefficients)
            ]
            for k in range(len(self.coefficients))
        ]

    @cached_property
    def _float_hermite(self) -> Floats:
        return np.array(self._hermite, dtype=float)

    def __call__(self, norms: Floats, pairs: Pairs) -> Floats:
        value = np.zeros_like(pairs.cosine)
        for row in self._float_hermite[::-1]:
            first, second = (np.polyval(row[::-1], norms[i]) for i in (pairs.first, pairs.second))
            value *= pairs.cosine
            value += first * second
        return value

    def formula(self, first: Expr, second: Expr, cosine: Expr) -> Expr:
        def at(row: list[Expr], norm: Expr) -> Expr:
            return sympy.Add(*(c * norm**j for j, c in enumerate(row)))

        terms = (
            at(row, first) * at(row, second) * cosine**k for k, row in enumerate(self._hermite)
        )
        return sympy.Add(*terms)


@lru_cache(maxsize=64)
def closed_form(activation: Activation, *, derivative: bool = False) -> DualActivation | None:
    """Recognise an activation, or its derivative, as one of the forms above."""
    form = _two_lines(activation)
    if isinstance(form, Ramp):
        return StepDual(form.left, form.right) if derivative else form
    if form is not None and not derivative:
        return form
    if activation.expression is None:
        return None
    formula = (activation.derivative if derivative else activation).expression
    return None if formula is None else _smooth(formula)


def _two_lines(activation: Activation) -> Ramp | StepDual | None:
    """Recognise a function that is linear on each side of 0."""
    formula = activation.expression
    if formula is None:
        return _ramp_by_values(activation)
    if formula.func is sympy.Max and set(formula.args) == {0, t}:  # spares SymPy's slow start
        return Ramp(S.Zero, S.One)
    parts = pieces(formula)
    if parts is None or len(parts) != 2 or parts[0].right != 0:
        return None
    left, right = (part.formula.diff(t) for part in parts)
    below, above = (part.formula.xreplace({t: S.Zero}) for part in parts)
    if left.has(t) or right.has(t):
        return None
    if below == above:
        return Ramp(left, right, below)
    return StepDual(below, above, formula.subs(t, 0)) if left == right == 0 else None


def _ramp_by_values(activation: Activation) -> Ramp | None:
    points = np.concatenate([np.geomspace(1e-40, 1e40, 400), np.linspace(0.01, 40, 2000)])
    left, offset, right = activation([-(2.0**200), 0, 2.0**200]) / [-(2.0**200), 1, 2.0**200]
    if not np.isfinite([left, offset, right]).all() or left == right == 0:
        return None
    for slope, side in ((left, -points), (right, points)):
        error = np.abs(activation(side) - (offset + slope * side))
        if not (error <= 1e-15 * (abs(offset) + np.abs(slope * side))).all():
            return None
    if (
        len(smooth_edges(activation.marked, np.array([-64.0, 0, 64]), [1, 8])) > 3
    ):  # a narrow feature
        return None
    return Ramp(*(sympy.Rational(repr(float(x))) for x in (left, right, offset)))


def _smooth(formula: Expr) -> DualActivation | None:
    if formula.is_polynomial(t):
        return Polynomial(tuple(sympy.Poly(formula, t).all_coeffs()[::-1]))
    height, shape = formula.as_independent(t, as_Add=False)
    if isinstance(shape, sympy.sin | sympy.cos):
        if not (frequency := shape.args[0].diff(t)).has(t):
            phase = shape.args[0].xreplace({t: S.Zero})
            slope = shape.fdiff().xreplace({t: S.Zero})
            return Wave(height * slope, height * shape.func(phase), frequency)
    elif isinstance(shape, sympy.erf):
        if not (slope := shape.args[0] / t).has(t):
            return ErrorFunction(height, slope**2)
    elif isinstance(shape, sympy.exp):
        rate = -shape.args[0] / t**2
        if not rate.has(t) and rate.is_positive:
            return Bell(height, rate)
    return None
