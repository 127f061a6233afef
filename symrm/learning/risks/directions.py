"""Where the true weights and the test inputs lie to the eigenvectors of the covariance."""

import numpy as np
from numpy.random import Generator

from symrm.exact.arrays import Floats
from symrm.exact.state import cached_property
from symrm.learning.risks.population import condensed

Rule = tuple[Floats, Floats]  # nodes among the eigenvalues, and weights

_STRIP = 256  # rows of a triangle at a time; a product with so many runs at full speed


def _forms(matrix: Floats, columns: Floats) -> Floats:
    """Return vᵀ·T·v for each column v. Half of a symmetric T is enough; a flat T is diagonal."""
    if matrix.ndim == 1:
        return np.asarray(matrix @ columns**2)
    total = np.zeros(columns.shape[1])
    for start in range(0, len(matrix), _STRIP):
        rows = slice(start, start + _STRIP)
        strip = matrix[rows, : rows.stop].copy()
        strip[:, :start] *= 2
        total += np.einsum("ij,ij->j", columns[rows], strip @ columns[: rows.stop])
    return total


class Directions:
    """A covariance Σ with the eigenvalues `values`, true weights w, and a test covariance T.

    Without `shares` each eigenvalue is one dimension. `basis` has the eigenvectors, if they are
    not the standard ones. Without a `vector`, w has a random direction; without `test`, T is Σ. A
    flat `test` is diagonal. Each rule below is for ‖w‖ = 1.
    """

    def __init__(
        self,
        values: Floats,
        shares: Floats | None,
        basis: Floats | None,
        vector: Floats | None,
        test: Floats | None,
    ) -> None:
        self.values, self.is_isotropic = values, vector is None and test is None
        self.dimension = len(values) if shares is None else None
        self._shares = np.full(len(values), 1 / len(values)) if shares is None else shares
        self.coordinates = None  # of w/‖w‖ in the eigenbasis
        if vector is not None:
            unit = vector / (np.linalg.norm(vector) or 1)
            self.coordinates = unit if basis is None else unit @ basis
        # T is kept as it came, unless it is diagonal in the eigenbasis too.
        self._basis, self._test = basis, test
        self._commutes = test is None or (basis is None and test.ndim == 1)
        if test is None:
            self._variances = values
        elif basis is None:
            self._variances = test if test.ndim == 1 else test.diagonal()
        else:
            self._variances = np.maximum(_forms(test, basis), 0)

    def _rule(self, weights: Floats) -> Rule:
        is_null = self.values == 0
        kept = ~is_null & (weights > 0)
        nodes, masses = condensed(self.values[kept], weights[kept])
        return np.append(nodes, 0), np.append(masses, weights[is_null].sum())

    @cached_property
    def _powers(self) -> Floats:
        return self._shares if self.coordinates is None else self.coordinates**2

    @cached_property
    def signal(self) -> Rule:
        """The rule for wᵀ·f(Σ)·w."""
        return self._rule(self._powers)

    @cached_property
    def test(self) -> Rule:
        """The rule for tr T·f(Σ)."""
        return self._rule(self._shares * self._variances)

    @cached_property
    def _both(self) -> Rule | None:
        """The rule for wᵀ·f(Σ)·T·f(Σ)·w in f², if only the diagonal of T counts."""
        is_diagonal = self._commutes or self.coordinates is None
        return self._rule(self._powers * self._variances) if is_diagonal else None

    @property
    def error_nodes(self) -> Floats:
        """The eigenvalues at which `error` needs f."""
        return self.values if self._both is None else self._both[0]

    def error(self, images: Floats) -> Floats:
        """Return wᵀ·f(Σ)·T·f(Σ)·w, for one f in each row, given at the `error_nodes`."""
        if self._both is not None:
            return np.asarray(images**2 @ self._both[1])
        assert self.coordinates is not None
        return self.test_errors(images * self.coordinates)

    def test_errors(self, rows: Floats, chosen: np.ndarray | slice = slice(None)) -> Floats:
        """Return vᵀ·T·v for each row v, which has coordinates along the chosen eigenvectors."""
        if self._commutes or self._test is None:
            return np.asarray(rows**2 @ self._variances[chosen])
        columns = rows.T if self._basis is None else self._basis @ rows.T
        return np.maximum(_forms(self._test, columns), 0)

    def drawn(self, size: int, rng: Generator) -> np.ndarray | slice:
        """Return the directions of a simulation; without a dimension, `size` by their shares."""
        if self.dimension is not None:
            return slice(None)
        return np.cumsum(self._shares[:-1]).searchsorted((np.arange(size) + rng.random()) / size)
