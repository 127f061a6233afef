"""The blocks of Σ c σⁱ wʲ, for block triangular matrices σ and w."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from symrm.dyson.channels import ChannelGroup
from symrm.exact import sparse
from symrm.exact.fields import Element
from symrm.exact.sparse import Rows

LiftedRelation = Mapping[tuple[int, int], Element]  # a `Relation` with its coefficients in a field


def residual(
    relation: LiftedRelation, left: ChannelGroup, right: ChannelGroup, sigma: Rows, w: Rows
) -> Rows:
    """Return one block, if no group lies between the two."""
    row = ResidualRow(relation, left, sigma, w)
    return row.totals[0] if right == left else row.block(right, sigma, w)


class ResidualRow:
    """One block row of the sum, from left to right, by Horner's scheme.

    It keeps the same row of the powers σⁱ and of the partial sums Tⱼ = Tⱼ₊₁·w + Σᵢ cᵢⱼ σⁱ, of which
    T₀ is the whole. A further block of each then costs one row times one column.
    """

    def __init__(self, relation: LiftedRelation, left: ChannelGroup, sigma: Rows, w: Rows) -> None:
        self._terms: dict[int, list[tuple[int, Element]]] = defaultdict(list)
        for (i, j), coefficient in relation.items():
            self._terms[j].append((i, coefficient))
        self._powers: list[Rows] = [{} for _ in range(max(i for i, _ in relation) + 1)]
        self.totals: list[Rows] = [{} for _ in range(max(self._terms) + 2)]
        self.groups: set[ChannelGroup] = set()
        self._channels: list[int] = []
        self._keep(left, sigma, w, {channel: {channel: 1} for channel in left.channels})

    def extend(self, group: ChannelGroup, sigma: Rows, w: Rows) -> None:
        """Take in the next block column, whose σ and w are final."""
        self._keep(group, sigma, w, {})

    def block(self, group: ChannelGroup, sigma: Rows, w: Rows, more_w: Rows | None = None) -> Rows:
        """Return the block of the sum in the next block column, with `more_w` added to w there."""
        return self._column(group, sigma, w, {}, more_w or {})[1][0]

    def _keep(self, group: ChannelGroup, sigma: Rows, w: Rows, identity: Rows) -> None:
        for rows, blocks in zip(
            (self._powers, self.totals), self._column(group, sigma, w, identity, {}), strict=True
        ):
            for row, block in zip(rows, blocks, strict=True):
                sparse.add_to(row, block)
        self.groups.add(group)
        self._channels += group.channels

    def _column(
        self, group: ChannelGroup, sigma: Rows, w: Rows, identity: Rows, more_w: Rows
    ) -> tuple[list[Rows], list[Rows]]:
        """Return one block of each power and of each partial sum; `identity` is that of σ⁰."""
        rows = [*self._channels, *group.channels]
        sigma, w = _entries(sigma, rows, group.channels), _entries(w, rows, group.channels)
        sparse.add_to(w, more_w)
        powers = [identity]
        for before in self._powers[:-1]:
            powers.append(_times(before, powers[-1], sigma))
        totals: list[Rows] = [{}]
        for j in reversed(range(len(self.totals) - 1)):
            totals.append(total := _times(self.totals[j + 1], totals[-1], w))
            for i, coefficient in self._terms[j]:
                sparse.add_to(total, powers[i], coefficient)
        return powers, totals[::-1]


def _times(before: Rows, block: Rows, column: Rows) -> Rows:
    """Return a block row, given as its earlier blocks and its last, times a block column."""
    return sparse.add_to(sparse.product(before, column), sparse.product(block, column))


def _entries(matrix: Rows, rows: Iterable[int], cols: Sequence[int]) -> Rows:
    """Return a few columns of a matrix, without a pass through its long rows."""
    parts = ((i, {j: matrix[i][j] for j in cols if j in matrix[i]}) for i in rows if i in matrix)
    return {i: part for i, part in parts if part}
