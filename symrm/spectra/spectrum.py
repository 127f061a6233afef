"""What an engine must supply about a law with numeric parameters; all else follows from it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from flint import acb, arb
from sympy import Expr, oo

from symrm.errors import AccuracyError
from symrm.exact.balls import to_acb, to_arb
from symrm.exact.roots import in_radicals
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.potential import Estimate, Potential, integrated_potential, size_of_terms
from symrm.numerics.rounding import UNDERFLOW

#: A relative distance that is far more than the error of `Point.rough`.
ROUGH_EDGE = 1e-7

_MINUS_INFINITY = -oo

# Just above the axis, S(x + iy) is found from S and S' on the axis and S' a little higher.
_JUST_ABOVE = 1e-8  # y/|x|, below which the next term y² is lost in rounding
_PROBE_HEIGHT = 1e-7  # over |x|; S'' comes from the difference of S' there
_MOST_BEND = 1e-3  # a larger relative change of S' means a singular point within reach
_MOST_CORRECTION = 1e-7  # of S' by S''·y; the next term is its square
_FLOAT_ERROR = 1e-16
_HEIGHTS_AT_ONCE = 20  # in the integral for the potential, where S takes no solver


def stepping_off_the_axis(
    estimate: Callable[[ComplexArray], Estimate], z: ComplexArray
) -> Estimate:
    """Apply an estimate so that a tiny Im S is not lost in the rounding of Re S."""
    value, slope, error = np.empty((3, len(z)), complex)
    stepped = (z.imag > 0) & (z.imag < _JUST_ABOVE * np.abs(z.real))
    if stepped.any():
        x, y = z.real[stepped], z.imag[stepped]
        height, count = _PROBE_HEIGHT * np.abs(x), len(x)
        values, slopes, errors = estimate(np.concatenate([x, x + 1j * height]))
        first, bend = slopes[:count], slopes[count:] - slopes[:count]
        value[stepped] = values[:count] + 1j * y * (first + bend * (y / height / 2))
        slope[stepped] = first + bend * (y / height)
        size = size_of_terms(values[:count], first) + UNDERFLOW
        error[stepped] = errors[:count] + 1j * y * np.abs(first) * (errors[:count].real / size)
        allowed = np.minimum(_MOST_BEND, _MOST_CORRECTION * height / y)
        stepped[stepped] = np.abs(bend) < allowed * np.abs(first)
    if not stepped.all():
        value[~stepped], slope[~stepped], error[~stepped] = estimate(z[~stepped])
    return value, slope, error


class Point:
    """A point of the extended real line: any real SymPy number, or ±oo."""

    def __init__(self, value: Expr) -> None:
        self.value = value

    def __repr__(self) -> str:
        return f"Point({self.value})"

    def ball(self) -> arb:
        """Return a finite point at the current precision."""
        return to_arb(self.value)

    def expr(self) -> Expr:
        """Return the SymPy number that users see."""
        return in_radicals(self.value)

    @cached_property
    def floats(self) -> tuple[float, float]:
        """The nearest float and the remainder, so that distances to the point keep their digits."""
        if not self.is_finite:
            return float(self.value), 0.0
        with working_bits(110):
            ball = self.ball()
            nearest = float(ball)
            return nearest, float(ball - nearest)

    @cached_property
    def rough(self) -> float:
        """The point to about twelve digits, which for an edge may cost far less than `floats`."""
        return self.floats[0]

    @property
    def is_finite(self) -> bool:
        return self.value is not oo and self.value is not _MINUS_INFINITY

    def plus(self, offset: float) -> acb:
        """Return this point plus an offset, as an exact number that keeps the offset's digits."""
        nearest = self.floats[0]
        lost = math.frexp(nearest)[1] - math.frexp(offset)[1] if nearest and offset else 0
        with working_bits(max(current_bits(), 72) + max(lost, 0)):
            return acb((self.ball() + offset).mid())


@dataclass(frozen=True)
class End:
    """One end of a stretch, and how the density behaves there.

    At distance d from a finite end the density is d**exponent * h(d**(1/root)), with h analytic
    and h(0) > 0. At an infinite end the same holds with d = 1/|x|. A square-root edge is
    (1/2, 1), a cusp (1/3, 3), a Cauchy tail (2, 1). An exponent of None means that no such form
    is known (logarithms, Gaussian tails), which is slower but never wrong.
    """

    point: Point
    exponent: Fraction | None = Fraction(1, 2)
    root: int = 1


@dataclass(frozen=True)
class Stretch:
    """An open interval on which the density is analytic and positive."""

    left: End
    right: End


class Spectrum(ABC):
    """The transform and the density of one law."""

    #: Relative accuracy promised for floats. An engine's own values are ten times as good.
    accuracy: float
    #: False if the law rests on a function in floats, so that no precision adds true digits.
    has_digits = True
    #: True if `estimate` bounds the error of Im S, so that it gives the density with no table.
    bounds_its_errors = False
    #: True if `log_potential` takes one solve, and no integral.
    has_potential = False
    #: True if `refined_density` does not round its points, as a shift of the law would.
    takes_exact_points = False

    @abstractmethod
    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        """Return S and S' on a flat array with Im z >= 0; on the axis, the limits from above."""

    @abstractmethod
    def precise_transform(self, z: acb) -> acb:
        """Return S at the midpoint of z, for Im z >= 0, to about the current precision.

        Callers that need certain digits raise the precision until two results agree. In a gap of
        the real axis the imaginary part is exactly 0.
        """

    def precise_height(self, x: arb) -> arb:
        """Return Im S = π·density at the midpoint of x, inside a stretch. Re S may cost more."""
        return self.precise_transform(acb(x)).imag

    @abstractmethod
    def stretches(self) -> Sequence[Stretch]:
        """Return the stretches in order. Neighbours that touch share one `Point` object."""

    @abstractmethod
    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        """Return the density at origin + offsets, a sum that is not rounded, inside one stretch."""

    @property
    def knows_support(self) -> bool:
        """Whether the stretches have been found by now."""
        return False

    def log_density(self, logs: FloatArray) -> FloatArray | None:
        """Return the logarithm of the density at exp(logs), if those points need not be floats.

        Beside a hard edge at 0 of a high order, a fair part of the mass lies below all floats.
        """
        return None

    def mass_near(self, end: Point, side: int, logs: FloatArray) -> FloatArray | None:
        """Return the mass within the tiny distances exp(logs) on one side of an end, if known.

        The image under a function such as t⁵⁰ has a fair part nearer to 0 than any table comes.
        """
        return None

    def stretch_masses(self) -> FloatArray | None:
        """Return the masses of the stretches, if they are known without their density."""
        return None

    def estimate(self, z: ComplexArray) -> Estimate:
        """Return S, S' and the error of S beyond plain rounding, from floats alone.

        The two parts of the error belong to the two parts of S, which is NaN where floats fail.
        Newton's method calls this, so that it never waits for a slow refinement at a trial point.
        """

        def plain(points: ComplexArray) -> Estimate:
            value, slope = self.transform(points)
            return value, slope, 1j * _FLOAT_ERROR * np.abs(value) * (points.imag > 0)

        return stepping_off_the_axis(plain, z)

    def refined_density(self, x: FloatArray) -> FloatArray:
        """Return the density where `estimate` lacks a few digits, or NaN to leave it to balls."""
        return np.full_like(x, np.nan)

    def swept_density(self, x: FloatArray) -> FloatArray:
        """Return the density at up to a few thousand points, where that is quicker than a table.

        Any point may be left NaN, and is then asked for in another way.
        """
        return np.full_like(x, np.nan)

    def log_potential(self, z: ComplexArray) -> Potential:
        """Return U(z) = ∫ log(t − z) dμ(t) in floats for Im z >= 0, with a bound on its error.

        On the axis its imaginary part is −π times the distribution function.
        """
        # For a solver, each height gives the guess for the next.
        at_once = 1 if self.bounds_its_errors else _HEIGHTS_AT_ONCE
        with np.errstate(all="ignore"):
            return integrated_potential(self.estimate, z, at_once)

    def enclosure(self, z: Expr, bits: int) -> acb:
        """Return S at an exact point with Im z >= 0, to this many bits.

        On the real axis the imaginary part has that many bits by itself.
        """
        previous = None
        for guard in (16, 48, 128, 384, 1152):
            with working_bits(bits + guard):
                value = self.precise_transform(to_acb(z).mid()).mid()
                if previous is not None:
                    change, tolerance = value - previous, arb(2) ** -bits
                    if abs(change) <= tolerance * abs(value) and (
                        not z.is_real or abs(change.imag) <= tolerance * abs(value.imag)
                    ):
                        return value
            previous = value
        raise AccuracyError(f"The transform at {z} could not be found to {bits} bits.")

    def singularities(self, origin: Point) -> ComplexArray:
        """Return offsets to points where the density may be singular, if any are known.

        A table does not trust a panel that has one of them very near.
        """
        return np.empty(0, dtype=complex)
