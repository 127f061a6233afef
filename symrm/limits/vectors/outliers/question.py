"""`outliers`: the eigenvalues that terms of finite rank draw out of the bulk."""

from dataclasses import replace

from symrm.limits.gaussian_equivalence import errors_as_typed
from symrm.limits.table import PLANNER
from symrm.limits.vectors.bulk import Sides
from symrm.limits.vectors.outliers.outlier import Outlier
from symrm.limits.vectors.outliers.rules import OUTLIERS, determinant, root_as_factor
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import Matrix, as_matrix, require_square


def outliers(matrix: Matrix) -> list[Outlier]:
    """Return the eigenvalues that stay outside the bulk as the size grows, from left to right.

    Parameters
    ----------
    matrix : Matrix
        As for `law`, with vectors or terms of finite rank anywhere in it.

    Returns
    -------
    list of Outlier
        Each has a `position`, a `multiplicity` and an `overlap` with any vector. They are exact
        where the bulk has a short equation, and else floats. With symbols, each has the `condition`
        under which it is there.

    See Also
    --------
    law : The bulk.
    spike, additive_spike : The two usual models, with their thresholds and inverses.

    References
    ----------
    F. Benaych-Georges and R. R. Nadakuditi, *The eigenvalues and eigenvectors of finite, low rank
    perturbations of large random matrices*, arXiv:0910.2120.

    Examples
    --------
    >>> X, u = rm.Wigner("X"), rm.Gaussian("u", rm.n, 1)
    >>> A = u * u.T / rm.n
    >>> rm.outliers(X + 2 * A)
    [Outlier(position=5/2, multiplicity=1)]
    >>> root = (1 + 4 * A).sqrt()
    >>> [(x.position, x.overlap(u)) for x in rm.outliers(root * X * root)]
    [(-5/2, 3/8), (5/2, 3/8)]
    """
    matrix = as_matrix(matrix, "outliers", takes_fixed=True, takes_profiles=True)
    require_square(matrix, "A spectrum")
    with errors_as_typed(PLANNER, matrix):
        plan = last = PLANNER.required(OUTLIERS, matrix)
    random = {name: x for name, x in leaves(matrix).items() if not x.is_fixed}
    replaced: set[str] = set()
    while last.rule is not determinant:
        if last.rule is root_as_factor:
            replaced |= {name for name, x in random.items() if not Sides(matrix).holds_vectors(x)}
        last = last.route.parts[-1]
    replaced |= {name for name, x in random.items() if leaves(last.matrix).get(name) != x}
    replaced |= {
        name for name, x in leaves(last.matrix).items() if leaves(matrix).get(name, x) != x
    }
    return [replace(x, matrix=matrix, _replaced=frozenset(replaced)) for x in plan.answer]
