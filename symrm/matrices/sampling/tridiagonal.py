"""Eigenvalues without the matrix, for functions of one ensemble.

A Wigner matrix has the eigenvalues of a tridiagonal matrix with independent entries, and a Gaussian
one the singular values of a bidiagonal matrix (the models of Dumitriu and Edelman). Both make
sense for every β > 0, and take memory of order n. The expression is then evaluated on those values.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from symrm.exact.arrays import Floats
from symrm.exact.size_limits import Limit
from symrm.matrices.ensembles import Gaussian, Invariant, Letter, Wigner, Wishart
from symrm.matrices.expression import Identity, Matrix, Product, Sum, split_coefficient
from symrm.matrices.sampling.characteristic import characteristic_roots, kth_eigenvalue
from symrm.matrices.sampling.diagonal import DiagonalFunction
from symrm.matrices.sampling.draws import spectrum_of
from symrm.matrices.sampling.sizes import Sizes
from symrm.matrices.sampling.trials import Batch

SIZE = Limit("tridiagonal_size", 100_000, "number of eigenvalues of one tridiagonal model")

_STACKED = 16  # up to this size, one call for the whole stack beats a call for each matrix
_SMALL = 50  # up to this size, all the eigenvalues cost no more than the two extreme ones
_LARGE = 1000  # from this size on, the roots of the characteristic polynomial beat LAPACK
_SOFT_RATIO = 0.9  # nearer to a square shape the edge at 0 is almost hard, which needs LAPACK


def is_affine(matrix: Matrix) -> bool:
    """Tell whether a function of one matrix is aA + b or aGG* + b, and so monotone."""
    terms = rest.terms if isinstance(rest := split_coefficient(matrix)[1], Sum) else (rest,)
    parts = [part for term in terms if not isinstance(part := split_coefficient(term)[1], Identity)]
    factors = parts[0].factors if isinstance(parts[0], Product) else parts[:1]
    return len(parts) == 1 and len(factors) <= 2 and all(isinstance(f, Letter) for f in factors)


class SpectrumSampler:
    """Draws the sorted eigenvalues of an expression that `is_diagonal`, or its two extremes."""

    def __init__(self, matrix: Matrix, sizes: Sizes, beta: float | None, extremes: bool) -> None:
        (ensemble,) = sizes.ensembles.values()
        rows, cols = sizes.shape(ensemble)
        beta = beta or 1.0 + ensemble.is_complex
        self._name, self.entries = ensemble.name, 16 * sizes.shape(matrix)[0]
        SIZE.require(min(rows, cols) / (100 if extremes else 1), "Try largest_eigenvalue.")
        solve = _extremes if extremes else _all
        self._draw: Callable[[int, np.random.Generator], Floats]
        match ensemble:
            case Wigner():
                self._draw = partial(_hermite, solve, beta, rows)
            case Gaussian():
                self._draw = partial(_singular_values, solve, beta, rows, cols)
            case Wishart():
                self._draw = partial(_wishart, solve, beta, rows, sizes.rounded(ensemble.samples))
            case Invariant():
                self._draw = partial(_fixed, spectrum_of(ensemble, rows))
        self._function = DiagonalFunction(matrix, sizes, all_zeros=not extremes)

    def __call__(self, batch: Batch) -> Floats:
        return self._function(self._draw(batch.count, batch.generator(self._name)))


Solver = Callable[[Floats, Floats], Floats]


def _all(diagonal: Floats, off_diagonal: Floats) -> Floats:
    from scipy.linalg import eigvalsh_tridiagonal

    count, size = diagonal.shape
    if size <= _STACKED:
        stack, index = np.zeros((count, size, size)), np.arange(size)
        stack[:, index, index], stack[:, index[1:], index[:-1]] = diagonal, off_diagonal
        return np.asarray(np.linalg.eigvalsh(stack), float)
    rows = zip(diagonal, off_diagonal, strict=True)
    return np.array([eigvalsh_tridiagonal(d, e, lapack_driver="sterf") for d, e in rows])


def _all_in_bulk(diagonal: Floats, off_diagonal: Floats, ratio: float = 0) -> Floats:
    rows = []
    for d, e in zip(diagonal, off_diagonal, strict=True):
        roots = characteristic_roots(d, e, ratio)
        rows.append(_all(d[None], e[None])[0] if roots is None else roots)
    return np.array(rows)


def _suits_roots(solve: Solver, beta: float, size: int) -> bool:
    return solve is _all and size >= _LARGE and beta >= 1  # below β = 1, close pairs are too common


def _extremes(diagonal: Floats, off_diagonal: Floats) -> Floats:
    if (size := diagonal.shape[1]) <= _SMALL:
        return _all(diagonal, off_diagonal)[:, [0, -1]]
    rows = zip(diagonal, off_diagonal, strict=True)
    return np.array([[kth_eigenvalue(d, e, k) for k in (0, size - 1)] for d, e in rows])


def _chi_squared(
    beta: float, top: int, shape: tuple[int, int], rng: "np.random.Generator"
) -> Floats:
    """Return rows of χ²/β with β·top, β·(top - 1), … degrees of freedom."""
    return rng.chisquare(beta * (float(top) - np.arange(shape[1])), shape) / beta


def _hermite(
    solve: Solver, beta: float, size: int, count: int, rng: "np.random.Generator"
) -> Floats:
    diagonal = rng.standard_normal((count, size)) * np.sqrt(2 / beta)
    off_diagonal = np.sqrt(_chi_squared(beta, size - 1, (count, size - 1), rng))
    solve = _all_in_bulk if _suits_roots(solve, beta, size) else solve
    return solve(diagonal / np.sqrt(size), off_diagonal / np.sqrt(size))


def _laguerre(
    solve: Solver, beta: float, rows: int, cols: int, count: int, rng: "np.random.Generator"
) -> Floats:
    """Return the squared singular values of a Gaussian matrix, from BBᵀ with B bidiagonal."""
    small, large = sorted((rows, cols))
    diagonal = _chi_squared(beta, large, (count, small), rng)
    below = _chi_squared(beta, small - 1, (count, small - 1), rng)
    off_diagonal = np.sqrt(diagonal[:, :-1] * below)
    diagonal[:, 1:] += below
    if _suits_roots(solve, beta, small // 2) and small <= _SOFT_RATIO * large:
        centre, scale = float(small + large), math.sqrt(small * large)
        standard = _all_in_bulk((diagonal - centre) / scale, off_diagonal / scale, small / large)
        return centre + scale * standard
    return np.maximum(solve(diagonal, off_diagonal), 0)


def _singular_values(*arguments: Any) -> Floats:
    return np.sqrt(_laguerre(*arguments))


def _wishart(
    solve: Solver, beta: float, size: int, samples: int, count: int, rng: "np.random.Generator"
) -> Floats:
    values = _laguerre(solve, beta, size, samples, count, rng) / float(samples)
    zeros = min(max(size - samples, 0), size if solve is _all else 1)
    return np.pad(values, ((0, 0), (zeros, 0)))


def _fixed(spectrum: Floats, count: int, rng: "np.random.Generator") -> Floats:
    return np.tile(spectrum, (count, 1))
