"""A proof that two pencils have the same Schur complement.

About a point at which both lower blocks are invertible, the difference of the two is a power series
in the generators, which vanishes if finitely many of its coefficients do. The point may have to be
a matrix, as for (XY - YX)⁻¹; each of its entries then moves by a generator of its own.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import accumulate, product

import sympy
from sympy import Expr

from symrm.dyson.factors.factor import Generator
from symrm.dyson.factors.semicircular import variable
from symrm.dyson.pencils.pencil import Pencil
from symrm.dyson.pencils.reduction import stands_for_zero
from symrm.exact.budgets import Budget

_MOST_ROWS = 200  # of a pencil in the entries of its generators; a test on matrices is then quicker
_SPREAD = 20  # of the entries of a random point, at which an inverse is then seldom singular
_PROOF = Budget(work=2_000_000)  # about two seconds; past them, generic matrices test the identity


def are_proved_equal(first: Pencil, second: Pencil) -> bool:
    """Tell whether the two are shown to agree, with no relation among their generators."""
    if first.sizes[: first.outputs] != second.sizes[: second.outputs]:
        return False
    difference, rng = _difference(first, second), random.Random(0)

    def is_zero() -> bool:
        for sides, moves_all in _shapes(difference):
            with suppress(ZeroDivisionError):
                return stands_for_zero(_about_a_point(difference, sides, moves_all, rng))
        return False

    return bool(_PROOF.attempt(is_zero))


def _difference(first: Pencil, second: Pencil) -> Pencil:
    def place(index: int) -> int:
        return index if index < first.outputs else index + first.size - first.outputs

    matrices: dict[Generator | None, dict[tuple[int, int], Expr]] = defaultdict(dict)
    for generator, entries in ((None, first.constant), *first.coefficients.items()):
        matrices[generator] |= entries
    for generator, entries in ((None, second.constant), *second.coefficients.items()):
        for (i, j), value in entries.items():
            own, at = matrices[generator], (place(i), place(j))
            own[at] = own.get(at, 0) + (-value if i < first.outputs else value)
    generators = {generator: own for generator, own in matrices.items() if generator is not None}
    sizes = (*first.sizes, *second.sizes[second.outputs :])
    return Pencil(sizes, first.outputs, matrices[None], generators)


def _shapes(pencil: Pencil) -> Iterator[tuple[Mapping[Expr, int], bool]]:
    """Yield the sides of points, and whether rectangular generators may differ from 0 at them.

    If they do, the proof holds only for those proportions: G.T·(G·G.T)⁻¹·G is 1 for a square G.
    """
    sizes = set(pencil.sizes)
    for side in 1, 1, 2, 3:
        if side * pencil.size <= _MOST_ROWS or side == 1:
            yield dict.fromkeys(sizes, side), False
    ratios = {size: sympy.cancel(size / pencil.sizes[0]) for size in sizes}
    if len(sizes) > 1 and all(ratio.is_Rational for ratio in ratios.values()):
        unit = sympy.gcd_list(list(ratios.values()))
        for multiple in 1, 2, 3:
            sides = {size: int(multiple * ratio / unit) for size, ratio in ratios.items()}
            if sum(sides[size] for size in pencil.sizes) <= _MOST_ROWS:
                yield sides, True


def _about_a_point(
    pencil: Pencil, sides: Mapping[Expr, int], moves_all: bool, rng: random.Random
) -> Pencil:
    """Return the pencil in the entries of its generators, measured from those of some matrices."""
    starts = [0, *accumulate(sides[size] for size in pencil.sizes)]
    constant: dict[tuple[int, int], Expr] = defaultdict(lambda: sympy.S.Zero)
    for (i, j), value in pencil.constant.items():
        for k in range(sides[pencil.sizes[i]]):
            constant[starts[i] + k, starts[j] + k] += value
    generators: dict[Generator, dict[tuple[int, int], Expr]] = {}
    for generator, entries in pencil.coefficients.items():
        for a, b in product(range(sides[generator.rows]), range(sides[generator.cols])):
            own = {(starts[i] + a, starts[j] + b): value for (i, j), value in entries.items()}
            generators[variable(str(len(generators)), sympy.S.One)] = own
            moves = moves_all or generator.rows == generator.cols
            centre = rng.randint(-_SPREAD, _SPREAD) if moves else 0
            for position, value in own.items():
                constant[position] += centre * value
    return Pencil((sympy.S.One,) * starts[-1], starts[pencil.outputs], dict(constant), generators)
