"""Ridge regression on random features (Mei and Montanari; section 8.4 of Speicher's notes).

By Gaussian equivalence this is ridge regression on a population θ₂·WWᵀ/inputs + (θ₁ − θ₂),
in which the labels are only partly linear.
"""

import operator
from typing import Any

import numpy as np
import sympy
from sympy import Expr, S, oo, sqrt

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
from symrm.learning.risks.formulas import (
    Units,
    around_the_peak,
    at_largest_root,
    exact_parameters,
    exact_risk,
    is_exact_call,
)
from symrm.learning.risks.ridge import weighted_risk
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


def _ridgeless_cases(contrast: Expr, ratio: Expr, inputs: Expr) -> list[tuple[Units, Any]]:
    """Return the `unit_risks` at ridge 0; they depend on σ only through θ₂/(θ₁ − θ₂)."""
    if contrast == 0:
        return around_the_peak(
            ratio,
            lambda: (1 / (1 - ratio), ratio / (1 - ratio), 1 - ratio, 1 - ratio),
            (oo, oo, S.Zero, S.Zero),
            lambda: (ratio / (ratio - 1), 1 / (ratio - 1), S.Zero, S.Zero),
        )
    # Plain symbols keep the algebra quick. The unit of variance is θ₁ − θ₂.
    inner, linear, g, psi = sympy.symbols("inner linear g psi", cls=sympy.Dummy, positive=True)
    kept, lost = linear / (linear + inner), inner / (linear + inner)
    lost_squared, both, kept_squared = _bulk(kept, lost, 1 / psi, operator.truediv)
    shift = inner * (1 - kept / psi)

    def solved(kappa: Expr, units: Units) -> Units:
        values = at_largest_root(units, shift - 1 - kappa, inner)
        return [value.xreplace({linear: contrast, g: ratio, psi: inputs}) for value in values]

    def below() -> Units:
        (missed,) = solved(S.Zero, [1 - kept / psi])
        return missed / (1 - ratio), ratio / (1 - ratio), missed * (1 - ratio), 1 - ratio

    def above() -> Units:
        kappa = (1 - 1 / g) * (inner + linear * (1 - 1 / psi))
        other = 1 / (1 + kappa)
        freedom = g * (kept_squared + 2 * other * both + other**2 * lost_squared)
        missed = 1 - (kept + (1 - other) * both) / psi
        return *solved(kappa, [missed / (1 - freedom), freedom / (1 - freedom)]), S.Zero, S.Zero

    return around_the_peak(ratio, below, (oo, oo, S.Zero, S.Zero), above)


def _taught(units: Any, learnable: Any, unlearnable: Any) -> Any:
    """What the features cannot learn acts as noise in training, and is missed in the test too."""
    bias, variance, signal_left, noise_left = units
    parts = (learnable, bias), (unlearnable, variance + 1)
    bias = sum((weight * part for weight, part in parts if weight != 0), 0 * noise_left)
    return bias, variance, learnable * signal_left + unlearnable * noise_left, noise_left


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
            cases = _ridgeless_cases(
                sympy.factor(linear / rest), exact["ratio"], exact["input_ratio"]
            )
            cases = [(_taught(units, learnable, unlearnable), when) for units, when in cases]
            return exact_risk(cases, exact, experiment)
        if symbols or sympy.Tuple(*exact.values()).free_symbols:
            raise NoEquationError(
                "symrm has a formula for this risk only at ridge 0 and for a non-linear "
                "activation. Give each symbol a value, or an array of values."
            )
    require_numeric(symbols, "A risk curve")
    values = broadcast_parameters(**given)
    flat = (values[name].ravel() for name in ("ratio", "input_ratio", "ridge"))
    floats = _float_risks(float(linear), float(rest), *flat)
    units = _taught(floats, float(learnable), float(unlearnable))
    return weighted_risk(np.array(units), values, experiment)
