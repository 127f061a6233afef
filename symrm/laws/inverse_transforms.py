"""The R- and S-transforms, which come from inverting a function of z near z = ∞.

With G = −S and M = zG − 1, the R-transform at G is z − 1/G, and the S-transform at M is
(1 + M)/(Mz). Both are continued from 0 along a segment.
"""

from typing import TYPE_CHECKING, Any

import mpmath
import numpy as np
import sympy
from flint import acb, arb
from sympy import Expr

from symrm.errors import AccuracyError, InputError, UnsupportedError
from symrm.exact.balls import bits_for, to_acb, to_mpc, to_mpf
from symrm.exact.elimination import substitute
from symrm.exact.numbers import as_digits, require_numeric, sign
from symrm.exact.rings import factored
from symrm.exact.scalars import Scalars
from symrm.exact.size_limits import Limit
from symrm.exact.state import current_bits, working_bits
from symrm.exact.symbols import z
from symrm.laws.closed_forms import no_closed_form
from symrm.laws.curve import Curve, components
from symrm.laws.digits import require_digits
from symrm.laws.evaluation import is_symbolic, on_plane, to_digits
from symrm.laws.power_series import s_series
from symrm.laws.tracking import Germ, Tracker

if TYPE_CHECKING:
    from symrm.laws.law import Law

S_TERMS = Limit("s_series_terms", 200, "number of terms of an S-transform's series")
_TRANSFORMS = ("stieltjes", "cauchy", "r", "s")


def as_transform(transform: Any) -> str:
    kind = (
        str(transform)
        .strip()
        .lower()
        .replace("-", "_")
        .replace(" ", "_")
        .removesuffix("_transform")
    )
    if kind not in _TRANSFORMS:
        raise InputError(
            f"transform must be one of {', '.join(map(repr, _TRANSFORMS))}, but got {transform!r}."
        )
    return kind


def curve_of(law: "Law", transform: Any) -> Curve:
    kind, curve = as_transform(transform), law._curve
    if kind == "stieltjes":
        return curve
    w, value = curve.ring.context.gens()[:2]
    one = curve.ring.context.constant(1)
    images = {
        "cauchy": {1: (-value, one)},
        "r": {0: (w * value + 1, w), 1: (-w, one)},
        "s": {0: (1 + w, w * value), 1: (-w * value, one)},
    }[kind]
    # The map is invertible, so it adds only the factors that its denominators bring.
    found = [
        c
        for c in components(curve.ring, substitute(curve.polynomial, images))
        if kind != "s" or len(c.polynomial) > 1
    ]
    if kind == "r" and len(found) > 1:
        found = [c for c in found if c.polynomial != c.ring.gen(z) * c.ring.context.gen(1) + 1]
    if not found:
        raise InputError(f"{law!r} has no S-transform, since all its mass is at 0.")
    return found[0]


def _mean_for_s(law: "Law") -> Expr:
    mean = law._moments(1)[0]
    if sign(mean) == 0:
        raise InputError(
            f"The S-transform is 1/mean at 0, but {law!r} has mean 0. Its equation('s') still "
            f"exists, and free_multiply takes such a law."
        )
    return mean


def series_of(law: "Law", transform: Any, terms: int) -> Expr:
    kind = as_transform(transform)
    if kind in ("stieltjes", "cauchy"):
        moments = [sympy.S.One, *law.moments(terms - 1)]
        total = sympy.Add(
            *((-m if kind == "stieltjes" else m) / z ** (k + 1) for k, m in enumerate(moments))
        )
        return total + sympy.Order(z ** (-terms - 1), (z, sympy.oo))
    if kind == "r":
        coefficients = law._free_cumulants(terms)
    else:
        S_TERMS.require(terms)
        inverse, moments = 1 / _mean_for_s(law), law._moments(terms)
        scalars = Scalars([inverse, *moments])
        lifted = s_series(list(map(scalars.lift, moments)), scalars.lift(inverse), scalars)
        coefficients = list(map(scalars.lower, lifted))
    return sympy.Add(*(c * z**k for k, c in enumerate(coefficients))) + sympy.Order(z**terms)


def _closed_form(law: "Law", kind: str) -> Expr:
    curve = curve_of(law, kind)
    coefficients = [factored(curve.ring.to_expr(part)) for part in curve.coefficients]
    if curve.degree == 1:
        return -coefficients[0] / coefficients[1]
    if curve.degree > 2:
        raise no_closed_form(f"The {kind.upper()}-transform", curve, f"equation({kind!r})")
    c, b, a = coefficients
    # The root of the discriminant, as a product of factors that are 1 at 0.
    root, order = sympy.S.One, 0
    for factor, power in curve.discriminant.factor()[1]:
        expression = curve.ring.to_expr(factor)
        if expression == z:
            order = int(power)
        elif expression.has(z):
            root *= sympy.expand(expression / expression.subs(z, 0)) ** sympy.Rational(
                int(power), 2
            )
    # Its constant factor is the lowest term of 2aT + b.
    known = series_of(law, kind, order // 2 + 1).removeO()
    root *= factored(sympy.expand(2 * a * known + b).coeff(z, order // 2)) * z ** (order // 2)
    return (
        2 * c / (-b - root)
        if a.subs(z, 0) == 0 and len(curve.coefficients[0]) == 1
        else (root - b) / (2 * a)
    )


class _Continuation:
    """The values of one law's transform, at the current precision."""

    def __init__(self, law: "Law", kind: str) -> None:
        self._law, self._kind, self._spectrum = law, kind, law._spectrum
        self._tracker = None
        self._curve = curve_of(law, kind) if law._curve_is_cheap() else None
        if self._curve and self._curve.degree > 1 and self._curve.discriminant_degree < 400:
            self._tracker = Tracker(self._curve, analytic_above=False)
        self._germs: dict[complex, Germ] = {}
        lowest, highest = law.ppf(
            [0, 1] if np.isfinite(law.ppf([0.0, 1.0])).all() else [0.01, 0.99]
        )
        self._size = max(abs(lowest), abs(highest)) or 1.0
        self._bounded = np.isfinite(law.ppf([0.0, 1.0])).all()
        self._mean = _mean_for_s(law) if kind == "s" and self._bounded else None

    def __call__(self, w: acb) -> acb:
        if w.is_zero():
            return to_acb(
                self._law._moments(1)[0] if self._kind == "r" else 1 / _mean_for_s(self._law)
            )
        if self._curve and self._curve.degree == 1:
            constant, slope = (row(w) for row in self._curve.rows(current_bits()))
            return -constant / slope
        # Up to this size of w the inverse is one-valued, and z is near 1/w or mean/w.
        safe = (
            1 / (8 * self._size)
            if self._mean is None
            else (float(self._mean) / self._size) ** 2 / 16
        )
        if self._kind == "s" and not self._bounded:
            safe = 1e-6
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
        on_segment = np.abs(beside.imag) < 1e-13
        if tracker.distance(w).is_zero():
            with working_bits(2 * current_bits() + 64):
                w = (w * (1 - arb(2) ** (-current_bits() + 24))).mid()
        if not on_segment.any():
            return [w]
        angle = min(0.3, *np.abs(np.angle(beside[~on_segment])) / 2, 1.0)
        turn = acb(1, -angle if complex(w).real > 0 else angle)
        return [(start * turn).mid(), (w * turn).mid(), w]

    def _forward(self, point: acb) -> acb:
        below = point.imag < 0
        value = -self._spectrum.precise_transform(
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
            if self._kind == "s" and self._mean is None:
                x = start / self._size
            target, growth = start, 1.5
            solved, x = start, self._secant(x.mid(), start, tolerance, reach=1e9)
            while x is not None and solved is not w:
                target = w if abs(w) <= abs(solved) * growth else (solved * growth).mid()
                found = self._secant(
                    x, target, tolerance if target is w else arb(1e-12), reach=0.75
                )
                if found is not None:
                    solved, x, growth = target, found, min(1.5, growth**2)
                elif (growth := growth**0.5) < 1 + 1e-12:
                    x = None
            if x is None:
                raise UnsupportedError(
                    f"The {self._kind.upper()}-transform of {self._law!r} does not reach "
                    f"{complex(w)}: the inverse that defines it ends nearer to 0."
                )
            return 1 / x - 1 / w if self._kind == "r" else (1 + w) * x / w

    def _secant(self, x: acb, target: acb, tolerance: arb, reach: float) -> acb | None:
        origin, previous = x, (x * (1 + 1e-9)).mid()
        last = self._forward((1 / previous).mid()) - target
        for _ in range(60):
            error = self._forward((1 / x).mid()) - target
            step = (
                (error * (x - previous) / (error - last)).mid() if not error.contains(0) else acb(0)
            )
            previous, last, x = x, error, (x - step).mid()
            if not (x.is_finite() and abs(x - origin) < abs(origin) * reach):
                return None
            if abs(step) <= abs(x) * tolerance:
                return x
        return None


def evaluate(law: "Law", kind: str, w: Any, dps: int | None) -> Any:
    if is_symbolic(w):
        return _closed_form(law, kind).xreplace({z: w})
    require_numeric(law.free_symbols, f"A value of the {kind.upper()}-transform")
    digits = 16 if dps is None else as_digits(dps)
    if dps is not None:
        require_digits(law)
    with working_bits(128):
        continuation = _Continuation(law, kind)

    def at(point: Any) -> Any:
        previous = None
        for guard in (16, 128, 1024):
            with working_bits(bits_for(digits) + guard):
                exact = to_acb(point) if isinstance(point, Expr) else acb(point)
                value = continuation(exact.mid())
                settled = previous is not None and abs(value.mid() - previous) <= abs(
                    value
                ) / 2 ** bits_for(digits)
                if value.is_finite() and (
                    settled or (dps is None and value.rel_accuracy_bits() > 56)
                ):
                    break
                previous = value.mid()
        else:
            if not abs(value) < 2**512:
                return mpmath.inf
            value = value if abs(value) > 2.0**-512 else acb(0)
        is_real = exact.imag.is_zero() and abs(value.imag) <= abs(value.real) / 2 ** bits_for(
            digits
        )
        return to_mpf(value.real, digits) if is_real else to_mpc(value, digits)

    if dps is not None:
        return to_digits(w, at, (np.nan, np.nan), real=False)
    return on_plane(w, lambda points: np.array([complex(at(p)) for p in points.tolist()]), np.nan)
