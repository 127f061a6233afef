"""The Dyson equation of one inverse at one point, solved in balls and then shown to be stable.

The self-energies σ are a fixed point of a map Φ, which has others too. Put the pencil L beside its
adjoint, and Φ acts on the corner between the two as a completely positive map. If that map is a
contraction, σ continues to a solution for [[0, L], [L*, 0]] - iη with the right sign, and there is
only one of those. So L has a bounded inverse and σ belongs to it, however σ was found.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import sympy
from flint import acb, acb_mat, acb_poly, arb

from symrm.dyson.factors.invariant import rule_for
from symrm.dyson.factors.self_energy import identity, invert
from symrm.dyson.hermitian.frames import adjoint, submatrix
from symrm.dyson.pencils.pencil import Letter
from symrm.errors import NoMomentsError
from symrm.exact.balls import to_acb
from symrm.exact.state import current_bits, working_bits
from symrm.laws.law import Law
from symrm.laws.subordination.parts import Part, as_part
from symrm.progress import progress

Energies = dict[tuple[int, int], acb]  # the entries of σ that are not exactly 0

MOST_ENTRIES = 80  # of σ, for which dense linear algebra in balls is quick


class _RoundedPart(Part):
    """A law that is known in floats, given the mass 1 exactly: far out, σ magnifies any lack."""

    def transforms(self, w: Any) -> tuple[Any, Any]:
        if not isinstance(w, acb):
            return super().transforms(w)
        with np.errstate(all="ignore"):  # w may be past the range of floats
            value = super().transforms(w)[0] / _mass(self.law, self.size, -(-current_bits() // 256))
        return value, 1 + w.mid() * value


@lru_cache(maxsize=32)
def _mass(law: Law, size: float, words: int) -> arb:
    with working_bits(256 * words):
        far = acb(0, size) * arb(2) ** (256 * words)
        return (-far * law.spectrum.precise_transform(far)).real.mid()


class LawResponse:
    """The self-energy σ = t + 1/S(t) of a law, as a function of H = 1/(c - t), which is finite."""

    def __init__(self, law: Law) -> None:
        self.has_digits = law.spectrum.has_digits
        self.part = as_part(law) if self.has_digits else _RoundedPart(law)
        self._cumulants: list[sympy.Expr] = []
        self._rule = rule_for(Letter("", "law", sympy.S.One, sympy.S.One, law), self.part)

    @property
    def centre(self) -> acb:
        """The number c."""
        return to_acb(self._rule.stand_in).mid()

    def series(self, count: int) -> acb_poly:
        """Return the first terms of σ as a function of w, about 0."""
        if len(self._cumulants) < count:
            self._cumulants = self.part.law.exact_free_cumulants(count)
        return acb_poly([to_acb(cumulant) for cumulant in self._cumulants[:count]])

    def cavity(self, sigma: acb_mat, w: acb_mat) -> acb_mat:
        """Return H, which is what the letter sees once its own self-energy is taken out."""
        return _solved(w * self.centre - w * sigma - identity(w.nrows()), w)

    def energy(self, cavity: acb_mat) -> acb_mat:
        """Return σ, or NaN if t lies in the support."""
        if self.has_digits and all(x.is_zero() for x in cavity.entries()):  # t is infinite
            with suppress(NoMomentsError):
                return identity(cavity.nrows()) * self.series(1)[0]
        value, in_gap = self._rule.precise(identity(cavity.nrows()), cavity, cavity)
        return -value if in_gap else value * acb("nan")


law_response = lru_cache(maxsize=32)(LawResponse)


@dataclass(frozen=True)
class Port:
    """The channels of one letter, and those of its adjoint that they pair with."""

    own: range | tuple[int, ...]
    paired: range | tuple[int, ...]
    response: LawResponse | acb  # or a variance


@dataclass(frozen=True)
class CoreEquation:
    """σ = Φ(σ), in the terms of `channels.py`. A layer is U, V and the shares of the channels."""

    constant: acb_mat
    layers: Sequence[tuple[acb_mat, acb_mat, acb_mat]]
    ports: Sequence[Port]

    def seen(self, sigma: Energies) -> tuple[acb_mat, acb_mat]:
        """Return σ as a matrix, and w."""
        rank = self.layers[0][1].nrows()
        dense, matrix = acb_mat(rank, rank), self.constant
        for place, value in sigma.items():
            dense[place] = value
        for u, v, _ in self.layers:
            matrix = matrix + u * dense * v
        first, *rest = (shares * v * _solved(matrix, u) for u, v, shares in self.layers)
        return dense, -sum(rest, first)

    def image(self, sigma: Energies, ports: Iterable[Port] | None = None) -> Energies:
        """Return Φ(σ), or its part on some ports."""
        dense, w = self.seen(sigma)
        found: Energies = {}
        for port in self.ports if ports is None else ports:
            places, response = list(product(port.own, port.paired)), port.response
            if isinstance(response, acb):
                values = [w[place] * response for place in places]
            else:
                blocks = (submatrix(x, port.own, port.paired) for x in (dense, w))
                values = response.energy(response.cavity(*blocks)).entries()
            found |= {p: x.mid() for p, x in zip(places, values, strict=True) if not x.is_zero()}
        if not all(x.is_finite() for x in found.values()):
            raise ZeroDivisionError
        return found

    def is_stable(self, sigma: Energies) -> bool:
        """Tell whether the map T on the corner has T(X) < X for a positive X."""
        rank = self.layers[0][1].nrows()
        doubled = self._beside_adjoint()
        both = sigma | {(rank + j, rank + i): x.conjugate() for (i, j), x in sigma.items()}
        places = [(i, rank + j) for port in self.ports for i, j in product(port.own, repeat=2)]
        margin = 1 + arb(2) ** -(current_bits() // 3)  # refuses the edge of the spectrum
        ones = [int(i + rank == j) for i, j in places]

        def loss(corner: Iterable[Any]) -> list[acb]:
            given = {place: acb(x) for place, x in zip(places, corner, strict=True) if x != 0}
            image = doubled.image(both | given)
            return [given.get(place, 0) - image.get(place, 0) * margin for place in places]

        if len(places) > MOST_ENTRIES:  # a rough X will do, unless the scales lie far apart
            from scipy.sparse.linalg import LinearOperator, gmres

            shape, sides = (len(ones), len(ones)), np.array(ones, complex)
            rough = LinearOperator(
                shape, lambda x: np.array(loss(x.tolist()), complex), dtype=complex
            )
            found = gmres(rough, sides, atol=0.3, restart=60, maxiter=1)[0].tolist()
            if self._is_positive(found) and self._is_positive(loss(found)):
                return True
        units = identity(len(places)).tolist()
        columns = acb_mat([*map(loss, _watched(units, "Stability"))]).transpose()
        return self._is_positive(_solved(columns, acb_mat([ones]).transpose()).entries())

    def _is_positive(self, corner: Iterable[Any]) -> bool:
        entries = iter(corner)
        for port in self.ports:
            block = acb_mat([[next(entries) for _ in port.own] for _ in port.own])
            block, minors = (block + adjoint(block)).mid(), map(range, range(1, len(port.own) + 1))
            if not all(submatrix(block, rows, rows).det().real > 0 for rows in minors):
                return False
        return True

    def is_regular(self, sigma: Energies) -> bool:
        """Tell whether it is more than rounding that keeps t off a law's atoms and edges."""
        if all(isinstance(port.response, acb) for port in self.ports):
            return True
        size, w = self.constant.nrows(), self.seen(sigma)[1]
        shift = acb_mat(size, size)
        for i in range(size):
            shift[i, i] = arb(i + 2).sqrt() * arb(2) ** -(2 * current_bits() // 3)
        limit = max(abs(x).mid() for x in w.entries()) / 2**20 + shift[0, 0].real.sqrt()
        for moved in (replace(self, constant=self.constant + x) for x in (shift, -shift)):
            moved.image(sigma)  # raises inside a support
            if not all(abs(x).mid() < limit for x in (moved.seen(sigma)[1] - w).entries()):
                return False
        return True

    def _beside_adjoint(self) -> "CoreEquation":
        """Return the equation of L ⊕ L*, on the ports that the corner of Φ needs."""
        rank = self.layers[0][1].nrows()
        ports = []
        for port in self.ports:
            mirrored = tuple(rank + channel for channel in port.own)
            if isinstance(port.response, acb):
                ports.append(replace(port, paired=mirrored))
            else:
                ports.append(
                    replace(port, own=(*port.own, *mirrored), paired=(*port.own, *mirrored))
                )
        layers = [
            (_direct_sum(u, adjoint(v)), _direct_sum(v, adjoint(u)), _direct_sum(shares, shares))
            for u, v, shares in self.layers
        ]
        return CoreEquation(_direct_sum(self.constant, adjoint(self.constant)), layers, ports)


def stable_solution(
    equation: CoreEquation, starts: Iterable[Energies], bits: int, length: int
) -> Energies | None:
    """Return the stable σ, if Newton's method finds it; `length` is that of the data, in bits."""
    for start in starts:
        with suppress(ZeroDivisionError):
            sigma = _refined(equation, start, bits + length, 5 + length // 8)
            if sigma is not None and equation.is_stable(sigma) and equation.is_regular(sigma):
                return sigma
    return None


def guesses(equation: CoreEquation, near: Energies | None, length: int) -> Iterator[Energies]:
    """Yield a solution close by, and then what plain iteration gives, ever longer."""
    if near is not None:
        yield near
        yield _rescaled(equation, near, length)
    means: Energies = {}
    generic: Energies = {}
    for port in equation.ports:
        if isinstance(port.response, acb):
            places = product(port.own, port.paired)
            generic |= {(i, j): acb(1 + i + j * j).log() + 0.3 for i, j in places}
        else:
            part = port.response.part
            means |= {(i, i): acb(part.centre) for i in port.own}
            generic |= {(i, i): acb(part.centre + 0.4271 * part.scale) for i in port.own}
    ports = sorted(equation.ports, key=lambda port: isinstance(port.response, LawResponse))
    # The first start keeps the zeros that symmetry gives, but a pencil may be singular there.
    for sigma in means, generic:
        try:
            for sweep in range(1, 65):
                for port in ports:
                    kept = {place: x for place, x in sigma.items() if place[0] not in port.own}
                    sigma = kept | equation.image(sigma, [port])
                if sweep in (3, 16, 64):
                    yield sigma
                if sweep == 16:
                    yield _rescaled(equation, sigma, length)
            return
        except ZeroDivisionError:
            continue


def _rescaled(equation: CoreEquation, sigma: Energies, length: int) -> Energies:
    """Apply Newton's method to the logarithms: beside a tiny ridge, σ goes like powers of it."""
    reach, last = arb(1), Energies()
    with suppress(ZeroDivisionError):
        for _ in range(10 + 2 * length):
            image = equation.image(sigma)
            places = [p for p, x in image.items() if p in sigma and (x / sigma[p]).real > 0]
            if not places:
                break
            slopes = _slopes(equation, sigma, image, places).tolist()
            rows = zip(places, slopes, strict=True)
            scaled = [
                [x * sigma[q] / image[p] for q, x in zip(places, row, strict=True)]
                for p, row in rows
            ]
            errors = acb_mat([[(image[p] / sigma[p]).log()] for p in places])
            steps = _solved(identity(len(places)) - acb_mat(scaled), errors).entries()
            size = max(abs(x).mid() for x in steps)
            # Steps grow while they agree, and shrink when one undoes the last.
            change = dict(zip(places, steps, strict=True))
            turns = (
                sum((x * last.get(p, 0).conjugate() for p, x in change.items()), acb(0)).real < 0
            )
            reach, last = reach / 3 if turns else reach * 2, change
            if not size > 1e-3 or reach < 1e-2:
                break
            share, reach = (reach / size).min(arb(1)), reach.min(size).mid()
            sigma = image | {p: (sigma[p] * (x * share).exp()).mid() for p, x in change.items()}
    return sigma


def _refined(equation: CoreEquation, sigma: Energies, bits: int, patience: int) -> Energies | None:
    """Apply Newton's method until no entry moves by more than `error_bound`."""
    places: list[tuple[int, int]] = []
    inverse, last = None, None
    while patience > 0:
        image = equation.image(sigma)
        if not sigma and not image:
            return sigma
        if inverse is None or not image.keys() <= set(places):
            places = list(sigma | image)
            inverse = _rough_inverse(
                identity(len(places)) - _slopes(equation, sigma, image, places)
            )
        errors = acb_mat([[image.get(place, 0) - sigma.get(place, 0)] for place in places])
        steps = dict(zip(places, (inverse * errors).entries(), strict=True))
        sigma = {place: (sigma.get(place, 0) + step).mid() for place, step in steps.items()}
        bound = error_bound(sigma, bits)
        if all(abs(step).mid() < bound for step in steps.values()):
            return {place: x for place, x in sigma.items() if not x.is_zero()}
        floor = bound * arb(2) ** (bits // 2)
        size = max((abs(step) / (abs(sigma[p]) + floor)).mid() for p, step in steps.items())
        if not size.is_finite():
            break
        patience -= last is not None and not size < 0.7 * last
        # An old Jacobian serves while the steps that are left cost less than a new one.
        rate = size if last is None else size / last
        if not rate ** (len(places) + 3) < arb(2) ** -bits / size:
            inverse = None
        last = size
    return None


def error_bound(values: Mapping[Any, acb], bits: int) -> arb:
    return max([arb(1), *(abs(x).mid() for x in values.values())]) * arb(2) ** -bits


def _slopes(
    equation: CoreEquation, sigma: Energies, image: Energies, places: list[tuple[int, int]]
) -> acb_mat:
    """Return Φ', from differences."""
    share, columns = arb(2) ** -(current_bits() // 3), []
    for place in _watched(places, "Newton step"):
        value = sigma.get(place, acb(0))
        shift = ((abs(value) + share) * share).mid()
        moved = equation.image(sigma | {place: value + shift})
        columns.append([(moved.get(at, 0) - image.get(at, 0)) / shift for at in places])
    return acb_mat(columns).transpose()


def _watched(items: list[Any], description: str) -> Iterable[Any]:
    return progress(items, description) if len(items) > MOST_ENTRIES else items


def _rough_inverse(matrix: acb_mat) -> acb_mat:
    if matrix.nrows() <= MOST_ENTRIES // 2:
        return _solved(matrix, identity(matrix.nrows()))
    with np.errstate(all="ignore"):
        return acb_mat(invert(np.array([matrix.tolist()], complex))[0].tolist())


def _solved(matrix: acb_mat, sides: acb_mat) -> acb_mat:
    return matrix.mid().solve(sides, algorithm="approx")


def _direct_sum(first: acb_mat, second: acb_mat) -> acb_mat:
    upper = [row + [0] * second.ncols() for row in first.tolist()]
    return acb_mat(upper + [[0] * first.ncols() + row for row in second.tolist()])
