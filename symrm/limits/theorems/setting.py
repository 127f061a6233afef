"""From expressions to the graphs of their pencils, and from pieces of those back to expressions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import count, pairwise

import sympy
from sympy import Expr, Symbol

from symrm.dyson.fixed.graph import Graph
from symrm.dyson.fixed.words import expanded
from symrm.dyson.pencils.letters import in_basic_ensembles
from symrm.exact.state import cached_property
from symrm.exact.symbols import n
from symrm.limits.fixed.model import Bindings, Model, is_random, with_letters
from symrm.limits.rewriting import holds, replaced, rewritten
from symrm.limits.scaling import displayed, limit_expressions, order_in_n
from symrm.matrices.ensembles import Gaussian, Haar, Invariant, Isometry, Letter, Wishart, leaves
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    Product,
    Scaled,
    Sum,
    Zero,
    fold,
    multiply,
    scale,
    split_coefficient,
    walk,
)
from symrm.matrices.fixed import Fixed
from symrm.matrices.scalars import rounded_size


@dataclass
class Placement:
    """factor·node between some rows and columns of a pencil, and the rows that it added."""

    node: Matrix
    rows: range
    cols: range
    factor: Expr
    inner: range = range(0)
    parts: list[Placement] = field(default_factory=list)


class WrittenGraph(Graph):
    """A graph that remembers where each piece of its expression lies.

    Attributes
    ----------
    placements : list of Placement
    """

    def __init__(self, matrix: Matrix) -> None:
        self.placements: list[Placement] = []
        super().__init__(matrix)

    def place(self, node: Matrix, rows: range, cols: range, factor: Expr) -> None:
        own, outer, start = Placement(node, rows, cols, factor), self.placements, len(self.sizes)
        self.placements = own.parts
        super().place(node, rows, cols, factor)
        own.inner, self.placements = range(start, len(self.sizes)), outer
        outer.append(own)

    @property
    def repeats_haar(self) -> bool:
        """Whether an edge of a Haar matrix has several partners in one inverse."""
        inner = (pair for (a, b), pairs in self.stages.items() if a == b for pair in pairs)
        counts = Counter(e for e, _ in inner if e.generator.variance is None)
        return any(count > 1 for count in counts.values())

    def scalars(self) -> Iterator[Expr]:
        """Yield the numbers and formulas that its equations are made of."""
        yield from self.sizes
        yield from filter(None, self.variances.values())
        yield from (edge.weight for edge in self.edges)
        pending = [entry for row in self.fixed.values() for entry in row.values()]
        for polynomial in pending:
            yield from polynomial.values()
            for node in walk(*(base for word in polynomial for base, _ in word)):
                yield from (size.xreplace({n: sympy.S.One}) for size in node.shape)
                yield from expanded(node).values()


def _terms(matrix: Matrix) -> list[Matrix]:
    """Multiply out the sums that stand outside two inverses, so that each trace is seen alone."""
    coefficient, rest = split_coefficient(matrix)
    if holds(rest, Inverse) and isinstance(rest, Sum):
        return [scale(coefficient, x) for term in rest.terms for x in _terms(term)]
    factors = rest.factors if isinstance(rest, Product) else ()
    places = [k for k, x in enumerate(factors) if holds(x, Inverse)]
    for k, factor in enumerate(factors if len(places) > 1 else ()):
        if isinstance(factor, Sum) and not places[0] <= k <= places[-1]:
            products = (multiply(*factors[:k], x, *factors[k + 1 :]) for x in factor.terms)
            return [scale(coefficient, x) for own in products for x in _terms(own)]
    return [matrix]


def _pieces_between(term: Matrix) -> tuple[Matrix, Matrix, Matrix, Matrix] | None:
    """Return A, R, B and R′ if a term has the trace of A·R·B·R′, for two random inverses."""
    rest = split_coefficient(term)[1]
    factors = rest.factors if isinstance(rest, Product) else ()
    places = [k for k, x in enumerate(factors) if holds(x, Inverse) and is_random(x)]
    if len(places) != 2 or not all(isinstance(factors[k], Inverse) for k in places):
        return None
    i, j = places
    outer = multiply(Identity(factors[j].shape[0]), *factors[j + 1 :], *factors[:i])
    inner = multiply(Identity(factors[i].shape[0]), *factors[i + 1 : j])
    return outer, factors[i], inner, factors[j]


def _turned(terms: list[Matrix]) -> list[Matrix]:
    """Write tr A·R·B·R′ as tr B·R′·A·R, if A is fixed and B is random or in fewer terms.

    Each matrix between two resolvents has linear unknowns of its own, and the one outside has none.
    """
    pieces = [_pieces_between(term) for term in terms]
    uses = Counter(x for own in pieces if own for x in {own[0], own[2]})

    def turned(term: Matrix, outer: Matrix, left: Matrix, inner: Matrix, right: Matrix) -> Matrix:
        is_better = not is_random(outer) and (is_random(inner) or uses[outer] > uses[inner])
        if not (is_better and term.shape == left.shape == right.shape):
            return term
        return scale(split_coefficient(term)[0], multiply(inner, right, outer, left))

    return [turned(term, *own) if own else term for term, own in zip(terms, pieces, strict=True)]


class Setting:
    """Some expressions as graphs, in which invariant matrices count as fixed ones.

    A deterministic equivalent holds for any fixed matrices, so also for those in random position.
    Those that are `rotated` are written U·A·U*, which tells that they are free from the others.

    Attributes
    ----------
    graphs, owners : list
        A graph for each term, and the number of the expression that it belongs to.
    ridges : list
        A symbol for each constant that is added to a random matrix under an inverse.
    constants : dict
        What those stand for that are not the user's own, and 1 for each factor of a size.
    halves : dict
        For a Gaussian matrix Z that `written` has made, the Wishart matrix Z·Z*/samples.
    """

    def __init__(
        self,
        matrices: Sequence[Matrix],
        bindings: Bindings,
        is_traced: bool,
        rotated: Collection[str] = (),
    ) -> None:
        self.matrices, self.letters = tuple(matrices), dict[str, Matrix](leaves(*matrices))
        self.halves: dict[Matrix, Wishart] = {}
        self._rotations = {f"{name}″" for name in rotated}
        fixed = [self._as_fixed(x, rotated) for x in matrices]
        self.model = model = Model(fixed, bindings, keeps_inverses=True)
        symbols: dict[Expr, Symbol] = {}
        for ridge, constant in model.ridges.items():
            symbols.setdefault(constant, constant if constant.is_Symbol else ridge)
        values = {ridge: symbols[x] if x != 0 else x for ridge, x in model.ridges.items()}
        self.constants = {ridge: x for x, ridge in symbols.items() if x not in (0, ridge)}
        self.ridges = [] if 0 in symbols else list(symbols.values())
        self.has_ridges = 0 not in symbols
        limits = (in_basic_ensembles(x.subs(values), [Haar, Isometry]) for x in model.limits)
        is_split = is_traced and not model.given
        terms = [_terms(limit) if is_split else [limit] for limit in limits]
        self.owners = [k for k, own in enumerate(terms) for _ in own]
        flat = [term for own in terms for term in own]
        self.graphs = list(map(WrittenGraph, _turned(flat) if is_traced else flat))

    def stretched(self) -> Setting:
        """Return a copy whose independent sizes have symbolic factors, like named ratios.

        A size acts through the variance of the Gaussian matrices that have so many columns.
        """
        sides: list[set[Hashable]] = []  # the rows, and the generators' columns, of one size
        for graph in self.graphs:
            links: list[set[Hashable]] = [
                {(graph, row), *((graph, col) for col in own)} for row, own in graph.fixed.items()
            ]
            links += [{(graph, e.end), e.generator} for e in graph.edges]
            links += [{(graph, e.start), e.generator.adjoint} for e in graph.edges]
            for link in links:
                joined = link.union(*(side for side in sides if side & link))
                sides = [*(side for side in sides if not side & link), joined]
        factors: dict[Hashable, Symbol] = {}
        for number, side in enumerate(sides[1:]):
            factors |= dict.fromkeys(side, sympy.Dummy(f"size{number}", positive=True))
        other = copy(self)
        other.graphs, other.constants = list(map(copy, self.graphs)), dict(self.constants)
        for graph in other.graphs:
            graph.variances = dict(graph.variances)
            for generator, variance in graph.variances.items():
                if generator in factors and variance and generator != generator.adjoint:
                    graph.variances[generator] = factors[generator] * variance
                    other.constants[factors[generator]] = sympy.S.One
        return other

    def _as_fixed(self, matrix: Matrix, rotated: Collection[str]) -> Matrix:
        images: dict[Matrix, Matrix] = {}
        for node in walk(matrix):
            letters = [x for x in walk(node) if isinstance(x, Letter)]
            if len(letters) != 1:
                continue
            if isinstance(leaf := letters[0].ensemble, Invariant):
                # The transpose of a complex one is a matrix of its own.
                fixed = Fixed(leaf.name + "ᵀ" * letters[0].transposed, size=leaf.shape[0])
                self.letters[fixed.name] = letters[0]
                images[node] = replaced(node, {letters[0]: fixed})
            if leaf.name in rotated and node.shape == leaf.shape:
                name = leaf.name + "ᵀ" * letters[0].transposed
                haar = Haar(f"{name}″", leaf.shape[0], field=leaf.field)
                images[node] = haar * images.get(node, node) * haar.H
        return replaced(matrix, images)

    def written(self, piece: Matrix, values: Mapping[Symbol, Expr] | None = None) -> Matrix:
        """Return a piece of a limit expression in the user's letters, and as the user wrote it."""
        plain = self.plain(piece, values)
        if not self._holds_half(joined := self._with_wisharts(plain)):
            plain = joined
        return replaced(plain, self._as_written) if self.model.grows else plain

    @cached_property
    def _as_written(self) -> dict[Matrix, Matrix]:
        """A sum of the order nᵏ stands in a limit expression with each term divided by nᵏ."""
        table = {}
        for matrix in self.matrices:
            parts = limit_expressions(matrix, grows=True)
            for node in (x for x in parts if isinstance(x, Sum | Inverse) and is_random(x)):
                table[displayed(parts[node])] = scale(n ** -order_in_n(node), node)
        return table

    def plain(self, piece: Matrix, values: Mapping[Symbol, Expr] | None = None) -> Matrix:
        """Return a piece in the user's letters, but with a Wishart matrix in its two halves."""

        def restore(node: Matrix, children: list[Matrix]) -> Matrix:
            match node:
                case Identity() | Zero():
                    rows, cols = map(self.true_size, node.shape)
                    return Identity(rows) if isinstance(node, Identity) else Zero(rows, cols)
                case Letter():
                    return self._letter(node)
                case Scaled():
                    return scale(node.coefficient.xreplace(values or self.constants), children[0])
            return node.rebuild(children)

        found: Matrix = fold(piece, restore)
        return found

    def true_size(self, size: Expr) -> Expr:
        """Return a size of a limit expression as it was given; samples are rounded as in a draw."""
        return rounded_size(size / self.model.unit)

    def _letter(self, letter: Letter) -> Matrix:
        ensemble, unit = letter.ensemble, self.model.unit
        if ensemble.name.replace("ᵀ″", "″") in self._rotations:  # in a trace, U meets U*
            return Identity(self.true_size(letter.shape[0]))
        own = self.letters[ensemble.name]
        if not isinstance(ensemble, Gaussian):
            return with_letters(letter, {ensemble.name: own})
        if isinstance(own, Wishart):
            name = next(x for k in count() if (x := f"Z{k or ''}_{own.name}") not in self.letters)
            half = Gaussian(name, *map(self.true_size, ensemble.shape), field=own.field)
            self.halves[half], own = own, half
        return with_letters(letter, {ensemble.name: own}) / sympy.sqrt(n / unit)

    def _holds_half(self, matrix: Matrix) -> bool:
        return not self.halves.keys().isdisjoint(leaves(matrix).values())

    def _with_wisharts(self, product: Matrix) -> Matrix:
        """Put together again the two Gaussian halves of a Wishart matrix."""

        def joined(node: Matrix) -> Matrix:
            factors = node.factors if isinstance(node, Product) else ()
            for k, (left, right) in enumerate(pairwise(factors)):
                if isinstance(left, Letter) and left.ensemble in self.halves:
                    whole = self.halves[left.ensemble]
                    if right == left.H and not left.transposed:
                        own = (whole.T if left.conjugated else whole) * whole.samples
                        return joined(multiply(*factors[:k], own, *factors[k + 2 :]))
            return node

        return rewritten(product, joined)
