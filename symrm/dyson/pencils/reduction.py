"""The smallest pencil with a given Schur complement.

About a point where the lower block of a pencil is invertible, its Schur complement is an affine
part plus c(x) (1 - A(x))⁻¹ b(x), with b, c and A linear in the generators. Each word w gives a
column A_w b and a row c A_w. Their products make the Hankel matrix H of the series, whose rank
is the least possible size of the lower block; in bases of such rows and columns that block is
Σ (row · A_x · column) x - H. Taking the row of each word's adjoint makes it self-adjoint.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sympy
from flint import fmpq
from sympy import Expr

from symrm.dyson.factors.factor import Generator
from symrm.dyson.factors.semicircular import variable
from symrm.dyson.pencils.pencil import Entries, Pencil
from symrm.exact import sparse
from symrm.exact.fields import Element, Field, Lift
from symrm.exact.size_limits import Limit
from symrm.exact.sparse import Rows, Vector

SIZE = Limit("pencil_size", 200, "size of a pencil")

_CANCELLING = fmpq(1, 2)  # |a·d/(b·c)| below which a pivot a of [[a, b], [c, d]] makes entries grow
_POINTS = 20  # tried for an expansion; an inverse that exists is singular at few of them


def as_rows(entries: Entries, lift: Lift) -> Rows:
    rows: Rows = {}
    for (i, j), value in entries.items():
        if element := lift(value):
            rows.setdefault(i, {})[j] = element
    return rows


def as_entries(rows: Rows, field: Field) -> Entries:
    return {(i, j): field.to_expr(value) for i, row in rows.items() for j, value in row.items()}


def reduce_pencil(pencil: Pencil, inverted: Sequence[int], self_adjoint: bool) -> Pencil:
    """Return a small pencil of the same matrix; `inverted` lists the rows that hold an inverse.

    With `self_adjoint` the result is self-adjoint. The expression must then be its own adjoint
    term by term, unless it is a polynomial.
    """
    field = Field(value for entries in pencil.matrices for value in entries.values())
    try:
        return _Realization(pencil, field, {}).reduced(self_adjoint)
    except ZeroDivisionError:
        pass
    # An inverse is singular at 0. One way out writes K⁻¹ as (K + e)⁻¹, expands about a nonzero
    # value of the new generator e, and sets it to 0 afterwards. The other moves the generators.
    extra: dict[Generator, dict[tuple[int, int], Expr]] = defaultdict(dict)
    for row in inverted:
        size = pencil.sizes[row]
        extra[variable("", size)][row, row] = sympy.S.NegativeOne
    widened = Pencil(
        pencil.sizes, pencil.outputs, pencil.constant, {**pencil.coefficients, **extra}
    )
    square = [generator for generator in pencil.coefficients if generator.rows == generator.cols]
    names = sorted({generator.factor.label for generator in square})
    candidates = []
    for step in range(1, _POINTS):
        moved = {
            generator: step + step * names.index(generator.factor.label) ** 2
            for generator in square
        }
        for source, point in ((widened, dict.fromkeys(extra, step)), (pencil, moved)):
            try:
                small = _Realization(source, field, point).reduced(self_adjoint)
            except ZeroDivisionError:
                continue
            generators = {x: a for x, a in small.coefficients.items() if x not in extra}
            candidates.append(Pencil(small.sizes, small.outputs, small.constant, generators))
        if candidates:
            break
    return min(candidates, key=lambda candidate: candidate.size)


def stands_for_zero(pencil: Pencil) -> bool:
    """Tell whether the Schur complement is 0; raise ZeroDivisionError if it is singular at 0."""
    field = Field(value for entries in pencil.matrices for value in entries.values())
    series = _Realization(pencil, field, {})
    rows = [row for own in series.c.values() for row in own.values()]
    columns = _closure(series.b, series.a_columns)
    return not any(series.affine.values()) and not any(
        sparse.dot(r, c) for r in rows for c in columns
    )


@dataclass
class _State:
    """One row and one column of the reduced pencil."""

    size: Expr
    row: Vector
    column: Vector


class _Realization:
    """A pencil's Schur complement as a series about a point; singular there, it divides by zero."""

    def __init__(self, pencil: Pencil, field: Field, point: Mapping[Generator, int]) -> None:
        self._pencil, self._field, self._point = pencil, field, point
        top, rest = range(pencil.outputs), range(pencil.outputs, pencil.size)
        matrices = {x: as_rows(entries, field) for x, entries in pencil.coefficients.items()}
        constant = as_rows(pencil.constant, field)
        for generator, value in point.items():
            sparse.add_to(constant, matrices[generator], value)
        # Row and column operations clear the constant from the borders.
        lower = sparse.inverse(sparse.submatrix(constant, rest, rest), rest)
        border = sparse.product(lower, sparse.submatrix(constant, rest, top))
        right = sparse.add_to({i: {i: field.one} for i in top}, border, -1)
        border = sparse.product(sparse.submatrix(constant, top, rest), lower)
        left = sparse.add_to({i: {i: field.one} for i in top}, border, -1)
        self.affine: dict[Generator | None, Rows] = {None: sparse.product(left, constant, right)}
        self.a: dict[Generator, Rows] = {}
        self.b: dict[Generator, Rows] = {}  # by columns
        self.c: dict[Generator, Rows] = {}
        for generator, matrix in matrices.items():
            self.affine[generator] = sparse.product(left, matrix, right)
            solved = sparse.product(lower, matrix)
            self.a[generator] = sparse.add_to({}, sparse.submatrix(solved, rest, rest), -1)
            self.b[generator] = sparse.transposed(
                sparse.add_to({}, sparse.product(solved, right), -1)
            )
            self.c[generator] = sparse.submatrix(sparse.product(left, matrix), top, rest)
        self.a_columns = {generator: sparse.transposed(a) for generator, a in self.a.items()}

    def reduced(self, self_adjoint: bool) -> Pencil:
        states = self._adjoint_states() if self_adjoint else self._plain_states()
        SIZE.require(len(states) + self._pencil.outputs)
        numbered = list(enumerate(states, self._pencil.outputs))
        rows = {i: state.row for i, state in numbered}
        columns = sparse.transposed({i: state.column for i, state in numbered})
        constant = sparse.add_to(self.affine[None], sparse.product(rows, columns), -1)
        coefficients = {}
        for generator, a in self.a.items():
            matrix = sparse.add_to(self.affine[generator], sparse.product(rows, a, columns))
            sparse.add_to(matrix, sparse.product(rows, sparse.transposed(self.b[generator])))
            sparse.add_to(matrix, sparse.product(self.c[generator], columns))
            coefficients[generator] = matrix
        return self._finish(constant, coefficients, [state.size for state in states])

    def _finish(
        self, constant: Rows, generators: dict[Generator, Rows], sizes: list[Expr]
    ) -> Pencil:
        for generator, value in self._point.items():
            sparse.add_to(constant, generators[generator], -value)
        outputs = self._pencil.outputs
        top, rest = range(outputs), range(outputs, outputs + len(sizes))
        for operations in (_clearing, _unit_scaling):
            adjoints = [generators.get(generator.adjoint, {}) for generator in generators]
            left = operations([*generators.values(), constant], top, rest)
            right = operations(list(map(sparse.transposed, [*adjoints, constant])), top, rest)
            right = sparse.transposed(right)
            constant = sparse.product(left, constant, right)
            generators = {x: sparse.product(left, rows, right) for x, rows in generators.items()}
        return Pencil(
            (*self._pencil.sizes[:outputs], *sizes),
            outputs,
            as_entries(constant, self._field),
            {
                generator: as_entries(rows, self._field)
                for generator, rows in generators.items()
                if rows
            },
        )

    def _adjoint_states(self) -> list[_State]:
        queue = [
            _State(x.rows, self.c.get(x.adjoint, {}).get(output, {}), column)
            for x, columns in self.b.items()
            for output, column in columns.items()
        ]
        span, states = sparse.Span(), []
        for state in queue:
            if span.extends(state.column):
                states.append(state)
                for x, a in self.a_columns.items():
                    if column := sparse.times(state.column, a):
                        row = sparse.times(state.row, self.a.get(x.adjoint, {}))
                        queue.append(_State(x.rows, row, column))
        states = [_State(state.size, dict(state.row), dict(state.column)) for state in states]
        if self._field.is_rational:  # a row would need the conjugate of any other multiplier
            _to_echelon_form(states)
        return _diagonalised(states)

    def _plain_states(self) -> list[_State]:
        rows, columns = _closure(self.c, self.a), _closure(self.b, self.a_columns)
        states = []
        for row in rows:
            if (column := next((c for c in columns if sparse.dot(row, c)), None)) is not None:
                columns = [other for other in columns if other is not column]
                pivot = sparse.dot(row, column)
                for other in columns:
                    sparse.accumulate(other, column, -sparse.dot(row, other) / pivot)
                for other in rows:
                    if other is not row:
                        sparse.accumulate(other, row, -sparse.dot(other, column) / pivot)
                size = self._pencil.sizes[next(iter(row))]
                states.append(_State(size, dict(row), sparse.accumulate({}, column, 1 / pivot)))
        return states


def _clearing(matrices: list[Rows], top: range, rest: range) -> Rows:
    """Return row operations that clear generators from the top rows: X⁻¹ is [[0, 1], [1, -X]]."""

    def stacked(i: int) -> Vector:
        rows = enumerate(matrix.get(i, {}) for matrix in matrices[:-1])
        entries = {(0, k, j): value for k, row in rows for j, value in row.items() if j in rest}
        return entries | {(1, i, 0): fmpq(1)}

    span = sparse.Span()
    for i in rest:
        span.add(stacked(i))
    tracked = {i: span.split(stacked(i))[1] for i in top}
    operations = {i: {j: v for (tag, j, _), v in row.items() if tag} for i, row in tracked.items()}
    return operations | {i: {i: 1} for i in rest}


def _unit_scaling(matrices: list[Rows], top: range, rest: range) -> Rows:
    """Return row scalings that put a 1 among the entries of each lower row in the top columns."""
    scales = {i: fmpq(1) for i in top}
    for i in rest:
        entries = [v for m in matrices for j in top if (v := m.get(i, {}).get(j))]
        scales[i] = 1 / entries[0] if entries and all(v - 1 for v in entries) else fmpq(1)
    return {i: {i: scale} for i, scale in scales.items()}


def _closure(starts: Mapping[Generator, Rows], steps: Mapping[Generator, Rows]) -> list[Vector]:
    """Return a basis of the smallest space that holds the starts and is closed under the steps."""
    queue = [vector for rows in starts.values() for vector in rows.values()]
    span = sparse.Span()
    for vector in queue:
        if span.extends(vector):
            queue += filter(None, (sparse.times(vector, step) for step in steps.values()))
    return list(span.basis.values())


def _to_echelon_form(states: list[_State]) -> None:
    """Combine the states until each column has a 1 where the others have 0.

    Past an inverse, the columns of long words are nearly parallel, like any powers of a matrix.
    These stay close to the unit vectors of the given pencil, and so keep its few, modest entries.
    """
    for state in states:
        pivot = min(state.column)
        for other in states:
            if share := (other.column.get(pivot, 0) - (other is state)) / state.column[pivot]:
                sparse.accumulate(other.column, dict(state.column), -share)
                sparse.accumulate(other.row, dict(state.row), -share)


def _diagonalised(pending: list[_State]) -> list[_State]:
    """Bring the Hermitian Hankel matrix to blocks of size 1 and 2, and drop its kernel."""
    done = []
    while pending:
        first = pending.pop(0)
        block = [first]
        if (partner := _partner(first, pending)) is not None:
            block.append(pending.pop(partner))
        elif not _pairing(first, first):
            continue
        if len(block) == 2 and not _pairing(block[1], block[1]):
            # Make the block hyperbolic, as it is for XY + YX.
            half, second = _pairing(first, first) / 2, block[1]
            down, across = _pairing(second, first), _pairing(first, second)
            sparse.accumulate(first.column, second.column, -half / across)
            sparse.accumulate(first.row, second.row, -half / down)
        gram = {i: {j: _pairing(u, v) for j, v in enumerate(block)} for i, u in enumerate(block)}
        solve = sparse.inverse(sparse.add_to({}, gram), range(len(block)))
        for state in pending:
            down = {i: _pairing(u, state) for i, u in enumerate(block)}
            across = {i: _pairing(state, u) for i, u in enumerate(block)}
            for i, value in sparse.times(down, sparse.transposed(solve)).items():
                sparse.accumulate(state.column, block[i].column, -value)
            for i, value in sparse.times(across, solve).items():
                sparse.accumulate(state.row, block[i].row, -value)
        done += block
    return done


def _pairing(left: _State, right: _State) -> Element:
    return sparse.dot(left.row, right.column) or fmpq(0)


def _partner(first: _State, others: list[_State]) -> int | None:
    """Return the state to share a pivot with, if a pivot of one would be zero or cancel digits."""
    own = _pairing(first, first)
    best, best_ratio = None, _CANCELLING
    for index, other in enumerate(others):
        if cross := _pairing(first, other) * _pairing(other, first):
            ratio = own * _pairing(other, other) / cross
            if not ratio:
                return index
            if isinstance(ratio, fmpq) and abs(ratio) < best_ratio:
                best, best_ratio = index, abs(ratio)
    return best
