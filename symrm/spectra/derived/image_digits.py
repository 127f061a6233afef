"""The law of f(t) to any number of digits, from those of the law of t."""

from collections.abc import Callable
from typing import Any, NoReturn

import mpmath
import sympy
from flint import arb
from sympy import Expr, Symbol

from symrm.errors import UnsupportedError
from symrm.exact.balls import bits_for, to_arb, to_mpf
from symrm.exact.state import working_bits
from symrm.numerics.functions.landmarks import exact_breaks, landmarks
from symrm.spectra.derived.monotone import MonotonePart
from symrm.spectra.derived.overlay import compare
from symrm.spectra.digits import Digits
from symrm.spectra.domains import sample_points
from symrm.spectra.spectrum import Point

GUARD_DIGITS = 5  # of the source, for the rounding of a short sum


class ImageDigits(Digits):
    """The density is Σ ρ(t)/|f′(t)| over the preimages, and the rest are means under the source."""

    def __init__(
        self,
        source: Digits,
        parts: list[MonotonePart],
        mean: Callable[[Callable[[Expr], Any]], Any],
        dps: int,
    ) -> None:
        """`mean` takes a function g, and gives the mean of g(f(t)) to these digits."""
        self._source, self._parts, self._mean = source, parts, mean
        self._digits, self._bits = dps, bits_for(dps + GUARD_DIGITS)

    def _preimages(self, x: Expr) -> list[tuple[MonotonePart, Expr]]:
        found, grid = [], sample_points(self._source.spectrum)
        for part in self._parts:
            images = (part.limit(end, side) for end, side in zip(part.ends, "+-", strict=True))
            sides = [compare(image, Point(x)) for image in images]
            if 0 in sides:
                _refuse(f"at {x}, which is the image of an edge, a break or a turn")
            if sides[0] != sides[1]:
                zeros = _zeros(part.formula - x, part.variable, grid)
                low, high = part.ends
                inside = (t for t in zeros if compare(low, Point(t)) < 0 < compare(high, Point(t)))
                if (t := next(inside, None)) is None:
                    _refuse(f"at {x}, whose preimage is too near an end")
                found.append((part, t))
        return found

    def density(self, x: Expr) -> mpmath.mpf:
        total = arb(0)
        for part, t in self._preimages(x):
            slope = part.formula.diff(part.variable).xreplace({part.variable: t})
            height = self._source.density(t)
            with working_bits(self._bits):
                total += arb(height) / abs(to_arb(slope))
        return to_mpf(total, self._digits)

    def mass_beside(self, x: Expr, *, above: bool) -> mpmath.mpf:
        return self._mean(lambda y: y > x if above else y <= x)

    def transform(self, z: Expr, factor: int = 1) -> Any:
        if z.is_real and self._preimages(z):
            _refuse(f"at {z}, on its support")
        return self._mean(lambda y: factor / (y - z))

    def quantile(self, level: Expr) -> mpmath.mpf:
        _refuse("for quantiles")


def _zeros(formula: Expr, variable: Symbol, grid: Any) -> list[Expr]:
    kinked = sympy.Abs(formula, evaluate=False)
    return list(exact_breaks(landmarks(kinked, variable, grid), variable))


def _refuse(where: str) -> NoReturn:
    raise UnsupportedError(f"The image of a law has floats alone {where}. Leave out dps=.")
