"""Checked steps from a model to its equation."""

from symrm.derivations.derivation import Derivation, Step
from symrm.derivations.dispatch import derive

__all__ = ["Derivation", "Step", "derive"]
