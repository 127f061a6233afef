"""P·(P + λ)⁻¹ = 1 − λ·(P + λ)⁻¹, applied to the pencil of a trace.

A generator outside the inverses enters the Dyson equation through its moments. Where it stands
beside an inverse that holds it, subtracting a row or a column of that inverse removes it. The
pencil is then shorter, and a bounded expression needs no moments of a heavy-tailed matrix.
"""

from collections import defaultdict
from collections.abc import Container, Mapping

import sympy
from sympy import Expr

from symrm.dyson.factors.factor import Generator
from symrm.dyson.pencils.blocks import diagonal_blocks
from symrm.dyson.pencils.pencil import Entries, Pencil

_Row = dict[tuple[Generator | None, int], Expr]  # by generator and column; the constant is None
#: How often generators occur outside the inverses: those with a law, and all.
Count = tuple[int, int]


def outside_count(pencil: Pencil) -> Count:
    block_of = _block_of(pencil)
    places = (
        (x, block_of[i], block_of[j]) for x, own in pencil.coefficients.items() for i, j in own
    )
    return _count([x for x, head, tail in set(places) if head != tail])


def with_resolvent_identities(pencil: Pencil, target: Entries) -> tuple[Pencil, Entries]:
    """Return a pencil with fewer generators outside its inverses, and where the trace is in it.

    The diagonal blocks of the inverses stay as they are.
    """
    kept, block_of = {k for place in target for k in place}, _block_of(pencil)
    rows: dict[int, _Row] = {i: {} for i in range(pencil.size)}
    for generator, entries in (None, pencil.constant), *pencil.coefficients.items():
        for (i, j), value in entries.items():
            rows[i][generator, j] = value
    _reduce_rows(rows, block_of, kept)
    _reduce_rows(columns := _transposed(rows), {i: -k for i, k in block_of.items()}, kept)
    number = {row: k for k, row in enumerate(sorted(columns))}
    matrices: dict[Generator | None, dict[tuple[int, int], Expr]] = defaultdict(dict)
    for j, column in columns.items():
        for (generator, i), value in column.items():
            matrices[generator][number[i], number[j]] = value
    coefficients = {x: matrices[x] for x in pencil.coefficients if x in matrices}
    reduced = Pencil(tuple(pencil.sizes[i] for i in number), 0, matrices[None], coefficients)
    if outside_count(reduced) >= outside_count(pencil):
        return pencil, target
    return reduced, {(number[i], number[j]): value for (i, j), value in target.items()}


def _block_of(pencil: Pencil) -> dict[int, int]:
    return {row: k for k, rows in enumerate(diagonal_blocks(pencil)) for row in rows}


def _count(generators: list[Generator]) -> Count:
    return sum(not x.is_linear for x in generators), len(generators)


def _transposed(rows: Mapping[int, _Row]) -> dict[int, _Row]:
    columns: dict[int, _Row] = {i: {} for i in rows}
    for i, row in rows.items():
        for (generator, j), value in row.items():
            columns[j][generator, i] = value
    return columns


def _reduce_rows(rows: dict[int, _Row], block_of: Mapping[int, int], kept: Container[int]) -> None:
    """Go up the pencil, subtracting from each row those of the inverses below it."""
    inside: dict[tuple[Generator, int], list[int]] = defaultdict(list)  # the rows with this entry
    blocks = list(block_of.values())
    for index in sorted(rows, key=block_of.__getitem__, reverse=True):
        block = block_of[index]
        row = rows[index] = _shortened(rows, index, block_of, inside)
        for generator, j in row:
            if generator is not None and block_of[j] == block:
                inside[generator, j].append(index)
        if blocks.count(block) == 1 and index not in kept and all(x is None for x, _ in row):
            _eliminate(rows, index)


def _shortened(
    rows: Mapping[int, _Row],
    index: int,
    block_of: Mapping[int, int],
    inside: Mapping[tuple[Generator, int], list[int]],
) -> _Row:
    """Return a row less the multiples of rows `inside` inverses that leave fewer generators."""

    def outside(row: _Row) -> list[tuple[Generator, int]]:
        return [(x, j) for x, j in row if x is not None and block_of[j] != block_of[index]]

    def cost(row: _Row) -> Count:
        return _count([x for x, _ in outside(row)])

    row = rows[index]
    while True:
        differences = (
            _less(row, row[key] / rows[lower][key], rows[lower])
            for key in outside(row)
            for lower in inside.get(key, ())
        )
        if (shorter := next((x for x in differences if cost(x) < cost(row)), None)) is None:
            return row
        row = shorter


def _eliminate(rows: dict[int, _Row], index: int) -> None:
    """Take the Schur complement of a row of constants, which leaves the pencil linear."""
    if (None, index) not in rows[index]:
        return
    constants = rows.pop(index)
    for i, row in rows.items():
        for generator in [x for x, j in row if j == index]:
            moved = {(generator, j): value for (_, j), value in constants.items()}
            row = rows[i] = _less(row, row[generator, index] / constants[None, index], moved)


def _less(row: _Row, factor: Expr, other: _Row) -> _Row:
    """Return row − factor·other."""
    difference = dict(row)
    for key, value in other.items():
        entry = difference.pop(key, 0) - factor * value
        if (entry := entry if entry.is_Rational else sympy.cancel(entry)) != 0:
            difference[key] = entry
    return difference
