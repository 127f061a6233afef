"""What a unit of kurtosis adds to the shift and the covariance of Tr log(L - B).

Let a and b be the coefficients of a matrix x with independent entries and of x*, and let Gᵢ hold
the i-th diagonal entry of each block of the resolvent. With the *loop* ℓᵢⱼ = a·Gⱼ·b·Gᵢ, the
logarithm holds -tr ℓᵢⱼ·|xᵢⱼ|² - ½·tr ℓᵢⱼ²·|xᵢⱼ|⁴. Without fixed matrices, all the Gᵢ are the same.
"""

from itertools import product
from typing import NamedTuple, cast

import numpy as np
from sympy import Expr

from symrm.dyson.factors.factor import Generator
from symrm.dyson.factors.fixed import FixedFactor
from symrm.dyson.hermitian.stability import DysonSolution
from symrm.limits.second_order.letters import kurtosis_weights
from symrm.numerics.arrays import ComplexArray, FloatArray


class _Diagonal(NamedTuple):
    """A small matrix for each shift and each place on a diagonal, and the shares of the places."""

    values: ComplexArray
    shares: FloatArray

    def products(self, other: "_Diagonal", shifts: str) -> ComplexArray:
        """Return the mean of the tensor products, with the shifts indexed as "k,l" or "k,k"."""
        shares = max(self.shares, other.shares, key=len)
        first, second = shifts.split(",")
        kept = "".join(dict.fromkeys(first + second))
        return np.asarray(
            np.einsum(
                f"{first}ipq,{second}irs->{kept}pqrs",
                self.values * shares[:, None, None],
                other.values * np.ones((len(shares), 1, 1)),
                optimize=True,
            )
        )


def loop_weights(x: Generator) -> tuple[Expr, Expr]:
    """Return the factors of tr ℓ·tr ℓ′ in the covariance, and of tr ℓ² in the shift."""
    of_variance, of_mean = kurtosis_weights(x)
    return (of_variance / 4, -of_mean / 4) if x == x.adjoint else (of_variance, -of_mean / 2)


class Loops:
    """a·Gⱼ·b and Gᵢ, for each matrix with independent entries in a pencil."""

    def __init__(self, solution: DysonSolution) -> None:
        pencil, self._halves = solution.pencil, dict[Generator, tuple[_Diagonal, _Diagonal]]()
        for x in pencil.coefficients:
            if x.is_linear and not x.starred:
                a, b = pencil.array(x), pencil.array(x.adjoint)
                rows, cols = (np.flatnonzero(a.any(axis=k)).tolist() for k in (1, 0))
                inner = _diagonal(solution, cols)
                between = a[np.ix_(rows, cols)] @ inner.values @ b[np.ix_(cols, rows)]
                self._halves[x] = inner._replace(values=between), _diagonal(solution, rows)

    def shift(self) -> ComplexArray | float:
        total: ComplexArray | float = 0.0
        for x, halves in self._halves.items():
            means = (half.products(half, "k,k") for half in halves)
            total = total + float(loop_weights(x)[1]) * np.einsum("kpqrs,kqrsp->k", *means)
        return total

    def covariance(self, other: "Loops") -> ComplexArray | float:
        """Return it with the other's shifts, and beside that with their adjoints."""
        total: ComplexArray | float = 0.0
        for x in filter(other._halves.__contains__, self._halves):
            both = (
                y._replace(values=np.vstack([y.values, y.values.conj()])) for y in other._halves[x]
            )
            means = (a.products(b, "k,l") for a, b in zip(self._halves[x], both, strict=True))
            total = total + float(loop_weights(x)[0]) * np.einsum("klpqrs,klqpsr->kl", *means)
        return total


def _diagonal(solution: DysonSolution, rows: list[int]) -> _Diagonal:
    """Return the Gᵢ between some rows of the pencil, which all have one size."""
    if solution.untraced is None:
        return _Diagonal(solution.resolvent[:, None, rows][..., rows], np.ones(1))
    blocks = [solution.untraced(i, j) for i, j in product(rows, repeat=2)]
    entries = np.broadcast_arrays(*(x if x.ndim == 2 else x.diagonal(0, 1, 2) for x in blocks))
    values = np.stack(entries, axis=2).reshape(*entries[0].shape, len(rows), len(rows))
    size, count = solution.pencil.sizes[rows[0]], values.shape[1]
    for factor in solution.pencil.factors if count > 1 else ():
        if factor.is_fixed and factor.size == size and factor.block is None:
            return _Diagonal(values, cast(FixedFactor, factor).weights)
    return _Diagonal(values, np.full(count, 1 / count))
