"""Checked steps from a model to its equation."""

from symrm.derivations import methods as _methods  # noqa: F401 (registers matrices with derive)
from symrm.derivations.derivation import Derivation, Step
from symrm.derivations.dispatch import derive

__all__ = ["Derivation", "Step", "derive"]
