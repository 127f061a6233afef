"""How one mode of a quadratic loss relaxes, under gradient flow or under gradient steps."""

import numpy as np

from symrm.errors import InputError
from symrm.exact.arrays import Floats


def relaxation(rates: Floats, time: Floats, step: float | None = None) -> tuple[Floats, Floats]:
    """Return the share of each mode that remains, and (1 − that share)/rate.

    With a `step`, `time` counts steps. The modes are on a new last axis. A mode of rate 0 stays
    as it is, and at infinite time its second value is 0, as in a pseudo-inverse.
    """
    time = time[..., None]
    late = np.isinf(time)
    time = np.where(late, 0, time)
    if step is None:
        exponent = -rates * time
        remaining, gone = np.exp(exponent), -np.expm1(exponent)
    else:
        slow = step * rates < 0.5
        exponent = time * np.log1p(-np.where(slow, step * rates, 0))
        remaining = np.where(slow, np.exp(exponent), (1 - step * rates) ** time)
        gone = np.where(slow, -np.expm1(exponent), 1 - remaining)
    moving = rates > 0
    remaining, gone = np.where(late, ~moving, remaining), np.where(late, moving, gone)
    return remaining, np.where(moving, gone / np.where(moving, rates, 1), time * (step or 1))


def divergence(step: object, largest: object) -> InputError:
    return InputError(
        f"Gradient descent converges only for a step below {largest}, but got {step}. "
        "Use a smaller step."
    )


def require_stable(step: float, fastest_rate: float) -> None:
    if step * fastest_rate >= 2 - 1e-14:
        raise divergence(f"{step:.6g}", f"{2 / fastest_rate:.6g}")
