"""The Dyson equation in balls, at one point:

    G = (constant - left · E · right)⁻¹,    E = Φ(right · G · left).

For an inverse, `left` and `right` are the -U and V of `channels.py`, and E is σ. For a density
they are frames: the same two matrices in a better basis.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from flint import acb, acb_mat

from symrm.dyson.factors.self_energy import SelfEnergy
from symrm.dyson.linear_algebra import inverse, submatrix
from symrm.exact.balls import to_arb

Block = tuple[Sequence[int], Sequence[int]]  # rows and columns


class Coupling(NamedTuple):
    """One generator makes the block `target` of E from the block `source` of right · G · left."""

    target: Block
    source: Block
    self_energy: SelfEnergy | acb  # or a variance that multiplies the block, with no core
    core: acb_mat | None = None


@dataclass(frozen=True)
class BallEquation:
    constant: acb_mat
    left: acb_mat
    right: acb_mat

    def resolvent(self, energy: acb_mat) -> acb_mat:
        """Return G, or NaN if there is none."""
        return inverse(self.constant - self.left * energy * self.right)

    def seen(self, resolvent: acb_mat) -> acb_mat:
        return self.right * resolvent * self.left

    def responses(
        self, energy: acb_mat, couplings: Iterable[Coupling], resolvent: acb_mat | None = None
    ) -> Iterator[tuple[acb_mat, bool]]:
        """Yield each block of Φ, and whether it is in a gap. Pass the resolvent if it is known."""
        whole = None
        for target, source, self_energy, core in couplings:
            if isinstance(self_energy, acb) or self_energy.stand_in is None:
                if whole is None:
                    whole = self.seen(self.resolvent(energy) if resolvent is None else resolvent)
                seen = whole
            else:
                others = _replaced(energy, target, core * -to_arb(self_energy.stand_in))
                seen = self.seen(self.resolvent(others))
            block = submatrix(seen, *source)
            if isinstance(self_energy, acb):
                yield block * self_energy, True
            else:
                yield self_energy.in_balls(core, block, submatrix(energy, *target))


def _replaced(matrix: acb_mat, places: Block, block: acb_mat) -> acb_mat:
    result = acb_mat(matrix)
    for place, entry in zip(product(*places), block.entries(), strict=True):
        result[place] = entry
    return result
