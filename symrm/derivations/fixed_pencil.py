"""The pencil of a resolvent with fixed matrices, and its untraced Dyson equation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import sympy
from sympy import Expr, ImmutableMatrix, Inverse, Symbol

from symrm.derivations.argument import Argument
from symrm.derivations.derivation import Reason, listed
from symrm.derivations.linearization import PENCIL
from symrm.derivations.verification.draws import HasBlockTraces, HasCorner, OnDraws
from symrm.dyson.fixed.graph import Pair
from symrm.dyson.fixed.words import as_matrix
from symrm.exact.formulas.opaque import Deferred
from symrm.exact.symbols import n
from symrm.limits.gaussian_equivalence import equivalent_for_trace
from symrm.limits.rewriting import split_terms
from symrm.limits.table import PLANNER
from symrm.limits.theorems.definitions import links
from symrm.limits.theorems.setting import Setting
from symrm.matrices.expression import Identity, Matrix, Zero, add, split_coefficient

#: The terms in each block, by the rows of a graph.
Terms = Mapping[tuple[int, int], Sequence[Matrix]]


class _Entry(Deferred):
    """A block of a pencil, wrapped for SymPy. A multiple of the identity prints as its number."""

    def _sympystr(self, printer: Any) -> str:
        return str(self._short)

    def _latex(self, printer: Any) -> str:
        return str(printer._print(self._short))

    @property
    def _short(self) -> Matrix | Expr:
        factor, rest = split_coefficient(self.subject)
        if isinstance(rest, Zero):
            return sympy.S.Zero
        return factor if isinstance(rest, Identity) else self.subject


class _Pencil:
    """The rows of the graph of a resolvent, without its source and its sink."""

    def __init__(self, resolvent: Matrix) -> None:
        self.setting = Setting([equivalent_for_trace(resolvent, PLANNER)], (), is_traced=True)
        (self.graph,) = self.setting.graphs
        self.rows = range(self.graph.sinks.stop, len(self.graph.sizes))
        self.sizes = [self.setting.true_size(size * n) for size in self.graph.sizes]
        PENCIL.require(len(self.rows), "rm.fixed_point_system gives the equations alone.")

    def shown(self, terms: Terms) -> ImmutableMatrix:
        """Return minus the sums of some terms: the paths of a graph A are summed by (−A)⁻¹."""

        def entry(i: int, j: int) -> Expr:
            sums = map(split_terms, terms.get((i, j), ()))
            parts = (-factor * part for factor, own in sums for part in own)
            return _Entry.of(add(Zero(self.sizes[i], self.sizes[j]), *parts), ())

        return ImmutableMatrix([[entry(i, j) for j in self.rows] for i in self.rows])


def dyson_equation(argument: Argument, resolvent: Matrix, draws: OnDraws) -> None:
    """Add the steps from a resolvent to the equations for the block traces of its pencil."""
    pencil, names = _Pencil(resolvent), argument.names
    setting, graph, first = pencil.setting, pencil.graph, pencil.rows.start
    L, K = (names.matrix(name, len(pencil.rows)) for name in "LK")
    terms = defaultdict(list)
    for row, col, piece in links(graph, set(pencil.rows), {}):
        terms[row, col].append(setting.plain(piece))
    corner = setting.plain(graph.placements[-1].node)
    halves = [Reason("{} is {}", y, x * x.H / y.samples) for x, y in setting.halves.items()]
    words = Reason(
        "This block matrix is linear in the random matrices. By Schur's complement, the first "
        "corner of its inverse is {}.{}",
        setting.written(graph.placements[-1].node),
        Reason(" Here {}.", listed(halves, "; ")) if halves else "",
    )
    argument.identity(words, L, pencil.shown(terms), HasCorner(draws, corner))

    traces: dict[tuple[int, int], Symbol] = {}

    def trace(pair: Pair) -> Symbol:
        if (place := (pair[0].end - first, pair[1].start - first)) not in traces:
            joint = "_" * (len(pencil.rows) > 9)
            traces[place] = names.scalar(f"G_{place[0] + 1}{joint}{place[1] + 1}")
        return traces[place]

    pairs = [pair for row in pencil.rows for pair in graph.pairs[row]]
    sigmas = {x: names.scalar("sigma") for x in pairs if x[0].generator.variance is None}
    energies = {x: graph.self_energy(x, trace, sigmas.__getitem__, sympy.S) for x in pairs}
    terms = defaultdict(list)
    for row in pencil.rows:
        for col, polynomial in graph.fixed[row].items():
            shape = graph.sizes[row] * n, graph.sizes[col] * n
            terms[row, col].append(setting.plain(as_matrix(polynomial, shape)))
    for e, f in pairs:
        weight = (e.weight * f.weight).xreplace(setting.constants)
        number = weight * sigmas.get((e, f), energies[e, f])
        terms[e.start, f.end].append(number * Identity(pencil.sizes[e.start]))
    words = Reason(
        "Write {} for the normalised trace of the block (i, j) of {}. In the limit, each "
        "random block pairs with those of its adjoint, and by Stein's identity two Gaussian ones "
        "act as a multiple of the trace between them. Put numbers in the place of the pairs, and "
        "leave the fixed matrices as they are.",
        *(Symbol("G_ij"), Inverse(L)),
    )
    argument.define(words, K, pencil.shown(terms))
    words = Reason("A Haar matrix has higher cumulants too, which add up to this equation.")
    for pair, sigma in sigmas.items():
        argument.limit(words, sigma, energies[pair])
        words = Reason("And to this one.")
    argument.limit(
        "The traces concentrate, so the two inverses agree against any bounded fixed matrix. "
        "Their block traces close the equations: this is the Dyson equation.",
        Inverse(L),
        Inverse(K),
        None if sigmas else HasBlockTraces(draws, tuple(traces.items())),
    )
