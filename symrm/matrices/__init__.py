"""Matrix expressions, ensembles, activations, the parser and sampling."""

from symrm.matrices.blocks import block
from symrm.matrices.ensembles import Gaussian, Haar, Invariant, Wigner, Wishart
from symrm.matrices.expression import Matrix

__all__ = ["Gaussian", "Haar", "Invariant", "Matrix", "Wigner", "Wishart", "block"]
