"""The Dyson equation in balls, at one point:

    G = (constant - left · E · right)⁻¹,    E = Φ(right · G · left).

For an inverse, `left` and `right` are the -U and V of `channels.py`, and E is σ. For a density
they are frames: the same two matrices in a better basis.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from flint import acb_mat

from symrm.dyson.factors.self_energy import SelfEnergy
from symrm.dyson.linear_algebra import inverse, solved, submatrix
from symrm.exact.balls import to_arb

Block = tuple[Sequence[int], Sequence[int]]  # rows and columns


class Coupling(NamedTuple):
    """One generator makes the block `target` of E from the block `source` of right · G · left."""

    target: Block
    source: Block
    self_energy: SelfEnergy
    core: acb_mat


@dataclass(frozen=True)
class BallEquation:
    constant: acb_mat
    left: acb_mat
    right: acb_mat

    def _pencil(self, energy: acb_mat) -> acb_mat:
        return self.constant - self.left * energy * self.right

    def resolvent(self, energy: acb_mat) -> acb_mat:
        """Return G, or NaN if there is none."""
        return inverse(self._pencil(energy))

    def seen(self, energy: acb_mat) -> acb_mat:
        """Return right · G · left."""
        return self.right * solved(self._pencil(energy), self.left)

    def seen_by(self, coupling: Coupling, energy: acb_mat, seen: acb_mat | None = None) -> acb_mat:
        """Return the same for a generator's cavity, if it has one. Pass `seen` if it is at hand."""
        target, _, self_energy, core = coupling
        if self_energy.stand_in is not None:
            return self.seen(_replaced(energy, target, core * -to_arb(self_energy.stand_in)))
        return self.seen(energy) if seen is None else seen

    def response(
        self, coupling: Coupling, energy: acb_mat, seen: acb_mat | None = None
    ) -> tuple[acb_mat, bool]:
        """Return one block of Φ, and whether it is in a gap."""
        target, source, self_energy, core = coupling
        block = submatrix(self.seen_by(coupling, energy, seen), *source)
        return self_energy.in_balls(core, block, submatrix(energy, *target))


def _replaced(matrix: acb_mat, places: Block, block: acb_mat) -> acb_mat:
    result = acb_mat(matrix)
    for place, entry in zip(product(*places), block.entries(), strict=True):
        result[place] = entry
    return result
