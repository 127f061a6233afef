"""The equations of a trace as papers derive them, from a deterministic equivalent.

Replace each Gaussian matrix in the pencil by its self-energy. If no two invariant matrices meet in
what is left, each entry of its inverse is a rational function of one of them, and its trace is a
mean over that one's eigenvalues. So the equations are as short for any law as for two points.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import sympy
from sympy import Expr, Symbol

from symrm.dyson.equations.scalar_equations import name_entries
from symrm.dyson.equations.triangular import SparseEquation
from symrm.dyson.examples import Values, bits_to_decide
from symrm.dyson.factors.factor import Generator
from symrm.dyson.pencils.reduction import as_rows
from symrm.errors import NoEquationError
from symrm.exact import sparse
from symrm.exact.budgets import Budget, spend
from symrm.exact.fields import TERMS, Field, Quotient
from symrm.exact.rings import coefficients_in
from symrm.laws import Discrete
from symrm.limits.traces.averages import EIGENVALUE, Average, average
from symrm.limits.traces.numbers import seen_everywhere
from symrm.limits.traces.pencils import TracePencil

_READABLE = Budget(sizes={TERMS: 150})  # a longer equation is no gain for one unknown less
VALUE = sympy.Dummy("value")
_WRITTEN_OUT = 50  # up to so many terms, a mean over two points is shown as a sum
_PRICE = 6  # of an unknown, in terms
_WORTH_ONE_FORMULA = 1.5  # so much longer may the equations get if no linear unknown is left
_SHORTENED = 2, 24  # terms: a shorter fraction gains nothing, and a longer one is slow to try
_NAMING_WORK, _AVERAGING_WORK = 50, 100  # for each entry and each term, in the units of `spend`


def equivalent_system(
    unfolded: TracePencil, example: Values
) -> tuple[dict[Symbol, Expr], list[Symbol]]:
    """Return what `VALUE` and each unknown equal, and the unknowns whose equations are linear."""
    equivalent = _Equivalent(unfolded, example)
    sides, pending = {VALUE: equivalent.value()}, [VALUE]
    for known in pending:
        for unknown in sides[known].free_symbols & set(equivalent.origins) - set(sides):
            sides[unknown] = equivalent.side(unknown)
            pending.append(unknown)
    order = [unknown for unknown in equivalent.origins if unknown in sides]
    linear = [unknown for unknown in order if equivalent.block_of(unknown) is None]
    return _shortened(sides, order, linear), linear


class _Equivalent:
    """The pencil with symbols for its self-energies, and `EIGENVALUE` for invariant matrices."""

    def __init__(self, unfolded: TracePencil, example: Values) -> None:
        self._cores, self._target = unfolded.problem.cores, unfolded.target
        pencil, channels = unfolded.problem.pencil, unfolded.problem.channels
        invariant = [x for x in pencil.coefficients if not x.is_linear]
        if len(channels.layers) > 1 or not all(x.factor.law for x in invariant):
            raise NoEquationError("A matrix is neither Gaussian nor invariant, or is cut.")
        groups = self._groups = {k: group for group in channels.groups for k in group.channels}
        sizes = (sympy.S(2) ** math.frexp(x.factor.at(example).magnitude)[1] for x in invariant)
        bits = bits_to_decide([*pencil.scalars, *example.values(), *sizes])
        seen = seen_everywhere(unfolded, example, bits).items()
        spend(_NAMING_WORK * len(seen))
        linear = {place: x for place, x in seen if groups[place[1]].generator.is_linear}
        named, self.origins = name_entries(linear, bits)
        values = {x: self._stand_in(x) for x in invariant}
        scalars = [*channels.scalars, *values.values(), *unfolded.target.values()]
        field = self._field = Field(scalars, [EIGENVALUE, *self.origins])
        equation, sigma = SparseEquation(channels, field), sparse.Rows()
        for (_, i, j), (unknown, sign) in named.items():
            variance = equation.variances[groups[i].generator]
            sigma.setdefault(i, {})[j] = field(unknown) * variance * sign
        self._columns, self._v, _ = equation.layers[0]
        self._matrix = sparse.add_to(equation.energy(sigma), equation.constant)
        for generator, value in values.items():
            sparse.add_to(
                self._matrix, as_rows(pencil.coefficients[generator], field), field(value)
            )
        self._generators = self._spread([x for x, value in values.items() if value == EIGENVALUE])
        self._inverses = [
            sparse.inverse(sparse.submatrix(self._matrix, rows, rows), rows)
            for rows in channels.blocks
        ]
        inner = {x: self._inner_side(x) for x in self.origins if self.block_of(x) is not None}
        self._inner = {unknown: self._mean(terms) for unknown, terms in inner.items()}
        sums: dict[Symbol, Any] = {x: sum(terms.values(), field.zero) for x, terms in inner.items()}
        self._shortest = _Shortener({x: y for x, y in sums.items() if y and not _moves(y)})
        for row in (row for inverse in self._inverses for row in inverse.values()):
            row.update({j: self._shortest(x + field.zero) for j, x in row.items()})

    def block_of(self, unknown: Symbol) -> int | None:
        """Return the inverse that an unknown belongs to, or None if it lies between two."""
        _, i, j = self.origins[unknown][0]
        left, right = self._groups[i], self._groups[j]
        return left.head if left.head == left.tail == right.head == right.tail else None

    def value(self) -> Expr:
        terms = (
            self._mean({i: self._field(weight) * self._solved({j: self._field.one}).get(i, 0)})
            for (i, j), weight in self._target.items()
        )
        return sympy.Add(*terms)

    def side(self, unknown: Symbol) -> Expr:
        if unknown in self._inner:
            return self._inner[unknown]
        (_, i, j), sign = self.origins[unknown]
        column = self._solved(self._columns[j], min(self._groups[i].tail, self._groups[j].head))
        return self._mean({k: x * column.get(k, 0) * -sign for k, x in self._v[i].items()})

    def _inner_side(self, unknown: Symbol) -> sparse.Vector:
        (_, i, j), sign = self.origins[unknown]
        inverse, column = self._inverses[self._groups[i].head], self._columns[j]
        return {k: x * sparse.dot(inverse[k], column) * -sign for k, x in self._v[i].items()}

    def _solved(self, column: sparse.Vector, first: int = 0) -> sparse.Vector:
        """Return the inverse times a column, from one diagonal block on."""
        found: sparse.Vector = {}
        for inverse in reversed(self._inverses[first:]):
            rest = {i: column.get(i, 0) - sparse.dot(self._matrix[i], found) for i in inverse}
            rest = {i: x for i, x in rest.items() if x}
            solved = ((i, sparse.dot(row, rest)) for i, row in inverse.items())
            found |= {i: self._shortest(x) for i, x in solved if x}
        return found

    def _stand_in(self, generator: Generator) -> Expr:
        """Return the mean for a matrix that is only one factor in the trace."""
        first, *others = (
            group for group in self._cores.channels.groups if group.generator == generator
        )
        is_once = not others and not first.is_inside and len(first.channels) == 1
        return self._cores.means[generator] if is_once else EIGENVALUE

    def _spread(self, generators: list[Generator]) -> dict[int, Generator]:
        """Return the invariant matrix that each row of the inverse depends on."""
        import networkx

        graph = networkx.Graph((i, j) for i, row in self._matrix.items() for j in row)
        found: dict[int, Generator] = {}
        for generator in generators:
            for i, _ in self._cores.pencil.coefficients[generator]:
                for row in networkx.node_connected_component(graph, i):
                    if found.setdefault(row, generator) != generator:
                        raise NoEquationError("Two invariant matrices meet.")
        return found

    def _mean(self, terms: sparse.Vector) -> Expr:
        return sympy.Add(*(_averaged(x, self._generators.get(row)) for row, x in terms.items()))


def _moves(function: Quotient) -> bool:
    return max(function.top.degrees()[0], function.bottom.degrees()[0]) > 0


class _Shortener:
    """Uses the equations of the inverses to shorten formulas: 1 - γg₁g₂ may be g₁."""

    def __init__(self, sides: Mapping[Symbol, Quotient]) -> None:
        self._ones = [side.field(unknown) / side for unknown, side in sides.items()]
        self._trades = [
            (index, value)
            for one in self._ones
            for index in range(one.top.context().nvars())
            if (value := one.field.solved((one - 1).top, index))
        ]
        self._known: dict[tuple[str, str], Quotient] = {}

    def __call__(self, form: Quotient) -> Quotient:
        if not _SHORTENED[0] < _terms(form) <= _SHORTENED[1]:
            return form
        if (key := (str(form.top), str(form.bottom))) not in self._known:
            others = [form * one for one in self._ones]
            for trade in self._trades:
                with suppress(ZeroDivisionError):
                    others.append(form.put(*trade))
            best = min([form, *others], key=_terms)
            self._known[key] = form if best is form else self(best)
        return self._known[key]

    def by_factors(self, form: Quotient) -> Quotient:
        found = form
        for part, side in (form.top, 1), (form.bottom, -1):
            for factor, power in part.factor()[1]:
                old = form.field.quotient(factor)
                found *= (self(old) / old) ** int(side * power)
        return min(form, found, key=lambda x: x.length)


def _terms(form: Quotient) -> int:
    return len(form.top) + len(form.bottom)


def _averaged(function: Quotient, generator: Generator | None) -> Expr:
    """Return the mean of a function of the eigenvalue t, as a sum of means of tᵏ/D(t)."""
    field = function.field
    spend(_AVERAGING_WORK * (len(function.top) + len(function.bottom)))
    if generator is None or generator.factor.law is None or not _moves(function):
        return field.to_expr(function)
    moving = field.one.top
    for factor, power in function.bottom.factor()[1]:
        moving *= factor**power if factor.degrees()[0] else 1
    fixed, divisor = function.bottom / moving, field.to_factored(field.quotient(moving))
    name, law = generator.factor.name, generator.factor.law
    return sympy.Add(
        *(
            field.to_expr(field.quotient(c, fixed)) * average(name, law, EIGENVALUE**k / divisor)
            for k, c in enumerate(coefficients_in(function.top, 0))
            if c
        )
    )


def _shortened(
    sides: Mapping[Symbol, Expr], order: list[Symbol], linear: list[Symbol]
) -> dict[Symbol, Expr]:
    """Substitute the unknowns that their equations give outright, where that is worth it."""
    field = Field(sides.values(), [*order, VALUE])
    means = [x for x in field.ring.generators if isinstance(x, Average)]
    averaged = set().union(*(mean.free_symbols for mean in means))
    best = {unknown: field(side) for unknown, side in sides.items()}

    def cost(state: Mapping[Symbol, Quotient]) -> int:
        return sum(side.length + _PRICE for side in state.values())

    inner = [unknown for unknown in reversed(order) if unknown not in {*linear, *averaged}]
    for unknown in [*linear, *inner]:
        if (state := _without(best, unknown)) and cost(state) <= cost(best):
            best = state
    # The linear ones may still cancel when all of them go.
    state = best
    for unknown in (x for x in linear if x in best):
        state = state and _without(state, unknown)
    if state and cost(state) <= _WORTH_ONE_FORMULA * cost(best):
        best = state
    shortest = _Shortener({x: best[x] for x in order if x in best and x not in linear})
    best |= {x: shortest.by_factors(best[x]) for x in (VALUE, *linear) if x in best}
    laws = {mean: mean.subject.law for mean in means if cost(best) < _WRITTEN_OUT}
    few = {x: x.doit() for x, y in laws.items() if isinstance(y, Discrete) and len(y.points) <= 2}
    return {x: field.to_factored(best[x]).xreplace(few) for x in (VALUE, *order) if x in best}


def _without(sides: Mapping[Symbol, Quotient], unknown: Symbol) -> dict[Symbol, Quotient]:
    """Return the equations with one unknown solved for, or none if that cannot be done briefly."""
    field = sides[unknown].field
    index, equation = field.ring.index(unknown), (sides[unknown] - field(unknown)).top

    def substituted() -> dict[Symbol, Quotient]:
        if (value := field.solved(equation, index)) is None:
            return {}
        return {x: side.put(index, value) for x, side in sides.items() if x != unknown}

    with suppress(ZeroDivisionError):
        return _READABLE.attempt(substituted) or {}
    return {}
