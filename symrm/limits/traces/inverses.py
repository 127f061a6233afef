"""Whether the inverses in a trace are bounded."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from symrm.dyson.examples import example_values
from symrm.errors import UnsupportedError
from symrm.exact.numbers import require_numeric
from symrm.limits.existence import require_defined, touches_zero
from symrm.limits.planner import Planner
from symrm.limits.positivity import has_ridge, inverses_are_resolvents, inverses_have_ridges
from symrm.limits.rewriting import holds, simplified, without_conjugations
from symrm.limits.scaling import limit_expressions, loses_terms
from symrm.limits.traces.pencils import UnboundedInverseError
from symrm.limits.traces.system import regular_pencil
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import Inverse, Matrix, MatrixFunction, Zero, walk

_EXAMPLES = 4  # values of the symbols; one at which the inverse is bounded is enough


def checked_leading_parts(matrix: Matrix, planner: Planner) -> dict[Matrix, Matrix]:
    """Return the `limit_expressions`, once it is clear that the trace can be taken from them."""
    parts = limit_expressions(matrix)
    if isinstance(parts[matrix], Zero) or loses_terms(matrix, parts):
        # What is of lower order can be left out only if its inverses are bounded.
        require_defined(parts, planner)
        kept = set(walk(parts[matrix]))
        dropped = [node for node, part in parts.items() if part not in kept]
        for node in dropped:
            if isinstance(node, Inverse) and not inverses_have_ridges(node):
                require_numeric(node.free_symbols, f"Telling the order in n of {node}")
        if (unbounded := unbounded_inverse(dropped, parts, planner)) is not None:
            raise UnsupportedError(
                f"The order in n of {unbounded} is not known, since 0 lies in the spectrum of "
                f"the leading part of {unbounded.matrix}. Add a ridge of the same order."
            )
    elif holds(matrix, MatrixFunction):
        require_defined(parts, planner)
    return parts


def has_real_spectra(matrix: Matrix) -> bool:
    """Tell whether the inverses are resolvents, which may not show once square roots are gone."""
    return holds(matrix, MatrixFunction) and inverses_are_resolvents(matrix)


def unbounded_inverse(
    nodes: Iterable[Matrix], parts: Mapping[Matrix, Matrix], planner: Planner
) -> Inverse | None:
    """Return the first of some nodes that inverts a matrix whose leading part is singular."""
    inverses = (node for node in nodes if isinstance(node, Inverse))
    return next((x for x in inverses if is_singular(parts[x.matrix], planner)), None)


@lru_cache(maxsize=32)
def is_singular(matrix: Matrix, planner: Planner) -> bool:
    """Tell whether 0 lies in the spectrum of a limit expression, whatever its symbols are."""
    if holds(matrix, MatrixFunction) or not leaves(matrix) or has_ridge(matrix):
        examples = map(matrix.subs, example_values(matrix, _EXAMPLES))
        return all(touches_zero(example, planner) for example in examples)
    try:
        regular_pencil(simplified(without_conjugations(matrix.inv())))
    except UnboundedInverseError:
        return True
    return False
