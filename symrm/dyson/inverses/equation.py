"""The Dyson equation of one inverse at one point, and the proof that a solution is the true one.

The self-energies σ are a fixed point of a map Φ, which has others too. Put the pencil L beside its
adjoint, and Φ acts on the corner between the two as a completely positive map T: the stability
operator of L and L* is 1 - T. If T is a contraction, σ continues to a solution for
[[0, L], [L*, 0]] - iη with the right sign, and there is only one of those. So L has a bounded
inverse and σ belongs to it, however σ was found.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from flint import acb, acb_mat, arb
from sympy import Expr

from symrm.dyson.balls import BallEquation, Coupling
from symrm.dyson.channels import Channels
from symrm.dyson.examples import Values, balls_at, dense_balls
from symrm.dyson.factors.self_energy import SelfEnergy
from symrm.dyson.linear_algebra import adjoint, direct_sum, identity, rounded, solved, submatrix
from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.state import cached_property, current_bits
from symrm.numerics.linear import solve_each
from symrm.numerics.newton.step import differences

Energies = dict[tuple[int, int], acb]  # the entries of σ that are not exactly 0
Places = list[tuple[int, int]]

MOST_ENTRIES = 80  # of σ, for which dense linear algebra in balls is quick
_STEADY = 2**-20  # relative; a regular w moves by far less when the constant barely does


class Port(NamedTuple):
    """The channels of one generator, and those of its adjoint that they pair with."""

    own: Sequence[int]
    paired: Sequence[int]
    self_energy: SelfEnergy | acb  # or a variance
    shares: Sequence[Expr]

    @property
    def is_linear(self) -> bool:
        return isinstance(self.self_energy, acb)


@dataclass(frozen=True)
class CoreEquation:
    """σ = Φ(σ), in the terms of `channels.py`. Where Φ is not finite, it divides by zero."""

    equation: BallEquation
    ports: Sequence[Port]
    layers: range  # where each begins, among the columns of U

    @staticmethod
    def at(channels: Channels, example: Values) -> "CoreEquation":
        """Return the equation of a pencil with values for its symbols, at the current precision."""
        lift, ports = balls_at(example), []
        for generator in channels.pencil.stacked:
            if (variance := generator.variance) is None:
                numeric = generator.at(example)
                self_energy, shares = numeric.factor.self_energy(numeric), numeric.factor.shares
            else:
                self_energy, shares = lift(variance), generator.factor.shares
                if not (self_energy.imag == 0 and self_energy.real > 0):
                    raise AccuracyError("A variance is not positive for these values.")
            sides = channels.of(generator), channels.of(generator.adjoint)
            ports.append(Port(*sides, self_energy, shares))
        rows, width = range(channels.pencil.size), range(channels.count * len(channels.layers))
        equation = BallEquation(
            dense_balls(channels.pencil.constant, rows, rows, lift),
            -dense_balls(channels.u, rows, width, lift),
            dense_balls(channels.v, width, rows, lift),
        )
        return CoreEquation(equation, ports, width[:: channels.count])

    @cached_property
    def _couplings(self) -> dict[int, Coupling]:
        """Those of the ports that are not linear. With the sign in -U, their core is -1."""
        found = {}
        for index, (own, _, self_energy, shares) in enumerate(self.ports):
            if not isinstance(self_energy, acb):
                rows = [start + c for start in self.layers[: len(shares)] for c in own]
                found[index] = Coupling(
                    (rows, rows), (rows, rows), self_energy, -identity(len(rows))
                )
        return found

    def _in_layers(self, sigma: Energies) -> acb_mat:
        width = self.equation.left.ncols()
        matrix = acb_mat(width, width)
        for start in self.layers:
            for (i, j), value in sigma.items():
                matrix[start + i, start + j] = value
        return matrix

    def seen(self, sigma: Energies) -> Energies:
        """Return w, on each port."""
        whole = self.equation.seen(self._in_layers(sigma))
        found: Energies = {}
        for own, paired, _, shares in self.ports:
            layers = list(zip(self.layers, map(to_arb, shares), strict=False))
            for i, j in product(own, paired):
                found[i, j] = sum((whole[k + i, k + j] * p for k, p in layers), acb(0)).mid()
        return _finite(found)

    def image(self, sigma: Energies, only: int | None = None) -> Energies:
        """Return Φ(σ), or its part on one port."""
        energy, w = self._in_layers(sigma), None
        found: Energies = {}
        for index in range(len(self.ports)) if only is None else [only]:
            own, paired, self_energy, _ = self.ports[index]
            if isinstance(self_energy, acb):
                w = self.equation.seen(energy) if w is None else w
                values = [w[i, j] * self_energy for i in own for j in paired]
            else:
                block, in_gap = self.equation.response(self._couplings[index], energy, w)
                if not in_gap:
                    raise ZeroDivisionError
                values = [block[place] for place in product(range(len(own)), repeat=2)]
            for place, x in zip(product(own, paired), values, strict=True):
                if not x.is_zero():
                    found[place] = x.mid()
        return _finite(found)

    def derivative(self, sigma: Energies, places: Places) -> list[list[acb]]:
        """Return the rows of ∂Φ/∂σ on some places. A change dσ changes w by w dσ w."""
        energy = self._in_layers(sigma)
        w, rows = self.equation.seen(energy), {}
        for index, (own, paired, self_energy, _) in enumerate(self.ports):
            if isinstance(self_energy, acb):
                scaled, seen = (w * self_energy).tolist(), w.tolist()
                for i, j in set(product(own, paired)).intersection(places):
                    rows[i, j] = self._slopes(scaled[i], seen, j, places)
            else:
                rows |= self._chained(index, energy, w, places)
        return [rows[place] for place in places]

    def _slopes(self, row: list[acb], matrix: list[list[acb]], j: int, places: Places) -> list[acb]:
        """Return the derivatives of row · σ · (column j), with σ in every layer."""
        first, *rest = ([row[s + k] * matrix[s + m][j] for k, m in places] for s in self.layers)
        return list(map(sum, zip(first, *rest, strict=True))) if rest else first

    def _chained(
        self, index: int, energy: acb_mat, w: acb_mat, places: Places
    ) -> dict[tuple[int, int], list[acb]]:
        """Return the rows of one port. Only its own small map is differentiated by differences."""
        (own, _, _, shares), coupling = self.ports[index], self._couplings[index]
        parts = len(shares)
        (rows, _), _, self_energy, core = coupling
        seen = self.equation.seen_by(coupling, energy, w).tolist()
        # The map's inputs, with their derivatives: the entries of H, in which a stand-in hides σ.
        inputs = {}
        hidden = [self_energy.stand_in is not None and k in own for k, _ in places]
        for i, j in product(rows, rows):
            slopes = zip(self._slopes(seen[i], seen, j, places), hidden, strict=True)
            line = [acb(0) if is_hidden else x for x, is_hidden in slopes]
            if not all(map(acb.is_zero, line)):
                inputs["H", i, j] = line
        if parts > 1:  # a matrix that is cut also depends on its σ
            inputs |= {("σ", *p): [acb(p == q) for q in places] for p in places if p[0] in own}
        if not inputs:
            return dict.fromkeys(product(own, own), [acb(0)] * len(places))

        def value(moved: list[acb]) -> list[acb]:
            given = dict(zip(inputs, moved, strict=True))
            block = acb_mat([[given.get(("H", i, j), seen[i][j]) for j in rows] for i in rows])
            sigma = acb_mat([[given.get(("σ", i, j), energy[i, j]) for j in own] for i in own])
            found = self_energy.in_balls(core, block, direct_sum(*[sigma] * parts))[0]
            return [found[place] for place in product(range(len(own)), repeat=2)]

        start = [(seen[i][j] if name == "H" else energy[i, j]).mid() for name, i, j in inputs]
        chain = acb_mat(differences(value, start, value(start))) * acb_mat(list(inputs.values()))
        return dict(zip(product(own, own), chain.tolist(), strict=True))

    def is_stable(self, sigma: Energies) -> bool:
        """Tell whether T(X) < X for a positive X, which solves X - T(X) = 1 if there is any."""
        width = self.equation.left.ncols()
        both = sigma | {(width + j, width + i): x.conjugate() for (i, j), x in sigma.items()}
        places = [(i, width + j) for port in self.ports for i, j in product(port.own, repeat=2)]
        margin = 1 + arb(2) ** -(current_bits() // 3)  # refuses the edge of the spectrum
        corner = acb_mat(self._beside_adjoint().derivative(both, places))
        operator = (identity(len(places)) - corner * margin).mid()
        ones = acb_mat([[int(i + width == j)] for i, j in places])
        if len(places) > MOST_ENTRIES:  # an X from floats will do, unless the scales lie far apart
            with np.errstate(all="ignore"):
                rough = solve_each(rounded(operator)[None], rounded(ones)[None])[0]
            found = acb_mat(rough.tolist())
            if self._is_positive(found) and self._is_positive(operator * found):
                return True
        return self._is_positive(solved(operator, ones))

    def _is_positive(self, corner: acb_mat) -> bool:
        """Apply Sylvester's criterion to the block of each port."""
        entries = iter(corner.entries())
        for port in self.ports:
            block = acb_mat([[next(entries) for _ in port.own] for _ in port.own])
            block, minors = (block + adjoint(block)).mid(), map(range, range(1, len(port.own) + 1))
            if not all(submatrix(block, rows, rows).det().real > 0 for rows in minors):
                return False
        return True

    def is_regular(self, sigma: Energies) -> bool:
        """Tell whether it is more than rounding that keeps the arguments off atoms and edges.

        The constant is moved both ways by a diagonal that is tiny, but far above the rounding.
        """
        if all(port.is_linear for port in self.ports):
            return True
        constant, w = self.equation.constant, self.seen(sigma)
        shift = constant * 0
        for i in range(constant.nrows()):
            shift[i, i] = arb(i + 2).sqrt() * arb(2) ** -(2 * current_bits() // 3)
        limit = max(abs(x).mid() for x in w.values()) * _STEADY + shift[0, 0].real.sqrt()
        for change in shift, -shift:
            moved = replace(self, equation=replace(self.equation, constant=constant + change))
            moved.image(sigma)  # raises inside a support
            if not all(abs(x - w[place]).mid() < limit for place, x in moved.seen(sigma).items()):
                return False
        return True

    def _beside_adjoint(self) -> "CoreEquation":
        """Return the equation of L ⊕ L*, on the ports that the corner of Φ needs."""
        own, ports = self.equation, []
        for port in self.ports:
            mirrored = [own.left.ncols() + channel for channel in port.own]
            both = [*port.own, *mirrored]
            ports.append(
                port._replace(paired=mirrored)
                if port.is_linear
                else port._replace(own=both, paired=both)
            )
        doubled = BallEquation(
            direct_sum(own.constant, adjoint(own.constant)),
            direct_sum(own.left, adjoint(own.right)),
            direct_sum(own.right, adjoint(own.left)),
        )
        return CoreEquation(doubled, ports, self.layers)


def _finite(values: Energies) -> Energies:
    if not all(map(acb.is_finite, values.values())):
        raise ZeroDivisionError
    return values
