"""Matrix expressions, ensembles, activations, the parser and sampling."""

from symrm.matrices.activations import Activation, as_activation, theta
from symrm.matrices.blocks import block
from symrm.matrices.ensembles import Gaussian, Haar, Invariant, Wigner, Wishart
from symrm.matrices.expression import Matrix

__all__ = [
    "Activation",
    "Gaussian",
    "Haar",
    "Invariant",
    "Matrix",
    "Wigner",
    "Wishart",
    "as_activation",
    "block",
    "theta",
]
