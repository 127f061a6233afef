"""Edges that a pencil inherits from a letter, where one of its arguments meets an edge of its law.

The solution is followed as a function of that argument ω, which gives the point x = X(ω). The edge
is X at the letter's edge, unless X turns back before it.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
import sympy
from flint import acb, arb
from sympy import Expr

from symrm.dyson.factors.self_energy import identity
from symrm.dyson.hermitian.frames import Term, adjoint, submatrix
from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.precise import ComputedReal
from symrm.exact.state import current_bits, working_bits
from symrm.numerics.arrays import ComplexArray
from symrm.numerics.newton.corrector import correct
from symrm.numerics.newton.equations import Equations, FirstOrder
from symrm.numerics.newton.refinement import polish
from symrm.numerics.rounding import ROUNDING
from symrm.spectra.fixed_point.grid import GridPoint
from symrm.spectra.fixed_point.inherited import inherited_edge
from symrm.spectra.spectrum import End, Point

if TYPE_CHECKING:
    from symrm.dyson.hermitian.system import DysonSystem


def inherited_edges(
    system: "DysonSystem", low: float, high: float, outer: GridPoint
) -> Iterator[End]:
    """Yield the edges between two points, of which that of `outer` lies in a gap."""
    # A fold that floats can resolve is found before the pair is this narrow.
    least = 0.5 if high - low < 1e-6 * system.scale else 1
    ends = [
        (term, end, part.scale * (1 if index % 2 else -1))
        for term in system.layout.terms
        if (part := system.layout.parts.get(term.letter)) is not None
        for index, end in enumerate(part.ends)
        if end.point.is_finite and (end.exponent is None or end.exponent > least)
    ]
    start = np.append(outer.u.real, outer.x) + 0j
    for term, end, outward in ends:
        if edge := _edge(_Pinned(system, term), start, end, outward, low, high):
            yield edge


def _edge(
    equations: "_Pinned", start: ComplexArray, end: End, outward: float, low: float, high: float
) -> End | None:
    corner, heading = end.point.floats[0], 1 if start[-1] == low else -1
    with working_bits(128):
        omega = float(equations.argument(list(map(acb, start)), acb(corner)))
    if not 0 < (omega - corner) / outward < 0.5:
        return None
    state, rates = start[None], []
    for distance in 1e-8, 1e-11:
        point = np.array([corner + distance * outward], complex)
        step, good = correct(equations, state, point, valleys=False)
        state, x = step.u, step.u[0, -1].real
        if not (good[0] and abs(2 * x - low - high) < 2 * (high - low) + 1e-7 * equations.scale):
            return None
        rates.append(-step.derivative[0].real * heading * outward)
    arguments = equations, tuple(state[0].tolist())
    if not abs(rates[1] - rates[0]) < 1e-3 * abs(rates[0]):  # S' of the letter grows without bound
        equation = partial(_miss, *arguments, -heading * math.copysign(1, outward))
        return inherited_edge(equation, end, outward, low, high)
    if rates[1] < 0:
        return None
    with working_bits(160):
        is_zero = low < 0 < high and _position(*arguments, end.point.value).contains(0)
    edge = Point(sympy.S.Zero if is_zero else ComputedReal(_position, *arguments, end.point.value))
    return End(edge, end.exponent, end.root) if low < edge.floats[0] < high else None


def _position(equations: "_Pinned", state: tuple[complex, ...], omega: Expr) -> arb:
    bits = current_bits()
    with working_bits(bits + 64):
        found = _followed(equations, state, to_arb(omega).mid().man_exp(), bits + 48)
        return arb(found.mid(), (equations.offset * arb((1, -bits - 44))).upper())


def _miss(
    equations: "_Pinned", state: tuple[complex, ...], sign: float, omega: acb, x: acb
) -> tuple[acb, None]:
    return sign * (
        _followed(equations, state, omega.real.mid().man_exp(), current_bits()) - x
    ), None


@lru_cache(maxsize=8)
def _followed(equations: "_Pinned", state: tuple[complex, ...], omega: tuple, bits: int) -> arb:
    """Return X at an ω that is given by its mantissa and exponent."""
    solution = polish(equations, list(map(acb, state)), acb(arb(omega)), bits, imaginary=False)
    if solution is None:
        raise AccuracyError(f"The edge near {state[-1].real} could not be refined to {bits} bits.")
    return solution.value.real - equations.offset


class _Pinned(Equations):
    """The real Dyson equation with x among the unknowns, and an argument of one letter given."""

    def __init__(self, system: "DysonSystem", term: Term) -> None:
        self._system, self._term = system, term
        self.unknowns, self.scale = system.unknowns + 1, system.scale
        #: The value is x plus this, since x itself may be 0.
        self.offset = 1e3 * math.hypot(system.centre, system.scale)

    def argument(self, state: Sequence[acb], near: acb) -> arb:
        """Return the one nearest to a point of the eigenvalues of -W⁻¹(w⁻¹ + U)."""
        system, term, rank = self._system, self._term, len(self._term.cols)
        layout, index = system.layout, system.layout.terms.index(term)
        _, frames, cores = layout.balls()
        columns = range(layout.width)[term.target]
        slots = [columns[start : start + rank] for start in range(0, len(columns), rank)]
        g = system.resolvent(state[:-1], state[-1])
        sides = (submatrix(frames, range(layout.pencil.size), slot) for slot in slots)
        shares = map(to_arb, term.letter.shares)
        first, *rest = (adjoint(v) * g * v * p for v, p in zip(sides, shares, strict=True))
        seen, core = sum(rest, first), submatrix(cores[index], range(rank), range(rank))
        # w may be singular, so the eigenvalues are found as c - 1/k, as the letter's rule does.
        number = to_arb(system.rules[index].stand_in)
        excess = submatrix(layout.ball_matrix(list(state[:-1])), slots[0], slots[0]) + core * number
        before = (identity(rank) + seen * excess).mid()
        product = before.solve((seen * core).mid(), nonstop=True, algorithm="approx")
        if not all(entry.is_finite() for entry in product.entries()):
            return arb("nan")
        points = [number - 1 / k for k in product.eig(algorithm="approx") if k != 0]
        return min(points, key=lambda w: abs(complex(w - near)), default=acb("nan")).real.mid()

    def precise(self, u: Sequence[acb], z: acb) -> tuple[list[acb], acb]:
        residual = [acb(entry.real) for entry in self._system.precise(u[:-1], u[-1])[0]]
        return [*residual, self.argument(u, z) - z], u[-1] + self.offset

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        local = self._system.linearize(u[:, :-1], u[:, -1])
        with working_bits(128):
            state, near = list(map(acb, u[0])), acb(z[0])
            step = arb(np.abs(u).max()) * arb((1, -64))
            omega = self.argument(state, near)
            moved = ([*state[:k], x + step, *state[k + 1 :]] for k, x in enumerate(state))
            row = [float((self.argument(other, near) - omega) / step) for other in moved]
        assert isinstance(local.jacobian, np.ndarray)  # systems with a faint letter are not large
        jacobian = np.vstack([np.column_stack([local.jacobian[0], local.drift[0]]).real, row])
        last = np.eye(self.unknowns)[-1:]
        noise = np.append(local.noise.real, ROUNDING * np.abs(row) @ np.abs(u[0]))
        fields = (
            np.append(local.residual.real, float(omega) - z.real)[None],
            jacobian[None],
            -last,
            noise[None],
            u[:, -1] + self.offset,
            last,
            np.zeros(1),
            np.full(1, ROUNDING * self.offset),
        )
        return FirstOrder(*(field + 0j for field in fields))
