"""The floats of a law with tied functions: those of an approximant that a coarser one confirms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import numpy as np
from flint import acb
from numpy.typing import ArrayLike

from symrm.dyson.hermitian.spectrum import Atoms
from symrm.errors import AccuracyError, UnsupportedError
from symrm.exact.state import cached_property
from symrm.limits.functions.tied.approximant_law import (
    FEW_UNKNOWNS,
    MAGNIFIED,
    Approximant,
    approximant_law,
)
from symrm.limits.functions.tied.approximants import STEEP, hard_function, steep_factor
from symrm.limits.planner import Planner
from symrm.matrices.expression import Matrix
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.potential import Potential
from symrm.spectra.spectrum import End, Estimate, Point, Spectrum, Stretch

_ACCURACY = 1e-10
# Beyond those of the accuracy: of the first approximant, and of the last.
_FEWEST_SPARE_BITS, _MOST_SPARE_BITS = 17, 66
_TEST_POINTS = np.array([-1.1, 0.1, 1.2]) + 0.2j  # above the ends and the middle of (−1, 1)
_BESIDE_EDGE = 1 / 300  # of a bulk; there the density shows a shift of its edge 150-fold
# These two are in units of the accuracy.
_SAME = 50  # a coarse approximant so close leaves the fine one, 12 bits better, 100 times within it
_SHARP = 0.1  # the relative error of S that an engine allows itself
_TOO_WIDE = 100  # with hundreds of unknowns, the bound on the rounding is so many times the error
_NEAR_ZERO = 1e-3  # times the scale; beside a hard edge, the plain basis fails there, and slowly


class TiedSpectrum(Spectrum):
    """The spectrum of the first approximant that agrees with the one before."""

    has_digits = False
    bounds_its_errors = has_potential = True

    def __init__(
        self,
        tied: Matrix,
        planner: Planner,
        name: str,
        atoms: Atoms = None,
        accuracy: float = _ACCURACY,
    ) -> None:
        """Errors call the law `name`. `atoms` is as for an `Approximant`."""
        self.tied, self._planner, self._name = tied, planner, name
        self._approximant = cache(partial(approximant_law, tied, planner=planner, atoms=atoms))
        self._own_points: dict[Point, Point] = {}
        self.accuracy = accuracy
        if (hard := hard_function(tied, planner)) is not None:
            cause = (
                "its spectrum is unbounded, or has a step, a kink or a branch point of the "
                "function in a bulk. Take a smooth function, or ask for moments or traces"
                if hard.exponent is None
                else "its continuous spectrum reaches 0 or ∞. Add a ridge under the root, as in "
                "(A + 0.01).sqrt(), or ask for moments or traces"
            )
            raise UnsupportedError(
                f"The density of {name} needs a rational function that follows {hard.name} "
                f"closely, but {cause}."
            )

    def _first(self, start: int, agree: Callable[[Approximant, Approximant], bool]) -> Approximant:
        own = round(-math.log2(self.accuracy))
        for bits in range(max(start, own + _FEWEST_SPARE_BITS), own + _MOST_SPARE_BITS, MAGNIFIED):
            if agree(fine := self._approximant(bits), self._approximant(bits - MAGNIFIED)):
                return fine
        raise AccuracyError(
            f"{self._name} does not settle as its functions are approximated more closely: the "
            f"expression magnifies their errors too much."
        )

    @cached_property
    def confirmed(self) -> Approximant:
        """Good for the transform."""

        def agree(fine: Approximant, coarse: Approximant) -> bool:
            system = fine.plain.system
            points = system.centre + system.scale * _TEST_POINTS
            return self._agree(*(law.plain.transform(points)[0] for law in (fine, coarse)))

        return self._first(0, agree)

    @cached_property
    def _on_axis(self) -> Approximant:
        """Good for the density too, up to the edges."""
        self._refuse_steep_factor()
        return self._first(self.confirmed.bits, self._agree_on_axis)

    def _refuse_steep_factor(self) -> None:
        if (steep := steep_factor(self.tied, self._planner)) is not None:
            raise AccuracyError(
                f"{self._name} has a bulk far too near 0 for floats, as "
                f"{steep.name} is tied to the other factors and falls by more than "
                f"{1 / STEEP:.0e} on the spectrum. The support and quantiles need that bulk. "
                f"Moments work, and so do pdf, cdf and stieltjes further from 0."
            )

    def _agree_on_axis(self, fine: Approximant, coarse: Approximant) -> bool:
        points = []
        for stretch in fine.dyson.stretches():
            left, right = (end.point.floats[0] for end in (stretch.left, stretch.right))
            width = min(right - left, fine.dyson.system.scale)
            for edge, side in (left, 1), (right, -1):
                if math.isfinite(edge):
                    points.append(edge + side * min(width, abs(edge) or width) * _BESIDE_EDGE)
        first, second = (
            law.dyson.transform(np.array(points, complex))[0].imag if points else 0
            for law in (fine, coarse)
        )
        return self._agree(first, second)

    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        spectrum, found = self._at_points(z)
        return found[:2] if found and self._is_sharp(found) else spectrum.transform(z)

    def estimate(self, z: ComplexArray) -> Estimate:
        spectrum, found = self._at_points(z)
        return found or spectrum.estimate(z)

    def refined_density(self, x: FloatArray) -> FloatArray:
        return self._at_points(x + 0j)[0].refined_density(x)

    def log_potential(self, z: ComplexArray) -> Potential:
        return self._at_points(z)[0].log_potential(z)

    def _at_points(self, z: ComplexArray) -> tuple[Spectrum, Estimate | None]:
        """Return the cheapest spectrum that is good at these points, and S if that was found.

        In the order of their cost: the plain equation of an approximant, the same with its bases
        for hard edges, and an approximant whose support is known, which is good everywhere.
        """
        if not self.knows_support:
            system = self.confirmed.plain.system
            is_near_zero = (np.abs(z) < _NEAR_ZERO * system.scale).any()
            if not is_near_zero and (found := self._confirmed_at(z, is_plain=True)):
                return found
            if system.unknowns > FEW_UNKNOWNS:
                self._refuse_steep_factor()
            if found := self._confirmed_at(z, is_plain=False):
                return found
        return self._on_axis.dyson, None

    def _confirmed_at(self, z: ComplexArray, *, is_plain: bool) -> tuple[Spectrum, Estimate] | None:
        """Try the `confirmed` approximant and the next. Each must agree with the one before."""
        laws = (self._approximant(self.confirmed.bits + step * MAGNIFIED) for step in (-1, 0, 1))
        spectra = (law.plain if is_plain else law.dyson for law in laws)
        for (_, coarse), (spectrum, fine) in pairwise((x, x.estimate(z)) for x in spectra):
            fine = _with_measured_error(fine, coarse[0])
            if is_plain and not self._is_sharp(fine):
                return None  # a finer one would lose still more to rounding
            if self._agree(fine[0], coarse[0]) and self._agree(fine[0].imag, coarse[0].imag):
                return spectrum, fine
        return None

    @property
    def knows_support(self) -> bool:
        return "_on_axis" in vars(self)

    def _agree(self, fine: ArrayLike, coarse: ArrayLike) -> bool:
        return bool(np.allclose(fine, coarse, rtol=_SAME * self.accuracy, atol=0))

    def _is_sharp(self, found: Estimate) -> bool:
        return bool((np.abs(found[2]) <= _SHARP * self.accuracy * np.abs(found[0])).all())

    def precise_transform(self, z: acb) -> acb:
        return self._on_axis.dyson.precise_transform(z)

    @cached_property
    def _stretches(self) -> list[Stretch]:
        def exact(point: Point) -> Point:
            true = self._on_axis.scalar_values.get(point.value)
            self._own_points[moved := point if true is None else Point(true)] = point
            return moved

        return moved_stretches(self._on_axis.dyson.stretches(), exact)

    def stretches(self) -> Sequence[Stretch]:
        return self._stretches

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        return self._on_axis.dyson.density(self._own_points.get(origin, origin), offsets)


def _with_measured_error(found: Estimate, other: ComplexArray) -> Estimate:
    """Narrow the bound on the rounding, by the distance from a value with other rounding errors."""
    value, slope, bound = found
    with np.errstate(all="ignore"):
        share = np.abs(value - other) / np.abs(bound)
        return value, slope, bound * np.where(share > 0, share.clip(1 / _TOO_WIDE, 1), 1)


def moved_stretches(stretches: Sequence[Stretch], move: Callable[[Point], Point]) -> list[Stretch]:
    move = cache(move)  # neighbours share a point

    def end(old: End) -> End:
        return replace(old, point=move(old.point))

    return [Stretch(end(stretch.left), end(stretch.right)) for stretch in stretches]
