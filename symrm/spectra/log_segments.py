"""Segments for an end at which the density follows no power, or fades below the range of floats."""

import math
from typing import Any

import numpy as np

from symrm.errors import AccuracyError
from symrm.exact.state import cached_property
from symrm.numerics.arrays import FloatArray
from symrm.numerics.chebyshev import Piecewise, fit
from symrm.spectra.segments import TINY, NeedsOrigin, PowerSegment, Segment, Underflow
from symrm.spectra.spectrum import End, Point, Spectrum

_NEGLIGIBLE = 1e-14  # a mass that a segment may leave to extrapolation


class LogSegment(Segment):
    """For an end of unknown form: t = log d, followed until the density leaves the floats."""

    stop = 0.0

    def __init__(self, spectrum: Spectrum, origin: Point, span: float, end: End) -> None:
        super().__init__(spectrum, origin, span, tail=not end.point.is_finite)
        breaks, step = [0.0], 0.5
        while step > 1e-4 and breaks[-1] > -550:
            t = np.array([max(breaks[-1] - step, -600)])
            try:
                density = self._sample(np.exp(t))[0]
            except AccuracyError:
                if breaks[-1] > -200:
                    raise
                break  # so deep that derivatives overflow
            weight = density * self._jacobian(t)[0]
            if not (least := min(weight, density * min(abs(span), 1))) > TINY or density > 1e250:
                step /= 2
                continue
            # The last steps only feel for the end of the floats, and share one panel.
            breaks[len(breaks) - (len(breaks) > 2 and step < -t[0] / 50) :] = [t[0]]
            if least < 1e20 * TINY or density > 1e240:
                break
            step = min(2 * step, -t[0]) if weight > 1e-150 else step
            # No float but the end itself is this close to it.
            spare = math.log(abs(span) * 4) - math.log(math.ulp(origin.floats[0])) + t[0]
            if origin.floats[0] and not self.tail:
                if spare < 0 and weight < _NEGLIGIBLE / 10:
                    break
                step = min(step, max(spare, 0) + 2)
        if len(breaks) == 1:
            raise Underflow(math.exp(-0.03))
        self.start = breaks[-1]
        self.log_density = fit(
            lambda t: (np.log(self._sample_inside(np.exp(t))), self._tolerance),
            breaks[::-1],
            self._suspect,
        )

    def _jacobian(self, t: FloatArray) -> FloatArray:
        return abs(self.span) * np.exp(-t if self.tail else t)

    def variable(self, d: Any) -> Any:
        return np.log(d)

    def distance(self, t: Any) -> Any:
        return np.exp(t)

    def density(self, d: Any) -> Any:
        t = np.asarray(np.log(d))
        density = np.array(np.exp(self.log_density(np.maximum(t, self.start))))
        if (beyond := (t < self.start) & (t > -math.inf)).any():
            density[beyond] = self._sample(np.asarray(d)[beyond])
        density[t == -math.inf] = self._density_at_end
        return density

    @cached_property
    def _density_at_end(self) -> float:
        outer, inner = self.log_density(np.array([self.start * 0.9, self.start]))
        if abs(inner - outer) < self.spectrum.accuracy:
            return math.exp(inner)
        return math.inf if inner > outer else 0.0

    def weight(self, t: FloatArray) -> FloatArray:
        return np.exp(self.log_density(t)) * self._jacobian(t)

    @cached_property
    def _decay(self) -> float:
        """Beyond the table the weight is taken to fall as exp(decay·t)."""
        step = 1.0 if self.start < -200 else 1e-4
        inner, outer = self.weight(np.array([self.start, self.start + step]))
        if not outer > inner or inner > _NEGLIGIBLE:
            raise AccuracyError("The law has too much mass beyond the range of floats.")
        return math.log(outer / inner) / step

    @cached_property
    def _mass_beyond(self) -> float:
        return float(self.weight(np.array([self.start]))[0] / self._decay)

    def _innermost_mass(self, t: FloatArray) -> FloatArray:
        return self._mass_beyond + self._integral(np.full_like(t, self.start), t)

    @cached_property
    def _log_mass(self) -> Piecewise:
        return fit(
            lambda t: (np.log(self._mass_by_quadrature(t)), self._tolerance / 8),
            self.log_density.breaks.tolist(),
        )

    def mass(self, d: Any) -> Any:
        t = np.log(d)
        beyond = np.minimum(t - self.start, 0) * self._decay
        mass = np.array(np.exp(self._log_mass(np.maximum(t, self.start)) + beyond))
        if (low := (mass < self._doubtful) & (mass > 0)).any():
            mass[low] = self._direct_mass(np.asarray(t)[low])[0]
        return mass

    @cached_property
    def _doubtful(self) -> float:
        """The mass below which the guess beyond the table shows; for a plain power it is right."""
        if self._mass_beyond > 1e-60 or (self.origin.floats[0] and not self.tail):
            return 0.0  # the table ends closer to its origin than any float is
        first, second, third = np.log(self.weight(self.start * np.array([1, 0.99, 0.98])))
        return 0.0 if abs(first - 2 * second + third) < 1e-11 else 1e10 * self._mass_beyond

    def _direct_mass(self, t: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the mass by Laguerre's rule on the engine's density, and its rate of growth."""

        def weights(depths: FloatArray) -> FloatArray:
            points = t[:, None] - depths
            return self._sample(np.exp(points)) * self._jacobian(points)

        here, below = weights(np.array([0, 0.1 / self._decay])).T
        decay = self._decay * np.where(
            below > 0, 10 * np.log((here + 5e-324) / (below + 5e-324)), 1
        )
        decay = np.maximum(decay, self._decay / 2)
        nodes, rule = np.polynomial.laguerre.laggauss(8)
        return weights(nodes / decay[:, None]) @ (rule * np.exp(nodes)) / decay, decay

    @cached_property
    def _inverse(self) -> Piecewise:
        def sample(logs: FloatArray) -> tuple[FloatArray, FloatArray]:
            t, leverage = self._solve(np.exp(logs), np.full_like(logs, math.nan))
            return t, self._tolerance / 4 * (0.01 + leverage)

        ends = np.maximum(
            self._log_mass(self.log_density.breaks), math.log(self._doubtful + 5e-324)
        )
        return fit(sample, np.unique(ends).tolist())

    def distance_for(self, mass: Any) -> Any:
        logs, lowest = np.log(mass), self._inverse.breaks[0]
        beyond = np.minimum(logs - lowest, 0) / self._decay
        t = np.array(self._inverse(np.maximum(logs, lowest)) + beyond)
        low = np.asarray((mass < self._doubtful) & (mass > 0))
        for _ in range(8 if low.any() else 0):
            found, decay = self._direct_mass(t[low])
            t[low] += (np.asarray(logs)[low] - np.log(found + 5e-324)) / decay
        return np.exp(t)


class UnderflowSegment(Segment):
    """For a half whose mass is too small for floats. Its density comes straight from the engine."""

    start, stop, total, cells = 0.0, 1.0, 0.0, np.array([0.0, 1.0])

    def __init__(
        self, spectrum: Spectrum, origin: Point, span: float, end: End, thin: float
    ) -> None:
        """Unless all of it is like the distance `thin`, ask for a cut where the density fades."""
        super().__init__(spectrum, origin, span, tail=not end.point.is_finite)
        probes = np.append(np.linspace(0.1, 0.999, 10), 0.1 ** np.arange(2, 10))
        sizes = self._sample(probes) * (unit := min(abs(span), 1))
        if sizes.max() < TINY / 1e3:
            return
        thick = probes[np.where(sizes < TINY / 1e3, math.inf, np.abs(probes - thin)).argmin()]
        for _ in range(100):
            middle = math.sqrt(thin * thick)
            size = self._sample(np.array([middle]))[0] * unit
            if TINY / 1e7 < size < TINY / 1e4:
                raise NeedsOrigin(float(self.offset(middle)))
            thin, thick = (middle, thick) if size < TINY / 1e4 else (thin, middle)
        raise AccuracyError("The density is below the range of floats inside its support.")

    def variable(self, d: Any) -> Any:
        return d

    def distance(self, t: Any) -> Any:
        return t

    def density(self, d: Any) -> Any:
        d = np.asarray(d)
        density = np.zeros(d.shape)
        if (d > 0).any():
            density[d > 0] = self._sample(d[d > 0])
        return density

    def mass(self, d: Any) -> Any:
        return d * 0.0

    def distance_for(self, mass: Any) -> Any:
        return mass * 0.0

    def weight(self, t: FloatArray) -> FloatArray:
        return np.zeros_like(t)

    _innermost_mass = weight


def make_segment(spectrum: Spectrum, end: End, origin: Point, span: float) -> Segment:
    try:
        return (LogSegment if end.exponent is None else PowerSegment)(spectrum, origin, span, end)
    except Underflow as underflow:
        return UnderflowSegment(spectrum, origin, span, end, underflow.distance)
