"""The Dyson equation over any field, or over balls, given w and σ inside the diagonal blocks.

Above the diagonal of a block triangular pencil it is linear, and is solved by back substitution.
"""

from collections import defaultdict
from collections.abc import Mapping
from itertools import product

import sympy

from symrm.dyson.channels import ChannelGroup, Channels
from symrm.dyson.equations.residuals import LiftedRelation, ResidualRow, residual
from symrm.dyson.factors.factor import Generator
from symrm.dyson.pencils.reduction import as_rows
from symrm.exact import sparse
from symrm.exact.fields import Element, Lift
from symrm.exact.sparse import Rows
from symrm.progress import progress

_Pair = tuple[ChannelGroup, ChannelGroup]


class SparseEquation:
    """The two linear maps of the Dyson equation, σ ↦ U σ V and G ↦ -V G U, on sparse matrices."""

    def __init__(self, channels: Channels, lift: Lift) -> None:
        self.constant = as_rows(channels.pencil.constant, lift)
        self.variances = {
            x: lift(v) for x in channels.pencil.stacked if (v := x.variance) is not None
        }
        #: For each layer: U by columns, V by rows, and V times the shares.
        self.layers = []
        for u, v, shares in channels.layers:
            rows = as_rows(v, lift)
            weighted = {
                c: row if shares[c] == 1 else sparse.accumulate({}, row, lift(shares[c]))
                for c, row in rows.items()
            }
            self.layers.append((sparse.transposed(as_rows(u, lift)), rows, weighted))

    def energy(self, sigma: Rows) -> Rows:
        """Return U σ V."""
        energy: Rows = {}
        for columns, v, _ in self.layers:
            u = sparse.transposed({c: columns[c] for c in sigma if c in columns})
            sparse.add_to(energy, sparse.product(u, sigma, v))
        return energy

    def seen(self, pairs: list[_Pair], g: Rows) -> Rows:
        """Return some blocks of w."""
        w: Rows = {}
        for (left, right), (columns, _, weighted) in product(pairs, self.layers):
            v = {c: weighted[c] for c in left.channels if c in weighted}
            u = sparse.transposed({c: columns[c] for c in right.channels if c in columns})
            sparse.add_to(w, sparse.product(v, g, u), -1)
        return w


class BackSubstitution(SparseEquation):
    """Finds G = (K + U σ V)⁻¹ one block at a time. A generator has a variance or a relation."""

    def __init__(
        self, channels: Channels, lift: Lift, relations: Mapping[Generator, LiftedRelation]
    ) -> None:
        super().__init__(channels, lift)
        self.relations, self._one = relations, lift(sympy.S.One)
        self._blocks, self._groups = channels.blocks, (groups := channels.groups)
        self._in_order: dict[Generator, list[ChannelGroup]] = defaultdict(list)
        for group in sorted(groups, key=lambda group: (group.head, group.tail)):
            self._in_order[group.generator].append(group)
        # Pairs of groups, by the block of the self-energy that they give and by that of G they see.
        self._giving: dict[tuple[int, int], list[_Pair]] = defaultdict(list)
        self._seeing: dict[tuple[int, int], list[_Pair]] = defaultdict(list)
        partners = {x: x.adjoint for x in channels.pencil.stacked}
        for left, right in product(groups, groups):
            if left.tail <= right.head and right.generator == partners[left.generator]:
                self._giving[left.head, right.tail].append((left, right))
                self._seeing[left.tail, right.head].append((left, right))

    def core_image(self, block: int, w: Rows, sigma: Rows) -> Rows:
        """Return the w that these values inside one diagonal block give back."""
        inverse = self.core_inverse(block, w, sigma)
        return self.seen(self._giving[block, block], inverse)

    def core_inverse(self, block: int, w: Rows, sigma: Rows) -> Rows:
        """Return one diagonal block of G."""
        rows = self._blocks[block]
        own: Rows = {}
        for left, right in self._giving[block, block]:
            variance = self.variances.get(left.generator)
            part = sparse.submatrix(sigma if variance is None else w, left.channels, right.channels)
            sparse.add_to(own, part, variance)
        matrix = sparse.add_to(sparse.submatrix(self.constant, rows, rows), self.energy(own))
        return sparse.inverse(matrix, rows)

    def solve(self, w: Rows, sigma: Rows, means: Mapping[Generator, Element]) -> Rows:
        """Return G; `means` has those of the generators outside the diagonal blocks."""
        self._cores = [self.core_inverse(block, w, sigma) for block in range(len(self._blocks))]
        self._w, self._sigma = w, sigma
        self._rows: dict[ChannelGroup, ResidualRow] = {}
        loose = (g for g in self._groups if not g.is_inside and means.get(g.generator))
        diagonal = {c: {c: means[group.generator]} for group in loose for c in group.channels}
        sparse.add_to(sigma, diagonal)
        self._matrix = sparse.add_to(self.energy(diagonal), self.constant)
        g: Rows = {}
        for last, core in enumerate(progress(self._cores, "Trace")):
            outside = [p for p in self._seeing[last, last] if p not in self._giving[last, last]]
            sparse.add_to(w, self.seen(outside, core))
            column = dict(core)
            for first in reversed(range(last)):
                column |= self._block(first, last, column)
            sparse.add_to(g, column)
        return g

    def _block(self, first: int, last: int, column: Rows) -> Rows:
        """Return a block of G, given the blocks below it and to its left."""

        def current() -> Rows:
            rows = {i: self._matrix[i] for i in self._blocks[first] if i in self._matrix}
            return sparse.add_to(
                {}, sparse.product(self._cores[first], sparse.product(rows, column)), -1
            )

        # Only a pair with both groups inside cores sees this very block, and it needs the others.
        rounds: list[list[_Pair]] = [[], [], []]
        for pair in self._giving[first, last]:
            rounds[sum(group.is_inside for group in pair)].append(pair)
        self._settle(rounds[0], {})
        self._settle(rounds[1], {})
        block = current()
        if rounds[2]:
            found = self._settle(rounds[2], self.seen(rounds[2], block))
            change = sparse.product(self._cores[first], self.energy(found), self._cores[last])
            sparse.add_to(block, change, -1)
        sparse.add_to(self._w, self.seen(self._seeing[first, last], block))
        return block

    def _settle(self, pairs: list[_Pair], seen: Rows) -> Rows:
        """Solve for σ on some pairs. `seen` is the part of their w that does not depend on it."""
        errors = self._errors(pairs, self._sigma, seen, whole=True)
        if not errors:
            return {}
        places = [p for left, right in pairs for p in product(left.channels, right.channels)]
        left, right = pairs[0]
        feeds_back = left.is_inside and right.is_inside
        jacobian = {}
        for i, j in places:
            unit, change = {i: {j: self._one}}, {}
            if feeds_back:
                moved = sparse.product(
                    self._cores[left.head], self.energy(unit), self._cores[right.tail]
                )
                change = sparse.add_to({}, self.seen(pairs, moved), -1)
            jacobian[i, j] = self._errors(pairs, unit, change, whole=False)
        found: Rows = {}
        for (i, j), value in sparse.times(errors, sparse.inverse(jacobian, places)).items():
            found.setdefault(i, {})[j] = -value
        sparse.add_to(self._sigma, found)
        sparse.add_to(self._matrix, self.energy(found))
        return found

    def _errors(self, pairs: list[_Pair], sigma: Rows, seen: Rows, *, whole: bool) -> sparse.Vector:
        """Return the errors in the equations for σ, or their part linear in the arguments."""
        errors: sparse.Vector = {}
        for left, right in pairs:
            sides = left.channels, right.channels
            own_sigma, own_w = sparse.submatrix(sigma, *sides), sparse.submatrix(seen, *sides)
            error = self._error(left, right, own_sigma, own_w, whole=whole)
            errors |= {(i, j): value for i, row in error.items() for j, value in row.items()}
        return errors

    def _error(
        self, left: ChannelGroup, right: ChannelGroup, sigma: Rows, w: Rows, *, whole: bool
    ) -> Rows:
        """Return those of one pair, given its own blocks of the arguments, which it may change."""
        if left.generator in self.variances:
            if whole:
                sparse.add_to(w, sparse.submatrix(self._w, left.channels, right.channels))
            return sparse.add_to(sigma, w, -self.variances[left.generator])
        if whole:
            return self._row(left, right).block(right, self._sigma, self._w, w)
        for group in left, right:
            diagonal = group.channels, group.channels
            sparse.add_to(sigma, sparse.submatrix(self._sigma, *diagonal))
            sparse.add_to(w, sparse.submatrix(self._w, *diagonal))
        return residual(self.relations[left.generator], left, right, sigma, w)

    def _row(self, left: ChannelGroup, right: ChannelGroup) -> ResidualRow:
        """Return the row of one group's relation, with all the columns before another group's."""
        if left not in self._rows:
            relation = self.relations[left.generator]
            self._rows[left] = ResidualRow(relation, left, self._sigma, self._w)
        row = self._rows[left]
        for group in self._in_order[left.generator]:
            is_between = left.tail <= group.head and group.tail <= right.head and group != right
            if is_between and group not in row.groups:
                row.extend(group, self._sigma, self._w)
        return row
