"""The covariance and the shift of `stability.py` in balls, for real shifts in gaps.

They take pencils whose self-energies are rational. On the direct sum of two pencils with a corner
X between them, the corner of a rational function is linear in X, so it is its own derivative.
"""

from itertools import product

import numpy as np
from flint import acb_mat, arb

from symrm.dyson.hermitian.corners import View, Views, by_parity, sandwich, shared, transposed
from symrm.dyson.hermitian.shifts import BallSolution
from symrm.dyson.linear_algebra import direct_sum


def covariance(first: BallSolution, second: BallSolution) -> arb:
    """Return the limit of the covariance of the two values of Tr log |L - B|."""
    direct = _log_det(_operator(first.views, second.views))
    if _is_real(second.views):
        return -2 * direct
    return -direct - _log_det(_operator(first.views, transposed(second.views)))


def mean_shift(solution: BallSolution) -> arb:
    """Return the term of order 1 in the mean of Tr log |L - B|."""
    even, odd = by_parity(solution.views, _operator(solution.views, transposed(solution.views)))
    return (_log_det(even) - _log_det(odd)) / 2


def _is_real(views: Views) -> bool:
    entries = (entry for view in views.values() for entry in (*view.seen.flat, *view.core.flat))
    return all(x.factor.is_real for x in views) and all(entry.imag == 0 for entry in entries)


def _operator(first: Views, second: Views) -> np.ndarray:
    """Return 1 - T, as a stack of one matrix."""
    pairs, rows = shared(first, second), []
    for pair in pairs:
        sides = (sandwich(pair, moved) for moved in pairs)
        changes = np.hstack([np.kron(left[0], right[0].T) for left, right in sides])
        rows += (_corner_derivative(*pair) * acb_mat(changes.tolist())).tolist()
    return np.eye(len(rows), dtype=object)[None] - np.array(rows, object)


def _corner_derivative(one: View, two: View) -> acb_mat:
    """Return the matrix of the map from the corner of H to that of E."""
    core, split = direct_sum(*(acb_mat(x.core.tolist()) for x in (one, two))), len(one.core)
    blocks = (x.seen[0, x.term.source, x.term.source] for x in (one, two))
    joined = direct_sum(*(acb_mat(block.tolist()) for block in blocks))
    corner, columns = list(product(range(split), range(split, core.nrows()))), []
    for place in corner:
        joined[place] = 1
        energy = one.term.self_energy.in_balls(core, joined, 0 * core)[0]
        columns.append([energy[entry] for entry in corner])
        joined[place] = 0
    return acb_mat(columns).transpose()


def _log_det(operator: np.ndarray) -> arb:
    """Return log |det|. The phases cancel, since the traces are real."""
    if not operator.size:
        return arb(0)
    matrix = acb_mat(operator[0].tolist()).mid()
    is_real = all(entry.imag == 0 for entry in matrix.entries())
    return abs((matrix.real if is_real else matrix).det()).log()
