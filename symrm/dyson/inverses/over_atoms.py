"""Back substitution with one matrix left untraced, at each of its eigenvalues.

A matrix A that occurs in k places has a self-energy between each two of them. But the Dyson
equation also holds over the functions of A: with a ⊗ A kept in the constant,

    G(t) = (K + t·a + U σ V)⁻¹,    w = -V (Σ p G(t)) U,

for the masses p at t, and only the other generators have self-energies. Where those are fresh data
that occur in few places each, the work is linear in k. A quadrature rule stands for a density.
"""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from flint import acb, arb

from symrm.dyson.channels import Channels
from symrm.dyson.equations.residuals import LiftedRelation
from symrm.dyson.equations.triangular import BackSubstitution, Pair
from symrm.dyson.examples import Values, balls_at
from symrm.dyson.factors.factor import Generator
from symrm.dyson.inverses.grids import Batch
from symrm.dyson.pencils.pencil import Entries
from symrm.exact import sparse
from symrm.exact.balls import to_arb
from symrm.exact.sparse import Rows
from symrm.exact.state import working_bits
from symrm.laws import Discrete, Law
from symrm.spectra.density_integrals import density_rule

_FEW_PLACES = 4  # up to so many, the pairs cost less than arrays do
_SHORT_TERMS = 9  # about so many has a short equation
_DENSITY_ATOMS = 1000  # the rules for a density cost about as much as so many atoms


class Untraced(NamedTuple):
    """A generator, with the step and the precision of the rule for its density, if it has one."""

    generator: Generator
    step: float = 0
    bits: int = 0


def best_untraced(channels: Channels) -> Generator | None:
    """Return the generator that it pays most to leave untraced.

    Its k places cost as much as k³ atoms, if the other generators occur twice. Each atom costs more
    with the square of the places of the busiest of those. Inside an inverse, a law without a short
    equation gets one of degree k, whose k² terms make its places dearer still.
    """
    inside = {x.generator for x in channels.groups if x.is_inside}
    counts = Counter(x.generator for x in channels.groups).most_common()
    for index, (generator, places) in enumerate(counts):
        law = generator.factor.law
        if law is None or len(generator.factor.shares) > 1 or places <= _FEW_PLACES:
            continue
        busiest = max((count for k, (_, count) in enumerate(counts) if k != index), default=0)
        most_atoms = places**3 / max(busiest / 2, 1) ** 2
        if generator in inside and not generator.factor.has_short_relation:
            most_atoms *= places**2 / _SHORT_TERMS
        if isinstance(law, Discrete):
            if law.size <= most_atoms:
                return generator
        elif most_atoms >= _DENSITY_ATOMS and not law.free_symbols and law.spectrum.has_digits:
            return generator
    return None


@lru_cache(maxsize=8)
def _density_rule(law: Law, step: float, bits: int) -> list[tuple[arb, arb]]:
    with working_bits(bits):
        return density_rule(law.spectrum, law.table.centre_and_width[1], step, bits)


def _batch(*values: Any) -> Batch:
    return np.array(values, object).view(Batch)


def _batches(matrix: Mapping[Any, Mapping[Any, acb]]) -> Rows:
    return {i: {j: _batch(x) for j, x in row.items()} for i, row in matrix.items()}


class OverAtoms(BackSubstitution):
    """Each entry is an array of balls, with one for each atom if it depends on t."""

    def __init__(
        self,
        channels: Channels,
        example: Values,
        relations: Mapping[Generator, LiftedRelation],
        untraced: Untraced,
    ) -> None:
        lift, generator = balls_at(example), untraced.generator
        super().__init__(channels, lambda x: _batch(lift(x)), _batches(relations), generator)
        law = generator.at(example).factor.law
        assert law is not None
        rule = [(to_arb(point), to_arb(mass)) for point, mass in law.exact_atoms.items()]
        rule += _density_rule(law, untraced.step, untraced.bits) if untraced.step else []
        points, self._masses = (_batch(*map(acb, x)) for x in zip(*rule, strict=True))
        for (i, j), value in channels.pencil.stacked[generator].items():
            sparse.add_to(self.constant, {i: {j: points}}, lift(value))

    def _mean(self, entry: Batch) -> Batch:
        return entry if len(entry) == 1 else (entry * self._masses).sum(keepdims=True)

    def seen(self, pairs: list[Pair], g: Rows) -> Rows:
        blocks = super().seen(pairs, g).items()
        return {i: {j: self._mean(x) for j, x in row.items()} for i, row in blocks}

    def trace(self, target: Entries, w: Rows, sigma: Rows, means: Mapping[Generator, acb]) -> acb:
        """Take and return plain balls."""
        lifted = {generator: _batch(mean) for generator, mean in means.items()}
        return self._mean(super().trace(target, _batches(w), _batches(sigma), lifted))[0]
