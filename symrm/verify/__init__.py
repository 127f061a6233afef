"""Monte Carlo checks of claims about random matrices."""

from symrm.verify.checking import check

__all__ = ["check"]
