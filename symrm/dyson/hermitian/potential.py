"""The log-determinant of a pencil per row of its expression, from a solution of the Dyson equation.

Up to a constant, it is

    log det G⁻¹ + ½ tr(E H) + Σ ∫ log det(1 + H (E + t W)) dμ(t).

The trace is over the generators with a linear self-energy, and the sum over the others, each with
its law μ. Every block counts with its size. The whole is stationary in E, and its derivative by z
is −S, so it is the logarithmic potential of the expression's law.
"""

import numpy as np

from symrm.dyson.fixed.constant import FixedConstant
from symrm.dyson.hermitian.floats import Evaluation, FloatPencil
from symrm.dyson.hermitian.traced import TracedEvaluation
from symrm.dyson.linear_algebra import invert, log_determinant
from symrm.numerics.arrays import ComplexArray
from symrm.numerics.potential import Potential
from symrm.numerics.rounding import ROUNDING


def pencil_potential(
    pencil: FloatPencil, fixed: FixedConstant | None, u: ComplexArray, z: ComplexArray
) -> Potential:
    frames, vectors = pencil.frames, pencil.frames.floats.vectors
    inverses = pencil.inverses(energy := frames.matrix(u), z)
    whole, value, error = next(inverses), np.zeros_like(z), np.zeros(len(z))
    total = sum(frames.pencil.sizes[: frames.pencil.outputs])
    if fixed is None:
        resolvent, residual = invert(whole), Evaluation(pencil, u, z).residual
        for size in np.unique(pencil.sizes):
            rows = np.flatnonzero(pencil.sizes == size)
            own = log_determinant(whole[:, rows[:, None], rows])
            value, error = value + size * own.value, error + size * own.error
        # The constant and E may cancel in G⁻¹, and in each cavity as much again.
        cancelled = np.abs(resolvent.swapaxes(1, 2) * pencil.shifted(z)).sum(axis=2)
        error = error + 2 * ROUNDING * cancelled @ pencil.sizes
    else:
        local = TracedEvaluation(pencil, u, z, fixed)
        resolvent, residual = local.traces.value, local.residual
        both = fixed.total(lambda x: np.transpose(log_determinant(x + 0j)), whole)
        value, error = both[:, 0] / float(total), both[:, 1].real / float(total)
    # With the residual R added to E, the trace is stationary too.
    shares = pencil.sizes[np.abs(vectors).argmax(axis=0)]
    adjusted = energy + frames.matrix(residual)
    traced = adjusted * (vectors.conj().T @ resolvent @ vectors).swapaxes(1, 2)
    is_linear = np.zeros(frames.width, bool)
    for term, core in zip(frames.terms, frames.floats.cores, strict=True):
        if term.is_linear:
            is_linear[term.target] = True
            continue
        seen = resolvent if term.self_energy.stand_in is None else invert(next(inverses))
        block = vectors[:, term.source].conj().T @ seen @ vectors[:, term.source]
        own = term.self_energy.log_determinant(core, block, energy[:, term.target, term.target])
        share = float(term.generator.rows / total)
        value, error = value + share * own.value, error + share * own.error
    return Potential(value + traced.sum(axis=2) @ (shares * is_linear) / 2, error)
