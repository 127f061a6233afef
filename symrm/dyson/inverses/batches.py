"""The equation σ = Φ(σ) of one inverse in floats, at a batch of values of its one symbol.

`equation.py` states it, and the test of stability that tells the true solution however it was
found. For a generator whose law has the masses p at t, let M = (1 + w (σ − t))⁻¹. Then its part of
Φ is (Σ p t M)(Σ p M)⁻¹.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import Symbol

from symrm.dyson.inverses.cores import Core, Place
from symrm.dyson.linear_algebra import invert
from symrm.dyson.pencils.pencil import Entries
from symrm.laws import Discrete, Law
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.linear import solve_each
from symrm.numerics.newton.continuation import solve
from symrm.numerics.newton.corrector import correct
from symrm.numerics.newton.equations import FirstOrder, HalfPlaneEquations
from symrm.numerics.rounding import ROUNDING, UNDERFLOW
from symrm.spectra.table_rules import table_rule

#: Relative; with more error, a law's quadrature rule does not stand for the law.
RULE_ERROR = 1e-13

_TERMS = 32  # on each cell of a table
_SWEEPS = 6  # of the plain iteration, before Newton's method
_HEIGHT = 8  # times the largest point, which lies round the spectrum: there few sweeps suffice
_SETTLED = 1e-13  # relative, in each entry; a solution that rounding moves by more is left to balls
_MARGIN = 1 + 1e-9  # refuses a point at which rounding could pass for stability
_MOST_WORK = 2**24  # entries of the derivative at all points and atoms


@lru_cache(maxsize=8)
def quadrature_rule(law: Law) -> tuple[FloatArray, FloatArray]:
    """Return the atoms, and Gauss's rule on the cells of the law's table."""
    return table_rule(law.table, _TERMS)


class _Port(NamedTuple):
    """The channels of one generator and of its adjoint, with its variance or else its law."""

    own: slice
    paired: slice
    variance: complex
    law: Law | None


class _State(NamedTuple):
    """σ, w and Φ(σ) on all channels, and for each port with a law M and (Σ p M)⁻¹."""

    sigma: ComplexArray
    w: ComplexArray
    image: ComplexArray
    parts: dict[int, tuple[ComplexArray, ComplexArray]]


def _adjoint(x: ComplexArray) -> ComplexArray:
    return x.conj().swapaxes(-1, -2)


def _inverse(x: ComplexArray) -> ComplexArray:
    if x.shape[-1] == 1:
        return 1 / x
    return invert(x.reshape(-1, *x.shape[-2:])).reshape(x.shape)


def _dense(entries: Entries, rows: int, cols: int) -> ComplexArray:
    array = np.zeros((rows, cols), complex)
    for place, value in entries.items():
        array[place] = complex(value)
    return array


class CoreBatch(HalfPlaneEquations):
    """For a core whose constant is affine in z. The unknowns are the entries of σ on the ports."""

    def __init__(self, core: Core, z: Symbol, scale: float) -> None:
        pencil, channels = core.pencil, core.channels
        size, count, self.scale = pencil.size, channels.count, scale
        at_0, at_1 = (
            _dense({k: x.xreplace({z: y}) for k, x in pencil.constant.items()}, size, size)
            for y in (sympy.S.Zero, sympy.S.One)
        )
        self._constant, self._slope = at_0, at_1 - at_0
        self._u, self._v = _dense(channels.u, size, count), _dense(channels.v, count, size)
        self._ports: list[_Port] = []
        for x in pencil.stacked:
            own, paired = (slice(y.start, y.stop) for y in map(channels.of, (x, x.adjoint)))
            law = None if x.is_linear else x.factor.law
            self._ports.append(_Port(own, paired, complex(x.variance or 0), law))
        self._places = self._indices([(port.own, port.paired) for port in self._ports])
        self.unknowns = len(self._places[0])

    @staticmethod
    def takes(core: Core, z: Symbol, points: int) -> bool:
        """Tell whether a core has this form, and is not too large."""
        channels, others = core.channels, [x for x in core.pencil.stacked if not x.is_linear]
        if len(channels.layers) > 1 or any(x.factor.law is None for x in others):
            return False
        if any(x.has(z) for x in (*channels.u.values(), *channels.v.values())):
            return False
        atoms = sum(len(quadrature_rule(x.factor.law)[0]) for x in others if x.factor.law)
        is_affine = not any(x.diff(z).has(z) for x in core.pencil.constant.values() if x.has(z))
        return is_affine and 0 < points * core.entries * (core.entries + atoms) < _MOST_WORK

    @staticmethod
    def _indices(blocks: list[tuple[slice, slice]]) -> tuple[Any, Any]:
        ranges = ((range(x.start, x.stop) for x in block) for block in blocks)
        rows, cols = np.array([x for own in ranges for x in product(*own)], int).reshape(-1, 2).T
        return rows, cols

    def _state(self, u: ComplexArray, z: ComplexArray) -> tuple[_State, ComplexArray]:
        """Return the state, and G."""
        sigma = np.zeros((len(z), *[len(self._v)] * 2), complex)
        sigma[:, *self._places] = u
        g = invert(self._constant + z[:, None, None] * self._slope + self._u @ sigma @ self._v)
        state = _State(sigma, -self._v @ g @ self._u, np.zeros_like(sigma), {})
        for index, (own, paired, variance, law) in enumerate(self._ports):
            w = state.w[:, own, paired]
            if law is None:
                state.image[:, own, paired] = variance * w
                continue
            points, masses = quadrature_rule(law)
            fixed = np.eye(w.shape[1]) + w @ sigma[:, own, own]
            m = _inverse(fixed[:, None] - w[:, None] * points[:, None, None])
            mean, moment = np.einsum("ka,naij->knij", np.array([masses, masses * points]), m)
            state.parts[index] = m, (reciprocal := _inverse(mean))
            state.image[:, own, own] = moment @ reciprocal
        return state, g

    def _change(self, one: _State, two: _State, dw: ComplexArray, dsigma: ComplexArray) -> Any:
        """Return the corner of Φ between two states, for stacks of corners of w and of σ."""
        change = np.zeros_like(dw)
        for index, (own, _, variance, law) in enumerate(self._ports):
            if law is None:
                change[..., own, :] = variance * dw[..., own, :]
                continue
            points, masses = quadrature_rule(law)
            (m, _), (other, reciprocal) = one.parts[index], two.parts[index]
            t = points[:, None, None] * np.eye(m.shape[-1])
            left = masses[:, None, None] * (one.image[:, None, own, own] - t) @ m
            right = other @ reciprocal[:, None]
            for sides, moved in (
                ((left, (two.sigma[:, None, own, own] - t) @ right), dw),
                ((left @ one.w[:, None, own, own], right), dsigma),
            ):
                operator = np.einsum("naij,nakl->njkil", *sides)
                change[..., own, own] += np.einsum(
                    "njkil,ndjk->ndil", operator, moved[..., own, own]
                )
        return change

    def _corners(self, one: _State, two: _State, places: tuple[Any, Any]) -> tuple[Any, Any]:
        """Return the corners of w and σ as each entry of σ changes by 1: dw = w·dσ·w."""
        rows, cols = places
        dw = np.einsum("nid,ndj->ndij", one.w[:, :, rows], two.w[:, cols])
        dsigma = np.zeros_like(dw)
        dsigma[:, np.arange(len(rows)), rows, cols] = 1
        return dw, dsigma

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        state, g = self._state(u, z)
        dw, dsigma = self._corners(state, state, self._places)
        by_z = (self._v @ g @ self._slope @ g @ self._u)[:, None]
        moves = np.hstack([dw, by_z]), np.hstack([dsigma, 0 * by_z])
        slopes = self._change(state, state, *moves)[..., *self._places].swapaxes(1, 2)
        image, zero = state.image[:, *self._places], np.zeros(len(z), complex)
        terms = abs(slopes) @ abs(np.column_stack([u, z]))[..., None]
        noise = 4 * ROUNDING * (abs(u) + abs(image) + terms[..., 0]) + UNDERFLOW
        jacobian = np.eye(self.unknowns) - slopes[..., :-1]
        return FirstOrder(
            u - image, jacobian, -slopes[..., -1], (1 + 1j) * noise, zero, 0 * u, zero, zero
        )

    def swept(self, z: ComplexArray) -> ComplexArray:
        """Return what the plain iteration gives, from the means of the laws."""
        means = np.zeros((len(self._v),) * 2, complex)
        for own, _, _, law in self._ports:
            if law is not None:
                np.fill_diagonal(means[own, own], np.dot(*quadrature_rule(law)))
        u = np.tile(means[*self._places], (len(z), 1))
        for _ in range(_SWEEPS):
            u = self._state(u, z)[0].image[:, *self._places]
        return u

    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        top = z + 1j * _HEIGHT * self.scale
        return top, self.swept(top)

    def is_positive(self, direction: FloatArray, tolerance: FloatArray) -> BoolArray:
        return np.ones(len(direction), bool)  # `is_true` decides in the end

    def is_true(self, u: ComplexArray, z: ComplexArray) -> BoolArray:
        """Tell where X − T(X) = 1 has a positive solution, so that T is a contraction."""
        one = self._state(u, z)[0]
        parts = {k: (_adjoint(m), _adjoint(mean)) for k, (m, mean) in one.parts.items()}
        sigma, w, image = map(_adjoint, one[:3])
        two = _State(sigma, w, image, parts)
        places = rows, cols = self._indices([(port.own, port.own) for port in self._ports])
        corner = self._change(one, two, *self._corners(one, two, places))[..., rows, cols]
        operator = np.eye(len(rows)) - _MARGIN * corner.swapaxes(1, 2)
        ones = np.tile((rows == cols).astype(complex)[:, None], (len(z), 1, 1))
        x = np.zeros_like(one.sigma)
        x[:, rows, cols] = solve_each(operator, ones)[..., 0]
        x = np.nan_to_num(x + _adjoint(x), posinf=0, neginf=0)
        units = np.sqrt(abs(x.diagonal(0, 1, 2))) + UNDERFLOW
        found = np.linalg.eigvalsh(x / units[:, None] / units[:, :, None])[:, 0] > 0
        for own, _, _, law in self._ports:
            if law is not None and not isinstance(law, Discrete):
                found &= _rule_holds(law, _inverse(one.w[:, own, own]) + one.sigma[:, own, own])
        return np.asarray(found)

    def entries(self, u: ComplexArray, z: ComplexArray) -> Iterator[tuple[Place, ComplexArray]]:
        """Yield w, and σ where that is no multiple of w."""
        state = self._state(u, z)[0]
        for own, paired, _, law in self._ports:
            for i, j in zip(*(x.tolist() for x in self._indices([(own, paired)])), strict=True):
                yield ("w", i, j), state.w[:, i, j]
                if law is not None:
                    yield ("σ", i, j), state.sigma[:, i, j]


def _rule_holds(law: Law, arguments: ComplexArray) -> BoolArray:
    """Compare the rule with the law's transform, at the eigenvalues of some matrices."""
    is_finite = np.asarray(np.isfinite(arguments).all(axis=(1, 2)))
    found = np.linalg.eigvals(np.where(is_finite[:, None, None], arguments, 1j))
    above = (found.real + 1j * abs(found.imag)).ravel()
    points, masses = quadrature_rule(law)
    terms = masses / (points - above[:, None])
    miss = abs(terms.sum(axis=1) - law.spectrum.transform(above)[0]) / abs(terms).sum(axis=1)
    return np.asarray(is_finite & (miss.reshape(found.shape) < RULE_ERROR).all(axis=1))


def float_solutions(
    core: Core, symbol: Symbol, z: ComplexArray
) -> tuple[dict[Place, ComplexArray], BoolArray]:
    """Solve at points above the axis, and tell where that gave the true solution in full.

    Each entry has two rows, which differ by what rounding does to it.
    """
    if not CoreBatch.takes(core, symbol, len(z)):
        return {}, np.zeros(len(z), bool)
    equations = CoreBatch(core, symbol, float(abs(z).max()))
    with np.errstate(all="ignore"):
        step, found = correct(equations, equations.swept(z), z, valleys=False)
        found &= equations.is_true(step.u, z)
        if (missing := ~found).any():
            step[missing], arrived = solve(equations, z[missing])
            found[missing] = arrived & equations.is_true(step.u[missing], z[missing])
        both = np.vstack([step.u, step.u + step.correction]), np.tile(z, 2)
        entries = {place: x.reshape(2, -1) for place, x in equations.entries(*both)}
        for last, before in entries.values():
            found &= abs(last - before) <= _SETTLED * abs(last)
    return entries, found
