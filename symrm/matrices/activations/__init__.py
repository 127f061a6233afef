"""Activations, and their expectations under a Gaussian input."""

from symrm.matrices.activations.activation import Activation
from symrm.matrices.activations.conversion import ActivationLike, as_activation, theta

__all__ = ["Activation", "ActivationLike", "as_activation", "theta"]
