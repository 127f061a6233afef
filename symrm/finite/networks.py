"""Monomials in the entries of Gaussian matrices, as graphs, and their joint cumulants.

An edge (kind, row, column) is one entry. A vertex from 0 up is a fixed index, and a negative one
is summed over. The kind is twice the number of the matrix, plus 1 for a conjugated entry.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from symrm.exact.scalars import Scalar, Scalars
from symrm.exact.size_limits import Limit
from symrm.matrices.ensembles import Ensemble, Wigner

STEPS = Limit("entry_steps", 800_000, "number of steps for a cumulant of entries")

Edge = tuple[int, int, int]
Piece = tuple[Edge, ...]  # edges that hang together through summed indices
Network = tuple[Piece, ...]  # a product of pieces, sorted
Polynomial = Mapping[Network, Scalar]


def renamed(edges: Iterable[Edge], names: Mapping[int, int]) -> list[Edge]:
    return [(kind, names.get(u, u), names.get(v, v)) for kind, u, v in edges]


def joined(pieces: Iterable[Piece]) -> list[Edge]:
    """Return the edges of a product, with the summed indices of its pieces kept apart."""
    edges: list[Edge] = []
    for piece in pieces:
        shift = lowest_vertex(edges)
        edges += [(kind, u + shift * (u < 0), v + shift * (v < 0)) for kind, u, v in piece]
    return edges


def lowest_vertex(edges: Iterable[Edge]) -> int:
    return min((min(u, v, 0) for _, u, v in edges), default=0)


class Networks:
    """Normal forms and cumulants of networks in some Wigner and Gaussian matrices."""

    def __init__(self, ensembles: Sequence[Ensemble], scalars: Scalars) -> None:
        self.ensembles, self.scalars = ensembles, scalars
        self._symmetric = {
            2 * k for k, e in enumerate(ensembles) if e.self_adjoint and not e.is_complex
        }
        self._forms: dict[Piece, Network] = {}
        self._polynomials: list[Polynomial] = []
        self._paired: dict[tuple[Piece, Piece | None], dict[Network, Scalar]] = {}
        self._cumulants: dict[tuple[Network, tuple[int, ...]], Scalar] = {}
        self._steps, self._allowed = 0, STEPS.value

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self._allowed:
            STEPS.require(self._steps, "Ask for fewer entries or a lower degree.")

    def normal_form(self, edges: Iterable[Edge]) -> Network:
        """Split edges into pieces, and number the summed indices by the structure around them."""
        key = tuple(edges)
        self._spend(len(key))
        if key not in self._forms:
            self._spend(2 * len(key))
            self._forms[key] = tuple(sorted(map(self._numbered, _pieces(key))))
        return self._forms[key]

    def _numbered(self, edges: list[Edge]) -> Piece:
        # Colour refinement. A tie that it leaves costs a repeated state, never a wrong value.
        around = defaultdict(list)
        for kind, u, v in edges:
            around[u].append((kind, 0, v))
            around[v].append((kind, int(kind not in self._symmetric), u))
        colours = {vertex: -1 for vertex in around if vertex < 0}
        while (count := len(set(colours.values()))) < len(colours):
            self._spend(len(edges))
            views = {
                vertex: (
                    colour,
                    *sorted((k, end, colours.get(w, w)) for k, end, w in around[vertex]),
                )
                for vertex, colour in colours.items()
            }
            ranks = {view: -1 - rank for rank, view in enumerate(sorted(set(views.values())))}
            if len(ranks) == count:
                tied = min(view for view, size in Counter(views.values()).items() if size > 1)
                chosen = next(vertex for vertex in views if views[vertex] == tied)
                views[chosen] = (*tied, (-1, 0, 0))
                ranks = {view: -1 - rank for rank, view in enumerate(sorted(set(views.values())))}
            colours = {vertex: ranks[view] for vertex, view in views.items()}
        return tuple(
            sorted(
                (kind, v, u) if kind in self._symmetric and v < u else (kind, u, v)
                for kind, u, v in renamed(edges, colours)
            )
        )

    def cumulant(self, polynomials: Sequence[Polynomial]) -> Scalar:
        """Return the joint cumulant: the sum over the pairings that connect all the arguments."""
        self._polynomials += [p for p in polynomials if p not in self._polynomials]
        first, *rest = sorted(map(self._polynomials.index, polynomials))
        terms = self._polynomials[first].items()
        return sum((c * self._connected(term, tuple(rest)) for term, c in terms), self.scalars.zero)

    def _connected(self, network: Network, waiting: tuple[int, ...]) -> Scalar:
        """Pair one entry within its own argument, or with a waiting one, which then joins it."""
        if not network:
            return self.scalars.zero if waiting else self.scalars.one
        if (network, waiting) in self._cumulants:
            return self._cumulants[network, waiting]
        piece, others = network[0], network[1:]
        choices: list[tuple[Network, tuple[int, ...], Scalar, Piece | None]]
        choices = [(others, waiting, self.scalars.one, None)]
        choices += [
            (_without(others, p), waiting, count, p) for p, count in Counter(others).items()
        ]
        for index, repeats in Counter(waiting).items():
            for term, coefficient in self._polynomials[index].items():
                c = coefficient * repeats
                choices += [
                    (others + _without(term, p), _without(waiting, index), c * count, p)
                    for p, count in Counter(term).items()
                ]
        total = self.scalars.zero
        self._spend(len(choices))
        for untouched, still_waiting, weight, partner in choices:
            for pieces, factor in self._pairings(piece, partner).items():
                self._spend(2)
                rest = self._connected(tuple(sorted(untouched + pieces)), still_waiting)
                if rest != 0:
                    total += weight * factor * rest
        self._cumulants[network, waiting] = total
        return total

    def _pairings(self, piece: Piece, partner: Piece | None) -> dict[Network, Scalar]:
        """Pair the first entry of a piece with each entry of the partner, or else of the piece."""
        if (piece, partner) in self._paired:
            return self._paired[piece, partner]
        (kind, row, column), *edges = joined([piece, partner or ()])
        ensemble, lift = self.ensembles[kind // 2], self.scalars.lift
        wanted = kind ^ 1 if ensemble.is_complex and not ensemble.self_adjoint else kind
        variance = lift(1 / ensemble.size) if isinstance(ensemble, Wigner) else self.scalars.one
        results: dict[Network, Scalar] = {}
        for place in range(len(piece) - 1 if partner else 0, len(edges)):
            other, u, v = edges[place]
            if other != wanted:
                continue
            ends = [(v, u)] if ensemble.self_adjoint else [(u, v)]
            for first, second in [(u, v), (v, u)] if kind in self._symmetric else ends:
                if (names := _identified([(row, first), (column, second)])) is None:
                    continue
                rest = renamed(edges[:place] + edges[place + 1 :], names)
                # A summed index that no entry has any more gives its size.
                sizes = {names.get(row, row): 0, names.get(column, column): 1}
                used = {vertex for edge in rest for vertex in edge[1:]}
                factor = variance
                for vertex, side in sizes.items():
                    if vertex < 0 and vertex not in used:
                        factor = factor * lift(ensemble.shape[side])
                form = self.normal_form(rest)
                results[form] = results.get(form, 0) + factor
        self._paired[piece, partner] = results
        return results


def _without(items: tuple, item: object) -> tuple:
    place = items.index(item)
    return items[:place] + items[place + 1 :]


def _identified(pairs: list[tuple[int, int]]) -> dict[int, int] | None:
    """Return the renaming that makes each pair equal, or None if two fixed indices differ."""
    names: dict[int, int] = {}
    for pair in pairs:
        low, high = sorted(names.get(vertex, vertex) for vertex in pair)
        if 0 <= low < high:
            return None
        names = {old: high if new == low else new for old, new in names.items()} | {low: high}
    return names


def _pieces(edges: Iterable[Edge]) -> list[list[Edge]]:
    groups: list[tuple[set[int], list[Edge]]] = []
    for edge in edges:
        summed, members = {vertex for vertex in edge[1:] if vertex < 0}, [edge]
        for group in [group for group in groups if group[0] & summed]:
            groups.remove(group)
            summed, members = summed | group[0], group[1] + members
        groups.append((summed, members))
    return [members for _, members in groups]
