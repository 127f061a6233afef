"""Arrays that carry their derivatives in ω and z, and a bound on their rounding errors.

With them a scalar equation is written once, for floats and for balls.
"""

from typing import Any

import numpy as np

from symrm.numerics.arrays import ComplexArray
from symrm.numerics.rounding import ROUNDING, parts, spread

_CLEAR_WIN = 2**16  # a ratio of two radii that no single Newton step reverses


class Dual:
    """Complex values; `partials` has a row for each variable; `noise` is as in `rounding.py`."""

    __slots__ = ("noise", "partials", "value")

    def __init__(self, value: ComplexArray, partials: Any, noise: Any = 0) -> None:
        self.value, self.partials = value, partials
        self.noise = noise + ROUNDING * parts(value)

    @staticmethod
    def exact(value: ComplexArray) -> "Dual":
        """Return a variable of its own, without error."""
        variable = Dual(value, np.ones((1, len(value))))
        variable.noise = 0
        return variable

    def compose(self, outer: "Dual") -> "Dual":
        """Return a function of this number, given as evaluated at `exact(self.value)`."""
        return self.chain(outer.value, outer.partials[0], outer.noise)

    def chain(self, value: ComplexArray, derivative: ComplexArray, noise: Any = 0) -> "Dual":
        """Return a function of this number, from its value, derivative and own noise."""
        return Dual(value, derivative * self.partials, noise + spread(self.noise, derivative))

    def __add__(self, other: "Dual") -> "Dual":
        partials = self.partials + other.partials
        return Dual(self.value + other.value, partials, self.noise + other.noise)

    def __sub__(self, other: "Dual") -> "Dual":
        partials = self.partials - other.partials
        return Dual(self.value - other.value, partials, self.noise + other.noise)

    def __rsub__(self, constant: float) -> "Dual":
        return Dual(constant - self.value, -self.partials, self.noise + ROUNDING * abs(constant))

    def __neg__(self) -> "Dual":
        return Dual(-self.value, -self.partials, self.noise)

    def __mul__(self, other: "Dual") -> "Dual":
        partials = self.partials * other.value + other.partials * self.value
        noise = spread(self.noise, other.value) + spread(other.noise, self.value)
        return Dual(self.value * other.value, partials, noise)

    def __rmul__(self, constant: float) -> "Dual":
        return Dual(constant * self.value, constant * self.partials, abs(constant) * self.noise)

    def __rtruediv__(self, constant: float) -> "Dual":
        value = constant / self.value
        return self.chain(value, -value / self.value)

    def __truediv__(self, other: "Dual") -> "Dual":
        return self * (1 / other)


def sharper(first: Any, second: Any) -> Any:
    """Of two forms of one quantity, take at each point the one with less rounding error."""
    if not isinstance(first, Dual):
        # The forms may agree at a solution only, so a near tie must not flip between two steps.
        return (
            second if second.is_finite() and not first.rad() <= _CLEAR_WIN * second.rad() else first
        )
    wins = (np.abs(first.noise) <= np.abs(second.noise)) | ~np.isfinite(second.noise)
    return Dual(
        np.where(wins, first.value, second.value),
        np.where(wins, first.partials, second.partials),
        np.where(wins, first.noise, second.noise),
    )
