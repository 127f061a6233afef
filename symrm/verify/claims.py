"""Each kind of claim about a spectrum, turned into statistics with claimed means.

Eigenvalues repel, so the mean of a smooth function over them varies by only 1/n. The functions
here are the real and imaginary parts of 1/(λ - z). They are bounded, so they need no moments and
an outlier moves them by 1/n at most.
"""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from symrm.errors import InputError, SymrmError
from symrm.exact.arrays import Floats
from symrm.exact.numbers import as_exact, require_numeric
from symrm.exact.size_limits import Limit
from symrm.exact.symbols import n
from symrm.laws import Law
from symrm.limits import BrownMeasure
from symrm.numerics.arrays import ComplexArray
from symrm.verify import transforms
from symrm.verify.comparison import Statistic
from symrm.verify.controls import controlled
from symrm.verify.spikes import SpikeClaim
from symrm.verify.windows import RESOLUTION, Window, atoms_of, is_tame, on_atoms, windows_of

MOMENTS = Limit("checked_moments", 50, "number of moments in a claim")

_CANCELLING = 1e-4  # a variance below this share of the second moment needs more digits of that


def as_claim(claim: Any) -> Any:
    """Return a law, a `Poly` in S and z, a tuple of moments, a density, an outlier or a trace."""
    if hasattr(type(claim), "detached"):
        return SpikeClaim.of(claim)
    if isinstance(claim, Law | BrownMeasure):
        require_numeric(claim.free_symbols, "A claim")
        return claim
    if isinstance(claim, sympy.Equality | sympy.Poly):
        claim = claim.lhs - claim.rhs if isinstance(claim, sympy.Equality) else claim.as_expr()
    if isinstance(claim, Expr) and any(s.name in ("z", "S") for s in claim.free_symbols):
        return transforms.as_equation(claim)
    if isinstance(claim, list | tuple) or np.ndim(claim) == 1:
        MOMENTS.require(len(claim))
        moments = tuple(as_exact(moment, "A moment") for moment in claim)
        require_numeric({s for moment in moments for s in moment.free_symbols}, "A claim")
        if not moments:
            raise InputError("A list of moments needs at least the first, but got an empty one.")
        return moments
    if isinstance(claim, sympy.Lambda):
        require_numeric(claim.free_symbols, "A claim")
        return claim
    if not isinstance(claim, Expr) and callable(density := getattr(claim, "pdf", claim)):
        return density
    value = as_exact(
        claim,
        "A claim that is no law, equation, list of moments or density",
        real=False,
        allow_size=True,
    )
    require_numeric(value.free_symbols - {n}, "A claim")
    return value


def subject_of(claim: Any) -> str:
    kinds = {Law: "law", sympy.Poly: "equation", tuple: "list of moments", SpikeClaim: "spike"}
    kinds[BrownMeasure] = "Brown measure"
    name = next((name for kind, name in kinds.items() if isinstance(claim, kind)), "density")
    return f"the {name}"


def statistics_of(claim: Any, full: Floats, half: Floats, is_complete: bool) -> list[Statistic]:
    """Choose the statistics from rows of eigenvalues at two sizes.

    `is_complete` says that no part of the law is too light to appear in the samples.
    """
    if isinstance(claim, tuple):
        return [_moment(order, complex(m).real, full) for order, m in enumerate(claim, 1)]
    if isinstance(claim, SpikeClaim):
        return [claim.statistic(full), *statistics_of(claim.bulk, full, half, is_complete=False)]
    windows = windows_of(full, half)
    if is_point := not windows:  # the limit is one atom, which has no scale but its position
        centre, extent = np.median(full), np.ptp(np.quantile(full, [0.1, 0.9]))
        windows = [Window(centre, max(abs(centre), 30 * extent) or 1.0)]
    points = np.array([complex(*window) for window in windows])
    left_out, error = np.empty(0), 1e-9
    if isinstance(claim, Law):
        claimed = claim.stieltjes(points)
    elif isinstance(claim, sympy.Poly):
        sampled = np.array([np.mean(1 / (full - point)) for point in points])
        claimed = transforms.nearest_roots(claim, points, sampled)
    else:  # a density is the continuous part alone
        left_out = atoms_of(half)
        claimed, error = transforms.transform_of_density(
            claim, points, full[~on_atoms(full, left_out)]
        )
    statistics = [
        statistic
        for point, value in zip(points, claimed, strict=True)
        for statistic in _at_point(point, value, error, full, left_out, is_point)
    ]
    if isinstance(claim, Law) and is_complete and not is_point and is_tame(full, half):
        with suppress(SymrmError):  # a law need not have moments
            statistics += _mean_and_variance(claim, full)
    return statistics


def _at_point(
    point: complex, claimed: complex, error: float, full: Floats, left_out: Floats, is_point: bool
) -> list[Statistic]:
    def kernel(rows: Floats) -> ComplexArray:
        values = 1 / (rows - point)
        return np.where(on_atoms(rows, left_out), 0, values) if len(left_out) else values

    def mean(factor: complex, rows: Floats) -> Floats:
        return np.asarray((factor * kernel(rows).mean(axis=1)).real)

    width = point.imag
    error = (error + RESOLUTION * np.abs(full).max() / width) / width
    digits = 3 + max(0, int(np.log10(abs(point.real) / width + 1e-9)))
    place = f"{round(point.real / width, 3) * width + 0:.{digits}g} ± {width:.2g}"
    # Im S/π is the density under a Cauchy kernel. Re S says on which side the mass lies.
    parts = {f"smoothed density at {place}": -1j / np.pi, f"real part of S at {place}": 1}
    return [
        Statistic(
            name,
            partial(mean, factor),
            float((factor * claimed).real),
            abs(factor) / width if is_point else float(np.ptp((factor * kernel(full[:4])).real)),
            error,
        )
        for name, factor in parts.items()
    ]


def _mean_and_variance(law: Law, full: Floats) -> list[Statistic]:
    first, second = law.moments(2)
    variance = float(second) - float(first) ** 2
    if variance < _CANCELLING * float(second):  # more digits than a float's may be slow
        variance = float(second - first**2)
    extent, noise = float(np.ptp(full)), 1e3 * RESOLUTION * float(np.abs(full).max())
    return [
        Statistic("mean", lambda rows: rows.mean(axis=1), float(first), extent, noise),
        Statistic(
            "variance",
            lambda rows: rows.var(axis=1),
            variance,
            float(np.square(full - full.mean()).max()),
            noise * extent,
        ),
    ]


def _moment(order: int, claimed: float, full: Floats) -> Statistic:
    def mean(rows: Floats) -> Floats:
        return np.asarray(np.mean(rows**order, axis=1))

    with np.errstate(over="ignore"):
        size = float(mean(np.abs(full)).mean())
    if not np.isfinite(size):
        raise InputError(f"The moment of order {order} is beyond floats here. Claim fewer moments.")
    spread = min(float(np.ptp(full**order)), 4 * order * size)
    return Statistic(f"moment of order {order}", mean, claimed, spread, 1e-10 * size)


def trace_statistics(claimed: complex, rows: Floats, in_the_limit: bool) -> list[Statistic]:
    """Return statistics on rows of (real part, imaginary part, bound on the modulus, controls).

    The traces of small matrices are too skewed for a fit to the controls.
    """

    def part(column: int, rows: Floats) -> Floats:
        return controlled(rows[:, column], rows[:, 3:]) if in_the_limit else rows[:, column]

    size = float(rows[:, 2].mean())
    is_real = not claimed.imag and np.abs(rows[:, 1]).max() <= 1e-10 * size
    names = ["trace"] if is_real else ["real part of the trace", "imaginary part of the trace"]
    values = claimed.real, claimed.imag
    return [
        Statistic(name, partial(part, column), values[column], 4 * size, 1e-10 * size)
        for column, name in enumerate(names)
    ]
