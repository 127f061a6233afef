"""The trace of a pencil with several resolvents, at every combination of their points.

Each core holds one of the variables, and is solved once for each of its points. The linear
equations between the cores are then solved once for all: their entries are arrays, with one axis
for each variable, of floats or of balls.
"""

import operator
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
import sympy
from flint import acb
from sympy import Expr, Rational, Symbol

from symrm.dyson.channels import ChannelGroup
from symrm.dyson.equations.triangular import BackSubstitution
from symrm.dyson.factors.factor import Generator
from symrm.dyson.inverses.batches import RULE_ERROR, float_solutions, quadrature_rule
from symrm.dyson.inverses.cores import Core, Cores, Place, Search, split_places
from symrm.dyson.pencils.pencil import Entries
from symrm.exact import sparse
from symrm.exact.balls import to_acb
from symrm.exact.sparse import Rows
from symrm.exact.state import cached_property
from symrm.laws import Discrete

Points = Mapping[Symbol, Sequence[complex]]

_VARIABLE = sympy.Dummy("z")  # in all cores alike, so that equal ones are solved once
_CHUNK = 2**18  # entries of a work array


class NoGridError(Exception):
    """A law has neither a short equation nor a good enough quadrature rule."""


class Batch(np.ndarray):
    """An array as one entry of a sparse matrix. Its last axis runs over the atoms of a law."""

    def __bool__(self) -> bool:
        return True

    def abs_lower(self) -> float:
        """Return what a pivot is chosen by: the mean logarithm of the sizes."""
        some = self.view(np.ndarray).ravel()[:: 1 + self.size // 61].astype(complex)
        return float(np.log(np.abs(some) + np.finfo(float).tiny).mean())


def exact_point(point: complex) -> Expr:
    return Rational(point.real) + sympy.I * Rational(point.imag)


def _is_real(core: Core) -> bool:
    """Tell whether conjugate points give conjugate solutions."""
    return not any(x.has(sympy.I) for x in core.pencil.scalars)


@lru_cache(maxsize=4096)
def _solution(core: Core, point: complex, bits: int) -> dict[Place, acb]:
    if point.imag < 0 and _is_real(core):
        above = _solution(core, point.conjugate(), bits)
        return {place: x.conjugate(exact=True) for place, x in above.items()}
    return core.solve({_VARIABLE: exact_point(point)}, bits, Search.STUBBORN)


@lru_cache(maxsize=64)
def _in_floats(core: Core, points: tuple[complex, ...]) -> dict[Place, Any]:
    """Return two roundings of the solution at each point. What floats miss is found in balls."""
    z = np.array(points)
    if (below := z.imag < 0).any() and _is_real(core):
        above = np.where(below, z.conj(), z).tolist()
        number = {point: k for k, point in enumerate(dict.fromkeys(above))}
        own, rows = _in_floats(core, tuple(number)), [number[point] for point in above]
        return {place: np.where(below, x[:, rows].conj(), x[:, rows]) for place, x in own.items()}
    entries, found = dict[Place, Any](), np.zeros(len(z), bool)
    if (z.imag > 0).all():
        entries, found = float_solutions(core, _VARIABLE, z)
    for k in np.flatnonzero(~found):
        for place, x in _solution(core, points[k], 0).items():
            entries.setdefault(place, np.zeros((2, len(z)), complex))[:, k] = complex(x)
    return entries


class Grid:
    """Σ target[i, j]·G[i, j], in floats or, with `bits`, in balls at the current precision."""

    def __init__(self, cores: Cores, target: Entries, bits: int | None = None) -> None:
        self._cores, self._target, self._bits = cores, target, bits
        self._kind: Any = complex if bits is None else object
        inside = {group.generator for group in cores.channels.groups if group.is_inside}
        laws = [x for x in cores.pencil.stacked if not x.is_linear]
        self._rules = {x: r for x in laws if x in inside and (r := self._rule(x)) is not None}
        self._relations = {x: cores.relation(x) for x in laws if x not in self._rules}

    def _number(self, value: Expr) -> Any:
        return to_acb(value) if self._bits else complex(value)

    def _rule(self, generator: Generator) -> tuple[Any, Any] | None:
        """Return points and masses that stand for a generator's law; None for its equation."""
        law = generator.factor.law
        if law is None or (not isinstance(law, Discrete) and generator.factor.has_short_relation):
            return None
        if not self._bits:
            return quadrature_rule(law)
        if not isinstance(law, Discrete):
            raise NoGridError
        points, masses = np.array([list(map(to_acb, x)) for x in law.exact_atoms.items()]).T
        return points, masses

    def values(self, points: Points, jitter: float = 0.0) -> Any:
        """Return an array with an axis for each variable. `jitter` disturbs the solutions."""
        along, *others = points.values()
        widest = max((len(nodes) for nodes, _ in self._rules.values()), default=1)
        step = max(1, _CHUNK // (widest * int(np.prod([len(x) for x in others]))))
        chunks = (slice(k, k + step) for k in range(0, len(along), step))
        return np.concatenate([self._values(points, chunk, jitter) for chunk in chunks])

    def _solved(self, core: Core, points: Sequence[complex], jitter: float) -> dict[Place, Any]:
        if not self._bits:
            return {k: x[int(jitter > 0)] for k, x in _in_floats(core, tuple(points)).items()}
        found = [_solution(core, z, self._bits) for z in points]
        return {place: np.array([x[place] for x in found], object) for place in found[0]}

    def _values(self, whole: Points, chunk: slice, jitter: float) -> Any:
        first = next(iter(whole))
        points = {**whole, first: whole[first][chunk]}

        def batch(values: Any, symbol: Symbol | None = None) -> Any:
            shape = [-1 if x == symbol else 1 for x in points]
            return np.array(values, self._kind).reshape(*shape, 1).view(Batch)

        @cache
        def lift(value: Expr) -> Any:
            if not value.free_symbols:
                return batch(self._number(value))
            if value.is_Symbol:
                return batch([acb(z) if self._bits else z for z in points[value]], value)
            if value.is_Pow:
                return lift(value.base) ** int(value.exp)
            return reduce(operator.add if value.is_Add else operator.mul, map(lift, value.args))

        solution, rng = {}, np.random.default_rng(0)
        for core, number in self._cores.numbered():
            (symbol,) = core.pencil.free_symbols or [None]
            shared = core.renamed({symbol: _VARIABLE})
            found = self._solved(shared, whole.get(symbol, [0j]), jitter)
            for (name, i, j), entries in found.items():
                if not (entries == 0).all():
                    entry = batch(entries[chunk] if symbol == first else entries, symbol)
                    noise = 1 + jitter * rng.standard_normal(entry.shape) if jitter else 1
                    solution[name, number[i], number[j]] = entry * noise
        relations = {x: {k: lift(c) for k, c in r.items()} for x, r in self._relations.items()}
        solver = _WithRules(self._cores.channels, lift, relations)
        solver.rules = self._rules
        w, sigma = split_places(solution)
        if not self._bits:
            solver.require_rules_hold(w, sigma, RULE_ERROR + 100 * jitter)
        means = {x: lift(mean) for x, mean in self._cores.means.items()}
        total = solver.trace(self._target, w, sigma, means).view(np.ndarray)[..., 0]
        return np.broadcast_to(total, [len(x) for x in points.values()])


class _OverAtoms(NamedTuple):
    """The inverse [[T, N′], [N, −w N′]] of [[w, 1], [1, t − σ]] on one group, at each atom t.

    With D = σ − t, that is N = (1 + w D)⁻¹, T = D N and N′ = 1 − T w.
    """

    t: Rows
    n: Rows
    n_prime: Rows


class _WithRules(BackSubstitution):
    """For a law with the masses p at t, σ = R(w) says that Σ p T = 0, where T = (D⁻¹ + w)⁻¹.

    The diagonal blocks of T vary along one axis each. The others follow by substitution.
    """

    rules: Mapping[Generator, tuple[Any, Any]]

    @cached_property
    def _diagonals(self) -> dict[ChannelGroup, _OverAtoms]:
        return {}

    def _diagonal(self, group: ChannelGroup, w: Rows, sigma: Rows) -> _OverAtoms:
        if group not in self._diagonals:
            nodes, own = self.rules[group.generator][0], list(group.channels)
            w, moved = (sparse.submatrix(x, own, own) for x in (w, sigma))
            one = {c: {c: self._one * np.ones(len(nodes), int)} for c in own}
            sparse.add_to(moved, one, -nodes)
            n = sparse.inverse(sparse.add_to(sparse.product(w, moved), one), own)
            t = sparse.product(moved, n)
            n_prime = sparse.inverse(sparse.add_to(sparse.product(moved, w), one), own)
            self._diagonals[group] = _OverAtoms(t, n, n_prime)
        return self._diagonals[group]

    def require_rules_hold(self, w: Rows, sigma: Rows, tolerance: float) -> None:
        """The cores were solved with the laws themselves, so their solutions test the rules."""
        for group in (x for x in self._groups if x.is_inside and x.generator in self.rules):
            if not isinstance(group.generator.factor.law, Discrete):
                rows, masses = self._diagonal(group, w, sigma).t, self.rules[group.generator][1]
                for x in (x.view(np.ndarray) for row in rows.values() for x in row.values()):
                    if not (np.abs(x @ masses) <= tolerance * (np.abs(x) @ np.abs(masses))).all():
                        raise NoGridError

    def _error(
        self, left: ChannelGroup, right: ChannelGroup, sigma: Rows, w: Rows, *, whole: bool
    ) -> Rows:
        """Follow the row (T, N′) of the inverse from the group `left` to `right`."""
        if left.generator not in self.rules:
            return super()._error(left, right, sigma, w, whole=whole)
        first, last = (self._diagonal(x, self._w, self._sigma) for x in (left, right))
        masses, between = self.rules[left.generator][1], list[ChannelGroup]()
        if whole:
            sparse.add_to(w, sparse.submatrix(self._w, left.channels, right.channels))
            own = (x for x in self._in_order[left.generator] if x not in (left, right))
            between = [x for x in own if left.tail <= x.head and x.tail <= right.head]
        # The direct step from left to right is a sum over atoms of products of two factors.
        error = sparse.add_to(
            _mean_product(first.n_prime, sigma, last.n, masses),
            _mean_product(first.t, w, last.t, masses),
            -1,
        )
        t, n, passed = sparse.add_to({}, first.t), sparse.add_to({}, first.n_prime), list[int]()
        for group in between:
            own_inverse = self._diagonal(group, self._w, self._sigma)
            a, b = self._steps(t, n, [*left.channels, *passed], group)
            bw = sparse.product(b, sparse.submatrix(self._w, group.channels, group.channels))
            sparse.add_to(t, sparse.product(a, own_inverse.t), -1)
            sparse.add_to(t, sparse.product(b, own_inverse.n))
            sparse.add_to(n, sparse.product(sparse.add_to(bw, a), own_inverse.n_prime), -1)
            passed += group.channels
        a, b = self._steps(t, n, passed, right)
        rest = sparse.add_to(sparse.product(b, last.n), sparse.product(a, last.t), -1)
        means = {i: {j: (x @ masses)[..., None] for j, x in row.items()} for i, row in rest.items()}
        return sparse.add_to(error, means)

    def _steps(self, t: Rows, n: Rows, rows: list[int], group: ChannelGroup) -> tuple[Rows, Rows]:
        """Return T·w and N′·σ, from some earlier channels to those of a group."""
        w, sigma = (sparse.submatrix(x, rows, group.channels) for x in (self._w, self._sigma))
        return sparse.product(t, w), sparse.product(n, sigma)


def _mean_product(left: Rows, middle: Rows, right: Rows, masses: Any) -> Rows:
    """Return Σ mass·left·middle·right over the atoms, on which the middle does not depend."""
    total: Rows = {}
    for i, row in left.items():
        for j, entry in row.items():
            weighted = (entry * masses)[..., None, :]
            for k, factor in middle.get(j, {}).items():
                means = {m: (weighted @ x[..., None])[..., 0] for m, x in right.get(k, {}).items()}
                sparse.add_to(total, {i: means}, factor)
    return total
