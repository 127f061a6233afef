"""Activations given by a callable that only takes floats."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
from numpy.typing import ArrayLike
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.arrays import Floats
from symrm.exact.numbers import require_numeric
from symrm.matrices.activations.activation import KINK_REACH, SEARCH_GRID, Activation
from symrm.matrices.activations.formulas import t
from symrm.matrices.activations.panels import ArrayFunction, Marked, differentiate
from symrm.numerics.functions.landmarks import landmarks
from symrm.numerics.functions.tracing import traced

# Below this fraction of the size of its terms, a sum is rounding error and stands for 0.
_NOISE = 2e-15
# A deviation below this share of √E[σ²] has lost four of its sixteen digits to the mean.
_DROWNED = 1e-4
_REACH_STEP = 4.0  # a derivative is fitted up to a power of this, so that fits are reused


@dataclass(frozen=True, repr=False, eq=False)
class BlackBoxActivation(Activation):
    function: Callable[[Any], Any]
    name: str
    takes_arrays: bool = True
    input_scale: float = 1.0
    expression = None
    rests_on_floats = True

    def _key(self) -> tuple[object, float]:
        hashable = type(self.function).__hash__ is not None
        return self.function if hashable else id(self.function), self.input_scale

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BlackBoxActivation) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    @property
    def derivative(self) -> Activation:
        return BlackBoxActivation(_Derivative(self), f"{self.name}'")

    @property
    def marked(self) -> Marked:
        unit = self.input_scale or 1.0
        return Marked(self, _landmarks(replace(self, input_scale=1.0)) / unit, unit)

    def _evaluate(self, points: Floats) -> ArrayLike:
        # The product is a copy, so a function that works in place does no harm.
        flat = self.input_scale * points.ravel()
        values = self.function(flat) if self.takes_arrays else [*map(self.function, flat.tolist())]
        return np.broadcast_to(values, flat.shape).reshape(points.shape).copy()

    def _scaled(self, variance: Expr) -> Activation:
        require_numeric(variance.free_symbols, f"The input variance of the callable {self.name}")
        return replace(self, input_scale=self.input_scale * math.sqrt(variance))

    def _weighted_values(self) -> tuple[Floats, Floats, Floats]:
        """Return the nodes, the roots of their weights, and σ times those roots."""
        nodes, weights = self.quadrature()
        roots = np.sqrt(weights)
        return nodes, roots, roots * self(nodes)

    def _second_moment(self) -> Expr:
        return _number(np.sum(self._weighted_values()[2] ** 2))

    def _theta(self) -> tuple[Expr, Expr]:
        nodes, roots, values = self._weighted_values()
        mean, slope = map(float, self._hermite_coefficients(1))
        # θ₁ − θ₂ as a sum of squares is never negative, and is 0 for a linear function.
        rest, norm = np.linalg.norm(values - roots * (mean + slope * nodes)), np.linalg.norm(values)
        total = slope**2 + (rest**2 if rest > 4 * _NOISE * norm else 0)
        if 0 < math.sqrt(total) < _DROWNED * norm:
            raise AccuracyError(
                f"The variance of {self.name} was needed to 1e-12, but in floats it drowns in the "
                f"mean {mean:.6g}. Subtract that constant, or pass a SymPy expression."
            )
        return _number(total), _number(slope**2)

    def _hermite_coefficients(self, order: int) -> list[Expr]:
        nodes, current, values = self._weighted_values()
        previous, coefficients = np.zeros_like(nodes), []
        for k in range(order + 1):
            value, noise = np.sum(current * values), _NOISE * (np.abs(current) @ np.abs(values))
            coefficients.append(_number(value if abs(value) > noise else 0))
            previous, current = current, (nodes * current - k**0.5 * previous) / (k + 1) ** 0.5
        return coefficients


@lru_cache(maxsize=64)
def _landmarks(activation: BlackBoxActivation) -> Floats:
    if isinstance(activation.function, _Derivative):
        return activation.function.activation.marked.landmarks
    formula = traced(activation.function, t)
    return np.empty(0) if formula is None else landmarks(formula, t, SEARCH_GRID).points


def _number(value: float) -> Expr:
    return sympy.Float(float(value)) if value else sympy.S.Zero


@dataclass(frozen=True)
class _Derivative:
    activation: Activation

    def __call__(self, points: Floats) -> Floats:
        finite = np.isfinite(points)
        largest = np.abs(points).max(initial=KINK_REACH, where=finite)
        slope = _interpolated_slope(
            self.activation, _REACH_STEP ** math.ceil(math.log(largest, _REACH_STEP))
        )
        return np.where(finite, slope(points), np.nan)


@lru_cache(maxsize=64)
def _interpolated_slope(activation: Activation, reach: float) -> ArrayFunction:
    return differentiate(activation.marked, reach)
