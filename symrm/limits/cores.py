"""The diagonal blocks of a block triangular pencil, and the numerical solution in each."""

from collections.abc import Hashable, Mapping
from functools import reduce
from itertools import product
from operator import add
from typing import Any

import sympy
from flint import acb, acb_mat

from symrm.exact import sparse
from symrm.exact.balls import to_acb
from symrm.exact.state import working_bits
from symrm.limits.channels import Group, find_channels
from symrm.limits.dyson_layout import adjoint
from symrm.limits.dyson_letters import identity
from symrm.limits.pencil import Entries, Letter, Pencil
from symrm.limits.triangular import diagonal_blocks
from symrm.limits.witness import (
    Sample,
    at_sample,
    letter_at,
    solve_inverse,
)

# Which matrix ("w" or "σ"), and the row and the column of the entry.
Place = tuple[str, int, int]


class Cores:
    """A pencil with its diagonal blocks and its channels. Equal blocks are solved once."""

    def __init__(self, pencil: Pencil) -> None:
        self.pencil, self.blocks = pencil, diagonal_blocks(pencil)
        block_of = {row: k for k, rows in enumerate(self.blocks) for row in rows}
        self.groups, self.layers = find_channels(pencil, block_of)
        self._cores = {block: self._core(block) for block in range(len(self.blocks))}

    @property
    def distinct(self) -> list[int]:
        """The first block of each kind."""
        return sorted({key: block for block, (key, _) in reversed(self._cores.items())}.values())

    def groups_in(self, block: int) -> list[Group]:
        return [group for group in self.groups if group.head == group.tail == block]

    def _core(self, block: int) -> tuple[Hashable, Pencil]:
        """Return a diagonal block, and a key that equal blocks share."""
        number = {row: k for k, row in enumerate(self.blocks[block])}

        def inside(entries: Entries) -> Entries:
            pairs = product(number, number)
            return {(number[i], number[j]): entries[i, j] for i, j in pairs if (i, j) in entries}

        letters = {x: own for x, a in self.pencil.coefficients.items() if (own := inside(a))}
        sizes = tuple(self.pencil.sizes[row] for row in number)
        core = Pencil(sizes, 0, inside(self.pencil.constant), letters)
        return (sizes, *letters, *(tuple(entries.items()) for entries in core.matrices)), core

    def solve(self, sample: Sample, bits: int) -> tuple[dict[Place, acb], dict[int, acb_mat]]:
        """Return w and σ inside the cores, and G for one core of each kind."""
        values: dict[Place, acb] = {}
        solved, inverses = {}, {}
        with working_bits(bits):
            for block, (key, core) in self._cores.items():
                if not core.coefficients:
                    continue
                if key not in solved:
                    solved[key] = solve_inverse(at_sample(core, sample))
                    inverses[block] = solved[key][0]
                (g, energies), rows = solved[key], self.blocks[block]
                groups = self.groups_in(block)
                for left, right in product(groups, groups):
                    if right.letter == left.letter.adjoint:
                        found = self._pair(left, right, rows, g, energies, sample)
                        for name, matrix in found.items():
                            places = product([name], left.channels, right.channels)
                            values |= dict(zip(places, matrix.mid().entries(), strict=True))
        return values, inverses

    def _pair(
        self,
        left: Group,
        right: Group,
        rows: list[int],
        g: acb_mat,
        energies: Mapping[Letter, acb_mat],
        sample: Sample,
    ) -> dict[str, acb_mat]:
        """Return w, and σ for a letter with a law, between two groups of one core."""
        layers = self.layers[: len(left.letter.shares)]
        us = [_balls(layer.u, rows, right.channels, sample) for layer in layers]
        weighted = (_balls(layer.weighted, left.channels, rows, sample) for layer in layers)
        found = {"w": -reduce(add, (v * g * u for v, u in zip(weighted, us, strict=True)))}
        if left.letter.law is not None:
            # Block (i, j) of the letter has the self-energy Uᵢ σ Vⱼ.
            letter = letter_at(left.letter, sample)
            vs = [_balls(layer.v, left.channels, rows, sample) for layer in layers]
            pairs = product(enumerate(us), enumerate(vs))
            terms = (
                adjoint(u) * energies[letter.block(i, j)] * adjoint(v) for (i, u), (j, v) in pairs
            )
            before, after = _gram_inverse(us), _gram_inverse(list(map(adjoint, vs)))
            found["σ"] = before * reduce(add, terms) * after
        return found


def split_places(entries: Mapping[Place, Any]) -> tuple[sparse.Rows, sparse.Rows]:
    """Return w and σ as sparse matrices."""
    matrices: dict[str, sparse.Rows] = {"w": {}, "σ": {}}
    for (name, i, j), value in entries.items():
        matrices[name].setdefault(i, {})[j] = value
    return matrices["w"], matrices["σ"]


def _balls(
    entries: Entries, rows: list[int] | range, cols: list[int] | range, sample: Sample
) -> acb_mat:
    zero = sympy.S.Zero
    return acb_mat(
        [[to_acb(entries.get((i, j), zero).xreplace(sample)) for j in cols] for i in rows]
    )


def _gram_inverse(matrices: list[acb_mat]) -> acb_mat:
    gram = reduce(add, (adjoint(matrix) * matrix for matrix in matrices))
    return gram.solve(identity(gram.nrows()), algorithm="approx")
