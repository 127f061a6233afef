"""Functions of one Haar matrix, by Szegő's theorem.

If f(u) = Σ aₖuᵏ on the unit circle, then Tr f(U) = Σ aₖ Tr Uᵏ. The traces of Uᵏ are uncorrelated,
with E|Tr Uᵏ|² = k. For a real matrix Tr U⁻ᵏ is Tr Uᵏ, and has the mean 1 if k is even.
"""

from collections.abc import Sequence

import numpy as np

from symrm.errors import UnsupportedError
from symrm.limits.second_order.letters import SecondOrder
from symrm.matrices.ensembles import Letter
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    Scaled,
    Sum,
    fold,
)
from symrm.matrices.symmetry import is_self_adjoint
from symrm.numerics.arrays import ComplexArray

_SAMPLES = 2**16  # on the circle; the series must end within half of its range
_NEGLIGIBLE = 1e-14  # share of the largest value of f, a little above its rounding


def of_one_haar_matrix(matrices: Sequence[Matrix], is_complex: bool) -> SecondOrder:
    """Return the second order of numeric expressions in U and U*, without blocks."""
    series = np.array([_series(matrix) for matrix in matrices])
    k = np.arange(1, _SAMPLES // 2)
    up, down = series[:, k], series[:, -k]
    if is_complex:
        return SecondOrder.of(np.zeros(len(series)), (up * k) @ down.T + (down * k) @ up.T)
    both = up + down
    return SecondOrder.of(both[:, 1::2].sum(axis=1), (both * k) @ both.T)


def _series(matrix: Matrix) -> ComplexArray:
    circle = np.exp(2j * np.pi * np.arange(_SAMPLES) / _SAMPLES)

    def combine(node: Matrix, parts: list[ComplexArray]) -> ComplexArray:
        match node:
            case Letter():
                return circle.conj() if node.transposed else circle
            case Sum() | Product():
                return np.asarray((np.sum if isinstance(node, Sum) else np.prod)(parts, axis=0))
            case Scaled():
                return complex(node.coefficient) * parts[0]
            case Power() | Inverse():
                return parts[0] ** (node.exponent if isinstance(node, Power) else -1)
            case MatrixFunction() if is_self_adjoint(node.matrix):
                return node.f.on_floats(parts[0].real) + 0j
        return np.full(_SAMPLES, 1 if isinstance(node, Identity) else np.nan, complex)

    with np.errstate(all="ignore"):
        values = fold(matrix, combine)
        series = np.fft.fft(values) / _SAMPLES
    floor = _NEGLIGIBLE * np.abs(values).max()
    if not (np.abs(series[_SAMPLES // 4 : -_SAMPLES // 4]) <= floor).all():
        raise UnsupportedError(
            f"Fluctuations need smooth functions of self-adjoint matrices, but {matrix} is "
            f"singular, rough or undefined on the unit circle."
        )
    return np.where(np.abs(series) > floor, series, 0)
