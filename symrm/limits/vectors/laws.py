"""What a law does with terms of finite rank: it drops them, unless a trace needs their outliers."""

from typing import Any

from symrm.limits.existence import require_defined
from symrm.limits.finite_rank import finite_ranks, random_sizes_grow
from symrm.limits.planner import (
    LAW,
    LIMIT_LAW,
    Keeps,
    Planner,
    Question,
    Route,
    rewriting,
    rule,
    same_as,
)
from symrm.limits.positivity import has_real_spectrum
from symrm.limits.rewriting import holds
from symrm.limits.scaling import limit_expressions
from symrm.limits.vectors.bulk import Sides, bulk_of
from symrm.limits.vectors.hidden import with_vectors
from symrm.matrices.ensembles import Invariant
from symrm.matrices.expression import Entrywise, Matrix, holds_fixed, holds_profile
from symrm.matrices.symmetry import is_self_adjoint, refuse_spectrum, self_adjoint_pairs

AS_ATOMS = "A few spikes in a given spectrum stay in it, as atoms of a small mass."


@rewriting("Terms of finite rank move only a few eigenvalues.", keeps=Keeps.FIRST_ORDER)
def bulk(matrix: Matrix, planner: Planner) -> Matrix:
    written = with_vectors(matrix)
    if not (sides := Sides(written)).ranks:
        return matrix
    found = bulk_of(written, sides, "A law")
    if not (
        is_self_adjoint(matrix) or has_real_spectrum(matrix) or any(self_adjoint_pairs(matrix))
    ):
        refuse_spectrum(matrix)
    return found


def with_spikes_as_atoms(question: Question[Any], matrix: Matrix, planner: Planner) -> Route | None:
    """Ask a question of the limit expression, past the refusal of a hidden finite rank."""
    has_others = holds_fixed(matrix) or holds_profile(matrix) or holds(matrix, Entrywise)
    if has_others or not holds(matrix, Invariant) or finite_ranks(matrix):
        return None
    parts = limit_expressions(matrix, random_sizes_grow(matrix))
    require_defined(parts, planner)
    return same_as(planner.plan(question, parts[matrix]))


@rule(AS_ATOMS)
def spikes_in_law(matrix: Matrix, planner: Planner) -> Route | None:
    return with_spikes_as_atoms(LIMIT_LAW, matrix, planner)


def with_outliers(planner: Planner) -> Planner:
    """Return the planner in whose laws each given spike is a bulk of the mass 1/size.

    At whole sizes a trace counts those, and the poles for a function must surround them.
    """
    rules = (spikes_in_law if x is bulk else x for x in planner.tables[LAW])
    return Planner({**planner.tables, LAW: rules})
