"""The spectrum of a mixture: the weighted sum of its parts'."""

from collections.abc import Callable, Sequence

import numpy as np
from flint import acb
from sympy import Expr, Rational

from symrm.exact.balls import to_arb
from symrm.exact.state import cached_property
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.spectra.densities.cancellation import SummedSpectrum
from symrm.spectra.derived.overlay import Overlay, compare, landmarks
from symrm.spectra.fixed_point.estimates import ball_transform, estimate
from symrm.spectra.spectrum import Estimate, Point, Spectrum, Stretch
from symrm.spectra.table import DensityTable


class MixtureSpectrum(SummedSpectrum):
    def __init__(
        self,
        spectra: Sequence[Spectrum],
        weights: Sequence[Expr],
        tables: Callable[[], Sequence[DensityTable]],
    ) -> None:
        """The parts' tables are asked for only when the support is."""
        self._spectra, self._weights, self._tables = spectra, weights, tables
        self.has_digits = all(spectrum.has_digits for spectrum in self._spectra)

    def estimate(self, z: ComplexArray) -> Estimate:
        terms = zip(self._spectra, self._weights, strict=True)
        return tuple(sum(float(weight) * np.array(estimate(part, z)) for part, weight in terms))  # type: ignore[arg-type]

    def swept_density(self, x: FloatArray) -> FloatArray:
        total = np.zeros_like(x)
        for part, weight in zip(self._spectra, self._weights, strict=True):
            total += float(weight) * part.swept_density(x)
            if np.isnan(total).any():
                return super().swept_density(x)  # the parts' tables are needed anyway
        return total

    def _ball(self, z: acb) -> acb:
        terms = zip(self._spectra, self._weights, strict=True)
        return sum(to_arb(weight) * ball_transform(part, z) for part, weight in terms)

    @cached_property
    def _pieces(self) -> list[tuple[int, Stretch]]:
        return [(at, piece) for at, part in enumerate(self._spectra) for piece in part.stretches()]

    @cached_property
    def _overlay(self) -> Overlay:
        cuts = [Point(Rational(x)) for x in landmarks(self._tables())]
        return Overlay([piece for _, piece in self._pieces], cuts)

    def stretches(self) -> Sequence[Stretch]:
        return self._overlay.stretches

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        total = np.zeros_like(offsets)
        for piece in self._overlay.covering(origin, float(offsets[0])):
            at = self._pieces[piece][0]
            total += float(self._weights[at]) * self._spectra[at].density(origin, offsets)
        return total

    def mass_near(self, end: Point, side: int, logs: FloatArray) -> FloatArray | None:
        """A part that does not end here has too little mass so near."""
        terms = [
            (float(self._weights[at]), self._spectra[at].mass_near(own.point, side, logs))
            for at, piece in self._pieces
            if not compare((own := piece.left if side > 0 else piece.right).point, end)
        ]
        if any(mass is None for _, mass in terms):
            return None
        return sum((weight * np.asarray(mass) for weight, mass in terms), np.zeros_like(logs))

    def singularities(self, origin: Point) -> ComplexArray:
        inherited = [part.singularities(origin) for part in self._spectra]
        return np.concatenate([self._overlay.offsets_to_ends(origin), *inherited])


class WithFloatsFrom(MixtureSpectrum):
    """One law by two engines: a quick one that has floats alone, and one that has digits."""

    def __init__(self, floats: Spectrum, digits: Spectrum) -> None:
        super().__init__([floats], [Rational(1)], list)
        self._digits, self.has_digits = digits, digits.has_digits

    def precise_transform(self, z: acb) -> acb:
        return self._digits.precise_transform(z)
