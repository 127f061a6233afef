"""The Dyson equation of a block triangular pencil above its diagonal, where it is linear."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import product

import sympy

from symrm.dyson.channels import Group, Layer
from symrm.dyson.pencils.pencil import Letter, Pencil
from symrm.dyson.pencils.reduction import as_rows
from symrm.exact import sparse
from symrm.exact.fields import Element, Lift
from symrm.exact.sparse import Rows
from symrm.progress import progress

Relation = Mapping[tuple[int, int], Element]  # Σ c σⁱ wʲ = 0, as {(i, j): c}
_Pair = tuple[Group, Group]


def diagonal_blocks(pencil: Pencil) -> list[list[int]]:
    """Return the rows of each diagonal block, in an order that makes the pencil triangular."""
    import networkx

    graph = networkx.DiGraph()
    graph.add_nodes_from(range(pencil.size))
    graph.add_edges_from(position for entries in pencil.matrices for position in entries)
    blocks = networkx.condensation(graph)
    return [sorted(blocks.nodes[k]["members"]) for k in networkx.topological_sort(blocks)]


def residual(relation: Relation, left: Group, right: Group, sigma: Rows, w: Rows) -> Rows:
    """Return one block of Σ c σⁱ wʲ."""
    by_power_of_w: dict[int, Rows] = defaultdict(dict)
    power: Rows = {channel: {channel: 1} for channel in left.channels}
    for degree in range(max(i for i, _ in relation) + 1):
        power = sparse.product(power, sigma) if degree else power
        for (i, j), coefficient in relation.items():
            if i == degree:
                sparse.add_to(by_power_of_w[j], power, coefficient)
    total: Rows = {}
    for j in range(max(by_power_of_w), -1, -1):
        total = sparse.add_to(sparse.product(total, w), by_power_of_w[j])
    return sparse.submatrix(total, left.channels, right.channels)


class BackSubstitution:
    """Finds G = (K + U σ V)⁻¹ one block at a time, given w and σ inside the diagonal blocks."""

    def __init__(
        self,
        lift: Lift,
        blocks: list[list[int]],
        groups: list[Group],
        relations: Mapping[Letter, Relation],
        constant: Rows,
        layers: list[Layer],
    ) -> None:
        self.relations, self._one = relations, lift(sympy.S.One)
        self._blocks, self._groups = blocks, groups
        self._constant = constant
        self._layers = [
            (sparse.transposed(as_rows(u, lift)), as_rows(v, lift), as_rows(weighted, lift))
            for u, v, weighted in layers
        ]
        self._variances = {group.letter: lift(group.variance) for group in groups}
        # Pairs of groups, by the block of the self-energy that they give and by that of G they see.
        self._giving: dict[tuple[int, int], list[_Pair]] = defaultdict(list)
        self._seeing: dict[tuple[int, int], list[_Pair]] = defaultdict(list)
        partners = {letter: letter.adjoint for letter in self._variances}
        for left, right in product(groups, groups):
            if left.tail <= right.head and right.letter == partners[left.letter]:
                self._giving[left.head, right.tail].append((left, right))
                self._seeing[left.tail, right.head].append((left, right))

    def core_image(self, block: int, w: Rows, sigma: Rows) -> Rows:
        """Return the w that these values inside one diagonal block give back."""
        inverse = self.core_inverse(block, w, sigma)
        return self._seen(self._giving[block, block], inverse)

    def core_inverse(self, block: int, w: Rows, sigma: Rows) -> Rows:
        """Return one diagonal block of G."""
        rows = self._blocks[block]
        own: Rows = {}
        for left, right in self._giving[block, block]:
            source = w if left.letter.law is None else sigma
            part = sparse.submatrix(source, left.channels, right.channels)
            sparse.add_to(own, part, self._variances[left.letter])
        matrix = sparse.add_to(sparse.submatrix(self._constant, rows, rows), self._energy(own))
        return sparse.inverse(matrix, rows)

    def _energy(self, sigma: Rows) -> Rows:
        energy: Rows = {}
        for columns, v, _ in self._layers:
            u = sparse.transposed({c: columns[c] for c in sigma if c in columns})
            sparse.add_to(energy, sparse.product(u, sigma, v))
        return energy

    def _seen(self, pairs: list[_Pair], g: Rows) -> Rows:
        w: Rows = {}
        for (left, right), (columns, _, weighted) in product(pairs, self._layers):
            v = {c: weighted[c] for c in left.channels if c in weighted}
            u = sparse.transposed({c: columns[c] for c in right.channels if c in columns})
            sparse.add_to(w, sparse.product(v, g, u), -1)
        return w

    def solve(self, w: Rows, sigma: Rows, means: Mapping[Letter, Element]) -> Rows:
        """Return G; `means` has the mean of each law that occurs outside the diagonal blocks."""
        self._cores = [self.core_inverse(block, w, sigma) for block in range(len(self._blocks))]
        self._w, self._sigma = w, sigma
        loose = (g for g in self._groups if g.head != g.tail and means.get(g.letter))
        diagonal = {c: {c: means[group.letter]} for group in loose for c in group.channels}
        sparse.add_to(sigma, diagonal)
        self._matrix = sparse.add_to(self._energy(diagonal), self._constant)
        g: Rows = {}
        for last, core in enumerate(progress(self._cores, "Trace")):
            outside = [p for p in self._seeing[last, last] if p not in self._giving[last, last]]
            sparse.add_to(w, self._seen(outside, core))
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
            rounds[sum(group.head == group.tail for group in pair)].append(pair)
        self._settle(rounds[0], {})
        self._settle(rounds[1], {})
        block = current()
        if rounds[2]:
            found = self._settle(rounds[2], self._seen(rounds[2], block))
            change = sparse.product(self._cores[first], self._energy(found), self._cores[last])
            sparse.add_to(block, change, -1)
        sparse.add_to(self._w, self._seen(self._seeing[first, last], block))
        return block

    def _settle(self, pairs: list[_Pair], seen: Rows) -> Rows:
        """Solve for σ on some pairs. `seen` is the part of their w that does not depend on it."""
        errors = self._errors(pairs, self._sigma, seen, whole=True)
        if not errors:
            return {}
        places = [p for left, right in pairs for p in product(left.channels, right.channels)]
        left, right = pairs[0]
        feeds_back = left.head == left.tail and right.head == right.tail
        jacobian = {}
        for i, j in places:
            unit, change = {i: {j: self._one}}, {}
            if feeds_back:
                moved = sparse.product(
                    self._cores[left.head], self._energy(unit), self._cores[right.tail]
                )
                change = sparse.add_to({}, self._seen(pairs, moved), -1)
            jacobian[i, j] = self._errors(pairs, unit, change, whole=False)
        found: Rows = {}
        for (i, j), value in sparse.times(errors, sparse.inverse(jacobian, places)).items():
            found.setdefault(i, {})[j] = -value
        sparse.add_to(self._sigma, found)
        sparse.add_to(self._matrix, self._energy(found))
        return found

    def _errors(self, pairs: list[_Pair], sigma: Rows, seen: Rows, *, whole: bool) -> sparse.Vector:
        """Return the errors in the equations for σ, or their part linear in the arguments."""
        errors: sparse.Vector = {}
        for left, right in pairs:
            sides = left.channels, right.channels
            own_sigma, own_w = sparse.submatrix(sigma, *sides), sparse.submatrix(seen, *sides)
            if left.letter.law is None:
                if whole:
                    sparse.add_to(own_w, sparse.submatrix(self._w, *sides))
                error = sparse.add_to(own_sigma, own_w, -self._variances[left.letter])
            else:
                between = (
                    g.channels
                    for g in self._groups
                    if whole
                    and g.letter == left.letter
                    and left.tail <= g.head
                    and g.tail <= right.head
                )
                kept = {*left.channels, *right.channels}.union(*between)
                sparse.add_to(own_sigma, sparse.submatrix(self._sigma, kept, kept))
                known = sparse.submatrix(self._w, kept, kept)
                if not whole:
                    sparse.add_to(known, sparse.submatrix(known, *sides), -1)
                sparse.add_to(own_w, known)
                error = residual(self.relations[left.letter], left, right, own_sigma, own_w)
            errors |= {(i, j): value for i, row in error.items() for j, value in row.items()}
        return errors
