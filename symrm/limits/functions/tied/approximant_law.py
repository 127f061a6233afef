"""The law of the rational expression that stands for a self-adjoint one with functions."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import islice, product
from typing import Any, TypeVar

import sympy
from flint import acb, arb
from sympy import Expr

from symrm.dyson.examples import data_length
from symrm.dyson.hermitian.equations import UNKNOWNS
from symrm.dyson.hermitian.spectrum import Atoms, DysonSpectrum
from symrm.dyson.pencils.pencil import Pencil
from symrm.errors import NoMomentsError
from symrm.exact.balls import to_arb
from symrm.exact.size_limits import Limit, size_limits
from symrm.exact.state import cached_property, working_bits
from symrm.laws.engine import (
    Work,
    unbounded_work,
)
from symrm.limits.functions.forms import functions_in
from symrm.limits.functions.tied.approximants import (
    approximant,
    approximant_pencil,
)
from symrm.limits.laws.atoms import HEAVY, SAME_POSITION, counted_mass, generic_atoms
from symrm.limits.laws.expression_law import ExpressionLaw
from symrm.limits.planner import Planner
from symrm.limits.rewriting import holds, on_scalars
from symrm.limits.scaling import displayed
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Haar, Invariant, leaves
from symrm.matrices.expression import Matrix, Scaled, split_exponent, walk
from symrm.matrices.symmetry import is_self_adjoint
from symrm.progress import progress
from symrm.spectra.fixed_point.engine import NewtonSpectrum
from symrm.spectra.spectrum import Spectrum

ROWS = Limit("root_rows", 140, "number of rows in a pencil whose functions are made rational")

#: The bits by which an expression may magnify the error of a function before that is noticed.
MAGNIFIED = 12

#: Arnoldi's method converges slowly for a balanced pencil, so up to here elimination is quicker.
FEW_UNKNOWNS = 500
_MOST_POINTS = 256  # choices of atoms that are tried as edges and atoms: four each of four letters
_ROUGH_BITS = 32  # enough to tell a moment from 0
# How many bits below its natural size a moment is looked for: first, and before it counts as 0.
_SHALLOW, _DEEP = 16, 128
_WIDER = 20  # moments come from a circle that is 2 to this power times as wide as the law

Engine = TypeVar("Engine", bound=NewtonSpectrum)


class Approximant(ExpressionLaw):
    """Each function is within 2**-bits of the true one. No equation is sought.

    The `atoms` are given beside fixed matrices, for which no numbers can stand.
    """

    def __init__(self, tied: Matrix, bits: int, planner: Planner, atoms: Atoms) -> None:
        super().__init__(approximant(tied, bits, planner), planner)
        self.tied, self.bits, self._given_atoms = tied, bits, atoms

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.tied, self.bits

    def to_bits(self, bits: int) -> "Approximant":
        """Return the approximant of the same expression to another precision."""
        return approximant_law(self.tied, bits, self.planner, self._given_atoms)

    @cached_property
    def pencil(self) -> Pencil:
        return approximant_pencil(self.tied, self.bits, self.planner)

    def _equation_work(self) -> Work:
        return unbounded_work("would need square roots that pair off")

    def _numerical(self) -> Spectrum:
        return self.dyson

    @cached_property
    def dyson(self) -> DysonSpectrum:
        if self._given_atoms is not None:
            return self._built(lambda: self.problem.spectrum(self._given_atoms))
        # An atom without mass tells the search for the support where a hard edge may be.
        known = dict.fromkeys(self.scalar_values, sympy.S.Zero) | (self._exact_atoms or {})
        return self._built(lambda: self.problem.spectrum(known))

    @cached_property
    def plain(self) -> NewtonSpectrum:
        """The same without its atoms and hard edges, which take long to find."""
        return self._built(self.problem.plain_spectrum)

    def _built(self, build: Callable[[], Engine]) -> Engine:
        ROWS.require(self.pencil.size, "Nested functions, and many digits, need many poles.")
        with size_limits(dyson_unknowns=max(UNKNOWNS.value, ROWS.value**2 / 4)):
            spectrum = build()
            if functions_in(self.tied) and spectrum.system.unknowns < FEW_UNKNOWNS:
                spectrum.system.is_large = False
        return spectrum

    @cached_property
    def _exact_atoms(self) -> dict[Expr, Expr] | None:
        return generic_atoms(self.matrix, approximant_pencil(self.tied, 1, self.planner).size)

    @cached_property
    def scalar_values(self) -> dict[Expr, Expr]:
        """The approximant's values where each matrix is one of its atoms, with the true values."""
        ensembles, found = leaves(self.tied), {}
        if holds(self.tied, Block) or self._given_atoms is not None:
            return {}
        for values in islice(product(*map(_scalars, ensembles.values())), _MOST_POINTS):
            point = dict(zip(ensembles, values, strict=True))
            own, true = on_scalars(self.matrix, point), on_scalars(self.tied, point)
            if own.is_real and true.is_real and _agree(own, true, self.bits - MAGNIFIED):
                found[own] = true
        return found

    def _atom_near(self, position: float, width: float) -> tuple[Expr, Expr]:
        # This pencil is too large for the many digits that identify an atom otherwise.
        near = [x for x in self.scalar_values if abs(float(x) - position) < SAME_POSITION * width]
        if len({self.scalar_values[x] for x in near}) == 1 and (
            mass := counted_mass(self, self.tied, position, width)
        ):
            return near[0], mass
        return super()._atom_near(position, width)

    def exact_point(self, position: Expr) -> Expr | None:
        """Return the true value behind an atom or an edge of this law, if scalars give it."""
        pairs = self.scalar_values.items()
        return next((true for own, true in pairs if _agree(own, position, 2 * self.bits)), None)

    def moment_ball(self, order: int, bits: int) -> acb:
        """Return a moment; one that is 0 by symmetry is so for the roughest approximant too."""
        rough = self.to_bits(1)
        depth = _DEEP + 2 * order * data_length(rough.pencil)
        if any(rough.moment_above(order, _ROUGH_BITS, own) for own in (_SHALLOW, depth)):
            value = self.moment_above(order, bits, _SHALLOW) or self.moment_above(
                order, bits, depth
            )
            return value[0] if value else acb(0)
        return acb(0)

    def moment_above(self, order: int, bits: int, depth: int) -> list[acb]:
        """Return −∮ z**order·S dz/(2πi), unless it is 2**depth times below its natural size."""
        circle = self._circle(order, bits + depth)
        with working_bits(bits + depth + _WIDER * order + 32):
            value = acb(-sum((x ** (order + 1) * s).real for x, s in circle) / len(circle)).mid()
            size = (abs(circle[0][0]) / 2**_WIDER) ** order
            return [value] if abs(value) > size / 2**depth else []

    @cached_property
    def _circles(self) -> dict[tuple[int, int], list[tuple[acb, acb]]]:
        return {}

    def _circle(self, order: int, bits: int) -> list[tuple[acb, acb]]:
        """Return S on the upper half of a circle that serves the moments up to this order."""
        for (own_order, own_bits), circle in list(self._circles.items()):
            if own_order >= order and own_bits >= bits:
                return circle
        system, pairs = self.dyson.system, math.ceil(order / 2 + bits / 32)
        radius = (abs(system.centre) + system.scale) * 2**_WIDER
        with working_bits(bits + _WIDER * order + 8):
            turns = ((acb(2 * k + 1) / (2 * pairs)).exp_pi_i() for k in range(pairs))
            points = progress([(turn * radius).mid() for turn in turns], "Moments")
            circle = [(x, self.dyson.precise_transform(x).mid()) for x in points]
            # The rule adds a multiple of the moment of order 2·pairs to the mass.
            mass = -sum((x * value).real for x, value in circle) / pairs
            if not abs(mass - 1) < arb(2) ** -(bits + _WIDER * order - 4):
                raise NoMomentsError(
                    f"Moments need a bounded spectrum, but that of {displayed(self.tied)} has "
                    f"long tails. Add a ridge to its inverses."
                )
        self._circles[order, bits] = circle
        return circle


_approximant = lru_cache(maxsize=8)(Approximant)


def approximant_law(tied: Matrix, bits: int, planner: Planner, atoms: Atoms = None) -> Approximant:
    return _approximant(tied, bits, planner, atoms)


def as_moments(matrix: Matrix) -> tuple[dict[complex, Matrix], int]:
    """Return self-adjoint matrices H, each under a factor c, and a k: the trace is Σ c·tr Hᵏ."""
    base, order = split_exponent(matrix)
    if is_self_adjoint(base):
        return {1: base}, order
    parts: dict[complex, Matrix] = {1 / 2: matrix + matrix.H}
    if any(x.coefficient.has(sympy.I) for x in walk(matrix) if isinstance(x, Scaled)):
        parts[1j / 2] = sympy.I * (matrix.H - matrix)
    return parts, 1


def _scalars(leaf: Matrix) -> list[Expr]:
    if isinstance(leaf, Invariant) and (atoms := leaf.law.heavy_atoms(HEAVY)):
        return list(atoms)
    return [sympy.S.One, sympy.S.NegativeOne] if isinstance(leaf, Haar) else [sympy.S.Zero]


def _agree(first: Expr, second: Expr, bits: int) -> bool:
    with working_bits(bits + 32):
        a, b = to_arb(first), to_arb(second)
        return bool(abs(a - b).mid() <= max(abs(a).mid(), abs(b).mid(), arb(b == 0)) / 2**bits)
