"""Joint cumulants of the entries of matrices made from Gaussian ones."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import islice
from typing import Any

import sympy
from sympy import Expr

from symrm.errors import InputError, UnsupportedError
from symrm.exact.formulas.formula import bare
from symrm.exact.numbers import as_count
from symrm.exact.scalars import Scalar, Scalars
from symrm.exact.size_limits import Limit
from symrm.exact.symbols import n
from symrm.finite.expansion import growth, leading_terms
from symrm.finite.networks import Edge, Network, Networks, joined, lowest_vertex, renamed
from symrm.finite.rewriting import with_gaussian_factors
from symrm.matrices.domain import for_allowed_values
from symrm.matrices.ensembles import Gaussian, Letter, Wigner, leaves
from symrm.matrices.expression import (
    Entrywise,
    Identity,
    Matrix,
    Power,
    Product,
    Scaled,
    Sum,
    Zero,
    as_matrix,
    fold,
    require_square,
    walk,
)
from symrm.matrices.words import WORDS, degree

DEGREE = Limit("entry_degree", 64, "number of Gaussian entries in one cumulant")
ENTRIES = Limit("entry_cumulant_order", 16, "number of entries in a cumulant")

_ROW, _COLUMN = 0, 1
#: The entry (_ROW, _COLUMN) of a matrix. A term marked True is there only on the diagonal.
_Entry = dict[tuple[Network, bool], Scalar]


def entry_cumulant(matrix: Matrix | Sequence[Matrix], entries: Iterable[tuple[int, int]]) -> Expr:
    """Return the joint classical cumulant of some entries, exactly in the sizes.

    The matrix is made of Gaussian, Wigner and Wishart matrices by sums, products and polynomial
    entrywise functions. The result is the sum over the Wick pairings that connect all the entries.

    Parameters
    ----------
    matrix : matrix expression, or a list with one for each entry
    entries : list of (row, column)
        Only which indices are equal matters, so they may count from 0 or from 1.

    Examples
    --------
    >>> p = sympy.Symbol("p", positive=True)
    >>> G = rm.Gaussian("W", rm.n, p) * rm.Gaussian("X", p, rm.n) / sympy.sqrt(p)
    >>> rm.entry_cumulant(G, [(1, 1), (2, 1), (2, 2), (1, 2)])
    1/p
    >>> rm.entry_cumulant(G, [(1, 1)] * 4)
    6/p
    """
    positions = _positions(entries)
    given = matrix if isinstance(matrix, list | tuple) else [matrix] * len(positions)
    matrices = [as_matrix(each, "entry_cumulant") for each in given]
    if len(matrices) != len(positions):
        raise InputError(
            f"entry_cumulant needs one matrix, or one for each of the {len(positions)} entries, "
            f"but got {len(matrices)}."
        )
    _require_within(matrices, positions)
    algebra = _Algebra(matrices)
    polynomials = [algebra.entry(m, *place) for m, place in zip(matrices, positions, strict=True)]
    value = algebra.scalars.lower(algebra.networks.cumulant(polynomials))
    return for_allowed_values(value, *matrices)


def cyclic_cumulant(matrix: Matrix, k: int) -> Expr:
    """Return the limit of size^(k−1)·κ(a₁₂, a₂₃, …, a_k1), which is the k-th free cumulant.

    The matrices are those of `entry_cumulant`, with sizes that are multiples of ``rm.n``.

    Examples
    --------
    >>> W = rm.Wishart("W", sympy.Symbol("gamma"))
    >>> [rm.cyclic_cumulant(W, k) for k in (1, 2, 3, 4)]
    [1, gamma, gamma**2, gamma**3]
    """
    require_square(as_matrix(matrix, "cyclic_cumulant"), "cyclic_cumulant")
    ENTRIES.require(k := as_count(k, "k", minimum=1))
    if fixed := {size for node in walk(matrix) for size in node.shape if not size.has(n)}:
        raise InputError(
            f"A limit of cumulants needs sizes that are multiples of rm.n, but got the size "
            f"{fixed.pop()}. Use entry_cumulant for the exact value at this size."
        )
    cycle = [(i, (i + 1) % k) for i in range(k)]
    scaled = matrix.shape[0] ** (k - 1) * bare(entry_cumulant(matrix, cycle))
    if scaled != 0 and (power := growth(scaled)) > 0:
        raise InputError(
            f"The scaled cumulant of {matrix} grows like {n**power}, so it has no limit. Gaussian "
            f"matrices are not normalised: divide each by the square root of a size."
        )
    return for_allowed_values(leading_terms(scaled, 0), matrix)


def network_trace(matrices: Sequence[Matrix]) -> Expr:
    """Return E[tr A · tr B ⋯] entry by entry, as entrywise functions require."""
    algebra = _Algebra(matrices)
    product = reduce(algebra.hadamard, map(algebra.trace, matrices))
    polynomial = {network: weight for (network, _), weight in product.items()}
    return algebra.scalars.lower(algebra.networks.cumulant([polynomial]))


def _positions(entries: Any) -> list[tuple[int, int]]:
    try:
        pairs = [(row, column) for row, column in islice(entries, int(min(ENTRIES.value, 1e6)) + 1)]
    except (TypeError, ValueError):
        pairs = []
    if not pairs:
        raise InputError(
            f"entries must list pairs (row, column), as in [(1, 2), (2, 1)], but got "
            f"{repr(entries)[:80]}."
        )
    ENTRIES.require(len(pairs))
    return [(as_count(row, "A row"), as_count(column, "A column")) for row, column in pairs]


def _require_within(matrices: Sequence[Matrix], positions: Sequence[tuple[int, int]]) -> None:
    origin = min(1, *map(min, positions))
    for matrix, position in zip(matrices, positions, strict=True):
        for size, index in zip(matrix.shape, position, strict=True):
            if size.is_Integer and index >= size + origin:
                raise InputError(
                    f"The entry {position} lies outside a {matrix.shape[0]} × {matrix.shape[1]} "
                    f"matrix whose indices count from {origin}."
                )


def _coefficients(node: Entrywise) -> list[Expr]:
    """Return the coefficients of an entrywise polynomial, from the constant up."""
    formula, variable = node.activation.expression, node.activation.variable
    if formula is None or not formula.is_polynomial(variable):
        raise UnsupportedError(
            f"Exact cumulants need a polynomial entrywise function, but got "
            f"{node.activation.name}. "
            f"For their leading order, use rm.gaussian_equivalent."
        )
    return list(sympy.Poly(formula, variable).all_coeffs()[::-1])


class _Algebra:
    """Writes the entries of some matrices as polynomials in Gaussian entries."""

    def __init__(self, matrices: Sequence[Matrix]) -> None:
        leaves(*matrices)
        self._rewritten = {matrix: with_gaussian_factors(matrix) for matrix in set(matrices)}
        nodes = list(walk(*self._rewritten.values()))
        for node in nodes:
            kind = node.ensemble if isinstance(node, Letter) else node
            known = Wigner | Gaussian | Identity | Zero | Sum | Product | Scaled | Power | Entrywise
            if not isinstance(kind, known):
                raise UnsupportedError(
                    f"Exact cumulants of entries need Gaussian, Wigner and Wishart matrices, in "
                    f"sums, products and entrywise polynomials, but this holds {node}."
                )
        self._functions = {n: _coefficients(n) for n in nodes if isinstance(n, Entrywise)}
        trees = map(self._rewritten.__getitem__, matrices)
        DEGREE.require(sum(degree(x, bool, lambda f: len(self._functions[f]) - 1) for x in trees))
        sizes = {size for node in nodes for size in node.shape}
        self.scalars = Scalars(
            [
                *(value for size in sizes for value in (size, 1 / size)),
                *(node.coefficient for node in nodes if isinstance(node, Scaled)),
                *(c for coefficients in self._functions.values() for c in coefficients),
            ]
        )
        self.networks = Networks(list(leaves(*nodes).values()), self.scalars)
        self._entries = {m: fold(tree, self._combine) for m, tree in self._rewritten.items()}

    def entry(self, matrix: Matrix, row: int, column: int) -> dict[Network, Scalar]:
        terms = self._collected(
            (renamed(joined(network), {_ROW: row, _COLUMN: column}), False, weight)
            for (network, diagonal), weight in self._entries[matrix].items()
            if row == column or not diagonal
        )
        return {network: weight for (network, _), weight in terms.items()}

    def trace(self, matrix: Matrix) -> _Entry:
        """Return the normalised trace, as an entry that does not depend on its indices."""
        terms = []
        for (network, _), weight in self._entries[matrix].items():
            edges = joined(network)
            index = lowest_vertex(edges) - 1
            edges = renamed(edges, {_ROW: index, _COLUMN: index})
            share = self.scalars.lift(1 / matrix.shape[0]) if lowest_vertex(edges) == index else 1
            terms.append((edges, False, weight * share))
        return self._collected(terms)

    def _collected(self, terms: Iterable[tuple[list[Edge], bool, Scalar]]) -> _Entry:
        entry: _Entry = {}
        for edges, diagonal, weight in terms:
            key = self.networks.normal_form(renamed(edges, {_COLUMN: _ROW}) if diagonal else edges)
            entry[key, diagonal] = entry.get((key, diagonal), 0) + weight
        return {key: weight for key, weight in entry.items() if weight != 0}

    def _combine(self, node: Matrix, children: list[_Entry]) -> _Entry:
        one, lift = self.scalars.one, self.scalars.lift
        match node:
            case Letter():
                kind = 2 * self.networks.ensembles.index(node.ensemble) + node.conjugated
                ends = (_COLUMN, _ROW) if node.transposed else (_ROW, _COLUMN)
                return self._collected([([(kind, *ends)], False, one)])
            case Identity():
                return {((), True): one}
            case Scaled():
                return {key: lift(node.coefficient) * c for key, c in children[0].items()}
            case Product() | Power():
                repeats = node.exponent if isinstance(node, Power) else 1
                factors = list(zip(node.children, children, strict=True)) * repeats
                result = factors[0][1]
                for factor, entry in factors[1:]:
                    result = self._product(result, entry, lift(factor.shape[0]))
                return result
            case Entrywise():
                result = {}
                for coefficient in reversed(self._functions[node]):
                    constant: _Entry = {((), False): lift(coefficient)}
                    result = self._sum([self.hadamard(result, children[0]), constant])
                return result
        return self._sum(children)

    def _sum(self, entries: Iterable[_Entry]) -> _Entry:
        terms = (term for entry in entries for term in entry.items())
        return self._collected((joined(network), diagonal, c) for (network, diagonal), c in terms)

    def hadamard(self, left: _Entry, right: _Entry) -> _Entry:
        WORDS.require(len(left) * len(right))
        return self._collected(
            (joined(first + second), on_left or on_right, a * b)
            for (first, on_left), a in left.items()
            for (second, on_right), b in right.items()
        )

    def _product(self, left: _Entry, right: _Entry, size: Scalar) -> _Entry:
        WORDS.require(len(left) * len(right))
        terms = []
        for (first, on_left), a in left.items():
            for (second, on_right), b in right.items():
                edges, cut = joined(first + second), sum(map(len, first))
                summed = lowest_vertex(edges) - 1
                middle = _ROW if on_left else _COLUMN if on_right else summed
                edges = renamed(edges[:cut], {_COLUMN: middle}) + renamed(
                    edges[cut:], {_ROW: middle}
                )
                unused = middle == summed < lowest_vertex(edges)
                terms.append((edges, on_left and on_right, a * b * (size if unused else 1)))
        return self._collected(terms)
