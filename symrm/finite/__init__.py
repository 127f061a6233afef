"""Wick and Stein calculus, and exact expectations at finite size."""

from symrm.finite.identities import schur_complement, sherman_morrison, sylvester, woodbury

__all__ = ["schur_complement", "sherman_morrison", "sylvester", "woodbury"]
