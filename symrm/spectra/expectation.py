"""Integrals of a user's function against a law, by adaptive quadrature on its segments."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from symrm.errors import AccuracyError, InputError
from symrm.numerics.arrays import FloatArray
from symrm.spectra.segments import Segment
from symrm.spectra.table import DensityTable

# Clenshaw–Curtis nodes include the ends of a panel, so no jump can hide beside one.
_DEGREE = 32
_ANGLES = np.pi * np.arange(_DEGREE + 1) / _DEGREE
_NODES = np.clip((1 - np.cos(_ANGLES)) / 2, 1e-17, 1)
_TO_COEFFICIENTS = np.cos(np.outer(_ANGLES, np.arange(_DEGREE + 1))) * (2 / _DEGREE)
_TO_COEFFICIENTS[[0, -1], :] /= 2
_TO_COEFFICIENTS[:, [0, -1]] /= 2
_WEIGHTS = _TO_COEFFICIENTS[:, ::2] @ (1 / (1 - np.arange(0, _DEGREE + 1, 2) ** 2.0))
_MOST_PANELS = 20_000


def as_function(f: Any, *modules: str) -> Callable[[Any], Any]:
    if isinstance(f, sympy.Expr) and not isinstance(f, sympy.Lambda):
        if len(f.free_symbols) > 1:
            raise InputError(f"expect needs an expression in one symbol, but got {f}.")
        f = sympy.lambdify(list(f.free_symbols) or [sympy.Dummy()], f, list(modules))
    if not callable(f):
        raise InputError(f"expect needs a function or a SymPy expression, but got {f!r}.")
    return f


def vectorised(f: Any) -> Callable[[FloatArray], Any]:
    f = as_function(f, "scipy", "numpy")

    def on_array(x: FloatArray) -> Any:
        try:
            values = np.asarray(f(x))
        except (TypeError, ValueError, AttributeError):  # written for one number at a time
            values = np.array([f(point) for point in x])
        if values.shape not in ((), x.shape):
            raise InputError("The function must return one number for each point.")
        return np.broadcast_to(values.astype(complex), x.shape)

    return on_array


def expectation(
    table: DensityTable, positions: FloatArray, masses: FloatArray, f: Any, accuracy: float
) -> Any:
    function = vectorised(f)
    with np.errstate(all="ignore"):
        at_atoms = function(positions) if positions.size else positions
        if not np.isfinite(at_atoms).all():
            position = positions[~np.isfinite(at_atoms)][0]
            raise InputError(
                f"The function is not finite at {position:g}, where the law has an atom."
            )
        parts = [_Quadrature(segment, function) for segment in table.segments]
        size = np.abs(at_atoms) @ masses
        # The error is measured against ∫|f|, since the integral itself may be 0.
        while (error := sum(part.errors.sum() for part in parts)) > (
            allowed := accuracy / 4 * (size + sum(part.sizes.sum() for part in parts))
        ) or not math.isfinite(error):
            panels = sum(len(part.errors) for part in parts)
            refined = [part.refine(float(allowed) / panels) for part in parts]
            if panels > _MOST_PANELS or not any(refined):
                raise AccuracyError(
                    "The expectation did not converge: it may be infinite, or the function may "
                    "be undefined or too wild on part of the support."
                )
    total = at_atoms @ masses + table.normaliser * sum(part.values.sum() for part in parts)
    return np.complex128(total) if np.imag(total) else np.float64(np.real(total))


class _Quadrature:
    def __init__(self, segment: Segment, function: Callable[[FloatArray], Any]) -> None:
        self._segment, self._function = segment, function
        breaks = np.union1d(segment.cells, np.linspace(segment.start, segment.stop, 9))
        # A fractional power at t = 0 needs panels that shrink towards it.
        if segment.start == 0:
            breaks = np.union1d(breaks, breaks[1] / 4.0 ** np.arange(16))
        self._low, self._high = breaks[:-1], breaks[1:]
        self.values, self.errors, self.sizes = self._integrate(self._low, self._high)

    def _integrate(self, low: FloatArray, high: FloatArray) -> tuple[Any, ...]:
        segment, width = self._segment, high - low
        t = low[:, None] + width[:, None] * _NODES
        x, weight = segment.position(segment.distance(t)), segment.weight(t)
        values = self._function(x.ravel()).reshape(t.shape)
        # A singular point of f that falls on a node is left to the neighbouring nodes to show.
        bad = ~np.isfinite(values)
        lone = bad & ((bad.sum(axis=1, keepdims=True) <= 1) | (weight * width[:, None] < 1e-200))
        lone |= bad & (x == segment.origin.floats[0]) & (weight * width[:, None] < 1e-16)
        terms = np.where(lone, 0, values) * weight
        errors = np.abs(terms @ _TO_COEFFICIENTS[:, -4:]).max(axis=1) * width
        sizes = np.abs(terms) @ _WEIGHTS * width
        if segment.start < 0:  # the segment stops short of its end, where f must have faded too
            errors += np.where(low == segment.start, np.abs(terms[:, 0]), 0)
        return terms @ _WEIGHTS * width, errors, sizes

    def refine(self, threshold: float) -> bool:
        """Halve the panels whose error is above the threshold; tell whether any could be."""
        middle = (self._low + self._high) / 2
        split = (self.errors > threshold) & (self._low < middle) & (middle < self._high)
        split &= self._segment.distance(middle) > 1e-250
        if not split.any():
            return False
        low = np.concatenate([self._low[split], middle[split]])
        high = np.concatenate([middle[split], self._high[split]])
        old = self._low, self._high, self.values, self.errors, self.sizes
        new = low, high, *self._integrate(low, high)
        self._low, self._high, self.values, self.errors, self.sizes = (
            np.concatenate([before[~split], after]) for before, after in zip(old, new, strict=True)
        )
        return True
