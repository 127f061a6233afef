"""The log-determinant of a pencil per row of its expression, from a solution of the Dyson equation.

Up to a constant, it is

    log det G⁻¹ + ½ tr(E H) + Σ ∫ log det(1 + H (E + t W)) dμ(t).

The trace is over the generators with a linear self-energy, and the sum over the others, each with
its law μ. Every block counts with its size. The whole is stationary in E, and its derivative by z
is −S, so it is the logarithmic potential of the expression's law.

In a narrow bulk, z cancels against an atom of a letter, and floats lose digits. The
determinants and the letters' arguments are then taken in balls, and only the branches in floats.
"""

from collections.abc import Sequence

import numpy as np
from flint import acb, acb_mat

from symrm.dyson.balls import BallEquation
from symrm.dyson.factors.cut import mean_of_parts, part_of
from symrm.dyson.factors.invariant import subordination
from symrm.dyson.factors.subordination import Subordination, argument_sides, log_change
from symrm.dyson.fixed.constant import FixedConstant
from symrm.dyson.hermitian.floats import Evaluation, FloatPencil
from symrm.dyson.hermitian.traced import TracedEvaluation
from symrm.dyson.linear_algebra import (
    identity,
    invert,
    log_determinant,
    rounded,
    solved,
    submatrix,
)
from symrm.exact.balls import to_arb
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.potential import Potential, log_below
from symrm.numerics.rounding import ROUNDING

_NO_ARGUMENT = 1e-18  # an eigenvalue k of H W this far below 1/size adds nothing that floats show


def weighted_log_determinant(matrices: ComplexArray, sizes: FloatArray) -> Potential:
    """Return Σ size·log det over the blocks of rows that have the same size."""
    value, error = np.zeros(len(matrices), complex), np.zeros(len(matrices))
    for size in np.unique(sizes):
        rows = np.flatnonzero(sizes == size)
        own = log_determinant(matrices[:, rows[:, None], rows] + 0j)
        value, error = value + size * own.value, error + size * own.error
    return Potential(value, error)


def pencil_potential(
    pencil: FloatPencil, fixed: FixedConstant | None, u: ComplexArray, z: ComplexArray
) -> Potential:
    frames, vectors = pencil.frames, pencil.frames.floats.vectors
    inverses = pencil.inverses(energy := frames.matrix(u), z)
    whole = next(inverses)
    total = sum(frames.pencil.sizes[: frames.pencil.outputs])
    if fixed is None:
        resolvent, residual = invert(whole), Evaluation(pencil, u, z).residual
        value, error = weighted_log_determinant(whole, pencil.sizes)
        # The constant and E may cancel in G⁻¹, and in each cavity as much again.
        cancelled = np.abs(resolvent.swapaxes(1, 2) * pencil.shifted(z)).sum(axis=2)
        error = error + 2 * ROUNDING * cancelled @ pencil.sizes
    else:
        local = TracedEvaluation(pencil, u, z, fixed)
        resolvent, residual = local.traces.value, local.residual
        both = fixed.total(lambda x: np.transpose(log_determinant(x + 0j)), whole)
        value, error = both[:, 0] / float(total), both[:, 1].real / float(total)
    # With the residual R added to E, the trace is stationary too.
    shares = pencil.shares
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


def precise_potential(
    pencil: FloatPencil, equation: BallEquation, u: Sequence[acb]
) -> tuple[complex, float]:
    """Return the same at one point, free of cancellation, and the error that the letters leave."""
    frames, value, error = pencil.frames, 0j, 0.0
    energy = frames.ball_matrix(u)
    whole, seen = equation.constant - equation.left * energy * equation.right, equation.seen(energy)
    for size in np.unique(pencil.sizes):
        rows = np.flatnonzero(pencil.sizes == size).tolist()
        block = submatrix(whole, rows, rows)
        value += size * _logarithm(block.det(), log_determinant(rounded(block)[None]))
    shares = pencil.shares
    total, traced = sum(frames.pencil.sizes[: frames.pencil.outputs]), set[int]()
    for term, coupling in zip(frames.terms, frames.balls().couplings, strict=True):
        own, block = (submatrix(x, *coupling.target) for x in (energy, seen))
        if term.is_linear:
            # As above, E + R = 2E - Φ. Generators that share a block of E each add to Φ.
            adjusted = own * (0 if term.target.start in traced else 2)
            product = (adjusted - equation.response(coupling, energy, seen)[0]) * block
            weights = enumerate(shares[term.target].tolist())
            value += complex(sum(product[i, i] * weight for i, weight in weights)) / 2
            traced.add(term.target.start)
            continue
        factor = term.generator.factor
        core, own = (part_of(x, 0, len(factor.shares)) for x in (coupling.core, own))
        block = mean_of_parts(block, factor.shares)
        added, doubt = _letter_potential(subordination(factor.law), core, block, own)
        share = float(term.generator.rows / total)
        value, error = value + share * added, error + share * doubt
    return value, error


def _logarithm(exact: acb, rough: Potential) -> complex:
    """Return the logarithm of a ball on the branch of its value in floats."""
    return complex(rough.value[0] + (exact / acb(rough.value[0]).exp()).log())


def _letter_potential(
    letter: Subordination, core: acb_mat, seen: acb_mat, own: acb_mat
) -> tuple[complex, float]:
    """Return `Subordination.log_determinant`, given the block of the whole pencil's resolvent."""
    stand_in, part = to_arb(letter.stand_in), letter.part
    excess = own + core * stand_in
    change = identity(core.nrows()) + seen * excess
    cavity = solved(change, seen)
    now = _logarithm(1 / change.det(), log_change(rounded(cavity)[None], -rounded(excess)[None]))
    values, vectors = (cavity * core).mid().eig(right=True, algorithm="approx")
    kept = [i for i, k in enumerate(values) if abs(k) * part.size > _NO_ARGUMENT]
    arguments = [stand_in - 1 / values[i] for i in kept]
    points = np.array(arguments, complex)
    sides = argument_sides(rounded(core), points[None], rounded(vectors.mid())[None, :, kept])[0]
    value, error = part.precise_potential(arguments)  # each ω adds U(ω) - log(c - ω)
    apart = np.array([(stand_in - exact).real for exact in arguments], float)
    value = value - log_below(apart - 1j * np.abs(points.imag))
    value.imag *= np.where(sides == 0, np.sign(points.imag), sides)
    return value.sum() - now, error.sum()
