"""A law as an ingredient of a system: its transforms on the whole plane, in floats or balls."""

import cmath
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from flint import acb

from symrm.errors import AccuracyError
from symrm.exact.state import cached_property, current_bits
from symrm.laws.discrete import Discrete, as_discrete
from symrm.laws.law import Law
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.dual import Dual
from symrm.numerics.potential import Potential
from symrm.numerics.rounding import ROUNDING, parts
from symrm.numerics.sums import CauchySums, logarithmic_sums
from symrm.spectra.fixed_point.estimates import ball_transform, estimate, transform_noise
from symrm.spectra.fixed_point.system import Tails
from symrm.spectra.spectrum import End, Point

_LIGHT = 1e-11  # a level counts every atom and bulk with at least this mass, so that it shows
_LIGHTEST = 1e-24  # a bulk is about as wide as the root of its mass
_EDGE_MARGIN = 1e-12  # relative; an argument this close to an edge may be on either side of it

# Locating a law. From the height y, a law of width w ≪ y shows as Im h = w²/y.
_LEAST_SHIFT = 1e-15  # relative to z: a smaller Im h is rounding
_NARROWEST = 1e-14  # relative to z: floats cannot place a narrower law
_SHARP_VIEW = 8  # from within this many widths, the width that is seen is the true one
_NEXT_HEIGHT = 2.5  # in widths: the middle of that range
_FASTEST_FALL = 1000  # of the height in one step, lest a width that is only rounding be trusted
_MOST_MOVES = 100  # at that rate they cover all floats


def above(w: ComplexArray) -> ComplexArray:
    """Return an argument of the upper half-plane, which rounding may have moved across the axis."""
    return w.real + 1j * np.abs(w.imag)


def _conspicuous(masses: FloatArray) -> FloatArray:
    """Return the mass to the left of each gap, with light pieces made heavier."""
    raised = np.maximum(masses, _LIGHT)
    raised[raised.argmax()] -= (raised - masses).sum()
    return np.concatenate([[0], np.cumsum(raised[:-1]), [1]])


def centre_and_scale(transform: Callable[[complex], complex], z: complex) -> tuple[float, float]:
    """Find where a law lies by moving z until -1/S(z) - z, about -mean - variance/z, agrees."""
    for _ in range(_MOST_MOVES):
        shift = -1 / transform(z) - z
        width = math.sqrt(z.imag * max(shift.imag, _LEAST_SHIFT * (abs(shift + z) + abs(z))))
        if not cmath.isfinite(shift) or width < _NARROWEST * abs(z):
            break
        if z.imag / _SHARP_VIEW < width < z.imag and abs(z.real + shift.real) < z.imag:
            return -shift.real, width
        height = max(_NEXT_HEIGHT * width, z.imag / _FASTEST_FALL)
        # From inside a gap the mean is not seen, so the centre moves only from above the law.
        z = complex(-shift.real if width < z.imag else z.real, height)
    raise AccuracyError(
        "The law is too narrow beside its distance from 0, or too wide, to be handled in floats. "
        "Shift or rescale it, and undo that on the result."
    )


class Part:
    """The arguments of the transforms are `Dual` arrays or single balls."""

    #: The least mass of an atom, if the law has nothing else.
    lightest_atom = math.inf

    def __init__(self, law: Law) -> None:
        self.law = law
        self._last: tuple[acb, int, acb] | None = None  # ω, the precision and S
        self.centre, self.scale = self._locate()
        self.size = math.hypot(self.centre, self.scale)

    def __getstate__(self) -> dict[str, Any]:
        """An edge pickles its system, and balls do not pickle."""
        return {**vars(self), "_last": None}

    def _locate(self) -> tuple[float, float]:
        return centre_and_scale(lambda z: self.law.spectrum.transform(np.array([z]))[0][0], 1j)

    @property
    def core(self) -> tuple[float, float]:
        """The middle and the width of the bulk of the mass, whatever a few far points do."""
        return self.centre, self.scale

    def transforms(self, w: Any) -> tuple[Any, Any]:
        """Return S(w) and M(w) = ∫ t/(t - w) dμ(t) = 1 + w S(w)."""
        if isinstance(w, Dual):
            return self._in_floats(w)
        # Differences in z and searches for x ask again at the same ω, where balls are slow.
        if (last := self._last) is None or not (last[0] == w.mid() and last[1] == current_bits()):
            last = self._last = w.mid(), current_bits(), ball_transform(self.law.spectrum, w)
        value = last[2]
        return value, 1 + w.mid() * value

    def _in_floats(self, w: Dual) -> tuple[Dual, Dual]:
        value, derivative, noise = estimate(self.law.spectrum, w.value)
        product = Dual(value, 0, noise) * Dual(w.value, 0)
        moment = w.chain(1 + product.value, value + w.value * derivative, product.noise)
        return w.chain(value, derivative, noise), moment

    def log_potential(self, w: ComplexArray) -> Potential:
        """Return U(w) = ∫ log(t - w) dμ(t). On the axis it is the limit from above."""
        value, error = np.full_like(w, np.nan), np.full(len(w), np.inf)
        if (finite := np.isfinite(w)).any():
            value[finite], error[finite] = self._potential(above(w)[finite])
        return Potential(np.where(w.imag < 0, value.conj(), value), error)

    def _potential(self, w: ComplexArray) -> Potential:
        return self.law.spectrum.log_potential(w)

    def precise_potential(self, w: Sequence[acb]) -> Potential:
        """Return U at Re w + i·|Im w|, for points whose real parts have more digits than floats."""
        upper = above(np.array(w, complex))
        rests = np.array([exact.real - float(exact.real) for exact in w], float)
        value, error = self.log_potential(upper)
        slope = -self.transforms(Dual.exact(upper))[0].value
        return Potential(value + slope * rests + self._lost_to_rounding(upper), error)

    def _lost_to_rounding(self, w: ComplexArray) -> ComplexArray:
        """Return what U gains if the law has its exact numbers in place of their floats."""
        return np.zeros_like(w)

    def shift(self, w: Any) -> Any:
        """Return h(w) = -1/S(w) - w, which maps the upper half-plane to itself."""
        return self.transform_and_shift(w)[1]

    def transform_and_shift(self, w: Any) -> tuple[Any, Any]:
        if not isinstance(w, Dual):
            value, moment = self.transforms(w)
            return value, -moment / value
        # An error in w moves S and M together, so it is added only to their quotient.
        value, moment = self.transforms(Dual.exact(w.value))
        return w.compose(value), w.compose(-moment / value)

    @cached_property
    def _steps(self) -> tuple[FloatArray, FloatArray]:
        """A point in each atom and stretch, and the masses between the gaps."""
        pieces = [(float(x), float(x), float(mass)) for x, mass in self.law.exact_atoms.items()]
        stretches = self.law.spectrum.stretches()
        continuous = 1 - sum(mass for _, _, mass in pieces)
        pieces += [(s.left.point.rough, s.right.point.rough, continuous) for s in stretches]
        pieces.sort()
        if len(stretches) > 1:
            ends = np.maximum.accumulate([right for _, right, _ in pieces])
            gaps = [(end + after[0]) / 2 for end, after in zip(ends, pieces[1:], strict=False)]
            masses = self.law.cdf(np.array(gaps))
        else:
            masses = np.cumsum([mass for _, _, mass in pieces[:-1]])
        inside = [0 if low == -high else (low + high) / 2 for low, high, _ in pieces]
        return np.maximum.accumulate(inside), np.diff([0.0, *masses, 1.0])

    def steps(self, w: FloatArray) -> FloatArray:
        """Return the distribution function in gaps, and some value in between elsewhere."""
        return self._levels[self._steps[0].searchsorted(w)]

    @cached_property
    def _levels(self) -> FloatArray:
        bulks = self.law.spectrum.stretch_masses()
        positions, masses, _ = self.law.atom_arrays
        if (np.append(masses[positions != 0], [] if bulks is None else bulks) < _LIGHTEST).any():
            raise AccuracyError(
                f"The support was needed, but {self.law!r} has parts lighter than {_LIGHTEST}, "
                f"which can give bulks narrower than floats resolve. Pass rm.Discrete the "
                f"atoms that matter; moments and transforms work as it is."
            )
        return _conspicuous(self._steps[1])

    @property
    def has_exact_levels(self) -> bool:
        """Whether `steps` owes nothing to a table, and makes no light piece heavier."""
        return len(self.ends) <= 2 and bool(self._steps[1].min() >= _LIGHT)

    @cached_property
    def ends(self) -> list[End]:
        return [end for s in self.law.spectrum.stretches() for end in (s.left, s.right)]

    @cached_property
    def gaps(self) -> FloatArray:
        """A row with the two ends of each gap between stretches."""
        rows = np.reshape([end.point.rough for end in self.ends[1:-1]], (-1, 2))
        return rows[rows[:, 0] < rows[:, 1]]

    @cached_property
    def gaps_between_atoms(self) -> FloatArray:
        positions = self.law.atom_arrays[0]
        return np.column_stack([positions[:-1], positions[1:]])

    def level(self, w: FloatArray) -> FloatArray:
        """Return the distribution function in gaps, and NaN well inside the stretches."""
        bounds = np.array([end.point.floats[0] for end in self.ends])
        inside = [
            bounds.searchsorted(w * (1 + margin)) % 2 for margin in (-_EDGE_MARGIN, _EDGE_MARGIN)
        ]
        return np.where(inside[0] & inside[1], np.nan, self.steps(w))

    def signs(self) -> tuple[bool, bool]:
        """Tell whether there is mass below 0, and above 0."""
        points = [*(end.point.floats[0] for end in self.ends), *self._steps[0][[0, -1]]]
        return min(points) < 0, max(points) > 0

    def tails(self) -> Tails:
        if not self.ends:
            return None, None
        left, right = (
            None if end.point.is_finite else end for end in (self.ends[0], self.ends[-1])
        )
        return left, right


class DiscretePart(Part):
    """Sums over the points give M without the cancellation in 1 + w S(w)."""

    def __init__(self, law: Discrete) -> None:
        self.points, self.weights, self._atoms = law.point_array, law.weight_array, law
        self.lightest_atom = float(self.weights.min())
        self._sums = CauchySums(
            self.points, np.column_stack([self.weights, self.weights * self.points])
        )
        super().__init__(law)

    def _locate(self) -> tuple[float, float]:
        centre = float(self.weights @ self.points)
        offsets = self.points - centre
        unit = np.abs(offsets).max() or 1.0
        return centre, float(unit * math.sqrt(self.weights @ (offsets / unit) ** 2))

    @property
    def core(self) -> tuple[float, float]:
        low, middle, high = self.points[self.weights.cumsum().searchsorted([0.1, 0.5, 0.9])]
        return (float(middle), float(high - low)) if high > low else super().core

    def _in_floats(self, w: Dual) -> tuple[Dual, Dual]:
        sums = self._sums(w.value, 2).transpose(0, 2, 1).reshape(4, -1)
        return discrete_transforms(w, sums, self.size, self.points[0] < 0)

    def _potential(self, w: ComplexArray) -> Potential:
        value = logarithmic_sums(self.points, self.weights, w)
        return Potential(value, 4 * ROUNDING * (1 + np.abs(value)))

    def _lost_to_rounding(self, w: ComplexArray) -> ComplexArray:
        nearest = np.abs(self.points - w[:, None]).argmin(axis=1)  # no other atom's shows
        rests = [Point(self._atoms.points[at]).ball() - self.points[at] for at in nearest]
        return self.weights[nearest] * np.array(rests, float) / (self.points[nearest] - w)

    @cached_property
    def _steps(self) -> tuple[FloatArray, FloatArray]:
        return self.points, self.weights


def discrete_transforms(w: Dual, sums: Any, size: Any, is_signed: Any) -> tuple[Dual, Dual]:
    """Return S and M with their rounding errors, from the sums S, M, S' and M'."""
    value, moment, derivative, moment_slope = sums
    # With points of both signs the terms of M cancel; this bounds the sum of their sizes.
    terms = np.minimum(np.sqrt(np.abs(w.value * moment_slope)), 1) + size * np.abs(value)
    return (
        w.chain(value, derivative, transform_noise(value, derivative)),
        w.chain(moment, moment_slope, ROUNDING * (parts(moment) + terms * is_signed)),
    )


def has_plain_edges(law: Law) -> bool:
    """Tell whether a law is bounded and so steep at its edges that no result inherits one."""
    ends = (end for s in law.spectrum.stretches() for end in (s.left, s.right))
    return all(e.point.is_finite and e.exponent is not None and e.exponent < 1 for e in ends)


def as_part(law: Law) -> Part:
    points = as_discrete(law)
    return Part(law) if points is None else DiscretePart(points)
