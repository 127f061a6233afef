"""The points at which a pencil is expected to have its atoms and hard edges.

An atom comes from a subspace on which each generator acts as a number: an atom of its law, or 0.
A hard edge is left where such a subspace just fails to exist. So both are among the eigenvalues of
the expression with those numbers in place of its generators. So is an edge at which a generator
acts as an end of its density, as all do in a block matrix of functions of one letter.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
import sympy
from flint import acb, acb_mat, arb
from sympy import Expr, Rational

from symrm.dyson.examples import dense_balls
from symrm.dyson.hermitian.frames import Frames
from symrm.dyson.linear_algebra import inverse, invert, submatrix
from symrm.dyson.pencils.pencil import Entries, Pencil
from symrm.exact.balls import to_acb, to_arb, to_rational
from symrm.exact.precise import ComputedReal
from symrm.exact.state import current_bits, working_bits
from symrm.laws.subordination.parts import Part
from symrm.spectra.spectrum import Point

_HEAVY = 0.05  # lighter atoms seldom fill a subspace, and may be very many
_MOST_CHOICES = 500
_INFINITE = 1e-12  # times 1/scale: an eigenvalue of the resolvent that is rounding
_BITS, _FRACTION_BITS = 400, 150  # a fraction this much shorter than its digits is no chance


class Suspect(NamedTuple):
    x: float
    numbers: tuple[Expr, ...]  # for the factors of the pencil


def suspects(frames: Frames, scale: float) -> list[Suspect]:
    """Return them in order, for a law of about this width."""
    pencil = frames.pencil
    parts = {term.generator.factor: term.self_energy.part for term in frames.terms}
    options = [_numbers(parts.get(factor)) for factor in pencil.factors]
    if frames.fixed is not None or math.prod(map(len, options)) > _MOST_CHOICES:
        return []
    choices, outputs = list(product(*options)), pencil.outputs
    base = pencil.array() - 1j * scale * np.diag(np.arange(pencil.size) < outputs)
    slopes = np.zeros((len(options), *base.shape), complex)
    for generator in pencil.coefficients:
        if generator == generator.adjoint:
            slopes[pencil.factors.index(generator.factor)] += pencil.array(generator)
    corners = invert(base + np.tensordot(np.array(choices, float), slopes, 1))
    found = {}
    for numbers, corner in zip(choices, corners[:, :outputs, :outputs], strict=True):
        for value in np.linalg.eigvals(corner) if np.isfinite(corner).all() else ():
            if abs(value) * scale > _INFINITE:
                found[float((1 / value).real)] = numbers
    return [Suspect(x, found[x]) for x in sorted(found)]


def _numbers(part: Part | None) -> list[Expr]:
    if part is None:
        return [sympy.S.Zero]
    jumps = [
        end.point.value
        for end in part.ends
        if end.point.is_finite and end.exponent is not None and end.exponent < 1
    ]
    has_heavy = part.law.atom_arrays[1].max(initial=0) >= _HEAVY
    atoms = part.law.heavy_atoms(Rational(_HEAVY)) if has_heavy else ()
    return [*atoms, *jumps] or [Rational(part.centre)]


def exact_point(pencil: Pencil, suspect: Suspect, scale: float) -> Point:
    with working_bits(_BITS):
        ball = _eigenvalue(pencil, suspect, scale)
        unit = Rational(2) ** math.frexp(abs(suspect.x) + scale)[1]
        fraction = unit * (to_rational(ball) / unit).limit_denominator(2**_FRACTION_BITS)
        is_fraction = ball.overlaps(to_arb(fraction))
    return Point(fraction if is_fraction else ComputedReal(_eigenvalue, pencil, suspect, scale))


def _eigenvalue(pencil: Pencil, suspect: Suspect, scale: float) -> arb:
    """The corner of the resolvent is a normal matrix, so its eigenvalues keep their digits."""
    bits, rows, outputs = current_bits(), range(pencil.size), range(pencil.outputs)

    def balls(entries: Entries) -> acb_mat:
        return dense_balls(entries, rows, rows, to_acb)

    with working_bits(2 * bits + 64):
        matrix = balls(pencil.shifted(sympy.I * Rational(scale)).constant)
        for generator, entries in pencil.coefficients.items():
            if generator == generator.adjoint:
                number = suspect.numbers[pencil.factors.index(generator.factor)]
                matrix += balls(entries) * to_arb(number)
        values = submatrix(inverse(matrix), outputs, outputs).eig(algorithm="approx")
        points = ((1 / acb(value.mid())).real for value in values if value.mid() != 0)
        x = min(points, key=lambda point: abs(float(point) - suspect.x))
        return arb(x.mid(), ((abs(x) + scale) * arb((1, -bits - 16))).upper())
