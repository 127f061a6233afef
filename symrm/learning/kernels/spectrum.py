"""The limiting spectrum of a kernel matrix on Gaussian data."""

import math
from typing import Any

import numpy as np
import sympy
from numpy.polynomial import chebyshev
from sympy import Expr

from symrm.exact.numbers import ExactLike, as_count, as_positive, require_numeric
from symrm.laws import Discrete, Law, MarchenkoPastur
from symrm.learning.kernels.layers import LimitKernel, as_trained, require_slope
from symrm.matrices.activations import Activation, ActivationLike, as_activation


def ntk_law(
    activation: ActivationLike,
    ratio: ExactLike,
    *,
    trained: str = "all",
    depth: int = 1,
    variance: ExactLike = 1,
) -> Law:
    """Return the limiting spectrum of `ntk` on Gaussian samples with E‖x‖² = `variance`.

    `ratio` is dimension over samples. Such samples are almost orthogonal, so a kernel f(cosine)
    acts as its linear part (El Karoui): the law is that of f′(0)·XXᵀ + f(1) − f(0) − f′(0), for
    unit rows. A few outliers, one of them near samples·f(0), are no part of the law.
    It is exact for one hidden layer; for more, its two constants are rounded to 12 digits.

    Examples
    --------
    >>> rm.ntk_law("relu", 4, trained="hidden").support()
    [(5/16, 13/16)]
    """
    activation, trained = as_activation(activation), as_trained(trained)
    ratio, variance = as_positive(ratio, "ratio"), as_positive(variance, "variance")
    if as_count(depth, "depth", minimum=1) == 1:
        slope, shift = _one_layer(activation, trained, variance)
    else:
        require_numeric(variance.free_symbols, "The law of a deep kernel")
        slope, shift = _many_layers(LimitKernel(activation, trained, depth), float(variance))
    if slope == 0:
        return Discrete([shift])
    bulk = MarchenkoPastur(1 / ratio, variance=slope)
    return bulk if shift == 0 else bulk.pushforward(lambda t: t + shift)


def _one_layer(activation: Activation, trained: str, variance: Expr) -> tuple[Expr, Expr]:
    total, linear = activation.theta(variance)
    diagonals = [] if trained == "hidden" else [total]
    if trained != "output":
        if not activation.free_symbols:
            require_slope(activation)
        diagonals.append(variance * activation.derivative.second_moment(variance))
    slope = len(diagonals) * linear
    return slope, sympy.S.Zero if total == linear else sympy.expand(
        sum(diagonals) - slope, deep=False
    )


def _many_layers(kernel: LimitKernel, variance: float) -> tuple[Any, ...]:
    def profile(cosines: Any) -> Any:
        rows = np.sqrt(variance) * np.column_stack([cosines, np.sqrt(1 - cosines**2)])
        return kernel(rows, np.sqrt([[variance, 0]]))[:, 0]

    # The profile is analytic in the unit disc, so an interpolant gives its slope.
    series = chebyshev.Chebyshev.interpolate(profile, 24, [-0.5, 0.5])
    top, slope = profile(np.ones(1))[0], series.deriv()(0)
    constants = slope, top - series(0) - slope
    return tuple(
        round(x, 11 - math.floor(math.log10(top))) if x > 1e-11 * top else 0 for x in constants
    )
