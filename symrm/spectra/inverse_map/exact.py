"""An inverse map with exact points, whose critical points and values have any number of digits."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import sympy
from flint import arb
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.numerics.arrays import FloatArray
from symrm.numerics.scalar_roots import newton_root
from symrm.numerics.sums import CauchySums
from symrm.spectra.inverse_map.critical import Critical, Load

# A minimum of the load is found to the first precision, and is a cusp if it is 1 to the second.
_MINIMUM_BITS, _CUSP_BITS = 800, 700
_GUARD_BITS = 16

Terms = list[tuple[arb, arb]]


class Atoms(Protocol):
    """Increasing points with their weights, exactly and in floats."""

    @property
    def points(self) -> Sequence[Expr]: ...
    @property
    def weights(self) -> Sequence[Expr]: ...
    @property
    def point_array(self) -> FloatArray: ...
    @property
    def weight_array(self) -> FloatArray: ...


class _Sums(NamedTuple):
    image: arb  # ψ(ω)
    load: arb
    slope: arb  # of the load
    bend: arb  # its second derivative


class ExactInverseMap:
    """ψ(ω) = ω + shift + ωᵏ·strength·Σ p tᵏ/(ω − t), where `power` is k.

    k is 1 for a population, whose ratio is the strength, and 0 for an added semicircle.
    """

    def __init__(
        self, atoms: Atoms, strength: Expr, *, power: int, shift: Expr = sympy.S.Zero
    ) -> None:
        self._atoms, self._strength, self._power, self._shift = atoms, strength, power, shift
        kept = atoms.point_array**power != 0
        self.points, self.weights = atoms.point_array[kept], atoms.weight_array[kept]
        self.load = Load(
            self.points, np.sqrt(float(strength) * self.weights) * np.abs(self.points) ** power
        )

    @cached_property
    def critical_points(self) -> list[Critical]:
        """In order, a double one twice. Each two bound the values of ω in one bulk."""
        return self.load.critical_points(self._branches)

    @cached_property
    def _heavy_sums(self) -> CauchySums:
        heavy = ~self.load.is_light
        points, numerators = self.points[heavy], self.load.numerators[heavy]
        return CauchySums(points, np.column_stack([numerators, numerators / points**self._power]))

    def image_beside_light(self, critical: Critical) -> tuple[float, float]:
        """Return the centre of a light pole's bulk, and the way from there to this edge."""
        point = critical.omega
        (_, pull), (load, _) = self._heavy_sums(np.array([point]), 2)[:, 0].tolist()
        centre = point + float(self._shift) - point**self._power * pull
        return centre, 2 * critical.offset * (1 - load)

    def _terms(self) -> Terms:
        """Return each t with strength·p·tᵏ."""
        strength, atoms = to_arb(self._strength), self._atoms
        pairs = zip(atoms.points, atoms.weights, strict=True)
        balls = ((to_arb(t), to_arb(p)) for t, p in pairs if t != 0 or not self._power)
        return [(t, strength * p * t**self._power) for t, p in balls]

    def _sums(self, terms: Terms, omega: arb) -> _Sums:
        first = second = third = fourth = arb(0)
        for point, weight in terms:
            inverse = 1 / (point - omega)
            term = weight * inverse
            first += term
            term *= point * inverse if self._power else inverse
            second += term
            term *= inverse
            third += term
            fourth += term * inverse
        image = omega + to_arb(self._shift) - omega**self._power * first
        return _Sums(image, second, 2 * third, 6 * fourth)

    def _solve(self, terms: Terms, start: arb, *, minimum: bool) -> tuple[arb, _Sums, arb]:
        """Return ω at a root of load − 1 or at the minimum, and the last sums and step."""
        steps = []

        def step(omega: arb) -> tuple[arb, arb]:
            _, load, slope, bend = sums = self._sums(terms, omega)
            steps.append((sums, move := (slope / bend if minimum else (load - 1) / slope).mid()))
            # The load changes over √(load/bend); what a step leaves is its square in that unit.
            return move, (load / bend).sqrt() * arb((1, -current_bits() // 2 + 4))

        if (omega := newton_root(step, start)) is None:
            raise AccuracyError(f"The edge that belongs to {start.str(10)} could not be refined.")
        return omega, *steps[-1]

    def _branches(self, omega: float) -> tuple[int, ...]:
        """Tell whether the minimum of the load near ω gives a gap, a cusp or nothing."""
        with working_bits(_MINIMUM_BITS):
            load = self._solve(self._terms(), arb(omega), minimum=True)[1].load
            if abs(load - 1) < arb((1, -_CUSP_BITS)):
                return 0, 0
            return (-1, 1) if load < 1 else ()

    def refine(self, critical: Critical) -> tuple[arb, arb]:
        """Return ω, to half the current precision or better, and an enclosure of ψ(ω)."""
        omega = arb(critical.omega)
        extra = 0 if critical.branch is None else _MINIMUM_BITS + current_bits()
        if critical.offset:
            extra = 2 * (math.frexp(critical.omega)[1] - math.frexp(critical.offset)[1])
        with working_bits(current_bits() + _GUARD_BITS + extra):
            terms = self._terms()
            if critical.offset:
                omega = (terms[self.points.searchsorted(critical.omega)][0] + critical.offset).mid()
            elif critical.branch is not None:
                omega, (edge, load, _, bend), _ = self._solve(terms, omega, minimum=True)
                if critical.branch == 0:
                    return omega, edge
                omega = (omega + critical.branch * (2 * (1 - load) / bend).sqrt()).mid()
            omega, sums, move = self._solve(terms, omega, minimum=False)
            return omega, sums.image + arb(0, (abs(sums.slope) * move**2).upper())


def exact_edge(inverse: ExactInverseMap, critical: Critical) -> arb:
    return inverse.refine(critical)[1]
