"""A minimal pencil in the place of each large inverse, whose words share most of their rows."""

from collections.abc import Iterable, Mapping
from itertools import count, islice

from sympy import Expr

from symrm.dyson.factors.factor import Generator
from symrm.dyson.pencils.blocks import diagonal_blocks
from symrm.dyson.pencils.pencil import Entries, Pencil
from symrm.dyson.pencils.reduction import reduce_pencil

_LARGE = 9  # rows; a smaller inverse is solved quickly, and prints best as it is written

_Matrices = Mapping[Generator | None, Entries]  # the constant goes by None


def with_small_inverses(pencil: Pencil) -> Pencil:
    """Reduce the large diagonal blocks of a pencil that follows the text of an expression."""
    sizes = dict(enumerate(pencil.sizes))
    matrices = {None: dict(pencil.constant)} | {x: dict(a) for x, a in pencil.coefficients.items()}
    lower = _restricted(matrices, sizes, range(pencil.outputs, pencil.size), 0)
    fresh = count(pencil.size)
    for block in (block for block in diagonal_blocks(lower) if len(block) >= _LARGE):
        rows = {row + pencil.outputs for row in block}
        crossing = (p for own in matrices.values() for p in own if len(rows.intersection(p)) == 1)
        joined = sorted(rows.intersection(k for i, j in crossing if i != j for k in (i, j)))
        core = _restricted(matrices, sizes, [*joined, *sorted(rows - set(joined))], len(joined))
        inverted = [k for k in range(core.outputs, core.size) if core.constant.get((k, k)) != -1]
        small = reduce_pencil(core, inverted, self_adjoint=False)
        new = [*joined, *islice(fresh, small.size - len(joined))]
        sizes = {row: size for row, size in sizes.items() if row not in rows}
        sizes |= zip(new, small.sizes, strict=True)
        for generator, own in matrices.items():
            put = small.constant if generator is None else small.coefficients.get(generator, {})
            matrices[generator] = {
                place: x for place, x in own.items() if not rows.issuperset(place)
            }
            matrices[generator] |= {(new[i], new[j]): x for (i, j), x in put.items()}
    return _restricted(matrices, sizes, sorted(sizes), pencil.outputs)


def _restricted(
    matrices: _Matrices, sizes: Mapping[int, Expr], rows: Iterable[int], outputs: int
) -> Pencil:
    number = {row: k for k, row in enumerate(rows)}

    def inside(entries: Entries) -> Entries:
        places = (place for place in entries if place[0] in number and place[1] in number)
        return {(number[i], number[j]): entries[i, j] for i, j in places}

    coefficients = {x: own for x, a in matrices.items() if x is not None and (own := inside(a))}
    return Pencil(
        tuple(sizes[row] for row in number), outputs, inside(matrices[None]), coefficients
    )
