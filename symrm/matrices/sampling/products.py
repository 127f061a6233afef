"""Eigenvalues of a positive times a self-adjoint matrix, and of functions of such a product.

With P = LL*, the product PH has the eigenvalues of the self-adjoint L*HL.
"""

from itertools import islice

import numpy as np

from symrm.exact.arrays import Floats
from symrm.matrices.ensembles import Wigner
from symrm.matrices.expression import Matrix, Product, fold, split_coefficient, walk
from symrm.matrices.sampling.dense import Program, dense_eigenvalues, without_noise
from symrm.matrices.sampling.diagonal import DiagonalFunction, is_diagonal
from symrm.matrices.sampling.draws import Entries, Stack, adjoint
from symrm.matrices.sampling.sizes import Sizes
from symrm.matrices.sampling.trials import Batch
from symrm.matrices.sampling.waiting import interruptible
from symrm.matrices.symmetry import is_self_adjoint, refuse_spectrum, self_adjoint_pairs

_PAIRS_TRIED = 6

_NEGATIVE = 1e-9  # relative to the largest eigenvalue; less than that is rounding


class ProductSpectrum:
    """Draws sorted eigenvalues. Which factor is positive is read off the sample."""

    def __init__(self, matrix: Matrix, sizes: Sizes, entries: Entries) -> None:
        outer, pairs = _function_of_product(matrix)
        self._function = DiagonalFunction(outer, sizes)
        self._programs = [Program(pair, sizes, entries) for pair in pairs]
        self.entries = Program([matrix], sizes, entries).entries
        self._matrix = matrix

    def __call__(self, batch: Batch) -> Floats:
        for program in self._programs:
            pair = program(batch)
            for definite, other in (pair, pair[::-1]):
                for sign in (1, -1):
                    if (root := _factor(sign * definite)) is not None:
                        inner = interruptible(lambda a, b: adjoint(a) @ b @ a, root, other)
                        return self._function(dense_eigenvalues(sign * inner))
        refuse_spectrum(self._matrix)


def _function_of_product(matrix: Matrix) -> tuple[Matrix, list[tuple[Matrix, Matrix]]]:
    """Write the matrix as f(P): return f of a stand-in, and ways to split P in two."""
    stand_in = Wigner("the product", matrix.shape[0])
    for core in reversed(list(walk(matrix))):
        if core.shape == matrix.shape and isinstance(split_coefficient(core)[1], Product):
            outer = _replaced(matrix, core, stand_in)
            if (
                is_diagonal(outer)
                and is_self_adjoint(outer)
                and (pairs := list(islice(self_adjoint_pairs(core), _PAIRS_TRIED)))
            ):
                return outer, pairs
    refuse_spectrum(matrix)


def _replaced(matrix: Matrix, old: Matrix, new: Matrix) -> Matrix:
    result: Matrix = fold(matrix, lambda node, parts: new if node == old else node.rebuild(parts))
    return result


def _factor(stack: Stack) -> Stack | None:
    """Return L with LL* equal to each matrix, if all are positive semidefinite."""
    diagonal = np.diagonal(stack, axis1=1, axis2=2).real
    if diagonal.min() < -_NEGATIVE * np.abs(diagonal).max():
        return None
    try:
        return np.linalg.cholesky(stack)
    except np.linalg.LinAlgError:
        values, vectors = interruptible(np.linalg.eigh, stack)
    if (values := without_noise(values)).min() < 0:
        return None
    return np.asarray(vectors * np.sqrt(values)[:, None, :])
