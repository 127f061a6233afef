"""Edges that a pencil inherits from a generator, where an argument meets an edge of its law.

The solution is followed as a function of that argument ω, which gives the point x = X(ω). The edge
is X at the generator's edge, unless X turns back before it.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
import sympy
from flint import acb, arb
from sympy import Expr

from symrm.dyson.factors.cut import mean_of_parts, part_of
from symrm.dyson.factors.invariant import subordination
from symrm.dyson.linear_algebra import submatrix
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

_NARROW = 1e-6  # of the law's extent: a turning point that floats resolve shows in a wider interval
_REACH = 0.5  # times the law's scale: an argument farther from its edge does not meet it here
_FAR_ARGUMENT = 0.02  # the law's scale over an argument that may be about to pass through ∞
_POLE = 0.5  # a relative change of the unknowns, along their tangent, up to that point
_FIRST_STEP, _GUESS_NODES = 1e-4, 6  # the share of the distance, which then grows; the last nodes
_NODE_RATIO, _FIRST_NODES = 0.5, 6  # of successive distances; after so many, the error must fall
_DISTANCES = 1e-8, 1e-11  # of ω from the edge, in the same unit, at which X′ is compared
_SAME_RATE = 1e-3  # relative; X′ then has a limit
_SLACK = 1e-7  # times the scale, by which X may miss the interval at those distances
_OFFSET = 1e3  # times the size of the law, so that x + offset is far from 0
_ARGUMENT_BITS = 128  # half of them go to a difference quotient
_ZERO_BITS = 160  # an edge that is 0 to so many bits is taken to be 0
_GUARD_BITS = 64, 48, 44  # beyond those wanted: in the arithmetic, in X, and in its error bound


def inherited_edges(
    system: "DysonSystem", centre: float, low: float, high: float, outer: GridPoint
) -> Iterator[End]:
    """Yield the edges between two points, of which that of `outer` lies in a gap."""
    is_narrow = high - low < _NARROW * math.hypot(system.scale, low - centre)
    least = 0.5 if is_narrow else 1  # the exponent of the density
    ends = [
        (index, end, part.scale * (1 if side % 2 else -1))
        for index, term in enumerate(system.frames.terms)
        if (part := term.self_energy.part) is not None
        for side, end in enumerate(part.ends)
        if not end.point.is_finite or end.exponent is None or end.exponent > least
    ]
    for index, end, outward in ends:
        equations = _Pinned(system, index, centre, at_infinity=not end.point.is_finite)
        find = _edge if end.point.is_finite else _image_of_infinity
        with suppress(AccuracyError):  # it is only a candidate, and the search has other ways
            if edge := find(equations, outer, end, outward, low, high):
                yield edge


def _image_of_infinity(
    equations: "_Pinned", outer: GridPoint, end: End, outward: float, low: float, high: float
) -> End | None:
    """Return the point at which ω passes through ∞, from a gap into a tail of its law."""
    start, tangent = np.append(outer.u.real, outer.x) + 0j, np.append(outer.slope.real, 1)
    with working_bits(_ARGUMENT_BITS):
        state, move = list(map(acb, start)), arb(high - low) * arb((1, -_ARGUMENT_BITS // 2))
        k = equations.argument(state, acb(0))
        if not 0 < k * outward < _FAR_ARGUMENT:
            return None
        moved = [entry + move * rate for entry, rate in zip(state, tangent.tolist(), strict=True)]
        guess = outer.x - float(k * move / (equations.argument(moved, acb(k)) - k))
    if not abs(guess - outer.x) < 2 * (high - low):
        return None
    # Often k vanishes just because another letter's self-energy has a pole.
    if np.abs(outer.slope).max() * abs(guess - outer.x) > _POLE * np.abs(outer.u).max():
        edge = Point(ComputedReal(_limit, equations, tuple(start.tolist()), guess))
        return End(edge, None) if low < guess < high and low < edge.floats[0] < high else None
    step, good = correct(equations, start[None], np.zeros(1, complex), valleys=False)
    if not (good[0] and low < step.u[0, -1].real < high):
        return None
    edge = _point(equations, tuple(step.u[0].tolist()), sympy.S.Zero)
    return End(edge, None) if low < edge.floats[0] < high else None


def _limit(equations: "_Pinned", state: tuple[complex, ...], guess: float) -> arb:
    """Return X at k = 0 by Neville's extrapolation, from solutions in the gap that close in on it.

    The unknowns are infinite there, but X has a series in k.
    """
    bits, x, u = current_bits(), state[-1].real, np.array(state[:-1])
    nodes, estimates, error = list[arb](), list[arb](), arb("inf")
    points, solutions = np.empty(0), np.empty((0, len(u)))
    with working_bits(2 * bits):
        while exact := polish(
            equations.system, list(map(acb, u)), acb(x), 5 * bits // 4, imaginary=False
        ):
            k, row = equations.argument([*exact.u, acb(x)], acb(0)), [arb(x)]
            for node, estimate in zip(nodes[::-1], estimates, strict=True):
                row.append(((row[-1] * node - estimate * k) / (node - k)).mid())
            if nodes:
                last, error, guess = error, abs(row[-1] - estimates[-1]), float(row[-1])
                if error < abs(guess) * arb((1, -bits)):
                    return arb(row[-1], error.upper())
                if len(nodes) > _FIRST_NODES and not error < last:
                    break
            points = np.append(points, x)[-_GUESS_NODES:]
            solutions = np.vstack([solutions, np.array(exact.u, complex).real])[-_GUESS_NODES:]
            ratio = max(_NODE_RATIO, 1 - _FIRST_STEP * 10.0 ** len(nodes))
            nodes, estimates, x = [*nodes, k], row, guess + ratio * (x - guess)
            # Floats would not find the next solution, but (x - edge)² u is smooth.
            distances = (points - guess) / (x - guess)
            weights = [math.prod((1 - t) / (s - t) for t in distances if t != s) for s in distances]
            u = (weights * distances**2) @ solutions
    raise AccuracyError(f"The edge near {guess} could not be refined to {bits} bits.")


def _edge(
    equations: "_Pinned", outer: GridPoint, end: End, outward: float, low: float, high: float
) -> End | None:
    start = np.append(outer.u.real, outer.x) + 0j
    corner, heading = end.point.floats[0], 1 if start[-1] == low else -1
    with working_bits(_ARGUMENT_BITS):
        omega = float(equations.argument(list(map(acb, start)), acb(corner)))
    if not 0 < (omega - corner) / outward < _REACH:
        return None
    state, rates = start[None], []
    for distance in _DISTANCES:
        point = np.array([corner + distance * outward], complex)
        step, good = correct(equations, state, point, valleys=False)
        state, x = step.u, step.u[0, -1].real
        if not (good[0] and abs(2 * x - low - high) < 2 * (high - low) + _SLACK * equations.scale):
            return None
        rates.append(-step.derivative[0].real * heading * outward)
    arguments = equations, tuple(state[0].tolist())
    if not abs(rates[1] - rates[0]) < _SAME_RATE * abs(rates[0]):  # the generator's S′ is unbounded
        equation = partial(_miss, *arguments, -heading * math.copysign(1, outward))
        return inherited_edge(equation, end, outward, low, high)
    if rates[1] < 0:
        return None
    edge = _point(*arguments, end.point.value)
    return End(edge, end.exponent, end.root) if low < edge.floats[0] < high else None


def _point(equations: "_Pinned", state: tuple[complex, ...], omega: Expr) -> Point:
    with working_bits(_ZERO_BITS):
        is_small = abs(state[-1]) < _SLACK * equations.scale
        if is_small and _position(equations, state, omega).contains(0):
            return Point(sympy.S.Zero)
    return Point(ComputedReal(_position, equations, state, omega))


def _position(equations: "_Pinned", state: tuple[complex, ...], omega: Expr) -> arb:
    bits, (working, wanted, trusted) = current_bits(), _GUARD_BITS
    with working_bits(bits + working):
        found = _followed(equations, state, to_arb(omega).mid().man_exp(), bits + wanted)
        return arb(found.mid(), (equations.offset * arb((1, -bits - trusted))).upper())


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
    """The real Dyson equation with x among the unknowns, and an argument of one generator given."""

    def __init__(
        self, system: "DysonSystem", index: int, centre: float, *, at_infinity: bool
    ) -> None:
        """`at_infinity` puts k in the place of the argument c - 1/k."""
        self.system, self._index, self._at_infinity = system, index, at_infinity
        self.unknowns, self.scale = system.unknowns + 1, system.scale
        #: The value is x plus this, since x itself may be 0.
        self.offset = _OFFSET * math.hypot(centre, system.scale)

    def argument(self, state: Sequence[acb], near: acb) -> arb:
        """Return the generator's argument c - 1/k that is nearest to a point."""
        frames, equation = self.system.frames, self.system.ball_equation(state[-1])
        factor, energy = frames.terms[self._index].generator.factor, frames.ball_matrix(state[:-1])
        target, source, _, core = frames.balls().couplings[self._index]
        seen = submatrix(equation.seen(energy), *source)
        core, own = (part_of(x, 0, len(factor.shares)) for x in (core, submatrix(energy, *target)))
        whole = subordination(factor.law)
        values = whole.cavity_eigenvalues(core, mean_of_parts(seen, factor.shares), own)
        if not self._at_infinity:
            values = [to_arb(whole.stand_in) - 1 / k for k in values if k != 0]
        return min(values, key=lambda w: abs(complex(w - near)), default=acb("nan")).real.mid()

    def precise(self, u: Sequence[acb], z: acb) -> tuple[list[acb], acb]:
        residual = [acb(entry.real) for entry in self.system.precise(u[:-1], u[-1])[0]]
        return [*residual, self.argument(u, z) - z], u[-1] + self.offset

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        local = self.system.linearize(u[:, :-1], u[:, -1])
        with working_bits(_ARGUMENT_BITS):
            state, near = list(map(acb, u[0])), acb(z[0])
            step = arb(np.abs(u).max()) * arb((1, -_ARGUMENT_BITS // 2))
            omega = self.argument(state, near)
            moved = ([*state[:k], x + step, *state[k + 1 :]] for k, x in enumerate(state))
            row = [float((self.argument(other, near) - omega) / step) for other in moved]
        assert isinstance(local.jacobian, np.ndarray)  # systems with thin tails are not large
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
