"""Ridge regression on random features (Mei and Montanari; section 8.4 of Speicher's notes).

By Gaussian equivalence this is ridge regression on a population θ₂·WWᵀ/inputs + (θ₁ − θ₂),
in which the labels are only partly linear.
"""

from typing import Any

import numpy as np
import sympy
from sympy import Expr, S, sqrt

from symrm.errors import InputError, NoEquationError
from symrm.exact.arrays import Floats
from symrm.exact.numbers import as_nonnegative, require_numeric
from symrm.learning.risks.effective_ridge import (
    Averages,
    quotient,
    solve,
    spare_share,
    unit_risks,
)
from symrm.learning.risks.experiments import FeatureExperiment
from symrm.learning.risks.ridge import (
    by_regime,
    exact_parameters,
    infinite_unless_zero,
    is_exact_call,
    weighted_risk,
)
from symrm.learning.risks.risk import Risk, broadcast_parameters
from symrm.matrices.activations import Activation, ActivationLike, as_activation


def _bulk(kept: Any, lost: Any, ratio: Any, divide: Any) -> tuple[Any, Any, Any]:
    """Return E[lost²], E[lost·kept] and E[kept²] over a Marchenko–Pastur law, from the means."""
    slack = 1 - ratio + ratio * lost * (1 + kept)
    both = divide((1 - ratio + ratio * lost) * kept * lost, slack)
    return divide(lost**2, slack), both, divide(kept**2 * (1 - ratio + 2 * ratio * lost), slack)


def _float_averages(kappa: Floats, linear: float, rest: float, width: Floats) -> Averages:
    """`width` is features/inputs. The eigenvalues are `rest` plus a bulk, or `rest` alone."""
    ratio, scale = np.minimum(width, 1 / width), linear * np.maximum(width, 1)
    mass, shift = np.minimum(1, 1 / width), kappa + rest
    # The bulk has an effective ridge of its own: the positive root of k² + b·k − shift·scale.
    b = scale * (1 - ratio) - shift
    root = np.hypot(b, 2 * np.sqrt(shift) * np.sqrt(scale))
    inner = np.where(b > 0, quotient(2 * shift * scale, root + b), (root - b) / 2)
    kept, lost = scale / (scale + inner), inner / (scale + inner)
    lost_squared, both, kept_squared = _bulk(kept, lost, ratio, quotient)
    kept_squared = np.where(lost > 0, kept_squared, 1)
    # Of the share that `shift` takes from a direction, κ takes `own` and the rest is kept.
    own, other = (kappa / shift, rest / shift) if rest else (1.0, 0.0)
    flat = 1 - mass if rest else 0.0
    return Averages(
        own * (flat + mass * lost),
        other * flat + mass * (kept + other * lost),
        own * (other * flat + mass * (both + other * lost_squared)),
        other**2 * flat + mass * (kept_squared + 2 * other * both + other**2 * lost_squared),
        np.maximum(1 - width, 0) + np.minimum(width, 1) * (lost_squared + other * both),
    )


def _float_risks(
    linear: float, rest: float, ratio: Floats, inputs: Floats, ridge: Floats
) -> Floats:
    width = 1 / inputs

    def averages(kappa: Floats, index: Any = slice(None)) -> Averages:
        return _float_averages(kappa, linear, rest, width[index])

    spare = spare_share(ratio, 1 if rest else np.minimum(inputs, 1))
    kappa = solve(ratio, ridge, spare, linear + rest, averages)
    return np.array(unit_risks(ratio, ridge, spare, kappa, averages(kappa)))


def _ridgeless_formulas(linear: Expr, rest: Expr, ratio: Expr, width: Expr) -> tuple[Expr, ...]:
    """Return the four `unit_risks`, each through the root of a quadratic."""

    def parts(inner: Expr, kappa: Expr) -> tuple[Expr, Expr]:
        kept, lost = linear / (linear + inner), inner / (linear + inner)
        lost_squared, both, kept_squared = _bulk(kept, lost, width, lambda a, b: a / b)
        other = rest / (rest + kappa)
        freedom = ratio * (kept_squared + 2 * other * both + other**2 * lost_squared)
        return 1 - width * (kept + (1 - other) * both), freedom

    def below() -> tuple[Expr, ...]:
        b = linear * (1 - width) - rest
        missed = 1 - width * linear / (linear + (sqrt(b**2 + 4 * rest * linear) - b) / 2)
        return missed / (1 - ratio), ratio / (1 - ratio), missed * (1 - ratio), 1 - ratio

    def above() -> tuple[Expr, ...]:
        # Here κ = (1 − 1/ratio)·(inner + linear·(1 − width)).
        b = linear * (2 - ratio - width) - ratio * rest
        constant = linear * (linear * (ratio - 1) * (1 - width) + ratio * rest)
        inner = (sqrt(b**2 + 4 * constant) - b) / 2
        missed, freedom = parts(inner, (1 - 1 / ratio) * (inner + linear * (1 - width)))
        return missed / (1 - freedom), freedom / (1 - freedom), S.Zero, S.Zero

    return by_regime(ratio, below, (S.Infinity, S.Infinity, S.Zero, S.Zero), above)


def _as_activation(given: Any) -> Activation:
    """Read an activation, or a pair (θ₁, θ₂) as the quadratic that has it."""
    if not isinstance(given, tuple | list) or len(given) != 2:
        return as_activation(given)
    total, linear = (as_nonnegative(value, "θ") for value in given)
    rest, t = as_nonnegative(total - linear, "θ₁ − θ₂"), Activation.variable
    return as_activation(sqrt(linear) * t + sqrt(rest / 2) * (t**2 - 1))


def _powers(activation: Activation) -> tuple[Expr, Expr]:
    """Return the linear part of an activation's variance, and the rest."""
    total, linear = activation.theta()
    return linear, sympy.expand(total - linear, deep=False)


def random_features_risk(
    activation: ActivationLike,
    ratio: Any,
    input_ratio: Any,
    ridge: Any = 0,
    *,
    signal: Any = 1,
    noise: Any = 1,
    teacher: ActivationLike = "linear",
) -> Risk:
    """Return the limiting risk of ridge regression on the features F = σ(XWᵀ/√inputs).

    X and W are standard Gaussian, and the loss is ‖y − Fa‖²/samples + ridge·‖a‖². The labels are
    y = √signal·τ(uᵀx) + noise, for a unit vector u and the centred `teacher` τ. A wide teacher
    network with that activation and output weights of squared norm `signal` has the same risk.
    Numbers and arrays broadcast and give floats; at ridge 0 a SymPy argument gives the formula.

    Parameters
    ----------
    ratio
        Features over samples.
    input_ratio
        Inputs over features. For a curve over the width at a fixed data set, pass
        ``inputs_per_sample / ratio``.

    Examples
    --------
    >>> rm.random_features_risk("relu", [0.5, 1, 4], 0.5).total.round(4)
    array([1.4566,    inf, 1.4038])
    """
    student, taught = _as_activation(activation), _as_activation(teacher)
    experiment = FeatureExperiment(student, taught)
    (linear, rest), (learnable, unlearnable) = _powers(student), _powers(taught)
    if linear == rest == 0:
        raise InputError(f"The activation must not be constant, but got {student.name}.")
    given = {"ratio": ratio, "input_ratio": input_ratio, "ridge": ridge}
    given |= {"signal": signal, "noise": noise}
    symbols = student.free_symbols | taught.free_symbols
    if is_exact_call(*given.values(), *symbols):
        exact = exact_parameters(**given)
        if exact["ridge"] == 0 and rest != 0:
            units = _ridgeless_formulas(linear, rest, exact["ratio"], 1 / exact["input_ratio"])
            return _exact_risk(units, learnable, unlearnable, exact, experiment)
        if symbols or sympy.Tuple(*exact.values()).free_symbols:
            raise NoEquationError(
                "symrm has a formula for this risk only at ridge 0 and for a non-linear "
                "activation. Give each symbol a value, or an array of values."
            )
    require_numeric(symbols, "A risk curve")
    values = broadcast_parameters(**given)
    flat = (values[name].ravel() for name in ("ratio", "input_ratio", "ridge"))
    floats = _float_risks(float(linear), float(rest), *flat)
    # What the features cannot learn acts as noise in training, and is missed in the test too.
    floats[::2] = float(learnable) * floats[::2] if learnable else 0
    if unlearnable:
        floats[::2] += float(unlearnable) * (floats[1::2] + np.array([[1], [0]]))
    return weighted_risk(floats, values, experiment)


def _exact_risk(
    units: tuple[Expr, ...],
    learnable: Expr,
    unlearnable: Expr,
    exact: dict[str, Expr],
    experiment: Any,
) -> Risk:
    bias, variance, signal_left, noise_left = units
    signal, noise = exact["signal"], exact["noise"]

    def finite(weight: Expr, value: Expr) -> Expr:
        folded = sympy.piecewise_fold(value)
        cases = folded.args if isinstance(folded, sympy.Piecewise) else [(folded, True)]
        scaled = [
            (infinite_unless_zero(weight) if v.has(S.Infinity) else weight * v, c) for v, c in cases
        ]
        return sympy.piecewise_fold(sympy.Piecewise(*scaled))

    def mix(from_signal: Expr, from_noise: Expr) -> Expr:
        terms = (learnable, from_signal), (unlearnable, from_noise)
        return sympy.Add(*(weight * value for weight, value in terms if weight != 0))

    training = sympy.piecewise_fold(signal * mix(signal_left, noise_left) + noise * noise_left)
    return Risk(
        finite(signal, mix(bias, variance + 1)),
        finite(noise, variance),
        training,
        exact,
        experiment,
    )
