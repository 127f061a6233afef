"""The spectrum of the inputs' covariance, as nodes and weights."""

from typing import Any

import numpy as np
import sympy
from sympy import Expr

from symrm.exact.arrays import Floats
from symrm.exact.numbers import require_numeric
from symrm.exact.state import cached_property
from symrm.laws.discrete import as_population
from symrm.laws.rules import positive_rule


class Population:
    """What the user passed as ``population=``."""

    def __init__(self, given: Any) -> None:
        self.is_white = given is None
        self.law = as_population(1 if given is None else given)

    @cached_property
    def rule(self) -> tuple[Floats, Floats, float]:
        """The positive eigenvalues, their weights, and the sum of those."""
        if self.is_white:
            return np.ones(1), np.ones(1), 1.0
        require_numeric(self.law.free_symbols, "A risk in floats")
        return positive_rule(self.law)

    def exact_atoms(self, most: float) -> dict[Expr, Expr] | None:
        """Return the non-zero atoms, if they are few and there is nothing else."""
        if not self.law.free_symbols and len(self.rule[0]) > most:
            return None
        atoms = self.law.atoms()
        if len(atoms) > most or sympy.cancel(sympy.Add(*atoms.values())) != 1:
            return None
        return {point: mass for point, mass in atoms.items() if point != 0}

    def quantiles(self, levels: Floats) -> Floats:
        return np.ones_like(levels) if self.is_white else self.law.ppf(levels)
