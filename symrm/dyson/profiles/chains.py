"""A polynomial in resolvents and in the letters, whose pencil is block triangular.

Each resolvent is a diagonal block, with the self-adjoint pencil of what it inverts. These blocks
are solved first, each by itself, which picks the true branch and shows that they are bounded. The
self-energies between blocks then solve linear equations, one stage after another, so Newton's
method on the whole ends in a few steps.

A function is a sum of resolvents. If it is a factor of the whole, the result is linear in these.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from symrm.dyson.linear_algebra import closure
from symrm.dyson.profiles.averages import Averages, UnboundedError, blocks_of, is_sharp, solved_at
from symrm.dyson.profiles.cells import Side, side_like
from symrm.dyson.profiles.coupling import Coupling, Term
from symrm.dyson.profiles.equations import ORIGIN, NodeEquations
from symrm.dyson.profiles.mesh import AGREEMENT
from symrm.dyson.profiles.pencil import ProfiledPencil
from symrm.dyson.profiles.system import ProfileSystem
from symrm.errors import AccuracyError
from symrm.numerics.arrays import ComplexArray
from symrm.numerics.linear import solve_linear
from symrm.numerics.newton.continuation import solve
from symrm.numerics.newton.step import batches
from symrm.progress import progress

_MOST_STEPS = 12  # each doubles the number of blocks that a path may cross
_LINEAR_GOAL = 1e-6  # the next step removes what an iterative solve leaves
_JOLTS = 2.0**-45, -(2.0**-46)  # relative changes of u that draw new rounding errors
_MARGIN = 4  # between an error that is measured twice and its bound
# A result is refused if rounding passes both of these. The second is for one that vanishes.
_MOST_DOUBT, _NOTHING = 1e-6, 1e-12
_CANCELS = (
    "A product of resolvents with a variance profile loses too many digits in floats: an inverse "
    "is nearly singular. Take a larger ridge."
)


class Resolvent(NamedTuple):
    """Σ weight·(L − pole·Λ)⁻¹, for the self-adjoint pencil L in some rows of the chain."""

    model: ProfiledPencil
    poles: ComplexArray
    weights: ComplexArray
    rows: range


class _Triangular(Coupling):
    """The unknowns are the entries of the self-energies that some path leads to."""

    is_hermitian = False

    def _terms(self, model: ProfiledPencil) -> list[Term]:
        pencil, terms = self.pencil, list[Term]()
        links = np.zeros((pencil.size,) * 2, bool)
        links[*np.transpose([place for entries in pencil.matrices for place in entries])] = True
        links |= np.eye(pencil.size, dtype=bool)
        reach, one, count = closure(links), np.eye(pencil.size), 0
        for generator in model.random:
            left, right = pencil.array(generator), pencil.array(generator.adjoint)
            places = np.argwhere((left != 0) @ reach @ (right != 0))
            if len(places):
                variance = float(generator.variance or 0)
                put = np.array([np.outer(one[i], one[j]) for i, j in places])
                take = np.array([variance * np.outer(right[:, j], left[i]) for i, j in places])
                slots, count = slice(count, count + len(put)), count + len(put)
                terms.append(Term(generator, slots, put, take, self.side.kernel(generator).T))
        return terms


def through_chain(model: ProfiledPencil, resolvents: Sequence[Resolvent], side: Side) -> Averages:
    """Return block (0, 1) of the inverse of the chain. Its generators must all be linear."""
    coupling, size = _Triangular(model, side), model.pencil.size
    resolvents = sorted(resolvents, key=lambda own: len(own.poles))
    *others, last = resolvents  # the poles of the last are taken all at once
    solved = _solved_alone(resolvents, side)
    marks = np.array([np.arange(size) == own.rows.start for own in resolvents], float)
    totals, places = np.zeros(()), [range(len(own.poles)) for own in others]
    for place in progress(product(*places), "Resolvents", math.prod(map(len, places))):
        poles = np.array([own.poles[k] for own, k in zip(others, place, strict=True)], complex)
        weight = math.prod(own.weights[k] for own, k in zip(others, place, strict=True))
        equations = NodeEquations(coupling, marks[-1], np.diag(poles @ marks[:-1]))
        for run in batches(equations, len(last.poles), side.entries * max(coupling.shape[0], 1)):
            z = last.poles[run]
            guess = np.zeros((len(z), len(side.weights), size, size), complex)
            chosen: list[int | slice] = [*place, run]
            for own, known, at in zip(resolvents, solved, chosen, strict=True):
                rows = slice(own.rows.start, own.rows.stop)
                guess[:, : known.shape[1], rows, rows] = known[at]
            totals = totals + weight * _trials(equations, guess, z, last.weights[run])
    value, *jolted = totals
    doubt = _MARGIN * float(np.abs(np.array(jolted) - value).max())
    if not doubt <= max(_MOST_DOUBT * np.abs(value).max(), _NOTHING):
        raise AccuracyError(_CANCELS)
    return [{(0, 0): value}], doubt


def _solved_alone(resolvents: Sequence[Resolvent], side: Side) -> list[ComplexArray]:
    """Return G of each resolvent at each of its poles. A conjugate pole has the adjoint."""
    known: dict[tuple[ProfiledPencil, bytes], ComplexArray] = {}
    found = []
    for model, poles, _, _ in resolvents:
        z, places = np.unique(poles.real + 1j * np.abs(poles.imag), return_inverse=True)
        if (key := (model, z.tobytes())) not in known:
            known[key] = _at_poles(model, z, side_like(side, model))
        own = known[key][places]
        found.append(np.where(poles.imag[:, None, None, None] < 0, own.conj().mT, own))
    return found


def _at_poles(model: ProfiledPencil, z: ComplexArray, side: Side) -> ComplexArray:
    if len(z) == 1:
        equations, u = solved_at(model, z[0], side)
        return equations.resolvents(u, ORIGIN).diagonal
    step, found = solve(system := ProfileSystem(Coupling(model, side)), z)
    if not (found & is_sharp(step)).all():
        raise UnboundedError
    runs = batches(system, len(z), side.entries)
    return np.concatenate([system.resolvents(step.u[run], z[run]).diagonal for run in runs])


def _trials(
    equations: NodeEquations, guess: ComplexArray, z: ComplexArray, weights: ComplexArray
) -> ComplexArray:
    """Return the sum of the block over some poles, and the same with other rounding errors.

    Paths cancel, to the order of 1/ridge² beside a kernel. These show what is left.
    """
    coupling = equations.coupling
    u = coupling.integrated(coupling.traces(guess, coupling.take)).reshape(len(z), -1)
    for _ in range(_MOST_STEPS):
        u, is_settled = _step(equations, u, z)
        if is_settled:
            trials = u, *(_step(equations, u * (1 + jolt), z)[0] for jolt in _JOLTS)
            corners = (blocks_of(equations, x, range(1), range(1, 2), z, weights) for x in trials)
            return np.array([own[0, 0] for own in corners])
    raise AccuracyError(_CANCELS)


def _step(equations: NodeEquations, u: ComplexArray, z: ComplexArray) -> tuple[ComplexArray, bool]:
    """Take a Newton step, and tell whether it was negligible."""
    local, shape = equations.linearize(u, z), equations.coupling.shape
    # The slots differ by powers of the ridges, so each is measured by its own terms.
    terms, noise = (
        x.reshape(-1, *shape).max(axis=2)
        for x in (np.abs(u) + np.abs(local.residual), local.noise.real)
    )
    terms = np.where(terms, terms, terms.max(axis=1, keepdims=True))  # no path has reached it yet
    units = np.repeat(terms + noise / AGREEMENT, shape[1], axis=1)
    move = solve_linear(local.jacobian, local.residual[..., None], units, _LINEAR_GOAL)[..., 0]
    return u - move, bool((np.abs(move) <= _MARGIN * AGREEMENT * units).all())
