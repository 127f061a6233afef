"""Sparse linear algebra over any exact field, whose zeros are never stored, or over balls."""

from collections.abc import Iterable, Mapping
from typing import Any

from flint import acb

from symrm.exact.fields import Element

Vector = dict[Any, Element]
Rows = dict[Any, Vector]  # a matrix, by rows


def accumulate(target: Vector, source: Mapping[Any, Element], factor: Element = None) -> Vector:
    """Add a multiple of `source` to `target`, in place."""
    for key, value in source.items():
        term = value if factor is None else value * factor
        if total := target[key] + term if key in target else term:
            target[key] = total
        else:
            target.pop(key, None)
    return target


def dot(left: Vector, right: Vector) -> Element:
    return sum(value * right[key] for key, value in left.items() if key in right)


def times(vector: Vector, matrix: Rows) -> Vector:
    """Return a row vector times a matrix."""
    product: Vector = {}
    for key, value in vector.items():
        if key in matrix:
            accumulate(product, matrix[key], value)
    return product


def product(left: Rows, *others: Rows) -> Rows:
    for right in others:
        left = {key: new for key, row in left.items() if (new := times(row, right))}
    return left


def add_to(target: Rows, source: Rows, factor: Element = None) -> Rows:
    """Add a multiple of the matrix `source` to `target`, in place."""
    for key, row in source.items():
        if not accumulate(target.setdefault(key, {}), row, factor):
            del target[key]
    return target


def transposed(matrix: Rows) -> Rows:
    columns: Rows = {}
    for i, row in matrix.items():
        for j, value in row.items():
            columns.setdefault(j, {})[i] = value
    return columns


def submatrix(matrix: Rows, rows: Iterable[Any], cols: Iterable[Any]) -> Rows:
    kept = set(cols)
    parts = ((i, {j: v for j, v in matrix.get(i, {}).items() if j in kept}) for i in rows)
    return {i: row for i, row in parts if row}


def inverse(matrix: Rows, indices: Iterable[Any]) -> Rows:
    """Invert a matrix on these rows and columns, or raise ZeroDivisionError."""
    pending = {i: (dict(matrix.get(i, {})), {i: 1}) for i in indices}
    done: dict[Any, tuple[Vector, Vector]] = {}
    while pending:
        row, record = pending.pop(min(pending, key=lambda i: len(pending[i][0])))
        if not row:
            raise ZeroDivisionError
        column = next(iter(row))
        if isinstance(row[column], acb):
            column = max(row, key=lambda j: acb(row[j]).abs_lower())
        elif hasattr(row[column], "abs_lower"):  # arrays of numbers
            column = max(row, key=lambda j: row[j].abs_lower())
        scale = 1 / row.pop(column)
        row, record = accumulate({}, row, scale), accumulate({}, record, scale)
        for other, other_record in (*pending.values(), *done.values()):
            if column in other:
                factor = -other.pop(column)
                accumulate(other, row, factor)
                accumulate(other_record, record, factor)
        done[column] = row, record
    return {column: record for column, (_, record) in done.items()}


def determinant(matrix: Rows, one: Element) -> Element:
    """Return it up to its sign. All rows must be present, also the empty ones."""
    rows, total = [dict(row) for row in matrix.values()], one
    while rows:
        if not (row := rows.pop()):
            return one - one
        column, pivot = next(iter(row.items()))
        total *= pivot
        for other in (own for own in rows if column in own):
            accumulate(other, row, -other[column] / pivot)
    return total


class Span:
    """A subspace that grows one vector at a time, with a basis in echelon form."""

    def __init__(self) -> None:
        self.basis: Rows = {}

    def split(self, vector: Vector) -> tuple[Vector, Vector]:
        """Return the coordinates of a vector in the basis, and what is left over."""
        rest, coordinates = dict(vector), {}
        for pivot, row in self.basis.items():
            if pivot in rest:
                coordinates[pivot] = rest[pivot]
                accumulate(rest, row, -rest[pivot])
        return coordinates, rest

    def add(self, vector: Vector) -> Vector:
        """Take in a vector, and return its coordinates in the basis."""
        coordinates, rest = self.split(vector)
        if rest:
            pivot = min(rest)
            coordinates[pivot] = rest[pivot]
            self.basis[pivot] = accumulate({}, rest, 1 / rest[pivot])
        return coordinates

    def extends(self, vector: Vector) -> bool:
        """Take in a vector, and tell whether it was new."""
        dimension = len(self.basis)
        self.add(vector)
        return len(self.basis) > dimension


def rank_factors(matrix: Rows) -> tuple[Rows, Rows]:
    """Return U and V with `matrix` = U·V, where V has independent rows."""
    span = Span()
    return {i: span.add(row) for i, row in matrix.items()}, span.basis
