"""Powers that are all that an expression holds of a matrix."""

from symrm.dyson.pencils.letters import fresh_names
from symrm.laws import Discrete
from symrm.limits.planner import Keeps, Planner, rewriting
from symrm.limits.rewriting import replaced, ties
from symrm.matrices.ensembles import Invariant, Wigner, Wishart
from symrm.matrices.expression import Matrix, Power, walk

# The least exponents that pay: for a list of eigenvalues, and for a Wishart matrix, whose power
# takes two rows for each factor but has a transform that needs the roots of a polynomial.
_OF_ATOMS, _OF_WISHART = 3, 10


@rewriting(
    "A power of a matrix that occurs nowhere else is an invariant matrix, with the powers of its "
    "eigenvalues.",
    keeps=Keeps.FIRST_ORDER,
)
def power_letters(matrix: Matrix, planner: Planner) -> Matrix:
    """Written out, a power costs rows, and its small eigenvalues drown among the large ones."""
    for node in () if matrix.free_symbols else walk(matrix):
        if isinstance(node, Power) and _pays(node):
            name, size = next(fresh_names(matrix, f"({node})")), node.shape[0]
            if not ties(node) & ties(replaced(matrix, {node: Wigner(name, size)})):
                return replaced(matrix, {node: Invariant(name, planner.law(node), size)})
    return matrix


def _pays(power: Power) -> bool:
    if isinstance(base := power.matrix, Invariant):
        return isinstance(base.law, Discrete) and power.exponent >= _OF_ATOMS
    return isinstance(base, Wishart) and power.exponent >= _OF_WISHART
