"""Random matrices and their eigenvalues at a finite size."""

from symrm.matrices.sampling.spectra import eigenvalues, largest_eigenvalue, sample

__all__ = ["eigenvalues", "largest_eigenvalue", "sample"]
