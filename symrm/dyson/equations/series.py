"""The solution of the Dyson equation of a polynomial, as a power series in 1/z.

The pencil of a polynomial has a lower block that is a constant plus something nilpotent. So each
order of the equation is solved by a few rounds of substitution, and costs one convolution.
For a small pencil modulo primes, one matrix takes the place of the rounds.
The same code runs on exact numbers, and on a batch of residues modulo primes.
"""

from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import accumulate, islice, pairwise, product
from operator import add
from typing import Any, NamedTuple, Protocol

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr

from symrm.dyson.channels import Channels
from symrm.dyson.equations.relations import cumulant_relation, solved_relation
from symrm.dyson.factors.factor import FreeFactor, Generator, Relation
from symrm.dyson.pencils.pencil import Entries
from symrm.dyson.pencils.reduction import as_entries, as_rows
from symrm.errors import NoEquationError, UnsupportedError
from symrm.exact import sparse
from symrm.exact.fields import Field
from symrm.exact.modular.residues import Modular

Array = NDArray[Any]

_FEW_ORDERS = 8  # up to so many, cumulants are quicker than finding a relation
_SMALL_PENCIL = 16  # past this size, the products of matrices cost more than the calls to NumPy
_SMALL_MAP = 20_000  # copies times inputs squared, up to which one matrix beats the rounds


class Arithmetic(Protocol):
    """Arrays over a ring. The first axis runs through independent copies of the problem."""

    #: Which copies divided by zero, and so mean nothing.
    failed: NDArray[np.bool_]

    def zeros(self, *shape: int) -> Array: ...

    def lift(self, value: Expr) -> Array: ...

    def reduce(self, array: Array) -> Array: ...

    def matmul(self, left: Array, right: Array) -> Array: ...


class ExactArithmetic:
    """One copy of the problem, over the field that some values generate."""

    def __init__(self, values: list[Expr]) -> None:
        self._field = field = Field(values)
        # Without denominators FLINT's own polynomials will do, and are much quicker.
        self._is_plain = not field.is_rational and all(field(v).bottom.is_one() for v in values)
        self._zero = self.lift(sympy.S.Zero)[0]
        self.failed = np.zeros(1, bool)

    def zeros(self, *shape: int) -> Array:
        array = np.empty((1, *shape), object)
        array.fill(self._zero)
        return array

    def lift(self, value: Expr) -> Array:
        array = np.empty(1, object)
        array[0] = self._field(value).top if self._is_plain else self._field(value)
        return array

    def lower(self, array: Array) -> Expr:
        (element,) = array
        return self._field.to_expr(self._field.quotient(element) if self._is_plain else element)

    def reduce(self, array: Array) -> Array:
        if self._is_plain and self._field.has_relations:
            return np.frompyfunc(self._field.reduced, 1, 1)(array)
        return array

    def matmul(self, left: Array, right: Array) -> Array:
        result = self.zeros(left.shape[1], right.shape[2])
        filled = right[0].astype(bool)
        for i, row in enumerate(left[0].astype(bool) & filled.any(axis=1)):
            if len(inner := row.nonzero()[0]):
                cols = filled[inner].any(axis=0).nonzero()[0]
                result[0, i, cols] = left[0, i, inner] @ right[0, inner[:, None], cols]
        return self.reduce(result)


class _Recurrence(NamedTuple):
    """An R-transform as mean + s, where s = Σ terms[i, j] sⁱ wʲ has no term 1 and no term s."""

    mean: Expr
    terms: Relation


def _recurrence(factor: FreeFactor, degree: int, order: int | None) -> _Recurrence:
    """Use the relation if all orders are wanted or it is short, and else the cumulants."""
    mean = factor.mean
    if order is None or (order > _FEW_ORDERS and factor.has_short_relation):
        if (terms := solved_relation(factor.relation(), mean)) is not None:
            return _Recurrence(mean, terms)
        if order is None:
            raise NoEquationError(
                f"The R-transform of {factor.law or factor.name} is singular at 0 on its curve."
            )
    cumulants = cumulant_relation(factor, degree * order)
    return _Recurrence(mean, {(i, j): c for (i, j), c in cumulants.items() if j})


class DysonSeries:
    """The Dyson equation (K - z Λ + U σ V) G = 1 of a polynomial, up to an order or for all."""

    def __init__(self, channels: Channels, order: int | None = None) -> None:
        self.pencil = pencil = channels.pencil
        #: The work for one order, in units that are the size for a small pencil.
        self.cost = pencil.size * max(1, pencil.size / _SMALL_PENCIL)
        self.rank, self.depth = channels.count, len(channels.layers)
        self.u, self.v = channels.u, channels.v
        self.shares = {
            (0, k * self.rank + channel): -share
            for k, layer in enumerate(channels.layers)
            for channel, share in layer.shares.items()
        }
        field = Field([*pencil.constant.values(), *self.u.values()])
        constant, rest = as_rows(pencil.constant, field), range(pencil.outputs, pencil.size)
        # The lower rows are multiplied by the inverse of their constant block.
        normaliser = sparse.inverse(sparse.submatrix(constant, rest, rest), rest)
        self.normaliser = as_entries(normaliser, field)
        normaliser |= {i: {i: field.one} for i in range(pencil.outputs)}
        self.constant = as_entries(sparse.product(normaliser, constant), field)
        self.normalised_u = as_entries(sparse.product(normaliser, as_rows(self.u, field)), field)
        self.variances: dict[tuple[int, int], Expr] = {}
        self.recurrences = []
        for generator in pencil.stacked:
            own = channels.of(generator)
            if (variance := generator.variance) is not None:
                places = product(own, channels.of(generator.adjoint))
                self.variances |= dict.fromkeys(places, variance)
            else:
                degree = min(len(own), self._degree(generator))
                recurrence = _recurrence(generator.factor, degree, order)
                self.recurrences.append((slice(own.start, own.stop), recurrence))

    def _degree(self, generator: Generator) -> int:
        """Bound how often a generator occurs in one word, by the paths through the lower rows."""
        size, top = self.pencil.size, self.pencil.outputs
        mixing, steps = np.diag(np.arange(size) < top), np.full((size, size), -np.inf)
        for position in self.normaliser:
            mixing[position] = True
        for position in self.constant:
            steps[position] = 0
        for other, entries in self.pencil.coefficients.items():
            for i, j in entries:
                steps[mixing[:, i], j] = np.maximum(
                    steps[mixing[:, i], j], other.whole == generator
                )
        best = steps[:top].max(axis=0)
        for _ in range(top, size):
            best = np.maximum(best, (best[top:, None] + steps[top:]).max(axis=0))
        return int(best[:top].max(initial=1))

    @property
    def scalars(self) -> list[Expr]:
        """Every value that `terms` lifts to the arithmetic."""
        matrices = [self.constant, self.normalised_u, self.u, self.v, self.shares, self.normaliser]
        matrices += [self.variances, *(recurrence.terms for _, recurrence in self.recurrences)]
        means = (recurrence.mean for _, recurrence in self.recurrences)
        return [*self.pencil.weights, *means, *(x for m in matrices for x in m.values())]

    def terms(self, ring: Arithmetic) -> Iterator[Array]:
        """Yield the coefficients of 1, 1/z, 1/z², … in G."""
        orders = _Orders(self, ring)
        yield orders.solve()
        inputs = sum(x[0].size for x in orders.inputs())
        if isinstance(ring, Modular) and len(ring.moduli) * inputs**2 <= _SMALL_MAP:
            yield from orders.by_one_matrix(ring, inputs)
        while True:
            yield orders.solve()

    def moments(self, ring: Arithmetic) -> Iterator[Array]:
        """Yield the moments from order 0 on, as arrays with one entry for each copy."""
        weights = [ring.lift(-weight) for weight in self.pencil.weights]
        for g in islice(self.terms(ring), 1, None):
            yield ring.reduce(reduce(add, (x * g[:, i, i] for i, x in enumerate(weights))))


class _Orders:
    """Solves for one order of G after another."""

    def __init__(self, series: DysonSeries, ring: Arithmetic) -> None:
        self._series, self._ring = series, ring
        size, rank, top = series.pencil.size, series.rank, series.pencil.outputs
        width = rank * series.depth
        u, self._v = _dense(ring, series.u, size, width), _dense(ring, series.v, width, size)
        self._normalised_u = _dense(ring, series.normalised_u, size, width)
        weighted_u = ring.reduce(u * _dense(ring, series.shares, 1, width))
        self._weighted_u = _stacked(weighted_u, series.depth)
        self._variances = _dense(ring, series.variances, rank, rank)
        self._constant = _dense(ring, series.constant, size, size)
        ones = {(i, i): sympy.S.One for i in range(top)}
        self._target: Array | None = _dense(ring, {**ones, **series.normaliser}, size, size)
        self._laws = [(place, _Transform(ring, own)) for place, own in series.recurrences]
        self._energy, self._top = _Product(ring), ring.zeros(top, size)
        self._products = [self._energy, *(x for _, law in self._laws for x in law.products)]

    def inputs(self) -> list[Array]:
        """Return all that the next order takes from the earlier ones."""
        return [self._top, *(x.middle for x in self._products)]

    def solve(self) -> Array:
        ring, depth, (top, size) = self._ring, self._series.depth, self._top.shape[1:]
        g = ring.zeros(size, size)
        g[:, :top] = self._top
        # Each round settles one more step of a nilpotent map on pairs of rows and channels.
        for _ in range(4 * (size + self._series.rank) ** 2):
            seen = _side_by_side(ring.matmul(self._v, g), depth)
            w = ring.matmul(seen, self._weighted_u)
            sigma = ring.reduce(w * self._variances)
            for place, law in self._laws:
                sigma[:, place, place] = law.guess(w[:, place, place])
            fed = _stacked(self._energy.guess(sigma, seen), depth)
            residual = ring.matmul(self._constant, g) + ring.matmul(self._normalised_u, fed)
            residual = ring.reduce(residual if self._target is None else residual - self._target)
            is_settled = all(law.is_settled for _, law in self._laws)
            if is_settled and not residual[~ring.failed, top:].any():
                break
            g[:, top:] = ring.reduce(g[:, top:] - residual[:, top:])
        else:
            raise UnsupportedError(
                "The coefficients hold roots with relations among them that the exact "
                "arithmetic does not know. Use symbols in their place."
            )
        # The top rows of the equation give those of the next order.
        self._top, self._target = residual[:, :top], None
        self._energy.advance()
        for _, law in self._laws:
            law.advance()
        return g

    def by_one_matrix(self, ring: Modular, count: int) -> Iterator[Array]:
        """Yield all further orders, each of which is the same linear function of its inputs.

        The matrix of that function comes from solving one order for each of `count` unit inputs.
        """
        probe, copies = _Orders(self._series, _Repeated(ring, count)), len(ring.moduli)
        probe.solve()
        units = np.tile(np.eye(count), (copies, 1))
        for array, unit in zip(probe.inputs(), _parts(units, probe.inputs()), strict=True):
            array[...] = unit
        outputs = [probe.solve(), probe._top, *(x for own in probe._products for x in own.last)]
        matrix = _joined(outputs).reshape(copies, count, -1)
        found = np.empty((copies, matrix.shape[2]))
        g, top, *factors = _parts(found, outputs)
        while True:
            found[:] = ring.matmul(_joined(self.inputs())[:, None], matrix)[:, 0]
            self._top = top
            for own, left, right in zip(self._products, factors[::2], factors[1::2], strict=True):
                own.last = left, right
                own.advance()
            yield g.copy()


def _joined(arrays: list[Array]) -> Array:
    return np.concatenate([x.reshape(len(x), -1) for x in arrays], axis=1)


def _parts(joined: Array, like: list[Array]) -> list[Array]:
    """Undo `_joined`, by views."""
    ends = pairwise(accumulate((x[0].size for x in like), initial=0))
    shapes = ((len(joined), *x.shape[1:]) for x in like)
    return [joined[:, a:b].reshape(shape) for (a, b), shape in zip(ends, shapes, strict=True)]


class _Repeated(Modular):
    """Each copy of a ring, so many times in a row."""

    def __init__(self, ring: Modular, count: int) -> None:
        super().__init__([prime for prime in ring.moduli for _ in range(count)])
        self.failed, self._ring, self._count = ring.failed.repeat(count), ring, count

    def lift(self, value: Expr) -> Array:
        return self._ring.lift(value).repeat(self._count)


def _dense(ring: Arithmetic, entries: Entries, rows: int, cols: int) -> Array:
    array = ring.zeros(rows, cols)
    lifted = {value: ring.lift(value) for value in set(entries.values())}
    for (i, j), value in entries.items():
        array[:, i, j] = lifted[value]
    return array


def _side_by_side(array: Array, layers: int) -> Array:
    return array if layers == 1 else np.concatenate(np.split(array, layers, axis=1), axis=2)


def _stacked(array: Array, layers: int) -> Array:
    return array if layers == 1 else np.concatenate(np.split(array, layers, axis=2), axis=1)


class _Product:
    """The product of two matrix series whose coefficients arrive one order at a time."""

    def __init__(self, ring: Arithmetic) -> None:
        self._ring, self._order = ring, 0

    def guess(self, left: Array, right: Array) -> Array:
        """Return the coefficient of the current order, if these are those of the factors."""
        self.last = left, right
        matmul = self._ring.matmul
        if not self._order:
            return matmul(left, right)
        first_left, first_right = self._first
        return self._ring.reduce(
            self.middle + matmul(first_left, right) + matmul(left, first_right)
        )

    def advance(self) -> None:
        """Accept the last guess, and go on to the next order."""
        ring, (left, right) = self._ring, self.last
        rows, inner, cols = *left.shape[1:], right.shape[2]
        if not self._order:
            self._first = self.last
            self._lefts, self._rights = ring.zeros(rows, 0), ring.zeros(0, cols)
            self.middle = ring.zeros(rows, cols)
        elif used := self._order * inner:
            # One factor is stored backwards, so that the convolution is one matrix product.
            if used > self._lefts.shape[2]:
                self._lefts = np.concatenate([self._lefts, ring.zeros(rows, used)], axis=2)
                self._rights = np.concatenate([ring.zeros(used, cols), self._rights], axis=1)
            rights = self._rights[:, -used:]
            self._lefts[:, :, used - inner : used], rights[:, :inner] = left, right
            self.middle = ring.matmul(self._lefts[:, :, :used], rights)
        self._order += 1


class _Transform:
    """The R-transform of a matrix series whose coefficients arrive one order at a time."""

    def __init__(self, ring: Arithmetic, recurrence: _Recurrence) -> None:
        self._ring, self._order = ring, 0
        self._mean = ring.lift(recurrence.mean)[:, None, None]
        self._rows: dict[int, dict[int, Array]] = {}
        for (i, j), value in recurrence.terms.items():
            self._rows.setdefault(i, {})[j] = ring.lift(value)[:, None, None]
        degree_in_s, degree_in_w = map(max, zip((0, 1), *recurrence.terms, strict=True))
        self._powers = [_Product(ring) for _ in range(degree_in_w - 1)]
        self._horner = [_Product(ring) for _ in range(degree_in_s)]
        self.products = [*self._powers, *self._horner]
        self._s: Array | None = None
        self.is_settled = False

    def guess(self, w: Array) -> Array:
        ring, zero = self._ring, self._ring.zeros(*w.shape[1:])
        one = zero if self._order else zero + np.eye(w.shape[1], dtype=int).astype(zero.dtype)
        powers = [one, w]
        for factor in self._powers:
            powers.append(factor.guess(powers[-1], w))

        def row(i: int) -> Array:
            terms: Mapping[int, Array] = self._rows.get(i, {})
            return sum((ring.reduce(value * powers[j]) for j, value in terms.items()), zero)

        old = zero if self._s is None else self._s
        s = ring.reduce(row(len(self._horner)))
        for i, step in reversed(list(enumerate(self._horner))):
            s = ring.reduce(step.guess(s, old) + row(i))
        self._s, self.is_settled = s, not ring.reduce(s - old)[~ring.failed].any()
        return ring.reduce(s + self._mean * one)

    def advance(self) -> None:
        for part in self.products:
            part.advance()
        self._order, self._s = self._order + 1, None
