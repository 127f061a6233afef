"""The fluctuations of a trace in a check: as its claim, or to remove the bias of finite size."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from symrm.errors import InputError, SymrmError
from symrm.exact.arrays import Floats
from symrm.exact.budgets import Budget
from symrm.exact.numbers import as_exact, require_numeric
from symrm.finite.central_limit import Fluctuations, fluctuations
from symrm.limits import trace
from symrm.limits.second_order import polynomials
from symrm.limits.second_order.contours import integrals
from symrm.matrices.expression import Matrix
from symrm.verify.comparison import Statistic

#: The shift and the variance do not grow with the size, so many small matrices show them best.
ROWS, TRIALS = 32, 3_000

# The shift is sought for no longer than the samples take.
_QUICK = Budget(sizes={polynomials.WORDS: 50_000, integrals.WORK: 2_000_000})
_ROUNDING = 1e-9  # of a trace, relative to its size


@dataclass(frozen=True)
class SecondOrderClaim:
    """Tr A - size·limit has this mean and this variance; either may be left open."""

    limit: float
    shift: float | None
    variance: float | None

    @staticmethod
    def of(matrix: Any, claim: Any, shift: Any, variance: Any) -> "SecondOrderClaim":
        if not isinstance(matrix, Matrix):
            raise InputError(
                f"A shift or a variance is checked for one matrix expression, but got "
                f"{repr(matrix)[:80]}."
            )
        if isinstance(claim, Fluctuations):
            if len(claim.matrices) > 1:
                raise InputError("check takes the fluctuations of one matrix at a time.")
            shift = claim.shift if shift is None else shift
            claim, variance = claim.limit, claim.variance if variance is None else variance
        limit = _as_float(trace(matrix) if claim is None else claim, "The limit of the trace")
        named = (shift, "shift"), (variance, "variance")
        return SecondOrderClaim(limit, *(None if x is None else _as_float(x, k) for x, k in named))

    def centred(self, rows: Floats, size: int) -> Floats:
        """Return Tr A - size·limit, from rows that start with the normalised trace."""
        if np.abs(rows[:, 1]).max() > _ROUNDING * rows[:, 2].max():
            raise InputError("A shift or a variance is checked for a real trace. Take (A + A.H)/2.")
        return size * (rows[:, 0] - self.limit)

    def statistics(self, values: Floats) -> list[Statistic]:
        error, noise = _ROUNDING * (1 + ROWS * abs(self.limit)), float(values.var())
        claims: list[tuple[str, Callable[[Floats], Floats], float | None, float]] = [
            ("shift", np.asarray, self.shift, np.sqrt(noise)),
            ("variance", _squares, self.variance, noise),
        ]
        return [
            Statistic(name, evaluate, claimed, abs(claimed) + scale, error)
            for name, evaluate, claimed, scale in claims
            if claimed is not None
        ]


def known_shift(matrix: Matrix) -> complex | None:
    """Return the shift of the trace for Gaussian entries, if it is quickly found."""
    with suppress(SymrmError):
        found = _QUICK.attempt(partial(fluctuations, matrix))
        return None if found is None else complex(found.shift)
    return None


def less(rows: Floats, bias: complex) -> Floats:
    """Take a bias out of rows that start with the two parts of a trace."""
    return np.hstack([rows[:, :2] - [bias.real, bias.imag], rows[:, 2:]])


def _squares(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) ** 2 * len(values) / (len(values) - 1))


def _as_float(value: Any, name: str) -> float:
    exact = as_exact(value, name)
    require_numeric(exact.free_symbols, "A claim")
    return float(exact)
