"""A monotone image of a law whose density no table can follow, as that of a triangular matrix.

For a rising f, the distribution function at f(x) is the law's own at x, and so with quantiles.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.profiles.lumps import LumpedSpectrum
from symrm.dyson.profiles.spectrum import ACCURACY, ProfileSpectrum
from symrm.errors import AccuracyError
from symrm.exact.state import cached_property
from symrm.laws import Law
from symrm.laws.operations.pushforward import Image
from symrm.laws.value import VARIABLE
from symrm.numerics.arrays import FloatArray
from symrm.numerics.functions.reading import is_black_box, real_values
from symrm.spectra.derived.monotone import MonotonePart
from symrm.spectra.evaluation import is_symbolic, on_line


def with_preimages(law: Law) -> Law:
    """Return the image of a law with variance profiles as a `ProfileImage`, if it is an `Image`."""
    return ProfileImage(law.law, law.formula) if isinstance(law, Image) else law


class ProfileImage(Image):
    """Where the source has lumps and the function is monotone, each point asks the source."""

    def pushforward(self, f: Callable[[Expr], Any] | Expr) -> Law:
        return with_preimages(super().pushforward(f))

    @cached_property
    def _lumps(self) -> LumpedSpectrum:
        assert isinstance(self.law.spectrum, ProfileSpectrum)
        return LumpedSpectrum(self.law.spectrum)

    @cached_property
    def _part(self) -> MonotonePart | None:
        """The one part that holds all the mass, if there are lumps."""
        if self.free_symbols or is_black_box(self.formula) or not self._lumps.points:
            return None
        part, *others = self._monotone_parts
        is_whole = not (others or self._lumps.whole.searched[0].isolated)
        return part if is_whole and part.formula.has(VARIABLE) else None

    @cached_property
    def _ends(self) -> tuple[FloatArray, FloatArray]:
        """Those of the source, and their images."""
        (part,) = self._monotone_parts
        images = map(part.limit, part.ends, "+-")
        return np.array([x.floats[0] for x in part.ends]), np.array([x.floats[0] for x in images])

    @property
    def _rises(self) -> bool:
        return bool(self._ends[1][0] < self._ends[1][1])

    def _images(self, x: FloatArray) -> FloatArray:
        (low, high), (first, last) = self._ends
        return np.select(
            [x <= low, x >= high], [first, last], real_values(self.formula, VARIABLE, x)
        )

    def _preimages(self, y: FloatArray) -> FloatArray:
        """Bisect to the last bit, since the mass beside a lump goes with the logarithm of x."""
        low, high = (np.full_like(y, end) for end in self._ends[0])
        while ((low < (middle := (low + high) / 2)) & (middle < high)).any():
            is_before = (self._images(middle) <= y) == self._rises
            low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
        return np.where(low > self._ends[0][0], low, high)

    def _float_mass(self, y: Any, *, above: bool) -> Any:
        points, (ends, images) = np.atleast_1d(y), self._ends
        read = self.law.cdf if self._rises != above else self.law.sf
        masses = 1.0 * ((points >= images.max()) != above)
        if (inside := (images.min() < points) & (points < images.max())).any():
            masses[inside] = read(self._preimages(points[inside]))
        if self._rises and (at_start := points == images[0]).any():  # an atom may lie there
            masses[at_start] = read(ends[0])
        return masses if np.ndim(y) else masses[0]

    def _mass_beside(self, x: Any, dps: int | None, *, above: bool) -> Any:
        if dps is not None or is_symbolic(x) or self._part is None:
            return super()._mass_beside(x, dps, above=above)
        return on_line(x, partial(self._float_mass, above=above), (1, 0) if above else (0, 1))

    def _float_quantile(self, level: Any, *, above: bool) -> Any:
        if self._part is None:
            return super()._float_quantile(level, above=above)
        x = np.atleast_1d((self.law.ppf if self._rises != above else self.law.isf)(level))
        radius, (ends, _) = self._lumps.radius, self._ends
        spread = np.ptp(self._images(np.linspace(ends[0], ends[1], 5)[1:-1]))  # of the middle half
        for point in set(self._lumps.points) & set(x[np.atleast_1d((level > 0) & (level < 1))]):
            near = self._images(point + np.array([-radius, 0, radius]))
            if not np.abs(np.diff(near)).max() <= max(ACCURACY * spread, radius):
                raise AccuracyError(
                    f"Floats do not resolve this quantile of {self!r}: it is in a mass of "
                    f"{self._lumps.masses[point]:.2g} between {near.min():.2g} and "
                    f"{near.max():.2g}. Quantiles outside that are available."
                )
        return self._images(x) if np.ndim(level) else self._images(x)[0]

    def exact_support(self) -> list[tuple[Expr, Expr]]:
        if self._part is None:
            return super().exact_support()
        low, high = (sympy.Float(x) if x else sympy.S.Zero for x in sorted(self._ends[1]))
        return [(low, high)]
