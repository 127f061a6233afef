"""Values of the R- and S-transforms, continued from 0 along a segment.

Both need the z at which a function takes the value w: G(z) for R = z − 1/w, and M(z) = zG − 1
for S = (1 + w)/(wz). The unknown is x = 1/z, in which G and M are nearly linear at 0. Floats are
tried first; the points that they miss follow the equation's solution in balls, if there is an
equation, and else the inverse itself.
"""

import math
from typing import Any

import mpmath
import numpy as np
from flint import acb, arb
from numpy.polynomial.polynomial import polyval
from sympy import Expr

from symrm.errors import AccuracyError, UnsupportedError
from symrm.exact.balls import bits_for, to_acb, to_mpc, to_mpf
from symrm.exact.numbers import as_digits, require_numeric
from symrm.exact.state import current_bits, lock, working_bits
from symrm.laws.base import LawBase
from symrm.laws.inverse_transforms import closed_form, curve_of, mean_for_s
from symrm.laws.symbolic.domain import at_point
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.newton.corrector import correct
from symrm.numerics.newton.equations import Equations, FirstOrder
from symrm.numerics.rounding import ROUNDING
from symrm.numerics.scalar_roots import secant_root
from symrm.progress import progress
from symrm.spectra.curves.curve import Curve
from symrm.spectra.curves.tracking import Tracker
from symrm.spectra.evaluation import is_symbolic, on_plane, to_digits
from symrm.spectra.fixed_point.estimates import estimate
from symrm.spectra.spectrum import Spectrum

_TRACKED_DEGREE = 400  # of a discriminant; past it, inverting the transform is quicker
_BULK = 0.01, 0.99  # the quantiles that give an unbounded law a size

# Where the path starts. G is one-to-one for |G| < 1/(6·size) (Voiculescu), and M likewise.
_R_DISC, _S_DISC = 8, 16
_UNBOUNDED_START = 1e-6  # for the S-transform, whose disc is then unknown
_UNBOUNDED_FLOAT_START = 1e-3  # in floats, a smaller one would cost M = zG − 1 its digits
_UNBOUNDED_FLOAT_REACH, _UNBOUNDED_REACH = 1e3, 1e9  # how far off the first guess may then be

# Steps in floats.
_FLOAT_STRIDE, _LONGEST_PATH = 1.25, 1e8  # the factor on w of one step, and of all together
_TRUSTED_SHARE = 1 / 3  # of a predicted move: a larger correction may be on another branch
_NEWTON_STEPS = 8  # from within that share, quadratic convergence needs five
_CURVATURE = 1e6  # a generous bound on x·w″/w′, which turns a step into the error that it leaves
_LAST_STEP = 1e-11  # relative to w; by that bound, it leaves less than a rounding
_STEP_ON_THE_WAY = 3e-5  # the same before the last point: it leaves about the next number
_SETTLED = 1e-9  # the relative error in x that still predicts the next point
_MOST_CANCELLATION = 2000  # in a rational transform: it leaves an error of 2e-13

# Steps in balls.
_BALL_STRIDE, _SHORTEST_STRIDE = 1.5, 1 + 1e-12
_BALL_REACH = 0.75  # relative to x: a step that would change it more is shortened
_SECOND_POINT = 1e-9  # its relative distance from the first, for the first secant
_ON_THE_WAY = 1e-12  # the tolerance before the last point
_ON_SEGMENT = 1e-13  # a singular point at a smaller angle is on the path, and is passed beside
_WIDEST_DETOUR = 0.3  # radians
_GUARDS = 16, 128, 1024  # further bits, until two values agree
_FLOAT_DIGITS, _FLOAT_BITS = 16, 56
_EXTREME_BITS = 512  # a value that does not settle, and is this large or small, is a pole or zero


class _Forward(Equations):
    """F = G(1/x) − w, or M(1/x) − w, in floats. The value is x itself."""

    unknowns = 1

    def __init__(self, spectrum: Spectrum, kind: str) -> None:
        self._spectrum, self._kind = spectrum, kind

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        point = 1 / u[:, 0]
        with lock:
            value, derivative, noise = estimate(self._spectrum, point)
        noise = np.abs(noise) + 4 * ROUNDING * np.abs(value) + 0j
        if self._kind == "s":
            derivative = value + point * derivative
            value, noise = 1 + point * value, noise * np.abs(point)
        residual, slope = (-value - z)[:, None], (derivative * point**2)[:, None, None]
        ones, zeros = np.ones_like(u), np.zeros_like(z)
        return FirstOrder(residual, slope, -ones, noise[:, None], u[:, 0], ones, zeros, zeros)


class _Continuation:
    """The values of one law's transform, at the current precision."""

    def __init__(self, law: LawBase, kind: str) -> None:
        self._law, self._kind, self.spectrum = law, kind, law.spectrum
        self._tracker = None
        self.curve = curve_of(law, kind) if law.has_quick_curve else None
        if (
            self.curve
            and self.curve.degree > 1
            and self.curve.discriminant_degree < _TRACKED_DEGREE
        ):
            self._tracker = Tracker(self.curve, analytic_above=False)
        ends = law.table.quantile(np.array([0.0, 1.0]))
        self._bounded = np.isfinite(ends).all()
        ends = ends if self._bounded else law.table.quantile(np.array(_BULK))
        self._size = np.abs(ends).max() or 1.0
        self._mean = mean_for_s(law) if kind == "s" and self._bounded else None
        # Up to this size of w the inverse is one-valued, and z is near 1/w or mean/w.
        if kind == "r":
            self._safe = 1 / (_R_DISC * self._size)
        else:
            self._safe = (
                _UNBOUNDED_START
                if self._mean is None
                else (float(self._mean) / self._size) ** 2 / _S_DISC
            )

    def in_floats(self, w: ComplexArray) -> ComplexArray:
        """Move all points out together by Newton's method; NaN where a step is in doubt."""
        if self.curve and self.curve.degree == 1:
            return _quotient(self.curve, w)
        if self._tracker and not self._bounded:
            return np.full_like(w, np.nan)
        with np.errstate(all="ignore"):
            first = self._safe if self._bounded or self._kind == "r" else _UNBOUNDED_FLOAT_START
            start = w * np.minimum(1, first / np.abs(w))
            x = start / (1 if self._kind == "r" else float(self._mean or self._size))  # 1/z
            x, slope, error = self._newton(
                x, start, np.abs(x) * (0.5 if self._bounded else _UNBOUNDED_FLOAT_REACH)
            )
            growth = np.nan_to_num(np.abs(w / start), nan=1).clip(1, _LONGEST_PATH)
            steps, last = (
                math.ceil(math.log(growth.max(initial=1)) / math.log(_FLOAT_STRIDE)),
                start,
            )
            for step in range(1, steps + 1):
                target = w if step == steps else start * growth ** (step / steps)
                move = (target - last) * slope
                reach = np.abs(move) * _TRUSTED_SHARE + np.abs(x) * _SETTLED
                x, slope, error = self._newton(
                    x + move, target, reach, _LAST_STEP if step == steps else _STEP_ON_THE_WAY
                )
                last = target
            value = 1 / x - 1 / w if self._kind == "r" else (1 + w) * x / w
            error *= np.abs(1 / x**2 / value if self._kind == "r" else 1 / x)
            return np.where(error < self.spectrum.accuracy / 10, value, np.nan)

    def _newton(
        self,
        guess: ComplexArray,
        target: ComplexArray,
        reach: FloatArray,
        last_step: float = _LAST_STEP,
    ) -> tuple[ComplexArray, ComplexArray, FloatArray]:
        """Return x within reach of the guess, or NaN; dx/dw; and the error of x."""
        equations, slack = _Forward(self.spectrum, self._kind), last_step * np.abs(target)
        step, converged = correct(equations, guess[:, None], target, slack, steps=_NEWTON_STEPS)
        x, move = step.value, np.abs(step.correction[:, 0])
        error = move * np.minimum(1, _CURVATURE * move / np.abs(x)) + np.abs(step.error)
        settled = (
            converged & (np.abs(x - guess) < reach) & (np.abs(step.error) < _SETTLED * np.abs(x))
        )
        return np.where(settled, x, np.nan), step.derivative, error

    def __call__(self, w: acb) -> acb:
        if w.is_zero():
            return to_acb(
                self._law.exact_moments(1)[0] if self._kind == "r" else 1 / mean_for_s(self._law)
            )
        if self.curve and self.curve.degree == 1:
            constant, slope = (row(w) for row in self.curve.rows(current_bits()))
            return -constant / slope
        safe = self._safe
        start = w if abs(w) < safe else (w / abs(w) * safe).mid()
        if self._tracker is None:
            return self._on_first_sheet(start, w)
        tracker, corners = self._tracker, self._path(self._tracker, start, w)
        if self._kind == "r" and not self._bounded:
            # With heavy tails the inverse exists only in a cone about the imaginary axis.
            nearest = np.abs(tracker.obstacle_floats[tracker.obstacle_floats != 0]).min(
                initial=safe
            )
            size = min(abs(complex(start)), nearest / 4)
            corners = self._path(tracker, turn := (w / abs(w) * size).mid(), w)
            start, corners = acb(0, size if w.imag > 0 else -size), [turn, *corners]
        with working_bits(current_bits() + 64):
            germ = tracker.settle(start, self._on_first_sheet(start, start).mid(), current_bits())
        if germ is None:
            raise AccuracyError("The transform could not be told from the equation's other roots.")
        for corner in corners:
            germ = tracker.march(germ, corner, current_bits())
        return germ.value

    @staticmethod
    def _path(tracker: Tracker, start: acb, w: acb) -> list[acb]:
        """Return the corners of a path that passes singular points on the side of lower values."""
        if start is w:
            return []
        points = np.concatenate(
            [tracker.obstacle_floats, tracker.obstacle_floats.conj()]
        ) / complex(w)
        beside = points[(points.real > 0) & (points.real <= 1)]
        on_segment = np.abs(beside.imag) < _ON_SEGMENT
        if tracker.distance(w).is_zero():
            with working_bits(2 * current_bits() + 64):
                w = (w * (1 - arb(2) ** (-current_bits() + 24))).mid()
        if not on_segment.any():
            return [w]
        angle = min([_WIDEST_DETOUR, *np.abs(np.angle(beside[~on_segment])) / 2])
        turn = acb(1, -angle if complex(w).real > 0 else angle)
        return [(start * turn).mid(), (w * turn).mid(), w]

    def _forward(self, point: acb) -> acb:
        below = point.imag < 0
        value = -self.spectrum.precise_transform(
            point.conjugate(exact=True) if below else point
        ).mid()
        value = value.conjugate(exact=True) if below else value
        return value if self._kind == "r" else point * value - 1

    def _on_first_sheet(self, start: acb, w: acb) -> acb:
        """Solve for z by the secant method in 1/z, while w moves out from the start."""
        lost = max(
            0, int(-float((abs(start) * (self._size if self._kind == "r" else 1)).log()) * 3)
        )
        with working_bits(current_bits() + 32 + lost):
            tolerance = arb(2) ** (24 + lost // 2 - current_bits())
            x = start / (
                1 if self._kind == "r" else self._size if self._mean is None else to_acb(self._mean)
            )
            target, growth = start, _BALL_STRIDE
            solved, x = start, self._secant(x.mid(), start, tolerance, reach=_UNBOUNDED_REACH)
            while x is not None and solved is not w:
                target = w if abs(w) <= abs(solved) * growth else (solved * growth).mid()
                found = self._secant(
                    x, target, tolerance if target is w else arb(_ON_THE_WAY), reach=_BALL_REACH
                )
                if found is not None:
                    solved, x, growth = target, found, min(_BALL_STRIDE, growth**2)
                elif (growth := growth**0.5) < _SHORTEST_STRIDE:
                    x = None
            if x is None:
                raise UnsupportedError(
                    f"The {self._kind.upper()}-transform of {self._law!r} does not reach "
                    f"{complex(w)}: the inverse that defines it ends nearer to 0."
                )
            return 1 / x - 1 / w if self._kind == "r" else (1 + w) * x / w

    def _secant(self, x: acb, target: acb, tolerance: arb, reach: float) -> acb | None:
        return secant_root(
            lambda point: self._forward((1 / point).mid()) - target,
            (x * (1 + _SECOND_POINT)).mid(),
            x,
            relative=tolerance,
            reach=abs(x) * reach,
        )


def _quotient(curve: Curve, w: ComplexArray) -> ComplexArray:
    """Solve a linear equation in floats; NaN where its coefficients lose too many digits."""
    with working_bits(128):
        rows = [np.array([*map(complex, row.coeffs()), 0]).real for row in curve.rows(128)]
    with np.errstate(all="ignore"):
        top, bottom = (polyval(w, row) for row in rows)
        sizes = [len(row) * polyval(np.abs(w), np.abs(row)) for row in rows]
        is_sharp = sizes[0] / np.abs(top) + sizes[1] / np.abs(bottom) < _MOST_CANCELLATION
        return np.where(is_sharp, -top / bottom, np.nan)


def evaluate(law: LawBase, kind: str, w: Any, dps: int | None) -> Any:
    if is_symbolic(w):
        return at_point(law, closed_form(law, kind), w)
    require_numeric(law.free_symbols, f"A value of the {kind.upper()}-transform")
    digits = _FLOAT_DIGITS if dps is None else as_digits(dps)
    if dps is not None:
        law.require_digits()
    with working_bits(128):
        continuation = _Continuation(law, kind)

    def at(point: Any) -> Any:
        previous = None
        for guard in _GUARDS:
            with working_bits(bits_for(digits) + guard):
                exact = to_acb(point) if isinstance(point, Expr) else acb(point)
                value = continuation(exact.mid())
                settled = previous is not None and abs(value.mid() - previous) <= abs(
                    value
                ) / 2 ** bits_for(digits)
                if value.is_finite() and (
                    settled or (dps is None and value.rel_accuracy_bits() > _FLOAT_BITS)
                ):
                    break
                previous = value.mid()
        else:
            if not abs(value) < 2**_EXTREME_BITS:
                return mpmath.inf
            value = value if abs(value) > 2.0**-_EXTREME_BITS else acb(0)
        is_real = exact.imag.is_zero() and abs(value.imag) <= abs(value.real) / 2 ** bits_for(
            digits
        )
        return to_mpf(value.real, digits) if is_real else to_mpc(value, digits)

    if dps is not None:
        return to_digits(w, at, (np.nan, np.nan), real=False)

    def in_floats(points: ComplexArray) -> ComplexArray:
        values = continuation.in_floats(points)
        for index in progress(np.flatnonzero(np.isnan(values)), f"{kind.upper()}-transform"):
            values[index] = complex(at(complex(points[index])))
        return values

    return on_plane(w, in_floats, np.nan)
