"""The pairings that a deterministic equivalent leaves out, where a given spectrum decays.

For a real Wigner matrix, E Tr A·X·B·X is (Tr A·Tr B + Tr A·Bᵀ)/n, and the equations see the first
term. The second is small beside it unless both A and B have a low effective rank.
"""

from collections import defaultdict
from contextlib import suppress

import numpy as np
from sympy import Expr, Symbol

from symrm.dyson.fixed.refinement import OutOfReachError, Refinement
from symrm.dyson.fixed.solver import Solver, exactly
from symrm.dyson.fixed.words import Word
from symrm.errors import InputError
from symrm.limits.finite_rank import FEW, MEAN_SHIFT
from symrm.limits.fixed.model import Model


def require_concentration(model: Model, solver: Solver, formula: Expr, value: complex) -> None:
    """Refuse a trace that rests on products of means of a low effective rank r.

    Between random matrices such a mean fluctuates by 1/√r of itself. All of one size are moved so
    far either way, and the part of the change that is not linear estimates the missing pairings.
    """
    if model.grows:
        return
    words = model.derivation.equations.means.words
    means = words.keys() & set().union(*(x.free_symbols for x in (formula, *solver.linear_sides)))
    spreads: dict[Expr, dict[Symbol, float]] = defaultdict(dict)
    for mean in means:
        sizes = [base.shape[0] / model.unit for base, _ in words[mean]]
        if all(size.is_number for size in sizes):
            rank = _effective_rank(words[mean], sizes, solver)
            for size in (size for size in sizes if rank < FEW <= float(size) / rank):
                spreads[size][mean] = rank**-0.5
    jets = {mean: solver.solution(mean) for mean in means}

    def at(spread: dict[Symbol, float], sign: int) -> complex:
        moved = {x: exactly(jets[x].value * (1 + sign * step)) for x, step in spread.items()}
        return solver.with_values(jets | moved).number(formula)[0]

    shifts = ((at(spread, 1) + at(spread, -1)) / 2 - value for spread in spreads.values())
    if value and sum(map(abs, shifts)) > MEAN_SHIFT * abs(value):
        # Moving the means one by one also upsets terms that cancel for every spectrum.
        with suppress(OutOfReachError), np.errstate(all="ignore"):
            refined = Refinement(solver)
            shifts = (refined.curvature(formula, spread) for spread in spreads.values())
            if sum(map(abs, shifts)) <= MEAN_SHIFT * abs(value):
                return
        raise InputError(
            f"A trace needs a limit, but that of {model.matrices[0]} does not concentrate: the "
            f"fixed matrices on both sides of a random one act in a few directions only. "
            f"rm.expected_trace gives the mean of a polynomial, and rm.sample takes the matrix as "
            f"it is."
        )


def _effective_rank(word: Word, sizes: list[Expr], solver: Solver) -> float:
    """Return |Tr w|²/|Tr w²|, or 1 if that is more. `sizes` are the rows of the factors of w."""
    if min(sizes) == 1:
        return 1
    with np.errstate(all="ignore"):
        first, second = (abs(solver.solution.trace(word * k).value[0]) for k in (1, 2))
        return float(np.maximum(float(sizes[0]) * first**2 / second, 1))
